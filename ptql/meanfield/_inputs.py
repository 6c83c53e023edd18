"""Reading a user's tables and boxes."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from ptql._mdp import labels
from ptql._model import invariance
from ptql._model.invariance import LARGEST, Box
from ptql._model.model import Model
from ptql._util import checks, frames
from ptql._util.types import Floats


def table(model: Model, name: str, q: ArrayLike) -> Floats:
    """Return a number or an (S, A) table as a new table with -inf where unavailable."""
    mdp = checks.instance("model", model, Model).mdp
    q = q if frames.is_pandas(q) else getattr(q, "q", q)  # an equilibrium, or a run
    aligned = labels.align(name, q, mdp.state_labels, mdp.action_labels, fill=-np.inf)
    shape, given = mdp.available.shape, checks.floats(name, aligned)
    if aligned is not q and given.ndim == 1:  # labelled by state
        given = np.broadcast_to(given[:, None], shape)
    if given.ndim:
        checks.shaped(name, given, shape, "(states, actions)")
    return tables(model, name, given)


def tables(model: Model, name: str, given: Floats) -> Floats:
    """Return tables that must be finite where available, with -inf elsewhere."""
    result = np.where(model.mdp.available, given, -np.inf)
    checks.every(name, result, np.isfinite(result) | ~model.mdp.available, "finite")
    return result


def box(model: Model, given: Sequence[float] | None) -> Box:
    """Return the user's box, or else one that holds every equilibrium and may be infinite."""
    checks.instance("model", model, Model)
    if given is None:
        return model.outer_box
    ends = checks.shaped("box", checks.floats("box", given), (2,), "(low, high)")
    checks.every("box", ends, ends * [-1, 1] > -math.inf, "a number, or infinite on its own side")
    if ends[0] > ends[1]:
        checks.real("the top of box", ends[1], ends[0])
    invariance.check_domain(model, *ends)
    return Box(*ends.tolist())


def why_unbounded(box: Box) -> str:
    """Say why a box has an infinite side; nothing if it has none."""
    sides = [side for side, end in zip(("below", "above"), box, strict=True) if math.isinf(end)]
    return bool(sides) * (
        f"no bound on the equilibria is known {' or '.join(sides)}, since far out a target can "
        "keep up with the value that it comes from"
    )


def walls(box: Box) -> Box:
    """Return where a search of a box begins: at finite points, beyond the rounding of its ends."""
    low, high = np.clip(box, -LARGEST, LARGEST).tolist()
    return Box(low - 1e-9 * abs(low) - 1e-140, high + 1e-9 * abs(high) + 1e-140)


def extent(q: Floats) -> Box:
    """Return the range of the available entries of some tables."""
    return Box(float(q.min(where=q > -np.inf, initial=np.inf)), float(q.max(initial=-np.inf)))


def reach(model: Model, starts: Floats) -> Box:
    """Return an interval that flows from these tables never leave."""
    low, high = extent(starts)
    inside = model.box.low <= low and high <= model.box.high
    return model.box if inside else Box(-math.inf, math.inf)

"""Reading a user's tables and boxes."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from ptql._model import invariance
from ptql._model.invariance import Box
from ptql._model.model import Model
from ptql._util import checks
from ptql._util.types import Floats


def table(model: Model, name: str, q: ArrayLike) -> Floats:
    """Return a number or an (S, A) table as a new table with -inf where unavailable."""
    shape, given = (
        checks.instance("model", model, Model).mdp.available.shape,
        checks.floats(name, q),
    )
    if given.ndim:
        checks.shaped(name, given, shape, "(states, actions)")
    return tables(model, name, given)


def tables(model: Model, name: str, given: Floats) -> Floats:
    """Return tables that must be finite where available, with -inf elsewhere."""
    result = np.where(model.mdp.available, given, -np.inf)
    checks.every(name, result, np.isfinite(result) | ~model.mdp.available, "finite")
    return result


def box(model: Model, given: Sequence[float] | None, sides: str = "low high") -> Box:
    """Return the user's box or else the model's, whose named sides must be finite."""
    checks.instance("model", model, Model)
    if given is not None:
        ends = checks.shaped("box", checks.finite("box", given), (2,), "(low, high)")
        result = Box(float(ends[0]), checks.real("the top of box", ends[1], ends[0]))
        invariance.check_domain(model, *result)
        return result
    if not all(math.isfinite(getattr(model.box, side)) for side in sides.split()):
        raise ValueError(
            f"the model's box is [{model.box.low:g}, {model.box.high:g}], so its equilibria have "
            "no known bound; say where to look with box=(low, high)"
        )
    return model.box


def extent(q: Floats) -> Box:
    """Return the range of the available entries of some tables."""
    return Box(float(q.min(where=q > -np.inf, initial=np.inf)), float(q.max(initial=-np.inf)))


def reach(model: Model, starts: Floats) -> Box:
    """Return an interval that flows from these tables never leave."""
    low, high = extent(starts)
    inside = model.box.low <= low and high <= model.box.high
    return model.box if inside else Box(-math.inf, math.inf)

"""The `q0` argument: where each run's table begins."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ptql._kernels.model import step_parts
from ptql._mdp import labels
from ptql._model import invariance
from ptql._model.model import Model
from ptql._util import checks, frames, seeds
from ptql._util.types import Booleans, Floats, Label

LARGEST = invariance.LARGEST


@dataclass(frozen=True)
class Start:
    """Given tables of shape (1 or runs, S or 1, A or 1), or else uniform draws in [low, high]."""

    low: float
    high: float
    tables: Floats | None

    def part(self, first: int, count: int) -> Start:
        if self.tables is None or len(self.tables) == 1:
            return self
        return replace(self, tables=self.tables[first : first + count])

    def fill(self, q: Floats, available: Booleans, seed: int, first_run: int) -> None:
        if self.tables is None:
            rows = q.reshape(len(q), -1)
            step_parts.random_starts(*seeds.halves(seed), first_run, self.low, self.high, rows)
        else:
            q[...] = self.tables
        if not available.all():
            q[:, ~available] = -math.inf

    def full_tables(self, available: Booleans) -> Floats:
        """Return the given tables in full, of shape (1 or runs, S, A)."""
        assert self.tables is not None
        q = np.empty((len(self.tables), *available.shape))
        self.fill(q, available, 0, 0)
        return q


def _in_order(q0: Any, runs: int, states: Sequence[Label], actions: Sequence[Label]) -> Any:
    """Read labelled input by its labels. A Series is by state, unless it just counts the runs."""
    if isinstance(q0, (float, np.ndarray)):
        return q0
    if frames.is_pandas(q0) and q0.ndim == 1 and runs > 1 and q0.index.tolist() == [*range(runs)]:
        return q0
    given = getattr(q0, "q", q0) if not frames.is_pandas(q0) else q0  # an equilibrium, or a run
    aligned = labels.align("q0", given, states, actions, fill=math.nan)
    by_state = aligned is not given and aligned.ndim == 1
    return np.repeat(aligned[:, None], len(actions), axis=1) if by_state else aligned


def given_start(
    q0: Any, runs: int, available: Booleans, axes: Sequence[Sequence[Label]] | None = None
) -> Start:
    """Check numbers for the tables. Entries at unavailable actions are ignored."""
    shape = available.shape
    tables = checks.floats("q0", _in_order(q0, runs, *(axes or map(range, shape))))
    if tables.shape not in ((), shape, (runs,), (runs, *shape), (runs, 1, 1)):
        by_run = f", or ({runs},) or {(runs, *shape)} by run" if runs > 1 else ""
        raise ValueError(f"q0 must be a number or have shape {shape}{by_run}; got {tables.shape}")
    ignored = ~available if tables.shape[-2:] == shape else np.False_
    checks.every("q0", tables, (np.abs(tables) <= LARGEST) | ignored, f"within ±{LARGEST:g}")
    low = float(tables.min(where=~ignored, initial=math.inf))
    high = float(tables.max(where=~ignored, initial=-math.inf))
    return Start(low, high, tables.reshape(-1, *(tables.shape[-2:] if tables.ndim > 1 else (1, 1))))


def is_outer(q0: object) -> bool:
    """Whether `q0` names a side of the outer box."""
    return isinstance(q0, str) and q0 in ("low", "high")


def start_for(model: Model, q0: Any, runs: int) -> Start:
    """Return the start that `q0` stands for."""
    mdp = model.mdp
    bounded = Model(mdp) if model.learner.rule == "utility_q_learning" else model
    if q0 is None:
        q0 = min(max(0.0, bounded.box.low), bounded.box.high)
    elif isinstance(q0, str):
        box = bounded.box
        word, sides = checks.choice("q0", q0, ("low", "high", "random")), list(box)
        if is_outer(word):
            outer = bounded.outer_box[word == "high"]
            sides = [outer if abs(outer) <= LARGEST else box[word == "high"]]
        if max(map(abs, sides)) > LARGEST:
            raise ValueError(f"q0={word!r} needs a finite side of {box}; give numbers instead")
        if word == "random":
            return Start(*box, None)
        q0 = sides[0]
    start = given_start(q0, runs, mdp.available, (mdp.state_labels, mdp.action_labels))
    has_ends = math.isfinite(model.valuation.domain[0])  # else the box need not be found
    if (
        has_ends
        and model.learner.on_policy
        and (start.low < model.box.low or start.high > model.box.high)
    ):
        invariance.check_domain(model, start.low, start.high)
    return start

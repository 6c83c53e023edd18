"""The `q0` argument: where each run's table begins."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from ptql._kernels.model import step_parts
from ptql._model import invariance
from ptql._model.model import Model
from ptql._util import checks, seeds
from ptql._util.types import Booleans, Floats

LARGEST = 1e150
"""A value of Q beyond this has diverged."""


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


def given_start(q0: ArrayLike, runs: int, available: Booleans) -> Start:
    """Check numbers for the tables. Entries at unavailable actions are ignored."""
    tables, shape = checks.floats("q0", q0), available.shape
    if tables.shape not in ((), shape, (runs,), (runs, *shape), (runs, 1, 1)):
        by_run = f", or ({runs},) or {(runs, *shape)} by run" if runs > 1 else ""
        raise ValueError(f"q0 must be a number or have shape {shape}{by_run}; got {tables.shape}")
    ignored = ~available if tables.shape[-2:] == shape else np.False_
    checks.every("q0", tables, (np.abs(tables) <= LARGEST) | ignored, f"within ±{LARGEST:g}")
    low = float(tables.min(where=~ignored, initial=math.inf))
    high = float(tables.max(where=~ignored, initial=-math.inf))
    return Start(low, high, tables.reshape(-1, *(tables.shape[-2:] if tables.ndim > 1 else (1, 1))))


def start_for(model: Model, q0: ArrayLike | str | None, runs: int) -> Start:
    """Return the start that `q0` stands for."""
    low, high = model.box
    if q0 is None:
        q0 = min(max(0.0, low), high)
    elif isinstance(q0, str):
        word = checks.choice("q0", q0, ("low", "high", "random"))
        low, high = {"low": (low, low), "high": (high, high), "random": (low, high)}[word]
        if max(-low, high) > LARGEST:
            raise ValueError(
                f"q0={word!r} needs a finite side of {model.box}; give numbers instead"
            )
        if word == "random":
            return Start(low, high, None)
        q0 = low
    start = given_start(q0, runs, model.mdp.available)
    if start.low < model.box.low or start.high > model.box.high:
        invariance.check_domain(model, start.low, start.high)
    return start

"""Scores of a table, which measure progress and bound the regions where runs stop."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from ptql._util.types import Floats


@dataclass(frozen=True, eq=False)
class Score:
    """The sum of `own` times each entry and `best` times each state's greatest, less `level`."""

    own: Floats
    best: Floats
    level: float = 0.0

    @classmethod
    def linear(cls, own: Floats, level: float = 0.0) -> Score:
        return cls(own, np.zeros(len(own)), level)

    def __call__(self, q: Floats) -> Floats:
        """Return the score of one or several tables."""
        entries = (np.where(q > -np.inf, q, 0) * self.own).sum(axis=(-2, -1))
        return np.asarray(entries + (q.max(axis=-1) * self.best).sum(axis=-1) - self.level)

    def rescaled(self, zero: float, one: float) -> Score:
        """Return the score that is 0 and 1 where this one has these values."""
        unit = one - zero
        return Score(self.own / unit, self.best / unit, (self.level + zero) / unit)

    def between(self, start: Floats, end: Floats) -> Score:
        """Return the score that is 0 at one table and 1 at another."""
        return self.rescaled(float(self(start)), float(self(end)))

    def less(self, level: float) -> Score:
        return Score(self.own, self.best, self.level + level)


Region: TypeAlias = tuple[Score, ...]
"""The tables at which each of these scores is at least 0."""


def holds(region: Region, q: Floats) -> bool:
    return all(score(q) >= 0 for score in region)


def along_line(start: Floats, end: Floats) -> Score:
    """Return the share of the straight way from one table to another that has been covered."""
    usable = start > -np.inf
    change = np.where(usable, end, 0) - np.where(usable, start, 0)
    states = end.max(axis=1) - start.max(axis=1)
    # Each state's best entry keeps up with the learner, while the others lag far behind.
    if np.abs(states).max() > 0.1 * np.abs(change).max():
        return Score(np.zeros(start.shape), states).between(start, end)
    return Score.linear(change).between(start, end)

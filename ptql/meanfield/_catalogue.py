"""The distinct equilibria that a search has found so far."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ptql._model.invariance import Box
from ptql._util.types import Floats
from ptql.meanfield import _inputs
from ptql.meanfield._equilibrium import Equilibrium, is_resolved, newton, settle
from ptql.meanfield._field import Field

_SAME = 1e-6  # unchecked equilibria closer than this share of their size are one


class Catalogue:
    """The distinct equilibria found so far in a box."""

    def __init__(self, field: Field, box: Box, scale: float) -> None:
        self.field, self.box, self.scale = field, box, scale
        self.found: list[Equilibrium] = []
        self._values = np.empty((0, len(field.pairs)))

    def gaps(self, values: Floats) -> Floats:
        """Return the distance of each equilibrium from a table's available entries."""
        return np.asarray(np.abs(self._values - values).max(axis=1))

    def is_new(self, q: Floats, apart: float = _SAME) -> bool:
        values = self.field.pack(q)
        size = max(np.abs(values).max(), min(self.scale, 1e-3))
        return bool((self.gaps(values) > apart * size).all())

    def extend(self, new: Sequence[Equilibrium]) -> None:
        """Add equilibria that are known to be distinct, unless they lie outside the box."""
        tables = np.array([equilibrium.q for equilibrium in new]).reshape(-1, *self.field.shape)
        values = self.field.pack(tables)
        (low, high), sizes = _inputs.walls(self.box), np.abs(values).max(axis=1)
        outside = np.abs(values - np.clip(values, low, high)).max(axis=1)
        kept = outside <= 1e-13 * (sizes + self.field.cancellation)
        for i in np.flatnonzero(~kept).tolist():  # the exact point may still be inside
            if enclosure := new[i].enclosure:
                lower, upper = map(self.field.pack, enclosure)
                kept[i] = lower.max() <= high and upper.min() >= low
        self.found += [equilibrium for equilibrium, ok in zip(new, kept, strict=True) if ok]
        self._values = np.concatenate([self._values, values[kept]])

    def add_near(self, x: Floats) -> bool:
        """Run Newton's method from x, and return whether it found a new equilibrium."""
        point, before = newton(self.field, x), len(self.found)
        if point is not None and self.is_new(point.q) and is_resolved(self.field, point):
            self.extend([settle(self.field, point)])
        return len(self.found) > before

    def by_mean(self) -> tuple[Equilibrium, ...]:
        # A large entry rounds small ones out of a mean, so near ties go by orders of magnitude.
        values, means = self._values, self._values.mean(axis=1)
        order = np.argsort(means)
        rounding = 1e-11 * np.abs(values[order]).max(axis=1)
        ties = np.cumsum(np.diff(means[order], prepend=-np.inf) > rounding)
        order = order[np.lexsort([np.arcsinh(1e150 * values[order]).sum(axis=1), ties])]
        return tuple(self.found[i] for i in order)

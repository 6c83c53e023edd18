"""The distinct equilibria that a search has found so far."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ptql._model.invariance import Box
from ptql._util.types import Floats
from ptql.meanfield._equilibrium import Equilibrium, newton, settle
from ptql.meanfield._field import Field

_SAME = 1e-6  # unchecked equilibria closer than this share of their size are one


class Catalogue:
    """The distinct equilibria found so far in a box."""

    def __init__(self, field: Field, box: Box, scale: float) -> None:
        self.field, self.box, self.scale = field, box, scale
        self.found: list[Equilibrium] = []
        self.leads: list[Floats] = []  # unknowns near which the search could not decide
        self._values = np.empty((0, len(field.pairs)))

    @property
    def walls(self) -> Floats:
        """The unknowns of the box's lowest and highest table."""
        return self.field.reduce(self.field.constant(self.box))

    def gaps(self, values: Floats) -> Floats:
        """Return the distance of each equilibrium from a table's available entries."""
        return np.asarray(np.abs(self._values - values).max(axis=1))

    def is_new(self, q: Floats) -> bool:
        values = self.field.pack(q)
        size = max(np.abs(values).max(), min(self.scale, 1e-3))
        return bool((self.gaps(values) > _SAME * size).all())

    def extend(self, new: Sequence[Equilibrium]) -> None:
        """Add equilibria that are known to be distinct, unless they lie outside the box."""
        values = self.field.pack(
            np.array([equilibrium.q for equilibrium in new]).reshape(-1, *self.field.shape)
        )
        inside = np.abs(values - np.clip(values, *self.box)).max(axis=1) <= 1e-9 * self.scale
        self.found += [equilibrium for equilibrium, ok in zip(new, inside, strict=True) if ok]
        self._values = np.concatenate([self._values, values[inside]])

    def add_near(self, x: Floats) -> bool:
        """Run Newton's method from x, and return whether it found a new equilibrium."""
        point, before = newton(self.field, x), len(self.found)
        if point is not None and self.is_new(point.q):
            self.extend([settle(self.field, point)])
        return len(self.found) > before

    def by_mean(self) -> tuple[Equilibrium, ...]:
        return tuple(self.found[i] for i in np.argsort(self._values.mean(axis=1), kind="stable"))

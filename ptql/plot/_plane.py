"""A plane through the space of Q tables, and the basins that cut it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ptql import meanfield
from ptql._mdp.labels import places
from ptql._model.model import Model
from ptql._util.types import Booleans, Floats, Integers, Label
from ptql.plot import _labels

_COARSE = 16  # cells a side from which agreeing corners are trusted without proof
_PENDING = -2


@dataclass(frozen=True)
class Plane:
    """The tables that differ from `base` by a multiple of `rise` on each of two groups of pairs.

    A table's coordinates are its means over the groups, on each of which `rise` has mean 1.
    """

    model: Model
    groups: tuple[Booleans, Booleans]
    names: tuple[str, str]
    base: Floats
    rise: Floats

    @classmethod
    def through(
        cls, model: Model, found: meanfield.Equilibria, states: Iterable[Label] | Label | None
    ) -> Plane:
        """Return the plane through the extreme stable equilibria, with `states` as one group."""
        mdp, tables = model.mdp, np.array([each.q for each in found.stable or found])
        if states is None and mdp.states == 1:
            noun, labels, axis = "action", mdp.action_labels, 0
            first = np.arange(mdp.actions) == mdp.available[0].argmax()
        else:
            noun, labels, axis = "state", mdp.state_labels, 1
            first = _cluster(tables.max(axis=2))
        if states is not None:
            one = isinstance(states, str) or not np.iterable(states)
            one = one or (isinstance(states, tuple) and states in labels)
            given: Any = [states] if one else states
            first = np.isin(np.arange(mdp.states), places("states", given, labels))
        across, up = (mdp.available & np.expand_dims(side, axis) for side in (first, ~first))
        if not (across.any() and up.any()):
            raise ValueError(f"states must be some of the states but not all, got {states!r}")
        x, y = (
            f"mean Q of {_labels.listed(noun, np.flatnonzero(group.any(axis=axis)), labels)}"
            for group in (across, up)
        )
        spread, rise = np.ptp(np.where(mdp.available, tables, 0), axis=0), np.ones(up.shape)
        for group in (across, up):
            if spread[group].mean() > 1e-6 * spread.max():
                rise[group] = spread[group] / spread[group].mean()
        return cls(model, (across, up), (x, y), tables.min(axis=0), rise)

    def project(self, tables: Floats) -> Floats:
        """Return the coordinates of tables, of shape (2, ...)."""
        return np.array([tables[..., group].mean(axis=-1) for group in self.groups])

    def tables(self, x: Floats, y: Floats) -> Floats:
        x0, y0 = self.project(self.base)
        return self.base + self._change(x - x0, y - y0)

    def _change(self, x: Floats, y: Floats) -> Floats:
        across, up = self.groups
        return np.asarray(self.rise * (np.multiply.outer(x, across) + np.multiply.outer(y, up)))

    def share_within(self, changes: Floats) -> Floats:
        """Return how much of each change of a table lies in the plane, from 0 to 1."""
        available, (x, y) = self.model.mdp.available, self.project(changes)
        within = self._change(x, y)[..., available]
        kept, lost = np.linalg.norm([within, changes[..., available] - within], axis=-1)
        return np.asarray(1 - lost / np.maximum(np.hypot(kept, lost), np.finfo(float).tiny))

    def basins(
        self, x: Floats, y: Floats, found: meanfield.Equilibria, weighted: bool
    ) -> tuple[Integers, meanfield.Equilibria]:
        """Return the equilibrium reached from each point, by y and then x, or -1 for none.

        There are 2**k + 1 points a side. A monotone flow keeps the order of tables, so a cell whose
        corners reach one equilibrium lies in its basin, and only the others are halved.
        """
        index, stride = np.full((len(y), len(x)), _PENDING), len(x) - 1
        while True:
            level = index[::stride, ::stride]
            row, column = np.nonzero(level == _PENDING)
            if len(row):
                starts = self.tables(x[::stride][column], y[::stride][row])
                reached = meanfield.basins(self.model, starts, weighted=weighted, equilibria=found)
                moved = [*map(reached.equilibria.found.index, found), _PENDING, -1]
                index[:], found = np.array(moved)[index], reached.equilibria
                level[row, column] = reached.index
            if stride == 1:
                return index, found
            stride //= 2
            finer = index[::stride, ::stride]
            before, after = np.arange(len(finer)) // 2, np.arange(1, len(finer) + 1) // 2
            corners = np.array(
                [level[np.ix_(i, j)] for i in (before, after) for j in (before, after)]
            )
            agreed = (corners == corners[0]).all(axis=0)
            if len(level) <= _COARSE:
                agreed &= (corners[0] >= 0) & (not weighted and self.model.choice.monotone)
            agreed[::2, ::2] = True
            finer[:] = np.where(agreed, corners[0], _PENDING)


def _cluster(values: Floats) -> Booleans:
    """Return states that are high or low together at the equilibria, or else the first half."""
    if len(values) > 2:
        spread = values - values.mean(axis=0)
        direction = np.linalg.svd(spread - spread.mean(axis=1, keepdims=True), False)[2][0]
        together: Booleans = (direction > 0) == (direction[0] > 0)
        if not together.all():
            return together
    return np.asarray(np.arange(values.shape[1]) < values.shape[1] / 2)

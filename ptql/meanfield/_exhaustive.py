"""The exhaustive search of a small model: from the kernel's boxes to described equilibria."""

from __future__ import annotations

import numpy as np

from ptql._kernels.meanfield import box_search
from ptql._model.invariance import Box
from ptql._util.types import Floats, Integers
from ptql.meanfield import _deadline
from ptql.meanfield._equilibrium import Equilibrium, describe, newton
from ptql.meanfield._field import Field, Point
from ptql.valuations import Compiled

_MOST_UNDECIDED = 2048  # boxes, beyond which the equilibria cannot be isolated
_FURTHEST = 1e200  # an unknown


class ExhaustiveSearch:
    """Call `advance` until it is `done`. Then `found` is all, unless there are `leads`."""

    def __init__(self, field: Field, box: Box) -> None:
        self.field, (inner, outer) = field, field.factors
        self._found: list[Equilibrium] = []
        # With q measured from the kink, the points beside it keep their digits.
        origin = field.kink if field.model.distort == "future" else 0.0
        offset = field.table(np.zeros(field.size)) - origin
        state, shift = field.state, field.shift + origin
        self._kept = self._copy_of = np.arange(field.size)
        if outer is None:
            self._kept, self._copy_of = _merge_twins(offset[state], inner[state], shift)
            state, shift = state[self._kept], shift[self._kept]
            inner = inner @ np.eye(len(self._kept))[self._copy_of]
        self._problem = state, shift, offset.ravel(), inner, field.base[field.pairs], outer
        self.restart(box)

    def restart(self, box: Box) -> None:
        """Search another box, and keep what was found."""
        field = self.field
        walls = field.reduce(field.constant(box))[:, self._kept]
        walls += 1e-9 * (np.abs(walls) + field.cancellation + field.model.half_width) * [[-1], [1]]
        self._boxes = np.clip(walls, -_FURTHEST, _FURTHEST)[None]
        self._undecided, self.leads = np.empty((0, 2, field.size)), np.empty((0, field.size))

    @property
    def exhausted(self) -> bool:
        """Whether every part of the box was looked at."""
        return not len(self._boxes)

    @property
    def done(self) -> bool:
        return self.exhausted or len(self._undecided) > _MOST_UNDECIDED

    @property
    def found(self) -> list[Equilibrium]:
        """The equilibria so far, each once: one on a wall is found from both sides."""
        if len(self._found) < 2:
            return self._found
        enclosures = self.field.pack(np.array([each.enclosure for each in self._found]))
        return [self._found[i] for i in np.unique(_groups(enclosures), return_index=True)[1]]

    def advance(self) -> None:
        """Work for about 20 ms."""
        field = self.field
        boxes, enclosures, undecided = box_search.advance(
            field.kernel, *self._problem, field.unit, field.cancellation, self._boxes
        )
        with _deadline.suspended():  # the boxes that were settled must not be lost
            self._add(enclosures[..., self._copy_of])
            self._boxes = boxes
            self._undecided = np.concatenate([self._undecided, undecided[..., self._copy_of]])
            if self.done and len(self._undecided):
                self._gather_undecided()

    def _add(self, enclosures: Floats) -> None:
        if len(enclosures):
            bounds = enclosures.swapaxes(0, 1)
            self._found += describe(self.field, _polish(self.field, bounds), bounds)

    def _gather_undecided(self) -> None:
        """Take a clump of boxes as one equilibrium if it is as narrow as rounding, as at a kink."""
        field, boxes = self.field, self._undecided
        tables = field.pack(field.table(boxes))
        margins = 1e-11 * field.pack(field.terms(np.abs(boxes).max(axis=1)))
        groups = _groups(tables + margins[:, None] * [[-1], [1]])
        clumps = [boxes[groups == group] for group in np.unique(groups)]
        hulls = np.array([[each[:, 0].min(axis=0), each[:, 1].max(axis=0)] for each in clumps])
        widths = field.pack(field.table_change(hulls[:, 1] - hulls[:, 0]))
        allowed = 1e-9 * field.pack(field.terms(np.abs(hulls).max(axis=1)))
        narrow = (widths <= allowed).all(axis=1) & self.exhausted
        narrow &= not isinstance(field.model.valuation, Compiled)  # which may jump there
        self._add(hulls[narrow])
        # A hull's centre can be far from a curved clump.
        middles = [each[len(each) // 2].mean(axis=0) for each in clumps]
        self.leads = np.array(middles)[~narrow]


def _merge_twins(offset: Floats, inner: Floats, shift: Floats) -> tuple[Integers, Integers]:
    """Return one of each set of unknowns with the same formula, and each unknown's set.

    No bound on their rounding could tell that they are equal, where a steep curve magnifies it.
    """
    sets: dict[bytes, int] = {}
    formulas = np.column_stack([offset, inner.reshape(len(shift), -1), shift])
    copy_of = np.array([sets.setdefault(row.tobytes(), len(sets)) for row in formulas])
    return np.unique(copy_of, return_index=True)[1], copy_of


def _groups(boxes: Floats) -> Integers:
    """Return a label for each box that it shares with those that it meets, directly or not."""
    weights = np.sqrt(np.arange(2, boxes.shape[2] + 2) + np.pi)
    order = np.argsort((boxes[:, 0] * weights).sum(axis=1))
    low, high = boxes[order, 0], boxes[order, 1]
    ends = np.searchsorted((low * weights).sum(axis=1), (high * weights).sum(axis=1), "right")
    labels = np.arange(len(boxes))
    for i in np.flatnonzero(ends > labels + 1):
        later = slice(i, ends[i])
        met = labels[later][((low[later] <= high[i]) & (high[later] >= low[i])).all(axis=1)]
        if (met != labels[i]).any():
            labels[np.isin(labels, met)] = labels[i]
    return labels[np.argsort(order)]


def _polish(field: Field, bounds: Floats) -> Point:
    """Return the centre of each enclosure, or a better point inside it."""
    point = field.point(bounds.mean(axis=0))
    for i in np.flatnonzero((np.abs(point.drift) > 8 * field.slack(point)).any(axis=1)):
        better = newton(field, point.x[i])
        if better and ((bounds[0, i] <= better.x) & (better.x <= bounds[1, i])).all():
            for column, value in zip(point, better, strict=True):
                column[i] = value
    return point

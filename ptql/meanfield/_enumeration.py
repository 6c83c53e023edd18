"""All the equilibria: an exhaustive search, and what stands in for it when it cannot finish."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import combinations
from typing import overload

import numpy as np

from ptql import _checks, _search
from ptql._invariance import Box
from ptql._model import Model
from ptql._types import Floats
from ptql.meanfield import _inputs, _linear
from ptql.meanfield._equilibrium import Equilibrium, describe, newton, settle
from ptql.meanfield._extremes import NoExtremeError, extreme
from ptql.meanfield._field import ROUNDING, SMALL, Field, Point

_SAME = 1e-6  # unchecked equilibria closer than this share of their size are one
_FRUITLESS_STARTS = 40
_FEW = 8  # unknowns, up to which searching is quicker than first asking whether the extremes meet


@dataclass(frozen=True, eq=False, repr=False)
class Equilibria(Sequence[Equilibrium]):
    """A sequence of equilibria in order of their mean value.

    Attributes
    ----------
    found : tuple of Equilibrium
    complete : bool
        Whether any other equilibrium in `box` was ruled out, in floating-point arithmetic.
    box : Box
    """

    found: tuple[Equilibrium, ...]
    complete: bool
    box: Box

    @property
    def stable(self) -> tuple[Equilibrium, ...]:
        """The stable ones."""
        return tuple(equilibrium for equilibrium in self.found if equilibrium.stable)

    @property
    def q(self) -> Floats:
        """Their tables, of shape (count, S, A)."""
        return np.array([equilibrium.q for equilibrium in self.found])

    @overload
    def __getitem__(self, index: int) -> Equilibrium: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Equilibrium]: ...
    def __getitem__(self, index: int | slice) -> Equilibrium | Sequence[Equilibrium]:
        return self.found[index]

    def __len__(self) -> int:
        return len(self.found)

    def __repr__(self) -> str:
        verdict = "complete" if self.complete else "incomplete, there may be others"
        return f"Equilibria({len(self):,} found, {len(self.stable):,} stable; {verdict})"


def equilibria(
    model: Model, *, box: Sequence[float] | None = None, time_limit: float = 5.0
) -> Equilibria:
    """Return every equilibrium, the unstable ones too.

    The search is exhaustive for up to 40 unknowns (states, for ``distort="future"``), and its
    cost can grow exponentially with their number. A larger model is complete if its minimal and
    maximal equilibria coincide. Otherwise, and at an exact fold, the result is marked incomplete.
    It then holds the two extremes, what Newton's method finds from many starts, and an unstable
    point between ordered stable ones.

    Parameters
    ----------
    model : Model
    box : (low, high), optional
        Where to look, instead of ``model.box``. It is needed if that has an infinite side.
    time_limit : float
        In seconds. The extremes and one point between them are found however long that takes.

    Examples
    --------
    >>> import ptql
    >>> equilibria(ptql.Model(ptql.mdps.four_equilibria(), ptql.Logistic(10, 2, 6)))
    Equilibria(9 found, 4 stable; complete)
    """
    region, time_limit = _inputs.box(model, box), _checks.real("time_limit", time_limit, 0)
    start, field = time.monotonic(), Field(model, region)
    catalogue = Catalogue(field, region, max(-region.low, region.high))
    with np.errstate(all="ignore"):
        ends = _extremes(catalogue) if field.size > _FEW else None
        searchable = field.size <= SMALL and not (ends and coincide(ends))
        if searchable and _exhaust(catalogue, start + 0.8 * time_limit):
            return catalogue.result(True)
        ends = _extremes(catalogue) if ends is None else ends
        for end in ends:
            if catalogue.is_new(end.q):
                catalogue.extend([end])
        if coincide(ends):
            return catalogue.result(len(catalogue.found) == 1)
        _explore(catalogue, ends, start + time_limit)
    return catalogue.result(False)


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

    def result(self, complete: bool) -> Equilibria:
        order = np.argsort(self._values.mean(axis=1), kind="stable")
        return Equilibria(tuple(self.found[i] for i in order), complete, self.box)


def _exhaust(catalogue: Catalogue, deadline: float) -> bool:
    """Run the exhaustive search, and return whether it settled every part of the box."""
    field, boxes = catalogue.field, catalogue.walls[None]
    if not np.isfinite(boxes).all():
        return False
    inner, outer = field.factors
    offset = field.table(np.zeros(field.size)).ravel()
    scale = max(np.abs(boxes).max(), catalogue.scale, 1e-200)
    slack, found, settled = 8 * ROUNDING * scale, [], True
    while True:
        boxes, new, undecided = _search.advance(
            field.kernel, offset, inner, field.base[field.pairs], outer, slack, 1e-8 * scale, boxes
        )
        found.append(new)
        if len(undecided):
            centres, settled = undecided.mean(axis=1), False
            spots = np.unique((centres / (1e-4 * scale)).round(), axis=0, return_index=True)[1]
            catalogue.leads.extend(centres[spots[:64]])
        if not len(boxes) or time.monotonic() > deadline:
            break
    enclosures = _without_repeats(np.concatenate(found))
    for first in range(0, len(enclosures), 1024):
        bounds = enclosures[first : first + 1024].swapaxes(0, 1)
        catalogue.extend(describe(field, _polish(field, bounds, slack), bounds))
    return settled and not len(boxes)


def _without_repeats(boxes: Floats) -> Floats:
    """Drop boxes that meet an earlier one: a point on a wall is found from both sides."""
    weights = np.sqrt(np.arange(2, boxes.shape[2] + 2) + np.pi)
    boxes = boxes[np.argsort(boxes[:, 0] @ weights)]
    ends = np.searchsorted(boxes[:, 0] @ weights, boxes[:, 1] @ weights, "right")
    kept = np.ones(len(boxes), bool)
    for i in np.flatnonzero(ends > np.arange(len(boxes)) + 1):
        later = slice(i + 1, ends[i])
        kept[later] &= ((boxes[later, 0] > boxes[i, 1]) | (boxes[later, 1] < boxes[i, 0])).any(1)
    return boxes[kept]


def _polish(field: Field, bounds: Floats, slack: float) -> Point:
    """Return the centre of each enclosure, or a better point inside it."""
    point = field.point(bounds.mean(axis=0))
    for i in np.flatnonzero(np.abs(point.drift).max(axis=1) > slack):
        better = newton(field, point.x[i])
        if better and ((bounds[0, i] <= better.x) & (better.x <= bounds[1, i])).all():
            for column, value in zip(point, better, strict=True):
                column[i] = value
    return point


def _extremes(catalogue: Catalogue) -> list[Equilibrium]:
    """Return the minimal and the maximal equilibrium, or those of them that the box has."""
    ends = []
    for heading in (1, -1):
        with suppress(NoExtremeError):
            ends.append(extreme(catalogue.field, catalogue.box, heading))
    return ends


def _explore(catalogue: Catalogue, ends: list[Equilibrium], deadline: float) -> None:
    """Look for more equilibria, without proof that none is missed."""
    if len(ends) == 2:
        _divide(catalogue, *ends)
    for lead in catalogue.leads:
        catalogue.add_near(lead)
        if time.monotonic() > deadline:
            break
    fruitless, starts, halfway = 0, _starts(catalogue, ends), (deadline + time.monotonic()) / 2
    while fruitless < _FRUITLESS_STARTS and time.monotonic() < halfway:
        fruitless = 0 if catalogue.add_near(next(starts)) else fruitless + 1
    stable = [equilibrium for equilibrium in catalogue.found if equilibrium.stable]
    for pair in combinations(stable, 2):
        if time.monotonic() > deadline:
            break
        for low, high in (pair, pair[::-1]):
            if _ordered(low, high):
                _divide(catalogue, low, high)


def coincide(ends: Sequence[Equilibrium]) -> bool:
    """Return whether the enclosures of the two extremes show that they are one point."""
    enclosures = [end.enclosure for end in ends if end.enclosure is not None]
    return len(enclosures) == 2 and bool((enclosures[0][1] >= enclosures[1][0]).all())


def _starts(catalogue: Catalogue, ends: list[Equilibrium]) -> Iterator[Floats]:
    """Yield points between the extremes: random mixtures and corners, some iterated a little."""
    field, generator = catalogue.field, np.random.default_rng(0)
    low, high = [field.reduce(end.q) for end in ends] if len(ends) == 2 else catalogue.walls
    while True:
        for iterations in (0, 2, 20):
            share = generator.random(field.size)
            if iterations:
                share = 1.0 * (share < generator.random())
            x = low + share * (high - low)
            for _ in range(iterations):
                x = field.image(x)
            yield x


def _ordered(low: Equilibrium, high: Equilibrium) -> bool:
    """Return whether one table lies below another, where entries may agree but for rounding."""
    return bool((low.q <= high.q + 1e-9 * np.abs(high.q[high.q > -np.inf]).max()).all())


def _shore(field: Field, x: Floats, reach: float) -> Floats:
    """Return a point up to `reach` from an equilibrium, as far as its linear pull back lasts."""
    direction = _linear.solve(field.matrix(field.point(x).gradients), np.ones(field.size))
    shore = x + 1e-7 * reach
    for push in reach * np.geomspace(1e-7, 0.5, 16) / direction.max():
        trial = x + push * direction
        if not (direction.min() > 0 and ((field.image(trial) - trial) / push < -0.5).all()):
            break
        shore = trial
    return shore


def _divide(catalogue: Catalogue, low: Equilibrium, high: Equilibrium) -> None:
    """Find an unstable point between two ordered equilibria, on the edge of the lower basin.

    Two points that straddle the edge are drawn together by bisection and then iterated. They slide
    along it to the equilibrium that attracts within it, and Newton's method finishes.
    """
    field = catalogue.field
    below, above = field.reduce(low.q), field.reduce(high.q)
    span = np.abs(above - below).max()
    # By monotonicity, whatever gets below a point that falls also falls, and likewise above.
    bottom, floor, ceiling = below, _shore(field, below, span), _shore(field, above, -span)

    def relax(x: Floats) -> Floats:  # a whole step would cycle on a periodic chain
        return x + 0.8 * (field.image(x) - x)

    def lies_between() -> bool:
        others = (e for e in catalogue.found if not (e.stable or e is low or e is high))
        return any(_ordered(low, other) and _ordered(other, high) for other in others)

    def falls(x: Floats) -> bool:
        for _ in range(2000):
            x, before = relax(x), x
            if (x <= floor).all() or (x <= below).all():
                return True
            rests = (x >= before - min(1e-3 * gap, 1e-6 * (x - bottom).max())).all()
            if rests or (x >= ceiling).all() or (x >= above).all():
                break
        return False

    for attempt in range(100):
        if lies_between():
            return
        gap = span * max(1e-3 * 0.7**attempt, 1e-9)
        while np.abs(above - below).max() > gap:
            middle = (below + above) / 2
            below, above = (middle, above) if falls(middle) else (below, middle)
        catalogue.add_near((below + above) / 2)
        for _ in range(50):
            if np.abs(above - below).max() > 100 * gap:
                break
            below, above = relax(below), relax(above)

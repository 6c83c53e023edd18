"""All the equilibria: an exhaustive search, and what stands in for it when it cannot finish."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import combinations
from typing import overload

import numpy as np

from ptql._kernels.meanfield import box_search
from ptql._model.invariance import Box
from ptql._model.model import Model
from ptql._util import checks
from ptql._util.types import Floats
from ptql.meanfield import _inputs, _saddles
from ptql.meanfield._catalogue import Catalogue
from ptql.meanfield._confinement import enclosing
from ptql.meanfield._equilibrium import Equilibrium, describe, newton
from ptql.meanfield._extremes import NoExtremeError, extreme
from ptql.meanfield._field import ROUNDING, SMALL, Field, Point

_FRUITLESS_STARTS = 40
_VAST = 300  # unknowns this many times the tables' size blur the search; its square voids a proof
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
        Where the search looked.
    confined : bool
        Whether the model is known to have no equilibrium outside `box`. The model's own box holds
        every run that starts in it, but a valuation can have more equilibria beyond it.
    """

    found: tuple[Equilibrium, ...]
    complete: bool
    box: Box
    confined: bool = True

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
        where = "" if self.confined else " within [{:.6g}, {:.6g}]".format(*self.box)
        verdict = f"complete{where}" if self.complete else "incomplete, there may be others"
        return f"Equilibria({len(self):,} found, {len(self.stable):,} stable; {verdict})"


def equilibria(
    model: Model, *, box: Sequence[float] | None = None, time_limit: float = 5.0
) -> Equilibria:
    """Return every equilibrium, the unstable ones too.

    The search is exhaustive for up to 40 unknowns (states, for ``distort="future"``), and its
    cost can grow exponentially with their number. A larger model is complete if its minimal and
    maximal equilibria coincide. Otherwise, and at an exact fold, the result is marked incomplete.
    It then holds the two extremes, what Newton's method finds from many starts, and an unstable
    point between ordered stable ones (which can elude it on large, sparse, random chains).

    Parameters
    ----------
    model : Model
    box : (low, high), optional
        Where to look, instead of ``model.box``. It is needed if that has an infinite side.
    time_limit : float
        In seconds. The extremes, and a first search between them, take however long they take.

    Examples
    --------
    >>> import ptql
    >>> equilibria(ptql.Model(ptql.mdps.four_equilibria(), ptql.Logistic(10, 2, 6)))
    Equilibria(9 found, 4 stable; complete)
    """
    region, time_limit = _inputs.box(model, box), checks.real("time_limit", time_limit, 0)
    start, field = time.monotonic(), Field(model, region)
    catalogue = Catalogue(field, region, max(-region.low, region.high))
    with np.errstate(all="ignore"):
        complete = _fill(catalogue, start, time_limit)
    return Equilibria(catalogue.by_mean(), complete, region, enclosing(model, region) == region)


def _fill(catalogue: Catalogue, start: float, time_limit: float) -> bool:
    """Find the equilibria, and return whether any other was ruled out."""
    ends = _extremes(catalogue) if catalogue.field.size > _FEW else None
    searchable = catalogue.field.size <= SMALL and not (ends and coincide(ends))
    if searchable and _exhaust(catalogue, start + 0.8 * time_limit):
        return True
    ends = _extremes(catalogue) if ends is None else ends
    for end in ends:
        if catalogue.is_new(end.q):
            catalogue.extend([end])
    if coincide(ends):
        return len(catalogue.found) == 1
    _explore(catalogue, ends, start + time_limit)
    return False


def _exhaust(catalogue: Catalogue, deadline: float) -> bool:
    """Run the exhaustive search, and return whether it settled every part of the box."""
    field, boxes = catalogue.field, _walls(catalogue)[None]
    if not np.isfinite(boxes).all():
        return False
    inner, outer = field.factors
    offset = field.table(np.zeros(field.size)).ravel()
    scale = max(np.abs(boxes).max(), catalogue.scale, 1e-200)
    slack, found, settled = 8 * ROUNDING * scale, [], scale <= _VAST**2 * (catalogue.scale or scale)
    while True:
        boxes, new, undecided = box_search.advance(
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


def _walls(catalogue: Catalogue) -> Floats:
    """Return the range of the unknowns, less what a steep curve adds far below any equilibrium."""
    field, (low, high) = catalogue.field, catalogue.walls
    if np.isfinite(high).all() and low.min() < -_VAST * catalogue.scale:
        # No unknown can fall so far that it alone takes an entry of the table out of the box.
        room = np.maximum(field.pack(field.table(high)) - catalogue.box.low, 0) + catalogue.scale
        weights = field.factors[0].reshape(-1, field.size)[field.pairs]
        low = np.fmax(low, high - (room[:, None] / weights).min(axis=0))
    return np.array([low, high])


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
    allowed = np.minimum(slack, 1e-11 * np.abs(point.x).max(axis=1))  # tiny ones keep their digits
    for i in np.flatnonzero(np.abs(point.drift).max(axis=1) > allowed):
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
        _saddles.divide(catalogue, ends[0], ends[1], (deadline + time.monotonic()) / 2)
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
            if _saddles.ordered(low, high):
                _saddles.divide(catalogue, low, high, deadline)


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
                share = np.where(share < generator.random(), 1.0, 0.0)
            x = low + share * (high - low)
            for _ in range(iterations):
                x = field.image(x)
            yield x

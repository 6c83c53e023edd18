"""All the equilibria: an exhaustive search, and what stands in for it when it cannot finish."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import combinations
from operator import attrgetter
from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike

from ptql._model.invariance import Box
from ptql._model.model import Model
from ptql._model.outer_box import bound
from ptql._util import checks
from ptql._util.errors import Interrupted
from ptql._util.results import Result, Stacked, Tidy
from ptql._util.types import Floats
from ptql.meanfield import _deadline, _inputs, _saddles
from ptql.meanfield._approach import NoExtremeError, extreme
from ptql.meanfield._catalogue import Catalogue
from ptql.meanfield._deadline import OutOfTimeError
from ptql.meanfield._equilibrium import Equilibrium, ordered
from ptql.meanfield._exhaustive import ExhaustiveSearch
from ptql.meanfield._field import SMALL, Field
from ptql.valuations import Compiled

_FRUITLESS_STARTS = 40
_FEW = 8  # unknowns, up to which searching is quicker than first asking whether the extremes meet
_SHORTEST_LIMIT = 0.25  # seconds
_LATE = "the time_limit ran out"


@dataclass(frozen=True, eq=False, repr=False)
class Equilibria(Sequence[Equilibrium], Result):
    """A sequence of equilibria in order of their mean value.

    Attributes
    ----------
    found : tuple of Equilibrium
    complete : bool
        Whether there is no other equilibrium: anywhere, or in the box if one was given. It is
        checked in floating point, and equilibria that agree to rounding count as one.
    box : Box
        Where the search looked: ``model.outer_box``, unless one was given.
    confined : bool
        Whether `box` is finite and known to hold every equilibrium.
    reason : str
        Why the list is not `complete`; empty if it is.
    """

    found: tuple[Equilibrium, ...]
    complete: bool
    box: Box
    confined: bool = True
    reason: str = ""

    _shown = "summary"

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

    def _each(self, table: str | None) -> Stacked | Tidy:
        if not self.found:
            return Tidy({"equilibrium": ()}, dict.fromkeys(("stable", "state", "action", "q"), ()))
        about = {"equilibrium": range(len(self)), "stable": [each.stable for each in self]}
        return Stacked(about, lambda i: self.found[i]._table(table))

    def _tidy(self) -> Stacked | Tidy:
        return self._each(None)

    def _tidy_policy(self) -> Stacked | Tidy:
        return self._each("policy")

    def _tidy_summary(self) -> Tidy:
        def of_each(value: Callable[[Equilibrium], object]) -> Any:
            return lambda rows: [value(self.found[i]) for i in rows]

        names = "stable", "unstable_directions", "perron_root", "residual"
        values = {
            "least_q": of_each(lambda each: each.q[each.q > -np.inf].min()),
            "greatest_q": of_each(lambda each: each.q.max()),
            **{name: of_each(attrgetter(name)) for name in names},
        }
        return Tidy({"equilibrium": range(len(self))}, values)

    def __repr__(self) -> str:
        where = "" if self.confined else " within [{:.6g}, {:.6g}]".format(*self.box)
        verdict = f"complete{where}" if self.complete else f"incomplete: {self.reason}"
        return f"Equilibria({len(self):,} found, {len(self.stable):,} stable; {verdict})"


def equilibria(
    model: Model, *, box: Sequence[float] | None = None, time_limit: float = 5.0
) -> Equilibria:
    """Return every equilibrium, the unstable ones too.

    The search is exhaustive for up to 40 unknowns (states, for ``distort="future"``), and its
    cost can grow exponentially with their number. A larger model is complete if its minimal and
    maximal equilibria coincide. Otherwise the result is marked incomplete, and says why. It then
    holds the two extremes, what Newton's method finds from many starts, and an unstable point
    between ordered stable ones (which can elude it on large, sparse, random chains).

    Parameters
    ----------
    model : Model
    box : (low, high), optional
        List only the equilibria with all their entries in this interval.
    time_limit : float
        In seconds; the search gets at least a quarter of one.

    Raises
    ------
    Interrupted
        On Ctrl-C, with what was found as its ``.result``.

    Examples
    --------
    >>> import ptql
    >>> equilibria(ptql.Model(ptql.mdps.four_equilibria(), ptql.Logistic(10, 2, 6)))
    Equilibria(9 found, 4 stable; complete)
    """
    region, time_limit = _inputs.box(model, box), checks.real("time_limit", time_limit, 0)
    confined = _is_confined(model, region)
    try:
        found, obstacle = enumerate_in(model, region, time_limit)
    except Interrupted as stop:
        partial = Equilibria(stop.result, False, region, confined, "Ctrl-C stopped the search")
        raise Interrupted(partial) from None
    reason = "; ".join(filter(None, [_inputs.why_unbounded(region), obstacle]))
    return Equilibria(found, not reason, region, confined, reason)


def nearest(model: Model, q: ArrayLike) -> Equilibrium | None:
    """Return the equilibrium that Newton's method reaches from a table, or None if it fails.

    From the table of a run that has settled, that is the equilibrium at which it rests.

    Examples
    --------
    >>> import ptql
    >>> nearest(ptql.Model(ptql.MDP([[[1]]], [0], 0.99), ptql.TverskyKahneman()), 0).stable
    False
    """
    table = _inputs.table(model, "q", q)
    field = Field(model, _inputs.reach(model, table))
    catalogue = Catalogue(field, Box(-math.inf, math.inf), field.unit)
    with np.errstate(all="ignore"):
        return catalogue.found[0] if catalogue.add_near(field.reduce(table)) else None


def _is_confined(model: Model, box: Box) -> bool:
    if box == model.outer_box:
        return math.isfinite(box.high - box.low)
    low, high = _inputs.walls(box)
    return low <= -bound(model, -1) and bound(model, 1) <= high


def enumerate_in(model: Model, box: Box, time_limit: float) -> tuple[tuple[Equilibrium, ...], str]:
    """Return the equilibria that a float can hold in a box, and why there may be others."""
    with np.errstate(all="ignore"):
        survey = _Survey(Field(model, box), box)  # which may have to import SciPy
    with _deadline.within(max(time_limit, _SHORTEST_LIMIT)), np.errstate(all="ignore"):
        try:
            obstacle = survey.run()
        except OutOfTimeError:
            obstacle = _LATE
        except KeyboardInterrupt:
            raise Interrupted(survey.collect().by_mean()) from None
    return survey.collect().by_mean(), obstacle


class _Survey:
    """The stages of a search, each of which keeps what it finds."""

    def __init__(self, field: Field, box: Box) -> None:
        self.field, self.box = field, box
        self.catalogue = Catalogue(field, box, field.unit)
        self.search: ExhaustiveSearch | None = None
        self.ends: list[Equilibrium] = []
        # An infinite side is searched to the end only as far as rounding leaves the rewards clear.
        far = 1e6 * max([field.unit, *(abs(end) for end in box if math.isfinite(end))])
        self.nearby = Box(*np.nan_to_num(box, posinf=far, neginf=-far).tolist())

    def collect(self) -> Catalogue:
        """Move all that is known into the catalogue."""
        if self.search:
            self.catalogue.extend(self.search.found)
        for end in self.ends:
            if self.catalogue.is_new(end.q):
                self.catalogue.extend([end])
        self.search, self.ends = None, []
        return self.catalogue

    def run(self) -> str:
        """Return why there may be other equilibria, or nothing."""
        field, search = self.field, None
        if field.size <= SMALL:
            self.search = search = ExhaustiveSearch(field, _inputs.walls(self.nearby))
            if field.size <= _FEW:
                search.advance()
        elif self.box.low == self.box.high:  # as where there is no equilibrium at all
            self.catalogue.add_near(field.reduce(field.constant(self.box.low)))
            return ""
        if field.monotone and not (search and search.done and not len(search.leads)):
            self.find_extremes(0.5 if search else 1)
            if coincide(self.ends):
                self.search, self.ends = None, self.ends[:1]
                return ""
        with suppress(OutOfTimeError), _deadline.within(0.8 * _deadline.remaining()):
            while search and not search.done:
                _deadline.check()
                search.advance()
        if search and search.done and not len(search.leads):
            self.ends = []
            if self.nearby != self.box:
                self.look_far_out(search)
            return ""
        ends, catalogue = self.ends, self.collect()
        with suppress(OutOfTimeError):
            if search and search.exhausted:
                for lead in search.leads:
                    if catalogue.is_new(field.table(lead), 1e-3):
                        catalogue.add_near(lead)
            else:
                _explore(catalogue, ends, search.leads if search else ())
        if isinstance(field.model.valuation, Compiled):
            return "the slopes of a Compiled valuation are unknown; tabulate it to be sure"
        if search is None:
            late = f"{_LATE}, and " * (_deadline.remaining() < 0)
            proof = "only a lone equilibrium" if field.monotone else "no list under softmax"
            return f"{late}with more than {SMALL} unknowns {proof} can be proved complete"
        if search.done:
            return "at a fold or along a continuum, rounding hides how many equilibria there are"
        return _LATE

    def look_far_out(self, search: ExhaustiveSearch) -> None:
        """Add what a brief search of the rest of an infinite box proves."""
        search.restart(_inputs.walls(self.box))
        for _ in range(3):
            if not search.done:
                search.advance()

    def find_extremes(self, share: float) -> None:
        """Find those of the two extremes that the box has, in a share of the time left."""
        with suppress(OutOfTimeError), _deadline.within(share * _deadline.remaining()):
            for heading in (-1, 1):
                with suppress(NoExtremeError):
                    self.ends.insert(0, extreme(self.field, self.box, heading))


def _explore(catalogue: Catalogue, ends: list[Equilibrium], leads: Iterable[Floats]) -> None:
    """Look for more equilibria, without proof that none is missed."""
    with suppress(OutOfTimeError), _deadline.within(_deadline.remaining() / 2):
        if len(ends) == 2 and len(catalogue.found) > 1:
            _saddles.divide(catalogue, ends[0], ends[1])
    with suppress(OutOfTimeError), _deadline.within(_deadline.remaining() / 2):
        for lead in leads:
            catalogue.add_near(lead)
        fruitless, starts = 0, _starts(catalogue, ends)
        while fruitless < _FRUITLESS_STARTS:
            new = catalogue.add_near(next(starts))  # a continuum would yield new ones for ever
            fruitless = (
                0 if new and abs(catalogue.found[-1].perron_root - 1) > 1e-5 else fruitless + 1
            )
    for pair in combinations([each for each in catalogue.found if each.stable], 2):
        _deadline.check()
        for low, high in (pair, pair[::-1]):
            if catalogue.field.monotone and ordered(low, high):
                _saddles.divide(catalogue, low, high)


def coincide(ends: Sequence[Equilibrium]) -> bool:
    """Return whether the minimal and the maximal equilibrium are shown to be one point."""
    if len(ends) < 2:
        return False
    low, high = ends
    checked = low.enclosure is not None and high.enclosure is not None
    return ordered(high, low) if checked else np.array_equal(low.q, high.q)


def _starts(catalogue: Catalogue, ends: list[Equilibrium]) -> Iterator[Floats]:
    """Yield points between the extremes: random mixtures and corners, some iterated a little."""
    field, generator = catalogue.field, np.random.default_rng(0)
    typical = np.clip(10 * field.unit * np.array([-1, 1]), *catalogue.box)
    tables = [end.q for end in ends] if len(ends) == 2 else field.constant(typical)
    low, high = map(field.reduce, tables)
    for x in (low, high) if len(ends) < 2 else ():  # where the flow leads, in place of the extremes
        for _ in range(300):
            x = (x + field.image(x)) / 2
        yield x
    while True:
        for iterations in (0, 2, 20):
            share = generator.random(field.size)
            if iterations:
                share = np.where(share < generator.random(), 1.0, 0.0)
            x = low + share * (high - low)
            for _ in range(iterations):
                x = field.image(x)
            yield x

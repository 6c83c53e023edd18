"""What the paper's lemmas and theorems, in corrected form, say about one model."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ptql._model import invariance
from ptql._model.invariance import Box, extreme_target
from ptql._model.model import Model
from ptql._util import checks
from ptql._util.results import Result, Tidy
from ptql._util.storage import Stored
from ptql._util.types import Floats
from ptql.meanfield import _inputs, _kernel, _shape
from ptql.meanfield._approach import first_from_wall
from ptql.meanfield._enumeration import coincide
from ptql.meanfield._field import Field

_FAR = 1e12  # stands for an infinite side of the box


@dataclass(frozen=True)
class Verdict(Stored):
    """One result of the theory, for one model.

    Attributes
    ----------
    name : str
    applies : bool
        Whether its hypotheses were shown to hold.
    statement : str
        What it then says, or else which hypothesis fails.
    region : Box or None
        The interval, for every entry of q, that the statement is about.
    """

    name: str
    applies: bool
    statement: str
    region: Box | None = None

    def __str__(self) -> str:
        return f"{self.name} {'applies' if self.applies else 'does not apply'}: {self.statement}."


@dataclass(frozen=True, eq=False, repr=False)
class Regions(Result):
    """The result of `regions`. Print it, iterate over its verdicts, or index them by name.

    The points are arguments of u, and the regions are intervals for every entry of q. Each is None
    where there is none. For a `Compiled` valuation they come from sampled slopes.

    Attributes
    ----------
    model : Model
    box : Box
    a, b : float or None
        The first and the last point with u' >= 1 / discount.
    d, e : float or None
        The ends of the longest interval with u' > 1 / discount.
    m1 : float
        The steepest point, where an S-curve turns from convex to concave.
    lower, upper : Box or None
        The stable regions. Both are the whole box if u is nowhere steep.
    unstable : Box or None
    verdicts : tuple of Verdict
    """

    model: Model
    box: Box
    a: float | None
    b: float | None
    d: float | None
    e: float | None
    m1: float
    lower: Box | None
    upper: Box | None
    unstable: Box | None
    verdicts: tuple[Verdict, ...]

    def u1(self, x: ArrayLike) -> Floats:
        """Return the least target while every entry of Q is at least x."""
        return extreme_target(self.model, x, -1)

    def u2(self, x: ArrayLike) -> Floats:
        """Return the greatest target while every entry of Q is at most x."""
        return extreme_target(self.model, x, 1)

    def __iter__(self) -> Iterator[Verdict]:
        return iter(self.verdicts)

    def __getitem__(self, name: str) -> Verdict:
        named = {verdict.name: verdict for verdict in self}
        return named[checks.choice("the name of a verdict", name, list(named))]

    def _tidy(self) -> Tidy:
        low, high = np.transpose([each.region or (math.nan, math.nan) for each in self])
        values = {"applies": [each.applies for each in self], "low": low, "high": high}
        statements = [each.statement for each in self]
        return Tidy({"name": [each.name for each in self]}, {**values, "statement": statements})

    def __repr__(self) -> str:
        points = {name: getattr(self, name) for name in ("a", "b", "d", "e", "m1")}
        shown = [f"{name} = {x:.6g}" for name, x in points.items() if x is not None]
        return "\n".join([", ".join(shown), *map(str, self)])


@np.errstate(all="ignore")  # far out, a steep curve overflows
def regions(model: Model, *, box: Sequence[float] | None = None) -> Regions:
    """Return the stable and unstable regions, and a verdict on each result of the theory.

    The verdicts are named "Lemma 3.1", "Lemma 3.2", and "Theorem" followed by "3.2", "3.3",
    "4.2 lower", "4.2 upper", "4.3", "4.4 lower", "4.4 upper", "7.1", "7.2" and "7.3".

    Parameters
    ----------
    model : Model
    box : (low, high), optional
        Instead of ``model.outer_box``, which holds every equilibrium.

    Examples
    --------
    >>> import ptql
    >>> model = ptql.Model(ptql.mdps.four_equilibria(), ptql.Logistic(10, 2, 6))
    >>> print(regions(model)["Theorem 4.3"])
    Theorem 4.3 applies: any equilibrium in [4.68304, 7.31696] is unstable.
    """
    region = _inputs.box(model, box)
    _kernel.check_learner(model.learner, "each theorem")
    theory = _Theory(Field(model, region), region)
    verdicts = (
        theory.cooperative(),
        theory.bounded(),
        *theory.extremes(),
        theory.stable("lower", theory.lower, "minimal"),
        theory.stable("upper", theory.upper, "maximal"),
        theory.repelling(),
        theory.curved("lower", "minimal"),
        theory.curved("upper", "maximal"),
        theory.trapping("7.1", theory.upper, "maximal"),
        theory.unique(),
        theory.trapping("7.3", theory.lower, "minimal"),
    )
    a, b = theory.steep or (None, None)
    d, e = theory.steeper or (None, None)
    return Regions(
        model, theory.box, a, b, d, e, theory.m1, theory.lower, theory.upper, theory.unstable,
        verdicts,
    )  # fmt: skip


def _verdict(name: str, needs: dict[str, object], says: str, region: Box | None = None) -> Verdict:
    """Return what a result says, or the first complaint in `needs` whose condition is false."""
    complaint = next((words for words, holds in needs.items() if not holds), None)
    if complaint:
        return Verdict(name, False, complaint)
    shown = f"[{region.low:.6g}, {region.high:.6g}]" if region else ""
    return Verdict(name, True, says.replace("REGION", shown), region)


class _Theory:
    """The points and regions of one model, and each result as a method."""

    def __init__(self, field: Field, box: Box) -> None:
        unbounded, box = _inputs.why_unbounded(box), Box(*np.clip(box, -_FAR, _FAR).tolist())
        self.field, self.model, self.box = field, field.model, box
        u, discount = self.model.valuation, self.model.mdp.discount
        self.looks = Box(*invariance.arguments(self.model, *box))
        span = Box(max(min(self.looks.low, 0), u.domain[0]), self.looks.high)
        threshold = 1 / discount if discount else math.nan  # no slope reaches NaN
        self.humps = _shape.steep_intervals(u, span, threshold, strictly=False)
        self.steep = Box(self.humps[0].low, self.humps[-1].high) if self.humps else None
        strict = _shape.steep_intervals(u, span, threshold, strictly=True)
        self.steeper = max(strict, key=lambda part: part.high - part.low, default=None)
        self.m1 = _shape.steepest_point(u, span)
        a, b = self.steep or (math.inf, -math.inf)
        self.lower, self.upper = self.within(-math.inf, a), self.within(b, math.inf)
        episodic = self.model.mdp.episodic  # whose rows sum to less than the slope
        self.unstable = self.within(*self.steeper) if self.steeper and not episodic else None
        images = [field.pack(field.operator(field.constant(end))) for end in box]
        slack = invariance.rounding(self.model, max(-box.low, box.high) + u.cancellation)
        held = images[0].min() >= box.low - slack and images[1].max() <= box.high + slack
        self.invariant: dict[str, object] = {
            unbounded: not unbounded,
            "F leads out of the box": held,
        }
        known = u._slopes_known
        self.basics = self.invariant | {"the slopes of a Compiled valuation are unknown": known}

    def level(self, argument: float, side: int) -> float:
        """Return the q beyond which (side 1) or short of which (-1) u sees only that side."""
        mdp, c = self.model.mdp, self.model.half_width
        if self.model.distort == "future":
            return argument + side * c
        gap = argument - mdp.reward_range[side < 0]
        return (gap / mdp.discount if mdp.discount else math.copysign(math.inf, gap)) + side * c

    def within(self, low: float, high: float) -> Box | None:
        """Return the part of the box where u is evaluated only between `low` and `high`."""
        low, high = self.level(low, 1), self.level(high, -1)
        if low >= min(high, self.box.high) or high <= self.box.low:
            return None
        low, high = math.nextafter(low, math.inf), math.nextafter(high, -math.inf)
        return Box(max(low, self.box.low), min(high, self.box.high))

    def cooperative(self) -> Verdict:
        mdp, report = self.model.mdp, self.model.check()
        names = "increasing", "smooth", "exploration", "irreducible"
        needs: dict[str, object] = {
            f"it needs that {report[name].statement}": report[name].holds for name in names
        }
        onward = self.field.pack(self.field.spread(np.ones(len(self.field.state))))
        needs["some pair's target ignores Q"] = mdp.discount > 0 and onward.min() > 0
        smooth = self.model.half_width > 0 or len(self.field.pairs) == mdp.states
        needs["without noise, F has kinks where actions tie (it is still monotone)"] = smooth
        says = "the Jacobian is non-negative and irreducible, so the flow is cooperative"
        return _verdict("Lemma 3.1", needs, says)

    def bounded(self) -> Verdict:
        says = "a flow that starts in REGION stays there"
        return _verdict("Lemma 3.2", self.invariant, says, self.box)

    def extremes(self) -> tuple[Verdict, Verdict]:
        apart, region, says = False, None, ""
        if all(self.invariant.values()):
            least, greatest = (first_from_wall(self.model, self.box, way) for way in (1, -1))
            low, high = self.field.pack(least.q), self.field.pack(greatest.q)
            region = Box(float(low.min()), float(high.max()))
            distinct = (high - low).max() > 1e-6 * np.abs(region).max()
            apart = distinct and not coincide([least, greatest])
            says = (
                "both extremes are stable, so a third equilibrium lies between them"
                if least.stable and greatest.stable
                else "a third equilibrium lies between the extremes, or a monotone orbit joins them"
            )
        exist = "there are a minimal and a maximal equilibrium, with entries in REGION"
        needs = self.invariant | {"the minimal and the maximal equilibrium coincide": apart}
        return (
            _verdict("Theorem 3.2", self.invariant, exist, region),
            _verdict("Theorem 3.3", needs, says, region),
        )

    def stable(self, side: str, region: Box | None, which: str) -> Verdict:
        needs = self.basics | {f"there is no {side} stable region": region}
        says = f"at most one equilibrium lies in REGION, and it is stable and {which}"
        return _verdict(f"Theorem 4.2 {side}", needs, says, region)

    def repelling(self) -> Verdict:
        needs = self.basics | {
            "terminated outcomes weaken the feedback": not self.model.mdp.episodic,
            "u' > 1/α on no interval wide enough": self.unstable,
        }
        says = "any equilibrium in REGION is unstable"
        return _verdict("Theorem 4.3", needs, says, self.unstable)

    def curved(self, side: str, which: str) -> Verdict:
        convex, counts = side == "lower", self.model.mdp.available.sum(axis=1)
        region = self.within(*((-math.inf, self.m1) if convex else (self.m1, math.inf)))
        span = Box(self.looks.low, self.m1) if convex else Box(self.m1, self.looks.high)
        # The choice is convex in q where it favours the best action, and concave where it shuns it.
        favour = ((counts - 1) / counts - self.model.epsilon)[counts > 1] * (1 if convex else -1)
        shape, where, sign = ("convex", "below", "≤") if convex else ("concave", "above", "≥")
        needs = self.basics | {
            f"no part of the box lies {where} m1": region,
            f"u is not {shape} {where} m1": (
                span.low < span.high
                and _shape.bends_one_way(self.model.valuation, span, convex=convex)
            ),
            f"it needs one action, or ε {sign} (r − 1)/r": (favour >= -1e-15).all(),
        }
        says = f"at most one stable equilibrium lies in REGION, and it is {which}"
        return _verdict(f"Theorem 4.4 {side}", needs, says, region)

    def traps(self, region: Box | None, side: int) -> bool:
        """Return whether no target leaves the upper (side -1) or lower (1) stable region."""
        if region is None or region == self.box:
            return region is not None
        wall = region[side > 0]
        room = side * (wall - float(extreme_target(self.model, wall, side)))
        return room > invariance.rounding(self.model, wall)

    def trapping(self, number: str, region: Box | None, which: str) -> Verdict:
        side, name, curve = (
            (-1, "upper", "u1 is not above")
            if which == "maximal"
            else (1, "lower", "u2 is not below")
        )
        needs = self.basics | {
            f"there is no {name} stable region": region,
            f"{curve} the diagonal at the edge of the {name} stable region": self.traps(
                region, side
            ),
        }
        says = f"the {which} equilibrium is stable, lies in REGION and attracts every start there"
        return _verdict(f"Theorem {number}", needs, says, region)

    def unique(self) -> Verdict:
        foot = self.level(self.steep.low, 1) if self.steep else 0
        needs = self.basics | {
            "u' is below 1/α everywhere, so Theorem 4.2 gives uniqueness": self.steep,
            "u' falls below 1/α between a and b": len(self.humps) == 1,
            "u1 is not above the diagonal at both ends of the steep part": (
                math.isfinite(foot)
                and self.traps(self.upper, -1)
                and extreme_target(self.model, foot, -1)
                > foot + invariance.rounding(self.model, foot)
            ),
        }
        says = "there is only one equilibrium, and it lies in REGION"
        return _verdict("Theorem 7.2", needs, says, self.upper)

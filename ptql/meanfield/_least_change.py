"""The least change of a parameter that removes an equilibrium."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ptql._model.invariance import Box
from ptql._model.model import Model
from ptql._util import checks
from ptql._util.errors import Interrupted
from ptql._util.results import Result, Tidy
from ptql._util.types import Floats
from ptql.meanfield import _deadline, _parameters
from ptql.meanfield._bifurcations import CLOSEST_FOLDS, SPECIAL, BranchTracer
from ptql.meanfield._branches import BranchPoint, Fold, special_point
from ptql.meanfield._continuation import End, Kind, Node, Scales
from ptql.meanfield._equilibrium import Equilibrium
from ptql.meanfield._family import Family
from ptql.meanfield._parameters import Parameter, Varied
from ptql.meanfield._sensitivity import starting_point

_REACH = 1000  # times the parameter's size, as far as it looks by default


@dataclass(frozen=True, eq=False, repr=False)
class LeastChange(Result):
    """The nearest value of the parameter called `name` at which an equilibrium is gone.

    Attributes
    ----------
    name : str
    change : float
        With its sign; infinite if the equilibrium lasts throughout `searched`.
    parameter : float
        The model's own value plus `change`.
    point : Fold, BranchPoint or None
        What it ends in. None if it lasts, or if it turns unstable by an oscillation.
    model : Model or None
        The model a thousandth of `change` further on, in which it is gone.
    searched : Box
        The values over which it was followed.
    finished : bool
        Whether every smaller change in the range was ruled out.
    reason : str
        Why not; else empty.
    """

    name: str
    change: float
    parameter: float
    point: Fold | BranchPoint | None
    model: Model | None
    searched: Box
    finished: bool
    reason: str

    def _tidy(self) -> Tidy:
        values = {"change": self.change, "parameter": self.parameter, "finished": self.finished}
        return Tidy({"name": [self.name]}, {**values})

    def __repr__(self) -> str:
        found = "none from {:.6g} to {:.6g}".format(*self.searched)
        if math.isfinite(self.change):
            kind = {Fold: "a fold", BranchPoint: "a branch point"}.get(type(self.point))
            found = f"{self.change:+.6g} to {self.parameter:.6g}, at {kind or 'an oscillation'}"
        note = "" if self.finished else f"; unfinished: {self.reason}"
        return f"LeastChange({self.name}: {found}{note})"


def least_change(
    model: Model,
    equilibrium: Equilibrium | ArrayLike,
    parameter: Parameter,
    low: float | None = None,
    high: float | None = None,
    *,
    at: float | None = None,
    time_limit: float = 30.0,
) -> LeastChange:
    """Return the least change of a parameter, up or down, that removes an equilibrium.

    The equilibrium is followed both ways to the first fold or branch point, or to where it stops
    being stable. A jump of less than 0.2% of q, as over the kink of a power curve, is no removal.

    Parameters
    ----------
    model : Model
    equilibrium : Equilibrium, or its table
    parameter : str, Reward, Subsidy or callable
        As in `branches`.
    low, high : float, optional
        The values allowed; ``low=0`` rules out a negative subsidy. By default, all that the
        parameter can take within 1,000 times its size.
    at : float, optional
        If `parameter` is a function, the value at which it builds `model`.
    time_limit : float
        In seconds.

    Examples
    --------
    >>> import ptql
    >>> model = ptql.Model(ptql.MDP([[[1]]], [2], 0.8), ptql.Logistic(10, 2, 6))
    >>> trap = ptql.meanfield.minimal(model)
    >>> least_change(model, trap, ptql.meanfield.Subsidy([(0, 0)]))
    LeastChange(subsidy on 0 in 0: +2.14714 to 2.14714, at a fold)
    """
    varied = _parameters.read(checks.instance("model", model, Model), parameter)
    value, q = starting_point(model, equilibrium, varied, at)
    time_limit, reach = checks.real("time_limit", time_limit, 0), _REACH * varied.size(value)
    least, most = varied.allowed.low, varied.allowed.high
    if varied.allowed.open_low:
        least += (value - least) / _REACH
    low = max(least, value - reach) if low is None else checks.real("low", low, high=value)
    high = min(most, value + reach) if high is None else checks.real("high", high, value)
    searches = [_Search(model, varied, q, value, limit) for limit in (low, high)]

    def result(stopped: str) -> LeastChange:
        best = min(searches, key=lambda search: abs(search.found - value))
        change, past = best.found - value, None
        if math.isfinite(change):
            past = varied.apply(model, min(max(best.found + change / 1000, low), high))
        short = [search for search in searches if search.falls_short_of(abs(change))]
        reason = short[0].problem or stopped if short else ""
        searched = Box(searches[0].reached, searches[1].reached)
        return LeastChange(
            varied.name, change, best.found, best.point, past, searched, not reason, reason
        )

    try:
        with _deadline.within(time_limit), np.errstate(all="ignore"):
            distance, nearest = varied.size(value) / 4, math.inf
            while going := [s for s in searches if s.falls_short_of(nearest) and not s.problem]:
                for search in going:
                    search.extend(min(distance, 1.01 * nearest))
                    nearest = min(nearest, abs(search.found - value))
                distance *= 4
    except KeyboardInterrupt:
        raise Interrupted(result("Ctrl-C stopped the search")) from None
    except _deadline.OutOfTimeError:
        return result("the time_limit ran out")
    return result("")


class _Search:
    """An equilibrium, followed toward one limit over ever longer stretches of the parameter."""

    def __init__(self, model: Model, varied: Varied, q: Floats, value: float, limit: float) -> None:
        self.model, self.varied, self.q = model, varied, q
        self.start, self.reached, self.limit = value, value, limit
        self.found, self.problem = math.inf, ""
        self.point: Fold | BranchPoint | None = None

    def falls_short_of(self, distance: float) -> bool:
        going = math.isinf(self.found) and self.reached != self.limit
        return going and abs(self.reached - self.start) < distance

    def extend(self, distance: float) -> None:
        """Follow the equilibrium until the parameter is this far from the model's."""
        sign = math.copysign(1, self.limit - self.start)
        goal = self.start + sign * distance
        goal = self.limit if distance >= 0.9 * abs(self.limit - self.start) else goal
        if sign * (goal - self.reached) <= 0:
            return
        span = Box(*sorted((self.reached, goal)))
        family = Family(self.model, lambda x: self.varied.apply(self.model, x), [span])
        y = family.point(self.q, [float(sign < 0)])
        size = max(np.abs(y[:-1]).max(), *np.abs(self.model.mdp.reward_range)) or 1
        scales = Scales(family, np.array([y, y + size]))
        scales.furthest *= 30
        tracer = _FirstEnd(family, scales, 0.04)
        if (curve := tracer.start(y, sign * tracer.axis(0))) is None:
            self.problem = f"the equilibrium cannot be followed from {self.reached:.6g}"
            return
        end, nodes = tracer.walk(curve.nodes), curve.nodes
        if (last := tracer.ending) is not None:
            (self.found,) = family.values(nodes[last].y[-1:])
            self.reached, self.point = self.found, special_point(tracer, nodes, last)
        elif end is End.EDGE:
            self.reached, self.q = goal, family.table(nodes[-1].y)
        else:
            (self.reached,) = family.values(nodes[-1].y[-1:])
            how = "runs off to infinity" if end is End.DIVERGED else "cannot be followed"
            self.problem = f"the equilibrium {how} near {self.reached:.6g}"


class _FirstEnd(BranchTracer):
    """Stops a little after the first special point that is not undone at once."""

    ending: int | None = None  # the index of that point

    def arrive(self, path: list[Node], new: Node) -> End | None:
        start = len(path) - 1
        end = super().arrive(path, new)
        if self.ending is None:
            special = (i for i in range(start, len(path)) if path[i].kind in SPECIAL)
            self.ending = next(special, None)
        if self.ending is None or self.near(path[self.ending].y, new.y, CLOSEST_FOLDS):
            return end
        point, first = path[self.ending], path[0]
        folds = [node for node in path[self.ending :] if node.kind is Kind.FOLD]
        undone = point.kind is Kind.FOLD and len(folds) % 2 == 0 and new.kind not in SPECIAL
        as_before = self.described(new).stable == self.described(first).stable
        if undone and as_before and self.near(point.y, folds[-1].y, CLOSEST_FOLDS):
            self.ending = None
            return end
        return End.CEASED

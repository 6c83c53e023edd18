"""The true optimum of VaR, CVaR or EVaR, within a bracket."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ptql import risk
from ptql._mdp.mdp import MDP, HasMDP
from ptql._util import checks
from ptql._util.results import Result, Stacked, Tidy
from ptql.risk_planning._entropic import Planner
from ptql.risk_planning._evar import best_evar
from ptql.risk_planning._policies import ThresholdPolicy, TimedPolicy
from ptql.risk_planning._problem import Problem
from ptql.risk_planning._thresholds import ThresholdPlanner, loosened

MEASURES: dict[str, Callable[..., Any]] = {"var": risk.var, "cvar": risk.cvar, "evar": risk.evar}
LEAST_TAIL = 1e-200  # the kernels drop masses below 1e-280
POLICIES_HELD = 5  # by the search for the best EVaR
DEFAULT_SHARE = 0.01
MOST_PRODUCTS = 1e11, 4e9  # that the default spends on a first bracket, and on a narrower one


@dataclass(frozen=True, eq=False, repr=False)
class Optimum(Result):
    """A bracket around the best value of a risk measure, and a policy that attains its lower end.

    Attributes
    ----------
    measure : {"var", "cvar", "evar"}
    tail : float
    lower, upper : float
        The policy's measure is at least `lower`, and no policy's is above `upper`.
    policy : ThresholdPolicy or TimedPolicy
        The second for EVaR, and for a tail of 1.
    tol : float
        As given, or as chosen by default.
    """

    measure: str
    tail: float
    lower: float
    upper: float
    policy: ThresholdPolicy | TimedPolicy
    tol: float

    def _tidy(self) -> Tidy | Stacked:
        return self.policy._tidy()

    def _tidy_bracket(self) -> Tidy:
        names = "measure", "tail", "lower", "upper", "tol"
        return Tidy({}, {name: getattr(self, name) for name in names})

    def __repr__(self) -> str:
        return (
            f"Optimum(measure={self.measure!r}, tail={self.tail:g}, lower={self.lower:.8g}, "
            f"upper={self.upper:.8g})"
        )


def optimize(
    mdp: MDP | HasMDP,
    measure: str,
    *,
    tail: float,
    tol: float | None = None,
    horizon: int | None = None,
    memory_limit: int = 2**30,
) -> Optimum:
    """Maximise a risk measure of the return, over all policies, history-dependent ones included.

    Parameters
    ----------
    mdp : MDP or Model
    measure : {"var", "cvar", "evar"}
    tail : float
        The mass of the low tail: 0.1 means the worst tenth.
    tol : float, optional
        The widest bracket allowed. For VaR and CVaR, time and memory grow as 1 / `tol`. By
        default it is 1% of the optimum, or of its distance from the best mean if that is less,
        and wider only where that would be slow or would not fit.
    horizon : int, optional
    memory_limit : int
        The bytes that the tables may take; 1 GiB by default.

    Raises
    ------
    TooLargeError
        If `tol` would need more than `memory_limit`. It comes early, and names a `tol` that fits.

    Examples
    --------
    Three rounds of a sure 1 or a fair coin on 0 and 3. To reach 5 with a chance of 60%, the
    policy has to look at the rewards so far:

    >>> mdp = MDP.from_outcomes([0, 0, 0], [0, 1, 1], [0, 0, 0], [1, 0.5, 0.5], [1, 0, 3], 1)
    >>> best = optimize(mdp, "var", tail=0.4, tol=0.01, horizon=3)
    >>> best
    Optimum(measure='var', tail=0.4, lower=5, upper=5)
    >>> best.policy.action(0, rewards=[0]), best.policy.action(0, rewards=[3])
    (1, 0)
    """
    measure = checks.choice("measure", measure, list(MEASURES))
    tail = checked_tail(tail, measure)
    limit = min(checks.integer("memory_limit", memory_limit, 1), checks.memory_limit())
    problem = Problem(mdp, horizon)
    beta = _same_as_entropic(measure, tail)
    is_entropic = beta is not None or measure == "evar"
    least = problem.least_entropic_tol if is_entropic else problem.least_tol
    if tol is None and not is_entropic:
        return _narrowed(ThresholdPlanner(problem, tail), measure, limit)
    if tol is None:
        tol = _rounded_up(max(1e-6 * problem.scale, least))
    if (tol := checks.positive("tol", tol)) < least:
        raise ValueError(
            f"tol must be at least {_rounded_up(least):g}, the rounding error of float64 for "
            f"this return; got {tol:g}"
        )
    if is_entropic:
        _require(lambda tol: _entropic_memory(problem, tol), tol, limit, problem.scale)
        entropic = Planner(problem, math.inf, tol / 4)
        if beta is None:
            return Optimum(measure, tail, *best_evar(entropic, tail, problem.inside(tol)), tol)
        plan = entropic.plan(beta)
        lower, upper = plan.value - plan.error_bound, plan.value + plan.error_bound
        return Optimum(measure, tail, lower, upper, plan.policy, tol)
    planner = ThresholdPlanner(problem, tail)
    _require(lambda tol: planner.memory(tol, limit), tol, limit, problem.scale)
    return Optimum(measure, tail, *planner.solve(measure, tol), tol)


def _narrowed(planner: ThresholdPlanner, measure: str, limit: int) -> Optimum:
    """Find a first bracket, and from it the size that the default `tol` is a share of."""
    problem = planner.problem

    def affordable(tol: float, products: float) -> float:
        def cost(tol: float) -> float:
            memory = planner.memory(tol, limit)
            return memory if memory > limit else max(memory, limit * planner.work(tol) / products)

        return _fitting(cost, _rounded_up(max(tol, problem.least_tol)), limit, problem.scale)

    premium = max(planner.risk_premium, 1e-4 * problem.scale)
    tol = affordable(4 * DEFAULT_SHARE * premium, MOST_PRODUCTS[0])
    _require(lambda tol: planner.memory(tol, limit), tol, limit, problem.scale)
    while True:
        lower, upper, policy = planner.solve(measure, tol)
        size = max(-lower, upper, DEFAULT_SHARE * premium if lower <= 0 <= upper else 0)
        finer = affordable(0.9 * DEFAULT_SHARE * min(size, premium), MOST_PRODUCTS[1])
        if finer > 0.8 * (upper - lower):
            return Optimum(measure, planner.tail, lower, upper, policy, tol)
        tol = finer
        del policy  # its table may fill the memory


def checked_tail(tail: object, measure: str) -> float:
    """Return `tail`, with the range and the messages of `ptql.risk`."""
    tail = checks.real("tail", tail)
    MEASURES[measure](rewards=[0.0], tail=tail)
    return checks.real("tail", tail, LEAST_TAIL, 1)


def _same_as_entropic(measure: str, tail: float) -> float | None:
    """Return the β of a measure that is the mean or the best case."""
    if measure == "var":
        return -math.inf if loosened(tail) >= 1 else None
    return 0.0 if tail == 1 else None


def _entropic_memory(problem: Problem, tol: float) -> float:
    steps = problem.horizon or (0 if problem.deterministic else problem.steps_within(tol / 8)) + 1
    return POLICIES_HELD * 4 * steps * problem.mdp.states


def _fitting(cost: Callable[[float], float], tol: float, limit: int, widest: float) -> float:
    """Return `tol`, or else a wider one whose `cost` is within `limit`, or else the `widest`."""
    fitting, size = tol, cost(tol)
    while size > limit and fitting < widest:
        fitting = _rounded_up(min(fitting * max(size / limit, 1.2), widest))
        size = cost(fitting)
    if fitting > tol and size < limit / 1.5:  # it also takes fewer steps, so the guess overshoots
        closer = _rounded_up(fitting * 1.2 * size / limit)
        fitting = closer if closer > tol and cost(closer) <= limit else fitting
    return fitting


def _require(memory: Callable[[float], float], tol: float, limit: int, widest: float) -> None:
    """Refuse a `tol` that needs too much `memory`, and name one that does not."""
    if (needed := memory(tol)) <= limit:
        return
    fits = memory(fitting := _fitting(memory, tol, limit, widest)) <= limit
    advice = f"tol={fitting:g} would fit" if fits else "no tol would fit this horizon"
    raise checks.TooLargeError(
        f"tol={tol:g} needs at least {needed / 2**20:,.3f} MiB, and memory_limit allows "
        f"{limit / 2**20:,.3f} MiB; {advice}"
    )


def _rounded_up(number: float) -> float:
    """Return a little more than `number`, with two significant digits."""
    return float(f"{number * 1.06:.2g}")

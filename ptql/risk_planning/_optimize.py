"""The true optimum of VaR, CVaR or EVaR, within a bracket."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ptql import risk
from ptql._mdp.mdp import MDP, HasMDP
from ptql._util import checks
from ptql.risk_planning._entropic import Planner
from ptql.risk_planning._evar import best_evar
from ptql.risk_planning._policies import ThresholdPolicy, TimedPolicy
from ptql.risk_planning._problem import Problem
from ptql.risk_planning._thresholds import ThresholdPlanner, loosened

MEASURES: dict[str, Callable[..., Any]] = {"var": risk.var, "cvar": risk.cvar, "evar": risk.evar}
LEAST_TAIL = 1e-200  # the kernels drop masses below 1e-280
POLICIES_HELD = 5  # by the search for the best EVaR


@dataclass(frozen=True, eq=False, repr=False)
class Optimum:
    """A bracket around the best value of a risk measure, and a policy that attains its lower end.

    Attributes
    ----------
    measure : {"var", "cvar", "evar"}
    tail : float
    lower, upper : float
        The policy's measure is at least `lower`, and no policy's is above `upper`.
    policy : ThresholdPolicy or TimedPolicy
        The second for EVaR, and for a tail of 1.
    """

    measure: str
    tail: float
    lower: float
    upper: float
    policy: ThresholdPolicy | TimedPolicy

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
    tol: float,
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
    tol : float
        The widest bracket allowed. For VaR and CVaR, time and memory grow as 1 / `tol`.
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
    tail, tol = checked_tail(tail, measure), checks.positive("tol", tol)
    limit = min(checks.integer("memory_limit", memory_limit, 1), checks.memory_limit())
    problem = Problem(mdp, horizon)
    beta = _same_as_entropic(measure, tail)
    is_entropic = beta is not None or measure == "evar"
    if tol < (least := problem.least_entropic_tol if is_entropic else problem.least_tol):
        raise ValueError(
            f"tol must be at least {_rounded_up(least):g}, the rounding error of float64 for "
            f"this return; got {tol:g}"
        )
    if is_entropic:
        _require(lambda tol: _entropic_memory(problem, tol), tol, limit, problem.scale)
        entropic = Planner(problem, math.inf, tol / 4)
        if beta is None:
            return Optimum(measure, tail, *best_evar(entropic, tail, problem.inside(tol)))
        plan = entropic.plan(beta)
        lower, upper = plan.value - plan.error_bound, plan.value + plan.error_bound
        return Optimum(measure, tail, lower, upper, plan.policy)
    planner = ThresholdPlanner(problem, tail)
    _require(lambda tol: planner.memory(tol, limit), tol, limit, problem.scale)
    return Optimum(measure, tail, *planner.solve(measure, tol))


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


def _require(memory: Callable[[float], float], tol: float, limit: int, widest: float) -> None:
    """Refuse a `tol` that needs too much `memory`, and find one that does not."""
    size = needed = memory(tol)
    if needed <= limit:
        return
    fitting = tol
    while size > limit and fitting < widest:
        fitting = _rounded_up(min(fitting * max(size / limit, 1.2), widest))
        size = memory(fitting)
    if size < limit / 1.5:  # a wider tol also takes fewer steps, so the guess overshoots
        closer = _rounded_up(fitting * 1.2 * size / limit)
        fitting = closer if closer > tol and memory(closer) <= limit else fitting
    advice = f"tol={fitting:g} would fit" if size <= limit else "no tol would fit this horizon"
    raise checks.TooLargeError(
        f"tol={tol:g} needs at least {needed / 2**20:,.3f} MiB, and memory_limit allows "
        f"{limit / 2**20:,.3f} MiB; {advice}"
    )


def _rounded_up(number: float) -> float:
    """Return a little more than `number`, with two significant digits."""
    return float(f"{number * 1.06:.2g}")

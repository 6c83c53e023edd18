"""Plan for the entropic measure, by backward induction at the level β γᵗ."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ptql import planning
from ptql._kernels.risk_planning import entropic_sweeps
from ptql._mdp.mdp import MDP, HasMDP
from ptql._util import checks
from ptql._util.results import Coded, Result, Tidy
from ptql._util.types import Floats
from ptql.risk_planning._policies import TimedPolicy
from ptql.risk_planning._problem import Problem


@dataclass(frozen=True, eq=False, repr=False)
class EntropicPlan(Result):
    """The best policy for the entropic measure at one β.

    Attributes
    ----------
    beta : float
    value : float
        The measure of the return from the initial distribution.
    values : ndarray of shape (S,)
        The same from each state.
    policy : TimedPolicy
    error_bound : float
        How far `value` and `values` can be from the optimum's and the policy's own. It is 0 on a
        finite horizon.
    """

    beta: float
    value: float
    values: Floats
    policy: TimedPolicy
    error_bound: float

    def _tidy(self) -> Tidy:
        first = Coded(self.policy.actions[0], self.policy._actions())
        states = self.policy._states(len(self.values))
        return Tidy({"state": states}, {"action": first, "value": self.values})

    def _tidy_policy(self) -> Tidy:
        return self.policy._tidy()

    def __repr__(self) -> str:
        return (
            f"EntropicPlan(beta={self.beta:g}, value={self.value:.8g}, "
            f"error_bound={self.error_bound:.2g})"
        )


def entropic(
    mdp: MDP | HasMDP,
    beta: float,
    *,
    horizon: int | None = None,
    tol: float = 1e-8,
    memory_limit: int = 2**30,
) -> EntropicPlan:
    """Maximise -ln E[exp(-β G)] / β over all policies.

    Parameters
    ----------
    mdp : MDP or Model
    beta : float
        Averse above 0, neutral at 0, seeking below. ``inf`` is the worst case, ``-inf`` the best.
    horizon : int, optional
        Without one, the plan turns risk-neutral once that costs less than `tol`.
    tol : float
    memory_limit : int
        The most bytes for the policy, if there is no horizon: 4 for each step and state.

    Raises
    ------
    TooLargeError
        At once, if the policy would pass `memory_limit`.

    Examples
    --------
    A sure 1, or a fair coin on 0 and 3:

    >>> mdp = MDP.from_outcomes([0, 0, 0], [0, 1, 1], [0, 0, 0], [1, 0.5, 0.5], [1, 0, 3], 1)
    >>> [entropic(mdp, beta, horizon=1).policy.action(0) for beta in (0.1, 2)]
    [1, 0]
    """
    beta = checked_beta("beta", beta)
    problem, tol = Problem(mdp, horizon), checks.positive("tol", tol)
    limit = checks.integer("memory_limit", memory_limit, 1)
    steps, states = _planned_steps(problem, abs(beta), tol), problem.mdp.states
    if problem.horizon is None and 4 * steps * states > limit:
        raise checks.TooLargeError(
            f"at discount {problem.mdp.discount:g} the policy changes for {steps:,} steps, which "
            f"for {states:,} states needs {4 * steps * states / 2**20:,.0f} MiB, and memory_limit "
            f"allows {limit / 2**20:,.0f}; give a horizon, or raise tol or memory_limit"
        )
    return Planner(problem, abs(beta), tol).plan(beta)


def checked_beta(name: str, beta: object) -> float:
    """Return `beta` as a float, which may be infinite."""
    if isinstance(beta, (float, np.floating)) and math.isinf(beta):
        return float(beta)
    return checks.real(name, beta)


class Ending(NamedTuple):
    """What follows the planned steps, and the error in the return that this brings."""

    steps: int
    values: Floats
    actions: NDArray[np.int32]  # one row, or none at the horizon
    error: float


def _planned_steps(problem: Problem, most_beta: float, tol: float) -> int:
    """By Hoeffding's lemma, a remainder of width w is worth its mean to within β w² / 8."""
    if not most_beta or problem.deterministic:
        return 0
    return problem.steps_within(max(tol / 2, math.sqrt(4 * tol / most_beta)))


def ending(problem: Problem, most_beta: float, tol: float) -> Ending:
    """Return the horizon, or else a time from which the risk-neutral policy is within `tol`."""
    mdp = problem.mdp
    if problem.horizon is not None:
        return Ending(problem.horizon, np.zeros(mdp.states), np.empty((0, mdp.states), np.int32), 0)
    steps = _planned_steps(problem, most_beta, tol)
    width, weight = problem.spread(steps), mdp.discount**steps
    error = min(width, most_beta * width**2 / 8) if width and steps else 0.0
    neutral = planning.solve(mdp, tol=min(tol / 2 / max(weight, 1e-100), problem.magnitude * 1e-9))
    actions = neutral.policy.astype(np.int32)[None]
    return Ending(steps, neutral.values, actions, error + weight * neutral.error_bound)


class Planner:
    """Sweeps of one problem, at any β up to `most_beta` in size."""

    def __init__(self, problem: Problem, most_beta: float, tol: float) -> None:
        self.problem = problem
        self.ending = ending(problem, most_beta, tol)
        steps, states = self.ending.steps, problem.mdp.states
        checks.fits(4 * steps * states, f"a policy for {steps:,} steps and {states:,} states")
        self._sweeper = entropic_sweeps.Sweeper(problem)

    def plan(self, beta: float) -> EntropicPlan:
        steps, values, last_actions, error = self.ending
        actions = np.empty((steps + len(last_actions), len(values)), np.int32)
        actions[steps:], values = last_actions, values.copy()
        value = self._sweeper.choose(beta, values, actions[:steps])
        policy = TimedPolicy._adopt(actions, self.problem)
        return EntropicPlan(beta, value, checks.frozen(values), policy, float(error))

    def evaluate(self, policy: TimedPolicy, beta: float) -> float:
        """Return the measure under a policy that `plan` made."""
        return self._sweep(policy, beta, 0)[0]

    def tangent(self, policy: TimedPolicy | None, low: float, high: float) -> tuple[float, float]:
        """Return the two ends of a line in 1 / β, on an interval of β that excludes 0.

        For β > 0 it lies above the measure of the policy, or of all policies if there is none.
        For β < 0 it lies below the policy's. The gap is of second order in the interval's width.
        """
        middle = (1 / low + 1 / high) / 2
        reach = max(abs((1 / low - middle) / middle), 1e-300)
        value, rise = self._sweep(policy, 1 / middle, reach)
        return (value + rise, value - rise) if low > 0 else (value - rise, value + rise)

    def _sweep(self, policy: TimedPolicy | None, beta: float, reach: float) -> tuple[float, float]:
        steps, values = self.ending.steps, self.ending.values.copy()
        if policy is None:
            return self._sweeper.envelop(beta, reach, values, steps)
        return self._sweeper.follow(beta, reach, values, policy.actions[:steps])

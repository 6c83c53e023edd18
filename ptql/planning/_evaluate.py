"""The Bellman operator, and the values of a given policy."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from itertools import chain, repeat
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ptql._mdp import endings, labels, policies
from ptql._mdp.mdp import MDP, HasMDP, as_mdp
from ptql._mdp.policies import AnyPolicy, Changing, Policy
from ptql._util import checks
from ptql._util.results import Result, Tidy
from ptql._util.types import Floats
from ptql.planning import _chains, _episodic, _horizon, _sweeps
from ptql.planning._problem import ROW_SUM_EXCESS, Backup, Method, Problem, check_range
from ptql.planning._stopping import ROUNDOFF, Budget

METHODS: dict[str, Method] = {
    "auto": _chains.automatic,
    "direct": _chains.direct,
    "iteration": _sweeps.iterate,
    "krylov": _chains.krylov,
}


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(Result):
    """The expected discounted return, with the first reward undiscounted.

    Attributes
    ----------
    values : ndarray of shape (S,)
        From each state.
    initial_value : float
        From the MDP's initial distribution.
    error_bound : float
        No entry of `values` is further than this from the exact one, rounding included.
    converged : bool
        Whether `error_bound` is within the tolerance.
    iterations : int
    horizon : int or None
    """

    values: Floats
    initial_value: float
    error_bound: float
    converged: bool
    iterations: int
    horizon: int | None

    def _tidy(self) -> Tidy:
        return Tidy({"state": self._states(len(self.values))}, {"value": self.values})

    def __repr__(self) -> str:
        return (
            f"{type(self).__name__}(initial_value={self.initial_value:.6g}, "
            f"error_bound={self.error_bound:.2g}, converged={self.converged})"
        )


def bellman(
    mdp: MDP | HasMDP, values: ArrayLike | Mapping[Any, float], policy: Policy | None = None
) -> Floats:
    """Apply the Bellman operator of `policy` to `values`, or the optimal one if there is no policy.

    Parameters
    ----------
    mdp : MDP or Model
    values : array_like of shape (S,)
    policy : optional
        As for `evaluate`.

    Examples
    --------
    >>> from ptql import mdps
    >>> bellman(mdps.forest(), [0, 0, 0]).tolist()
    [0.0, 1.0, 4.0]
    """
    mdp = as_mdp(mdp)
    given = checks.finite("values", labels.align("values", values, mdp.state_labels))
    checks.shaped("values", given, (mdp.states,), "(states,)")
    choice = None if policy is None else policies.choices(mdp, policy)
    return Problem.of(mdp, choice).backup(given).values


def evaluate(
    mdp: MDP | HasMDP,
    policy: AnyPolicy,
    *,
    tol: float = 1e-8,
    method: str = "auto",
    horizon: int | None = None,
    max_iterations: int | None = None,
) -> Evaluation:
    """Find the values of a policy.

    Parameters
    ----------
    mdp : MDP or Model
        At discount 1, and with no horizon, the policy must end.
    policy : array_like of shape (S,) or (S, A), mapping, Series, DataFrame, plan, or other result
        An action for each state, or the chance of each action. With a horizon, it may also be
        (horizon, S): the actions of each step. Where both shapes fit, chances are floats.
    tol : float
        The greatest error allowed in the value of any state.
    method : str
        "auto", "direct" (the matrix form), "iteration" or "krylov".
    horizon : int, optional
        The number of steps, if it is finite. A plan or a `TimedPolicy` brings its own.
    max_iterations : int, optional
        A limit on the sweeps. There is none by default.

    Warns
    -----
    ConvergenceWarning
        If the limit, or the precision of float64, keeps the error bound above `tol`.

    Examples
    --------
    >>> mdp = MDP([[[0.9, 0.1]], [[0.1, 0.9]]], rewards=[0, 2], discount=0.99)
    >>> evaluate(mdp, [0, 0]).values.round(4).tolist()
    [95.1923, 104.8077]
    """
    tol, budget = checks.positive("tol", tol), Budget.of(max_iterations)
    method = checks.choice("method", method, tuple(METHODS))
    given = policies.single(mdp := as_mdp(mdp), policy)
    horizon = policies.horizon_of(given, None) if horizon is None else horizon
    if horizon is not None:
        horizon = budget.spent = _horizon.checked(horizon, method, max_iterations)
    values, bound = any_values(mdp, given, horizon, tol, budget, method)
    initial_value, converged = float(mdp.initial @ values), budget.settle(bound, tol)
    return Evaluation(values, initial_value, bound, converged, budget.spent, horizon)._labelled(mdp)


def policy_values(
    mdp: MDP, policy: Policy, tol: float, budget: Budget, method: str = "auto"
) -> tuple[Backup, float]:
    """Return the values of an infinite horizon, and their error bound."""
    check_range(mdp)
    choice = policies.choices(mdp, policy)
    if mdp.discount == 1:
        problem = _episodic.policy_problem(endings.closed(mdp), choice)
    else:
        problem = Problem.of(mdp, choice)
    return problem.solve(METHODS[method], tol, budget)


def any_values(
    mdp: MDP,
    policy: NDArray[Any] | Changing,
    horizon: int | None,
    tol: float,
    budget: Budget,
    method: str = "auto",
) -> tuple[Floats, float]:
    """Return the values of a policy that may change on the way, and their error bound."""
    check_range(mdp, horizon)
    horizon = policies.horizon_of(policy, horizon)
    if isinstance(policy, policies.Tracking):
        return _tracking_values(mdp, policy, horizon, tol, budget, method)
    early, last = _steps(mdp, policy, horizon)

    def stage(policy: Policy) -> Problem:
        return Problem.of(mdp, policies.choices(mdp, policy))

    if horizon is not None:
        final, repeats = stage(last), horizon - len(early)
        result, bound = _horizon.induct(
            mdp, lambda: chain(repeat(final, repeats), map(stage, early[::-1])), tol
        )
    else:
        result, bound = policy_values(mdp, last, tol / 2 if len(early) else tol, budget, method)
        if len(early):
            budget.spent += len(early)
            stages = partial(map, stage, early[::-1])
            result, bound = _horizon.induct(mdp, stages, tol, after=(result.values, bound))
    return result.values, bound


def _tracking_values(
    mdp: MDP,
    policy: policies.Tracking,
    horizon: int | None,
    tol: float,
    budget: Budget,
    method: str,
) -> tuple[Floats, float]:
    steps, later = min(policy.steps, horizon or policy.steps), policy.afterwards.actions
    after, bound = np.zeros(mdp.states), 0.0
    if steps != horizon:
        rest = policies.Steps(later[min(steps, len(later) - 1) :], horizon and horizon - steps)
        after, bound = any_values(mdp, rest, None, tol / 2, budget, method)
    weight = float(np.sum((mdp.discount * (1 + ROW_SUM_EXCESS)) ** np.arange(steps)))
    size = weight * max(map(abs, mdp.reward_range)) + float(np.abs(after).max())
    rounding = weight * (int(np.diff(mdp.offsets).max()) + 3) * ROUNDOFF * size
    return policy.expected_return(mdp, steps, after), bound * (
        1 + steps * ROW_SUM_EXCESS
    ) + rounding


def _steps(
    mdp: MDP, policy: NDArray[Any] | Changing, horizon: int | None
) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return the actions of the early steps, and the policy of all that follow."""
    if isinstance(policy, Changing):
        assert isinstance(policy, policies.Timed)
        policies.check_steps(mdp, rows := policy.actions[:horizon])
    elif horizon is not None and (
        (policy.shape == (horizon, mdp.states) and policy.dtype.kind in "iu")
        or policies.is_stack(mdp, policy, False)
    ):
        rows = checks.shaped("policy", policy, (horizon, mdp.states), "(horizon, states)")
    else:
        return np.empty(0), policy
    return rows[:-1], rows[-1]

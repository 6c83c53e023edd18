"""What a policy loses against the optimum."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from ptql import _checks
from ptql._mdp import MDP
from ptql._policies import HasPolicy, Policy
from ptql._types import Floats
from ptql.planning._evaluate import Evaluation, policy_values, stack_of
from ptql.planning._search import ROUNDOFF, Budget
from ptql.planning._solve import optimum


@dataclass(frozen=True, eq=False, repr=False)
class Regret:
    """The true value of a policy, beside the optimum.

    For several policies, all but the optimal values have a first axis of runs.

    Attributes
    ----------
    values, optimal_values, regret : ndarray of shape (S,)
        From each state. The regret is their difference, and never negative.
    initial_value, initial_optimal_value, initial_regret : float
        The same from the MDP's initial distribution.
    error_bound : float
        On every entry of `values`, `optimal_values` and `regret`.
    converged : bool
        Whether `error_bound` is within the tolerance.
    """

    values: Floats
    optimal_values: Floats
    regret: Floats
    initial_value: float | Floats
    initial_optimal_value: float
    initial_regret: float | Floats
    error_bound: float
    converged: bool

    def __repr__(self) -> str:
        runs = f"runs={len(self.values)}, mean " if self.values.ndim == 2 else ""
        return (
            f"Regret({runs}initial_regret={np.mean(self.initial_regret):.6g}, "
            f"initial_optimal_value={self.initial_optimal_value:.6g}, "
            f"error_bound={self.error_bound:.2g})"
        )


@dataclass(frozen=True)
class _Several:
    policy: list[Any]


def regret(mdp: MDP, policy: Policy | Sequence[HasPolicy], *, tol: float = 1e-8) -> Regret:
    """Find the cost of a bias: the true value of a policy, and its regret against the optimum.

    Parameters
    ----------
    mdp : MDP
    policy : run, ensemble, equilibrium, sequence of runs or equilibria, or array_like
        A result is taken by its greedy ``.policy``, without exploration or noise. An array holds
        an action for each state (S,), the chance of each action (S, A), or the actions of several
        policies (runs, S).
    tol : float
        The greatest error allowed in any value or regret.

    Examples
    --------
    >>> from ptql import mdps
    >>> regret(mdps.forest(), [1, 1, 1]).regret.round(4).tolist()
    [74.6496, 77.1056, 80.1056]
    """
    tol = _checks.positive("tol", tol)
    given = _gathered(policy)
    if isinstance(policy, Evaluation) and policy.horizon is not None:
        raise ValueError(f"policy must be for an infinite horizon, got horizon={policy.horizon}")
    stack = stack_of(_checks.instance("mdp", mdp, MDP), given)
    share = 0.45 * tol
    if stack is None:
        result, bound = policy_values(mdp, given, share, Budget())
        values = result.values
    else:
        values, bound = _each_run(mdp, stack, share)
    best, best_bound = optimum(mdp, share, Budget())
    loss = np.maximum(best.values - values, 0)
    bound = (bound + best_bound) * (1 + 4 * ROUNDOFF) + ROUNDOFF * float(loss.max())
    return Regret(
        values,
        best.values,
        loss,
        values @ mdp.initial,
        float(best.values @ mdp.initial),
        loss @ mdp.initial,
        bound,
        Budget().settle(bound, tol),
    )


def _gathered(policy: Any) -> Policy:
    """Return a sequence of results as one that has a policy for each."""
    if isinstance(policy, Sequence) and len(policy) and hasattr(policy[0], "policy"):
        return _Several([getattr(result, "policy", result) for result in policy])
    return cast("Policy", policy)


def _each_run(mdp: MDP, stack: NDArray[Any], tol: float) -> tuple[Floats, float]:
    values, bound = np.empty(stack.shape), 0.0
    first_with: dict[bytes, int] = {}  # runs often agree
    for run, actions in enumerate(stack):
        if (twin := first_with.setdefault(actions.tobytes(), run)) < run:
            values[run] = values[twin]
            continue
        try:
            result, run_bound = policy_values(mdp, actions, tol, Budget())
        except ValueError as error:
            raise type(error)(f"run {run}: {error}") from None
        values[run], bound = result.values, max(bound, run_bound)
    return values, bound

"""The optimal values and policy."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from itertools import repeat

import numpy as np

from ptql._mdp import endings
from ptql._mdp.mdp import MDP, HasMDP, as_mdp
from ptql._util import checks
from ptql._util.results import Coded, Tidy
from ptql._util.types import Floats, Integers
from ptql.planning import _episodic, _horizon, _improve, _sweeps
from ptql.planning._evaluate import Evaluation
from ptql.planning._problem import Backup, Method, Problem, check_range
from ptql.planning._stopping import Budget

METHODS: dict[str, Method] = {
    "auto": _improve.automatic,
    "value_iteration": _sweeps.iterate,
    "gauss_seidel": _sweeps.gauss_seidel,
    "policy_iteration": _improve.policy_iteration,
    "modified_policy_iteration": _improve.modified_policy_iteration,
}


@dataclass(frozen=True, eq=False, repr=False)
class Solution(Evaluation):
    """The optimum: an `Evaluation`, with the policy that attains it.

    Attributes
    ----------
    policy : ndarray of int, shape (S,), or (horizon, S) with a row for each step
        Its true values also lie within `error_bound` of `values`.
    q : ndarray of shape (S, A)
        The value of each first action; -inf where it is unavailable.
    """

    policy: Integers
    q: Floats

    def _tidy(self) -> Tidy:
        first = Coded(np.atleast_2d(self.policy)[0], self._actions())
        return Tidy({"state": self._states(len(self.q))}, {"action": first, "value": self.values})

    def _tidy_policy(self) -> Tidy:
        steps = {"step": range(len(self.policy))} if self.horizon else {}
        axes = {**steps, "state": self._states(len(self.q))}
        return Tidy(axes, {"action": Coded(self.policy, self._actions())})

    def _tidy_q(self) -> Tidy:
        return self._by_pair(self.q, np.atleast_2d(self.policy)[0])


def solve(
    mdp: MDP | HasMDP,
    *,
    tol: float = 1e-8,
    method: str = "auto",
    horizon: int | None = None,
    max_iterations: int | None = None,
) -> Solution:
    """Find the optimal values and an optimal policy.

    Parameters
    ----------
    mdp : MDP or Model
        At discount 1, and with no horizon, the optimum is over the policies that end.
    tol : float
        The greatest error allowed in the value of any state.
    method : str
        "auto", "value_iteration", "gauss_seidel", "policy_iteration" or
        "modified_policy_iteration".
    horizon : int, optional
        The number of steps, if it is finite.
    max_iterations : int, optional
        A limit on the sweeps over all actions. There is none by default.

    Warns
    -----
    ConvergenceWarning
        If the limit, or the precision of float64, keeps the error bound above `tol`.

    Examples
    --------
    >>> from ptql import mdps
    >>> best = solve(mdps.forest(discount=0.96))
    >>> best.values.round(4).tolist(), best.policy.tolist(), best.error_bound <= 1e-8
    ([74.6496, 78.1056, 82.1056], [0, 0, 0], True)
    """
    mdp, tol, budget = as_mdp(mdp), checks.positive("tol", tol), Budget.of(max_iterations)
    method = checks.choice("method", method, tuple(METHODS))
    if horizon is None:
        result, bound = optimum(mdp, tol, budget, method)
        policy = result.policy
    else:
        horizon = budget.spent = _horizon.checked(horizon, method, max_iterations)
        check_range(mdp, horizon)
        checks.fits(8 * horizon * mdp.states, f"a policy for {horizon:,} steps")
        policy = np.empty((horizon, mdp.states), np.int64)
        result, bound = _horizon.induct(mdp, partial(repeat, Problem.of(mdp), horizon), tol, policy)
    return Solution(
        result.values,
        float(mdp.initial @ result.values),
        bound,
        budget.settle(bound, tol),
        budget.spent,
        horizon,
        policy,
        result.q.reshape(mdp.states, mdp.actions),
    )._labelled(mdp)


def optimum(mdp: MDP, tol: float, budget: Budget, method: str = "auto") -> tuple[Backup, float]:
    """Return the optimum of an infinite horizon, and its error bound."""
    check_range(mdp)
    if mdp.discount == 1:
        return _episodic.solve(endings.closed(mdp), METHODS[method], tol, budget)
    return Problem.of(mdp).solve(METHODS[method], tol, budget)

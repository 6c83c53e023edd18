"""What a policy loses against the optimum."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ptql._mdp import policies
from ptql._mdp.mdp import MDP, HasMDP, as_mdp
from ptql._mdp.policies import AnyPolicy, Changing, HasPolicy
from ptql._util import checks
from ptql._util.results import Result, Stacked, Tidy
from ptql._util.types import Floats
from ptql.planning import _horizon
from ptql.planning._evaluate import any_values, policy_values
from ptql.planning._problem import Problem
from ptql.planning._solve import optimum
from ptql.planning._stopping import ROUNDOFF, Budget


@dataclass(frozen=True, eq=False, repr=False)
class Regret(Result):
    """The true value of a policy, beside the optimum.

    For several policies, all but the optimal values have a first axis of runs, and for a sweep
    one of models before that.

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
    coordinates : dict or None
        Those of a sweep.
    """

    values: Floats
    optimal_values: Floats
    regret: Floats
    initial_value: float | Floats
    initial_optimal_value: float
    initial_regret: float | Floats
    error_bound: float
    converged: bool
    coordinates: dict[str, Any] | None = None

    def _tidy(self) -> Tidy | Stacked:
        values = {"value": self.values, "optimal_value": self.optimal_values, "regret": self.regret}
        return self._over({"state": self._states(self.values.shape[-1])}, values)

    def _tidy_initial(self) -> Tidy | Stacked:
        names = "value", "optimal_value", "regret"
        return self._over({}, {name: getattr(self, f"initial_{name}") for name in names})

    def _over(self, last: dict[str, Any], values: dict[str, Any]) -> Tidy | Stacked:
        lengths = self.values.shape[:-1]
        if len(lengths) < 2:
            return Tidy(({"run": range(lengths[0])} if lengths else {}) | last, values)
        points = self.coordinates or {"model": range(lengths[0])}
        axes = {"run": range(lengths[1]), **last}
        return Stacked(points, lambda i: Tidy(axes, {
            name: x if name == "optimal_value" else x[i] for name, x in values.items()
        }))  # fmt: skip

    def __repr__(self) -> str:
        runs = f"runs={np.size(self.initial_regret)}, mean " if self.values.ndim > 1 else ""
        return (
            f"Regret({runs}initial_regret={np.mean(self.initial_regret):.6g}, "
            f"initial_optimal_value={self.initial_optimal_value:.6g}, "
            f"error_bound={self.error_bound:.2g})"
        )


def regret(
    mdp: MDP | HasMDP, policy: AnyPolicy | Sequence[HasPolicy], *, tol: float = 1e-8
) -> Regret:
    """Find the cost of a bias: the true value of a policy, and its regret against the optimum.

    Parameters
    ----------
    mdp : MDP or Model
    policy : run, ensemble, sweep, equilibrium, plan, sequence of runs or equilibria, or array_like
        A result is taken by its greedy ``.policy``, without exploration or noise. An array holds
        an action for each state (S,), the chance of each action (S, A), or the actions of several
        policies (runs, S). A plan with a horizon is compared with the optimum of that horizon.
    tol : float
        The greatest error allowed in any value or regret.

    Examples
    --------
    >>> from ptql import mdps
    >>> regret(mdps.forest(), [1, 1, 1]).regret.round(4).tolist()
    [74.6496, 77.1056, 80.1056]
    """
    tol = checks.positive("tol", tol)
    given, stacked = _read(mdp := as_mdp(mdp), policy)
    horizon, share = policies.horizon_of(given, None), 0.45 * tol
    if stacked and isinstance(given, np.ndarray):
        values, bound = _each_run(mdp, given.reshape(-1, given.shape[-1]), share)
        values = values.reshape(*given.shape[:-1], mdp.states)
    else:
        values, bound = any_values(mdp, given, horizon, share, Budget())
    if horizon is None:
        best, best_bound = optimum(mdp, share, Budget())
    else:
        best, best_bound = _horizon.induct(mdp, partial(repeat, Problem.of(mdp), horizon), share)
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
        getattr(policy, "coordinates", None),
    )._labelled(mdp)


def _read(mdp: MDP, policy: object) -> tuple[NDArray[Any] | Changing, bool]:
    """Return one policy or a row of actions for each of several, and whether it is the latter."""
    members = policies.several(policy)
    if isinstance(members, np.ndarray):
        return policies.translated(mdp, policy, members), True
    if members is not None:
        rows = [_read(mdp, member)[0] for member in members]
        if not any(isinstance(row, Changing) for row in rows):
            return checks.numeric("policy", rows), True
    given = policies.single(mdp, policy)  # refuses several of any other kind
    if isinstance(given, Changing):
        return given, False
    of_runs = hasattr(policy, "policy") and given.ndim == 2 and given.dtype.kind in "iu"
    return given, of_runs or policies.is_stack(mdp, given, True)


def _each_run(mdp: MDP, stack: NDArray[Any], tol: float) -> tuple[Floats, float]:
    values, bound = np.empty((len(stack), mdp.states)), 0.0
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

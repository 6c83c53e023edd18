"""A learner's policy beside the rational and the risk-aware ones."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ptql import planning, risk
from ptql._mdp import policies
from ptql._mdp.mdp import MDP, HasMDP, as_mdp
from ptql._mdp.policies import AnyPolicy
from ptql._util import checks
from ptql._util.errors import Interrupted
from ptql._util.results import Coded, Result, Tidy
from ptql._util.types import Floats, Integers
from ptql.planning._stopping import negligible
from ptql.risk_planning._distribution import ReturnDistribution, return_distribution
from ptql.risk_planning._optimize import MEASURES, Optimum, checked_tail, optimize
from ptql.risk_planning._policies import ThresholdPolicy
from ptql.valuations import Identity, Valuation, as_valuation

_RATIONAL, _LEARNED = "best mean", "learned"


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Result):
    """The returns of several policies. Its table has a row for each, with every measure.

    The table's ``error_bound`` covers the mean, the standard deviation and the three tail measures.

    Attributes
    ----------
    tail : float
    horizon : int or None
    returns : dict of ReturnDistribution
        By the name of the policy: "best mean", "best cvar" and the like, "learned", and others.
    optima : dict of Optimum
        By the name of the measure.
    first_actions : ndarray of int, shape (policies, S)
        What each does at the first step; the likeliest action, if it draws one.
    certainty_equivalents : ndarray of shape (policies,), or None
        The sure return whose u is the mean of u(return); NaN where u is too flat or too short to
        tell. None without a valuation.
    """

    tail: float
    horizon: int | None
    returns: dict[str, ReturnDistribution]
    optima: dict[str, Optimum]
    first_actions: Integers
    certainty_equivalents: Floats | None

    def _tidy(self) -> Tidy:
        each = self.returns.values()
        values: dict[str, Any] = {
            "mean": [returns.mean for returns in each],
            "std": [returns.std for returns in each],
            **{
                name: [of(rewards=x, tail=self.tail) for x in each] for name, of in MEASURES.items()
            },
            "certainty_equivalent": self.certainty_equivalents,
            "error_bound": [returns.error_at(self.tail) for returns in each],
        }
        return Tidy({"policy": list(self.returns)}, values)

    def _tidy_policy(self) -> Tidy:
        axes = {"policy": list(self.returns), "state": self._states(self.first_actions.shape[1])}
        return Tidy(axes, {"action": Coded(self.first_actions, self._actions())})

    def __repr__(self) -> str:
        names = ", ".join(self.returns)
        return f"Comparison({names}; tail={self.tail:g}, horizon={self.horizon})"


class _Row(NamedTuple):
    policy: Any
    returns: ReturnDistribution


def compare(
    mdp: MDP | HasMDP,
    learned: AnyPolicy | None = None,
    *,
    tail: float,
    measures: str | Sequence[str] = "cvar",
    others: Mapping[str, AnyPolicy] | None = None,
    valuation: Valuation | None = None,
    horizon: int | None = None,
    tol: float | None = None,
    error_bound: float | None = None,
) -> Comparison:
    """Set a policy beside the one with the best mean and those with the least risk.

    Parameters
    ----------
    mdp : MDP or Model
    learned : run, equilibrium, or any policy that `return_distribution` takes, optional
    tail : float
        The mass of the low tail, for every measure.
    measures : str or sequence of {"var", "cvar", "evar"}
        Those whose best policies to find.
    others : dict, optional
        More policies, by name.
    valuation : Valuation, optional
        For certainty equivalents. By default that of the model, or else of the run.
    horizon : int, optional
        By default that of the given policies.
    tol : float, optional
        As in `optimize`.
    error_bound : float, optional
        The `tol` of `return_distribution`. By default it is narrow enough to compare with the
        optimum of VaR or CVaR.

    Raises
    ------
    Interrupted
        On Ctrl-C, with the policies that were done as its ``.result``.

    Examples
    --------
    A sure 1, or a fair coin on 0 and 3:

    >>> mdp = MDP.from_outcomes([0, 0, 0], [0, 1, 1], [0, 0, 0], [1, 0.5, 0.5], [1, 0, 3], 1)
    >>> table = compare(mdp, [0], tail=0.5, horizon=1).to_columns()
    >>> table["policy"].tolist(), table["mean"].tolist(), table["cvar"].tolist()
    (['best mean', 'best cvar', 'learned'], [1.5, 1.0, 1.0], [0.0, 1.0, 1.0])
    """
    curve, mdp = _curve(valuation, mdp, learned), as_mdp(mdp)
    tail, asked = checked_tail(tail, "cvar"), [measures] if isinstance(measures, str) else measures
    wanted = {f"best {checks.choice('measure', name, list(MEASURES))}": name for name in asked}
    for name, value in (("tol", tol), ("error_bound", error_bound)):
        if value is not None:
            checks.positive(name, value)
    given = {} if learned is None else {_LEARNED: learned}
    for name, policy in dict(others or {}).items():
        if checks.instance("a name in others", name, str) in (_RATIONAL, *wanted, *given):
            raise ValueError(f"others needs another name than {name!r}, which is taken")
        given[name] = policy
    own = [policies.horizon_of(policies.single(mdp, each), horizon) for each in given.values()]
    horizon = min(filter(None, own), default=horizon)
    order = [_RATIONAL, *wanted, *given]
    optima: dict[str, Optimum] = {}
    rows: dict[str, _Row] = {}

    def add(name: str, policy: Any, bound: float | None) -> None:
        bound = None if isinstance(policies.single(mdp, policy), ThresholdPolicy) else bound
        rows[name] = _Row(policy, return_distribution(mdp, policy, horizon=horizon, tol=bound))

    def result() -> Comparison:
        done = {name: rows[name] for name in order if name in rows}
        returns = {name: row.returns for name, row in done.items()}
        first = np.array([_first_actions(mdp, row.policy, horizon) for row in done.values()])
        sure = np.array([_equivalent(x, curve) for x in returns.values()]) if curve else None
        return Comparison(tail, horizon, returns, optima, first, sure)._labelled(mdp)

    try:
        rational = planning.solve(mdp, horizon=horizon, tol=negligible(mdp))
        for name, policy in {_RATIONAL: rational, **given}.items():
            add(name, policy, error_bound)
        for name, measure in wanted.items():
            optima[measure] = optimize(mdp, measure, tail=tail, tol=tol, horizon=horizon)
            add(name, optima[measure], error_bound)
        # Measuring this finely costs less than the optimum did.
        finest = min((x.tol for x in optima.values() if _is_on_a_grid(x)), default=math.inf)
        for name, row in list(rows.items()):
            timed = not isinstance(policies.single(mdp, row.policy), ThresholdPolicy)
            if error_bound is None and timed and row.returns.error_at(tail) > finest:
                add(name, row.policy, finest / 2)
    except KeyboardInterrupt:
        raise Interrupted(result() if rows else None) from None
    return result()


def _is_on_a_grid(optimum: Optimum) -> bool:
    return isinstance(optimum.policy, ThresholdPolicy)


def _curve(valuation: Valuation | None, source: object, learned: object) -> Valuation | None:
    if valuation is not None:
        return as_valuation(getattr(valuation, "valuation", valuation))
    learners = (getattr(each, "learner", None) for each in (source, learned))
    curves = (learner.valuation for learner in learners if learner is not None)
    return next((curve for curve in curves if not isinstance(curve, Identity)), None)


def _equivalent(returns: ReturnDistribution, curve: Valuation) -> float:
    try:
        return risk.certainty_equivalent(
            rewards=returns, valuation=curve, gain_weighting=None, loss_weighting=None
        )
    except ValueError:
        return math.nan


def _first_actions(mdp: MDP, policy: AnyPolicy, horizon: int | None) -> Any:
    given = policies.single(mdp, policy)
    if isinstance(given, ThresholdPolicy):
        return [given.action(state) for state in range(mdp.states)]
    if isinstance(given, policies.Timed):
        return given.actions[0]
    assert not isinstance(given, policies.Changing)
    if policies.is_stack(mdp, given, horizon in (None, mdp.states)):
        return given[0].astype(np.int64)
    return policies.probabilities(mdp, given[0] if given.ndim == 3 else given).argmax(axis=1)

"""The lecture's heuristic: plan for many β, and keep the policy that scores best."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ptql._mdp.mdp import MDP, HasMDP
from ptql._util import checks
from ptql._util.results import Result, Tidy
from ptql._util.types import Floats
from ptql.risk_planning._distribution import ReturnDistribution, return_distribution
from ptql.risk_planning._entropic import Planner
from ptql.risk_planning._optimize import MEASURES, checked_tail
from ptql.risk_planning._policies import TimedPolicy
from ptql.risk_planning._problem import Problem


@dataclass(frozen=True, eq=False, repr=False)
class BetaSearch(Result):
    """The best of the entropic-optimal policies on a grid of β.

    Attributes
    ----------
    beta, value : float
        The first best β, and its policy's measure.
    policy : TimedPolicy
    distribution : ReturnDistribution
        Of the return under `policy`.
    betas, values : ndarray
        The grid, and the measure of each β's policy.
    error_bound : float
        For every entry of `values`.
    """

    beta: float
    value: float
    policy: TimedPolicy
    distribution: ReturnDistribution
    betas: Floats
    values: Floats
    error_bound: float

    def _tidy(self) -> Tidy:
        return Tidy({"beta": self.betas}, {"value": self.values, "best": self.betas == self.beta})

    def _tidy_policy(self) -> Tidy:
        return self.policy._tidy()

    def __repr__(self) -> str:
        return (
            f"BetaSearch(beta={self.beta:.4g}, value={self.value:.6g}, "
            f"error_bound={self.error_bound:.2g})"
        )


def search_betas(
    mdp: MDP | HasMDP,
    measure: str = "var",
    *,
    tail: float,
    betas: ArrayLike | None = None,
    horizon: int | None = None,
    tol: float | None = None,
) -> BetaSearch:
    """Plan for each β, compute each policy's return distribution, and pick the best.

    This is a heuristic, whose policies need only the state and the time. The true optimum, from
    `optimize`, can be far better.

    Parameters
    ----------
    mdp : MDP or Model
    measure : {"var", "cvar", "evar"}
    tail : float
    betas : array_like, optional
        By default 0, and 17 averse and 9 seeking values that span four orders of magnitude.
    horizon : int, optional
    tol : float, optional
        For each distribution, as in `return_distribution`.

    Examples
    --------
    >>> mdp = MDP.from_outcomes([0, 0, 0], [0, 1, 1], [0, 0, 0], [1, 0.5, 0.5], [1, 0, 3], 1)
    >>> search_betas(mdp, tail=0.25, betas=[0, 1], horizon=3)
    BetaSearch(beta=0, value=3, error_bound=0)
    """
    measure = checks.choice("measure", measure, list(MEASURES))
    tail, problem = checked_tail(tail, measure), Problem(mdp, horizon)
    if betas is None:
        sizes = np.geomspace(0.3, 3000, 17) / problem.scale
        betas = np.concatenate([-sizes[::-2], [0], sizes])
    grid = checks.floats("betas", betas).copy()
    if grid.ndim != 1 or not grid.size:
        raise ValueError(f"betas must be a 1-D array with an entry, got shape {grid.shape}")
    checks.every("betas", grid, grid == grid, "a number")
    planner = Planner(problem, float(np.abs(grid).max()), problem.scale * 1e-7)
    values, error_bound = np.full(len(grid), -math.inf), 0.0
    previous = None
    for i, beta in enumerate(grid.tolist()):
        policy = planner.plan(beta).policy
        if previous is None or not np.array_equal(policy.actions, previous):
            found = return_distribution(mdp, policy, tol=tol)
            value = MEASURES[measure](rewards=found, tail=tail)
        if value > values.max():
            best = beta, value, policy, found
        values[i], error_bound = value, max(error_bound, found.error_bound)
        previous = policy.actions
    return BetaSearch(*best, checks.frozen(grid), checks.frozen(values), error_bound)

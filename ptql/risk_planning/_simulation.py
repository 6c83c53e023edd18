"""Sample the return under a policy."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ptql._kernels.mdp import alias_tables
from ptql._kernels.risk_planning import rollouts
from ptql._mdp.mdp import MDP, HasMDP
from ptql._mdp.policies import AnyPolicy
from ptql._util import checks, seeds
from ptql._util.results import Tidy
from ptql._util.types import Floats, Seed
from ptql.risk_planning._distribution import ReturnDistribution
from ptql.risk_planning._policies import behaviour


@dataclass(frozen=True, eq=False, repr=False)
class SimulatedReturns(ReturnDistribution):
    """The empirical distribution of simulated returns.

    Attributes
    ----------
    values, probabilities : ndarray
    error_bound : float
        The most that cutting an episode short changed its return. Sampling error comes on top.
    returns : ndarray of shape (episodes,)
        In the order of the episodes.
    seed : int
    """

    returns: Floats
    seed: int

    @property
    def standard_error(self) -> float:
        """The sampling error of `mean`; infinite after one episode."""
        episodes = len(self.returns)
        return float(self.std / np.sqrt(episodes - 1)) if episodes > 1 else np.inf

    def _tidy_episodes(self) -> Tidy:
        return Tidy({"episode": range(len(self.returns))}, {"return": self.returns})


def simulate(
    mdp: MDP | HasMDP,
    policy: AnyPolicy,
    episodes: int,
    *,
    horizon: int | None = None,
    tol: float | None = None,
    seed: Seed = None,
) -> SimulatedReturns:
    """Run independent episodes. Episode i is the same whatever their number.

    Parameters
    ----------
    mdp : MDP or Model
    policy : array_like, TimedPolicy, ThresholdPolicy, or a result with a ``.policy``
        As for `return_distribution`.
    episodes : int
    horizon : int, optional
        The policy's own by default.
    tol : float, optional
        An episode is cut short once the rest can change its return by no more than this. By
        default that is never on a finite horizon, and else 1e-9 of the return's range.
    seed : optional
        Anything that `numpy.random.default_rng` takes.

    Examples
    --------
    >>> coin = MDP.from_outcomes([0, 0], [0, 0], [0, 0], [0.5, 0.5], [0, 1], discount=0.9)
    >>> round(simulate(coin, [0], 100_000, seed=0).mean, 1)
    5.0
    """
    problem, actions, rows = behaviour(mdp, policy, horizon)
    episodes = checks.integer("episodes", episodes, 1)
    checks.fits(64 * episodes, f"{episodes:,} episodes")
    if tol is None:
        tol = problem.magnitude * 2.0**-60 if problem.horizon else problem.scale * 1e-9
    tol, seed = checks.positive("tol", tol), seeds.resolve(seed)
    steps = problem.steps_within(2 * tol)
    low, high = problem.remainder(steps)
    returns = np.empty(episodes)
    rollouts.Runner(actions, rows).simulate(
        alias_tables.of(problem.mdp),
        problem.mdp.discount,
        steps,
        (low + high) / 2,
        seeds.halves(seed),
        returns,
    )
    values, counts = np.unique(returns, return_counts=True)
    error_bound = (high - low) / 2
    return SimulatedReturns(values, counts / episodes, error_bound, checks.frozen(returns), seed)

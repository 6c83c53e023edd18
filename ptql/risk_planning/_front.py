"""The front: which policy is entropic-optimal on which interval of β."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ptql._mdp.mdp import MDP, HasMDP
from ptql._util import checks
from ptql._util.results import Result, Stacked, Tidy
from ptql._util.types import Floats
from ptql.risk_planning._entropic import EntropicPlan, Planner, checked_beta
from ptql.risk_planning._policies import TimedPolicy
from ptql.risk_planning._problem import Problem

DEFAULT_SHARE = 1e-5  # of the gap between the best and the worst case
DEFAULT_BACKUPS = 1e5  # outcomes in one sweep, past which the default is relaxed
LOOSEST_SHARE = 1e-3


@dataclass(frozen=True, eq=False, repr=False)
class Front(Result):
    """Entropic-optimal policies in order of β. Policy i holds from edge i to edge i + 1.

    Attributes
    ----------
    policies : tuple of TimedPolicy
    edges : ndarray of shape (len(policies) + 1,)
        The first and last may be infinite.
    means : ndarray of shape (len(policies),)
        Each policy's expected return.
    betas, values : ndarray
        The optimal measure at each β that was visited, the edges among them; a curve to plot.
    tol : float
        On the whole of its interval, each policy's measure is within this of the optimum.
    """

    policies: tuple[TimedPolicy, ...]
    edges: Floats
    means: Floats
    betas: Floats
    values: Floats
    tol: float

    def policy_at(self, beta: float) -> TimedPolicy:
        """Return the policy whose interval holds `beta`."""
        beta, low, high = checked_beta("beta", beta), self.edges[0], self.edges[-1]
        if not low <= beta <= high:
            raise ValueError(f"beta must be in [{low:g}, {high:g}], got {beta}")
        return self.policies[int(np.searchsorted(self.edges[1:-1], beta))]

    def __len__(self) -> int:
        return len(self.policies)

    def _tidy(self) -> Tidy:
        values = {"from_beta": self.edges[:-1], "to_beta": self.edges[1:], "mean": self.means}
        return Tidy({"policy": range(len(self))}, {**values})

    def _tidy_policy(self) -> Stacked:
        return Stacked(self._tidy().columns(), lambda i: self.policies[i]._tidy())

    def _tidy_curve(self) -> Tidy:
        return Tidy({"beta": self.betas}, {"value": self.values})

    def __repr__(self) -> str:
        return (
            f"Front({len(self)} policies for beta in [{self.edges[0]:g}, {self.edges[-1]:g}], "
            f"tol={self.tol:.2g})"
        )


def front(
    mdp: MDP | HasMDP,
    betas: Sequence[float] = (-math.inf, math.inf),
    *,
    horizon: int | None = None,
    tol: float | None = None,
) -> Front:
    """Find the policies that are entropic-optimal for some β, each with its interval.

    The intervals are proved, not sampled: a policy is left out only if it never gains over `tol`.

    Parameters
    ----------
    mdp : MDP or Model
    betas : (float, float)
        The range of β; all of it by default.
    horizon : int, optional
    tol : float, optional
        By default 1e-5 of the gap between the best and the worst case, and up to 1e-3 where that
        would be slow. Time grows as its inverse square root.

    Examples
    --------
    A fair coin on 0 and 3 gives way to a sure 1:

    >>> mdp = MDP.from_outcomes([0, 0, 0], [0, 1, 1], [0, 0, 0], [1, 0.5, 0.5], [1, 0, 3], 1)
    >>> found = front(mdp, horizon=1)
    >>> [policy.action(0) for policy in found.policies], found.edges.round(4).tolist()
    ([1, 0], [-inf, 0.4812, inf])
    """
    if np.shape(betas) != (2,):
        raise ValueError(f"betas must be a pair (low, high), got shape {np.shape(betas)}")
    low, high = (checked_beta("betas", beta) for beta in betas)
    if not low < high:
        raise ValueError(f"betas must be a pair (low, high) with low < high, got {betas}")
    problem = Problem(mdp, horizon)
    rough = Planner(problem, math.inf, problem.scale * DEFAULT_SHARE)
    gap = max(rough.plan(-math.inf).value - rough.plan(math.inf).value, problem.scale * 1e-6)
    least = 1024 * problem.least_entropic_tol
    if tol is None:
        excess = max(rough.ending.steps * (len(problem.mdp.probability) + 50) / DEFAULT_BACKUPS, 1)
        tol = max(gap * min(DEFAULT_SHARE * excess**2, LOOSEST_SHARE), least)
    tol = checks.real("tol", tol, least)
    planner = Planner(problem, max(-low, high), tol / 8)
    tracer = _Tracer(planner, tol - 2 * planner.ending.error, gap)
    policies, edges, visited = tracer.trace(low, high)
    means = [planner.evaluate(policy, 0) for policy in policies]
    seen, values = checks.frozen(np.transpose(visited))
    ends, expected = (checks.frozen(np.array(each)) for each in (edges, means))
    return Front(tuple(policies), ends, expected, seen, values, tol)


class _Tracer:
    """Walks up β with one policy, for as long as it can be proved within `tol` of the optimum."""

    def __init__(self, planner: Planner, tol: float, scale: float) -> None:
        self.planner, self.tol, self.scale = planner, tol, scale
        self.tie = tol / 256

    def trace(
        self, low: float, high: float
    ) -> tuple[list[TimedPolicy], list[float], list[tuple[float, float]]]:
        planner = self.planner
        left = planner.plan(low)
        ahead = [planner.plan(beta) for beta in ((high, 0.0) if low < 0 < high else (high,))]
        policies, edges, visited = [left.policy], [low], [(low, left.value)]
        at_left = left.value
        while ahead:
            policy, right = policies[-1], ahead[-1]
            at_right = planner.evaluate(policy, right.beta)
            if right.value - at_right <= self.tol / 2:
                middle = self._beta((self._place(left.beta) + self._place(right.beta)) / 2)
                if left.beta < middle < right.beta and not self._holds(
                    policy, left, right, at_left, at_right
                ):
                    ahead.append(planner.plan(middle))
                else:
                    left, at_left = ahead.pop(), at_right
                    visited.append((left.beta, left.value))
                continue
            rival = planner.evaluate(right.policy, left.beta)
            if rival < at_left - 2 * self.tie:
                crossing = self._crossing(policy, right.policy, left.beta, right.beta)
                if left.beta < crossing < right.beta:
                    ahead.append(planner.plan(crossing))
                    continue
            if edges[-1] == left.beta:  # the last policy held nowhere
                del policies[-1], edges[-1]
            policies.append(right.policy)
            edges.append(left.beta)
            at_left = rival
            checks.fits(2 * len(policies) * policy.actions.nbytes, "the front", "raise tol")
        return policies, [*edges, high], visited

    def _holds(
        self,
        policy: TimedPolicy,
        left: EntropicPlan,
        right: EntropicPlan,
        at_left: float,
        at_right: float,
    ) -> bool:
        """Whether the policy is within `tol` of the optimum between two plans.

        Each policy's measure falls with β. In 1 / β it is concave if β > 0, and convex if β < 0.
        """
        if left.value - at_right <= self.tol:
            return True
        if left.beta > 1e-300:
            above = self.planner.tangent(None, left.beta, right.beta)
            return max(above[0] - at_left, above[1] - at_right) <= self.tol
        if right.beta < -1e-300:
            below = self.planner.tangent(policy, left.beta, right.beta)
            return max(left.value - below[0], right.value - below[1]) <= self.tol
        return False

    def _crossing(self, first: TimedPolicy, second: TimedPolicy, low: float, high: float) -> float:
        """Return a β at which two policies tie; the first leads at `low`, the second at `high`."""
        from scipy.optimize import brentq

        def lead(place: float) -> float:
            beta = self._beta(place)
            gain = self.planner.evaluate(first, beta) - self.planner.evaluate(second, beta)
            return gain if abs(gain) > self.tie else 0.0

        return self._beta(
            brentq(lead, self._place(low), self._place(high), xtol=1e-300, disp=False)
        )

    def _place(self, beta: float) -> float:
        """Map β into [-1, 1], where an infinite interval can be halved."""
        scaled = beta * self.scale
        return math.copysign(1, beta) if math.isinf(scaled) else scaled / (1 + abs(scaled))

    def _beta(self, place: float) -> float:
        return place / (1 - abs(place)) / self.scale if abs(place) < 1 else place * math.inf

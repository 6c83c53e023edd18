"""The best EVaR, the maximum over u = 1 / β of U*(1 / u) + u ln(tail), by branch and bound."""

import heapq
import math

from ptql.risk_planning._entropic import Planner
from ptql.risk_planning._policies import TimedPolicy


def _inverse(u: float) -> float:
    return 1 / u if u else math.inf


def some_evar(planner: Planner, tail: float, mean: float) -> float:
    """Return an EVaR that some policy reaches, from a few plans. `mean` is the best mean."""
    price, safest, best = -math.log(tail), planner.plan(math.inf).value, -math.inf
    for halvings in range(1, 12):
        u = max(mean - safest, 0) / price / 2**halvings
        if (reached := planner.plan(_inverse(u)).value - price * u) <= best:
            break
        best = reached
    return max(best, safest) - planner.ending.error


def best_evar(planner: Planner, tail: float, tol: float) -> tuple[float, float, TimedPolicy]:
    """Return a bracket no wider than `tol`, and a policy whose EVaR is at least its lower end."""
    error, neutral = planner.ending.error, planner.plan(0)
    price, safest = -math.log(tail), planner.plan(math.inf)
    best, policy = safest.value, safest.policy
    # Where every policy can fail, the safest is an arbitrary one, so ties go to the best mean.
    if (worst := planner.evaluate(neutral.policy, math.inf)) >= best - error:
        best, policy = worst, neutral.policy
    # U* is at most the mean, so a larger u cannot beat the safest policy.
    widest = max(neutral.value - best, 0) / price
    intervals = [(-neutral.value, 0.0, widest)]
    while -intervals[0][0] - best > tol - 2 * error:
        bound, low, high = heapq.heappop(intervals)
        middle = (low + high) / 2
        plan = planner.plan(1 / middle)
        if (reached := plan.value - price * middle) > best + error:
            best, policy = reached, plan.policy
        for left, right in (low, middle), (middle, high):
            at_right, at_left = planner.tangent(None, 1 / right, _inverse(left))
            most = max(at_left - price * left, at_right - price * right)
            heapq.heappush(intervals, (max(bound, -most), left, right))
    return best - error, max(-intervals[0][0], best) + error, policy

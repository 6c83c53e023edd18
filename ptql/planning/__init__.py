"""Planning for a rational agent, with a true error bound on every result.

With r the mean rewards and P the chances of going on, the Bellman operator of a policy is
T v = r + discount * P v, and the optimal one takes the best action in each state. If T v - v is
within d everywhere, then v is within d / (1 - discount) of the fixed point. Each method searches in
its own way, and one last sweep then measures d and adds all that rounding could have hidden.
"""

from ptql.planning._evaluate import Evaluation, bellman, evaluate
from ptql.planning._regret import Regret, regret
from ptql.planning._solve import Solution, solve
from ptql.planning._stopping import ConvergenceWarning

__all__ = [
    "ConvergenceWarning",
    "Evaluation",
    "Regret",
    "Solution",
    "bellman",
    "evaluate",
    "regret",
    "solve",
]

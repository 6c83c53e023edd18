"""The classical learners. They run on the kernel of `ptql.learn`, with another rule."""

from ptql.td._control import q_learning, sarsa, utility_q_learning
from ptql.td._evaluation import Estimate, Transitions, monte_carlo, td0
from ptql.td._logs import ActionValues

__all__ = [
    "ActionValues",
    "Estimate",
    "Transitions",
    "monte_carlo",
    "q_learning",
    "sarsa",
    "td0",
    "utility_q_learning",
]

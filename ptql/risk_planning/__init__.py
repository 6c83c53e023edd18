"""Return distributions, and policies that optimise a risk measure of the return.

The return is G = r₀ + γ r₁ + γ² r₂ + …, from the MDP's initial distribution until a terminated
outcome or the horizon. Measures are those of `ptql.risk` with ``rewards=G``: more is better,
the tail is the low one, and β > 0 is averse.

``horizon=None`` means no limit. At discount 1 that needs episodes of bounded length.
"""

from ptql._util.migrations import moved as _moved
from ptql.risk_planning._beta_grid import BetaSearch, search_betas
from ptql.risk_planning._comparison import Comparison, compare
from ptql.risk_planning._distribution import ReturnDistribution, return_distribution
from ptql.risk_planning._entropic import EntropicPlan, entropic
from ptql.risk_planning._front import Front, front
from ptql.risk_planning._optimize import Optimum, optimize
from ptql.risk_planning._policies import ThresholdPolicy, TimedPolicy
from ptql.risk_planning._simulation import SimulatedReturns, simulate
from ptql.risk_planning._threshold_table import ThresholdTable as _Rows

__all__ = [
    "BetaSearch",
    "Comparison",
    "EntropicPlan",
    "Front",
    "Optimum",
    "ReturnDistribution",
    "SimulatedReturns",
    "ThresholdPolicy",
    "TimedPolicy",
    "compare",
    "entropic",
    "front",
    "optimize",
    "return_distribution",
    "search_betas",
    "simulate",
]

_moved("ptql.risk_planning._policies", Rows=_Rows)

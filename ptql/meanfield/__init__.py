"""Where the learner comes to rest, without simulating it.

The learner tracks the flow q' = F(q) - q, where F(q) is the mean target of each pair. An
equilibrium is a table with F(q) = q.
"""

from ptql.meanfield._enumeration import Equilibria, equilibria
from ptql.meanfield._equilibrium import Equilibrium
from ptql.meanfield._extremes import maximal, minimal
from ptql.meanfield._operator import jacobian, operator

__all__ = ["Equilibria", "Equilibrium", "equilibria", "jacobian", "maximal", "minimal", "operator"]

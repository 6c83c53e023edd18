"""Where the learner comes to rest, without simulating it.

The learner tracks the flow q' = F(q) - q, where F(q) is the mean target of each pair. An
equilibrium is a table with F(q) = q.
"""

from ptql.meanfield._operator import jacobian, operator

__all__ = ["jacobian", "operator"]

"""Where the learner comes to rest, without simulating it.

The learner tracks the flow q' = F(q) - q, where F(q) is the mean target of each pair. An
equilibrium is a table with F(q) = q.
"""

from ptql.meanfield._basins import Basins, Shares, basins, shares
from ptql.meanfield._branches import Branch, Branches, Fold, branches
from ptql.meanfield._enumeration import Equilibria, equilibria, nearest
from ptql.meanfield._equilibrium import Equilibrium
from ptql.meanfield._extremes import maximal, minimal
from ptql.meanfield._flow import Trajectory, flow
from ptql.meanfield._operator import jacobian, operator
from ptql.meanfield._regions import Regions, Verdict, regions

__all__ = [
    "Basins",
    "Branch",
    "Branches",
    "Equilibria",
    "Equilibrium",
    "Fold",
    "Regions",
    "Shares",
    "Trajectory",
    "Verdict",
    "basins",
    "branches",
    "equilibria",
    "flow",
    "jacobian",
    "maximal",
    "minimal",
    "nearest",
    "operator",
    "regions",
    "shares",
]

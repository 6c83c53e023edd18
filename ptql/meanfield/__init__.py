"""Where the learner comes to rest, without simulating it.

The learner tracks the flow q' = F(q) - q, where F(q) is the mean target of each pair. An
equilibrium is a table with F(q) = q.
"""

from ptql._util.migrations import moved as _moved
from ptql.meanfield._basins import Basins, basins
from ptql.meanfield._branches import Branch, Branches, BranchPoint, Fold, branches
from ptql.meanfield._enumeration import Equilibria, equilibria, nearest
from ptql.meanfield._equilibrium import Equilibrium
from ptql.meanfield._extremes import maximal, minimal
from ptql.meanfield._flow import Trajectory, flow
from ptql.meanfield._least_change import LeastChange, least_change
from ptql.meanfield._operator import jacobian, operator
from ptql.meanfield._parameters import Reward, Subsidy
from ptql.meanfield._phases import Boundary, Cusp, Phase, PhaseDiagram, phase_diagram
from ptql.meanfield._regions import Regions, Verdict, regions
from ptql.meanfield._sensitivity import sensitivity
from ptql.meanfield._shares import Shares, shares

__all__ = [
    "Basins",
    "Boundary",
    "Branch",
    "BranchPoint",
    "Branches",
    "Cusp",
    "Equilibria",
    "Equilibrium",
    "Fold",
    "LeastChange",
    "Phase",
    "PhaseDiagram",
    "Regions",
    "Reward",
    "Shares",
    "Subsidy",
    "Trajectory",
    "Verdict",
    "basins",
    "branches",
    "equilibria",
    "flow",
    "jacobian",
    "least_change",
    "maximal",
    "minimal",
    "nearest",
    "operator",
    "phase_diagram",
    "regions",
    "sensitivity",
    "shares",
]

_moved("ptql.meanfield._basins", Shares=Shares)

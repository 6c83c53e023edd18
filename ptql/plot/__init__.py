"""Pictures of models, runs, equilibria and returns. They need Matplotlib.

Each function draws on the Axes given as ``ax=``, or on a new pyplot figure, and returns the Axes.
States and actions are named by the MDP's labels, which are the indices unless a file gave others.
"""

from ptql.plot._bifurcation import bifurcation
from ptql.plot._errors import errors
from ptql.plot._escape import escape_times, survival
from ptql.plot._fits import comparison, estimates, predictions, recovery
from ptql.plot._front import front
from ptql.plot._grid import grid
from ptql.plot._phases import phase_diagram
from ptql.plot._portrait import portrait
from ptql.plot._returns import returns
from ptql.plot._runs import runs
from ptql.plot._valuation import valuation

__all__ = [
    "bifurcation",
    "comparison",
    "errors",
    "escape_times",
    "estimates",
    "front",
    "grid",
    "phase_diagram",
    "portrait",
    "predictions",
    "recovery",
    "returns",
    "runs",
    "survival",
    "valuation",
]

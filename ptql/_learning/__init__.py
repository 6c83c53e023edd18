"""The learners: runs and ensembles on an MDP, and agents in a loop of the user's."""

from ptql._learning.agent import Agent
from ptql._learning.embedded import get_include
from ptql._learning.launch import learn, learn_many
from ptql._learning.population import Population
from ptql._learning.recording import History, Record
from ptql._learning.results import Ensemble, Run, Sweep
from ptql._learning.summary import Summary
from ptql._util.errors import DivergenceError, Interrupted

__all__ = [
    "Agent",
    "DivergenceError",
    "Ensemble",
    "History",
    "Interrupted",
    "Population",
    "Record",
    "Run",
    "Summary",
    "Sweep",
    "get_include",
    "learn",
    "learn_many",
]

"""The learners: runs and ensembles on an MDP, and agents in a loop of the user's."""

from ptql._learning.agents.agent import Agent
from ptql._learning.agents.compiled import get_include
from ptql._learning.agents.population import Population
from ptql._learning.launch import learn, learn_many
from ptql._learning.results import Ensemble, Run, Summary, Sweep
from ptql._learning.runs.recording import History, Record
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

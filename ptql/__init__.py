"""Prospect-theoretic Q-learning on finite Markov decision processes."""

from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

from ptql import cpu, schedules, valuations
from ptql._checks import TooLargeError
from ptql._learning.agent import Agent
from ptql._learning.embedded import get_include
from ptql._learning.errors import DivergenceError, Interrupted
from ptql._learning.learn import learn, learn_many
from ptql._learning.population import Population
from ptql._learning.recording import History, Record
from ptql._learning.results import Ensemble, Run, Sweep
from ptql._learning.summary import Summary
from ptql._mdp import MDP
from ptql._model import Model
from ptql._noise import CosineNoise, epsilon_greedy
from ptql.valuations import Exponential, Identity, Logistic, TverskyKahneman

if TYPE_CHECKING:
    from ptql import gym, mdps, meanfield, planning, plot, reproduce, risk, risk_planning, td

__version__ = "0.1.0"

# Loaded on first use, which keeps SciPy and Matplotlib out of `import ptql`.
_LAZY = ("gym", "mdps", "meanfield", "planning", "plot", "reproduce", "risk", "risk_planning", "td")

__all__ = [
    "MDP",
    "Agent",
    "CosineNoise",
    "DivergenceError",
    "Ensemble",
    "Exponential",
    "History",
    "Identity",
    "Interrupted",
    "Logistic",
    "Model",
    "Population",
    "Record",
    "Run",
    "Summary",
    "Sweep",
    "TooLargeError",
    "TverskyKahneman",
    "cpu",
    "epsilon_greedy",
    "get_include",
    "gym",
    "learn",
    "learn_many",
    "mdps",
    "meanfield",
    "planning",
    "plot",
    "reproduce",
    "risk",
    "risk_planning",
    "schedules",
    "td",
    "valuations",
]


def __getattr__(name: str) -> ModuleType:
    if name not in _LAZY:
        raise AttributeError(f"module 'ptql' has no attribute {name!r}")
    return import_module(f"ptql.{name}")


def __dir__() -> list[str]:
    return sorted({*globals(), *_LAZY})

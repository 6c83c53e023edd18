"""Prospect-theoretic Q-learning on finite Markov decision processes."""

from importlib import import_module
from typing import TYPE_CHECKING

from ptql import cpu, schedules, valuations
from ptql._mdp.mdp import MDP
from ptql._model.choice import EpsilonGreedy, Softmax, epsilon_greedy
from ptql._model.learner import Learner
from ptql._model.model import Model
from ptql._model.noise import CosineNoise, NormalNoise, UniformNoise
from ptql._util import migrations
from ptql._util.checks import TooLargeError
from ptql._util.storage import _unpickle as _unpickle
from ptql._util.storage import load
from ptql.valuations import Exponential, Identity, Logistic, TverskyKahneman

if TYPE_CHECKING:
    from ptql import (
        defaults,
        escape,
        fitting,
        gym,
        mdps,
        meanfield,
        planning,
        plot,
        reproduce,
        risk,
        risk_planning,
        td,
    )
    from ptql._learning import (
        Agent,
        DivergenceError,
        Ensemble,
        History,
        Interrupted,
        Population,
        Record,
        Run,
        Summary,
        Sweep,
        get_include,
        learn,
        learn_many,
    )

__version__ = "0.1.0"

# These and the learners load on first use, which keeps `import ptql` quick.
_LAZY = (
    "escape",
    "defaults",
    "fitting",
    "gym",
    "mdps",
    "meanfield",
    "planning",
    "plot",
    "reproduce",
    "risk",
    "risk_planning",
    "td",
)

__all__ = [
    "MDP",
    "Agent",
    "CosineNoise",
    "DivergenceError",
    "Ensemble",
    "EpsilonGreedy",
    "Exponential",
    "History",
    "Identity",
    "Interrupted",
    "Learner",
    "Logistic",
    "Model",
    "NormalNoise",
    "Population",
    "Record",
    "Run",
    "Softmax",
    "Summary",
    "Sweep",
    "TooLargeError",
    "TverskyKahneman",
    "UniformNoise",
    "cpu",
    "defaults",
    "epsilon_greedy",
    "escape",
    "fitting",
    "get_include",
    "gym",
    "learn",
    "learn_many",
    "load",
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

migrations.answer_to_old_names()
del migrations


def __getattr__(name: str) -> object:
    if name in _LAZY:
        return import_module(f"ptql.{name}")
    if name not in __all__:
        raise AttributeError(f"module 'ptql' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module("ptql._learning"), name)
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})

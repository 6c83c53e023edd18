"""The numbers in a model that can be varied."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from ptql._mdp import labels
from ptql._mdp.mdp import MDP
from ptql._model.model import Model
from ptql._model.parts import AMOUNT, CHANCE, NOT_NEGATIVE, Range
from ptql._util.types import Booleans, Label


@dataclass(frozen=True)
class Reward:
    """As a parameter, the mean reward of one pair. All its outcomes move by the same amount.

    Parameters
    ----------
    state, action : label
    next_state : label, optional
        To vary only the outcomes that lead there.
    """

    state: Label
    action: Label
    next_state: Label | None = None

    def __str__(self) -> str:
        toward = "" if self.next_state is None else f" to {self.next_state}"
        return f"reward of {self.action} in {self.state}{toward}"


@dataclass(frozen=True, init=False)
class Subsidy:
    """As a parameter, an amount that is added to every reward of some pairs. The model has 0.

    Parameters
    ----------
    pairs : iterable of (state, action)
        By their labels.
    """

    pairs: tuple[tuple[Label, Label], ...]

    def __init__(self, pairs: Iterable[tuple[Label, Label]]) -> None:
        given = list(pairs) if isinstance(pairs, Iterable) else []
        if not given or not all(
            isinstance(p, (tuple, list, np.ndarray)) and len(p) == 2 for p in given
        ):
            raise ValueError(f"pairs must be a list of one or more (state, action), got {pairs!r}")
        read = tuple(tuple(labels.as_label("pairs", label) for label in pair) for pair in given)
        object.__setattr__(self, "pairs", read)

    def __str__(self) -> str:
        if len(self.pairs) > 1:
            return f"subsidy on {len(self.pairs)} pairs"
        return "subsidy on {1} in {0}".format(*self.pairs[0])


Parameter: TypeAlias = str | Reward | Subsidy | Callable[[float], Model]


class Varied(NamedTuple):
    """A parameter of one model."""

    name: str
    value: float | None  # in that model; unknown for a function
    apply: Callable[[Model, float], Model]  # to that model, or to one that another has varied
    allowed: Range = AMOUNT
    unit: float = 1.0

    def size(self, value: float) -> float:
        """Return a typical amount of the parameter, near a value."""
        return value if self.allowed.open_low else max(abs(value), self.unit)


def read(model: Model, parameter: Parameter) -> Varied:
    """Return what a `parameter` argument stands for."""
    if isinstance(parameter, (Reward, Subsidy)):
        return _of_rewards(model.mdp, parameter)
    if callable(parameter):
        return Varied("parameter", None, lambda _, value: parameter(value))
    values = {"discount": model.mdp.discount} | model.learner.parameters
    if model.noise is None:  # which is cosine noise of no width, as in Model(noise=0)
        values["half_width"] = 0.0
    if not isinstance(parameter, str) or parameter not in values:
        raise ValueError(
            f"parameter must be one of {', '.join(map(repr, values))}, a Reward, a Subsidy or a "
            f"function that builds the model; got {parameter!r}"
        )

    def apply(model: Model, value: float) -> Model:
        if parameter == "discount":
            return model.replace(mdp=model.mdp.replace(discount=value))
        noiseless = parameter == "half_width" and model.noise is None
        return model.replace(**{"noise" if noiseless else parameter: value})

    ranges = {"discount": CHANCE, "half_width": NOT_NEGATIVE}
    for part in (model.valuation, model.choice, model.noise):
        ranges |= part._ranges if part else {}
    allowed, value = ranges[parameter], values[parameter]
    unit = 1.0 if allowed == CHANCE else abs(value) or _unit(model.mdp)
    return Varied(parameter, value, apply, allowed, unit)


def pair(model: Model, first: Parameter, second: Parameter) -> Callable[[float, float], Model]:
    """Return the function that builds a model from the values of two parameters."""
    one, other = read(model, first), read(model, second)
    if {one.name, other.name} <= model.learner.parameters.keys():  # twice as fast in one go
        return lambda x, y: Model(model.mdp, model.learner.replace(**{one.name: x, other.name: y}))
    return lambda x, y: other.apply(one.apply(model, x), y)


def _unit(mdp: MDP) -> float:
    return float(np.abs(mdp.reward_range).max()) or 1.0


def _of_rewards(mdp: MDP, parameter: Reward | Subsidy) -> Varied:
    if isinstance(parameter, Subsidy):
        chosen, start = _outcomes(mdp, parameter.pairs), 0.0
    else:
        chosen = _outcomes(mdp, [(parameter.state, parameter.action)])
        if parameter.next_state is not None:
            chosen &= mdp.next_state == labels.place(
                "next_state", parameter.next_state, mdp.state_labels
            )
            if not chosen.any():
                raise ValueError(f"the model has no outcome for the {parameter}")
        rewards = mdp.reward[chosen]
        start = float(
            rewards[0] + np.average(rewards - rewards[0], weights=mdp.probability[chosen])
        )

    def apply(model: Model, value: float) -> Model:
        rewards = model.mdp.reward + (value - start) * chosen
        return model.replace(mdp=model.mdp.replace(rewards=rewards))

    return Varied(str(parameter), start, apply, AMOUNT, _unit(mdp))


def _outcomes(mdp: MDP, pairs: Iterable[tuple[Label, Label]]) -> Booleans:
    """Return which outcomes belong to these pairs."""
    states, actions = zip(*pairs, strict=True)
    rows = labels.places("state", states, mdp.state_labels)
    columns = labels.places("action", actions, mdp.action_labels, "actions")
    if not (offered := mdp.available[rows, columns]).all():
        first = offered.argmin()
        raise ValueError(f"action {actions[first]!r} is not available in state {states[first]!r}")
    chosen = np.zeros(mdp.available.shape, bool)
    chosen[rows, columns] = True
    return np.repeat(chosen.ravel(), np.diff(mdp.offsets))

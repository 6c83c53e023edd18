"""Choice rules: how the learner picks an action from the values that it perceives."""

from __future__ import annotations

import math
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from ptql._kernels.model import step_parts
from ptql._mdp.outcome_table import MOST_ACTIONS
from ptql._model.noise import CosineNoise, Noise, as_noise
from ptql._model.parts import AMOUNT, CHANCE, NOT_NEGATIVE, Number, Part, Range
from ptql._util import checks, seeds
from ptql._util.types import Floats, Seed


@dataclass(frozen=True, eq=False)
class ChoiceRule(Part):
    """What every choice rule offers.

    Attributes
    ----------
    monotone : bool
        Whether the chosen value rises with every value on offer, as the theorems need.
    """

    monotone: ClassVar[bool]
    _remembers: ClassVar[bool] = False  # the action last taken in each state


@dataclass(frozen=True, eq=False)
class EpsilonGreedy(ChoiceRule):
    """Take the action that looks best, or with chance `epsilon` one of the others.

    Parameters
    ----------
    epsilon : float
        The chance of another action than the one that looks best, in [0, 1].
    """

    epsilon: Number

    monotone = True
    _kind = "epsilon_greedy"
    _ranges: ClassVar[dict[str, Range]] = {"epsilon": CHANCE}

    def probabilities(self, values: ArrayLike) -> Floats:
        """Return each action's chance, given perceived `values` of shape (..., actions).

        Examples
        --------
        >>> EpsilonGreedy(0.5).probabilities([1, 3, 2, -math.inf]).tolist()
        [0.25, 0.5, 0.25, 0.0]
        """
        (epsilon,), table = self._numbers("probabilities"), _rows(values)
        available, wins = table > -math.inf, _shares(table == table.max(axis=-1, keepdims=True))
        others = available.sum(axis=-1, keepdims=True) - 1
        mixed = (1 - epsilon) * wins + epsilon * (available - wins) / np.maximum(others, 1)
        return np.asarray(np.where(others > 0, mixed, wins))


@dataclass(frozen=True, eq=False)
class Softmax(ChoiceRule):
    """Take an action with a chance proportional to exp(inverse_temperature × its perceived value).

    Parameters
    ----------
    inverse_temperature : float
        How sharply the choice follows the values, at least 0.
    stickiness : float
        Added to the exponent of the action that was last taken in the same state.
    lapse : float
        The chance of a uniform choice instead, in [0, 1].
    """

    inverse_temperature: Number
    _: KW_ONLY
    stickiness: Number = 0.0
    lapse: Number = 0.0

    monotone = False
    _remembers = True
    _kind = "softmax"
    _ranges: ClassVar[dict[str, Range]] = {
        "inverse_temperature": NOT_NEGATIVE,
        "stickiness": AMOUNT,
        "lapse": CHANCE,
    }

    def probabilities(self, values: ArrayLike, last: ArrayLike = -1) -> Floats:
        """Return each action's chance, given perceived `values` of shape (..., actions).

        `last`, of shape (...), is the action that was last taken in each state, or -1 for none.

        Examples
        --------
        >>> Softmax(math.log(3)).probabilities([0, 1]).round(6).tolist()
        [0.25, 0.75]
        """
        (sharpness, stickiness, lapse), table = self._numbers("probabilities"), _rows(values)
        available, actions = table > -math.inf, np.arange(table.shape[-1])
        previous = checks.numeric("last", last)
        checks.every("last", previous, np.isin(previous, [-1, *actions]), "an action, or -1")
        gaps = np.where(available, table - table.max(axis=-1, keepdims=True), 0)
        logits = sharpness * gaps + stickiness * (previous[..., None] == actions)
        logits = np.where(available, logits, -math.inf)
        weights = np.exp(logits - logits.max(axis=-1, keepdims=True))
        return np.asarray((1 - lapse) * _shares(weights) + lapse * _shares(available))


def _shares(weights: Any) -> Any:
    return weights / weights.sum(axis=-1, keepdims=True)


def _rows(values: ArrayLike) -> Floats:
    table = _shaped(values)
    checks.every("values", table, table < math.inf, "finite or -inf")
    if not (offered := (table > -math.inf).any(axis=-1)).all():
        raise ValueError(f"row {offered.argmin()} of values has no available action: all are -inf")
    return table


def _shaped(values: ArrayLike) -> Floats:
    table = checks.floats("values", values)
    if table.ndim == 0 or not 1 <= table.shape[-1] <= MOST_ACTIONS:
        raise ValueError(
            f"values must have shape (..., actions), with 1 to {MOST_ACTIONS:,} actions; "
            f"got {table.shape}"
        )
    return table


def epsilon_greedy(
    values: ArrayLike, epsilon: float, *, noise: Noise | float | None = None, seed: Seed = None
) -> Any:
    """Choose one action in each row of `values`, as the learner does.

    The argmax of the values less fresh noise is taken with probability 1 - epsilon, and each
    other available action equally often. Exact ties are broken uniformly.

    Parameters
    ----------
    values : array_like of shape (..., actions)
        With -inf at unavailable actions.
    epsilon : float
        In [0, 1].
    noise : optional
        As in `Learner`.
    seed : optional
        Anything that `numpy.random.default_rng` takes.

    Returns
    -------
    ndarray of int, of shape (...)
        A single integer for a single row.

    Examples
    --------
    >>> epsilon_greedy([[1, 3, 2], [5, 4, -math.inf]], 0).tolist()
    [1, 0]
    """
    table = _shaped(values)
    epsilon, law = checks.real("epsilon", epsilon, 0, 1), as_noise(noise) or CosineNoise(0)
    chosen = np.empty(table.shape[:-1], np.int64)
    rows, key = table.reshape(-1, table.shape[-1]), seeds.halves(seeds.resolve(seed))
    step_parts.epsilon_greedy(*key, rows, epsilon, law._law, law._size, chosen.ravel())
    if chosen.min(initial=0) < 0:
        _rows(table)
    return chosen[()]

"""What a model holds and expects at each decision."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from ptql._util.results import Result, Tidy
from ptql._util.types import Floats
from ptql.fitting._choices import Choices
from ptql.fitting._models import ChoiceModel


@dataclass(frozen=True, eq=False, repr=False)
class Trials(Result):
    """Regressors, with a row for each decision of `choices`. `choices.row` gives its input row.

    All but `chances` are None for a `Custom` model.

    Attributes
    ----------
    chances, values : ndarray of shape (decisions, actions)
        When the choice was made. An action that was not on offer has the value NaN.
    prediction_error : ndarray of shape (decisions,)
        The target less the value; under utility Q-learning, before the utility is applied.
        NaN where nothing was learned.
    utility : ndarray of shape (decisions,)
        What the valuation returned in the update.
    change : ndarray of shape (decisions,)
        How far the chosen value then moved.
    """

    choices: Choices
    chances: Floats
    values: Floats | None = None
    prediction_error: Floats | None = None
    utility: Floats | None = None
    change: Floats | None = None

    @property
    def chance(self) -> Floats:
        """The chance of the action that was taken."""
        return self.chances[np.arange(len(self.choices)), self.choices.action]

    @property
    def value(self) -> Floats | None:
        """The value of the action that was taken."""
        rows = np.arange(len(self.choices))
        return None if self.values is None else self.values[rows, self.choices.action]

    def _tidy(self) -> Tidy:
        base = self.choices._tidy()
        names = ("chance", "value", "prediction_error", "utility", "change")
        own = {name: column for name in names if (column := getattr(self, name)) is not None}
        for name, both in (("chance", self.chances), ("value", self.values)):
            if both is not None:
                own |= {f"{name}_of_{a}": both[:, i] for i, a in enumerate(self.choices.actions)}
        return Tidy(base.axes, base.values | own)

    def __repr__(self) -> str:
        mean = self.chance[self.choices.scored].mean()
        return f"Trials({len(self.choices):,} decisions, mean chance of the choice {mean:.3f})"


def trace(family: ChoiceModel, choices: Choices, points: list[Floats]) -> Trials:
    """Return the mean over these points, each of shape (subjects, parameters, LANES)."""
    likelihood, subjects = family._bind(choices), np.arange(len(choices.subjects))
    total: dict[str, Floats] = {}
    for each in points:
        for name, column in likelihood.trace(subjects, each).items():
            total[name] = total.get(name, 0) + column / len(points)
    if "values" in total:
        total["values"][~choices.available] = math.nan
    return Trials(choices, **total)

"""What every model that can be fitted offers, and its likelihood."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from ptql._kernels.fitting.likelihood import LANES
from ptql._mdp import labels
from ptql._util import checks
from ptql._util.types import Floats, Integers
from ptql.fitting._choices import Choices


class Likelihood(Protocol):
    """A model bound to choices. `points` has shape (subjects, parameters, LANES)."""

    def values(self, subjects: Integers, points: Floats) -> Floats:
        """Return the log-likelihoods, of shape (rows, LANES); -inf where the values overflow."""

    def gradients(self, subjects: Integers, points: Floats) -> tuple[Floats, Floats]:
        """Return the log-likelihoods and their gradients."""

    def trace(self, subjects: Integers, points: Floats) -> dict[str, Floats]:
        """Return "chances" and the like for every decision, as means over the lanes."""


class ChoiceModel:
    """A `Family` or a `Custom` model.

    Attributes
    ----------
    ranges : dict
        The (low, high) of each free parameter, by name.
    name : str
    """

    ranges: dict[str, tuple[float, float]]
    name: str
    _smooth = True  # whether the gradient leads anywhere

    def _bind(self, choices: Choices) -> Likelihood:
        raise NotImplementedError

    def _check(self, choices: Choices) -> None:
        """Refuse choices on which the model would mislead."""

    @property
    def _bounds(self) -> Floats:
        """The lows and the highs."""
        return np.array(list(self.ranges.values())).reshape(-1, 2).T.copy()

    def _table(self, parameters: Mapping[str, Any], subjects: Any) -> Floats:
        """Return checked parameters in the shape (subjects, parameters)."""
        if set(parameters) != set(self.ranges):
            raise TypeError(
                f"{self.name} has the parameters {', '.join(self.ranges) or 'none'}; "
                f"got {', '.join(parameters) or 'none'}"
            )
        table = np.empty((len(subjects), len(self.ranges)))
        for column, (name, (low, high)) in zip(table.T, self.ranges.items(), strict=True):
            given = checks.floats(name, labels.align(name, parameters[name], subjects))
            column[:] = (
                checks.shaped(name, given, column.shape, "(subjects,)") if given.ndim else given
            )
            inside, allowed = (column >= low) & (column <= high), f"in [{low:g}, {high:g}]"
            checks.every(name, column, inside, allowed, lambda i: f"subject {subjects[i]!r}")
        return table

    def __repr__(self) -> str:
        ranges = (f"{name} in [{low:g}, {high:g}]" for name, (low, high) in self.ranges.items())
        return f"{type(self).__name__}({self.name}: {', '.join(ranges)})"


def check_model(family: object) -> None:
    """Refuse anything but a model."""
    if not isinstance(family, ChoiceModel):
        hint = "; call it, as in pvl_delta()" * callable(family)
        raise TypeError(f"family must be a Family or a Custom model, got {family!r}{hint}")


def check_pair(family: ChoiceModel, choices: object) -> None:
    """Refuse anything but a model and choices that it can score."""
    check_model(family)
    if not isinstance(choices, Choices):
        raise TypeError(
            f"choices must be a Choices, got {type(choices).__name__}; see Choices.from_table"
        )
    family._check(choices)


def in_lanes(table: Floats) -> Floats:
    """Return each row of parameters in every lane."""
    return np.repeat(table[:, :, None], LANES, axis=2)


def log_likelihood(family: ChoiceModel, choices: Choices, /, **parameters: ArrayLike) -> Floats:
    """Return the natural logarithm of the chance of each subject's choices.

    Parameters
    ----------
    family : Family or Custom
    choices : Choices
    **parameters
        Each a number, or one for each subject.
    """
    check_pair(family, choices)
    points = in_lanes(family._table(parameters, choices.subjects))
    return family._bind(choices).values(np.arange(len(points)), points)[:, 0].copy()

"""Samples in the form that the kernels read: one sample, or one a row."""

import math
from enum import IntEnum
from typing import Any

import numpy as np

from ptql._kernels.risk import measures
from ptql._util import checks, frames
from ptql._util.types import Floats

NAN_POLICIES = ("raise", "omit")


class Kind(IntEnum):
    """The kernels, in the order of csrc/risk/rows.h."""

    VAR = 0
    CVAR = 1
    EVAR = 2
    ENTROPIC = 3
    MEAN_PLUS_DEVIATION = 4
    DEVIATION = 5


def bad_side(losses: object, rewards: object) -> tuple[str, object, float]:
    """Return the keyword that was given, its value, and the sign that turns it into losses."""
    if (losses is None) is (rewards is None):
        raise TypeError("give exactly one of losses= (high is bad) and rewards= (low is bad)")
    return ("losses", losses, 1.0) if rewards is None else ("rewards", rewards, -1.0)


class Samples:
    """Values and weights of checked shapes. Their entries are checked on demand.

    The kernels notice bad entries in passing, which saves a small call most of its time.
    """

    __slots__ = ("axis", "name", "omit_nan", "values", "weights")

    def __init__(
        self, name: str, data: object, weights: object, axis: int, nan_policy: str
    ) -> None:
        self.name = name
        self.omit_nan = checks.choice("nan_policy", nan_policy, NAN_POLICIES) == "omit"
        self.values = values = _strided_floats(name, data)
        if not values.ndim:
            raise ValueError(f"{name} must be an array or a distribution, got the number {values}")
        if type(axis) is not int or axis:
            axis = checks.integer("axis", axis, -values.ndim, values.ndim - 1) % values.ndim
        self.axis = axis
        count = values.shape[axis]
        if not count:
            raise ValueError(f"{name} is empty along axis {axis}: its shape is {values.shape}")
        weights = frames.in_order_of(data, "weights", weights, axis)
        self.weights = None if weights is None else _strided_floats("weights", weights)
        if self.weights is not None and self.weights.shape not in ((count,), values.shape):
            raise ValueError(
                f"weights must have one entry for each of the {count:,} {name} along axis {axis}, "
                f"or their whole shape {values.shape}; got shape {self.weights.shape}"
            )

    def measure(self, kind: Kind, parameter: float, sign: float) -> float | Any:
        """Return a kernel's measure of each sample."""
        values, weights, out = self.values, self.weights, None
        if values.ndim > 1:
            values, weights = self.rows()
            out = np.empty(len(values))
            if not len(out):
                return self.shaped(out)
        last, _ = measures.measure(kind, parameter, sign, self.omit_nan, values, weights, out)
        if math.isnan(last):
            self.check()
        return last if out is None else self.shaped(out)

    def rows(self) -> tuple[Floats, Floats | None]:
        """Return the values with one sample a row, and the weights likewise unless shared."""
        values, weights = self._as_rows(self.values), self.weights
        return values, weights if weights is None or weights.ndim == 1 else self._as_rows(weights)

    def shaped(self, results: Floats) -> float | Any:
        """Return one result a row in the shape of the batch, or a float if there is none."""
        shape = self.values.shape[: self.axis] + self.values.shape[self.axis + 1 :]
        return results.reshape(shape) if shape else float(results[0])

    def check(self) -> None:
        """Raise at the first entry or sample that no measure takes."""
        name, values = self.name, self.values
        counted = ~np.isnan(values)
        if not self.omit_nan:
            checks.every(name, values, counted, 'numbers, unless nan_policy="omit"')
        checks.every(name, values, ~np.isinf(values), "finite")
        counted = np.moveaxis(counted, self.axis, -1)
        if (weights := self.weights) is not None:
            is_valid = (weights >= 0) & (weights < math.inf)
            checks.every("weights", weights, is_valid, "finite and at least 0")
            counted &= (weights if weights.ndim == 1 else np.moveaxis(weights, self.axis, -1)) > 0
        if not (filled := counted.any(axis=-1)).all():
            where = f" in the sample at {np.argwhere(~filled)[0].tolist()}" if filled.ndim else ""
            needed = "a number" if weights is None else "a number with weights above 0"
            raise ValueError(f"{name} must hold {needed}, got none{where}")

    def _as_rows(self, array: Floats) -> Floats:
        return np.moveaxis(array, self.axis, -1).reshape(-1, array.shape[self.axis])


def _strided_floats(name: str, value: object) -> Floats:
    """Return `value` as float64 in any memory order, without a copy if possible."""
    return checks.numeric(name, value).astype(np.float64, copy=False)

"""Perception noise, and the epsilon-greedy choice among values seen through it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ptql._kernels.model import step_parts
from ptql._mdp.outcome_table import MOST_ACTIONS
from ptql._util import checks, seeds
from ptql._util.types import Floats, Seed


@dataclass(frozen=True)
class CosineNoise:
    """Noise with the density (1 + cos(pi y / c)) / (2 c) on [-c, c].

    Parameters
    ----------
    half_width : float
        c, at least 0. Zero means no noise.

    Examples
    --------
    >>> noise = CosineNoise(half_width=0.01)
    >>> bool(abs(noise.sample(1000, seed=0)).max() < 0.01), noise.cdf(0.0)
    (True, 0.5)
    """

    half_width: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "half_width", checks.real("half_width", self.half_width, 0, 1e100))

    @property
    def variance(self) -> float:
        """c² (1/3 - 2/π²)."""
        return self.half_width**2 * (1 / 3 - 2 / math.pi**2)

    def sample(self, size: int | Sequence[int], *, seed: Seed = None) -> Floats:
        """Return independent draws in an array of shape `size`, from the learner's own sampler."""
        sides: Any = size if isinstance(size, (tuple, list)) else [size]
        shape = [checks.integer("size", side) for side in sides]
        checks.fits(8 * math.prod(shape), f"a sample of size {size}")
        out = np.empty(shape)
        step_parts.noise(*seeds.halves(seeds.resolve(seed)), self.half_width, out.ravel())
        return out

    def pdf(self, y: ArrayLike) -> float | Floats:
        """Return the density at `y`."""
        if not self.half_width:
            raise ValueError("noise of half_width 0 has no density")
        return _plain((1 + np.cos(np.pi * self._scaled(y))) / (2 * self.half_width))

    def cdf(self, y: ArrayLike) -> float | Floats:
        """Return the chance of a draw at or below `y`."""
        if not self.half_width:
            return _plain(np.heaviside(checks.floats("y", y), 1.0))
        scaled = self._scaled(y)
        return _plain(np.clip((1 + scaled + np.sin(np.pi * scaled) / np.pi) / 2, 0, 1))

    def _scaled(self, y: ArrayLike) -> Floats:
        return np.clip(checks.floats("y", y), -self.half_width, self.half_width) / self.half_width


def _plain(values: Floats) -> float | Floats:
    return values if values.ndim else float(values)


def half_width_of(noise: object) -> float:
    """Return c for a `noise` argument, which is a `CosineNoise` or None."""
    return 0.0 if noise is None else checks.instance("noise", noise, CosineNoise).half_width


def epsilon_greedy(
    values: ArrayLike, epsilon: float, *, noise: CosineNoise | None = None, seed: Seed = None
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
    noise : CosineNoise, optional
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
    table = checks.floats("values", values)
    epsilon, half_width = checks.real("epsilon", epsilon, 0, 1), half_width_of(noise)
    if table.ndim == 0 or not 1 <= table.shape[-1] <= MOST_ACTIONS:
        raise ValueError(
            f"values must have shape (..., actions), with 1 to {MOST_ACTIONS:,} actions; "
            f"got {table.shape}"
        )
    chosen = np.empty(table.shape[:-1], np.int64)
    rows, key = table.reshape(-1, table.shape[-1]), seeds.halves(seeds.resolve(seed))
    step_parts.epsilon_greedy(*key, rows, epsilon, half_width, chosen.ravel())
    if chosen.min(initial=0) < 0:
        checks.every("values", table, table < math.inf, "finite or -inf")
        raise ValueError(f"row {chosen.argmin()} of values has no available action: all are -inf")
    return chosen[()]

"""Noise laws: how the learner misperceives each value on offer."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from ptql._kernels.model import step_parts
from ptql._model.parts import NOT_NEGATIVE, Number, Part, Range, refuse_overrides
from ptql._util import checks, seeds
from ptql._util.types import Floats, Seed


@dataclass(frozen=True, eq=False)
class Noise(Part):
    """What every noise law offers. A law has one parameter, its size, and 0 means no noise."""

    _unit_variance: ClassVar[float]  # at size 1

    @property
    def reach(self) -> float:
        """The size that no draw passes."""
        return step_parts.noise_reach(self._law, self._size)

    @property
    def variance(self) -> float:
        """The variance of a draw."""
        return self._size**2 * self._unit_variance

    def sample(self, size: int | Sequence[int], *, seed: Seed = None) -> Floats:
        """Return independent draws in an array of shape `size`, from the learner's own sampler."""
        sides: Any = size if isinstance(size, (tuple, list)) else [size]
        shape = [checks.integer("size", side) for side in sides]
        checks.fits(8 * math.prod(shape), f"a sample of size {size}")
        out = np.empty(shape)
        step_parts.noise(*seeds.halves(seeds.resolve(seed)), self._law, self._size, out.ravel())
        return out

    def pdf(self, y: ArrayLike) -> float | Floats:
        """Return the density at `y`."""
        if not self._size:
            raise ValueError(f"{self} has no density")
        return _plain(self._standard(y, cumulative=False) / self.reach)

    def cdf(self, y: ArrayLike) -> float | Floats:
        """Return the chance of a draw at or below `y`."""
        if not self._size:
            return _plain(np.heaviside(checks.floats("y", y), 1.0))
        return _plain(self._standard(y, cumulative=True))

    @property
    def _law(self) -> int:
        return step_parts.noise_law(self._kind)

    @property
    def _size(self) -> float:
        return self._numbers("a single noise law")[0]

    def _standard(self, y: ArrayLike, cumulative: bool) -> Floats:
        with np.errstate(over="ignore"):
            points = np.asarray(checks.floats("y", y) / self.reach)
        step_parts.standard_law(self._law, cumulative, points.reshape(-1))
        return points


def _plain(values: Floats) -> float | Floats:
    return values if values.ndim else float(values)


@dataclass(frozen=True, eq=False)
class CosineNoise(Noise):
    """Noise with the density (1 + cos(pi y / c)) / (2 c) on [-c, c].

    Parameters
    ----------
    half_width : float
        c, at least 0.

    Examples
    --------
    >>> noise = CosineNoise(half_width=0.01)
    >>> bool(abs(noise.sample(1000, seed=0)).max() < 0.01), noise.cdf(0.0)
    (True, 0.5)
    """

    half_width: Number

    _kind = "cosine"
    _ranges: ClassVar[dict[str, Range]] = {"half_width": NOT_NEGATIVE}
    _unit_variance = 1 / 3 - 2 / math.pi**2


@dataclass(frozen=True, eq=False)
class UniformNoise(Noise):
    """Noise that is uniform on [-c, c].

    Parameters
    ----------
    half_width : float
        c, at least 0.
    """

    half_width: Number

    _kind = "uniform"
    _ranges: ClassVar[dict[str, Range]] = {"half_width": NOT_NEGATIVE}
    _unit_variance = 1 / 3


@dataclass(frozen=True, eq=False)
class NormalNoise(Noise):
    """Normal noise with mean 0. No draw passes 8 standard deviations, as 1e-15 of them would.

    Parameters
    ----------
    std : float
        The standard deviation, at least 0.
    """

    std: Number

    _kind = "normal"
    _ranges: ClassVar[dict[str, Range]] = {"std": NOT_NEGATIVE}
    _unit_variance = 1.0


def as_noise(noise: object) -> Noise | None:
    """Return the law that a `noise` argument stands for."""
    if noise is None:
        return None
    if isinstance(noise, Noise) and noise._ranges:
        refuse_overrides(noise)
        return noise
    try:
        return CosineNoise(noise)
    except TypeError:
        raise TypeError(
            f"noise must be a law such as CosineNoise, a half-width or None; got {noise!r}"
        ) from None


def half_width_of(noise: object) -> float:
    """Return c for a `noise` argument, which is a `CosineNoise` or None."""
    return 0.0 if noise is None else checks.instance("noise", noise, CosineNoise).half_width

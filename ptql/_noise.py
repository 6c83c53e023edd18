"""Perception noise."""

from __future__ import annotations

from dataclasses import dataclass

from ptql import _checks


@dataclass(frozen=True)
class CosineNoise:
    """Noise with the density (1 + cos(pi y / c)) / (2 c) on [-c, c].

    Parameters
    ----------
    half_width : float
        c, at least 0. Zero means no noise.
    """

    half_width: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "half_width", _checks.real("half_width", self.half_width, 0))

"""Step sizes. Each is a function of a count n = 1, 2, ...

On the "global" clock n counts every update; on the "pair" clock, those of the pair being updated.
"""

from __future__ import annotations

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, ClassVar, overload

import numpy as np
from numpy.typing import ArrayLike

from ptql._kernels.model import step_parts
from ptql._util import checks
from ptql._util.types import Floats

__all__ = ["DEFAULT", "Constant", "Harmonic", "Polynomial", "Schedule"]

_CLOCKS = ("global", "pair")


@dataclass(frozen=True, eq=False)
class _Schedule:
    @overload
    def __call__(self, n: int) -> float: ...
    @overload
    def __call__(self, n: ArrayLike) -> Floats: ...
    def __call__(self, n: ArrayLike) -> float | Floats:
        """Return the step size of the n-th update, as the kernel computes it."""
        counts = checks.floats("n", n)
        whole = (counts >= 1) & (counts <= 2**50) & (counts == np.floor(counts))
        checks.every("n", counts, whole, "a whole number from 1 to 2**50")
        out = np.empty(counts.shape)
        self._native.evaluate(counts.ravel(), out.ravel())
        return out if out.ndim else float(out)

    @property
    def _native(self) -> step_parts.StepSizes:
        raise NotImplementedError

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(getattr(self, field.name) for field in fields(self))


@dataclass(frozen=True)
class Harmonic(_Schedule):
    """1 / ceil(n / block). The defaults are the paper's schedule, which stalls on large models.

    Parameters
    ----------
    block : int
    clock : {"global", "pair"}

    Examples
    --------
    >>> Harmonic()([1, 100, 101]).tolist()
    [1.0, 1.0, 0.5]
    """

    block: int = 100
    clock: str = "global"

    def __post_init__(self) -> None:
        object.__setattr__(self, "block", checks.integer("block", self.block, 1, 10**12))
        checks.choice("clock", self.clock, _CLOCKS)

    @cached_property
    def _native(self) -> step_parts.StepSizes:
        return step_parts.StepSizes("harmonic", self.block, by_pair=self.clock == "pair")


@dataclass(frozen=True)
class Polynomial(_Schedule):
    """(n + offset) ** -power.

    Parameters
    ----------
    power : float
        In (0, 1]. The convergence theory needs more than 0.5.
    offset : float
        At least 0. With 0 the first step has size 1, which erases the start.
    clock : {"pair", "global"}
    """

    power: float = 0.6
    offset: float = 10.0
    clock: str = "pair"

    def __post_init__(self) -> None:
        object.__setattr__(self, "power", checks.real("power", self.power, 0, 1, open_low=True))
        object.__setattr__(self, "offset", checks.real("offset", self.offset, 0, 1e15))
        checks.choice("clock", self.clock, _CLOCKS)

    @cached_property
    def _native(self) -> step_parts.StepSizes:
        return step_parts.StepSizes("polynomial", self.power, self.offset, self.clock == "pair")


@dataclass(frozen=True)
class Constant(_Schedule):
    """A fixed step size, with which Q keeps moving about an equilibrium.

    Parameters
    ----------
    rate : float
        In (0, 1].
    """

    rate: float
    clock: ClassVar[str] = "global"

    def __post_init__(self) -> None:
        object.__setattr__(self, "rate", checks.real("rate", self.rate, 0, 1, open_low=True))

    @cached_property
    def _native(self) -> step_parts.StepSizes:
        return step_parts.StepSizes("constant", self.rate)


Schedule = Harmonic | Polynomial | Constant

DEFAULT = Polynomial()
"""What the learners use when no step size is given."""


def as_schedule(step_size: object) -> Schedule:
    """Return the schedule that a `step_size` argument stands for."""
    if step_size is None:
        return DEFAULT
    if isinstance(step_size, Schedule):
        return step_size
    try:
        return Constant(checks.real("step_size", step_size, 0, 1, open_low=True))
    except TypeError:
        raise TypeError(
            f"step_size must be a number or come from ptql.schedules, got {step_size!r}"
        ) from None

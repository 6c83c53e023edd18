"""Step sizes. Each is a function of a count n = 1, 2, ...

On the "global" clock n counts every update; on the "pair" clock, those of the pair being updated.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar, overload

import numpy as np
from numpy.typing import ArrayLike

from ptql._kernels.model import step_parts
from ptql._model.parts import Number, Part, Range, refuse_overrides
from ptql._util import checks
from ptql._util.types import Floats

__all__ = ["DEFAULT", "Constant", "Harmonic", "Polynomial", "Schedule"]

_CLOCKS = ("global", "pair")
_FRACTION = Range(0, 1, open_low=True)


@dataclass(frozen=True, eq=False)
class _Schedule(Part):
    if TYPE_CHECKING:

        @property
        def clock(self) -> str: ...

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

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.choice("clock", self.clock, _CLOCKS)

    @cached_property
    def _native(self) -> step_parts.StepSizes:
        numbers = self._numbers("a single schedule")
        return step_parts.StepSizes(self._kind, *numbers, by_pair=self.clock == "pair")


@dataclass(frozen=True, eq=False)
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

    block: Number = 100
    clock: str = "global"

    _kind = "harmonic"
    _ranges: ClassVar[dict[str, Range]] = {"block": Range(1, 1e12, whole=True)}


@dataclass(frozen=True, eq=False)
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

    power: Number = 0.6
    offset: Number = 10.0
    clock: str = "pair"

    _kind = "polynomial"
    _ranges: ClassVar[dict[str, Range]] = {"power": _FRACTION, "offset": Range(0, 1e15)}


@dataclass(frozen=True, eq=False)
class Constant(_Schedule):
    """A fixed step size, with which Q keeps moving about an equilibrium.

    Parameters
    ----------
    rate : float
        In (0, 1].
    """

    rate: Number
    clock: ClassVar[str] = "global"

    _kind = "constant"
    _ranges: ClassVar[dict[str, Range]] = {"rate": _FRACTION}


Schedule = Harmonic | Polynomial | Constant

DEFAULT = Polynomial()
"""What the learners use when no step size is given."""


def as_schedule(step_size: object) -> Schedule:
    """Return the schedule that a `step_size` argument stands for."""
    if step_size is None:
        return DEFAULT
    if isinstance(step_size, Schedule):
        refuse_overrides(step_size)
        return step_size
    try:
        return Constant(_FRACTION.check("step_size", step_size))
    except TypeError:
        raise TypeError(
            f"step_size must be a number or come from ptql.schedules, got {step_size!r}"
        ) from None

"""Valuations: the increasing curve u through which the learner feels an amount."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, overload

import numpy as np
from numpy.typing import ArrayLike

from ptql._kernels.model import curves
from ptql._model import tabulate
from ptql._model.parts import AMOUNT, POSITIVE, Number, Part, Range, refuse_overrides
from ptql._util import checks
from ptql._util.types import Floats

if TYPE_CHECKING:
    from scipy import LowLevelCallable

__all__ = [
    "Compiled",
    "Exponential",
    "Identity",
    "Logistic",
    "Table",
    "TverskyKahneman",
    "Valuation",
]

_BETWEEN_SIGNALS = 2**20  # values, after which Ctrl-C is answered


@dataclass(frozen=True, eq=False)
class Valuation(Part):
    """What every valuation offers. For a curve of your own, see `Table` and `Compiled`."""

    _slopes_known: ClassVar[bool] = True  # whether `slope_bounds` says more than u' >= 0
    _piecewise: ClassVar[bool] = False  # whether it has too many breakpoints to treat one by one

    @overload
    def __call__(self, x: float) -> float: ...
    @overload
    def __call__(self, x: ArrayLike) -> Floats: ...
    def __call__(self, x: ArrayLike) -> float | Floats:
        """Return u(x), element by element."""
        return _apply(self._native.values, x)

    @overload
    def derivative(self, x: float) -> float: ...
    @overload
    def derivative(self, x: ArrayLike) -> Floats: ...
    def derivative(self, x: ArrayLike) -> float | Floats:
        """Return u'(x), element by element; from the right at a kink."""
        return _apply(self._native.slopes, x)

    def slope_bounds(self, low: ArrayLike, high: ArrayLike) -> tuple[Floats, Floats]:
        """Return the least and the greatest u' on each interval [low, high]."""
        low, high = np.broadcast_arrays(checks.floats("low", low), checks.floats("high", high))
        checks.every("low", low, low <= high, "at most high")
        least, most = np.empty(low.shape), np.empty(low.shape)
        self._native.slope_ranges(low.ravel(), high.ravel(), least.ravel(), most.ravel())
        return least, most

    @property
    def limits(self) -> tuple[float, float]:
        """Bounds on u over the whole line; infinite where there is none or none is known."""
        return -math.inf, math.inf

    @property
    def domain(self) -> tuple[float, float]:
        """The interval on which u is defined."""
        return -math.inf, math.inf

    @property
    def breakpoints(self) -> Floats:
        """The sorted points at which u or one of its derivatives is not smooth."""
        return np.empty(0)

    @property
    def kink(self) -> float | None:
        """The point at which u' jumps or has no bound, if there is one."""
        return None

    @property
    def cancellation(self) -> float:
        """The size of any terms that cancel in computing u, whose rounding error it inherits."""
        return 0.0

    def one_sided_slopes(self, x: Floats, rounding: Floats) -> tuple[Floats, Floats]:
        """Return u' from the left and from the right. Within `rounding` of a kink, x is on it."""
        slopes = self.derivative(x)
        return slopes, slopes

    @property
    def _steepest(self) -> float | None:
        """The point from which u' falls on both sides, if one is known."""
        return None

    def _curved_part(self, low: float, high: float) -> tuple[float, float]:
        """Return the part of an interval beyond which u is a straight line, to rounding."""
        return low, high

    def _landmarks(self, slope: float) -> Floats:
        """Return any points that a grid could miss, and near which u' can cross `slope`."""
        return np.empty(0)

    def _rises_strictly(self, low: float, high: float) -> bool:
        return True

    @cached_property
    def _native(self) -> curves.Curve:
        _require_kernel(self)
        return curves.formula(self._kind, np.array(self._numbers("a single curve")))

    def _for_kernel(self) -> Any:
        return super()._for_kernel() if self._ranges else [self._native]


def _require_kernel(valuation: Valuation) -> None:
    if not hasattr(valuation, "_kind"):
        raise TypeError(
            f"{type(valuation).__name__} has no compiled form; wrap a Python function with "
            "ptql.valuations.Table.from_function(function, low, high)"
        )


def _apply(kernel: Callable[[Floats, Floats], None], x: ArrayLike) -> float | Floats:
    array = checks.floats("x", x)
    out = np.empty(array.shape)
    for first in range(0, array.size, _BETWEEN_SIGNALS):
        part = slice(first, first + _BETWEEN_SIGNALS)
        kernel(array.ravel()[part], out.ravel()[part])
    return out if out.ndim else float(out)


@dataclass(frozen=True, eq=False)
class Identity(Valuation):
    """u(x) = x: the rational learner."""

    _kind = "identity"

    def _curved_part(self, low: float, high: float) -> tuple[float, float]:
        return 0.0, 0.0


@dataclass(frozen=True, eq=False)
class Logistic(Valuation):
    """The S-curve u(x) = floor + height / (1 + exp(-steepness (x - midpoint))).

    Parameters
    ----------
    height : float
        How far u rises in all, above zero.
    steepness : float
        Above zero; the steepest slope is ``height * steepness / 4``.
    midpoint : float
        The reference point: u is convex below it and concave above.
    floor : float
        The limit far below. ``-Logistic(height, steepness, midpoint)(0)`` makes u(0) exactly 0.

    Examples
    --------
    >>> Logistic(height=10, steepness=2, midpoint=5.5)(5.5)
    5.0
    """

    height: Number
    steepness: Number
    midpoint: Number
    floor: Number = 0.0

    _kind = "logistic"
    _ranges: ClassVar[dict[str, Range]] = {
        "height": POSITIVE,
        "steepness": POSITIVE,
        "midpoint": AMOUNT,
        "floor": AMOUNT,
    }

    @property
    def limits(self) -> tuple[float, float]:
        return self.floor, self.floor + self.height

    @property
    def cancellation(self) -> float:
        return abs(float(self.floor))

    @property
    def _steepest(self) -> float:
        return self.midpoint

    def _curved_part(self, low: float, high: float) -> tuple[float, float]:
        first, last = self.midpoint - 80 / self.steepness, self.midpoint + 80 / self.steepness
        return min(max(low, first), last), min(max(high, first), last)


@dataclass(frozen=True, eq=False)
class TverskyKahneman(Valuation):
    """A power of the gain over a reference point, with losses weighing more.

    With d = x - reference, u(x) is ``d ** gain_exponent`` for d >= 0 and
    ``-loss_aversion * (-d) ** loss_exponent`` below. The defaults are Tversky and Kahneman's
    estimates of 1992.

    Parameters
    ----------
    reference : float
        The amount that is neither a gain nor a loss.
    loss_aversion : float
        The weight of a loss beside a gain, above zero.
    gain_exponent, loss_exponent : float
        The power, above zero. Below 1 it makes the slope infinite at the reference point.
    unit : float
        The amount that counts as 1: the curve is ``unit * u(d / unit)``.

    Examples
    --------
    >>> TverskyKahneman()([-1, 0, 1]).tolist()
    [-2.25, 0.0, 1.0]
    """

    reference: Number = 0.0
    loss_aversion: Number = 2.25
    gain_exponent: Number = 0.88
    loss_exponent: Number = 0.88
    unit: Number = 1.0

    _kind = "tversky_kahneman"
    _ranges: ClassVar[dict[str, Range]] = {
        "reference": AMOUNT,
        "loss_aversion": POSITIVE,
        "gain_exponent": POSITIVE,
        "loss_exponent": POSITIVE,
        "unit": Range(1e-100, 1e100),
    }

    @property
    def breakpoints(self) -> Floats:
        return np.array([self.reference])

    @property
    def kink(self) -> float:
        return self.reference

    @property
    def _steepest(self) -> float | None:
        return self.reference if max(self.gain_exponent, self.loss_exponent) <= 1 else None

    def _landmarks(self, slope: float) -> Floats:
        exponents = np.array([self.loss_exponent, self.gain_exponent])
        with np.errstate(all="ignore"):
            gaps = (exponents * [self.loss_aversion, 1] / slope) ** (1 / (1 - exponents))
            gaps = np.minimum(self.unit * gaps, 1e150)
        return np.asarray(self.reference + np.append(0, gaps * [-1, 1]))

    def one_sided_slopes(self, x: Floats, rounding: Floats) -> tuple[Floats, Floats]:
        left = replace(self, gain_exponent=self.loss_exponent).derivative(self.reference)
        limits = self.loss_aversion * left, self.derivative(self.reference)
        on_kink, slopes = np.abs(x - self.reference) <= rounding, self.derivative(x)
        return np.where(on_kink, limits[0], slopes), np.where(on_kink, limits[1], slopes)


@dataclass(frozen=True, eq=False)
class Exponential(Valuation):
    """Exponential utility, u(x) = (1 - exp(-aversion x)) / aversion.

    Parameters
    ----------
    aversion : float
        Above zero u is concave (risk-averse), below zero convex, and at zero the identity.
    """

    aversion: Number

    _kind = "exponential"
    _ranges: ClassVar[dict[str, Range]] = {"aversion": AMOUNT}

    @property
    def limits(self) -> tuple[float, float]:
        return (
            1 / self.aversion if self.aversion < 0 else -math.inf,
            1 / self.aversion if self.aversion > 0 else math.inf,
        )


@dataclass(frozen=True, eq=False, repr=False)
class Table(Valuation):
    """A monotone, continuously differentiable cubic through given points.

    It is the cubic spline, with its slopes cut back wherever it would not be monotone.
    Called outside ``[x[0], x[-1]]`` it is flat. A learner that could look there is refused.

    Parameters
    ----------
    x, y : array_like
        At least two points, with `x` increasing and `y` never decreasing.
    error : float
        The largest distance from the function that the points came from, where one was measured.
    """

    x: Floats
    y: Floats
    error: float = 0.0

    _kind = "table"
    _piecewise = True

    def __post_init__(self) -> None:
        x, y = checks.finite("x", self.x).copy(), checks.finite("y", self.y)
        y = tabulate.rising_points(x, y, 1e-14 * np.abs(y).max(initial=0))
        object.__setattr__(self, "x", checks.frozen(x))
        object.__setattr__(self, "y", checks.frozen(y))
        object.__setattr__(self, "error", checks.real("error", self.error, 0))

    @classmethod
    def from_function(
        cls, function: Callable[[float], float], low: float, high: float, *, tol: float = 1e-8
    ) -> Table:
        """Tabulate any non-decreasing Python function, so that it runs at kernel speed.

        Parameters
        ----------
        function : callable
            Takes one float and returns one.
        low, high : float
            The interval to cover.
        tol : float
            The absolute error to reach. Pieces are halved until three points inside each are
            within half of it; `error` reports the worst of those points.

        Examples
        --------
        >>> table = Table.from_function(math.tanh, -5, 5)
        >>> abs(table(0.3) - math.tanh(0.3)) < 1e-8
        True
        """
        low = checks.real("low", low)
        high = checks.real("high", high, low, open_low=True)
        return cls(*tabulate.sample(function, low, high, checks.positive("tol", tol)))

    @property
    def limits(self) -> tuple[float, float]:
        return float(self.y[0]), float(self.y[-1])

    @property
    def domain(self) -> tuple[float, float]:
        return float(self.x[0]), float(self.x[-1])

    @property
    def breakpoints(self) -> Floats:
        return self.x

    @property
    def cancellation(self) -> float:
        return float(np.abs(self.y).max())

    def _rises_strictly(self, low: float, high: float) -> bool:
        return not ((np.diff(self.y) == 0) & (self.x[1:] > low) & (self.x[:-1] < high)).any()

    @cached_property
    def _native(self) -> curves.Curve:
        return tabulate.compile_points(self.x, self.y)

    def __repr__(self) -> str:
        return f"Table({len(self.x)} points on [{self.x[0]:g}, {self.x[-1]:g}])"


@dataclass(frozen=True, eq=False)
class Compiled(Valuation):
    """A non-decreasing valuation of your own in machine code.

    Parameters
    ----------
    function : scipy.LowLevelCallable
        With the signature ``double (double)`` or ``double (double, void *)``. It is called
        without the GIL, from several threads if there are several workers.
    slope : scipy.LowLevelCallable, optional
        The derivative. Central differences stand in for it by default.
    """

    function: LowLevelCallable
    slope: LowLevelCallable | None = None

    _kind = "callback"
    _slopes_known = False

    def __post_init__(self) -> None:
        from scipy import LowLevelCallable

        for name in ("function",) if self.slope is None else ("function", "slope"):
            signature = checks.instance(name, getattr(self, name), LowLevelCallable).signature
            allowed = ("double (double)", "double (double, void *)")
            checks.choice(f"the signature of {name}", signature, allowed)

    @cached_property
    def cancellation(self) -> float:
        return float(np.nan_to_num(np.abs(self([-1, 1])), posinf=0).max())

    def _rises_strictly(self, low: float, high: float) -> bool:
        return bool(self.derivative(np.linspace(low, high, 1025)).min() > 0)

    def one_sided_slopes(self, x: Floats, rounding: Floats) -> tuple[Floats, Floats]:
        step = rounding + 2e-5 * (1 + np.abs(x))  # clear of the difference quotient's own step
        left, middle, right = (self.derivative(x + side * step) for side in (-1, 0, 1))
        jumps = np.abs(right - left) > 0.01 * middle
        return np.where(jumps, left, middle), np.where(jumps, right, middle)

    @cached_property
    def _native(self) -> curves.Curve:
        return curves.callback(self.function, self.slope)

    def _fields(self) -> dict[str, Any]:
        raise TypeError(
            "a Compiled valuation points into this process and cannot be pickled or saved; "
            "use workers=, or tabulate it with Table.from_function(valuation, low, high)"
        )


def as_valuation(value: object) -> Valuation:
    """Return `value` as a valuation, wrapping a ``scipy.LowLevelCallable``."""
    if isinstance(value, Valuation):
        _require_kernel(value)
        refuse_overrides(value)
        return value
    from scipy import LowLevelCallable

    if isinstance(value, LowLevelCallable):
        return Compiled(value)
    raise TypeError(
        f"valuation must come from ptql.valuations or be a scipy.LowLevelCallable, got {value!r}; "
        "wrap a Python function with ptql.valuations.Table.from_function(function, low, high)"
    )

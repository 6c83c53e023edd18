"""Argument checks. Each error names the argument, the place, the value and what is allowed."""

import math
import numbers
import sys
from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from ptql._util import frames
from ptql._util.memory import memory_limit as memory_limit
from ptql._util.types import Booleans, Floats, Integers

_T = TypeVar("_T")
_Array = TypeVar("_Array", bound=NDArray[Any])


class TooLargeError(ValueError, MemoryError):
    """A request would need more memory than the process can have, or than a stated limit."""


def real(
    name: str,
    value: object,
    low: float = -math.inf,
    high: float = math.inf,
    *,
    open_low: bool = False,
    open_high: bool = False,
) -> float:
    """Return `value` as a finite float between `low` and `high`."""
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value.item()
    if not isinstance(value, (float, int, numbers.Real)) or isinstance(value, bool):
        raise TypeError(f"{name} must be a number, got {value!r}")
    number = math.inf if isinstance(value, int) and value.bit_length() > 1023 else float(value)
    on_open_end = (open_low and number == low) or (open_high and number == high)
    if not (math.isfinite(number) and low <= number <= high) or on_open_end:
        left = "(" if open_low or low == -math.inf else "["
        right = ")" if open_high or high == math.inf else "]"
        raise ValueError(f"{name} must be in {left}{low:g}, {high:g}{right}, got {value}")
    return number


def positive(name: str, value: object) -> float:
    """Return `value` as a finite float above zero."""
    return real(name, value, 0, open_low=True)


def integer(name: str, value: object, low: int = 0, high: int = 2**63 - 1) -> int:
    """Return `value` as an int between `low` and `high`. Whole floats such as 1e6 pass."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if not isinstance(value, (int, np.integer)) or isinstance(value, bool):
        raise TypeError(f"{name} must be a whole number, got {value!r}")
    if not low <= int(value) <= high:
        allowed = f"at least {low:,}" if high == 2**63 - 1 and value < low else ""
        raise ValueError(f"{name} must be {allowed or f'from {low:,} to {high:,}'}, got {value:,}")
    return int(value)


def choice(name: str, value: object, allowed: Sequence[str]) -> str:
    """Return `value`, which must be one of the `allowed` words."""
    if not isinstance(value, str) or value not in allowed:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, allowed))}; got {value!r}")
    return value


def instance(name: str, value: object, kind: type[_T]) -> _T:
    """Return `value`, which must be a `kind`."""
    if not isinstance(value, kind):
        raise TypeError(f"{name} must be of type {kind.__name__}, got {type(value).__name__}")
    return value


def numeric(name: str, value: object) -> NDArray[Any]:
    """Return `value` as an array of real numbers, in its own dtype and seldom as a copy."""
    if type(value) is not np.ndarray:
        unmasked(name, value)
    try:
        array = np.asarray(value)
        if array.dtype == object:
            array = (frames.array(value) if hasattr(value, "isna") else array).astype(np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"{name} must be a rectangular array of numbers: {error}") from None
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{name} must hold real numbers, got dtype {array.dtype}")
    if array.size > 2**24:  # a broadcast view can be far larger than its memory
        fits(8 * array.size, f"{name} of shape {array.shape}")
    return aligned(array)


def unmasked(name: str, value: object) -> None:
    """Refuse masked entries, also within lists, where NumPy would drop the masks."""
    masked = sys.modules.get("numpy.ma")
    level = [value]
    for _ in range(64 if masked else 0):  # as deep as an array can be
        kinds = set(map(type, level))
        if any(issubclass(kind, np.ma.MaskedArray) for kind in kinds) and any(
            map(np.ma.is_masked, level)
        ):
            raise ValueError(f"{name} has masked entries; fill or remove them")
        if not any(issubclass(kind, (list, tuple)) for kind in kinds):
            return
        level = list(chain.from_iterable(x for x in level if isinstance(x, (list, tuple))))


def aligned(array: _Array) -> _Array:
    """Return `array`, or a copy if C could not read it: Dask and np.frombuffer make such arrays."""
    return array if array.flags.aligned else array.copy()


def floats(name: str, value: object) -> Floats:
    """Return `value` as a C-ordered float64 array, which may share the caller's memory."""
    return np.asarray(numeric(name, value), np.float64, order="C")


def finite(name: str, value: object) -> Floats:
    """Return `floats(name, value)`, with no NaN or infinity."""
    array = floats(name, value)
    every(name, array, np.isfinite(array), "finite")
    return array


def indices(name: str, value: object, count: int) -> Integers:
    """Return `value` as a C-ordered int64 array with entries in range(count)."""
    array = numeric(name, value)
    if array.dtype.kind == "f":
        every(name, array, array == np.floor(array), "a whole number")
    if array.size and not (array.min() >= 0 and array.max().item() < count):
        wide = array.astype(np.float64)
        every(name, array, (wide >= 0) & (wide < count), f"from 0 to {count - 1:,}")
    return np.asarray(array, np.int64, order="C")


def booleans(name: str, value: object) -> Booleans:
    """Return `value` as a C-ordered boolean array; 0 and 1 pass."""
    array = numeric(name, value)
    if array.dtype != bool:
        every(name, array, (array == 0) | (array == 1), "true or false")
    return np.asarray(array, bool, order="C")


def shaped(name: str, array: _Array, shape: tuple[int, ...], meaning: str) -> _Array:
    """Return `array`, which must have this shape; `meaning` spells it, as "(states, actions)"."""
    if array.shape != shape:
        raise ValueError(f"{name} must have shape {meaning} = {shape}, got {array.shape}")
    return array


def every(
    name: str,
    array: NDArray[Any],
    good: Booleans,
    allowed: str,
    place: Callable[[int], str] | None = None,
) -> None:
    """Raise at the first entry that is not `good`; `place` describes a flat index."""
    if good.all():
        return
    first = int(np.argmin(good))
    index = ", ".join(map(str, np.unravel_index(first, array.shape))) if array.ndim else ""
    where = f" at {place(first)}" if place else f" at [{index}]" if index else ""
    raise ValueError(f"{name} must be {allowed}, got {array.flat[first]}{where}")


def frozen(array: _Array) -> _Array:
    """Mark an array that we own as read-only."""
    array.flags.writeable = False
    return array


def fits(size: float, what: str, advice: str = "") -> None:
    """Refuse at once a request for `size` bytes that cannot fit in memory."""
    if size > 2**26 and size > (limit := memory_limit()):
        raise TooLargeError(
            f"{what} would need {size / 2**30:,.1f} GiB, and this process can have "
            f"{limit / 2**30:,.1f} GiB{'; ' if advice else ''}{advice}"
        )

"""Numbers that are to be fitted, and the arithmetic that ties them together."""

from __future__ import annotations

import math
import numbers
import operator
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ptql._kernels.fitting import likelihood
from ptql._model.parts import Placeholder
from ptql._util import checks
from ptql._util.storage import Stored
from ptql._util.types import Floats, Integers

_OPERATORS = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "**": operator.pow,
}


class Expression(Placeholder, Stored):
    """A number that depends on free parameters."""

    __array_ufunc__ = None  # so that NumPy's scalars defer to the methods below

    def __add__(self, other: Expression | float) -> Expression:
        return Tie("+", self, other)

    def __sub__(self, other: Expression | float) -> Expression:
        return Tie("-", self, other)

    def __mul__(self, other: Expression | float) -> Expression:
        return Tie("*", self, other)

    def __truediv__(self, other: Expression | float) -> Expression:
        return Tie("/", self, other)

    def __pow__(self, other: Expression | float) -> Expression:
        return self * self if other == 2 else Tie("**", self, other)

    def __rsub__(self, other: float) -> Expression:
        return Tie("-", other, self)

    def __rtruediv__(self, other: float) -> Expression:
        return Tie("/", other, self)

    def __rpow__(self, other: float) -> Expression:
        return Tie("**", other, self)

    def __neg__(self) -> Expression:
        return Tie("-", 0, self)

    __radd__, __rmul__ = __add__, __mul__


@dataclass(frozen=True, eq=False, repr=False)
class Free(Expression):
    """A number to be fitted for each subject, between `low` and `high`.

    It takes the name of the field in which it stands, unless it has a `name`. To tie numbers, use
    one `Free` in several places, or combine some with ``+ - * /`` and ``**``.

    Examples
    --------
    >>> 3 ** Free(0, 5, "consistency") - 1
    ((3.0 ** Free(0, 5, 'consistency')) - 1.0)
    """

    low: float
    high: float
    name: str | None = None

    def __post_init__(self) -> None:
        low = checks.real("low", self.low, -1e100, 1e100)
        vars(self).update(low=low, high=checks.real("high", self.high, low, 1e100, open_low=True))
        if self.name is not None and not checks.instance("name", self.name, str).isidentifier():
            raise ValueError(f"name must be usable as a keyword, got {self.name!r}")

    def __repr__(self) -> str:
        return f"Free({self.low:g}, {self.high:g}{f', {self.name!r}' * bool(self.name)})"


@dataclass(frozen=True, eq=False, repr=False)
class Tie(Expression):
    """One arithmetic operation."""

    symbol: str
    left: Expression | float
    right: Expression | float

    def __post_init__(self) -> None:
        checks.choice("symbol", self.symbol, list(_OPERATORS))
        for side in ("left", "right"):
            if not isinstance(operand := getattr(self, side), Expression):
                vars(self)[side] = checks.real("a number tied to a Free", operand)

    def __repr__(self) -> str:
        return f"({self.left!r} {self.symbol} {self.right!r})"


def leaves(number: object) -> Iterator[Free]:
    """Yield the free parameters in a number, from left to right."""
    if isinstance(number, Free):
        yield number
    elif isinstance(number, Tie):
        yield from leaves(number.left)
        yield from leaves(number.right)


def named(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Return the numbers with a name on each `Free`: its own, or its first field's."""
    names: dict[Free, str] = {}
    for field, number in sorted(fields.items(), key=lambda item: isinstance(item[1], Tie)):
        new = [f for f in dict.fromkeys(leaves(number)) if f not in names and not f.name]
        if len(new) > 1:
            raise ValueError(f"{field} has several Free numbers; give each a name")
        names |= dict.fromkeys(new, field)

    def rename(number: Any) -> Any:
        if isinstance(number, Tie):
            return Tie(number.symbol, rename(number.left), rename(number.right))
        if isinstance(number, Free):
            return Free(number.low, number.high, number.name or names[number])
        return number

    return {field: rename(number) for field, number in fields.items()}


def ranges(named_numbers: Iterable[Any]) -> dict[str, tuple[float, float]]:
    """Return the range of each parameter. Those of one name are one parameter."""
    found: dict[str, tuple[float, float]] = {}
    for free in (free for number in named_numbers for free in leaves(number)):
        if (known := found.setdefault(str(free.name), own := (free.low, free.high))) != own:
            raise ValueError(f"{free.name} has two ranges: {known} and {own}")
    if len(found) > likelihood.MOST_PARAMETERS:
        raise ValueError(
            f"a model can have {likelihood.MOST_PARAMETERS} parameters, got {len(found)}"
        )
    return found


def value(number: Any, parameters: Mapping[str, Any]) -> Any:
    """Return what a number is at these values of the parameters, which may be arrays."""
    if isinstance(number, Tie):
        left, right = (np.float64(1) * value(x, parameters) for x in (number.left, number.right))
        with np.errstate(all="ignore"):
            result = _OPERATORS[number.symbol](left, right)
        return np.where(left < 0, math.nan, result)[()] if number.symbol == "**" else result
    return parameters[str(number.name)] if isinstance(number, Free) else number


def compiled(slots: Iterable[Any], names: list[str]) -> tuple[Integers, Floats, Integers]:
    """Return the operations and constants of csrc/fitting/ties.h, and each slot's register."""
    registers: dict[tuple[int, int, int], int] = {}
    constants: dict[float, int] = {}

    def register(number: Any) -> int:
        if isinstance(number, numbers.Real):
            code, left, right = "constant", constants.setdefault(float(number), len(constants)), 0
        elif isinstance(number, Free):
            code, left, right = "parameter", names.index(str(number.name)), 0
        else:
            code, left, right = number.symbol, register(number.left), register(number.right)
        return registers.setdefault((likelihood.CODES[code], left, right), len(registers))

    places = [register(number) for number in slots]
    if len(registers) > likelihood.MOST_OPERATIONS:
        raise ValueError(f"the ties need over {likelihood.MOST_OPERATIONS} operations")
    return np.array(list(registers)), np.array([*constants, 0.0]), np.array(places)

"""What a learner's parts share: valuations, choice rules, noise laws and step sizes."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from inspect import getattr_static
from typing import Any, ClassVar, NamedTuple, Self, TypeAlias

import numpy as np

from ptql._util import checks
from ptql._util.storage import Stored

Number: TypeAlias = float | Any
"""A float; or in a population an array with one for each agent; or a `Placeholder`."""


class Placeholder:
    """Stands for a number that is not known yet, such as one to be fitted."""


class Range(NamedTuple):
    """The values that a parameter may take."""

    low: float
    high: float
    open_low: bool = False
    whole: bool = False

    def check(self, name: str, value: object) -> Number:
        """Return `value` as a float, or as a read-only array with one for each agent."""
        if isinstance(value, Placeholder):
            return value
        if not (type(value) in (list, tuple, range) or getattr(value, "ndim", 0) > 0):
            if self.whole:
                return checks.integer(name, value, int(self.low), int(self.high))
            return checks.real(name, value, self.low, self.high, open_low=self.open_low)
        array = checks.floats(name, value).copy()
        if array.ndim != 1 or not array.size:
            raise ValueError(
                f"{name} must be a number, or have one for each agent; got shape {array.shape}"
            )
        for agent in (array.argmin(), array.argmax(), (array % 1).argmax() if self.whole else 0):
            self.check(f"{name} of agent {agent}", float(array[agent]))
        return checks.frozen(array)


# Within these limits no product of two parameters overflows.
AMOUNT = Range(-1e100, 1e100)
POSITIVE = Range(0, 1e100, open_low=True)
NOT_NEGATIVE = Range(0, 1e100)
CHANCE = Range(0, 1)


@dataclass(frozen=True, eq=False)
class Part(Stored):
    """Plain data that selects and fills a kernel. Parts are equal if their fields are."""

    _kind: ClassVar[str]  # its name in ptql/kinds.h
    _ranges: ClassVar[dict[str, Range]] = {}  # of its parameters, in the kernel's order

    def __post_init__(self) -> None:
        for name, allowed in self._ranges.items():
            object.__setattr__(self, name, allowed.check(name, getattr(self, name)))

    @property
    def parameters(self) -> dict[str, Number]:
        """The numbers that it is made from, by name."""
        return {name: getattr(self, name) for name in self._ranges}

    def _numbers(self, user: str) -> list[float]:
        """Return the parameters, of which `user` needs each to be one known number."""
        for name, value in (parameters := self.parameters).items():
            if isinstance(value, np.ndarray):
                raise TypeError(
                    f"{user} needs one number for {name}, got {len(value):,}; only a Population "
                    "takes one for each agent"
                )
            if isinstance(value, Placeholder):
                raise TypeError(f"{user} needs a number for {name}, got {value!r}")
        return list(parameters.values())

    def _for_kernel(self) -> Any:
        return self._kind, *self.parameters.values()

    def _of_agent(self, index: int) -> Self:
        own = {name: x[index] for name, x in self.parameters.items() if isinstance(x, np.ndarray)}
        return replace(self, **own) if own else self

    def _key(self) -> tuple[Any, ...]:
        values = (getattr(self, field.name) for field in fields(self))
        return type(self), *(x.tobytes() if isinstance(x, np.ndarray) else x for x in values)

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Part) and self._key() == other._key())

    def __hash__(self) -> int:
        return hash(self._key())


def refuse_overrides(part: Part) -> None:
    """Refuse a user's subclass whose methods the kernels would pass by."""
    kind = type(part)
    ours = next(base for base in kind.__mro__ if base.__module__.partition(".")[0] == "ptql")
    if kind is ours:
        return
    data = {field.name for field in fields(ours)}
    for name in dir(ours):
        public = name == "__call__" or not (name.startswith("_") or name in data)
        if public and getattr_static(kind, name) is not getattr_static(ours, name):
            raise TypeError(
                f"{kind.__name__} overrides {ours.__name__}.{name}, which would have no effect: "
                "the learner runs compiled code. A valuation of your own can be wrapped with "
                "ptql.valuations.Table.from_function(function, low, high)"
            )

"""The results of several models."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeVar, overload

import numpy as np

from ptql._learning.results.run import Ensemble
from ptql._learning.results.summary import Summary
from ptql._util.results import Result, Stacked
from ptql._util.types import Floats

_Member = TypeVar("_Member", Ensemble, Summary)


@dataclass(frozen=True, eq=False, repr=False)
class Sweep(Sequence[_Member], Result):
    """A sequence with an `Ensemble` for each of several points, or with `reduce` a `Summary`.

    Its tables are those of its members, with the coordinates in front.

    Attributes
    ----------
    members : tuple
    coordinates : dict
        For each name that was varied, its value at each member. A sequence of models gives
        "model", their position, and the parameters in which they differ.
    """

    members: tuple[_Member, ...]
    coordinates: dict[str, Sequence[Any]] = None  # type: ignore[assignment]

    def __post_init__(self) -> None:
        if self.coordinates is None:
            object.__setattr__(self, "coordinates", {"model": range(len(self))})
        if {len(values) for values in self.coordinates.values()} != {len(self)}:
            raise ValueError(f"each coordinate must have a value for all {len(self):,} members")

    @property
    def q(self: Sweep[Ensemble]) -> Floats:
        """The ensembles' tables, of shape (members, runs, S, A), if the models agree in shape."""
        return np.stack([member.q for member in self.members])

    def at(self, **point: Any) -> _Member:
        """Return the one member with these coordinates. Numbers need agree only to rounding."""
        left = list(range(len(self)))
        for name, wanted in point.items():
            if name not in self.coordinates:
                raise TypeError(f"this sweep varies {', '.join(self.coordinates)}, and not {name}")
            values = self.coordinates[name]
            exact = [i for i in left if values[i] == wanted]
            if not (found := exact or [i for i in left if _is_close(values[i], wanted)]):
                known = ", ".join(dict.fromkeys(repr(values[i]) for i in left))
                raise ValueError(f"{name} must be one of {known}, got {wanted!r}")
            left = found
        if len(left) > 1:
            others = ", ".join(name for name in self.coordinates if name not in point)
            advice = f"give {others} too" if others else "index the sweep"
            raise ValueError(f"{len(left):,} members lie there; {advice}")
        return self.members[left[0]]

    def __len__(self) -> int:
        return len(self.members)

    @overload
    def __getitem__(self, index: int) -> _Member: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[_Member]: ...
    def __getitem__(self, index: int | slice) -> _Member | Sequence[_Member]:
        return self.members[index]

    def _table_names(self) -> list[str]:
        return next((each._table_names() for each in self if each is not None), [])

    def _table(self, name: str | None = None) -> Stacked:
        def part(index: int) -> Any:  # after Ctrl-C, a summary may be missing
            return None if self[index] is None else self[index]._table(name)

        return Stacked(self.coordinates, part)

    def _tidy(self) -> Stacked:
        return self._table()

    def __repr__(self) -> str:
        names = ", ".join(self.coordinates)
        return f"Sweep({len(self)} models over {names}, the first: {self.members[0]!r})"


def _is_close(value: object, wanted: object) -> bool:
    if not (isinstance(value, (int, float)) and isinstance(wanted, (int, float))):
        return False
    return abs(value - wanted) <= 1e-12 * abs(wanted)

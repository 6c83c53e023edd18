"""Tables in tidy form, whose first rows cost little however long they are."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ptql._util import checks, frames
from ptql._util.types import Integers, Label

Columns: TypeAlias = dict[str, NDArray[Any]]
Entries: TypeAlias = ArrayLike | Callable[..., ArrayLike] | None
"""An array that broadcasts over a table's axes, or a function of the rows' index on each axis."""

_PLAIN = int, float, str, tuple, np.generic, type(None)
_SCANNED = 2**14  # entries at a time, in search of the first rows


@dataclass(frozen=True)
class Coded:
    """Indices that stand for labels, as a policy's do for actions."""

    codes: Entries
    labels: Sequence[Label]


@dataclass(frozen=True)
class Tidy:
    """A row for each combination of the `axes`' labels at which `keep` is true.

    A value of None makes no column, and nor does an axis whose name starts with "_".
    """

    axes: dict[str, Any]
    values: dict[str, Entries | Coded]
    keep: ArrayLike = True

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.axes.values()))

    def columns(self, most: int | None = None) -> Columns:
        """Return the columns, or their first `most` rows."""
        shape = self.shape or (1,)
        keep = np.broadcast_to(self.keep, shape)
        rows: Any
        if most is not None:
            rows = np.unravel_index(_first_rows(keep, most), shape)
        else:
            size = keep.size
            checks.fits(16 * size * (len(shape) + len(self.values)), f"a table of {size:,} rows")
            rows = ... if np.all(self.keep) else keep.copy()

        def at_rows(array: Any) -> NDArray[Any]:
            return np.asarray(np.broadcast_to(array, shape)[rows].flatten())

        index = tuple(map(at_rows, np.indices(shape, sparse=True))) if most is None else rows

        def column(value: Entries | Coded) -> NDArray[Any]:
            if isinstance(value, Coded):
                return take(value.labels, column(value.codes))
            if callable(value):
                return np.asarray(value(*index))
            return at_rows(value)

        axes = zip(self.axes.items(), index, strict=False)
        return {name: take(axis, at) for (name, axis), at in axes if name[0] != "_"} | {
            name: column(value) for name, value in self.values.items() if value is not None
        }


def _first_rows(keep: NDArray[Any], most: int) -> Integers:
    rows = np.empty(0, np.int64)
    for first in range(0, keep.size, _SCANNED):
        rows = np.append(rows, first + np.flatnonzero(keep.flat[first : first + _SCANNED]))
        if len(rows) >= most:
            break
    return rows[:most]


@dataclass(frozen=True)
class Stacked:
    """The tables of several members, one below another. `part(i)` is that of member i, or None.

    Each of the `coordinates` has an entry for each member, and becomes a leading column.
    """

    coordinates: dict[str, Any]
    part: Callable[[int], Tidy | Stacked | None]

    def columns(self, most: int | None = None) -> Columns:
        """Return the columns, or their first `most` rows."""
        parts: list[Columns] = []
        counts = np.zeros(len(next(iter(self.coordinates.values()))), np.int64)
        rows = 0
        for member in range(len(counts)):
            if most is not None and rows >= most:
                break
            if (table := self.part(member)) is not None:
                parts.append(table.columns(most and most - rows))
                counts[member] = len(next(iter(parts[-1].values())))
                rows += int(counts[member])
                if most is None and member == 0:
                    checks.fits(32 * rows * len(counts) * len(parts[0]), "this table")
        members = np.repeat(np.arange(len(counts)), counts)
        leading = {name: take(labels, members) for name, labels in self.coordinates.items()}
        names = [name for name in (parts[0] if parts else ()) if name not in leading]
        return leading | {name: np.concatenate([part[name] for part in parts]) for name in names}


def take(labels: Any, index: NDArray[Any]) -> NDArray[Any]:
    """Return the labels at these indices. Tuples stay whole, and other objects become texts."""
    if isinstance(labels, range):
        index = index.astype(np.int64, copy=False)
        return index if labels == range(len(labels)) else labels.start + labels.step * index
    if isinstance(labels, np.ndarray):
        return np.asarray(labels[index])
    if 0 < len(index) < len(labels):
        labels, index = [labels[i] for i in index.tolist()], np.arange(len(index))
    listed = list(labels)
    if not all(issubclass(kind, _PLAIN) for kind in set(map(type, listed))):
        listed = [x if isinstance(x, _PLAIN) else str(x) for x in listed]
    return np.asarray(frames.array(listed)[index])

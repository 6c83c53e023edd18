"""Find states and actions by their labels, and put labelled input in the model's order."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ptql._mdp import spelling
from ptql._util import frames
from ptql._util.types import Integers, Label


def as_label(name: str, given: object) -> Label:
    """Return a whole number, a text or a tuple in Python's own types."""
    value = given.item() if isinstance(given, np.generic) else given
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, (tuple, list)):
        parts = (part.item() if isinstance(part, np.generic) else part for part in value)
        return tuple(p if isinstance(p, (bool, float)) else as_label(name, p) for p in parts)
    if isinstance(value, (int, float)) and not isinstance(value, bool) and value % 1 == 0:
        return int(value)
    raise TypeError(f"{name} takes labels (whole numbers, texts or tuples), got {given!r}")


def find(given: Iterable[object], labels: Sequence[Label]) -> Integers:
    """Return the index of each label, or -1. A label may also be spelled as in a table's cell."""
    wanted = list(given)
    if isinstance(labels, range) and set(map(type, wanted)) <= {int}:
        return np.array([label if label in labels else -1 for label in wanted], np.int64)
    index: dict[object, int] = {label: place for place, label in enumerate(labels)}
    found = np.array([index.get(label, -1) for label in wanted], np.int64)
    if (found < 0).any():
        index.update({str(label): index[label] for label in labels if isinstance(label, tuple)})
        for entry in np.flatnonzero(found < 0):
            found[entry] = index.get(spelling.label(str(wanted[entry])), -1)
    return found


def places(
    name: str, given: Iterable[object], labels: Sequence[Label], kind: str = "states"
) -> Integers:
    """Return the index of each label. Where no label is a number, a number is an index."""
    wanted = [as_label(name, label) for label in given]
    found = find(wanted, labels)
    if (found < 0).any() and not any(isinstance(label, int) for label in labels):
        found = np.where(found < 0, find(wanted, range(len(labels))), found)
    if (found < 0).any():
        raise _unknown(name, wanted[found.argmin()], labels, kind)
    return found


def place(name: str, given: object, labels: Sequence[Label], kind: str = "states") -> int:
    """Return the index of one label."""
    return int(places(name, [given], labels, kind)[0])


def _unknown(
    name: str, label: object, labels: Sequence[Label], kind: str, advice: str = ""
) -> ValueError:
    known = ", ".join(map(repr, labels[:5])) + (f", ..., {labels[-1]!r}" * (len(labels) > 5))
    return ValueError(f"{name} must name {kind} of the model ({known}), got {label!r}{advice}")


def align(
    name: str,
    value: Any,
    states: Sequence[Label],
    actions: Sequence[Label] | None = None,
    *,
    fill: object = None,
) -> Any:
    """Return a Series, a DataFrame or a mapping as an array in the model's order; else `value`.

    Its index or keys are states. With `actions`, so are a frame's columns and inner mappings'
    keys actions, and the index may hold (state, action) pairs. What it leaves out gets `fill`,
    or without one is an error.
    """
    if isinstance(value, Mapping) and not hasattr(value, "tocsr"):  # SciPy's DOK is a dict too
        keys, entries = list(value), list(value.values())
        if actions is not None and entries and all(isinstance(row, Mapping) for row in entries):
            keys = [(state, action) for state in keys for action in value[state]]
            entries = [entry for row in entries for entry in row.values()]
        array = frames.array(entries)
    elif frames.is_pandas(value):
        keys, array = value.index.tolist(), frames.array(value)
        if array.ndim == 2 and actions is not None:
            columns = _axis(name, value.columns.tolist(), actions, "actions", True)
            array = _arranged(name, array.T, columns, [("action", actions)], fill).T
    else:
        return value
    if actions is not None and _are_pairs(keys, states):
        first, second = zip(*keys, strict=True)
        found = places(name, first, states) * len(actions)
        found += places(name, second, actions, "actions")
        return _arranged(name, array, found, [("state", states), ("action", actions)], fill)
    found = _axis(name, keys, states, "states", not isinstance(value, Mapping))
    return _arranged(name, array, found, [("state", states)], fill)


def _are_pairs(keys: list[Any], states: Sequence[Label]) -> bool:
    are_pairs = bool(keys) and all(isinstance(key, tuple) and len(key) == 2 for key in keys)
    return are_pairs and find(keys[:1], states)[0] < 0


def _axis(
    name: str, keys: list[Any], labels: Sequence[Label], kind: str, of_pandas: bool
) -> Integers:
    """Return the index of each key. The 0, 1, ... that pandas gives by default are indices."""
    if not of_pandas:
        return places(name, keys, labels, kind)
    found = find(keys, labels)
    if (found >= 0).all():
        return found
    if len(keys) == len(labels) and (indices := find(keys, range(len(labels)))).min() >= 0:
        return indices
    advice = "; to read it by position, pass its .to_numpy()"
    raise _unknown(name, keys[found.argmin()], labels, kind, advice)


def _arranged(
    name: str,
    array: NDArray[Any],
    found: Integers,
    axes: list[tuple[str, Sequence[Label]]],
    fill: object,
) -> NDArray[Any]:
    """Move the rows of `array` to the flat indices `found`."""
    shape = tuple(len(labels) for _, labels in axes)
    counts = np.bincount(found, minlength=np.prod(shape))
    if (wrong := counts != 1 if fill is None else counts > 1).any():
        indices = np.unravel_index(first := wrong.argmax(), shape)
        where = ", ".join(
            f"{kind} {labels[i]!r}" for (kind, labels), i in zip(axes, indices, strict=True)
        )
        raise ValueError(f"{name} must have one entry for {where}, got {counts[first]}")
    kind = array.dtype if counts.all() else np.result_type(array, np.asarray(fill))
    result = np.empty((len(counts), *array.shape[1:]), kind)
    if not counts.all():
        result[...] = fill
    result[found] = array
    return result.reshape(*shape, *array.shape[1:])


def in_order(distinct: Iterable[Label]) -> Sequence[Label]:
    """Sort labels: numbers, then texts, then tuples. The numbers from 0 on become a range."""
    by_kind: dict[type, list[Any]] = {int: [], str: [], tuple: []}
    for kind, labels in groupby(distinct, type):
        by_kind[kind] += labels
    tuples = sorted(by_kind[tuple], key=_tuple_key)
    ordered = (*sorted(by_kind[int]), *sorted(by_kind[str]), *tuples)
    indices = range(len(ordered))
    return indices if ordered == tuple(indices) else ordered


def _tuple_key(label: Any) -> Any:
    if isinstance(label, tuple):
        return 2, tuple(map(_tuple_key, label))
    return isinstance(label, str), label


def carried_by(given: Iterable[object], axis: int, count: int) -> Sequence[Label]:
    """Return the texts or tuples on this axis of the first of pandas' objects that has them."""
    for value in given:
        if frames.is_pandas(value) and axis < len(axes := value.axes):  # type: ignore[attr-defined]
            keys = axes[axis].tolist()
            if len(set(keys)) == count and all(isinstance(key, (str, tuple)) for key in keys):
                return tuple(as_label("the index", key) for key in keys)
    return range(count)

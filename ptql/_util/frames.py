"""Read pandas' containers without importing pandas, which is optional."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray


def is_pandas(value: object) -> bool:
    """Whether `value` is a Series or a DataFrame."""
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(value, (pandas.Series, pandas.DataFrame))


def array(value: Any) -> NDArray[Any]:
    """Return the entries of a list or of pandas' containers, with NaN for pandas' missing ones.

    Texts and tuples stay whole, as objects.
    """
    if isinstance(value, list):
        if any(issubclass(kind, (str, tuple)) for kind in set(map(type, value))):
            return np.fromiter(value, object, len(value))
        return np.array(value)
    entries = np.asarray(value)
    if entries.dtype == object and hasattr(value, "isna"):
        return np.where(value.isna(), np.nan, entries)
    return entries


def in_order_of(leader: Any, name: str, value: Any, axis: int = 0, *, strict: bool = True) -> Any:
    """Return `value` with its labels in the order of `leader`'s, if both come from pandas.

    A Series follows this `axis` of a DataFrame. Labels that differ are refused if `strict`,
    unless one side has only pandas' default 0, 1, ...; otherwise they are matched by position.
    """
    if not (is_pandas(leader) and is_pandas(value)):
        return value
    wanted = leader.axes if value.ndim == leader.ndim else [leader.axes[axis % leader.ndim]]
    for place, (ours, theirs) in enumerate(zip(wanted, value.axes, strict=False)):
        if ours.equals(theirs) or len(ours) != len(theirs):
            continue
        if ours.is_unique and theirs.is_unique and (order := theirs.get_indexer(ours)).min() >= 0:
            value = value.take(order, axis=place)
        elif strict and not any(list(each) == list(range(len(each))) for each in (ours, theirs)):
            raise ValueError(
                f"{name} must have the same labels as the values, each once; "
                "to match them by position, pass its .to_numpy()"
            )
    return value

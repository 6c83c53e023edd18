"""The matrix that takes expectations to pairs, in the cheapest form that holds it."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np

from ptql._util.types import Floats, Integers

Matrix: TypeAlias = Any  # an ndarray, a SciPy sparse array or a LinearOperator
_FEW_ENTRIES = 2**14  # of a matrix that is faster dense, however empty


def from_rows(entries: Floats, column: Any, offsets: Integers, width: int) -> Matrix:
    """Return compressed rows as a dense array if that is faster, and else as a sparse one."""
    height = len(offsets) - 1
    if len(entries) == height * width and _in_order(column, offsets, width):
        return entries.reshape(height, width)
    if height * width <= max(_FEW_ENTRIES, 3 * len(entries)):
        spots = np.repeat(np.arange(height) * width, np.diff(offsets)) + column
        return np.bincount(spots, entries, height * width).astype(float).reshape(height, width)
    from scipy.sparse import csr_array

    return csr_array((entries, column.astype(np.int32), offsets.astype(np.int32)), (height, width))


def _in_order(column: Any, offsets: Integers, width: int) -> bool:
    rows = column.reshape(-1, width)
    return bool((np.diff(offsets) == width).all() and (rows == np.arange(width, dtype="i4")).all())


def distinct(state: Any, reward: Floats) -> tuple[Integers, Floats, Integers]:
    """Return the distinct (state, reward) pairs, and which of them each entry is."""
    if not len(state):  # every outcome ends the episode; kernels still want one expectation
        return np.zeros(1, np.int64), np.zeros(1), state
    rewards, rank = np.unique(reward, return_inverse=True)
    keys, column = np.unique(state.astype(np.int64) * len(rewards) + rank, return_inverse=True)
    return keys // len(rewards), rewards[keys % len(rewards)], column

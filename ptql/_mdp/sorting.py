"""Order and group long columns by NumPy's sort, which is several times as fast as its argsort."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ptql._util.types import Integers

_MIXER = np.uint64(0x9E3779B97F4A7C15)  # odd, so a product's high bits depend on all of a word


def ordered(keys: Integers) -> tuple[Integers, Integers]:
    """Return the stable order that sorts these keys, none of them negative, and the sorted keys."""
    if (keys[1:] >= keys[:-1]).all():
        return np.arange(len(keys)), keys
    bits = len(keys).bit_length()
    if int(keys.max()).bit_length() + bits > 63:
        return (order := np.argsort(keys, kind="stable")), keys[order]
    packed = keys << bits
    packed |= np.arange(len(keys))
    packed.sort()
    return packed & (2**bits - 1), np.right_shift(packed, bits, out=packed)


def ranks(column: NDArray[Any]) -> tuple[NDArray[Any], Integers]:
    """Return the sorted distinct numbers of a column, and the place of each row's among them."""
    low, high = column.min().item(), column.max().item()
    if column.dtype.kind != "b" and -(2**53) < low <= high < min(2**53, low + 4 * len(column)):
        whole = column.astype(np.int64)
        if column.dtype.kind != "f" or np.array_equal(whole, column):
            seen = np.zeros(int(high) - int(low) + 1, bool)
            whole -= int(low)
            seen[whole] = True
            return np.flatnonzero(seen) + int(low), (seen.cumsum() - 1)[whole]
    return np.unique(column, return_inverse=True)


def distinct_texts(cells: NDArray[np.bytes_]) -> tuple[list[bytes], Integers]:
    """Return the distinct cells, whose width is a multiple of 8, and the place of each row's."""
    words = cells.view(np.uint64).reshape(len(cells), -1)
    digest = words[:, 0] * _MIXER
    for word in words.T[1:]:
        digest ^= digest >> np.uint64(32)
        digest += word
        digest *= _MIXER
    digest >>= np.uint64(len(cells).bit_length() + 1)
    order, keys = ordered(digest.view(np.int64))
    starts = np.flatnonzero(np.append(True, keys[1:] != keys[:-1]))
    codes, firsts = np.empty(len(cells), np.int64), order[starts]
    codes[order] = np.arange(len(starts)).repeat(np.diff(starts, append=len(cells)))
    # Cells that only share a digest with the first of their group get groups of their own.
    strays = np.unique(np.flatnonzero(words[firsts].take(codes, axis=0) != words) // words.shape[1])
    others, places = np.unique(cells[strays], return_inverse=True)
    codes[strays] = len(firsts) + places
    return [*cells[firsts].tolist(), *others.tolist()], codes

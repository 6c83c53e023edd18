"""Seeds. Whatever the user gives becomes one integer below 2**128, which replays the result."""

from __future__ import annotations

import os

import numpy as np

from ptql._util.types import Seed


def resolve(seed: Seed) -> int:
    """Return the integer that stands for `seed`. A generator gives one draw for it."""
    if seed is None:
        return int.from_bytes(os.urandom(16))
    if isinstance(seed, (int, np.integer)) and 0 <= int(seed) < 2**128:
        return int(seed)
    try:
        return int.from_bytes(np.random.default_rng(seed).bytes(16))
    except (TypeError, ValueError) as error:
        raise type(error)(
            f"seed must be None, a non-negative integer or anything else that "
            f"numpy.random.default_rng takes, got {seed!r}"
        ) from None


def halves(seed: int) -> tuple[int, int]:
    """Return the low and the high 64 bits, as ``ptql_seed128`` takes them."""
    return seed % 2**64, seed >> 64

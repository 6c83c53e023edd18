"""Agents for compiled callers: the C headers, and functions that Numba can call."""

from __future__ import annotations

from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from ptql._kernels.learning import agent_batch


def get_include() -> str:
    """Return the folder that holds ``ptql.h``, for a C, C++ or Cython compiler's include path."""
    return str(Path(__file__).parents[2] / "include")


class Functions(NamedTuple):
    """ctypes functions for compiled callers, such as Numba. See docs/embedding.md.

    Attributes
    ----------
    address : int or ndarray
        Of the agent, or of each one. It is valid for as long as the Python object lives.
    act : callable
        ``act(address, state, mask)`` returns an action, or a negative error code.
    observe : callable
        ``observe(address, state, action, reward, next_state, terminated, truncated, next_mask)``
        returns 0, or a negative error code. A mask is 0, or the address of one byte an action.
    """

    address: Any
    act: Any
    observe: Any

    @classmethod
    def at(cls, address: Any) -> Functions:
        return cls(address, *_functions())


@cache
def _functions() -> tuple[Any, Any]:
    from ctypes import CFUNCTYPE, c_bool, c_double, c_int, c_int64, c_size_t

    act, observe = agent_batch.function_addresses()
    transition = c_int64, c_int64, c_double, c_int64, c_bool, c_bool
    return (
        CFUNCTYPE(c_int, c_size_t, c_int64, c_size_t)(act),
        CFUNCTYPE(c_int, c_size_t, *transition, c_size_t)(observe),
    )

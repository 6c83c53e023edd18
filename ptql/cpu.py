"""The instruction set that the kernels use.

The fastest path is chosen at import, unless ``PTQL_CPU_PATH`` names another. Every path gives
the same bits, so forcing one matters only for timing and testing.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from ptql import _checks, _dispatch

__all__ = ["available", "current", "use"]

_PATHS = ("baseline", "avx2", "avx512")


def available() -> tuple[str, ...]:
    """Return the paths that this CPU can run, slowest first."""
    return _PATHS[: _dispatch.best() + 1]


def current() -> str:
    """Return the path in use."""
    return _PATHS[_dispatch.current()]


@contextmanager
def use(path: str) -> Iterator[None]:
    """Run the whole process on one path for the length of a ``with`` block.

    Parameters
    ----------
    path : str
        One of `available`.
    """
    before = _dispatch.current()
    _choose("path", path)
    try:
        yield
    finally:
        _dispatch.choose(before)


def _choose(name: str, path: str) -> None:
    _dispatch.choose(_PATHS.index(_checks.choice(name, path, available())))


_choose("PTQL_CPU_PATH", os.environ.get("PTQL_CPU_PATH") or current())

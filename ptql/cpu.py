"""The instruction set that the kernels use.

The fastest path is chosen at import, unless ``PTQL_CPU_PATH`` names another. Every path gives
the same bits, so forcing one matters only for timing and testing.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from ptql._kernels.common import dispatch
from ptql._util import checks

__all__ = ["available", "current", "use"]

_PATHS = ("baseline", "avx2", "avx512")


def available() -> tuple[str, ...]:
    """Return the paths that this CPU can run, slowest first."""
    return _PATHS[: dispatch.best() + 1]


def current() -> str:
    """Return the path in use."""
    return _PATHS[dispatch.current()]


@contextmanager
def use(path: str) -> Iterator[None]:
    """Run the whole process on one path for the length of a ``with`` block.

    Parameters
    ----------
    path : str
        One of `available`.
    """
    before = dispatch.current()
    _choose("path", path)
    try:
        yield
    finally:
        dispatch.choose(before)


def _choose(name: str, path: str) -> None:
    dispatch.choose(_PATHS.index(checks.choice(name, path, available())))


_choose("PTQL_CPU_PATH", os.environ.get("PTQL_CPU_PATH") or current())

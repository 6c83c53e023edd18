"""A time limit that every loop of a search keeps, however deep it is."""

import math
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from time import monotonic

_DEADLINE = ContextVar("deadline", default=math.inf)


class OutOfTimeError(Exception):
    """Raised by `check`, for the function that set the limit to catch."""


def within(seconds: float) -> AbstractContextManager[None]:
    """Make `check` raise after this many seconds, or when an enclosing limit runs out."""
    return _until(min(_DEADLINE.get(), monotonic() + seconds))


def suspended() -> AbstractContextManager[None]:
    return _until(math.inf)


@contextmanager
def _until(deadline: float) -> Iterator[None]:
    token = _DEADLINE.set(deadline)
    try:
        yield
    finally:
        _DEADLINE.reset(token)


def remaining() -> float:
    return _DEADLINE.get() - monotonic()


def check() -> None:
    if remaining() < 0:
        raise OutOfTimeError

"""A sign of life during library calls that cannot tell how far they are."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_TICK = 1.0  # seconds


@contextmanager
def waiting(task: str) -> Iterator[None]:
    """Count the seconds on one line of a terminal, and wipe it at the end."""
    if sys.stderr is None or not sys.stderr.isatty():
        yield
        return
    done = threading.Event()

    def tick() -> None:
        seconds, line = 0.0, ""
        while not done.wait(_TICK):
            seconds += _TICK
            line = f"{task}: {seconds:.0f} s"
            print(f"\r{line}", end="", file=sys.stderr, flush=True)
        if line:
            print(f"\r{' ' * (len(line) + 2)}\r", end="", file=sys.stderr, flush=True)

    clock = threading.Thread(target=tick, daemon=True)
    clock.start()
    try:
        yield
    finally:
        done.set()
        clock.join()

"""The progress bar."""

from __future__ import annotations

import sys
import time
from typing import Any

_QUIET_SECONDS = 1.0


def watched() -> bool:
    """Whether stderr is a terminal, or a notebook's cell."""
    stream = sys.stderr
    in_notebook = any(kind.__module__ == "ipykernel.iostream" for kind in type(stream).__mro__)
    return in_notebook or (stream is not None and stream.isatty())


class Progress:
    """With `wanted` None, the bar appears once a job has taken a second, if it is `watched`."""

    def __init__(self, total: int | None, wanted: bool | None) -> None:
        if wanted not in (None, True, False):
            raise TypeError(f"progress must be True, False or None, got {wanted!r}")
        self._total, self._wanted, self._done = total, wanted, 0
        self._begun = time.perf_counter()
        self._bar: Any = None

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self._begun

    def add(self, steps: int) -> bool:
        self._done += steps
        if self._bar is not None:
            self._bar.update(steps)
        elif self._wanted or (self._wanted is None and self._worth_showing()):
            from tqdm import tqdm

            self._bar = tqdm(total=self._total, initial=self._done, unit="step", unit_scale=True)
        return True

    def _worth_showing(self) -> bool:
        return self.seconds > _QUIET_SECONDS and watched()

    def __enter__(self) -> Progress:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._bar is not None:
            self._bar.close()

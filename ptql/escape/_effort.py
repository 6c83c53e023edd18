"""Who does the work, for how long, and with what progress bar."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, TypeVar

from ptql._learning.runs.parallel import Collector, Workers
from ptql._util import checks
from ptql._util.progress import Progress
from ptql.escape._walkers import Report, StoppedError

if TYPE_CHECKING:
    from concurrent.futures import Executor

_T = TypeVar("_T")

INTERRUPTED = "Ctrl-C stopped the work"


class Effort(Progress):
    """The deadline is on the wall clock, which other processes share."""

    def __init__(
        self,
        time_limit: float | None,
        progress: bool | None,
        workers: int | None,
        executor: Executor | None,
        device: str = "cpu",
    ) -> None:
        super().__init__(None, progress)
        unlimited = time_limit is None or time_limit == math.inf
        self.limit = math.inf if unlimited else checks.real("time_limit", time_limit, 0)
        self.deadline = time.time() + self.limit
        self.workers = Workers.of(workers, executor, device)

    @property
    def updates(self) -> int:
        return self._done

    @property
    def lateness(self) -> str:
        return f"time_limit={self.limit:g} seconds ran out"

    def report(self, updates: int) -> bool:
        """The `Report` of work in the calling thread."""
        return self.add(updates) and time.time() < self.deadline

    def gather(self, calls: Sequence[Callable[[Report], _T]], results: list[_T]) -> None:
        """Append the calls' results in order, up to the first that did not end; then raise."""
        done: dict[int, _T] = {}
        pieces = (
            (_Call(call, number, self.deadline), done.__setitem__)
            for number, call in enumerate(calls)
            if time.time() < self.deadline
        )
        try:
            self.workers.work(pieces, self)
        finally:  # those that ended sooner than an earlier one are no fair sample
            count = next(number for number in range(len(done) + 1) if number not in done)
            results.extend(done[number] for number in range(count))
        if count < len(calls):
            raise StoppedError


@dataclass(frozen=True)
class _Call:
    """A piece of work that cannot be paused, so a remote one outlasts its lease."""

    call: Callable[[Report], Any]
    number: int
    deadline: float
    remote: bool = False

    def perform(self, report: Report) -> Any:
        with suppress(StoppedError):
            return self.call(
                lambda new: (report(new) or self.remote) and time.time() < self.deadline
            )

    def detached(self) -> _Call:
        return replace(self, remote=True)

    def keep(self, outcome: Any, collect: Collector | None) -> None:
        if outcome is not None and collect is not None:
            collect(self.number, outcome)

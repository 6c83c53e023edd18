"""Share the work on subjects among threads, or among the workers of an executor."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ptql._learning.runs.parallel import Collector, Workers
from ptql._util.progress import Progress
from ptql._util.types import Floats, Integers
from ptql.fitting._choices import Choices
from ptql.fitting._models import Likelihood

_BLOCK_DECISIONS = 2**17
_WORTH_A_THREAD = 20_000  # decisions, which take about ten times as long as a thread's start


@dataclass(frozen=True)
class _Call:
    """A `Piece` that is one call."""

    index: int
    function: Callable[[], Any]

    def perform(self, report: Callable[[int], bool]) -> Any:
        outcome = self.function()
        report(1)
        return outcome

    def detached(self) -> _Call:
        return self

    def keep(self, outcome: Any, collect: Collector | None) -> None:
        assert collect is not None
        collect(self.index, outcome)


def call_all(
    calls: Sequence[Callable[[], Any]], workers: Workers, progress: bool | None
) -> list[Any]:
    """Return what each call returns."""
    outcomes: list[Any] = [None] * len(calls)
    with Progress(len(calls), progress) as bar:
        workers.work(((_Call(*each), outcomes.__setitem__) for each in enumerate(calls)), bar)
    return outcomes


def by_subject(
    function: Callable[[Choices], Any], choices: Choices, workers: Workers, progress: bool | None
) -> list[Any]:
    """Apply a function to blocks of subjects, and join each of the arrays that it returns."""
    count = len(choices.subjects)
    blocks = min(count, max(workers.count, len(choices) // _BLOCK_DECISIONS))
    spans = np.array_split(np.arange(count), blocks)
    if workers.executor is None:  # each block is then copied only while it is worked on
        calls = [partial(_on_part, function, choices, span) for span in spans]
    else:
        calls = [partial(function, choices._take(span)) for span in spans]
    return list(map(np.concatenate, zip(*call_all(calls, workers, progress), strict=True)))


def _on_part(function: Callable[[Choices], Any], choices: Choices, subjects: Integers) -> Any:
    return function(choices if len(subjects) == len(choices.subjects) else choices._take(subjects))


@contextmanager
def threaded(
    likelihood: Likelihood, choices: Choices, workers: Workers
) -> Iterator[Callable[[Integers, Floats], Floats]]:
    """Yield `likelihood.values`, shared among threads. A sweep is too short to send elsewhere."""
    threads = workers.count if workers.executor is None else 1
    if threads == 1:
        yield likelihood.values
        return
    length = len(choices) / len(choices.subjects)

    def values(subjects: Integers, points: Floats) -> Floats:
        parts = min(threads, len(subjects), int(len(subjects) * length / _WORTH_A_THREAD))
        if parts < 2:
            return likelihood.values(subjects, points)
        own, *rest = zip(
            np.array_split(subjects, parts), np.array_split(points, parts), strict=True
        )
        futures = [pool.submit(likelihood.values, *part) for part in rest]
        return np.concatenate([likelihood.values(*own), *(future.result() for future in futures)])

    with ThreadPoolExecutor(threads - 1) as pool:
        yield values

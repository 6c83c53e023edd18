"""Share blocks of runs among threads, or among the workers of an executor."""

from __future__ import annotations

import math
import os
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

import numpy as np

from ptql._learning.runs import cuda, gpu
from ptql._learning.runs.job import Job
from ptql._learning.runs.state import SLICE_SECONDS, RunState, advance, begin, blank
from ptql._learning.starts import Start
from ptql._util import checks
from ptql._util.errors import Interrupted
from ptql._util.progress import Progress

if TYPE_CHECKING:
    from concurrent.futures import Executor, Future

_LANES = 32
_BLOCK_ENTRIES = 2**20
_ASSUMED_WORKERS = 16  # an executor does not say how many it has
_LEASE_SECONDS = 20.0  # a remote block reports back this often, so little is ever lost

Collector: TypeAlias = Callable[[int, Any], None]
"""Takes the number of a job or a call, and what came of it."""


class Piece(Protocol):
    """Work that one thread or process can do."""

    def perform(self, report: Callable[[int], bool]) -> Any:
        """Work while `report` of new updates returns True, and return the outcome."""

    def detached(self) -> Piece:
        """Return a copy: an executor may run a task twice, or hand over read-only arrays."""

    def keep(self, outcome: Any, collect: Collector | None) -> Piece | None:
        """Take in the outcome, and return what is left to do."""


@dataclass(frozen=True)
class Part:
    """Consecutive runs of job number `point`. Without a `state` they are made from `start`."""

    point: int
    job: Job
    first: int
    count: int
    state: RunState | None = None
    start: Start | None = None
    reduce: Callable[[Job, RunState], Any] | None = None

    def begun(self, target: int) -> RunState:
        if self.state is not None:
            return self.state
        assert self.start is not None
        return begin(self.job, self.start, self.first, self.count, target)

    def detached(self, target: int) -> Part:
        if self.state is None:
            return self
        own = blank(self.job, self.first, self.count, target)
        own.copy_from(self.state)
        return replace(self, state=own)


@dataclass(frozen=True)
class Block:
    """Parts to bring to `target` steps, together, so that they can share lanes."""

    parts: Sequence[Part]
    target: int
    device: str

    def perform(self, report: Callable[[int], bool]) -> list[Any]:
        work = [(part.job, part.begun(self.target)) for part in self.parts]
        advance(work, self.target, report, self.device)
        return [
            part.reduce(job, state) if part.reduce and self._finished(state) else state
            for part, (job, state) in zip(self.parts, work, strict=True)
        ]

    def detached(self) -> Block:
        return replace(self, parts=[part.detached(self.target) for part in self.parts])

    def keep(self, outcome: list[Any], collect: Collector | None) -> Block | None:
        left = []
        for part, made in zip(self.parts, outcome, strict=True):
            if not isinstance(made, RunState):
                assert collect is not None
                collect(part.point, (part.first, made))
                continue
            if collect is None and part.state is not None and part.state is not made:
                _copy_whole(part.state, made)
            if not self._finished(made):
                left.append(part if collect is None else replace(part, state=made))
        return replace(self, parts=left) if left else None

    def _finished(self, state: RunState) -> bool:
        steps = state.arrays["steps"]
        return bool((steps[0] if len(steps) == 1 else steps.min()) >= self.target)


@dataclass(frozen=True)
class Workers:
    """Who does the work: the calling thread, `count` threads, or an executor; and on what."""

    count: int
    executor: Executor | None
    device: str = "cpu"

    @classmethod
    def of(cls, workers: object, executor: Executor | None, device: str = "cpu") -> Workers:
        checks.choice("device", device, ("cpu", "cuda"))
        if executor is not None:
            from concurrent.futures import Executor

            if not isinstance(executor, Executor):
                raise TypeError(
                    f"executor must be a concurrent.futures.Executor, got {type(executor).__name__}"
                    "; for Dask, pass client.get_executor()"
                )
        elif device == "cuda" and workers not in (None, 1):
            raise ValueError(
                f"workers={workers!r} asks for threads, and device 'cuda' needs only one; for "
                "several GPUs, pass an executor"
            )
        if workers is None:
            return cls(1 if executor is None else _ASSUMED_WORKERS, executor, device)
        if isinstance(workers, (int, np.integer)) and workers == -1:
            return cls(os.cpu_count() or 1, executor, device)
        most = 1024 if executor is None else 2**20
        count = checks.integer("workers (or -1 for every core)", workers, 1, most)
        return cls(count, executor, device)

    def check(self, job: Job) -> None:
        """Refuse a job that the device cannot do. An executor's GPUs may be elsewhere."""
        if self.device == "cuda":
            gpu.check(job)
            if self.executor is None:
                cuda.cupy()

    def split(self, job: Job, runs: int, steps: int, reducing: bool) -> Iterator[tuple[int, int]]:
        """Yield the first run and the size of each block."""
        most = max(1, _BLOCK_ENTRIES // job.model.mdp.available.size)
        if self.device == "cuda":
            size = min(gpu.runs_in_block(job), math.ceil(runs / self.count))
            size += -size % (runs_in_summary(job, runs, steps) if reducing else 1)
            return _ranges(runs, size)
        if reducing:
            size = runs_in_summary(job, runs, steps)
        elif self.executor is not None:
            worth_sending = min(_LANES, 10**7 // (steps + 1))
            size = min(max(most, _LANES), max(math.ceil(runs / self.count), worth_sending))
        elif self.count > 1 and runs >= 8 * _LANES * self.count:
            size = runs // (8 * self.count)  # small blocks even out the threads' speeds
        else:
            size = math.ceil(runs / self.count)
        return _ranges(runs, _whole_lanes(size))

    def blocks(self, parts: Iterable[Part], runs: int, target: int) -> Iterator[Block]:
        """Join the parts that are too small to fill the lanes. `runs` counts those of them all."""
        enough = 1 if self.device == "cuda" else min(math.ceil(runs / self.count), _LANES)
        joined: list[Part] = []
        count = entries = 0
        for part in parts:
            joined.append(part)
            count += part.count
            entries += part.count * part.job.model.mdp.available.size
            if count >= enough or entries >= _BLOCK_ENTRIES:
                yield Block(joined, target, self.device)
                joined, count, entries = [], 0, 0
        if joined:
            yield Block(joined, target, self.device)

    def work(self, blocks: Iterable[tuple[Piece, Collector | None]], progress: Progress) -> None:
        """Finish every block. Its state is advanced in place, or reduced and collected."""
        if self.executor is not None:
            _Dispatcher(self.executor, progress, None).run(blocks, 4 * self.count)
        elif self.count > 1:
            from concurrent.futures import ThreadPoolExecutor

            with ThreadPoolExecutor(self.count) as pool:
                _Dispatcher(pool, progress, _ThreadLink()).run(blocks, 2 * self.count)
        else:
            for block, collect in blocks:
                block.keep(block.perform(progress.add), collect)


def runs_in_summary(job: Job, runs: int, steps: int) -> int:
    """Return how many runs are reduced at a time, which decides the mean's last bits.

    So it depends on neither the workers nor the device.
    """
    most = max(1, _BLOCK_ENTRIES // job.model.mdp.available.size)
    size = min(most, max(_LANES, math.ceil(runs / 256)), max(_LANES, 10**8 // (steps + 1)))
    return _whole_lanes(size)


def _whole_lanes(size: int) -> int:
    return size + (-size % _LANES if size > _LANES else 0)


def _ranges(runs: int, size: int) -> Iterator[tuple[int, int]]:
    return ((first, min(size, runs - first)) for first in range(0, runs, size))


@contextmanager
def keeping(so_far: Callable[[], Any]) -> Iterator[None]:
    """Whatever stops the work carries the work so far, as its `.result`."""
    try:
        yield
    except KeyboardInterrupt:
        raise Interrupted(so_far()) from None
    except Exception as error:
        error.result = so_far()  # type: ignore[attr-defined]
        raise


def _perform_remotely(block: Piece, seconds: float) -> tuple[Any, int]:
    deadline, updates = time.monotonic() + seconds, []

    def report(new: int) -> bool:
        updates.append(new)
        return time.monotonic() < deadline

    return block.detached().perform(report), sum(updates)


class _ThreadLink:
    """How threads report their updates, and learn that they should stop."""

    def __init__(self) -> None:
        self.updates: deque[int] = deque()
        self.going = True

    def perform(self, block: Piece) -> tuple[Any, int]:
        return block.perform(self._report), 0

    def _report(self, new: int) -> bool:
        self.updates.append(new)
        return self.going


class _Dispatcher:
    """Keeps a bounded number of blocks in an executor. Our own threads have a `link`."""

    def __init__(self, executor: Executor, progress: Progress, link: _ThreadLink | None) -> None:
        self._executor, self._progress, self._link = executor, progress, link
        self._pending: dict[Future[tuple[Any, int]], tuple[Piece, Collector | None]] = {}

    def run(self, blocks: Iterable[tuple[Piece, Collector | None]], most_pending: int) -> None:
        try:
            for block, collect in blocks:
                self._submit(block, collect)
                while len(self._pending) >= most_pending:
                    self._collect()
            while self._pending:
                self._collect()
        except Exception:
            for future in [f for f in self._pending if f.done() and not f.cancelled()]:
                if not future.exception():
                    self._take(future)
            raise
        finally:
            if self._link:
                self._link.going = False
            for future in self._pending:
                future.cancel()

    def _submit(self, block: Piece, collect: Collector | None) -> None:
        if self._link:
            future = self._executor.submit(self._link.perform, block)
        else:
            future = self._executor.submit(_perform_remotely, block, _LEASE_SECONDS)
        self._pending[future] = block, collect

    def _collect(self) -> None:
        from concurrent.futures import FIRST_COMPLETED, CancelledError, wait

        done = wait(self._pending, SLICE_SECONDS, FIRST_COMPLETED).done
        # `wait` does not report the futures that a shutdown cancelled.
        failed = [f for f in self._pending if f.cancelled() or (f in done and f.exception())]
        if failed and failed[0].cancelled():
            raise CancelledError("the executor was shut down, or cancelled a block of runs")
        if failed:
            failed[0].result()
        for block, collect in filter(None, map(self._take, done)):
            self._submit(block, collect)
        while self._link and self._link.updates:
            self._progress.add(self._link.updates.popleft())

    def _take(self, future: Future[tuple[Any, int]]) -> tuple[Piece, Collector | None] | None:
        """Keep a block's work, and return the block if it has more to do."""
        block, collect = self._pending.pop(future)
        outcome, updates = future.result()
        self._progress.add(updates)
        rest = block.keep(outcome, collect)
        return None if rest is None else (rest, collect)


def _copy_whole(state: RunState, source: RunState) -> None:
    try:
        state.copy_from(source)
    except KeyboardInterrupt:  # half a copy would pair new tables with old step counts
        state.copy_from(source)
        raise

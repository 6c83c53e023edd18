"""Advance a block of runs on a GPU: as many at a time as it holds, a slice of time a launch."""

from __future__ import annotations

import math
import time
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ptql._kernels.learning import gpu_task
from ptql._kernels.mdp import alias_tables
from ptql._learning.runs import cuda
from ptql._learning.runs.job import Job
from ptql._util import checks, seeds
from ptql.valuations import Compiled

MOST_PAIRS = 2**20  # one thread sorts a whole table, in a launch that cannot be interrupted
_THREADS = 32  # in a block
_SHARED_BYTES = 48 * 1024  # what every card gives a block
_MOST_STRETCH = 2**18  # a launch renews the running sums of the scores, before rounding tells
_NO_RUN = 2**64 - 1

# `struct plan` of gpu_runs.cu. Beside the arrays of a RunState, each run has its sorted `table`,
# the `place` in it of the entry to update next or -1, the `region` where it stopped or a negative
# number, and the `bad_value` that was not finite.
_WORDS = """q extremes bad_value visits pair steps place last region table weights levels
    ends_region tally count target stretch first_run seed_low seed_high"""
PLAN = np.dtype(
    [(name, "u8") for name in _WORDS.split()] + [("alarm_below", "f8"), ("alarm_above", "f8")]
)


def check(job: Job) -> None:
    """Refuse what no GPU can do."""
    if isinstance(job.model.valuation, Compiled):
        raise TypeError(
            "a Compiled valuation is code for the CPU, and cannot run on device 'cuda'; tabulate "
            "it with Table.from_function(valuation, low, high)"
        )
    if job.record is not None:
        raise ValueError(
            "device 'cuda' records no history; record a few runs on the CPU, with the same seed"
        )
    if (pairs := job.model.mdp.available.size) > MOST_PAIRS:
        raise checks.TooLargeError(
            f"the model has {pairs:,} pairs, and device 'cuda' takes {MOST_PAIRS:,}; use the CPU"
        )


def runs_in_block(job: Job) -> int:
    """Return enough runs to fill a card, if their tables take no more than 2 GiB."""
    return int(min(2**20, 2**27 // job.model.mdp.available.size))


def specialised(task: dict[str, int], restart: int | None, scores: int) -> dict[str, int]:
    """Return all the constants of gpu_runs.cu, given those of the task."""
    return task | {
        "PLAN_BYTES": PLAN.itemsize,
        "RESTART_PERIOD": restart or 0,
        "SCORES": scores,
        "THREADS": _THREADS,
        "SHARED_TABLES": int(_THREADS * (_table_bytes(task) + 8) <= _SHARED_BYTES),
    }


def _table_bytes(task: dict[str, int]) -> int:
    return 16 * task["STATES"] * (task["ACTIONS"] + 2)


class Batch:
    """The GPU's `update_loop.Batch`: it advances `arrays` in place, to `target` steps.

    They are those of a RunState; or `table`, `place`, `steps` and `region`, for runs that stop in
    the regions that `scores` bound with their `weights`, `levels` and `ends_region`.
    """

    def __init__(
        self,
        job: Job,
        arrays: dict[str, NDArray[Any]],
        first: int,
        target: int,
        alarms: Any = ((-math.inf, math.inf),),
        **scores: Any,
    ) -> None:
        model, self._plan = job.model, np.zeros((), PLAN)
        self.updates, self._alarms = 0, alarms
        self.alarmed: tuple[int, int] | None = None
        self.divergence: tuple[int, int, int, float] | None = None
        self._arrays = {"extremes": np.zeros((len(arrays["steps"]), 2))} | arrays
        self._first, self._cursor, self._stretch = first, 0, max(1, 256 // model.mdp.actions)
        self._fixed: list[Any] = []  # keeps alive what the kernel points to
        self._loaded: dict[str, Any] = {}
        task, constants = gpu_task.describe(
            alias_tables.of(model.mdp), model._native, job.schedule._native, self._keep
        )
        for name, array in scores.items():
            self._plan[name] = self._keep(array)
        self._task, self._tally = cuda.by_value(task), cuda.empty(32)
        self._plan["tally"], self._plan["target"] = self._tally.data.ptr, target
        self._plan["seed_low"], self._plan["seed_high"] = seeds.halves(job.seed)
        room = {"table": _table_bytes(constants), "place": 8, "bad_value": 8}
        self._scratch = {name: size for name, size in room.items() if name not in arrays}
        each = sum(self._scratch.values()) + sum(x[:1].nbytes for x in self._arrays.values())
        self._most = _room_for(each, "one run") // each
        score_count = len(scores.get("levels", ()))
        self._program = cuda.program(specialised(constants, job.restart, score_count))

    def work(self, seconds: float) -> bool:
        """Go on for about this long, and return whether every run has ended or one diverged."""
        if not self._loaded:
            self._load()
        plan, tally = self._plan, np.array([0, 0, _NO_RUN, _NO_RUN], np.uint64)
        plan["alarm_below"], plan["alarm_above"] = self._alarms[0]
        plan["stretch"] = self._stretch
        self._tally.set(tally.view(np.uint8))
        begun = time.perf_counter()
        self._launch("advance_runs")
        cuda.download(self._tally, tally)
        growth = min(8, seconds / (time.perf_counter() - begun + 1e-9))
        self._stretch = min(math.ceil(self._stretch * growth), _MOST_STRETCH)
        updates, going, alarmed, diverged = tally.tolist()
        self.updates += updates
        self.alarmed = None if alarmed == _NO_RUN else (0, self._cursor + alarmed)
        if diverged != _NO_RUN:
            value = self._loaded["bad_value"].get().view(np.float64)[diverged]
            self.pause()
            run = self._cursor + diverged
            self.divergence = 0, run, int(self._arrays["steps"][run]) + 1, float(value)
            return True
        if self.alarmed is not None:  # the caller looks at that run
            self.pause()
        elif not going:
            self.pause()
            self._cursor += int(plan["count"])
            self._stretch = min(self._stretch, 256)  # it grew as the last runs were ending
        return self._cursor == len(self._arrays["steps"])

    def pause(self) -> None:
        """Write the runs that are under way back to the arrays."""
        try:
            self._unload()
        except KeyboardInterrupt:  # half a copy would pair new tables with old step counts
            self._unload()
            raise

    def _keep(self, array: NDArray[Any]) -> int:
        _room_for(array.nbytes, "a part of the model")
        self._fixed.append(cuda.upload(array))
        return int(self._fixed[-1].data.ptr)

    def _part(self, name: str) -> NDArray[Any]:
        return self._arrays[name][self._cursor : self._cursor + self._most]

    def _load(self) -> None:
        count = len(self._part("steps"))
        loaded = {name: cuda.upload(self._part(name)) for name in self._arrays}
        loaded |= {name: cuda.empty(count * size) for name, size in self._scratch.items()}
        for name, memory in loaded.items():
            self._plan[name] = memory.data.ptr
        self._plan["count"], self._plan["first_run"] = count, self._first + self._cursor
        if "q" in loaded:
            self._launch("load_runs")
        self._loaded = loaded

    def _unload(self) -> None:
        if "q" in self._loaded:
            self._launch("save_runs")
        for name in self._arrays.keys() & self._loaded.keys():
            cuda.download(self._loaded[name], self._part(name))
        self._loaded = {}

    def _launch(self, kernel: str) -> None:
        blocks = math.ceil(int(self._plan["count"]) / _THREADS)
        arguments = self._task, cuda.by_value(self._plan.tobytes())
        self._program.get_function(kernel)((blocks,), (_THREADS,), arguments)


def _room_for(size: int, what: str) -> int:
    """Return the bytes that may be used, which leaves some for the driver."""
    room = cuda.free_bytes() * 3 // 4
    if size > room:
        raise checks.TooLargeError(
            f"{what} needs {size / 2**20:,.1f} MiB, and the GPU can spare {room / 2**20:,.1f} MiB; "
            "use the CPU"
        )
    return room

"""Where a block of runs stands, and the call that moves it on."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ptql._kernels.learning import update_loop
from ptql._kernels.mdp import alias_tables
from ptql._learning.runs import divergence, gpu, recording
from ptql._learning.runs.job import MOST_STEPS, Job
from ptql._learning.starts import LARGEST, Start
from ptql._model import invariance
from ptql._model.model import Model
from ptql._util import checks, seeds
from ptql._util.types import Booleans, Floats

SLICE_SECONDS = 0.04  # between two looks at Ctrl-C


@dataclass(frozen=True)
class RunState:
    """Runs number `first`, `first` + 1, ... Each of the `arrays` has a first axis of runs."""

    first: int
    arrays: dict[str, NDArray[Any]]

    def __len__(self) -> int:
        return len(self.arrays["steps"])

    def part(self, offset: int, count: int) -> RunState:
        """Return a view of some of the runs."""
        views = {name: array[offset : offset + count] for name, array in self.arrays.items()}
        return RunState(self.first + offset, views)

    def copy_from(self, other: RunState) -> None:
        """Take over the same runs, whose recording may be shorter."""
        for name in self.arrays.keys() & other.arrays.keys():
            self.arrays[name][tuple(map(slice, other.arrays[name].shape))] = other.arrays[name]


Work: TypeAlias = Sequence[tuple[Job, RunState]]
"""Runs of several jobs, which record alike."""


def _layout(job: Job, runs: int, steps: int) -> dict[str, Any]:
    shape = job.model.mdp.available.shape
    return {
        "q": ((runs, *shape), np.float64),
        "visits": ((runs, *shape), np.int64),
        "steps": ((runs,), np.int64),
        "pair": ((runs,), np.int64),  # the next to be updated; -1 before the first step
        "extremes": ((runs, 2), np.float64),  # the least and greatest value that Q has held
        **({"last": ((runs, shape[0]), np.int32)} if job.model.choice._remembers else {}),
        **(recording.buffers(job.record, steps, runs, shape) if job.record else {}),
    }


def check_room(runs: int, pairs: int) -> None:
    """Refuse runs whose tables cannot fit."""
    advice = "use fewer runs, or reduce= to keep no tables" if runs > 1 else ""
    checks.fits((runs + 1) * (16 * pairs + 32), f"{runs:,} runs of {pairs:,} pairs", advice)


def blank(job: Job, first: int, runs: int, steps: int) -> RunState:
    """Return zeroed room for runs of `steps` updates."""
    arrays = {name: np.zeros(*form) for name, form in _layout(job, runs, steps).items()}
    if "last" in arrays:
        arrays["last"] -= 1
    return RunState(first, arrays)


def begin(job: Job, start: Start, first: int, runs: int, steps: int) -> RunState:
    """Return runs that have not yet made a step."""
    state, available = blank(job, first, runs, steps), job.model.mdp.available
    q, extremes = state.arrays["q"], state.arrays["extremes"]
    start.fill(q, available, job.seed, first)
    state.arrays["pair"][:] = -1
    if start.tables is not None and len(start.tables) == 1:
        extremes[:] = start.low, start.high
    else:
        reset_extremes(state, available)
    return state


def reset_extremes(state: RunState, available: Booleans) -> None:
    """Let the extremes be those of the tables as they stand."""
    q, extremes = state.arrays["q"], state.arrays["extremes"]
    extremes[:, 0] = q.min(axis=(1, 2), where=available, initial=math.inf)
    extremes[:, 1] = q.max(axis=(1, 2))


def check(job: Job, state: RunState) -> None:
    """Refuse a state from outside that the kernel could not safely go on from."""
    arrays, available = state.arrays, job.model.mdp.available
    steps, q, pair = arrays["steps"], arrays["q"], arrays["pair"]
    checks.integer("the first run", state.first, 0, 2**62)
    checks.indices("steps", steps, MOST_STEPS + 1)
    rows = arrays["error"].shape[1] if job.record else 0
    room = max(int(steps.max()), rows * (job.record.stride or 1) if job.record else 0)
    layout = _layout(job, len(steps), room)
    if {name: (array.shape, array.dtype) for name, array in arrays.items()} != layout:
        raise ValueError("its arrays do not fit its model")
    checks.every("q", q, np.where(available, np.abs(q) <= LARGEST, q == -math.inf), "finite")
    checks.indices("visits", arrays["visits"], MOST_STEPS + 1)
    checks.indices("last", np.add(arrays.get("last", 0), 1), available.shape[1] + 1)
    checks.indices("pair", pair + 1, available.size + 1)
    checks.every("pair", pair, (pair < 0) | available.ravel()[pair], "available")


def _batch(work: Work, alarms: Floats, target: int, device: str) -> update_loop.Batch | gpu.Batch:
    if device == "cuda":
        [(job, state)] = work
        return gpu.Batch(job, state.arrays, state.first, target, alarms)
    members = [
        (
            alias_tables.of(job.model.mdp),
            job.model._native,
            job.schedule._native,
            job.restart or 0,
            seeds.halves(job.seed),
            state.first,
            state.arrays,
            (job.record.stride or 1) if job.record else 0,
        )
        for job, state in work
    ]
    return update_loop.Batch(members, alarms, target)


def advance(work: Work, target: int, report: Callable[[int], bool], device: str = "cpu") -> None:
    """Move each run on to `target` steps, in place, while `report` of new updates returns True.

    After a KeyboardInterrupt, too, the states hold the work done.
    """
    alarms = np.outer([divergence.far(job.model) for job, _ in work], [-1, 1])
    batch = _batch(work, alarms, target, device)
    try:
        ended, going, reported = False, True, 0
        while going and not ended:
            ended = batch.work(SLICE_SECONDS)
            if batch.alarmed is not None:
                member, run = batch.alarmed
                job, state = work[member]
                _answer_alarm(job.model, state, run, alarms[member])
            going, reported = report(batch.updates - reported), batch.updates
    finally:
        batch.pause()
    if batch.divergence is not None:
        member, run, step, value = batch.divergence
        job, state = work[member]
        raise divergence.error(job.model, state.first + run, step, value)
    for job, state in work:
        check_domain(job.model, state)


def _answer_alarm(model: Model, state: RunState, run: int, alarms: Floats) -> None:
    """Raise if the run has diverged, and else move the alarms that it passed further out."""
    (low, high), step = state.arrays["extremes"][run], state.arrays["steps"][run]
    furthest = low if -low > high else high
    if abs(furthest) > LARGEST:
        raise divergence.error(model, state.first + run, step, furthest)
    divergence.examine(model, state.arrays["q"][run], state.first + run, step)
    if low < alarms[0]:
        alarms[0] = max(1e3 * low, -LARGEST)
    if high > alarms[1]:
        alarms[1] = min(1e3 * high, LARGEST)


def check_domain(model: Model, state: RunState) -> None:
    """Refuse runs that have looked beyond their valuation's table."""
    if math.isinf(model.valuation.domain[0]):
        return
    low, high = float(state.arrays["extremes"].min()), float(state.arrays["extremes"].max())
    if model.learner.on_policy:
        invariance.check_domain(model, low, high)
    else:
        (least, most), discount = model.mdp.reward_range, model.mdp.discount
        floor, ceiling = (min(low, 0), max(high, 0)) if model.mdp.episodic else (low, high)
        errors = least + discount * floor - high, most + discount * ceiling - low
        invariance.check_covers(model.valuation, *errors)


def in_box(job: Job, state: RunState) -> Booleans:
    """Return, for each run, whether every value that Q held was in the box, up to rounding."""
    (low, high), extremes = job.box, state.arrays["extremes"]
    size = max((abs(side) for side in job.box if math.isfinite(side)), default=0.0)
    slack = invariance.rounding(job.model, size)
    inside: Booleans = (extremes[:, 0] >= low - slack) & (extremes[:, 1] <= high + slack)
    return inside

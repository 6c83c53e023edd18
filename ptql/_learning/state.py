"""Where a block of runs stands, and the call that moves it on."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ptql._kernels.learning import update_loop
from ptql._kernels.mdp import alias_tables
from ptql._learning import recording
from ptql._learning.job import FORMS, MOST_STEPS, Job
from ptql._learning.starts import LARGEST, Start
from ptql._model import invariance
from ptql._util import checks, seeds
from ptql._util.errors import DivergenceError
from ptql._util.types import Booleans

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
        for name, array in other.arrays.items():
            self.arrays[name][tuple(map(slice, array.shape))] = array


def _layout(job: Job, runs: int, steps: int) -> dict[str, Any]:
    shape = job.model.mdp.available.shape
    return {
        "q": ((runs, *shape), np.float64),
        "visits": ((runs, *shape), np.int64),
        "steps": ((runs,), np.int64),
        "pair": ((runs,), np.int64),  # the next to be updated; -1 before the first step
        "extremes": ((runs, 2), np.float64),  # the least and greatest value that Q has held
        **(recording.buffers(job.record, steps, runs, shape) if job.record else {}),
    }


def check_room(runs: int, pairs: int) -> None:
    """Refuse runs whose tables cannot fit."""
    advice = "use fewer runs, or reduce= to keep no tables" if runs > 1 else ""
    checks.fits((runs + 1) * (16 * pairs + 32), f"{runs:,} runs of {pairs:,} pairs", advice)


def blank(job: Job, first: int, runs: int, steps: int) -> RunState:
    """Return zeroed room for runs of `steps` updates."""
    layout = _layout(job, runs, steps)
    return RunState(first, {name: np.zeros(*form) for name, form in layout.items()})


def begin(job: Job, start: Start, first: int, runs: int, steps: int) -> RunState:
    """Return runs that have not yet made a step."""
    state, available = blank(job, first, runs, steps), job.model.mdp.available
    q, extremes = state.arrays["q"], state.arrays["extremes"]
    start.fill(q, available, job.seed, first)
    state.arrays["pair"][:] = -1
    if start.tables is not None and len(start.tables) == 1:
        extremes[:] = start.low, start.high
    else:
        extremes[:, 0] = q.min(axis=(1, 2), where=available, initial=math.inf)
        extremes[:, 1] = q.max(axis=(1, 2))
    return state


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
    checks.indices("pair", pair + 1, available.size + 1)
    checks.every("pair", pair, (pair < 0) | available.ravel()[pair], "available")


def advance(job: Job, state: RunState, target: int, report: Callable[[int], bool]) -> None:
    """Move each run on to `target` steps, in place, while `report` of new updates returns True.

    After a KeyboardInterrupt, too, `state` holds the work done.
    """
    model, rule = job.model, job.rule
    batch = update_loop.Batch(
        alias_tables.of(model.mdp),
        (rule.utility if rule else model.valuation)._native,
        job.schedule._native,
        FORMS["utility" if rule else model.distort],
        model.mdp.discount,
        rule.level if rule else 0.0,
        model.epsilon,
        model.half_width,
        job.restart or 0,
        *seeds.halves(job.seed),
        state.first,
        state.arrays,
        (job.record.stride or 1) if job.record else 0,
        target,
    )
    try:
        ended, going, reported = False, True, 0
        while going and not ended:
            ended = batch.work(SLICE_SECONDS)
            going, reported = report(batch.updates - reported), batch.updates
    finally:
        batch.pause()
    _check_outcome(job, state, batch.divergence)


def _check_outcome(job: Job, state: RunState, divergence: tuple[int, int] | None) -> None:
    extremes = state.arrays["extremes"]
    low, high = float(extremes.min()), float(extremes.max())
    if divergence is None and max(-low, high) > LARGEST:
        run = int(np.abs(extremes).max(axis=1).argmax())
        divergence = state.first + run, int(state.arrays["steps"][run])
    if divergence is not None:
        raise DivergenceError(
            f"run {divergence[0]} diverged by step {divergence[1]:,}: Q passed ±{LARGEST:g} or "
            f"was not a number. The update keeps Q only within {job.box}; start inside that, or "
            "use a bounded valuation or a lower discount"
        )
    if job.rule is None:
        invariance.check_domain(job.model, low, high)
    else:
        (least, most), discount = job.model.mdp.reward_range, job.model.mdp.discount
        floor, ceiling = (min(low, 0), max(high, 0)) if job.model.mdp.episodic else (low, high)
        errors = least + discount * floor - high, most + discount * ceiling - low
        invariance.check_covers(job.rule.utility, *errors)


def in_box(job: Job, state: RunState) -> Booleans:
    """Return, for each run, whether every value that Q held was in the box, up to rounding."""
    (low, high), extremes = job.box, state.arrays["extremes"]
    size = max((abs(side) for side in job.box if math.isfinite(side)), default=0.0)
    slack = invariance.rounding(job.model, size)
    inside: Booleans = (extremes[:, 0] >= low - slack) & (extremes[:, 1] <= high + slack)
    return inside

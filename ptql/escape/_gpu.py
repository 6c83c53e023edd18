"""Walkers on a GPU, where they stop only in a region or at their last step."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ptql._kernels.escape.trials import GOING, LATE
from ptql._learning.runs import gpu
from ptql._learning.runs.job import Job


class Trials:
    """The part of `trials.Trials` that first passages use."""

    def __init__(self, job: Job, **scores: NDArray[Any]) -> None:
        self._job, self._scores = job, scores

    def begin(self, walkers: NDArray[Any], *, first_stream: int, last_step: int, **_: Any) -> None:
        self._walkers, self._last_step = walkers, last_step
        self._place = np.where(walkers["state"] < 0, -1, walkers["place"]).astype(np.int64)
        arrays = {"table": walkers["table"], "steps": walkers["step"], "region": walkers["status"]}
        arrays["place"] = self._place
        self._batch = gpu.Batch(self._job, arrays, first_stream, last_step, **self._scores)

    def work(self, seconds: float) -> tuple[int, bool]:
        before = self._batch.updates
        ended = self._batch.work(seconds)
        if ended:
            status, steps = self._walkers["status"], self._walkers["step"]
            status[(status == GOING) & (steps >= self._last_step)] = LATE
        return self._batch.updates - before, ended

    def pause(self) -> None:
        self._batch.pause()
        self._walkers["place"] = np.maximum(self._place, 0)
        self._walkers["state"] = self._place // (self._job.model.mdp.actions + 2)

    @property
    def divergence(self) -> tuple[int, int, float] | None:
        return self._batch.divergence and self._batch.divergence[1:]

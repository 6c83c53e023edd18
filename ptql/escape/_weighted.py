"""A weighted ensemble: walkers are split where weight is scarce, and merged where it is not."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ptql._learning.runs.job import Job
from ptql._util.types import Floats, Integers
from ptql.escape import _walkers
from ptql.escape._scores import Region, Score
from ptql.escape._walkers import Report, Runner, Walkers

_MOST_STRIDES = 20_000


@dataclass(frozen=True)
class WeightedEnsemble:
    """Bin k holds the walkers with about exp(-k) of the weight at or beyond their score.

    Between two resamplings the entries that `guide` reads, which get a `share` of the visits, move
    by `movement` of their errors.
    """

    job: Job
    origin: Walkers
    steps: int
    regions: list[Region]
    guide: Score
    share: float
    depth: int = 16
    children: int = 24  # of each bin
    movement: float = 0.1

    replicas: ClassVar[int] = 1

    def sample(self, rng: np.random.Generator, report: Report) -> Floats:
        """Return an unbiased estimate of the chance of being in a region at the end."""
        runner = Runner(self.job, (), self.guide, report, rng)
        walkers, weights = self.origin, np.ones(1)
        for step in self._resampling_steps():
            parents, weights = self._resample(walkers["score"], weights, rng)
            walkers = runner.run(_walkers.clones(walkers, parents), last_step=step)
        return np.array([weights[_walkers.inside(self.job, self.regions, walkers, report)].sum()])

    def _resampling_steps(self) -> list[int]:
        schedule = self.job.schedule
        steps = np.unique(np.geomspace(1, self.steps, 2000).round())
        counts = np.ceil(steps * self.share) if schedule.clock == "pair" else steps
        moved = np.cumsum(np.diff(steps, prepend=0) * schedule(counts) * self.share)
        strides = min(math.ceil(moved[-1] / self.movement), _MOST_STRIDES)
        marks = np.interp(np.linspace(0, moved[-1], strides + 1)[1:], moved, steps)
        return [int(step) for step in np.unique(marks.round())]

    def _resample(
        self, scores: Floats, weights: Floats, rng: np.random.Generator
    ) -> tuple[Integers, Floats]:
        order = np.argsort(-scores, kind="stable")
        keys, weights = -scores[order], weights[order]
        beyond = weights.cumsum()[keys.searchsorted(keys, "right") - 1]  # ties stay together
        bins = np.minimum(-np.log(beyond), self.depth).astype(int)
        totals = np.bincount(bins, weights)
        shares, totals = weights / totals[bins], totals[totals > 0][::-1]
        parents = _walkers.resample(shares, len(totals) * self.children, rng)
        return order[parents], (totals / self.children).repeat(self.children)

"""The chance of being in a target after a given number of steps."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from ptql._learning.runs.job import MOST_STEPS, Job
from ptql._learning.runs.parallel import keeping
from ptql._model.model import Model
from ptql._util import checks
from ptql._util.results import Result, Tidy
from ptql._util.types import Floats, Seed
from ptql.escape import _reach, _targets, _walkers
from ptql.escape._effort import INTERRUPTED, Effort
from ptql.escape._landscape import landscape
from ptql.escape._network import Network, Source
from ptql.escape._scores import Region, Score, holds
from ptql.escape._targets import Target
from ptql.escape._walkers import Report, Runner, StoppedError, Walkers
from ptql.escape._weighted import WeightedEnsemble
from ptql.meanfield import Equilibrium
from ptql.schedules import Schedule

if TYPE_CHECKING:
    from concurrent.futures import Executor

_FIRST_RUNS, _ENOUGH_HITS = 512, 8  # with fewer hits among the first runs, splitting is quicker
_DEPTHS = 16, 32, 64
_PILOTS, _MOST_GUIDES = 3, 4


@dataclass(frozen=True, eq=False, repr=False)
class Chance(Result):
    """The chance that Q is in the target after a given number of updates.

    Attributes
    ----------
    probability : float
        NaN if it cannot be told.
    interval : tuple of float
        At 95%.
    rel_error : float
        The standard error, as a share of `probability`.
    method : {"plain", "splitting", "bounds"}
        The last means that no simulation was needed.
    reason : str
        Why it is 0, unknown or less precise than was asked for; else empty.
    updates : int
        The number that were simulated.
    seed : int
    """

    probability: float
    interval: tuple[float, float]
    rel_error: float
    method: str
    reason: str
    updates: int
    seed: int

    @property
    def reliable(self) -> bool:
        """Whether there is an estimate, with an interval that can be trusted."""
        return not math.isnan(self.probability)

    def _tidy(self) -> Tidy:
        (low, high), error = self.interval, self.rel_error
        values = {"probability": self.probability, "low": low, "high": high, "rel_error": error}
        return Tidy({}, {**values, "method": self.method})

    def __repr__(self) -> str:
        low, high = self.interval
        if not self.reliable:
            return f"Chance(cannot tell{f', but under {high:.2g}' * (high < 1)}: {self.reason})"
        if self.method == "bounds":
            return f"Chance({self.probability:g}: {self.reason})"
        return (
            f"Chance({self.probability:.3g}, 95% in [{low:.3g}, {high:.3g}], by {self.method}"
            f"{' runs' * (self.method == 'plain')}{f'; {self.reason}' * bool(self.reason)})"
        )


def chance(
    model: Model,
    start: ArrayLike | Equilibrium | str,
    until: Target | None,
    *,
    steps: int,
    step_size: Schedule | float,
    rel_error: float = 0.1,
    seed: Seed = None,
    restart: int | str | None = None,
    time_limit: float | None = 60.0,
    progress: bool | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
) -> Chance:
    """Return the chance that Q is in a target after `steps` updates, however small it is.

    A visit to the target before then does not count. Chances below about 1% come from a weighted
    ensemble, whose cost grows only with their logarithm.

    Parameters
    ----------
    model : Model
    start, until
        As in `first_passage`.
    steps : int
    step_size : schedule or float
    rel_error, seed, restart, time_limit, progress, workers, executor : optional
        As in `mean_time`.

    Raises
    ------
    Interrupted
        On Ctrl-C, with what it can tell by then as its ``.result``.

    Examples
    --------
    >>> import ptql
    >>> mdp = ptql.MDP.from_outcomes([0, 0], [0, 0], [0, 0], [0.9, 0.1], [0, 1], discount=0)
    >>> lucky = ptql.escape.Above(0.999)  # needs ten ones in a row
    >>> low, high = chance(ptql.Model(mdp), 0, lucky, steps=10, step_size=0.5, seed=0).interval
    >>> low < 1e-10 < high < 2 * low
    True
    """
    job, table = _walkers.prepare(model, start, step_size, restart, seed)
    steps = checks.integer("steps", steps, 0, MOST_STEPS)
    rel_error = checks.real("rel_error", rel_error, 1e-4, 1)
    effort = Effort(time_limit, progress, workers, executor)
    regions = _targets.regions(job.model, table, until, effort.deadline)
    sure = None
    if not steps:
        sure = float(any(holds(region, table) for region in regions)), "no step is made"
    elif not _reach.can_reach(job, table, regions):
        sure = 0.0, "Q can never reach the target"
    if sure is not None:
        return Chance(sure[0], (sure[0], sure[0]), 0.0, "bounds", sure[1], 0, job.seed)
    count = _Count(job, table, regions, steps, Network(job, effort, 1, rel_error))
    with keeping(lambda: count.result(INTERRUPTED)), effort:
        try:
            return count.result(count.work())
        except StoppedError:
            return count.result(effort.lateness)


def _plain_hits(
    job: Job, origin: Walkers, regions: list[Region], steps: int, first: int, report: Report
) -> tuple[int, Floats]:
    """Return how many of a batch of runs end in the target, and their visits to each state."""
    runner = Runner(job, (), None, report, job.seed, first)
    walkers = runner.run(origin.repeat(_walkers.affordable(origin, 64)), last_step=steps)
    hits = _walkers.inside(job, regions, walkers, report)
    return int(hits.sum()), runner.visits(walkers).sum(axis=2).mean(axis=0)


class _Count:
    """Plain runs, and then a weighted ensemble if too few of them end in the target."""

    def __init__(
        self, job: Job, table: Floats, regions: list[Region], steps: int, network: Network
    ) -> None:
        self.job, self.table, self.regions, self.steps = job, table, regions, steps
        self.network, self.effort, self.origin = network, network.effort, _walkers.new(table)
        self.batch = _walkers.affordable(self.origin, 64)
        self.batches: list[tuple[int, Floats]] = []

    @property
    def counts(self) -> tuple[int, int]:
        """The plain runs that ended in the target, and all of them."""
        return sum(hits for hits, _ in self.batches), self.batch * len(self.batches)

    def work(self) -> str:
        wanted = float(_FIRST_RUNS)
        while (runs := self.counts[1]) < wanted:
            batch = partial(_plain_hits, self.job, self.origin, self.regions, self.steps)
            firsts = range(runs, math.ceil(min(wanted, runs + 2**20)), self.batch)
            self.effort.gather([partial(batch, first) for first in firsts], self.batches)
            hits, runs = self.counts
            if hits < _ENOUGH_HITS:
                return self._split()
            wanted = (runs / hits - 1) / self.network.rel_error**2
        return ""

    def _split(self) -> str:
        visits = np.mean([each for _, each in self.batches], axis=0) / self.steps
        ensembles = []
        for guide in self._guides():
            weights = np.abs(guide.own).sum(axis=1) + np.abs(guide.best)
            share = max(float(weights @ visits / weights.sum()), 0.1 / len(visits))
            ensembles.append(
                WeightedEnsemble(self.job, self.origin, self.steps, self.regions, guide, share)
            )
        for depth in _DEPTHS:
            found: list[Floats] = []
            pilots = [replace(each, depth=depth) for each in ensembles for _ in range(_PILOTS)]
            self.effort.gather([partial(p.sample, self.network.generator()) for p in pilots], found)
            chances = np.reshape(found, (len(ensembles), _PILOTS))
            if chances.any():
                break
        else:
            return "no walker got there, though the target is not known to be out of reach"
        # Every guide is unbiased, so the steadiest has the greatest mean logarithm.
        best = int(np.log(np.maximum(chances, 1e-3 * chances.max())).mean(axis=1).argmax())
        depth = math.ceil(3 - math.log(chances[best].mean()))
        ensemble = self._sized(
            ensembles[best], depth, max(32, 2.5 * depth) * self.network.replica_scale
        )
        self.network.sources.append(Source(0, ensemble, np.zeros(1, int), self._finer, [0]))
        return self.network.solve(lambda flows: flows[0, :1])

    def _finer(self, ensemble: WeightedEnsemble) -> WeightedEnsemble:
        finer = replace(ensemble, movement=ensemble.movement / 2)
        return self._sized(finer, ensemble.depth + 2, 2 * ensemble.children)

    def _sized(self, ensemble: WeightedEnsemble, depth: int, children: float) -> WeightedEnsemble:
        children = math.ceil(_walkers.affordable(self.origin, children * depth) / depth)
        return replace(ensemble, depth=depth, children=children)

    def _guides(self) -> list[Score]:
        own = [min(region, key=lambda each: float(each(self.table))) for region in self.regions]
        if self.table.size == 1:
            return own[:1]
        land = landscape(self.job.model, self.network.effort.deadline)
        inside = [any(holds(region, well.q) for region in self.regions) for well in land.wells]
        passes = [each.score for each in land.passes if inside[each.goal] > inside[each.source]]
        return [*sorted(passes, key=lambda each: abs(each(self.table))), *own][-_MOST_GUIDES:]

    def result(self, reason: str) -> Chance:
        from scipy.special import betaincinv

        (hits, runs), estimate = self.counts, self.network.estimate
        low = float(betaincinv(hits, runs - hits + 1, 0.025)) if hits else 0.0  # Clopper–Pearson
        high = float(betaincinv(hits + 1, runs - hits, 0.975)) if hits < runs else 1.0
        value, error, method = math.nan, math.nan, "splitting" if self.network.sources else "plain"
        if hits >= _ENOUGH_HITS:
            value, error = hits / runs, math.sqrt(1 / hits - 1 / runs)
        elif estimate is not None and estimate.agreed:
            value, error = float(estimate.values[0]), float(estimate.errors[0])
            low, high = np.minimum(estimate.intervals[0], 1).tolist()
        elif estimate is not None:
            reason += f" while the replicas disagreed, at around {estimate.values[0]:.0e}"
        return Chance(value, (low, high), error, method, reason, self.effort.updates, self.job.seed)

"""The learner as a chain of stays in wells, whose rates independent replicas estimate."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np

from ptql._learning.runs.job import MOST_STEPS, Job
from ptql._util.types import Floats, Integers
from ptql.escape import _walkers
from ptql.escape._effort import Effort
from ptql.escape._scores import Region
from ptql.escape._walkers import LATE, Report, Runner, Walkers

REPLICAS = 16
AGREEING = 0.6  # the coefficient of variation up to which that many replicas are trusted
_BATCH = 4  # plain runs that make one replica
_MATTERS = 0.02  # the share of an answer from which its parts must be trustworthy
_MOST_REFINEMENTS = 3
_DISAGREEING = 2**62  # in place of a count: more of the same replicas will not do


class Sampler(Protocol):
    replicas: ClassVar[int]
    """About how many one sample holds."""

    def sample(self, rng: np.random.Generator, report: Report) -> Floats:
        """Return a row of unbiased estimates for each replica."""


@dataclass(frozen=True)
class PlainRuns:
    """Runs to the first of the `regions`. Until step `patience`, only the first few count.

    A run that is still going at `last_step` ends in one more region, after the others.
    """

    job: Job
    origin: Walkers
    regions: Sequence[Region]
    at_once: int = 0
    patience: int = 0
    last_step: int = MOST_STEPS

    replicas: ClassVar[int] = 16

    def sample(self, rng: np.random.Generator, report: Report) -> Floats:
        """Return replicas of the chance of ending in each region, and then the mean steps."""
        walkers = self.origin.repeat(
            _walkers.affordable(self.origin, self.replicas * _BATCH) // _BATCH * _BATCH
        )
        if self.patience:
            early = Runner(self.job, self.regions[: self.at_once], None, report, rng)
            early.run(walkers, last_step=self.patience)
            walkers["status"][walkers["status"] == LATE] = _walkers.GOING
        Runner(self.job, self.regions, None, report, rng).run(walkers, last_step=self.last_step)
        ends = np.where(walkers["status"] == LATE, len(self.regions), walkers["status"])
        rows = np.column_stack([ends[:, None] == np.arange(len(self.regions) + 1), walkers["step"]])
        return np.asarray(rows.reshape(-1, _BATCH, rows.shape[1]).mean(axis=1))


@dataclass
class Source:
    """Replicas of some of the flows out of one `node`.

    `columns` gives the node that each of the sampler's numbers flows to. The column after the last
    node takes the time that the flows need, and -1 discards a number.
    """

    node: int
    sampler: Sampler
    columns: Integers
    refine: Callable[[Any], Sampler] | None = None
    expected: Sequence[int] = ()
    """Nodes to which some flow is known to go."""
    least: int = REPLICAS
    samples: list[Floats] = field(default_factory=list)
    calls: int = 0
    refinements: int = 0
    per_step: bool = False
    """Whether its flows are divided by its own time, so that they add to those of other sources."""

    def rows(self, nodes: int) -> Floats:
        rows: Floats = np.vstack(self.samples) @ (self.columns[:, None] == np.arange(nodes + 1))
        if self.per_step:  # a ratio of means, and each replica's part in its error
            times = rows[:, -1:] / rows[:, -1].mean()
            rows = (rows - (times - 1) * rows.mean(axis=0)) / rows[:, -1].mean()
            rows[:, -1] = 0
        return rows


class Estimate(NamedTuple):
    """Positive numbers with their relative standard errors and 95% intervals."""

    values: Floats
    errors: Floats
    intervals: Floats
    agreed: bool


class Network:
    """`flows[i, j]` goes from node i to node j in the time `flows[i, -1]`."""

    def __init__(self, job: Job, effort: Effort, nodes: int, rel_error: float) -> None:
        self.job, self.effort, self.nodes, self.rel_error = job, effort, nodes, rel_error
        self.sources: list[Source] = []
        self.known = np.zeros((nodes, nodes + 1))
        self.unseen = np.zeros((nodes, nodes + 1))
        """Bounds on the flows along which no trial arrived."""
        self.estimate: Estimate | None = None
        self._pilots = 0

    @property
    def replica_scale(self) -> float:
        """For a fine `rel_error`, larger replicas cost less than more of them."""
        return min(max(1.0, (0.1 / self.rel_error) ** 2), 8.0)

    def generator(self) -> np.random.Generator:
        """Return fresh random numbers for work in the calling thread."""
        self._pilots += 1
        return _walkers.generator(self.job, self._pilots)

    def flows(self) -> Floats:
        flows = self.known.copy()
        for source in self.sources:
            flows[source.node] += source.rows(self.nodes).mean(axis=0)
        return flows

    def solve(
        self,
        answer: Callable[[Floats], Floats],
        doubt: Callable[[Callable[[Floats], Floats]], str] | None = None,
    ) -> str:
        """Add replicas until they agree, and each number of the answer has its `rel_error`.

        If `doubt` gives a reason against the answer, there is no estimate, and that is returned.
        """
        wanted = [source.least for source in self.sources]
        while True:
            for number, count in enumerate(wanted):
                self._extend(number, count)
            self.estimate, wanted = self.assess(answer)
            if doubt is not None and (reason := doubt(answer)):
                self.estimate = None
                return reason
            if all(n <= len(s.rows(self.nodes)) for n, s in zip(wanted, self.sources, strict=True)):
                return ""
            for number, source in enumerate(self.sources):
                count = len(source.rows(self.nodes))
                if wanted[number] == _DISAGREEING:
                    assert source.refine is not None
                    better = source.refine(source.sampler)
                    self.sources[number] = replace(
                        source, sampler=better, samples=[], refinements=source.refinements + 1
                    )
                    wanted[number] = REPLICAS
                wanted[number] = min(wanted[number], 4 * count)

    def _extend(self, number: int, count: int) -> None:
        source = self.sources[number]
        have = len(source.rows(self.nodes)) if source.samples else 0
        keys = range(
            source.calls, source.calls + math.ceil((count - have) / source.sampler.replicas)
        )
        source.calls += len(keys)
        sample = source.sampler.sample
        calls = [partial(sample, _walkers.generator(self.job, number, key)) for key in keys]
        self.effort.gather(calls, source.samples)

    def assess(self, answer: Callable[[Floats], Floats]) -> tuple[Estimate, list[int]]:
        """Return the answer so far, by the delta method, and the replicas that sources need."""
        from scipy.special import stdtrit

        flows = self.flows()
        values = answer(flows)
        usable = (values > 0) & (values < math.inf)
        slopes = np.zeros((*flows.shape, len(values)))  # of the values' logarithms
        for place in zip(*flows.nonzero(), strict=True):
            nudged = flows.copy()
            nudged[place] *= 1 + 1e-6
            change = answer(nudged)[usable] / values[usable] - 1
            slopes[place][usable] = change / (1e-6 * flows[place])
        rows = [source.rows(self.nodes) for source in self.sources]
        counts = np.array([len(each) for each in rows])
        spreads, variations = np.zeros((len(rows), len(values))), []
        for spread, source, each in zip(spreads, self.sources, rows, strict=True):
            variations.append(variation := _variation(source, each, slopes[source.node]))
            spread[:] = (each @ slopes[source.node]).std(axis=0, ddof=1)
            if source.refine is not None:  # split replicas that miss their tail look too steady
                spread *= 1 + min(variation, 1) ** 2 / 2
        variances = spreads**2 / counts[:, None]
        errors = np.sqrt(variances.sum(axis=0))
        # Neyman's allocation, for each value that is not yet precise enough.
        shares = spreads * spreads.sum(axis=0) * (errors > self.rel_error)
        wanted = (
            np.ceil(1.1 * shares.max(axis=1, initial=0) / self.rel_error**2).astype(int).tolist()
        )
        agreed = True
        for number, (source, count) in enumerate(zip(self.sources, counts.tolist(), strict=True)):
            # A skewed sample needs many more replicas before its spread can be believed.
            enough = math.ceil(REPLICAS * (variations[number] / AGREEING) ** 4)
            agreed &= enough <= count
            refinable = source.refine is not None and source.refinements < _MOST_REFINEMENTS
            if refinable and enough > max(2 * REPLICAS, count):
                wanted[number] = _DISAGREEING
            else:
                wanted[number] = max(wanted[number], enough)
        with np.errstate(all="ignore"):
            freedom = errors**4 / (variances**2 / (counts[:, None] - 1)).sum(axis=0)  # Welch's
            half = np.where(errors > 0, stdtrit(freedom, 0.975) * errors, 0)
            # Wide enough whether it is the value, its logarithm or its inverse that is normal.
            factor = 1 / np.maximum(1 - half, 0)
            intervals = np.column_stack([values / factor, np.where(values, values * factor, 0)])
        return Estimate(values, errors, intervals, agreed), wanted


def _variation(source: Source, rows: Floats, slopes: Floats) -> float:
    """Return the greatest coefficient of variation among the flows that matter to the answer."""
    means = rows.mean(axis=0)
    if len(source.expected) and not means[list(source.expected)].any():
        return math.sqrt(len(rows))
    matters = np.abs(slopes).max(axis=1) * means > _MATTERS
    return float((rows[:, matters] / means[matters]).std(axis=0, ddof=1).max(initial=0))

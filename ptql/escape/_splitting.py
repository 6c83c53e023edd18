"""Forward flux: a rare rate as the rate of passing a first level, times the chance of each next.

The estimate is unbiased whatever the score and the levels are; they decide only its variance.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ptql._learning.runs.job import Job
from ptql._util.types import Booleans, Floats, Integers
from ptql.escape import _walkers
from ptql.escape._scores import Region, Score
from ptql.escape._walkers import LATE, ROSE, Report, Runner, Walkers

_PILOT_TRIALS, _MOST_PILOT_TRIALS = 384, 25_000
_PASSING = 1 / 3  # of the trials get to the next level
_MOST_LEVELS = 600  # by then the rate is near the least float
_PATIENCE = 200  # settling times, after which a trial counts as caught on the way
_FIRST_QUANTILE = 0.84


class CaughtError(Exception):
    """Trials came to rest where they neither arrive nor return."""


@dataclass(frozen=True)
class Stage:
    """The trials from one level. Each starts from one of `starts`, and may rise to the next."""

    starts: Floats
    parents: Integers
    rose: Booleans
    arrived: Booleans


@dataclass(frozen=True)
class Ladder:
    """One way out of a well, or if `settling` is 0, on from a start that runs never return to.

    Trials end in any of the `regions`. Of several ladders from one well, each counts the arrivals
    at which its own of the `ways` scores most, so that their rates add up.
    """

    job: Job
    origin: Walkers
    settling: int
    regions: Sequence[Region]
    guide: Score
    ways: Sequence[Score] = ()
    way: int = 0
    low: float = -math.inf
    levels: tuple[float, ...] = ()
    flux: float = 1.0
    trials: int = _PILOT_TRIALS

    def sample(
        self, rng: np.random.Generator, report: Report, log: list[Stage] | None = None
    ) -> Floats:
        """Return one replica's rate, or chance, of arriving in each region."""
        runner = Runner(self.job, self.regions, self.guide, report, rng)
        walkers, weights, mass = self._first_crossings(runner)
        flows = np.zeros(len(self.regions))
        for level in (*self.levels[bool(self.settling) :], math.inf):
            if not len(walkers):
                break
            parents = _walkers.resample(weights, self.trials, rng)
            ends = self._try(runner, _walkers.clones(walkers, parents), level)
            rose, own = ends["status"] == ROSE, self._own_arrivals(runner, ends)
            if log is not None:
                log.append(Stage(runner.tables(walkers), parents, rose, own))
            flows += mass / self.trials * np.bincount(ends["status"][own], minlength=len(flows))
            walkers = ends.compress(rose)
            weights, mass = np.ones(len(walkers)), mass * len(walkers) / self.trials
        return flows

    def _first_crossings(self, runner: Runner) -> tuple[Walkers, Floats, float]:
        """Return walkers that have just passed the first level, their weights, and the rate."""
        if not self.settling:
            return self.origin, np.ones(1), 1.0
        exposure = self.trials / 2 / self.flux
        count = _walkers.affordable(self.origin, min(max(exposure / self.settling / 4, 16), 64))
        window, room = max(self.settling, math.ceil(exposure / count)), -(-self.trials // count)
        walkers = _walkers.clones(self.origin, np.zeros(count, int))
        begin, kept = int(self.origin["step"][0]) + self.settling, self.origin.repeat(count * room)
        runner.run(
            walkers, low=self.low, high=self.levels[0], last_step=begin + window, kept=kept,
            first_counted=begin,
        )  # fmt: skip
        crossings = walkers["crossings"]
        shares = np.minimum(crossings, room)
        weights = np.repeat(crossings / np.maximum(shares, 1), shares)
        rate = crossings.sum() / max(np.maximum(walkers["step"] - begin, 0).sum(), 1)
        return kept.compress((np.arange(room) < shares[:, None]).ravel()), weights, float(rate)

    def _try(self, runner: Runner, walkers: Walkers, level: float) -> Walkers:
        if not self.settling:
            return runner.run(walkers, high=level)
        runner.run(
            walkers, low=self.low, high=level, duration=max(_PATIENCE * self.settling, 10**6)
        )
        if (walkers["status"] == LATE).any():
            raise CaughtError
        return walkers

    def _own_arrivals(self, runner: Runner, ends: Walkers) -> Booleans:
        own: Booleans = ends["status"] >= 0
        if len(self.ways) > 1 and own.any():
            tables = runner.tables(ends.compress(own))
            own[own] = np.argmax([way(tables) for way in self.ways], axis=0) == self.way
        return own


@dataclass(frozen=True)
class Pilot:
    """A ladder with its levels. `rate` is rough, and if no trial arrived it is an upper bound."""

    ladder: Ladder
    rate: float
    arrived: bool
    elsewhere: bool = False
    """Whether the way led only to arrivals that another ladder counts."""


def place_levels(
    ladder: Ladder,
    settled: Walkers,
    goals: Sequence[int],
    negligible: float,
    report: Report,
    rng: np.random.Generator,
) -> Pilot:
    """Put each level where a third of the trials get to, until they arrive in the `goals`."""
    runner = Runner(ladder.job, ladder.regions, ladder.guide, report, rng)
    ladder, level = replace(ladder, trials=_walkers.affordable(settled, _PILOT_TRIALS)), -math.inf
    if ladder.settling:
        scores = ladder.guide(runner.tables(settled))
        low, level = np.quantile(scores, [0.5, _FIRST_QUANTILE]).tolist()
        level = max(level, low + 1e-9 * (1 + abs(low)))
        ladder = replace(ladder, low=low, levels=(level,), flux=4 / ladder.settling)
    walkers, weights, mass = ladder._first_crossings(runner)
    for _ in range(3 if ladder.settling else 0):
        if len(walkers) < ladder.trials / 8:
            ladder = replace(ladder, flux=max(mass, ladder.flux / 16))
            walkers, weights, mass = ladder._first_crossings(runner)
    if not len(walkers):
        return Pilot(ladder, 6 * ladder.flux / ladder.trials, False)
    ladder, count, rate = replace(ladder, flux=mass), ladder.trials, 0.0
    while len(ladder.levels) < _MOST_LEVELS and mass > max(negligible, 1e-3 * rate):
        starts, stream = (
            _walkers.clones(walkers, _walkers.resample(weights, count, rng)),
            runner.stream,
        )
        ends = ladder._try(runner, starts.copy(), math.inf)
        arrived = np.isin(ends["status"], goals)
        own = arrived & ladder._own_arrivals(runner, ends)
        if arrived.mean() >= _PASSING:
            elsewhere = not (rate or own.any())
            return Pilot(ladder, rate + mass * own.mean(), not elsewhere, elsewhere)
        peaks = np.where(arrived, math.inf, ends["peak"])
        higher = np.sort(peaks[(peaks > level) & ~arrived])
        if len(higher) < 4:  # the score is stuck, or rises only by rare leaps
            if count < _walkers.affordable(walkers, _MOST_PILOT_TRIALS) and own.sum() < 4:
                count *= 4
                continue
            rate, mass = rate + mass * own.mean(), mass * (3 + len(higher)) / count
            break
        level = float(higher[-min(max(int(_PASSING * count) - arrived.sum(), 1), len(higher))])
        # The same streams take the best trials to the new level again, where they now stop.
        starts["status"][peaks < level], runner.stream = LATE, stream
        ends = runner.run(starts, low=ladder.low, high=level)
        rate += mass * (own & (ends["status"] >= 0)).mean()
        walkers = ends.compress(ends["status"] == ROSE)
        weights, mass = np.ones(len(walkers)), mass * len(walkers) / count
        ladder = replace(ladder, levels=(*ladder.levels, level), trials=count)
    return Pilot(ladder, rate or mass, rate > 0)

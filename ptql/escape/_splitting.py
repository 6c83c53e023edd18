"""Forward flux: a rare rate as the rate of passing a first level, times the chance of each next.

The estimate is unbiased whatever the score and the levels are; they decide only its variance.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from ptql._learning.runs.job import MOST_STEPS, Job
from ptql._util.types import Booleans, Floats, Integers
from ptql.escape import _walkers
from ptql.escape._scores import Region, Score
from ptql.escape._walkers import FELL, LATE, ROSE, Report, Runner, Walkers

_PILOT_TRIALS, _MOST_PILOT_TRIALS = 384, 25_000
_PASSING = 1 / 3  # of the trials get to the next level
_MOST_LEVELS = 600  # by then the rate is near the least float
_FLOOR_GAP = 2  # levels
_FIRST_QUANTILE = 0.84


class CaughtError(Exception):
    """Trials came to rest where they neither arrive nor return."""

    def __str__(self) -> str:
        return "on the way, runs come to rest at no known equilibrium"


class UnsettledError(Exception):
    """Trials return to a well that they have changed for longer than it had to settle.

    Its argument is the number of steps that the next attempt should settle for.
    """


@dataclass(frozen=True)
class Stage:
    """The trials from one level. Each starts from one of `starts`, and may rise to the next."""

    starts: Floats
    parents: Integers
    rose: Booleans
    arrived: Booleans
    multiplicities: Floats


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
    patience: int = MOST_STEPS
    """The steps after which a trial counts as caught on the way."""
    stale: Booleans | None = None
    """Entries that are still near their start, which is harmless while none becomes the best."""
    ways: Sequence[Score] = ()
    way: int = 0
    low: float = -math.inf
    levels: tuple[float, ...] = ()
    flux: float = 1.0
    trials: int = _PILOT_TRIALS

    replicas: ClassVar[int] = 1

    def with_trials(self, trials: float) -> Ladder:
        return replace(self, trials=_walkers.affordable(self.origin, trials))

    def sample(
        self, rng: np.random.Generator, report: Report, log: list[Stage] | None = None
    ) -> Floats:
        """Return one replica's arrivals in each region, and then the time that they take.

        The unit is one run from a start, or else one step of waiting for the first level. The time
        includes that of the trials, which may linger in shallow wells.
        """
        runner = Runner(self.job, self.regions, self.guide, report, rng)
        walkers, weights, mass = self._first_crossings(runner)
        flows, time = np.zeros(len(self.regions)), 1.0
        for stage in range(bool(self.settling), len(self.levels) + 1):
            if not len(walkers):
                break
            parents = _walkers.resample(weights, self.trials, rng)
            ends = _walkers.clones(walkers, parents)
            begun, floors = ends["step"].copy(), self._floors(stage)
            status = self._try(runner, ends, stage)["status"]
            rose, own = status == ROSE, self._own_arrivals(runner, ends)
            counts, each = _walkers.multiplicities(ends), mass / self.trials
            if log is not None:
                log.append(Stage(runner.tables(walkers), parents, rose, own, counts))
            followed = (status != FELL) | (ends["passed"] == len(floors) - 1)
            time += each * (counts * followed * (ends["step"] - begun)).sum()
            if own.any():
                flows += each * np.bincount(status[own], counts[own], len(flows))
            walkers, weights = ends.compress(rose), counts[rose]
            mass = each * weights.sum()
        return np.append(flows, time)

    def _first_crossings(self, runner: Runner) -> tuple[Walkers, Floats, float]:
        """Return walkers that have just passed the first level, their weights, and the rate."""
        if not self.settling:
            return self.origin, np.ones(1), 1.0
        exposure = self.trials / self.flux
        count = _walkers.affordable(self.origin, min(max(exposure / self.settling / 4, 16), 64))
        window, room = max(self.settling, math.ceil(exposure / count)), -(-self.trials // count)
        walkers = _walkers.clones(self.origin, np.zeros(count, int))
        begin, kept = int(self.origin["step"][0]) + self.settling, self.origin.repeat(count * room)
        runner.run(
            walkers, floors=[self.low], high=self.levels[0], last_step=begin + window,
            kept=kept, first_counted=begin,
        )  # fmt: skip
        crossings = walkers["passed"]
        shares = np.minimum(crossings, room)
        weights = np.repeat(crossings / np.maximum(shares, 1), shares)
        rate = crossings.sum() / max(walkers["waited"].sum(), 1)
        return kept.compress((np.arange(room) < shares[:, None]).ravel()), weights, float(rate)

    def _floors(self, stage: int) -> tuple[float, ...]:
        """Return the scores at which falling trials are thinned, and last where they are back."""
        below = self.levels[: max(stage - _FLOOR_GAP, 0)][::-_FLOOR_GAP] if self.settling else ()
        return *below[: _walkers.MOST_FLOORS - 1], self.low

    def _try(self, runner: Runner, walkers: Walkers, stage: int) -> Walkers:
        """Run trials from the level before `stage`."""
        high = self.levels[stage] if stage < len(self.levels) else math.inf
        runner.run(walkers, floors=self._floors(stage), high=high, duration=self.patience)
        if (walkers["status"] == LATE).any():
            raise CaughtError
        if self.stale is not None:
            fallen = walkers.compress(walkers["status"] == FELL)
            if self.stale[np.arange(len(self.stale)), runner.tables(fallen).argmax(axis=2)].any():
                raise UnsettledError(self.settling)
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
    ladder, level = replace(ladder, levels=()).with_trials(_PILOT_TRIALS), -math.inf
    if ladder.settling:
        scores = ladder.guide(runner.tables(settled))
        low, level = np.quantile(scores, [0.5, _FIRST_QUANTILE]).tolist()
        level = max(level, low + 1e-9 * (1 + abs(low)))
        ladder = replace(ladder, low=low, levels=(level,), flux=4 / ladder.settling)
    walkers, weights, mass = ladder._first_crossings(runner)
    for _ in range(2 if ladder.settling else 0):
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
        ends = ladder._try(runner, starts.copy(), len(ladder.levels))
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
        starts["status"][peaks < level], runner.stream = FELL, stream
        ladder = replace(ladder, levels=(*ladder.levels, level), trials=count)
        ends = ladder._try(runner, starts, len(ladder.levels) - 1)
        rose, each = ends["status"] == ROSE, mass / count
        rate += each * _walkers.multiplicities(ends.compress(own & (ends["status"] >= 0))).sum()
        walkers = ends.compress(rose)
        weights = each * _walkers.multiplicities(walkers)
        mass = weights.sum()
    return Pilot(ladder, rate or mass, rate > 0)

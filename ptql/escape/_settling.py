"""Plain runs that show how long the learner takes to settle, and whether it then stays."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ptql._learning.runs.job import Job
from ptql._util.types import Booleans, Floats, Integers
from ptql.escape import _walkers
from ptql.escape._scores import Region, Score
from ptql.escape._walkers import LATE, Report, Runner, Walkers

_RUNS = 64
_CHEAP_STAY = 20_000  # steps, up to which plain runs cost less than a pilot of splitting
_FEW = 4  # arrivals
_FROZEN = 1000  # relaxations of an entry, after which runs that differ will always differ
_NEGLIGIBLE_SHARE = 1e-3  # of an even share of the visits
_TAIL_RELAXATIONS = 8  # of the slowest entry, after which the tails have formed too
_STALE_RELAXATIONS = 4
_MINOR_STATE = 0.05  # of an even share of the visits
_LONGEST_BURN_IN = 8  # settling times


@dataclass(frozen=True)
class Settled:
    """Runs have forgotten their start after `steps`. The `walkers` are some that have stayed.

    A well is `deep` if a stay is too long for plain runs, and settling is next to no part of it.
    """

    steps: int
    deep: bool
    walkers: Walkers
    stay: float
    """Roughly the mean stay; if the well is deep, what it is known to exceed."""
    burn_in: int = 0
    """In a deep well, the steps after which rare events, too, come at their lasting rate."""
    stale: Booleans | None = None
    """The entries, if any, that are too seldom updated to have settled by then."""


def settle(
    job: Job,
    origin: Walkers,
    regions: Sequence[Region],
    scores: Sequence[Score],
    rel_error: float,
    report: Report,
    rng: np.random.Generator,
    least_steps: float = 0,
    cheap_stay: int = _CHEAP_STAY,
) -> Settled:
    """Run clones of `origin` for twice as long again and again, replacing those that arrive."""
    runner = Runner(job, regions, None, report, rng)
    count, rate = _walkers.affordable(origin, _RUNS), job.schedule(1)
    walkers, age = _walkers.clones(origin, np.zeros(count, int)), 0

    def advance(steps: int) -> tuple[Walkers, Walkers]:
        """Return the runs that stay, as they were before and after."""
        before = _walkers.clones(walkers, np.arange(count) % len(walkers))
        after = runner.run(before.copy(), duration=steps)
        return before[after["status"] == LATE], after[after["status"] == LATE]

    span, settled = int(2 / rate), False
    while not settled:
        before, walkers = advance(span)
        age += span
        if not len(walkers):
            return Settled(age, False, walkers, age / math.log(count))
        visits = (runner.visits(walkers) - runner.visits(before)).mean(axis=0)
        counted = visits > _NEGLIGIBLE_SHARE * span / job.model.mdp.available.sum()
        tables = runner.tables(before), runner.tables(walkers)
        relaxations = rate * np.quantile(visits[counted], 0.1)
        settled = (
            len(walkers) >= count / 4
            and age >= least_steps
            and relaxations >= 1.5
            and all(_forgets(score(tables[0]), score(tables[1])) for score in scores)
        )
        if relaxations > _FROZEN and age > 8 * least_steps and not settled:
            return Settled(age, False, walkers, age)
        span = age
    burn_in = age
    for _ in range(2):  # the first round shows the burn-in, which a stay must far exceed too
        short_stay = max(cheap_stay, 2 * burn_in / min(rel_error, 0.1))
        walkers = advance(span := max(age, int(_FEW * short_stay / count)))[1]
        if count - len(walkers) >= _FEW:
            return Settled(age, False, walkers, span / math.log(count / max(len(walkers), 0.5)))
        burn_in, stale = _burn_in(job, runner.visits(walkers), age)
        if burn_in == age:
            break
    return Settled(age, True, walkers, short_stay, burn_in, stale)


def _burn_in(job: Job, visits: Integers, age: int) -> tuple[int, Booleans | None]:
    """A fall needs seldom updated entries to be low at once, long after the bulk looks settled."""
    shares = visits / visits[0].sum()
    by_state = shares.mean(axis=0).sum(axis=1, keepdims=True)
    watched = job.model.mdp.available & (by_state >= _MINOR_STATE / len(by_state))
    # Not the mean: an entry is neglected in most runs while a few happen to favour it.
    speeds = job.schedule(1) * np.quantile(shares, 0.1, axis=0)
    slowest = max(speeds[watched].min(), _TAIL_RELAXATIONS / (_LONGEST_BURN_IN * age))
    steps = max(age, round(_TAIL_RELAXATIONS / slowest))
    stale = watched & (speeds * steps < _STALE_RELAXATIONS)
    return steps, stale if stale.any() else None


def _forgets(before: Floats, after: Floats) -> bool:
    """Return whether a score has stopped drifting, and no longer depends on what it was."""
    spread, rounding = after.std(), 1e-9 * (1 + np.abs(after).max())
    covariance = np.mean((before - before.mean()) * (after - after.mean()))
    return bool(
        abs(after.mean() - before.mean()) <= 0.5 * spread + rounding
        and covariance <= 0.3 * spread * before.std() + rounding**2
        and before.std() >= 0.6 * spread - rounding
    )

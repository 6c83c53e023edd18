"""Learning a better score from the trials that a poor one guided.

The ideal score is the logarithm of the chance of arriving. Going back from the last level, a
Poisson regression fits that chance on the entries of Q and on each state's greatest entry.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ptql._util.types import Booleans, Floats
from ptql.escape._network import Network
from ptql.escape._scores import Score
from ptql.escape._splitting import Ladder, Pilot, Stage
from ptql.escape._walkers import Report

_RIDGE = 20.0  # in arrivals, for a slope in standard deviations
_THEORY = 0.25  # of the fitted slopes' size, which the first score adds to them
_ENOUGH_ANCESTORS = 6.0  # a replica's squared coefficient of variation is about 1 over theirs
_FIRST_LOOK, _LESSON = 2, 12  # replicas
_MOST_LESSONS = 4
_MANY_LEVELS = 20
_MOST_ENTRIES = 2**25  # in the tables of a lesson

Log = list[Stage]


def improved(ladder: Ladder, network: Network, place: Callable[[Ladder], Pilot]) -> Ladder:
    """Return a ladder whose arrivals descend from enough of its first crossings.

    If they do not, something that the score misses decides who arrives, and its replicas are so
    skewed that a few of them can agree on a wrong answer. `place` gives a new score its levels.
    """
    available, effort = ladder.job.model.mdp.available, network.effort
    if available.size == 1 or not ladder.settling:
        return ladder
    theory = ladder.guide
    if len(ladder.levels) > _MANY_LEVELS:  # the pilot may have crept along behind a stale entry
        other = place(replace(ladder, guide=_spread_out(theory, available)))
        if other.arrived and _work(other.ladder) < 0.8 * _work(ladder):
            ladder = other.ladder
    best, best_yield = ladder, 0.0
    lessons: list[Floats] = []
    while True:
        logs: list[Log] = []
        room = _MOST_ENTRIES / (available.size * _work(ladder))
        if room < 1:
            return best
        for count in (_FIRST_LOOK, int(min(3 * room, _LESSON)) - _FIRST_LOOK):
            calls = [partial(_logged, ladder, network.generator()) for _ in range(count)]
            effort.gather(calls, logs)
            if (
                ancestors := float(np.mean([_ancestors(log) for log in logs]))
            ) >= _ENOUGH_ANCESTORS:
                return ladder
        if (each_trial := max(ancestors - 1, 0.1) / ladder.trials) > best_yield:
            best, best_yield = ladder, each_trial
        if len(lessons) < _MOST_LESSONS:
            lessons.append(_mean_slope(logs, available))
            slope = np.average(lessons, axis=0, weights=range(1, len(lessons) + 1))
            guide = _tempered(slope, theory, available)
            if slope.any() and (pilot := place(replace(ladder, guide=guide))).arrived:
                ladder = pilot.ladder.with_trials(max(pilot.ladder.trials, 1.5 * ladder.trials))
                continue
        return best.with_trials(max(best.trials, _ENOUGH_ANCESTORS / best_yield))


def _tempered(slope: Floats, theory: Score, available: Booleans) -> Score:
    """Return a score with the fitted slopes that still rises along every way out.

    A fit sees only the common way. A rare one that its score went down along would make replicas
    agree on too long a time.
    """
    own, best = np.zeros(available.shape), slope[-len(available) :]
    own[available] = slope[: -len(available)]
    side = np.sign(theory.best + theory.own.sum(axis=1))
    own, best = np.where(side[:, None] * own < 0, 0, own), np.where(side * best < 0, 0, best)
    share = _THEORY * _size(Score(own, best)) / _size(theory) or 1
    return Score(own + share * theory.own, best + share * theory.best)


def _spread_out(theory: Score, available: Booleans) -> Score:
    """Return a score in which a state's other entries count as much as its best."""
    shares = available / available.sum(axis=1, keepdims=True)
    return Score(theory.own + shares * theory.best[:, None], theory.best)


def _work(ladder: Ladder) -> int:
    return ladder.trials * len(ladder.levels)


def _size(score: Score) -> float:
    return float(np.abs(score.own).sum() + np.abs(score.best).sum())


def _logged(ladder: Ladder, rng: np.random.Generator, report: Report) -> Log:
    log: Log = []
    ladder.sample(rng, report, log)
    return log


def _gains(stage: Stage, onward: Floats) -> Floats:
    """Return the arrivals from each start of a stage, given those from each of the next stage."""
    gains = stage.arrived.astype(float)
    if len(onward):
        gains[stage.rose] = onward
    return np.asarray(
        np.bincount(stage.parents, gains * stage.multiplicities, len(stage.starts)), float
    )


def _ancestors(log: Log) -> float:
    """Return the effective number of first crossings from which the arrivals descend."""
    gains = np.zeros(0)
    for stage in reversed(log):
        # A start that stands for several has had as many children, so it is not weighted again.
        gains = _gains(stage, gains / stage.multiplicities[stage.rose][: len(gains)])
        gains /= gains.max() or 1
    return float(gains.sum() ** 2 / (gains @ gains)) if gains.any() else 0.0


def _mean_slope(logs: Sequence[Log], available: Booleans) -> Floats:
    """Return the slope of the logarithm of the chance of arriving, averaged over the levels."""
    onward, slopes = [np.zeros(0)] * len(logs), [np.zeros(available.sum() + len(available))]
    for level in reversed(range(max(map(len, logs)))):
        stages = {number: log[level] for number, log in enumerate(logs) if len(log) > level}
        tries = [np.bincount(s.parents, minlength=len(s.starts)) for s in stages.values()]
        slope, fitted = _regress(
            np.vstack([_features(stage.starts, available) for stage in stages.values()]),
            np.hstack(tries),
            np.hstack([_gains(stage, onward[number]) for number, stage in stages.items()]),
        )
        parts = np.split(fitted, np.cumsum([len(each) for each in tries])[:-1])
        for number, part in zip(stages, parts, strict=True):
            onward[number] = part
        slopes.append(slope)
    return np.asarray(np.mean(slopes, axis=0))


def _features(q: Floats, available: Booleans) -> Floats:
    return np.hstack([q[:, available], q.max(axis=2)])


def _regress(x: Floats, tries: Floats, gains: Floats) -> tuple[Floats, Floats]:
    """Return the slope of the logarithm of the gain a try, and the fitted gains."""
    from scipy.optimize import minimize
    from scipy.special import log_softmax

    if not gains.any():
        return np.zeros(x.shape[1]), np.zeros(len(x))
    spread = x.std(axis=0)
    spread[spread <= 1e-9 * np.abs(x).max()] = np.inf
    z, shares = (x - x.mean(axis=0)) / spread, gains / gains.sum()
    ridge, exposure = _RIDGE * (shares @ shares), np.log(tries + 1e-9)

    def loss(beta: Floats) -> tuple[float, Floats]:
        logs = log_softmax(z @ beta + exposure)
        return ridge / 2 * beta @ beta - shares @ logs, ridge * beta + (np.exp(logs) - shares) @ z

    beta = minimize(loss, np.zeros(len(spread)), jac=True, method="L-BFGS-B", tol=1e-5).x
    fitted = np.exp(z @ beta - (z @ beta).max())
    return beta / spread, fitted * gains.sum() / (tries @ fitted)

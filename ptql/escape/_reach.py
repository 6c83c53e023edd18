"""Bounds that Q can never pass from a given table, which prove a target unreachable."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ptql._learning.runs.job import Job
from ptql._model import invariance
from ptql._model.choice import EpsilonGreedy
from ptql._model.model import Model
from ptql._util.types import Booleans, Floats
from ptql.escape._scores import Region

_MOST_ROUNDS, _MOST_WORK = 3000, 3e7  # the work is in outcomes visited


def can_reach(job: Job, q: Floats, regions: Sequence[Region], state: int = -1) -> bool:
    """Return False if a run from q, in `state` or else yet to begin, never enters the regions."""
    low, high = bounds(job, q, state)

    def greatest(weights: Floats, least: Floats, most: Floats) -> float:
        used = weights != 0
        return float(weights[used] @ np.where(weights > 0, most, least)[used])

    states = low.max(axis=1), high.max(axis=1)
    return any(
        all(greatest(s.own, low, high) + greatest(s.best, *states) >= s.level for s in region)
        for region in regions
    )


def bounds(job: Job, q: Floats, state: int = -1) -> tuple[Floats, Floats]:
    """Return tables that hold every later Q of a run.

    Each bound moves out to the furthest target, with a margin, until no target passes it.
    """
    model, mdp, step_size = job.model, job.model.mdp, job.schedule(1)
    updated = (mdp.available & visited_states(job, state)[:, None]).ravel()
    low, high = q.ravel().copy(), q.ravel().copy()
    size = max(np.abs(q[mdp.available]).max(), *np.abs(mdp.reward_range), model.half_width)
    rounds = max(20, min(_MOST_ROUNDS, int(_MOST_WORK / len(mdp.probability))))
    for count in range(rounds + mdp.states + 2):
        with np.errstate(all="ignore"):
            least, most = _targets(model, low.reshape(q.shape), high.reshape(q.shape), step_size)
            falls, rises = updated & ~(least >= low), updated & ~(most <= high)
            falls, rises = falls & (low > -np.inf), rises & (high < np.inf)
            if not (falls.any() or rises.any()):
                return low.reshape(q.shape), high.reshape(q.shape)
            # A bound that is slow to settle takes longer strides, and at last gives up.
            margin = (
                size * 10.0 ** max(-12, (30 * count / rounds) - 14) if count < rounds else np.inf
            )
            low[falls] = np.fmax(least[falls] - margin, -np.inf)
            high[rises] = np.fmin(most[rises] + margin, np.inf)
    return np.full(q.shape, -np.inf), np.where(mdp.available, np.inf, -np.inf)


def visited_states(job: Job, state: int = -1) -> Booleans:
    """Return the states that a run can come to."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import breadth_first_order

    mdp, hub = job.model.mdp, job.model.mdp.states  # the hub stands for the start of an episode
    if job.restart is not None:
        return np.ones(hub, bool)
    goals = np.append(np.where(mdp.terminated, hub, mdp.next_state), np.flatnonzero(mdp.initial))
    offsets = np.append(mdp.offsets[:: mdp.actions], len(goals)).astype(np.int32)
    graph = csr_array((np.ones(len(goals)), goals.astype(np.int32), offsets), (hub + 1, hub + 1))
    return np.isin(np.arange(hub), breadth_first_order(graph, state % (hub + 1))[0])


def _targets(model: Model, low: Floats, high: Floats, step_size: float) -> tuple[Floats, Floats]:
    """Return each pair's least and greatest target while Q is between the bounds."""
    mdp, learner, blur = model.mdp, model.learner, model.half_width
    least, most = low.max(axis=1), high.max(axis=1)
    if learner.on_policy:
        if not isinstance(model.choice, EpsilonGreedy) or model.epsilon:
            least = low.min(axis=1, where=mdp.available, initial=np.inf)
        least, most = least - blur, most + blur
    firsts, ends = mdp.offsets[:-1][mdp.available.ravel()], []
    for values, extreme in ((least, np.minimum), (most, np.maximum)):
        seen = np.where(mdp.terminated, 0, np.clip(values, -1e300, 1e300)[mdp.next_state])
        if learner.on_policy:
            targets = invariance._target(model, mdp.reward, seen)
        else:
            targets = mdp.reward + mdp.discount * seen
        ends.append(np.zeros(low.size))
        ends[-1][mdp.available.ravel()] = extreme.reduceat(targets, firsts)
    if learner.rule != "utility_q_learning":
        return ends[0], ends[1]
    used = mdp.available.ravel()
    errors = (ends[0] - high.ravel())[used].min(), (ends[1] - low.ravel())[used].max()
    return (
        ends[0] - _overshoot(model, -1, -errors[0], step_size),
        ends[1] + _overshoot(model, 1, errors[1], step_size),
    )


def _overshoot(model: Model, side: int, widest: float, step_size: float) -> float:
    """Bound how far past its target utility Q-learning can step, from errors up to `widest`."""
    errors = invariance.ladder()
    errors = errors[: max(2, errors.searchsorted(widest) + 1)]
    felt = model.valuation(np.clip(side * errors[1:], *model.valuation.domain))
    moves = side * step_size * (felt - model.learner.level)
    return float((moves - errors[:-1]).max(where=moves > 0, initial=-np.inf))

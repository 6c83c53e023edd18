"""The flow that a run tracks, read at counts of updates."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from ptql import meanfield
from ptql._learning.results import Run
from ptql._util.types import Floats, Integers
from ptql.meanfield._field import Field
from ptql.schedules import Schedule

_POINTS = 1000  # evenly spaced on a log scale
_SWEEPS = 4  # of the chain for each point, by which the shares of visits keep up with Q


def tracked_flow(
    run: Run, start: ArrayLike, begun: int, pairs: tuple[Integers, Integers]
) -> tuple[Floats, Floats]:
    """Return counts of updates, and those entries of the flow that is at `start` after `begun`.

    Each pair follows q' = F(q) - q, and its time is the sum of the step sizes that it can expect.
    Where actions tie, the visits flip between them and would stall an adaptive integrator. So the
    steps are fixed, and none takes a pair all the way to its target.
    """
    q, elapsed = meanfield.flow(run.model, start, 0).q[0], clock(run.step_size, run.steps)
    steps = np.append(begun, np.geomspace(max(begun, 1), run.steps, _POINTS))
    field, mdp, afresh = Field(run.model), run.model.mdp, 1 / (run.restart or np.inf)
    moves, uniform = mdp.transition_matrix().T, mdp.available / mdp.available.sum()

    def mixed(shares: Floats, sweeps: int) -> Floats:
        chances = field.choices(q, run.model.half_width)
        for _ in range(sweeps):
            stays = moves @ shares.ravel()
            stays += max(1 - stays.sum(), 0) * mdp.initial
            onward = (1 - afresh) * stays[:, None] * chances + afresh * uniform
            shares = (shares + 3 * onward) / 4  # lazy, lest a periodic chain oscillate
        return shares

    shares = mixed(uniform, 50)
    visits, entries = steps[0] * shares, []
    for before, after in pairwise(steps):
        shares = mixed(shares, _SWEEPS)
        if run.step_size.clock == "pair":
            earlier, visits = visits, visits + (after - before) * shares
            times = elapsed(visits) - elapsed(earlier)
        else:
            times = (elapsed(after) - elapsed(before)) * shares
        values, pull = field.pack(q), -np.expm1(-np.minimum(field.pack(times), 2))
        q = field.unpack(values + pull * (field.pack(field.operator(q)) - values))
        entries.append(q[pairs])
    return steps[1:], np.array(entries)


def clock(schedule: Schedule, steps: int) -> Callable[[Floats], Floats]:
    """Return the sum of the first n step sizes: exact for 4,096, and by trapezoids beyond."""
    grid = np.union1d(np.arange(1.0, 4097), np.geomspace(4096, max(steps, 4096), 4000).round())
    sizes = schedule(grid)
    pieces = (np.diff(grid) - 1) * (sizes[:-1] + sizes[1:]) / 2 + sizes[1:]
    counts, sums = np.append(0, grid), np.append([0, sizes[0]], pieces).cumsum()
    return lambda n: np.asarray(np.interp(n, counts, sums))

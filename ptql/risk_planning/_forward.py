"""The return's distribution under a threshold policy, whose mass must go forward.

The policy's memory is the rounded return so far, so each step covers the return's whole range. But
after some steps, most thresholds are so far off that the rest of the actions depend on the time
and the state alone. That rest is independent of the return so far, and has a narrow distribution
from a backward sweep. One convolution, on wider cells, then stands for all later steps.
That is tried each time that the discount has halved the range of the rest.
"""

import math

import numpy as np

from ptql._kernels.risk_planning import grid_sweeps, rollouts
from ptql._mdp.mdp import MDP
from ptql._mdp.outcome_table import offsets_of
from ptql._util import checks
from ptql._util.types import Floats, Integers
from ptql.risk_planning import _backward, _grid
from ptql.risk_planning._policies import Behaviour, TimedPolicy, behaviour
from ptql.risk_planning._problem import Problem
from ptql.risk_planning._threshold_table import ThresholdTable

LEAST_PRODUCTS = 1e8  # in the remaining steps, below which all are taken
SWEEP_SPEED, CONVOLUTION_SPEED = 2, 10  # how much sooner they do a multiplication than a step does
SWEEP_SHARES = 1 / 6, 2 / 3  # of the error that the later steps would have had
BEYOND = 2**62

Rows = tuple[Integers, Integers, Floats]  # each state's least threshold, its start, and the masses


def spread(run: Behaviour, table: ThresholdTable, grid: _grid.Grid) -> tuple[Floats, Floats]:
    """Return values within half the grid's width of the returns, and their masses."""
    problem, runner = run.problem, rollouts.Runner(run.actions, table)
    mdp, steps, initial = problem.mdp, len(grid.scales), np.append(problem.mdp.initial, 0)
    thresholds = np.full(len(initial), table.start, np.int64)
    rows = thresholds, offsets_of(initial > 0), initial[initial > 0]
    half_life = math.ceil(-1 / math.log2(mdp.discount)) if 0 < mdp.discount < 1 else steps
    parts, done = [], 0
    for turn in range(half_life, steps, half_life):
        rows, done = runner.spread(problem, grid.scales[:turn], rows, done), turn
        if rows[1][-2] * _outcomes(mdp) * (steps - turn) < LEAST_PRODUCTS:
            break
        cut = _grid.Cut(turn, np.zeros(mdp.states), 0, 0)
        early = _grid.survey(problem, grid_sweeps.Sweeper(problem, None, True), grid.cell, cut)
        spare, kept = grid.width - early.width, [-BEYOND, BEYOND]
        if spare < max(6 * grid.cell, 16 * problem.least_tol):
            break
        low, high = _undecided(run, table, turn)
        for side, ends in enumerate([(-BEYOND, low), (high, BEYOND)]):
            decided = _between(rows, *ends, False)
            if share := _sweep_share(problem, len(decided[2]), turn, half_life, grid.cell, spare):
                later = _later_policy(run, table, turn, side)
                values, masses = _convolved(mdp, decided, later, turn, grid.cell, spare, share)
                parts.append((values + table.start * grid.cell + early.middle, masses))
                kept[side] = (low, high)[side]
        rows = _between(rows, kept[0], kept[1], True)
    rows = runner.spread(problem, grid.scales, rows, done)
    least, total = _total(rows, np.append(np.rint(grid.rest).astype(np.int64), 0))
    cells = table.start - np.arange(least, least + len(total), dtype=float)
    parts.append(((cells * grid.cell + grid.middle)[::-1], total[::-1]))
    values, masses = map(np.concatenate, zip(*parts, strict=True))
    return values, masses


def _outcomes(mdp: MDP) -> float:
    """Return the mean number of a pair's outcomes."""
    return len(mdp.probability) / int(np.count_nonzero(mdp.available))


def _sweep_share(
    problem: Problem, count: int, turn: int, wait: int, cell: float, spare: float
) -> float:
    """Return the sweep's best share, or 0 if these cells should wait until the cost is halved."""
    mdp, rest = problem.mdp, problem.spread(turn) / spare
    sweeping = len(mdp.probability) / mdp.actions * rest * (2 / (1 - mdp.discount)) ** 2
    convolving = 4 * count * cell / spare * rest
    cost, share = min(
        (sweeping / share / SWEEP_SPEED + convolving / (1 - share) ** 2 / CONVOLUTION_SPEED, share)
        for share in SWEEP_SHARES
    )
    return share if cost / 2 < count * _outcomes(mdp) * wait else 0


def _undecided(run: Behaviour, table: ThresholdTable, turn: int) -> tuple[int, int]:
    """Return the range of thresholds outside which no later row is entered, from either end."""
    cells = np.rint(np.outer(run.problem.mdp.reward_range, table.scales[turn:])).astype(np.int64)
    least, most = cells.cumsum(axis=1) - cells
    floors = table.floors[turn:]
    tops = floors + np.ptp(table.extents[turn:], axis=2)
    low = (floors.min(axis=1) + least).min(initial=BEYOND)
    return int(low), int((tops.max(axis=1) + most).max(initial=low))


def _later_policy(run: Behaviour, table: ThresholdTable, turn: int, side: int) -> TimedPolicy:
    """Return the actions from `turn` on, for thresholds below the rows (side 0) or above them."""
    after = min(max(turn, len(table.scales)), len(run.actions) - 1)
    actions = np.concatenate([table.actions[table.extents[turn:, :, side]], run.actions[after:]])
    return TimedPolicy(actions, run.problem.horizon and run.problem.horizon - turn)


def _between(rows: Rows, low: int, high: int, with_ended: bool) -> Rows:
    """Keep the thresholds from `low` to before `high`, and all or none of finished episodes."""
    least, starts, masses = rows
    counts = np.diff(starts)
    first, stop = (np.clip(end, least, least + counts) - least for end in (low, high))
    first[-1], stop[-1] = 0, counts[-1] * with_ended
    kept = [masses[i:j] for i, j in zip(starts[:-1] + first, starts[:-1] + stop, strict=True)]
    return least + first, offsets_of(stop - first), np.concatenate(kept)


def _convolved(
    mdp: MDP, rows: Rows, later: TimedPolicy, turn: int, cell: float, spare: float, share: float
) -> tuple[Floats, Floats]:
    """Return the rest of the return less the threshold, with an error no wider than `spare`."""
    least, starts, masses = rows
    weight, merged = mdp.discount**turn, int(spare * (1 - share) / 2 / cell)
    held = np.diff(starts)[:-1] > 0
    run = behaviour(mdp.replace(initial=held / held.sum()), later, None)
    sweeper, grid = _backward.method(run, spare * share / 2 / weight)
    _backward.sweep(sweeper, grid)
    lows, products = [], []
    for state in np.flatnonzero(held).tolist():
        first, chances = sweeper.row_of(state)
        rest = (first + np.arange(len(chances))) * grid.cell + grid.middle
        places = np.rint(-weight * rest / (merged * cell)).astype(np.int64)
        row = masses[starts[state] : starts[state + 1]]
        groups = np.arange(-(least[state] % merged), len(row), merged).clip(0)
        # Both are scaled up, or products of small masses would be subnormal, which is slow.
        factors = np.add.reduceat(row, groups), np.bincount(places - places[-1], chances)
        products.append(np.convolve(factors[0] * 1e150, factors[1] * 1e150) * 1e-300)
        lows.append(least[state] // merged + places[-1])
    starts = offsets_of(np.array([len(product) for product in products]))
    first, total = _total((np.array(lows), starts, np.concatenate(products)), 0)
    return -((first + np.arange(len(total))) * merged + (merged - 1) / 2) * cell, total


def _total(rows: Rows, shifts: Integers | int) -> tuple[int, Floats]:
    """Return the least threshold, and the sum of the rows after each is lowered by its shift."""
    low, starts, masses, counts = rows[0] - shifts, rows[1], rows[2], np.diff(rows[1])
    if not counts.any():
        return 0, masses
    least, stop = low[counts > 0].min(), (low + counts)[counts > 0].max()
    checks.fits(48 * float(stop - least), "this policy's distribution", "simulate it instead")
    total = np.zeros(stop - least)
    for state in np.flatnonzero(counts):
        total[low[state] - least :][: counts[state]] += masses[starts[state] : starts[state + 1]]
    return int(least), total

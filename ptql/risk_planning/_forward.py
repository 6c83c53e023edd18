"""The return's distribution under a threshold policy, whose mass must go forward.

The policy's memory is the rounded return so far, so each step covers the return's whole range. But
after some steps, most thresholds are so far off that the rest of the actions depend on the time
and the state alone. That rest is independent of the return so far, and has a narrow distribution
from a backward sweep. One convolution, on wider cells, then stands for all later steps.
"""

from collections.abc import Callable, Iterator

import numpy as np

from ptql import risk
from ptql._kernels.risk_planning import grid_sweeps, rollouts
from ptql._mdp.mdp import MDP
from ptql._mdp.outcome_table import offsets_of
from ptql._util import checks
from ptql._util.types import Floats, Integers
from ptql.risk_planning import _grid
from ptql.risk_planning._policies import Behaviour, TimedPolicy
from ptql.risk_planning._threshold_table import ThresholdTable

LEAST_PRODUCTS = 2e8  # below which every step is taken
CONVOLUTION_SPEED = 10  # how much sooner it does a multiplication than a step does
REST_SHARE = 1 / 6  # of the error that the later steps would have had, for the backward sweeps

Rows = tuple[Integers, Integers, Floats]  # each state's least threshold, its start, and the masses
Backward = Callable[[MDP, TimedPolicy, float], risk.Distribution]


def spread(
    run: Behaviour, table: ThresholdTable, grid: _grid.Grid, backward: Backward
) -> tuple[Floats, Floats]:
    """Return values within half the grid's width of the returns, and their masses."""
    problem, runner = run.problem, rollouts.Runner(run.actions, table)
    initial, turn = np.append(problem.mdp.initial, 0), _turn(run, grid)
    rows = np.full(len(initial), table.start), offsets_of(initial > 0), initial[initial > 0]
    rows = runner.spread(problem, grid.scales[:turn], rows, 0)
    parts = []
    if turn < len(grid.scales):
        cut = _grid.Cut(turn, np.zeros(problem.mdp.states), 0, 0)
        early = _grid.survey(problem, grid_sweeps.Sweeper(problem, None, True), grid.cell, cut)
        if (spare := grid.width - early.width) > max(3 * grid.cell, 16 * problem.least_tol):
            (low, high), end = _undecided(run, table, turn), 2**62
            for side, ends in enumerate([(-end, low), (high, end)]):
                later = _later_policy(run, table, turn, side)
                for values, masses in _convolved(
                    problem.mdp, _between(rows, *ends, False), later, turn, grid, spare, backward
                ):
                    parts.append((values + table.start * grid.cell + early.middle, masses))
            rows = _between(rows, low, high, True)
        rows = runner.spread(problem, grid.scales, rows, turn)
    least, total = _total(rows, np.append(np.rint(grid.rest).astype(np.int64), 0))
    cells = table.start - np.arange(least, least + len(total), dtype=float)
    parts.append(((cells * grid.cell + grid.middle)[::-1], total[::-1]))
    values, masses = map(np.concatenate, zip(*parts, strict=True))
    return values, masses


def _turn(run: Behaviour, grid: _grid.Grid) -> int:
    """Return the step at which to convolve, or the number of steps if that would not pay."""
    mdp, steps, cells = run.problem.mdp, len(grid.scales), run.problem.scale / grid.cell
    each, times = len(mdp.probability) / mdp.actions, np.arange(1, steps + 1)
    if cells * each * steps < LEAST_PRODUCTS or not 0 < mdp.discount < 1:
        return steps
    rest, spare = cells * mdp.discount**times, grid.width / grid.cell * (1 - times / steps) + 1e-9
    stepping = each * (cells * times + rest * (steps - times))
    sweeping = each * rest / (REST_SHARE * spare) / (1 - mdp.discount) ** 2 + 1e7
    convolving = cells * rest / (0.4 * spare) ** 2 / CONVOLUTION_SPEED
    costs = stepping + mdp.states * (sweeping + convolving)
    return int(times[costs.argmin()]) if costs.min() < stepping[-1] / 1.5 else steps


def _undecided(run: Behaviour, table: ThresholdTable, turn: int) -> tuple[int, int]:
    """Return the range of thresholds outside which no later row is entered, from either end."""
    cells = np.rint(np.outer(run.problem.mdp.reward_range, table.scales[turn:])).astype(np.int64)
    least, most = cells.cumsum(axis=1) - cells
    floors = table.floors[turn:]
    tops = floors + np.ptp(table.extents[turn:], axis=2)
    low = (floors.min(axis=1) + least).min(initial=2**62)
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
    mdp: MDP,
    rows: Rows,
    later: TimedPolicy,
    turn: int,
    grid: _grid.Grid,
    spare: float,
    backward: Backward,
) -> Iterator[tuple[Floats, Floats]]:
    """Yield the rest of the return less the threshold, with an error that spans `spare` at most."""
    least, starts, masses = rows
    weight, merged = mdp.discount**turn, int(spare * (1 - REST_SHARE) / 2 / grid.cell)
    cell, sums = merged * grid.cell, []
    for state in np.flatnonzero(np.diff(starts)):
        own = mdp.replace(initial=np.eye(1, mdp.states, int(state))[0])
        rest = backward(own, later, spare * REST_SHARE / 2 / weight)
        places = np.rint(-weight * rest.values / cell).astype(np.int64)
        row = masses[starts[state] : starts[state + 1]]
        pairs = np.arange(-(least[state] % merged), len(row), merged).clip(0)
        # Both are scaled up, or products of small masses would be subnormal, which is slow.
        factors = np.add.reduceat(row, pairs), np.bincount(places - places[-1], rest.probabilities)
        product = np.convolve(factors[0] * 1e150, factors[1] * 1e150) * 1e-300
        sums.append((least[state] // merged + places[-1], product))
    if sums:
        lows, products = zip(*sums, strict=True)
        starts = offsets_of(np.array([len(product) for product in products]))
        first, total = _total((np.array(lows), starts, np.concatenate(products)), 0)
        yield -(first + np.arange(len(total))) * cell - (merged - 1) / 2 * grid.cell, total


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

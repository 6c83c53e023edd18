"""Choose the cell to which discounted rewards are rounded, and bound the error that follows."""

import math
from typing import NamedTuple

import numpy as np

from ptql._kernels.risk_planning import grid_sweeps
from ptql._util import checks
from ptql._util.types import Floats, Integers
from ptql.risk_planning._dense_sweeps import DenseSweeper
from ptql.risk_planning._problem import MOST_CELLS, Problem

TRUNCATION_SHARE = 1 / 8  # of a tolerance, for the rewards after the last step
GRADED_TRUNCATION_SHARE = 1 / 256  # late steps cost such a grid little

AnySweeper = grid_sweeps.Sweeper | DenseSweeper


class Cut(NamedTuple):
    """After `steps`, an episode in state s counts as adding values[s], plus `low` to `high`."""

    steps: int
    values: Floats
    low: float
    high: float


def cut_at(problem: Problem, steps: int) -> Cut:
    """Return the cut that allows for whatever can follow."""
    low, high = problem.remainder(steps)
    # Finished episodes add 0, so a sure part of the remainder must not pass for an error.
    sure = min(max(0, low), high) if problem.mdp.episodic else 0
    return Cut(steps, np.full(problem.mdp.states, sure, float), low - sure, high - sure)


class Grid(NamedTuple):
    """On every path, the return exceeds the rounded one by between `under` and `over`."""

    cell: float  # of the first step
    cut: Cut
    levels: Integers  # how often the cell has been halved, at each step
    scales: Floats  # cells for a unit of reward, at each step
    rest: Floats  # cells that each state adds after the last step
    under: float
    over: float
    cells: float  # in all rows
    places: float  # in the largest step's rows
    products: float
    caps: Floats | None = None  # the greatest threshold that has a cell, at each step

    @property
    def width(self) -> float:
        return self.over - self.under

    @property
    def middle(self) -> float:
        return (self.under + self.over) / 2


def survey(
    problem: Problem, sweeper: AnySweeper, cell: float, cut: Cut, graded: bool = False
) -> Grid:
    """Return the grid with this cell.

    A step's cost is its range over its cell, and its error is the cell. So where errors add up,
    a `graded` cell, which shrinks as the root of the discounted range, does best.
    """
    steps, discount = cut.steps, problem.mdp.discount
    checks.real("a grid's cell", cell, problem.magnitude / MOST_CELLS)  # or the kernels overflow
    checks.fits(32 * steps, f"a grid for {steps:,} steps")
    times = np.arange(steps)
    levels = (times * (-math.log(max(discount, 0.25), 4) if graded else 0)).astype(np.int64)
    scales, last = discount**times / cell * 2.0**levels, cell / 2.0 ** int(levels[-1])
    rest = cut.values / last
    under, over, cells, places, products = sweeper.survey(
        scales, levels, rest, cut.low / last, cut.high / last
    )
    return Grid(cell, cut, levels, scales, rest, under * cell, over * cell, cells, places, products)


def choose(
    problem: Problem,
    sweeper: AnySweeper,
    width: float,
    cut: Cut | None = None,
    graded: bool = False,
) -> Grid:
    """Return a coarse grid whose error spans at most `width`, from `problem.least_tol` up."""
    share = GRADED_TRUNCATION_SHARE if graded else TRUNCATION_SHARE
    cut = cut or cut_at(problem, problem.steps_within(width * share))
    steps = cut.steps
    if (unit := _common_unit(problem, steps)) * steps >= width / 2:
        grid = survey(problem, sweeper, unit, cut)
        if grid.width <= width:
            return grid
    # Each step errs by at most a cell. Sparse rewards allow far larger cells than that suggests.
    cell, rest = min(width, problem.magnitude), cut.high - cut.low
    while (grid := survey(problem, sweeper, cell, cut, graded)).width > width:
        cell = max(0.95 * cell * (width - rest) / (grid.width - rest), min(cell, width / steps) / 2)
    return grid


def capped(problem: Problem, grid: Grid, highest: float) -> Grid:
    """Return a planner's grid without the thresholds that no start up to `highest` leads to."""
    least = np.rint(problem.mdp.reward_range[0] * grid.scales)
    caps = np.ceil((highest - grid.under) / grid.cell) + 1 - (least.cumsum() - least)
    sweeper = grid_sweeps.Sweeper(problem, None, True, caps)
    cells, places, products = sweeper.survey(grid.scales, grid.levels, grid.rest, 0, 0)[2:]
    return grid._replace(cells=cells, places=places, products=products, caps=caps)


def _common_unit(problem: Problem, steps: int) -> float:
    """Return a number of which every discounted reward is a multiple, or 0 if none is seen."""
    discount = problem.mdp.discount
    if steps > 1 and not (discount and (1 / discount).is_integer()):
        return 0
    for denominator in (1, 5040 * 10**6):  # decimals, and fractions such as thirds and eighths
        if problem.magnitude * denominator > MOST_CELLS:
            break
        scaled = problem.reward * denominator
        if np.allclose(scaled, np.rint(scaled), rtol=1e-15, atol=0):
            unit = int(np.gcd.reduce(np.rint(scaled).astype(np.int64))) / denominator
            return unit * discount ** (steps - 1)
    return 0

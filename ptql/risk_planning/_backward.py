"""The return's distribution under a timed policy: which grid and which sweeper to use."""

import math

import numpy as np

from ptql._kernels.risk_planning import grid_sweeps
from ptql._util import checks
from ptql._util.types import Floats
from ptql.risk_planning import _dense_sweeps, _grid
from ptql.risk_planning._policies import Behaviour
from ptql.risk_planning._problem import Problem

DEFAULT_SHARE = 1e-3  # of the return's range, for the error bound
DEFAULT_PRODUCTS = 4e9  # past which the default bound is relaxed, up to LOOSEST_SHARE
LOOSEST_SHARE = 2e-2
DEFAULT_PLACES = 2**24
MANY_CELLS = 16  # an error that spans these comes from many steps, which can cancel


def _extent(problem: Problem, sweeper: _grid.AnySweeper) -> float:
    """Return the width of the return's range, which may be far below the model's `scale`."""
    for unknown in problem.scale * DEFAULT_SHARE**2, problem.least_tol:
        cut = _grid.cut_at(problem, problem.steps_within(unknown))
        # With a cell so large that every reward rounds to 0, the error is the return itself.
        extent = _grid.survey(problem, sweeper, 4 * problem.magnitude, cut).width
        if cut.high - cut.low <= extent / 16:
            break
    return extent


def method(run: Behaviour, tol: float | None) -> tuple[_grid.AnySweeper, _grid.Grid]:
    """Return the quicker sweeper, and its grid."""
    problem, suits = run.problem, _dense_sweeps.suits(run)
    sweeper: _grid.AnySweeper = grid_sweeps.Sweeper(problem, run.actions, False)
    extent = _extent(problem, sweeper) if suits or not tol else math.nan
    # Matrix products give every state the cells of all, whether or not it can get there.
    if suits and _extent(problem, dense := _dense_sweeps.DenseSweeper(run)) <= 2 * extent:
        sweeper = dense
    width = max(2 * (tol or DEFAULT_SHARE * extent), problem.least_tol)
    grid = _cheapest_grid(problem, sweeper, width)
    if tol:
        return sweeper, grid
    if grid.products > DEFAULT_PRODUCTS:
        width *= min(grid.products / DEFAULT_PRODUCTS, LOOSEST_SHARE / DEFAULT_SHARE)
        grid = _cheapest_grid(problem, sweeper, width)
    # States that a timed policy never meets at that time can have far wider rows than the start.
    while (excess := grid.places / (DEFAULT_PLACES + 100 * problem.mdp.states)) > 1:
        width *= 2 * excess
        grid = _cheapest_grid(problem, sweeper, width)
    return sweeper, grid


def _cheapest_grid(problem: Problem, sweeper: _grid.AnySweeper, width: float) -> _grid.Grid:
    grids = [_grid.choose(problem, sweeper, width)]
    if problem.mdp.discount < 1 and grids[0].width > MANY_CELLS * grids[0].cell:
        grids.append(_grid.choose(problem, sweeper, width, graded=True))
    return min(grids, key=lambda grid: grid.products)


def sweep(sweeper: _grid.AnySweeper, grid: _grid.Grid) -> tuple[Floats, Floats]:
    advice = "raise tol, or simulate"
    checks.fits(48 * grid.places, f"a grid with an error bound of {grid.width / 2:.2g}", advice)
    first, masses = sweeper.sweep(grid.scales, grid.levels, grid.rest, 0, int(grid.places))
    return first + np.arange(len(masses), dtype=float), masses

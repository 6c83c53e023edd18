"""How far out the equilibria of a model can lie.

The greatest entry of an equilibrium is a mean of targets, so some target of a table with that value
everywhere reaches it. Each function takes a `side`, and for -1 works on the mirrored line.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from ptql._model import invariance
from ptql._model.choice import EpsilonGreedy
from ptql._model.invariance import Box
from ptql._util.types import Booleans, Floats

if TYPE_CHECKING:
    from ptql._model.model import Model

_MOST_CELLS = 2**16


def outer_box(model: Model) -> Box:
    """Return the model's box, with a side moved wherever an equilibrium could pass it."""
    ends = []
    for side in (-1, 1):
        wall = side * model.box[side > 0]
        near = wall + invariance.rounding(model, wall) / 8
        if not _furthest_target(model, np.array([math.inf]), side)[0] <= near < math.inf:
            found = bound(model, side)
            if found == -math.inf:  # there is no equilibrium at all
                return Box(0.0, 0.0)
            wall = wall if found <= wall + 64 * (near - wall) < math.inf else found
        ends.append(side * wall + 0.0)
    return Box(ends[0], max(ends))


@np.errstate(all="ignore")
def bound(model: Model, side: int) -> float:
    """Return a number that no entry of any equilibrium passes; infinite if none is known."""
    found = _last_crossing(model, side)
    return _by_endings(model, side) if found == math.inf and model.mdp.episodic else found


def _furthest_target(model: Model, x: Floats, side: int) -> Floats:
    return side * invariance.extreme_target(model, side * x, side)


def _slopes(model: Model, low: Floats, high: Floats, side: int) -> Floats:
    """Return the least and the greatest slope of the furthest target on each interval."""
    discount, ends = model.mdp.discount, side * (np.array([low, high]) + model.half_width)
    if model.distort == "total":
        ends = model.mdp.reward_range[side > 0] + discount * ends
    least, most = model.valuation.slope_bounds(ends.min(axis=0), ends.max(axis=0))
    slopes = np.array([least * (not model.mdp.episodic), most])  # an ending's target is flat
    return discount * slopes if discount else np.zeros(slopes.shape)


def _last_crossing(model: Model, side: int) -> float:
    """Return a point beyond which every target is proved to fall short."""
    grid = invariance.ladder()
    for _ in range(8):
        unsure, reached = _unsure_cells(model, grid, side)
        if not unsure.any():
            return -math.inf
        last = int(np.flatnonzero(unsure)[-1])
        found = float(grid[last + 1])
        # Only the cells from the last point that a target surely reaches can matter.
        first = min(int(np.flatnonzero(reached).max(initial=0)), last)
        cells = first + np.flatnonzero(unsure[first:])
        parts = min(_MOST_CELLS // len(cells), 256)
        if parts < 3 or reached[-1] or found - grid[first] <= 1e-12 * abs(found):
            break
        grid = np.union1d(grid[first : last + 2], np.linspace(grid[cells], grid[cells + 1], parts))
    return found if found < invariance.ladder()[-1] else math.inf


def _unsure_cells(model: Model, grid: Floats, side: int) -> tuple[Booleans, Booleans]:
    """Return the cells in which a target may reach x, and the points at which one surely does."""
    targets = _furthest_target(model, grid, side)
    sizes = np.abs(grid) + np.abs(model.mdp.reward_range[side > 0]) + model.valuation.cancellation
    # A power is taken by way of its logarithm, so its error grows with that.
    excess, error = targets - grid, 4e-16 * sizes * (5 + np.abs(np.log2(sizes + 1e-30)))
    (least, most), widths = _slopes(model, grid[:-1], grid[1:], side), np.diff(grid)
    rise = np.minimum(np.maximum(most - 1, 0) * widths, targets[1:] - targets[:-1])
    unsure = ~(excess[:-1] + rise < -error[:-1])
    # Far out x - 1 rounds to x, but a target that falls short cannot catch up at slopes up to 1.
    for cells, gains in ((unsure, most > 1), (unsure[::-1], least[::-1] < 1)):
        tail = cells[np.flatnonzero(gains).max(initial=-1) + 1 :]
        tail &= np.logical_and.accumulate(tail)
    return unsure, excess > error


def _by_endings(model: Model, side: int) -> float:
    """Return a bound for targets that grow like a line, if episodes end often enough.

    With targets at most level + slope * x, weights w that their own mean step falls short of by
    `margin` give q <= w * level / margin.
    """
    mdp, u = model.mdp, model.valuation
    beyond = np.abs([*mdp.reward_range, *u.breakpoints[:1], model.half_width]).sum() or 1
    start = np.array([2 * beyond / (mdp.discount or 1)])
    slope = float(_slopes(model, start, invariance.ladder()[-1:], side)[1, 0])
    level = max(float(_furthest_target(model, start, side)[0]), 0)
    counts, moves = mdp.available.sum(axis=1), mdp.transition_matrix()
    # Under any other choice rule, allow for the action that goes on longest.
    epsilon, side = (model.epsilon, side) if isinstance(model.choice, EpsilonGreedy) else (0, 1)
    each = np.where(counts > 1, epsilon / np.maximum(counts - 1, 1), 0)
    weights = mdp.available * 1.0
    for _ in range(min(5000, 1 + 2**28 // len(mdp.probability))):
        if not slope * weights.max() < 1e12:
            break
        best = side * np.max(side * weights, axis=1, where=mdp.available, initial=-math.inf)
        chosen = each * weights.sum(axis=1) + (1 - each * counts) * best
        step = slope * (moves @ chosen).reshape(weights.shape)
        if (margin := float((weights - step)[mdp.available].min())) > 0.01:
            return 1.01 * level * float(weights.max()) / margin
        weights = mdp.available + step
    return math.inf

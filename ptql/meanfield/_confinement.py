"""How far from a box the equilibria of a model can lie."""

import math

import numpy as np

from ptql._model import invariance
from ptql._model.invariance import Box
from ptql._model.model import Model
from ptql.meanfield._extremes import extreme_target


def enclosing(model: Model, box: Box) -> Box:
    """Return `box`, widened to hold every equilibrium. A side with no known bound is infinite."""
    slack = 1e3 * invariance.rounding(model, max(-box.low, box.high))
    return Box(-_wall(model, -1, -box.low, slack), _wall(model, 1, box.high, slack))


def _wall(model: Model, side: int, wall: float, slack: float) -> float:
    """Return `wall`, or else a bound beyond it; for `side` -1, on the mirrored line."""
    bound = float(side * extreme_target(model, side * np.inf, side))
    if not bound <= wall + slack:
        bound = min(_last_crossing(model, side), bound)
    return wall if bound <= wall + slack else bound


def _last_crossing(model: Model, side: int) -> float:
    """Return a point beyond which every target falls short, so that no equilibrium is there.

    An invariant bound need not be one: a steep curve passes the diagonal again further out.
    """
    bound, rungs = invariance._outer_bound(model, side), invariance._ladder()
    rungs = rungs[rungs > bound + 1e3 * invariance.rounding(model, bound)]
    targets = side * extreme_target(model, side * rungs, side)
    rounded_away = (targets == rungs) & (rungs >= invariance._trusted_ties(model))
    return bound if ((targets < rungs) | rounded_away).all() else math.inf

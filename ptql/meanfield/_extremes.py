"""The least and the greatest equilibrium, approached from outside without ever passing them.

G is monotone, so x <- G(x) from below stays below every equilibrium. Where that is slow, a leap
follows a segment along which G(x) > x is proved, so that it too passes none.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from numpy.typing import ArrayLike

from ptql._model import invariance
from ptql._model.invariance import Box
from ptql._model.model import Model
from ptql._util import checks
from ptql._util.types import Floats
from ptql.meanfield import _inputs, _interpolation, _linear
from ptql.meanfield._equilibrium import Equilibrium, barrier, describe_one, newton
from ptql.meanfield._field import Field, Point

_MOST_STEPS = 1_000_000


def minimal(model: Model, *, box: Sequence[float] | None = None) -> Equilibrium:
    """Return the equilibrium that lies below all others in the box, which a low start reaches.

    Parameters
    ----------
    model : Model
    box : (low, high), optional
        Where to look, instead of ``model.box``. It is needed if that has no lower bound.

    Examples
    --------
    >>> import ptql
    >>> model = ptql.Model(ptql.mdps.four_equilibria(), ptql.Logistic(10, 2, 6))
    >>> minimal(model)
    Equilibrium(stable, q from 2.002697 to 2.002697, perron_root=0.0053928)
    """
    return first_from_wall(model, _inputs.box(model, box, "low"), 1)


def maximal(model: Model, *, box: Sequence[float] | None = None) -> Equilibrium:
    """Return the equilibrium that lies above all others in the box, which a high start reaches.

    Parameters
    ----------
    model : Model
    box : (low, high), optional
        Where to look, instead of ``model.box``. It is needed if that has no upper bound.

    Examples
    --------
    >>> import ptql
    >>> model = ptql.Model(ptql.MDP([[[1], [1]]], [[1, 2]], 0.9), ptql.Identity())
    >>> maximal(model).q.round(9).tolist()
    [[18.55, 19.55]]
    """
    return first_from_wall(model, _inputs.box(model, box, "high"), -1)


def first_from_wall(model: Model, box: Box, heading: int) -> Equilibrium:
    """Return `extreme`, trying first the part of the box that is clear of u's kink.

    A large "total" model can be interpolated there, and the approach never turns back.
    """
    part = _interpolation.clear_of_kink(model, box, heading)
    if part is not None and (field := Field(model, part)).interpolated:
        with suppress(NoExtremeError):
            return extreme(field, part, heading)
    return extreme(Field(model, box), box, heading)


def extreme_target(model: Model, x: ArrayLike, side: int) -> Floats:
    """Return the least (side -1) or the greatest (1) target of a table that is x everywhere."""
    seen = checks.floats("x", x) + side * model.half_width
    going_on = side * invariance._target(model, model.mdp.reward_range[side > 0], seen)
    ending = (side * invariance._terminal_targets(model)).max(initial=-math.inf)
    return np.asarray(side * np.maximum(going_on, ending), float)[()]


class NoExtremeError(ValueError):
    """The box has no least or no greatest equilibrium that iteration can reach."""


def extreme(field: Field, box: Box, heading: int) -> Equilibrium:
    """Return the first equilibrium going up (heading 1) or down (-1) through the box."""
    start = field.reduce(field.constant(box[heading < 0]))
    with np.errstate(over="ignore", invalid="ignore"):
        outer, slow = _approach(field, start, box, heading)
    beyond = barrier(field, outer, heading)
    if beyond is None and (outer.x == start).any():
        beyond = _barrier_at_the_wall(field, outer, heading)
    if beyond is None:
        return describe_one(field, outer, None, None)
    # The approach is exact but for rounding, which the same distance on its side allows for.
    lower, upper = (2 * outer.x - beyond, beyond)[::heading]
    polished = newton(field, outer.x, 3) if slow else None
    inside = polished is not None and bool(((lower <= polished.x) & (polished.x <= upper)).all())
    return describe_one(field, polished if polished and inside else outer, lower, upper)


def _approach(field: Field, x: Floats, box: Box, heading: int) -> tuple[Point, bool]:
    """Return the point at which G stops leading on, and whether plain steps were slow."""
    previous, radius, wait, failures = math.inf, 0.0, 3, 0
    for _ in range(_MOST_STEPS):
        point = field.point(x)
        rise, slack, values = heading * point.drift, field.slack(point), field.pack(point.q)
        size = rise.max()
        furthest = (heading * values).max() - heading * box[heading > 0]
        if not (furthest <= 1e-9 * np.abs(values).max() and np.abs(values).max() < 1e150):
            break
        if size <= slack / 2:
            if rise.min() < -1e3 * slack:
                break
            return point, radius > 0
        step, wait = np.maximum(rise, 0), wait - 1
        if wait <= 0 and size > previous / 2 and rise.min() >= -4 * slack:
            leap, radius = _leap(field, point, heading, radius or 4 * size)
            failures = 0 if leap.max() > 1.5 * size else failures + 1
            wait = failures**2 // 4  # where leaps gain nothing, try them ever more rarely
            step, size = np.maximum(step, leap), 0 if failures == 0 else size
        x, previous = x + heading * step, size
    else:
        raise NoExtremeError(
            f"the iteration still moves by {size:.3g} after {_MOST_STEPS:,} steps; if the "
            "valuation is Compiled, tabulate it with Table.from_function, which allows leaps"
        )
    going, ends = "up" if heading > 0 else "down", f"[{box.low:g}, {box.high:g}]"
    raise NoExtremeError(
        f"going {going}, the iteration diverges, so the box {ends} holds no equilibrium"
        if math.isinf(box[heading > 0]) and not (heading * values < 1e100).all()
        else f"going {going}, the iteration leaves the box {ends}; widen it, or list what it holds "
        "with equilibria()"
    )


def _leap(field: Field, point: Point, heading: int, radius: float) -> tuple[Floats, float]:
    """Return a step that passes no equilibrium, and the radius to trust next time.

    Along a step d, each outlook moves by at least its steadiness times its tangent (where the
    choice is convex that way) or its chord, in proportion. That gain g makes
    G(x + t d) - (x + t d) >= rise - t (d - g).
    """
    rise, slack = np.maximum(heading * point.drift, 0), field.slack(point)
    caution = _steadiness(field, point.q, point.q + heading * radius) ** 2
    concave = field.favours_best[field.state] == (heading < 0)
    gradients, right, best = point.gradients, rise, np.zeros(field.size)
    for _ in range(40):  # policy iteration, where the best action changes along the step
        step = _linear.solve(field.matrix(caution[:, None] * gradients), right - 1e-7 * rise.max())
        if not step.max() > -100 * step.min():
            return best, 4 * radius  # the slopes amplify: more caution makes them contract
        step[step < slack] = 0
        length = field.table_change(step).max()
        if caution.min() < 1 and length > radius:
            step *= radius / length
        end, change = field.point(point.x + heading * step), field.table_change(step)
        tangent = field.along(point.gradients, change)
        chord = heading * (end.outlooks - point.outlooks)
        moved = np.where(concave, chord, tangent)
        gain = field.collect_change(_steadiness(field, point.q, end.q) * moved)
        share = 1 / np.maximum(((step - gain) / (rise + slack)).max(), 1)
        best = np.fmax(best, share * step)
        if not share < 0.5:
            break
        gradients = np.where(concave[:, None], end.gradients, point.gradients)
        right = rise + field.collect_change(caution * (moved - field.along(gradients, change)))
    return best, math.sqrt(radius * length)


def _steadiness(field: Field, start: Floats, end: Floats) -> Floats:
    factors = np.empty(len(field.state))
    field.kernel.steadiness(start, end, factors)
    return factors


def _barrier_at_the_wall(field: Field, point: Point, heading: int) -> Floats | None:
    """Find a barrier when some entries rest exactly on the box's wall, where G may repel."""
    slack = field.slack(point)
    for _ in range(2000):
        rising = heading * point.drift > 0
        if not rising.any():
            return point.x
        point = field.point(point.x + rising * (point.drift + heading * slack))
    return None

"""The least and the greatest equilibrium, approached from outside without ever passing them.

G is monotone, so x <- G(x) from below stays below every equilibrium. Where that is slow, a leap
follows a segment along which G(x) > x is proved, so that it too passes none.
"""

from __future__ import annotations

import math
from contextlib import suppress

import numpy as np

from ptql._model.invariance import LARGEST, Box
from ptql._model.model import Model
from ptql._util.types import Floats
from ptql.meanfield import _inputs, _interpolation, _linear, _pieces
from ptql.meanfield._equilibrium import Equilibrium, barrier, describe_one, is_resolved, polish
from ptql.meanfield._field import NEGLIGIBLE, SMALL, Field, Point

_MOST_STEPS = 1_000_000
_SWEEPS = 16  # steps in place, for each whole step that checks the drift
_DIVERGED = LARGEST / 1e9


def first_from_wall(model: Model, box: Box, heading: int) -> Equilibrium:
    """Return `extreme`, trying first the part of the box that is clear of u's kink.

    A large "total" model can be interpolated there, and the approach never turns back.
    """
    part = _interpolation.clear_of_kink(model, box, heading)
    if part is not None and (field := Field(model, part)).interpolated:
        with suppress(NoExtremeError):
            return extreme(field, part, heading)
    return extreme(Field(model, box), box, heading)


class NoExtremeError(ValueError):
    """There is no least or no greatest equilibrium, or iteration cannot reach it."""


def extreme(field: Field, box: Box, heading: int) -> Equilibrium:
    """Return the first equilibrium going up (heading 1) or down (-1) through the box."""
    walls = _inputs.walls(box)
    if field.size > SMALL and _pieces.pay(field):
        field = _pieces.PiecewiseField(field)
    with np.errstate(all="ignore"):
        start = field.reduce(field.constant(np.clip(box[heading < 0], *walls)))
        outer, slow = _approach(field, start, walls, heading)
        beyond = barrier(field, outer, heading)
        if beyond is None and not is_resolved(field, outer):
            raise NoExtremeError("the iteration from a wall grows until rounding hides the rewards")
        if beyond is None and (outer.x == start).any():
            beyond = _barrier_at_the_wall(field, outer, heading)
        # The approach is exact but for rounding, which the same distance on its side allows for.
        reach = 1e4 * field.slack(outer) if beyond is None else np.abs(beyond - outer.x)
        polished = polish(field, outer, 3) if slow or field.size <= SMALL else None
        point = polished if polished and (np.abs(polished.x - outer.x) <= reach).all() else outer
        if (np.abs(point.x) <= reach).all() and not (zero := field.point(0 * start)).drift.any():
            point = zero
        bounds = (None, None) if beyond is None else (outer.x - reach, outer.x + reach)
        return describe_one(field, point, *bounds)


def _approach(field: Field, x: Floats, walls: Box, heading: int) -> tuple[Point, bool]:
    """Return the point at which G stops leading on, and whether plain steps were slow."""
    previous, radius, wait, failures, leapt_at = math.inf, 0.0, 3, 0, 0.0
    large = field.size > SMALL
    cost, patience = (30, 12) if large else (1.5, 1)  # the cost of a leap is in plain steps
    sweeps = _SWEEPS * _can_sweep(field)
    near_wall, far_wall = (heading * wall for wall in walls[::heading])
    for count in range(1, _MOST_STEPS + 1, 1 + sweeps):
        point = field.point(x)
        if count % 1000 == 0 and (flat := _flat_stretch_ahead(field, point, heading)):
            point = flat
        rise, slack = heading * point.drift, field.slack(point)
        values = heading * field.pack(point.q)
        if not values.max() <= far_wall:
            break
        if (rise <= slack / 2).all():
            if (rise < -1e3 * slack).any() or values.min() < max(near_wall, -_DIVERGED):
                break
            return point, radius > 0
        # x + drift would lose an image that is far smaller than x, and rounding could overshoot.
        ahead = heading * field.collect(point.expectations)
        ahead = np.maximum(heading * x, ahead if large else ahead - (slack - NEGLIGIBLE) / 4)
        size, wait = rise.max(where=rise > slack / 2, initial=0), wait - 1
        settling = size < leapt_at / 100  # so the last leap says little about the next
        if (wait <= 0 or settling) and size > previous / 2 and (rise >= -4 * slack).all():
            radius = size * max(radius / leapt_at, 2 * cost) if settling else radius
            leap, radius = _leap(field, point, heading, radius or 4 * size)
            leapt_at = size * large
            paid = leap.max() > cost * size
            failures = failures // 2 * large if paid else failures + 1
            wait = patience * failures**2 // 4  # where leaps do not pay, try them ever more rarely
            ahead, size = np.maximum(ahead, heading * x + leap), 0 if paid else size
        x, previous = heading * ahead, size
        if sweeps:
            weights = field.chances, field.base, field.gain
            field.kernel.sweep(*weights, heading, slack.min() / 4, point.q, x, sweeps)
        elif isinstance(field, _pieces.PiecewiseField):
            x = _steps_by_pieces(field, x, heading)
    else:
        raise NoExtremeError(
            f"the iteration still moves by {size:.3g} after {_MOST_STEPS:,} steps (if the "
            "valuation is Compiled, tabulate it with Table.from_function, which allows leaps)"
        )
    start = "below" if heading > 0 else "above"
    if np.abs(values).max() < _DIVERGED:
        raise NoExtremeError(f"the iteration from {start} leaves the box")
    raise NoExtremeError(f"the iteration from {start} diverges")


def _can_sweep(field: Field) -> bool:
    """Return whether steps in place pay: dense products and shared contests are faster whole."""
    sparse = hasattr(field.chances, "indptr") and field.chances.nnz > 0
    return sparse and field.by_expectation and SMALL < field.size < 4 * field.shape[0]


def _steps_by_pieces(field: _pieces.PiecewiseField, x: Floats, heading: int) -> Floats:
    """Take steps without gradients while they converge fast."""
    previous = math.inf
    for _ in range(200):
        expectations = _pieces.expectations(field, field.table(x))
        ahead = np.maximum(heading * x, heading * field.collect(expectations))
        if not (size := (ahead - heading * x).max()) < 0.9 * previous:
            break
        x, previous = heading * ahead, size
        if size <= field.error_of(expectations) / 4:
            break
    return x


def _flat_stretch_ahead(field: Field, point: Point, heading: int) -> Point | None:
    """Return where G has become the identity to rounding, which no proved step would reach."""
    x, end = point.x, polish(field, point) if field.size <= SMALL else None
    if end is None or not (heading * (end.x - x) >= 0).all():
        return None
    root = _linear.small_spectra(field.matrix(end.gradients))[0]
    path = field.point(np.linspace(x, end.x, 1000))
    leads_on = (heading * path.drift >= -field.slack(path)).all()
    return end if abs(root - 1) < 1e-8 and leads_on else None


def _leap(field: Field, point: Point, heading: int, radius: float) -> tuple[Floats, float]:
    """Return a step that passes no equilibrium, and the radius to trust next time.

    Along a step d, each expectation moves by at least its slope_ratio times its tangent (where the
    choice is convex that way) or its chord, in proportion. That gain g makes
    G(x + t d) - (x + t d) >= rise - t (d - g).
    """
    rise, slack = heading * point.drift, field.slack(point)
    rise = np.where(rise > slack / 2, rise, 0)
    caution = _slope_ratio(field, point.q, point.q + heading * radius) ** 2
    concave = field.favours_best[field.state] == (heading < 0)
    gradients, right, best = point.gradients, rise, np.zeros(field.size)
    for attempt in range(40):  # policy iteration, where the best action changes along the step
        step = _linear.solve(field.matrix(caution[:, None] * gradients), right - 1e-7 * rise.max())
        if not step.max() > -100 * step.min():  # the slopes amplify, or exactly keep, a change
            if attempt or caution.min() < 1:
                return best, 4 * radius  # more caution makes them contract
            caution, radius = caution * max(1 - rise.max() / radius, 0.5), 16 * radius
            continue
        step[step < slack] = 0
        length = field.table_change(step).max()
        if caution.min() < 1 and length > radius:
            step *= radius / length
        end, change = field.point(point.x + heading * step), field.table_change(step)
        tangent = field.along(point.gradients, change)
        chord = heading * (end.expectations - point.expectations)
        moved = np.where(concave, chord, tangent)
        gain = field.collect_change(_slope_ratio(field, point.q, end.q) * moved)
        share = 1 / np.maximum(((step - gain) / (rise + slack)).max(), 1)
        best = np.fmax(best, share * step)
        if not share < 0.5:
            break
        gradients = np.where(concave[:, None], end.gradients, point.gradients)
        right = rise + field.collect_change(caution * (moved - field.along(gradients, change)))
    return best, math.sqrt(radius * length)


def _slope_ratio(field: Field, start: Floats, end: Floats) -> Floats:
    factors = np.empty(len(field.state))
    field.kernel.slope_ratio(start, end, factors)
    return factors


def _barrier_at_the_wall(field: Field, point: Point, heading: int) -> Floats | None:
    """Find a barrier when some entries rest exactly on the box's wall, where G may repel."""
    slack, start = field.slack(point), point.x
    for _ in range(2000):
        rising = heading * point.drift > 0
        if not rising.any():
            return point.x
        if (np.abs(point.x - start) > 1e7 * slack).any():
            break
        point = field.point(point.x + rising * (point.drift + heading * slack))
    return None

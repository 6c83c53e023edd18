"""Monotone cubic tables: fitting one to points, and choosing the points for a function."""

from collections.abc import Callable
from functools import cache

import numpy as np

from ptql._kernels.model import curves
from ptql._util import checks
from ptql._util.types import Floats

MOST_POINTS = 2**20
_MOST_BUCKETS = 2**18


def rising_points(x: Floats, y: Floats, rounding: float) -> Floats:
    """Return `y` without dips as small as `rounding`, or refuse points that do not rise."""
    if x.ndim != 1 or x.shape != y.shape or not 2 <= len(x) <= MOST_POINTS:
        raise ValueError(
            f"x and y must be 1-D, of one length from 2 to {MOST_POINTS:,}; "
            f"got shapes {x.shape} and {y.shape}"
        )
    checks.real("the width of a table", float(x[-1]) - float(x[0]), 1e-100, 1e100)
    checks.every("x", x[1:], np.diff(x) > 1e-70, "increasing", lambda i: f"[{i + 1}]")
    checks.every("y", y, np.abs(y) <= 1e80, "within ±1e80")
    highest = np.maximum.accumulate(y)
    y = np.where(highest - y <= rounding, highest, y)
    checks.every(
        "a valuation", y[1:], np.diff(y) >= 0, "non-decreasing",
        lambda i: f"x = {x[i + 1]}, after {y[i]}",
    )  # fmt: skip
    return y


def spline_slopes(x: Floats, secants: Floats) -> Floats:
    """Return the slopes of the not-a-knot spline, with the same bits on every CPU."""
    if len(x) == 2:
        return np.repeat(secants, 2)
    widths = np.diff(x)

    def end(h: Floats, m: Floats, span: float) -> tuple[float, float, float]:
        """Return an end's equation: the factors of its slope and of the next, and their sum."""
        if len(x) == 3:  # a parabola
            return 1, 1, 2 * m[0]
        return h[1], span, ((h[0] + 2 * span) * h[1] * m[0] + h[0] * h[0] * m[1]) / span

    first = end(widths, secants, x[2] - x[0])
    last = end(widths[::-1], secants[::-1], x[-1] - x[-3])
    left, right = widths[:-1], widths[1:]
    below, above = np.r_[right, last[1]], np.r_[first[1], left, 0]
    diagonal = np.r_[first[0], 2 * (left + right), last[0]]
    slopes: Floats = np.r_[first[2], 3 * (right * secants[:-1] + left * secants[1:]), last[2]]
    curves.solve_tridiagonal(below, diagonal, above, slopes)
    return slopes


def cubics(widths: Floats, secants: Floats, slopes: Floats) -> tuple[Floats, Floats, Floats]:
    """Return each piece's coefficients of the first, second and third power."""
    bend = (slopes[:-1] + slopes[1:] - 2 * secants) / widths
    return slopes[:-1], (secants - slopes[:-1]) / widths - bend, bend / widths


def compile_points(x: Floats, y: Floats) -> curves.Curve:
    """Return the kernel's form of a cubic spline whose slopes are cut back to keep it monotone."""
    widths = np.diff(x)
    secants = np.diff(y) / widths
    slopes = spline_slopes(x, secants)
    # Saved runs go on bit for bit only if the last slope is rounded as that of the last cubic.
    a, b, c = (powers[-1] for powers in cubics(widths, secants, slopes))
    slopes[-1] = a + b * widths[-1] * 2 + c * (widths[-1] * widths[-1]) * 3
    steepest = 3 * np.minimum(np.append(secants, np.inf), np.append(np.inf, secants))
    slopes = np.clip(slopes, 0, steepest)
    pieces = np.column_stack([x[:-1], y[:-1], *cubics(widths, secants, slopes)])
    # With many more buckets than pieces, most lookups need no search.
    count = min(64 * len(x), _MOST_BUCKETS)
    per_unit = count / (x[-1] - x[0])
    bucket_of_start = ((x[1:-1] - x[0]) * per_unit).astype(np.int64)
    buckets = np.searchsorted(bucket_of_start, np.arange(count + 2)).astype(np.int32)
    return curves.table(pieces, buckets, x[-1], per_unit)


def sample(
    function: Callable[[float], float], low: float, high: float, tol: float
) -> tuple[Floats, Floats, float]:
    """Return points whose table is within `tol` of `function`, and the error measured."""

    @cache
    def at(point: float) -> float:
        return checks.real(f"function({point})", function(point))

    def evaluate(points: Floats) -> Floats:
        return np.array([at(point) for point in points.tolist()])

    x = np.linspace(low, high, 257)
    while True:
        y = rising_points(x, evaluate(x), tol / 4)
        middles = (x[:-1] + x[1:]) / 2
        probes = np.concatenate([(x[:-1] + middles) / 2, middles, (middles + x[1:]) / 2])
        fitted = np.empty_like(probes)
        compile_points(x, y).values(probes, fitted)
        errors = np.abs(fitted - evaluate(probes)).reshape(3, -1).max(axis=0)
        coarse = errors > tol / 2
        if not coarse.any():
            return x, y, float(errors.max())
        stuck = coarse & (np.diff(x) <= np.maximum(4 * np.spacing(np.abs(middles)), 1e-60))
        if stuck.any() or len(x) + coarse.sum() > MOST_POINTS:
            worst = errors.argmax()
            raise ValueError(
                f"no table reaches tol={tol:g}: it is still {errors[worst]:.3g} off near "
                f"x = {middles[worst]:.6g}, where the function jumps or is too rough; raise tol"
            )
        # Neighbours too: a piece's slopes depend on them.
        x = np.union1d(x, middles[np.convolve(coarse, np.ones(5), "same") > 0])

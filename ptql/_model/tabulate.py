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


def compile_points(x: Floats, y: Floats) -> curves.Curve:
    """Return the kernel's form of a cubic spline whose slopes are cut back to keep it monotone."""
    from scipy.interpolate import CubicHermiteSpline, CubicSpline

    secants = np.diff(y) / np.diff(x)
    steepest = 3 * np.minimum(np.append(secants, np.inf), np.append(np.inf, secants))
    slopes = np.clip(CubicSpline(x, y)(x, 1), 0, steepest)
    pieces = np.column_stack([x[:-1], *CubicHermiteSpline(x, y, slopes).c[::-1]])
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

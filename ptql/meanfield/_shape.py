"""The shape of a valuation: where it is steep, and where it is convex or concave."""

from __future__ import annotations

import numpy as np

from ptql._model.invariance import Box
from ptql._util.types import Floats
from ptql.valuations import Valuation


def _slopes(u: Valuation, low: Floats, high: Floats) -> tuple[Floats, Floats]:
    """Return bounds on u' in each cell; for a Compiled valuation, only the range at its ends."""
    if u._slopes_known:
        return u.slope_bounds(low, high)
    left, right = u.derivative(low), u.derivative(high)
    return np.minimum(left, right), np.maximum(left, right)


def _cells(u: Valuation, span: Box) -> tuple[Floats, Floats]:
    grid = np.linspace(*span, 17 if u._slopes_known else 4097)
    return grid[:-1], grid[1:]


def steep_intervals(u: Valuation, span: Box, threshold: float, *, strictly: bool) -> list[Box]:
    """Return intervals that cover u' >= threshold, or with `strictly` lie within u' > threshold."""
    low, high = _cells(u, span)
    kept, resolution = [], 1e-15 * np.abs(span).max() + 1e-300
    steep = np.greater if strictly else np.greater_equal
    while len(low):
        least, most = _slopes(u, low, high)
        mixed, small = steep(most, threshold) & ~steep(least, threshold), high - low <= resolution
        kept.append(
            np.array([low, high])[:, steep(least, threshold) | (mixed & small & (not strictly))]
        )
        low, high = low[mixed & ~small], high[mixed & ~small]
        middle = (low + high) / 2
        low, high = np.concatenate([low, middle]), np.concatenate([middle, high])
    starts, ends = np.sort(np.concatenate(kept, axis=1))
    apart = starts[1:] > ends[:-1]
    starts, ends = np.append(starts[:1], starts[1:][apart]), np.append(ends[:-1][apart], ends[-1:])
    return [Box(*pair) for pair in zip(starts.tolist(), ends.tolist(), strict=True)]


def steepest_point(u: Valuation, span: Box) -> float:
    """Return where u' is greatest."""
    if u._steepest is not None:
        return float(np.clip(u._steepest, *span))
    for _ in range(14):
        low, high = _cells(u, span)
        best = _slopes(u, low, high)[1].argmax()
        span = Box(float(low[best]), float(high[best]))
    return span.low


def bends_one_way(u: Valuation, span: Box, *, convex: bool) -> bool:
    """Return whether u is known to be convex, or else concave, on an interval."""
    if not u._slopes_known:
        return False
    inner = u.breakpoints[(span.low < u.breakpoints) & (u.breakpoints < span.high)]
    edges = np.concatenate([[span.low], inner, [span.high]])
    margin = 1e-9 * np.diff(edges)  # keeps each cell off the kinks
    low, high = edges[:-1] + margin, edges[1:] - margin
    least, most = u.slope_bounds(low, high)
    left, right = u.derivative(low), u.derivative(high)
    # Between breakpoints u' has at most one turn, so it is monotone if its ends are extreme.
    monotone = (least >= np.minimum(left, right)) & (most <= np.maximum(left, right) * (1 + 1e-14))
    rises = np.diff(np.column_stack([left, right]).ravel()) * (1 if convex else -1)
    return bool(monotone.all() and (rises >= -1e-14 * most.max()).all())

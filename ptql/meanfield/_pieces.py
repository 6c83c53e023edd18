"""The "total" expectations of one table, from polynomial pieces that adapt to a kink of u.

An expectation mixes the actions' own laws, which are shifts of one function, with the law of the
noisy maximum, which is one function of the reward for each next state. Each of these is smooth but
for a few points, so it needs far fewer integrals than there are rewards.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ptql._kernels.meanfield.expectation import add_pieces
from ptql._model.choice import EpsilonGreedy
from ptql._util.types import Booleans, Floats
from ptql.meanfield import _kernel
from ptql.meanfield._field import Field
from ptql.meanfield._interpolation import NODES, WORTHWHILE

ERROR = 2e-12  # of a mean of expectations, relative to the mean of their sizes
_FEWEST_REWARDS = 200  # for each next state, on average
_MOST_PIECES = 2**12  # of one width
_TOLERANCE, _ROUNDING = 5e-13, 1e-15  # relative to a function's value, and to its argument
_TO_SERIES = np.linalg.inv(np.polynomial.chebyshev.chebvander(2 * NODES - 1, len(NODES) - 1)).T
_TO_POWERS = np.array(
    [np.pad(np.polynomial.chebyshev.cheb2poly([0] * k + [1]), (0, 15 - k)) for k in range(16)]
)


class Pieces(NamedTuple):
    """A polynomial between each two edges, or NaN where none was fitted."""

    edges: Floats
    powers: Floats

    def add(self, points: Floats, offset: float, weight: float, out: Floats) -> None:
        """Add the weighted values at sorted points, which the offset puts within the edges."""
        starts = np.searchsorted(points, self.edges - offset)
        starts[0], starts[-1] = 0, len(points)
        add_pieces(self.edges, self.powers, points, offset, weight, starts, out)


def pay(field: Field) -> bool:
    """Return whether a model has so many rewards that pieces save work."""
    (states, actions), count = field.shape, len(field.state)
    many = count >= _FEWEST_REWARDS * states and count * actions >= WORTHWHILE
    # A short piece of a table could hide between the nodes.
    return many and field.scale > 0 and not (field.interpolated or field.model.valuation._piecewise)


def expectations(field: Field, q: Floats) -> Floats:
    """Return ``field.expectations(q)`` to within ERROR."""
    model, count = field.model, len(field.state)
    offsets, values = field.scale * q, np.zeros(count)
    weights, maximum_weights = _mixture(field, q)
    low = field.shift.min() + offsets[field.available].min()
    high = field.shift.max() + offsets.max()
    own = _fit(_law(field, np.zeros(1)), low, high, lambda a, b: b - a > 1e-10 * (high - low))
    starts = np.searchsorted(field.state, np.arange(len(q) + 1))
    for state in np.flatnonzero(np.diff(starts)):
        rewards, out = (x[starts[state] : starts[state + 1]] for x in (field.shift, values))
        for action in np.flatnonzero(weights[state]):
            own.add(rewards, offsets[state, action], weights[state, action], out)
        if maximum_weights[state]:
            _add_maximum(field, q[state], rewards, maximum_weights[state], out)
    if len(left := np.flatnonzero(~np.isfinite(values))):
        states, shift, curve = field.state[left], field.shift[left], model.valuation._native
        kernel = _kernel.build(model.learner, curve, field.scale, model.half_width, states, shift)
        kernel.evaluate(q[None], direct := np.empty(len(left)))
        values[left] = direct
    return values


def _mixture(field: Field, q: Floats) -> tuple[Floats, Floats]:
    """Return the weight of each action's own law, and that of each state's noisy maximum."""
    if not field.model.half_width:
        return field.choices(q, 0), np.zeros(len(q))
    counts = field.available.sum(axis=1)
    each = field.model.epsilon / np.maximum(counts - 1, 1)
    return each[:, None] * field.available, 1 - each * counts


def _add_maximum(field: Field, row: Floats, rewards: Floats, weight: float, out: Floats) -> None:
    gaps, offset = row - row.max(), field.scale * row.max()
    law, points = _law(field, gaps[gaps > -2 * field.model.half_width]), rewards + offset
    values = np.zeros(len(points))

    def is_crowded(low: Floats, high: Floats) -> Booleans:
        return np.asarray(points.searchsorted(high) - points.searchsorted(low) > 2 * len(NODES))

    _fit(law, points[0], points[-1], is_crowded).add(rewards, offset, 1, values)
    if (left := np.isnan(values)).any():
        values[left] = law(points[left])
    with np.errstate(invalid="ignore"):
        out += weight * values


def _law(field: Field, row: Floats) -> Callable[[Floats], Floats]:
    """Return E u(x + scale * the noisy maximum of a row) as a function of x."""
    model = field.model
    greedy, curve = replace(model.learner, choice=EpsilonGreedy(0)), model.valuation._native

    def law(points: Floats) -> Floats:
        state, values = np.zeros(len(points), np.int64), np.empty(len(points))
        kernel = _kernel.build(greedy, curve, field.scale, model.half_width, state, points)
        kernel.evaluate(row[None, None], values)
        return np.where(np.abs(values) < 1e280, values, np.inf)

    return law


def _fit(
    law: Callable[[Floats], Floats],
    low: float,
    high: float,
    worthwhile: Callable[[Floats, Floats], Booleans],
) -> Pieces:
    """Halve intervals until their Chebyshev series end in rounding, or are not worth fitting."""
    lows, highs, starts, powers = np.array([low]), np.array([high]), [], []
    with np.errstate(all="ignore"):
        while len(lows):
            widths, series = highs - lows, np.full((len(lows), len(NODES)), np.nan)
            halved = tried = worthwhile(lows, highs) & (len(lows) <= _MOST_PIECES)
            if tried.any():
                points = lows[tried, None] + widths[tried, None] * NODES
                values = law(points.ravel()).reshape(points.shape)
                rises = np.diff(values) / np.diff(points)
                # Move each value from its rounded point to its node, which matters if u is steep.
                missed = widths[tried, None] * NODES - (points - lows[tried, None])
                values[:, 1:-1] += (rises[:, 1:] + rises[:, :-1]) / 2 * missed[:, 1:-1]
                # From the first value, so that a large constant leaves no rounding in the tail.
                fitted = (values - values[:, :1]) @ _TO_SERIES
                fitted[:, 0] += values[:, 0]
                # The least size and slope, or a steep piece would hide errors in its low end.
                slopes = np.abs(rises).min(axis=1)
                allowed = _TOLERANCE * (np.abs(values).min(axis=1) + slopes * widths[tried])
                allowed += _ROUNDING * np.abs(points).min(axis=1) * slopes
                good = np.abs(fitted[:, -3:]).max(axis=1) <= allowed
                series[tried], halved = fitted, tried.copy()
                halved[tried] = ~good
            starts.append(lows[~halved])
            powers.append(series[~halved] @ _TO_POWERS)
            middles = (lows + widths / 2)[halved]
            lows, highs = np.append(lows[halved], middles), np.append(middles, highs[halved])
    order = np.argsort(edges := np.concatenate(starts))
    return Pieces(np.append(edges[order], high), np.concatenate(powers)[order])

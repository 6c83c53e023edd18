"""The "total" expectations of one table, from polynomial pieces that adapt to a kink of u.

An expectation mixes the actions' own laws, which are shifts of one function, with the law of the
noisy maximum, which is one function of the reward for each next state. Each of these is smooth but
for a few points, so it needs far fewer integrals than there are rewards.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ptql._kernels.meanfield.expectation import Expectations, add_pieces
from ptql._model.choice import EpsilonGreedy
from ptql._util import checks
from ptql._util.types import Booleans, Floats, Integers
from ptql.meanfield import _deadline, _kernel
from ptql.meanfield._field import Field, Point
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


class PiecewiseField(Field):
    """The field of a large model whose pieces `pay`, for one table at a time."""

    def __init__(self, field: Field) -> None:
        vars(self).update(vars(field))

    def linearise(self, q: Floats) -> tuple[Floats, Floats]:
        if not self.model.half_width or q.ndim > 2:  # u itself is as quick as its pieces
            return super().linearise(q)
        return expectations(self, q), _gradients(self, q)

    def slack(self, point: Point) -> Floats:
        return super().slack(point) + self.error_of(point.expectations)

    def error_of(self, values: Floats) -> float:
        """Bound the error of G, given its expectations. A rare, huge one counts for little."""
        return ERROR * float(self.collect_change(np.abs(values)).max())


def expectations(field: Field, q: Floats) -> Floats:
    """Return ``field.expectations(q)`` to within ERROR."""
    offsets, values = field.scale * q, np.zeros(len(field.state))
    weights, maximum_weights = _mixture(field, q)
    own = _own(field, q, _law(field, np.zeros(1)))
    for state, rows in _by_state(field):
        rewards, out = field.shift[rows], values[rows]
        for action in np.flatnonzero(weights[state]):
            own.add(rewards, offsets[state, action], weights[state, action], out)
        if maximum_weights[state]:
            _add_maximum(field, q[state], rewards, maximum_weights[state], out)
    if len(left := np.flatnonzero(~np.isfinite(values))):
        _direct(field, left).evaluate(q[None], direct := np.empty(len(left)))
        values[left] = direct
    return values


def _gradients(field: Field, q: Floats) -> Floats:
    """Take the own laws' slopes from pieces, which leaves one integral for each expectation."""
    checks.fits(32 * len(field.state) * q.shape[1], "the Jacobian of this model")
    offsets, gradients = field.scale * q, np.empty((len(field.state), q.shape[1]))
    weights, maximum_weights = _mixture(field, q)
    own = _own(field, q, lambda points: _slopes(field, np.zeros(1), points)[:, 0])
    for state, rows in _by_state(field):
        rewards, gaps = field.shift[rows], q[state] - q[state].max()
        block, near = np.zeros((len(gaps), len(rewards))), gaps > -2 * field.model.half_width
        for action in np.flatnonzero(weights[state]):
            own.add(rewards, offsets[state, action], weights[state, action], block[action])
        contest = _slopes(field, gaps[near], rewards + offsets[state].max())
        block[near] += maximum_weights[state] * contest.T
        np.maximum(block.T, 0, out=gradients[rows])
        if len(left := rows.start + np.flatnonzero(~np.isfinite(block.sum(axis=0)))):
            direct = np.empty((len(left), len(gaps)))
            _direct(field, left).evaluate(q[None], np.empty(len(left)), direct)
            gradients[left] = direct
    return gradients


def _by_state(field: Field) -> Iterator[tuple[int, slice]]:
    """Yield each next state, and where its expectations lie."""
    starts = np.searchsorted(field.state, np.arange(field.shape[0] + 1))
    for state in np.flatnonzero(np.diff(starts)).tolist():
        _deadline.check()
        yield state, slice(starts[state], starts[state + 1])


def _own(field: Field, q: Floats, law: Callable[[Floats], Floats]) -> Pieces:
    """Fit a function of one action's law, wherever a reward and an entry of q can put it."""
    low = field.shift.min() + field.scale * q[field.available].min()
    high = field.shift.max() + field.scale * q.max()
    return _fit(law, low, high, lambda a, b: b - a > 1e-10 * (high - low))


def _direct(field: Field, which: Integers) -> Expectations:
    model, states, shift = field.model, field.state[which], field.shift[which]
    curve = model.valuation._native
    return _kernel.build(model.learner, curve, field.scale, model.half_width, states, shift)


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


def _greedy(field: Field, points: Floats) -> Expectations:
    """Return the kernel of E u(x + scale * the noisy maximum of one row), at these x."""
    model, state = field.model, np.zeros(len(points), np.int64)
    greedy, curve = replace(model.learner, choice=EpsilonGreedy(0)), model.valuation._native
    return _kernel.build(greedy, curve, field.scale, model.half_width, state, points)


def _law(field: Field, row: Floats) -> Callable[[Floats], Floats]:
    """Return that expectation as a function of x."""

    def law(points: Floats) -> Floats:
        _greedy(field, points).evaluate(row[None, None], values := np.empty(len(points)))
        return np.where(np.abs(values) < 1e280, values, np.inf)

    return law


def _slopes(field: Field, row: Floats, points: Floats) -> Floats:
    """Return its derivatives by the row."""
    slopes = np.empty((len(points), len(row)))
    _greedy(field, points).evaluate(row[None, None], np.empty(len(points)), slopes)
    return np.where(slopes < 1e280, slopes, np.inf)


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

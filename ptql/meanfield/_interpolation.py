"""Interpolation over rewards, which spares "total" an integral for each reward and next state.

An expectation, as a function of the reward, is a mixture of shifted copies of u. So polynomials
fit it as well as they fit u on any window of the same width, and that can be measured beforehand.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from ptql._mdp.mdp import MDP
from ptql._model import invariance
from ptql._model.invariance import Box
from ptql._model.model import Model
from ptql._util.types import Floats, Integers
from ptql.meanfield import _weights
from ptql.meanfield._weights import Matrix
from ptql.valuations import Valuation

NODES = (1 - np.cos(np.linspace(0, np.pi, 16))) / 2  # Chebyshev's, on [0, 1]
_MOST_WINDOWS = 200_000
WORTHWHILE = 2**16  # outcomes times actions


class Panels(NamedTuple):
    """The range of the rewards in equal parts, and the error of interpolating on them."""

    low: float
    width: float
    parts: int
    error: float

    @property
    def nodes(self) -> Floats:
        spots: Floats = np.add.outer(np.arange(self.parts), NODES).ravel()
        return self.low + self.width * spots


def plan(model: Model, span: Box) -> Panels | None:
    """Return panels that serve every table with entries in `span`, if they save work."""
    mdp, u = model.mdp, model.valuation
    least, most = mdp.reward_range
    if len(mdp.probability) * mdp.actions < WORTHWHILE or not most - least > 1e-6 * abs(most):
        return None
    low, high = u._curved_part(*invariance.arguments(model, *span))
    rewards = len(np.unique(mdp.reward if mdp.rewards_vary else mdp.expected_reward))
    parts, expectations = 1, min(rewards, len(mdp.probability) / mdp.states)
    while 2 * parts * len(NODES) <= expectations:
        width = (most - least) / parts
        if not high - low < _MOST_WINDOWS * width / 2:
            break
        if (error := _error(u, low, max(high, low + width), width)) is not None:
            return Panels(least, width, parts, error)
        parts = math.ceil(1.4 * parts)
    return None


def clear_of_kink(model: Model, box: Box, heading: int) -> Box | None:
    """Return the bottom (heading 1) or top (-1) of the box, if u has a kink further in."""
    mdp, u = model.mdp, model.valuation
    large = model.distort == "total" and len(mdp.probability) * mdp.actions >= WORTHWHILE
    if not (large and u.kink is not None and mdp.discount > 0):
        return None
    least, most = mdp.reward_range
    argument = u.kink - heading * (most - least) / 4
    stop = (argument - mdp.reward_range[heading > 0]) / mdp.discount - heading * model.half_width
    if not box.low < stop < box.high:
        return None
    return Box(box.low, stop) if heading > 0 else Box(stop, box.high)


def _error(u: Valuation, low: float, high: float, width: float) -> float | None:
    """Return the error of interpolating u on windows within [low, high], if it is negligible."""
    starts = np.linspace(low, high - width, 2 + int(2 * (high - low) / width))[:, None]
    probes = (NODES[:-1] + NODES[1:]) / 2
    with np.errstate(all="ignore"):
        values = u(starts + width * NODES)
        errors = np.abs(values @ _basis(probes).T - u(starts + width * probes)).max(axis=1)
        sizes = np.abs(values).max(axis=1) + np.abs(starts[:, 0]) * np.ptp(values, axis=1) / width
        excess = float((errors - 4e-15 * sizes).max())  # beyond what rounding explains
    # A table is only piecewise smooth, so it cannot be met to rounding.
    allowed = min(2e-11, 1e-11 * sizes.max()) if u._piecewise else 1e-20 * sizes.min()
    return 4 * max(excess, 0) if excess <= allowed else None


def _basis(points: Floats) -> Floats:
    """Return the weight of each node at points of [0, 1], by the barycentric formula."""
    signs = (-1.0) ** np.arange(len(NODES)) / np.where(NODES % 1, 1, 2)
    gaps = points[:, None] - NODES
    weights: Floats = signs / np.where(gaps == 0, 1e-200, gaps)
    weights /= weights.sum(axis=1, keepdims=True)
    return weights


def weights(mdp: MDP, chance: Floats, target: Any, offsets: Integers, panels: Panels) -> Matrix:
    """Return W for the outcomes that go on, which are given as compressed rows."""
    from scipy.sparse import csr_array
    from scipy.sparse.linalg import aslinearoperator

    if not mdp.rewards_vary:
        moves = _weights.from_rows(chance, target, offsets, mdp.states)
        return _at_own_rewards(moves, mdp.expected_reward.ravel(), panels)
    each = np.arange(len(chance) + 1)
    moves = csr_array((chance, target, each), (len(chance), mdp.states))
    sums: Matrix = csr_array(
        (np.ones(len(chance)), each[:-1], offsets), (len(offsets) - 1, len(chance))
    )
    return aslinearoperator(sums) @ _at_own_rewards(moves, mdp.reward[~mdp.terminated], panels)


def _at_own_rewards(moves: Matrix, rewards: Floats, panels: Panels) -> Matrix:
    """Return the map from expectations at each (state, node) to each row's mean at its reward."""
    from scipy.sparse.linalg import LinearOperator

    (height, states), count = moves.shape, len(NODES)
    spots = np.clip((rewards - panels.low) / panels.width, 0, panels.parts)
    part = np.minimum(spots.astype(np.int64), panels.parts - 1)
    groups = np.split(np.argsort(part), np.cumsum(np.bincount(part))[:-1])
    blocks = [(rows, moves[rows], _basis(spots[rows] - i)) for i, rows in enumerate(groups)]

    def forward(expectations: Floats) -> Any:
        expectations = expectations.reshape(states, panels.parts, -1)
        result = np.empty((height, expectations.shape[2] // count))
        for i, (rows, chances, basis) in enumerate(blocks):
            means = (chances @ expectations[:, i]).reshape(*basis.shape, result.shape[1])
            result[rows] = np.einsum("pn,pnk->pk", basis, means)
        return result

    def backward(amounts: Floats) -> Any:
        result = np.zeros((states, panels.parts, count))
        for i, (rows, chances, basis) in enumerate(blocks):
            result[:, i] = chances.T @ (basis * amounts.reshape(-1, 1)[rows])
        return result.ravel()

    shape = height, states * panels.parts * count
    return LinearOperator(shape, matvec=forward, rmatvec=backward, matmat=forward, dtype=float)

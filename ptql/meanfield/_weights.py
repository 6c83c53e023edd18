"""The matrix that takes outlooks to pairs, in the cheapest form that holds it."""

from __future__ import annotations

import math
from typing import Any, TypeAlias

import numpy as np

from ptql._model import Model
from ptql._types import Floats, Integers
from ptql.valuations import Logistic

Matrix: TypeAlias = Any  # an ndarray, a SciPy sparse array or a LinearOperator
_FEW_ENTRIES = 2**14  # of a matrix that is faster dense, however empty


def from_rows(entries: Floats, column: Any, offsets: Integers, width: int) -> Matrix:
    """Return compressed rows as a dense array if that is faster, and else as a sparse one."""
    height = len(offsets) - 1
    if len(entries) == height * width and _in_order(column, offsets, width):
        return entries.reshape(height, width)
    if height * width <= max(_FEW_ENTRIES, 3 * len(entries)):
        spots = np.repeat(np.arange(height) * width, np.diff(offsets)) + column
        return np.bincount(spots, entries, height * width).astype(float).reshape(height, width)
    from scipy.sparse import csr_array

    return csr_array((entries, column.astype(np.int32), offsets.astype(np.int32)), (height, width))


def _in_order(column: Any, offsets: Integers, width: int) -> bool:
    rows = column.reshape(-1, width)
    return bool((np.diff(offsets) == width).all() and (rows == np.arange(width, dtype="i4")).all())


def distinct(state: Any, reward: Floats) -> tuple[Integers, Floats, Integers]:
    """Return the distinct (state, reward) pairs, and which of them each entry is."""
    if not len(state):  # every outcome ends the episode; kernels still want one outlook
        return np.zeros(1, np.int64), np.zeros(1), state
    rewards, rank = np.unique(reward, return_inverse=True)
    keys, column = np.unique(state.astype(np.int64) * len(rewards) + rank, return_inverse=True)
    return keys // len(rewards), rewards[keys % len(rewards)], column


def reward_nodes(model: Model) -> Floats | None:
    """Return Chebyshev rewards that interpolate every outlook to rounding, where that saves work.

    A logistic is analytic within pi / steepness of the real line, which fixes their number.
    """
    mdp, u = model.mdp, model.valuation
    low, high = mdp.reward_range
    if not isinstance(u, Logistic) or mdp.rewards_vary or not u.steepness * (high - low) > 1e-6:
        return None
    count = 3 + 36 / math.asinh(5 / (u.steepness * (high - low)))
    rewards = len(np.unique(mdp.expected_reward))
    if count > 200 or rewards < 2 * count or len(mdp.probability) < 2 * count * mdp.states:
        return None
    return (low + high) / 2 + (high - low) / 2 * np.cos(np.linspace(0, np.pi, int(count)))


def interpolating(moves: Matrix, rewards: Floats, nodes: Floats) -> Matrix:
    """Return the map from outlooks at each (state, node) to each pair's mean at its own reward."""
    from scipy.sparse.linalg import LinearOperator

    (pairs, states), count = moves.shape, len(nodes)
    signs = (-1.0) ** np.arange(count) / np.where(np.arange(count) % (count - 1), 1, 2)
    gaps = np.clip(rewards, nodes[-1], nodes[0])[:, None] - nodes
    basis = signs / np.where(gaps == 0, 1e-200, gaps)  # the barycentric formula
    basis /= basis.sum(axis=1, keepdims=True)

    def forward(outlooks: Floats) -> Any:
        means = (moves @ outlooks.reshape(states, -1)).reshape(pairs, count, -1)
        return np.einsum("pn,pnk->pk", basis, means)

    def backward(weights: Floats) -> Any:
        return (moves.T @ (basis * weights.reshape(-1, 1))).ravel()

    shape = pairs, states * count
    return LinearOperator(shape, matvec=forward, rmatvec=backward, matmat=forward, dtype=float)

"""F in factored form, F(q) = base + W z(q), and its reduction to the fewest unknowns.

An outlook z is the expected valuation of going on to one state ("future"), or of going on to one
state with one reward ("total"). W >= 0 holds the chances. The unknown x is the vector of outlooks
or else of available pairs, whichever is shorter. Its map G is monotone, and has the fixed points
and the non-zero eigenvalues of F.
"""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ptql import _checks
from ptql._expectation import Outlooks
from ptql._model import Model
from ptql._types import Floats, Integers

Matrix: TypeAlias = Any  # an ndarray or a SciPy sparse array
STEEPEST = 1e30  # stands for an infinite slope in linear algebra
_SMALL = 2**14  # entries of a matrix that is faster dense, however empty


class Field:
    """The mean field of one model."""

    def __init__(self, model: Model) -> None:
        self.model = _checks.instance("model", model, Model)
        mdp, u = model.mdp, model.valuation
        self.shape, self.available = mdp.available.shape, mdp.available
        going_on = ~mdp.terminated if mdp.episodic else slice(None)
        chance, column = mdp.probability[going_on], mdp.next_state[going_on]
        offsets = mdp.offsets
        ended = np.flatnonzero(mdp.terminated) if mdp.episodic else np.empty(0, np.int64)
        if len(ended):
            offsets = offsets - np.searchsorted(ended, offsets)
        self.base = np.where(self.available, 0, -np.inf).ravel()
        if model.distort == "future":
            self.gain, self.scale = mdp.discount, 1.0
            self.state, self.shift = np.arange(mdp.states), np.zeros(mdp.states)
            self.base += mdp.expected_reward.ravel()
        else:
            self.gain, self.scale = 1.0, mdp.discount
            self.state, self.shift, column = _distinct(column, mdp.reward[going_on])
        if len(ended):
            felt = self.gain * u(0.0 if model.distort == "future" else mdp.reward[ended])
            pair = np.searchsorted(mdp.offsets, ended, "right") - 1
            self.base += np.bincount(pair, mdp.probability[ended] * felt, len(self.base))
        self.chances = _matrix(chance, column, offsets, len(self.state))  # W is gain * chances
        self.kernel = Outlooks(
            u._native, self.scale, model.half_width, model.epsilon, self.state, self.shift
        )
        self.pairs = np.flatnonzero(self.available)
        self.by_outlook = len(self.state) <= len(self.pairs)
        self.size = min(len(self.state), len(self.pairs))

    def read(self, name: str, q: ArrayLike) -> Floats:
        """Return a user's number or (S, A) table as a new table with -inf where unavailable."""
        given = _checks.floats(name, q)
        if given.ndim:
            _checks.shaped(name, given, self.shape, "(states, actions)")
        table = np.where(self.available, given, -np.inf)
        _checks.every(name, table, np.isfinite(table) | ~self.available, "finite")
        return table

    def outlooks(self, q: Floats) -> Floats:
        """Return z(q)."""
        values = np.empty(len(self.state))
        self.kernel.evaluate(q, values, np.empty((1, self.shape[1])))
        return values

    def linearise(self, q: Floats) -> tuple[Floats, Floats]:
        """Return z(q), and the gradient of each outlook by its state's row of q."""
        shape = len(self.state), self.shape[1]
        _checks.fits(16 * shape[0] * shape[1], "the Jacobian of this model")
        values, gradients = np.empty(shape[0]), np.empty(shape)
        self.kernel.evaluate(q, values, gradients)
        return values, gradients

    def spread(self, outlooks: Floats) -> Floats:
        """Return W z as a table."""
        return self.gain * np.asarray(self.chances @ outlooks).reshape(self.shape)

    def targets(self, outlooks: Floats) -> Floats:
        """Return base + W z as a table."""
        return self.base.reshape(self.shape) + self.spread(outlooks)

    def operator(self, q: Floats) -> Floats:
        """Return F(q)."""
        return self.targets(self.outlooks(q))

    def block_matrix(self, gradients: Floats) -> Matrix:
        """Return the derivative of z by the flattened q, as a sparse array."""
        from scipy.sparse import csr_array

        count, actions = gradients.shape
        columns = (self.state[:, None] * actions + np.arange(actions)).ravel()
        offsets = np.arange(count + 1) * actions
        return csr_array((gradients.ravel(), columns, offsets), (count, len(self.base)))


def _distinct(state: Any, reward: Floats) -> tuple[Integers, Floats, Integers]:
    """Return the distinct (state, reward) pairs, and which of them each entry is."""
    if not len(state):  # every outcome ends the episode; kernels still want one outlook
        return np.zeros(1, np.int64), np.zeros(1), state
    rewards, rank = np.unique(reward, return_inverse=True)
    keys, column = np.unique(state.astype(np.int64) * len(rewards) + rank, return_inverse=True)
    return keys // len(rewards), rewards[keys % len(rewards)], column


def _matrix(entries: Floats, column: Any, offsets: Integers, width: int) -> Matrix:
    """Return the rows as a dense array if that is faster, and else as a sparse one."""
    height = len(offsets) - 1
    if len(entries) == height * width and _in_order(column, offsets, width):
        return entries.reshape(height, width)
    if height * width <= max(_SMALL, 3 * len(entries)):
        spots = np.repeat(np.arange(height) * width, np.diff(offsets)) + column
        return np.bincount(spots, entries, height * width).astype(float).reshape(height, width)
    from scipy.sparse import csr_array

    return csr_array((entries, column.astype(np.int32), offsets.astype(np.int32)), (height, width))


def _in_order(column: Any, offsets: Integers, width: int) -> bool:
    rows = column.reshape(-1, width)
    return bool((np.diff(offsets) == width).all() and (rows == np.arange(width, dtype="i4")).all())

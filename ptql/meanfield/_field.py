"""F in factored form, F(q) = base + W z(q), and its reduction to the fewest unknowns.

An expectation z is the mean valuation of going on to one state ("future"), or to one state with one
reward ("total"). W >= 0 holds the chances. The unknown x is the vector of expectations or else of
available pairs, whichever is shorter. Its map G has the fixed points and the non-zero eigenvalues
of F, and is monotone where F is.
"""

from __future__ import annotations

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ptql._kernels.model.curves import Curve
from ptql._model.choice import Softmax
from ptql._model.invariance import Box
from ptql._model.model import Model
from ptql._util import checks
from ptql._util.types import Booleans, Floats
from ptql.meanfield import _deadline, _interpolation, _kernel, _weights
from ptql.meanfield._weights import Matrix

NEGLIGIBLE = 1e-150  # an unknown below this counts as 0
STEEPEST = 1e30  # stands for an infinite slope in linear algebra
ROUNDING = 2e-14  # the relative error allowed for in G
SMALL = 40  # unknowns, up to which everything is dense and the exhaustive search is tried


class Field:
    """The mean field of one model.

    Given a `span` that will hold every entry of every table, it may interpolate over rewards.
    """

    def __init__(self, model: Model, span: Box | None = None) -> None:
        self.model = checks.instance("model", model, Model)
        _kernel.check_learner(model.learner)
        mdp, u, self.monotone = model.mdp, model.valuation, model.choice.monotone
        self.kink, self.cancellation = u.kink or 0.0, u.cancellation
        self.shape, self.available = mdp.available.shape, mdp.available
        if model.half_width and np.isfinite(height := np.ptp(u.limits)):
            self.cancellation += height  # in a flat tail, the quadrature's error is not relative
        column: Any
        going_on = ~mdp.terminated if mdp.episodic else slice(None)
        chance, column = mdp.probability[going_on], mdp.next_state[going_on]
        offsets = mdp.offsets
        ended = np.flatnonzero(mdp.terminated) if mdp.episodic else np.empty(0, np.int64)
        if len(ended):
            offsets = offsets - np.searchsorted(ended, offsets)
        self.base = np.where(self.available, 0, -np.inf).ravel()
        self.pairs, future = np.flatnonzero(self.available), model.distort == "future"
        self.gain, self.scale = (mdp.discount, 1.0) if future else (1.0, mdp.discount)
        large = not future and len(self.pairs) > SMALL
        panels = _interpolation.plan(model, span) if span and large else None
        self.state, self.shift = np.arange(mdp.states), np.zeros(mdp.states)
        if future:
            self.base += mdp.expected_reward.ravel()
            # A state that nothing leads to needs no unknown; on a large model that saves little.
            if len(column) < 2**14 and not np.bincount(column, minlength=mdp.states).all():
                self.state, self.shift, column = _weights.distinct(column, np.zeros(len(column)))
        elif panels is None:
            self.state, self.shift, column = _weights.distinct(column, mdp.reward[going_on])
        if panels is None:
            self.chances = _weights.from_rows(chance, column, offsets, len(self.state))  # W / gain
        else:
            self.chances = _interpolation.weights(mdp, chance, column, offsets, panels)
            nodes = panels.nodes
            self.state, self.shift = np.repeat(self.state, len(nodes)), np.tile(nodes, mdp.states)
        if len(ended):
            felt = self.gain * u(0.0 if future else mdp.reward[ended])
            pair = np.searchsorted(mdp.offsets, ended, "right") - 1
            self.base += np.bincount(pair, mdp.probability[ended] * felt, len(self.base))
        self.interpolated = panels is not None  # then W has negative entries too
        smooth, self.error = (panels.width, panels.error) if panels else (0.0, 0.0)
        curve = u._native if self.gain and len(chance) else Curve()  # unused, it must not overflow
        self.kernel = _kernel.build(
            model.learner, curve, self.scale, model.half_width, self.state, self.shift, smooth
        )
        self.by_expectation = len(self.state) <= len(self.pairs) and not self.interpolated
        self.size = len(self.state if self.by_expectation else self.pairs)

    @cached_property
    def favours_best(self) -> Booleans:
        """For each state, whether the choice is convex in q rather than concave."""
        counts = self.available.sum(axis=1)
        return np.asarray(self.model.epsilon * counts <= counts - 1)

    def constant(self, level: ArrayLike) -> Floats:
        """Return the table with one value at every available pair; one table for each level."""
        return np.where(self.available, np.asarray(level)[..., None, None], -np.inf)

    # The full map. Here and below, arrays may have a leading axis of several points.

    def expectations(self, q: Floats) -> Floats:
        """Return z(q)."""
        _deadline.check()
        values = np.empty((*q.shape[:-2], len(self.state)))
        self.kernel.evaluate(self._stack(q), values.ravel())
        return values

    def linearise(self, q: Floats) -> tuple[Floats, Floats]:
        """Return z(q), and the gradient of each expectation by its state's row of q."""
        _deadline.check()
        values, actions = np.empty((*q.shape[:-2], len(self.state))), self.shape[1]
        checks.fits(32 * values.size * actions, "the Jacobian of this model")
        gradients = np.empty((*values.shape, actions))
        self.kernel.evaluate(self._stack(q), values.ravel(), gradients.reshape(-1, actions))
        return values, gradients

    def choices(self, q: Floats, half_width: float) -> Floats:
        """Return the chance of each action, which is the gradient of the mean perceived value."""
        states, actions = self.shape
        learner = self.model.learner
        if isinstance(learner.choice, Softmax):
            return learner.choice.probabilities(q)
        kernel = _kernel.build(learner, Curve(), 1, half_width, np.arange(states), np.zeros(states))
        chances = np.empty(q.shape)
        kernel.evaluate(self._stack(q), np.empty(q.size // actions), chances.reshape(-1, actions))
        return chances

    def _stack(self, q: Floats) -> Floats:
        return np.ascontiguousarray(q).reshape(-1, *self.shape)

    def spread(self, expectations: Floats) -> Floats:
        """Return W z as a table."""
        rows = (
            expectations
            if expectations.ndim < 3
            else expectations.reshape(-1, expectations.shape[-1])
        )
        sums: Floats = self.gain * (self.chances @ rows.T).T
        return sums.reshape(*expectations.shape[:-1], *self.shape)

    def targets(self, expectations: Floats) -> Floats:
        """Return base + W z as a table."""
        return self.base.reshape(self.shape) + self.spread(expectations)

    def operator(self, q: Floats) -> Floats:
        """Return F(q)."""
        return self.targets(self.expectations(q))

    def pack(self, q: Floats) -> Floats:
        """Return the available entries of a table."""
        flat = q.reshape(*q.shape[:-2], len(self.base))
        return flat if len(self.pairs) == len(self.base) else flat[..., self.pairs]

    def unpack(self, entries: Floats, fill: float = -np.inf) -> Floats:
        """Return the table that has these available entries."""
        flat = np.full((*entries.shape[:-1], len(self.base)), fill, float)
        flat[..., self.pairs] = entries
        return flat.reshape(*entries.shape[:-1], *self.shape)

    def along(self, gradients: Floats, change: Floats) -> Floats:
        """Return the first-order change of the expectations for a change of the table."""
        products: Floats = np.einsum("...ca,...ca->...c", gradients, change[..., self.state, :])
        return products

    def block_matrix(self, gradients: Floats) -> Matrix:
        """Return the derivative of z by the flattened q, as a sparse array."""
        from scipy.sparse import csr_array

        count, actions = gradients.shape
        columns = (self.state[:, None] * actions + np.arange(actions)).astype(np.int32).ravel()
        offsets = np.arange(count + 1, dtype=np.int32) * actions
        return csr_array((gradients.ravel(), columns, offsets), (count, len(self.base)))

    def dense_jacobian(self, gradients: Floats) -> Floats:
        """Return the Jacobian of F on the available pairs."""
        block = self.block_matrix(self.gain * gradients)[:, self.pairs]
        product = self.chances @ (block.toarray() if self.interpolated else block)
        return np.asarray(product if isinstance(product, np.ndarray) else product.toarray())[
            self.pairs
        ]

    # The reduced map G(x) = collect(z(table(x))).

    def reduce(self, q: Floats) -> Floats:
        """Return the unknowns that belong to a table; monotone, and exact at an equilibrium."""
        return self.expectations(q) if self.by_expectation else self.pack(q)

    def table(self, x: Floats) -> Floats:
        return self.targets(x) if self.by_expectation else self.unpack(x)

    def table_change(self, change: Floats) -> Floats:
        return self.spread(change) if self.by_expectation else self.unpack(change, 0)

    def collect(self, expectations: Floats) -> Floats:
        return expectations if self.by_expectation else self.pack(self.targets(expectations))

    def collect_change(self, change: Floats) -> Floats:
        return change if self.by_expectation else self.pack(self.spread(change))

    def product(self, gradients: Floats, change: Floats) -> Floats:
        """Return the Jacobian of G times a change of the unknowns."""
        return self.collect_change(self.along(gradients, self.table_change(change)))

    def image(self, x: Floats) -> Floats:
        """Return G(x)."""
        return self.collect(self.expectations(self.table(x)))

    def point(self, x: Floats) -> Point:
        """Evaluate G and its derivative."""
        q = self.table(x)
        expectations, gradients = self.linearise(q)
        np.minimum(gradients, STEEPEST, out=gradients)
        return Point(x, q, expectations, gradients, self.collect(expectations) - x)

    def terms(self, x: Floats) -> Floats:
        """Return the size of the terms that add up to each entry of the table."""
        return self._fixed_terms[0] + self.table_change(np.abs(x))

    @cached_property
    def _fixed_terms(self) -> tuple[Floats, Floats, Floats | float]:
        """The sizes that do not depend on x: in the table, in u's arguments, and in G."""
        own = np.abs(self.base, where=self.base > -np.inf, out=np.zeros(len(self.base)))
        shifts = np.abs(self.shift - self.kink)[:, None] / (self.scale or 1) + self.model.half_width
        return own.reshape(self.shape), shifts, 0 if self.by_expectation else own[self.pairs]

    def slack(self, point: Point) -> Floats:
        """Bound the error of each entry of G, from rounding, quadrature and interpolation.

        Iterative solvers make the errors of a large model relative to its largest entry.
        """
        if self.size > SMALL:
            steep = min(np.abs(point.gradients).max() * self.shape[1], 16)
            size = np.abs(point.x).max() + steep * np.abs(self.pack(point.q)).max()
            size += self.cancellation + self.model.half_width
            size += np.abs(self.model.mdp.reward_range).max() * 1e-9
            return np.full(self.size, ROUNDING * size + self.error + NEGLIGIBLE)
        _, shifts, own = self._fixed_terms
        arguments = self.terms(point.x).take(self.state, axis=-2) + shifts
        sizes = np.add.reduce(np.minimum(np.abs(point.gradients), 16) * arguments, -1)
        sizes = self.collect_change(sizes + np.abs(point.expectations) + self.cancellation)
        return ROUNDING * (sizes + own) + NEGLIGIBLE

    @cached_property
    def unit(self) -> float:
        """A typical size of the unknowns."""
        sizes = np.abs([*self.model.mdp.reward_range, self.model.half_width, self.kink])
        return float(sizes.max() / max(1 - self.model.mdp.discount, 0.01)) or 1.0

    @cached_property
    def factors(self) -> tuple[Floats, Floats | None]:
        """Dense derivatives of `table`, as (S, A, size), and of `collect`, unless it is trivial."""
        chances = self.chances if isinstance(self.chances, np.ndarray) else self.chances.toarray()
        if self.by_expectation:
            return self.gain * chances.reshape(*self.shape, -1), None
        return np.moveaxis(self.unpack(np.eye(self.size), 0), 0, -1).copy(), chances[self.pairs]

    def matrix(self, gradients: Floats) -> Matrix:
        """Return the Jacobian of G. It takes several points only if `size` is at most SMALL."""
        if self.model.distort == "future" and isinstance(self.chances, np.ndarray):
            rows = self.chances.reshape(*self.shape, -1)
            rows = rows if len(rows) == len(self.state) else rows[self.state]
            return self.gain * (gradients[..., None, :] @ rows)[..., 0, :]
        if self.size <= SMALL:
            inner, outer = self.factors
            product = (gradients[..., None, :] @ inner[self.state])[..., 0, :]
            return product if outer is None else outer @ product
        if self.interpolated or (not self.by_expectation and gradients.size > 2**22):
            from scipy.sparse.linalg import LinearOperator

            return LinearOperator(
                (self.size, self.size), lambda v: self.product(gradients, v.ravel()), dtype=float
            )
        block = self.block_matrix(self.gain * gradients)
        if self.by_expectation:
            return block @ self.chances
        product = self.chances @ block
        return product[self.pairs][:, self.pairs]


class Point(NamedTuple):
    """The unknowns, their table, its expectations and their gradients, and G(x) - x."""

    x: Floats
    q: Floats
    expectations: Floats
    gradients: Floats
    drift: Floats

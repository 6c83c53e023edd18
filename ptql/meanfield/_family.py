"""The models over a range of one parameter, or over a rectangle of two.

A point y holds the available entries of q and then the parameters, each as a share of its range.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ptql._model.invariance import Box
from ptql._model.model import Model
from ptql._util import checks
from ptql._util.types import Floats
from ptql.meanfield import _linear
from ptql.meanfield._equilibrium import Equilibrium, describe_one
from ptql.meanfield._field import SMALL, Field
from ptql.meanfield._weights import Matrix

STEEPEST = 1e10  # stands for an infinite slope, and leaves the other slopes some digits
_NUDGE = 1e-8  # of a parameter, relative to its size, in a finite difference


class Linearisation(NamedTuple):
    """F(q) = q to first order at a point."""

    step: Floats  # Newton's, at fixed parameters
    tangents: Floats  # how the point moves with each parameter's share
    misfit: float  # the residual, as a multiple of what rounding explains
    matrix: Matrix  # the Jacobian of the reduced map


class Family:
    """The models that `build` makes of values in `ranges`. `box` is where to search, if given."""

    def __init__(
        self,
        model: Model,
        build: Callable[..., Model],
        ranges: Sequence[Box],
        box: Box | None = None,
    ) -> None:
        self.build, self.ranges, self.box = build, ranges, box
        self.layout = Field(model)
        self.entries = len(self.layout.pairs)
        self.may_interpolate = not self.layout.by_expectation and self.entries > SMALL
        self._nudges = [
            min(_NUDGE * max(-low / (high - low), high / (high - low), 1), 1e-3)
            for low, high in ranges
        ]
        self._field = lru_cache(4)(self._make_field)

    def values(self, shares: Floats | Sequence[float]) -> tuple[float, ...]:
        """Return the parameters at these shares of their ranges."""
        return tuple(
            float(min(max((1 - share) * low + share * high, low), high))
            for share, (low, high) in zip(shares, self.ranges, strict=True)
        )

    def field(self, shares: Floats | Sequence[float]) -> Field:
        return self._field(*self.values(shares))

    def _make_field(self, *values: float) -> Field:
        model = checks.instance("what parameter builds", self.build(*values), Model)
        available = model.mdp.available
        if not (
            available is self.layout.available or np.array_equal(available, self.layout.available)
        ):
            raise ValueError("parameter must build models with the states and actions of model")
        return Field(model, (self.box or model.outer_box) if self.may_interpolate else None)

    def nudge(self, y: Floats, index: int) -> float:
        """Return a small change of one share that stays in its range."""
        return self._nudges[index] * (1 if y[self.entries + index] < 0.5 else -1)

    def at(self, y: Floats) -> tuple[Field, Floats]:
        """Return the mean field and the table of a point."""
        return self.field(y[self.entries :].tolist()), self.table(y)

    def table(self, y: Floats) -> Floats:
        return self.layout.unpack(y[..., : self.entries])

    def point(self, q: Floats, shares: Floats | Sequence[float]) -> Floats:
        return np.concatenate([self.layout.pack(q), shares])

    def describe(self, y: Floats) -> Equilibrium:
        """Describe a point of a curve, which marks its own marginal points."""
        field, q = self.at(y)
        found = describe_one(field, field.point(field.reduce(q)), None, None)
        if abs(found.perron_root - 1) > 1e-4:
            return found
        stable = found.perron_root < 1
        directions = max(found.unstable_directions, int(not stable))
        return replace(found, stable=stable, unstable_directions=directions)

    def jacobian(self, y: Floats) -> Matrix:
        """Return the Jacobian of the reduced map."""
        field, q = self.at(y)
        return field.matrix(slopes(field, q)[1])

    def kink_normal(self, y: Floats, other: Floats) -> Floats:
        """Return the normal of a kink between two points, which is how a gradient jumps there."""
        field, q = self.at(y)
        jumps = slopes(field, self.table(other))[1] - slopes(field, q)[1]
        largest, normal = np.abs(jumps).max(axis=1).argmax(), np.zeros(field.shape)
        normal[field.state[largest]] = jumps[largest]
        return self.point(normal, np.zeros(len(self.ranges)))

    def linearise(self, y: Floats, scales: Floats) -> Linearisation:
        (field, q), size = self.at(y), self.entries
        expectations, gradients = slopes(field, q)
        image, matrix = field.pack(field.targets(expectations)), field.matrix(gradients)
        changes, shifts = [image - y[:size]], [0.0]
        for i in range(len(self.ranges)):
            shares, nudge = y[size:].tolist(), self.nudge(y, i)
            shares[i] += nudge
            nudged = self.field(shares)
            # Move q with the kink of u, or the difference would span its infinite slope.
            shift = (nudged.kink - field.kink) / (field.scale or np.inf)
            changes.append((field.pack(nudged.operator(q + shift)) - image - shift) / nudge)
            shifts.append(shift / nudge)
        magnitudes = np.abs(y[:size])
        # An argument of u is rounded, and so is a kink that moves with a parameter.
        rounded = field.unpack(magnitudes + np.abs(shifts).sum(), 0)
        carried = field.along(np.minimum(np.abs(gradients), 1e8) / 100, rounded)
        terms = magnitudes + np.abs(field.pack(field.spread(np.abs(expectations) + carried)))
        misfit = np.abs(changes[0] / (1e-12 * scales[:size] + 1e-13 * terms)).max()
        moves = np.zeros((len(changes), len(y)))
        moves[:, :size] = response(field, gradients, matrix, np.array(changes))
        moves[:, :size] += np.array(shifts)[:, None]
        moves[1:, size:] = np.eye(len(self.ranges))
        return Linearisation(moves[0], moves[1:], float(misfit), matrix)


def response(field: Field, gradients: Floats, matrix: Matrix, changes: Floats) -> Floats:
    """Return (I - J)^-1 times each row of `changes`: how an equilibrium answers a change of F."""
    reduced = field.collect_change(field.along(gradients, field.unpack(changes, 0)))
    solve = _linear.solver(matrix)
    dense = isinstance(matrix, np.ndarray)
    solved = solve(reduced.T).T if dense else np.array([solve(row) for row in reduced])
    moves = changes + field.pack(field.table_change(solved))
    # An entry that sits on a kink must not be pushed off it by the rounding of the others.
    sizes = np.abs(moves)
    moves[(sizes < 1e-14 * sizes.max(axis=1, keepdims=True)) & (changes == 0)] = 0
    return moves


def slopes(field: Field, q: Floats) -> tuple[Floats, Floats]:
    """Return the expectations and their gradients, with no tie broken by rounding."""
    expectations, gradients = field.linearise(q)
    if q.shape[1] > 1:
        best = q.max(axis=1, keepdims=True)
        tied = (q >= best - 1e-11 * np.abs(best)) & (q < best)
        if tied.any():
            gradients = field.linearise(np.where(tied, best, q))[1]
    return expectations, np.clip(gradients, -STEEPEST, STEEPEST)

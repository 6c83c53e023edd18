"""The stability of equilibria, also where F has a kink: at a tie, or at a kink of u.

Where F is monotone, any disturbance lies between one that raises every entry and one that lowers
every entry. The worse of these two sides decides.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ptql._util.types import Booleans, Floats
from ptql.meanfield import _linear
from ptql.meanfield._field import SMALL, STEEPEST, Field, Point


def worst_side(field: Field, point: Point, tied: Booleans, blur: Floats) -> tuple[Floats, Any, Any]:
    """Return the gradients, Perron root and unstable directions of each of several points.

    An entry of q within `blur` of a kink of u counts as on it.
    """
    sides = [point.gradients]
    if field.model.half_width == 0:
        usable = field.available[field.state]
        arguments = field.shift[:, None] + field.scale * np.where(
            usable, point.q[:, field.state], 0
        )
        rounding = field.scale * blur[:, field.state] + 4e-16 * np.abs(field.shift[:, None])
        left, right = (
            np.minimum(slopes, STEEPEST) * field.scale * usable
            for slopes in field.model.valuation.one_sided_slopes(arguments, rounding)
        )
        if not field.monotone:  # nor has it a kink at a tie
            own = np.minimum(field.model.valuation.derivative(arguments), STEEPEST) * field.scale
            chances = field.choices(point.q, 0)[:, field.state]
            sides = [
                chances * side + np.where(own < 1e9, point.gradients - chances * own, 0)
                for side in ([left, right] if (left != right).any() else [left])
            ]
        elif (kinked := (left != right).any()) or tied.sum(axis=-1).max() > 1 or left.max() > 1e9:
            sides = [_dominant_gradients(field, right, tied, 1)]
            if kinked or not field.favours_best.all():
                sides.append(_dominant_gradients(field, left, tied, -1))
    roots, directions = np.array([_spectra(field, gradients) for gradients in sides]).swapaxes(0, 1)
    worst = roots.argmax(axis=0), np.arange(len(point.q))
    return np.array(sides)[worst], roots[worst], directions[worst]


def _spectra(field: Field, gradients: Floats) -> Any:
    if field.size <= SMALL:
        return _linear.small_spectra(field.matrix(gradients))
    return np.transpose(
        [_linear.spectrum(field.matrix(each), field.monotone) for each in gradients]
    )


def _dominant_gradients(field: Field, slopes: Floats, tied: Booleans, side: int) -> Floats:
    """Break ties as the slowest disturbance up (side 1) or down (-1) does, by power iteration."""
    vector, bounded = np.ones((len(slopes), field.size)), np.minimum(slopes, 1e4)
    losers = np.where(field.available, -1e9, -np.inf)
    # It matters only where tied actions lead to different places.
    change = field.table_change(2 + np.cos(np.arange(field.size)))
    shortfall = np.where(tied, change, -np.inf).max(axis=-1, keepdims=True) - change
    rounds = 300 if field.size <= SMALL else 10
    for _ in range(rounds if shortfall[tied].max() > 1e-12 else 1):
        order = np.where(tied, side * field.table_change(vector), losers)
        chances = field.choices(order, 0)[:, field.state]
        previous, vector = vector, _powers(field, chances * bounded, vector, 300 // rounds)
        if np.abs(vector - previous).max() < 1e-9:
            break
    return np.asarray(chances * slopes)


def _powers(field: Field, gradients: Floats, vectors: Floats, count: int) -> Floats:
    """Multiply each vector by a power of 1 + its Jacobian, and scale it to a greatest entry 1."""
    if count == 1:
        vectors = vectors + field.product(gradients, vectors)
        return np.asarray(vectors / vectors.max(axis=1, keepdims=True))
    matrices = map(field.matrix, gradients)
    return np.array([_linear.powers(*each, count) for each in zip(matrices, vectors, strict=True)])

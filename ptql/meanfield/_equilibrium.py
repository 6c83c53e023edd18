"""One equilibrium: finding it from nearby, enclosing it, and describing it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ptql._util.types import Floats, Integers
from ptql.meanfield import _linear
from ptql.meanfield._field import SMALL, STEEPEST, Field, Point


@dataclass(frozen=True, eq=False, repr=False)
class Equilibrium:
    """A table with F(q) = q.

    Attributes
    ----------
    q : ndarray of shape (S, A)
    policy : ndarray of int, shape (S,)
        The greedy action of each state; the first of several that tie.
    probabilities : ndarray of shape (S, A)
        The chance of each action, with noise and exploration.
    perron_root : float
        The largest eigenvalue of the Jacobian of F. Where actions tie without noise, it is the
        largest over the ways to break the ties.
    row_sums : tuple of float
        The least and the greatest row sum of the Jacobian, between which the root lies.
    stable : bool
        Whether the root is below 1. A point at a fold is not stable.
    unstable_directions : int
        The number of eigenvalues whose real part is above 1.
    residual : float
        The largest entry of ``abs(F(q) - q)``.
    enclosure : tuple of two ndarrays of shape (S, A), or None
        Tables between which the exact equilibrium lies, checked in floating point. None if no
        check succeeded, as at a fold.
    """

    q: Floats
    policy: Integers
    probabilities: Floats
    perron_root: float
    row_sums: tuple[float, float]
    stable: bool
    unstable_directions: int
    residual: float
    enclosure: tuple[Floats, Floats] | None

    def __repr__(self) -> str:
        values, count = self.q[self.q > -np.inf], self.unstable_directions
        kind = f"unstable in {count} direction{'s' * (count > 1)}" if count else "marginal"
        return (
            f"Equilibrium({'stable' if self.stable else kind}, q from {values.min():.7g} to "
            f"{values.max():.7g}, perron_root={self.perron_root:.5g}"
            f"{', unchecked' * (self.enclosure is None)})"
        )


def newton(field: Field, x: Floats, iterations: int = 40) -> Point | None:
    """Return the equilibrium that Newton's method reaches from x, with steps halved as needed."""
    with np.errstate(all="ignore"):
        point = field.point(x)
        for _ in range(iterations):
            size = np.abs(point.drift).max()
            if not size > field.slack(point) / 16:
                break
            step = _linear.solve(field.matrix(point.gradients), point.drift)
            for share in (1, 1 / 2, 1 / 4, 1 / 16, 1 / 128):
                trial = field.point(point.x + share * step)
                if np.linalg.norm(trial.drift) < np.linalg.norm(point.drift):
                    point = trial
                    break
            else:
                break
        return point if np.abs(point.drift).max() <= 2 * field.slack(point) < np.inf else None


def barrier(field: Field, point: Point, side: int) -> Floats | None:
    """Return an x just above (side 1) or below (-1) a point, from which G leads back to it.

    By monotonicity, no iterate passes it.
    """
    slack, start = field.slack(point), point.x
    row_sum = field.collect_change(point.gradients.sum(axis=1)).max() * field.gain
    for attempt in range(10):  # Newton's method on G(x) + 3 * side * slack = x
        push = point.drift + 3 * side * slack
        if attempt == 0 and row_sum < 0.9:
            step = np.full(field.size, side * np.abs(push).max() / (1 - row_sum))
        else:
            step = _linear.solve(field.matrix(point.gradients), push)
        if not (side * (point.x + step - start) >= 0).all():
            return None
        point = field.point(point.x + step)
        if (side * point.drift <= -slack).all():
            return point.x
    return None


def describe(field: Field, point: Point, bounds: Floats) -> list[Equilibrium]:
    """Describe several equilibria. `bounds` has their enclosures as (2, count, size), or NaN."""
    q, gradients, half_width = point.q, point.gradients, field.model.half_width
    magnitudes = np.abs(field.pack(q)).max(axis=-1)
    best = q.max(axis=-1, keepdims=True)
    tied = best - q <= 1e-12 * magnitudes[:, None, None]  # rounding must not break a tie
    if half_width == 0 and tied.sum() > best.size:
        q = np.where(tied, best, q)
        gradients = np.array([_least_stable_gradients(field, table) for table in q])
    if field.size <= SMALL:
        roots, directions = _linear.small_spectra(field.matrix(gradients))
    else:
        roots, directions = np.transpose([_linear.spectrum(field.matrix(g)) for g in gradients])
    row_sums = field.pack(field.spread(gradients.sum(axis=-1)))
    least, most = row_sums.min(axis=-1), row_sums.max(axis=-1)
    roots = np.clip(roots, least, most)
    roots, least, most = (np.where(x > STEEPEST**0.5, np.inf, x) for x in (roots, least, most))
    residuals = np.abs(field.pack(field.targets(point.outlooks)) - field.pack(point.q)).max(axis=-1)
    checked = ~np.isnan(bounds[0, :, 0])
    margin = 2e-15 * magnitudes[:, None, None]
    lower, upper = field.table(bounds[0]) - margin, field.table(bounds[1]) + margin
    columns = (
        point.q,
        tied.argmax(axis=-1),
        field.choices(q, half_width),
        roots.tolist(),
        zip(least.tolist(), most.tolist(), strict=True),
        (roots < np.where(checked, 1, 1 - 1e-5)).tolist(),
        np.where(checked | (roots > 1 + 1e-5), directions, 0).astype(int).tolist(),
        residuals.tolist(),
        [(low, high) if ok else None for low, high, ok in zip(lower, upper, checked, strict=True)],
    )
    return [Equilibrium(*row) for row in zip(*columns, strict=True)]


def describe_one(
    field: Field, point: Point, lower: Floats | None, upper: Floats | None
) -> Equilibrium:
    """Describe one equilibrium, with its enclosure if both sides are known."""
    bounds = np.full((2, 1, field.size), np.nan)
    if lower is not None and upper is not None:
        bounds[:, 0] = lower, upper
    return describe(field, Point(*(part[None] for part in point)), bounds)[0]


def settle(field: Field, point: Point) -> Equilibrium:
    """Describe an equilibrium that Newton's method found, enclosing it if it is stable."""
    return describe_one(field, point, barrier(field, point, -1), barrier(field, point, 1))


def _least_stable_gradients(field: Field, q: Floats) -> Floats:
    """Break exact ties so as to amplify a disturbance most, by a power iteration on I + J."""
    favour = np.where(field.favours_best, 1, -1)[:, None]
    tied, vector = q == q.max(axis=1, keepdims=True), np.ones(field.size)
    slopes = np.minimum(field.linearise(q)[1], STEEPEST)
    chances = field.choices(q, 0)[field.state]
    slopes = np.divide(slopes, chances, out=np.zeros_like(slopes), where=chances > 0)
    for _ in range(300):
        change = field.table_change(vector)
        order = np.where(tied, favour * change, np.where(field.available, -2 * change.max() - 1, q))
        gradients = slopes * field.choices(order, 0)[field.state]
        previous, vector = vector, vector + field.product(gradients, vector)
        vector /= vector.max()
        if np.abs(vector - previous).max() < 1e-9:
            break
    return gradients

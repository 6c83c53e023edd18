"""One equilibrium: finding it from nearby, enclosing it, and describing it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ptql._util.results import Result, Tidy
from ptql._util.types import Floats, Integers
from ptql.meanfield import _linear, _stability
from ptql.meanfield._field import SMALL, STEEPEST, Field, Point


@dataclass(frozen=True, eq=False, repr=False)
class Equilibrium(Result):
    """A table with F(q) = q.

    Attributes
    ----------
    q : ndarray of shape (S, A)
    policy : ndarray of int, shape (S,)
        The greedy action of each state; the first of several that tie.
    probabilities : ndarray of shape (S, A)
        The chance of each action, with noise and exploration.
    perron_root : float
        The largest eigenvalue of the Jacobian of F; under softmax, the greatest real part of one.
        At a kink of F, where actions tie without
        noise or u has a kink, it is that of the worse side.
    row_sums : tuple of float
        The least and the greatest row sum of the Jacobian, between which the root lies
        unless the choice is softmax.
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

    def _tidy(self) -> Tidy:
        return self._by_pair(self.q, self.policy, probability=self.probabilities)

    def _tidy_policy(self) -> Tidy:
        return self._by_state(self.q, self.policy)

    def __repr__(self) -> str:
        values, count = self.q[self.q > -np.inf], self.unstable_directions
        kind = f"unstable in {count} direction{'s' * (count > 1)}" if count else "marginal"
        return (
            f"Equilibrium({'stable' if self.stable else kind}, q from {values.min():.7g} to "
            f"{values.max():.7g}, perron_root={self.perron_root:.5g}"
            f"{', unchecked' * (self.enclosure is None)})"
        )


def ordered(low: Equilibrium, high: Equilibrium) -> bool:
    """Return whether one table lies below another, where entries may agree but for rounding."""
    if low.enclosure is not None and high.enclosure is not None:
        return bool((low.enclosure[0] <= high.enclosure[1]).all())
    return bool((low.q <= high.q + 1e-9 * np.abs(high.q[high.q > -np.inf]).max()).all())


def newton(field: Field, x: Floats, iterations: int = 40) -> Point | None:
    """Return the equilibrium that Newton's method reaches from x, with steps halved as needed."""
    with np.errstate(all="ignore"):
        return polish(field, field.point(x), iterations)


def polish(field: Field, point: Point, iterations: int = 40) -> Point | None:
    """Return what `newton` does, from a point that is already evaluated."""
    with np.errstate(all="ignore"):
        slack = field.slack(point)
        for _ in range(iterations):
            noise = slack / 16  # in a large entry, it must not mask a small one
            if not (misfit := _misfit(point, noise)) > 0:
                break
            step = _linear.solve(field.matrix(point.gradients), point.drift)
            for share in (1, 1 / 2, 1 / 4, 1 / 16, 1 / 128):
                trial = field.point(point.x + share * step)
                if _misfit(trial, noise) < misfit:
                    point, slack = trial, field.slack(trial)
                    break
            else:
                break
        return point if (np.abs(point.drift) <= 2 * slack).all() and slack.max() < np.inf else None


def _misfit(point: Point, noise: Floats) -> float:
    return float(np.hypot.reduce(np.maximum(np.abs(point.drift) - noise, 0)))


def is_resolved(field: Field, point: Point) -> bool:
    """Return whether a drift of 0 means an equilibrium, and not just that q + 1 rounds to q."""
    model, slack = field.model, field.slack(point)
    amounts = np.abs(
        np.append(field.pack(model.mdp.expected_reward), [field.kink, model.half_width])
    )
    if slack.max() <= 1e-4 * amounts.min(where=amounts > 0, initial=np.inf):
        return True
    error = _linear.solve(field.matrix(point.gradients), slack)
    return bool(np.abs(error).max() <= 1e-3 * np.abs(point.x).max() + 1e-100)


def barrier(field: Field, point: Point, side: int) -> Floats | None:
    """Return an x just above (side 1) or below (-1) a point, from which G leads back to it.

    By monotonicity, no iterate passes it.
    """
    if not field.monotone:
        return None
    slack, start = field.slack(point), point.x
    row_sum = field.collect_change(point.gradients.sum(axis=1)).max() * field.gain
    for attempt in range(10):  # Newton's method on G(x) + 3 * side * slack = x
        push = point.drift + 3 * side * slack
        if attempt == 0 and row_sum < 0.9 and field.size > SMALL:
            step = np.full(field.size, side * np.abs(push).max() / (1 - row_sum))
        else:
            step = _linear.solve(field.matrix(point.gradients), push)
        distance = side * (point.x + step - start)
        if not ((distance >= 0) & (distance <= 1e9 * slack + 1e-100)).all():
            return None
        point = field.point(point.x + step)
        if (side * point.drift <= -slack).all():
            return point.x
    return None


def describe(field: Field, point: Point, bounds: Floats) -> list[Equilibrium]:
    """Describe several equilibria. `bounds` has their enclosures as (2, count, size), or NaN."""
    q, terms = np.where(np.abs(point.q) < 1e-140, 0, point.q), field.terms(point.x)
    checked, margin = ~np.isnan(bounds[0, :, 0]), 4e-15 * terms + 1e-140
    blur = field.table_change(np.fmin(bounds[1] - bounds[0], 1e4 * field.slack(point))) + margin
    best, raised = q.max(axis=-1, keepdims=True), q + (blur + 1e-13 * terms)
    tied = raised >= (q - (blur + 1e-13 * terms)).max(axis=-1, keepdims=True)
    gradients, roots, directions = _stability.worst_side(field, point, tied, blur)
    row_sums = field.pack(field.spread(gradients.sum(axis=-1)))
    least, most = row_sums.min(axis=-1), row_sums.max(axis=-1)
    roots = np.clip(roots, least, most) if field.monotone else roots
    roots, least, most = (np.where(x > STEEPEST**0.5, np.inf, x) for x in (roots, least, most))
    undecided = np.where(checked, 1e-12, 1e-5)  # so near to 1, rounding would decide
    residuals = np.abs(field.pack(field.targets(point.expectations)) - field.pack(q)).max(axis=-1)
    lower, upper = field.table(bounds[0]) - margin, field.table(bounds[1]) + margin
    half_width = field.model.half_width
    columns = (
        q,
        tied.argmax(axis=-1),
        field.choices(q if half_width else np.where(tied, best, q), half_width),
        roots.tolist(),
        zip(least.tolist(), most.tolist(), strict=True),
        (roots < 1 - undecided).tolist(),
        np.where(roots > 1 + undecided, np.maximum(directions, 1), 0).astype(int).tolist(),
        residuals.tolist(),
        [(low, high) if ok else None for low, high, ok in zip(lower, upper, checked, strict=True)],
    )
    return [Equilibrium(*row)._labelled(field.model.mdp) for row in zip(*columns, strict=True)]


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

"""Following one curve of equilibria, by pseudo-arclength continuation.

A point y holds the available entries of q and then the parameter, as a share of its range. Lengths
are the largest change of any entry, each measured by its own size there. So equilibria near 0 stay
apart even if others, or other entries of the same one, are a million times as large.
"""

from __future__ import annotations

import time
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ptql._model.invariance import Box
from ptql._model.model import Model
from ptql._util.types import Floats
from ptql.meanfield import _linear
from ptql.meanfield._field import STEEPEST, Field
from ptql.meanfield._weights import Matrix

SAME = 1e-6  # the distance within which two points are one
_SHORTEST = 1e-8  # step, below which there must be a corner
_CROSSING = 1e-5  # a step over which a change of orientation can be a crossing, and no jump
_MOST_ORIENTED = 300  # unknowns, up to which a sparse Jacobian's determinant is worth its cost
_FURTHEST = 1e4  # times the largest known equilibrium, beyond which a branch diverges


class Spot(NamedTuple):
    """A point on a branch, with its tangent of length 1."""

    y: Floats
    tangent: Floats
    slopes: Floats  # the Jacobian times a fixed vector, which jumps only at a corner
    orientation: float = 0  # constant along a branch, except where another crosses it
    fold: bool = False


class Family:
    """The models over a range of a parameter."""

    def __init__(
        self, model: Model, build: Callable[[float], Model], ends: Box, box: Box | None
    ) -> None:
        self.start, self.build = Field(model, box or model.box), build
        self.ends, self.box = ends, box

    def value(self, share: float) -> float:
        low, high = self.ends
        return float(min(max((1 - share) * low + share * high, low), high))

    def field(self, share: float) -> Field:
        model = self.build(self.value(share))
        field = Field(model, (self.box or model.box) if self.start.interpolated else None)
        if not np.array_equal(field.available, self.start.available):
            raise ValueError("parameter must build models with the states and actions of model")
        return field

    def table(self, y: Floats) -> Floats:
        return self.start.unpack(y[:-1])


class Tracer:
    """Follows the solutions of F(q, parameter) = q. The `known` points set the scales."""

    def __init__(self, family: Family, known: Floats, step: float, deadline: float) -> None:
        self.family, self.step, self.deadline = family, step, deadline
        sizes = np.abs(known[:, :-1]).max(axis=1)
        self.spread = max(np.ptp(known[:, :-1]), 1e-3 * sizes.max()) or 1
        reward = np.abs(family.start.model.mdp.reward_range).max() or min(self.spread, 1)
        self.unit = np.clip(sizes.min(), 1e-3 * reward, reward)
        self.furthest = _FURTHEST * max(sizes.max(), reward)
        self.folds: list[Floats] = []
        self.upward = np.append(np.zeros(known.shape[1] - 1), 1)

    def scales(self, y: Floats) -> Floats:
        """Return the change of each entry that has length 1 near y."""
        size = np.abs(y)
        scales: Floats = np.minimum(4 * (size + self.unit), np.maximum(self.spread, size / 100))
        scales[-1] = 1
        return scales

    def length(self, change: Floats, y: Floats) -> float:
        return float(np.abs(change / self.scales(y)).max())

    def near(self, y: Floats, other: Floats, distance: float = SAME) -> bool:
        return self.length(other - y, y) <= distance

    def linearise(self, y: Floats) -> tuple[Floats, Floats, float, Matrix]:
        """Return Newton's step at a fixed parameter, a tangent, the misfit and the Jacobian.

        The misfit is the residual as a multiple of what is allowed.
        """
        field, q = self.family.field(y[-1]), self.family.table(y)
        outlooks, gradients = field.linearise(q)
        gradients = np.minimum(gradients, STEEPEST)
        image, matrix = field.pack(field.targets(outlooks)), field.matrix(gradients)
        drift, nudge = image - y[:-1], 1e-8 if y[-1] < 0.5 else -1e-8
        push = (field.pack(self.family.field(y[-1] + nudge).operator(q)) - image) / nudge
        carried = field.along(np.minimum(gradients, 1e3), field.unpack(np.abs(y[:-1]), 0))
        terms = np.abs(y[:-1]) + np.abs(field.pack(field.spread(np.abs(outlooks) + carried)))
        allowed = 1e-12 * self.scales(y)[:-1] + 1e-13 * terms
        solve = _linear.solver(matrix)

        def resolve(right: Floats) -> Floats:  # (I - J)^-1 right, by way of the reduced map
            moved = field.collect_change(field.along(gradients, field.unpack(right, 0)))
            return right + field.pack(field.table_change(solve(moved)))

        misfit = float(np.abs(drift / allowed).max())
        return np.append(resolve(drift), 0), np.append(resolve(push), 1), misfit, matrix

    def correct(self, y: Floats, heading: Floats) -> Spot | None:
        """Return where the branch meets the plane through y that is normal to `heading`."""
        misfits, normal = [np.inf, np.inf], heading / self.scales(y) / self.scales(y)
        for _ in range(16):
            if not (np.isfinite(y).all() and -1e-12 <= y[-1] <= 1 + 1e-12):
                break
            step, tangent, misfit, matrix = self.linearise(y)
            if not np.isfinite(tangent).all() or not (along := normal @ tangent):
                break
            if misfit <= 1:
                side = float(np.sign(along))
                slopes = matrix @ (2 + np.cos(np.arange(matrix.shape[0])))
                tangent *= side / self.length(tangent, y)
                if hasattr(matrix, "toarray") and len(slopes) <= _MOST_ORIENTED:
                    matrix = matrix.toarray()
                return Spot(y, tangent, slopes, side * _linear.orientation(matrix))
            if not misfit <= misfits[-2] / 2:
                break
            misfits.append(misfit)
            y = y + step - tangent * (normal @ step / along)
        return None

    def advance(
        self, start: Floats, heading: Floats, length: float, miss: float = 0.25
    ) -> Spot | None:
        """Step along a tangent and return to the branch, stopping on an end of the range."""
        y = start + length * heading
        if not 0 <= y[-1] <= 1:
            y = y - heading * (y[-1] - np.clip(y[-1], 0, 1)) / heading[-1]
            y[-1], heading = round(y[-1]), np.sign(heading[-1]) * self.upward
        new = self.correct(y, heading)
        return new if new and self.near(y, new.y, miss * length) else None

    def continues(self, spot: Spot, new: Spot) -> bool:
        """Return whether a step stayed on its branch, and passed no pair of folds."""
        scales = self.scales(spot.y)
        before, after, chord = (
            spot.tangent / scales,
            new.tangent / scales,
            (new.y - spot.y) / scales,
        )
        if new.orientation * spot.orientation < 0 and not (
            np.abs(chord).max() <= _CROSSING and np.allclose(new.slopes, spot.slopes, 1e-2, 1e-4)
        ):
            return False
        if np.abs(after - before).max() > 0.25:
            return False
        # Each entry must have moved at a rate between those at the two ends, whatever its scale.
        before, after = (t * (before @ chord) / (before @ t) for t in (before, after))
        slack = 0.1 * np.maximum(np.abs(before), np.abs(after)) + 1e-4 * np.abs(chord).max() + 1e-9
        return bool(
            (np.abs(chord - (before + after) / 2) <= np.abs(after - before) / 2 + slack).all()
        )

    def turn_corner(self, spot: Spot) -> Spot | None:
        """Get past a kink of F: a change of the best action, or a kink of the valuation."""
        unoriented = None
        for reach in _SHORTEST * np.array([4, 40, 400, 4000]):
            y = spot.y + reach * spot.tangent
            tangent = self.linearise(y)[1]
            tangent /= self.length(tangent, y)
            for heading in (tangent, -tangent):
                if new := self.advance(y, heading, 25 * reach, miss=0.8):
                    # The way back has the opposite orientation, however sharp the corner.
                    if new.orientation * spot.orientation > 0:
                        return new
                    back = self.length(new.tangent + spot.tangent, y)
                    if back > max(1e-2, 4 * self.length(new.tangent - heading, y)):
                        unoriented = unoriented or new
            if unoriented and not spot.orientation:
                break
        return unoriented

    def locate(self, spot: Spot, after: Spot, measure: Callable[[Spot], float]) -> Spot:
        """Return the point between two spots at which a measure changes sign."""
        from scipy.optimize import brentq

        best, chord = min(spot, after, key=lambda end: abs(measure(end))), after.y - spot.y

        def measured(share: float) -> float:
            nonlocal best
            if share in (0, 1):
                return measure((spot, after)[int(share)])
            new = self.correct(spot.y + share * chord, chord)
            if new is None or not self.near(spot.y, new.y, 2 * self.length(chord, spot.y)):
                return 0
            best = new
            return measure(new)

        brentq(measured, 0, 1, xtol=1e-7, disp=False)
        return best

    def crossing(self, spot: Spot, after: Spot, share: float) -> Floats:
        """Return the point between two spots at which the parameter has a given share."""
        return self.locate(spot, after, lambda each: each.y[-1] - share).y

    def crossings(self, spots: list[Spot], share: float) -> list[Floats]:
        """Return the points of a branch at one value of the parameter."""
        sides = np.sign([spot.y[-1] - share for spot in spots])
        points = [
            spots[i].y for i in np.flatnonzero(sides == 0) if not i or spots[i] is not spots[0]
        ]
        return points + [
            self.crossing(*pair, share)
            for pair, product in zip(pairwise(spots), sides[:-1] * sides[1:], strict=True)
            if product < 0
        ]

    def next_spots(self, spot: Spot, length: float) -> tuple[list[Spot], float]:
        """Return the next point, after any fold before it, and the length of the step to it."""
        while length > _SHORTEST:
            new = self.advance(spot.y, spot.tangent, length)
            if new and self.continues(spot, new):
                if new.tangent[-1] * spot.tangent[-1] >= 0:
                    return [new], length
                fold = self.locate(spot, new, lambda each: each.tangent[-1])
                return [fold._replace(fold=True), new], length
            length /= 2 if length > self.step / 16 else 4
        if (new := self.turn_corner(spot)) is None:
            return [], length
        turned = new.tangent[-1] * spot.tangent[-1] < 0
        return [spot._replace(fold=True)] * int(turned) + [new], 4 * self.length(
            new.y - spot.y, new.y
        )

    def walk(self, first: Spot) -> tuple[list[Spot], str]:
        """Go one way from a spot, until the branch "left", "closed", "joined" or "stalled"."""
        spots, length, home = [first], self.step / 4, first.y[-1]
        while abs((spot := spots[-1]).y[-1] - (spot.tangent[-1] > 0)) > 1e-12:
            if time.monotonic() > self.deadline or np.abs(spot.y[:-1]).max() > self.furthest:
                return spots, "stalled"
            following, length = self.next_spots(spot, length)
            if not following:
                return spots, "stalled"
            for new in following:
                if (
                    (spots[-1].y[-1] - home) * first.tangent[-1] < 0
                    and (new.y[-1] - home) * first.tangent[-1] >= 0
                    and self.near(first.y, self.crossing(spots[-1], new, home))
                ):
                    return [*spots, first], "closed"
                if new.y is spots[-1].y:
                    spots.pop()
                if new.fold:
                    if self.met_before(new, spots):
                        return [*spots, new._replace(fold=False)], "joined"
                    self.folds.append(new.y)
                spots.append(new)
            length = min(2 * length, self.step)
        spot.y[-1] = round(spot.y[-1])
        return spots, "left"

    def met_before(self, fold: Spot, spots: list[Spot]) -> bool:
        """Return whether a fold is known, rather than the second of a close pair."""
        known = sum(self.near(fold.y, y) for y in self.folds)
        for spot in reversed(spots):
            if not self.near(fold.y, spot.y, 100 * SAME):
                break
            known -= spot.fold and self.near(fold.y, spot.y)
        return known > 0

    def trace(self, seed: Floats) -> tuple[list[Spot], bool]:
        """Return the whole branch through a seed, and whether it is finished."""
        first = self.correct(seed, self.upward)
        if first is None:
            return [Spot(seed, self.upward, np.empty(0))], False
        forward, end = self.walk(first)
        if end == "closed":
            return forward, True
        turned = first._replace(tangent=-first.tangent, orientation=-first.orientation)
        backward, other_end = self.walk(turned)
        return backward[:0:-1] + forward, "stalled" not in (end, other_end)

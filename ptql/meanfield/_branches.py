"""Equilibria as a parameter varies, by pseudo-arclength continuation."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ptql import _checks
from ptql._invariance import Box
from ptql._model import Model
from ptql._noise import CosineNoise
from ptql._types import Booleans, Floats, Integers
from ptql.meanfield import _inputs, _linear
from ptql.meanfield._enumeration import equilibria
from ptql.meanfield._equilibrium import Equilibrium, describe_one
from ptql.meanfield._field import STEEPEST, Field
from ptql.meanfield._weights import Matrix

_SHORTEST = 1e-7  # step along a branch, where the parameter's range and the box have length 1
_CROSSING = 1e-5  # a step over which a change of orientation is a crossing, and no jump


@dataclass(frozen=True, eq=False, repr=False)
class Fold:
    """Where a branch turns back: two equilibria meet in the table `q` at the value `parameter`."""

    parameter: float
    q: Floats

    def __repr__(self) -> str:
        values = self.q[self.q > -np.inf]
        return (
            f"Fold(parameter={self.parameter:.8g}, q from {values.min():.6g} to {values.max():.6g})"
        )


@dataclass(frozen=True, eq=False, repr=False)
class Branch:
    """A curve of equilibria, as columns in order along it. Its folds are among its points.

    Attributes
    ----------
    parameter, perron_root, stable, unstable_directions : ndarray of shape (N,)
    q : ndarray of shape (N, S, A)
    folds : tuple of Fold
    finished : bool
        Whether it left the range at both ends, closed or ran into a branch already followed,
        rather than stalling, diverging or running out of time.
    """

    parameter: Floats
    q: Floats
    perron_root: Floats
    stable: Booleans
    unstable_directions: Integers
    folds: tuple[Fold, ...]
    finished: bool

    def __repr__(self) -> str:
        note = "" if self.finished else ", unfinished"
        return (
            f"Branch({len(self.parameter)} points from {self.parameter[0]:.6g} to "
            f"{self.parameter[-1]:.6g}, {len(self.folds)} folds{note})"
        )


@dataclass(frozen=True, eq=False, repr=False)
class Branches:
    """The branches over a range of the parameter called `name`. Iterate over it, or index it.

    `finished` says whether the branch of every equilibrium that was found was followed to its ends.
    """

    name: str
    branches: tuple[Branch, ...]
    finished: bool = True

    @property
    def folds(self) -> tuple[Fold, ...]:
        """The folds of all branches, in order of the parameter."""
        folds = (fold for branch in self for fold in branch.folds)
        return tuple(sorted(folds, key=lambda fold: fold.parameter))

    def __iter__(self) -> Iterator[Branch]:
        return iter(self.branches)

    def __getitem__(self, index: int) -> Branch:
        return self.branches[index]

    def __len__(self) -> int:
        return len(self.branches)

    def __repr__(self) -> str:
        places = [f"{fold.parameter:.6g}" for fold in self.folds]
        note = "" if self.finished else "; unfinished"
        listed = ", ".join(places[:8] + ["..."] * (len(places) > 8))
        return f"Branches({len(self)} in {self.name}; folds at [{listed}]{note})"


def branches(
    model: Model,
    parameter: str | Callable[[float], Model],
    low: float,
    high: float,
    *,
    step: float = 0.03,
    samples: int = 5,
    box: Sequence[float] | None = None,
    time_limit: float = 1.0,
    follow_limit: float = 10.0,
) -> Branches:
    """Follow the equilibria while a parameter goes from `low` to `high`, round any folds.

    Every branch is followed that holds an equilibrium found at one of the sampled values. A closed
    branch that lies wholly between two samples is missed.

    Parameters
    ----------
    model : Model
    parameter : str or callable
        "discount", "epsilon", "half_width", a parameter of the valuation such as "steepness" or
        "midpoint", or a function that builds the model for a value.
    low, high : float
    step : float
        The longest step along a branch, as a share of the range and of the spread of q.
    samples : int
        The number of evenly spaced values at which to look for equilibria, at least 2.
    box : (low, high), optional
        As in `equilibria`.
    time_limit : float
        Seconds for all those searches together.
    follow_limit : float
        Seconds for following the branches, those of the extreme equilibria first. If they run
        out, the result is not `finished`.

    Examples
    --------
    >>> import ptql
    >>> model = ptql.Model(ptql.MDP([[[1]]], [2], 0.8), ptql.Logistic(10, 2, 6))
    >>> branches(model, "midpoint", 2, 10)
    Branches(1 in midpoint; folds at [3.85286, 8.14714])
    """
    low = _checks.real("low", low)
    high = _checks.real("high", high, low, open_low=True)
    build = _family(_checks.instance("model", model, Model), parameter)
    step = _checks.real("step", step, 1e-3, 0.5)
    shares = np.linspace(0, 1, _checks.integer("samples", samples, 2, 10_000))
    limit = _checks.real("time_limit", time_limit, 0) / len(shares)
    follow_limit = _checks.real("follow_limit", follow_limit, 0)
    curve = _Curve(model, build, low, high, step, None if box is None else _inputs.box(model, box))
    found = [equilibria(curve.field(share).model, box=box, time_limit=limit) for share in shares]
    seeds = [curve.start.pack(each.q) if each else np.empty((0, 1)) for each in found]
    values = np.concatenate([each.ravel() for each in seeds])
    if len(values):
        curve.scale = max(np.ptp(values), 1e-3 * np.abs(values).max()) or 1
    pending = [
        np.append(each[i] / curve.scale, share)
        for inner in (False, True)
        for share, each in zip(shares, seeds, strict=True)
        for i in range(len(each))
        if (0 < i < len(each) - 1) == inner
    ]
    result: list[Branch] = []
    curve.deadline = time.monotonic() + follow_limit
    while pending and (not result or time.monotonic() < curve.deadline):
        spots, finished = curve.trace(pending.pop(0))
        crossings = np.array(curve.crossings(spots, shares))
        pending = [y for y in pending if np.abs(y - crossings).max(axis=1).min() > 1e-5]
        result.append(curve.branch(spots, finished))
    finished = not pending and all(branch.finished for branch in result)
    return Branches(
        parameter if isinstance(parameter, str) else "parameter", tuple(result), finished
    )


def _family(model: Model, parameter: str | Callable[[float], Model]) -> Callable[[float], Model]:
    if callable(parameter):
        return parameter
    u, name = model.valuation, parameter
    own = [field.name for field in fields(u) if isinstance(getattr(u, field.name), float)]
    families: dict[str, Callable[[float], Model]] = {
        "discount": lambda value: replace(model, mdp=model.mdp.replace(discount=value)),
        "epsilon": lambda value: replace(model, epsilon=value),
        "half_width": lambda value: replace(model, noise=CosineNoise(value)),
    }
    _checks.choice("parameter", name, [*families, *(key for key in own if key != "error")])
    return families.get(name, lambda value: replace(model, valuation=replace(u, **{name: value})))


class _Spot(NamedTuple):
    """A point y = (q / scale, share of the range) on a branch, with its unit tangent."""

    y: Floats
    tangent: Floats
    orientation: float = 0  # constant along a branch, except where another crosses it
    fold: bool = False


class _Curve:
    """The solutions of F(q, parameter) = q."""

    def __init__(
        self,
        model: Model,
        build: Callable[[float], Model],
        low: float,
        high: float,
        step: float,
        box: Box | None,
    ) -> None:
        self.start, self.build, self.low, self.high = (
            Field(model, box or model.box),
            build,
            low,
            high,
        )
        self.step, self.box, self.scale, self.deadline = step, box, 1.0, 0.0
        self.folds: list[Floats] = []
        count = len(self.start.pairs)
        self.metric = np.append(np.full(count, 1 / count), 1)  # q as a whole weighs as the range
        self.upward = np.append(np.zeros(count), 1)

    def value(self, share: float) -> float:
        return float(np.clip((1 - share) * self.low + share * self.high, self.low, self.high))

    def field(self, share: float) -> Field:
        model = self.build(self.value(share))
        field = Field(model, (self.box or model.box) if self.start.interpolated else None)
        if not np.array_equal(field.available, self.start.available):
            raise ValueError("parameter must build models with the states and actions of model")
        return field

    def table(self, y: Floats) -> Floats:
        return self.start.unpack(self.scale * y[:-1])

    def dot(self, a: Floats, b: Floats) -> float:
        return float(self.metric @ (a * b))

    def linearise(self, y: Floats) -> tuple[Floats, Floats, float, Matrix]:
        """Return Newton's step at a fixed parameter, a tangent, the residual and the Jacobian."""
        field, q, nudge = self.field(y[-1]), self.table(y), 1e-7 if y[-1] < 0.5 else -1e-7
        outlooks, gradients = field.linearise(q)
        gradients = np.minimum(gradients, STEEPEST)
        image, matrix = field.pack(field.targets(outlooks)), field.matrix(gradients)
        drift = image / self.scale - y[:-1]
        push = (field.pack(self.field(y[-1] + nudge).operator(q)) - image) / (nudge * self.scale)

        solve = _linear.solver(matrix)

        def resolve(right: Floats) -> Floats:  # (I - J)^-1 right, by way of the reduced map
            moved = field.collect_change(field.along(gradients, field.unpack(right, 0)))
            return right + field.pack(field.table_change(solve(moved)))

        return (
            np.append(resolve(drift), 0),
            np.append(resolve(push), 1),
            np.abs(drift).max(),
            matrix,
        )

    def correct(self, y: Floats, heading: Floats) -> _Spot | None:
        """Return where the branch meets the plane through y that is normal to `heading`."""
        residuals = [np.inf, np.inf]
        for _ in range(12):
            if not (np.isfinite(y).all() and -1e-12 <= y[-1] <= 1 + 1e-12):
                break
            with np.errstate(all="ignore"):
                step, tangent, residual, matrix = self.linearise(y)
                if not np.isfinite(tangent).all() or not (along := self.dot(heading, tangent)):
                    break
                if residual <= 1e-12 * np.abs(y[:-1]).max(initial=1):
                    tangent *= np.sign(along) / self.dot(tangent, tangent) ** 0.5
                    return _Spot(y, tangent, np.sign(along) * _linear.orientation(matrix))
                if residual > residuals[-2] / 2:
                    break
                residuals.append(residual)
                y = y + step - tangent * (self.dot(heading, step) / along)
        return None

    def advance(self, spot: _Spot, length: float) -> _Spot | None:
        """Step along the tangent and return to the branch, stopping on an end of the range."""
        y, heading = spot.y + length * spot.tangent, spot.tangent
        if not 0 <= y[-1] <= 1:
            y = y - heading * (y[-1] - np.clip(y[-1], 0, 1)) / heading[-1]
            y[-1], heading = round(y[-1]), np.sign(heading[-1]) * self.upward
        new = self.correct(y, heading)
        return new if new and self.dot(new.y - y, new.y - y) <= (length / 4) ** 2 else None

    def turn_corner(self, spot: _Spot) -> _Spot | None:
        """Get past a kink of F, where the best action changes and the tangent jumps."""
        y = spot.y + 8 * _SHORTEST * spot.tangent
        tangent = self.linearise(y)[1]
        tangent /= self.dot(tangent, tangent) ** 0.5
        for sign in (1, -1):
            new = self.advance(_Spot(y, sign * tangent), 200 * _SHORTEST)
            if new and self.dot(new.tangent, spot.tangent) > -1 + 1e-9:
                return new
        return None

    def locate_fold(self, spot: _Spot, after: _Spot) -> _Spot:
        """Return the point between two spots at which the parameter turns back."""
        from scipy.optimize import brentq

        best = after

        def slope(share: float) -> float:
            nonlocal best
            if share in (0, 1):
                return float((spot, after)[int(share)].tangent[-1])
            new = self.correct(spot.y + share * (after.y - spot.y), spot.tangent)
            best = new or best
            return float(new.tangent[-1]) if new else 0.0

        brentq(slope, 0, 1, xtol=1e-7, disp=False)
        return best._replace(fold=True)

    def walk(self, first: _Spot) -> tuple[list[_Spot], str]:
        """Go one way from a spot, until the branch "left", "closed", "joined" or "stalled"."""
        spots, length = [first], self.step / 4
        while np.abs((spot := spots[-1]).y - first.y).max() < 100:
            if abs(spot.y[-1] - (spot.tangent[-1] > 0)) <= 1e-12:
                return spots, "left"
            if time.monotonic() > self.deadline:
                break
            home = first.y - spot.y
            ahead, distance = self.dot(home, spot.tangent), self.dot(home, home) ** 0.5
            closing = 0 < 0.99 * distance < ahead <= length and len(spots) > 3
            new = self.advance(spot, ahead if closing else length)
            jumped = new and new.orientation * spot.orientation < 0 and length > _CROSSING
            if new is None or jumped or self.dot(new.tangent, spot.tangent) < 0.98:
                length /= 2
                if length > _SHORTEST:
                    continue
                new, length, closing = self.turn_corner(spot), 400 * _SHORTEST, False
                if new is None:
                    break
            if new.tangent[-1] * spot.tangent[-1] < 0:
                fold = self.locate_fold(spot, new)
                if any(np.abs(fold.y - known).max() < 1e-6 for known in self.folds):
                    return [*spots, fold._replace(fold=False)], "joined"
                spots.append(fold)
                self.folds.append(fold.y)
            spots.append(new)
            if closing and np.abs(new.y - first.y).max() < 0.02 * ahead + 1e-9:
                return spots, "closed"
            length = min(1.7 * length, self.step)
        return spots, "stalled"

    def trace(self, seed: Floats) -> tuple[list[_Spot], bool]:
        """Return the whole branch through a seed, and whether it is finished."""
        first = self.correct(seed, self.upward)
        if first is None:
            return [_Spot(seed, self.upward)], False
        forward, end = self.walk(first)
        if end == "closed":
            return forward, True
        backward, other_end = self.walk(_Spot(first.y, -first.tangent, -first.orientation))
        return backward[:0:-1] + forward, "stalled" not in (end, other_end)

    def crossings(self, spots: list[_Spot], shares: Floats) -> list[Floats]:
        """Return the points of a branch at the sampled values of the parameter."""
        points = [spot.y for spot in spots if spot.fold] + [spots[0].y, spots[-1].y]
        for (before, *_), (after, *_) in pairwise(spots):
            for share in shares[(shares - before[-1]) * (shares - after[-1]) <= 0]:
                y = before + (after - before) * (share - before[-1]) / (after[-1] - before[-1] or 1)
                points.append(spot.y if (spot := self.correct(y, self.upward)) else y)
        return points

    def describe(self, y: Floats) -> Equilibrium:
        field = self.field(y[-1])
        return describe_one(field, field.point(field.reduce(self.table(y))), None, None)

    def branch(self, spots: list[_Spot], finished: bool) -> Branch:
        points = [self.describe(spot.y) for spot in spots]
        folds = [Fold(self.value(spot.y[-1]), self.table(spot.y)) for spot in spots if spot.fold]
        return Branch(
            np.array([self.value(spot.y[-1]) for spot in spots]),
            np.array([self.table(spot.y) for spot in spots]),
            np.array([point.perron_root for point in points]),
            np.array([point.stable for point in points]),
            np.array([point.unstable_directions for point in points]),
            tuple(folds),
            finished,
        )

"""Curves in two parameters along which the equilibria change: folds, branch points, policies.

Each solves F(q) = q and one more equation. Where F is smooth, that puts an eigenvalue at 1. Where a
branch turns at a corner, or the best action changes, it puts q on the tie or on the kink.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ptql._util.types import Floats
from ptql.meanfield._continuation import Curve, End, Kind, Node, Scales, Steps, Tracer
from ptql.meanfield._family import Family, Linearisation

# A smooth curve is followed this far from the singular Jacobians, so that they can be solved.
_BESIDE_FOLD, _BESIDE_BRANCH_POINT = 1e-7, 1e-5
_NUDGE = 1e-7  # a length, in a finite difference


class Singular(NamedTuple):
    """An eigenvalue of the Jacobian is 1."""

    at_fold: bool

    def measure(self, family: Family, y: Floats) -> Callable[[Floats], float]:
        """Return a function that is smooth near y, and 0 on the curve."""
        if not self.at_fold:  # symmetry can double the eigenvalue, and the determinant's zero
            return lambda z: float(min(_margins(family, z), key=abs).real) - _BESIDE_BRANCH_POINT
        others = np.prod(np.sort(np.abs(_margins(family, y)))[1:])
        return lambda z: float(np.linalg.det(_system(family, z)) / others) - _BESIDE_FOLD


class Tie(NamedTuple):
    """Two actions have the same value."""

    state: int
    first: int
    second: int

    def measure(self, family: Family, y: Floats) -> Callable[[Floats], float]:
        i, j = (_entry(family, self.state, action) for action in (self.first, self.second))
        return lambda z: float(z[i] - z[j])


class Kink(NamedTuple):
    """The value of a pair is felt at the kink of u; under "total", together with an outcome."""

    state: int
    action: int
    outcome: int | None

    def measure(self, family: Family, y: Floats) -> Callable[[Floats], float]:
        def gap(z: Floats) -> float:
            field, q = family.at(z)
            mdp, felt = field.model.mdp, q[self.state, self.action]
            if self.outcome is not None:
                felt = mdp.reward[self.outcome] + mdp.discount * felt
            return float(felt - field.kink)

        return gap


Condition = Singular | Tie | Kink


def _entry(family: Family, state: int, action: int) -> int:
    return int(np.searchsorted(family.layout.pairs, state * family.layout.shape[1] + action))


def _system(family: Family, y: Floats) -> Floats:
    matrix = family.jacobian(y)
    identity = np.eye(matrix.shape[0])
    return np.asarray(identity - (matrix if isinstance(matrix, np.ndarray) else matrix @ identity))


def _margins(family: Family, y: Floats) -> NDArray[Any]:
    """Return 1 less each eigenvalue of the Jacobian."""
    system = _system(family, y)
    return np.linalg.eigvals(system) if np.isfinite(system).all() else np.full(1, np.nan)


def ties(family: Family, y: Floats, within: Floats) -> Iterator[Tie]:
    """Yield the pairs of best actions that all but tie at a point."""
    q = family.table(y)
    best = q + family.layout.unpack(within[: family.entries], 0) >= q.max(axis=1, keepdims=True)
    for state in np.flatnonzero(best.sum(axis=1) > 1).tolist():
        for first, second in combinations(np.flatnonzero(best[state]).tolist(), 2):
            yield Tie(state, first, second)


def corners(family: Family, y: Floats, within: Floats) -> Iterator[Tie | Kink]:
    """Yield the ties and kinks near a point at which the Jacobian can jump."""
    field, q = family.at(y)
    model, reach = field.model, family.layout.unpack(within[: family.entries], 0)
    if model.half_width:
        return
    if model.choice.monotone:
        yield from ties(family, y, within)
    if model.valuation.kink is None:
        return
    mdp = model.mdp
    if model.distort == "future":
        for state, action in np.argwhere(np.abs(q - field.kink) <= reach).tolist():
            yield Kink(state, action, None)
        return
    felt = mdp.reward[:, None] + mdp.discount * q[mdp.next_state]
    near = (np.abs(felt - field.kink) <= reach[mdp.next_state]) & ~mdp.terminated[:, None]
    for outcome, action in np.argwhere(near).tolist():
        yield Kink(int(mdp.next_state[outcome]), action, outcome)


@dataclass(eq=False)
class BoundaryNode(Node):
    """A point of a boundary, and how many directions are unstable on its two sides."""

    unstable: tuple[int, int] | None = None  # None on a smooth boundary
    beside: int = 0  # on a smooth one, those besides the direction that changes


class BoundaryTracer(Tracer):
    """Follows one curve on which a condition holds, for as long as the equilibria change there."""

    polish = 1e-7

    def __init__(
        self, family: Family, scales: Scales, step: float, condition: Condition, switch: bool
    ) -> None:
        super().__init__(family, scales, step)
        self.condition, self.switch = condition, switch  # a switch is a change of policy only
        self.unchecked = 1e-5 * isinstance(condition, Singular)
        self.curve, self.steps = Curve([]), Steps(self)
        self.cusps: list[Floats] = []
        self._across = np.empty(0)

    def sheet(self, linear: Linearisation, scales: Floats) -> Floats:
        """Return two orthogonal directions in which the equilibria go on from a point."""
        first, second = linear.tangents / scales
        if first @ first < second @ second:
            first, second = second, first
        first = first / np.sqrt(first @ first)
        for _ in range(2):  # beside a fold the two are all but parallel
            second = second - first * (first @ second)
        return np.array([first * scales, second / np.sqrt(second @ second) * scales])

    def linearise(self, y: Floats, scales: Floats) -> Linearisation:
        family, linear = self.family, self.family.linearise(y, scales)
        sheet = self.sheet(linear, scales)
        step = linear.step - (sheet / scales / scales @ linear.step) @ sheet
        measure = self.condition.measure(family, y)
        value, by_share = measure(y), np.empty(2)
        for i in range(2):
            nudge = family.nudge(y, i)
            by_share[i] = (measure(y + nudge * self.axis(i)) - value) / nudge

        def slope(direction: Floats) -> float:
            inner = np.append(direction[: family.entries], (0, 0))
            size = np.abs(inner / scales).max()
            by_q = (
                (measure(y + _NUDGE / size * inner) - value) * size / _NUDGE if size > 1e-13 else 0
            )
            return float(by_q + by_share @ direction[self.shares])

        gradient = np.array([slope(direction) for direction in sheet])
        steepness = np.hypot(*gradient)
        unit = 1 if isinstance(self.condition, Singular) else scales[: family.entries].min()
        # It may hold everywhere, as between identical actions. An infinite slope all but pins q.
        if not steepness > (1e-13 if isinstance(self.condition, Kink) else 1e-6) * unit:
            steepness = np.nan
        self._across = gradient @ sheet / steepness
        tangent = (gradient[0] * sheet[1] - gradient[1] * sheet[0]) / steepness
        step -= self._across * (value + slope(step)) / steepness
        misfit = max(linear.misfit / 1e3, abs(value) / steepness / 1e-9)
        return Linearisation(step, tangent[None], misfit, linear.matrix)

    def node(self, y: Floats, tangent: Floats, linear: Linearisation) -> Node:
        if isinstance(self.condition, Singular):
            others = sorted(_margins(self.family, y).tolist(), key=abs)[1:]
            return BoundaryNode(y, tangent, beside=sum(margin.real < 0 for margin in others))
        across = self._across.copy()
        if isinstance(kink := self.condition, Kink):
            entry = _entry(self.family, kink.state, kink.action)
            across[entry] += self.scales(y)[entry]
        before, after = (
            int(np.sum(_margins(self.family, y + side * across).real < 0))
            for side in (-_NUDGE, _NUDGE)
        )
        return BoundaryNode(y, tangent, unstable=(before, after))

    def between(self, node: Node, new: Node) -> list[Node] | None:
        """Where a second eigenvalue passes 1, another curve comes close: take short steps."""
        assert isinstance(node, BoundaryNode)
        assert isinstance(new, BoundaryNode)
        return (
            []
            if node.beside == new.beside or not self.is_fold or self.near(node.y, new.y, 1e-3)
            else None
        )

    def matters(self, node: Node) -> bool:
        """Return whether the equilibria, or the stable ones' policies, change across a node."""
        assert isinstance(node, BoundaryNode)
        if node.unstable is None:
            return True
        before, after = node.unstable
        if not self.switch:
            return (before - after) % 2 == 1 or (before == 0) != (after == 0)
        near = list(ties(self.family, node.y, 1e-8 * self.scales(node.y)))
        return before == after == 0 and self.condition in near

    @property
    def is_fold(self) -> bool:
        if isinstance(self.condition, Singular):
            return self.condition.at_fold
        return not self.switch

    def place(self, y: Floats) -> Node | None:
        """Return the point of the curve beside y, on the same edge of the rectangle if any."""
        on_edge = [i for i, share in enumerate(y[self.shares]) if min(share, 1 - share) <= 1e-12]
        heading = (
            self.axis(on_edge[0]) if on_edge else self.linearise(y, self.scales(y)).tangents[0]
        )
        node = self.correct(y, heading) if np.isfinite(heading).all() else None
        return node if node and self.near(y, node.y, 0.2) and self.matters(node) else None

    def arrive(self, path: list[Node], new: Node) -> End | None:
        last, end = path[-1], None
        if not self.matters(new):
            new, end = self.locate(last, new, lambda node: self.matters(node) - 0.5), End.CEASED
        elif self.steps.retraced(last, new):
            home = self.curve.nodes[0]
            closed = self.passes(last, new, home.y, 1e-5)
            if not closed:  # it bounced off a corner, where another kind of curve takes over
                turns = [i for i, node in enumerate(path) if node.kind is Kind.CORNER]
                del path[max(turns, default=len(path)) + 1 :]
                return End.STALLED
            new, end = replace(home), End.CLOSED
        if self.condition == Singular(True) and (cusp := self._cusp(last, new)):
            self.cusps.append(cusp.y)
            self.steps.add(last, cusp)
            path.append(cusp)
        self.steps.add(path[-1], new)
        path.append(new)
        return end

    def _cusp(self, node: Node, new: Node) -> Node | None:
        """Return where the curve stands still in the plane of the parameters, and turns back."""
        before, after = node.tangent[self.shares], new.tangent[self.shares]
        if node.kind is Kind.CORNER or not before @ after <= 0 or not after.any():
            return None
        axis = before - after
        point = self.locate(node, new, lambda each: float(each.tangent[self.shares] @ axis))
        margins = np.sort(np.abs(_margins(self.family, point.y)))
        still = np.abs(point.tangent[self.shares]).max() <= 1e-2 * np.abs(axis).max() + 1e-5
        # It also turns back where a part of the model that it does not involve has a fold.
        return point if still and margins[1:].min(initial=1) > 1e-3 else None

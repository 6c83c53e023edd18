"""Following a curve of equilibria, by pseudo-arclength continuation.

A length is the largest change of any entry of a point, each measured by its own size there. So
equilibria near 0 stay apart even if others, or other entries of the same one, are far larger.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from enum import Enum, auto

import numpy as np

from ptql._util.types import Floats
from ptql.meanfield._equilibrium import Equilibrium
from ptql.meanfield._family import Family, Linearisation

SAME = 1e-6  # the distance within which two points are one
_SHORTEST = 1e-8  # step, below which there must be a corner
_MOST_SHORT = 300  # steps in a row, after which a walk is getting nowhere
_FURTHEST = 1e4  # times the largest known equilibrium, beyond which a curve diverges


class Kind(Enum):
    """What a node marks."""

    REGULAR = auto()
    CORNER = auto()
    FOLD = auto()
    BRANCH_POINT = auto()
    ON_KINK = auto()  # the stability changes on one side of a kink or tie that the curve runs along
    OSCILLATION = auto()  # a complex pair of eigenvalues changes the stability


class End(Enum):
    """Why a walk stopped."""

    EDGE = auto()  # of the parameters' range
    CLOSED = auto()
    JOINED = auto()  # a curve that was followed before
    CEASED = auto()  # the curve goes on, but is no longer of the kind that is wanted
    DIVERGED = auto()
    STALLED = auto()
    STOPPED = auto()  # by the clock or by Ctrl-C


@dataclass(eq=False)
class Node:
    """A point on a curve, with its tangent of length 1."""

    y: Floats
    tangent: Floats
    orientation: float = 0  # constant along a curve, except where another crosses it; 0 if unknown
    matrix: Floats | None = None  # the Jacobian, if it is small
    kind: Kind = Kind.REGULAR
    equilibrium: Equilibrium | None = None

    def reversed(self) -> Node:
        return replace(self, tangent=-self.tangent, orientation=-self.orientation)


@dataclass(eq=False)
class Curve:
    """The nodes of a curve so far, in order, and why it ends at the first and at the last."""

    nodes: list[Node]
    ends: list[End] = field(default_factory=lambda: [End.STOPPED, End.STOPPED])

    @property
    def finished(self) -> bool:
        return not {End.DIVERGED, End.STALLED, End.STOPPED} & set(self.ends)


class Scales:
    """The change of each entry that has length 1, judged from some known points."""

    def __init__(self, family: Family, known: Floats) -> None:
        self.entries, tables = family.entries, known[:, : family.entries]
        sizes = np.abs(tables).max(axis=1)
        reward = np.abs(family.layout.model.mdp.reward_range).max()
        self.spread = max(np.ptp(tables) or sizes.max(), 1e-3 * sizes.max()) or reward or 1
        reward = reward or min(self.spread, 1)
        self.unit = np.full(known.shape[1], np.clip(sizes.min(), 1e-3 * reward, reward))
        self.largest = max(sizes.max(), reward)
        self.furthest = _FURTHEST * self.largest
        # Neighbours at one value of the parameters must stay apart, however near 0 they are.
        gaps = np.abs(np.diff(known, axis=0))
        gaps = gaps[~gaps[:, self.entries :].any(axis=1)]
        telling = gaps > np.maximum(gaps.max(axis=1, keepdims=True) / 10, 1e-100)
        self.unit = np.minimum(self.unit, gaps.min(axis=0, where=telling, initial=np.inf))

    def __call__(self, y: Floats) -> Floats:
        size = np.abs(y)
        widest = np.maximum(self.spread, np.maximum(size / 100, size - self.largest))
        scales: Floats = np.minimum(4 * (size + self.unit), widest)
        scales[self.entries :] = 1
        return scales


class Tracer:
    """Follows the solutions of F(q) = q in one parameter.

    A subclass may add a condition for a second parameter, and look at each step.
    """

    polish = 1e-10  # the length of a correction that is not worth making
    unchecked = 0.0  # the length of one that needs no check, once the corrections shrink fast

    def __init__(self, family: Family, scales: Scales, step: float) -> None:
        self.family, self.scales, self.step = family, scales, step
        self.shares = slice(family.entries, None)

    # What subclasses change.

    def linearise(self, y: Floats, scales: Floats) -> Linearisation:
        """Return the curve to first order, with one tangent."""
        return self.family.linearise(y, scales)

    def node(self, y: Floats, tangent: Floats, linear: Linearisation) -> Node:
        return Node(y, tangent)

    def between(self, node: Node, new: Node) -> list[Node] | None:
        """Return the special points that a step passed, or None if it must be shorter."""
        return []

    def uneventful(self, node: Node, new: Node) -> bool:
        """Return whether two nodes show no sign of a special point between them."""
        return True

    def at_corner(self, node: Node, new: Node) -> Kind:
        return Kind.CORNER

    def arrive(self, path: list[Node], new: Node) -> End | None:
        """Add a node to the path, and say if the walk ends there."""
        path.append(new)
        return None

    # Geometry.

    def length(self, change: Floats, y: Floats) -> float:
        return float(np.abs(change / self.scales(y)).max())

    def near(self, y: Floats, other: Floats, distance: float = SAME) -> bool:
        return self.length(other - y, y) <= distance

    def axis(self, index: int) -> Floats:
        """Return the direction in which only one parameter grows."""
        direction = np.zeros(self.family.entries + len(self.family.ranges))
        direction[self.shares][index] = 1
        return direction

    def correct(self, y: Floats, heading: Floats, patient: bool = False) -> Node | None:
        """Return where the curve meets the plane through y that is normal to `heading`.

        Unless it is `patient`, it gives up as soon as Newton's method is slow.
        """
        scales, misfits, polished = self.scales(y), [np.inf, np.inf], False
        normal, move = heading / scales / scales, 0 * y
        for _ in range(48 if patient else 16):
            if not all(-1e-12 <= share <= 1 + 1e-12 for share in y[self.shares].tolist()):
                break
            linear = self.linearise(y, scales)
            if patient and linear.misfit >= max(misfits[-1], 1):  # it jumped over an infinite slope
                y, move = y - 0.7 * move, 0.3 * move
                continue
            tangent = linear.tangents[0]
            along = float(normal @ tangent)
            if not 0 < abs(along) < np.inf:
                break
            before, move = move, linear.step - tangent * (normal @ linear.step / along)
            size = np.abs(move / scales).max()
            # Beside a branch point, a tiny residual can still hide a large error.
            converged = linear.misfit <= 1 and (polished or size <= self.polish)
            if converged or size < min(self.unchecked, np.abs(before / scales).max() / 100):
                tangent = tangent * np.sign(along) / self.length(tangent, y)
                return self.node(y if converged else y + move, tangent, linear)
            if linear.misfit <= 1:
                polished = True
            elif not (patient or linear.misfit <= misfits[-2] / 2):
                break
            misfits.append(linear.misfit)
            y = y + move
        return None

    def advance(
        self,
        start: Floats,
        heading: Floats,
        length: float,
        miss: float = 0.25,
        patient: bool = False,
    ) -> Node | None:
        """Step along a tangent and return to the curve, stopping on the edge of the range."""
        y, across = start + length * heading, heading
        for index, rate in enumerate(heading[self.shares].tolist()):
            share = y[self.shares][index]
            if rate and not 0 <= share <= 1:
                y = y - heading * (share - (share > 1)) / rate
                y[self.shares][index], across = share > 1, np.sign(rate) * self.axis(index)
        new = self.correct(y, across, patient)
        return new if new and self.near(y, new.y, miss * length) else None

    def continues(self, node: Node, new: Node) -> bool:
        """Return whether a step stayed on its curve, and passed no pair of folds."""
        scales = self.scales(node.y)
        before, after = node.tangent / scales, new.tangent / scales
        chord = (new.y - node.y) / scales
        if np.abs(after - before).max() > 0.25:
            return False
        # Each entry must have moved at a rate between those at the two ends, whatever its scale.
        before, after = (t * (before @ chord) / (before @ t) for t in (before, after))
        slack = 0.1 * np.maximum(np.abs(before), np.abs(after)) + 1e-4 * np.abs(chord).max() + 1e-9
        return bool(
            (np.abs(chord - (before + after) / 2) <= np.abs(after - before) / 2 + slack).all()
        )

    def interpolate(self, node: Node, after: Node, part: float, miss: float = 2) -> Node | None:
        """Return the point of the curve that is some part of the way between two nodes."""
        chord = after.y - node.y
        y = node.y + part * chord
        new = self.correct(y, chord)
        return new if new and self.near(y, new.y, miss * self.length(chord, y)) else None

    def locate(self, node: Node, after: Node, measure: Callable[[Node], float]) -> Node:
        """Return the point between two nodes at which a measure changes sign."""
        from scipy.optimize import brentq

        ends = measure(node), measure(after)
        best = replace(node if abs(ends[0]) <= abs(ends[1]) else after)

        def measured(part: float) -> float:
            nonlocal best
            if part in (0, 1):
                return ends[int(part)]
            if (new := self.interpolate(node, after, part)) is None:
                return 0
            best = new
            return measure(new)

        if ends[0] * ends[1] < 0:
            brentq(measured, 0, 1, xtol=1e-7, disp=False)
        return best

    def passes(self, node: Node, after: Node, y: Floats, distance: float) -> Node | None:
        """Return the point between two nodes that is within a distance of y, if there is one."""
        scales = self.scales(y)
        chord, offset = (after.y - node.y) / scales, (y - node.y) / scales
        part = float(np.clip(offset @ chord / (chord @ chord or 1), 0, 1))
        miss = np.abs(offset - part * chord).max()
        if miss > distance + 0.15 * np.abs(chord).max():
            return None
        found = self.interpolate(node, after, part) if 0 < part < 1 else None
        if found and self.near(y, found.y, distance):
            return found
        # Exactly at a branch point or an infinite slope the corrector fails, and the chord must do.
        close = miss <= distance + 0.01 * np.abs(chord).max() * (0 < part < 1)
        return (after if part > 0.5 else node) if close and not found else None

    # Walking.

    def turn_corner(self, node: Node) -> Node | None:
        """Get past a kink of F: a change of the best action, or a kink of the valuation."""
        unoriented = None
        for reach in _SHORTEST * np.array([4, 40, 400, 4000]):
            y = node.y + reach * node.tangent
            tangent = self.linearise(y, self.scales(y)).tangents[0]
            tangent = tangent / self.length(tangent, y)
            for heading in (tangent, -tangent) if np.isfinite(tangent).all() else ():
                if new := self.advance(y, heading, 25 * reach, miss=0.8):
                    # The way back has the opposite orientation, however sharp the corner.
                    if new.orientation * node.orientation > 0:
                        return new
                    back = self.length(new.tangent + node.tangent, y)
                    if back > max(1e-2, 4 * self.length(new.tangent - heading, y)):
                        unoriented = unoriented or new
            if unoriented and not node.orientation:
                break
        return unoriented or self._cross_kink(node) or self.leap(node, bend=1.5)

    def _cross_kink(self, node: Node) -> Node | None:
        """Hold a point beyond the kink, since Newton's method falls back over an infinite slope."""
        for reach in _SHORTEST * np.array([4, 400]):
            y = node.y + reach * node.tangent
            normal = self.family.kink_normal(node.y, y) * self.scales(y) ** 2
            new = self.correct(y, normal * np.sign(normal / self.scales(y) ** 2 @ node.tangent))
            if new and self.near(y, new.y, 1e-2) and new.orientation * node.orientation >= 0:
                return new
        return None

    def leap(self, node: Node, bend: float = 0.25) -> Node | None:
        """Jump a spot where the curve is straight but F is too steep for Newton's method."""
        for length in (1e-3, 4e-3, 16e-3):
            new = self.advance(node.y, node.tangent, length, miss=0.4 * bend, patient=True)
            straight = new and self.length(new.tangent - node.tangent, node.y) <= bend
            if new and straight and self.uneventful(node, new):
                return new
        return None

    def next_nodes(self, node: Node, length: float) -> tuple[list[Node], float]:
        """Return the next node, after any special ones before it, and the next step's length."""
        growth = 2
        while length > _SHORTEST:
            new = self.advance(node.y, node.tangent, length)
            if (
                new
                and self.continues(node, new)
                and (passed := self.between(node, new)) is not None
            ):
                return [*passed, new], min(growth * length, self.step)
            length, growth = length / (2 if length > self.step / 16 else 4), 1
        if self.on_edge(node, SAME) or not (new := self.leap(node) or self.turn_corner(node)):
            return [], length
        node.kind = self.at_corner(node, new)
        return [new], min(max(8 * self.length(new.y - node.y, new.y), 1e-4), self.step)

    def on_edge(self, node: Node, within: float = 1e-12) -> bool:
        """Return whether a node is about to leave the range."""
        shares, rates = node.y[self.shares].tolist(), node.tangent[self.shares].tolist()
        return any(
            abs(rate) > 1e-9 and abs(share - (rate > 0)) <= within
            for share, rate in zip(shares, rates, strict=True)
        )

    def walk(self, path: list[Node]) -> End:
        """Extend a path along the tangent of its last node."""
        length, short = self.step / 4, 0
        while not self.on_edge(node := path[-1]):
            if np.abs(node.y[: self.family.entries]).max() > self.scales.furthest:
                return End.DIVERGED
            short = short + 1 if length < 1e-3 else 0
            if short > _MOST_SHORT:
                return End.STALLED
            if short % 12 == 11 and (far := self.leap(node)):
                following, length = [far], min(self.length(far.y - node.y, node.y), self.step)
            else:
                following, length = self.next_nodes(node, length)
            if not following:
                return End.EDGE if self.on_edge(node, SAME) else End.STALLED
            for new in following:
                if end := self.arrive(path, new):
                    return end
        return End.EDGE

    def follow(self, curve: Curve) -> None:
        """Extend a curve of one node both ways. If that is cut short, it keeps what it has."""
        curve.ends[1] = self.walk(curve.nodes)
        if curve.ends[1] is End.CLOSED:
            curve.ends[0] = End.CLOSED
            return
        backward = [curve.nodes[0].reversed()]
        try:
            curve.ends[0] = self.walk(backward)
        finally:
            if backward[0].kind is not Kind.REGULAR:
                curve.nodes[0].kind = backward[0].kind
            curve.nodes[:0] = backward[:0:-1]


class Steps:
    """Every step taken so far, to tell whether a point lies on a known curve."""

    def __init__(self, tracer: Tracer) -> None:
        self.tracer = tracer
        self.ends: list[tuple[Node, Node]] = []
        self._bounds = np.empty((2, 64, len(tracer.scales.unit[self._watched])))

    @property
    def _watched(self) -> slice:
        """Some entries of a point, the parameters among them: enough to rule out most steps."""
        return slice(None, None, -max(len(self.tracer.scales.unit) // 32, 1))

    def add(self, node: Node, after: Node) -> None:
        if (count := len(self.ends)) == self._bounds.shape[1]:
            self._bounds = np.concatenate([self._bounds, self._bounds], axis=1)
        scales, watched = self.tracer.scales(node.y), self._watched
        margin = 0.15 * np.abs((after.y - node.y) / scales).max() * scales[watched]
        self._bounds[0, count] = np.minimum(node.y, after.y)[watched] - margin
        self._bounds[1, count] = np.maximum(node.y, after.y)[watched] + margin
        self.ends.append((node, after))

    def beside(self, y: Floats, distance: float) -> list[tuple[Node, Node]]:
        """Return the steps that may pass within a distance of y."""
        (low, high), watched = self._bounds[:, : len(self.ends)], self._watched
        reach = distance * self.tracer.scales(y)[watched]
        inside = ((low <= y[watched] + reach) & (y[watched] - reach <= high)).all(axis=1)
        return [self.ends[i] for i in np.flatnonzero(inside).tolist()]

    def holds(self, y: Floats, distance: float = SAME) -> bool:
        """Return whether a known curve passes through y."""
        return any(self.tracer.passes(*step, y, distance) for step in self.beside(y, distance))

    def retraced(self, node: Node, new: Node) -> bool:
        """Return whether a step ended on a known curve, and runs along it."""
        tracer = self.tracer
        if (length := tracer.length(new.y - node.y, new.y)) < 1e-4:
            return False  # too near a corner to tell its two arms apart
        distance = min(SAME, 1e-3 * length)
        for step in self.beside(new.y, distance):
            chord = step[1].y - step[0].y
            chord /= tracer.length(chord, new.y) or 1
            turn = min(tracer.length(chord - side * new.tangent, new.y) for side in (1, -1))
            if turn < 0.25 and tracer.passes(*step, new.y, distance):
                return True
        return False

"""What happens along a branch: folds, branch points and changes of stability.

At a fold one eigenvalue of the Jacobian passes 1 and the parameter turns back. At a branch point
either happens without the other, or several eigenvalues pass at once, or two branches run together.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np

from ptql._util.types import Floats
from ptql.meanfield import _linear
from ptql.meanfield._continuation import SAME, Curve, End, Kind, Node, Scales, Steps, Tracer
from ptql.meanfield._equilibrium import Equilibrium
from ptql.meanfield._family import Family, Linearisation, response
from ptql.meanfield._field import SMALL

SPECIAL = (Kind.FOLD, Kind.BRANCH_POINT, Kind.ON_KINK, Kind.OSCILLATION)
_MOST_ORIENTED = 300  # unknowns, up to which a sparse Jacobian's determinant is worth its cost
# Branches that come this close meet. Rounding blurs the side of a pitchfork over a longer way.
MEETING, MEETING_AT_A_TURN = 1e-5, 1e-3
CLOSEST_FOLDS = 2e-3  # the length of a branch within which two folds cancel


class BranchTracer(Tracer):
    """Follows branches in one parameter, each of them once, and marks their special points."""

    def __init__(self, family: Family, scales: Scales, step: float) -> None:
        super().__init__(family, scales, step)
        self.curves: list[Curve] = []
        self.steps = Steps(self)
        self._met: list[Node] = []  # the branch points so far

    def start(self, seed: Floats, heading: Floats | None = None) -> Curve | None:
        """Add a curve of one node at a seed, unless it is singular there."""
        if first := self.correct(seed, self.axis(0) if heading is None else heading):
            self.described(first)
            self.curves.append(Curve([first]))
        return self.curves[-1] if first else None

    def described(self, node: Node) -> Equilibrium:
        if node.equilibrium is None:
            node.equilibrium = self.family.describe(node.y)
        return node.equilibrium

    def node(self, y: Floats, tangent: Floats, linear: Linearisation) -> Node:
        matrix, size = linear.matrix, linear.matrix.shape[0]
        if hasattr(matrix, "toarray") and size <= _MOST_ORIENTED:
            matrix = matrix.toarray()
        orientation = float(np.sign(tangent[-1])) * _linear.orientation(matrix)
        return Node(y, tangent, orientation, matrix if size <= SMALL else None)

    def between(self, node: Node, new: Node) -> list[Node] | None:
        turned, flipped = _turned(node, new), node.orientation * new.orientation < 0
        singular = _singular_parts(node, new)
        if not flipped and len(singular) <= turned:
            if not turned:
                return None if self._may_turn_twice(node, new) else []
            return [replace(self.locate(node, new, lambda n: n.tangent[-1]), kind=Kind.FOLD)]
        # Only a closer look tells a crossing from a jump between branches that pass each other.
        part = float(np.mean(singular)) if len(singular) else 0.5
        if side_of_pitchfork := turned and not len(singular):
            part = node.tangent[-1] / (node.tangent[-1] - new.tangent[-1])
        chord = new.y - node.y
        meeting = MEETING_AT_A_TURN if side_of_pitchfork else MEETING
        if self.length(chord, node.y) <= meeting * self.blur(node.y):
            if flipped or np.allclose(node.matrix, new.matrix, 1e-2, 1e-3):  # type: ignore[arg-type]
                point = Node(node.y + part * chord, node.tangent, kind=Kind.BRANCH_POINT)
                return [replace(point, tangent=chord * 0) if turned else point]
            return [replace(node, kind=Kind.FOLD)] * turned  # the Jacobian jumps at a corner
        cuts = [
            self.interpolate(node, new, cut, miss=0.1 if turned else 0.04)
            for cut in (part - 0.1, part + 0.1)
            if 0.02 < cut < 0.98
        ]
        passed = []
        for before, after in pairwise([node, *cuts, new]):
            if not (before and after) or (found := self.between(before, after)) is None:
                return None
            passed += found
        return passed

    def _may_turn_twice(self, node: Node, new: Node) -> bool:
        """Return whether the parameter all but stops within a step, were it a cubic of the length.

        It is one beside a cusp, where two folds are too close to show at the step's ends.
        """
        scales, rise = self.scales(node.y), abs(new.y[-1] - node.y[-1])
        chord = (new.y - node.y) / scales
        first, last = (
            abs(t[-1] * (chord @ chord) / (chord @ (t / scales)))
            for t in (node.tangent, new.tangent)
        )
        if np.abs(chord).max() < CLOSEST_FOLDS / 2 or max(first, last) < 1e-12:
            return False
        sag = 3 * (first + last) - 6 * rise  # the rate is first (1 - t) + last t - sag t (1 - t)
        if not sag > abs(last - first):
            return False
        return bool(first - (sag + first - last) ** 2 / (4 * sag) < max(first, last) / 100)

    def uneventful(self, node: Node, new: Node) -> bool:
        flipped = node.orientation * new.orientation < 0
        return not (flipped or _turned(node, new) or len(_singular_parts(node, new)))

    def blur(self, y: Floats) -> float:
        """Return how much coarser rounding is in a narrow range, where q hardly changes."""
        return max(self.length(y, y) / 10, 1)

    def at_corner(self, node: Node, new: Node) -> Kind:
        if node.orientation * new.orientation < 0:
            return Kind.BRANCH_POINT
        return Kind.FOLD if _turned(node, new) else Kind.CORNER

    def arrive(self, path: list[Node], new: Node) -> End | None:
        last, end = path[-1], None
        if new.kind is not Kind.BRANCH_POINT and self.steps.retraced(last, new):
            new, end = self._junction(last, new)
        elif self.near(last.y, new.y, 1e-4) and len(path) > 2:
            # Very symmetric branches are too flat beside their branch point to be followed into it.
            for point in self._met:
                closer = self.length(point.y - new.y, new.y) < self.length(point.y - last.y, new.y)
                if closer and self.coincide(point, new, 5):
                    new, end = replace(point, tangent=0 * point.tangent), End.JOINED
                    break
        self._met += [new] * (new.kind is Kind.BRANCH_POINT and not end)
        self.described(new)
        if (
            last.kind not in SPECIAL
            and new.kind not in SPECIAL
            and (change := self._change_of_stability(last, new))
        ):
            self.steps.add(last, change)
            path.append(change)
        self.steps.add(path[-1], new)
        path.append(new)
        return end

    def _junction(self, last: Node, new: Node) -> tuple[Node, End]:
        """Return where a step met a known curve. Branches that merge at a tangent have no point."""
        home = self.curves[-1].nodes[0]
        if self.curves[-1].ends[1] is End.STOPPED and self.passes(last, new, home.y, SAME):
            return replace(home), End.CLOSED
        for step in self.steps.beside(new.y, self.length(new.y - last.y, new.y)):
            for known in step:
                if known.kind is not Kind.REGULAR and self.passes(last, new, known.y, 10 * SAME):
                    return replace(known, kind=Kind.BRANCH_POINT), End.JOINED
        return new, End.JOINED

    def _change_of_stability(self, node: Node, new: Node) -> Node | None:
        """Return where stability changes with no sign of it in the Jacobian, as along a kink."""

        def excess(each: Node) -> float:
            return min(self.described(each).perron_root - 1, 1)

        before, after = excess(node), excess(new)
        if not (before * after < 0 and min(abs(before), abs(after)) > 1e-12):
            return None
        point = self.locate(node, new, excess)
        point.kind = Kind.ON_KINK
        if point.matrix is not None:
            rightmost = max(np.linalg.eigvals(point.matrix), key=lambda value: value.real)
            if abs(rightmost.real - 1) < 1e-4 < abs(rightmost.imag):
                point.kind = Kind.OSCILLATION
        return point

    def offshoots(self, point: Node) -> Iterator[tuple[Floats, Floats]]:
        """Yield starts beside a branch point, with their headings, along its null vector."""
        field, q = self.family.at(point.y + 1e-6 * point.tangent)
        gradients = field.point(field.reduce(q)).gradients
        null = np.cos(np.arange(self.family.entries))[None]
        for _ in range(2):
            null = response(field, gradients, field.matrix(gradients), null / np.abs(null).max())
        scales = self.scales(point.y)
        across, along = np.append(null, 0) / scales, point.tangent / scales
        across -= along * (across @ along) / (along @ along or 1)
        across *= scales / np.abs(across).max()
        for heading in (across, -across) if np.isfinite(across).all() else ():
            yield point.y + 5 * MEETING_AT_A_TURN * heading, heading

    def special(self, *kinds: Kind) -> list[Node]:
        return [node for curve in self.curves for node in curve.nodes if node.kind in kinds]

    def along_arm(self, arm: list[Node]) -> Node:
        """Return a node that is clear of the point at which an arm starts, and before any other."""
        for node, following in pairwise(arm):
            if following.kind in SPECIAL or not self.near(arm[0].y, node.y, 1e-3):
                return node
        return arm[-1]

    def coincide(self, point: Node, node: Node, leeway: float = 1) -> bool:
        """Return whether a node is as close to a branch point as rounding lets us tell."""
        blur = leeway * self.blur(point.y)
        beside = abs(point.y[-1] - node.y[-1]) <= 2 * MEETING * blur**2
        return beside and self.near(point.y, node.y, 2 * MEETING_AT_A_TURN * blur)


def _turned(node: Node, new: Node) -> bool:
    return bool(node.tangent[-1] * new.tangent[-1] < 0)


def _singular_parts(node: Node, new: Node) -> Floats:
    """Return how far along a step each eigenvalue passes 1, were the Jacobian linear in between.

    Unlike a determinant's sign, this sees the double eigenvalues of a symmetric model.
    """
    if node.matrix is None or new.matrix is None or node.matrix.shape != new.matrix.shape:
        return np.empty(0)
    change = _linear.solve(node.matrix, node.matrix - new.matrix)
    if not 1 <= np.abs(change).sum(axis=1).max() < np.inf:
        return np.empty(0)
    values = np.linalg.eigvals(change).real
    return np.asarray(-1 / values[values < -1], float)

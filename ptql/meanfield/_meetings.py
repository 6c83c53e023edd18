"""Reconciling the branches once they are followed: where they meet, and what each saw there."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from itertools import combinations

from ptql._util.types import Floats
from ptql.meanfield._bifurcations import MEETING, MEETING_AT_A_TURN, SPECIAL, BranchTracer
from ptql.meanfield._continuation import SAME, Curve, End, Kind, Node


def mark(tracer: BranchTracer) -> None:
    """Make a branch point of each corner, fold or dead end that lies on another curve."""
    for curve in tracer.curves:
        _cut_back(tracer, curve)
    while _splice_dead_ends(tracer):
        pass
    others = _Others(tracer)
    for curve in tracer.curves:
        stalled = [side for side in (0, 1) if curve.ends[side] is End.STALLED]
        sharp = [node for node in curve.nodes if node.kind in (Kind.CORNER, Kind.FOLD)]
        for node in [curve.nodes[-side] for side in stalled] + sharp:
            if others.through(node.y, curve):
                node.kind = Kind.BRANCH_POINT
        for side in stalled:
            if curve.nodes[-side].kind is Kind.BRANCH_POINT:
                curve.ends[side] = End.JOINED
    for point in tracer.special(Kind.BRANCH_POINT):  # a curve along a tie cannot see its own
        for before, after in others.through(point.y, others.owner[point]):
            nodes = others.owner[after].nodes
            i = nodes.index(after)
            beside = [j for j in (i - 1, i + 1) if 0 <= j < len(nodes) and nodes[j].y is before.y]
            seen = (tracer.coincide(point, n) for n in (before, after) if n.kind in SPECIAL)
            if beside and not any(seen):
                nodes.insert(max(i, beside[0]), replace(point))


class _Others:
    def __init__(self, tracer: BranchTracer) -> None:
        self.tracer = tracer
        self.owner = {node: curve for curve in tracer.curves for node in curve.nodes}

    def through(self, y: Floats, *own: Curve) -> list[tuple[Node, Node]]:
        """Return the steps that pass through y, but for those of some curves."""
        return [
            step
            for step in self.tracer.steps.beside(y, MEETING)
            if self.owner.get(step[1], own[0]) not in own and self.tracer.passes(*step, y, MEETING)
        ]


def _cut_back(tracer: BranchTracer, curve: Curve) -> None:
    """Make a dead end of a corner round which a curve turned onto a known one."""
    for side in (0, 1):
        nodes = curve.nodes[:: 1 - 2 * side]
        if curve.ends[side] is End.JOINED and nodes[0].kind is Kind.REGULAR:
            sharp = [i for i, node in enumerate(nodes[:6]) if node.kind is not Kind.REGULAR]
            if sharp and tracer.near(nodes[0].y, nodes[sharp[0]].y, 2e-2):
                curve.nodes[:], curve.ends[side] = nodes[sharp[0] :][:: 1 - 2 * side], End.STALLED


def _splice_dead_ends(tracer: BranchTracer) -> bool:
    """Join two curves that end at one corner, where nothing else is. Say if there were any."""
    others = _Others(tracer)
    long = (curve for curve in tracer.curves if len(curve.nodes) > 1)
    tips = [(curve, side) for curve in long for side in (0, 1) if curve.ends[side] is End.STALLED]
    for (first, side), (second, other) in combinations(tips, 2):
        into, out = first.nodes[:: 2 * side - 1], second.nodes[:: 1 - 2 * other]
        corner = into[-1]
        apart = not tracer.near(corner.y, out[0].y, MEETING_AT_A_TURN)
        if apart or others.through(corner.y, first, second):
            continue
        arms = [tracer.along_arm(arm).y[-1] - arm[0].y[-1] for arm in (into[::-1], out)]
        corner.kind = Kind.FOLD if arms[0] * arms[1] > 0 else Kind.CORNER
        if first is second:
            home = next((i for i in range(1, len(into)) if into[i].kind is Kind.REGULAR), 1)
            first.nodes[:], first.ends = into[home:] + into[1 : home + 1], [End.CLOSED] * 2
        else:
            first.nodes[:] = into + out[1:]
            first.ends = [first.ends[1 - side], second.ends[1 - other]]
            tracer.curves.remove(second)
        return True
    return False


def merge(tracer: BranchTracer) -> None:
    """Give a branch point one position on all the curves through it. This evaluates nothing."""
    points: list[Node] = []
    # A curve that turns there knows the position least well, and has no tangent.
    rank = {Kind.BRANCH_POINT: 0, Kind.FOLD: 1, Kind.ON_KINK: 2}
    for node in sorted(tracer.special(*rank), key=lambda n: (rank[n.kind], not n.tangent.any())):
        for point in points:
            if not point.kind is node.kind is Kind.FOLD and tracer.coincide(point, node):
                node.y, node.kind, node.equilibrium = point.y, point.kind, point.equilibrium
                break
        else:
            points.append(node)
            node.kind = Kind.FOLD if node.kind is Kind.FOLD else Kind.BRANCH_POINT
    for curve in tracer.curves:
        curve.nodes[:] = _thinned(tracer, curve.nodes)
    sightings = Counter(id(node.y) for node in tracer.special(Kind.BRANCH_POINT))
    for curve in tracer.curves:
        nodes = curve.nodes
        for i in range(len(nodes) - 2, 0, -1):
            if sightings[id(nodes[i].y)] == 1 and _is_artefact(tracer, *nodes[i - 1 : i + 2]):
                del nodes[i]


def _thinned(tracer: BranchTracer, nodes: list[Node]) -> list[Node]:
    """Drop the nodes at which rounding decides: beside a corner, or between two sightings."""
    kept: list[Node] = []
    for node in nodes:
        while node.kind is not Kind.REGULAR and len(kept) > 1:
            if kept[-1].kind in SPECIAL or not tracer.near(node.y, kept[-1].y, MEETING):
                break
            kept.pop()
        if node.kind in SPECIAL:
            reach = 4 * MEETING_AT_A_TURN * tracer.blur(node.y)
            for i in range(len(kept) - 1, -1, -1):
                if not tracer.near(node.y, kept[i].y, reach):
                    break
                if kept[i].y is node.y:
                    del kept[i:]
        elif kept and node is not nodes[-1] and tracer.near(node.y, kept[-1].y, MEETING):
            continue
        kept.append(node)
    return kept


def _is_artefact(tracer: BranchTracer, before: Node, point: Node, after: Node) -> bool:
    """Along a tie, the mean of the Jacobians of its sides can be singular to no effect."""
    field, q = tracer.family.at(point.y)
    blur = field.unpack(SAME * tracer.scales(point.y)[:-1], 0)
    tied = (q + blur >= q.max(axis=1, keepdims=True)).sum() > len(q)
    sides = {tracer.described(n).stable for n in (before, after) if n.kind not in SPECIAL}
    return bool(tied and not field.model.half_width and len(sides) < 2)

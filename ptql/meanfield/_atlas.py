"""Finding every boundary in a rectangle of two parameters, and the regions between them.

Branches along the edges start the curves that reach an edge. Searches on a grid then check the
regions: where two in one region disagree, branches between them start the curve that is missing.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import combinations, pairwise, product
from typing import NamedTuple

import numpy as np

from ptql._model.invariance import Box
from ptql._util.types import Floats, Integers
from ptql.meanfield import _boundaries, _deadline
from ptql.meanfield._bifurcations import CLOSEST_FOLDS
from ptql.meanfield._boundaries import BoundaryTracer, Condition, Singular, Tie
from ptql.meanfield._continuation import End, Kind, Node, Scales, Tracer
from ptql.meanfield._enumeration import Equilibria, equilibria
from ptql.meanfield._family import Family
from ptql.meanfield._survey import Survey

PIXELS = 400  # a side of the picture in which regions are told apart
_DEEP = 2  # pixels from any boundary, at which a point is surely inside its region
_INSIDE = 1e-3  # of a range, by which the grid keeps off the edges, where models degenerate
_MOST_PROBES = 40
Place = tuple[float, float]  # as shares of the two ranges


class Picture(NamedTuple):
    """The rectangle in pixels, by the first parameter and then the second."""

    region: Integers  # numbered from 1, with 0 on a boundary
    depth: Integers  # the distance to the nearest boundary

    def region_at(self, place: Place) -> int:
        pixel = tuple(pixels(np.array(place)))
        return int(self.region[pixel]) if self.depth[pixel] >= _DEEP else 0


def pixels(shares: Floats) -> Integers:
    return np.clip(shares * PIXELS, 0, PIXELS - 1).astype(np.int64)


def signature(found: Equilibria) -> tuple[int, list[bytes]]:
    """Return what is the same throughout a region."""
    return len(found), sorted(each.policy.tobytes() for each in found.stable)


class Atlas:
    """The boundaries of a family in two parameters. If it is cut short, it holds those so far."""

    def __init__(self, family: Family, step: float) -> None:
        self.family, self.step = family, step
        self.tracers: list[BoundaryTracer] = []
        self.searches: dict[Place, Equilibria] = {}
        self.hurried = False  # whether the branches along some line ran out of their time
        self._probed: set[tuple[Place, Place]] = set()
        self._picture: Picture | None = None

    def run(self, samples: int) -> None:
        grid = np.linspace(_INSIDE, 1 - 1.3 * _INSIDE, samples)  # off any line of symmetry too
        for place in product(grid.tolist(), repeat=2):
            self._search((place[0], place[1]), _deadline.remaining() / (2 * samples**2))
        known = [self.family.point(e.q, at) for at, found in self.searches.items() for e in found]
        if not known:
            return
        self.scales = Scales(self.family, np.array(known))
        for start, end in pairwise([(0, 0), (1, 0), (1, 1), (0, 1), (0, 0)]):
            self._probe(start, end)
        while True:
            for centre in self.centres().values():
                self._search(centre, _deadline.remaining() / 10)
            pairs = (pair for pair in self.disagreements() if pair not in self._probed)
            if len(self._probed) >= _MOST_PROBES or not (pair := next(pairs, None)):
                return
            self._probe(*pair)

    def _search(self, place: Place, seconds: float) -> None:
        _deadline.check()
        if place not in self.searches:
            model, box = self.family.field(place).model, self.family.box
            self.searches[place] = equilibria(model, box=box, time_limit=max(seconds, 0))

    # Curves.

    def _probe(self, start: Place, end: Place) -> None:
        """Follow the branches along a line, and from there the boundaries that they meet."""
        self._probed.add((start, end))
        family, origin, line = self.family, np.array(start), np.subtract(end, start)
        along = Family(
            family.layout.model,
            lambda part: family.build(*family.values(origin + part * line)),
            [Box(0, 1)],
            family.box,
        )
        survey = Survey(along, _deadline.remaining() / 8, _deadline.remaining() / 4)
        survey.run(3, 0.08, retry=False)
        self.hurried |= min(survey.follow_left, survey.time_left) <= 0
        if (tracer := survey.tracer) is None:
            return

        def lifted(y: Floats) -> Floats:
            return np.concatenate([y[:-1], origin + np.clip(y[-1], 0, 1) * line])

        special = [pair for curve in tracer.curves for pair in _special_points(tracer, curve.nodes)]
        # Of the branches through a branch point, one that does not turn stays with its curve.
        special.sort(key=lambda pair: not pair[0].tangent.any())
        for node, beside in {id(pair[0].y): pair for pair in special[::-1]}.values():
            y, toward = lifted(node.y), lifted(beside.y) - lifted(node.y)
            y += toward * min(1e-5 / np.abs(toward / self.scales(y)).max(), 1)
            conditions = [*self._corners(lifted(node.y)), Singular(node.kind is Kind.FOLD)]
            any(self._trace(y, condition, False) for condition in conditions)
        for curve in survey.curves:
            for node, after in pairwise(curve.nodes):
                for tie in _switches(node, after):
                    self._trace(lifted((node.y + after.y) / 2), tie, True)

    def _corners(self, y: Floats) -> Iterable[Condition]:
        return _boundaries.corners(self.family, y, 1e-4 * self.scales(y))

    def _trace(self, y: Floats, condition: Condition, switch: bool) -> bool:
        """Follow the boundary beside y, and those that it leads to. Return whether it is one."""
        tracer = BoundaryTracer(self.family, self.scales, self.step, condition, switch)
        if (first := tracer.place(y)) is None:
            return False
        if any(old.switch == switch and old.steps.holds(first.y, 1e-4) for old in self.tracers):
            return True
        self.tracers.append(tracer)
        tracer.curve.nodes.append(first)
        self._picture = None
        tracer.follow(tracer.curve)
        for side, end in enumerate(tracer.curve.ends):
            if end in (End.CEASED, End.STALLED):
                self._go_on(tracer, tracer.curve.nodes[-side].y)
        return True

    def _go_on(self, tracer: BoundaryTracer, y: Floats) -> None:
        """Look round the end of a curve for one that takes over, as where a fold meets a tie."""
        scales = self.scales(y)
        conditions: list[Condition] = list(_boundaries.ties(self.family, y, 1e-5 * scales))
        if not tracer.switch:
            at_fold = tracer.condition != Singular(False)
            conditions = [*corners, Singular(at_fold)] if (corners := [*self._corners(y)]) else []
        sheet = tracer.sheet(self.family.linearise(y, scales), scales)
        for condition, direction in product(conditions, [*sheet, *-sheet]):
            if np.isfinite(direction).all():
                self._trace(y + 2e-3 * direction, condition, tracer.switch)

    def cusps(self) -> list[Floats]:
        """Return the smooth cusps, and those at which a fold runs into a corner and turns back."""
        found = [y for tracer in self.tracers for y in tracer.cusps]
        tips = []
        for tracer in self.tracers:
            for side, end in enumerate(tracer.curve.ends if tracer.is_fold else ()):
                nodes = tracer.curve.nodes[:: 1 - 2 * side]
                away = (node.y[-2:] - nodes[0].y[-2:] for node in nodes)
                leaving = next((way for way in away if np.abs(way).max() > 1e-4), None)
                if end in (End.CEASED, End.STALLED) and leaving is not None:
                    tips.append((tracer, nodes[0].y, leaving / np.hypot(*leaving)))
        for (tracer, y, way), (_, other, other_way) in combinations(tips, 2):
            if tracer.near(y, other, 1e-4) and way @ other_way > 0.9:
                found.append(y)
        return found

    # Regions.

    def picture(self) -> Picture:
        from scipy import ndimage

        if self._picture is None:
            free = np.ones((PIXELS, PIXELS), bool)
            for tracer in self.tracers:
                shares = np.array([node.y[-2:] for node in tracer.curve.nodes])
                way = np.append(0, np.abs(np.diff(shares, axis=0)).max(axis=1).cumsum())
                spaced = np.union1d(np.arange(0, way[-1], 0.5 / PIXELS), way)
                free[tuple(pixels(np.interp(spaced, way, axis)) for axis in shares.T)] = False
            depth = ndimage.distance_transform_cdt(free)
            self._picture = Picture(
                ndimage.label(free)[0].astype(np.int64), np.where(depth < 0, PIXELS, depth)
            )
        return self._picture

    def centres(self) -> dict[int, Place]:
        """Return a point deep inside each region that is wide enough to have one."""
        from scipy import ndimage

        region, depth = self.picture()
        to_edge = np.minimum(np.arange(PIXELS), np.arange(PIXELS)[::-1])
        room = np.where(
            depth >= _DEEP, np.minimum(depth, np.minimum.outer(to_edge, to_edge) + 1), 0
        )
        centres = {}
        for number, window in enumerate(ndimage.find_objects(region), 1):
            own = np.where(region[window] == number, room[window], 0)
            if own.max():
                i, j = np.add(np.unravel_index(own.argmax(), own.shape), [s.start for s in window])
                centres[number] = (float(i + 0.5) / PIXELS, float(j + 0.5) / PIXELS)
        return centres

    def by_region(self) -> dict[int, list[Place]]:
        """Return the places that were searched in each region, its centre first."""
        picture = self.picture()
        places = {n: [c] if c in self.searches else [] for n, c in self.centres().items()}
        for place in self.searches:
            if (number := picture.region_at(place)) and place not in places[number]:
                places[number].append(place)
        return {number: found for number, found in places.items() if found}

    def disagreements(self) -> list[tuple[Place, Place]]:
        """Return the pairs of searches in one region that differ, the nearest first."""
        marks = {place: signature(found) for place, found in self.searches.items()}
        pairs = [
            (one, other)
            for places in self.by_region().values()
            for one, other in combinations(sorted(places), 2)
            if marks[one] != marks[other]
            and self.searches[one].complete == self.searches[other].complete
        ]
        return sorted(pairs, key=lambda pair: np.hypot(*np.subtract(*pair)))


def _special_points(tracer: Tracer, nodes: list[Node]) -> Iterator[tuple[Node, Node]]:
    """Yield each fold and branch point with a neighbour, but for folds that all but cancel."""
    special = [i for i, node in enumerate(nodes) if node.kind in (Kind.FOLD, Kind.BRANCH_POINT)]
    while special and len(nodes) > 1:
        node, following = nodes[i := special.pop(0)], nodes[special[0]] if special else None
        pair = following and node.kind is following.kind is Kind.FOLD
        if following and pair and tracer.near(node.y, following.y, CLOSEST_FOLDS):
            del special[0]
            continue
        yield node, nodes[i - 1 if i else 1]


def _switches(node: Node, after: Node) -> Iterator[Tie]:
    """Yield the ties that a step crosses, if it has a stable end."""
    one, other = node.equilibrium, after.equilibrium
    if one and other and (one.stable or other.stable):
        for state in np.flatnonzero(one.policy != other.policy).tolist():
            yield Tie(state, *sorted((int(one.policy[state]), int(other.policy[state]))))

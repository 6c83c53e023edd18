"""An unstable equilibrium between two ordered stable ones, by tracking the edge of a basin."""

from __future__ import annotations

import numpy as np

from ptql._util.types import Floats
from ptql.meanfield import _linear
from ptql.meanfield._catalogue import Catalogue
from ptql.meanfield._equilibrium import Equilibrium, ordered
from ptql.meanfield._field import Field


def _shore(field: Field, x: Floats, reach: float) -> Floats:
    """Return a point up to `reach` from an equilibrium, as far as its linear pull back lasts."""
    direction = _linear.solve(field.matrix(field.point(x).gradients), np.ones(field.size))
    shore = x + 1e-7 * reach
    for push in reach * np.geomspace(1e-7, 0.5, 16) / direction.max():
        trial = x + push * direction
        if not (direction.min() > 0 and ((field.image(trial) - trial) / push < -0.5).all()):
            break
        shore = trial
    return shore


def divide(catalogue: Catalogue, low: Equilibrium, high: Equilibrium) -> None:
    """Find an unstable point between two ordered equilibria, on the edge of the lower basin.

    Two points that straddle the edge are drawn together by bisection and then iterated. They slide
    along it to the equilibrium that attracts within it, and Newton's method finishes. On a
    large, sparse, random chain the motion along the edge can be chaotic, and then this fails.
    """
    field = catalogue.field
    below, above = field.reduce(low.q), field.reduce(high.q)
    span = np.abs(above - below).max()
    # By monotonicity, whatever gets below a point that falls also falls, and likewise above.
    bottom, floor, ceiling = below, _shore(field, below, span), _shore(field, above, -span)

    def relax(x: Floats) -> Floats:  # a whole step would cycle on a periodic chain
        return x + 0.8 * (field.image(x) - x)

    def lies_between() -> bool:
        others = (e for e in catalogue.found if not (e.stable or e is low or e is high))
        return any(ordered(low, other) and ordered(other, high) for other in others)

    def falls(x: Floats) -> bool:
        for _ in range(2000):
            x, before = relax(x), x
            if (x <= floor).all() or (x <= below).all():
                return True
            rests = (x >= before - min(1e-3 * gap, 1e-6 * (x - bottom).max())).all()
            if rests or (x >= ceiling).all() or (x >= above).all():
                break
        return False

    for attempt in range(200):
        if lies_between():
            return
        gap = span * max(1e-3 * 0.7**attempt, 1e-8)
        while np.abs(above - below).max() > gap:
            middle = (below + above) / 2
            below, above = (middle, above) if falls(middle) else (below, middle)
        middle = (below + above) / 2
        if field.size <= 600 or np.abs(relax(middle) - middle).max() < 0.25 * span:
            catalogue.add_near(middle)
        for _ in range(50):
            if np.abs(above - below).max() > 100 * gap:
                break
            below, above = relax(below), relax(above)

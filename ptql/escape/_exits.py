"""Choosing the ladders by which runs leave a deep well."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ptql._util.types import Integers
from ptql.escape import _walkers
from ptql.escape._network import Network, Source
from ptql.escape._scores import Region, Score
from ptql.escape._splitting import Ladder, Pilot, place_levels
from ptql.escape._walkers import Walkers

_TRIALS_A_LEVEL = 40
_NEGLIGIBLE = 1e-3  # of the rate by other ways to the same node


@dataclass(frozen=True)
class Way:
    """A score that may lead to a `node`. Scores that are near 1 at a saddle can be compared."""

    score: Score
    node: int


def add_ladders(
    network: Network,
    node: int,
    base: Ladder,
    settled: Walkers,
    ways: Sequence[Way],
    columns: Integers,
) -> None:
    """Add a source for each way that matters. `columns` has the node of each of `base.regions`."""
    scores, found = [way.score for way in ways], np.zeros(network.nodes)
    kept: list[tuple[Way, Pilot]] = []

    def pilot_of(ladder: Ladder, way: Way, negligible: float = 0.0) -> Pilot:
        goals = np.flatnonzero(columns == way.node).tolist()
        report, rng = network.effort.report, network.generator()
        return place_levels(ladder, settled, goals, negligible, report, rng)

    for number, way in enumerate(ways):
        ladder = replace(base, guide=way.score, ways=scores, way=number)
        pilot = pilot_of(ladder, way, _NEGLIGIBLE * found[way.node])
        if pilot.elsewhere and not any(other.node == way.node for other in ways[number + 1 :]):
            pilot = pilot if found[way.node] else pilot_of(replace(ladder, ways=()), way)
        if pilot.arrived and pilot.rate > _NEGLIGIBLE * found[way.node]:
            found[way.node] += pilot.rate
            kept.append((way, pilot))
        elif not pilot.elsewhere:
            network.unseen[node, way.node] += pilot.rate
    for number, (way, pilot) in enumerate(kept):
        ladder = replace(pilot.ladder, ways=[each.score for each, _ in kept], way=number)
        finer = min(max(1, (0.1 / network.rel_error) ** 2), 8)
        trials = max(ladder.trials, _TRIALS_A_LEVEL * len(ladder.levels)) * finer
        ladder = replace(ladder, trials=_walkers.affordable(settled, trials))

        def refine(ladder: Ladder, way: Way = way) -> Ladder:
            return replace(ladder, trials=_walkers.affordable(settled, 3 * ladder.trials))

        expected = [way.node] if len(kept) == 1 else []
        network.sources.append(Source(node, ladder, columns, refine, expected))


def others(cores: dict[int, Region], node: int) -> tuple[list[Region], list[int]]:
    """Return the regions of all the nodes but one, and those nodes."""
    nodes = [each for each in cores if each != node]
    return [cores[each] for each in nodes], nodes

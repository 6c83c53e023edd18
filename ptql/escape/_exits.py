"""Choosing how to measure the flows out of a start or a well: plain runs, or ladders."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ptql._util.types import Floats, Integers
from ptql.escape import _guides, _reach, _walkers
from ptql.escape._landscape import Landscape
from ptql.escape._network import Network, PlainRuns, Source
from ptql.escape._scores import Region, Score, along_line
from ptql.escape._settling import Settled, settle
from ptql.escape._splitting import CaughtError, Ladder, Pilot, place_levels
from ptql.escape._walkers import Runner, Walkers

MOST_WELLS = 12
_TRIALS_A_LEVEL = 40
_NEGLIGIBLE = 1e-3  # of the rate by other ways to the same node
_PATIENCE = 200  # times the longest stay in a well that is not deep
_CHEAP = 500_000  # steps, up to which more replicas of plain runs are made than are needed
_COMMON = 0.05  # the chance of a fall from which plain runs measure it
_WELL_SAMPLED = 100  # times that an outcome must come up for the trials to show what it does


@dataclass(frozen=True)
class Way:
    """A score that may lead to a `node`. Scores that are near 1 at a saddle can be compared."""

    score: Score
    node: int


class Exits:
    """Adds sources to a network. `wells` gives the landscape's number for some of the nodes.

    Runs stop in the `target`, which is the node `goal`, and in the `cores` of other nodes.
    """

    def __init__(
        self,
        network: Network,
        land: Landscape,
        wells: dict[int, int],
        target: Sequence[Region] = (),
        goal: int = -1,
    ) -> None:
        self.network, self.job, self.land, self.wells = network, network.job, land, wells
        self.target, self.goal, self.report = list(target), goal, network.effort.report
        self.cores = {node: land.core(well) for node, well in wells.items()}
        self._reader = Runner(self.job, (), None, self.report, 0)
        self._leaps: dict[int, Floats] = {}

    def stops(self, node: int) -> tuple[list[Region], list[int]]:
        """Return the regions that end a stay at a node, and the node of each."""
        others = [each for each in self.cores if each != node]
        regions = self.target + [self.cores[each] for each in others]
        return regions, [self.goal] * len(self.target) + others

    def settle(self, node: int, origin: Walkers, **limits: Any) -> Settled:
        """Return how runs from `origin` settle, short of leaving a node."""
        scores = [score for region in self.target for score in region]
        if node in self.wells:
            scores += [each.score for each in self.land.exits(self.wells[node])]
        network, regions = self.network, self.stops(node)[0]
        rng = network.generator()
        return settle(
            self.job, origin, regions, scores, network.rel_error, self.report, rng, **limits
        )

    def is_lost(self, walkers: Walkers) -> bool:
        """Return whether one of the first few can no longer reach the target."""
        places = zip(self._reader.tables(walkers[:4]), walkers["state"].tolist(), strict=False)
        return not all(_reach.can_reach(self.job, q, self.target, state) for q, state in places)

    def add_plain_runs(
        self, node: int, table: Floats, late: int = -1, falls: bool = True, **limits: int
    ) -> tuple[set[int], float]:
        """Return the nodes that runs come to, and a lower bound on the mean time that they take.

        Runs that outlast the `limits` of `PlainRuns` go to the node `late`. With `falls`, a well
        that few runs fall into gets a ladder: it can still take most of the time.
        """
        regions, nodes = self.stops(node)
        runs = PlainRuns(self.job, _walkers.new(table), regions, len(self.target), **limits)
        columns = np.array([*nodes, late, self.network.nodes])
        rows = runs.sample(self.network.generator(), self.report)
        expected, steps = [late] * (late >= 0), rows[:, -1]
        least = int(np.clip(_CHEAP / (steps.mean() + 100), 32, 128))
        self.network.sources.append(Source(node, runs, columns, expected=expected, least=least))
        reached = {*columns[:-1][rows[:, :-1].any(axis=0)].tolist(), *expected}
        for place, well in enumerate(nodes if falls and len(nodes) > 1 else []):
            is_rare = well in self.cores and rows[:, place].mean() < _COMMON
            if is_rare and _reach.can_reach(self.job, table, [regions[place]]):
                inward = [each.score for each in self.land.passes if each.goal == self.wells[well]]
                line = along_line(table, self.land.wells[self.wells[well]].q)
                way = Way(inward[0] if len(inward) == 1 else line, well)
                own = np.where(np.arange(len(nodes)) == place, well, -1)
                base = Ladder(self.job, runs.origin, 0, regions, way.score)
                self._add(node, base, runs.origin, [way], own)
                columns[place] = -1
                reached.add(well)
        return reached, max(steps.mean() - 2 * steps.std(ddof=1) / math.sqrt(len(steps)), 0)

    def add_ladders(self, node: int, well: Settled, by_level: bool = False) -> None:
        """Leave a deep well by its passes, and if `by_level`, also straight toward the target."""
        tables = self._reader.tables(well.walkers)
        middle = np.quantile(tables, 0.5, axis=0, method="lower")
        nodes = {self.wells[each]: each for each in self.cores}
        if node in self.wells:
            origin = _walkers.new(self.land.wells[self.wells[node]].q)
            passes = self.land.exits(self.wells[node])
            ways = [Way(each.score, nodes.get(each.goal, self.goal)) for each in passes]
        else:
            usable = self.job.model.mdp.available
            typical = np.abs(tables[:, usable] - middle[usable]).sum(axis=1).argmin()
            origin, by_level = well.walkers[typical : typical + 1], True
            ways = [Way(along_line(middle, self.land.wells[n].q), nodes[n]) for n in nodes]
        ways = [
            way
            for way in ways
            if way.node == self.goal
            or _reach.can_reach(self.job, tables[0], [self.cores[way.node]])
        ]
        if by_level and not (middle.size == 1 and any(way.node == self.goal for way in ways)):
            for region in self.target:
                # It counts the arrivals that have not come half of the way to a saddle.
                score = min(region, key=lambda each: float(each(middle)))
                if (here := float(score(middle))) < 0:
                    ways.append(Way(score.rescaled(here, -here), self.goal))
        if not ways:
            raise CaughtError
        regions, columns = self.stops(node)
        self.network.known[node, -1], self._leaps[node] = 1, self._leap_rates(well, ways)
        base = Ladder(
            self.job,
            origin,
            well.burn_in,
            regions,
            ways[0].score,
            int(_PATIENCE * well.stay),
            well.stale,
        )
        self._add(node, base, well.walkers, ways, np.array(columns))

    def _add(
        self, node: int, base: Ladder, settled: Walkers, ways: Sequence[Way], columns: Integers
    ) -> None:
        """Add a source for each way that matters."""
        network, scores = self.network, [way.score for way in ways]
        found, kept = np.zeros(network.nodes), []

        def pilot_of(way: Way, ladder: Ladder, negligible: float = 0.0) -> Pilot:
            goals = np.flatnonzero(columns == way.node).tolist()
            pilot = place_levels(
                ladder, settled, goals, negligible, self.report, network.generator()
            )
            trials = max(pilot.ladder.trials, _TRIALS_A_LEVEL * len(pilot.ladder.levels))
            return replace(pilot, ladder=pilot.ladder.with_trials(trials * network.replica_scale))

        for number, way in enumerate(ways):
            ladder = replace(base, guide=way.score, ways=scores, way=number)
            pilot = pilot_of(way, ladder, _NEGLIGIBLE * found[way.node])
            is_last = not any(other.node == way.node for other in ways[number + 1 :])
            if pilot.elsewhere and is_last and not found[way.node]:
                pilot = pilot_of(way, replace(ladder, ways=()))
            if pilot.arrived and pilot.rate > _NEGLIGIBLE * found[way.node]:
                found[way.node] += pilot.rate
                kept.append((way, pilot.ladder))
            elif not pilot.elsewhere:
                network.unseen[node, way.node] += pilot.rate
        for number, (way, ladder) in enumerate(kept):
            ladder = replace(ladder, ways=[each.score for each, _ in kept], way=number)
            ladder = _guides.improved(ladder, network, partial(pilot_of, way))
            expected = [way.node] * (sum(other.node == way.node for other, _ in kept) == 1)
            timed = np.append(columns, network.nodes if base.settling else -1)
            network.sources.append(
                Source(node, ladder, timed, _more_trials, expected, per_step=base.settling > 0)
            )

    def _leap_rates(self, well: Settled, ways: Sequence[Way]) -> Floats:
        """Bound how often each outcome comes up whose reward is far beyond the common ones."""
        mdp, visits = self.job.model.mdp, self._reader.visits(well.walkers).sum(axis=0)
        shares = (visits + 1) * _reach.visited_states(self.job)[:, None] / visits.sum()
        rates = np.repeat(shares.ravel(), np.diff(mdp.offsets)) * mdp.probability
        common = mdp.reward[rates > min(3 / visits.sum(), rates.max() / 2)]
        sides = {np.sign(way.score.own.sum() + way.score.best.sum()) for way in ways}
        far: Any = [side * mdp.reward > (side * common).max() + np.ptp(common) for side in sides]
        return np.asarray(rates[np.any(far, axis=0)])

    def doubt(self, answer: Callable[[Floats], Floats]) -> str:
        """Say if something that the trials never saw could change the answer."""
        flows = self.network.flows()
        found, possible = answer(flows), answer(flows + self.network.unseen)
        if not np.allclose(found, possible, self.network.rel_error / 4, 0, equal_nan=True):
            return "no trial got through a passage that is not known to be impossible"
        for node, rates in self._leaps.items():
            unsampled = rates[rates * self.network.effort.updates < _WELL_SAMPLED].sum()
            if unsampled > self.network.rel_error * flows[node, :-1].sum():
                return "an outcome with an extreme reward is too rare for the trials to sample"
        return ""


def _more_trials(ladder: Ladder) -> Ladder:
    return ladder.with_trials(3 * ladder.trials)

"""The mean time to a target: by plain runs where they suffice, and else by splitting."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from ptql._learning.runs.job import MOST_STEPS, Job
from ptql._learning.runs.parallel import keeping
from ptql._model.model import Model
from ptql._util import checks
from ptql._util.results import Result, Tidy
from ptql._util.types import Floats, Seed
from ptql.escape import _exits, _reach, _targets, _walkers
from ptql.escape._effort import Effort
from ptql.escape._exits import Way
from ptql.escape._landscape import landscape
from ptql.escape._network import Network, PlainRuns, Source
from ptql.escape._scores import Region, Score, along_line, holds
from ptql.escape._settling import Settled, settle
from ptql.escape._splitting import CaughtError, Ladder
from ptql.escape._targets import Target
from ptql.escape._walkers import Runner, StoppedError, Walkers
from ptql.meanfield import Equilibrium
from ptql.schedules import Constant

if TYPE_CHECKING:
    from concurrent.futures import Executor

_MOST_WELLS = 12  # beyond them, trials that are caught on the way end the attempt
_COMMON = 0.05  # the chance of a fall from which plain runs measure it
_START, _TARGET, _UNKNOWN, _FIRST_WELL = range(4)  # nodes; the third is a well that theory missed


@dataclass(frozen=True, eq=False, repr=False)
class MeanTime(Result):
    """The mean number of updates until Q is first in the target.

    Attributes
    ----------
    steps : float
        Infinite if a run may never arrive, and NaN if it cannot be told.
    interval : tuple of float
        At 95%. If `steps` cannot be told, it reaches infinity.
    rel_error : float
        The standard error, as a share of `steps`.
    method : {"plain", "splitting", "bounds"}
        The last means that no simulation was needed.
    reason : str
        Why `steps` is infinite, unknown or less precise than was asked for; else empty.
    step_size : float
    updates : int
        The number that were simulated.
    seed : int
    """

    steps: float
    interval: tuple[float, float]
    rel_error: float
    method: str
    reason: str
    step_size: float
    updates: int
    seed: int

    @property
    def reliable(self) -> bool:
        """Whether there is an estimate, with an interval that can be trusted."""
        return not math.isnan(self.steps)

    def _tidy(self) -> Tidy:
        (low, high), steps = self.interval, self.steps
        values = {"steps": steps, "low": low, "high": high, "rel_error": self.rel_error}
        return Tidy({"step_size": [self.step_size]}, {**values, "method": self.method})

    def __repr__(self) -> str:
        low, high = self.interval
        if not self.reliable:
            return (
                f"MeanTime(cannot tell{f', but over {low:.3g} steps' * (low > 0)}: {self.reason})"
            )
        if math.isinf(self.steps):
            return f"MeanTime(infinite: {self.reason})"
        return (
            f"MeanTime({self.steps:.3g} steps, 95% in [{low:.3g}, {high:.3g}], by {self.method}"
            f"{' runs' * (self.method == 'plain')}{f'; {self.reason}' * bool(self.reason)})"
        )


def mean_time(
    model: Model,
    start: ArrayLike | Equilibrium | str,
    until: Target | None = None,
    *,
    step_size: float | Constant,
    rel_error: float = 0.1,
    seed: Seed = None,
    restart: int | str | None = None,
    time_limit: float | None = 60.0,
    progress: bool | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
) -> MeanTime:
    """Return the mean number of updates until Q is first in a target, under a constant step.

    Short times come from plain runs. Long ones come from forward flux splitting, whose cost grows
    only with the logarithm of the time. Stays at other equilibria on the way are counted.

    Parameters
    ----------
    model : Model
    start : float, array_like of shape (S, A), Equilibrium, Run, "low" or "high"
    until : Above, Below or Equilibrium, optional
        A stable equilibrium is reached halfway from the saddle to it. By default, any stable
        equilibrium but the one that `start` leads to.
    step_size : float
    rel_error : float
        The standard error to work for, as a share of the answer. The interval is about twice that
        to either side.
    seed, progress, workers, executor : optional
        As in `ptql.learn_many`. They change no bit of a result that was ready in time.
    restart : int, None or "auto"
        As in `ptql.learn`, but by default there are none.
    time_limit : float or None
        Seconds after which it returns what it can tell by then.

    Raises
    ------
    Interrupted
        On Ctrl-C, with what it can tell by then as its ``.result``.

    Examples
    --------
    >>> import ptql
    >>> mdp = ptql.MDP.from_outcomes([0, 0], [0, 0], [0, 0], [0.8, 0.2], [1, 6], 0.8)
    >>> model = ptql.Model(mdp, ptql.Logistic(10, 1, 6))
    >>> low, high = mean_time(model, 2.17, ptql.escape.Above(8), step_size=0.046, seed=0).interval
    >>> low < 7.22e11 < high < 2 * low
    True
    """
    rate = _walkers.constant_rate(step_size, "mean_time")
    job, table = _walkers.prepare(model, start, rate, restart, seed)
    rel_error = checks.real("rel_error", rel_error, 1e-4, 1)
    effort = Effort(time_limit, progress, workers, executor)
    journey = _Journey(job, table, until, rel_error, effort)
    with keeping(lambda: journey.result("Ctrl-C stopped the work")), effort:
        try:
            return journey.result(journey.work())
        except StoppedError:
            return journey.result(effort.lateness)
        except _LostError:
            journey.exact = math.inf
            return journey.result("a run can come to where the target is out of reach")
        except CaughtError:
            return journey.result("on the way, runs come to rest at no known equilibrium")


class _LostError(Exception):
    """With some chance a run never arrives."""


class _Journey:
    """From the start, through any deep wells, to the target."""

    def __init__(
        self, job: Job, table: Floats, until: Target | None, rel_error: float, effort: Effort
    ) -> None:
        self.job, self.table, self.until, self.effort = job, table, until, effort
        self.network = Network(job, effort, _FIRST_WELL, rel_error)
        self.rel_error, self.rate = rel_error, job.schedule(1)
        self.target: list[Region] = []
        self.cores: dict[int, Region] = {}  # of the wells that are deep, or that runs never leave
        self.wells: dict[int, Settled] = {}
        self.dead_ends: set[int] = set()
        self.exact: float | None = None
        self.at_least = 0.0

    def work(self) -> str:
        """Return what there is to say about the answer."""
        self.target = _targets.regions(self.job.model, self.table, self.until)
        if any(holds(region, self.table) for region in self.target):
            self.exact = 0.0
            return ""
        if not self._can_arrive(self.table):
            self.exact = math.inf
            return (
                "Q can never reach the target" if self.target else "no other equilibrium is stable"
            )
        self._find_deep_wells()
        self._leave_start()
        done = {_START, _TARGET, *self.dead_ends}
        while waiting := sorted(self._nodes_in_reach() - done):
            self._leave_well(waiting[0])
            done.add(waiting[0])
        self.network.solve(self._steps)
        if self.network.depends_on_unseen(self._steps):
            self.network.estimate = None
            return "no trial got through, though the target is not known to be out of reach"
        if math.isinf(self._steps(self.network.flows())[0]):
            raise _LostError
        return ""

    def _can_arrive(self, table: Floats, state: int = -1) -> bool:
        low, high = _reach.bounds(self.job.model, self.job.restart, table, self.rate, state)
        return _reach.any_open(low, high, self.target)

    def _settle(self, origin: Walkers, stops: list[Region], ways: Sequence[Score]) -> Settled:
        scores = [*ways, *(score for region in self.target for score in region)]
        report, rng = self.effort.report, self.network.generator()
        return settle(self.job, origin, self.target + stops, scores, self.rel_error, report, rng)

    def _tables(self, walkers: Walkers) -> Floats:
        return Runner(self.job, (), None, self.effort.report, 0).tables(walkers)

    def _is_lost(self, walkers: Walkers) -> bool:
        """Return whether one of the first few can no longer arrive."""
        places = zip(self._tables(walkers[:4]), walkers["state"].tolist(), strict=False)
        return not all(self._can_arrive(*place) for place in places)

    def _find_deep_wells(self) -> None:
        land = self.land = landscape(self.job.model)
        outside = [
            number
            for number, well in enumerate(land.wells)
            if not any(holds(region, well.q) for region in self.target)
        ]
        if len(outside) > _MOST_WELLS:
            outside = [number for number in outside if holds(land.core(number), self.table)]
        self.numbers = dict(enumerate(outside, _FIRST_WELL))
        self.network = Network(self.job, self.effort, _FIRST_WELL + len(outside), self.rel_error)
        cores = {node: land.core(number) for node, number in self.numbers.items()}
        if len(land.wells) == 1:  # it has no bounds, and only its own runs show where they settle
            return
        for node, number in self.numbers.items():
            q, ways = land.wells[number].q, [each.score for each in land.exits(number)]
            if not self._can_arrive(q):
                self.dead_ends.add(node)
            elif (found := self._settle(_walkers.new(q), _exits.others(cores, node)[0], ways)).deep:
                self.wells[node] = found
        self.cores = {node: cores[node] for node in sorted({*self.wells, *self.dead_ends})}

    def _leave_start(self) -> None:
        origin, count = _walkers.new(self.table), len(self.target)
        regions, nodes = [*self.target, *self.cores.values()], [_TARGET] * count + [*self.cores]
        home = next((node for node, core in self.cores.items() if holds(core, self.table)), None)
        last_step, expected = MOST_STEPS, []
        if home in self.wells:
            patience = self.wells[home].steps
        else:
            found = self._settle(origin, regions[count:] if home is None else [], [])
            if self._is_lost(found.walkers):
                raise _LostError
            patience = 0 if home is None else found.steps
            if found.deep and home is None:
                self.wells[_UNKNOWN], last_step, expected = found, found.steps, [_UNKNOWN]
        runs = PlainRuns(self.job, origin, regions, count, patience, last_step)
        columns = np.array([*nodes, _UNKNOWN, self.network.nodes])
        rows = np.vstack([runs.sample(self.network.generator(), self.effort.report) for _ in "12"])
        steps, chances = rows[:, -1], rows[:, :-1].mean(axis=0)
        self.at_least = max(steps.mean() - 3 * steps.std(ddof=1) / math.sqrt(len(steps)), 0)
        self.network.sources.append(Source(_START, runs, columns, expected=expected))
        self.first_nodes = {*columns[:-1][chances > 0].tolist(), *expected}
        for place, node in enumerate(self.cores, count):
            if home is None and chances[place] < _COMMON:
                self._measure_fall(runs, node, place)

    def _measure_fall(self, runs: PlainRuns, node: int, place: int) -> None:
        """A well that few runs fall into can still take most of the mean time."""
        low, high = _reach.bounds(self.job.model, self.job.restart, self.table, self.rate)
        if _reach.any_open(low, high, [self.cores[node]]):
            number, plain = self.numbers[node], self.network.sources[0]
            inward = [each.score for each in self.land.passes if each.goal == number]
            guide = (
                inward[0] if len(inward) == 1 else along_line(self.table, self.land.wells[number].q)
            )
            columns = np.where(np.arange(len(runs.regions)) == place, node, -1)
            base = Ladder(self.job, runs.origin, 0, runs.regions, guide)
            _exits.add_ladders(self.network, _START, base, runs.origin, [Way(guide, node)], columns)
            plain.columns[place] = -1
            self.first_nodes.add(node)

    def _nodes_in_reach(self) -> set[int]:
        """Return the nodes that runs from the start, or from a well in reach, may come to."""
        wells = self.first_nodes - {_TARGET, *self.dead_ends}
        return self.first_nodes | (self.cores.keys() if wells else set())

    def _leave_well(self, node: int) -> None:
        if node not in self.wells:
            raise CaughtError
        well, (stops, nodes) = self.wells[node], _exits.others(self.cores, node)
        middle, ways = self._tables(well.walkers).mean(axis=0), []
        origin = well.walkers[:1] if node == _UNKNOWN else None
        goals = {number: each for each, number in self.numbers.items() if each in self.cores}
        if origin is None:
            origin = _walkers.new(self.land.wells[self.numbers[node]].q)
            bounds = _reach.bounds(self.job.model, self.job.restart, middle, self.rate)
            for each in self.land.exits(self.numbers[node]):
                if each.goal not in goals or _reach.any_open(
                    *bounds, [self.cores[goals[each.goal]]]
                ):
                    ways.append(Way(each.score, goals.get(each.goal, _TARGET)))
        else:
            ways = [Way(along_line(middle, self.land.wells[n].q), goals[n]) for n in goals]
        is_level = not (self.until is None or isinstance(self.until, Equilibrium))
        by_saddle = any(way.node == _TARGET for way in ways)
        if node == _UNKNOWN or (is_level and not (by_saddle and self.table.size == 1)):
            for region in self.target:
                # It counts the arrivals that have not come half of the way to a saddle.
                score = min(region, key=lambda each: float(each(middle)))
                if (here := float(score(middle))) < 0:
                    ways.append(Way(score.rescaled(here, -here), _TARGET))
        if not ways:
            raise CaughtError
        self.network.known[node, -1] = 1
        base = Ladder(self.job, origin, well.steps, self.target + stops, ways[0].score)
        columns = np.array([_TARGET] * len(self.target) + nodes)
        _exits.add_ladders(self.network, node, base, well.walkers, ways, columns)

    def _steps(self, flows: Floats) -> Floats:
        """Take the wells out of the chain one by one, which needs no subtraction."""
        flows = flows.copy()
        for node in range(len(flows) - 1, _TARGET, -1):
            flows[node, node], entering = 0, flows[:, node].copy()
            flows[:, node], leaving = 0, flows[node, :-1].sum()
            if leaving:
                flows[entering > 0] += np.outer(entering[entering > 0], flows[node] / leaving)
            else:
                flows[entering > 0, -1] += math.inf if node in self.dead_ends else math.nan
            flows[node] = 0
        with np.errstate(all="ignore"):
            return np.array([flows[_START, -1] / flows[_START, _TARGET]])

    def result(self, reason: str) -> MeanTime:
        estimate, sources = self.network.estimate, self.network.sources
        split = any(isinstance(source.sampler, Ladder) for source in sources)
        method = "splitting" if split else "plain" if self.effort.updates else "bounds"
        steps, error, interval = math.nan, math.nan, (float(self.at_least), math.inf)
        if self.exact is not None:
            steps, error, interval = self.exact, 0.0, (self.exact, self.exact)
        elif estimate is not None and estimate.agreed and not math.isnan(estimate.values[0]):
            steps, error = float(estimate.values[0]), float(estimate.errors[0])
            interval = tuple(estimate.intervals[0].tolist())
        elif estimate is not None and not estimate.agreed:
            reason += f" while the replicas disagreed, at around {estimate.values[0]:.0e} steps"
        updates, seed = self.effort.updates, self.job.seed
        return MeanTime(steps, interval, error, method, reason, self.rate, updates, seed)

"""The mean time to a target: by plain runs where they suffice, and else by splitting."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from ptql._learning.runs.job import Job
from ptql._learning.runs.parallel import keeping
from ptql._model.model import Model
from ptql._util import checks
from ptql._util.results import Result, Tidy
from ptql._util.types import Floats, Seed
from ptql.escape import _reach, _targets, _walkers
from ptql.escape._effort import INTERRUPTED, Effort
from ptql.escape._exits import MOST_WELLS, Exits
from ptql.escape._landscape import landscape
from ptql.escape._network import Network
from ptql.escape._scores import Region, holds
from ptql.escape._settling import Settled
from ptql.escape._splitting import CaughtError, Ladder, UnsettledError
from ptql.escape._targets import Target
from ptql.escape._walkers import StoppedError
from ptql.meanfield import Equilibrium
from ptql.schedules import Constant

if TYPE_CHECKING:
    from concurrent.futures import Executor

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
        if self.steps in (0, math.inf):
            return f"MeanTime({'infinite' if self.steps else 0}: {self.reason})"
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
    >>> found = mean_time(model, 2.17, ptql.escape.Above(8), step_size=0.035, seed=0)
    >>> print(f"{found.steps:.0e} steps, by {found.method}")
    1e+15 steps, by splitting
    """
    rate = _walkers.constant_rate(step_size, "mean_time")
    job, table = _walkers.prepare(model, start, rate, restart, seed)
    rel_error = checks.real("rel_error", rel_error, 1e-4, 1)
    effort = Effort(time_limit, progress, workers, executor)
    journey = _Journey(job, table, until, rel_error, effort)
    with keeping(lambda: journey.result(INTERRUPTED)), effort:
        try:
            return journey.result(journey.work())
        except StoppedError:
            return journey.result(effort.lateness + journey.delay)
        except _LostError:
            journey.exact = math.inf
            return journey.result("a run can come to where the target is out of reach")
        except CaughtError as error:
            return journey.result(str(error))


class _LostError(Exception):
    """With some chance a run never arrives."""


class _Journey:
    """From the start, through any deep wells, to the target."""

    def __init__(
        self, job: Job, table: Floats, until: Target | None, rel_error: float, effort: Effort
    ) -> None:
        self.job, self.table, self.until, self.effort = job, table, until, effort
        self.network = Network(job, effort, _FIRST_WELL, rel_error)
        self.deep: dict[int, Settled] = {}
        self.dead_ends: set[int] = set()  # the wells from which the target is out of reach
        self.exact: float | None = None
        self.delay = ""
        self.at_least = self.least_settling = 0.0

    def work(self) -> str:
        """Return what there is to say about the answer."""
        target = _targets.regions(self.job.model, self.table, self.until, self.effort.deadline)
        if any(holds(region, self.table) for region in target):
            self.exact = 0.0
            return "the start is in the target"
        if not _reach.can_reach(self.job, self.table, target):
            self.exact = math.inf
            return "Q can never reach the target" if target else "no other equilibrium is stable"
        while True:
            try:
                return self._measure(target)
            except UnsettledError as error:
                self.deep, self.least_settling = {}, max(self.least_settling, error.args[0])
                self.delay = " (entries that are seldom updated take long to settle)"

    def _measure(self, target: list[Region]) -> str:
        exits = self._survey(target)
        if self._leave_start(exits) - {_TARGET, *self.dead_ends}:
            by_level = not (self.until is None or isinstance(self.until, Equilibrium))
            for node, well in self.deep.items():
                exits.add_ladders(node, well, by_level)
        doubt = self.network.solve(self._steps, exits.doubt)
        if math.isinf(steps := self._steps(self.network.flows())[0]):
            raise _LostError
        return doubt or "no trial got through" * math.isnan(steps)

    def _survey(self, target: list[Region]) -> Exits:
        """Find the wells outside the target that hold a run for long. Runs pass the rest by."""
        land = landscape(self.job.model, self.effort.deadline)
        outside = [
            number
            for number, well in enumerate(land.wells)
            if not any(holds(region, well.q) for region in target)
        ]
        if len(land.wells) == 1:  # it has no bounds, and only runs show where they settle
            outside = []
        elif len(outside) > MOST_WELLS:  # trials that the others catch end the attempt
            outside = [number for number in outside if holds(land.core(number), self.table)]
        nodes = _FIRST_WELL + len(outside)
        self.network = Network(self.job, self.effort, nodes, self.network.rel_error)
        exits = Exits(self.network, land, dict(enumerate(outside, _FIRST_WELL)), target, _TARGET)
        tables = {node: land.wells[number].q for node, number in exits.wells.items()}
        self.dead_ends = {n for n, q in tables.items() if not _reach.can_reach(self.job, q, target)}
        waiting = sorted(tables.keys() - self.dead_ends)
        limits = {"cheap_stay": 0} if len(waiting) > 1 else {}
        while waiting:
            origin, least = _walkers.new(tables[node := waiting.pop()]), self.least_settling
            self.deep[node] = found = exits.settle(node, origin, least_steps=least, **limits)
            if not found.deep:  # a score may be blind to it, so runs must have time to visit it
                del self.deep[node]
                self.least_settling = least = max(least, 3 * found.stay)
                waiting += [
                    n for n, each in self.deep.items() if each.steps < least and n not in waiting
                ]
        exits.cores = {node: exits.cores[node] for node in sorted({*self.deep, *self.dead_ends})}
        return exits

    def _leave_start(self, exits: Exits) -> set[int]:
        """Return the nodes that runs from the start come to first."""
        home = next((node for node, core in exits.cores.items() if holds(core, self.table)), _START)
        if (found := self.deep.get(home)) is None:
            found = exits.settle(home, _walkers.new(self.table), least_steps=self.least_settling)
            if exits.is_lost(found.walkers):
                raise _LostError
        if home != _START:  # it may still arrive before it has settled
            runs = exits.add_plain_runs(_START, self.table, falls=False, patience=found.steps)
        elif found.deep:
            self.deep[_UNKNOWN] = found
            runs = exits.add_plain_runs(_START, self.table, _UNKNOWN, last_step=found.steps)
        else:
            runs = exits.add_plain_runs(_START, self.table)
        reached, self.at_least = runs
        return reached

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
        time, arriving = flows[_START, -1], flows[_START, _TARGET]
        return np.array([time if math.isinf(time) else time / (arriving or math.nan)])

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
        rate, updates = self.job.schedule(1), self.effort.updates
        return MeanTime(steps, interval, error, method, reason, rate, updates, self.job.seed)

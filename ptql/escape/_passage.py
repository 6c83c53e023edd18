"""Plain runs that stop at a target."""

from __future__ import annotations

import time
import warnings
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from ptql._kernels.escape import trials
from ptql._learning.runs.job import MOST_STEPS, Job
from ptql._learning.runs.parallel import Collector, keeping
from ptql._model.model import Model
from ptql._util import checks
from ptql._util.results import Result, Tidy
from ptql._util.types import Booleans, Floats, Integers, Seed
from ptql.escape import _targets, _walkers
from ptql.escape._effort import Effort
from ptql.escape._scores import Region
from ptql.escape._targets import Target
from ptql.escape._walkers import GOING, Report, Runner, StoppedError, Walkers
from ptql.meanfield import Equilibrium
from ptql.schedules import Schedule

if TYPE_CHECKING:
    from concurrent.futures import Executor


@dataclass(frozen=True, eq=False, repr=False)
class Passages(Result):
    """When each run first came to the target.

    Attributes
    ----------
    steps : ndarray of int, shape (runs,)
        The updates that each run made. For one that has not arrived it is only a lower bound.
    arrived : ndarray of bool, shape (runs,)
        False for a censored run: `max_steps`, the time limit or Ctrl-C stopped it first.
    q : ndarray of shape (runs, S, A)
        The tables at which they stopped.
    finished : bool
        Whether every run arrived or made `max_steps` updates.
    seed : int
    """

    steps: Integers
    arrived: Booleans
    q: Floats
    finished: bool
    seed: int

    @property
    def censored(self) -> int:
        """The number of runs that have not arrived."""
        return int(np.count_nonzero(~self.arrived))

    def mean(self) -> float:
        """Return the mean of `steps`, which is refused if a run is censored."""
        if self.censored:
            raise ValueError(
                f"{self.censored:,} of {len(self.steps):,} runs have not arrived, so the mean "
                f"is only known to exceed {self.steps.mean():.4g}; raise max_steps, or use "
                "escape.mean_time"
            )
        return float(self.steps.mean())

    def survival(self, steps: ArrayLike) -> Floats:
        """Return the Kaplan–Meier chance of not having arrived by `steps`; NaN where unknown."""
        return self._survival(steps)[0]

    def _survival(self, steps: ArrayLike) -> tuple[Floats, Floats, Floats]:
        """Return the curve, and the ends of its 95% band."""
        from scipy import stats

        steps = checks.finite("steps", steps)
        curve = stats.ecdf(stats.CensoredData.right_censored(self.steps, ~self.arrived)).sf
        with warnings.catch_warnings(action="ignore"):  # there is no band where it is 0 or 1
            band: Any = curve.confidence_interval(method="log-log")
        chances, low, high = (each.evaluate(steps) for each in (curve, band.low, band.high))
        return np.where((steps > self.steps.max()) & (chances > 0), np.nan, chances), low, high

    def _tidy(self) -> Tidy:
        return Tidy({"run": range(len(self.steps))}, {"steps": self.steps, "arrived": self.arrived})

    def __repr__(self) -> str:
        runs, mean = len(self.steps), self.steps.mean()
        if not self.censored:
            return f"Passages({runs:,} runs, all arrived, mean steps {mean:.4g})"
        return (
            f"Passages({runs:,} runs, {self.censored:,} censored, mean steps over {mean:.4g}"
            f"{'' if self.finished else '; stopped early'})"
        )


def first_passage(
    model: Model,
    start: ArrayLike | Equilibrium | str,
    until: Target | None,
    *,
    runs: int,
    step_size: Schedule | float,
    max_steps: int,
    seed: Seed = None,
    restart: int | str | None = None,
    time_limit: float | None = None,
    progress: bool | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
    device: str = "cpu",
) -> Passages:
    """Make runs that stop as soon as Q is in a target, which is checked after every update.

    Up to there, run i is run i of `ptql.learn_many` with the same seed and `restart`.

    Parameters
    ----------
    model : Model
    start : float, array_like of shape (S, A), Equilibrium, Run, "low" or "high"
    until : Above, Below, Equilibrium or None
        A stable equilibrium is reached halfway from the saddle to it. None stands for every stable
        equilibrium but the one that `start` leads to.
    runs : int
    step_size : float or schedule
    max_steps : int
        After this many updates a run is censored.
    seed, progress, workers, executor, device : optional
        As in `ptql.learn_many`.
    restart : int, None or "auto"
        As in `ptql.learn`, but by default there are none.
    time_limit : float, optional
        Seconds after which every run that is left is censored where it stands.

    Raises
    ------
    Interrupted
        On Ctrl-C, with the runs so far as its ``.result``.

    Examples
    --------
    >>> import ptql
    >>> model = ptql.Model(ptql.MDP([[[1]]], [1], 0.5))
    >>> first_passage(model, 0, ptql.escape.Above(1), runs=2, step_size=0.1, max_steps=100).steps
    array([14, 14])
    """
    job, table = _walkers.prepare(model, start, step_size, restart, seed)
    runs = checks.integer("runs", runs, 1, 2**40)
    max_steps = checks.integer("max_steps", max_steps, 0, MOST_STEPS)
    effort = Effort(time_limit, progress, workers, executor, device)
    effort.workers.check(job)
    walkers = _walkers.new(table, runs)
    regions = _targets.regions(job.model, table, until, effort.deadline)

    def result() -> Passages:
        q, status = trials.read_tables(walkers, *table.shape)[0], walkers["status"]
        steps, finished = walkers["step"].copy(), bool((status != GOING).all())
        return Passages(steps, status >= 0, q, finished, job.seed)._labelled(job.model.mdp)

    pieces = (
        (
            _Runs(job, regions, max_steps, effort.deadline, first, walkers[first:][:count], device),
            None,
        )
        for first, count in effort.workers.split(job, runs, max_steps, reducing=False)
    )
    with keeping(result), effort:
        effort.workers.work(pieces, effort)
    return result()


@dataclass(frozen=True)
class _Runs:
    """A block of runs, as a piece of work."""

    job: Job
    regions: list[Region]
    max_steps: int
    deadline: float
    first: int
    walkers: Walkers
    device: str

    def perform(self, report: Report) -> Walkers:
        def in_time(updates: int) -> bool:
            return report(updates) and time.time() < self.deadline

        if time.time() < self.deadline:
            runner = Runner(
                self.job, self.regions, None, in_time, self.job.seed, self.first, self.device
            )
            with suppress(StoppedError):
                runner.tables(runner.run(self.walkers, last_step=self.max_steps))
        return self.walkers

    def detached(self) -> _Runs:
        return replace(self, walkers=self.walkers.copy())

    def keep(self, outcome: Walkers, collect: Collector | None) -> _Runs | None:
        if outcome is not self.walkers:
            self.walkers[:] = outcome
        going = (outcome["status"] == GOING).any() and time.time() < self.deadline
        return self if going else None

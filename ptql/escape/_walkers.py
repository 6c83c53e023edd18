"""Walkers, which are runs that can be stopped and cloned, and the call that moves them on."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ptql import schedules
from ptql._kernels.escape import trials
from ptql._kernels.escape.trials import FELL, GOING, LATE, ROSE
from ptql._kernels.mdp import alias_tables
from ptql._learning.runs import divergence, state
from ptql._learning.runs.job import MOST_STEPS, Job, restart_period, runnable
from ptql._learning.starts import LARGEST, start_for
from ptql._model.model import Model
from ptql._util import checks, seeds
from ptql._util.types import Booleans, Floats, Integers, Seed
from ptql.escape import _gpu, _reach
from ptql.escape._scores import Region, Score
from ptql.meanfield import _inputs

__all__ = ["FELL", "GOING", "LATE", "ROSE"]

Walkers: TypeAlias = NDArray[Any]
"""Records with a `step`, a `status`, a `score` and its `peak`. A status from 0 on is a region."""

Report: TypeAlias = Callable[[int], bool]
"""Takes a count of new updates, and says whether to go on."""

MOST_FLOORS = 6
_MULTIPLES = float(trials.THINNING) ** np.arange(MOST_FLOORS)
_MOST_BYTES = 2**27  # of one generation of clones


class StoppedError(Exception):
    """The time ran out, or the work was called off."""


def job_for(model: Model, step_size: object, restart: int | str | None, seed: Seed) -> Job:
    """Check the arguments that all the functions share."""
    model = runnable(checks.instance("model", model, Model))
    schedule = schedules.as_schedule(step_size)
    period = restart_period(restart, model.mdp, schedule)
    return Job(model, schedule, period, seeds.resolve(seed), None)


def prepare(
    model: Model, start: Any, step_size: object, restart: int | str | None, seed: Seed
) -> tuple[Job, Floats]:
    """Return the job, and the first table."""
    model = (job := job_for(model, step_size, restart, seed)).model
    if isinstance(start, str):
        checks.choice("start, unless a table or an Equilibrium,", start, ("low", "high"))
    else:
        start = _inputs.table(model, "start", start)
        checks.every(
            "start", start, (start == -math.inf) | (abs(start) <= LARGEST), "within ±1e150"
        )
    table = start_for(model, start, 1).full_tables(model.mdp.available)[0]
    if not model.learner.on_policy and math.isfinite(model.valuation.domain[0]):
        low, high = (side[model.mdp.available] for side in _reach.bounds(job, table))
        extremes = np.array([[low.min(), high.max()]])
        state.check_domain(model, state.RunState(0, {"extremes": extremes}))
    return job, table


def constant_rate(step_size: object, user: str) -> float:
    """Return the step size, which must not fall."""
    schedule = schedules.as_schedule(step_size)
    if not isinstance(schedule, schedules.Constant):
        raise ValueError(
            f"{user} needs a constant step_size, got {step_size!r}: under falling steps a run may "
            "never leave, so ask for escape.chance"
        )
    return schedule._numbers(user)[0]


def new(table: Floats, count: int = 1) -> Walkers:
    """Return walkers at this table, before their first step."""
    one = trials.new_walkers(np.ascontiguousarray(table[None]))
    checks.fits(2 * count * one.itemsize, f"{count:,} runs of {table.size:,} pairs", "use fewer")
    return one.repeat(count)


def clones(walkers: Walkers, parents: Integers) -> Walkers:
    """Return copies of these walkers, ready to go on."""
    children = walkers.take(parents)
    children["status"] = GOING
    return children


def multiplicities(walkers: Walkers) -> Floats:
    """Return how many trials each stands for, after the floors that it has survived."""
    return np.asarray(_MULTIPLES[walkers["passed"]])


def affordable(walkers: Walkers, count: float) -> int:
    """Return `count`, or as many such walkers as are kept at a time."""
    return math.ceil(min(count, max(32, _MOST_BYTES // walkers.itemsize)))


def resample(weights: Floats, count: int, rng: np.random.Generator) -> Integers:
    """Return the parents of `count` children, each as often as its weight says, give or take 1."""
    edges = weights.cumsum()
    spots = (np.arange(count) + rng.random()) * (edges[-1] / count)
    return np.asarray(edges[:-1].searchsorted(spots, "right"))


def generator(job: Job, *key: int) -> np.random.Generator:
    """Return the random numbers that belong to one piece of a job's work."""
    return np.random.default_rng(np.random.SeedSequence(job.seed, spawn_key=key))


def inside(job: Job, regions: Sequence[Region], walkers: Walkers, report: Report) -> Booleans:
    """Return which walkers are in one of the regions."""
    copies = clones(walkers, np.arange(len(walkers)))
    return np.asarray(Runner(job, regions, None, report, 0).run(copies, duration=0)["status"] >= 0)


class Runner:
    """Runs walkers until they stop. Each call takes fresh streams, from `first_stream` on."""

    def __init__(
        self,
        job: Job,
        regions: Sequence[Region],
        guide: Score | None,
        report: Report,
        seed: int | np.random.Generator,
        first_stream: int = 0,
        device: str = "cpu",
    ) -> None:
        self.job, self._report, self.stream = job, report, first_stream
        self._seed, model = seeds.halves(seeds.resolve(seed)), job.model
        self.shape = model.mdp.available.shape
        if guide is None and not regions:
            guide = Score.linear(np.zeros(self.shape))
        groups = [*([(guide,)] if guide else []), *regions]
        scores = [score for group in groups for score in group]
        if len(scores) > trials.MOST_SCORES:
            raise checks.TooLargeError(
                f"these equilibria have {len(scores)} passes to watch, and the most is "
                f"{trials.MOST_SCORES}; give until as an Above or a Below"
            )
        weights = np.empty((len(scores), *self.shape, 2))
        lone = model.mdp.available.sum(axis=1, keepdims=True) == 1  # such an entry is the best
        for each, score in zip(weights, scores, strict=True):
            each[..., 0] = score.own + lone * score.best[:, None]
            each[..., 1] = ~lone * score.best[:, None]
        bounds: dict[str, Any] = {
            "weights": weights.reshape(len(scores), -1, 2),
            "levels": np.array([score.level for score in scores], float),
            "ends_region": np.array([i == len(g) - 1 for g in groups for i in range(len(g))], "u1"),
        }
        self._trials: trials.Trials | _gpu.Trials
        if device == "cuda":  # with no regions the guide is a dummy, and bounds nothing
            self._trials = _gpu.Trials(job, **(bounds if regions else {}))
            return
        self._trials = trials.Trials(
            alias_tables.of(model.mdp),
            model._native,
            job.schedule._native,
            restart_period=job.restart or 0,
            guided=guide is not None,
            **bounds,
        )

    def run(
        self,
        walkers: Walkers,
        *,
        floors: Sequence[float] = (-math.inf,),
        high: float = math.inf,
        last_step: int = MOST_STEPS,
        duration: int = MOST_STEPS,
        kept: Walkers | None = None,
        first_counted: int = 0,
    ) -> Walkers:
        """Move the GOING walkers on in place; csrc/escape/trials.h describes the arguments.

        After an exception, too, they hold the work done.
        """
        batch, first, ended = self._trials, self.stream, False
        self.stream += len(walkers)
        batch.begin(
            walkers, seed=self._seed, first_stream=first, floors=np.array(floors), high=high,
            last_step=last_step, duration=duration, kept=kept, first_counted=first_counted,
        )  # fmt: skip
        try:
            while not ended:
                updates, ended = batch.work(state.SLICE_SECONDS)
                if batch.divergence is not None:
                    run, step, value = batch.divergence
                    raise divergence.error(self.job.model, first + run, step, value)
                if not self._report(updates):
                    raise StoppedError
        finally:
            batch.pause()
        return walkers

    def tables(self, walkers: Walkers) -> Floats:
        """Return the walkers' Q, unless one has diverged."""
        q = trials.read_tables(walkers, *self.shape)[0]
        for place in np.argwhere((np.abs(q) > LARGEST) & (q > -np.inf))[:1]:
            run, step = self.stream - len(q) + place[0], walkers["step"][place[0]]
            raise divergence.error(self.job.model, max(run, 0), step, q[tuple(place)])
        return q

    def visits(self, walkers: Walkers) -> Integers:
        return trials.read_tables(walkers, *self.shape)[1]

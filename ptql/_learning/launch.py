"""Run the learner on a model: once, many times, or over a sweep of models."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias, TypedDict, Unpack, overload

import numpy as np
from numpy.typing import ArrayLike

from ptql import schedules
from ptql._learning import sweeps
from ptql._learning.results import Ensemble, Run, Summary, Sweep
from ptql._learning.results.run import complete
from ptql._learning.results.summary import Accumulator, Reducer, summarize_parts
from ptql._learning.runs import recording, state
from ptql._learning.runs.job import MOST_STEPS, RESTART_PERIOD, Job, restart_period, runnable
from ptql._learning.runs.parallel import Part, Workers, keeping, runs_in_summary
from ptql._learning.runs.recording import Record
from ptql._learning.starts import Start, is_outer, start_for
from ptql._model.model import Model
from ptql._util import checks, seeds
from ptql._util.progress import Progress
from ptql._util.types import Seed
from ptql.schedules import Schedule

if TYPE_CHECKING:
    from concurrent.futures import Executor


class _Settings(TypedDict, total=False):
    q0: ArrayLike | str | None
    step_size: Schedule | float | None
    restart: int | str | None
    seed: Seed
    record: Record | int | None
    progress: bool | None
    workers: int | None
    executor: Executor | None
    device: str


class Options(_Settings, total=False):
    """The keywords that `learn_many` shares with the classical learners."""

    reduce: Reducer | None
    sweep: sweeps.Points | None


def learn(
    model: Model,
    steps: int,
    *,
    q0: ArrayLike | str | None = None,
    step_size: Schedule | float | None = None,
    restart: int | str | None = "auto",
    seed: Seed = None,
    record: Record | int | None = None,
    progress: bool | None = None,
) -> Run:
    """Run prospect-theoretic Q-learning once.

    The defaults are chosen to converge. ``step_size=ptql.schedules.Harmonic()`` gives the paper's
    iteration instead: its schedule, on one unbroken trajectory.

    Parameters
    ----------
    model : Model
    steps : int
        The number of updates, at most 2**42.
    q0 : float, array_like of shape (S, A), or {"low", "high", "random"}, optional
        The start, which decides which equilibrium is reached. "low" and "high" are the sides of
        ``model.outer_box``, and "random" is uniform in ``model.box``. By default, the value in
        that box that is nearest to 0. An equilibrium or a run stands for its table.
    step_size : schedule or float, optional
        From `ptql.schedules`; a number is a constant. By default ``Polynomial()``.
    restart : int, None or "auto"
        After every `restart` updates, go on from a uniformly random available pair, so that all
        pairs are learned. This moves no equilibrium. "auto" is 16 on the pair clock. On the global
        clock, where visit frequencies shape the dynamics, it is None unless the MDP has a trap.
    seed : optional
        Anything that `numpy.random.default_rng` takes.
    record : int, bool or Record, optional
        The stride at which to fill ``run.history``.
    progress : bool, optional
        By default a bar appears on a terminal or in a notebook, after a second.

    Returns
    -------
    Run

    Raises
    ------
    DivergenceError
        If Q is far out and can only go on growing.
    Interrupted
        On Ctrl-C. Its ``.result`` is the run so far.

    Examples
    --------
    >>> import ptql
    >>> model = ptql.Model(ptql.mdps.four_equilibria(), ptql.Logistic(10, 2, 6))
    >>> [round(float(ptql.learn(model, 10**5, q0=q0, seed=1).q.mean()), 2) for q0 in (3, 9)]
    [2.0, 10.0]
    """
    options = Options(
        q0=q0, step_size=step_size, restart=restart, seed=seed, record=record, progress=progress
    )
    run: Run = launch(checks.instance("model", model, Model), steps, None, options)
    return run


@overload
def learn_many(
    model: Model, steps: int, runs: int, *, reduce: None = None, **options: Unpack[_Settings]
) -> Ensemble: ...
@overload
def learn_many(
    model: Model, steps: int, runs: int, *, reduce: Reducer, **options: Unpack[_Settings]
) -> Summary: ...
@overload
def learn_many(
    model: Sequence[Model],
    steps: int,
    runs: int,
    *,
    reduce: None = None,
    **options: Unpack[_Settings],
) -> Sweep[Ensemble]: ...
@overload
def learn_many(
    model: Sequence[Model], steps: int, runs: int, *, reduce: Reducer, **options: Unpack[_Settings]
) -> Sweep[Summary]: ...
@overload
def learn_many(
    model: Model,
    steps: int,
    runs: int,
    *,
    sweep: sweeps.Points,
    reduce: None = None,
    **options: Unpack[_Settings],
) -> Sweep[Ensemble]: ...
@overload
def learn_many(
    model: Model,
    steps: int,
    runs: int,
    *,
    sweep: sweeps.Points,
    reduce: Reducer,
    **options: Unpack[_Settings],
) -> Sweep[Summary]: ...
def learn_many(
    model: Model | Sequence[Model],
    steps: int,
    runs: int,
    *,
    sweep: sweeps.Points | None = None,
    q0: ArrayLike | str | None = None,
    step_size: Schedule | float | None = None,
    restart: int | str | None = "auto",
    seed: Seed = None,
    record: Record | int | None = None,
    progress: bool | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
    device: str = "cpu",
    reduce: Reducer | None = None,
) -> Any:
    """Make independent runs, several at a time in SIMD lanes.

    Run i depends on the seed and on i, and not on the number of runs, the workers or the device.

    Parameters
    ----------
    model : Model or sequence of Model
        Each model of a sequence gets `runs` runs, with the same random streams.
    steps, runs : int
    sweep : dict, list of dicts or DataFrame, optional
        Names and their values, for every combination; or a row for each point. A name is one of
        the learner's `parameters` or fields, "discount", "step_size", "restart" or "q0". Each
        point gets `runs` runs, with the same random streams. With ``restart="auto"`` all of
        them restart if any would alone.
    q0 : optional
        As in `learn`, or by run, of shape (runs,) or (runs, S, A).
    step_size, restart, seed, record, progress : optional
        As in `learn`.
    workers : int, optional
        The number of threads, or -1 for one a core. With `executor`, the number of blocks that
        the runs are split into, 16 by default.
    executor : concurrent.futures.Executor, optional
        A process pool, or Dask's ``client.get_executor()``. The model travels once a block.
    device : {"cpu", "cuda"}
        "cuda" gives each run a thread of an NVIDIA GPU, through CuPy, and takes no `record`. It has
        not yet run on a real one.
    reduce : "moments" or callable, optional
        Keep no tables, only their mean and variance. A function also gets each block of final
        tables, of shape (n, S, A), and returns n values to keep.

    Returns
    -------
    Ensemble
        Or a `Summary` with `reduce`; or a `Sweep` of either, for a sweep or a sequence of models.

    Examples
    --------
    >>> import ptql
    >>> model = ptql.Model(ptql.mdps.four_equilibria(), ptql.Logistic(10, 2, 6))
    >>> ptql.learn_many(model, 1000, runs=64, q0="random", seed=1).q.shape
    (64, 4, 2)
    >>> grid = {"midpoint": [5, 6, 7], "step_size": [0.1, 0.01]}
    >>> ptql.learn_many(model, 1000, runs=8, sweep=grid).at(midpoint=7, step_size=0.1).runs
    8
    """
    options = Options(
        q0=q0, step_size=step_size, restart=restart, seed=seed, record=record, progress=progress,
        workers=workers, executor=executor, device=device, reduce=reduce, sweep=sweep,
    )  # fmt: skip
    return launch(model, steps, checks.integer("runs", runs, 1), options)


def launch(
    model: Model | Sequence[Model],
    steps: int,
    runs: int | None,
    options: Options,
) -> Any:
    """Do the work of any learner on a model; `runs` None asks for a `Run`."""
    if unknown := options.keys() - Options.__optional_keys__:
        known = ", ".join(sorted(Options.__optional_keys__))
        raise TypeError(f"unexpected keyword {unknown.pop()!r}; the shared ones are {known}")
    points, coordinates = _points(model, options)
    steps, reduce = checks.integer("steps", steps, 0, MOST_STEPS), options.get("reduce")
    count = 1 if runs is None else checks.integer("runs", runs, 1, 2**40)
    device = options.get("device", "cpu")
    workers = Workers.of(options.get("workers"), options.get("executor"), device)
    for name in ("reduce", "sweep"):
        if runs is None and options.get(name) is not None:
            raise TypeError(f"{name} needs an ensemble: give runs")
    pairs = sum(each.mdp.available.size for each, _ in points)
    state.check_room(1 if reduce is not None else count, pairs)
    record = recording.settle(options.get("record"), steps, count, pairs)
    plans = _plans(points, seeds.resolve(options.get("seed")), record, count)
    for job, _ in plans:
        workers.check(job)

    def present(results: Sequence[Any]) -> Any:
        return results[0] if coordinates is None else Sweep(tuple(results), coordinates)

    if reduce is not None:
        if not callable(reduce):
            checks.choice("reduce, unless a function,", reduce, ("moments",))
        if record is not None:
            raise ValueError("reduce keeps no runs, so it cannot be used with record")
        totals = [Accumulator() for _ in plans]
        with keeping(lambda: present([total.result() for total in totals])):
            _reduce(plans, totals, steps, count, reduce, workers, options.get("progress"))
        return present([total.result() for total in totals])
    work = [(job, state.begin(job, start, 0, count, steps)) for job, start in plans]
    kind = Run if runs is None else Ensemble
    return complete(kind, work, steps, workers, options.get("progress"), present)


_Point: TypeAlias = tuple[Model, dict[str, Any]]


def _points(model: Any, options: Options) -> tuple[list[_Point], sweeps.Coordinates | None]:
    """Return each model with its settings, and their coordinates unless one result is wanted."""
    models, sweep = _as_models(model), options.get("sweep")
    shared: dict[str, Any] = {"step_size": None, "restart": "auto", "q0": None}
    given: dict[str, Any] = {name: options.get(name, default) for name, default in shared.items()}
    if isinstance(given["step_size"], (list, tuple)) or np.ndim(given["step_size"]):
        raise TypeError("step_size must be one; to try several, pass sweep={'step_size': [...]}")
    if sweep is None:
        coordinates = None if isinstance(model, Model) else sweeps.differences(models)
        return [(each, given) for each in models], coordinates
    if not isinstance(model, Model):
        raise TypeError("sweep varies one model, and several were given")
    coordinates = sweeps.coordinates_of(sweep, model)
    for name in shared.keys() & coordinates.keys():
        if type(given[name]) is not type(shared[name]) or given[name] != shared[name]:
            raise TypeError(f"{name} is given twice: as a keyword, and in sweep")
    return [(each, given | own) for each, own in sweeps.at_each(model, coordinates)], coordinates


def _plans(
    points: list[_Point], seed: int, record: Record | None, runs: int
) -> list[tuple[Job, Start]]:
    plans = []
    for model, given in points:
        model, schedule = runnable(model), schedules.as_schedule(given["step_size"])
        period = restart_period(given["restart"], model.mdp, schedule)
        job = Job(model, schedule, period, seed, record, is_outer(given["q0"]))
        plans.append((job, start_for(model, given["q0"], runs)))
    # Restarts change the dynamics, which would pass for an effect of what is varied.
    automatic = [i for i, (_, given) in enumerate(points) if given["restart"] == "auto"]
    if len({plans[i][0].restart for i in automatic}) > 1:
        for i in automatic:
            plans[i] = replace(plans[i][0], restart=RESTART_PERIOD), plans[i][1]
    return plans


def _as_models(model: Any) -> list[Model]:
    if isinstance(model, Model) or not hasattr(model, "__iter__"):
        return [checks.instance("model", model, Model)]
    models = [checks.instance(f"model[{i}]", each, Model) for i, each in enumerate(model)]
    if not models:
        raise ValueError("the sequence of models is empty")
    return models


def _reduce(
    plans: list[tuple[Job, Start]],
    totals: list[Accumulator],
    steps: int,
    runs: int,
    reduce: Reducer,
    workers: Workers,
    progress: bool | None,
) -> None:
    def parts() -> Iterator[Part]:
        for point, (job, start) in enumerate(plans):
            summaries = partial(summarize_parts, reduce, runs_in_summary(job, runs, steps))
            for first, count in workers.split(job, runs, steps, reducing=True):
                yield Part(point, job, first, count, None, start.part(first, count), summaries)

    def collect(point: int, made: tuple[int, list[Summary]]) -> None:
        totals[point].add(*made)

    blocks = workers.blocks(parts(), len(plans) * runs, steps)
    with Progress(len(plans) * runs * steps, progress) as meter:
        workers.work(((block, collect) for block in blocks), meter)

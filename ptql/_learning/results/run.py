"""One run, and an ensemble of them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self, TypeVar

import numpy as np

from ptql._learning.results import convergence
from ptql._learning.runs import recording, state
from ptql._learning.runs.job import MOST_STEPS, Job, runnable
from ptql._learning.runs.parallel import Part, Workers, keeping
from ptql._learning.runs.state import RunState
from ptql._model.learner import Learner
from ptql._model.model import Model
from ptql._util import checks
from ptql._util.progress import Progress
from ptql._util.results import Result, Tidy
from ptql._util.types import Booleans, Floats, Integers
from ptql.schedules import Schedule
from ptql.valuations import Valuation

if TYPE_CHECKING:
    from concurrent.futures import Executor


@dataclass(frozen=True, eq=False, repr=False)
class _Result(Result):
    _job: Job
    _state: RunState
    seconds: float

    _shown = "policy"

    def __post_init__(self) -> None:
        for array in self._state.arrays.values():
            checks.frozen(array)
        self._labelled(self.model.mdp)

    @property
    def _runs(self) -> int | slice:
        return slice(None)

    @property
    def model(self) -> Model:
        """The model that was learned."""
        return self._job.model

    @property
    def learner(self) -> Learner:
        """The model's learner."""
        return self.model.learner

    @property
    def rule(self) -> str:
        """The update: "prospect" (SARSA too), "q_learning" or "utility_q_learning"."""
        return "prospect" if self.learner.on_policy else self.learner.rule

    @property
    def utility(self) -> Valuation | None:
        """The curve applied to the TD error; None under the rule "prospect"."""
        return None if self.learner.on_policy else self.learner.valuation

    @property
    def level(self) -> float:
        """What utility Q-learning subtracts from the utility; otherwise 0."""
        return self.learner.level

    @property
    def seed(self) -> int:
        """The seed that gives this result again."""
        return self._job.seed

    @property
    def step_size(self) -> Schedule:
        """The schedule used."""
        return self._job.schedule

    @property
    def restart(self) -> int | None:
        """The steps between exploring restarts, or None if there were none."""
        return self._job.restart

    @property
    def steps(self) -> int:
        """The updates made by a run."""
        return int(self._state.arrays["steps"].max())

    @property
    def q(self) -> Floats:
        """The final Q, with -inf at unavailable actions. Read-only."""
        return self._state.arrays["q"][self._runs]

    @property
    def visits(self) -> Integers:
        """The number of updates of each pair."""
        return self._state.arrays["visits"][self._runs]

    @property
    def extremes(self) -> Floats:
        """The least and the greatest value that any entry of Q ever held."""
        return self._state.arrays["extremes"][self._runs]

    @cached_property
    def policy(self) -> Integers:
        """The greedy action in each state; the first, where several tie."""
        rows = self.q.reshape(-1, self.q.shape[-1])
        best, most = np.empty(len(rows), np.int64), 1 + 2**16 // rows.shape[1]
        for first in range(0, len(rows), most):  # NumPy copies a read-only array for its argmax
            rows[first : first + most].argmax(axis=1, out=best[first : first + most])
        return checks.frozen(best.reshape(self.q.shape[:-1]))

    @cached_property
    def history(self) -> recording.History | None:
        """What was recorded, if anything."""
        if (record := self._job.record) is None:
            return None
        return recording.history(record, self._state.arrays, self.steps, self._runs)._labelled(self)

    def _unvisited(self) -> Integers:
        visited = np.count_nonzero(self._state.arrays["visits"], axis=(1, 2))
        return np.asarray(self.model.mdp.available.sum() - visited)

    def _continued(
        self, steps: int, model: Model | None, workers: Workers, progress: bool | None
    ) -> Self:
        target = self.steps + checks.integer("steps", steps, 0, MOST_STEPS - self.steps)
        job, old, available = self._job, self._state, self.model.mdp.available
        state.check(job, old)
        state.check_room(2 * len(old), available.size)
        recording.settle(job.record, target, len(old), available.size)
        if model is not None:
            job = replace(job, model=runnable(checks.instance("model", model, Model)))
            if not np.array_equal(job.model.mdp.available, available):
                raise ValueError("model must have the run's states, actions and available pairs")
        workers.check(job)
        new = state.blank(job, old.first, len(old), target)
        new.copy_from(_trimmed(job, old))
        if (job.model.mdp, job.model.learner) != (self.model.mdp, self.learner):
            state.reset_extremes(new, available)
            state.check_domain(job.model, new)
        result = complete(type(self), [(job, new)], target, workers, progress, lambda made: made[0])
        return replace(result, seconds=self.seconds + result.seconds)

    def _convergence(self) -> str:
        return convergence.describe(self._job, self._state.arrays["q"], len(self._state))

    def _tidy(self) -> Tidy:
        return self._by_pair(self.q, None, visits=self.visits)

    def _tidy_policy(self) -> Tidy:
        return self._by_state(self.q, None)

    def _tidy_runs(self) -> Tidy:
        job, arrays = self._job, self._state.arrays

        def residuals(runs: Integers) -> Any:
            if len(runs) == len(self._state):
                return np.atleast_1d(self.residual)  # type: ignore[attr-defined]
            return convergence.residuals(job, arrays["q"][runs])

        values: dict[str, Any] = {
            "steps": arrays["steps"],
            "residual": residuals,
            "in_box": state.in_box(job, self._state),
            "unvisited": self._unvisited(),
            "restart": np.array(self.restart),
        }
        return Tidy({"run": range(len(self._state))}, values)

    def _check_loaded(self) -> None:
        """`_from_fields` has checked everything."""

    def _fields(self) -> dict[str, Any]:
        runs = self._state
        return {"job": self._job, "first": runs.first, "runs": runs.arrays, "seconds": self.seconds}

    @classmethod
    def _from_fields(cls, saved: dict[str, Any]) -> Self:
        job = checks.instance("job", saved["job"], Job)
        runs = RunState(saved["first"], {k: checks.aligned(x) for k, x in saved["runs"].items()})
        state.check(job, runs)
        return cls(job, runs, checks.real("seconds", saved["seconds"], 0))


def _trimmed(job: Job, runs: RunState) -> RunState:
    """Drop the rows that an interrupted recording never reached."""
    if job.record is None:
        return runs
    steps, shape = int(runs.arrays["steps"].max()), job.model.mdp.available.shape
    kept = {
        name: runs.arrays[name][:, : size[1]]
        for name, (size, _) in recording.buffers(job.record, steps, len(runs), shape).items()
    }
    return RunState(runs.first, runs.arrays | kept)


@dataclass(frozen=True, eq=False, repr=False)
class Run(_Result):
    """One run of a learner.

    Attributes
    ----------
    q, visits : ndarray of shape (S, A)
    policy : ndarray of shape (S,)
    residual : float
    in_box, unstable : bool
    unvisited : int
    history : History or None
    model, learner, rule, utility, level, steps, seed, step_size, restart
        The settings, with defaults filled in.
    seconds : float
        The wall time spent.
    """

    @property
    def _runs(self) -> int:
        return 0

    @property
    def in_box(self) -> bool:
        """Whether the start and every updated value lay in ``model.box``, up to rounding.

        After ``q0="low"`` or ``"high"`` that is ``model.outer_box``.
        """
        return bool(state.in_box(self._job, self._state)[0])

    @property
    def unvisited(self) -> int:
        """The number of available pairs that were never updated, and so still hold `q0`."""
        return int(self._unvisited()[0])

    @cached_property
    def residual(self) -> float:
        """The largest expected update, ``max |F(Q) - Q|``: 0 at an equilibrium."""
        return float(convergence.residuals(self._job, self.q[None])[0])

    @cached_property
    def unstable(self) -> bool:
        """Whether Q rests at an unstable equilibrium, which the least push would leave."""
        return bool(convergence.unstable(self.model, self.q[None], np.array([self.residual]))[0])

    def resume(
        self, steps: int, *, model: Model | None = None, progress: bool | None = None
    ) -> Run:
        """Return the run after `steps` more updates: bit for bit one that never stopped.

        With another `model` on the same pairs, Q, the visits and the random stream go on, and
        `extremes` and `in_box` start afresh.
        """
        return self._continued(steps, model, Workers(1, None), progress)

    def __repr__(self) -> str:
        return (
            f"Run(steps={self.steps:,}, q of shape {self.q.shape}, {self._convergence()}, "
            f"in_box={self.in_box}, unvisited={self.unvisited}, seed={self.seed})"
        )


@dataclass(frozen=True, eq=False, repr=False)
class Ensemble(_Result):
    """Independent runs of one model. It has the attributes of `Run`, with a first axis of runs.

    ``ensemble[i]`` is run i as a `Run`. Run 0 is what `learn` gives with the same seed.
    """

    @property
    def runs(self) -> int:
        """The number of runs."""
        return len(self._state)

    @property
    def steps_done(self) -> Integers:
        """The updates made by each run. They differ only after Ctrl-C."""
        return self._state.arrays["steps"]

    @property
    def in_box(self) -> Booleans:
        """For each run, whether it stayed in ``model.box``."""
        return state.in_box(self._job, self._state)

    @property
    def unvisited(self) -> Integers:
        """For each run, the number of available pairs that were never updated."""
        return self._unvisited()

    @cached_property
    def residual(self) -> Floats:
        """For each run, ``max |F(Q) - Q|``."""
        return convergence.residuals(self._job, self.q)

    @cached_property
    def unstable(self) -> Booleans:
        """For each run, whether it rests at an unstable equilibrium."""
        return convergence.unstable(self.model, self.q, self.residual)

    def resume(
        self,
        steps: int,
        *,
        model: Model | None = None,
        workers: int | None = None,
        executor: Executor | None = None,
        device: str = "cpu",
        progress: bool | None = None,
    ) -> Ensemble:
        """Bring every run to ``self.steps + steps`` updates, on any device; see `Run.resume`."""
        return self._continued(steps, model, Workers.of(workers, executor, device), progress)

    def __len__(self) -> int:
        return self.runs

    def __getitem__(self, index: int) -> Run:
        if not -self.runs <= index < self.runs:
            raise IndexError(f"there are {self.runs:,} runs, and no run {index}")
        return Run(self._job, self._state.part(index % self.runs, 1), self.seconds / self.runs)

    def __repr__(self) -> str:
        return (
            f"Ensemble(runs={self.runs:,}, steps={self.steps:,}, q of shape {self.q.shape}, "
            f"{self._convergence()}, in_box={bool(self.in_box.all())}, seed={self.seed})"
        )


_Kind = TypeVar("_Kind", bound=_Result)
_Shown = TypeVar("_Shown")


def complete(
    kind: type[_Kind],
    work: list[tuple[Job, RunState]],
    target: int,
    workers: Workers,
    progress: bool | None,
    present: Callable[[list[_Kind]], _Shown],
) -> _Shown:
    """Bring every state to `target` steps. `present` shapes the results, partial ones too."""
    parts = (
        Part(point, job, runs.first + first, count, runs.part(first, count))
        for point, (job, runs) in enumerate(work)
        for first, count in workers.split(job, len(runs), target, reducing=False)
    )
    blocks = workers.blocks(parts, sum(len(runs) for _, runs in work), target)
    total = sum(len(runs) * target - int(runs.arrays["steps"].sum()) for _, runs in work)
    meter = Progress(total, progress)

    def results() -> list[_Kind]:
        return [kind(job, runs, meter.seconds / len(work)) for job, runs in work]

    with keeping(lambda: present(results())), meter:
        workers.work(((block, None) for block in blocks), meter)
    return present(results())


def check_mean_field(name: str, result: object, advice: str = "") -> None:
    """Refuse runs that do not follow the mean field of their model."""
    if isinstance(result, _Result) and result.rule != "prospect":
        raise ValueError(
            f"{name} was learned by {result.rule}, and the mean field describes only the "
            f"prospect-theoretic update and SARSA{advice}"
        )

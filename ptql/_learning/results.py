"""What `learn` and `learn_many` return."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self, TypeVar, overload

import numpy as np

from ptql._learning import recording, state, storage
from ptql._learning.job import MOST_STEPS, ErrorRule, Job
from ptql._learning.parallel import Block, Crew
from ptql._learning.state import RunState
from ptql._learning.summary import Summary
from ptql._mdp import outcome_table
from ptql._model.model import Model
from ptql._util import checks, files
from ptql._util.errors import Interrupted
from ptql._util.progress import Progress
from ptql._util.types import Booleans, Floats, Integers
from ptql.schedules import Schedule
from ptql.valuations import Valuation

if TYPE_CHECKING:
    from concurrent.futures import Executor


@dataclass(frozen=True, eq=False, repr=False)
class _Result:
    _job: Job
    _state: RunState
    seconds: float

    def __post_init__(self) -> None:
        for array in self._state.arrays.values():
            checks.frozen(array)

    @property
    def _runs(self) -> int | slice:
        return slice(None)

    @property
    def model(self) -> Model:
        """The model that was learned. If `rule` is another's, it gives the MDP and epsilon only."""
        return self._job.model

    @property
    def rule(self) -> str:
        """The update: "prospect" (the model's, as in SARSA), "q_learning", "utility_q_learning"."""
        if self._job.rule is None:
            return "prospect"
        return "q_learning" if self._job.rule == ErrorRule() else "utility_q_learning"

    @property
    def utility(self) -> Valuation | None:
        """The curve applied to the TD error; None under the rule "prospect"."""
        return self._job.rule.utility if self._job.rule else None

    @property
    def level(self) -> float:
        """What utility Q-learning subtracts from the utility; otherwise 0."""
        return self._job.rule.level if self._job.rule else 0.0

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
        return checks.frozen(np.asarray(self.q.argmax(axis=-1)))

    @cached_property
    def history(self) -> recording.History | None:
        """What was recorded, if anything."""
        if (record := self._job.record) is None:
            return None
        return recording.history(record, self._state.arrays, self.steps, self._runs)

    def _unvisited(self) -> Integers:
        visited = np.count_nonzero(self._state.arrays["visits"], axis=(1, 2))
        return np.asarray(self.model.mdp.available.sum() - visited)

    def _continued(self, steps: int, crew: Crew, progress: bool | None) -> Self:
        target = self.steps + checks.integer("steps", steps, 0, MOST_STEPS - self.steps)
        job, old, pairs = self._job, self._state, self.model.mdp.available.size
        state.check(job, old)
        state.check_room(2 * len(old), pairs)
        recording.settle(job.record, target, len(old), pairs)
        new = state.blank(job, old.first, len(old), target)
        new.copy_from(_trimmed(job, old))
        result = complete(type(self), [(job, new)], target, crew, progress, lambda made: made[0])
        return replace(result, seconds=self.seconds + result.seconds)

    def save(self, path: files.FilePath) -> None:
        """Write the result and its model to a versioned .npz file, atomically. See `load`."""
        storage.write_runs(path, type(self).__name__, self._job, self._state, self.seconds)

    @classmethod
    def load(cls, path: files.FilePath) -> Self:
        """Read what `save` wrote."""
        return cls(*storage.read_runs(path, cls.__name__))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._job, self._state, self.seconds)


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
    in_box : bool
    unvisited : int
    history : History or None
    model, rule, utility, level, steps, seed, step_size, restart
        The settings, with defaults filled in.
    seconds : float
        The wall time spent.
    """

    @property
    def _runs(self) -> int:
        return 0

    @property
    def in_box(self) -> bool:
        """Whether the start and every updated value lay in ``model.box``, up to rounding."""
        return bool(state.in_box(self._job, self._state)[0])

    @property
    def unvisited(self) -> int:
        """The number of available pairs that were never updated, and so still hold `q0`."""
        return int(self._unvisited()[0])

    @cached_property
    def residual(self) -> float:
        """The largest expected update, ``max |F(Q) - Q|``: 0 at an equilibrium."""
        return residual(self._job, self.q)

    def resume(self, steps: int, *, progress: bool | None = None) -> Run:
        """Return the run after `steps` more updates: bit for bit one that never stopped."""
        return self._continued(steps, Crew(1, None), progress)

    def __repr__(self) -> str:
        return (
            f"Run(steps={self.steps:,}, q of shape {self.q.shape}, in_box={self.in_box}, "
            f"unvisited={self.unvisited}, seed={self.seed})"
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
        return np.array([residual(self._job, q) for q in self.q])

    def resume(
        self,
        steps: int,
        *,
        workers: int | None = None,
        executor: Executor | None = None,
        progress: bool | None = None,
    ) -> Ensemble:
        """Return the ensemble with every run at ``self.steps + steps`` updates."""
        return self._continued(steps, Crew.of(workers, executor), progress)

    def __len__(self) -> int:
        return self.runs

    def __getitem__(self, index: int) -> Run:
        if not -self.runs <= index < self.runs:
            raise IndexError(f"there are {self.runs:,} runs, and no run {index}")
        return Run(self._job, self._state.part(index % self.runs, 1), self.seconds / self.runs)

    def __repr__(self) -> str:
        return (
            f"Ensemble(runs={self.runs:,}, steps={self.steps:,}, q of shape {self.q.shape}, "
            f"in_box={bool(self.in_box.all())}, seed={self.seed})"
        )


_Member = TypeVar("_Member", Ensemble, Summary)


@dataclass(frozen=True, eq=False, repr=False)
class Sweep(Sequence[_Member]):
    """A sequence with an `Ensemble` for each of several models, or with `reduce` a `Summary`."""

    members: tuple[_Member, ...]

    @property
    def q(self: Sweep[Ensemble]) -> Floats:
        """The ensembles' tables, of shape (models, runs, S, A), if the models agree in shape."""
        return np.stack([member.q for member in self.members])

    def __len__(self) -> int:
        return len(self.members)

    @overload
    def __getitem__(self, index: int) -> _Member: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[_Member]: ...
    def __getitem__(self, index: int | slice) -> _Member | Sequence[_Member]:
        return self.members[index]

    def __repr__(self) -> str:
        return f"Sweep({len(self)} models)"


_Kind = TypeVar("_Kind", bound=_Result)
_Shown = TypeVar("_Shown")


def complete(
    kind: type[_Kind],
    work: list[tuple[Job, RunState]],
    target: int,
    crew: Crew,
    progress: bool | None,
    present: Callable[[list[_Kind]], _Shown],
) -> _Shown:
    """Bring every state to `target` steps. `present` shapes the results, partial ones too."""
    blocks = (
        (Block(job, target, runs.first + first, count, runs.part(first, count)), None)
        for job, runs in work
        for first, count in crew.split(job, len(runs), target, reducing=False)
    )
    total = sum(len(runs) * target - int(runs.arrays["steps"].sum()) for _, runs in work)
    meter = Progress(total, progress)

    def results() -> list[_Kind]:
        return [kind(job, runs, meter.seconds / len(work)) for job, runs in work]

    try:
        with meter:
            crew.work(blocks, meter)
    except KeyboardInterrupt:
        raise Interrupted(present(results())) from None
    return present(results())


def check_mean_field(name: str, result: object, advice: str = "") -> None:
    """Refuse runs that do not follow the mean field of their model."""
    if isinstance(result, _Result) and result.rule != "prospect":
        raise ValueError(
            f"{name} was learned by {result.rule}, and the mean field describes only the "
            f"prospect-theoretic update and SARSA{advice}"
        )


def residual(job: Job, q: Floats) -> float:
    """Return the largest expected update of one table, per unit of step size."""
    mdp = job.model.mdp
    if job.rule is None:
        from ptql import meanfield

        return float(
            np.abs(meanfield.operator(job.model, q)[mdp.available] - q[mdp.available]).max()
        )
    ahead = np.where(mdp.terminated, 0, q.max(axis=1)[mdp.next_state])
    errors = mdp.reward + mdp.discount * ahead - np.repeat(q, np.diff(mdp.offsets))
    drift = outcome_table.row_sums(mdp.probability * job.rule.utility(errors), mdp.offsets)
    return float(np.abs(drift[mdp.available.ravel()] - job.rule.level).max())

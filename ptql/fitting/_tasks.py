"""Tasks on which many simulated subjects act at once."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ptql._mdp.mdp import as_mdp
from ptql._util import checks
from ptql._util.types import Booleans, Floats, Integers, Label


@dataclass(frozen=True)
class Task:
    """A task of your own, for `simulate`. Every episode starts in state 0.

    Parameters
    ----------
    step : callable
        ``step(trial, state, action, rng)`` gets the decision's number in its block, and arrays with
        one for each subject. It returns their rewards, which end the episode, or the tuple
        (reward, next_state, terminated).
    actions, states : int
    """

    step: Callable[[int, Integers, Integers, np.random.Generator], Any]
    actions: int
    states: int = 1

    def __post_init__(self) -> None:
        checks.integer("actions", self.actions, 2, 1000)
        checks.integer("states", self.states, 1, 10**6)


@dataclass(frozen=True)
class Stage:
    """Any task, in the one form that a simulation uses."""

    step: Callable[[int, Integers, Integers, np.random.Generator], Any]
    states: Sequence[Label]
    actions: Sequence[Label]
    available: Booleans
    initial: Floats
    trials: int | None = None  # the most that it has

    def start(self, count: int, rng: np.random.Generator) -> Integers:
        return rng.choice(len(self.states), count, p=self.initial)

    def answer(
        self, trial: int, state: Integers, action: Integers, rng: np.random.Generator
    ) -> tuple[Floats, Integers, Booleans]:
        """Return the rewards, the states in which the next decisions are made, and the endings."""
        outcome = self.step(trial, state.copy(), action.copy(), rng)
        reward, following, ended = outcome if isinstance(outcome, tuple) else (outcome, 0, True)
        ends = np.broadcast_to(checks.booleans("the task's terminated", ended), state.shape)
        following = np.where(ends, self.start(len(state), rng), following)
        return (
            np.broadcast_to(checks.finite("the task's reward", reward), state.shape),
            checks.indices("the task's next_state", following, len(self.states)),
            ends,
        )


def subjects_in(task: Any, parameters: Mapping[str, Any]) -> list[int]:
    """Return the numbers of subjects that these arguments imply."""
    sizes = [np.size(x) for x in parameters.values() if np.ndim(x)]
    shape = np.shape(task) if hasattr(task, "__len__") else ()
    return sizes + list(shape[:1] if len(shape) == 3 else ())


def as_stage(task: Any, subjects: int) -> Stage:
    """Return the stage of a Task, an MDP, or payoffs of shape ([subjects,] trials, actions).

    The last two also take several copies of the subjects, one after another.
    """
    checks.fits(200 * subjects, f"simulating {subjects:,} subjects")
    if isinstance(task, Task):
        available, initial = np.ones((task.states, task.actions), bool), np.eye(1, task.states)[0]
        return Stage(task.step, range(task.states), range(task.actions), available, initial)
    if hasattr(task, "offsets") or hasattr(task, "mdp"):
        return _of_mdp(task)
    if callable(task):
        raise TypeError("task is a function; wrap it as Task(function, actions)")
    payoffs = checks.finite("task", task)
    if payoffs.ndim < 2 or payoffs.shape[:-2] not in ((), (subjects,)) or payoffs.shape[-1] < 2:
        raise ValueError(
            "task must be an MDP, a Task, or payoffs of shape (trials, actions) or "
            f"({subjects} subjects, trials, actions); got shape {payoffs.shape}"
        )
    trials, actions = payoffs.shape[-2:]
    each = np.broadcast_to(payoffs, (subjects, trials, actions))

    def step(trial: int, _: Integers, action: Integers, __: np.random.Generator) -> Any:
        return each[np.arange(subjects), trial, action.reshape(-1, subjects)].ravel()

    return Stage(step, range(1), range(actions), np.ones((1, actions), bool), np.ones(1), trials)


def _of_mdp(task: Any) -> Stage:
    mdp = as_mdp(task)
    edges = np.concatenate([[0], np.cumsum(mdp.probability)])

    def step(_: int, state: Integers, action: Integers, rng: np.random.Generator) -> Any:
        pair = state * mdp.actions + action
        first, end = mdp.offsets[pair], mdp.offsets[pair + 1]
        spot = rng.uniform(edges[first], edges[end])
        outcome = (np.searchsorted(edges, spot, "right") - 1).clip(first, end - 1)
        return mdp.reward[outcome], mdp.next_state[outcome], mdp.terminated[outcome]

    return Stage(step, mdp.state_labels, mdp.action_labels, mdp.available, mdp.initial)

"""Policies that depend on the time or on the rewards so far, and how any policy is run."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ptql._kernels.risk_planning import rollouts
from ptql._mdp import endings, labels, outcome_table, policies
from ptql._mdp.mdp import MDP, HasMDP, as_mdp
from ptql._util import checks, frames
from ptql._util.results import Coded, Result, Stacked, Tidy
from ptql._util.types import Booleans, Floats, Integers, Label
from ptql.risk_planning._problem import MOST_CELLS, Problem, checked_horizon
from ptql.risk_planning._threshold_table import ThresholdTable


@dataclass(frozen=True, eq=False, repr=False)
class TimedPolicy(policies.Timed, Result):
    """An action for each step and state.

    Parameters
    ----------
    actions : array_like of int, shape (T, S)
        The last row also holds for all later steps.
    horizon : int, optional
        The number of steps that the policy is meant for; no limit by default.

    Examples
    --------
    >>> policy = TimedPolicy([[0, 0], [1, 0]])
    >>> policy.action(0), policy.action(0, rewards=[2.5, 1.0])
    (0, 1)
    """

    actions: NDArray[np.int32]
    horizon: int | None = None

    def __post_init__(self) -> None:
        given: Any = self.actions
        if frames.is_pandas(given):
            given = labels.align("actions", given.T, range(given.shape[-1])).T
        actions = checks.indices("actions", given, outcome_table.MOST_ACTIONS)
        if actions.ndim != 2 or not actions.size:
            raise ValueError(f"actions must have shape (steps, states), got {actions.shape}")
        object.__setattr__(self, "actions", checks.frozen(actions.astype(np.int32)))
        object.__setattr__(self, "horizon", checked_horizon(self.horizon))

    @classmethod
    def _adopt(cls, actions: NDArray[np.int32], problem: Problem) -> TimedPolicy:
        """Wrap a planner's own table, without a check or a copy."""
        policy = cls.__new__(cls)
        policy.__dict__.update(actions=checks.frozen(actions), horizon=problem.horizon)
        return policy._labelled(problem.mdp)

    def action(self, state: Label, rewards: ArrayLike = ()) -> int:
        """Return the action's index in `state`, an index or a label, after these `rewards`."""
        state, received = _situation(self, state, rewards)
        return int(self.actions[min(len(received), len(self.actions) - 1), state])

    def _tidy(self) -> Tidy:
        steps, states = self.actions.shape
        axes = {"step": range(steps), "state": self._states(states)}
        return Tidy(axes, {"action": Coded(self.actions, self._actions())})

    def __repr__(self) -> str:
        steps, states = self.actions.shape
        return f"TimedPolicy(steps={steps}, states={states}, horizon={self.horizon})"


@dataclass(frozen=True, eq=False, repr=False)
class ThresholdPolicy(policies.Tracking, Result):
    """A policy that tracks how much return is still needed to reach a threshold.

    `optimize` returns it for VaR and CVaR. Once the threshold is out of reach, or later rewards
    are too small to matter, it is risk-neutral. Its table gives the action for each step, state
    and interval of the discounted rewards earned so far.

    Attributes
    ----------
    threshold : float
        The return that it sets out to reach.
    cell : float
        Each discounted reward is rounded to a multiple of this.
    horizon : int or None
    """

    threshold: float
    cell: float
    horizon: int | None
    _rows: ThresholdTable
    _neutral: TimedPolicy

    def __post_init__(self) -> None:
        checks.instance("rows", self._rows, ThresholdTable)

    def action(self, state: Label, rewards: ArrayLike = ()) -> int:
        """Return the action's index in `state`, an index or a label, after these `rewards`."""
        state, received = _situation(self._neutral, state, rewards)
        step, rows = len(received), self._rows
        if step >= len(rows.scales):
            return self._neutral.action(state, received)
        cells = np.clip(np.rint(received * rows.scales[:step]).sum(), -(2.0**60), 2.0**60)
        return int(rows.look_up(step, state, rows.start - int(cells)))

    @property
    def steps(self) -> int:
        """The number of steps for which it tracks the threshold."""
        return len(self._rows.scales)

    @property
    def afterwards(self) -> TimedPolicy:
        """The risk-neutral policy that it follows after those."""
        return self._neutral

    def expected_return(self, mdp: MDP, steps: int, after: Floats) -> Floats:
        """Return the mean from each state, if the first `steps` are followed by these values."""
        run = behaviour(mdp, self, steps)
        return rollouts.Runner(run.actions, run.rows).mean(run.problem, steps, after)

    def _tidy(self) -> Stacked:
        later, tracked = self._neutral, self.steps
        states, actions = later._states(later.actions.shape[1]), later._actions()

        def at(step: int) -> Tidy:
            if step < tracked:
                state, low, high, action = self._rows.intervals(step)
            else:
                state, low, high = np.arange(len(states)), -np.inf, np.inf
                action = later.actions[min(step, len(later.actions) - 1)]
            values = {"state": Coded(state, states), "earned_from": low, "earned_to": high}
            return Tidy({"_": state}, {**values, "action": Coded(action, actions)})

        return Stacked({"step": range(self.horizon or max(tracked + 1, len(later.actions)))}, at)

    @classmethod
    def _from_fields(cls, fields: dict[str, Any]) -> Self:
        policy = super()._from_fields(fields)
        policy._rows.check(
            checks.instance("neutral", policy._neutral, TimedPolicy).actions.shape[1]
        )
        return policy

    def __repr__(self) -> str:
        return (
            f"ThresholdPolicy(threshold={self.threshold:.6g}, cell={self.cell:.3g}, "
            f"horizon={self.horizon})"
        )


def _situation(policy: TimedPolicy, state: object, rewards: ArrayLike) -> tuple[int, Floats]:
    received = checks.finite("rewards", rewards)
    if received.ndim != 1:
        raise ValueError(f"rewards must list the rewards so far, got shape {received.shape}")
    if policy.horizon is not None and len(received) >= policy.horizon:
        raise ValueError(
            f"rewards must have fewer entries than the horizon {policy.horizon}, "
            f"got {len(received)}"
        )
    if isinstance(state, (str, tuple)) and policy._labels:
        state = labels.place("state", state, policy._labels[0])
    return checks.integer("state", state, 0, policy.actions.shape[1] - 1), received


Form = Literal["outcomes", "sparse", "dense"]  # the last two need one reward for each pair


class Moves(NamedTuple):
    """The outcomes of one action in each state, and of the state for finished episodes.

    With a `matrix` of their chances, `reward` has one entry for each state.
    """

    starts: Integers
    next_state: NDArray[np.int32]
    chance: Floats
    reward: Floats
    matrix: Any


class Behaviour(NamedTuple):
    """A checked deterministic policy. A stochastic one has been mixed into the problem's MDP."""

    problem: Problem
    actions: NDArray[np.int32]
    rows: ThresholdTable | None = None

    def moves_backward(self, steps: int, form: Form) -> Iterator[tuple[int, Moves]]:
        """Yield each step from the last, with the moves of its timed actions."""
        taken = None
        for step in reversed(range(steps)):
            if taken is None or (
                step < len(self.actions) and not np.array_equal(self.actions[step], taken)
            ):
                taken = self.actions[min(step, len(self.actions) - 1)]
                moves = self._moves(taken, form)
            yield step, moves

    def _moves(self, actions: NDArray[np.int32], form: Form) -> Moves:
        problem, size = self.problem, len(actions) + 1
        pairs = np.arange(size) * problem.mdp.actions + np.append(actions, 0)
        firsts = problem.offsets[pairs]
        counts = problem.offsets[pairs + 1] - firsts
        starts = counts.cumsum() - counts
        outcome = np.arange(counts.sum()) + (firsts - starts).repeat(counts)
        after, chance = problem.next_state[outcome], problem.probability[outcome]
        if form == "outcomes":
            return Moves(starts, after, chance, problem.reward[outcome], None)
        if form == "sparse":
            from scipy.sparse import csr_array

            sparse = csr_array((chance, after, np.append(starts, len(after))), (size, size))
            return Moves(starts, after, chance, problem.reward[firsts], sparse)
        sums = np.bincount(np.arange(0, size**2, size).repeat(counts) + after, chance, size**2)
        matrix = sums.astype(float, copy=False).reshape(size, size)
        return Moves(starts, after, chance, problem.reward[firsts], matrix)


def behaviour(mdp: MDP | HasMDP, policy: policies.AnyPolicy, horizon: int | None) -> Behaviour:
    """Check any kind of policy against the MDP and the horizon."""
    mdp = endings.closed(as_mdp(mdp))
    given = policies.single(mdp, policy)
    if not isinstance(given, policies.Changing):
        mdp, given = _from_array(mdp, given, horizon)
    horizon = policies.horizon_of(given, checked_horizon(horizon))
    if isinstance(given, policies.Timed):
        actions = np.ascontiguousarray(given.actions, np.int32)
        return Behaviour(Problem(mdp, horizon, _used_pairs(mdp, actions[:horizon])), actions)
    assert isinstance(given, ThresholdPolicy)
    policies.check_steps(mdp, given._neutral.actions[:horizon])
    problem, rows = Problem(mdp, horizon), given._rows
    if (
        rows.discount != mdp.discount
        or not np.array_equal(rows.available, mdp.available)
        or problem.magnitude * rows.scales[0] > MOST_CELLS
    ):
        raise ValueError(
            "policy was planned for an MDP with another discount, other available actions "
            "or far smaller rewards"
        )
    return Behaviour(problem, given._neutral.actions, rows)


def _used_pairs(mdp: MDP, actions: NDArray[np.int32]) -> Booleans:
    policies.check_steps(mdp, actions)
    used = np.zeros(mdp.available.shape, bool)
    used[np.arange(mdp.states), actions] = True
    return used


def _from_array(mdp: MDP, array: NDArray[Any], horizon: int | None) -> tuple[MDP, TimedPolicy]:
    states, pairs = mdp.states, mdp.available.shape
    if array.ndim == 3 and len(array) and array.shape[1:] == pairs:
        steps = np.arange(len(array), dtype=np.int32)[:, None].repeat(states, axis=1)
        return _mixtures(mdp, array), TimedPolicy(steps, len(array))
    if policies.is_stack(mdp, array, horizon in (None, states)):
        if horizon != len(array):
            raise ValueError(
                f"the {len(array):,} rows of policy could be steps, or the runs of an ensemble; "
                f"for steps pass horizon={len(array)} or a TimedPolicy, and else pass one run"
            )
        return mdp, TimedPolicy(array, len(array))
    if array.shape not in ((states,), pairs):
        raise ValueError(
            f"policy must have shape (states,), (states, actions), (steps, states) or (steps, "
            f"states, actions), with {states} states and {mdp.actions} actions; got {array.shape}"
        )
    return policies.follow(mdp, array), TimedPolicy(np.zeros((1, states), np.int32))


def _mixtures(mdp: MDP, chances: NDArray[Any]) -> MDP:
    """Return the MDP whose action t is the policy's mixture at step t."""
    outcome_table.check_size(mdp.states, len(chances), len(chances) * len(mdp.probability))
    columns = []
    for step, row in enumerate(chances):
        chain = policies.follow(mdp, row)
        state = np.repeat(np.arange(mdp.states), np.diff(chain.offsets))
        outcomes = chain.next_state, chain.probability, chain.reward, chain.terminated
        columns.append((state, np.full(len(state), step), *outcomes))
    state, action, after, chance, reward, ends = map(np.concatenate, zip(*columns, strict=True))
    return MDP.from_outcomes(
        state, action, after, chance, reward, mdp.discount, terminated=ends, initial=mdp.initial
    )

"""Many learners inside a loop of the user's, stepped by one call on arrays."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ptql._kernels.learning import agent_batch
from ptql._learning.agents.base import Embedded
from ptql._learning.agents.compiled import Functions
from ptql._mdp import labels
from ptql._model.learner import UNCHANGED, Learner
from ptql._model.noise import Noise
from ptql._util import checks, frames
from ptql._util.types import Booleans, Floats, Integers, Seed
from ptql.schedules import Schedule
from ptql.valuations import Valuation


class Population(agent_batch.Many, Embedded):
    """Agents with a Q table and a random stream each. Agent 0 behaves as an `Agent` does.

    An argument of `act` or `observe` has one entry for each agent, or is one value for all.

    Parameters
    ----------
    size, states, actions : int
    valuation : Learner or Valuation, optional
        Any of its numbers may be an array with one for each agent. Or a sequence with a learner or
        a valuation for each; learners must agree in their rule, choice rule and noise law.
    discount, epsilon, level, noise, step_size : optional
        As in `Agent`, or a sequence with one for each agent.
    q0 : float or array_like
        Of shape (states, actions), (size,) or (size, states, actions).
    distort, rule, learner, available, seed : optional
        As in `Agent`, and the same for all.

    Examples
    --------
    >>> population = Population(3, states=1, actions=2, discount=[0, 0.5, 0.9], seed=0)
    >>> actions = population.act(0)
    >>> for _ in range(1000):
    ...     actions = population.observe(0, actions, reward=actions, next_state=0)
    >>> population.policy.tolist()
    [[1], [1], [1]]
    """

    _many = True
    _masks: Booleans | None  # the latest of each agent and state

    def __init__(
        self,
        size: int,
        states: int,
        actions: int,
        valuation: Learner | Valuation | Sequence[Learner | Valuation] | None = None,
        *,
        discount: ArrayLike,
        noise: Noise | Sequence[Noise | None] | ArrayLike | None = UNCHANGED,
        epsilon: ArrayLike = UNCHANGED,
        distort: str = UNCHANGED,
        rule: str = UNCHANGED,
        level: ArrayLike = UNCHANGED,
        learner: Learner | None = None,
        q0: ArrayLike = 0.0,
        available: ArrayLike | None = None,
        step_size: Schedule | Sequence[Schedule] | ArrayLike | None = None,
        seed: Seed = None,
    ) -> None:
        size = checks.integer("size", size, 1)
        self._set_up(
            size, states, actions, valuation, discount=discount, noise=noise, epsilon=epsilon,
            distort=distort, rule=rule, level=level, learner=learner, q0=q0, available=available,
            step_size=step_size, seed=seed,
        )  # fmt: skip
        self._masks = None

    def act(
        self, state: ArrayLike, mask: ArrayLike | None = None, *, agents: ArrayLike | None = None
    ) -> Integers:
        """Return each agent's action. See `Agent.act`; `mask` has shape (size, actions).

        With `agents`, distinct indices or a boolean for each agent, only those act. The other
        arguments and the result then have one entry for each of them.
        """
        subset, count = self._subset(agents)
        state, masks = self._indices("state", state, count), self._mask("mask", mask, count)
        chosen = np.empty(count, np.int64)
        error, i = self._act(subset, state, masks, chosen)
        if error:
            self._refuse(error, i if subset is None else subset[i], state[i])
        self._remember(subset, state, masks, True)
        return chosen

    def observe(
        self,
        state: ArrayLike,
        action: ArrayLike,
        reward: ArrayLike,
        next_state: ArrayLike,
        terminated: ArrayLike | None = None,
        truncated: ArrayLike | None = None,
        next_mask: ArrayLike | None = None,
        *,
        agents: ArrayLike | None = None,
    ) -> Integers:
        """Let each agent, or those in `agents`, learn from a transition. See `Agent.observe`.

        If any entry is refused, no agent is changed.

        Returns
        -------
        ndarray of int
            The next actions, which ``act(next_state)`` also returns; -1 where an episode ends.
        """
        subset, count = self._subset(agents)
        state, action = self._indices("state", state, count), self._indices("action", action, count)
        reward = _spread("reward", checks.floats("reward", reward), count)
        next_state = self._indices("next_state", next_state, count)
        ending, masks = None, self._mask("next_mask", next_mask, count)
        for name, flags, bit in (
            ("terminated", terminated, agent_batch.TERMINATED),
            ("truncated", truncated, agent_batch.TRUNCATED),
        ):
            if flags is not None:
                code = (_spread(name, checks.booleans(name, flags), count) != 0) * np.uint8(bit)
                ending = code if ending is None else ending | code
        chosen = np.empty(count, np.int64)
        error, i = self._observe(subset, state, action, reward, next_state, ending, masks, chosen)
        if error:
            agent = i if subset is None else subset[i]
            self._refuse(error, agent, state[i], action[i], reward[i], next_state[i])
        used = masks is None or ending is None or ending & agent_batch.TERMINATED == 0
        self._remember(subset, next_state, masks, used)
        return chosen

    @property
    def steps_done(self) -> Integers:
        """The transitions that each agent has observed."""
        return self._counters()[:, 0]

    @property
    def q(self) -> Floats:
        """A read-only copy of the tables, of shape (size, states, actions)."""
        return checks.frozen(self._export()[0])

    @property
    def visits(self) -> Integers:
        """The number of updates of each agent's pairs."""
        return checks.frozen(self._export()[1])

    @property
    def policy(self) -> Integers:
        """Each agent's greedy action in each state, among those that its latest mask allowed."""
        return self._greedy(self._masks)

    @property
    def ctypes(self) -> Functions:
        """The agents' addresses, and `act` and `observe` for one of them, which Numba can call."""
        return Functions.at(self._addresses())

    def _subset(self, agents: ArrayLike | None) -> tuple[Integers | None, int]:
        if agents is None:
            return None, self.size
        given = checks.numeric("agents", agents)
        if given.dtype == bool:
            given = np.flatnonzero(checks.shaped("agents", given, (self.size,), "(size,)"))
        subset = checks.indices("agents", given, self.size)
        if subset.ndim != 1:
            raise ValueError(f"agents must be a sequence, got shape {subset.shape}")
        if not (subset[1:] > subset[:-1]).all():
            ordered = np.sort(subset)
            if (repeated := ordered[1:][ordered[1:] == ordered[:-1]]).size:
                raise ValueError(f"agents must be distinct, got {repeated[0]} more than once")
        return subset, len(subset)

    def _indices(self, name: str, values: ArrayLike, count: int) -> Integers:
        array = checks.numeric(name, values)
        if array.dtype.kind == "f":  # the kernel checks integers' range
            array = checks.indices(name, array, self.actions if name == "action" else self.states)
        return _spread(name, np.asarray(array, np.int64, order="C"), count)

    def _mask(self, name: str, mask: Any, count: int) -> Booleans | None:
        if mask is None:
            return None
        if frames.is_pandas(mask):  # its rows are agents, in their order like every argument's
            mask = labels.align(name, mask.T, range(self.actions)).T
        return _spread(name, checks.booleans(name, mask), count, self.actions)

    def _remember(
        self, subset: Integers | None, state: Integers, masks: Booleans | None, used: Any
    ) -> None:
        if masks is None:
            return
        if self._masks is None:
            self._masks = np.ones((self.size, self.states, self.actions), bool)
        entries = np.flatnonzero(np.broadcast_to(used, len(state)))
        agents = entries if subset is None else subset[entries]
        whole = np.dtype((np.void, self.actions))  # a row as one item is several times faster
        self._masks.view(whole)[agents, state[entries], 0] = masks.view(whole)[entries, 0]

    def _latest_masks(self) -> Booleans | None:
        return None if self._masks is None else self._masks.copy()

    def _adopt_masks(self, masks: Booleans | None) -> None:
        self._masks = masks

    def __len__(self) -> int:
        return self.size

    def __repr__(self) -> str:
        return (
            f"Population(size={self.size:,}, states={self.states}, actions={self.actions}, "
            f"steps={self.steps:,})"
        )


def _spread(name: str, values: NDArray[Any], count: int, *trailing: int) -> NDArray[Any]:
    """Return one entry for each agent, given that or one for all."""
    shape = (count, *trailing)
    if values.shape == trailing:
        return np.full(shape, values)
    return checks.shaped(name, values, shape, "(agents, actions)" if trailing else "(agents,)")

"""Many learners inside a loop of the user's, stepped by one call on arrays."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ptql._kernels.learning import agent_batch
from ptql._learning.embedded import Embedded, Functions
from ptql._model.noise import CosineNoise
from ptql._util import checks, files
from ptql._util.types import Booleans, Floats, Integers, Seed
from ptql.schedules import Schedule
from ptql.valuations import Valuation


class Population(agent_batch.Many, Embedded):
    """Agents with a Q table and a random stream each. Agent 0 behaves as an `Agent` does.

    An argument of `act` or `observe` has one entry for each agent, or is one value for all.

    Parameters
    ----------
    size, states, actions : int
    valuation, discount, epsilon
        As in `Agent`, or a sequence with one for each agent.
    noise : CosineNoise, optional
        Or a sequence of them, or of half-widths.
    q0 : float or array_like
        Of shape (states, actions), (size,) or (size, states, actions).
    distort, rule, level, available, step_size, seed : optional
        As in `Agent`, and the same for all.

    Examples
    --------
    >>> crowd = Population(3, states=1, actions=2, discount=[0, 0.5, 0.9], seed=0)
    >>> actions = crowd.act(0)
    >>> for _ in range(1000):
    ...     actions = crowd.observe(0, actions, reward=actions, next_state=0)
    >>> crowd.policy.tolist()
    [[1], [1], [1]]
    """

    _masks: Booleans | None  # the latest of each agent and state

    def __init__(
        self,
        size: int,
        states: int,
        actions: int,
        valuation: Valuation | Sequence[Valuation] | None = None,
        *,
        discount: ArrayLike,
        noise: CosineNoise | Sequence[CosineNoise] | ArrayLike | None = None,
        epsilon: ArrayLike = 0.05,
        distort: str = "future",
        rule: str = "prospect",
        level: float = 0.0,
        q0: ArrayLike = 0.0,
        available: ArrayLike | None = None,
        step_size: Schedule | float | None = None,
        seed: Seed = None,
    ) -> None:
        self._set_up(
            checks.integer("size", size, 1), states, actions, valuation, discount, noise, epsilon,
            distort, rule, level, q0, available, step_size, seed,
        )  # fmt: skip
        self._masks = None

    def act(self, state: ArrayLike, mask: ArrayLike | None = None) -> Integers:
        """Return each agent's action. See `Agent.act`; `mask` has shape (size, actions)."""
        state, masks = self._indices("state", state), self._mask("mask", mask)
        chosen = np.empty(self.size, np.int64)
        error, agent = self._act(state, masks, chosen)
        if error:
            self._refuse(error, agent, state[agent])
        self._remember(state, masks, True)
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
    ) -> Integers:
        """Let each agent learn from a transition. See `Agent.observe`.

        If any entry is refused, no agent is changed.

        Returns
        -------
        ndarray of int
            The next actions, which ``act(next_state)`` also returns; -1 where an episode ends.
        """
        state, action = self._indices("state", state), self._indices("action", action)
        reward = self._spread("reward", checks.floats("reward", reward))
        next_state = self._indices("next_state", next_state)
        ending, masks = None, self._mask("next_mask", next_mask)
        for bit, (name, flags) in enumerate([("terminated", terminated), ("truncated", truncated)]):
            if flags is not None:
                code = (self._spread(name, checks.booleans(name, flags)) != 0) * np.uint8(1 << bit)
                ending = code if ending is None else ending | code
        chosen = np.empty(self.size, np.int64)
        error, i = self._observe(state, action, reward, next_state, ending, masks, chosen)
        if error:
            self._refuse(error, i, state[i], action[i], reward[i], next_state[i])
        self._remember(
            next_state, masks, True if masks is None or ending is None else ending % 2 == 0
        )
        return chosen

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

    def save(self, path: files.FilePath) -> None:
        """Write the population to a versioned .npz file, atomically. See `load`."""
        self._save(path, "Population")

    @classmethod
    def load(cls, path: files.FilePath) -> Self:
        """Read what `save` wrote."""
        return cls._load(path, "Population")

    def _spread(self, name: str, values: NDArray[Any], *trailing: int) -> NDArray[Any]:
        shape = (self.size, *trailing)
        if values.shape == trailing:
            return np.full(shape, values)
        return checks.shaped(name, values, shape, "(size, actions)" if trailing else "(size,)")

    def _indices(self, name: str, values: ArrayLike) -> Integers:
        array = checks.numeric(name, values)
        if array.dtype.kind == "f":  # the kernel checks integers' range
            array = checks.indices(name, array, self.actions if name == "action" else self.states)
        return self._spread(name, np.asarray(array, np.int64, order="C"))

    def _mask(self, name: str, mask: ArrayLike | None) -> Booleans | None:
        return (
            None if mask is None else self._spread(name, checks.booleans(name, mask), self.actions)
        )

    def _remember(self, state: Integers, masks: Booleans | None, used: Booleans | bool) -> None:
        if masks is None:
            return
        if self._masks is None:
            self._masks = np.ones((self.size, self.states, self.actions), bool)
        agents = np.flatnonzero(np.broadcast_to(used, self.size))
        whole = np.dtype((np.void, self.actions))  # a row as one item is several times faster
        self._masks.view(whole)[agents, state[agents], 0] = masks.view(whole)[agents, 0]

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

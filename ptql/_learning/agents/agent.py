"""One learner inside a loop of the user's."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from ptql._kernels.learning import agent_batch
from ptql._learning.agents.base import Embedded
from ptql._learning.agents.compiled import Functions
from ptql._mdp import labels
from ptql._model.learner import UNCHANGED, Learner
from ptql._model.noise import Noise
from ptql._util import checks
from ptql._util.types import Booleans, Floats, Integers, Seed
from ptql.schedules import Schedule
from ptql.valuations import Valuation


class Agent(agent_batch.One, Embedded):
    """A learner that acts and observes in an environment of yours. It needs no MDP.

    It makes the same step as `learn`. It can be pickled, copied and saved, and goes on bit for bit.

    Parameters
    ----------
    states, actions : int
    valuation : Learner, Valuation or scipy.LowLevelCallable, optional
        The learner, or the curve u of one that is otherwise ``Learner()``.
    discount : float
    noise, epsilon, distort, rule, level : optional
        These replace that part of the `Learner`.
    learner : Learner, optional
        The learner that the other arguments amend.
    q0 : float or array_like of shape (states, actions)
    available : array_like of bool, shape (states, actions), optional
        The actions that exist. For limits that change, pass masks to `act` and `observe`.
    step_size, seed : optional
        As in `learn`.

    Examples
    --------
    >>> agent = Agent(states=1, actions=2, discount=0.5, seed=0)
    >>> for _ in range(1000):
    ...     action = agent.act(0)
    ...     _ = agent.observe(0, action, reward=action, next_state=0)
    >>> agent.policy.tolist()
    [1]
    """

    _many = False
    _masks: dict[int, bytes]  # the latest of each state

    def __init__(
        self,
        states: int,
        actions: int,
        valuation: Learner | Valuation | None = None,
        *,
        discount: float,
        noise: Noise | float | None = UNCHANGED,
        epsilon: float = UNCHANGED,
        distort: str = UNCHANGED,
        rule: str = UNCHANGED,
        level: float = UNCHANGED,
        learner: Learner | None = None,
        q0: ArrayLike = 0.0,
        available: ArrayLike | None = None,
        step_size: Schedule | float | None = None,
        seed: Seed = None,
    ) -> None:
        self._set_up(
            1, states, actions, valuation, discount=discount, noise=noise, epsilon=epsilon,
            distort=distort, rule=rule, level=level, learner=learner, q0=q0, available=available,
            step_size=step_size, seed=seed,
        )  # fmt: skip
        self._masks = {}

    @property
    def q(self) -> Floats:
        """A read-only copy of the table, with -inf at unavailable actions."""
        return checks.frozen(self._export()[0].reshape(self.states, self.actions))

    @property
    def visits(self) -> Integers:
        """The number of updates of each pair."""
        return checks.frozen(self._export()[1].reshape(self.states, self.actions))

    @property
    def policy(self) -> Integers:
        """The greedy action in each state, among those that its latest mask allowed."""
        return self._greedy(self._latest_masks()).ravel()

    @property
    def ctypes(self) -> Functions:
        """The agent's address, and `act` and `observe` as functions that Numba can call."""
        return Functions.at(int(self._addresses()[0]))

    def _mask_bytes(self, name: str, mask: ArrayLike) -> bytes:
        if type(mask) is np.ndarray and mask.shape == (self.actions,) and mask.dtype.char in "?bB":
            flags = mask.tobytes()  # Gymnasium's masks, without the cost of the general checks
            if not flags.translate(None, b"\0\1"):
                return flags
        allowed = checks.booleans(name, labels.align(name, mask, range(self.actions)))
        return checks.shaped(name, allowed, (self.actions,), "(actions,)").tobytes()

    def _latest_masks(self) -> Booleans | None:
        if not self._masks:
            return None
        masks = np.ones((1, self.states, self.actions), bool)
        for state, flags in self._masks.items():
            masks[0, state] = np.frombuffer(flags, bool)
        return masks

    def _adopt_masks(self, masks: Booleans | None) -> None:
        self._masks = {} if masks is None else dict(enumerate(row.tobytes() for row in masks[0]))

    def __repr__(self) -> str:
        return f"Agent(states={self.states}, actions={self.actions}, steps={self.steps:,})"

"""One learner inside a loop of the user's."""

from __future__ import annotations

from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from ptql._kernels.learning import agent_batch
from ptql._learning.agents import logs
from ptql._learning.agents.base import Embedded
from ptql._learning.agents.compiled import Functions
from ptql._learning.runs.job import MOST_STEPS
from ptql._learning.runs.recording import History
from ptql._mdp import labels
from ptql._mdp.mdp import MDP, HasMDP, as_mdp
from ptql._model.learner import UNCHANGED, Learner
from ptql._model.noise import Noise
from ptql._util import checks
from ptql._util.progress import Progress
from ptql._util.types import Booleans, Floats, Integers, Seed
from ptql.schedules import Schedule
from ptql.valuations import Valuation

_STEPS_AT_ONCE = 2**18  # between looks at Ctrl-C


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

    def replay(
        self,
        log: Any,
        steps: int | None = None,
        *,
        like: MDP | HasMDP | None = None,
        progress: bool | None = None,
        **reading: Unpack[logs.Reading],
    ) -> None:
        """Learn from recorded transitions, as by `observe`. On any error it is left as it was.

        An on-policy rule values the action that the agent itself would take next.

        Parameters
        ----------
        log : DataFrame, path, open file, dict of columns, `td.Transitions` or History
            A row for each transition, in order, with the columns of `MDP.from_table` but no chance.
        steps : int, optional
            The updates to make, going round the log; one pass by default.
        like : MDP or Model, optional
            Whose labels the log uses. Without one it holds indices.
        progress : bool, optional
            As in `learn`.
        columns, case_sensitive, encoding, decimal : optional
            As in `MDP.from_table`.

        Examples
        --------
        >>> agent = Agent(states=2, actions=1, discount=0.5, step_size=1)
        >>> agent.replay({"s": [0, 1], "a": [0, 0], "r": [1, 4], "next_state": [1, 0]}, steps=3)
        >>> agent.q.tolist()
        [[3.25], [4.5]]
        """
        known: Any = range(self.states), range(self.actions)
        if like is not None:
            if (mdp := as_mdp(like)).available.shape != (self.states, self.actions):
                raise ValueError(f"like must have the states and actions of {self!r}, got {mdp!r}")
            known = mdp.state_labels, mdp.action_labels
        elif isinstance(log, History) and log._labels:
            known = None if tuple(map(len, log._labels)) == (self.states, self.actions) else known
        self._learn_from(logs.read(log, known, **reading), steps, progress)

    def _learn_from(self, log: logs.Log, steps: int | None, progress: bool | None) -> None:
        rows, before = len(log.state), (*self._export(), self._counters())
        steps = (
            rows if steps is None else checks.integer("steps", steps, 0, MOST_STEPS - self.steps)
        )
        with Progress(steps, progress) as meter:
            for done in range(0, steps, _STEPS_AT_ONCE):
                count = min(steps - done, _STEPS_AT_ONCE)
                error, row = self._replay(*log[:5], done % rows, count)
                if error:
                    self._restore(*before)
                    state = log.state_labels[log.state[row]]
                    try:
                        self._refuse(error, None, state, log.action_labels[log.action[row]])
                    except ValueError as refusal:
                        raise type(refusal)(f"transition {row:,}: {refusal}") from None
                meter.add(count)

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

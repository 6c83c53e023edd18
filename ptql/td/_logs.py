"""Q-learning from recorded transitions."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ptql._learning.agents import logs
from ptql._learning.agents.agent import Agent
from ptql._learning.starts import given_start
from ptql._mdp import outcome_table
from ptql._mdp.mdp import MDP, HasMDP, as_mdp
from ptql._util import checks
from ptql._util.errors import Interrupted
from ptql._util.results import Result, Tidy
from ptql._util.types import Floats, Integers, Label


@dataclass(frozen=True, eq=False, repr=False)
class ActionValues(Result):
    """What `q_learning` learned from a log.

    Attributes
    ----------
    q : ndarray of shape (S, A)
        An action that the log never tried in a state has -inf there. A state that it never left
        still holds `q0`.
    visits : ndarray of shape (S, A)
    residual : float
        The largest mean TD error of a pair over the log: 0 at the optimum of its empirical model.
    unknown_states : int
        The number of states that the log goes on to and never leaves, so that `q0` stands in for
        their future.
    """

    q: Floats
    visits: Integers
    residual: float
    unknown_states: int

    _shown = "policy"

    @property
    def policy(self) -> Integers:
        """The greedy action in each state; the first, where several tie."""
        return np.asarray(self.q.argmax(axis=1))

    @property
    def state_labels(self) -> Sequence[Label]:
        """The label of each row of `q`."""
        return self._states(len(self.q))

    @property
    def action_labels(self) -> Sequence[Label]:
        """The label of each column of `q`."""
        return self._actions(self.q.shape[1])

    @property
    def steps(self) -> int:
        """The updates made."""
        return int(self.visits.sum())

    def _tidy(self) -> Tidy:
        return self._by_pair(self.q, None, visits=self.visits)

    def _tidy_policy(self) -> Tidy:
        return self._by_state(self.q, None)

    def __repr__(self) -> str:
        return (
            f"ActionValues(steps={self.steps:,}, q of shape {self.q.shape}, "
            f"residual={self.residual:.3g}, unknown_states={self.unknown_states})"
        )


def from_log(
    source: Any,
    steps: int | None,
    discount: float | None,
    reading: Mapping[str, Any],
    like: MDP | HasMDP | None,
    q0: Any = None,
    step_size: Any = None,
    progress: bool | None = None,
) -> ActionValues:
    """Make `steps` updates along the log, going round it as often as that takes."""
    mdp = None if like is None else as_mdp(like)
    if discount is None:
        if mdp is None:
            raise TypeError("q_learning from a log needs a discount")
        discount = mdp.discount
    log = logs.read(source, (mdp.state_labels, mdp.action_labels) if mdp else None, **reading)
    shape = len(log.state_labels), len(log.action_labels)
    outcome_table.check_size(*shape, len(log.state))
    checks.fits(64 * shape[0] * shape[1], f"a table of shape {shape}")
    pair = log.state * shape[1] + log.action
    counts = np.bincount(pair, minlength=shape[0] * shape[1])
    tried = counts.reshape(shape) > 0
    never_left = np.asarray(~tried.any(axis=1))
    available = tried | never_left[:, None] & (mdp.available if mdp else True)
    start = given_start(
        0 if q0 is None else q0, 1, available, (log.state_labels, log.action_labels)
    )
    agent = Agent(
        *shape,
        discount=discount,
        rule="q_learning",
        available=available,
        q0=start.full_tables(available)[0],
        step_size=step_size,
        seed=0,  # its own choices play no part
    )

    def result() -> ActionValues:
        q = agent.q
        future = np.where(log.terminated, 0, q.max(axis=1)[log.next_state])
        errors = np.bincount(pair, log.reward + discount * future - q.flat[pair], len(counts))
        residual = float(np.abs(errors / np.maximum(counts, 1)).max())
        unknown = np.unique(log.next_state[~log.terminated & never_left[log.next_state]])
        return ActionValues(q, agent.visits, residual, len(unknown))._labelled(log)

    try:
        agent._learn_from(log, steps, progress)
    except KeyboardInterrupt:
        raise Interrupted(result()) from None
    return result()

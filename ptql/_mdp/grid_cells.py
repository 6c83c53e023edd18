"""The cells of a grid world in which no agent chooses: goals, holes, cliffs and walls."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ptql._mdp.mdp import MDP
from ptql._util.types import Booleans, Integers


class Landmarks(NamedTuple):
    """For each state, whether it is of this kind. No state is of two."""

    goal: Booleans  # an end, entered for the best reward that the model has
    end: Booleans  # any other place where the episode is over
    never_entered: Booleans  # a cliff or a wall

    @property
    def any(self) -> Booleans:
        return self.goal | self.end | self.never_entered


def outcome_pairs(mdp: MDP) -> tuple[Integers, Integers]:
    """Return the state and the action of each outcome."""
    return np.divmod(np.repeat(np.arange(mdp.available.size), np.diff(mdp.offsets)), mdp.actions)


def landmarks(mdp: MDP) -> Landmarks:
    """Tell the cells by the ways into them, since a table may list moves out of any cell."""

    def among(states: Integers) -> Booleans:
        return np.asarray(np.bincount(states, minlength=mdp.states) > 0)

    state, target = outcome_pairs(mdp)[0], mdp.next_state
    entering, start = target != state, mdp.initial > 0
    inert = ~among(state[entering | (mdp.reward != 0)])
    entered = start | among(target[entering])
    ends = entered & (inert | ~(start | among(target[entering & ~mdp.terminated])))
    least, best = mdp.reward_range
    goal = ends & among(target[entering & (mdp.reward == best)]) & (least < best)
    return Landmarks(goal, ends & ~goal, ~entered)

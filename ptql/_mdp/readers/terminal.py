"""The `terminal` argument: states that end the episode on entry."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ptql._mdp import labels, outcome_table, starts
from ptql._util import checks
from ptql._util.types import Booleans, Floats, Integers, Label

Terminal: TypeAlias = Label | Iterable[Label] | ArrayLike | bool


class Outcomes(NamedTuple):
    """Parallel arrays, with states and actions as indices."""

    state: Integers
    action: Integers
    next_state: Integers
    probability: Floats
    reward: Floats
    terminated: Booleans


class RewardError(outcome_table.PlacedError):
    """The outcome `place` pays a reward in a terminal state."""


def is_given(terminal: Terminal) -> bool:
    return not (
        terminal is None or terminal is False or (isinstance(terminal, tuple) and not terminal)
    )


def select(terminal: Any, states: Sequence[Label], never_left: Booleans) -> Booleans:
    """Read a label, several, a mask by state, or True for the states that are `never_left`."""
    final = np.zeros(len(states), bool)
    if terminal is True or not is_given(terminal):
        return never_left if terminal else final
    is_one = isinstance(terminal, tuple) and terminal in states
    if is_one or isinstance(terminal, str) or not isinstance(terminal, Iterable):
        terminal = [terminal]
    listed = list(terminal.values() if isinstance(terminal, dict) else terminal)
    if listed and all(isinstance(entry, (bool, np.bool_)) for entry in listed):
        mask = checks.booleans("terminal", labels.align("terminal", terminal, states, fill=False))
        return checks.shaped("terminal", mask, final.shape, "(states,)")
    final[labels.places("terminal", terminal if isinstance(terminal, dict) else listed, states)] = 1
    return final


def end_at(
    final: Booleans, outcomes: Outcomes, states: Sequence[Label], rewards_count: bool | None
) -> Outcomes:
    """Terminate the outcomes that enter a `final` state, or its own if their rewards count."""
    if rewards_count is not None:
        checks.instance("terminal_rewards", rewards_count, bool)
    if not final.any():
        return outcomes
    state, action, target, chance, reward, ends = outcomes
    own, pays = final[state], np.zeros(len(states), bool)
    paying = own & (chance > 0) & (reward != 0) & (reward != -np.inf)
    if rewards_count is None and paying.any():
        row = int(paying.argmax())
        raise RewardError(
            f"the terminal state {states[state[row]]!r} has a reward of {reward[row]:g}; pass "
            "terminal_rewards=True to earn it once before the episode ends, or "
            "terminal_rewards=False to drop it",
            row,
        )
    if rewards_count:
        pays[state[paying]] = True
    else:
        reward = np.where(paying, 0, reward)
    has_rows = np.bincount(state, minlength=len(states)) > 0
    target = np.where(own & has_rows[target], state, target)
    return Outcomes(state, action, target, chance, reward, ends | own | (final & ~pays)[target])


def default_start(table: outcome_table.OutcomeTable, final: Booleans) -> Floats | None:
    """Return the uniform distribution over the states in which no episode has ended."""
    return starts.uniform_outside(final | table.terminal_states())

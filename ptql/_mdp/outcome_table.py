"""The one checked, canonical table of outcomes that every kernel trusts."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ptql._kernels.mdp import assembly
from ptql._mdp import sorting
from ptql._util import checks
from ptql._util.types import Booleans, Floats, Integers, Label

MOST_ACTIONS = 2**20 - 1
MOST_ENTRIES = 2**31 - 1  # of pairs, and of outcomes: kernels index both with 32 bits
ROW_SUM_TOLERANCE = 1.001e-3  # lets thirds written as 0.333 pass


class PlacedError(ValueError):
    """An error whose `place` lets a reader of files find the line."""

    def __init__(self, message: str, place: int = 0) -> None:
        super().__init__(message)
        self.place = place


class NoActionError(PlacedError):
    """The state `place` has no action."""


class RowSumError(PlacedError):
    """The probabilities of the pair `place` do not sum to 1."""


class OutcomeTable(NamedTuple):
    """Outcomes sorted by pair, next state, termination and reward, with positive probabilities."""

    state_labels: Sequence[Label]
    action_labels: Sequence[Label]
    offsets: Integers
    next_state: NDArray[np.int32]
    probability: Floats
    reward: Floats  # (S, A) if it depends on the pair alone, else one for each outcome
    terminated: Booleans

    def pairs(self) -> Integers:
        """Return the pair of each outcome."""
        return np.repeat(np.arange(len(self.offsets) - 1), np.diff(self.offsets))

    def sources(self) -> Integers:
        """Return the state that each outcome leaves."""
        counts = np.diff(self.offsets[:: len(self.action_labels)])
        return np.repeat(np.arange(len(counts)), counts)

    def outcome_rewards(self) -> Floats:
        if self.reward.ndim == 1:
            return self.reward
        return np.repeat(self.reward, np.diff(self.offsets))

    def paying_states(self) -> Booleans:
        """Return the states in which some outcome has a reward."""
        if self.reward.ndim == 2:
            return np.asarray(self.reward.any(axis=1))
        return np.logical_or.reduceat(
            self.reward != 0, self.offsets[: -1 : len(self.action_labels)]
        )

    def terminal_states(self) -> Booleans:
        """Return the states that terminated outcomes enter, and where no action moves or pays."""
        final = np.zeros(len(self.state_labels), bool)
        if self.terminated.any():
            final[self.next_state[self.terminated]] = True
            state = self.sources()
            final[state[self.next_state != state]] = final[self.paying_states()] = False
        return final

    def name_pair(self, pair: int) -> str:
        state, action = divmod(pair, len(self.action_labels))
        return f"state {self.state_labels[state]!r}, action {self.action_labels[action]!r}"

    def name_outcome(self, outcome: int) -> str:
        pair = int(np.searchsorted(self.offsets, outcome, "right")) - 1
        return f"{self.name_pair(pair)}, next state {self.state_labels[self.next_state[outcome]]!r}"


class Reading(NamedTuple):
    """What a reader found: the outcomes, a start if not a uniform one, and the counts of a log."""

    table: OutcomeTable
    start: Any = None
    counts: NDArray[Any] | None = None


def row_sums(values: Floats, offsets: Integers) -> Floats:
    """Return the sum of `values` over each pair's outcomes."""
    sums, filled = np.zeros(len(offsets) - 1), offsets[1:] > offsets[:-1]
    if len(values):
        sums[filled] = np.add.reduceat(values, offsets[:-1][filled])
    return sums


def check_size(states: int, actions: int, outcomes: int) -> None:
    """Refuse a model past the stated limits, before anything of its size is allocated."""
    checks.integer("the number of states", states, 1, MOST_ENTRIES)
    checks.integer("the number of actions", actions, 1, MOST_ACTIONS)
    checks.integer("states × actions", states * actions, 1, MOST_ENTRIES)
    checks.integer("the number of outcomes", outcomes, 0, MOST_ENTRIES)
    checks.fits(
        40 * states * actions + 24 * outcomes,
        f"an MDP of {states:,} states, {actions:,} actions and {outcomes:,} outcomes",
    )


def from_rows(
    offsets: Integers,
    next_state: NDArray[np.int32],
    probability: Floats,
    reward: Floats,
    allowed: Booleans,
    labels: tuple[Sequence[Label], Sequence[Label]] | None = None,
) -> OutcomeTable:
    """Adopt new arrays whose rows have increasing next states and no zero probability."""
    states, actions = labels or map(range, allowed.shape)
    terminated = np.zeros(len(probability), bool)
    table = OutcomeTable(states, actions, offsets, next_state, probability, reward, terminated)
    return _finish(table, allowed.ravel())


def with_rewards(table: OutcomeTable, reward: Floats) -> OutcomeTable:
    """Adopt new rewards, by pair or by outcome."""
    allowed, varied = table.offsets[1:] > table.offsets[:-1], table.reward.ndim == 1
    table, _ = _feasible(table._replace(reward=reward), allowed)
    _check_actions(table, table.offsets[1:] > table.offsets[:-1])
    return sorted_again(table) if reward.ndim == 1 or varied else table


def sorted_again(table: OutcomeTable) -> OutcomeTable:
    """Restore the order of a table whose rewards or endings changed, and merge what is alike."""
    columns = table.next_state, table.probability, table.outcome_rewards(), table.terminated
    return _compact(_merge_repeats(*_sorted(table[:2], table.pairs(), *columns)))


def offsets_of(counts: NDArray[Any]) -> Integers:
    """Return where each row starts, and then where the last one ends."""
    offsets = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=offsets[1:])
    return offsets


def from_columns(
    state: ArrayLike,
    action: ArrayLike,
    next_state: ArrayLike,
    probability: ArrayLike,
    reward: ArrayLike,
    terminated: ArrayLike | None = None,
    labels: tuple[Sequence[Label] | None, Sequence[Label] | None] = (None, None),
    *,
    counted: bool = False,
) -> OutcomeTable:
    """Read parallel arrays; `labels` names the states and the actions, and fixes their number.

    If the outcomes are `counted`, `probability` holds how often each was seen.
    """
    most_states = len(labels[0]) if labels[0] else MOST_ENTRIES
    most_actions = len(labels[1]) if labels[1] else MOST_ACTIONS
    source = checks.indices("state", state, most_states)
    if source.ndim != 1 or not source.size:
        raise ValueError(f"state must be a 1-D array of outcomes, got shape {source.shape}")
    checks.fits(130 * len(source), f"sorting {len(source):,} outcomes")

    def column(name: str, values: NDArray[Any]) -> NDArray[Any]:
        return checks.shaped(name, values, source.shape, "(outcomes,)")

    move = column("action", checks.indices("action", action, most_actions))
    target = column("next_state", checks.indices("next_state", next_state, most_states))
    chance = column("probability", checks.floats("probability", probability))
    payoff = column("reward", checks.floats("reward", reward))
    ends = np.zeros(len(source), bool)
    if terminated is not None:
        ends = column("terminated", checks.booleans("terminated", terminated))
    state_labels = labels[0] or range(max(source.max(), target.max()) + 1)
    action_labels = labels[1] or range(move.max() + 1)
    states, actions = len(state_labels), len(action_labels)
    if states > 2 * len(source):  # a stray id: name a state that it skips, and allocate nothing
        skipped = np.setdiff1d(np.arange(2 * len(source) + 1), np.append(source, target))
        raise _no_action(state_labels, int(skipped[0]))
    check_size(states, actions, len(source))
    columns = [source * actions + move, target, chance, payoff, ends]
    final = _only_ended_in(states, source, target, ends)
    if len(final):  # every state needs an action: theirs ends the episode with no reward
        loops: list[ArrayLike] = [final * actions, final, 1.0, 0.0, True]
        columns = [
            np.concatenate([old, np.broadcast_to(new, final.shape)])
            for old, new in zip(columns, loops, strict=True)
        ]
    table, pair = _sorted((state_labels, action_labels), *columns)
    if counted:
        table = _merge_repeats(table, pair)
        pair = table.pairs()
        totals = row_sums(table.probability, table.offsets)
        table = table._replace(probability=table.probability / totals[pair])
    _check_probabilities(table)
    return _finish(_merge_repeats(table, pair), table.offsets[1:] > table.offsets[:-1])


def _sorted(
    labels: tuple[Sequence[Label], Sequence[Label]],
    pair: Integers,
    target: NDArray[Any],
    chance: Floats,
    reward: Floats,
    ends: Booleans,
) -> tuple[OutcomeTable, Integers]:
    """Return the outcomes in order, and the pair of each."""
    states, actions = map(len, labels)
    order = _canonical_order((pair * states + target) * 2 + ends, reward, chance)
    offsets = offsets_of(np.bincount(pair, minlength=states * actions))
    columns = target[order].astype(np.int32), chance[order], reward[order] + 0.0, ends[order]
    table = OutcomeTable(labels[0], labels[1], offsets, *columns)
    return table, table.pairs()


def _only_ended_in(states: int, source: Integers, target: Integers, ends: Booleans) -> Integers:
    """Return the states with no action that are reached by terminated outcomes alone."""
    final = np.zeros(states, bool)
    if ends.any():
        final[target[ends]] = True
        final[target[~ends]] = final[source] = False
    return np.flatnonzero(final)


def _canonical_order(key: Integers, reward: Floats, probability: Floats) -> Integers:
    """Sort by `key`, and ties by the rest, so that the order of the input changes no bit."""
    order, key = sorting.ordered(key)
    for column in reward, probability:
        same = key[1:] == key[:-1]
        if not same.any() or column.min() == column.max():
            continue
        tied = np.flatnonzero(np.append(same, False) | np.append(False, same))
        distinct, rank = sorting.ranks(column[rows := order[tied]])
        key = np.append(0, (~same).cumsum()) * len(distinct)
        within, key[tied] = sorting.ordered(key[tied] + rank)
        order[tied] = rows[within]
    return order


def _merge_repeats(table: OutcomeTable, pair: Integers) -> OutcomeTable:
    """Add the probabilities of identical outcomes, and drop impossible ones."""
    new = np.zeros(len(pair), bool)
    new[:1] = True
    for column in (pair, table.next_state, table.terminated, table.reward):
        new[1:] |= column[1:] != column[:-1]
    if new.all() and table.probability.all():
        return table
    first = np.flatnonzero(new)
    probability = np.add.reduceat(table.probability, first)
    kept = first[probability > 0]
    return table._replace(
        offsets=offsets_of(np.bincount(pair[kept], minlength=len(table.offsets) - 1)),
        next_state=table.next_state[kept],
        probability=probability[probability > 0],
        reward=table.reward[kept],
        terminated=table.terminated[kept],
    )


def are_probabilities(values: Floats) -> Booleans:
    """Return where `values` lie in [0, 1], as nearly as a row must sum to 1."""
    return (values >= 0) & (values <= 1 + ROW_SUM_TOLERANCE)


def _check_probabilities(table: OutcomeTable) -> None:
    good = are_probabilities(table.probability)
    checks.every("a probability", table.probability, good, "in [0, 1]", table.name_outcome)


def _check_rewards(table: OutcomeTable) -> None:
    place = table.name_outcome if table.reward.ndim == 1 else table.name_pair
    checks.every("a reward", table.reward, np.isfinite(table.reward), "finite", place)


def _no_action(labels: Sequence[Label], state: int) -> NoActionError:
    return NoActionError(
        f"state {labels[state]!r} has no action; each of the {len(labels):,} states needs one, "
        "unless only terminated outcomes reach it",
        state,
    )


def _feasible(table: OutcomeTable, allowed: Booleans) -> tuple[OutcomeTable, Booleans]:
    """Make the pairs that can have a reward of -inf unavailable, and check the other rewards."""
    if np.isfinite(table.reward).all():
        return table, allowed
    pair, reward = table.pairs(), table.reward
    barred = (reward == -np.inf).ravel()
    if reward.ndim == 1:
        barred = np.bincount(pair[barred], minlength=len(allowed)) > 0
    kept = ~barred[pair]
    table = table._replace(
        offsets=offsets_of(np.where(barred, 0, np.diff(table.offsets))),
        next_state=table.next_state[kept],
        probability=table.probability[kept],
        reward=reward[kept] if reward.ndim == 1 else np.where(reward == -np.inf, 0, reward),
        terminated=table.terminated[kept],
    )
    _check_rewards(table)
    return table, allowed & ~barred


def _check_actions(table: OutcomeTable, allowed: Booleans) -> None:
    if not allowed.all():
        acting = allowed.reshape(len(table.state_labels), -1).any(axis=1)
        if not acting.all():
            raise _no_action(table.state_labels, int(acting.argmin()))


def _check_rows(
    table: OutcomeTable, allowed: Booleans, tolerance: float, rescaled: Floats | None = None
) -> None:
    """Refuse a state with no allowed pair, and an allowed pair whose row is no distribution."""
    _check_actions(table, allowed)
    pair = assembly.first_bad_row(table.offsets, allowed, table.probability, tolerance, rescaled)
    if pair >= 0:
        _check_probabilities(table)
        total = table.probability[table.offsets[pair] : table.offsets[pair + 1]].sum()
        raise RowSumError(
            f"the probabilities of {table.name_pair(pair)} must sum to 1 "
            f"(within {tolerance:.1g}), got {total:.12g}",
            pair,
        )


def _finish(table: OutcomeTable, allowed: Booleans) -> OutcomeTable:
    """Check the rewards, and check and renormalise the rows."""
    table, allowed = _feasible(table, allowed)
    _check_rows(table, allowed, ROW_SUM_TOLERANCE, rescaled=table.probability)
    return _compact(table)


def _compact(table: OutcomeTable) -> OutcomeTable:
    """Store rewards by pair where that loses nothing."""
    if table.reward.ndim == 1:
        by_pair = np.empty((len(table.state_labels), len(table.action_labels)))
        if assembly.constant_rows(table.offsets, table.reward, by_pair.ravel()):
            return table._replace(reward=by_pair)
    return table


def check_stored(table: OutcomeTable) -> None:
    """Prove every invariant of a table that came from a file, and change no bit of it."""
    states, actions = len(table.state_labels), len(table.action_labels)
    outcomes = table.probability.size
    check_size(states, actions, outcomes)
    layouts = {
        "offsets": (np.int64, (states * actions + 1,)),
        "next_state": (np.int32, (outcomes,)),
        "probability": (np.float64, (outcomes,)),
        "reward": (np.float64, (states, actions) if table.reward.ndim == 2 else (outcomes,)),
        "terminated": (np.bool_, (outcomes,)),
    }
    for name, (dtype, shape) in layouts.items():
        array = getattr(table, name)
        if array.dtype != dtype or array.shape != shape or not array.flags.c_contiguous:
            raise ValueError(
                f"{name} must be C-ordered {np.dtype(dtype)} of shape {shape}, "
                f"got {array.dtype} of shape {array.shape}"
            )
    offsets = table.offsets
    if offsets[0] != 0 or offsets[-1] != outcomes or (offsets[1:] < offsets[:-1]).any():
        raise ValueError(f"offsets must rise from 0 to {outcomes}")
    checks.indices("next_state", table.next_state, states)
    checks.booleans("terminated", table.terminated.view(np.uint8))
    _check_rewards(table)
    chance = table.probability
    checks.every("a probability", chance, chance > 0, "above 0", table.name_outcome)
    counts = np.diff(offsets)
    _check_rows(table, counts > 0, 1e-12)
    steps = np.diff(table.next_state.astype(np.int64) * 2 + table.terminated)
    rising = np.append(True, steps > 0)
    if table.reward.ndim == 1:
        rising[1:] |= (steps == 0) & (table.reward[1:] > table.reward[:-1])
    elif table.reward.ravel()[counts == 0].any():
        raise ValueError("the reward of an unavailable action must be 0")
    rising[offsets[:-1][counts > 0]] = True
    checks.every("next_state", table.next_state, rising, "in order", table.name_outcome)

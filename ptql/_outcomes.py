"""Turn users' arrays into the one checked, canonical table of outcomes that kernels trust."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ptql import _checks
from ptql._types import Booleans, Floats, Integers, Label

MOST_ACTIONS = 2**20 - 1
MOST_ENTRIES = 2**31 - 1  # of pairs, and of outcomes: kernels index both with 32 bits
ROW_SUM_TOLERANCE = 1.001e-3  # lets thirds written as 0.333 pass


class _PlacedError(ValueError):
    """An error whose `place` lets a reader of files find the line."""

    def __init__(self, message: str, place: int = 0) -> None:
        super().__init__(message)
        self.place = place


class NoActionError(_PlacedError):
    """The state `place` has no action."""


class RowSumError(_PlacedError):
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

    def name_pair(self, pair: int) -> str:
        state, action = divmod(pair, len(self.action_labels))
        return f"state {self.state_labels[state]!r}, action {self.action_labels[action]!r}"

    def name_outcome(self, outcome: int) -> str:
        pair = int(np.searchsorted(self.offsets, outcome, "right")) - 1
        return f"{self.name_pair(pair)}, next state {self.state_labels[self.next_state[outcome]]!r}"


def row_sums(values: Floats, offsets: Integers) -> Floats:
    """Return the sum of `values` over each pair's outcomes."""
    sums, filled = np.zeros(len(offsets) - 1), offsets[1:] > offsets[:-1]
    if len(values):
        sums[filled] = np.add.reduceat(values, offsets[:-1][filled])
    return sums


def check_size(states: int, actions: int, outcomes: int) -> None:
    """Refuse a model past the stated limits, before anything of its size is allocated."""
    _checks.integer("the number of states", states, 1, MOST_ENTRIES)
    _checks.integer("the number of actions", actions, 1, MOST_ACTIONS)
    _checks.integer("states × actions", states * actions, 1, MOST_ENTRIES)
    _checks.integer("the number of outcomes", outcomes, 0, MOST_ENTRIES)
    _checks.fits(
        40 * states * actions + 24 * outcomes,
        f"an MDP of {states:,} states, {actions:,} actions and {outcomes:,} outcomes",
    )


def start_distribution(initial: ArrayLike | None, states: int) -> Floats:
    """Return `initial` as a new distribution over the states."""
    if initial is None:
        return np.full(states, 1 / states)
    given = _checks.finite("initial", initial)
    if given.ndim == 0:
        sure = np.zeros(states)
        sure[_checks.integer("initial", float(given), 0, states - 1)] = 1
        return sure
    _checks.shaped("initial", given, (states,), "(states,)")
    _checks.every("initial", given, given >= 0, "at least 0")
    total = float(given.sum())
    if abs(total - 1) > ROW_SUM_TOLERANCE:
        raise ValueError(f"initial must sum to 1, got {total:.6g}")
    return given.copy() if abs(total - 1) < 1e-13 else given / total  # so a copy keeps its bits


def from_matrices(transitions: Any, rewards: Any, available: ArrayLike | None) -> OutcomeTable:
    """Read dense (S, A, S) or sparse (S * A, S) transitions."""
    sparse = hasattr(transitions, "tocsr")
    if not sparse:
        transitions = _checks.numeric("transitions", transitions)
    states, actions = _model_shape(transitions.shape, sparse)
    check_size(states, actions, 0)
    allowed = np.ones((states, actions), bool)
    if available is not None:
        allowed = _checks.booleans("available", available)
        _checks.shaped("available", allowed, (states, actions), "(states, actions)")
    allowed = allowed.ravel()
    read = _sparse_rows if sparse else _dense_rows
    offsets, next_state, probability = read(transitions, allowed)
    check_size(states, actions, len(probability))
    reward = _read_rewards(rewards, allowed.reshape(states, actions), offsets, next_state)
    return from_rows(offsets, next_state, probability, reward, allowed.reshape(states, actions))


def from_rows(
    offsets: Integers,
    next_state: NDArray[np.int32],
    probability: Floats,
    reward: Floats,
    allowed: Booleans,
) -> OutcomeTable:
    """Adopt new arrays whose rows have increasing next states and no zero probability."""
    states, actions = allowed.shape
    terminated = np.zeros(len(probability), bool)
    table = OutcomeTable(
        range(states), range(actions), offsets, next_state, probability, reward, terminated
    )
    _check_entries(table)
    return _finish(table, allowed.ravel())


def _model_shape(shape: tuple[int, ...], sparse: bool) -> tuple[int, int]:
    if sparse and len(shape) == 2 and shape[1] and shape[0] % shape[1] == 0:
        return shape[1], shape[0] // shape[1]
    if not sparse and len(shape) == 3 and shape[0] == shape[2]:
        return shape[0], shape[1]
    wanted = "(states * actions, states)" if sparse else "(states, actions, states)"
    toolbox = len(shape) == 3 and shape[1] == shape[2]
    hint = "; for (actions, states, states) use MDP.from_toolbox" if toolbox else ""
    raise ValueError(f"transitions must have shape {wanted}, got {shape}{hint}")


def _dense_rows(
    transitions: NDArray[Any], allowed: Booleans
) -> tuple[Integers, NDArray[np.int32], Floats]:
    states = len(transitions)
    rows = transitions.reshape(-1, states)
    targets = np.broadcast_to(np.arange(states, dtype=np.int32), rows.shape)
    if allowed.all() and rows.min() > 0:
        offsets = np.arange(len(rows) + 1, dtype=np.int64) * states
        return offsets, targets.flatten(), rows.astype(np.float64, order="C").ravel()
    kept = (rows != 0) & allowed[:, None]
    return _offsets(kept.sum(axis=1)), targets[kept], rows[kept].astype(np.float64, copy=False)


def _sparse_rows(transitions: Any, allowed: Booleans) -> tuple[Integers, NDArray[np.int32], Floats]:
    matrix = canonical_csr("transitions", transitions)
    if not allowed.all():
        matrix.data[np.repeat(~allowed, np.diff(matrix.indptr))] = 0
    if not matrix.data.all():
        matrix.eliminate_zeros()
    return matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32, copy=False), matrix.data


def canonical_csr(name: str, given: Any) -> Any:
    """Return a float64 copy with sorted, summed entries, whose indices are known to be in range."""
    from scipy.sparse import csr_array

    _checks.numeric(name, np.empty(0, given.dtype))
    given = given.copy()
    if hasattr(given, "check_format"):  # SciPy converts without looking at the indices
        try:
            given.check_format(full_check=True)
        except ValueError as error:
            raise ValueError(f"{name} is not a valid sparse array: {error}") from None
    matrix = csr_array(given, dtype=np.float64)
    matrix.sum_duplicates()
    return matrix


def _offsets(counts: NDArray[Any]) -> Integers:
    return np.concatenate([[0], np.cumsum(counts, dtype=np.int64)])


def _read_rewards(
    rewards: Any, allowed: Booleans, offsets: Integers, next_state: NDArray[np.int32]
) -> Floats:
    states, actions = allowed.shape
    pairs = states * actions
    sparse = hasattr(rewards, "tocsr")
    if sparse and rewards.shape in ((states,), (states, actions)):
        rewards, sparse = rewards.toarray(), False
    if not sparse:
        rewards = _checks.floats("rewards", rewards)
    if rewards.shape in ((states,), (states, actions)):
        return np.where(allowed, rewards.reshape(states, -1), 0.0)
    if rewards.shape not in ((states, actions, states), (pairs, states)):
        raise ValueError(
            f"rewards must have shape {(states,)}, {(states, actions)} or that of the "
            f"transitions, got {rewards.shape}"
        )
    rows = rewards.reshape(pairs, states)
    if sparse:
        rows = canonical_csr("rewards", rows)
    pair = np.repeat(np.arange(pairs), np.diff(offsets))
    return np.asarray(rows[pair, next_state], np.float64).ravel() if len(pair) else np.empty(0)


def from_columns(
    state: ArrayLike,
    action: ArrayLike,
    next_state: ArrayLike,
    probability: ArrayLike,
    reward: ArrayLike,
    terminated: ArrayLike | None = None,
    labels: tuple[Sequence[Label], Sequence[Label]] | None = None,
) -> OutcomeTable:
    """Read parallel arrays; `labels` names the states and the actions, and fixes their number."""
    most_states, most_actions = map(len, labels) if labels else (MOST_ENTRIES, MOST_ACTIONS)
    source = _checks.indices("state", state, most_states)
    if source.ndim != 1 or not source.size:
        raise ValueError(f"state must be a 1-D array of outcomes, got shape {source.shape}")

    def column(name: str, values: NDArray[Any]) -> NDArray[Any]:
        return _checks.shaped(name, values, source.shape, "(outcomes,)")

    move = column("action", _checks.indices("action", action, most_actions))
    target = column("next_state", _checks.indices("next_state", next_state, most_states))
    chance = column("probability", _checks.floats("probability", probability))
    payoff = column("reward", _checks.floats("reward", reward))
    ends = np.zeros(len(source), bool)
    if terminated is not None:
        ends = column("terminated", _checks.booleans("terminated", terminated))
    labels = labels or (range(max(source.max(), target.max()) + 1), range(move.max() + 1))
    states, actions = map(len, labels)
    check_size(states, actions, len(source))
    columns = [source * actions + move, target, chance, payoff, ends]
    final = _only_ended_in(states, source, target, ends)
    if len(final):  # every state needs an action: theirs ends the episode with no reward
        loops = [final * actions, final, 1.0, 0.0, True]
        columns = [
            np.concatenate([old, np.broadcast_to(new, final.shape)])
            for old, new in zip(columns, loops, strict=True)
        ]
    pair, target, chance, payoff, ends = columns
    order = _canonical_order((pair * states + target) * 2 + ends, payoff, chance)
    counts = np.bincount(pair, minlength=states * actions)
    table = OutcomeTable(
        *labels, _offsets(counts), target[order].astype(np.int32), chance[order],
        payoff[order] + 0.0, ends[order],
    )  # fmt: skip
    _check_entries(table)
    return _finish(_merge_repeats(table, pair[order]), counts > 0)


def _only_ended_in(states: int, source: Integers, target: Integers, ends: Booleans) -> Integers:
    """Return the states with no action that are reached by terminated outcomes alone."""
    final = np.zeros(states, bool)
    if ends.any():
        final[target[ends]] = True
        final[target[~ends]] = final[source] = False
    return np.flatnonzero(final)


def _canonical_order(key: Integers, reward: Floats, probability: Floats) -> Integers:
    """Sort by `key`, and ties by the rest, so that the order of the input changes no bit."""
    order = np.arange(len(key)) if (key[1:] >= key[:-1]).all() else np.argsort(key)
    same = np.diff(key[order]) == 0
    tied = np.flatnonzero(np.append(same, False) | np.append(False, same))
    rows = order[tied]
    order[tied] = rows[np.lexsort((probability[rows], reward[rows], key[rows]))]
    return order


def _merge_repeats(table: OutcomeTable, pair: Integers) -> OutcomeTable:
    """Add the probabilities of identical outcomes, and drop impossible ones."""
    new = np.zeros(len(pair), bool)
    new[0] = True
    for column in (pair, table.next_state, table.terminated, table.reward):
        new[1:] |= column[1:] != column[:-1]
    if new.all() and table.probability.all():
        return table
    first = np.flatnonzero(new)
    probability = np.add.reduceat(table.probability, first)
    kept = first[probability > 0]
    return table._replace(
        offsets=_offsets(np.bincount(pair[kept], minlength=len(table.offsets) - 1)),
        next_state=table.next_state[kept],
        probability=probability[probability > 0],
        reward=table.reward[kept],
        terminated=table.terminated[kept],
    )


def are_probabilities(values: Floats) -> Booleans:
    """Return where `values` lie in [0, 1], as nearly as a row must sum to 1."""
    return (values >= 0) & (values <= 1 + ROW_SUM_TOLERANCE)


def _check_entries(table: OutcomeTable) -> None:
    chance, reward = table.probability, table.reward
    if len(chance) and not are_probabilities(np.array([chance.min(), chance.max()])).all():
        good = are_probabilities(chance)
        _checks.every("a probability", chance, good, "in [0, 1]", table.name_outcome)
    place = table.name_outcome if reward.ndim == 1 else table.name_pair
    _checks.every("a reward", reward, np.isfinite(reward), "finite", place)


def _check_rows(table: OutcomeTable, allowed: Booleans, tolerance: float) -> Floats:
    """Return the sum of each pair's probabilities, with 1 at unavailable pairs."""
    shape = len(table.state_labels), len(table.action_labels)
    idle = np.flatnonzero(~allowed.reshape(shape).any(axis=1)) if not allowed.all() else []
    if len(idle):
        raise NoActionError(
            f"state {table.state_labels[idle[0]]!r} has no action; every state needs one, "
            "unless only terminated outcomes reach it",
            int(idle[0]),
        )
    sums = np.where(allowed, row_sums(table.probability, table.offsets), 1.0)
    if not (good := np.abs(sums - 1) <= tolerance).all():
        pair = int(good.argmin())
        raise RowSumError(
            f"the probabilities of {table.name_pair(pair)} must sum to 1 "
            f"(within {tolerance:.1g}), got {sums[pair]:.12g}",
            pair,
        )
    return sums


def _finish(table: OutcomeTable, allowed: Booleans) -> OutcomeTable:
    """Check and renormalise the rows, and store rewards by pair where that loses nothing."""
    shape = len(table.state_labels), len(table.action_labels)
    sums, counts = _check_rows(table, allowed, ROW_SUM_TOLERANCE), np.diff(table.offsets)
    gaps = np.abs(sums - 1)
    # Rows that are off by rounding alone stay as they are, so a saved model keeps its bits.
    off = gaps > np.finfo(float).eps * (2 + np.log2(np.maximum(counts, 1)))
    if off.any():
        table.probability[:] /= np.repeat(np.where(off, sums, 1), counts)
    if table.reward.ndim == 1:
        by_pair = np.zeros(len(counts))
        by_pair[allowed] = table.reward[table.offsets[:-1][allowed]]
        if np.array_equal(np.repeat(by_pair, counts), table.reward):
            return table._replace(reward=by_pair.reshape(shape))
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
    _checks.indices("next_state", table.next_state, states)
    _checks.booleans("terminated", table.terminated.view(np.uint8))
    _check_entries(table)
    chance = table.probability
    _checks.every("a probability", chance, chance > 0, "above 0", table.name_outcome)
    counts = np.diff(offsets)
    _check_rows(table, counts > 0, 1e-12)
    steps = np.diff(table.next_state.astype(np.int64) * 2 + table.terminated)
    rising = np.append(True, steps > 0)
    if table.reward.ndim == 1:
        rising[1:] |= (steps == 0) & (table.reward[1:] > table.reward[:-1])
    elif table.reward.ravel()[counts == 0].any():
        raise ValueError("the reward of an unavailable action must be 0")
    rising[offsets[:-1][counts > 0]] = True
    _checks.every("next_state", table.next_state, rising, "in order", table.name_outcome)

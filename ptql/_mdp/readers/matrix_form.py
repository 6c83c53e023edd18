"""Read transitions and rewards that come as dense or sparse matrices."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ptql._kernels.mdp import assembly
from ptql._mdp import labels, outcome_table
from ptql._mdp.outcome_table import Reading
from ptql._mdp.readers import terminal as terminals
from ptql._util import checks
from ptql._util.types import Booleans, Floats, Integers, Label

_Rows: TypeAlias = tuple[Integers, NDArray[np.int32], Floats]  # offsets, next states, chances


def read(
    transitions: Any,
    rewards: Any,
    available: ArrayLike | None = None,
    terminal: terminals.Terminal = (),
    terminal_rewards: bool | None = None,
    state_labels: Sequence[Label] | None = None,
) -> Reading:
    """Read dense (S, A, S) or sparse (S * A, S) transitions."""
    sparse = is_sparse(transitions)
    if not sparse:
        transitions = checks.numeric("transitions", transitions)
    states, actions = _model_shape(transitions.shape, sparse)
    outcome_table.check_size(states, actions, 0)
    axes = (
        state_labels or labels.carried_by((rewards, available), 0, states),
        labels.carried_by((rewards, available), 1, actions),
    )
    allowed = np.ones((states, actions), bool)
    if available is not None:
        allowed = checks.booleans("available", labels.align("available", available, *axes)).copy()
        checks.shaped("available", allowed, (states, actions), "(states, actions)")
    rewards = labels.align("rewards", rewards, *axes)
    offsets, next_state, probability = (_sparse if sparse else _dense)(transitions, allowed)
    if terminals.is_given(terminal):
        rows = offsets, next_state, probability
        return _with_terminal(rows, rewards, allowed, axes, terminal, terminal_rewards)
    reward = _rewards(rewards, allowed, offsets, next_state)
    reward += 0.0  # turns -0.0 into 0.0, so that equal models have equal bits
    return Reading(outcome_table.from_rows(offsets, next_state, probability, reward, allowed, axes))


def _with_terminal(
    rows: _Rows,
    rewards: Any,
    allowed: Booleans,
    axes: tuple[Sequence[Label], Sequence[Label]],
    terminal: terminals.Terminal,
    terminal_rewards: bool | None,
) -> Reading:
    (offsets, target, chance), (states, actions) = rows, allowed.shape
    pair = np.repeat(np.arange(allowed.size), np.diff(offsets))
    never_left = np.bincount(pair // actions, target != pair // actions, states) == 0
    final = terminals.select(terminal, axes[0], never_left)
    # An empty row stays put: surely in a terminal state, and elsewhere never, which is an error.
    empty = np.flatnonzero(allowed.ravel() & (np.diff(offsets) == 0))
    pair = np.insert(pair, offsets[empty], empty)
    target = np.insert(target, offsets[empty], empty // actions)
    chance = np.insert(chance, offsets[empty], final[empty // actions])
    offsets = outcome_table.offsets_of(np.bincount(pair, minlength=allowed.size))
    reward = _rewards(rewards, allowed, offsets, target)
    outcomes = terminals.Outcomes(
        *np.divmod(pair, actions), target.astype(np.int64), chance,
        reward if reward.ndim == 1 else reward.ravel()[pair], np.zeros(len(pair), bool),
    )  # fmt: skip
    outcomes = terminals.end_at(final, outcomes, axes[0], terminal_rewards)
    table = outcome_table.from_columns(*outcomes, axes)
    return Reading(table, terminals.default_start(table, final))


def with_rewards(
    table: outcome_table.OutcomeTable, available: Booleans, rewards: Any
) -> outcome_table.OutcomeTable:
    """Return `table` with rewards in any form of `read`, or a number, or one for each outcome."""
    rewards = labels.align("rewards", rewards, table.state_labels, table.action_labels)
    if not is_sparse(rewards):
        rewards = checks.floats("rewards", rewards)
        rewards = rewards if rewards.ndim else np.full(len(available), rewards)
    if is_sparse(rewards) or rewards.shape != table.probability.shape:
        rewards = _rewards(rewards, available, table.offsets, table.next_state)
    return outcome_table.with_rewards(table, rewards + 0.0)


def is_sparse(value: object) -> bool:
    """Whether `value` is one of SciPy's containers, found out without importing SciPy."""
    return hasattr(value, "tocsr")


def _model_shape(shape: tuple[int, ...], sparse: bool) -> tuple[int, int]:
    if sparse and len(shape) == 2 and shape[1] and shape[0] % shape[1] == 0:
        return shape[1], shape[0] // shape[1]
    if len(shape) == 3 and shape[0] == shape[2]:
        return shape[0], shape[1]
    wanted = "(states * actions, states)" if sparse else "(states, actions, states)"
    toolbox = len(shape) == 3 and shape[1] == shape[2]
    hint = "; for (actions, states, states) use MDP.from_toolbox" if toolbox else ""
    if len(shape) == 2 and shape[0] > shape[1]:
        hint = "; for one row for each available pair use MDP.from_quantecon"
    raise ValueError(f"transitions must have shape {wanted}, got {shape}{hint}")


def _dense(transitions: NDArray[Any], allowed: Booleans) -> _Rows:
    rows = checks.floats("transitions", transitions).reshape(allowed.size, -1)
    counts = np.empty(allowed.size, np.int64)
    assembly.count_nonzeros(rows, allowed.ravel(), counts)
    offsets = outcome_table.offsets_of(counts)
    outcome_table.check_size(len(allowed), allowed.shape[1], offsets[-1])
    next_state, probability = np.empty(offsets[-1], np.int32), np.empty(offsets[-1])
    assembly.compress(rows, offsets, next_state, probability)
    return offsets, next_state, probability


def _sparse(transitions: Any, allowed: Booleans) -> _Rows:
    outcome_table.check_size(len(allowed), allowed.shape[1], transitions.nnz)
    matrix = canonical_csr("transitions", transitions.reshape(allowed.size, len(allowed)))
    if not allowed.all():
        matrix.data[np.repeat(~allowed, np.diff(matrix.indptr))] = 0
    if not matrix.data.all():
        matrix.eliminate_zeros()
    return matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32, copy=False), matrix.data


def canonical_csr(name: str, given: Any) -> Any:
    """Return a float64 copy with sorted, summed entries, whose indices are known to be in range."""
    from scipy.sparse import csr_array

    checks.numeric(name, np.empty(0, given.dtype))
    try:
        own = given.copy()
        if not hasattr(own, "indptr"):
            own = own.astype(np.float64, copy=False).tocsr()
        # SciPy follows indices without looking at them, and its check skips an empty matrix.
        own.check_format(full_check=True)
        if own.indptr[-1] <= 0 and own.indptr.any():
            raise ValueError("indptr must not decrease")
    except ValueError as error:
        raise ValueError(f"{name} is not a valid sparse array: {error}") from None
    matrix = csr_array(own, dtype=np.float64)
    matrix.sum_duplicates()
    return matrix


def _rewards(
    rewards: Any, allowed: Booleans, offsets: Integers, next_state: NDArray[np.int32]
) -> Floats:
    """Return a new array with the reward of each pair, or else of each outcome."""
    (states, actions), pairs = allowed.shape, allowed.size
    sparse = is_sparse(rewards)
    if not sparse:
        rewards = checks.floats("rewards", rewards)
    if rewards.shape in ((states,), (states, actions)):
        rewards = rewards.reshape(states, -1)
        by_pair = canonical_csr("rewards", rewards).toarray() if sparse else rewards
        return np.where(allowed, by_pair, 0.0)
    if rewards.shape not in ((states, actions, states), (pairs, states)):
        raise ValueError(
            f"rewards must have shape {(states,)}, {(states, actions)} or that of the "
            f"transitions, got {rewards.shape}"
        )
    rows = rewards.reshape(pairs, states)
    if sparse:
        rows = canonical_csr("rewards", rows)
        if np.array_equal(rows.indptr, offsets) and np.array_equal(rows.indices, next_state):
            return np.asarray(rows.data)
    elif rows.size == len(next_state) and (next_state.reshape(-1, states) == range(states)).all():
        return np.array(rows).ravel()
    pair = np.repeat(np.arange(pairs, dtype=np.int32), np.diff(offsets))
    return np.asarray(rows[pair, next_state], np.float64).ravel() if len(pair) else np.empty(0)

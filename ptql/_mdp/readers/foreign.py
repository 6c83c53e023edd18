"""Read the models of other libraries: the arrays of pymdptoolbox and QuantEcon."""

from __future__ import annotations

from typing import Any

import numpy as np

from ptql._mdp import labels, outcome_table
from ptql._mdp.outcome_table import Reading
from ptql._mdp.readers import matrix_form
from ptql._mdp.readers.terminal import Terminal
from ptql._util import checks


def from_toolbox(
    transitions: Any, rewards: Any, terminal: Terminal, terminal_rewards: bool | None
) -> Reading:
    """Read one (S, S) matrix for each action."""
    states = None
    if _holds_matrices(transitions):
        states = labels.carried_by([*transitions, rewards], 0, np.shape(transitions[0])[0])
    transitions = _by_state("P", transitions, states)
    if _holds_matrices(rewards):
        rewards = _by_state("R", rewards, states)
    return matrix_form.read(transitions, rewards, None, terminal, terminal_rewards, states)


def from_quantecon(rewards: Any, transitions: Any, state: Any, action: Any) -> Reading:
    """Read the product form, or with `state` and `action` one row for each available pair."""
    if state is None and action is None:
        return matrix_form.read(transitions, rewards)
    from scipy.sparse import csr_array

    if not matrix_form.is_sparse(transitions):
        transitions = checks.floats("Q", transitions)
    if transitions.ndim != 2:
        raise ValueError(f"Q must have shape (pairs, states), got {transitions.shape}")
    rows = matrix_form.canonical_csr("Q", csr_array(transitions))
    count, states = rows.shape
    state = checks.indices("s_indices", state, states)
    action = checks.indices("a_indices", action, outcome_table.MOST_ACTIONS)
    reward = checks.floats("R", rewards)
    for name, column in ("R", reward), ("s_indices", state), ("a_indices", action):
        checks.shaped(name, column, (count,), "(pairs,)")
    actions = int(action.max(initial=0)) + 1
    outcome_table.check_size(states, actions, rows.nnz)
    pair = state * actions + action
    if (listings := np.bincount(pair, minlength=states * actions)).max() > 1:
        twice = divmod(int(listings.argmax()), actions)
        raise ValueError(f"s_indices and a_indices list the pair {twice} more than once")
    placing = csr_array((np.ones(count), (pair, np.arange(count))), (states * actions, count))
    by_pair = np.zeros((states, actions))
    by_pair[state, action] = reward
    return matrix_form.read(placing @ rows, by_pair, listings.reshape(states, actions))


def _holds_matrices(given: Any) -> bool:
    listed = isinstance(given, (list, tuple)) or (isinstance(given, np.ndarray) and given.ndim > 0)
    return listed and len(given) > 0 and np.ndim(given[0]) == 2


def _by_state(name: str, matrices: Any, order: Any) -> Any:
    """Turn (A, S, S) into dense (S, A, S) or sparse (S * A, S)."""
    wanted = f"{name} must be one (states, states) matrix for each action"
    if not _holds_matrices(matrices):
        raise ValueError(f"{wanted}, got shape {np.shape(matrices)}")
    states, actions = np.shape(matrices[0])[0], len(matrices)
    for action, matrix in enumerate(matrices):
        if np.shape(matrix) != (states, states):
            raise ValueError(f"{wanted}, got shape {np.shape(matrix)} for action {action}")
    matrices = [labels.align(name, matrix, order, order) for matrix in matrices]
    if not any(map(matrix_form.is_sparse, matrices)):
        return np.stack([checks.numeric(name, matrix) for matrix in matrices], axis=1)
    from scipy.sparse import csr_array, vstack

    outcome_table.check_size(states, actions, 0)
    blocks = [
        m if matrix_form.is_sparse(m) else csr_array(checks.floats(name, m)) for m in matrices
    ]
    stacked = vstack([matrix_form.canonical_csr(name, block) for block in blocks], format="csr")
    return stacked[np.arange(states * actions).reshape(actions, states).T.ravel()]

"""Read the models of other libraries: pymdptoolbox's arrays and Gymnasium's tables."""

from __future__ import annotations

from typing import Any

import numpy as np

from ptql._mdp import outcome_table
from ptql._mdp.readers import matrix_form
from ptql._util import checks

# Any other wrapper could change states, actions or rewards behind the table's back.
_NEUTRAL_WRAPPERS = {
    "Autoreset",
    "HumanRendering",
    "OrderEnforcing",
    "PassiveEnvChecker",
    "RecordEpisodeStatistics",
    "RecordVideo",
    "RenderCollection",
    "TimeLimit",
}


def from_toolbox(transitions: Any, rewards: Any) -> outcome_table.OutcomeTable:
    """Read one (S, S) matrix for each action."""
    transitions = _by_state("P", transitions)
    if _holds_matrices(rewards):
        rewards = _by_state("R", rewards)
    return matrix_form.read(transitions, rewards, None)


def _holds_matrices(given: Any) -> bool:
    listed = isinstance(given, (list, tuple)) or (isinstance(given, np.ndarray) and given.ndim > 0)
    return listed and len(given) > 0 and np.ndim(given[0]) == 2


def _by_state(name: str, matrices: Any) -> Any:
    """Turn (A, S, S) into dense (S, A, S) or sparse (S * A, S)."""
    wanted = f"{name} must be one (states, states) matrix for each action"
    if not _holds_matrices(matrices):
        raise ValueError(f"{wanted}, got shape {np.shape(matrices)}")
    states, actions = np.shape(matrices[0])[0], len(matrices)
    for action, matrix in enumerate(matrices):
        if np.shape(matrix) != (states, states):
            raise ValueError(f"{wanted}, got shape {np.shape(matrix)} for action {action}")
    if not any(map(matrix_form.is_sparse, matrices)):
        return np.stack([checks.numeric(name, matrix) for matrix in matrices], axis=1)
    from scipy.sparse import csr_array, vstack

    outcome_table.check_size(states, actions, 0)
    blocks = [
        m if matrix_form.is_sparse(m) else csr_array(checks.floats(name, m)) for m in matrices
    ]
    stacked = vstack([matrix_form.canonical_csr(name, block) for block in blocks], format="csr")
    return stacked[np.arange(states * actions).reshape(actions, states).T.ravel()]


def from_gymnasium(env: Any) -> tuple[outcome_table.OutcomeTable, Any]:
    """Return the outcomes and the start distribution of an environment, or of its id."""
    import gymnasium

    if isinstance(env, str):
        with gymnasium.make(env) as made:
            return from_gymnasium(made)
    base = checks.instance("env", env, gymnasium.Env).unwrapped
    name = base.spec.id if base.spec else type(base).__name__
    if not hasattr(base, "P"):
        raise ValueError(f"{name} has no transition table P; learn it with an Agent instead")
    if getattr(base, "fickle_passenger", False):
        raise ValueError(f"{name} with fickle_passenger=True does not follow its transition table")
    while env is not base:
        if type(env).__name__ not in _NEUTRAL_WRAPPERS:
            raise ValueError(
                f"the table of {name} may not describe its wrapper {type(env).__name__}; "
                "pass env.unwrapped to read the table as it is"
            )
        env = env.env
    spaces = base.observation_space, base.action_space
    if not all(isinstance(s, gymnasium.spaces.Discrete) and s.start == 0 for s in spaces):
        raise ValueError(f"{name} must have Discrete spaces that start at 0, got {spaces}")
    rows = [
        (state, action, *outcome)
        for state, choices in _entries(base.P)
        for action, outcomes in _entries(choices)
        for outcome in outcomes
    ]
    if {len(row) for row in rows} != {6}:
        raise ValueError(f"P of {name} must list (probability, next state, reward, terminated)")
    state, action, probability, next_state, reward, terminated = zip(*rows, strict=True)
    labels = range(spaces[0].n), range(spaces[1].n)
    table = outcome_table.from_columns(
        state, action, next_state, probability, reward, terminated, labels
    )
    return table, getattr(base, "initial_state_distrib", None)


def _entries(table: Any) -> Any:
    return table.items() if hasattr(table, "items") else enumerate(table)

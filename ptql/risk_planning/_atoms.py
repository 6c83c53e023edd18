"""Carry the exact atoms of the return forward, for as long as they stay few."""

import numpy as np

from ptql._types import Floats, Integers
from ptql.risk_planning._policies import Behaviour

SAME_VALUE = 1e-14  # sums that differ by this fraction differ only in the order of their terms


def follow_atoms(
    behaviour: Behaviour, steps: int, most: int
) -> tuple[Floats, Floats, float] | None:
    """Return values, masses and an error bound; or None if a step makes over `most` atoms."""
    problem, actions, rows = behaviour
    mdp = problem.mdp
    state = np.flatnonzero(mdp.initial)
    mass, value = mdp.initial[state], np.zeros(len(state))
    threshold = np.full(len(state), rows.start if rows else 0)
    for step in range(steps):
        if rows and step < len(rows.scales):
            scale = rows.scales[step]
            action = rows.look_up(step, np.minimum(state, mdp.states - 1), threshold)
        else:
            scale = 0
            action = actions[min(step, len(actions) - 1)].take(state, mode="clip")
        pair = state * mdp.actions + action * (state < mdp.states)
        stops = problem.offsets[pair + 1]
        counts = stops - problem.offsets[pair]
        ends = counts.cumsum()
        if ends[-1] > most:
            return None
        parent = np.arange(len(pair)).repeat(counts)
        outcome = np.arange(ends[-1]) + (stops - ends)[parent]
        state, reward = problem.next_state[outcome].astype(np.int64), problem.reward[outcome]
        state, threshold, value, mass = _merge(
            state,
            (threshold[parent] - np.rint(reward * scale).astype(np.int64)) * (state < mdp.states),
            value[parent] + mdp.discount**step * reward,
            mass[parent] * problem.probability[outcome],
        )
        if state[0] == mdp.states:
            return value, mass, 0.0
    low, high = problem.remainder(steps)
    return value + (low + high) / 2 * (state < mdp.states), mass, (high - low) / 2


def _merge(
    state: Integers, threshold: Integers, value: Floats, mass: Floats
) -> tuple[Integers, Integers, Floats, Floats]:
    order = np.lexsort((value, threshold, state))
    state, threshold, value = state[order], threshold[order], value[order]
    new = np.ones(len(order), bool)
    new[1:] = value[1:] - value[:-1] > SAME_VALUE * np.abs(value[1:])
    new[1:] |= (state[1:] != state[:-1]) | (threshold[1:] != threshold[:-1])
    first = new.nonzero()[0]
    return state[first], threshold[first], value[first], np.add.reduceat(mass[order], first)

"""Carry the exact atoms of the return forward, for as long as they stay few."""

import numpy as np

from ptql._util.types import Floats, Integers
from ptql.risk_planning._policies import Behaviour

SAME_VALUE = 1e-14  # sums that differ by this fraction differ only in the order of their terms
ENDED_FACTOR = 50  # finished episodes may have this many times the atoms: they are sorted rarely


def follow_atoms(
    behaviour: Behaviour, steps: int, most: int
) -> tuple[Floats, Floats, float] | None:
    """Return values, masses and an error bound; or None if a step makes over `most` atoms."""
    problem, actions, rows = behaviour
    mdp = problem.mdp
    state = np.flatnonzero(mdp.initial)
    mass, value = mdp.initial[state], np.zeros(len(state))
    threshold = np.full(len(state), rows.start if rows else 0)
    ended, most_ended = _Ended(), max(most, min(ENDED_FACTOR * most, 2**20))
    for step in range(steps):
        if rows and step < len(rows.scales):
            scale = rows.scales[step]
            action = rows.look_up(step, state, threshold)
        else:
            scale = 0
            action = actions[min(step, len(actions) - 1)][state]
        pair = state * mdp.actions + action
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
            threshold[parent] - np.rint(reward * scale).astype(np.int64) if scale else 0 * state,
            value[parent] + mdp.discount**step * reward,
            mass[parent] * problem.probability[outcome],
        )
        if (going := state.searchsorted(mdp.states)) < len(state):
            if not ended.add(value[going:], mass[going:], most_ended):
                return None
            if not going:
                return *ended.merged(), 0.0
            state, threshold = state[:going], threshold[:going]
            value, mass = value[:going], mass[:going]
    low, high = problem.remainder(steps)
    ended.parts.append((value + (low + high) / 2, mass))
    return *ended.merged(), (high - low) / 2


class _Ended:
    """The atoms of finished episodes, set aside so that each step need not sort them again."""

    def __init__(self) -> None:
        self.parts: list[tuple[Floats, Floats]] = []
        self._added = 0

    def add(self, value: Floats, mass: Floats, most: int) -> bool:
        """Return false once the atoms are seen to be more than `most`."""
        self.parts.append((value.copy(), mass.copy()))
        self._added += len(value)
        if self._added <= most:
            return True
        self.parts, self._added = [self.merged()], 0
        return len(self.parts[0][0]) <= most

    def merged(self) -> tuple[Floats, Floats]:
        value, mass = map(np.concatenate, zip(*self.parts, strict=True))
        alike = np.zeros(len(value), np.int64)
        return _merge(alike, alike, value, mass)[2:]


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

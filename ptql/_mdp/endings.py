"""States by their labels, those where an episode has ended, and where one starts."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ptql._mdp import outcome_table, spelling
from ptql._util import checks
from ptql._util.types import Booleans, Floats, Integers, Label

Start: TypeAlias = Label | Mapping[Any, float] | ArrayLike


def _label(name: str, given: object) -> Label:
    if isinstance(given, str):
        return given
    if isinstance(given, bool) or not isinstance(given, (int, np.integer)):
        raise TypeError(f"{name} takes state labels (whole numbers or texts), got {given!r}")
    return int(given)


def places(name: str, given: Iterable[object], states: Sequence[Label]) -> Integers:
    """Return the states with these labels, which may also be spelled as in a cell."""
    labels = [_label(name, label) for label in given]
    index = {label: place for place, label in enumerate(states)} if labels else {}
    found = [index.get(label, index.get(spelling.label(str(label)), -1)) for label in labels]
    if -1 in found:
        known = ", ".join(map(repr, states[:5])) + (f", ..., {states[-1]!r}" * (len(states) > 5))
        wrong = labels[found.index(-1)]
        raise ValueError(f"{name} must name states of the model ({known}), got {wrong!r}")
    return np.array(found, np.int64)


def ended(table: outcome_table.OutcomeTable) -> Booleans:
    """Return the states that episodes end in, and where no action moves or earns anything."""
    states, ends = len(table.state_labels), table.terminated
    final = np.zeros(states, bool)
    if ends.any():
        final[table.next_state[ends]] = True
        state = np.repeat(np.arange(states), np.diff(table.offsets[:: len(table.action_labels)]))
        final[state[table.next_state != state]] = False
        paying = state[table.reward != 0] if table.reward.ndim == 1 else table.reward.any(axis=1)
        final[paying] = False
    return final


def unended_start(table: outcome_table.OutcomeTable) -> Floats | None:
    """Return the uniform distribution over the states that have not ended, if there are any."""
    going = ~ended(table)
    return going / going.sum() if going.any() else None


def start_distribution(initial: Start | None, labels: Sequence[Label]) -> Floats:
    """Return a label, chances by label, or a chance for each state, as a new distribution."""
    states = len(labels)
    if initial is None:
        return np.full(states, 1 / states)
    if isinstance(initial, (str, Mapping)):
        given = _by_label(initial if isinstance(initial, Mapping) else {initial: 1}, labels)
    elif (given := checks.finite("initial", initial)).ndim == 0:
        if not isinstance(labels, range):
            return _by_label({np.asarray(initial).item(): 1}, labels)
        sure = np.zeros(states)
        sure[checks.integer("initial", float(given), 0, states - 1)] = 1
        return sure
    checks.shaped("initial", given, (states,), "(states,)")
    checks.every("initial", given, outcome_table.are_probabilities(given), "in [0, 1]")
    total = float(given.sum())
    if abs(total - 1) > outcome_table.ROW_SUM_TOLERANCE:
        raise ValueError(f"initial must sum to 1, got {total:.6g}")
    return given.copy() if abs(total - 1) < 1e-13 else given / total  # so a copy keeps its bits


def _by_label(shares: Mapping[Any, float], labels: Sequence[Label]) -> Floats:
    start = np.zeros(len(labels))
    weights = [checks.real(f"initial[{label!r}]", share, 0) for label, share in shares.items()]
    np.add.at(start, places("initial", shares, labels), weights)
    return start

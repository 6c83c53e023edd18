"""The distribution of an episode's first state."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ptql._mdp import labels, outcome_table
from ptql._util import checks
from ptql._util.types import Booleans, Floats, Label

Start: TypeAlias = Label | Mapping[Any, float] | ArrayLike


def uniform_outside(ended: Booleans) -> Floats | None:
    """Return the uniform distribution over the other states, if there are any."""
    return None if ended.all() else ~ended / np.sum(~ended)


def distribution(initial: Start | None, states: Sequence[Label]) -> Floats:
    """Return a label, chances by label, or a chance for each state, as a new distribution."""
    if initial is None:
        return np.full(len(states), 1 / len(states))
    if isinstance(initial, str) or (
        isinstance(initial, tuple) and (len(initial) != len(states) or initial in states)
    ):
        initial = {initial: 1}
    given = checks.finite("initial", labels.align("initial", initial, states, fill=0))
    if given.ndim == 0:
        label, given = np.asarray(initial).item(), np.zeros(len(states))
        if isinstance(states, range):
            label = checks.integer("initial", float(label), 0, len(states) - 1)
        given[labels.place("initial", label, states)] = 1
    checks.shaped("initial", given, (len(states),), "(states,)")
    checks.every("initial", given, outcome_table.are_probabilities(given), "in [0, 1]")
    total = float(given.sum())
    if abs(total - 1) > outcome_table.ROW_SUM_TOLERANCE:
        raise ValueError(f"initial must sum to 1, got {total:.6g}")
    return given.copy() if abs(total - 1) < 1e-13 else given / total  # so a copy keeps its bits

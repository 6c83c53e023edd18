"""Which actions exist, and which of them were on offer at each decision."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ptql._mdp.readers.table import Table
from ptql._util.types import Booleans, Floats, Integers, Label

_RARE = 0.02  # of the rows


def refuse_codes(table: Table, labels: Sequence[Label], taken: Integers, reward: Floats) -> None:
    """Refuse labels that leave in doubt which actions exist. `taken` is -1 on a missed row."""
    numbers = [label for label in labels if isinstance(label, int)]
    counts = np.bincount(taken + 1, minlength=len(labels) + 1)[1:]
    paid, shown = (
        np.bincount(taken + 1, rows, len(labels) + 1)[1:]
        for rows in (np.abs(reward) > 0, ~np.isnan(reward))
    )
    for index, label in enumerate(labels if len(labels) > 2 else ()):
        others = [number for number in numbers if number != label]
        if isinstance(label, int):
            odd = bool(others) and (label < 0 <= min(others) or label > 4 * max(others) + 1 > 0)
            doubtful = odd or (label == 0 and not paid[index] and paid.any())
        else:
            doubtful = len(others) == len(labels) - 1 or (not paid[index] and paid.any())
            odd = False
        rare = counts[index] < _RARE * counts.sum()
        if (odd and not paid[index]) or (doubtful and rare) or (not shown[index] and shown.any()):
            raise table.error(
                int(np.argmax(taken == index)),
                f"action {label!r} looks like the code of a missed trial. If it is, pass "
                f"missed={label!r}; if it is an action, list them all in actions=",
            )
    if len(numbers) == len(labels) > 2 and numbers[0] in (0, 1):
        gaps = numbers[-1] - numbers[0] + 1 - len(numbers)
        if 0 < 2 * gaps <= len(numbers):
            unused = min(set(range(numbers[0], numbers[-1])) - set(numbers))
            raise ValueError(
                f"nobody took action {unused}, so it may or may not have been on offer; "
                "list the actions in actions="
            )


def labels_of_columns(taken: Sequence[Label], count: int) -> Sequence[Label]:
    """Return the actions that `count` columns of flags stand for."""
    for labels in (range(count), tuple(range(1, count + 1)), taken):
        if len(labels) == count and set(taken) <= set(labels):
            return labels
    raise ValueError(
        f"available has {count} columns, and the actions taken are {list(taken)[:10]}; "
        "say in actions= which action each column stands for"
    )


def by_state(state: Integers, action: Integers, states: int, actions: int) -> Booleans:
    """Return every action for every state, unless the states plainly have separate actions."""
    if states == 1:
        return np.ones((1, actions), bool)
    from scipy.sparse import csgraph, csr_array  # slow to import

    taken = np.zeros((states, actions), bool)
    taken[state, action] = True
    links = csr_array(taken).astype(np.int32)
    _, family = csgraph.connected_components(links.T @ links, directed=False)
    if np.bincount(family).min() < 2:
        return np.ones((states, actions), bool)
    return np.asarray(family[taken.argmax(axis=1), None] == family)


def distinct(offers: Booleans) -> tuple[Booleans, Integers]:
    """Return the distinct rows, and the place of each row among them."""
    packed = np.ascontiguousarray(np.packbits(offers, axis=1))
    keys = packed.ravel() if packed.shape[1] == 1 else packed.view(f"V{packed.shape[1]}").ravel()
    _, first, place = np.unique(keys, return_index=True, return_inverse=True)
    return offers[first], place

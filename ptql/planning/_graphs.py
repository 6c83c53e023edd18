"""Which states can reach which, whatever the chances."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ptql._kernels.planning import rearrange
from ptql._kernels.planning.bellman import Rows
from ptql._util.types import Booleans, Integers

if TYPE_CHECKING:
    from scipy.sparse import csc_array, csr_array


def _going_on(rows: Rows) -> tuple[Integers, Integers]:
    """Return the pair and the index of each outcome that goes on."""
    counts = rows.last - rows.first
    pair = np.repeat(np.arange(len(counts)), counts)
    index = np.arange(len(pair)) + (rows.last - np.cumsum(counts))[pair]
    going_on = rows.probability[index] > 0
    return pair[going_on], index[going_on]


def matrix(rows: Rows) -> csr_array[np.float64]:
    """Return the (S, S) chances of going on, added over the actions."""
    from scipy.sparse import csr_array

    pair, index = _going_on(rows)
    places = (pair // rows.actions).astype(np.int32), rows.next_state[index]
    return csr_array((rows.probability[index], places), (rows.states, rows.states))


def transposed_system(chain: Rows) -> csc_array[np.float64]:
    """Return the transpose of I - discount * P. Sparse arithmetic would outlast a small LU."""
    from scipy.sparse import csc_array

    state, index = _going_on(chain)
    counts = np.bincount(state, minlength=chain.states) + 1
    target = np.arange(chain.states, dtype=np.int32).repeat(counts)
    entries, places = np.ones(len(target)), np.arange(1, len(state) + 1) + state
    entries[places] = -chain.discount * chain.probability[index]
    target[places] = chain.next_state[index]
    starts = np.append(0, counts.cumsum()).astype(np.int32)
    system = csc_array((entries, target, starts), (chain.states, chain.states))
    system.sum_duplicates()
    return system


def unreached(rows: Rows, ends: Booleans) -> Integers:
    """Return the states with no path to `ends`."""
    stuck = np.ones(rows.states, bool)
    stuck[rearrange.spread(rows, np.flatnonzero(ends))[0]] = False
    return np.flatnonzero(stuck)


def end_components(rows: Rows, allowed: Booleans) -> tuple[Integers, Booleans]:
    """Return each state's strong component, and the `allowed` pairs that can recur for ever."""
    if not allowed.any():
        return np.arange(rows.states), allowed
    from scipy.sparse.csgraph import connected_components

    pair, index = _going_on(rows)
    source, target = pair // rows.actions, rows.next_state[index]
    moves = np.zeros(len(allowed), bool)
    moves[pair[source != target]] = True
    kept = allowed & moves
    while True:
        arrays = rows.next_state, rows.probability, rows.reward
        ends = np.where(kept, rows.last, rows.first)
        graph = Rows(rows.states, rows.first, ends, *arrays, 1, True, False)
        options = kept.reshape(rows.states, -1).sum(axis=1, dtype=np.int32)
        _, doomed = rearrange.spread(
            graph, np.flatnonzero(options == 0), None, np.maximum(options, 1)
        )
        component = connected_components(matrix(graph), connection="strong")[1]
        doomed[pair[component[source] != component[target]]] = True
        if not (kept & doomed).any():
            return component.astype(np.int64), kept | (allowed & ~moves)
        kept &= ~doomed

"""Plain and Gauss-Seidel sweeps, for rows of one action or many."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from ptql import _rearrange
from ptql._bellman import Change, Rows
from ptql._types import Floats, Integers
from ptql.planning._search import Search

if TYPE_CHECKING:
    from scipy.sparse import csr_array


class SlowMixingError(Exception):
    """Plain sweeps gain too little, so another method should take over."""


def blank_policy(rows: Rows) -> Integers | None:
    return np.zeros(rows.states, np.int64) if rows.actions > 1 else None


def centre(rows: Rows, change: Change) -> tuple[float, float]:
    """Return the residual that is left after the best constant shift of the values, and the shift.

    Where rows sum to 1, the fixed point lies between the shifts for the least and greatest change.
    """
    if rows.leaky or rows.discount == 1:
        return change.residual, 0.0
    middle = (change.high + change.low) / 2
    return change.high - middle, middle * rows.discount / (1 - rows.discount)


def iterate(
    rows: Rows, values: Floats, search: Search, most: float = math.inf, only_if_fast: bool = False
) -> Floats:
    """Run value iteration from `values`, which are overwritten, for at most `most` sweeps."""
    out, policy = np.empty(rows.states), blank_policy(rows)
    sweeps, checkpoint = 0, math.inf
    while sweeps < most and search.budget.left > 0:
        change = rows.sweep(values, out, policy)
        values, out = out, values
        residual, shift = centre(rows, change)
        if search.done(residual, change.size + abs(shift)):
            return values + shift if shift else values
        if only_if_fast and sweeps % 3 == 0:
            if residual > 0.6 * checkpoint:
                raise SlowMixingError
            checkpoint = residual
        sweeps += 1
    return values


def gauss_seidel(rows: Rows, values: Floats, search: Search) -> Floats:
    """Sweep in place, outward from the goal."""

    def sweep(ordered: Rows, values: Floats) -> Floats:
        policy = blank_policy(ordered)
        while search.budget.left > 0:
            change = ordered.sweep(values, values, policy)
            if search.done(change.residual, change.size):
                break
        return values

    order, floor = goal_order(rows)
    return in_order(rows, order, values if floor is None else floor, sweep)


def goal_order(rows: Rows) -> tuple[NDArray[np.int32], Floats | None]:
    """Return the states by their distance to the best of them, and values below the fixed point.

    From below, a sweep prefers the neighbours that it has just updated, which carries good news
    across the whole model at once. At discount 1 there is no such constant start.
    """
    policy, prospects = blank_policy(rows), np.empty(rows.states)
    rows.sweep(np.zeros(rows.states), prospects, policy)
    least = min(float(prospects.min()), 0 if rows.leaky else math.inf)
    floor = np.full(rows.states, least / max(1 - rows.discount, 1e-12))
    rows.sweep(floor, prospects, policy)
    seeds = np.argsort(-prospects, kind="stable")
    order, _ = _rearrange.spread(rows, seeds, prospects[seeds])
    return order, floor if rows.discount < 1 else None


def in_order(
    rows: Rows, order: NDArray[np.int32], values: Floats, method: Callable[[Rows, Floats], Floats]
) -> Floats:
    """Run `method` with the states renumbered in this order."""
    values[order] = method(_rearrange.renumber(rows, order), values[order])
    return values


def outcomes_of(rows: Rows) -> tuple[Integers, Integers]:
    """Return the pair and the index of each outcome that goes on."""
    counts = rows.last - rows.first
    pair = np.repeat(np.arange(len(counts)), counts)
    index = np.arange(len(pair)) + (rows.last - np.cumsum(counts))[pair]
    going_on = rows.probability[index] > 0
    return pair[going_on], index[going_on]


def matrix(rows: Rows) -> csr_array[np.float64]:
    """Return the (S, S) chances of going on, added over the actions."""
    from scipy.sparse import csr_array

    pair, index = outcomes_of(rows)
    places = (pair // rows.actions).astype(np.int32), rows.next_state[index]
    return csr_array((rows.probability[index], places), (rows.states, rows.states))

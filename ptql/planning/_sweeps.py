"""Plain and Gauss-Seidel sweeps, for rows of one action or many."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from ptql import _rearrange
from ptql._bellman import Change, Rows
from ptql._types import Floats, Integers
from ptql.planning._search import Search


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


def iterate_while_fast(chain: Rows, values: Floats, search: Search) -> Floats:
    """Iterate, but raise `SlowMixingError` once another method would gain ten digits sooner."""
    elimination = chain.states**3 / (4 * chain.outcomes + 100 * chain.states + 60_000)
    return iterate(chain, values, search, slowest=1e-10 ** (1 / min(200, 1 + elimination)))


def iterate(
    rows: Rows, values: Floats, search: Search, most: float = math.inf, slowest: float = math.inf
) -> Floats:
    """Run value iteration from `values`, which are overwritten, for at most `most` sweeps."""
    out, policy = np.empty(rows.states), blank_policy(rows)
    sweeps, checkpoint, previous = 0, math.inf, 0.0
    while sweeps < most and search.budget.left > 0:
        change = rows.sweep(values, out, policy, None, None, not (sweeps or values.any()))
        values, out = out, values
        residual, shift = centre(rows, change)
        # That residual belongs to the old values. After a large gain, count on part of another.
        gain = 3 * residual / previous if 3 * residual < previous else 1
        if search.done(gain * residual, change.size + abs(shift)):
            return values + shift if shift else values
        if sweeps % 3 == 0:
            if residual > slowest**3 * checkpoint:
                raise SlowMixingError
            checkpoint = residual
        previous = residual
        sweeps += 1
    return values


def gauss_seidel(rows: Rows, _: Floats, search: Search) -> Floats:
    """Sweep in place, outward from the goal."""

    def sweep(ordered: Rows, values: Floats) -> Floats:
        policy = blank_policy(ordered)
        while search.budget.left > 0:
            change = ordered.sweep(values, values, policy)
            if search.done(change.residual, change.size):
                break
        return values

    order, floor = goal_order(rows)
    return in_order(rows, order, floor, sweep)


def goal_order(rows: Rows) -> tuple[NDArray[np.int32], Floats]:
    """Return the states by their distance to the best of them, and values below the fixed point.

    From below, a sweep prefers the neighbours that it has just updated, which carries good news
    across the whole model at once.
    """
    policy, prospects = blank_policy(rows), np.empty(rows.states)
    rows.sweep(np.zeros(rows.states), prospects, policy, from_zero=True)
    least = min(float(prospects.min()), 0.0 if rows.leaky else math.inf)
    floor = np.full(
        rows.states, least / (1 - rows.discount) if rows.discount < 1 else least * rows.states
    )
    rows.sweep(floor, prospects, policy)
    seeds = np.argsort(-prospects, kind="stable")
    order, _ = _rearrange.spread(rows, seeds, prospects[seeds])
    return order, floor


def in_order(
    rows: Rows, order: NDArray[np.int32], values: Floats, method: Callable[[Rows, Floats], Floats]
) -> Floats:
    """Run `method` with the states renumbered in this order."""
    values[order] = method(_rearrange.renumber(rows, order), values[order])
    return values

"""Plain and Gauss-Seidel sweeps, for rows of one action or many."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from ptql._kernels.planning import rearrange
from ptql._kernels.planning.bellman import Change, Rows
from ptql._util.types import Floats, Integers
from ptql.planning._stopping import StoppingRule

_DEFLATED_STATES = 200
_MOST_SWEEPS = 100  # for ten digits; past that, ordering the states and BiCGSTAB cost less


class SlowMixingError(Exception):
    """Plain sweeps gain too little, so another method should take over.

    `progress` holds the values so far, if the first sweeps were fast.
    """

    def __init__(self, progress: Floats | None) -> None:
        self.progress = progress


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


def iterate_while_fast(chain: Rows, values: Floats, rule: StoppingRule) -> Floats:
    """Iterate, but raise `SlowMixingError` once another method would gain ten digits sooner."""
    elimination = chain.states**3 / (4 * chain.outcomes + 100 * chain.states + 60_000)
    deflate = chain.states > _DEFLATED_STATES and chain.discount < 1 and not chain.leaky
    slowest = 1e-10 ** (1 / min(_MOST_SWEEPS, 1 + elimination))
    return iterate(chain, values, rule, slowest=slowest, deflate=deflate)


def iterate(
    rows: Rows,
    values: Floats,
    rule: StoppingRule,
    most: float = math.inf,
    slowest: float = math.inf,
    *,
    deflate: bool = False,
) -> Floats:
    """Run value iteration from `values`, which are overwritten, for at most `most` sweeps.

    With `deflate`, sweeps after the first are in place, which nearly squares their gain on a chain
    that mixes well. That would spoil the constant shift, so they shift the rewards as they go.
    """
    out, policy, bias = np.empty(rows.states), blank_policy(rows), 0.0
    sweeps, checkpoint, first, previous = 0, math.inf, 0.0, 0.0
    while sweeps < most and rule.budget.left > 0:
        if deflate and sweeps:
            change = rows.sweep(values, values, bias=bias)
            bias, residual = change.bias, change.residual
            shift = -bias / (1 - rows.discount)
        else:
            from_zero = not (sweeps or np.count_nonzero(values))
            change = rows.sweep(values, out, policy, None, None, from_zero)
            values, out, bias = out, values, -rows.discount * change.mean
            residual, shift = centre(rows, change)
        # That residual belongs to the old values. After a large gain, count on part of another.
        gain = 3 * residual / previous if 3 * residual < previous else 1
        if rule.done(gain * residual, change.size + abs(shift)):
            if shift and gain < 1:  # the next change is near the mean of this one
                shift = -bias / (1 - rows.discount)
            return values + shift if shift else values
        if sweeps % 3 == deflate:  # the first sweep in place moves the most
            if residual > slowest**3 * checkpoint:
                was_fast = deflate and sweeps > 6 and residual < first / 100
                raise SlowMixingError(values + shift if was_fast else None)
            checkpoint = residual
        first, previous = first or residual, residual
        sweeps += 1
    return values


def gauss_seidel(rows: Rows, _: Floats, rule: StoppingRule) -> Floats:
    """Sweep in place, outward from the goal."""
    order, values = goal_order(rows)
    ordered, swept, policy = rearrange.renumber(rows, order), values[order], blank_policy(rows)
    while rule.budget.left > 0:
        change = ordered.sweep(swept, swept, policy)
        if rule.done(change.residual, change.size):
            break
    values[order] = swept
    return values


def goal_order(rows: Rows) -> tuple[NDArray[np.int32], Floats]:
    """Return the states by their distance to the best of them, and values below the fixed point.

    From below, a sweep prefers the neighbours that it has just updated, which carries good news
    across the whole model at once. A model without cycles has an order in which one sweep is exact.
    """
    if (exact := rearrange.successors_first(rows)) is not None:
        return exact, np.zeros(rows.states)
    policy, prospects = blank_policy(rows), np.empty(rows.states)
    rows.sweep(np.zeros(rows.states), prospects, policy, from_zero=True)
    least = min(float(prospects.min()), 0.0 if rows.leaky else math.inf)
    floor = np.full(
        rows.states, least / (1 - rows.discount) if rows.discount < 1 else least * rows.states
    )
    rows.sweep(floor, prospects, policy)
    seeds = np.argsort(-prospects, kind="stable")
    order, _ = rearrange.spread(rows, seeds, prospects[seeds])
    return order, floor

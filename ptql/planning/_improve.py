"""Policy iteration and its modified forms, which differ in how far they evaluate each policy."""

from __future__ import annotations

import math

import numpy as np

from ptql import _rearrange
from ptql._bellman import Rows
from ptql._types import Floats
from ptql.planning import _chains, _sweeps
from ptql.planning._problem import Method, is_packed
from ptql.planning._search import Search

_PLAIN_SWEEPS = 20  # for each policy of modified policy iteration
_ORDERED_SWEEPS = 6


def follower(rows: Rows) -> _rearrange.Follower:
    return _rearrange.Follower(
        rows, is_packed(rows.states, rows.outcomes / (rows.states * rows.actions))
    )


def policy_iteration(rows: Rows, values: Floats, search: Search) -> Floats:
    return _improve(rows, values, search, _chains.automatic, exact=True)[0]


def modified_policy_iteration(rows: Rows, values: Floats, search: Search) -> Floats:
    return _improve(rows, values, search, lambda *job: _sweeps.iterate(*job, _PLAIN_SWEEPS))[0]


def automatic(rows: Rows, values: Floats, search: Search) -> Floats:
    """Use plain sweeps while they are fast, and otherwise sweep outward from the goal."""
    if rows.states <= _chains.FEW_STATES and rows.discount < 1:
        return policy_iteration(rows, values, search)
    try:
        if rows.discount < 1:
            return _improve(rows, values, search, _sweep_if_fast)[0]
    except _sweeps.SlowMixingError:
        pass
    order, floor = _sweeps.goal_order(rows)
    values = values if floor is None else floor
    rounds, evaluate = 12 + math.isqrt(rows.states) // 12, _sweep_in_place
    while True:
        ordered = _rearrange.renumber(rows, order)
        values[order], done = _improve(ordered, values[order], search, evaluate, rounds, True)
        if done or rows.discount == 1:  # where only a policy that ends can be evaluated in full
            return values
        order = np.argsort(-values, kind="stable").astype(np.int32)
        rounds, evaluate = 2 * rounds, _chains.slowly_mixing


def _sweep_if_fast(chain: Rows, values: Floats, search: Search) -> Floats:
    return _sweeps.iterate(chain, values, search, only_if_fast=True)


def _sweep_in_place(chain: Rows, values: Floats, search: Search) -> Floats:
    for _ in range(_ORDERED_SWEEPS):
        change = chain.sweep(values, values)
        if search.done(change.residual, change.size):
            break
    return values


def _improve(
    rows: Rows,
    values: Floats,
    search: Search,
    evaluate: Method,
    most: float = math.inf,
    in_place: bool = False,
    exact: bool = False,
) -> tuple[Floats, bool]:
    """Improve and evaluate in turn, at most `most` times; also return whether the search ended."""
    policy, chains = np.zeros(rows.states, np.int64), follower(rows)
    prune = rows.outcomes >= 16 * rows.states * rows.actions and not in_place
    ceilings = np.empty(rows.states * rows.actions) if prune else None
    rounds, aim, drift = 0, math.inf, None
    while rounds < most and search.budget.left > 0:
        improved = values if in_place else np.empty(rows.states)
        change = rows.sweep(values, improved, policy, ceilings, drift)
        residual, shift = _sweeps.centre(rows, change)
        size = change.size + abs(shift)
        if search.done(residual, size):
            return improved + shift, True
        # Evaluate roughly while many actions still change, but ever more exactly.
        share = 0 if exact else min(0.1, change.switched / rows.states)
        aim = min(0.8 * aim, share * residual)
        inner = search.inner(max(aim, search.aim(size) / 2))
        before, values = values, evaluate(chains.follow(policy), improved, inner)
        if prune:
            rise = float((values - before).max())
            drift = (drift or 0) + rows.discount * (max(rise, 0) if rows.leaky else rise)
        rounds += 1
    return values, search.budget.left <= 0

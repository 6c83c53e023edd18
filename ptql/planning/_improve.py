"""Policy iteration and its modified forms, which differ in how far they evaluate each policy."""

from __future__ import annotations

import math
from functools import partial

import numpy as np
from numpy.typing import NDArray

from ptql._kernels.planning import rearrange
from ptql._kernels.planning.bellman import Rows
from ptql._util.types import Floats
from ptql.planning import _chains, _sweeps
from ptql.planning._problem import LONG_ROW, Method, is_packed
from ptql.planning._stopping import StoppingRule

_PLAIN_SWEEPS = 20  # for each policy of modified policy iteration
_ORDERED_SWEEPS = 10
_RETURN_SWEEPS = 2
_SETTLED = 0.01  # the share of states that switch action, below which a policy is worth solving for
_MANY_ACTIONS = 16
_UNORDERED_ROUNDS = 25
_PRUNED_OUTCOMES = 20_000  # in a smaller model, skipping actions costs more than it saves


def follower(rows: Rows) -> rearrange.Follower:
    return rearrange.Follower(rows, is_packed(rows.states, rows.mean_width))


def policy_iteration(rows: Rows, values: Floats, rule: StoppingRule) -> Floats:
    return _improve(rows, values, rule, _chains.automatic, exact=True)[0]


def modified_policy_iteration(rows: Rows, values: Floats, rule: StoppingRule) -> Floats:
    return _improve(rows, values, rule, partial(_sweeps.iterate, most=_PLAIN_SWEEPS))[0]


def automatic(rows: Rows, values: Floats, rule: StoppingRule) -> Floats:
    """Use plain sweeps while they are fast, and otherwise sweep outward from the goal."""
    if rows.discount == 1:  # a policy on the way may never end, so none is solved for
        order, values = _sweeps.goal_order(rows)
        return _ordered(rows, order, values, rule, _first_rounds(rows), _sweep_in_place)[0]
    if rows.states <= _chains.FEW_STATES:
        return policy_iteration(rows, values, rule)
    if rows.mean_width >= LONG_ROW or rows.states <= 2 * _chains.FEW_STATES:
        return _improve(rows, values, rule, _Escalation(_chains.slowly_mixing, True))[0]
    # Ordering costs about ten sweeps over all actions, which is much if they are many.
    patient = rows.actions >= _MANY_ACTIONS
    if rows.widest > 1 or patient:
        evaluate = _Escalation(_chains.briefly, patient) if rows.widest > 1 else _chains.direct
        values, done = _improve(rows, values, rule, evaluate, most=_UNORDERED_ROUNDS)
        if done:
            return values
    order, values = _sweeps.goal_order(rows)
    rounds = _first_rounds(rows)
    values, done = _ordered(
        rows, order, values, rule, rounds, _sweep_in_place, _chains.slowly_mixing
    )
    while not done:  # by now the values show better than distance where the goals are
        order, rounds = np.argsort(-values, kind="stable").astype(np.int32), 2 * rounds
        values, done = _ordered(rows, order, values, rule, rounds, _chains.slowly_mixing)
    return values


class _Escalation:
    """Evaluate by sweeps until a policy mixes slowly, and from then on by the `fallback`.

    Unless it is `patient`, it passes on a slowness that an order of the states is likely to cure.
    """

    def __init__(self, fallback: Method, patient: bool) -> None:
        self._fallback, self._patient = fallback, patient
        self._fast_rounds, self._slow = 0, False

    def __call__(self, chain: Rows, values: Floats, rule: StoppingRule) -> Floats:
        if not self._slow:
            try:
                values = _sweeps.iterate_while_fast(chain, values.copy(), rule)
            except _sweeps.SlowMixingError as slow:
                late = not chain.leaky and (self._fast_rounds > 1 or slow.progress is not None)
                if not (self._patient or late):
                    raise
                self._slow, values = True, values if slow.progress is None else slow.progress
            else:
                self._fast_rounds += 1
                return values
        return self._fallback(chain, values, rule)


def _first_rounds(rows: Rows) -> int:
    """Return enough rounds of sweeps for a grid with a goal."""
    return 12 + math.isqrt(rows.states) // 12


def _ordered(
    rows: Rows,
    order: NDArray[np.int32],
    values: Floats,
    rule: StoppingRule,
    most: int,
    evaluate: Method,
    once_settled: Method | None = None,
) -> tuple[Floats, bool]:
    ordered = rearrange.renumber(rows, order)
    values[order], done = _improve(
        ordered, values[order], rule, evaluate, once_settled, most, in_place=True
    )
    return values, done


def _sweep_in_place(chain: Rows, values: Floats, rule: StoppingRule) -> Floats:
    for _ in range(_ORDERED_SWEEPS):
        change = chain.sweep(values, values)
        if rule.done(change.residual, change.size):
            break
    return values


def _improve(
    rows: Rows,
    values: Floats,
    rule: StoppingRule,
    evaluate: Method,
    once_settled: Method | None = None,
    most: float = math.inf,
    *,
    in_place: bool = False,
    exact: bool = False,
) -> tuple[Floats, bool]:
    """Improve and evaluate in turn, at most `most` times; also return whether the search ended."""
    policy, chains = np.zeros(rows.states, np.int64), follower(rows)
    prune = not in_place and rows.outcomes >= _PRUNED_OUTCOMES
    ceilings = np.empty(rows.states * rows.actions) if prune else None
    rounds, aim, drift, chain = 0, math.inf, 0.0, None
    while rounds < most and rule.budget.left > 0:
        improved = values if in_place else np.empty(rows.states)
        if prune and chain is not None:
            chain.sweep(values, improved)
            change = rows.sweep(values, improved, policy, ceilings, drift)
        else:
            from_zero = not (rounds or np.count_nonzero(values))
            change = rows.sweep(values, improved, policy, ceilings, None, from_zero)
        residual, shift = _sweeps.centre(rows, change)
        size = change.size + abs(shift)
        if rule.done(residual, size):
            return improved + shift, True
        if in_place and evaluate is _chains.slowly_mixing:
            # Where two goals compete, news must run against the order, or the border between them
            # moves one state a round.
            for _ in range(_RETURN_SWEEPS):
                rows.sweep_back(improved, policy)
                rows.sweep(improved, improved, policy)
        chain = chains.follow(policy)
        # Evaluate roughly while many actions still change, but ever more exactly.
        share = 0 if exact else min(0.1, chains.switched / rows.states)
        aim = min(0.8 * aim, share * residual)
        inner = rule.inner(max(aim, rule.aim(size) / 2))
        if once_settled and (share < _SETTLED or chain.widest <= 1):
            evaluate = once_settled
        before = values
        try:
            values = evaluate(chain, improved, inner)
        except _sweeps.SlowMixingError:
            break
        if prune:  # no action's value can have risen by more than this
            rise = float((values - before).max())
            drift += rows.discount * (max(rise, 0) if rows.leaky else rise)
        rounds += 1
    return values, rule.budget.left <= 0

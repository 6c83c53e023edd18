"""Discount 1, where only policies that end have a value, and the episode's length bounds errors."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import NoReturn

import numpy as np

from ptql import _outcomes, _rearrange
from ptql._bellman import Rows
from ptql._mdp import MDP
from ptql._types import Booleans, Floats, Integers
from ptql.planning import _chains, _improve, _sweeps
from ptql.planning._problem import Backup, Method, Problem
from ptql.planning._search import ROUNDOFF, Budget, Search

_ADVICE = "use a discount below 1 or a horizon, or mark the outcomes that end as terminated"


def closed(mdp: MDP) -> MDP:
    """Return `mdp` with the end marked in states that only return to themselves, for nothing."""
    counts = np.diff(mdp.offsets[:: mdp.actions])
    state = np.repeat(np.arange(mdp.states), counts)
    resting = np.ones(mdp.states, bool)
    resting[state[(mdp.next_state != state) | (mdp.reward != 0)]] = False
    table = mdp._table._replace(terminated=mdp.terminated | resting[state])
    return MDP._from_table(table, 1, mdp.initial)


def policy_problem(mdp: MDP, choice: tuple[Integers, Floats]) -> Problem:
    """Return the problem of evaluating a policy, which must end, in a `closed` MDP."""
    problem = Problem.of(mdp, choice)
    ends = np.zeros(mdp.states, bool)
    ends[choice[0][_ending_chance(mdp)[choice[0]] > 0] // mdp.actions] = True
    if len(stuck := _unreached(problem.rows, ends)):
        raise ValueError(
            f"at discount 1 the policy must end, but from state {mdp.state_labels[stuck[0]]!r} "
            f"it never does; {_ADVICE}"
        )
    # If (I - P) t >= c > 0 for some t >= 0, no episode is longer on average than max(t) / c.
    clock = replace(problem, rows=problem.rows.with_reward(np.ones(mdp.states)), reward_error=0)
    times = _chains.automatic(clock.rows, np.zeros(mdp.states), Search(0.01, 0, math.inf, Budget()))
    change = clock.backup(times).change
    least = 1 - change.residual - clock.sweep_error(change)
    if least > 0.1 and times.min() >= 0:
        problem.amplification = max(1, float(times.max()) / least * (1 + 64 * ROUNDOFF))
    return problem


def solve(mdp: MDP, method: Method, tol: float, budget: Budget) -> tuple[Backup, float]:
    """Return the best values of any policy that ends, in a `closed` MDP, and their error bound."""
    problem = Problem.of(mdp)
    endings = _Endings(mdp, problem.rows)
    policy, values = endings.safe_policy, np.zeros(mdp.states)
    if method is not _improve.policy_iteration and budget.left > 0:
        # From the values of a policy that ends, sweeps rise to the best such values.
        values = endings.evaluate(problem.rows, policy, values)
        values = method(problem.rows, values, problem.search(tol, budget))
        policy = endings.repair(problem.backup(values).policy, policy)[0]
    policy, values = endings.improve(problem, policy, values, budget)
    budget.spent += 1
    if budget.left < 0:
        return problem.backup(values)._replace(policy=policy), math.inf
    first_pairs = np.arange(mdp.states) * mdp.actions
    followed = policy_problem(mdp, (first_pairs + policy, np.ones(mdp.states)))
    result, bound = followed.solve(_chains.automatic, tol / 16, Budget())
    if bound < math.inf:
        bound = max(bound, _shortfall(problem, endings, policy, result.values))
    final = problem.backup(result.values)
    final.q[first_pairs + policy] = result.values
    return final._replace(values=result.values, policy=policy), bound


def _shortfall(problem: Problem, endings: _Endings, policy: Integers, values: Floats) -> float:
    """Return how far the optimum can lie above `values`.

    Any u with T u <= u bounds it from above. The best values under a tiny bonus for each step have
    room to prove that despite rounding. Loops without reward get no bonus and need no proof: u is
    level on each of them.
    """
    mdp, rows = problem.mdp, problem.rows
    free = mdp.available.ravel() & (mdp.expected_reward.ravel() == 0) & ~endings.can_end
    component, looping = _end_components(rows, free)

    def level(values: Floats) -> Floats:
        highest = np.full(mdp.states, -np.inf)
        np.maximum.at(highest, component, values)
        return highest[component]

    base, others = level(values), np.flatnonzero(mdp.available.ravel() & ~looping)
    gaps = problem.around(base, others, np.where(looping, 0.0, -np.inf))
    size = float(np.abs(values).max())
    bonus = ROUNDOFF * size * (8 if looping.any() else 1 / 64) + 8 * gaps.reward_error
    paid = replace(gaps, rows=rows.with_reward(gaps.rows.reward + bonus * ~looping))
    try:
        extra = level(endings.improve(paid, policy, np.zeros(mdp.states), Budget())[1])
    except _UnboundedError:  # a loop whose rewards cancel, up to rounding
        return math.inf
    check = gaps.backup(extra)
    slack = extra[others // mdp.actions] - check.q[others]
    if not (slack >= 2 * gaps.sweep_error(check.change)).all():
        return math.inf
    return float((base - values + np.abs(extra)).max()) * (1 + 8 * ROUNDOFF)


class _UnboundedError(ValueError):
    """A loop earns reward for ever."""


class _Endings:
    """Policy iteration among the policies that end."""

    def __init__(self, mdp: MDP, rows: Rows) -> None:
        self._mdp, self._chains = mdp, _improve.follower(rows)
        self._first_pairs = np.arange(mdp.states) * mdp.actions
        chance = _ending_chance(mdp).reshape(mdp.states, mdp.actions)
        self.can_end: Booleans = chance.ravel() > 0
        order, nearer = _rearrange.spread(rows, np.flatnonzero(chance.any(axis=1)))
        if len(order) < mdp.states:
            stuck = mdp.state_labels[_unreached(rows, chance.any(axis=1))[0]]
            raise ValueError(
                f"at discount 1 episodes must be able to end, but from state {stuck!r} "
                f"no policy does; {_ADVICE}"
            )
        # Head for the end as directly as possible: a mere chance of progress can take for ever.
        witness = (chance + nearer.reshape(chance.shape)).argmax(axis=1)
        closeness, direct = np.empty(mdp.states), witness.copy()
        closeness[order] = -1.0 - np.arange(mdp.states)
        unpaid = rows.with_reward(np.where(mdp.available.ravel(), 0.0, -np.inf))
        unpaid.sweep(closeness, np.empty(mdp.states), direct)
        self.safe_policy = self.repair(direct, witness)[0]

    def repair(self, policy: Integers, safe: Integers) -> tuple[Integers, Booleans]:
        """Return `policy` with the `safe` action in its endless loops, and the states of those."""
        policy, looping = policy.copy(), np.zeros(len(policy), bool)
        while True:
            chain, ends = self._chains.follow(policy), self.can_end[self._first_pairs + policy]
            if not len(_unreached(chain, ends)):
                return policy, looping
            loops = _end_components(chain, ~ends)[1]
            policy[loops] = safe[loops]
            looping |= loops

    def evaluate(self, rows: Rows, policy: Integers, start: Floats) -> Floats:
        chain = self._chains.follow(policy).with_reward(rows.reward[self._first_pairs + policy])
        return _chains.automatic(chain, start, Search(0, ROUNDOFF, math.inf, Budget()))

    def improve(
        self, problem: Problem, policy: Integers, values: Floats, budget: Budget
    ) -> tuple[Integers, Floats]:
        """Switch actions for as long as that gains more than rounding could explain."""
        seen = set()
        while budget.left > 0 and (key := hash(policy.tobytes())) not in seen:
            seen.add(key)
            budget.spent += 1
            values = self.evaluate(problem.rows, policy, values)
            best = problem.backup(values)
            held = best.q[self._first_pairs + policy]
            gain = best.values - held
            noise = problem.rounding * best.change.size + float(np.abs(held - values).max())
            policy, looping = self.repair(np.where(gain > 2 * noise, best.policy, policy), policy)
            earning = looping & (gain > 1e-9 * best.change.size + 2 * noise)
            if (
                earning.any()
                and (problem.rows.reward[self._first_pairs + best.policy] > 0)[looping].any()
            ):
                self._unbounded(int(earning.argmax()))
        return policy, values

    def _unbounded(self, state: int) -> NoReturn:
        raise _UnboundedError(
            f"at discount 1 the value of state {self._mdp.state_labels[state]!r} is unbounded: "
            "a loop through it earns reward for ever; use a discount below 1 or a horizon"
        )


def _ending_chance(mdp: MDP) -> Floats:
    return _outcomes.row_sums(mdp.probability * mdp.terminated, mdp.offsets)


def _unreached(rows: Rows, ends: Booleans) -> Integers:
    """Return the states with no path to `ends`."""
    stuck = np.ones(rows.states, bool)
    stuck[_rearrange.spread(rows, np.flatnonzero(ends))[0]] = False
    return np.flatnonzero(stuck)


def _end_components(rows: Rows, allowed: Booleans) -> tuple[Integers, Booleans]:
    """Return each state's strong component, and the `allowed` pairs that can be kept up for ever."""
    from scipy.sparse.csgraph import connected_components

    pair, index = _sweeps.outcomes_of(rows)
    source, target = pair // rows.actions, rows.next_state[index]
    moves = np.zeros(len(allowed), bool)
    moves[pair[source != target]] = True
    kept = allowed & moves
    while True:
        arrays = rows.next_state, rows.probability, rows.reward
        ends = np.where(kept, rows.last, rows.first)
        graph = Rows(rows.states, rows.first, ends, *arrays, 1, True, False)
        options = kept.reshape(rows.states, -1).sum(axis=1, dtype=np.int32)
        _, doomed = _rearrange.spread(
            graph, np.flatnonzero(options == 0), None, np.maximum(options, 1)
        )
        component = connected_components(_sweeps.matrix(graph), connection="strong")[1]
        doomed[pair[component[source] != component[target]]] = True
        if not (kept & doomed).any():
            return component.astype(np.int64), kept | (allowed & ~moves)
        kept &= ~doomed

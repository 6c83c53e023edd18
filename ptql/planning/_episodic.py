"""Discount 1, where only policies that end have a value, and the episode's length bounds errors."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import NoReturn

import numpy as np

from ptql._kernels.planning import rearrange
from ptql._kernels.planning.bellman import Rows
from ptql._mdp import outcome_table
from ptql._mdp.mdp import MDP
from ptql._mdp.policies import Choice
from ptql._util.types import Booleans, Floats, Integers
from ptql.planning import _chains, _graphs, _improve
from ptql.planning._problem import LARGEST, Backup, Method, Problem
from ptql.planning._stopping import ROUNDOFF, Budget, StoppingRule

_ADVICE = "use a discount below 1 or a horizon, or mark the outcomes that end as terminated"
_FEES = (1e-6, 1e-10, 1e-13)  # for each step, relative to the rewards
_BONUSES = 3  # tried in a proof, each far larger than the last


def check_ending(mdp: MDP, choice: Choice) -> Problem:
    """Refuse a policy that may never end in a `closed` MDP, or else return its problem."""
    problem = Problem.of(mdp, choice)
    ends = np.zeros(mdp.states, bool)
    ends[choice.pairs[_ending_chance(mdp)[choice.pairs] > 0] // mdp.actions] = True
    if len(stuck := _graphs.unreached(problem.rows, ends)):
        raise ValueError(
            f"at discount 1 the policy must end, but from state {mdp.state_labels[stuck[0]]!r} "
            f"it never does; {_ADVICE}"
        )
    return problem


def policy_problem(mdp: MDP, choice: Choice) -> Problem:
    """Return the problem of evaluating a policy, with the length of its episodes."""
    problem = check_ending(mdp, choice)
    # If (I - P) t >= c > 0 for some t >= 0, no episode is longer on average than max(t) / c.
    clock = replace(problem, rows=problem.rows.with_reward(np.ones(mdp.states)), reward_error=0)
    times = _chains.automatic(
        clock.rows, np.zeros(mdp.states), StoppingRule(0.01, 0, math.inf, Budget())
    )
    change = clock.backup(times).change
    least = 1 - change.residual - clock.sweep_error(change)
    if least > 0.1 and times.min() >= 0:
        problem.amplification = max(1, float(times.max()) / least * (1 + 64 * ROUNDOFF))
    return problem


def solve(mdp: MDP, method: Method, tol: float, budget: Budget) -> tuple[Backup, float]:
    """Return the best values of any policy that ends, in a `closed` MDP, and their error bound."""
    problem = Problem.of(mdp)
    endings, rows = _Endings(mdp, problem.rows), problem.rows
    policy, values = endings.safe_policy, np.zeros(mdp.states)
    # Where waiting is free, ties admit policies too slow to evaluate. A falling fee rules them out.
    fees = _FEES if (rows.reward[~endings.can_end] >= 0).any() else (0,)
    size = (
        float(np.abs(problem.backup(values).values).max()) or max(map(abs, mdp.reward_range)) or 1
    )
    for fee in fees:
        charged = replace(problem, rows=rows.with_reward(rows.reward - fee * size))
        if fee == fees[0] and method is not _improve.policy_iteration and budget.left > 0:
            values = method(charged.rows, values, charged.stopping_rule(tol, budget))
            policy = endings.repair(charged.backup(values).policy, policy)[0]
        policy, values = endings.improve(charged, policy, values, fee * size / 4, budget)
    budget.spent += 1
    if budget.left < 0:
        return problem.backup(values)._replace(policy=policy), math.inf
    proof = _Proof(problem, endings)
    values, bound = proof.check(policy, tol)
    if bound > tol:
        polished = proof.polish(policy, values)
        if (second := proof.check(polished, ROUNDOFF * float(np.abs(values).max())))[1] < bound:
            policy, (values, bound) = polished, second
    final = problem.backup(values)
    final.q[endings.first_pairs + policy] = values
    return final._replace(values=values, policy=policy), bound


class _Proof:
    """A policy's values bound the optimum from below, and any u with T u <= u does from above.

    The best values under a tiny bonus for each step are such a u, with room to prove it despite
    rounding. Loops without reward get no bonus and need no proof, because u is level on each.
    """

    def __init__(self, problem: Problem, endings: _Endings) -> None:
        self._problem, self._endings = problem, endings
        rows = problem.rows
        free = (rows.reward == 0) & ~endings.can_end
        self._component, self._looping = _graphs.end_components(rows, free)
        self._others = np.flatnonzero((rows.reward > -np.inf) & ~self._looping)

    def check(self, policy: Integers, tol: float) -> tuple[Floats, float]:
        """Return the values of `policy`, and how far they can be from the optimum."""
        mdp = self._problem.mdp
        followed = policy_problem(mdp, Choice.sure(self._endings.first_pairs + policy))
        result, bound = followed.solve(_chains.automatic, tol / 16, Budget())
        if bound == math.inf:
            return result.values, bound
        base, gaps, least = self._around(result.values)
        bonus = max(least, tol / (64 * followed.amplification))
        for _ in range(_BONUSES):
            # Crossing a loop costs far less than one bonus, but enough to rule out dawdling.
            pay = np.where(self._looping, -bonus / (32 * followed.amplification), bonus)
            try:
                extra = self._level(self._best(gaps, pay, policy)[1])
            except _UnboundedError:  # a loop whose rewards cancel, up to rounding
                break
            test = gaps.backup(extra)
            slack = extra[self._others // mdp.actions] - test.q[self._others]
            noise = gaps.sweep_error(test.change)
            if (slack >= 2 * noise).all():
                shortfall = float((base - result.values + np.abs(extra)).max())
                return result.values, max(bound, shortfall * (1 + 8 * ROUNDOFF))
            bonus = max(1024 * bonus, 64 * noise)
        return result.values, math.inf

    def polish(self, policy: Integers, values: Floats) -> Integers:
        """Return a policy that also takes gains too small to show in the rounded `values`."""
        _, gaps, fee = self._around(values)
        return self._best(gaps, -fee, policy)[0]

    def _around(self, values: Floats) -> tuple[Floats, Problem, float]:
        base = self._level(values)
        gaps = self._problem.around(base, self._others, np.where(self._looping, 0.0, -np.inf), base)
        # The rows of a loop count as summing to 1, and the larger margin covers their rounding.
        share = 8 if self._looping.any() else 1024 * gaps.rounding
        return base, gaps, share * ROUNDOFF * float(np.abs(values).max()) + 8 * gaps.reward_error

    def _best(
        self, gaps: Problem, pay: Floats | float, policy: Integers
    ) -> tuple[Integers, Floats]:
        paid = replace(gaps, rows=gaps.rows.with_reward(gaps.rows.reward + pay))
        enough = float(np.abs(pay).min()) / 4
        return self._endings.improve(paid, policy, np.zeros(len(policy)), enough, Budget())

    def _level(self, values: Floats) -> Floats:
        highest = np.full(len(values), -np.inf)
        np.maximum.at(highest, self._component, values)
        return highest[self._component]


class _UnboundedError(ValueError):
    """A loop earns reward for ever."""


class _Endings:
    """Policy iteration among the policies that end."""

    def __init__(self, mdp: MDP, rows: Rows) -> None:
        self._mdp, self._chains = mdp, _improve.follower(rows)
        self.first_pairs = np.arange(mdp.states) * mdp.actions
        chance = _ending_chance(mdp).reshape(mdp.states, mdp.actions)
        self.can_end: Booleans = chance.ravel() > 0
        exits = chance.max(axis=1) > 0
        order, nearer = rearrange.spread(rows, np.flatnonzero(exits))
        if len(order) < mdp.states:
            stuck = mdp.state_labels[_graphs.unreached(rows, exits)[0]]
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
            chain, ends = self._chains.follow(policy), self.can_end[self.first_pairs + policy]
            if not len(_graphs.unreached(chain, ends)):
                return policy, looping
            loops = _graphs.end_components(chain, ~ends)[1]
            policy[loops] = safe[loops]
            looping |= loops

    def improve(
        self, problem: Problem, policy: Integers, values: Floats, enough: float, budget: Budget
    ) -> tuple[Integers, Floats]:
        """Switch actions while that gains more than `enough`, and than rounding explains."""
        seen, evaluated = set(), policy
        while budget.left > 0 and (key := hash(policy.tobytes())) not in seen:
            seen.add(key)
            budget.spent += 1
            reward = problem.rows.reward[self.first_pairs + policy]
            chain = self._chains.follow(policy).with_reward(reward)
            rule = StoppingRule(enough / 8, ROUNDOFF, math.inf, Budget())
            new = _chains.automatic(chain, values.copy(), rule)
            if not np.abs(new).max() < LARGEST:  # too slow to end for float64
                return evaluated, values
            evaluated, values = policy, new
            best = problem.backup(values)
            held = best.q[self.first_pairs + policy]
            gain = best.values - held
            noise = problem.rounding * best.change.size + float(np.abs(held - values).max())
            wanted = np.where(gain > max(enough, 2 * noise), best.policy, policy)
            if np.array_equal(wanted, policy):
                break
            policy, looping = self.repair(wanted, policy)
            earning = looping & (gain > 1e-9 * best.change.size + max(enough, 2 * noise))
            if earning.any() and problem.rows.reward[self.first_pairs + wanted][looping].max() > 0:
                self._unbounded(int(earning.argmax()))
        return policy, values

    def _unbounded(self, state: int) -> NoReturn:
        raise _UnboundedError(
            f"at discount 1 the value of state {self._mdp.state_labels[state]!r} is unbounded: "
            "a loop through it earns reward for ever; use a discount below 1 or a horizon"
        )


def _ending_chance(mdp: MDP) -> Floats:
    return outcome_table.row_sums(mdp.probability * mdp.terminated, mdp.offsets)

"""An MDP, or one policy in it, as rows to sweep; and the bound on the error of a solution."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

import numpy as np

from ptql import _checks, _stored
from ptql._bellman import Change, Rows
from ptql._mdp import MDP
from ptql._types import Floats, Integers
from ptql.planning._search import ROUNDOFF, Budget, Search

Method: TypeAlias = Callable[[Rows, Floats, Search], Floats]

LONG_ROW = 32  # from here on, rows are read where they lie: a packed copy is no faster
ROW_SUM_EXCESS = 2e-12  # no row of an MDP, or mixture of rows, sums to more above 1
LARGEST = 1e250  # leaves room for exact products, and for a Krylov method to stray
_UNDERFLOW = 1e-300
_REFINEMENTS = 4


class Backup(NamedTuple):
    """One sweep's result. A problem of one action has no use for `q` and `policy`."""

    values: Floats
    q: Floats
    policy: Integers
    change: Change


@dataclass(slots=True)
class Problem:
    """Rows that stand for `mdp`, or for the policy with this `choice` of pairs and weights.

    A computed sweep is within ``rounding * size + reward_error`` of the exact one.
    """

    mdp: MDP
    choice: tuple[Integers, Floats] | None
    rows: Rows
    rounding: float
    reward_error: float
    amplification: float  # of a residual into an error: the greatest discounted episode length

    @classmethod
    def of(cls, mdp: MDP, choice: tuple[Integers, Floats] | None = None) -> Problem:
        rows, merging = (_all_rows(mdp), 0) if choice is None else _policy_rows(mdp, *choice)
        if choice is not None and len(choice[0]) > mdp.states:
            merging += mdp.actions + 9  # by so many roundings may the weights' sum differ from 1
        averaging = merging
        if mdp.rewards_vary:
            averaging += rows.widest if choice is None else _widest(mdp, choice[0])
        reward_size = max(map(abs, mdp.reward_range)) if averaging else 0
        margin = 1 - mdp.discount - mdp.discount * ROW_SUM_EXCESS
        return cls(
            mdp,
            choice,
            rows,
            (rows.depth + 3 + merging) * ROUNDOFF,
            averaging * ROUNDOFF * reward_size + min(reward_size, _UNDERFLOW),
            1 / margin if margin > 0 else math.inf,
        )

    def search(self, tol: float, budget: Budget) -> Search:
        allowance = tol / self.amplification - self.reward_error
        return Search(allowance, self.rounding, self.amplification, budget)

    def backup(self, values: Floats) -> Backup:
        rows, out = self.rows, np.empty(self.rows.states)
        if self.choice is not None:
            return Backup(out, out, self.choice[0], rows.sweep(values, out))
        q, policy = np.empty(rows.states * rows.actions), np.zeros(rows.states, np.int64)
        return Backup(out, q, policy, rows.sweep(values, out, policy, q))

    def sweep_error(self, change: Change) -> float:
        size = change.size + change.residual
        return self.rounding * size + self.reward_error + (_UNDERFLOW if size else 0)

    def around(self, values: Floats, pairs: Integers, rough: Floats) -> Problem:
        """Return the problem whose solution is the error of `values`, free of their rounding.

        Its rewards are the advantages: precise ones at `pairs`, and elsewhere those in `rough`.
        """
        weights = None if self.choice is None else self.choice[1]
        reward, reward_size = _stored.advantages(self.mdp, pairs, values, weights)
        if weights is None:
            rough[pairs] = reward
            reward = rough
        size = reward_size + 2 * float(np.abs(values).max())
        terms = 2 * _widest(self.mdp, pairs) + self.mdp.actions + 4
        error = (terms * ROUNDOFF) ** 2 * size + min(size, _UNDERFLOW)
        # The advantages that matter are within twice the size of the solution, and are rounded too.
        rows, rounding = self.rows.with_reward(reward), 3 * self.rounding
        return replace(self, rows=rows, rounding=rounding, reward_error=error)

    def solve(self, method: Method, tol: float, budget: Budget) -> tuple[Backup, float]:
        """Return the fixed point and a bound on its error, refined if rounding stands in the way."""
        result, bound = self._attempt(method, tol, budget)
        for _ in range(_REFINEMENTS):
            if bound <= tol or bound == math.inf or budget.left < 0:
                break
            refined, refined_bound = self._refine(result, bound, method, tol, budget)
            gained = refined_bound < bound / 2
            if refined_bound < bound:
                result, bound = refined, refined_bound
            if not gained or bound <= 2 * ROUNDOFF * result.change.size:
                break
        return result, bound

    def _attempt(self, method: Method, tol: float, budget: Budget) -> tuple[Backup, float]:
        values = np.zeros(self.rows.states)
        if budget.left > 0:
            values = method(self.rows, values, self.search(tol, budget))
        budget.spent += 1
        result = self.backup(values)
        if self.amplification == math.inf or not np.isfinite(result.values).all():
            return result, math.inf
        bound = self.amplification * self.sweep_error(result.change)
        bound += (self.amplification - 1) * result.change.residual
        return result, bound * (1 + 16 * ROUNDOFF)

    def _refine(
        self, rough: Backup, bound: float, method: Method, tol: float, budget: Budget
    ) -> tuple[Backup, float]:
        base = np.repeat(rough.values, self.rows.actions)
        gaps = rough.q - base
        # An action further than this from the best is not optimal, whatever its rounding.
        pairs = np.flatnonzero(gaps >= -4 * bound) if self.choice is None else self.choice[0]
        inner_tol = max(tol - ROUNDOFF * rough.change.size, tol / 8)
        step, bound = self.around(rough.values, pairs, gaps)._attempt(method, inner_tol, budget)
        values = rough.values + step.values
        bound += _addition_error(rough.values, step.values, values)
        return Backup(values, base + step.q, step.policy, rough.change), bound * (1 + 4 * ROUNDOFF)


def check_range(mdp: MDP, horizon: int | None = None) -> None:
    """Refuse rewards whose sum could overflow."""
    low, high = _checks.instance("mdp", mdp, MDP).reward_range
    if max(-low, high) * (horizon or 1 / max(1 - mdp.discount, 1e-16)) > LARGEST:
        raise ValueError(
            f"rewards from {low:g} to {high:g} could sum past {LARGEST:g}; scale them down, "
            "and forbid an action with `available` instead of a huge penalty"
        )


def _addition_error(first: Floats, second: Floats, total: Floats) -> float:
    added = total - first
    return float(np.abs((first - (total - added)) + (second - added)).max())


def _widest(mdp: MDP, pairs: Integers) -> int:
    return int((mdp.offsets[1:][pairs] - mdp.offsets[pairs]).max())


def _all_rows(mdp: MDP) -> Rows:
    chances = np.where(mdp.terminated, 0.0, mdp.probability) if mdp.episodic else mdp.probability
    reward = mdp.expected_reward
    if not mdp.available.all():
        reward = np.where(mdp.available, reward, -np.inf)
    return _view(mdp, mdp.offsets[:-1], mdp.offsets[1:], chances, reward.ravel())


def _policy_rows(mdp: MDP, pairs: Integers, weights: Floats) -> tuple[Rows, int]:
    """Return the rows of a policy, and the roundings in one of their probabilities."""
    mean_width = len(mdp.probability) / (mdp.states * mdp.actions)
    if len(pairs) == mdp.states and not mdp.episodic and not is_packed(mdp.states, mean_width):
        reward = mdp.expected_reward.ravel()[pairs]
        return _view(mdp, mdp.offsets[pairs], mdp.offsets[1:][pairs], mdp.probability, reward), 0
    if len(pairs) == mdp.states:
        weights = np.ones(mdp.states)
    return _stored.mix(mdp, pairs, weights, 2 * mean_width * len(pairs) >= mdp.states**2)


def _view(mdp: MDP, first: Integers, last: Integers, chances: Floats, reward: Floats) -> Rows:
    arrays = first, last, mdp.next_state, chances, reward
    distinct = not (mdp.episodic or mdp.rewards_vary)  # else two outcomes may share a next state
    return Rows(mdp.states, *arrays, mdp.discount, mdp.episodic, distinct)


def is_packed(states: int, mean_width: float) -> bool:
    """Return whether a policy's rows are worth copying side by side."""
    return states > 1000 and mean_width < LONG_ROW

"""An MDP, or one policy in it, as rows to sweep; and the bound on the error of a solution."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from ptql._kernels.planning import outcome_rows
from ptql._kernels.planning.bellman import Change, Rows
from ptql._mdp.mdp import MDP, once_per_mdp
from ptql._mdp.policies import Choice
from ptql._util.types import Floats, Integers
from ptql.planning._stopping import ROUNDOFF, Budget, StoppingRule

Method: TypeAlias = Callable[[Rows, Floats, StoppingRule], Floats]

LONG_ROW = 32  # from here on, rows are read where they lie: a packed copy is no faster
ROW_SUM_EXCESS = 2e-12  # no row of an MDP, or mixture of rows, sums to more above 1
LARGEST = 1e250  # leaves room for exact products, and for a Krylov method to stray
_UNDERFLOW = 1e-300
_REFINEMENTS = 4
_WEIGHT_ROUNDINGS = 10  # and one for each action: how far a state's chances may sum from 1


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
    choice: Choice | None
    rows: Rows
    widest: int  # the most outcomes that the MDP stores for one of the pairs
    rounding: float
    reward_error: float
    amplification: float  # of a residual into an error: the greatest discounted episode length
    row_excess: float = 0  # by this share, a pair's one reward can differ from its outcomes' sum

    @classmethod
    def of(cls, mdp: MDP, choice: Choice | None = None) -> Problem:
        if choice is None:
            rows = _all_rows(mdp)
            merging, widest = 0, rows.widest
        else:
            rows, merging, widest = _policy_rows(mdp, choice.pairs, choice.weights)
        # A row is renormalised only if its computed sum is further from 1 than rounding explains.
        row_excess = (14 + 3 * widest.bit_length()) * ROUNDOFF
        averaging = merging + (
            widest if mdp.rewards_vary else row_excess / ROUNDOFF * bool(merging)
        )
        reward_size = max(map(abs, mdp.reward_range)) if averaging else 0
        margin = 1 - mdp.discount - mdp.discount * ROW_SUM_EXCESS
        return cls(
            mdp,
            choice,
            rows,
            widest,
            (rows.depth + 3 + merging) * ROUNDOFF,
            averaging * ROUNDOFF * reward_size + min(reward_size, _UNDERFLOW),
            1 / margin if margin > 0 else math.inf,
            0 if mdp.rewards_vary else row_excess,
        )

    def stopping_rule(self, tol: float, budget: Budget) -> StoppingRule:
        allowance = tol / self.amplification - self.reward_error
        return StoppingRule(allowance, self.rounding, self.amplification, budget)

    def backup(self, values: Floats) -> Backup:
        rows, out = self.rows, np.empty(self.rows.states)
        if self.choice is not None:
            return Backup(out, out, self.choice.pairs, rows.sweep(values, out))
        q, policy = np.empty(rows.states * rows.actions), np.zeros(rows.states, np.int64)
        return Backup(out, q, policy, rows.sweep(values, out, policy, q))

    def sweep_error(self, change: Change) -> float:
        size = change.size + change.residual
        reward = min(2 * size, max(map(abs, self.mdp.reward_range)))  # of the actions that count
        error = self.rounding * size + self.reward_error + self.row_excess * reward
        return error + (_UNDERFLOW if size else 0)

    def around(self, values: Floats, pairs: Integers, rough: Floats, base: Floats) -> Problem:
        """Return the problem whose sweep of x is that of values + x, less `base`.

        Its rewards are the advantages, free of the rounding of `values`: precise ones at `pairs`,
        and elsewhere those in `rough`.
        """
        weights = None if self.choice is None else self.choice.given
        reward, size = outcome_rows.advantages(self.mdp, pairs, weights, values, base, self.widest)
        if weights is None:
            rough[pairs] = reward
            reward = rough
        terms = 4 * self.widest + 2 * self.mdp.actions + 8
        error = (terms * ROUNDOFF) ** 2 * size + min(size, _UNDERFLOW)
        # The advantages that matter are within twice the size of the solution, and are rounded too.
        rows, rounding = self.rows.with_reward(reward), 3 * self.rounding
        return Problem(
            self.mdp, self.choice, rows, self.widest, rounding, error, self.amplification
        )

    def beyond(self, values: Floats, rough: Backup, error: float) -> Problem:
        """Return the problem `around` `values` and their `rough` backup, good to `error`."""
        if self.choice is not None:
            return self.around(values, self.choice.pairs, rough.q, rough.values)
        gaps = rough.q - np.repeat(rough.values, self.rows.actions)
        # An action further than this from the best is not optimal, whatever its rounding.
        return self.around(values, (gaps >= -4 * error).nonzero()[0], gaps, rough.values)

    def solve(self, method: Method, tol: float, budget: Budget) -> tuple[Backup, float]:
        """Return the fixed point and a bound on its error, refined if rounding is in the way."""
        result, bound = self._attempt(method, tol, budget)
        # Iteration counts on the gain of the last sweep. If that fell short, going on is cheap.
        stopped_early = tol < bound < math.inf and self.choice is not None and budget.left > 0
        if stopped_early and self.amplification * self.sweep_error(result.change) < tol / 2:
            again = self._attempt(method, tol, budget, result.values.copy())
            result, bound = again if again[1] < bound else (result, bound)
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

    def _attempt(
        self, method: Method, tol: float, budget: Budget, start: Floats | None = None
    ) -> tuple[Backup, float]:
        values = np.zeros(self.rows.states) if start is None else start
        if budget.left > 0:
            values = method(self.rows, values, self.stopping_rule(tol, budget))
        budget.spent += 1
        result = self.backup(values)
        if self.amplification == math.inf or not math.isfinite(result.change.mean):
            return result, math.inf
        bound = self.amplification * self.sweep_error(result.change)
        bound += (self.amplification - 1) * result.change.residual
        return result, bound * (1 + 16 * ROUNDOFF)

    def _refine(
        self, rough: Backup, bound: float, method: Method, tol: float, budget: Budget
    ) -> tuple[Backup, float]:
        inner_tol = max(tol - ROUNDOFF * rough.change.size, tol / 8)
        step, bound = self.beyond(rough.values, rough, bound)._attempt(method, inner_tol, budget)
        result, lost = self.corrected(rough, step)
        return result, (bound + float(np.abs(lost).max())) * (1 + 4 * ROUNDOFF)

    def corrected(self, rough: Backup, step: Backup) -> tuple[Backup, Floats]:
        """Return the sum of a backup and one `beyond` it, and exactly what its values lose."""
        q = values = rough.values + step.values
        if self.choice is None:
            q = np.repeat(rough.values, self.rows.actions) + step.q
        added = values - rough.values
        lost = (rough.values - (values - added)) + (step.values - added)
        return Backup(values, q, step.policy, rough.change), lost


def check_range(mdp: MDP, horizon: int | None = None) -> None:
    """Refuse rewards whose sum could overflow."""
    low, high = mdp.reward_range
    if max(-low, high) * (horizon or 1 / max(1 - mdp.discount, 1e-16)) > LARGEST:
        raise ValueError(
            f"rewards from {low:g} to {high:g} could sum past {LARGEST:g}; scale them down, "
            "and forbid an action with `available` instead of a huge penalty"
        )


@once_per_mdp
def _all_rows(mdp: MDP) -> Rows:
    chances, reward = mdp.probability, mdp.expected_reward
    if mdp.episodic:
        chances = np.where(mdp.terminated, 0.0, chances)
    if not mdp.available.all():
        reward = np.where(mdp.available, reward, -np.inf)
    return _view(mdp, mdp.offsets[:-1], mdp.offsets[1:], chances, reward.ravel())


def _policy_rows(mdp: MDP, pairs: Integers, weights: Floats) -> tuple[Rows, int, int]:
    """Return the rows of a policy, the roundings in one of their chances, and the widest pair."""
    mean_width = len(mdp.probability) / (mdp.states * mdp.actions)
    if len(pairs) == mdp.states and not mdp.episodic and not is_packed(mdp.states, mean_width):
        reward = mdp.expected_reward.ravel()[pairs]
        rows = _view(mdp, mdp.offsets[pairs], mdp.offsets[1:][pairs], mdp.probability, reward)
        return rows, 0, rows.widest
    if len(pairs) == mdp.states:
        return outcome_rows.mix(mdp, pairs, np.ones(mdp.states))
    rows, merging, widest = outcome_rows.mix(mdp, pairs, weights)
    return rows, 2 * merging + _WEIGHT_ROUNDINGS, widest


def _view(mdp: MDP, first: Integers, last: Integers, chances: Floats, reward: Floats) -> Rows:
    arrays = first, last, mdp.next_state, chances, reward
    distinct = not (mdp.episodic or mdp.rewards_vary)  # else two outcomes may share a next state
    return Rows(mdp.states, *arrays, mdp.discount, mdp.episodic, distinct)


def is_packed(states: int, mean_width: float) -> bool:
    """Return whether a policy's rows are worth copying side by side."""
    return states > 1000 and mean_width < LONG_ROW

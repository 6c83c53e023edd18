"""Check a user's policy, and build the Markov chain that it induces."""

from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ptql import _checks, _outcomes
from ptql._mdp import MDP
from ptql._types import Floats, Integers

_ROUNDING = 2.0**-50  # a row whose sum is this close to 1 keeps its bits


class HasPolicy(Protocol):
    """A run, an equilibrium or a solution."""

    @property
    def policy(self) -> ArrayLike: ...


Policy: TypeAlias = ArrayLike | HasPolicy


def probabilities(mdp: MDP, policy: Policy) -> Floats:
    """Return the chance of each action, as a new (S, A) array whose rows sum to 1.

    `policy` is an action for each state, an (S, A) array of chances, or has such a ``.policy``.
    """
    pairs, weights = choices(mdp, policy)
    chances = np.zeros(mdp.states * mdp.actions)
    chances[pairs] = weights
    return chances.reshape(mdp.states, mdp.actions)


def choices(mdp: MDP, policy: Policy) -> tuple[Integers, Floats]:
    """Return the pairs s * A + a that `policy` may take, in order, and the chance of each."""
    _checks.instance("mdp", mdp, MDP)
    given = _checks.numeric("policy", getattr(policy, "policy", policy))
    if given.shape == (mdp.states,):
        pairs, weights = _sure_choices(mdp, given), np.ones(mdp.states)
    elif given.shape == (mdp.states, mdp.actions):
        pairs, weights = _random_choices(mdp, _checks.floats("policy", given))
    else:
        raise ValueError(
            f"policy must have shape (states,) = {(mdp.states,)} or (states, actions) = "
            f"{(mdp.states, mdp.actions)}, got {given.shape}"
        )
    allowed = mdp.available.ravel()[pairs]
    if not allowed.all():
        pair = int(pairs[np.argmin(allowed)])
        options = [mdp.action_labels[a] for a in np.flatnonzero(mdp.available[pair // mdp.actions])]
        raise ValueError(
            f"policy takes an unavailable action at {mdp._table.name_pair(pair)}; "
            f"the available ones are {options}"
        )
    return pairs, weights


def _sure_choices(mdp: MDP, actions: NDArray[Any]) -> Integers:
    if actions.dtype.kind == "f" or actions.min() < 0 or actions.max() >= mdp.actions:
        good = (actions >= 0) & (actions < mdp.actions) & (actions == np.floor(actions))
        allowed = f"an action's index from 0 to {mdp.actions - 1:,}"
        _checks.every("policy", actions, good, allowed, lambda s: f"state {mdp.state_labels[s]!r}")
    return np.arange(0, mdp.states * mdp.actions, mdp.actions) + actions.astype(np.int64)


def _random_choices(mdp: MDP, chances: Floats) -> tuple[Integers, Floats]:
    good = _outcomes.are_probabilities(chances)
    _checks.every("policy", chances, good, "a probability in [0, 1]", mdp._table.name_pair)
    sums = np.einsum("ij->i", chances)
    gaps = np.abs(sums - 1)
    if gaps.max() > _ROUNDING:
        _checks.every(
            "the sum of a row of policy",
            sums,
            gaps <= _outcomes.ROW_SUM_TOLERANCE,
            "1 (within 0.001)",
            lambda s: f"state {mdp.state_labels[s]!r}",
        )
        chances = chances / np.where(gaps > _ROUNDING, sums, 1)[:, None]
    pairs = (chances.ravel() > 0).nonzero()[0]
    return pairs, chances.ravel()[pairs]


def follow(mdp: MDP, policy: Policy) -> MDP:
    """Return the one-action MDP that `policy` induces, with the same states and start.

    Outcomes that differ in reward or termination stay apart.
    """
    pairs, weights = choices(mdp, policy)
    counts = mdp.offsets[pairs + 1] - mdp.offsets[pairs]
    ends = np.cumsum(counts)
    outcomes = np.arange(ends[-1]) + np.repeat(mdp.offsets[pairs + 1] - ends, counts)
    table = _outcomes.from_columns(
        np.repeat(pairs // mdp.actions, counts),
        np.zeros(len(outcomes), np.int64),
        mdp.next_state[outcomes],
        mdp.probability[outcomes] * np.repeat(weights, counts),
        mdp.reward[outcomes]
        if mdp.rewards_vary
        else np.repeat(mdp.expected_reward.ravel()[pairs], counts),
        mdp.terminated[outcomes],
        (mdp.state_labels, range(1)),
    )
    return MDP._from_table(table, mdp.discount, mdp.initial)

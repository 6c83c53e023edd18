"""Check a user's policy, and build the Markov chain that it induces."""

from itertools import compress
from typing import Any, NoReturn, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ptql import _checks, _outcomes, _stored
from ptql._mdp import MDP
from ptql._types import Booleans, Floats, Integers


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
        if given.dtype.kind == "f":
            _check_actions(mdp, given)
        pairs = _stored.sure_pairs(given.astype(np.int64), mdp.available)
        if pairs is None:
            _check_actions(mdp, given)
            _refuse_unavailable(mdp, given[:, None] == np.arange(mdp.actions))
        return pairs, np.ones(mdp.states)
    if given.shape != mdp.available.shape:
        raise ValueError(
            f"policy must have shape (states,) = {(mdp.states,)} or (states, actions) = "
            f"{mdp.available.shape}, got {given.shape}"
        )
    chances = _checks.floats("policy", given)
    choice = _stored.likely_pairs(chances, mdp.available, _outcomes.ROW_SUM_TOLERANCE)
    if choice is None:
        _check_chances(mdp, chances)
        _refuse_unavailable(mdp, chances > 0)
    return choice


def _check_actions(mdp: MDP, actions: NDArray[Any]) -> None:
    good = (actions >= 0) & (actions < mdp.actions) & (actions == np.floor(actions))
    allowed = f"an action's index from 0 to {mdp.actions - 1:,}"
    _checks.every("policy", actions, good, allowed, lambda s: f"state {mdp.state_labels[s]!r}")


def _check_chances(mdp: MDP, chances: Floats) -> None:
    good = _outcomes.are_probabilities(chances)
    _checks.every("policy", chances, good, "a probability in [0, 1]", mdp._table.name_pair)
    sums = chances.sum(axis=1)
    _checks.every(
        "the sum of a row of policy",
        sums,
        np.abs(sums - 1) <= _outcomes.ROW_SUM_TOLERANCE - 1e-9,  # the kernel rounds otherwise
        "1 (within 0.001)",
        lambda s: f"state {mdp.state_labels[s]!r}",
    )


def _refuse_unavailable(mdp: MDP, taken: Booleans) -> NoReturn:
    pair = int(np.argmax(taken & ~mdp.available))
    options = list(compress(mdp.action_labels, mdp.available[pair // mdp.actions]))
    raise ValueError(
        f"policy takes an unavailable action at {mdp._table.name_pair(pair)}; "
        f"the available ones are {options}"
    )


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

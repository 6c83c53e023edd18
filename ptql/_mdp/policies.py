"""Check a user's policy, and build the Markov chain that it induces."""

from collections.abc import Sequence, Sized
from dataclasses import dataclass, is_dataclass
from itertools import compress
from typing import Any, NoReturn, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ptql._kernels.planning import outcome_rows
from ptql._mdp import outcome_table
from ptql._mdp.mdp import MDP
from ptql._util import checks
from ptql._util.types import Booleans, Floats, Integers


class HasPolicy(Protocol):
    """A run, an equilibrium or a solution."""

    @property
    def policy(self) -> ArrayLike: ...


class Changing:
    """A policy whose action depends on more than the state. `ptql.risk_planning` makes them."""

    horizon: int | None


class Timed(Changing):
    """One that depends on the step alone. The last row of `actions` holds for all later steps."""

    actions: NDArray[np.int32]


class HasChangingPolicy(Protocol):
    """A plan or an optimum."""

    @property
    def policy(self) -> Changing: ...


Policy: TypeAlias = ArrayLike | HasPolicy
AnyPolicy: TypeAlias = Policy | Changing | HasChangingPolicy


@dataclass(frozen=True)
class _Steps(Timed):
    actions: NDArray[np.int32]
    horizon: int


def several(given: Any) -> Sequence[Any] | NDArray[Any] | None:
    """Return the members of an argument that holds several policies, or None if it is one."""
    if isinstance(given, np.ndarray):
        return None
    if isinstance(given, Sequence):
        first = given[0] if len(given) else None
        are_results = isinstance(first, Changing) or hasattr(first, "policy")
        return given if are_results else None
    if isinstance(given, Sized):  # an ensemble, a population or a front
        return getattr(given, "policy", getattr(given, "policies", None))
    return None


def single(given: Any) -> NDArray[Any] | Changing:
    """Return the one policy that an argument is or has, as an unchecked array if it is fixed.

    Only the result knows whether the rows of its policy are runs, steps or states.
    """
    if (members := several(given)) is not None:
        _refuse_several(given, members)
    policy = getattr(given, "policy", given)
    if isinstance(policy, Changing):
        return policy
    if is_dataclass(first := policy[0] if isinstance(policy, Sequence) and policy else policy):
        raise TypeError(f"policy cannot be a {type(first).__name__}, which keeps no tables")
    array = checks.numeric("policy", policy)
    horizon = getattr(given, "horizon", None)
    return _Steps(array, horizon) if horizon and array.ndim == 2 else array


def _refuse_several(given: Any, members: Sequence[Any] | NDArray[Any]) -> NoReturn:
    kind, count = type(given).__name__, f"{len(members):,}"
    field = ".policy" if hasattr(given, "policy") else ".policies"
    first = f"{kind.lower()}{field * (not hasattr(given, '__getitem__'))}[0]"
    if several(members[0]) is not None:
        count += f" ensembles; pass one run, such as {first}[0], or to regret one ensemble"
    else:
        count += f"; pass one of them, such as {first}"
    raise ValueError(f"policy must be one policy, but this {kind} holds {count}")


def refuse_changing(policy: Changing) -> NoReturn:
    """Say what evaluates a policy that the caller cannot."""
    cause, call = "the rewards so far", "risk_planning.return_distribution(mdp, policy).mean"
    if isinstance(policy, Timed):
        cause, call = "the step", "planning.evaluate(mdp, policy)"
    raise ValueError(
        f"policy depends on {cause}, which is not allowed here; for its expected return, use {call}"
    )


def check_steps(mdp: MDP, actions: NDArray[np.int32]) -> None:
    """Refuse rows of actions, one for each step, that `mdp` does not allow."""
    if actions.shape[1] != mdp.states:
        raise ValueError(f"policy must cover {mdp.states} states, got {actions.shape[1]}")

    def place(entry: int) -> str:
        return f"step {entry // mdp.states}, state {mdp.state_labels[entry % mdp.states]!r}"

    inside = actions.clip(0, mdp.actions - 1)
    allowed = (actions == inside) & mdp.available[np.arange(mdp.states), inside]
    checks.every("policy", actions, allowed, "an available action's index", place)


def horizon_of(policy: object, horizon: int | None) -> int | None:
    """Return the checked `horizon`, or else the policy's own, which it may not pass."""
    own = policy.horizon if isinstance(policy, Changing) else None
    if horizon and own and horizon > own:
        raise ValueError(f"horizon must be at most the policy's, {own}, got {horizon}")
    return horizon or own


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
    checks.instance("mdp", mdp, MDP)
    if isinstance(given := single(policy), Changing):
        refuse_changing(given)
    if given.shape == (mdp.states,):
        if given.dtype.kind == "f":
            _check_actions(mdp, given)
        pairs = outcome_rows.sure_pairs(given.astype(np.int64), mdp.available)
        if pairs is None:
            _check_actions(mdp, given)
            _refuse_unavailable(mdp, given[:, None] == np.arange(mdp.actions))
        return pairs, np.ones(mdp.states)
    if given.shape != mdp.available.shape:
        raise ValueError(
            f"policy must have shape (states,) = {(mdp.states,)} or (states, actions) = "
            f"{mdp.available.shape}, got {given.shape}"
        )
    chances = checks.floats("policy", given)
    choice = outcome_rows.likely_pairs(chances, mdp.available, outcome_table.ROW_SUM_TOLERANCE)
    if choice is None:
        _check_chances(mdp, chances)
        _refuse_unavailable(mdp, chances > 0)
    return choice


def _check_actions(mdp: MDP, actions: NDArray[Any]) -> None:
    good = (actions >= 0) & (actions < mdp.actions) & (actions == np.floor(actions))
    allowed = f"an action's index from 0 to {mdp.actions - 1:,}"
    checks.every("policy", actions, good, allowed, lambda s: f"state {mdp.state_labels[s]!r}")


def _check_chances(mdp: MDP, chances: Floats) -> None:
    good = outcome_table.are_probabilities(chances)
    checks.every("policy", chances, good, "a probability in [0, 1]", mdp._table.name_pair)
    sums = chances.sum(axis=1)
    checks.every(
        "the sum of a row of policy",
        sums,
        np.abs(sums - 1) <= outcome_table.ROW_SUM_TOLERANCE - 1e-9,  # the kernel rounds otherwise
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
    table = outcome_table.from_columns(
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

"""Check a user's policy, and build the Markov chain that it induces."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence, Sized
from dataclasses import dataclass, is_dataclass
from itertools import compress
from typing import Any, NamedTuple, NoReturn, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ptql._mdp import endings, labels, outcome_table
from ptql._mdp.mdp import MDP
from ptql._util import checks, frames
from ptql._util.types import Floats, Integers, Label

_ROUNDING = 2.0**-50  # chances whose sum is this close to 1 keep their bits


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


class Tracking(Changing):
    """One that depends on the rewards so far for its first `steps`, and is then `afterwards`."""

    @property
    @abstractmethod
    def steps(self) -> int: ...

    @property
    @abstractmethod
    def afterwards(self) -> Timed: ...

    @abstractmethod
    def expected_return(self, mdp: MDP, steps: int, after: Floats) -> Floats:
        """Return it from each state, if these first steps are followed by the values `after`."""


class HasChangingPolicy(Protocol):
    """A plan or an optimum."""

    @property
    def policy(self) -> Changing: ...


Policy: TypeAlias = ArrayLike | Mapping[Any, Any] | HasPolicy
AnyPolicy: TypeAlias = Policy | Changing | HasChangingPolicy


@dataclass(frozen=True)
class Steps(Timed):
    actions: NDArray[np.int32]
    horizon: int | None


class Choice(NamedTuple):
    """The pairs s * A + a that a policy may take, in order, and the chance of each.

    The `weights` are the chances as they were `given`, divided by their sum in float64.
    """

    pairs: Integers
    weights: Floats
    given: Floats

    @classmethod
    def sure(cls, pairs: Integers) -> "Choice":
        return cls(pairs, ones := np.ones(len(pairs)), ones)


def several(given: Any) -> Sequence[Any] | NDArray[Any] | None:
    """Return the members of an argument that holds several policies, or None if it is one."""
    if isinstance(given, np.ndarray) or _is_labelled(given):
        return None
    if isinstance(given, Sequence):
        first = given[0] if len(given) else None
        are_results = isinstance(first, Changing) or hasattr(first, "policy")
        return given if are_results else None
    if isinstance(given, Sized):  # an ensemble, a population or a front
        return getattr(given, "policy", getattr(given, "policies", None))
    return None


def single(mdp: MDP, given: Any) -> NDArray[Any] | Changing:
    """Return the one policy that an argument is or has, as an unchecked array if it is fixed.

    Only the result knows whether the rows of its policy are runs, steps or states.
    """
    if (members := several(given)) is not None:
        _refuse_several(given, members)
    if _is_labelled(given):
        return _by_label(mdp, given)
    policy = getattr(given, "policy", given)
    if isinstance(policy, Changing):
        return policy
    if is_dataclass(first := policy[0] if isinstance(policy, Sequence) and policy else policy):
        raise TypeError(f"policy cannot be a {type(first).__name__}, which keeps no tables")
    is_flat = isinstance(policy, (list, tuple)) or getattr(policy, "ndim", 0) == 1
    if is_flat and len(policy) == mdp.states and _names_actions(mdp, policy):
        return _indices(mdp, np.fromiter(policy, object), mdp.action_labels)
    array = translated(mdp, given, checks.numeric("policy", policy))
    horizon = getattr(given, "horizon", None)
    return Steps(array, horizon) if horizon and array.ndim == 2 else array


def _is_labelled(given: object) -> bool:
    return isinstance(given, Mapping) or frames.is_pandas(given)


def _names_actions(mdp: MDP, entries: Any) -> bool:
    if getattr(entries, "dtype", np.dtype(object)).kind in "biuf":
        return False
    kinds = (str, tuple) if isinstance(mdp.action_labels[-1], tuple) else str
    return any(issubclass(kind, kinds) for kind in set(map(type, entries)))


def _by_label(mdp: MDP, given: Any) -> NDArray[Any]:
    """Read actions or their chances by state. States where the episode is over may be left out."""
    states, actions = mdp.state_labels, mdp.action_labels
    if getattr(given, "ndim", 0) == 2 and given.shape[1] == mdp.states:
        columns = given.columns.tolist()
        are_actions = len(given) == mdp.states and labels.find(columns, actions).min() >= 0
        if not are_actions and labels.find(columns, states).min() >= 0:  # rows of actions
            return checks.numeric("policy", labels.align("policy", given.T, states)).T
    entries = labels.align("policy", given, states, actions, fill=np.nan)
    if entries.ndim > 1:
        chances = checks.floats("policy", entries)
        return np.where(np.isnan(chances), 0, chances)
    if isinstance(given, Mapping) or _names_actions(mdp, entries):
        return _indices(mdp, entries, actions)
    # A Series of numbers could hold the labels of actions, or their indices.
    numbers = [number for number in set(entries.tolist()) if number == number]
    by_label, by_index = (labels.find(numbers, each) for each in (actions, range(mdp.actions)))
    if (by_label < 0).any() or (labels.find(given.index.tolist(), states) < 0).any():
        return _indices(mdp, entries, range(mdp.actions))
    if (by_index >= 0).all() and (by_index != by_label).any():
        raise ValueError(
            "policy could hold the labels of actions or their indices; pass its .to_dict() for "
            "labels, or an array in the order of mdp.state_labels for indices"
        )
    return _indices(mdp, entries, actions)


def _indices(mdp: MDP, entries: NDArray[Any], actions: Sequence[Label]) -> Integers:
    """Return the index of each state's action. Where the episode is over, any entry will do."""
    found = labels.find(listed := entries.tolist(), actions)
    for state in np.flatnonzero(found < 0).tolist():
        where = f"policy at state {mdp.state_labels[state]!r}"
        if endings.over(mdp)[state]:
            found[state] = mdp.available[state].argmax()
        elif listed[state] is None or listed[state] != listed[state]:
            raise ValueError(f"{where} is missing")
        else:
            found[state] = labels.place(where, listed[state], actions, "actions")
    return found


def translated(mdp: MDP, result: Any, policy: NDArray[Any]) -> NDArray[Any]:
    """Return the `policy` of a result in the indices of `mdp`, if its own MDP has other labels."""
    own: Any = getattr(result, "_labels", None) or (mdp.state_labels, mdp.action_labels)
    for axis, kind in enumerate(("state", "action")):
        ours, theirs = getattr(mdp, f"{kind}_labels"), own[axis]
        if ours is theirs or ours == theirs:
            continue
        wanted, known = (theirs, ours) if axis else (ours, theirs)
        if (found := labels.find(wanted, known)).min() >= 0:
            policy = found[policy] if axis else policy[..., found]
        elif not (isinstance(ours, range) or isinstance(theirs, range)):
            raise ValueError(
                f"policy comes from a model with other labels: {kind} {wanted[found.argmin()]!r} "
                "is in only one; to read it by position, pass its .policy"
            )
    return policy


def _refuse_several(given: Any, members: Sequence[Any] | NDArray[Any]) -> NoReturn:
    kind, count = type(given).__name__, f"{len(members):,}"
    field = ".policy" if hasattr(given, "policy") else ".policies"
    first = f"{kind.lower()}{field * (not hasattr(given, '__getitem__'))}[0]"
    if several(members[0]) is not None:
        count += f" ensembles; pass one run, such as {first}[0]"
    else:
        count += f"; pass one of them, such as {first}"
    raise ValueError(f"policy must be one policy, but this {kind} holds {count}")


def is_stack(mdp: MDP, given: NDArray[Any], is_possible: bool) -> bool:
    """Return whether an array holds rows of actions, one for each step or run, and not chances.

    A square array of whole numbers could hold either, if a stack of its height `is_possible`.
    """
    if not (given.ndim == 2 and given.shape[1] == mdp.states and len(given) > 0):
        return False
    if given.shape != mdp.available.shape:
        return True
    if given.dtype.kind not in "iu":
        return False
    could_be_chances = given.min() >= 0 and (given.sum(axis=1) == 1).all()
    if could_be_chances and is_possible and mdp.states > 1:
        raise ValueError(
            "policy could hold the chances of actions, or actions for each step or run; pass "
            "floats for the first, and for the second a TimedPolicy or the result itself"
        )
    return not could_be_chances


def refuse_changing(policy: Changing) -> NoReturn:
    """Say what evaluates a policy that the caller cannot."""
    cause = "the step" if isinstance(policy, Timed) else "the rewards so far"
    raise ValueError(
        f"policy depends on {cause}, which is not allowed here; for its expected return, use "
        "planning.evaluate(mdp, policy)"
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
    pairs, weights, _ = choices(mdp, policy)
    chances = np.zeros(mdp.states * mdp.actions)
    chances[pairs] = weights
    return chances.reshape(mdp.states, mdp.actions)


def choices(mdp: MDP, policy: Policy) -> Choice:
    """Check a policy that depends on the state alone."""
    if isinstance(given := single(mdp, policy), Changing):
        refuse_changing(given)
    if given.shape == (mdp.states,):
        if given.dtype.kind == "f" or not 0 <= given.min() <= given.max() < mdp.actions:
            _check_actions(mdp, given)
        pairs = np.arange(0, mdp.available.size, mdp.actions) + given.astype(np.int64)
        choice = Choice.sure(pairs)
    elif given.shape == mdp.available.shape:
        choice = _mixed(mdp, checks.floats("policy", given))
    else:
        raise ValueError(
            f"policy must have shape (states,) = {(mdp.states,)} or (states, actions) = "
            f"{mdp.available.shape}, got {given.shape}"
        )
    if not (allowed := mdp.available.take(choice.pairs)).all():
        pair = int(choice.pairs[allowed.argmin()])
        options = list(compress(mdp.action_labels, mdp.available[pair // mdp.actions]))
        raise ValueError(
            f"policy takes an unavailable action at {mdp._table.name_pair(pair)}; "
            f"the available ones are {options}"
        )
    return choice


def _check_actions(mdp: MDP, actions: NDArray[Any]) -> None:
    good = (actions >= 0) & (actions < mdp.actions) & (actions == np.floor(actions))
    allowed = f"an action's index from 0 to {mdp.actions - 1:,}"
    checks.every("policy", actions, good, allowed, lambda s: f"state {mdp.state_labels[s]!r}")


def _mixed(mdp: MDP, chances: Floats) -> Choice:
    if not 0 <= chances.min() <= chances.max() <= 1:
        good = outcome_table.are_probabilities(chances)
        checks.every("policy", chances, good, "a probability in [0, 1]", mdp._table.name_pair)
    sums = np.einsum("sa->s", chances)
    if (excess := np.abs(sums - 1)).max() > _ROUNDING:
        if (idle := sums == 0).any() and endings.over(mdp)[idle].any():
            chances, idle = chances.copy(), idle & endings.over(mdp)
            chances[idle, mdp.available[idle].argmax(axis=1)] = 1
            return _mixed(mdp, chances)
        checks.every(
            "the sum of a row of policy", sums, excess <= outcome_table.ROW_SUM_TOLERANCE,
            "1 (within 0.001)", lambda s: f"state {mdp.state_labels[s]!r}",
        )  # fmt: skip
        pairs = np.flatnonzero(chances)
        given = chances.take(pairs)
        return Choice(
            pairs, given / np.where(excess > _ROUNDING, sums, 1)[pairs // mdp.actions], given
        )
    pairs = np.flatnonzero(chances > 0)
    return Choice(pairs, given := chances.take(pairs), given)


def follow(mdp: MDP, policy: Policy) -> MDP:
    """Return the one-action MDP that `policy` induces, with the same states and start.

    Outcomes that differ in reward or termination stay apart.
    """
    pairs, weights, _ = choices(mdp, policy)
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

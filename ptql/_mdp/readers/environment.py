"""Read a table ``P[state][action] = [(probability, next state, reward, terminated), ...]``."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from typing import Any

from ptql._mdp import outcome_table, starts
from ptql._mdp.outcome_table import Reading
from ptql._mdp.readers import outcome_list

# Any other wrapper could change states, actions or rewards behind the table's back.
_NEUTRAL_WRAPPERS = {
    "Autoreset",
    "HumanRendering",
    "OrderEnforcing",
    "PassiveEnvChecker",
    "RecordEpisodeStatistics",
    "RecordVideo",
    "RenderCollection",
    "TimeLimit",
}
_COLUMNS = ("state", "action", "probability", "next_state", "reward", "terminated")


def read(env: Any, needs_start: bool) -> Reading:
    """Read a bare table, or that of a Gymnasium environment or its id."""
    if isinstance(env, (Mapping, list, tuple)):
        table = outcome_list.from_arrays(case_sensitive=True, **_columns("P", env))
        return Reading(table, starts.uniform_outside(table.terminal_states()))
    import gymnasium

    if isinstance(env, str):
        with gymnasium.make(env) as made:
            return read(made, needs_start)
    if not isinstance(env, gymnasium.Env):
        raise TypeError(f"env must be of type Env, its id or its table P; got {type(env).__name__}")
    base = env.unwrapped
    name = base.spec.id if base.spec else type(base).__name__
    owner = _table_owner(name, env)
    spaces = owner.observation_space, owner.action_space
    if not all(isinstance(s, gymnasium.spaces.Discrete) and s.start == 0 for s in spaces):
        raise ValueError(
            f"{name} must have Discrete spaces that start at 0, got {spaces}; to read the keys of "
            "its table as labels, pass env.unwrapped.P"
        )
    labels = range(spaces[0].n), range(spaces[1].n)
    table = outcome_table.from_columns(**_columns(f"P of {name}", owner.P), labels=labels)
    return Reading(table, _start(name, owner) if needs_start else None)


def _table_owner(name: str, env: Any) -> Any:
    """Return the outermost layer with a table of its own, if nothing departs from that."""
    layers = [env]
    while layers[-1] is not env.unwrapped:
        layers.append(layers[-1].env)
    tables = [_own(layer, "P") for layer in layers]
    outermost = next((table for table in tables if table is not None), None)
    if outermost is None:
        instead = "use ptql.mdps.blackjack(), or " * name.startswith("Blackjack")
        raise ValueError(f"{name} has no transition table P; {instead}learn it with an Agent")
    depth = max(depth for depth, table in enumerate(tables) if table is outermost)
    for kind in map(type, layers[:depth]):
        if kind.__name__ not in _NEUTRAL_WRAPPERS or not kind.__module__.startswith("gymnasium."):
            raise ValueError(
                f"the table of {name} may not describe its wrapper {kind.__name__}; "
                "pass env.unwrapped to read the table as it is"
            )
    owner = layers[depth]
    if getattr(owner, "fickle_passenger", False):
        raise ValueError(f"{name} with fickle_passenger=True does not follow its transition table")
    if _is_overridden(owner, "step"):
        raise ValueError(
            f"{type(owner).__name__} overrides step, so its table may not describe it; "
            "pass env.unwrapped.P, and initial, to read the table as it is"
        )
    return owner


def _own(layer: Any, name: str) -> Any:
    """Return an attribute, unless a wrapper merely forwards it."""
    return None if inspect.getattr_static(layer, name, None) is None else getattr(layer, name)


def _is_overridden(layer: Any, method: str) -> bool:
    """Whether a method takes the place of one that an environment already had."""
    holders = [
        layer,
        *(kind for kind in type(layer).__mro__ if kind.__module__ != "gymnasium.core"),
    ]
    methods = [vars(holder)[method] for holder in holders if method in vars(holder)]
    return sum(not getattr(each, "__isabstractmethod__", False) for each in methods) > 1


def _start(name: str, owner: Any) -> Any:
    if _is_overridden(owner, "reset"):
        cause = f"{type(owner).__name__} overrides reset"
    else:
        for attribute in "initial_state_distrib", "isd":
            if (start := _own(owner, attribute)) is not None:
                return start
        cause = f"{name} has neither initial_state_distrib nor isd"
    raise ValueError(f"{cause}, so its start is not known; pass initial= a state or a distribution")


def _columns(name: str, table: Any) -> dict[str, Any]:
    layout = f"{name} must list (probability, next state, reward, terminated) by state and action"
    try:
        rows = [
            (state, action, *outcome)
            for state, choices in _entries(table)
            for action, outcomes in _entries(choices)
            for outcome in outcomes
        ]
    except TypeError:
        raise ValueError(f"{layout}; for arrays of chances, call MDP") from None
    if not rows:
        raise ValueError(f"{layout}, and is empty")
    for row in rows:
        if len(row) != len(_COLUMNS):
            raise ValueError(f"{layout}, got {row[2:]} at state {row[0]!r}, action {row[1]!r}")
    return dict(zip(_COLUMNS, zip(*rows, strict=True), strict=True))


def _entries(table: Any) -> Any:
    return table.items() if hasattr(table, "items") else enumerate(table)

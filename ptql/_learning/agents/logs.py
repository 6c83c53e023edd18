"""Recorded transitions, for an agent to learn from."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypedDict

import numpy as np

from ptql._learning.runs.recording import History
from ptql._mdp import labels
from ptql._mdp.readers import outcome_list
from ptql._util.results import Labels
from ptql._util.types import Booleans, Floats, Integers, Label


class Log(NamedTuple):
    """Checked transitions in the order in which they happened, as indices into the labels."""

    state: Integers
    action: Integers
    reward: Floats
    next_state: Integers
    terminated: Booleans
    state_labels: Sequence[Label]
    action_labels: Sequence[Label]


class Reading(TypedDict, total=False):
    """The keywords that a log shares with `MDP.from_table`."""

    columns: Mapping[str, Any] | None
    case_sensitive: bool
    encoding: str
    decimal: str | None


def read(
    source: Any,
    known: Labels | None,
    *,
    columns: Mapping[str, Any] | None = None,
    case_sensitive: bool = False,
    encoding: str = "utf-8-sig",
    decimal: str | None = None,
) -> Log:
    """Read a table, a `Transitions` or a `History`. Labels are the `known` ones, or the log's."""
    if isinstance(source, History):
        if source.state.ndim > 1:
            raise ValueError("the log is of an ensemble; pass one run's, ensemble[0].history")
        source, known = source.to_columns(), known or source._labels
    elif hasattr(source, "_asdict"):
        source = {name: x for name, x in source._asdict().items() if x is not None}
    rows = outcome_list.open_table(source, columns, encoding, decimal, is_log=True)
    for name in ("count", "probability"):
        if name in rows:
            raise ValueError(
                f"the table has a {name} for each row, so it is no sequence of transitions; make "
                "a model of it with MDP.from_table, and learn on that"
            )
    case_sensitive = case_sensitive or known is not None  # a model settles which spellings differ
    states, actions, (state, action, target), ends = outcome_list.steps(rows, case_sensitive)
    if known is not None:
        to_state = labels.places("state", states, known[0])
        action = labels.places("action", actions, known[1], "actions")[action]
        state, target, (states, actions) = to_state[state], to_state[target], known
    state, action, target = (np.ascontiguousarray(x, np.int64) for x in (state, action, target))
    reward = np.ascontiguousarray(rows.numbers("reward"))
    return Log(state, action, reward, target, np.ascontiguousarray(ends), states, actions)

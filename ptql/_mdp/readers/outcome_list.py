"""Read an MDP from a table with one row for each outcome, or for each logged transition."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ptql._mdp import outcome_table, spelling
from ptql._mdp.outcome_table import Reading
from ptql._mdp.readers import terminal as terminals
from ptql._mdp.readers.table import Table
from ptql._util import checks, frames
from ptql._util.types import Booleans, Integers, Label

_LABELS = {
    "state": ["state", "idstatefrom", "state from", "from state", "from", "current state", "s"],
    "action": ["action", "idaction", "a"],
    "next_state": ["next_state", "idstateto", "state to", "to state", "to", "sp", "s'", "s2", "ns"],
    "terminated": ["terminated", "terminal", "done"],
}
_NUMBERS = {"probability": ["probability", "prob", "p"], "reward": ["reward", "r"]}


def open_table(
    source: Any,
    columns: Mapping[str, Any] | None,
    encoding: str = "utf-8-sig",
    decimal: str | None = None,
    *,
    is_log: bool = False,
) -> Table:
    """Find our columns by the user's headings, or else by their usual ones."""
    named = {} if columns is None else columns
    if not isinstance(named, Mapping):
        raise TypeError(f"columns must map our names to the table's, got {columns!r}")
    for name in named:
        checks.choice("a key of columns", name, [*_LABELS, *_NUMBERS, "count"])
    if "count" in named and "probability" in named:
        raise ValueError("columns may name the probability or the count, but not both")
    taken = {spelling.heading(str(heading)) for heading in named.values()}

    def headings(usual: Mapping[str, list[str]]) -> dict[str, Any]:
        return {
            name: named.get(
                name, [h for h in spellings if spelling.heading(h) not in taken] or name
            )
            for name, spellings in usual.items()
        }

    numbers = {"count": [], "reward": _NUMBERS["reward"]} if "count" in named else _NUMBERS
    if is_log:  # it has neither, and the caller says so
        numbers = {"count": ["count"], "probability": ["probability"], "reward": _NUMBERS["reward"]}
    optional = {"terminated", "count", "probability"} if is_log else {"terminated"}
    return Table(
        source, labels=headings(_LABELS), numbers=headings(numbers),
        optional=optional - named.keys(), encoding=encoding, decimal=decimal,
    )  # fmt: skip


def of_columns(**columns: Any) -> Table:
    """Return the table of the arrays that are given."""
    given = {name: column for name, column in columns.items() if column is not None}
    labels = {name: name for name in given if name in _LABELS}
    return Table(given, labels=labels, numbers={name: name for name in given.keys() - labels})


def steps(
    rows: Table, case_sensitive: bool
) -> tuple[Sequence[Label], Sequence[Label], tuple[Integers, Integers, Integers], Booleans]:
    """Return the labels, each row's state, action and next state, and whether it is an ending."""
    ends = rows.flags("terminated") if "terminated" in rows else np.zeros(rows.rows, bool)
    nowhere = ends & rows.missing("next_state", [""]) if ends.any() else ends
    states, (state, target) = rows.labels(
        "state", "next_state", case_sensitive=case_sensitive, skip=nowhere
    )
    actions, (action,) = rows.labels("action", case_sensitive=case_sensitive)
    return states, actions, (state, action, np.where(nowhere, state, target)), ends


def read(
    rows: Table, terminal: terminals.Terminal, terminal_rewards: bool | None, case_sensitive: bool
) -> Reading:
    """Read a table's outcomes. Without probabilities it is a log, in which rows are counted."""
    states, actions, (state, action, target), ends = steps(rows, case_sensitive)
    if counted := "probability" not in rows:
        weight = rows.numbers("count") if "count" in rows else np.ones(rows.rows)
        rows.require((weight >= 0) & (weight <= 2**53), "count", "from 0 to 2**53")
    else:
        weight = rows.numbers("probability")
        if not (good := outcome_table.are_probabilities(weight)).all():
            row = int(good.argmin())
            raise rows.error(row, f"probability must be in [0, 1], got {weight[row]}")
    reward = rows.numbers("reward", also=[-math.inf])
    outcomes = terminals.Outcomes(state, action, target, weight, reward, ends)
    never_left = np.bincount(state, minlength=len(states)) == 0
    final = terminals.select(terminal, states, never_left)
    try:
        outcomes = terminals.end_at(final, outcomes, states, terminal_rewards)
        table = outcome_table.from_columns(*outcomes, (states, actions), counted=counted)
    except terminals.RewardError as error:
        raise rows.error(error.place, str(error)) from None
    except outcome_table.NoActionError as error:
        if not never_left[error.place]:
            raise rows.error(int(np.argmax(state == error.place)), str(error)) from None
        going_on = never_left[target] & ~outcomes.terminated
        raise rows.error(*_never_left(states, target, going_on)) from None
    except outcome_table.RowSumError as error:
        row = int(np.argmax(state * len(actions) + action == error.place))
        raise rows.error(row, str(error)) from None
    counts = None
    if counted:
        counts = np.bincount(state * len(actions) + action, weight, len(states) * len(actions))
        counts = counts if (counts % 1).any() else counts.astype(np.int64)
        counts = counts.reshape(len(states), len(actions))
    return Reading(table, terminals.default_start(table, final), counts)


def _never_left(states: Sequence[Label], target: Any, going_on: Any) -> tuple[int, str]:
    row, count = int(going_on.argmax()), len(np.unique(target[going_on]))
    label = states[target[row]]
    others = f"terminal=True for all {count:,} such states, or " if count > 1 else ""
    return row, (
        f"state {label!r} is only ever a next state; give it rows, or if episodes end there "
        f"pass {others}terminal=[{label!r}]"
    )


def from_arrays(case_sensitive: bool = False, **given: Any) -> outcome_table.OutcomeTable:
    """Read the arrays of `MDP.from_outcomes`. Numbers are indices, and anything else a label."""
    columns = {
        name: frames.in_order_of(given["state"], name, column, strict=False)
        for name, column in given.items()
    }
    axes: list[Sequence[Label] | None] = []
    for names in ("state", "next_state"), ("action",):
        labels = None
        if any(_holds_labels(columns[name]) for name in names):
            rows = of_columns(**{name: columns[name] for name in names})
            labels, indices = rows.labels(*names, case_sensitive=case_sensitive)
            columns.update(zip(names, indices, strict=True))
        axes.append(labels)
    return outcome_table.from_columns(**columns, labels=(axes[0], axes[1]))


def _holds_labels(column: Any) -> bool:
    if not isinstance(column, (list, tuple)):
        column = np.asarray(column)
        if column.ndim != 1 or column.dtype != object:
            return bool(column.ndim == 1 and column.dtype.kind in "UT")
    return any(issubclass(kind, (str, tuple)) for kind in set(map(type, column)))

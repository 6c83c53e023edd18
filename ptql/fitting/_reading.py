"""From the columns of a lab's table to decisions, in the order of their subjects."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ptql._kernels.fitting.likelihood import DECISION, SCORED, TEACHES, TERMINATED
from ptql._mdp import labels as labelling
from ptql._mdp.readers.table import Table
from ptql._util import checks
from ptql._util.types import Booleans, Floats, Integers, Label
from ptql.fitting import _offers

MOST_ACTIONS = 1000
_BYTES_A_DECISION = 160  # while it is read


@dataclass(frozen=True)
class Columns:
    """The headings that were given for each role. See `Choices.from_table`."""

    subject: Any
    action: Any
    reward: Any
    state: Any = None
    block: Any = None
    available: Any = None
    terminated: Any = True
    forced: Any = None
    group: Any = None


class _Trials(Table):
    """A table whose errors name the subject too."""

    subjects: Sequence[Label] = ()
    subject: Integers

    def error(self, row: int, cause: str) -> ValueError:
        who = f"subject {self.subjects[self.subject[row]]!r}: " if self.subjects else ""
        return super().error(row, who + cause)

    def joint(self, names: list[str], skip: Booleans | None = None) -> tuple[Any, Integers]:
        """Return the labels and indices of one column, or of the tuples of several."""
        read = [self.labels(name, skip=skip) for name in names]
        if len(read) == 1:
            return read[0][0], read[0][1][0]
        rows, index = np.unique([codes for _, (codes,) in read], axis=1, return_inverse=True)
        columns = ([each[i] for i in row] for (each, _), row in zip(read, rows, strict=True))
        return tuple(zip(*columns, strict=True)), index.ravel()


def _roles(role: str, given: Any) -> dict[str, Any]:
    """Name the columns of a role: by the role if there is one, else by their headings too."""
    if isinstance(given, Mapping):
        given = list(given.values())
    if not isinstance(given, (list, tuple)):
        return {} if given is None or isinstance(given, bool) else {role: given}
    if not given:
        raise ValueError(f"{role} must name at least one column")
    return {role if len(given) == 1 else f"{role} {h!r}": h for h in given if h is not None}


def read(
    source: Any, columns: Columns, flags: Booleans | None, actions: Any, missed: Any, **text: Any
) -> dict[str, Any]:
    """Return the fields of `Choices`. `flags` says which actions are on offer in each row."""
    roles = {role: _roles(role, given) for role, given in vars(columns).items()}
    for role in ("subject", "action", "reward"):
        if not roles[role]:
            raise TypeError(f"{role} must name a column, got {getattr(columns, role)!r}")
    payoffs = roles.pop("reward")
    table = _Trials(
        source,
        labels={name: heading for role in roles.values() for name, heading in role.items()},
        numbers={n: h.lstrip("+-") if isinstance(h, str) else h for n, h in payoffs.items()},
        **text,
    )
    size = _BYTES_A_DECISION * table.rows * len(roles["action"])
    checks.fits(size, f"reading {table.rows:,} rows", "read the subjects in several parts")
    table.subjects, table.subject = table.joint(list(roles["subject"]))
    labels, taken = _taken(table, list(roles["action"]), missed)
    gone = np.asarray((taken < 0).any(axis=1))
    if gone.all():
        raise ValueError("every trial is missed: no row has an action")
    reward = _reward(table, payoffs, gone)
    if flags is not None:
        checks.shaped("available", flags, (table.rows, flags.shape[-1]), "(decisions, actions)")
    labels, taken, flags = _on_offer(table, columns, labels, taken, reward, flags, actions)
    states, state = _states(table, columns, gone)

    ends = np.full(table.rows, columns.terminated is True)
    ends = table.flags("terminated") if "terminated" in table else ends
    order = np.argsort(table.subject, kind="stable")
    fresh = _block_starts(table, list(roles["block"]), order, gone)
    followed = np.append(~fresh[1:] & ~gone[order[1:]], False)
    block, kept = np.cumsum(fresh)[~gone[order]], ~gone[order]
    rows, followed = order[kept], followed[kept]
    if (blank := np.isnan(reward[rows]) & ~ends[rows] & followed).any():
        cause = "reward is missing on a step that does not end the episode; write 0 for none"
        raise table.error(int(rows[blank.argmax()]), cause)

    steps = taken.shape[1]
    decisions = np.zeros((len(rows), steps), DECISION)
    decisions["state"], decisions["action"] = state[rows], taken[rows]
    decisions["reward"][:, -1] = reward[rows]
    decisions["flags"][:, :-1] = TEACHES
    teaches = ~np.isnan(reward[rows]) & (ends[rows] | followed)
    decisions["flags"][:, -1] = TEACHES * teaches + TERMINATED * ends[rows]
    decisions = decisions.ravel()

    notes = []
    if flags is None:
        by_state = _offers.by_state(
            decisions["state"], decisions["action"], len(states), len(labels)
        )
        menus, menu = _offers.distinct(by_state)
        decisions["menu"] = menu[decisions["state"]]
        if len(menus) > 1:
            sets = " or ".join(
                str([labels[a] for a in np.flatnonzero(m).tolist()]) for m in menus[::-1][:4]
            )
            notes.append(f"each state is taken to offer only its own actions: {sets}")
    else:
        if not (offered := flags[rows, decisions["action"]]).all():
            row = int(rows[offered.argmin()])
            raise table.error(row, f"action {labels[taken[row, 0]]!r} was not on offer")
        menus, decisions["menu"] = _offers.distinct(flags[rows])
    scored = (menus.sum(axis=1) > 1)[decisions["menu"]]
    if "forced" in table:
        scored &= ~np.repeat(table.flags("forced")[rows], steps)
    decisions["flags"] |= SCORED * scored

    starts = np.flatnonzero(np.diff(block, prepend=-1))
    owner = table.subject[rows[starts]]
    first_block = np.flatnonzero(np.diff(owner, prepend=-1))
    present = owner[first_block]
    absent = [table.subjects[i] for i in np.setdiff1d(np.arange(len(table.subjects)), present)]
    for count, what in (
        (gone.sum(), "missed trials were dropped"),
        (len(absent), f"subjects had no choice and were dropped: {absent[:10]}"),
        ((~scored).sum(), "forced choices teach, but are not scored"),
        (np.isnan(reward[rows]).sum(), "choices have no reward, and teach nothing"),
    ):
        notes += [f"{count:,} {what}"] if count else []
    groups, group = _groups(table, gone)
    return {
        "subjects": tuple(table.subjects[i] for i in present),
        "states": tuple(states),
        "actions": tuple(labels),
        "groups": groups,
        "group": group[present],
        "row": np.repeat(rows, steps),
        "notes": tuple(notes),
        "_decisions": decisions,
        "_first_decision": np.append(starts, len(rows)) * steps,
        "_first_block": np.append(first_block, len(starts)),
        "_menus": menus,
    }


def _taken(table: _Trials, names: list[str], missed: Any) -> tuple[Sequence[Label], Integers]:
    """Return the actions that were taken, and those of each row and step, or -1."""
    codes = missed if isinstance(missed, (list, tuple, set)) else [missed]
    read = [table.labels(name, skip=table.missing(name)) for name in names]
    labels = list(labelling.in_order({label for each, _ in read for label in each}))
    dropped = labelling.find(codes, labels)
    labels = [label for index, label in enumerate(labels) if index not in dropped]
    if len(labels) > MOST_ACTIONS:
        raise ValueError(f"action has {len(labels):,} labels; at most {MOST_ACTIONS:,} can be")
    steps = [np.append(labelling.find(each, labels), -1)[index] for each, (index,) in read]
    return labels, np.stack(steps, axis=1)


def _reward(table: _Trials, payoffs: dict[str, Any], gone: Booleans) -> Floats:
    """Add up the columns of the payoff. It is NaN where none was shown."""
    parts = {name: table.numbers(name, also=[math.nan]) for name in payoffs}
    shown = np.any([~np.isnan(part) for part in parts.values()], axis=0)
    total = np.zeros(table.rows)
    for name, part in parts.items():
        table.require(gone | ~shown | ~np.isnan(part), name, "a number, like the other payoffs")
        table.require(gone | ~(np.abs(part) > 1e100), name, "at most 1e100 in size")
        heading, paid = str(payoffs[name]), part[shown & ~gone]
        loss = heading.lower().startswith(("loss", "lose", "cost", "penalt", "punish"))
        if len(parts) > 1 and loss and (paid >= 0).all() and paid.any():
            raise ValueError(
                f"{heading} is never negative, so it would be added to the reward as a gain; "
                f"write '-{heading}' to subtract it, or '+{heading}' to add it"
            )
        total += -part if heading.startswith("-") else part
    if np.isnan(total[~gone]).all():
        raise ValueError("reward is missing in every row")
    return total


def _on_offer(
    table: _Trials,
    columns: Columns,
    labels: Sequence[Label],
    taken: Integers,
    reward: Floats,
    flags: Booleans | None,
    actions: Any,
) -> tuple[Sequence[Label], Integers, Booleans | None]:
    """Return all the actions, those taken as indices into them, and any offers."""
    names, shown = list(_roles("available", columns.available)), []
    if names and taken.shape[1] > 1:
        raise ValueError("available needs one row for each decision, and action names several")
    known: Any = None
    if isinstance(columns.available, Mapping):
        known = [labelling.as_label("available", label) for label in columns.available]
        flags = np.stack([table.flags(name) for name in names], axis=1)
    elif names:
        shown = [table.labels(name, skip=table.missing(name)) for name in names]
    if actions is not None and known is None:
        listed = list(actions) if np.iterable(actions) and not isinstance(actions, str) else None
        if listed is None:
            raise TypeError(f"actions must list the actions' labels, got {actions!r}")
        known = [labelling.as_label("actions", label) for label in listed]
    elif known is None and flags is not None:
        known = _offers.labels_of_columns(labels, flags.shape[1])
    elif shown:
        known = labelling.in_order({label for each, _ in shown for label in each})
    elif known is None:
        _offers.refuse_codes(table, known := labels, taken[:, -1], reward)
    if not 2 <= len(set(known)) == len(known) <= MOST_ACTIONS:
        raise ValueError(
            f"there must be from 2 to {MOST_ACTIONS:,} distinct actions, got {list(known)[:10]}; "
            "list them in actions="
        )
    if flags is not None and flags.shape[1] != len(known):
        raise ValueError(f"available has {flags.shape[1]} columns for {len(known)} actions")

    def places(role: str, own: Sequence[Label], index: Integers) -> Integers:
        found = np.append(labelling.find(own, known), -1)[index]
        if (unknown := (found < 0) & (index >= 0)).any():
            where = np.unravel_index(unknown.argmax(), unknown.shape)
            cause = f"{role} must be one of {list(known)[:10]}, got {own[index[where]]!r}"
            raise table.error(int(where[0]), cause)
        return found

    if shown:
        flags = np.zeros((table.rows, len(known) + 1), bool)
        for own, (index,) in shown:
            flags[np.arange(table.rows), places("available", own, index)] = True
        flags = flags[:, :-1]
    return known, places("action", labels, taken), flags


def _states(table: _Trials, columns: Columns, gone: Booleans) -> tuple[Sequence[Label], Integers]:
    """Return the states, and that of each row and step. The steps of a row share none."""
    steps, names = list(_roles("action", columns.action).values()), _roles("state", columns.state)
    if len(steps) == 1:
        if not names:
            return [0], np.zeros((table.rows, 1), np.int64)
        labels, index = table.joint(list(names), gone)
        used, index[~gone] = np.unique(index[~gone], return_inverse=True)
        return [labels[i] for i in used], index[:, None]
    headings = [None] * len(steps) if columns.state is None else columns.state
    if not isinstance(headings, (list, tuple)) or len(headings) != len(steps):
        raise ValueError(
            f"action names {len(steps)} steps, so state must list a column or None for each, "
            f"such as [None, 'state']; got {columns.state!r}"
        )
    states: list[Label] = []
    state = np.zeros((table.rows, len(steps)), np.int64)
    for k, (step, heading) in enumerate(zip(steps, headings, strict=True)):
        state[:, k] = len(states)
        if heading is None:
            states.append(str(step))
        else:
            labels, index = table.joint([f"state {heading!r}"], gone)
            state[:, k] += index
            states += [(str(step), label) for label in labels]
    return states, state


def _block_starts(table: _Trials, names: list[str], order: Integers, gone: Booleans) -> Booleans:
    """Return, in `order`, the rows at which a subject or a block begins."""
    subject = table.subject[order]
    fresh: Booleans = np.diff(subject, prepend=-1) != 0
    if not names:
        return fresh
    labels, block = table.joint(names, gone)
    latest = np.maximum.accumulate(np.where(gone[order] & ~fresh, 0, np.arange(table.rows)))
    block = block[order][latest]  # a missed row stays in the block before it
    fresh |= np.diff(block, prepend=-1) != 0
    pairs = subject[fresh] * (len(labels) + 1) + block[fresh]
    if len(np.unique(pairs)) < len(pairs) / 2 and len(pairs) > table.rows / 4:
        raise ValueError(
            "block changes every few rows and comes back, and each change would erase what was "
            "learned; for conditions that are interleaved, pass the column as state="
        )
    return fresh


def _groups(table: _Trials, gone: Booleans) -> tuple[tuple[Label, ...], Integers]:
    group = np.zeros(len(table.subjects), np.int64)
    if "group" not in table:
        return (), group
    labels, index = table.joint(["group"], gone)
    rows = np.flatnonzero(~gone)
    group[table.subject[rows[::-1]]] = index[rows[::-1]]
    if (differs := group[table.subject[rows]] != index[rows]).any():
        raise table.error(
            int(rows[differs.argmax()]),
            "the subject is in two groups; if ids repeat between groups, list both columns in "
            "subject=",
        )
    return tuple(labels), group

"""People's decisions, ready to be replayed."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ptql._kernels.fitting import likelihood
from ptql._kernels.fitting.likelihood import DECISION, SCORED, TEACHES, TERMINATED
from ptql._mdp import labels as labelling
from ptql._util import checks, frames
from ptql._util.results import Coded, Result, Tidy
from ptql._util.types import Booleans, Floats, Integers, Label
from ptql.fitting import _reading

_LABELS = ("subjects", "states", "actions", "groups", "notes")
_ARRAYS = ("group", "row", "_decisions", "_first_decision", "_first_block", "_menus")


class Choices(Result):
    """Decisions, with one entry for each in every argument, and in the order of time.

    Subjects may have any number of them. With an `action` of shape (subjects, trials), the other
    arguments are broadcast to it, and `subject` and `group` may have one entry for each row.

    Parameters
    ----------
    subject, action : array_like of labels
        A trial whose action is missing (None, NaN or empty) is dropped.
    reward : array_like
        NaN if none was shown. The choice is then scored, but teaches nothing.
    state : array_like of labels, optional
        Each state has values of its own.
    block : array_like of labels, optional
        Wherever it changes, the values start afresh.
    available : array_like of shape (decisions, actions), optional
        True at the actions on offer; or in each row the labels of those on offer. By default all
        are, unless the states fall into sets that share no action.
    terminated : bool or array_like of bool
        False where the next decision belongs to the same episode.
    forced : array_like of bool, optional
        A forced choice teaches, but is not scored. So is one with a single action on offer.
    group : array_like of labels, optional
        The subject's group, for differences between groups.
    actions : sequence of labels, optional
        All the actions, if some were never taken.
    missed : label or list of labels, optional
        Codes in `action` that stand for a missed trial.

    Attributes
    ----------
    subjects, states, actions, groups : tuple of labels
        Subjects are sorted. Results follow these orders.
    group : ndarray of shape (subjects,)
        Each subject's index in `groups`.
    row : ndarray of shape (decisions,)
        Each decision's row in the input, from 0.
    notes : tuple of str
        What was dropped or assumed.

    Examples
    --------
    >>> Choices(subject=["b", "a", "a"], action=["left", "right", None], reward=[1, 0, 0])
    Choices(2 subjects, 2 decisions, actions ['left', 'right']; 1 missed trials were dropped)
    """

    subjects: tuple[Label, ...]
    states: tuple[Label, ...]
    actions: tuple[Label, ...]
    groups: tuple[Label, ...]
    group: Integers
    row: Integers
    notes: tuple[str, ...]
    _decisions: NDArray[Any]
    _first_decision: Integers  # of each block, and the end
    _first_block: Integers  # of each subject, and the end
    _menus: Booleans  # the distinct sets of actions on offer

    def __init__(
        self,
        *,
        subject: Any,
        action: Any,
        reward: ArrayLike,
        state: Any = None,
        block: Any = None,
        available: Any = None,
        terminated: ArrayLike = True,
        forced: ArrayLike | None = None,
        group: Any = None,
        actions: Iterable[Any] | None = None,
        missed: Any = (),
    ) -> None:
        given = {"action": action, "subject": subject, "reward": reward, "state": state}
        given |= {"block": block, "terminated": terminated, "forced": forced, "group": group}
        shape = action.shape if hasattr(action, "shape") else (np.size(frames.array(action), 0),)
        if isinstance(action, list) and action and isinstance(action[0], (list, np.ndarray)):
            shape = np.shape(action)
        fixed: dict[str, Any] = {}
        if isinstance(terminated, bool):
            fixed["terminated"] = given.pop("terminated")
        table = {name: _column(name, x, shape) for name, x in given.items() if x is not None}
        headings: dict[str, Any] = {name: name for name in table} | fixed
        flags = None
        if available is not None:
            offers = np.asarray(available)
            offers = offers.reshape(-1, offers.shape[-1]) if offers.ndim > 1 else offers
            if offers.ndim != 2:
                raise ValueError(f"available must have a row for each decision, got {offers.shape}")
            if offers.dtype.kind in "biuf" and np.isin(offers, (0, 1)).all():
                flags = offers.astype(bool)
            else:
                table |= (shown := {f"offer {k}": column for k, column in enumerate(offers.T)})
                headings["available"] = list(shown)
        self._adopt(_reading.read(table, _reading.Columns(**headings), flags, actions, missed))

    @classmethod
    def from_table(
        cls,
        source: Any,
        *,
        subject: Any = "subject",
        action: Any = "action",
        reward: Any = "reward",
        state: Any = None,
        block: Any = None,
        available: Any = None,
        terminated: Any = True,
        forced: Any = None,
        group: Any = None,
        actions: Iterable[Any] | None = None,
        missed: Any = (),
        encoding: str = "utf-8-sig",
        decimal: str | None = None,
    ) -> Self:
        """Read a file or a DataFrame. An argument of `Choices` names its column here.

        No other column is used, whatever it is called.

        Parameters
        ----------
        source : path, open file or DataFrame
        subject, state, block : column or list of columns
            Several make one label together.
        action : column or list of columns
            Several are the steps of an episode that fills one row. `state` then lists a column or
            None for each step, and the reward follows the last.
        reward : column or list of columns
            Several are added. A leading "-" subtracts one.
        available : list of columns, or dict
            Columns that each hold the label of an action on offer, or {action: column of flags}.
        terminated, forced, group, actions, missed : optional
        encoding, decimal : optional
            As in `MDP.from_csv`.
        """
        columns = _reading.Columns(
            subject, action, reward, state, block, available, terminated, forced, group
        )
        fields = _reading.read(
            source, columns, None, actions, missed, encoding=encoding, decimal=decimal
        )
        return cls.__new__(cls)._adopt(fields)

    @classmethod
    def from_groups(cls, groups: Mapping[Any, Choices]) -> Self:
        """Join the choices of several groups, such as those of one file for each.

        If an id occurs in two groups, every subject's label becomes (group, id).
        """
        parts = [checks.instance("each group", part, Choices) for part in groups.values()]
        if not parts:
            raise ValueError("groups must hold at least one Choices")
        names = [labelling.as_label("groups", name) for name in groups]
        labelled = list(zip(names, parts, strict=True))
        ids: list[Any] = [subject for part in parts for subject in part.subjects]
        if len(set(ids)) < len(ids):
            ids = [(name, subject) for name, part in labelled for subject in part.subjects]
        states = labelling.in_order({state for part in parts for state in part.states})
        decisions, menus = [part._decisions.copy() for part in parts], 0
        for (name, part), own in zip(labelled, decisions, strict=True):
            if part.actions != parts[0].actions:
                raise ValueError(
                    f"group {name!r} has the actions {part.actions}, and {names[0]!r} has "
                    f"{parts[0].actions}; give each the same actions="
                )
            own["state"] = labelling.find(part.states, states)[own["state"]]
            own["menu"] += menus
            menus += len(part._menus)

        def starts(name: str) -> Integers:
            return np.cumsum(np.concatenate([[0], *(np.diff(getattr(p, name)) for p in parts)]))

        joined = parts[0]._with(
            subjects=tuple(ids),
            states=tuple(states),
            groups=tuple(names),
            group=np.repeat(np.arange(len(parts)), [len(part.subjects) for part in parts]),
            row=np.concatenate([part.row for part in parts]),
            notes=tuple(f"{name}: {note}" for name, part in labelled for note in part.notes),
            _decisions=np.concatenate(decisions),
            _first_decision=starts("_first_decision"),
            _first_block=starts("_first_block"),
            _menus=np.concatenate([part._menus for part in parts]),
        )
        return cls.__new__(cls)._adopt(joined.select(ids)._fields())

    def select(self, subjects: Any) -> Self:
        """Return the choices of some subjects, given by their labels or by a flag for each."""
        if getattr(subjects, "dtype", None) == np.dtype(bool):
            flags = checks.shaped("subjects", np.asarray(subjects), self.group.shape, "(subjects,)")
            subjects = [self.subjects[i] for i in np.flatnonzero(flags)]
        wanted = labelling.in_order({labelling.as_label("subjects", each) for each in subjects})
        found = labelling.find(wanted, self.subjects)
        if not len(found) or found.min() < 0:
            unknown = f", got {wanted[int(found.argmin())]!r}" if len(found) else ""
            raise ValueError(f"subjects must name some of the subjects{unknown}")
        return self._take(found)

    def _take(self, subjects: Integers) -> Self:
        blocks, first_block = spans(self._first_block, subjects)
        decisions, first_decision = spans(self._first_decision, blocks)
        groups, group = np.unique(self.group[subjects], return_inverse=True)
        return self._with(
            subjects=tuple(self.subjects[i] for i in subjects),
            groups=self.groups and tuple(self.groups[i] for i in groups),
            group=group,
            row=self.row[decisions],
            _decisions=self._decisions.take(decisions),  # indexing would copy field by field
            _first_decision=first_decision,
            _first_block=first_block,
        )

    def _scoring(self, kept: Booleans) -> Self:
        """Return choices of which only those that are `kept` are scored. All still teach."""
        decisions = self._decisions.copy()
        decisions["flags"][~kept] &= ~SCORED
        return self._with(_decisions=decisions)

    def _same_as(self, other: Choices) -> bool:
        theirs = other._fields()
        return all(
            x.tobytes() == theirs[name].tobytes() if name in _ARRAYS else x == theirs[name]
            for name, x in self._fields().items()
            if name not in ("notes", "row")
        )

    def _with(self, **changes: Any) -> Self:
        return type(self).__new__(type(self))._adopt(self._fields() | changes)

    def _adopt(self, fields: dict[str, Any]) -> Self:
        vars(self).update(fields)
        for name in _ARRAYS:
            checks.frozen(fields[name])
        return self

    @cached_property
    def subject(self) -> Integers:
        """Each decision's index in `subjects`."""
        lengths = np.diff(self._first_decision[self._first_block])
        return checks.frozen(np.repeat(np.arange(len(lengths)), lengths))

    @property
    def state(self) -> NDArray[np.int32]:
        """Each decision's index in `states`."""
        return self._decisions["state"]

    @property
    def action(self) -> NDArray[np.int32]:
        """Each decision's index in `actions`."""
        return self._decisions["action"]

    @property
    def reward(self) -> Floats:
        """What followed each decision."""
        return self._decisions["reward"]

    @property
    def terminated(self) -> Booleans:
        """Whether each decision ended its episode."""
        return np.asarray(self._decisions["flags"] & TERMINATED, bool)

    @property
    def scored(self) -> Booleans:
        """Whether each decision counts in the likelihood."""
        return np.asarray(self._decisions["flags"] & SCORED, bool)

    @property
    def available(self) -> Booleans:
        """The actions on offer, of shape (decisions, actions)."""
        return np.asarray(self._menus[self._decisions["menu"]])

    @property
    def counts(self) -> Integers:
        """The number of each subject's scored decisions."""
        return self._by_subject(self.scored.astype(np.int64))

    @property
    def chance_log_likelihood(self) -> Floats:
        """Each subject's log-likelihood under uniform choice among the actions on offer."""
        surprise = np.log(self._menus.sum(axis=1))[self._decisions["menu"]]
        return -self._by_subject(surprise * self.scored)

    def _by_subject(self, values: NDArray[Any]) -> NDArray[Any]:
        return np.add.reduceat(values, self._first_decision[self._first_block[:-1]])

    @property
    def _block(self) -> Integers:
        """Each decision's block, counted over all subjects."""
        return np.repeat(np.arange(len(self._first_decision) - 1), np.diff(self._first_decision))

    @property
    def _position(self) -> Integers:
        """Each decision's number among its subject's."""
        return np.arange(len(self)) - self._first_decision[self._first_block[self.subject]]

    @cached_property
    def _records(self) -> likelihood.Records:
        offered = np.argsort(~self._menus, axis=1, kind="stable")
        menus = np.column_stack([self._menus.sum(axis=1), offered]).astype(np.int32)
        checks.fits(128 * len(self.states) * len(self.actions), "the table of values")
        checks.fits(2.5 * self._decisions.nbytes, f"replaying {len(self):,} decisions")
        return likelihood.Records(
            self._decisions.view(np.uint8).copy(),
            self._first_decision,
            self._first_block,
            menus,
            len(self.states),
        )

    def __len__(self) -> int:
        return len(self._decisions)

    def __repr__(self) -> str:
        facts = [f"{len(self.subjects):,} subjects", f"{len(self):,} decisions"]
        facts += [f"{len(self.states):,} states"] * (len(self.states) > 1)
        facts += [f"actions {list(self.actions[:10])}{'...' * (len(self.actions) > 10)}"]
        facts += [f"groups {list(self.groups)}"] * bool(self.groups)
        return f"Choices({'; '.join([', '.join(facts), *self.notes])})"

    def _tidy(self) -> Tidy:
        values: dict[str, Any] = {"subject": Coded(self.subject, self.subjects)}
        if self.groups:
            values["group"] = Coded(self.group[self.subject], self.groups)
        values |= {
            "row": self.row,
            "block": self._block - self._first_block[self.subject],
            "state": Coded(self.state, self.states),
            "action": Coded(self.action, self.actions),
            "reward": self.reward,
            "terminated": self.terminated,
            "forced": ~self.scored,
        }
        return Tidy({"decision": self._position}, values)

    def _fields(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _LABELS + _ARRAYS}

    @classmethod
    def _from_fields(cls, fields: dict[str, Any]) -> Self:
        own: dict[str, Any] = {
            name: tuple(labelling.as_label(name, x) for x in fields[name]) for name in _LABELS
        }
        self = cls.__new__(cls)._adopt(own | {name: np.array(fields[name]) for name in _ARRAYS})
        if not self._is_sound():
            raise ValueError("its decisions do not fit together")
        return self

    def _is_sound(self) -> bool:
        """Whether the kernel, which checks nothing, can read these decisions."""
        d, menus = self._decisions, self._menus
        if d.dtype != DECISION or menus.dtype != bool or menus.shape[1:] != (len(self.actions),):
            return False
        blocks = len(self._first_decision) - 1
        for starts, end in ((self._first_decision, len(d)), (self._first_block, blocks)):
            if starts[0] != 0 or starts[-1] != end or np.diff(starts).min() <= 0:
                return False
        for name, labels in (("state", self.states), ("action", self.actions), ("menu", menus)):
            checks.indices(name, d[name], len(labels))
        checks.indices("group", self.group, max(1, len(self.groups)))
        waits = d["flags"][self._first_decision[1:] - 1] & (TEACHES | TERMINATED) == TEACHES
        sizes = {len(self.subjects), len(self.group), len(self._first_block) - 1}
        return bool(len(sizes) == 1 and menus[d["menu"], d["action"]].all() and not waits.any())


def spans(starts: Integers, chosen: Integers) -> tuple[Integers, Integers]:
    """Return the indices in the chosen spans [starts[i], starts[i + 1]), and their new starts."""
    lengths = starts[chosen + 1] - starts[chosen]
    new = np.concatenate([[0], np.cumsum(lengths)])
    return np.arange(new[-1]) + np.repeat(starts[chosen] - new[:-1], lengths), new


def _column(name: str, given: Any, shape: tuple[int, ...]) -> Any:
    """Return an argument as one column, where `action` has this shape."""
    if len(shape) == 1 and np.iterable(given) and not isinstance(given, str):
        return given
    checks.unmasked(name, given)
    array = frames.array(given)
    if len(shape) == 2 and name in ("subject", "group") and array.shape == shape[:1]:
        array = array[:, None]
    try:
        return np.broadcast_to(array, shape).ravel()
    except ValueError:
        raise ValueError(f"{name} has shape {array.shape}, and action has {shape}") from None

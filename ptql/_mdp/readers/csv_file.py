"""Read and write an MDP as a CSV file with one row for each outcome."""

from __future__ import annotations

import csv
import io
import os
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ptql._kernels.mdp import cell_parser
from ptql._mdp import outcome_table, spelling
from ptql._mdp.labels import places as label_places
from ptql._mdp.readers.sheet import Block, IrregularError, Sheet
from ptql._util import checks, files
from ptql._util.types import Booleans, Floats, Integers, Label

# The first spelling is the one that is written.
_NAMES = {
    "state": ("idstatefrom", "state", "statefrom", "fromstate", "from", "currentstate"),
    "action": ("idaction", "action"),
    "next_state": ("idstateto", "nextstate", "stateto", "tostate", "to"),
    "probability": ("probability", "prob"),
    "reward": ("reward",),
    "terminated": ("terminated", "terminal", "done"),
}
_NUMBERS = ("probability", "reward")
_WRITTEN_ROWS = 2**14


class _Columns:
    """A sheet's cells as arrays, with what `cell_parser` declined kept aside as text."""

    def __init__(self, sheet: Sheet, blocks: Iterable[Block], mark: str) -> None:
        self.sheet, self.mark = sheet, mark
        self._coders = {name: cell_parser.Coder() for name in sheet.columns}
        self._undecided = cell_parser.Coder()  # the numbers that have not shown the decimal mark
        self._declined: dict[str, list[Integers]] = {name: [] for name in _NUMBERS}
        self.values: dict[str, NDArray[Any]] = {
            name: np.empty(sheet.expected_rows, np.float64 if name in _NUMBERS else np.int64)
            for name in sheet.columns
        }
        rows = 0
        for block in blocks:
            first, rows = rows, rows + len(block)
            for name, values in self.values.items():
                if rows > len(values):
                    values = self.values[name] = np.pad(values, (0, rows))
                if name in _NUMBERS:
                    self._read_numbers(name, block, values[first:rows])
                else:
                    self._coders[name].ids(block, sheet.columns[name], values[first:rows])
        if not rows:
            raise ValueError(f"{sheet.title} has no rows below its header")
        self.values = {name: values[:rows] for name, values in self.values.items()}
        for name, codes in self._declined.items():
            if codes:
                self._read_declined(name, np.concatenate(codes))

    def _read_numbers(self, name: str, block: Block, out: Floats) -> None:
        """Read a block's numbers. Until one shows the decimal mark, fractions are declined."""
        column = self.sheet.columns[name]
        if not (count := cell_parser.numbers(block, column, self.mark, out)):
            return
        declined, codes = block[np.isnan(out)], np.empty(count, np.int64)
        if not self.mark:
            known = len(self._undecided)
            self._undecided.ids(declined, column, codes)
            marks = map(spelling.shown_mark, self._undecided.texts(known))
            self.mark = next(filter(None, marks), "")
            if self.mark:
                self._read_numbers(name, block, out)
                return
        self._coders[name].ids(declined, column, codes)
        self._declined[name].append(codes)

    def _read_declined(self, name: str, codes: Integers) -> None:
        rows, numbers = np.flatnonzero(np.isnan(self.values[name])), []
        for place, text in enumerate(self._coders[name].texts()):
            number = spelling.number(text, self.mark or ".")
            if cause := self._fault(text, number):
                raise self.sheet.error(rows[np.argmax(codes == -1 - place)], f"{name} {cause}")
            numbers.append(number)
        self.values[name][rows] = np.array(numbers)[-1 - codes]

    def _fault(self, text: str, number: float | None) -> str:
        if number is None:
            mixed = spelling.shown_mark(text)
            hint = f"; the file's decimal mark is {self.mark!r}" if mixed else ""
            return f"must be a finite number, got {text!r}{hint}"
        if self.mark or (self.sheet.delimiter == "," and "," not in text):
            return ""
        if number != spelling.number(text, ","):
            return f"{text!r} is ambiguous; pass decimal='.' or decimal=',' for its decimal mark"
        return ""

    def labelled(self, *names: str) -> tuple[Sequence[Label], list[Integers]]:
        """Return the sorted labels that these columns share, and the columns as indices."""
        columns = [self.values[name] for name in names]
        plain = _distinct(columns)
        named = [self._named(name) for name in names]
        if not any(named) and len(plain) == plain[-1] + 1:
            return range(len(plain)), columns
        labels = {*plain.tolist()}.union(*named)
        ordered = [
            label for kind in (int, str) for label in sorted(x for x in labels if type(x) is kind)
        ]
        index = {label: place for place, label in enumerate(ordered)}
        indexed = []
        for column, texts in zip(columns, named, strict=True):
            # Negative codes count from the end.
            places = np.array([index[label] for label in (*plain.tolist(), *texts[::-1])])
            indexed.append(places[np.where(column < 0, column, _ranks(plain, column))])
        if ordered == list(range(len(ordered))):
            return range(len(ordered)), indexed
        return tuple(ordered), indexed

    def _named(self, name: str) -> list[Label]:
        """Return the labels of the codes -1, -2, ..."""
        texts, codes = self._coders[name].texts(), self.values[name]
        labels = spelling.whole_floats(texts) if codes.max() < 0 else None
        labels = labels or list(map(spelling.label, texts))
        if "" in labels:
            raise self.sheet.error(
                int(np.argmax(codes == -1 - labels.index(""))), f"{name} is empty"
            )
        return labels

    def flags(self, name: str) -> Booleans:
        """Return an optional column of true and false."""
        codes = self.values.get(name)
        if codes is None:
            return np.zeros(len(self.values["state"]), bool)
        texts = ["0", "1", *self._coders[name].texts()[::-1]]
        flags = list(map(spelling.flag, texts))
        good = (codes < 2) & np.array([f is not None for f in flags])[np.minimum(codes, 1)]
        if not good.all():
            code = codes[row := int(good.argmin())]
            text = texts[code] if code < 0 else str(code)
            raise self.sheet.error(row, f"{name} must be true, false, 1 or 0, got {text!r}")
        return np.array(flags, bool).take(codes)


def _distinct(columns: list[Integers]) -> Integers:
    """Return the values from 0 up that occur, in order; small ones need no sort."""
    most = max(column.max(initial=0) for column in columns)
    if most > 4 * len(columns[0]):
        return np.unique(np.concatenate([column[column >= 0] for column in columns]))
    seen = np.zeros(most + 2, bool)
    for column in columns:
        seen[np.maximum(column, -1)] = True
    return np.flatnonzero(seen[:-1])


def _ranks(distinct: Integers, values: Integers) -> Integers:
    """Return the place of each value among the sorted `distinct` ones."""
    if len(distinct) and distinct[-1] - distinct[0] == len(distinct) - 1:
        return values - distinct[:1]
    return np.searchsorted(distinct, values)


def read(
    path: files.FilePath, terminal: Label | Iterable[Label], encoding: str, decimal: str | None
) -> outcome_table.OutcomeTable:
    """Return a file's outcomes."""
    mark = "" if decimal is None else checks.choice("decimal", decimal, (".", ","))
    path = os.fspath(path)
    try:
        "".encode(encoding)
    except LookupError:
        raise ValueError(f"encoding must name a text encoding, got {encoding!r}") from None
    with open(path, "rb") as raw:
        checks.fits(2 * os.fstat(raw.fileno()).st_size, f"reading {path}")
        source = raw if raw.seekable() else io.BytesIO(raw.read())
        with io.TextIOWrapper(source, encoding, newline="") as file:
            try:
                sheet = Sheet(file, path, _NAMES, optional={"terminated"})
            except UnicodeError as error:
                raise ValueError(
                    f"{path} is not {encoding.removesuffix('-sig')} text ({error}); save it as "
                    "CSV in UTF-8, or pass its encoding, as in encoding='cp1252' or 'utf-16'"
                ) from None
            try:
                columns = _Columns(sheet, sheet.quick_blocks(), mark)
            except IrregularError:
                columns = _Columns(sheet, sheet.careful_blocks(), mark)
            return _table(columns, terminal)


def _table(columns: _Columns, terminal: Label | Iterable[Label]) -> outcome_table.OutcomeTable:
    states, (state, target) = columns.labelled("state", "next_state")
    actions, (action,) = columns.labelled("action")
    chance, reward = (columns.values[name] for name in _NUMBERS)
    if not (good := outcome_table.are_probabilities(chance)).all():
        row = int(good.argmin())
        raise columns.sheet.error(row, f"probability must be in [0, 1], got {chance[row]}")
    ends = columns.flags("terminated")
    if isinstance(terminal, str) or not isinstance(terminal, Iterable):
        terminal = [terminal]
    final = np.zeros(len(states), bool)
    final[label_places("terminal", terminal, states)] = True
    if final.any():
        over = final[state]
        target[over], reward[over] = state[over], 0
        ends |= final[target]
    try:
        return outcome_table.from_columns(
            state, action, target, chance, reward, ends, (states, actions)
        )
    except outcome_table.NoActionError as error:
        label = states[error.place]
        raise columns.sheet.error(
            int(np.argmax((target == error.place) & ~ends)),
            f"state {label!r} is only ever a next state; give it rows, or if episodes end there "
            f"pass terminal=[{label!r}]",
        ) from None
    except outcome_table.RowSumError as error:
        row = int(np.argmax(state * len(actions) + action == error.place))
        raise columns.sheet.error(row, str(error)) from None


def write(path: files.FilePath, table: outcome_table.OutcomeTable) -> None:
    """Write one row for each outcome, with every digit that its numbers need."""
    states, actions = (
        np.array(list(map(spelling.protected, labels)), object)
        for labels in (table.state_labels, table.action_labels)
    )
    width = 6 if table.terminated.any() else 5
    # Without a byte-order mark, spreadsheets misread other scripts.
    plain = all(str(label).isascii() for label in (*states, *actions))
    with files.replacing(path) as raw:
        file = io.TextIOWrapper(raw, "utf-8" if plain else "utf-8-sig", newline="")
        file.write(",".join([spellings[0] for spellings in _NAMES.values()][:width]) + "\n")
        writer = csv.writer(file, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
        for first in range(0, len(table.probability), _WRITTEN_ROWS):
            rows = np.arange(first, min(first + _WRITTEN_ROWS, len(table.probability)))
            pair = np.searchsorted(table.offsets, rows, "right") - 1
            columns = (
                states[pair // len(actions)],
                actions[pair % len(actions)],
                states[table.next_state[rows]],
                table.probability[rows],
                table.reward.ravel()[rows if table.reward.ndim == 1 else pair],
                table.terminated[rows].view(np.uint8),
            )
            writer.writerows(zip(*(column.tolist() for column in columns[:width]), strict=True))
        file.detach()

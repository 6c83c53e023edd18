"""What a subcommand found, held once and written as text, JSON or CSV."""

from __future__ import annotations

import json
import math
import textwrap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ptql.cli import _text

Columns = Mapping[str, Any]  # a sequence or an array for each heading
_LINE = 100


def _heading(name: str) -> str:
    return name.replace("_", " ")


def listed(column: Any) -> list[Any]:
    """Return a column as Python values."""
    return column.tolist() if isinstance(column, np.ndarray) else list(column)


def picked(columns: Columns, *names: str) -> dict[str, Any]:
    """Return some columns of a result's table. "ours=theirs" gives one another heading."""
    return {name.partition("=")[0]: columns[name.rpartition("=")[2]] for name in names}


@dataclass(frozen=True)
class Settings:
    """Inputs, with the defaults filled in, named as their options are."""

    name: str
    values: Mapping[str, Any]

    def data(self) -> Any:
        return dict(self.values)

    def lines(self, rows: int) -> list[str]:
        lines = [f"{self.name.capitalize():9}"]
        for name, value in self.values.items():
            item = f" {name.replace('_', '-')} {_setting(value)},"
            if _text.width(lines[-1] + item) > _LINE and len(lines[-1]) > 9:
                lines.append(" " * 9)
            lines[-1] += item
        return [*lines[:-1], lines[-1].removesuffix(",")]


def _setting(value: object) -> str:
    if isinstance(value, float):  # every digit, so that the run can be repeated
        return repr(float(value)).removesuffix(".0")
    return "none" if value is None else _text.shown(value)


@dataclass(frozen=True)
class Flags(Settings):
    """Settings as words that a shell takes, with every digit."""

    def lines(self, rows: int) -> list[str]:
        lines = [f"{self.name.capitalize():9}"]
        for name, value in self.values.items():
            item = f" --{name.replace('_', '-')} {_setting(value)}"
            if len(lines[-1] + item) > _LINE - 2:
                lines[-1:] = lines[-1] + " \\", " " * 9
            lines[-1] += item
        return lines


@dataclass(frozen=True)
class Facts:
    """Single results, one to a line."""

    name: str
    values: Mapping[str, Any]
    remarks: Mapping[str, str]

    def data(self) -> Any:
        return dict(self.values)

    def lines(self, rows: int) -> list[str]:
        values = [f"{x:,}" if type(x) is int else _text.shown(x) for x in self.values.values()]
        remarks = [self.remarks.get(name, "") for name in self.values]
        columns = [list(map(_heading, self.values)), values, remarks]
        return ["", *_text.aligned(columns, [False] * 3)]


@dataclass(frozen=True)
class Table:
    """Results in rows. The text leaves out the middle of a long table."""

    name: str
    title: str
    columns: Columns

    def data(self) -> Any:
        rows = zip(*map(listed, self.columns.values()), strict=True)
        return [dict(zip(self.columns, row, strict=True)) for row in rows]

    def lines(self, rows: int) -> list[str]:
        total = len(next(iter(self.columns.values())))
        hidden = max(total - rows, 0) if rows else 0
        head = (total - hidden + 1) // 2
        kept = [listed(c[:head]) + listed(c[head + hidden :]) for c in self.columns.values()]
        names = map(_heading, self.columns)
        lines = _text.aligned(
            [[name, *_text.cells(column)] for name, column in zip(names, kept, strict=True)],
            [not any(isinstance(x, (str, bool)) for x in column) for column in kept],
        )
        if hidden:
            lines.insert(head + 1, f"... {hidden:,} more; --rows 0 shows all")
        return ["", self.title, *lines] if total else []


@dataclass(frozen=True)
class Passage:
    """Lines of text, and what stands for them in JSON."""

    name: str
    text: Sequence[str]
    value: Any

    def data(self) -> Any:
        return self.value

    def lines(self, rows: int) -> list[str]:
        return ["", *self.text]


@dataclass
class Output:
    """Parts in the order of printing, and what only JSON and saved files hold."""

    parts: list[Settings | Facts | Table | Passage] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    details: dict[str, Any] = field(default_factory=dict)
    spreadsheet: Callable[[], Columns] | None = None
    archive: Callable[[str], None] | None = None
    draw: Callable[[Any], object] | None = None  # on an Axes
    saved: list[str] = field(default_factory=list)
    interrupted: bool = False

    @property
    def has_results(self) -> bool:
        return self.archive is not None or not all(isinstance(p, Settings) for p in self.parts)

    def settings(self, name: str, /, **values: Any) -> dict[str, Any]:
        """Add settings, and return them for a default that is known only later."""
        self.parts.append(Settings(name, values))
        return values

    def facts(self, name: str, values: Mapping[str, Any], /, **remarks: str) -> None:
        self.parts.append(Facts(name, values, remarks))

    def table(self, name: str, title: str, columns: Columns) -> None:
        """Add a table. The first is what a .csv file gets, unless `spreadsheet` is set."""
        self.parts.append(Table(name, title, columns))
        self.spreadsheet = self.spreadsheet or (lambda: columns)

    def passage(self, name: str, text: Sequence[str], value: Any) -> None:
        self.parts.append(Passage(name, text, value))

    def text(self, rows: int) -> str:
        lines = [line for part in self.parts for line in part.lines(rows)]
        notes = [textwrap.fill(f"Note: {_text.printable(note)}", _LINE) for note in self._notes()]
        notes += [f"Saved {_text.printable(path)}" for path in self.saved]
        return "\n".join([*lines, "", *notes]).strip("\n")

    def json(self) -> str:
        data = {part.name: part.data() for part in self.parts}
        data |= {**self.details, "notes": self._notes(), "interrupted": self.interrupted}
        return json.dumps(_finite(data), allow_nan=False)

    def _notes(self) -> list[str]:
        return list(dict.fromkeys(self.notes))


def _finite(value: Any) -> Any:
    """Return plain data with None for NaN and infinities, which JSON lacks."""
    if isinstance(value, (np.ndarray, np.generic)):
        finite = value.dtype.kind != "f" or np.isfinite(value)
        return (value if np.all(finite) else np.where(finite, value, np.array(None))).tolist()
    if isinstance(value, dict):
        return {name: _finite(part) for name, part in value.items()}
    if isinstance(value, (list, tuple, range)):
        return [_finite(part) for part in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value

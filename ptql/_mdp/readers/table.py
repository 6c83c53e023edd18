"""Named columns of labels, flags and numbers, from a file, a DataFrame or a mapping of arrays."""

from __future__ import annotations

import math
import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import chain, count
from typing import Any, TypeAlias

import numpy as np

from ptql._mdp import sorting, spelling
from ptql._mdp.labels import as_label, in_order
from ptql._mdp.readers.delimited import Delimited, read_text
from ptql._util import checks, frames
from ptql._util.types import Booleans, Floats, Integers, Label

Headings: TypeAlias = Mapping[str, Any]  # for each name, a heading or a list of its spellings

_LONGEST_CELL = 1000


class Table:
    """The columns that `labels` and `numbers` name. Flags are declared among the labels.

    `source` is a path, an open file, a DataFrame, or a mapping from headings to columns. Case,
    spaces and punctuation in a heading matter only where it would otherwise match two columns.
    """

    def __init__(
        self,
        source: Any,
        *,
        labels: Headings,
        numbers: Headings,
        optional: Collection[str] = (),
        encoding: str = "utf-8-sig",
        decimal: str | None = None,
    ) -> None:
        self._decimal = None if decimal is None else checks.choice("decimal", decimal, (".", ","))
        self._headings = {
            name: list(map(str, given if isinstance(given, list) else [given]))
            for name, given in {**labels, **numbers}.items()
        }
        self._optional = optional
        self._coded: dict[str, tuple[list[Any], Integers]] = {}  # distinct cells, and each row's
        self._numbers: dict[str, Floats] = {}
        self._texts: dict[str, list[str]] = {}  # numbers still to be read, in blocks joined by NUL
        self._file: Delimited | None = None
        if isinstance(source, (str, bytes, os.PathLike)) or hasattr(source, "read_text"):
            self._read_file(source, numbers, encoding)
        elif isinstance(source, Mapping) or hasattr(source, "columns"):
            self._read_frame(source, numbers)
        elif hasattr(source, "read"):
            self._read_file(source, numbers, encoding)
        else:
            raise TypeError(
                "the table must be a path, an open file, a DataFrame or a mapping of columns, "
                f"got {type(source).__name__}"
            )

    def _matches(self, name: str, header: Sequence[str]) -> list[int]:
        """Return the columns that could be `name`. An abbreviation yields to a longer heading."""
        headings = self._headings[name]
        keys = {spelling.heading(heading) or heading for heading in headings}
        found = [i for i, cell in enumerate(header) if (spelling.heading(cell) or cell) in keys]
        if len(headings) == 1:
            return [i for i in found if header[i].strip() == headings[0]] or found
        return [i for i in found if len(spelling.heading(header[i])) > 2] or found

    def _lacking(self, header: Sequence[str]) -> list[str]:
        return [
            headings[0]
            for name, headings in self._headings.items()
            if name not in self._optional and not self._matches(name, header)
        ]

    def _locate(self, header: Sequence[str], where: str) -> dict[str, int]:
        found = {name: self._matches(name, header) for name in self._headings}
        for name, columns in found.items():
            if len(columns) > 1:
                both = " and ".join(repr(header[column]) for column in columns[:2])
                raise ValueError(f"{where}: more than one column means {name}: {both}")
        return {name: columns[0] for name, columns in found.items() if columns}

    def _read_file(self, source: Any, numbers: Collection[str], encoding: str) -> None:
        file = self._file = Delimited(*read_text(source, encoding), self._lacking)
        columns = self._locate(file.header, f"{file.title}, line {file.header_line}")
        used = list(columns.values())
        _check_size(file.most_rows(), len(used))
        if (first := next(file.blocks(used), None)) is None:
            raise ValueError(f"{file.title} has no rows below its header")
        sample = [cells for name, cells in zip(columns, first, strict=True) if name in numbers]
        marks = map(spelling.shown_mark, chain(*sample))
        mark = self._decimal or ("." if file.delimiter == "," else next(filter(None, marks), ""))
        if mark and sample and len(set(used)) == len(used):
            with suppress(ValueError):
                return self._read_records(file, columns, numbers, mark)
        self._texts = {name: [] for name in columns if name in numbers}
        coders = {name: _Coder() for name in columns if name not in numbers}
        self.rows = 0
        for block in file.blocks(used):
            self.rows += len(block[0])
            for name, cells in zip(columns, block, strict=True):
                if name in coders:
                    coders[name].add(cells)
                else:
                    self._texts[name].append("\0".join(cells))
        self._coded = {name: coder.result() for name, coder in coders.items()}

    def _read_records(
        self, file: Delimited, columns: dict[str, int], numbers: Collection[str], mark: str
    ) -> None:
        """Read a file of plain numbers and even rows, which is quicker, or raise ValueError."""
        plain = {i for name, i in columns.items() if name in numbers}
        parts = list(file.records(set(columns.values()) - plain, plain, mark))
        self.rows = sum(map(len, parts))
        for name, i in columns.items():
            column = np.concatenate([part[f"f{i}"] for part in parts])
            if name in numbers:
                self._numbers[name] = column
            else:
                cells, codes = sorting.distinct_texts(column)
                texts = b"\0".join(cells).decode().replace(".", mark).split("\0")
                self._coded[name] = texts, codes

    def _read_frame(self, frame: Any, numbers: Collection[str]) -> None:
        if frames.is_pandas(frame) and (named := set(frame.index.names) - {None, *frame.columns}):
            frame = frame.reset_index(list(named))
        keys = list(frame if isinstance(frame, Mapping) else frame.columns)
        header = list(map(str, keys))
        if missing := self._lacking(header):
            raise ValueError(f"the table lacks {', '.join(missing)}; it has {header[:20]}")
        columns = {name: frame[keys[i]] for name, i in self._locate(header, "the table").items()}
        first, leader = next(iter(columns.items()))
        self.rows = _length(first, leader)
        _check_size(self.rows, len(columns))
        for name, given in columns.items():
            if (length := _length(name, given)) != self.rows:
                raise ValueError(f"{name} has {length:,} entries, and {first} has {self.rows:,}")
            column = frames.in_order_of(leader, name, given, strict=False)
            if name not in numbers:
                self._coded[name] = _factorize(column)
            elif (array := frames.array(column)).dtype.kind in "biuf":
                self._numbers[name] = checks.shaped(name, array, (length,), "(rows,)").astype(float)
            else:
                cells = (str(cell).replace("\0", "?") for cell in array.tolist())
                self._texts[name] = ["\0".join(cells)]

    def __contains__(self, name: str) -> bool:
        return name in self._coded or name in self._numbers or name in self._texts

    def error(self, row: int, cause: str) -> ValueError:
        """Return an error that gives the row, or the line of a file."""
        return self._file.error(row, cause) if self._file else ValueError(f"row {row}: {cause}")

    def require(self, good: Booleans, name: str, allowed: str) -> None:
        """Raise at the first row that is not `good`, with its cell in the column `name`."""
        if not good.all():
            row = int(good.argmin())
            raise self.error(row, f"{name} must be {allowed}, got {self._cell(name, row)!r}")

    def _cell(self, name: str, row: int) -> object:
        if name in self._coded:
            cells, codes = self._coded[name]
            return cells[codes[row]]
        if name in self._numbers:
            return float(self._numbers[name][row])
        return "\0".join(self._texts[name]).split("\0")[row][:_LONGEST_CELL]

    def missing(self, name: str, words: Collection[str] = spelling.MISSING) -> Booleans:
        """Return the rows whose cell is empty, or one of the `words`, such as NA."""
        if name in self._numbers:
            return np.isnan(self._numbers[name])
        cells, codes = self._coded.get(name) or _factorize("\0".join(self._texts[name]).split("\0"))
        return np.array([cell is None or str(cell).strip().lower() in words for cell in cells])[
            codes
        ]

    def flags(self, name: str) -> Booleans:
        """Return a column of true and false. An empty cell is false."""
        cells, codes = self._coded[name]
        flags = [cell is not None and spelling.flag(str(cell)) for cell in cells]
        self.require(np.array([f is not None for f in flags])[codes], name, "true, false, 1 or 0")
        return np.array(flags, bool)[codes]

    def labels(
        self, *names: str, case_sensitive: bool = False, skip: Booleans | None = None
    ) -> tuple[Sequence[Label], list[Integers]]:
        """Return the sorted labels that these columns share, and the columns as indices.

        In the rows to `skip`, the last column is not read, and its index is -1.
        """
        read = [self._labels_in(name, skip if name == names[-1] else None) for name in names]
        distinct = set(chain.from_iterable(labels for labels, _ in read))
        same: dict[Label, Label] = {}  # a DataFrame can hold 1 in one column, and "1" in another
        if not self._file and {int, str} <= set(map(type, distinct)):
            same = {str(label): label for label in distinct if isinstance(label, int)}
        ordered = in_order(distinct - same.keys())
        index: dict[Label, int] = dict(zip(ordered, count()))
        index |= {text: index[number] for text, number in same.items()}
        columns = [np.array([*map(index.get, labels), -1])[codes] for labels, codes in read]
        if not case_sensitive and (alike := spelling.look_alike(ordered)):
            rows = [np.any([column == index[label] for column in columns], 0) for label in alike]
            raise self.error(
                int(min(rows, key=np.count_nonzero).argmax()),
                f"{names[0]} is spelled both {alike[0]!r} and {alike[1]!r}; use one spelling, or "
                "if they do differ pass case_sensitive=True",
            )
        return ordered, columns

    def _labels_in(self, name: str, skip: Booleans | None) -> tuple[list[Label], Integers]:
        cells, codes = self._coded[name]
        if skip is not None and skip.any():
            kept = np.unique(codes[~skip])
            cells = [cells[code] for code in kept]
            codes = np.where(skip, -1, np.searchsorted(kept, codes))
        if self._file and (lengths := np.array([*map(len, cells), 0])).max() > _LONGEST_CELL:
            cause = f"a cell has over {_LONGEST_CELL:,} characters; is a quote left open?"
            raise self.error(int(lengths[codes].argmax()), cause)
        labels = spelling.labels(cells) if self._file else cells
        if not set(map(type, labels)) <= {int, str}:
            labels = [_own_label(name, cell) for cell in cells]
        if "" in labels:
            empty = np.array([label == "" for label in labels] + [False])
            raise self.error(int(empty[codes].argmax()), f"{name} is empty")
        return labels, codes

    def numbers(self, name: str, also: Collection[float] = ()) -> Floats:
        """Return a new array of finite numbers. With NaN in `also`, missing cells give that."""
        if name in self._numbers:
            values = self._numbers[name].copy()
        else:
            values = np.concatenate([_parse(block, self._mark) for block in self._texts[name]])
        good = np.isfinite(values)
        for allowed in () if good.all() else also:
            good |= self.missing(name) if math.isnan(allowed) else values == allowed
        if not good.all():
            cell = self._cell(name, row := int(good.argmin()))
            mixed = isinstance(cell, str) and spelling.shown_mark(cell)
            hint = f"; the file's decimal mark is {self._mark!r}" if mixed else ""
            raise self.error(row, f"{name} must be a finite number, got {cell!r}{hint}")
        return values

    @cached_property
    def _mark(self) -> str:
        """The decimal mark, from the first number that can be read in only one way."""
        if self._decimal:
            return self._decimal
        has_comma = any("," in block for blocks in self._texts.values() for block in blocks)
        if not has_comma and (self._file is None or self._file.delimiter == ","):
            return "."
        ambiguous = None
        for name, blocks in self._texts.items():
            for cell in chain.from_iterable(dict.fromkeys(b.split("\0")) for b in blocks):
                if "." in cell or "," in cell:
                    if mark := spelling.shown_mark(cell):
                        return mark
                    if not ambiguous and spelling.number(cell, ".") != spelling.number(cell, ","):
                        ambiguous = name, cell
        if ambiguous:
            name, cell = ambiguous
            raise self.error(
                "\0".join(self._texts[name]).split("\0").index(cell),
                f"{name} {cell!r} is ambiguous; pass decimal='.' or decimal=',' for its decimal "
                "mark",
            )
        return "."


def _check_size(rows: int, columns: int) -> None:
    checks.fits(rows * (40 + 18 * columns), f"reading a table of {rows:,} rows")


def _parse(block: str, mark: str) -> Floats:
    """Read numbers that are joined by NUL. What is none becomes NaN."""
    if "_" not in block and not (mark == "," and "." in block):
        with suppress(ValueError):
            return np.fromiter(map(float, block.replace(mark, ".").split("\0")), float)
    cells = block.split("\0")
    numbers = {cell: spelling.number(cell, mark) for cell in set(cells)}
    return np.array([numbers[cell] for cell in cells], float)


class _Coder:
    """Numbers the distinct cells of a column in the order in which they come."""

    def __init__(self) -> None:
        self._codes: dict[Any, int] = defaultdict(count().__next__)
        self._blocks: list[Integers] = []

    def add(self, cells: Iterable[Any]) -> None:
        self._blocks.append(np.fromiter(map(self._codes.__getitem__, cells), np.int64))

    def result(self) -> tuple[list[Any], Integers]:
        return list(self._codes), np.concatenate(self._blocks)


def _length(name: str, column: Any) -> int:
    checks.unmasked(name, column)
    if isinstance(column, str) or not (hasattr(column, "__len__") and len(column)):
        raise ValueError(f"{name} must be a column with at least one entry, got {column!r}")
    return len(column)


def _factorize(column: Any) -> tuple[list[Any], Integers]:
    """Return the distinct entries, with None for a missing one, and the place of each row's."""
    is_whole = isinstance(kind := getattr(column, "dtype", None), np.dtype) and kind.kind in "biu"
    if hasattr(column, "factorize") and not is_whole:
        codes, distinct = column.factorize()
        cells = [*distinct.tolist(), *[None] * int(codes.min() < 0)]
        return cells, codes % len(cells)
    if not isinstance(column, (list, tuple)):
        column = np.asarray(column)
        if column.ndim == 1 and column.dtype.kind in "biu":
            distinct, codes = sorting.ranks(column)
            return distinct.tolist(), codes
        column = column.tolist()
    coder = _Coder()
    coder.add(map(tuple, column) if isinstance(column[0], (list, np.ndarray)) else column)
    cells, codes = coder.result()
    return [None if cell != cell else cell for cell in cells], codes


def _own_label(name: str, cell: object) -> Label:
    """Keep a label that comes from memory as it is. Anything else stands as its text."""
    if type(cell) in (int, str):
        return cell  # type: ignore[return-value]
    with suppress(TypeError):
        return as_label(name, cell)
    return "" if cell is None else str(cell)

"""Find the header of a delimited text file, and split the rows below it into cells."""

from __future__ import annotations

import csv
import io
import re
import warnings
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import chain, islice
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from ptql._kernels.mdp import cell_parser

Block: TypeAlias = NDArray[np.uint32]  # code points, of shape (rows, columns, width)

_DELIMITERS = ",;\t|"
_HEADER_LINES = 100
_LONGEST_CELL = 1000
_BLOCK_CELLS = 10_000  # so that a block is still in cache when it is converted


class IrregularError(Exception):
    """NumPy's quick splitter cannot read this file, and the csv module must."""


class Sheet:
    """A table below a header. Its rows are counted from 0, leaving out blank ones.

    `names` gives the spellings of each column, in lower case and letters only.
    `expected_rows` is an estimate.
    """

    def __init__(
        self,
        file: io.TextIOWrapper,
        title: str,
        names: Mapping[str, tuple[str, ...]],
        optional: set[str],
    ) -> None:
        self._file, self.title = file, title
        self._spaced_quotes, self.expected_rows = False, 0
        while text := file.read(2**16) + file.readline():
            # Sampled, and a little generous. Rows take at least 8 characters.
            self.expected_rows += len(text) * min(text.count("\n", -1024), 128) // 960
            if "\0" in text:
                raise UnicodeError("it holds a NUL character")
            self._spaced_quotes |= '"' in text and _has_spaced_quote(text)
        self._head = list(islice(self._lines(""), _HEADER_LINES))
        found = self._find_header(names, [name for name in names if name not in optional])
        self._count = len(found)
        self.columns = {name: index for index, name in enumerate(found) if name}
        for name in self.columns:
            if found.count(name) > 1:
                raise self._error(self._header_line, f"more than one column means {name}")

    def _find_header(self, names: Mapping[str, tuple[str, ...]], needed: list[str]) -> list[str]:
        """Set the delimiter and the header's line, and return what each column means."""
        meanings = {spelling: name for name in names for spelling in names[name]}
        fewest, closest = needed, ""
        for self.delimiter in _DELIMITERS:
            reader = csv.reader(self._head, delimiter=self.delimiter, skipinitialspace=True)
            with suppress(csv.Error):  # a cell of no sane length: this is not the delimiter
                for row in reader:
                    found = [meanings.get(_letters(cell), "") for cell in row]
                    missing = [name for name in needed if name not in found]
                    self._header_line = reader.line_num
                    if not missing:
                        return found
                    if len(missing) < len(fewest):
                        fewest = missing
                        closest = f": line {reader.line_num} lacks {', '.join(missing)}"
        raise ValueError(
            f"{self.title} has no usable header{closest}. One of its first {_HEADER_LINES} lines "
            f"must name the columns {', '.join(needed)}, parted by commas, semicolons or tabs"
        )

    def _lines(self, newline: str) -> io.TextIOWrapper:
        self._file.seek(0)
        self._file.reconfigure(newline=newline)
        return self._file

    def _body(self, newline: str) -> Iterator[str]:
        """The lines below the header and then a blank row, which an open quote would swallow."""
        lines = self._lines(newline)
        lines.read(sum(map(len, self._head[: self._header_line])))
        return chain(lines, ["\n", self.delimiter * (self._count - 1)])

    def quick_blocks(self) -> Iterator[Block]:
        """Yield the cells of a file whose rows are alike, or raise `IrregularError`."""
        if self._spaced_quotes:
            raise IrregularError
        sample = self.delimiter.join(self._head[self._header_line :]).split(self.delimiter)
        width = min(max(28, 6 + max(map(len, sample))), 128)
        row = np.dtype([("cells", f"U{width}", (self._count,))])  # refuses any other length
        newline = "\r" if self._head[self._header_line - 1].endswith("\r") else "\n"
        lines, closed = self._body(newline), False
        for first in lines:
            try:
                with warnings.catch_warnings(action="ignore", category=UserWarning):  # blank lines
                    cells = np.loadtxt(
                        chain([first], lines), row, comments=None, delimiter=self.delimiter,
                        ndmin=1, encoding=None, max_rows=self._height, quotechar='"',
                    )  # fmt: skip
            except ValueError:
                raise IrregularError from None
            block = _code_points(cells["cells"])
            if not all(cell_parser.is_whole(block, column) for column in self.columns.values()):
                raise IrregularError
            blank = cell_parser.blank_rows(block)
            closed = len(block) - 1 in blank
            yield np.delete(block, blank, axis=0) if blank else block
        if not closed:
            raise IrregularError

    def careful_blocks(self) -> Iterator[Block]:
        """Yield the cells of any file, or raise an error that gives the line."""
        rows, used = self._rows(), list(self.columns.values())
        while listed := list(islice(rows, self._height)):
            cells = np.array([row for _, row in listed], object)
            lengths = np.frompyfunc(len, 1, 1)(cells[:, used]).astype(int).max(axis=1)
            if lengths.max() > _LONGEST_CELL:
                cause = f"a cell has over {_LONGEST_CELL:,} characters; is a quote left open?"
                raise self._error(listed[np.argmax(lengths > _LONGEST_CELL)][0], cause)
            yield _code_points(cells.astype(f"U{lengths.max() + 1}"))

    @property
    def _height(self) -> int:
        return max(1, _BLOCK_CELLS // self._count)

    def _rows(self) -> Iterator[tuple[int, list[str]]]:
        """Yield each row's first line and its cells, as many as the header has."""
        reader = csv.reader(self._body(""), delimiter=self.delimiter, skipinitialspace=True)
        line = following = self._header_line + 1
        try:
            for row in reader:
                line, following = following, self._header_line + reader.line_num + 1
                if "".join(row[self._count :]).strip():
                    raise self._error(
                        line,
                        f"the row has {len(row)} cells and the header {self._count}; "
                        f"a cell that holds {self.delimiter!r} needs quotes",
                    )
                if filled := bool("".join(row).strip()):
                    yield line, (row + [""] * self._count)[: self._count]
        except csv.Error as error:
            raise self._error(following, f"{error}; is a quote left open?") from None
        if filled:
            raise self._error(line, "a quote is never closed")

    def error(self, row: int, cause: str) -> ValueError:
        """Return an error that gives the line on which `row` starts."""
        return self._error(next(islice(self._rows(), row, None))[0], cause)

    def _error(self, line: int, cause: str) -> ValueError:
        return ValueError(f"{self.title}, line {line}: {cause}")


def _has_spaced_quote(lines: str) -> bool:
    """Whether spaces lead up to a cell's opening quote, which NumPy would then keep."""
    return ' "' in lines and bool(re.search(f'[{_DELIMITERS}\r\n] +"', "\n" + lines))


def _letters(cell: str) -> str:
    return "".join(filter(str.isalnum, cell.lower()))


def _code_points(cells: NDArray[np.str_]) -> Block:
    return cells.view(np.uint32).reshape(*cells.shape, cells.itemsize // 4)

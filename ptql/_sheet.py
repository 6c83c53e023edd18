"""Find the header of a delimited text file, and split the rows below it into cells."""

from __future__ import annotations

import csv
import warnings
from collections.abc import Iterator, Mapping
from itertools import chain, islice
from typing import TextIO, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ptql import _cells

Cells: TypeAlias = NDArray[np.object_]

_DELIMITERS = ",;\t|"
_HEADER_LINES = 100
_BLOCK_CELLS = 4096  # so that a block's strings are still in cache when they are converted


class IrregularError(Exception):
    """The quick splitter cannot read this file, and the careful one must."""


class Sheet:
    """A table below a header. Its rows are counted from 0, leaving out blank ones.

    `names` gives the spellings of each column, in lower case and letters only.
    """

    def __init__(
        self, file: TextIO, title: str, names: Mapping[str, tuple[str, ...]], optional: set[str]
    ) -> None:
        self._file, self.title = file, title
        meanings = {spelling: name for name in names for spelling in names[name]}
        needed = [name for name in names if name not in optional]
        fewest, closest = needed, ""
        for self.delimiter, self._header_line, header in self._first_rows():
            found = [meanings.get("".join(filter(str.isalnum, cell.lower()))) for cell in header]
            missing = [name for name in needed if name not in found]
            if not missing:
                break
            if len(missing) < len(fewest):
                fewest, closest = missing, f"; line {self._header_line} lacks {', '.join(missing)}"
        else:
            raise ValueError(
                f"{title} needs a header in its first {_HEADER_LINES} lines with the columns "
                f"{', '.join(needed)}, parted by commas, semicolons or tabs{closest}"
            )
        self._width = len(header)
        self.columns = {name: index for index, name in enumerate(found) if name}
        for name in self.columns:
            if found.count(name) > 1:
                raise self._error(self._header_line, f"more than one column means {name}")

    def _first_rows(self) -> Iterator[tuple[str, int, list[str]]]:
        lines = list(islice(self._file, _HEADER_LINES))
        for delimiter in _DELIMITERS:
            reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
            try:
                for row in reader:
                    yield delimiter, reader.line_num, row
            except csv.Error:  # a field of no sane length: this is not the delimiter
                continue

    def _body(self) -> Iterator[str]:
        """The lines below the header and then a blank row, which an open quote would swallow."""
        self._file.seek(0)
        list(islice(self._file, self._header_line))
        return chain(self._file, ["\n", self.delimiter * (self._width - 1)])

    def blocks(self, careful: bool) -> Iterator[Cells]:
        """Yield the cells as 2-D arrays. Unless `careful`, this may raise `IrregularError`."""
        height = max(1, _BLOCK_CELLS // self._width)
        if careful:
            rows = (row for _, row in self._rows())
            while listed := list(islice(rows, height)):
                yield np.array(listed, object)
            return
        lines, closed = self._body(), False
        while len(block := self._split(lines, height)):
            if block.shape[1] != self._width:
                raise IrregularError
            blank = _cells.blank_rows(block)
            closed = len(block) - 1 in blank
            yield np.delete(block, blank, axis=0) if blank else block
        if not closed:
            raise IrregularError

    def _split(self, lines: Iterator[str], height: int) -> Cells:
        block: Cells = np.empty((0, self._width), object)
        first = next(lines, None)
        if first is None:
            return block
        try:
            with warnings.catch_warnings(action="ignore", category=UserWarning):  # of blank lines
                block = np.loadtxt(
                    chain([first], lines), object, None, self.delimiter, ndmin=2, encoding=None,
                    max_rows=height, quotechar='"',
                )  # fmt: skip
        except UnicodeError:
            raise
        except ValueError:
            raise IrregularError from None
        return block

    def _rows(self) -> Iterator[tuple[int, list[str]]]:
        """Yield each row's first line and its cells, padded to the width of the header."""
        reader = csv.reader(self._body(), delimiter=self.delimiter, skipinitialspace=True)
        line = following = self._header_line + 1
        try:
            for row in reader:
                line, following = following, self._header_line + reader.line_num + 1
                if "".join(row[self._width :]).strip():
                    raise self._error(
                        line,
                        f"the row has {len(row)} cells and the header {self._width}; "
                        f"a cell that holds {self.delimiter!r} needs quotes",
                    )
                if filled := bool("".join(row).strip()):
                    yield line, (row + [""] * self._width)[: self._width]
        except csv.Error as error:
            raise self._error(following, f"{error}; is a quote left open?") from None
        if filled:
            raise self._error(line, "a quote is never closed")

    def error(self, row: int, cause: str) -> ValueError:
        """Return an error that gives the line on which `row` starts."""
        return self._error(next(islice(self._rows(), row, None))[0], cause)

    def _error(self, line: int, cause: str) -> ValueError:
        return ValueError(f"{self.title}, line {line}: {cause}")

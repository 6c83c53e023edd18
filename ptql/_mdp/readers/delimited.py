"""Find the header of a delimited text file, and split the rows below it into cells."""

from __future__ import annotations

import csv
import gzip
import io
import os
import zlib
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ptql._util import checks

_DELIMITERS = ",;\t|"
_HEADER_LINES = 100
_CHUNK = 2**16  # characters, so that their cells are still in cache when they are converted
_WIDEST_LABEL = 256  # bytes, for NumPy's reader
_INSTEAD = {
    (".xlsx", ".xlsm", ".xls", ".ods"): "save it as CSV, or pass pandas.read_excel(path)",
    (".mat",): "read it with scipy.io.loadmat, and pass its arrays to MDP or MDP.from_toolbox",
    (".npz", ".npy"): "call MDP.load if ptql saved it, or else pass numpy.load's arrays to MDP",
    (".parquet", ".feather", ".pkl", ".zip", ".bz2", ".xz"): "pass it as a DataFrame of pandas",
}


def read_text(source: Any, encoding: str) -> tuple[str, str]:
    """Return the name and the text of a path, of a path that ends in .gz, or of an open file."""
    try:
        "".encode(encoding)
    except LookupError:
        raise ValueError(f"encoding must name a text encoding, got {encoding!r}") from None
    is_open = hasattr(source, "read")
    title = str(getattr(source, "name", "the table")) if is_open else os.fsdecode(source)
    try:
        content = source.read() if is_open else _read_bytes(title)
        text = content if isinstance(content, str) else str(content, encoding)
        if "\0" in text:
            raise UnicodeError("it holds a NUL character")
    except UnicodeError as error:
        advice = next(
            (advice for endings, advice in _INSTEAD.items() if title.lower().endswith(endings)),
            "save it as CSV in UTF-8, or pass its encoding, as in encoding='cp1252' or 'utf-16'",
        )
        kind = encoding.removesuffix("-sig")
        raise ValueError(f"{title} is not {kind} text ({error}); {advice}") from None
    return title, text.removeprefix("\ufeff")


def _read_bytes(path: str) -> bytearray:
    content = bytearray()
    checks.fits(4 * os.path.getsize(path), f"reading {path}")
    try:
        with (gzip.open if path.lower().endswith(".gz") else open)(path, "rb") as file:
            while part := file.read(2**20):
                content += part
                checks.fits(4 * len(content), f"reading {path}")
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise ValueError(f"{path} is not a whole gzip file: {error}") from None
    return content


class Delimited:
    """The rows below a header, counted from 0 without the blank ones.

    `lacking` returns the needed columns that a row does not name. The header lacks none.
    """

    def __init__(self, title: str, text: str, lacking: Callable[[list[str]], list[str]]) -> None:
        self.title, self._text = title, text
        head = list(islice(self._lines(0), _HEADER_LINES))
        needed = fewest = lacking([])
        closest = ""
        for self.delimiter in _DELIMITERS:
            reader = csv.reader(head, delimiter=self.delimiter, skipinitialspace=True)
            with suppress(csv.Error):  # a cell of no sane length: this is not the delimiter
                for self.header in reader:
                    if not (missing := lacking(self.header)):
                        self.header_line = reader.line_num
                        self._body = sum(map(len, head[: reader.line_num]))
                        return
                    if len(missing) < len(fewest):
                        fewest = missing
                        closest = f": line {reader.line_num} lacks {', '.join(missing)}"
        raise ValueError(
            f"{title} has no usable header{closest}. One of its first {_HEADER_LINES} lines "
            f"must name the columns {', '.join(needed)}, parted by commas, semicolons or tabs"
        )

    def most_rows(self) -> int:
        """Return the number of lines, or of the rows that the text could hold if that is less."""
        return min(self._text.count("\n"), len(self._text) // (2 * len(self.header)))

    def _chunks(self, start: int) -> Iterator[str]:
        while start < len(self._text):
            stop = self._text.find("\n", start + _CHUNK) + 1 or len(self._text)
            yield self._text[start:stop]
            start = stop

    def _lines(self, start: int) -> Iterator[str]:
        return chain.from_iterable(io.StringIO(chunk, "") for chunk in self._chunks(start))

    def _reader(self) -> Any:
        """Read the rows, and then a blank row, which an open quote would swallow."""
        lines = chain(self._lines(self._body), ["\n", self.delimiter])
        return csv.reader(lines, delimiter=self.delimiter, skipinitialspace=True)

    def records(
        self, labels: Collection[int], numbers: Collection[int], mark: str
    ) -> Iterator[NDArray[Any]]:
        """Yield the rows by NumPy, with labels in UTF-8; or raise ValueError at an odd row.

        With a decimal comma, the commas in labels come back as points.
        """
        kinds = ["f8" if i in numbers else "S1" for i in range(len(self.header))]
        widths = dict.fromkeys(labels, 8)
        for chunk in self._chunks(self._body):
            if mark == "," and ("." in chunk or self.delimiter == ","):
                raise ValueError("the decimal mark is in doubt")
            if chunk.isspace():
                continue
            text = chunk if chunk.isascii() else chunk.encode().decode("latin-1")
            while True:
                fields = [("", f"S{widths[i]}" if i in widths else k) for i, k in enumerate(kinds)]
                rows = self._load(text.replace(mark, "."), np.dtype(fields))
                ends = rows.view(np.uint8).reshape(len(rows), -1)
                full = [i for i in widths if ends[:, _last_byte(rows.dtype, i)].any()]
                if not full:
                    break
                widths |= {i: widths[i] + 8 for i in full}
                if max(widths.values()) > min(32 + 2 * len(text) / len(rows), _WIDEST_LABEL):
                    raise ValueError("every row would take the room of a long label")
            yield rows

    def _load(self, text: str, record: np.dtype[Any]) -> NDArray[Any]:
        load = partial(np.loadtxt, dtype=record, comments=None, delimiter=self.delimiter, ndmin=1)
        if '"' not in text:
            return load(text.split("\n"))
        # A quote that outlasts its line swallows the next, for which a row is added at the end.
        lines = [line for line in text.split("\n") if line not in "\r"]
        rows = load([*lines, lines[0]], quotechar='"')
        if len(rows) <= len(lines) or ' "' in text:
            raise ValueError("a quote spans lines, or follows a space")
        return rows[:-1]

    def blocks(self, columns: list[int]) -> Iterator[list[Sequence[str]]]:
        """Yield the cells of these columns in any file, some rows at a time."""
        reader, width, done, last = self._reader(), len(self.header), 0, []
        try:
            while listed := list(islice(reader, 1 + 2000 // width)):
                last = listed[-1]
                if set(map(len, listed)) != {width} or not all(
                    r[columns[0]].strip() for r in listed
                ):
                    filled = enumerate(filter(_is_filled, listed), done)
                    listed = [self._fitted(row, cells) for row, cells in filled]
                if listed:
                    by_column = list(zip(*listed, strict=True))
                    yield [by_column[column] for column in columns]
                done += len(listed)
        except csv.Error as error:
            raise self.error(None, f"{error}; is a quote left open?") from None
        if _is_filled(last):
            raise self.error(done - 1, "a quote is never closed")

    def _fitted(self, row: int, cells: list[str]) -> list[str]:
        width = len(self.header)
        if _is_filled(cells[width:]):
            raise self.error(
                row,
                f"the row has {len(cells)} cells and the header {width}; "
                f"a cell that holds {self.delimiter!r} needs quotes",
            )
        return (cells + [""] * width)[:width]

    def error(self, row: int | None, cause: str) -> ValueError:
        """Return an error with the line on which `row` starts, or else the first unreadable row."""
        reader, passed, count = self._reader(), 0, 0
        with suppress(csv.Error):
            for cells in reader:
                if _is_filled(cells):
                    if count == row:
                        break
                    count += 1
                passed = reader.line_num
        return ValueError(f"{self.title}, line {self.header_line + passed + 1}: {cause}")


def _last_byte(record: np.dtype[Any], field: int) -> int:
    return sum(record[i].itemsize for i in range(field + 1)) - 1


def _is_filled(cells: list[str]) -> bool:
    return bool("".join(cells).strip())

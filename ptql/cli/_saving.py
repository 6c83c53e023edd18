"""The files that --save and --plot name: checked before the work, and written whole after it."""

import csv
import io
import math
import os
import tempfile
from argparse import Namespace
from contextlib import suppress
from importlib import import_module
from typing import Any

from ptql._mdp import spelling
from ptql._util import files
from ptql.cli._output import Columns, Output, listed


def check(options: Namespace) -> None:
    """Refuse a file that could not be written, or that would replace the input or another."""
    results = (".csv", ".json", ".npz") if options.saves_result else (".csv", ".json")
    wanted = [("--save", path, results) for path in options.save or ()]
    if options.plot is not None:
        wanted.append(("--plot", options.plot, (".png", ".svg", ".pdf")))
    for option, path, endings in wanted:
        if _ending(path) not in endings:
            raise ValueError(f"{option} takes a file that ends in {' or '.join(endings)}: {path!r}")
        try:
            for source in getattr(options, "files", [options.model]):
                _check_writable(path, source)
        except OSError as error:
            raise ValueError(f"{option} cannot write {path}: {error.strerror or error}") from None
    if options.plot is not None:
        import_module("matplotlib.figure")


def _ending(path: str) -> str:
    return os.path.splitext(path)[1].lower()


def _check_writable(path: str, source: str) -> None:
    with suppress(FileNotFoundError):
        target = os.stat(path)
        if os.path.isdir(path):
            raise OSError("it is a folder")
        if not os.access(path, os.W_OK):
            raise OSError("it is read-only")
        if os.path.samestat(target, os.stat(source)):
            raise OSError("it is the input; choose another name")
    folder = os.path.dirname(os.path.realpath(path))
    if not os.path.isdir(folder):
        raise OSError(f"there is no folder {folder}")
    tempfile.TemporaryFile(dir=folder).close()


def save(options: Namespace, output: Output) -> None:
    """Write the files. After Ctrl-C, those for which there is nothing yet are left alone."""
    for path in sorted(options.save or (), key=lambda path: _ending(path) != ".npz"):
        if _ending(path) == ".json":
            _write(path, f"{output.json()}\n".encode())
        elif _ending(path) == ".npz" and output.archive:
            output.archive(path)
        elif _ending(path) == ".csv" and output.spreadsheet:
            _write(path, _as_csv(output.spreadsheet()))
        else:
            continue
        output.saved.append(path)
    if options.plot is not None and output.draw:
        from matplotlib.figure import Figure

        figure = Figure(layout="constrained")
        output.draw(figure.add_subplot())
        with files.replacing(options.plot) as file:
            figure.savefig(file, format=_ending(options.plot)[1:], dpi=150)
        output.saved.append(options.plot)


def _write(path: str, contents: bytes) -> None:
    with files.replacing(path) as file:
        file.write(contents)


def _as_csv(columns: Columns) -> bytes:
    def cell(value: Any) -> Any:
        if isinstance(value, float):
            return "" if math.isnan(value) else value
        return spelling.protected(value) if type(value) in (str, int) else value

    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(columns)
    writer.writerows(zip(*(map(cell, listed(c)) for c in columns.values()), strict=True))
    # Without a byte-order mark, spreadsheets misread other scripts.
    return text.getvalue().encode("utf-8" if text.getvalue().isascii() else "utf-8-sig")

"""How people and spreadsheets spell the numbers, flags and labels in a table's cells."""

import math
import re
import unicodedata
from collections.abc import Sequence

from ptql._util.types import Label

_FLAGS = {
    **dict.fromkeys(("true", "t", "yes", "y", "1", "1.0", "1,0"), True),
    **dict.fromkeys(("false", "f", "no", "n", "0", "0.0", "0,0", ""), False),
}
MISSING = {"", "na", "n/a", "#n/a", "nan", "<na>", "none", "null"}
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,99}")
_WHOLE_FLOAT = r"-?[0-9]{1,15}[.,]0+|-?[0-9][.,][0-9]+[eE]\+?(0?[0-9]|1[0-4])"
# What a spreadsheet would take for a formula, a number, a date or a flag, or would trim.
_FRAGILE = (
    r"(?is)(?![^\W\d_]).*|true|false"
    r"|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\W*[0-9].*"
)


def number(cell: str, mark: str) -> float | None:
    """Read a number with this decimal mark: with thousands groups, ending in %, as 1/3, or -inf."""
    text = " ".join(cell.split()).replace("\N{MINUS SIGN}", "-")
    if text.lower() in ("-inf", "-infinity"):
        return -math.inf
    if text.count("/") == 1:
        above, below = (number(part, mark) for part in text.split("/"))
        return above / below if above is not None and below and math.isfinite(below) else None
    if text.startswith("(") and text.endswith(")"):  # a loss, as accountants write it
        text = "-" + text[1:-1]
    separator = ",.".replace(mark, "") + " '’"
    parts = re.fullmatch(
        rf"([-+]?)(?=[{mark}]?[0-9])([0-9]*|[1-9][0-9]{{0,2}}(?:[{separator}][0-9]{{3}})+)"
        rf"(?:[{mark}]([0-9]*))?(?:([eE][-+]?[0-9]+)|( ?%))?",
        text,
    )
    if not parts:
        return None
    sign, whole, fraction, exponent, percent = parts.groups("")
    value = float(f"{sign}{re.sub('[^0-9]', '', whole)}.{fraction}{'e-2' if percent else exponent}")
    return value if math.isfinite(value) else None


def shown_mark(cell: str) -> str:
    """Return the only decimal mark under which the cell is a number, or else ""."""
    marks = [mark for mark in ".," if number(cell, mark) is not None]
    return marks[0] if len(marks) == 1 else ""


def flag(cell: str) -> bool | None:
    """Read true or false; an empty cell is false."""
    return _FLAGS.get(cell.strip().lower())


def label(cell: str) -> Label:
    """Read an id: a plain whole number as an int, anything else as text. Undoes `protected`."""
    text = unicodedata.normalize("NFC", cell.strip())
    if text.startswith("'") and _is_fragile(text[1:]):
        text = text[1:]
    return int(text) if _INTEGER.fullmatch(text) else text


def labels(cells: list[str]) -> list[Label]:
    """Read the distinct cells of a column of ids."""
    if all(map(_INTEGER.fullmatch, cells)):
        return list(map(int, cells))
    return _whole_floats(cells) or list(map(label, cells))


def look_alike(names: Sequence[Label]) -> tuple[str, str] | None:
    """Return two texts that differ only in case, spacing or Unicode form, if there are any."""
    seen: dict[str, str] = {}
    for name in () if isinstance(names, range) else names:
        if isinstance(name, str):
            key = unicodedata.normalize("NFKC", " ".join(name.split()).casefold())
            if seen.setdefault(key, name) != name:
                return seen[key], name
    return None


def heading(cell: str) -> str:
    """Return what matters in a column's heading: its letters and digits, and a prime."""
    primed = "'" * cell.strip().endswith(("'", "’", "′")) * (len(cell.strip()) == 2)
    return "".join(filter(str.isalnum, cell.lower())) + primed


def _whole_floats(cells: list[str]) -> list[Label] | None:
    """Read a column of ids that passed through floating point (1.0, 2.0, ...), if this is one."""
    if not all(re.fullmatch(_WHOLE_FLOAT, cell.strip()) for cell in cells):
        return None
    values = [float(cell.strip().replace(",", ".")) for cell in cells]
    return [int(value) for value in values] if all(map(float.is_integer, values)) else None


def protected(label: Label) -> int | str:
    """Put an apostrophe before a label that a spreadsheet would otherwise run or change."""
    name = str(label) if isinstance(label, tuple) else label
    fragile = _is_fragile(name) if isinstance(name, str) else abs(name) >= 10**11
    return f"'{name}" if fragile else name


def _is_fragile(text: str) -> bool:
    return bool(re.fullmatch(_FRAGILE, text.lstrip("'")))

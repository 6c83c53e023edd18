"""Numbers and labels as a terminal shows them."""

import math
import unicodedata
from collections.abc import Sequence

WIDEST_CELL = 40
_JOINERS = "\N{ZERO WIDTH NON-JOINER}\N{ZERO WIDTH JOINER}"  # part of Persian and Indic spelling
_LEFT_TO_RIGHT = "\N{LEFT-TO-RIGHT MARK}"


def printable(text: str) -> str:
    """Spell out control characters, with which a label could break a line or drive the terminal."""
    return "".join(
        ascii(letter)[1:-1]
        if unicodedata.category(letter) in ("Cc", "Cf", "Cs", "Zl", "Zp") and letter not in _JOINERS
        else letter
        for letter in text
    )


def width(text: str) -> int:
    """Return the number of terminal columns that `text` fills."""
    return sum(
        1 + (unicodedata.east_asian_width(letter) in "WF")
        for letter in text
        if unicodedata.category(letter) not in ("Mn", "Me", "Cf")
    )


def shown(value: object) -> str:
    """Return a value with six significant digits."""
    if value is None:
        return "-"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return "-" if math.isnan(value) else f"{value + 0.0:.6g}"
    if isinstance(value, (list, tuple)):
        return " ".join(map(shown, value))
    return printable(str(value))


def cells(values: Sequence[object]) -> list[str]:
    """Return a column's cells. Its floats get the same decimals, if six digits allow that."""
    sizes = [abs(x) for x in values if isinstance(x, float) and x and math.isfinite(x)]
    if not sizes or not 1e-4 <= max(sizes) < 1e9:
        return [_cell(shown(value)) for value in values]
    decimals = max(5 - math.floor(math.log10(max(sizes))), 0)
    while decimals and all(round(x, decimals - 1) == x for x in sizes):
        decimals -= 1

    def fixed(x: float) -> str:  # a small number keeps three digits
        enough = abs(x) >= 10 ** (2 - decimals) or round(x, decimals) == x
        return f"{x + 0.0:.{decimals}f}" if enough else f"{x:.3g}"

    return [
        fixed(x) if isinstance(x, float) and math.isfinite(x) else _cell(shown(x)) for x in values
    ]


def _cell(text: str) -> str:
    if width(text) > WIDEST_CELL:  # labels often differ only at their ends
        half = WIDEST_CELL // 2 - 2
        text = f"{_fitting(text, half)}...{_fitting(text[::-1], half)[::-1]}"
    if any(unicodedata.bidirectional(letter) in ("R", "AL") for letter in text):
        return _LEFT_TO_RIGHT + text + _LEFT_TO_RIGHT  # else the neighbouring columns swap places
    return text


def _fitting(text: str, columns: int) -> str:
    text = text[: 4 * columns]
    while width(text) > columns:
        text = text[:-1]
    return text


def aligned(columns: Sequence[Sequence[str]], to_the_right: Sequence[bool]) -> list[str]:
    """Return the lines of a table."""
    padded = []
    for column, right in zip(columns, to_the_right, strict=True):
        widest = max(map(width, column))
        gaps = (" " * (widest - width(cell)) for cell in column)
        padded.append([g + c if right else c + g for c, g in zip(column, gaps, strict=True)])
    return ["  ".join(row).rstrip() for row in zip(*padded, strict=True)]

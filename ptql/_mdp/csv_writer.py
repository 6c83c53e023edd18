"""Write an MDP as a CSV file with one row for each outcome."""

from __future__ import annotations

import csv
import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ptql._mdp import outcome_table, spelling
from ptql._util import files
from ptql._util.types import Label

_HEADER = ("idstatefrom", "idaction", "idstateto", "probability", "reward", "terminated")
_WRITTEN_ROWS = 2**14


def _cells(labels: Sequence[Label]) -> NDArray[Any]:
    cells = [spelling.protected(label) for label in labels]
    if not isinstance(labels, range):
        seen: dict[Label, Label] = {}
        for label, read in zip(labels, spelling.labels(list(map(str, cells))), strict=True):
            if seen.setdefault(read, label) != label:
                raise ValueError(
                    f"a CSV file cannot tell {seen[read]!r} from {label!r}; use save instead"
                )
    return np.array(cells, object)


def write(path: files.FilePath, table: outcome_table.OutcomeTable) -> None:
    """Write one row for each outcome, with every digit that its numbers need."""
    states, actions = _cells(table.state_labels), _cells(table.action_labels)
    width = 6 if table.terminated.any() else 5
    # Without a byte-order mark, spreadsheets misread other scripts.
    plain = all(str(label).isascii() for label in (*states, *actions))
    with files.replacing(path) as raw:
        file = io.TextIOWrapper(raw, "utf-8" if plain else "utf-8-sig", newline="")
        file.write(",".join(_HEADER[:width]) + "\n")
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

"""Read the recording of a run or an ensemble."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ptql._learning.results import Ensemble, Run
from ptql._learning.runs.recording import History
from ptql._util.types import Integers
from ptql.plot import _style

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def recorded(name: str, result: object, most: int) -> list[tuple[Run, History]]:
    """Return the first runs of a result, each with its history."""
    if not isinstance(result, (Run, Ensemble)):
        raise TypeError(f"{name} must be a Run or an Ensemble, got {type(result).__name__}")
    runs = (
        [result] if isinstance(result, Run) else map(result.__getitem__, range(len(result))[:most])
    )
    found = [(run, run.history) for run in runs if run.history]
    if not found:
        raise ValueError(
            f"{name} has no recorded update; learn with record=True, or with a stride of at most "
            "the number of steps"
        )
    return found


def tell_hidden_runs(ax: Axes, result: Run | Ensemble, drawn: int) -> None:
    if isinstance(result, Ensemble) and drawn < len(result):
        _style.remark(ax, f"the first {drawn:,} of {len(result):,} runs")


def thinned(rows: int, most: int) -> Integers:
    """Return at most `most` of the rows, the first and last too, spread evenly on a log scale."""
    if rows <= most:
        return np.arange(rows)
    return np.unique(np.geomspace(1, rows, most).round().astype(np.int64)) - 1

"""What a run keeps on its way: the request, the kernel's buffers, and the user's view of them."""

from __future__ import annotations

import dataclasses
import math
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ptql._util import checks
from ptql._util.results import Coded, Result, Tidy
from ptql._util.storage import Stored
from ptql._util.types import Booleans, Floats, Integers

_AUTOMATIC_ROWS = 1000


@dataclass(frozen=True)
class Record(Stored):
    """What to record. ``record=n`` is short for ``Record(n)``, and ``True`` for ``Record()``.

    Parameters
    ----------
    stride : int, optional
        Record every update whose number is a multiple of this. By default, the least stride that
        keeps 1,000 rows at most and fits in `max_bytes`.
    q : bool
        Whether each row holds the whole Q table.
    window : int
        The number of updates in the moving average of the Bellman error.
    max_bytes : int
        A larger recording is refused before the run starts.
    """

    stride: int | None = None
    _: KW_ONLY
    q: bool = True
    window: int = 1000
    max_bytes: int = 2**30

    def __post_init__(self) -> None:
        for name in ("window", "max_bytes") + (() if self.stride is None else ("stride",)):
            object.__setattr__(self, name, checks.integer(name, getattr(self, name), 1, 2**60))
        object.__setattr__(self, "q", bool(self.q))


def settle(record: object, steps: int, runs: int, pairs: int) -> Record | None:
    """Return the `record` argument with its stride fixed, if the recording fits."""
    if record is None or record is False:
        return None
    if not isinstance(record, Record):
        record = Record(None if record is True else checks.integer("record", record, 1))
    row_bytes = runs * (36 + 8 * pairs * record.q)
    window_bytes = 8 * runs * (record.window + 1)
    most_rows = (record.max_bytes - window_bytes) // row_bytes
    least_stride = math.ceil(steps / max(most_rows, 1))
    stride = record.stride or max(math.ceil(steps / _AUTOMATIC_ROWS), least_stride, 1)
    size = steps // stride * row_bytes + window_bytes
    if size > record.max_bytes:
        remedy = f"a stride of {least_stride:,} or more" if most_rows > 0 else "a shorter window"
        raise checks.TooLargeError(
            f"the recording would need {size:,} bytes, and the limit is {record.max_bytes:,}; "
            f"use {remedy}, Record(q=False), or a larger Record(max_bytes=...)"
        )
    in_lanes = 8 * min(runs, 32) * record.window  # the kernel works on a copy of some windows
    checks.fits(size + in_lanes, "the recording", "use a larger stride or a shorter window")
    return dataclasses.replace(record, stride=stride)


def buffers(record: Record, steps: int, runs: int, shape: tuple[int, int]) -> dict[str, Any]:
    """Return the shape and dtype of each array that the kernel fills."""
    rows = steps // (record.stride or 1)
    return {
        "snapshots": ((runs, rows * record.q, *shape), np.float64),
        "recent": ((runs, record.window + 1), np.float64),
        **dict.fromkeys(("error", "average", "reward"), ((runs, rows), np.float64)),
        **dict.fromkeys(("state", "action", "next_state"), ((runs, rows), np.int32)),
    }


@dataclass(frozen=True, eq=False, repr=False)
class History(Result):
    """One row for each recorded update. In an ensemble, all but `step` have a first axis of runs.

    Attributes
    ----------
    step : ndarray of int
        The number of the update, from 1.
    q : ndarray of shape (rows, S, A), or None
        The table after it.
    bellman_error : ndarray
        Its size, ``|Q_after - Q_before|``. This shrinks with the step size whether or not Q
        converges, so judge convergence by the residual.
    moving_average : ndarray
        The mean Bellman error of the last `Record.window` updates, recorded or not.
    state, action, reward, next_state, terminated : ndarray
        Its transition.
    """

    step: Integers
    q: Floats | None
    bellman_error: Floats
    moving_average: Floats
    state: NDArray[np.int32]
    action: NDArray[np.int32]
    reward: Floats
    next_state: NDArray[np.int32]
    terminated: Booleans

    def __len__(self) -> int:
        return len(self.step)

    def _rows(self) -> dict[str, Any]:
        runs = {"run": range(len(self.state))} if self.state.ndim > 1 else {}
        return {**runs, "step": self.step}

    def _tidy(self) -> Tidy:
        values: dict[str, Any] = {
            "state": Coded(self.state, self._states(0)),
            "action": Coded(self.action, self._actions()),
            "reward": self.reward,
            "next_state": Coded(self.next_state, self._states(0)),
        }
        names = "terminated", "bellman_error", "moving_average"
        return Tidy(self._rows(), values | {name: getattr(self, name) for name in names})

    def _tidy_q(self) -> Tidy:
        if self.q is None:
            raise ValueError("this history holds no Q; record it with Record(q=True)")
        return Tidy(self._rows() | self._pairs(self.q), {"q": self.q}, self.q > -np.inf)

    def __repr__(self) -> str:
        return f"History({len(self):,} rows, {'without' if self.q is None else 'with'} Q)"


def history(record: Record, arrays: dict[str, NDArray[Any]], steps: int, runs: Any) -> History:
    """Return the rows recorded in `steps` updates by the `runs`, an index or a slice."""
    step = np.arange(1, steps // (record.stride or 1) + 1) * (record.stride or 1)

    def rows(name: str) -> NDArray[Any]:
        return arrays[name][runs, : len(step)]

    ended = rows("next_state") < 0
    return History(
        step,
        rows("snapshots") if record.q else None,
        rows("error"),
        rows("average"),
        rows("state"),
        rows("action"),
        rows("reward"),
        np.where(ended, ~rows("next_state"), rows("next_state")),
        ended,
    )

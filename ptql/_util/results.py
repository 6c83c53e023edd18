"""What every result offers: a tidy table with the model's labels, a display, and a file."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ptql._util import checks, frames
from ptql._util.storage import Saved
from ptql._util.types import Label

if TYPE_CHECKING:
    import pandas as pd

_ROWS_SHOWN = 12


class Labelled(Protocol):
    @property
    def state_labels(self) -> Sequence[Label]: ...
    @property
    def action_labels(self) -> Sequence[Label]: ...


@dataclass(frozen=True)
class Tidy:
    """A row for each combination of the `axes`' labels at which `keep` is true.

    `values` and `keep` broadcast to the lengths of the axes. A `Coded` value holds indices.
    """

    axes: dict[str, Any]
    values: dict[str, ArrayLike | Coded]
    keep: ArrayLike = True

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.axes.values()))

    def columns(self, most: int | None = None) -> dict[str, NDArray[Any]]:
        """Return the columns, or their first `most` rows at little cost."""
        shape = self.shape or (1,)
        size = math.prod(shape) if most is None else min(math.prod(shape), 10_000)
        checks.fits(16 * size * (len(shape) + len(self.values)), f"a table of {size:,} rows")
        rows = np.flatnonzero(np.broadcast_to(self.keep, shape).flat[:size])[:most]
        index = np.unravel_index(rows, shape)
        columns = {name: _take(axis, index[i]) for i, (name, axis) in enumerate(self.axes.items())}
        for name, value in self.values.items():
            if isinstance(value, Coded):
                columns[name] = _take(value.labels, np.broadcast_to(value.codes, shape)[index])
            else:
                columns[name] = np.broadcast_to(value, shape)[index]
        return columns


@dataclass(frozen=True)
class Coded:
    """Indices that stand for labels, as a policy's do for actions."""

    codes: ArrayLike
    labels: Sequence[Label]


def _take(labels: Any, index: NDArray[Any]) -> NDArray[Any]:
    if isinstance(labels, range):
        return labels.start + labels.step * index
    return (labels if isinstance(labels, np.ndarray) else frames.array(list(labels)))[index]


class Result(Saved):
    """A frozen dataclass that defines `_tidy`. Its maker calls `_labelled` where it has an MDP."""

    _labels: tuple[Sequence[Label], Sequence[Label]] | None = None

    def _tidy(self) -> Tidy:
        raise NotImplementedError

    def _labelled(self, mdp: Labelled) -> Self:
        vars(self)["_labels"] = mdp.state_labels, mdp.action_labels
        return self

    def _states(self, count: int) -> Sequence[Label]:
        return self._labels[0] if self._labels else range(count)

    def _actions(self, count: int) -> Sequence[Label]:
        return self._labels[1] if self._labels else range(count)

    def _pairs(self, q: NDArray[Any]) -> dict[str, Sequence[Label]]:
        """Return the last two axes of one or several tables."""
        return {"state": self._states(q.shape[-2]), "action": self._actions(q.shape[-1])}

    def to_pandas(self) -> pd.DataFrame:
        """Return a DataFrame in tidy form, with the model's labels for states and actions."""
        try:
            import pandas as pd
        except ImportError:
            raise ImportError("to_pandas needs pandas: pip install pandas") from None
        return pd.DataFrame(self._tidy().columns())

    def _repr_html_(self) -> str:
        from html import escape

        def row(tag: str, cells: Any) -> str:
            texts = (f"{x:.6g}" if isinstance(x, float) else str(x) for x in cells)
            return f"<tr>{''.join(f'<{tag}>{escape(text)}</{tag}>' for text in texts)}</tr>"

        columns = self._tidy().columns(_ROWS_SHOWN + 1)
        rows = [row("td", each) for each in zip(*columns.values(), strict=True)]
        more = "<p>More rows are in <code>.to_pandas()</code>.</p>" * (len(rows) > _ROWS_SHOWN)
        table = row("th", columns) + "".join(rows[:_ROWS_SHOWN])
        return f"<pre>{escape(repr(self))}</pre><table>{table}</table>{more}"

    def _fields(self) -> dict[str, Any]:
        if self._labels is None:
            return super()._fields()
        labels = [len(each) if each == range(len(each)) else list(each) for each in self._labels]
        return super()._fields() | {"_labels": labels}

    @classmethod
    def _from_fields(cls, fields: dict[str, Any]) -> Self:
        fields = {name: _tuples(value) for name, value in fields.items()}
        labels, result = fields.pop("_labels", None), cls(**fields)
        if labels is not None:
            vars(result)["_labels"] = tuple(range(x) if isinstance(x, int) else x for x in labels)
        return result


def _tuples(value: Any) -> Any:
    """A file keeps tuples as lists."""
    return tuple(map(_tuples, value)) if isinstance(value, list) else value

"""What every result offers: tidy tables with the model's labels, a display, and a file."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ptql._util import checks, migrations
from ptql._util.storage import Saved, stored_name
from ptql._util.tidy import Coded, Columns, Entries, Stacked, Tidy
from ptql._util.types import Floats, Label

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["Coded", "Columns", "Labels", "Result", "Stacked", "Tidy"]

Labels: TypeAlias = tuple[Sequence[Label], Sequence[Label]]  # of the states, and of the actions

_ROWS_SHOWN = 12
_LONGEST_CELL = 400


class Labelled(Protocol):
    @property
    def state_labels(self) -> Sequence[Label]: ...
    @property
    def action_labels(self) -> Sequence[Label]: ...


class Result(Saved):
    """A frozen dataclass whose table is `_tidy()`; a method `_tidy_NAME` gives it another.

    Its maker calls `_labelled` where it has an MDP.
    """

    _labels: Labels | None = None
    _shown: ClassVar[str | None] = None  # the table that a notebook displays

    def _tidy(self) -> Tidy | Stacked:
        raise NotImplementedError

    def _labelled(self, source: Labelled | Result) -> Self:
        if isinstance(source, Result):
            vars(self)["_labels"] = source._labels
        else:
            vars(self)["_labels"] = source.state_labels, source.action_labels
        return self

    def _states(self, count: int) -> Sequence[Label]:
        return self._labels[0] if self._labels else range(count)

    def _actions(self, count: int = 0) -> Sequence[Label]:
        return self._labels[1] if self._labels else range(count)

    def _pairs(self, q: NDArray[Any]) -> dict[str, Sequence[Label]]:
        """Return the last two axes of one or several tables."""
        return {"state": self._states(q.shape[-2]), "action": self._actions(q.shape[-1])}

    def _by_pair(self, q: Floats, policy: Any, /, each: str = "run", **others: Entries) -> Tidy:
        """Return a row for each available pair. With no `policy`, the first best is greedy."""
        axes = ({each: range(len(q))} if q.ndim > 2 else {}) | self._pairs(q)

        def greedy(*at: Any) -> Any:
            if policy is not None:
                return policy[at[:-1]] == at[-1]
            # The rows are in order, so only the tables up to the last row's are needed.
            return q[: at[0][-1] + 1].argmax(axis=-1)[at[:-1]] == at[-1]

        available = q[(0,) * (q.ndim - 2)] > -np.inf
        return Tidy(axes, {"q": q, "greedy": greedy, **others}, available)

    def _by_state(self, q: Floats, policy: Any, /, each: str = "run") -> Tidy:
        """Return a row for each state, with the greedy action and its Q."""
        axes = ({each: range(len(q))} if q.ndim > 2 else {}) | self._pairs(q)

        def best(*at: Any) -> Any:
            return q[at].argmax(axis=-1) if policy is None else policy[at]

        action = Coded(best, axes.pop("action"))
        return Tidy(axes, {"action": action, "q": lambda *at: q[*at, best(*at)]})

    def _table_names(self) -> list[str]:
        return [name.removeprefix("_tidy_") for name in dir(self) if name.startswith("_tidy_")]

    def _table(self, name: str | None = None) -> Tidy | Stacked:
        if name is None:
            return self._tidy()
        if not (names := self._table_names()):
            raise ValueError(f"a {type(self).__name__} has one table, so name none; got {name!r}")
        table: Tidy | Stacked = getattr(self, f"_tidy_{checks.choice('table', name, names)}")()
        return table

    def to_columns(self, table: str | None = None) -> Columns:
        """Return the columns of `to_pandas` as a dict of arrays, for which no pandas is needed."""
        return self._table(table).columns()

    def to_pandas(self, table: str | None = None) -> pd.DataFrame:
        """Return a DataFrame in tidy form, with the model's labels for states and actions.

        Parameters
        ----------
        table : str, optional
            The name of another table than the main one, such as "policy".
        """
        try:
            import pandas as pd
        except ImportError:
            raise ImportError(
                "to_pandas needs pandas: pip install 'ptql[pandas]', or call to_columns"
            ) from None
        return pd.DataFrame(self.to_columns(table), copy=False)

    def _repr_html_(self) -> str:
        from html import escape

        def row(tag: str, cells: Any) -> str:
            return f"<tr>{''.join(f'<{tag}>{escape(_text(x))}</{tag}>' for x in cells)}</tr>"

        columns = self._table(self._shown).columns(_ROWS_SHOWN + 1)
        rows = [row("td", each) for each in zip(*columns.values(), strict=True)]
        if len(rows) > _ROWS_SHOWN:
            rows[-1] = row("td", "…" * len(columns))
        calls = ", ".join(f".to_pandas({name})" for name in ["", *map(repr, self._table_names())])
        # Without these classes, a notebook sets whatever lies between two $ as mathematics.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><pre>{escape(repr(self))}</pre>'
            f"<table><thead>{row('th', columns)}</thead><tbody>{''.join(rows)}</tbody></table>"
            f"<small><code>{escape(calls)}</code></small></div>"
        )

    def _fields(self) -> dict[str, Any]:
        labels = vars(self).get("_labels")
        return super()._fields() | ({} if labels is None else {"_labels": labels})

    @classmethod
    def _from_fields(cls, fields: dict[str, Any]) -> Self:
        result = cls(**{name: value for name, value in fields.items() if name != "_labels"})
        if "_labels" in fields:
            states, actions = fields["_labels"]
            vars(result)["_labels"] = states, actions
        return result

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(migrations.completed(stored_name(type(self)), state))

    def _check_loaded(self) -> None:
        """Fields of the wrong kind or shape would make no table, or no summary."""
        self._tidy().columns(1)
        repr(self)


def _text(value: object) -> str:
    text = f"{value:.6g}" if isinstance(value, (float, np.floating)) else str(value)
    return text if len(text) <= _LONGEST_CELL else f"{text[:_LONGEST_CELL]}…"

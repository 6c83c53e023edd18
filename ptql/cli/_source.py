"""The MODEL argument: a file, a Gymnasium id or a built-in name."""

from __future__ import annotations

import ast
import inspect
import os
import re
from argparse import Namespace
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

import ptql
from ptql import MDP, Ensemble, Run
from ptql._util.types import Booleans, Integers, Label
from ptql.cli._output import Output
from ptql.cli._parser import BUILT_IN
from ptql.planning._stopping import negligible

if TYPE_CHECKING:
    from ptql.planning import Solution

_FILE_DISCOUNT, _GYMNASIUM_DISCOUNT = 0.95, 0.99
_ENDED = "(ended)"  # in place of an action
_CSV_OPTIONS = ("columns", "terminal", "terminal_rewards", "case_sensitive", "encoding", "decimal")
_BUILT_IN_DEFAULTS: dict[str, dict[str, Any]] = {
    "gridworld": {"rows": 5, "columns": 5},
    "random": {"states": 10, "actions": 3, "seed": 0},
}


@dataclass(frozen=True)
class Source:
    """An MDP, and what else its source tells."""

    mdp: MDP
    arguments: dict[str, Any] = field(default_factory=dict)
    saved: Run | Ensemble | None = None
    grid: tuple[int, int] | None = None
    headings: str = ""  # on a grid, an arrow for each action

    @property
    def tol(self) -> float:
        return negligible(self.mdp)

    @cached_property
    def optimum(self) -> Solution:
        return ptql.planning.solve(self.mdp, tol=self.tol)

    def draw_grid(self, result: Run | Solution, ax: Any) -> None:
        assert self.grid is not None  # `load` has refused the picture otherwise
        ptql.plot.grid(result, self.grid, mdp=self.mdp, ax=ax)

    def actions(self, indices: ArrayLike, states: Integers | slice = slice(None)) -> NDArray[Any]:
        """Return the labels of actions taken in `states`; by default the last axis has them all."""
        labels = np.fromiter(self.mdp.action_labels, object)[np.asarray(indices)]
        return np.where(self._ended[states], _ENDED, labels)

    @cached_property
    def _ended(self) -> Booleans:
        return self.mdp._table.terminal_states()


def rounded(number: float, digits: int) -> float:
    """Return a default with few digits, so that it can be read and typed again."""
    return float(f"{number:.{digits}g}")


def refuse(options: Namespace, names: Iterable[str], reason: str) -> None:
    """Raise if one of these options was given, rather than ignore it."""
    for name in names:
        if getattr(options, name, None) is not None:
            raise ValueError(f"--{name.replace('_', '-')} {reason}")


def load(options: Namespace, output: Output) -> Source:
    """Read the model that the options name, and describe it in the output."""
    source = _read(options)
    mdp = source.mdp
    if options.discount is not None or options.initial is not None:
        mdp = mdp.replace(discount=options.discount, initial=options.initial)
    grid = getattr(options, "grid", None) or source.grid
    if grid and grid[0] * grid[1] != mdp.states:
        raise ValueError(f"--grid must have {mdp.states:,} cells, got {grid[0]} x {grid[1]}")
    if options.plot is not None and options.picture == "grid" and not grid:
        raise ValueError("the grid picture needs the layout of the states: --grid ROWS COLUMNS")
    output.settings(
        "model",
        source=options.model,
        **source.arguments | {"states": mdp.states, "actions": mdp.actions},
        discount=mdp.discount,
        initial=_start(mdp),
    )
    output.details |= {"state_labels": mdp.state_labels, "action_labels": mdp.action_labels}
    return replace(source, mdp=mdp, grid=grid and (grid[0], grid[1]))


def _read(options: Namespace) -> Source:
    name = options.model
    if os.path.exists(name) and not os.path.isdir(name):
        refuse(options, ["set"], "is for built-in and Gymnasium models, not for files")
        if not name.lower().endswith(".npz"):
            return _table(name, options)
        refuse(options, _CSV_OPTIONS, "is for CSV files only")
        return _archive(name)
    if name.replace("-", "_") in BUILT_IN:
        read: Callable[[str, dict[str, Any]], Source] = _built_in
    elif re.search(r"-v\d+$", name):
        read = partial(_gymnasium, initial=options.initial)
    else:
        raise ValueError(
            f"{name!r} is not a file, a Gymnasium id such as FrozenLake-v1, or a built-in model "
            f"({', '.join(BUILT_IN)})"
        )
    refuse(options, _CSV_OPTIONS, "is for CSV files only")
    return read(name, dict(map(_argument, options.set or ())))


def _table(path: str, options: Namespace) -> Source:
    given = {key: value for key in _CSV_OPTIONS if (value := getattr(options, key)) is not None}
    arguments = dict(given)
    if "columns" in given:
        arguments["columns"] = dict(text.partition("=")[::2] for text in given["columns"])
    if "terminal_rewards" in given:
        arguments["terminal_rewards"] = given["terminal_rewards"] == "true"
    if "terminal" in given and None in given["terminal"]:  # the flag alone
        arguments["terminal"] = given["terminal"] = True
    return Source(MDP.from_table(path, _FILE_DISCOUNT, **arguments), given)


def _argument(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    name = name.replace("-", "_")
    if not equals or not name.isidentifier():
        raise ValueError(f"--set must be NAME=VALUE, such as states=20; got {text!r}")
    if name in ("discount", "initial", "source"):
        raise ValueError(f"--set cannot change {name}; see --discount and --initial")
    try:  # as text, "false" would count as true
        return name, ast.literal_eval({"true": "True", "false": "False"}.get(value.lower(), value))
    except (ValueError, SyntaxError):
        return name, value


def _archive(path: str) -> Source:
    from ptql.cli import _npz

    found = _npz.read(path, _FILE_DISCOUNT)
    return Source(found) if isinstance(found, MDP) else Source(found.model.mdp, saved=found)


def _built_in(name: str, arguments: dict[str, Any]) -> Source:
    build = getattr(ptql.mdps, name.replace("-", "_"))
    known = [key for key in inspect.signature(build).parameters if key != "discount"]
    for key in arguments:
        if key not in known:
            raise ValueError(f"--set for {name} takes {', '.join(known) or 'nothing'}; got {key}")
    arguments = _BUILT_IN_DEFAULTS.get(name, {}) | arguments
    mdp = build(**arguments)
    if name != "gridworld":
        return Source(mdp, arguments)
    grid = int(arguments["rows"]), int(arguments["columns"])
    return Source(mdp, arguments, grid=grid, headings="^>v<")


def _gymnasium(name: str, arguments: dict[str, Any], initial: str | None) -> Source:
    import gymnasium

    try:
        env = gymnasium.make(name, **arguments)
    except Exception as error:  # an environment's constructor may raise anything
        cause = str(error).partition(" was raised from")[0]
        raise ValueError(f"Gymnasium cannot make {name}: {type(error).__name__}: {cause}") from None
    with env:
        source = Source(MDP.from_gymnasium(env, _GYMNASIUM_DISCOUNT, initial=initial), arguments)
    base: Any = env.unwrapped
    if type(base).__name__ == "FrozenLakeEnv":
        return replace(source, grid=base.desc.shape, headings="<v>^")
    if type(base).__name__ == "CliffWalkingEnv":
        return replace(source, grid=base.shape, headings="^>v<")
    return source


def _start(mdp: MDP) -> Label:
    starts = np.flatnonzero(mdp.initial)
    if len(starts) == 1:
        return mdp.state_labels[int(starts[0])]
    even = np.ptp(mdp.initial[starts]) < 1e-12
    return f"{'uniform' if even else 'spread'} over {len(starts):,} states"

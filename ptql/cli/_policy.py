"""Show a policy, and what it costs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ptql import planning
from ptql._mdp.grid_cells import landmarks
from ptql._util.types import Floats, Integers
from ptql.cli import _text
from ptql.cli._output import Output
from ptql.cli._source import Source

_WIDEST_MAPS = 40  # cells


def true_values(source: Source, policies: Sequence[Integers] | Integers, output: Output) -> Floats:
    """Return each policy's value in each state; NaN if it has none, as can happen at discount 1."""
    values = np.full((len(policies), source.mdp.states), np.nan)
    first_with: dict[bytes, int] = {}
    for place, policy in enumerate(policies):
        if (twin := first_with.setdefault(policy.tobytes(), place)) < place:
            values[place] = values[twin]
            continue
        try:
            values[place] = planning.evaluate(source.mdp, policy, tol=source.tol).values
        except ValueError as error:
            output.notes.append(f"a policy has no true value: {error}")
    return values


def best_values(source: Source, output: Output) -> Floats:
    """Return the optimal value of each state; NaN if there is no optimum."""
    try:
        return source.optimum.values
    except ValueError as error:
        output.notes.append(f"there is no optimum to compare with: {error}")
        return np.full(source.mdp.states, np.nan)


def regrets(source: Source, best: Floats, values: Floats) -> Floats:
    """Return the difference, with 0 where it is within the error of planning."""
    return np.where(best - values <= 2 * source.tol, 0, best - values)


def felt(source: Source, q: Floats) -> Any:
    """Return what the agent believes the start is worth, for one table or for several."""
    return q.max(axis=-1) @ source.mdp.initial


def draw_maps(source: Source, policies: Mapping[str, Integers], output: Output) -> bool:
    """Add the policies side by side as arrows, if the states form a small grid."""
    if not (source.grid and source.headings) or len(policies) * source.grid[1] > _WIDEST_MAPS:
        return False
    if source.grid[0] > _WIDEST_MAPS:
        return False
    marks = landmarks(source.mdp)
    signs = {"G": "is the goal", ".": "ends the episode", "#": "is never entered"}
    maps = []
    for policy in policies.values():
        cells = np.select(list(marks), list(signs), np.array(list(source.headings))[policy])
        maps.append([" ".join(row) for row in cells.reshape(source.grid)])
    key = ", ".join(
        " ".join(sign) for sign, at in zip(signs.items(), marks, strict=True) if at.any()
    )
    title = f"{'Policies' if len(maps) > 1 else 'Policy'} on the grid" + f" ({key})" * bool(key)
    if len(maps) == 1:
        output.passage("map", [title, *maps[0]], maps[0])
        return True
    columns = [
        [f"{name}  ", *(f"{row}  " for row in rows)]
        for name, rows in zip(policies, maps, strict=True)
    ]
    output.passage("maps", [title, *_text.aligned(columns, [False] * len(maps))], maps)
    return True

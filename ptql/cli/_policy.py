"""Show a policy, and what it costs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ptql import planning
from ptql._util.types import Floats, Integers
from ptql.cli._report import Report
from ptql.cli._source import Source

_LARGEST_MAP = 40


def true_values(source: Source, policies: Sequence[Integers] | Integers, report: Report) -> Floats:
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
            report.notes.append(f"a policy has no true value: {error}")
    return values


def best_values(source: Source, report: Report) -> Floats:
    """Return the optimal value of each state; NaN if there is no optimum."""
    try:
        return source.optimum.values
    except ValueError as error:
        report.notes.append(f"there is no optimum to compare with: {error}")
        return np.full(source.mdp.states, np.nan)


def regrets(source: Source, best: Floats, values: Floats) -> Floats:
    """Return the difference, with 0 where it is within the error of planning."""
    return np.where(best - values <= 2 * source.tol, 0, best - values)


def felt(source: Source, q: Floats) -> Any:
    """Return what the agent believes the start is worth, for one table or for several."""
    return q.max(axis=-1) @ source.mdp.initial


def draw_map(source: Source, policy: Integers, report: Report) -> None:
    """Add the policy as arrows, if the states form a small grid."""
    if not (source.grid and source.headings) or max(source.grid) > _LARGEST_MAP:
        return
    mdp = source.mdp
    ended = np.logical_and.reduceat(mdp.terminated, mdp.offsets[: -1 : mdp.actions])
    arrows = np.where(ended, ".", np.array(list(source.headings))[policy]).reshape(source.grid)
    rows = [" ".join(row) for row in arrows]
    report.passage("map", ["Policy on the grid (. ends the episode)", *rows], rows)

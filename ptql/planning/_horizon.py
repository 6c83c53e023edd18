"""Finite horizons, by backward induction."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from ptql import _checks
from ptql._mdp import MDP
from ptql._types import Integers
from ptql.planning._problem import ROW_SUM_EXCESS, Backup, Problem


def checked(horizon: int, method: str, max_iterations: int | None) -> int:
    if method != "auto" or max_iterations is not None:
        raise ValueError(
            "a horizon is always solved by backward induction, so method and max_iterations must "
            f"be left out; got method={method!r}, max_iterations={max_iterations!r}"
        )
    return _checks.integer("horizon", horizon, 1)


def induct(
    mdp: MDP, stages: Iterable[Problem], policies: Integers | None = None
) -> tuple[Backup, float]:
    """Back up through `stages`, the last step first, and fill `policies` from its last row."""
    values, bound = np.zeros(mdp.states), 0.0
    for step, problem in enumerate(stages, 1):
        result = problem.backup(values)
        values = result.values
        bound = mdp.discount * (1 + ROW_SUM_EXCESS) * bound + problem.sweep_error(result.change)
        if policies is not None:
            policies[-step] = result.policy
    return result, bound

"""Finite horizons, by backward induction."""

from __future__ import annotations

from collections.abc import Callable, Iterable

import numpy as np

from ptql._mdp.mdp import MDP
from ptql._util import checks
from ptql._util.types import Floats, Integers
from ptql.planning._problem import ROW_SUM_EXCESS, Backup, Problem
from ptql.planning._stopping import ROUNDOFF

MOST_STEPS = 10**8


def checked(horizon: int, method: str, max_iterations: int | None) -> int:
    if method != "auto" or max_iterations is not None:
        raise ValueError(
            "a horizon is always solved by backward induction, so method and max_iterations must "
            f"be left out; got method={method!r}, max_iterations={max_iterations!r}"
        )
    return checks.integer("horizon", horizon, 1, MOST_STEPS)


def induct(
    mdp: MDP,
    stages: Callable[[], Iterable[Problem]],
    tol: float,
    policies: Integers | None = None,
    after: tuple[Floats, float] | None = None,
) -> tuple[Backup, float]:
    """Back up through the `stages`, the last step first, and fill `policies` from its last row.

    `after` holds the values that follow the last step, 0 by default, and their error bound.
    If the roundings of all steps could add up to more than `tol`, a second pass carries them along.
    """
    growth = mdp.discount * (1 + ROW_SUM_EXCESS)
    for precise in (False, True):
        (values, bound), lost = after or (np.zeros(mdp.states), 0.0), np.zeros(mdp.states)
        for step, problem in enumerate(stages(), 1):
            result = problem.backup(values)
            error = problem.sweep_error(result.change)
            if precise:
                rest = problem.beyond(values, result, error + ROUNDOFF * np.abs(values).max())
                correction = rest.backup(lost)
                result, lost = problem.corrected(result, correction)
                error = rest.sweep_error(correction.change)
            values, bound = result.values, growth * bound + error
            if policies is not None:
                policies[-step] = result.policy
        if bound <= tol:
            break
    return result, bound + float(np.abs(lost).max()) * (1 + 4 * ROUNDOFF) if precise else bound

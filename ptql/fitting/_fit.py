"""Fit a model to people's choices."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ptql._learning.runs.parallel import Workers
from ptql._util import checks, seeds
from ptql._util.types import Floats, Seed
from ptql.fitting import _checks, _posterior
from ptql.fitting._choices import Choices
from ptql.fitting._models import ChoiceModel, check_pair, in_lanes
from ptql.fitting._prior import Prior, as_table
from ptql.fitting._results import Fit

if TYPE_CHECKING:
    from concurrent.futures import Executor

METHODS = ("hierarchical", "ml", "map")


def fit(
    family: ChoiceModel,
    choices: Choices,
    *,
    method: str = "hierarchical",
    prior: Prior | Mapping[str, Prior] | None = None,
    effective_draws: int = 400,
    starts: int | None = None,
    seed: Seed = None,
    workers: int | None = None,
    executor: Executor | None = None,
    progress: bool | None = None,
) -> Fit:
    """Estimate each subject's parameters, and those of the groups.

    Parameters
    ----------
    family : Family or Custom
    choices : Choices
    method : {"hierarchical", "ml", "map"}
        By default the subjects of a group share a law, which is estimated with them by Markov
        chains. The other two maximise each subject's likelihood or posterior alone.
    prior : Prior or dict of Prior by parameter, optional
    effective_draws : int
        Sampling goes on until each group parameter has this many, and each subject a quarter.
    starts : int, optional
        Of the search for each subject's maximum: 24, and 24 more for each parameter beyond four.
    seed, workers, executor, progress : optional
        As in `learn_many`. The result depends on the seed alone. An executor does the searches; the
        chains run here.

    Returns
    -------
    Fit

    Warns
    -----
    FitWarning
        If the fit has not converged, or the data do not identify a parameter.
    """
    check_pair(family, choices)
    recipe = Recipe.of(family, method, prior, effective_draws, starts, seed)
    result = recipe.fit(choices, Workers.of(workers, executor), progress)
    for fault in result._faults:
        warnings.warn(f"{family.name}: {fault}", _checks.FitWarning, stacklevel=2)
    return result


@dataclass(frozen=True)
class Recipe:
    """All that decides a fit, apart from the data."""

    family: ChoiceModel
    method: str
    prior: Floats
    effective: int
    starts: int
    seed: int

    @classmethod
    def of(
        cls,
        family: ChoiceModel,
        method: str,
        prior: object = None,
        effective: int = 400,
        starts: int | None = None,
        seed: Seed = None,
    ) -> Recipe:
        if not family.ranges:
            raise ValueError(f"{family.name} has no Free number to fit; see log_likelihood")
        if checks.choice("method", method, METHODS) == "ml" and prior is not None:
            raise ValueError("method='ml' takes no prior; use 'map'")
        usual = 24 * max(1, len(family.ranges) - 3)
        return cls(
            family,
            method,
            as_table(prior, list(family.ranges)),
            checks.integer("effective_draws", effective, 50, 100_000),
            checks.integer("starts", usual if starts is None else starts, 1, 10_000),
            seeds.resolve(seed),
        )

    def fit(
        self, choices: Choices, workers: Workers | None = None, progress: bool | None = False
    ) -> Fit:
        family, names, sampled = self.family, list(self.family.ranges), None
        if not choices.scored.any():
            raise ValueError("every choice is forced, so there is nothing to fit")
        settings = self.seed, workers or Workers(1, None), progress
        if self.method == "hierarchical":
            sampled = _posterior.sample(
                family, choices, self.prior, choices.group, self.effective, *settings
            )
            means = [sampled.parameter(family._bounds, k).mean(axis=1) for k in range(len(names))]
            points = np.column_stack(means)
            faults = _checks.unsettled(sampled, choices, True, self.effective)
            left_open = _checks.open_in_hierarchy(sampled, self.prior, names)
            notes = _checks.alike(sampled, names)
        else:
            prior = self.prior if self.method == "map" else None
            peaks = _posterior.peaks(family, choices, prior, self.starts, *settings)
            points, late = peaks.point, ~peaks.converged
            faults = [f"not converged for {_checks.some(choices.subjects, late)}"] * bool(
                late.any()
            )
            left_open, notes = _checks.open_at_peaks(family, choices, points)
        converged = not faults
        faults += [f"the data do not identify {name}: {why}" for name, why in left_open.items()]
        values = family._bind(choices).values(np.arange(len(points)), in_lanes(points))[:, 0].copy()
        if (guessing := values < choices.chance_log_likelihood + 1).any():
            notes.append(
                f"{_checks.some(choices.subjects, guessing)} are fitted no better than chance"
            )
        parameters = {name: points[:, k].copy() for k, name in enumerate(names)}
        return Fit(
            family, choices, self.method, parameters, values, converged, tuple(left_open),
            (*faults, *notes), self.seed, tuple(faults), self.prior, self.effective, sampled,
        )  # fmt: skip

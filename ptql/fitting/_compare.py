"""Which of several models describes the same choices best."""

from __future__ import annotations

import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from ptql._learning.runs.parallel import Workers
from ptql._util import checks, seeds
from ptql._util.results import Result, Tidy
from ptql._util.types import Floats, Label, Seed
from ptql.fitting import _evidence, _sharing
from ptql.fitting._checks import FitWarning
from ptql.fitting._choices import Choices
from ptql.fitting._fit import Recipe
from ptql.fitting._models import ChoiceModel, check_model, check_pair
from ptql.fitting._posterior import table
from ptql.fitting._results import Fit

if TYPE_CHECKING:
    from concurrent.futures import Executor

Candidates: TypeAlias = Mapping[str, ChoiceModel | Fit] | Sequence[ChoiceModel | Fit]


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Result):
    """Scores of several models, each a dict by the model's name. The best comes first.

    The order is by `held_out`, or without that by `log_evidence`.

    Attributes
    ----------
    log_likelihood, aic, bic : dict
        From each subject's maximum likelihood, summed. A lower AIC or BIC is better.
    log_evidence : dict
        The log chance of all the choices, with every parameter integrated over its prior.
    held_out : dict
        The log chance of each subject's last choices, given a fit to the earlier ones.
    error : dict
        The standard error, over subjects, of the gap to the best model.
    frequency, exceedance : dict
        If people differ in their model: its share of them, and the chance that it has the most.
    by_subject : dict of ndarray
        The first five scores, of shape (models, subjects).
    notes : tuple of str
    """

    models: tuple[str, ...]
    subjects: tuple[Label, ...]
    parameters: dict[str, int]
    log_likelihood: dict[str, float]
    aic: dict[str, float]
    bic: dict[str, float]
    log_evidence: dict[str, float]
    held_out: dict[str, float]
    error: dict[str, float]
    frequency: dict[str, float]
    exceedance: dict[str, float]
    by_subject: dict[str, Floats]
    notes: tuple[str, ...]

    @property
    def best(self) -> str:
        """The name of the first model."""
        return self.models[0]

    def _tidy(self) -> Tidy:
        names = ("parameters", *self.by_subject, "error", "frequency", "exceedance")
        return Tidy({"model": self.models}, {x: list(getattr(self, x).values()) for x in names})

    def __repr__(self) -> str:
        formats = {"model": "", "parameters": "d", "frequency": ".2f", "exceedance": ".3f"}
        columns = self._tidy().columns()
        cells = [[format(x, formats.get(name, ",.1f")) for x in columns[name]] for name in columns]
        rows = table(list(columns), zip(*cells, strict=True))
        return "\n".join([rows, *(f"Note: {note}" for note in self.notes)])


def by_name(models: Candidates) -> dict[str, ChoiceModel | Fit]:
    """Return the candidates under distinct names."""
    if not isinstance(models, (Mapping, list, tuple)) or not models:
        raise TypeError(f"models must be a list or a dict of families or fits, got {models!r}")
    for model in models.values() if isinstance(models, Mapping) else models:
        check_model(family_of(model))
    if isinstance(models, Mapping):
        return {str(name): model for name, model in models.items()}
    names = [family_of(model).name for model in models]
    return {
        name if names.count(name) == 1 else f"{name} {names[: i + 1].count(name)}": model
        for i, (name, model) in enumerate(zip(names, models, strict=True))
    }


def family_of(model: ChoiceModel | Fit) -> ChoiceModel:
    return model.family if isinstance(model, Fit) else model


def recipe_of(model: ChoiceModel | Fit, method: str, seed: Seed) -> Recipe:
    """Return how a fit was made, or the defaults for a family."""
    if not isinstance(model, Fit):
        return Recipe.of(model, method, seed=seed)
    usual = Recipe.of(model.family, model.method, seed=seed)
    return replace(usual, prior=model._prior, effective=model._effective)


def criteria(family: ChoiceModel, choices: Choices, seed: int) -> dict[str, Floats]:
    """Return each subject's greatest log-likelihood, AIC and BIC."""
    best, size = Recipe.of(family, "ml", seed=seed).fit(choices).log_likelihood, len(family.ranges)
    bic = size * np.log(np.maximum(choices.counts, 1)) - 2 * best
    return {"log_likelihood": best, "aic": 2 * size - 2 * best, "bic": bic}


def compare(
    models: Candidates,
    choices: Choices | None = None,
    *,
    held_out: float = 0.25,
    method: str = "hierarchical",
    seed: Seed = None,
    workers: int | None = None,
    executor: Executor | None = None,
    progress: bool | None = None,
) -> Comparison:
    """Score several models on the same choices.

    Parameters
    ----------
    models : list or dict of Family, Custom or Fit
    choices : Choices, optional
        By default those of the fits.
    held_out : float
        The share of each subject's choices, at the end, that a second fit predicts. With 0 there is
        no second fit.
    method : {"hierarchical", "ml", "map"}
        For the models that are not yet fitted. Under "ml" and "map", the evidence is under each
        subject's own prior, and the prediction is from the point estimate.
    seed, workers, executor, progress : optional
        As in `fit`. Each whole fit goes to one worker.
    """
    named, seed = by_name(models), seeds.resolve(seed)
    fitted = {name: model.choices for name, model in named.items() if isinstance(model, Fit)}
    data: Any = next(iter(fitted.values()), None) if choices is None else choices
    for name, model in named.items():
        check_pair(family_of(model), data)
        if name in fitted and not fitted[name]._same_as(data):
            raise ValueError(
                f"{name} was fitted to other choices, so its scores cannot be compared"
            )
    recipes = [recipe_of(model, method, seed) for model in named.values()]
    calls = [partial(_whole, *each, data) for each in zip(recipes, named.values(), strict=True)]
    if checks.real("held_out", held_out, 0, 1, open_high=True):
        late = data._position >= (1 - held_out) * np.bincount(data.subject)[data.subject]
        calls += [partial(_predicted, recipe, data, late) for recipe in recipes]
    outcomes = _sharing.call_all(calls, Workers.of(workers, executor), progress)

    scores: dict[str, list[Floats]] = {}
    notes = []
    for name, (own, _, faults) in zip([*named, *named], outcomes, strict=False):
        notes += [f"{name}: {fault}" for fault in faults]
        for score, values in own.items():
            scores.setdefault(score, []).append(values)
    for note in dict.fromkeys(notes):
        warnings.warn(note, FitWarning, stacklevel=2)
    totals = {score: np.sum(values, axis=1) for score, values in scores.items()}
    totals["log_evidence"] += [cost for _, cost, _ in outcomes[: len(named)]]
    ranked = np.array(scores[decisive := "held_out" if held_out else "log_evidence"])
    order, count = np.argsort(-totals[decisive], kind="stable"), len(data.subjects)
    with np.errstate(invalid="ignore"):  # a model may rule out a held-out choice
        gaps = ranked - ranked[order[0]]
        totals["error"] = math.sqrt(count) * gaps.std(axis=1, ddof=int(count > 1))
    totals["parameters"] = np.array([len(recipe.family.ranges) for recipe in recipes])
    totals["frequency"], totals["exceedance"] = _evidence.frequencies(
        np.array(scores["log_evidence"]), np.random.default_rng(seed)
    )
    names = tuple(list(named)[i] for i in order)
    columns: dict[str, Any] = {"held_out": {}} | {
        score: dict(zip(names, total[order].tolist(), strict=True))
        for score, total in totals.items()
    }
    by_subject = {score: np.array(values)[order] for score, values in scores.items()}
    notes = list(dict.fromkeys(notes))
    return Comparison(names, data.subjects, by_subject=by_subject, notes=tuple(notes), **columns)


def _whole(recipe: Recipe, model: ChoiceModel | Fit, choices: Choices) -> Any:
    fit = model if isinstance(model, Fit) else recipe.fit(choices)
    evidence, cost = _evidence.log_evidence(fit, np.random.default_rng(recipe.seed))
    return (
        criteria(recipe.family, choices, recipe.seed) | {"log_evidence": evidence},
        cost,
        fit._faults,
    )


def _predicted(recipe: Recipe, choices: Choices, late: Any) -> Any:
    fit = recipe.fit(choices._scoring(~late))
    faults = [
        f"without the held-out choices, {fault}" for fault in fit._faults if not fit.converged
    ]
    return {"held_out": _evidence.log_predictive(fit, choices._scoring(late))}, 0.0, faults

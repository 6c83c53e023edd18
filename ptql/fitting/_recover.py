"""Whether a design can recover parameters, and tell models apart."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, overload

import numpy as np
from numpy.typing import ArrayLike

from ptql._learning.runs.parallel import Workers
from ptql._util import checks, seeds
from ptql._util.results import Result, Tidy
from ptql._util.types import Floats, Seed
from ptql.fitting import _sharing
from ptql.fitting._choices import Choices
from ptql.fitting._compare import Candidates, by_name, criteria, family_of, recipe_of
from ptql.fitting._models import ChoiceModel, check_model
from ptql.fitting._posterior import table
from ptql.fitting._prior import share, within
from ptql.fitting._results import Fit
from ptql.fitting._simulate import length_of, play
from ptql.fitting._tasks import as_stage, subjects_in

if TYPE_CHECKING:
    from concurrent.futures import Executor


@dataclass(frozen=True, eq=False, repr=False)
class Recovery(Result):
    """The `truth` of simulated subjects beside their `fit`. Each measure is a dict by parameter."""

    truth: dict[str, Floats]
    fit: Fit

    def _errors(self) -> dict[str, Floats]:
        return {name: self.fit.parameters[name] - x for name, x in self.truth.items()}

    @property
    def correlation(self) -> dict[str, float]:
        """Of the estimates with the truth; NaN where either is constant."""
        pairs = {name: (x, self.fit.parameters[name]) for name, x in self.truth.items()}
        return {
            name: float(np.corrcoef(pair).flat[1]) if np.ptp(pair, axis=1).all() else np.nan
            for name, pair in pairs.items()
        }

    @property
    def bias(self) -> dict[str, float]:
        """The mean of the estimates less the truth."""
        return {name: float(errors.mean()) for name, errors in self._errors().items()}

    @property
    def error(self) -> dict[str, float]:
        """The root of the mean squared error."""
        return {name: float(np.sqrt(np.mean(x**2))) for name, x in self._errors().items()}

    @property
    def coverage(self) -> dict[str, float]:
        """The share of the 95% intervals that hold the truth."""
        ends = self.fit.interval
        return {
            name: float(np.mean((ends[name][:, 0] <= x) & (x <= ends[name][:, 1])))
            for name, x in self.truth.items()
        }

    def _tidy(self) -> Tidy:
        base = self.fit._tidy()
        return Tidy(base.axes, {"truth": np.column_stack(list(self.truth.values()))} | base.values)

    def __repr__(self) -> str:
        names = ("correlation", "bias", "error", "coverage")
        columns = [[f"{x:.3g}" for x in getattr(self, name).values()] for name in names]
        return f"{self.fit}\n" + table(["", *names], zip(self.truth, *columns, strict=True))


@dataclass(frozen=True, eq=False, repr=False)
class ModelRecovery(Result):
    """`confusion[i, j]` is the share of the subjects of `models[i]` whom `models[j]` fits best."""

    models: tuple[str, ...]
    confusion: Floats
    criterion: str

    def _tidy(self) -> Tidy:
        return Tidy({"simulated": self.models, "best": self.models}, {"share": self.confusion})

    def __repr__(self) -> str:
        rows = zip(self.models, *([f"{x:.2f}" for x in c] for c in self.confusion.T), strict=True)
        return table([f"simulated \\ best by {self.criterion.upper()}", *self.models], rows)


@overload
def recover(models: ChoiceModel | Fit, task: Any, **options: Any) -> Recovery: ...
@overload
def recover(models: Candidates, task: Any, **options: Any) -> ModelRecovery: ...
def recover(  # type: ignore[misc]
    models: ChoiceModel | Fit | Candidates,
    task: Any,
    *,
    trials: int | None = None,
    subjects: int | None = None,
    blocks: int = 1,
    parameters: Mapping[str, ArrayLike] | None = None,
    method: str = "hierarchical",
    criterion: str = "bic",
    seed: Seed = None,
    workers: int | None = None,
    executor: Executor | None = None,
    progress: bool | None = None,
) -> Recovery | ModelRecovery:
    """Simulate subjects, and fit them again: with the same model, or with each of several.

    A fit supplies the truth from its posterior. Otherwise, a parameter that `parameters` leaves out
    is low + (high - low) Φ(x), with x ~ N(-0.5, 0.6²).

    Parameters
    ----------
    models : Family, Custom or Fit; or a list or dict of them
    task, trials, blocks
        As in `simulate`.
    subjects : int, optional
        By default as many as `parameters`, the task or the fit have, or else 50.
    parameters : dict, optional
        True values by name, for each model that has the name.
    method : {"hierarchical", "ml", "map"}
        For one family. A fit keeps its own method and prior.
    criterion : {"bic", "aic"}
        Which picks among several models.
    seed, workers, executor, progress : optional
        As in `fit`.
    """
    single = not isinstance(models, (Mapping, list, tuple))
    if single:
        check_model(family_of(models))  # type: ignore[arg-type]
    named, given = by_name([models] if single else models), dict(parameters or {})  # type: ignore[list-item, arg-type]
    for name in given:
        known = {each for model in named.values() for each in family_of(model).ranges}
        checks.choice("a name in parameters", name, sorted(known))
    checks.choice("criterion", criterion, ("bic", "aic"))
    sizes = subjects_in(task, given)
    sizes += [len(model.subjects) for model in named.values() if isinstance(model, Fit)]
    count = checks.integer("subjects", [*sizes, 50][0] if subjects is None else subjects, 1)
    stage, blocks = as_stage(task, count), checks.integer("blocks", blocks, 1)
    rng = np.random.default_rng(seed := seeds.resolve(seed))
    team, simulated = Workers.of(workers, executor), list[Choices]()
    for model in named.values():
        truth = _truth(model, given, count, rng)
        simulated.append(
            play(family_of(model), stage, truth, length_of(stage, trials), blocks, rng)
        )
    if single:
        fit = recipe_of(model, method, rng).fit(simulated[0], team, progress)
        return Recovery(dict(zip(fit.parameters, truth.T.copy(), strict=True)), fit)
    families = list(map(family_of, named.values()))
    calls = [partial(criteria, family, data, seed) for data in simulated for family in families]
    scores = [outcome[criterion] for outcome in _sharing.call_all(calls, team, progress)]
    best = np.reshape(scores, (len(named), len(named), count)).argmin(axis=1)
    confusion = np.array([np.bincount(row, minlength=len(named)) / count for row in best])
    return ModelRecovery(tuple(named), confusion, criterion)


def _truth(
    model: ChoiceModel | Fit, given: dict[str, Any], count: int, rng: np.random.Generator
) -> Floats:
    family = family_of(model)
    if isinstance(model, Fit):  # not its estimates, which are too alike after shrinkage
        x = model._posterior.x
        x = x[np.resize(rng.permutation(len(x)), count), :, rng.integers(x.shape[2], size=count)].T
    else:
        x = rng.normal(-0.5, 0.6, (len(family.ranges), count))
    drawn = zip(family.ranges, within(family._bounds, share(x)), strict=True)
    return family._table({name: given.get(name, values) for name, values in drawn}, range(count))

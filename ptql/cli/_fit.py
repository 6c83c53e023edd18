"""``ptql fit``."""

from __future__ import annotations

import os
import warnings
from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np

import ptql
from ptql import fitting
from ptql._mdp import spelling
from ptql._util import checks
from ptql.cli._output import Output
from ptql.fitting import Choices, Family, Fit, Free

_COLUMNS = ("subject", "action", "reward", "state", "block", "terminated", "forced", "group")


def run(options: Namespace, output: Output) -> None:
    choices = _read(options)
    names = list(dict.fromkeys(options.family or ["pvl_delta"]))
    scale = _scale(choices)
    if options.unit is not None:
        scale = checks.positive("unit", options.unit)
    if options.q0 is not None and names == ["pvl_delta"]:
        raise ValueError("--q0 is for the other families; pvl_delta starts at 0")
    output.settings(
        "data",
        subjects=len(choices.subjects),
        choices=int(choices.counts.sum()),
        actions=" ".join(map(str, choices.actions)),
    )
    common = {"seed": options.seed, "workers": -1}
    output.settings(
        "fit", family=" ".join(names), unit=scale, method=options.method, seed=options.seed
    )
    output.notes += choices.notes
    families = {name: _family(name, scale, options.q0 or 0.0, choices) for name in names}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", fitting.FitWarning)  # the notes say the same
        fits = {
            n: fitting.fit(f, choices, method=options.method, **common) for n, f in families.items()
        }
        best = fits[names[0]]
        if len(fits) > 1:
            scores = fitting.compare(fits, **common)
            output.table("comparison", "The best model comes first", scores.to_columns())
            output.notes += scores.notes
            best = fits[scores.best]
    _report(best, output)
    if options.by_trial:
        output.spreadsheet = lambda: best.trials().to_columns()
    pictures: dict[str, Any] = {
        "estimates": lambda ax: ptql.plot.estimates(best, ax=ax),
        "predictions": lambda ax: ptql.plot.predictions(
            fitting.predictive_check(best, seed=options.seed), ax=ax
        ),
    }
    output.draw, output.archive = pictures[options.picture], best.save


def _read(options: Namespace) -> Choices:
    """Read one file, or one for each group."""
    given: dict[str, Any] = {n: x for n in _COLUMNS if (x := getattr(options, n)) is not None}
    given = {n: x[0] if isinstance(x, list) and len(x) == 1 else x for n, x in given.items()}
    if isinstance(given.get("state"), list):
        given["state"] = [None if heading == "-" else heading for heading in given["state"]]
    if options.subtract:
        given["reward"] = [*(options.reward or ["reward"]), *(f"-{h}" for h in options.subtract)]
    for name in ("actions", "missed"):
        if (words := getattr(options, name)) is not None:
            given[name] = list(map(spelling.label, words))
    for name in ("available", "encoding", "decimal"):
        given |= {name: value} if (value := getattr(options, name)) is not None else {}
    if len(options.files) == 1:
        return Choices.from_table(options.files[0], **given)
    if options.group is not None:
        raise ValueError("--group is for one file; each of several files is a group")
    names = [Path(file).stem for file in options.files]
    if len(set(names)) < len(names):
        names = options.files
    if len(set(map(os.path.realpath, options.files))) < len(names):
        raise ValueError("a file is given twice")
    parts = (Choices.from_table(file, **given) for file in options.files)
    return Choices.from_groups(dict(zip(names, parts, strict=True)))


def _scale(choices: Choices) -> float:
    """Return the power of ten that is nearest to the typical payoff."""
    sizes = np.abs(choices.reward)
    return (
        float(10 ** np.round(np.log10(np.median(sizes[sizes > 0])))) if (sizes > 0).any() else 1.0
    )


def _family(name: str, unit: float, q0: float, choices: Choices) -> Family:
    if name == "pvl_delta":
        return fitting.pvl_delta(unit)
    if name == "dual_rate":
        return fitting.dual_rate(q0, unit=unit)
    choice = ptql.Softmax(Free(0, 30, "inverse_temperature") / unit, stickiness=Free(-5, 5))
    learner = ptql.Learner(
        rule=name if name in ("sarsa", "q_learning") else "prospect", choice=choice
    )
    if name in ("future", "total"):
        if name == "future" and choices.terminated.all():
            raise ValueError("the family future needs a task of several steps, and this has one")
        shape, aversion = Free(0, 2, "shape"), Free(0, 10) if (choices.reward < 0).any() else 1.0
        curve = ptql.TverskyKahneman(0, aversion, shape, shape, unit)
        learner = learner.replace(valuation=curve, distort=name)
    return Family(learner, step_size=Free(0, 1), q0=q0, name=name)


def _stacked(heading: str, results: dict[Any, Any]) -> dict[str, Any]:
    tables = [(label, result.to_columns()) for label, result in results.items()]
    labels = [label for label, table in tables for _ in table["parameter"]]
    return {heading: labels} | {n: np.concatenate([t[n] for _, t in tables]) for n in tables[0][1]}


def _report(fit: Fit, output: Output) -> None:
    method = fit.summary().partition("\n\n")[0]
    output.passage("method", method.splitlines(), " ".join(method.split()))
    title = "The mean of each group, and its spread between people, with 95% intervals"
    output.table("groups", title, _stacked("group", fit.groups or {"all": fit.group}))
    first, *others = fit.choices.groups or [0]
    if others:
        differences = {f"{other} - {first}": fit.difference(other, first) for other in others}
        title = "Differences between the means, and the probability that each is above 0"
        output.table("differences", title, _stacked("groups", differences))
    subjects: dict[str, Any] = {"subject": list(fit.subjects)}
    if fit.groups:
        subjects["group"] = [fit.choices.groups[index] for index in fit.choices.group]
    subjects |= fit.parameters | {"log_likelihood": fit.log_likelihood}
    output.table("subjects", "Each subject's estimates", subjects)
    intervals = {
        f"{name}_{end}": column
        for name, ends in fit.interval.items()
        for end, column in zip(("low", "high"), ends.T, strict=True)
    }
    output.spreadsheet = lambda: subjects | intervals
    output.details |= {"intervals": fit.interval, "converged": fit.converged}
    output.notes += fit.notes

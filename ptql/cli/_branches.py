"""``ptql branches``."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby

import numpy as np

import ptql
from ptql import CosineNoise, Model, defaults, meanfield
from ptql._util import checks
from ptql.cli import _agent, _parts, _policy, _source
from ptql.cli._output import Columns, Output, picked
from ptql.cli._source import Source
from ptql.cli._waiting import waiting

_USUAL = ("steepness", "loss_aversion", "aversion", "inverse_temperature", "discount")


def run(options: Namespace, output: Output) -> None:
    source = _source.load(options, output)
    model = _agent.choose(options, source, output, theory=True)
    model, parameter, name = varied(model, options.vary)
    with waiting("choosing a range"):
        low, high = options.range or defaults.parameter_range(model, parameter)
    if not checks.real("range", low) < checks.real("range", high):
        raise ValueError(f"range must go from low to high, got {low:g} and {high:g}")
    search = {"samples": options.samples, "time_limit": options.time_limit}
    search |= {"box": options.box} if options.box else {}
    output.settings("search", vary=_parts.dashed(name), range=[low, high], **search)
    try:
        with waiting("following the branches"):
            found = meanfield.branches(model, parameter, low, high, **search)
    except ptql.Interrupted as stop:
        if not stop.result:
            raise
        found, output.interrupted = stop.result, True
    if not found:
        where = " and --box" * bool(options.box)
        raise ValueError(f"no equilibrium was found in this --range{where}. {found.reason}".strip())
    found = replace(found, name=name)
    mdp, starts = source.mdp, np.flatnonzero(source.mdp.initial)
    state = mdp.state_labels[starts[0]] if len(starts) == 1 else None
    output.draw = lambda ax: ptql.plot.bifurcation(found, state=state, mdp=mdp, ax=ax)
    output.archive = found.save
    output.spreadsheet = lambda: _points(source, found)
    output.details["branches"] = [
        {key: getattr(branch, key) for key in ("parameter", "stable", "perron_root", "q")}
        for branch in found
    ]
    output.facts(
        "result",
        {
            "branches": len(found),
            "folds": len(found.folds),
            "branch_points": len(found.branch_points),
            "finished": found.finished,
        },
        folds="values at which two equilibria meet and vanish",
        branch_points="values at which branches cross or fork",
        finished="whether the branches agree with an exhaustive search at each sample",
    )
    for key, points in (("folds", found.folds), ("branch_points", found.branch_points)):
        output.table(
            key,
            f"{key.replace('_', ' ').capitalize()}, with the felt value of the start",
            {
                name: [point.parameter for point in points],
                "felt_value": [float(_policy.felt(source, point.q)) for point in points],
            },
        )
    output.table("stretches", f"Stretches of {name} along the branches", _stretches(source, found))
    if not found.finished:
        output.notes.append(f"branches may be missing: {found.reason}")
    if options.box and not found.confined:
        output.notes.append("there may be more branches outside --box; leave it out to see them")


def varied(model: Model, given: str | None) -> tuple[Model, str, str]:
    """Return a model that has the parameter, its name in the library, and the user's name."""
    known = ["discount", *model.learner.parameters]
    name = next(filter(known.__contains__, _USUAL)) if given is None else given.replace("-", "_")
    if name in ("noise", "half_width") and model.noise is None:
        return model.replace(noise=CosineNoise(0)), "half_width", name
    if name == "noise" and model.noise:
        return model, next(iter(model.noise.parameters)), name
    if name not in known:
        listed = _parts.dashed(", ".join([*known[1:], "discount", "noise"]))
        raise ValueError(f"--vary takes {listed} with this agent; got {given!r}")
    return model, name, name


def _stretches(source: Source, found: meanfield.Branches) -> Columns:
    rows = []
    for number, branch in enumerate(found):
        felt = _policy.felt(source, branch.q)
        for stable, ends in _cut(branch):
            rows.append((number, stable, *branch.parameter[ends].tolist(), *felt[ends].tolist()))
    names = ("branch", "stable", "from", "to", "felt_value_from", "felt_value_to")
    return {name: [row[place] for row in rows] for place, name in enumerate(names)}


def _cut(branch: meanfield.Branch) -> Iterator[tuple[bool, list[int]]]:
    """Yield the stability and the two ends of each stretch. A marginal point ends two."""
    marginal = branch.marginal
    kinds = [None if edge else bool(s) for edge, s in zip(marginal, branch.stable, strict=True)]
    for stable, group in groupby(range(len(kinds)), kinds.__getitem__):
        if stable is not None:
            points = list(group)
            beside = [i for i in (points[0] - 1, points[-1] + 1) if 0 <= i < len(kinds)]
            points += [i for i in beside if marginal[i]]
            points.sort(key=branch.parameter.tolist().__getitem__)
            yield stable, [points[0], points[-1]]


def _points(source: Source, found: meanfield.Branches) -> Columns:
    table = picked(found.to_columns("points"), "branch", found.name, "stable", "perron_root")
    return table | {"felt_value": np.concatenate([_policy.felt(source, x.q) for x in found])}

"""``ptql phases``."""

from __future__ import annotations

from argparse import Namespace
from dataclasses import replace
from typing import Any

import numpy as np

import ptql
from ptql import Model, defaults, meanfield
from ptql._util import checks
from ptql.cli import _agent, _branches, _parts, _source
from ptql.cli._output import Output
from ptql.cli._source import Source
from ptql.cli._waiting import waiting

_MOST_POLICIES = 8


def run(options: Namespace, output: Output) -> None:
    source = _source.load(options, output)
    model = _agent.choose(options, source, output, theory=True)
    model, ranges, names = _ranges(model, options)
    search = {"samples": options.samples, "time_limit": options.time_limit}
    search |= {"box": options.box} if options.box else {}
    for axis, name, span in zip(("first", "second"), names, ranges.values(), strict=True):
        output.settings(axis, vary=_parts.dashed(name), range=list(span))
    output.settings("search", **search)
    try:
        with waiting("following the boundaries"):
            found = meanfield.phase_diagram(model, ranges, **search)
    except ptql.Interrupted as stop:
        found, output.interrupted = stop.result, True
    found = replace(found, names=names)
    output.draw = lambda ax: ptql.plot.phase_diagram(found, ax=ax)
    output.archive = found.save
    output.spreadsheet = lambda: _points(found)
    for kind in ("folds", "branch_points", "switches"):
        output.details[kind] = [curve.parameters for curve in getattr(found, kind)]
    output.facts(
        "result",
        {"regions": len(found.regions), "folds": len(found.folds), "finished": found.finished},
        folds="curves on which two equilibria meet and vanish",
        finished="whether the searches in each region are complete, and agree",
    )
    _tables(source, found, output)
    if not found.finished:
        output.notes.append(f"boundaries may be missing: {found.reason}")


def _ranges(model: Model, options: Namespace) -> tuple[Model, dict[Any, Any], tuple[str, ...]]:
    """Return a model that has both parameters, their ranges, and the user's names for them."""
    words, spans, pairs = options.vary or _usual(model), options.range or [], options.pair or []
    if len(spans) > 2:
        raise ValueError(f"--range is given once for each of two parameters, got {len(spans)}")
    if bool(pairs) != bool({"subsidy", "reward"} & set(words)):
        raise ValueError("--pair STATE ACTION and --vary with subsidy or reward need each other")
    ranges, names = {}, []
    for word, span in zip(words, [*spans, None, None], strict=False):
        parameter: Any
        if word in ("subsidy", "reward"):
            if word == "reward" and len(pairs) > 1:
                raise ValueError("--vary reward takes one --pair; subsidy takes several")
            if span is None:
                raise ValueError(f"--vary {word} needs its --range; give one for each parameter")
            name = word
            parameter = (
                meanfield.Reward(*pairs[0]) if word == "reward" else meanfield.Subsidy(pairs)
            )
        else:
            model, parameter, name = _branches.varied(model, word)
        with waiting("choosing a range"):
            low, high = span or defaults.parameter_range(model, parameter)
        if not checks.real("range", low) < checks.real("range", high):
            raise ValueError(f"range must go from low to high, got {low:g} and {high:g}")
        ranges[parameter] = low, high
        names.append(name)
    if len(ranges) < 2:
        raise ValueError(f"--vary takes two different parameters, got {' and '.join(words)}")
    return model, ranges, tuple(names)


def _usual(model: Model) -> list[str]:
    first = _branches.varied(model, None)[2]
    return [first, {"steepness": "midpoint", "discount": "epsilon"}.get(first, "discount")]


def _tables(source: Source, found: meanfield.PhaseDiagram, output: Output) -> None:
    def places(points: Any) -> dict[str, list[float]]:
        return {name: [p.parameters[i] for p in points] for i, name in enumerate(found.names)}

    numbers: dict[tuple[int, ...], int] = {}
    regions, held = found.regions, []
    for region in regions:
        own = {numbers.setdefault(tuple(p), len(numbers)) for p in region.policies.tolist()}
        held.append(" ".join(map(str, sorted(own))))
    output.table("cusps", "Cusps, where two curves of folds end", places(found.cusps))
    output.table(
        "regions",
        "Regions from large to small, each with a point inside",
        {
            "area": [region.area for region in regions],
            **places(regions),
            "equilibria": [len(region.equilibria) for region in regions],
            "stable": [region.stable for region in regions],
            "policies": held,
            "worst_regret": [region.worst_regret for region in regions],
        },
    )
    policies = list(numbers)[:_MOST_POLICIES]
    output.details["all_policies"] = list(numbers)
    if columns := {f"policy_{i}": source.actions(p) for i, p in enumerate(policies)}:
        which = "The" if len(policies) == len(numbers) else f"The first {len(policies)}"
        title = f"{which} policies at stable equilibria"
        output.table("policies", title, {"state": source.mdp.state_labels, **columns})


def _points(found: meanfield.PhaseDiagram) -> dict[str, Any]:
    kinds = {"fold": found.folds, "branch point": found.branch_points, "switch": found.switches}
    curves = [(kind, curve.parameters) for kind, each in kinds.items() for curve in each]
    lengths = [len(points) for _, points in curves]
    points = np.concatenate([np.empty((0, 2)), *(points for _, points in curves)])
    return {
        "curve": np.repeat(range(len(curves)), lengths),
        "kind": np.repeat(np.array([kind for kind, _ in curves], object), lengths),
        **dict(zip(found.names, points.T, strict=True)),
    }

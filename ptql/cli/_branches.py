"""``ptql branches``."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby

import numpy as np

import ptql
from ptql import meanfield
from ptql._util import checks
from ptql.cli import _agent, _parser, _policy, _source
from ptql.cli._agent import Agent
from ptql.cli._report import Columns, Report
from ptql.cli._source import Source, rounded
from ptql.cli._waiting import waiting

_USUAL = {"logistic": "steepness", "tversky-kahneman": "loss_aversion", "exponential": "aversion"}
_SLOPES = (1.25, 1.5, 2, 3, 4)  # of the logistic at its midpoint
_MOST_EQUILIBRIA = 15  # at the end of the default range


def run(options: Namespace, report: Report) -> None:
    source = _source.load(options, report)
    agent = _agent.choose(options, source, report)
    model, name = agent.model(), _parameter(options.vary, agent.settings["valuation"])
    with waiting("choosing a range"):
        low, high = options.range or _usual_range(name, agent, source, report)
    if not checks.real("range", low) < checks.real("range", high):
        raise ValueError(f"range must go from low to high, got {low:g} and {high:g}")
    search = {"samples": options.samples, "time_limit": options.time_limit}
    report.settings("search", vary=name.replace("_", "-"), range=[low, high], **search)
    with waiting("following the branches"):
        found = meanfield.branches(
            model,
            lambda x: agent.having(name, x).equivalent(),
            low,
            high,
            box=options.box,
            **search,
        )
    if not found:
        raise ValueError("no equilibrium was found in this range; widen --box or change --range")
    found = replace(found, name=name)
    mdp, starts = source.mdp, np.flatnonzero(source.mdp.initial)
    state = mdp.state_labels[starts[0]] if len(starts) == 1 else None
    report.draw = lambda ax: ptql.plot.bifurcation(found, state=state, mdp=mdp, ax=ax)
    report.spreadsheet = lambda: _points(source, found)
    report.details["branches"] = [
        {key: getattr(branch, key) for key in ("parameter", "stable", "perron_root", "q")}
        for branch in found
    ]
    report.facts(
        "result",
        {"branches": len(found), "folds": len(found.folds), "finished": found.finished},
        folds="values at which two equilibria meet and vanish",
        finished="whether the branches agree with an exhaustive search at each sample",
    )
    report.table(
        "folds",
        "Folds, with the felt value of the start",
        {
            name: [fold.parameter for fold in found.folds],
            "felt_value": [float(_policy.felt(source, fold.q)) for fold in found.folds],
        },
    )
    report.table("stretches", f"Stretches of {name} along the branches", _stretches(source, found))
    if stalled := sum(not branch.finished for branch in found):
        report.notes.append(f"{stalled} of the branches could not be followed to the range's end")
    if not found.confined:
        report.notes.append(
            "there may be more branches outside the box that was searched; `ptql equilibria` "
            "prints a box that holds them, to give as --box"
        )
    if not found.complete:
        report.notes.append(
            "a search for equilibria was incomplete, so branches may be missing; a longer "
            "--time-limit or a narrower --box may settle it"
        )
    elif not found.finished and not stalled:
        report.notes.append(
            "the branches do not pass once through each equilibrium; try a narrower --range"
        )


def _parameter(given: str | None, kind: str) -> str:
    name = _USUAL.get(kind, "discount") if given is None else given.replace("-", "_")
    own = [name for name in _parser.VALUATIONS.get(kind, ()) if name != "floor"]
    allowed = [*own, "discount", "epsilon", "noise"]
    if name not in allowed:
        listed = ", ".join(allowed).replace("_", "-")
        raise ValueError(f"--vary takes {listed} with the {kind} valuation; got {given!r}")
    return name


def _usual_range(name: str, agent: Agent, source: Source, report: Report) -> tuple[float, float]:
    """Return a range that holds the present value and, for most models, the first folds."""
    settings = agent.settings | {"discount": source.mdp.discount}
    value = settings[name]
    match name:
        case "steepness":
            low, high = 2 / settings["height"], _steepest(agent, report)
        case "midpoint":
            low, high = settings["floor"], settings["floor"] + settings["height"]
        case "reference":
            low, length = _agent.span(source, "range")
            high = low + length
        case "noise":
            low, high = 0, _agent.span(source, "range")[1] / 10
        case "discount":
            low, high = 0.1, 0.99
        case "epsilon":
            low, high = 0, 0.5
        case "gain_exponent" | "loss_exponent":
            low, high = 0.5, 0.95
        case _:
            low, high = sorted((value / 2, 2 * value or 1))
    return min(rounded(low, 2), value), max(rounded(high, 2), value)


def _steepest(agent: Agent, report: Report) -> float:
    """Return how far to go: a steep curve can have more branches than a diagram can show."""
    reached = 4 / agent.settings["height"]
    for steepness in [rounded(slope * reached, 2) for slope in _SLOPES]:
        count = len(
            meanfield.equilibria(agent.having("steepness", steepness).equivalent(), time_limit=0.3)
        )
        if count > _MOST_EQUILIBRIA and steepness > agent.settings["steepness"]:
            report.notes.append(
                f"the range ends before steepness {steepness:g}, which has {count} equilibria or "
                "more; --range goes further, and can take minutes"
            )
            break
        reached = steepness
    return float(reached)


def _stretches(source: Source, found: meanfield.Branches) -> Columns:
    rows = []
    for number, branch in enumerate(found):
        felt = _policy.felt(source, branch.q)
        for stable, ends in _cut(branch):
            rows.append((number, stable, *branch.parameter[ends].tolist(), *felt[ends].tolist()))
    names = ("branch", "stable", "from", "to", "felt_value_from", "felt_value_to")
    return {name: [row[place] for row in rows] for place, name in enumerate(names)}


def _cut(branch: meanfield.Branch) -> Iterator[tuple[bool, list[int]]]:
    """Yield the stability and the two ends of each stretch. A fold belongs to both of its sides."""
    at_fold = np.isin(branch.parameter, [fold.parameter for fold in branch.folds])
    kinds = [None if fold else bool(s) for fold, s in zip(at_fold, branch.stable, strict=True)]
    for stable, group in groupby(range(len(kinds)), kinds.__getitem__):
        if stable is not None:
            points = list(group)
            beside = [i for i in (points[0] - 1, points[-1] + 1) if 0 <= i < len(kinds)]
            points += [i for i in beside if at_fold[i]]
            points.sort(key=branch.parameter.tolist().__getitem__)
            yield stable, [points[0], points[-1]]


def _points(source: Source, found: meanfield.Branches) -> Columns:
    return {
        "branch": np.repeat(range(len(found)), [len(branch.parameter) for branch in found]),
        found.name: np.concatenate([branch.parameter for branch in found]),
        "stable": np.concatenate([branch.stable for branch in found]),
        "perron_root": np.concatenate([branch.perron_root for branch in found]),
        "felt_value": np.concatenate([_policy.felt(source, branch.q) for branch in found]),
    }

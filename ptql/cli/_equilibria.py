"""``ptql equilibria``."""

from __future__ import annotations

from argparse import Namespace
from dataclasses import asdict
from typing import Any

import numpy as np

import ptql
from ptql import Model, meanfield
from ptql.cli import _agent, _policy, _source
from ptql.cli._output import Output, picked
from ptql.cli._source import Source
from ptql.cli._waiting import waiting

_MOST_POLICIES = 6  # side by side


def run(options: Namespace, output: Output) -> None:
    source = _source.load(options, output)
    model = _agent.choose(options, source, output, theory=True)
    try:
        with waiting("looking for equilibria"):
            found = meanfield.equilibria(model, box=options.box, time_limit=options.time_limit)
    except ptql.Interrupted as stop:
        if not stop.result:
            raise
        found, output.interrupted = stop.result, True
    output.settings("search", box=list(found.box), time_limit=options.time_limit)
    output.details["q"] = found.q
    output.archive = found.save
    headings = "number=equilibrium", "stable", "state", "action", "q"
    output.spreadsheet = lambda: picked(found.to_columns(), *headings)
    output.draw = lambda ax: _draw(options, model, found, ax)
    output.facts(
        "result",
        {"found": len(found), "stable": len(found.stable), "complete": found.complete},
        stable="a learner can end at these",
        complete=_verdict(found),
    )
    if not found.complete:
        output.notes.append(f"the list is incomplete: {found.reason}")
    if options.box and not found.confined:
        output.notes.append("there may be more equilibria outside --box; leave it out to see them")
    if found:
        with waiting("evaluating their policies"):
            _describe(source, found, output)
    if options.theory and not output.interrupted:
        _theory(model, options.box, output)


def _verdict(found: meanfield.Equilibria) -> str:
    if not found.complete:
        return "there may be others"
    return "there is no other" if found.confined else "in the box only; see the note"


def _describe(source: Source, found: meanfield.Equilibria, output: Output) -> None:
    mdp, policies = source.mdp, np.array([each.policy for each in found])
    best, values = (
        _policy.best_values(source, output),
        _policy.true_values(source, policies, output),
    )
    headings = "number=equilibrium", "stable", "perron_root", "least_q", "greatest_q"
    output.details["policies"] = source.actions(policies)
    output.table(
        "equilibria",
        "Equilibria from low to high, with values from the start",
        {
            **picked(found.to_columns("summary"), *headings),
            "felt_value": _policy.felt(source, found.q),
            "true_value": values @ mdp.initial,
            "regret": _policy.regrets(source, best, values) @ mdp.initial,
        },
    )
    stable = [place for place, each in enumerate(found) if each.stable]
    shown = stable[:_MOST_POLICIES][:-1] + stable[-1:]
    columns = {f"number_{place}": source.actions(policies[place]) for place in shown}
    if columns:
        which = "the" if shown == stable else f"{len(shown)} of the"
        title = f"Policies at {which} stable equilibria"
        output.table("stable_policies", title, {"state": mdp.state_labels, **columns})


def _theory(model: Model, box: list[float] | None, output: Output) -> None:
    hypotheses = model.check()
    text = ["Hypotheses", *str(hypotheses).splitlines()]
    output.passage("hypotheses", text, list(map(asdict, hypotheses)))
    if model.choice.monotone:
        theorems = meanfield.regions(model, box=box)
        output.passage("theorems", ["Theorems", *map(str, theorems)], list(map(asdict, theorems)))
    else:
        output.notes.append("no theorem applies: each needs a choice rule that is monotone")


def _draw(options: Namespace, model: Model, found: meanfield.Equilibria, ax: Any) -> None:
    if options.picture == "portrait":
        ptql.plot.portrait(model, equilibria=found, box=options.box, ax=ax)
    else:
        ptql.plot.valuation(model, box=options.box, ax=ax)

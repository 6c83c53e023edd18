"""``ptql equilibria``."""

from __future__ import annotations

from argparse import Namespace
from dataclasses import asdict, replace
from typing import Any

import numpy as np

import ptql
from ptql import Model, meanfield
from ptql._model.invariance import Box, check_domain
from ptql._util import checks
from ptql.cli import _agent, _policy, _source
from ptql.cli._report import Columns, Report
from ptql.cli._source import Source
from ptql.cli._waiting import waiting

_MOST_POLICIES = 6  # side by side


def run(options: Namespace, report: Report) -> None:
    source = _source.load(options, report)
    model = _agent.choose(options, source, report).model()
    with waiting("looking for equilibria"):
        found = _search(model, options.box, options.time_limit)
    report.settings("search", box=list(found.box), time_limit=options.time_limit)
    report.details["q"] = found.q
    report.spreadsheet = lambda: _entries(source, found)
    report.draw = lambda ax: _draw(options, model, found, ax)
    report.facts(
        "result",
        {"found": len(found), "stable": len(found.stable), "complete": found.complete},
        stable="a learner can end at these",
        complete=_verdict(found),
    )
    if not found.confined:
        report.notes.append(_beyond(model, found.box))
    if found:
        with waiting("evaluating their policies"):
            _describe(source, found, report)
    if options.theory:
        _theory(model, options.box, report)


def _search(model: Model, box: list[float] | None, time_limit: float) -> meanfield.Equilibria:
    """Look in the user's box, or else as far out as the equilibria are known to lie."""
    wide = model.box if box else _widest(model)
    if wide == model.box:
        return meanfield.equilibria(model, box=box, time_limit=time_limit)
    limit = checks.real("time_limit", time_limit, 0) / 2
    found = meanfield.equilibria(model, box=wide, time_limit=limit)
    if found.complete:
        return found
    # A vast box can blur what the model's own shows, so take its part from a search of its own.
    own = meanfield.equilibria(model, time_limit=limit)
    others = [each for each in found if _is_beyond(model, each, own)]
    ordered = sorted([*own, *others], key=lambda each: each.q[model.mdp.available].mean())
    return replace(found, found=tuple(ordered))


def _widest(model: Model) -> Box:
    """Return the model's box, with each side moved out to a bound on the equilibria, if any."""
    if not np.isfinite(model.box).all():
        return model.box
    bounds = model.outer_box
    wide = Box(*np.where(np.isfinite(bounds), bounds, model.box).tolist())
    try:
        check_domain(model, *wide)
    except ValueError:  # a saved run's table is too short
        return model.box
    return wide


def _is_beyond(model: Model, point: meanfield.Equilibrium, own: meanfield.Equilibria) -> bool:
    q, (low, high) = point.q[model.mdp.available], own.box
    known = any(np.allclose(q, each.q[model.mdp.available], 1e-9, 0) for each in own)
    return not known and bool(q.min() < low or q.max() > high)


def _verdict(found: meanfield.Equilibria) -> str:
    if not found.complete:
        return "there may be others"
    return "there is no other" if found.confined else "in the box only; see the note"


def _beyond(model: Model, box: Box) -> str:
    """Say how to look for the equilibria that the box may leave out."""
    bounds, step = np.array(model.outer_box), 10 * max(-box.low, box.high, 1)
    wider = np.where(np.isfinite(bounds), bounds, np.add(box, [-step, step]))
    low, high = (f"{x:.0f}" for x in (np.floor(wider[0]), np.ceil(wider[1])))
    advice = "holds them all" if np.isfinite(bounds).all() else "looks further; no bound is known"
    return f"there may be more equilibria outside the box; --box {low} {high} {advice}"


def _describe(source: Source, found: meanfield.Equilibria, report: Report) -> None:
    mdp, policies = source.mdp, np.array([each.policy for each in found])
    best, values = (
        _policy.best_values(source, report),
        _policy.true_values(source, policies, report),
    )
    tables = found.q
    entries = tables[:, mdp.available]
    report.details["policies"] = source.actions(policies)
    report.table(
        "equilibria",
        "Equilibria from low to high, with values from the start",
        {
            "number": range(len(found)),
            "stable": [each.stable for each in found],
            "perron_root": [each.perron_root for each in found],
            "least_q": entries.min(axis=1),
            "greatest_q": entries.max(axis=1),
            "felt_value": _policy.felt(source, tables),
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
        report.table("stable_policies", title, {"state": mdp.state_labels, **columns})


def _entries(source: Source, found: meanfield.Equilibria) -> Columns:
    mdp = source.mdp
    tables = found.q.reshape(-1, *mdp.available.shape)
    place, state, action = np.nonzero(np.broadcast_to(mdp.available, tables.shape))
    return {
        "number": place,
        "stable": np.array([each.stable for each in found], bool)[place],
        "state": np.array(mdp.state_labels, object)[state],
        "action": source.actions(action, state),
        "q": tables[place, state, action],
    }


def _theory(model: Model, box: list[float] | None, report: Report) -> None:
    for name, verdicts in (
        ("hypotheses", model.check()),
        ("theorems", meanfield.regions(model, box=box)),
    ):
        text = [name.capitalize(), *map(str, verdicts)]
        report.passage(name, text, list(map(asdict, verdicts)))


def _draw(options: Namespace, model: Model, found: meanfield.Equilibria, ax: Any) -> None:
    if options.picture == "portrait":
        ptql.plot.portrait(model, equilibria=found, box=options.box, ax=ax)
    else:
        ptql.plot.valuation(model, box=None if found.box == model.box else found.box, ax=ax)

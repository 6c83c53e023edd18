"""``ptql risk``."""

from __future__ import annotations

from argparse import Namespace
from typing import Any

import ptql
from ptql import Ensemble, risk, risk_planning
from ptql.cli import _source
from ptql.cli._output import Output
from ptql.cli._source import Source
from ptql.cli._waiting import waiting


def run(options: Namespace, output: Output) -> None:
    source = _source.load(options, output)
    horizon, measure, tail = options.horizon, options.measure, options.tail
    if measure == "none":
        _source.refuse(options, ["tol"], "is for the optimum, which --measure none leaves out")
    settings = output.settings("risk", tail=tail, measure=measure, horizon=horizon)
    saved = source.saved
    learned = {"run 0": saved[0]} if isinstance(saved, Ensemble) else {"learned": saved}
    try:
        with waiting("planning and measuring"):
            found = risk_planning.compare(
                saved.model if saved else source.mdp,
                tail=tail,
                measures=() if measure == "none" else measure,
                others=learned if saved else None,  # type: ignore[arg-type]
                horizon=horizon,
                tol=options.tol,
                error_bound=options.error_bound,
            )
    except ptql.Interrupted as stop:
        if stop.result is None:
            raise
        found, output.interrupted = stop.result, True
    name, returns = list(found.returns.items())[-1]
    output.draw = lambda ax: _draw_returns(name, returns, tail, ax)
    output.archive = found.save
    table = found.to_columns()
    output.table("measures", f"The return from the start, and its worst {100 * tail:g}%", table)
    names = (name.replace(" ", "_") for name in found.returns)
    actions = dict(zip(names, source.actions(found.first_actions), strict=True))
    output.table(
        "first_actions", "Each policy's first action", {"state": source.mdp.state_labels, **actions}
    )
    if best := found.optima.get(measure):
        settings["tol"] = best.tol
        output.facts(
            "optimum",
            {"lower": best.lower, "upper": best.upper},
            lower=f"the {measure} that the best {measure} policy is proved to reach",
            upper="what no policy can pass",
        )
        if table[measure][0] + table["error_bound"][0] >= best.upper - best.tol:
            output.notes.append(
                f"the best mean policy is as good in {measure}, within tol and the error bound"
            )
    if not output.interrupted and (options.front or (options.plot and options.picture == "front")):
        _front(options, source, output)
    elif options.picture == "front":
        output.draw = None


def _front(options: Namespace, source: Source, output: Output) -> None:
    if options.picture == "front":
        output.draw = None
    with waiting("tracing the front"):
        front = risk_planning.front(source.mdp, horizon=options.horizon)
    if options.picture == "front":
        output.draw = lambda ax: ptql.plot.front(front, ax=ax)
    output.table(
        "front",
        "The best policy for each risk aversion beta, from bold to cautious",
        front.to_columns(),
    )


def _draw_returns(name: str, returns: risk.Distribution, tail: float, ax: Any) -> None:
    ptql.plot.returns(returns, tail=tail, ax=ax).set_title(f"Policy: {name}")

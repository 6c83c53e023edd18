"""``ptql risk``."""

from __future__ import annotations

from argparse import Namespace
from typing import Any

import numpy as np

import ptql
from ptql import Ensemble, Run, planning, risk, risk_planning
from ptql._util import checks
from ptql.cli import _source
from ptql.cli._output import Output
from ptql.cli._source import Source
from ptql.cli._waiting import waiting

_MEASURES = {"var": risk.var, "cvar": risk.cvar, "evar": risk.evar}
_HEADINGS = ("policy", "mean", "std", *_MEASURES, "error_bound")


def run(options: Namespace, output: Output) -> None:
    source = _source.load(options, output)
    mdp, horizon, measure, tail = source.mdp, options.horizon, options.measure, options.tail
    risk.cvar(rewards=[0.0], tail=tail)  # refuses a wrong tail before the work
    if measure == "none":
        _source.refuse(options, ["tol"], "is for the optimum, which --measure none leaves out")
    for name in ("tol", "error_bound"):
        if getattr(options, name) is not None:
            checks.positive(name, getattr(options, name))
    settings = output.settings("risk", tail=tail, measure=measure, horizon=horizon)
    measures: dict[str, list[Any]] = {name: [] for name in _HEADINGS}
    first_actions: dict[str, Any] = {"state": mdp.state_labels}

    bound = options.error_bound

    def add(name: str, policy: Any, actions: Any) -> risk_planning.ReturnDistribution:
        has_own_grid = isinstance(getattr(policy, "policy", None), risk_planning.ThresholdPolicy)
        tol = None if has_own_grid else bound
        with waiting(f"measuring the policy ({name})"):
            returns = risk_planning.return_distribution(mdp, policy, horizon=horizon, tol=tol)
        tails = [float(of(rewards=returns, tail=tail)) for of in _MEASURES.values()]
        row = (name, returns.mean, returns.std, *tails, returns.error_bound)
        place = [*measures["policy"], name].index(name)
        for column, value in zip(measures.values(), row, strict=True):
            column[place : place + 1] = [value]
        first_actions[name.replace(" ", "_")] = source.actions(actions)
        output.draw = lambda ax: _draw_returns(name, returns, tail, ax)
        return returns

    with waiting("planning"):
        neutral = planning.solve(mdp, horizon=horizon, tol=source.tol)
    usual = add("best mean", neutral, np.atleast_2d(neutral.policy)[0])
    # Both tables grow below, so that Ctrl-C keeps the rows that are done.
    output.table("measures", f"The return from the start, and its worst {100 * tail:g}%", measures)
    output.table("first_actions", "Each policy's first action", first_actions)
    if measure != "none":
        with waiting(f"optimising {measure}"):
            best = risk_planning.optimize(mdp, measure, tail=tail, tol=options.tol, horizon=horizon)
        tol = settings["tol"] = best.tol
        if bound is None and measure != "evar" and usual.error_bound > tol:
            bound = tol / 2  # so that the rows can be compared, at less than the optimum's cost
            usual = add("best mean", neutral, np.atleast_2d(neutral.policy)[0])
        output.facts(
            "optimum",
            {"lower": best.lower, "upper": best.upper},
            lower=f"the {measure} that the best {measure} policy is proved to reach",
            upper="what no policy can pass",
        )
        if _MEASURES[measure](rewards=usual, tail=tail) + usual.error_bound >= best.upper - tol:
            output.notes.append(
                f"the best mean policy is as good in {measure}, within tol and the error bound"
            )
        add(f"best {measure}", best, [best.policy.action(state) for state in range(mdp.states)])
    if source.saved:
        learned: Run = source.saved[0] if isinstance(source.saved, Ensemble) else source.saved
        add("learned" if learned is source.saved else "run 0", learned, learned.policy)
    if options.front or (options.plot and options.picture == "front"):
        _front(options, source, output)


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
        {
            "policy": range(len(front)),
            "from_beta": front.edges[:-1],
            "to_beta": front.edges[1:],
            "mean": front.means,
        },
    )


def _draw_returns(name: str, returns: risk.Distribution, tail: float, ax: Any) -> None:
    ptql.plot.returns(returns, tail=tail, ax=ax).set_title(f"Policy: {name}")

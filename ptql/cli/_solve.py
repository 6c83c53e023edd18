"""``ptql solve``."""

from argparse import Namespace

import numpy as np

from ptql import planning
from ptql.cli import _policy, _source
from ptql.cli._output import Output
from ptql.cli._waiting import waiting


def run(options: Namespace, output: Output) -> None:
    source = _source.load(options, output)
    mdp, horizon = source.mdp, options.horizon
    settings = {
        "horizon": horizon,
        "tol": source.tol if options.tol is None else options.tol,
        "method": options.method.replace("-", "_"),
    }
    output.settings("planning", **settings)
    with waiting("planning"):
        best = planning.solve(mdp, **settings)
    first = np.atleast_2d(best.policy)[0]
    output.archive = best.save
    output.details["q"] = best.q
    if horizon:
        output.details["policy_by_step"] = source.actions(best.policy)
    output.draw = lambda ax: source.draw_grid(best, ax)
    title = "The optimal policy" + " at the first step" * bool(horizon)
    output.table("policy", title, best.to_columns() | {"action": source.actions(first)})
    _policy.draw_maps(source, {"optimal": first}, output)
    facts = {
        "optimal_value": best.initial_value,
        "error_bound": best.error_bound,
        "converged": best.converged,
        "iterations": best.iterations,
    }
    output.facts("result", facts, optimal_value="from the start", error_bound="on every value")

"""What ``ptql learn`` says of a run, or of several."""

from __future__ import annotations

from typing import Any

import numpy as np

from ptql import Ensemble, Run, schedules
from ptql._util.types import Floats
from ptql.cli import _policy, _text
from ptql.cli._output import Output, picked
from ptql.cli._source import Source, rounded

_UNSETTLED = 0.1  # a residual above this share of the spread of Q
_MOST_POLICIES = 4  # side by side


def describe(result: Run | Ensemble, starts: list[Any], source: Source, output: Output) -> None:
    """Add the tables, and notes on what should not be trusted. The runs share `starts` equally."""
    tables = result.q.reshape(-1, *source.mdp.available.shape)
    unstable = np.atleast_1d(result.unstable).tolist()
    if isinstance(result, Ensemble):
        _describe_many(result, starts, source, output)
    else:
        _describe_one(result, source, output)
    if any(unstable):
        who = f"{sum(unstable):,} of the runs rest" if len(tables) > 1 else "the run rests"
        output.notes.append(
            f"{who} at an unstable equilibrium, which the least disturbance would end; try "
            "another --q0, and see `ptql equilibria`"
        )
    _judge(result, tables[:, source.mdp.available], output)


def _describe_one(run: Run, source: Source, output: Output) -> None:
    mdp, best = source.mdp, _policy.best_values(source, output)
    values = _policy.true_values(source, [run.policy], output)[0]
    regret = _policy.regrets(source, best, values)
    output.table(
        "policy",
        "The learned policy, what the agent feels it is worth, and what it earns",
        {
            **picked(run.to_columns("policy"), "state", "action", "felt_value=q"),
            "action": source.actions(run.policy),
            "true_value": values,
            "optimal_value": best,
            "regret": regret,
        },
    )
    _policy.draw_maps(source, {"learned": run.policy}, output)
    facts = {
        "steps_per_second": _speed(run.steps, run.seconds),
        "residual": run.residual,
        "restart": run.restart or "never",
        "unstable": run.unstable,
        "unvisited_pairs": run.unvisited,
        "true_value": float(values @ mdp.initial),
        "optimal_value": float(best @ mdp.initial),
        "regret": float(regret @ mdp.initial),
    }
    output.facts(
        "result",
        facts,
        residual="the largest expected update; 0 at an equilibrium",
        restart="steps between jumps to a random pair",
        unstable="whether it rests at an unstable equilibrium",
        unvisited_pairs=f"of {mdp.available.sum():,}",
        true_value="of the learned policy from the start, without exploration",
        regret="the difference",
    )


def _describe_many(runs: Ensemble, starts: list[Any], source: Source, output: Output) -> None:
    initial, best = source.mdp.initial, _policy.best_values(source, output)
    policies = runs.policy
    values = _policy.true_values(source, policies, output)
    regret = _policy.regrets(source, best, values) @ initial
    q0 = [start for start in starts for _ in range(len(runs) // len(starts))]
    output.details["policies"] = source.actions(policies)
    output.table(
        "runs",
        "Each run, with values from the start",
        {
            "run": range(len(runs)),
            **({"q0": q0} if len(starts) > 1 else {}),
            "felt_value": _policy.felt(source, runs.q),
            "true_value": values @ initial,
            "regret": regret,
            "residual": runs.residual,
            "restart": [runs.restart or "never"] * len(runs),
            "unstable": runs.unstable,
            "unvisited_pairs": runs.unvisited,
        },
    )
    if len(runs) <= _MOST_POLICIES:
        names = [
            f"run {i}" + f", q0 {_text.shown(x)}" * (len(starts) > 1) for i, x in enumerate(q0)
        ]
        if not _policy.draw_maps(source, dict(zip(names, policies, strict=True)), output):
            columns = {f"run_{i}": source.actions(each) for i, each in enumerate(policies)}
            output.table("run_policies", "Policies", {"state": source.mdp.state_labels, **columns})
    facts = {
        "steps_per_second": _speed(int(runs.steps_done.sum()), runs.seconds),
        "distinct_policies": len(np.unique(policies, axis=0)),
        "optimal_runs": int(np.sum(regret == 0)),
        "optimal_value": float(best @ initial),
        "mean_regret": float(regret.mean()),
        "worst_regret": float(regret.max()),
    }
    output.facts(
        "result",
        facts,
        steps_per_second="over all runs",
        optimal_runs=f"of {len(runs):,}",
        optimal_value="from the start",
        worst_regret="what the worst policy gives up of that",
    )


def _speed(steps: int, seconds: float) -> int:
    return int(rounded(steps / max(seconds, 1e-9), 3))


def _judge(result: Run | Ensemble, values: Floats, output: Output) -> None:
    """Say what would help runs that have not settled. `values` has a row for each run."""
    spread = np.maximum(np.ptp(values, axis=1), 0.1 * np.abs(values).max(axis=1))
    if np.any(result.unvisited):
        advice = "raise --steps" if result.restart else "--restart 16 would try them all"
        output.notes.append(f"some pairs were never tried, and still hold q0; {advice}")
    elif np.any(result.residual > _UNSETTLED * spread):
        advice = "raise --steps"
        if not np.isfinite(result.model.outer_box).all() and result.model.learner.on_policy:
            advice = (
                "this agent's values have no known bound, so it may never: see `ptql equilibria`"
            )
        elif isinstance(result.step_size, schedules.Constant):
            advice = "a constant --step-size keeps it moving"
        elif not result.restart:
            advice = "--restart 16 would visit the rare pairs more often"
        output.notes.append(f"the residual is large beside Q, which has not settled; {advice}")

"""``ptql learn``."""

from __future__ import annotations

from argparse import ArgumentTypeError, Namespace
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

import ptql
from ptql import MDP, Ensemble, Run, schedules
from ptql._learning.results import check_mean_field
from ptql._util import checks
from ptql.cli import _agent, _parser, _policy, _source
from ptql.cli._report import Report
from ptql.cli._source import Source, rounded

_SETTINGS = ("discount", "initial", "q0", "step_size", "restart", "seed", "runs", *_agent.OPTIONS)
_SCHEDULES = {"polynomial": schedules.DEFAULT, "harmonic": schedules.Harmonic()}
_UNSETTLED = 0.1  # a residual above this share of the spread of Q


def run(options: Namespace, report: Report) -> None:
    source = _source.load(options, report)
    saved = source.saved
    if saved:
        _source.refuse(options, _SETTINGS, "cannot change in a saved run, which learn continues")
        if options.plot and options.picture in ("errors", "runs") and saved.history is None:
            raise ValueError("the saved run has no history to draw: it was made without --plot")
        if options.plot and options.picture == "valuation":
            check_mean_field(options.model, saved, ", so there is no valuation picture")
        _agent.describe(saved, report)
        work = partial(_continue, saved)
    else:
        work = partial(_begin, options, _agent.choose(options, source, report))
    runs = len(saved) if isinstance(saved, Ensemble) else options.runs
    steps = _default_steps(source.mdp, runs or 1) if options.steps is None else options.steps
    try:
        result = work(steps)
    except ptql.Interrupted as stop:
        result, report.interrupted = stop.result, True
    report.archive = result.save
    report.draw = lambda ax: _draw(options.picture, result, source, ax)
    schedule = result.step_size
    names = [name for name, known in _SCHEDULES.items() if known == schedule]
    report.settings(
        "learning",
        steps=result.steps,
        **({"runs": runs} if runs else {}),
        q0="saved" if saved else _word_or_number(options.q0, np.clip(0, *result.model.box)),
        step_size=names[0] if names else getattr(schedule, "rate", repr(schedule)),
        restart=result.restart or "never",
        seed=result.seed,
    )
    report.details |= {"q": result.q, "visits": result.visits}
    if isinstance(result, Ensemble):
        _describe_many(result, source, report)
    else:
        _describe_one(result, source, report)
    _judge(result, report)


def _default_steps(mdp: MDP, runs: int) -> int:
    """Return a million steps a pair while that is quick, and fewer on larger jobs."""
    pairs = int(mdp.available.sum())
    quick = min(max(10**6 * pairs, 10**7), 10**8, 10**9 // runs)
    return int(rounded(max(quick, 2000 * pairs), 2))


def _word_or_number(text: str | None, default: Any = None) -> Any:
    if text is None:
        return default
    with suppress(ValueError):
        return float(text)
    return text


def _begin(options: Namespace, agent: _agent.Agent, steps: int) -> Run | Ensemble:
    q0, step_size = _word_or_number(options.q0), _word_or_number(options.step_size, "polynomial")
    if isinstance(step_size, str):
        if step_size not in _SCHEDULES:
            raise ValueError(f"step_size must be polynomial, harmonic or a number: {step_size!r}")
        step_size = _SCHEDULES[step_size]
    model = agent.model(abs(checks.real("q0", q0)) if isinstance(q0, float) else 0)
    recorded = options.plot and options.picture in ("errors", "runs")
    settings: dict[str, Any] = {
        "q0": q0,
        "step_size": step_size,
        "restart": _restart(options.restart or "auto"),
        "seed": options.seed or 0,
        "record": ptql.Record(max_bytes=2**27) if recorded else None,
    }
    if options.runs is None:
        return ptql.learn(model, steps, **settings)
    ensemble: Ensemble = ptql.learn_many(model, steps, options.runs, workers=-1, **settings)
    return ensemble


def _restart(text: str) -> int | str | None:
    try:
        return {"auto": "auto", "never": None}[text] if text.isalpha() else _parser.count(text)
    except (KeyError, ArgumentTypeError):
        raise ValueError(f"restart must be auto, never or a whole number, got {text!r}") from None


def _continue(saved: Run | Ensemble, steps: int) -> Run | Ensemble:
    return saved.resume(steps, workers=-1) if isinstance(saved, Ensemble) else saved.resume(steps)


def _describe_one(run: Run, source: Source, report: Report) -> None:
    mdp, best = source.mdp, _policy.best_values(source, report)
    values = _policy.true_values(source, [run.policy], report)[0]
    regret = _policy.regrets(source, best, values)
    report.table(
        "policy",
        "The learned policy, what the agent feels it is worth, and what it earns",
        {
            "state": mdp.state_labels,
            "action": source.actions(run.policy),
            "felt_value": run.q.max(axis=1),
            "true_value": values,
            "optimal_value": best,
            "regret": regret,
        },
    )
    _policy.draw_map(source, run.policy, report)
    facts = {
        "steps_per_second": _speed(run.steps, run.seconds),
        "residual": run.residual,
        "unvisited_pairs": run.unvisited,
        "true_value": float(values @ mdp.initial),
        "optimal_value": float(best @ mdp.initial),
        "regret": float(regret @ mdp.initial),
    }
    report.facts(
        "result",
        facts,
        residual="the largest expected update; 0 at an equilibrium",
        unvisited_pairs=f"of {mdp.available.sum():,}",
        true_value="of the learned policy from the start, without exploration",
        regret="the difference",
    )


def _describe_many(runs: Ensemble, source: Source, report: Report) -> None:
    initial, best = source.mdp.initial, _policy.best_values(source, report)
    values = _policy.true_values(source, runs.policy, report)
    regret = _policy.regrets(source, best, values) @ initial
    report.details["policies"] = source.actions(runs.policy)
    report.table(
        "runs",
        "Each run, with values from the start",
        {
            "run": range(len(runs)),
            "felt_value": _policy.felt(source, runs.q),
            "true_value": values @ initial,
            "regret": regret,
            "residual": runs.residual,
            "unvisited_pairs": runs.unvisited,
        },
    )
    facts = {
        "steps_per_second": _speed(int(runs.steps_done.sum()), runs.seconds),
        "distinct_policies": len(np.unique(runs.policy, axis=0)),
        "optimal_runs": int(np.sum(regret == 0)),
        "optimal_value": float(best @ initial),
        "mean_regret": float(regret.mean()),
        "worst_regret": float(regret.max()),
    }
    report.facts("result", facts, optimal_runs=f"of {len(runs):,}")


def _speed(steps: int, seconds: float) -> int:
    return int(rounded(steps / max(seconds, 1e-9), 3))


def _judge(result: Run | Ensemble, report: Report) -> None:
    values = result.q[..., result.model.mdp.available]
    spread = max(np.ptp(values), 0.1 * np.abs(values).max())
    if np.any(result.unvisited):
        report.notes.append("some pairs were never tried, and still hold q0; raise --steps")
    elif np.max(result.residual) > _UNSETTLED * spread:
        report.notes.append("the residual is large beside Q, which has not settled; raise --steps")


def _draw(picture: str, result: Run | Ensemble, source: Source, ax: Any) -> None:
    first = result[0] if isinstance(result, Ensemble) else result
    if picture == "errors":
        ptql.plot.errors(first, ax=ax)
    elif picture == "runs":
        ptql.plot.runs(result, ax=ax)
    elif picture == "grid":
        source.draw_grid(first, ax)
    else:
        ptql.plot.valuation(result.model, ax=ax)

"""``ptql learn``."""

from __future__ import annotations

from argparse import ArgumentTypeError, Namespace
from contextlib import suppress
from typing import Any

import numpy as np

import ptql
from ptql import MDP, Ensemble, Model, Run, schedules
from ptql.cli import _agent, _parser, _runs, _source
from ptql.cli._output import Output
from ptql.cli._source import Source, rounded
from ptql.cli._waiting import waiting

_SETTINGS = ("discount", "initial", "q0", "step_size", "restart", "seed", "runs")
_SCHEDULES = {"polynomial": schedules.DEFAULT, "harmonic": schedules.Harmonic()}


def run(options: Namespace, output: Output) -> None:
    source = _source.load(options, output)
    saved, model = source.saved, _agent.choose(options, source, output)
    if options.plot and options.picture == "valuation" and not model.learner.on_policy:
        raise ValueError(f"{model.learner.rule} has another mean field, and no valuation picture")
    if saved:
        _source.refuse(options, _SETTINGS, "cannot change in a saved run, which learn continues")
        if options.plot and options.picture in ("errors", "runs") and saved.history is None:
            raise ValueError("the saved run has no history to draw: it was made without --plot")
    starts = [word_or_number(text) for text in options.q0 or ()]
    runs = len(saved) if isinstance(saved, Ensemble) else options.runs
    if options.device == "cuda" and (isinstance(saved, Run) or (runs is None and len(starts) < 2)):
        raise ValueError("--device cuda is for many runs at once: give --runs, or a saved ensemble")
    total = (1 if runs is None else runs) * max(len(starts), 1)
    steps = _default_steps(source.mdp, total or 1) if options.steps is None else options.steps
    try:
        result = (
            _continue(options, saved, steps, model)
            if saved
            else _begin(options, model, steps, starts)
        )
    except ptql.Interrupted as stop:
        if not isinstance(stop.result, (Run, Ensemble)):  # the search for a start was stopped
            raise
        result, output.interrupted = stop.result, True
    output.archive = result.save
    output.draw = lambda ax: _draw(options.picture, result, source, ax)
    schedule = result.step_size
    names = [name for name, known in _SCHEDULES.items() if known == schedule]
    starts = starts or ["saved" if saved else float(np.clip(0, *model.box))]
    output.settings(
        "learning",
        steps=result.steps,
        **({"runs": runs} if runs else {}),
        q0=starts if len(starts) > 1 else starts[0],
        step_size=names[0] if names else getattr(schedule, "rate", repr(schedule)),
        restart=result.restart or "never",
        seed=result.seed,
    )
    output.details |= {"q": result.q, "visits": result.visits}
    with waiting("judging the result"):
        _runs.describe(result, starts, source, output)


def _default_steps(mdp: MDP, runs: int) -> int:
    """Return a million steps a pair while that is quick, and fewer on larger jobs."""
    pairs = int(mdp.available.sum())
    quick = min(max(10**6 * pairs, 10**7), 10**8, 10**9 // runs)
    return int(rounded(max(quick, 2000 * pairs), 2))


def word_or_number(text: str) -> Any:
    with suppress(ValueError):
        return float(text)
    return text


def _begin(options: Namespace, model: Model, steps: int, starts: list[Any]) -> Run | Ensemble:
    recorded = options.plot and options.picture in ("errors", "runs")
    runs, seed = options.runs, options.seed or 0
    q0 = starts[0] if starts else None
    if len(starts) > 1:
        each = 1 if runs is None else runs
        begun = (ptql.learn_many(model, 0, each, q0=start, seed=seed) for start in starts)
        q0, runs = np.concatenate([ensemble.q for ensemble in begun]), each * len(starts)
    settings: dict[str, Any] = {
        "q0": q0,
        "step_size": read_step_size(
            "polynomial" if options.step_size is None else options.step_size
        ),
        "restart": read_restart("auto" if options.restart is None else options.restart),
        "seed": seed,
        "record": ptql.Record(max_bytes=2**27) if recorded else None,
    }
    if runs is None:
        return ptql.learn(model, steps, **settings)
    ensemble: Ensemble = ptql.learn_many(model, steps, runs, **_workers(options), **settings)
    return ensemble


def read_step_size(text: str) -> Any:
    step_size = word_or_number(text)
    if isinstance(step_size, str) and step_size not in _SCHEDULES:
        raise ValueError(f"step_size must be polynomial, harmonic or a number: {step_size!r}")
    return _SCHEDULES[step_size] if isinstance(step_size, str) else step_size


def read_restart(text: str) -> int | str | None:
    try:
        return {"auto": "auto", "never": None}[text] if text.isalpha() else _parser.count(text)
    except (KeyError, ArgumentTypeError):
        raise ValueError(f"restart must be auto, never or a whole number, got {text!r}") from None


def _workers(options: Namespace) -> dict[str, Any]:
    return {"device": "cuda"} if options.device == "cuda" else {"workers": -1}


def _continue(
    options: Namespace, saved: Run | Ensemble, steps: int, model: Model
) -> Run | Ensemble:
    changes: dict[str, Any] = {} if model.learner == saved.model.learner else {"model": model}
    if isinstance(saved, Ensemble):
        changes |= _workers(options)
    return saved.resume(steps, **changes)


def _draw(picture: str, result: Run | Ensemble, source: Source, ax: Any) -> None:
    if picture == "errors":
        ptql.plot.errors(result, ax=ax)
    elif picture == "runs":
        ptql.plot.runs(result, ax=ax)
    elif picture == "grid":
        source.draw_grid(result[0] if isinstance(result, Ensemble) else result, ax)
        if isinstance(result, Ensemble):
            ax.set_title(f"Run 0 of {len(result):,}")
    else:
        ptql.plot.valuation(result.model, ax=ax)

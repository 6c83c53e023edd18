"""``ptql escape``."""

from __future__ import annotations

import math
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import ptql
from ptql import Model, escape
from ptql.cli import _agent, _learn, _source
from ptql.cli._output import Output
from ptql.cli._waiting import waiting
from ptql.escape._landscape import landscape

_T = TypeVar("_T")
_STEP_SIZES = 0.2, 0.1, 0.05
_MOST_STARTS = 12
_SURVIVAL_RUNS, _SURVIVAL_STEPS = 400, 10**6


def run(options: Namespace, output: Output) -> None:
    source = _source.load(options, output)
    model = _agent.choose(options, source, output)
    rates = options.step_size or ([] if options.steps is not None else [*map(str, _STEP_SIZES)])
    sizes = [_learn.read_step_size(text) for text in rates or ["polynomial"]]
    with waiting("looking for equilibria"):
        starts, until = _starts(model, options), _target(model, options)
    shared = {"seed": options.seed, "time_limit": options.time_limit, "workers": -1}
    shared["restart"] = _learn.read_restart(options.restart)
    output.settings(
        "escape", until=_describe(options), restart=options.restart, rel_error=options.rel_error,
        seed=options.seed, time_limit=options.time_limit,
    )  # fmt: skip
    if options.steps is not None:
        if options.plot or options.shares:
            raise ValueError("--steps gives chances, which go with neither --plot nor --shares")
        find = partial(escape.chance, steps=options.steps, rel_error=options.rel_error, **shared)
        title = f"Chance of being in the target after {options.steps:,} steps, with a 95% interval"
        _tabulate(
            output,
            "chances",
            title,
            "probability",
            starts,
            sizes,
            partial(find, model, until=until),
        )
        return
    find_time = partial(escape.mean_time, model, until=until, rel_error=options.rel_error, **shared)
    title = "Mean steps to the target, with a 95% interval"
    times = _tabulate(output, "times", title, "steps", starts, sizes, find_time)
    output.draw = lambda ax: ptql.plot.escape_times(times, ax=ax)
    if options.shares and not output.interrupted:
        _shares(output, model, sizes, rel_error=options.rel_error, **shared)
    if options.picture == "survival":
        output.draw = None
        passage = partial(escape.first_passage, model, until=until, runs=_SURVIVAL_RUNS, **shared)
        curves = {
            f"from {name}, step size {size:g}": passage(
                start=start, step_size=size, max_steps=_SURVIVAL_STEPS
            )
            for name, start in starts.items()
            for size in sizes
            if not output.interrupted
        }
        output.draw = (lambda ax: ptql.plot.survival(curves, ax=ax)) if curves else None


def _equilibrium(model: Model, option: str, number: int) -> ptql.meanfield.Equilibrium:
    land = landscape(model)
    if land.refusal:
        raise ValueError(f"{option} needs the equilibria, but {land.refusal}")
    if number >= len(land.found):
        raise ValueError(
            f"{option} must be a number that `ptql equilibria` lists, from 0 to "
            f"{len(land.found) - 1}; got {number}"
        )
    return land.found[number]


def _starts(model: Model, options: Namespace) -> dict[str, Any]:
    """Return each start by its name: those given, or else every stable equilibrium."""
    starts: dict[str, Any] = {
        f"q0 {text}": _learn.word_or_number(text) for text in options.q0 or ()
    }
    numbers = options.start or []
    if not (starts or numbers):
        land = landscape(model)
        if land.refusal:
            raise ValueError(f"give --q0, and --above or --below: {land.refusal}")
        numbers = [i for i, each in enumerate(land.found) if each.stable and i != options.until]
        if not 0 < len(numbers) <= _MOST_STARTS:
            raise ValueError(f"choose a start with --start or --q0, given {land.found}")
    return starts | {f"equilibrium {i}": _equilibrium(model, "--start", i) for i in numbers}


def _target(model: Model, options: Namespace) -> Any:
    weights = {tuple(pair): 1 for pair in options.pair} if options.pair else None
    if options.above is not None:
        return escape.Above(options.above, weights)
    if options.below is not None:
        return escape.Below(options.below, weights)
    if weights:
        raise ValueError("--pair chooses the entries for --above or --below, so it needs one")
    if options.until is None and (refusal := landscape(model).refusal):
        raise ValueError(f"give --above or --below: {refusal}")
    return None if options.until is None else _equilibrium(model, "--until", options.until)


def _describe(options: Namespace) -> str:
    entries = " and ".join(f"Q({state}, {action})" for state, action in options.pair or ())
    mean = entries if len(options.pair or ()) == 1 else f"the mean of {entries or 'Q'}"
    for word, level in (("above", options.above), ("below", options.below)):
        if level is not None:
            return f"{mean} is {word} {level:g}"
    return "another stable equilibrium" if options.until is None else f"equilibrium {options.until}"


def _so_far(output: Output, find: Callable[[], _T]) -> _T:
    try:
        return find()
    except ptql.Interrupted as stop:
        output.interrupted = True
        result: _T = stop.result
        return result


def _rounded(value: float) -> float:
    """No more digits are known."""
    return float(f"{value:.4g}")


def _tabulate(
    output: Output,
    name: str,
    title: str,
    value: str,
    starts: dict[str, Any],
    sizes: list[Any],
    find: Callable[..., Any],
) -> dict[str, list[Any]]:
    """Add a row for each start and step size, and return the results by start."""
    found: dict[str, list[Any]] = {}
    rows: list[tuple[Any, ...]] = []
    for label, start in starts.items():
        for size in sizes:
            if output.interrupted:
                break
            result = _so_far(output, partial(find, start, step_size=size))
            shown = size if isinstance(size, float) else type(size).__name__.lower()
            found.setdefault(f"from {label}", []).append(result)
            numbers = getattr(result, value), *result.interval
            rows.append((label, shown, *map(_rounded, numbers), result.method))
            if result.reason:
                verdict = {math.inf: "infinite, as "}.get(
                    numbers[0], "cannot tell, as " * (not result.reliable)
                )
                where = f"from {label}" + f" at step size {shown}" * (result.method != "bounds")
                output.notes.append(f"{where}: {verdict}{result.reason}")
    names = "start", "step_size", value, "low", "high", "method"
    output.table(name, title, dict(zip(names, zip(*rows, strict=True), strict=True)))
    return found


def _shares(output: Output, model: Model, sizes: list[Any], **settings: Any) -> None:
    find = partial(escape.long_run, model, **settings)
    lives = [_so_far(output, partial(find, step_size=s)) for s in sizes if not output.interrupted]
    found = landscape(model).found
    numbers = [number for number, each in enumerate(found) if each.stable]
    columns = {
        "step_size": [life.step_size for life in lives],
        **{f"at_{n}": [_rounded(life.shares[i]) for life in lives] for i, n in enumerate(numbers)},
        "regret": [_rounded(life.regret) for life in lives],
        "low": [_rounded(life.regret_interval[0]) for life in lives],
        "high": [_rounded(life.regret_interval[1]) for life in lives],
    }
    output.table(
        "shares", "Shares of an endless life at each equilibrium, and the mean regret", columns
    )
    output.notes += [f"shares at step size {x.step_size:g}: {x.reason}" for x in lives if x.reason]

"""How long traps last: mean times against the step size, and survival curves."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import TYPE_CHECKING, Any

import numpy as np

from ptql._util import checks
from ptql.escape import MeanTime, Passages
from ptql.plot import _style

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_TICKS = 8


def escape_times(
    times: Sequence[MeanTime] | Mapping[Any, Sequence[MeanTime]], *, ax: Axes | None = None
) -> Axes:
    """Draw mean times against the step size, with their 95% intervals.

    The step sizes are spaced by their inverses, so that a time like exp(barrier / step size) is a
    straight line. A time that cannot be told is an arrow up from its lower bound.

    Parameters
    ----------
    times : sequence of MeanTime, or a mapping from names to such sequences
        From `ptql.escape.mean_time`, one for each step size.
    ax : matplotlib.axes.Axes, optional
    """
    curves = {
        name: sorted(
            (checks.instance("each of times", each, MeanTime) for each in group),
            key=lambda each: each.step_size,
        )
        for name, group in _named(times).items()
    }
    rates = sorted({each.step_size for group in curves.values() for each in group})
    if not rates:
        raise ValueError("times is empty")
    ax = _style.canvas(ax, "step size, spaced by its inverse", "mean steps to escape")
    for (name, group), colour in zip(curves.items(), cycle(_style.COLOURS)):
        x, y, low, high = np.reshape(
            [(1 / t.step_size, t.steps, *t.interval) for t in group], (-1, 4)
        ).T
        known, unknown = (y > 0) & (y < math.inf), np.isnan(y) & (low > 0)
        ax.errorbar(
            x[known], y[known], [(y[known] - low[known]), (high[known] - y[known])], color=colour,
            marker="o", markersize=3.5, linewidth=1.2, capsize=3, label=name,
        )  # fmt: skip
        ax.plot(
            x[unknown],
            low[unknown],
            linestyle="",
            marker=r"$\uparrow$",
            markersize=12,
            color=colour,
        )
    steps = [each.steps for group in curves.values() for each in group]
    counts = {"infinite": np.isinf(steps).sum(), "not known": np.isnan(steps).sum()}
    if remarks := [f"{count} {what}" for what, count in counts.items() if count]:
        _style.remark(ax, f"of these times, {' and '.join(remarks)}")
    ticks = _apart([1 / rate for rate in reversed(rates)])
    ax.set_xticks(ticks, [_style.number(1 / tick, 3) for tick in ticks])
    if not any(np.size(line.get_ydata()) for line in ax.lines):  # no time to take a scale from
        ax.set_ylim(1, 10)
    ax.set_yscale("log")
    if isinstance(times, Mapping):
        _style.legend(ax)
    return ax


def survival(passages: Passages | Mapping[Any, Passages], *, ax: Axes | None = None) -> Axes:
    """Draw the share of runs that have not yet arrived, with a 95% band.

    The scale is logarithmic, so a stay with no memory is a straight line. A cross marks where a
    curve ends with runs that are censored.

    Parameters
    ----------
    passages : Passages, or a mapping from names to them
        From `ptql.escape.first_passage`.
    ax : matplotlib.axes.Axes, optional
    """
    curves = {
        name: checks.instance("passages", each, Passages) for name, each in _named(passages).items()
    }
    if not curves:
        raise ValueError("passages is empty")
    ax = _style.canvas(ax, "steps", "share of runs that have not arrived")
    for (name, runs), colour in zip(curves.items(), cycle(_style.COLOURS)):
        steps = np.unique(
            np.append(np.quantile(runs.steps, np.linspace(0, 1, 2000), method="lower"), 0)
        )
        chances, low, high = runs._survival(steps)
        ax.step(steps, chances, where="post", color=colour, label=name)
        ax.fill_between(steps, low, high, step="post", color=colour, alpha=0.2, linewidth=0)
        if runs.censored:
            ax.plot(steps[-1], chances[-1], "x", color=colour)
    ax.set_yscale("log")
    ax.set_ylim(max(ax.get_ylim()[0], 0.7 / max(len(each.steps) for each in curves.values())), 1.05)
    ax.set_xlim(left=0)
    ax.ticklabel_format(axis="x", scilimits=(0, 5), useMathText=True)
    if isinstance(passages, Mapping):
        _style.legend(ax)
    return ax


def _named(given: Any) -> dict[str | None, Any]:
    if isinstance(given, Mapping):
        return {str(name): each for name, each in given.items()}
    return {None: [given] if isinstance(given, MeanTime) else given}


def _apart(ticks: list[float]) -> list[float]:
    """Return those of some increasing ticks whose labels have room."""
    kept, room = ticks[:1], (ticks[-1] - ticks[0]) / (1.5 * _MOST_TICKS)
    for tick in ticks[1:]:
        if tick - kept[-1] >= room:
            kept.append(tick)
    return kept

"""Pictures of fitted models: their estimates, comparison, recovery and predictions."""

from __future__ import annotations

from itertools import cycle
from typing import TYPE_CHECKING

import numpy as np

from ptql._util import checks
from ptql.plot import _style

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from ptql import fitting


def estimates(fit: fitting.Fit, parameter: str | None = None, *, ax: Axes | None = None) -> Axes:
    """Draw each subject's estimate, and each group's mean with its 95% interval.

    Parameters
    ----------
    fit : fitting.Fit
    parameter : str, optional
        Shown with each subject's interval. By default all are shown, as shares of their ranges.
    ax : matplotlib.axes.Axes, optional
    """
    from ptql.fitting import Fit

    ranges = checks.instance("fit", fit, Fit).family.ranges
    groups = {str(label): group for label, group in fit.groups.items()} or {"group": fit.group}
    if parameter is not None:
        checks.choice("parameter", parameter, list(ranges))
    ax = _style.canvas(
        ax, *(("share of the range", "") if parameter is None else ("subjects", parameter))
    )
    for index, ((label, group), colour) in enumerate(zip(groups.items(), cycle(_style.COLOURS))):
        members = np.flatnonzero(fit.choices.group == index)
        if parameter is not None:
            members = members[np.argsort(fit.parameters[parameter][members])]
            x = np.count_nonzero(fit.choices.group < index) + 1 + np.arange(len(members))
            ends = x[0] - 0.5, x[-1] + 0.5
            ax.vlines(x, *fit.interval[parameter][members].T, color=colour, lw=0.8, alpha=0.4)
            ax.plot(x, fit.parameters[parameter][members], ".", color=colour, ms=4)
            ax.fill_between(ends, *group.interval[parameter], color=colour, alpha=0.2, lw=0)
            ax.hlines(group.mean[parameter], *ends, color=colour, label=f"{label} mean")
            continue
        scatter = ((np.arange(len(members)) * 0.618) % 1 - 0.5) * 0.45 / len(groups)
        for row, (name, (low, high)) in enumerate(ranges.items()):
            y = row + 0.75 * ((index + 0.5) / len(groups) - 0.5)
            shares = (fit.parameters[name][members] - low) / (high - low)
            ax.plot(shares, y + scatter, ".", color=colour, ms=4, mew=0, alpha=0.45)
            ax.hlines(y, *(group.interval[name] - low) / (high - low), color=_style.INK, zorder=3)
            mean = (group.mean[name] - low) / (high - low)
            ax.plot(mean, y, "o", color=colour, mec=_style.INK, zorder=4, label=f"{label} mean")
    if parameter is None:
        names = [f"{name}\n[{low:g}, {high:g}]" for name, (low, high) in ranges.items()]
        ax.set_yticks(range(len(names)), names, **_style.VERBATIM)
        ax.set(xlim=(-0.02, 1.02), ylim=(len(names) - 0.5, -0.5))
    if not fit.converged:
        _style.remark(ax, "not converged")
    _style.legend(ax, inside=False)
    return ax


def comparison(scores: fitting.Comparison, *, ax: Axes | None = None) -> Axes:
    """Draw how far each model falls behind the best, with two standard errors either side.

    Parameters
    ----------
    scores : fitting.Comparison
    ax : matplotlib.axes.Axes, optional
    """
    from ptql.fitting import Comparison

    held_out = checks.instance("scores", scores, Comparison).held_out
    totals = np.array(list((held_out or scores.log_evidence).values()))
    measure = "held-out log-likelihood" if held_out else "log evidence"
    ax = _style.canvas(ax, f"{measure}, less the best model's", "model")
    rows, errors = np.arange(len(totals)), 2 * np.array(list(scores.error.values()))
    ax.axvline(0, color=_style.GREY, lw=0.8)
    ax.errorbar(totals - totals[0], rows, xerr=errors, fmt="o", color=_style.BLUE)
    ax.set_yticks(rows, scores.models, **_style.VERBATIM)
    ax.set_ylim(len(rows) - 0.5, -0.5)
    return ax


def recovery(
    result: fitting.Recovery | fitting.ModelRecovery,
    parameter: str | None = None,
    *,
    ax: Axes | None = None,
) -> Axes:
    """Draw estimates against the truth, or which model wins on the subjects of each.

    Parameters
    ----------
    result : fitting.Recovery or fitting.ModelRecovery
    parameter : str, optional
        By default all are shown, as shares of their ranges.
    ax : matplotlib.axes.Axes, optional
    """
    from ptql.fitting import ModelRecovery, Recovery

    if isinstance(result, ModelRecovery):
        ax = _style.canvas(ax, f"best by {result.criterion.upper()}", "simulated")
        ax.imshow(result.confusion, cmap="Blues", vmin=0, vmax=1)
        for (row, column), share in np.ndenumerate(result.confusion):
            colour = "white" if share > 0.6 else _style.INK
            ax.text(column, row, f"{share:.0%}", ha="center", va="center", color=colour)
        for set_ticks in (ax.set_xticks, ax.set_yticks):
            set_ticks(range(len(result.models)), result.models, **_style.VERBATIM)
        return ax
    ranges = checks.instance("result", result, Recovery).fit.family.ranges
    names = (
        list(ranges) if parameter is None else [checks.choice("parameter", parameter, list(ranges))]
    )
    what = parameter or "share of the range"
    ax = _style.canvas(ax, f"true {what}", f"estimated {what}")
    for name, colour, marker in zip(names, cycle(_style.COLOURS), cycle("os^Dv")):
        low, high = (0, 1) if parameter else ranges[name]
        x, y = ((each[name] - low) / (high - low) for each in (result.truth, result.fit.parameters))
        label = f"{name}, r = {_style.number(result.correlation[name], 2)}"
        ax.plot(x, y, marker, color=colour, ms=4, mew=0, alpha=0.7, label=label)
        if parameter:
            ax.vlines(x, *result.fit.interval[name].T, color=colour, lw=0.8, alpha=0.3)
    ax.axline((x[0], x[0]), slope=1, color=_style.GREY, lw=0.8, zorder=0)
    _style.legend(ax, inside=False)
    return ax


def predictions(
    check: fitting.PredictiveCheck, *, stays: bool = False, ax: Axes | None = None
) -> Axes:
    """Draw the observed shares of the actions as dots, on the 95% bands that the fit predicts.

    Parameters
    ----------
    check : fitting.PredictiveCheck
    stays : bool
        Draw instead how often an action is repeated after a worse and a better outcome.
    ax : matplotlib.axes.Axes, optional
    """
    from ptql.fitting import PredictiveCheck

    actions = len(checks.instance("check", check, PredictiveCheck).actions)
    ax = _style.canvas(ax, "decision", "share of the choices")
    rows = range(actions, len(check.statistics)) if stays else range(actions)
    for row, colour, marker in zip(rows, cycle(_style.COLOURS), cycle("os^Dv")):
        ax.fill_between(check.trials, *check.interval[row].T, color=colour, alpha=0.2, lw=0)
        ax.plot(check.trials, check.predicted[row], color=colour, lw=1)
        ax.plot(
            check.trials, check.observed[row], marker, color=colour, label=check.statistics[row]
        )
    _style.remark(ax, "dots: observed; bands: predicted")
    _style.legend(ax, inside=False)
    return ax

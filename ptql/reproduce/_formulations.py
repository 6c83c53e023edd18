"""Distorting the future return, beside distorting the total."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from ptql import meanfield, plot
from ptql._model.model import Model
from ptql._util.types import Floats
from ptql.plot import _style
from ptql.reproduce._findings import Finding, observed
from ptql.reproduce._lab import (
    GENTLE,
    NEAR,
    STRETCHED,
    Lab,
    all_equilibria,
    at_discount,
    both_ends,
    count,
    one_state,
    random_model,
)
from ptql.valuations import Logistic

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_FORMS = "future", "total"


def side_by_side(lab: Lab) -> Iterator[Finding]:
    figure, steps = "formulations.png", lab.size(10**6, 3 * 10**5)
    models = [random_model(seed=seed) for seed in range(lab.size(20, 2))]
    gaps, alike = [], []
    for model in models:
        for each in (model, model.replace(valuation=GENTLE)):
            total = each.replace(distort="total")
            gaps.append(both_ends(total, steps)[1])
            alike.append(len(all_equilibria(total).stable) == len(all_equilibria(each).stable))
    usual = np.array([_extremes(model) for model in models])
    odd = _extremes(one_state([2, 2], Logistic(10, 1, 6)))
    values = np.arange(25, 100, lab.size(1, 10)) / 100
    regions = [meanfield.regions(at_discount(value, "total")) for value in values]
    both = np.array([bool(each.lower and each.upper and each.a is not None) for each in regions])

    titles = (
        "Future returns distorted",
        "Total returns distorted",
        "Steep models",
        "Stable regions, total returns distorted",
    )
    with lab.figure(figure, *titles) as axes:
        axes[1].sharey(axes[0])
        for ax, form in zip(axes, _FORMS, strict=False):
            model = models[0].replace(distort=form)
            step = lab.size(0.03, 0.1)
            family = meanfield.branches(model, "midpoint", 2, 9, step=step, time_limit=60)
            plot.bifurcation(family, ax=ax)
        _draw_extremes(axes[2], usual)
        _draw_regions(axes[3], values, regions)

    reached = np.array(gaps) < NEAR
    yield Finding(
        "alternate formulation",
        "The alternate formulation, which distorts the total return, converges and shows the same "
        "trends.",
        f"{count(reached)} runs from an end of the box reached the extreme equilibrium on that "
        f"side. In {count(alike)} models both formulations had equally many stable equilibria.",
        observed([*reached.ravel(), *alike]),
        f"The steep and the gentle valuation; {steps:,} updates.", figure,
    )  # fmt: skip
    wider = [_is_wider(each) for each in usual]
    yield Finding(
        "wider extremes",
        "Its maximal equilibrium is higher than the original's, and its minimal one lower.",
        f"So it was, in the mean over entries, in {count(wider)} steep models. In a one-state "
        f"model the maximal one is {odd[1, 1].mean():.6f}, and the original's "
        f"{odd[0, 1].mean():.6f}.",
        observed([*wider, _is_wider(odd)]), "The one-state model: rewards 2, Lg(10, 1, 6).", figure,
    )  # fmt: skip

    yield Finding(
        "alternate regions",
        "Its two stable regions are more likely to exist for high α.",
        f"Both existed at {count(both[values < 0.6])} discounts below 0.6, and at "
        f"{count(both[values >= 0.6])} from there on.",
        observed([both[values >= 0.6].mean() > both[values < 0.6].mean()]),
        f"α from 0.25, with {STRETCHED}.", figure,
    )  # fmt: skip


def _draw_extremes(ax: Axes, extremes: Floats) -> None:
    _style.canvas(ax, "random model", "mean Q, minimal and maximal equilibrium")
    ax.locator_params("x", integer=True)
    for i, (form, marker) in enumerate(zip(_FORMS, "ox", strict=True)):
        means = extremes[:, i].mean(axis=(2, 3))
        ax.plot(means, marker, ms=4, color=_style.COLOURS[i], label=[form] * 2)
    _style.legend(ax)


def _draw_regions(ax: Axes, discounts: Floats, regions: list[meanfield.Regions]) -> None:
    _style.canvas(ax, "discount α", "Q / K")
    for side, colour in (("lower", _style.BLUE), ("upper", _style.VERMILION)):
        walls = [np.divide(getattr(each, side) or [np.nan] * 2, each.box.high) for each in regions]
        low, high = np.transpose(walls)
        ax.fill_between(discounts, low, high, color=colour, alpha=0.6, lw=0, label=side)
    _style.legend(ax)


def _extremes(model: Model) -> Floats:
    """Return tables by formulation, and then minimal and maximal."""
    forms = [model.replace(distort=form) for form in _FORMS]
    return np.array([[meanfield.minimal(each).q, meanfield.maximal(each).q] for each in forms])


def _is_wider(extremes: Floats) -> bool:
    (low, high), (total_low, total_high) = extremes.mean(axis=(2, 3))
    return bool(total_low < low and total_high > high)

"""The valuation, with the points and regions of the theory."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ptql import meanfield
from ptql._learning.results.convergence import has_mean_field
from ptql._model import invariance
from ptql._model.invariance import Box
from ptql._model.model import Model
from ptql.meanfield import _inputs
from ptql.plot import _style

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def valuation(model: Model, *, box: Sequence[float] | None = None, ax: Axes | None = None) -> Axes:
    """Draw the valuation u with the points a and b, the stable regions, and the curves u₁ and u₂.

    Between a and b the slope of u reaches 1 / discount. u₁(x) and u₂(x) are the least and the
    greatest target while Q is at x, so Q rises where u₁ is above the diagonal and falls where u₂
    is below it. See `ptql.meanfield.regions`. Under softmax there are only the curves.

    Parameters
    ----------
    model : Model
    box : (low, high), optional
        The range of Q, instead of ``model.outer_box``. On a side that is infinite, the picture
        ends beyond the last equilibrium.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import ptql
    >>> model = ptql.Model(ptql.mdps.four_equilibria(), ptql.Logistic(10, 2, 6))
    >>> valuation(model).get_xlabel()
    'x'
    """
    sides = _inputs.box(model, box)
    if not model.learner.on_policy:
        raise ValueError(f"the picture is of the rule 'prospect', not of {model.learner.rule!r}")
    found = meanfield.regions(model, box=box) if model.choice.monotone else None
    ends = {"a": found.a, "b": found.b} if found else {}
    points = {name: x for name, x in ends.items() if x is not None}
    bounded, steep = np.isfinite(sides).all(), list(points.values())
    frame = sides if bounded else _frame(model, sides)
    reach = [*frame, *invariance.arguments(model, *frame)]
    if not bounded:  # the steep part can go on for ever
        points = {name: x for name, x in points.items() if min(reach) < x < max(reach)}
    reach += points.values()
    margin = 0.03 * (np.ptp(reach) or 1)
    x = np.linspace(min(reach) - margin, max(reach) + margin, 600)
    if steep:  # it can be far narrower than the box
        a, b = steep
        x = np.union1d(x, np.clip(np.linspace(3 * a - 2 * b, 3 * b - 2 * a, 200), x[0], x[-1]))
    first, last = model.valuation.domain
    u1, u2 = (invariance.extreme_target(model, x, side) for side in (-1, 1))
    defined = x[(first <= x) & (x <= last)]

    ax = _style.canvas(ax, "x", "value")
    ax.plot(defined, model.valuation(defined), color=_style.INK, lw=2, label="u(x)", zorder=3)
    ax.plot(x, x, color=_style.GREY, lw=1, label="diagonal")
    ax.plot(x, u1, color=_style.BLUE, ls="--", label="u₁, least target")
    ax.plot(x, u2, color=_style.VERMILION, ls="-.", label="u₂, greatest target")
    for region in dict.fromkeys([found.lower, found.upper] if found else []):
        if region:
            ax.axvspan(*region, color=_style.SKY, alpha=0.2, lw=0, label="stable region")
    if found is None:
        _style.remark(ax, f"no regions: the theorems do not cover {type(model.choice).__name__}")
    elif found.unstable:
        ax.axvspan(
            *found.unstable, fc="none", ec=_style.ORANGE, alpha=0.35, hatch="//", lw=0,
            label="unstable region",
        )  # fmt: skip
    for name, place in points.items():
        outward = -1 if name == "a" else 1
        room = place - x[0] if outward < 0 else x[-1] - place
        cramped = room < 0.15 * (x[-1] - x[0])  # then it goes inward, under the other label
        side = -outward if cramped else outward
        ax.axvline(place, color=_style.INK, lw=0.8, ls=":")
        ax.annotate(
            f"{name} = {_style.number(place, 3)}", (place, 1), (4 * side, -17 if cramped else -4),
            ax.get_xaxis_transform(), "offset points", ha="right" if side < 0 else "left", va="top",
        )  # fmt: skip
    ax.set_xlim(x[0], x[-1])
    if not bounded:  # a curve that runs away would flatten the rest
        ax.set_ylim(*np.clip(ax.get_ylim(), 2 * x[0] - x[-1], 2 * x[-1] - x[0]))
    _style.legend(ax)
    return ax


def _frame(model: Model, sides: Box) -> Box:
    """Return `sides`, with an infinite one brought in to just beyond all that there is to see."""
    tables = np.empty(0)
    if has_mean_field(model):
        tables = meanfield.equilibria(model, box=sides, time_limit=1).q
    marks = np.array([*sides, 0, *model.mdp.reward_range, *tables.ravel()])
    low, high = (end(marks[np.isfinite(marks)]) for end in (np.min, np.max))
    margin = (high - low) / 2 or 1
    return Box(*np.clip([low - margin, high + margin], *sides).tolist())

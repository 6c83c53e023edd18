"""The valuation, with the points and regions of the theory."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ptql import meanfield
from ptql._model import invariance
from ptql._model.model import Model
from ptql.plot import _style

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def valuation(model: Model, *, box: Sequence[float] | None = None, ax: Axes | None = None) -> Axes:
    """Draw the valuation u with the points a and b, the stable regions, and the curves u₁ and u₂.

    Between a and b the slope of u reaches 1 / discount. u₁(x) and u₂(x) are the least and the
    greatest target while Q is at x, so Q rises where u₁ is above the diagonal and falls where u₂
    is below it. See `ptql.meanfield.regions`.

    Parameters
    ----------
    model : Model
    box : (low, high), optional
        The range of Q, instead of ``model.box``. It is needed if that has an infinite side.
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
    found = meanfield.regions(model, box=box)
    points = {name: x for name, x in (("a", found.a), ("b", found.b)) if x is not None}
    reach = [*found.box, *invariance.arguments(model, *found.box), *points.values()]
    margin = 0.03 * (np.ptp(reach) or 1)
    x = np.linspace(min(reach) - margin, max(reach) + margin, 600)
    if points:  # the steep part can be far narrower than the box
        a, b = points.values()
        x = np.union1d(x, np.clip(np.linspace(3 * a - 2 * b, 3 * b - 2 * a, 200), x[0], x[-1]))
    first, last = model.valuation.domain
    defined = x[(first <= x) & (x <= last)]

    ax = _style.canvas(ax, "x", "value")
    ax.plot(defined, model.valuation(defined), color=_style.INK, lw=2, label="u(x)", zorder=3)
    ax.plot(x, x, color=_style.GREY, lw=1, label="diagonal")
    ax.plot(x, found.u1(x), color=_style.BLUE, ls="--", label="u₁, least target")
    ax.plot(x, found.u2(x), color=_style.VERMILION, ls="-.", label="u₂, greatest target")
    for region in dict.fromkeys([found.lower, found.upper]):
        if region:
            ax.axvspan(*region, color=_style.SKY, alpha=0.2, lw=0, label="stable region")
    if found.unstable:
        ax.axvspan(
            *found.unstable, fc="none", ec=_style.ORANGE, alpha=0.35, hatch="//", lw=0,
            label="unstable region",
        )  # fmt: skip
    for (name, place), outward in zip(points.items(), (-1, 1), strict=False):
        room = place - x[0] if outward < 0 else x[-1] - place
        cramped = room < 0.15 * (x[-1] - x[0])  # then it goes inward, under the other label
        side = -outward if cramped else outward
        ax.axvline(place, color=_style.INK, lw=0.8, ls=":")
        ax.annotate(
            f"{name} = {_style.number(place, 3)}", (place, 1), (4 * side, -17 if cramped else -4),
            ax.get_xaxis_transform(), "offset points", ha="right" if side < 0 else "left", va="top",
        )  # fmt: skip
    ax.set_xlim(x[0], x[-1])
    _style.legend(ax)
    return ax

"""The regions of two parameters."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from ptql._util import checks
from ptql.meanfield import PhaseDiagram
from ptql.plot import _style

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_ROOM = 0.05  # share of the rectangle that a region needs for its words


def phase_diagram(diagram: PhaseDiagram, *, ax: Axes | None = None) -> Axes:
    """Draw regions shaded by their number of stable equilibria, with their boundaries and cusps.

    A region that has room for it shows its worst regret, unless no region has any.

    Parameters
    ----------
    diagram : PhaseDiagram
        From `ptql.meanfield.phase_diagram`.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import ptql
    >>> model = ptql.Model(ptql.MDP([[[1]]], [2], 0.8), ptql.Logistic(10, 2, 6))
    >>> ranges = {"steepness": (0.2, 2), "midpoint": (3, 9)}
    >>> phase_diagram(ptql.meanfield.phase_diagram(model, ranges)).get_ylabel()
    'midpoint'
    """
    first, second = checks.instance("diagram", diagram, PhaseDiagram).names
    ax = _style.canvas(ax, first.replace("_", " "), second.replace("_", " "))
    _shade(ax, diagram)
    styles: dict[str, dict[str, Any]] = {
        "fold": {"color": _style.INK, "lw": 1.4},
        "branch point": {"color": _style.PURPLE, "lw": 1.4, "ls": "-."},
        "policy switch": {"color": _style.VERMILION, "lw": 1.4, "ls": "--"},
    }
    kinds = diagram.folds, diagram.branch_points, diagram.switches
    for (label, style), curves in zip(styles.items(), kinds, strict=True):
        for curve in curves:
            ax.plot(*curve.parameters.T, label=label, **style)
    if diagram.cusps:
        tips = np.transpose([cusp.parameters for cusp in diagram.cusps])
        ax.plot(*tips, "o", mfc="white", mec=_style.INK, ms=5.5, label="cusp", zorder=5)
    if any(region.worst_regret > 0 for region in diagram.regions):
        for region in diagram.regions:
            if region.area >= _ROOM and not np.isnan(region.worst_regret):
                words = f"worst regret\n{_style.number(region.worst_regret, 3)}"
                words = words if region.worst_regret else "no regret"
                x, y = region.parameters
                ax.text(x, y, words, ha="center", va="center", size="small")
    if not diagram.finished:
        _style.remark(ax, "unfinished: boundaries may be missing")
    ax.set(xlim=diagram.ranges[0], ylim=diagram.ranges[1])
    if ax.get_legend_handles_labels()[1]:
        _style.legend(ax)
    return ax


def _shade(ax: Axes, diagram: PhaseDiagram) -> None:
    from matplotlib import colormaps
    from scipy.ndimage import distance_transform_edt

    if not diagram.regions:
        return
    counts, shade = np.unique([region.stable for region in diagram.regions], return_inverse=True)
    colours = colormaps["Blues"](np.linspace(0.04, min(0.25 * len(counts), 0.65), len(counts)))
    distance, nearest = distance_transform_edt(diagram.grid < 0, return_indices=True)
    cells = colours[shade[diagram.grid[tuple(nearest)]]]
    cells[distance > 4] = 0  # a region that was never searched
    ax.imshow(
        cells.swapaxes(0, 1), origin="lower", aspect="auto", interpolation="nearest",
        extent=(*diagram.ranges[0], *diagram.ranges[1]),
    )  # fmt: skip
    for count, colour in zip(counts.tolist(), colours, strict=True):
        ax.fill([], [], fc=colour, ec=_style.GREY, lw=0.5, label=f"{count} stable")

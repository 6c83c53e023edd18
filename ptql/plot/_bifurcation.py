"""Equilibria against a parameter."""

from __future__ import annotations

from collections.abc import Callable
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from ptql._mdp.labels import place
from ptql._mdp.mdp import MDP
from ptql._util import checks
from ptql._util.types import Booleans, Floats, Label
from ptql.meanfield import Branch, Branches
from ptql.plot import _labels, _style

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_DWARFED = 30  # times smaller than the largest stretch, at which two stretches look like one


def bifurcation(
    branches: Branches,
    *,
    state: Label | None = None,
    action: Label | None = None,
    mdp: MDP | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a bifurcation diagram: stable branches solid, and unstable ones dashed.

    Dots are folds, and squares branch points, where branches cross or fork.
    Crosses mark the ends of a branch that could not be followed to the end of the range. If the
    branches span orders of magnitude, the vertical axis is logarithmic on both sides of 0;
    ``ax.set_yscale("linear")`` undoes that.

    Parameters
    ----------
    branches : Branches
        From `ptql.meanfield.branches`.
    state, action : optional
        The entry of Q to show. Without `action` it is the state's best, and without either it is
        the mean of that over the states. They are labels of the MDP.
    mdp : MDP, optional
        Whose labels to use, instead of those of the MDP that the branches came from.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import ptql
    >>> model = ptql.Model(ptql.MDP([[[1]]], [2], 0.8), ptql.Logistic(10, 2, 6))
    >>> bifurcation(ptql.meanfield.branches(model, "midpoint", 2, 10)).get_xlabel()
    'midpoint'
    """
    if not len(checks.instance("branches", branches, Branches)):
        raise ValueError("branches is empty: no equilibrium was found in the range")
    mdp = branches.mdp if mdp is None else mdp
    height, name = _height(branches[0].q[0], state, action, mdp)
    ax = _style.canvas(ax, branches.name, name)
    if width := _linear_width(branches, height):
        ax.set_yscale("symlog", linthresh=width)
    for branch in branches:
        x, y, stable = branch.parameter, height(branch.q), _stable_segments(branch)
        cuts = [0, *(np.flatnonzero(np.diff(stable)) + 1), len(stable)]
        for start, stop in pairwise(cuts) if len(stable) else ():
            piece = x[start : stop + 1], y[start : stop + 1]
            if stable[start]:
                ax.plot(*piece, color=_style.BLUE, lw=2.2, label="stable", zorder=3)
            else:
                ax.plot(*piece, "--", color=_style.VERMILION, lw=1.2, label="unstable")
        if not branch.finished:
            ax.plot(x[[0, -1]], y[[0, -1]], "x", color=_style.INK, label="unfinished", zorder=4)
    for points, marker, face, kind in (
        (branches.folds, "o", "white", "fold"),
        (branches.branch_points, "s", _style.ORANGE, "branch point"),
    ):
        if points:
            ax.plot(
                [each.parameter for each in points], height(np.array([each.q for each in points])),
                marker, mfc=face, mec=_style.INK, ms=5.5, label=kind, zorder=5,
            )  # fmt: skip
    if not branches.finished:
        ax.set_title("unfinished: branches may be missing", loc="right", fontsize="small")
    ax.margins(x=0.01)
    _style.legend(ax)
    return ax


def _height(
    table: Floats, state: Label | None, action: Label | None, mdp: MDP | None
) -> tuple[Callable[[Floats], Floats], str]:
    """Return the function that gives each table its height in the picture, and its name."""
    if mdp is not None:
        shape = checks.instance("mdp", mdp, MDP).available.shape
        checks.shaped("the tables of branches", table, shape, "(states, actions) of mdp")
    states = mdp.state_labels if mdp else range(table.shape[0])
    actions = mdp.action_labels if mdp else range(table.shape[1])
    if state is None:
        if action is not None:
            raise ValueError(f"action={action!r} needs a state")
        return lambda q: q.max(axis=2).mean(axis=1), "best Q, mean over states"
    row = place("state", state, states)
    shown = _labels.shown(states[row])
    if action is None:
        return lambda q: q[:, row].max(axis=1), f"best Q in state {shown}"
    column = place("action", action, actions, "actions")
    if table[row, column] == -np.inf:
        raise ValueError(f"action must be available in state {state!r}, got {action!r}")
    return lambda q: q[:, row, column], f"Q({shown}, {_labels.shown(actions[column])})"


def _linear_width(branches: Branches, height: Callable[[Floats], Floats]) -> float | None:
    """Return how far from 0 the axis should be linear, or None if all of it should be."""
    sizes = []
    for branch in branches:
        cuts = np.flatnonzero(np.diff(branch.stable)) + 1
        sizes += [piece.max() for piece in np.split(np.abs(height(branch.q)), cuts)]
    # A stretch that is all but 0 hides nothing, unless it must be told from another beside it.
    sizes.sort()
    if len(sizes) < 2 or not 0 < _DWARFED * sizes[1] < sizes[-1]:
        return None
    return float(10 ** np.floor(np.log10(max(sizes[0], sizes[1] / 100))))


def _stable_segments(branch: Branch) -> Booleans:
    """Return whether each segment is stable. Where one end is marginal, the other decides."""
    marginal = branch.marginal
    stable = branch.stable | marginal
    return np.asarray(stable[:-1] & stable[1:] & ~(marginal[:-1] & marginal[1:]))

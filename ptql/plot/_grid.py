"""Values and a policy on a grid world."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from ptql._mdp import labels
from ptql._mdp.grid_cells import Landmarks, landmarks, outcome_pairs
from ptql._mdp.mdp import MDP
from ptql._util import checks, frames
from ptql._util.types import Booleans, Floats, Integers, Label
from ptql.plot import _labels, _style

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOVES = {"up": (-1, 0), "right": (0, 1), "down": (1, 0), "left": (0, -1)}
_MOST_NUMBERS, _MOST_ARROWS = 12, 50  # cells a side


def grid(
    values: Any,
    shape: tuple[int, int],
    *,
    mdp: MDP | None = None,
    policy: ArrayLike | None = None,
    moves: Sequence[str] | None = None,
    states: ArrayLike | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw values as colours and a policy as arrows, on a grid of states.

    Environments number their directions differently, so arrows need `mdp` or `moves`. Without
    either, and for an action that goes nowhere, a cell shows the action's label.

    Parameters
    ----------
    values : array_like of shape (S,), (S, A) or `shape`, or a result
        A result is anything with ``.values`` or ``.q``: a solution, an evaluation, a run or an
        equilibrium. Of a Q table, each state's best entry is shown. NaN leaves a cell blank. A
        Series, a DataFrame or a dict is read by its labels, here and in `policy`.
    shape : (rows, columns)
        The cell (row, column) is the state ``row * columns + column``, and row 0 is at the top.
    mdp : MDP, optional
        A run's own by default. Its transitions give each action's direction, and mark the start,
        the goal, other ends of an episode, and cells that are never entered (cliffs and walls).
    policy : array_like of int, shape (S,), optional
        Indices of actions. By default the result's, at its first step, or the best of a Q table;
        that default is left out beyond 50 cells a side, unless `moves` is given.
    moves : sequence of str, optional
        For each action "up", "right", "down" or "left", or any other text to show instead.
    states : array_like of int, optional
        The index of the state in each cell, where the grid is a part of the states, as in Taxi.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import ptql
    >>> world = ptql.mdps.gridworld(3, 4, goal=(0, 3), pits=[(1, 3)], walls=[(1, 1)])
    >>> grid(ptql.planning.solve(world), (3, 4), mdp=world).get_xlabel()
    'column'
    """
    if np.shape(shape) != (2,):
        raise ValueError(f"shape must be a pair (rows, columns), got {shape!r}")
    shape = checks.integer("rows", shape[0], 1), checks.integer("columns", shape[1], 1)
    if mdp is None and hasattr(values, "model"):
        mdp = values.model.mdp
    if mdp is not None:
        known = checks.instance("mdp", mdp, MDP).state_labels, mdp.action_labels
        values = labels.align("values", values, *known, fill=np.nan)
        policy = _action_indices(labels.align("policy", policy, known[0]), known[1])
    else:
        values, policy = (_by_index(*each) for each in (("values", values), ("policy", policy)))
    heights, best = _read(values, shape)
    cells = _cells(states, shape, len(heights))
    final, asked = np.zeros(shape, bool), policy is not None or moves is not None
    if moves is not None and policy is None and best is None:
        raise ValueError("moves names the actions of a policy; give policy=, or a Q table")
    if mdp is not None:
        checks.shaped("values", heights, (mdp.states,), "(states,) of mdp")
        marks = landmarks(mdp)
        final = marks.any[cells]
        moves = _directions(mdp, cells, marks.any) if moves is None else moves
    if isinstance(moves, str):
        raise TypeError(f"moves must be a list with a text for each action, got {moves!r}")
    if (policy := best if policy is None else policy) is not None:
        policy = checks.indices("policy", policy, 2**31 if moves is None else len(moves))
        actions = checks.shaped("policy", policy, heights.shape, "(states,)")[cells]
    shown = np.ma.masked_where(final | ~np.isfinite(heights[cells]), heights[cells])

    ax = _style.canvas(ax, "column", "row")
    image = ax.imshow(shown, cmap="cividis", interpolation="nearest")
    ax.set_facecolor("#E4E4E4")
    ax.spines[:].set_visible(False)
    ax.locator_params(integer=True, min_n_ticks=1)
    assert ax.figure is not None
    ax.figure.colorbar(image, cax=ax.inset_axes((1.03, 0, 0.04, 1)), label="value")
    if mdp is not None:
        _draw_landmarks(ax, marks, mdp.initial == 1, cells)
    rows, columns = np.nonzero(~np.ma.getmaskarray(shown))
    if (max(shape) > _MOST_ARROWS and not asked) or not len(rows):
        return ax
    inks = np.where(np.asarray(image.norm(shown[rows, columns])) > 0.5, "black", "white")
    numbered = max(shape) <= _MOST_NUMBERS
    side = 72 / ax.figure.dpi * min(ax.bbox.width / shape[1], ax.bbox.height / shape[0])  # points
    font: dict[str, Any] = {"ha": "center", "va": "center", "size": min(10, side / 3.6)}
    for row, column, ink in zip(rows, columns, inks, strict=True) if numbered else ():
        lower = 0 if policy is None else 0.3
        ax.text(int(column), int(row) + lower, _number(shown[row, column]), color=ink, **font)
    if policy is not None:
        names = [str(a if moves is None else moves[a]) for a in actions[rows, columns]]
        _draw_actions(ax, columns, rows - 0.12 * numbered, names, inks, 0.7 - 0.25 * numbered, font)
    return ax


def _draw_landmarks(ax: Axes, marks: Landmarks, start: Booleans, cells: Integers) -> None:
    from matplotlib.patches import PathPatch
    from matplotlib.path import Path

    square = 0.5 * np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]])
    turns = np.pi / 5 * np.arange(10)
    star = np.tile([0.42, 0.17], 5)[:, None] * np.column_stack([np.sin(turns), -np.cos(turns)])
    kinds: tuple[tuple[str, Booleans, Floats, dict[str, Any]], ...] = (
        ("start", start, 0.94 * square, {"fc": "none", "ec": _style.VERMILION, "lw": 2}),
        ("goal", marks.goal, star, {"fc": _style.GREEN, "lw": 0}),
        ("episode ends", marks.end, 0.5 * square, {"fc": _style.INK, "lw": 0}),
        ("cliff or wall: never entered", marks.never_entered, square,
         {"fc": "none", "ec": _style.GREY, "hatch": "xxx", "lw": 0}),
    )  # fmt: skip
    for name, states, outline, style in kinds:
        if len(centres := np.argwhere(states[cells])[:, None, ::-1]):
            path = Path.make_compound_path_from_polys(centres + outline)
            ax.add_artist(PathPatch(path, label=name, **style))
    if ax.patches:
        _style.legend(ax, inside=False)


def _number(value: float) -> str:
    return _style.number(round(value), 5) if 100 <= abs(value) < 1e5 else _style.number(value, 3)


def _draw_actions(
    ax: Axes, x: Any, y: Any, names: list[str], inks: Any, length: float, font: dict[str, Any]
) -> None:
    down, right = length * np.array([_MOVES.get(name, (0, 0)) for name in names]).T
    arrow = (down != 0) | (right != 0)
    if arrow.any():
        ax.quiver(
            x[arrow], y[arrow], right[arrow], down[arrow], color=inks[arrow], pivot="middle",
            angles="xy", scale_units="xy", scale=1, units="xy", width=length / 11, headwidth=4,
            headlength=4, headaxislength=3.5,
        )  # fmt: skip
    for i in np.flatnonzero(~arrow):
        text = f"a={names[i]}" if names[i].isdigit() and length < 0.5 else _labels.shown(names[i])
        ax.text(x[i], y[i], text, color=inks[i], weight="bold", **font, **_style.VERBATIM)


def _by_index(name: str, given: Any) -> Any:
    """Without an MDP, the labels of a Series or of a DataFrame's rows are the states' indices."""
    if frames.is_pandas(given) and given.ndim == 2:
        return labels.align(name, given, range(len(given)), range(given.shape[1]))
    labelled = frames.is_pandas(given) or isinstance(given, Mapping)
    return labels.align(name, given, range(len(given))) if labelled else given


def _action_indices(policy: Any, actions: Sequence[Label]) -> Any:
    if policy is None or np.asarray(policy).dtype.kind not in "OU":
        return policy
    return labels.places("policy", policy, actions, "actions")


def _read(given: Any, shape: tuple[int, int]) -> tuple[Floats, Integers | None]:
    """Return the value of each state, and its action if that is known."""
    policy = getattr(given, "policy", None)
    values = checks.floats("values", getattr(given, "values", getattr(given, "q", given)))
    if values.ndim not in (1, 2) or not values.size:
        raise ValueError(
            "values must have shape (states,) or (states, actions), or be one result; "
            f"got shape {values.shape}"
        )
    if isinstance(policy, np.ndarray):
        policy = policy[0] if policy.ndim == 2 and len(policy) else policy
        return values if values.ndim == 1 else values.max(axis=1), policy
    if values.ndim == 1 or values.shape == shape:
        return values.ravel(), None
    values = np.where(np.isnan(values), -np.inf, values)  # a pair that is left out
    return values.max(axis=1), values.argmax(axis=1)


def _cells(states: ArrayLike | None, shape: tuple[int, int], count: int) -> Integers:
    if states is None and shape[0] * shape[1] != count:
        raise ValueError(
            f"shape must have a cell for each of the {count:,} states, got {shape}; "
            "states= draws a part of them"
        )
    cells = np.arange(count) if states is None else checks.indices("states", states, count)
    return checks.shaped("states", cells.ravel(), (shape[0] * shape[1],), "(cells,)").reshape(shape)


def _directions(mdp: MDP, cells: Integers, final: Booleans) -> list[str]:
    """Name each action by its direction if it has one, and else by its label.

    The direction is the one in which it most often steps to a neighbour, less the steps back.
    Only cells that can be left count, so that slips to either side cancel.
    """
    (state, action), place = outcome_pairs(mdp), np.full((mdp.states, 2), np.nan)
    place[cells.ravel()] = np.indices(cells.shape).reshape(2, -1).T
    place[final] = np.nan
    steps = place[mdp.next_state] - place[state]
    made = [(steps == move).all(axis=1) * mdp.probability for move in _MOVES.values()]
    chances = np.array([np.bincount(action, each, mdp.actions) for each in made])
    pull = chances - np.roll(chances, 2, axis=0)  # each direction less its opposite
    runner_up, strongest = np.sort(pull, axis=0)[-2:]
    return [
        list(_MOVES)[pull[:, a].argmax()] if strongest[a] > runner_up[a] + 1e-9 else str(label)
        for a, label in enumerate(mdp.action_labels)
    ]

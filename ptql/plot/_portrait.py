"""The phase portrait."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from ptql import meanfield
from ptql._model.model import Model
from ptql._util import checks
from ptql._util.types import Booleans, Floats, Integers, Label
from ptql.meanfield import _inputs
from ptql.meanfield._field import Field
from ptql.meanfield._flow import Velocity
from ptql.plot import _style
from ptql.plot._plane import Plane

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_ARROWS = 25  # points a side at which the velocity is computed
_UNSEEN = 0.01  # a departure from the plane below this share does not show


def portrait(
    model: Model,
    *,
    states: Iterable[Label] | Label | None = None,
    weighted: bool = False,
    equilibria: meanfield.Equilibria | None = None,
    box: Sequence[float] | None = None,
    resolution: int | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the flow on a plane of Q tables, with the equilibria and their basins.

    The axes are the mean Q of two groups of states; with one state, of its first action and of the
    others. The plane holds the lowest and the highest stable equilibrium, and each axis moves its
    group from one to the other. A point's colour is the equilibrium that the full flow reaches
    from that table. Where the flow leaves the plane, the figure says that it is a projection. Its
    streamlines then fade as the flow points out of the plane, and equilibria off it are ringed.

    Parameters
    ----------
    model : Model
        With at least two available pairs.
    states : label or iterable of labels, optional
        The group of the horizontal axis. By default, states that are high or low together at the
        stable equilibria, or else the first half.
    weighted : bool
        Whether to follow the visit-weighted flow; see `ptql.meanfield.flow`.
    equilibria : Equilibria, optional
        The model's, if they are at hand.
    box : (low, high), optional
        The range of both axes, and where to look for equilibria. By default, and if it has an
        infinite side, the picture frames the equilibria.
    resolution : int, optional
        Cells a side for the basins, rounded up to a power of 2. By default from 256 for a small
        model to 16 for a large one.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import ptql
    >>> model = ptql.Model(ptql.mdps.four_equilibria(), ptql.Logistic(10, 2, 6))
    >>> portrait(model, resolution=16).get_xlabel()
    'mean Q of states 0, 1'
    """
    _style.require_matplotlib()
    field = Field(model)
    if len(field.pairs) < 2:
        raise ValueError("a portrait needs a model with at least two available pairs, got one")
    if resolution is None:
        work = len(model.mdp.probability) * (16 if weighted else 1)
        resolution = int(np.clip(2**17 / work, 16, 256))
    cells = 1 << (checks.integer("resolution", resolution, 2, 2048) - 1).bit_length()
    if equilibria is None:
        equilibria = meanfield.equilibria(model, box=box)
    if not checks.instance("equilibria", equilibria, meanfield.Equilibria):
        raise ValueError(f"there is no equilibrium to draw in {list(equilibria.box)}")
    meanfield.basins(model, equilibria.q[:1], equilibria=equilibria)  # refuses another model's
    plane = Plane.through(model, equilibria, states)
    view = np.array([_inputs.box(model, box)] * 2)
    if box is None or not np.isfinite(view).all():
        view = _view(plane, equilibria)
    x, y = np.linspace(view[:, 0], view[:, 1], cells + 1).T
    # The nudge keeps a symmetric model's diagonal off the boundary between two basins.
    index, equilibria = plane.basins(x, y + 1e-3 * (y[1] - y[0]), equilibria, weighted)
    across, up = np.linspace(view[:, 0], view[:, 1], _ARROWS).T
    velocity = Velocity(field, weighted, float(np.abs(view).max()))
    speeds = np.array([velocity(0, field.pack(plane.tables(across, 0 * up + at))) for at in up])
    changes = field.unpack(speeds.reshape(_ARROWS, _ARROWS, -1), 0)
    points = plane.project(equilibria.q)
    distances = np.abs(field.pack(plane.tables(*points)) - field.pack(equilibria.q)).max(axis=1)
    off_plane, within = distances > _UNSEEN * np.ptp(view[0]), plane.share_within(changes)
    moving = np.abs(changes).max(axis=(2, 3)) > 1e-9 * np.abs(speeds).max()  # not rounding alone
    leaves = (within[moving] < 1 - _UNSEEN).any()

    ax = _style.canvas(ax, *plane.names)
    _draw_basins(ax, index, view, equilibria)
    u, v = plane.project(changes)
    _draw_streamlines(ax, (across, up, u, v), within if leaves else None)
    _draw_equilibria(ax, points, off_plane, equilibria)
    if leaves or off_plane.any():
        note = f"projection of {len(field.pairs):,} dimensions; lines fade where the flow leaves it"
        _style.remark(ax, note)
    ax.set(xlim=view[0], ylim=view[1])
    _style.legend(ax)
    return ax


def _view(plane: Plane, found: meanfield.Equilibria) -> Floats:
    """Return the two ranges of a square about the equilibria."""
    points = plane.project(found.q)
    low, high = points.min(axis=1), points.max(axis=1)
    values = plane.base[plane.model.mdp.available]
    half = 0.62 * (high - low).max() or np.abs(values).mean() or 1
    return np.asarray((low + high)[:, None] / 2 + [-half, half])


def _draw_basins(ax: Axes, index: Integers, view: Floats, found: meanfield.Equilibria) -> None:
    from matplotlib.colors import to_rgba

    shades = np.zeros((len(found) + 1, 4))  # clear where the flow came to no stable equilibrium
    reached = [place for place in np.unique(index) if place >= 0 and found[place].stable]
    for turn, place in enumerate(reached):
        shades[place] = to_rgba(_style.COLOURS[turn % len(_style.COLOURS)], 0.25)
    x, y = np.linspace(view[:, 0], view[:, 1], len(index)).T
    ax.pcolormesh(x, y, shades[index], shading="nearest", rasterized=True)
    for place in reached if np.ptp(index) else ():
        ax.contour(x, y, index == place, [0.5], colors="white", linewidths=1.5)


def _draw_streamlines(
    ax: Axes, field: tuple[Floats, Floats, Floats, Floats], within: Floats | None
) -> None:
    """Fade the lines out where only the projection is at rest, lest they show a false sink."""
    from matplotlib.colors import LinearSegmentedColormap, Normalize

    grey = "#666666"
    fading = LinearSegmentedColormap.from_list("fading", [f"{grey}00", grey])
    ax.streamplot(
        *field, density=0.8, color=grey if within is None else within, cmap=fading,
        norm=Normalize(0.15, 0.6), linewidth=0.5, arrowsize=0.7,
    )  # fmt: skip


def _draw_equilibria(
    ax: Axes, points: Floats, off_plane: Booleans, found: meanfield.Equilibria
) -> None:
    stable = np.array([each.stable for each in found])
    directions = np.array([each.unstable_directions for each in found])
    size = 8 if len(found) <= 30 else 4
    for name, chosen, marker, face in (
        ("stable", stable, "o", _style.INK),
        ("unstable in one direction", directions == 1, "D", "white"),
        ("unstable in several", directions > 1, "o", "white"),
        ("marginal", ~stable & (directions == 0), "s", _style.GREY),
    ):
        if chosen.any():
            ax.plot(
                *points[:, chosen], marker, mfc=face, mec=_style.INK, label=name,
                ms=size * (0.8 if marker == "D" else 1), zorder=5 + (name == "stable"),
            )  # fmt: skip
    if off_plane.any():
        ax.plot(
            *points[:, off_plane], "o", mfc="none", mec=_style.GREY, ms=1.9 * size,
            label="off the plane", zorder=4,
        )  # fmt: skip
    if not found.complete:
        ax.plot([], [], " ", label="there may be others")

"""What all pictures share: the Axes, the colours, and text that is shown as it was written."""

from __future__ import annotations

from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from ptql import _checks

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Okabe and Ito's palette, which readers with any common colour blindness can tell apart.
BLUE, VERMILION, GREEN, PURPLE = "#0072B2", "#D55E00", "#009E73", "#CC79A7"
ORANGE, SKY = "#E69F00", "#56B4E9"
COLOURS = (BLUE, VERMILION, GREEN, PURPLE, ORANGE, SKY)
INK, GREY = "#222222", "#8A8A8A"

VERBATIM: dict[str, Any] = {"parse_math": False, "usetex": False}


def require_matplotlib() -> None:
    if find_spec("matplotlib") is None:
        raise ModuleNotFoundError(
            'pictures need Matplotlib, which is not installed; run: pip install "matplotlib>=3.8"',
            name="matplotlib",
        )


def canvas(ax: Axes | None, xlabel: str, ylabel: str) -> Axes:
    """Return `ax` or new Axes, labelled. Call it last, so that an error leaves no figure open."""
    require_matplotlib()
    from matplotlib.axes import Axes

    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.figure(layout="constrained").add_subplot()
    _checks.instance("ax", ax, Axes).spines[["top", "right"]].set_visible(False)
    ax.set_xlabel(xlabel, **VERBATIM)
    ax.set_ylabel(ylabel, **VERBATIM)
    return ax


def legend(ax: Axes, columns: int) -> None:
    """Put the legend under the Axes, where it hides nothing, with each label once."""
    from matplotlib.transforms import ScaledTranslation

    handles, labels = ax.get_legend_handles_labels()
    named = dict(zip(labels, handles, strict=True))
    if not named:
        return
    assert ax.figure is not None
    below = ax.transAxes + ScaledTranslation(0, -0.48, ax.figure.dpi_scale_trans)
    drawn = ax.legend(
        named.values(),
        named.keys(),
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        bbox_transform=below,
        ncols=columns,
        frameon=False,
        fontsize="small",
        columnspacing=1.4,
    )
    for text in drawn.get_texts():
        text.set(**VERBATIM)

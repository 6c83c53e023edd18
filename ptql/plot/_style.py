"""What all pictures share: the Axes, the colours, and text that is shown as it was written."""

from __future__ import annotations

from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from ptql._util import checks

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.legend import Legend

# Okabe and Ito's palette, which readers with any common colour blindness can tell apart.
BLUE, VERMILION, GREEN, PURPLE = "#0072B2", "#D55E00", "#009E73", "#CC79A7"
ORANGE, SKY = "#E69F00", "#56B4E9"
COLOURS = (BLUE, VERMILION, GREEN, PURPLE, ORANGE, SKY)
INK, GREY = "#222222", "#8A8A8A"

VERBATIM: dict[str, Any] = {"parse_math": False, "usetex": False}


def require_matplotlib() -> None:
    if find_spec("matplotlib") is None:
        raise ModuleNotFoundError(
            "pictures need Matplotlib, which is not installed; run pip install matplotlib, or "
            'pip install ".[plot]" in the folder of ptql',
            name="matplotlib",
        )


def canvas(ax: Axes | None, xlabel: str, ylabel: str) -> Axes:
    """Return `ax` or new Axes, labelled. Call it last, so that an error leaves no figure open."""
    require_matplotlib()
    from matplotlib.axes import Axes

    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.figure(layout="constrained").add_subplot()
    checks.instance("ax", ax, Axes).spines[["top", "right"]].set_visible(False)
    ax.set_xlabel(xlabel, **VERBATIM)
    ax.set_ylabel(ylabel, **VERBATIM)
    return ax


def legend(ax: Axes, inside: bool = True) -> None:
    """List each label once, under the Axes; or `inside`, if the figure makes no room there."""
    from matplotlib.transforms import ScaledTranslation

    handles, labels = ax.get_legend_handles_labels()
    named = dict(zip(labels, handles, strict=True))

    def draw(**placing: Any) -> Legend:
        drawn = ax.legend(named.values(), named.keys(), fontsize="small", **placing)
        for text in drawn.get_texts():
            text.set(**VERBATIM)
        return drawn

    assert ax.figure is not None
    if inside and ax.figure.get_layout_engine() is None:
        draw(loc="best").set_zorder(10)
        return
    drop = 3.5 * float(ax.xaxis.label.get_fontsize()) / 72  # inches, past ticks and label
    below = ax.transAxes + ScaledTranslation(0, -drop, ax.figure.dpi_scale_trans)
    for rows in range(1, len(named) + 1):
        drawn = draw(
            loc="upper center", bbox_to_anchor=(0.5, 0), bbox_transform=below, frameon=False,
            ncols=-(-len(named) // rows), columnspacing=1.4,
        )  # fmt: skip
        if drawn.get_window_extent().width <= 1.15 * ax.bbox.width:  # the layout widens the Axes
            break


def remark(ax: Axes, text: str) -> None:
    """Say above the Axes what a reader must know, clear of any title."""
    ax.annotate(
        text, (1, 1), (0, 3), "axes fraction", "offset points", ha="right", va="bottom",
        size="small", color=INK,
    )  # fmt: skip
    for side in ("left", "center", "right"):
        if title := ax.get_title(side):
            ax.set_title(title, loc=side, pad=18)


def number(value: float, digits: int) -> str:
    """Return a number with a true minus sign, as on the ticks."""
    return f"{value + 0.0:.{digits}g}".replace("-", "−")

"""The entropic-optimal policies against β."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ptql._util import checks
from ptql._util.types import Floats
from ptql.plot import _style
from ptql.risk_planning import Front

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def front(front: Front, *, ax: Axes | None = None) -> Axes:
    """Draw the optimal entropic value against β, with each policy's interval and mean return.

    The intervals are shaded in turn, and carry their index in ``front.policies`` where there is
    room. The β axis is linear near 0 and logarithmic beyond. At an infinite end of the range, a
    dotted line gives the limit: the best or the worst case.

    Parameters
    ----------
    front : Front
        From `ptql.risk_planning.front`.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import ptql
    >>> mdp = ptql.MDP.from_outcomes([0, 0, 0], [0, 1, 1], [0, 0, 0], [1, 0.5, 0.5], [1, 0, 3], 1)
    >>> [text.get_text() for text in front(ptql.risk_planning.front(mdp, horizon=1)).texts]
    ['0', '1']
    """
    finite = np.isfinite(checks.instance("front", front, Front).betas)
    # β matters once it is about 1 over the spread of the return.
    unit = 1 / (np.ptp(front.values) or 1)
    known = np.append(front.edges[np.isfinite(front.edges)], 0)
    reach = max(3 * np.abs(known).max(), 100 * unit)
    edges = np.clip(front.edges, -reach, reach)
    linear = 10 ** np.floor(np.log10(min(unit, np.abs(edges).max())))

    ax = _style.canvas(ax, "β (risk-seeking below 0, averse above)", "return")
    if np.abs(edges).max() > 10 * linear:
        from matplotlib.ticker import NullLocator, SymmetricalLogLocator

        ax.set_xscale("asinh", linear_width=linear / 3)
        ax.xaxis.set_major_locator(SymmetricalLogLocator(base=10, linthresh=linear))
        ax.xaxis.set_minor_locator(NullLocator())
    ax.plot(
        *_curve(front, reach), color=_style.BLUE, lw=2, label="optimal entropic value", zorder=3
    )
    ax.stairs(
        front.means, edges, baseline=None, color=_style.VERMILION, lw=1.5, ls="--",
        label="mean return of the policy", zorder=2,
    )  # fmt: skip
    for limit in front.values[~finite]:
        ax.axhline(limit, color=_style.GREY, ls=":", lw=1, label="limit at infinite β")
    ax.set_xlim(edges[0], edges[-1])
    ax.margins(y=0.08)
    ax.broken_barh(
        list(zip(edges[:-1:2], np.diff(edges)[::2], strict=True)), (0, 1), lw=0, alpha=0.15,
        color=_style.GREY, transform=ax.get_xaxis_transform(), label="intervals of the policies",
    )  # fmt: skip
    places = ax.xaxis.get_transform().transform(edges)
    places = (places - places[0]) / np.ptp(places)
    for i in np.flatnonzero(np.diff(places) > 0.018 * len(str(len(front)))).tolist():
        middle = (places[i] + places[i + 1]) / 2
        ax.text(middle, 0.99, str(i), transform=ax.transAxes, ha="center", va="top", size="small")
    _style.legend(ax)
    return ax


def _curve(front: Front, reach: float) -> tuple[Floats, Floats]:
    """Return the visited points, continued toward an infinite end as far as `reach`.

    Past the last finite β, the front has proved the value linear in 1 / β within its tolerance.
    """
    finite = np.isfinite(front.betas)
    pieces = [np.array([front.betas[finite], front.values[finite]])]
    for end in (0, -1):
        beta, value = pieces[0][:, end]
        if not finite[end] and abs(beta) < reach:
            far = np.copysign(np.geomspace(abs(beta) or reach, reach, 50), front.betas[end])
            limit = front.values[end]
            pieces.append(np.array([far, limit + (value - limit) * beta / far]))
    betas, values = np.concatenate(pieces, axis=1)
    return np.sort(betas), values[np.argsort(betas)]

"""A distribution of returns, with its risk measures."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from ptql import risk
from ptql._util import checks
from ptql._util.types import Floats
from ptql.plot import _style

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_UNSEEN = 1e-4  # the share of the tail's mass that a histogram may leave out at each end


def returns(
    distribution: risk.Distribution | risk.Normal | ArrayLike,
    *,
    tail: float,
    bins: int = 60,
    ax: Axes | None = None,
) -> Axes:
    """Draw a distribution of returns, with its tail coloured and mean, VaR, CVaR and EVaR marked.

    More is better, so the tail is the low one, and the measures are those of `ptql.risk` with
    ``rewards=``.

    Parameters
    ----------
    distribution : Distribution, Normal, or array_like of shape (samples,)
        For example, from `ptql.risk_planning.return_distribution` or `simulate`.
    tail : float
        The probability mass of the bad tail, in (0, 1].
    bins : int
        Up to this many atoms are drawn one by one, and more as a histogram of about as many bars.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> ax = returns(risk.Distribution([0, 10], [0.05, 0.95]), tail=0.1)
    >>> [line.get_label() for line in ax.lines]
    ['EVaR 1.145', 'CVaR 5', 'VaR 10', 'mean 9.5']
    """
    atoms, bins = _atoms(distribution), checks.integer("bins", bins, 1, 10_000)
    law = distribution if isinstance(distribution, risk.Normal) else atoms
    marks = (
        ("EVaR", risk.evar(rewards=law, tail=tail), _style.PURPLE, "-."),
        ("CVaR", risk.cvar(rewards=law, tail=tail), _style.GREEN, "--"),
        ("VaR", risk.var(rewards=law, tail=tail), _style.INK, "-"),
        ("mean", law.mean, _style.GREY, ":"),
    )
    values, masses = atoms.values, atoms.probabilities
    below = np.cumsum(masses)
    worst = np.diff(np.minimum(below, tail), prepend=0)  # splits the atom on the boundary
    name = f"worst {100 * tail:.6g}%"

    ax = _style.canvas(ax, "return", "probability")
    if len(values) <= bins:
        width = float(np.clip(150 / len(values), 3, 9))
        ax.vlines(values, 0, masses, _style.SKY, lw=width)
        ax.vlines(values, 0, worst, _style.VERMILION, lw=width, label=name)
    else:
        first, last = np.searchsorted(below, np.array([0, 1]) + _UNSEEN * tail * np.array([1, -1]))
        edges = _edges(values[first : last + 1], bins)
        ax.stairs(np.histogram(values, edges, weights=masses)[0], edges, fill=True, fc=_style.SKY)
        heights = np.histogram(values, edges, weights=worst)[0]
        ax.stairs(heights, edges, fill=True, fc=_style.VERMILION, label=name)
    # Enough digits to tell the marks apart where the spread is small beside the mean.
    ratio = abs(law.mean) / law.std if law.std else 1
    digits = min(4 + int(math.log10(max(ratio / 10, 1))), 15)
    for measure, value, colour, dashes in marks:
        ax.axvline(
            value,
            color=colour,
            ls=dashes,
            lw=1.4,
            label=f"{measure} {_style.number(value, digits)}",
        )
    ax.set_ylim(bottom=0)
    _style.legend(ax)
    return ax


def _atoms(distribution: object) -> risk.Distribution:
    if isinstance(distribution, risk.Normal):
        return distribution._on_grid()
    if isinstance(distribution, risk.Distribution):
        return distribution
    sample = checks.finite("distribution", distribution)
    if sample.ndim != 1 or not sample.size:
        raise ValueError(
            f"distribution must be a Distribution or a list of returns, got shape {sample.shape}"
        )
    return risk.Distribution(sample, np.full(len(sample), 1 / len(sample)))


def _edges(values: Floats, bins: int) -> Floats:
    """Return even edges. On a lattice every bar holds as many points, which avoids false spikes."""
    span = values[-1] - values[0]
    if not span:
        return np.asarray(values[0] + np.array([-0.5, 0.5]) * (abs(values[0]) / bins or 1))
    gaps = np.diff(values)
    pitch = gaps[gaps > 1e-9 * span].min()
    if np.abs(gaps / pitch - np.round(gaps / pitch)).max() > 1e-3:
        return np.linspace(float(values[0]), float(values[-1]), bins + 1)
    points = round(span / pitch) + 1
    each = math.ceil(points / bins)
    return np.asarray(values[0] + pitch * (each * np.arange(math.ceil(points / each) + 1) - 0.5))

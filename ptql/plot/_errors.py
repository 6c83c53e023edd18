"""How a run converges."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ptql._learning.results import Ensemble, Run, residuals
from ptql._learning.results.convergence import has_mean_field
from ptql.plot import _style
from ptql.plot._recorded import recorded, tell_hidden_runs, thinned

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_RUNS = 8


def errors(run: Run | Ensemble, *, ax: Axes | None = None) -> Axes:
    """Draw the Bellman error, its moving average, and the residual, against the updates made.

    The Bellman error ``|Q_after - Q_before|`` shrinks with the step size whether or not Q
    converges. The residual ``max |F(Q) - Q|`` vanishes only at an equilibrium. Both axes are
    logarithmic, so an error of exactly 0 is left out.

    Parameters
    ----------
    run : Run or Ensemble
        Learned with ``record=``. Without recorded tables only the last residual is known. Of an
        ensemble, the first 8 runs are drawn.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import ptql
    >>> model = ptql.Model(ptql.mdps.four_equilibria(), ptql.Logistic(10, 2, 6))
    >>> errors(ptql.learn(model, 10_000, q0=7, seed=1, record=True)).get_yscale()
    'log'
    """
    members = recorded("run", run, _MOST_RUNS)
    simulated = run.learner.on_policy and not has_mean_field(run.model)  # so a residual is slow
    ax = _style.canvas(ax, "updates", "error")
    width, levels = 1.8 if len(members) == 1 else 0.9, np.empty(0)
    for member, history in members:
        assert member._job.record is not None
        if history.q is None:
            steps, updates = np.array([member.steps]), np.array([member.residual])
        else:
            rows = thinned(len(history), 12 if simulated else 120)
            steps = history.step[rows]
            updates = residuals(member._job, history.q[rows])
        rows = thinned(len(history), 5000)
        ax.plot(
            history.step[rows], history.bellman_error[rows], ".", color=_style.SKY, ms=3, mew=0,
            alpha=0.7, label="Bellman error",
        )  # fmt: skip
        ax.plot(
            history.step[rows], history.moving_average[rows], color=_style.BLUE, lw=width,
            label=f"its mean over {member._job.record.window:,} updates",
        )  # fmt: skip
        ax.plot(
            steps, updates, "o" if len(steps) == 1 else "--", color=_style.VERMILION, lw=width,
            label="residual, max |F(Q) − Q|",
        )  # fmt: skip
        levels = np.concatenate([levels, updates, history.moving_average[rows]])
    ax.set_xscale("log")
    if (levels > 0).any():
        ax.set_yscale("log", nonpositive="mask")
        # A few tiny errors would squeeze the curves into a corner.
        ax.set_ylim(max(ax.get_ylim()[0], levels[levels > 0].min() / 1000), None)
        ax.set_ylim(top=min(ax.get_ylim()[1], 5 * ax.dataLim.y1))
    tell_hidden_runs(ax, run, len(members))
    _style.legend(ax)
    return ax

"""Runs beside the flow that they track."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from ptql._learning.results import Ensemble, Run
from ptql._learning.results.convergence import has_mean_field
from ptql._mdp.labels import places
from ptql._util import checks
from ptql._util.types import Integers, Label
from ptql.plot import _labels, _style
from ptql.plot._recorded import recorded, tell_hidden_runs, thinned
from ptql.plot._tracked import tracked_flow

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_USUAL_PAIRS = 4


def runs(
    result: Run | Ensemble,
    *,
    pairs: Iterable[tuple[Label, Label]] | None = None,
    q0: ArrayLike | None = None,
    flow: bool = True,
    most: int = 8,
    ax: Axes | None = None,
) -> Axes:
    """Draw entries of Q against the updates made, beside the mean-field flow.

    In the flow each pair follows q' = F(q) - q, and its time is the sum of the step sizes that it
    can expect from its visits. For one unbroken trajectory on the global clock, that is the
    visit-weighted flow of `ptql.meanfield.flow`.

    Parameters
    ----------
    result : Run or Ensemble
        Learned with ``record=``. A short stride shows more of the beginning.
    pairs : iterable of (state, action), optional
        Labels. By default all of up to 4 pairs, or else the best action of up to 4 often visited
        states that span the range of values.
    q0 : float or array_like of shape (S, A), optional
        The start of the runs and of the flow. By default the flow starts from each run's first
        recorded table.
    flow : bool
        Whether to draw the flow. There is none for Q-learning, utility Q-learning, or softmax
        with stickiness or noise.
    most : int
        How many runs of an ensemble to draw.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import ptql
    >>> model = ptql.Model(ptql.mdps.four_equilibria(), ptql.Logistic(10, 2, 6))
    >>> many = ptql.learn_many(model, 2000, runs=4, q0=7, seed=1, record=True)
    >>> runs(many, pairs=[(0, 0)], q0=7).get_ylabel()
    'Q'
    """
    members = recorded("result", result, checks.integer("most", most, 1))
    first, mdp = members[0][0], result.model.mdp
    flowing = flow and has_mean_field(result.model)
    if q0 is not None and not flowing:
        why = "this learner has none" if flow else "flow is False"
        raise ValueError(f"q0 is where the flow starts, but {why}")
    states, actions = _typical(first) if pairs is None else _read_pairs(first, pairs)
    paths, flows = [], []
    for run, history in members:
        if history.q is None:
            raise ValueError("result has no recorded tables; learn with record=True")
        rows = thinned(len(history), 1000)
        steps = history.step[rows]
        paths.append((steps, history.q[rows[:, None], states, actions]))
        if flowing and (q0 is None or run is first):
            start, begun = (history.q[0], steps[0]) if q0 is None else (q0, 0)
            flows.append(tracked_flow(run, start, begun, (states, actions)))

    ax = _style.canvas(ax, "updates", "Q")
    for i, (state, action) in enumerate(zip(states, actions, strict=True)):
        colour, name = _style.COLOURS[i % len(_style.COLOURS)], _labels.entry(mdp, state, action)
        for steps, values in paths:
            ax.plot(
                steps, values[:, i], "-" if len(steps) > 1 else "o", color=colour, label=name,
                lw=1.6 if len(paths) == 1 else 0.9, alpha=0.8,
            )  # fmt: skip
    if flow and not flowing:
        ax.plot([], [], " ", label="this learner has no mean-field flow")
    for later, values in flows:
        for column in values.T:
            ax.plot(later, column, "--", color=_style.INK, lw=1, label="flow")
    ax.set_xscale("log")
    tell_hidden_runs(ax, result, len(members))
    _style.legend(ax)
    return ax


def _typical(run: Run) -> tuple[Integers, Integers]:
    available = run.model.mdp.available
    if available.sum() <= _USUAL_PAIRS:
        states, actions = np.nonzero(available)
        return states, actions
    visits, values = run.visits.sum(axis=1), run.q.max(axis=1)
    often = np.argsort(-visits, kind="stable")[: max(_USUAL_PAIRS, len(visits) // 2)]
    often = often[np.argsort(values[often], kind="stable")]
    states = np.unique(often[np.linspace(0, len(often) - 1, _USUAL_PAIRS).round().astype(int)])
    return states, run.policy[states]


def _read_pairs(run: Run, pairs: Iterable[tuple[Label, Label]]) -> tuple[Integers, Integers]:
    mdp, given = run.model.mdp, list(pairs) if np.iterable(pairs) else []
    if not given or any(isinstance(x, str) or not np.iterable(x) or len(x) != 2 for x in given):
        raise ValueError(f"pairs must be a list of one or more (state, action), got {pairs!r}")
    states = places("pairs", [pair[0] for pair in given], mdp.state_labels)
    actions = places("pairs", [pair[1] for pair in given], mdp.action_labels, "actions")
    if not (available := mdp.available[states, actions]).all():
        raise ValueError(f"pairs must be available, got {tuple(given[available.argmin()])}")
    return states, actions

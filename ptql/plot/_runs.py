"""Runs beside the flow that they track."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from ptql import _checks, meanfield
from ptql._learning.results import Ensemble, Run
from ptql._types import Floats, Integers, Label
from ptql.meanfield._field import Field
from ptql.plot import _labels, _style
from ptql.plot._recorded import recorded, thinned
from ptql.schedules import Schedule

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

    The flow's time is the sum of the step sizes. One unbroken trajectory on the global clock
    tracks the visit-weighted flow, which is then the one drawn. Otherwise it is q' = F(q) - q, read
    for each pair at the time that its visits give it, as estimated from the recorded tables.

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
        Whether to draw the flow. Q-learning and utility Q-learning from `ptql.td` have none.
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
    members = recorded("result", result, _checks.integer("most", most, 1))
    first, mdp = members[0][0], result.model.mdp
    states, actions = _typical(first) if pairs is None else _read_pairs(first, pairs)
    paths, flows = [], []
    for run, history in members:
        if history.q is None:
            raise ValueError("result has no recorded tables; learn with record=True")
        rows = thinned(len(history), 1000)
        steps = history.step[rows]
        paths.append((steps, history.q[rows[:, None], states, actions]))
        if flow and run._job.rule is None:
            start, begun = (history.q[0], steps[0]) if q0 is None else (q0, 0)
            later = np.geomspace(max(begun, 1), run.steps, 200)
            tables = history.q[np.minimum(np.searchsorted(history.step, later), len(history) - 1)]
            flows.append(
                (later, _flow(run, start, np.append(begun, later), tables, states, actions))
            )

    ax = _style.canvas(ax, "updates", "Q")
    for i, (state, action) in enumerate(zip(states, actions, strict=True)):
        colour, name = _style.COLOURS[i % len(_style.COLOURS)], _labels.entry(mdp, state, action)
        for steps, values in paths:
            ax.plot(
                steps, values[:, i], "-" if len(steps) > 1 else "o", color=colour, label=name,
                lw=1.6 if len(paths) == 1 else 0.9, alpha=0.8,
            )  # fmt: skip
    for later, values in flows:
        ax.plot(later, values, "--", color=_style.INK, lw=1, label=["flow"] * len(states))
    ax.set_xscale("log")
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
    mdp, given = run.model.mdp, np.array(list(pairs) if np.iterable(pairs) else (), object)
    if given.ndim != 2 or given.shape[1] != 2:
        raise ValueError(f"pairs must be a list of one or more (state, action), got {pairs!r}")
    states = np.array(_labels.places("a state of pairs", given[:, 0], mdp.state_labels))
    actions = np.array(_labels.places("an action of pairs", given[:, 1], mdp.action_labels))
    if not (available := mdp.available[states, actions]).all():
        raise ValueError(f"pairs must be available, got {tuple(given[available.argmin()])}")
    return states, actions


def _flow(
    run: Run, start: ArrayLike, steps: Floats, tables: Floats, states: Integers, actions: Integers
) -> Floats:
    """Return entries of the flow that is at `start` after ``steps[0]``, at each later count."""
    schedule, available = run.step_size, run.model.mdp.available
    weighted = schedule.clock == "global" and run.restart is None
    rates = np.ones((len(tables), len(states)))
    if not weighted:  # visits follow the run's choices, which change as it learns
        chances = Field(run.model).choices(tables, run.model.half_width)[:, states, actions]
        afresh, stays = 1 / (run.restart or np.inf), run.visits.sum(axis=1)[states] / run.steps
        rates = (1 - afresh) * stays * chances + afresh / available.sum()
    if schedule.clock == "pair":
        visits = np.cumsum([steps[0] * rates[0], *(np.diff(steps)[:, None] * rates)], axis=0)
        clocks = elapsed(schedule, visits[1:]) - elapsed(schedule, visits[0])
    else:
        clocks = np.cumsum(np.diff(elapsed(schedule, steps))[:, None] * rates, axis=0)
    clocks = np.maximum(clocks, 0)
    # Given no end, the flow stops once it rests, which spares a long run the rest of its time.
    end = clocks.max() if clocks.max() < 300 * (available.sum() if weighted else 1) else None
    path = meanfield.flow(run.model, start, end, weighted=weighted, tol=1e-7)
    entries = path.q[:, states, actions].T
    return np.transpose(
        [np.interp(t, path.times, q) for t, q in zip(clocks.T, entries, strict=True)]
    )


def elapsed(schedule: Schedule, counts: Floats) -> Floats:
    """Return the sum of the first step sizes: exact for 4,096, and by trapezoids beyond."""
    far = np.geomspace(4096, max(counts.max(), 4096), 4000).round()
    grid = np.union1d(np.arange(1.0, 4097), far)
    sizes = schedule(grid)
    pieces = (np.diff(grid) - 1) * (sizes[:-1] + sizes[1:]) / 2 + sizes[1:]
    sums = np.cumsum(np.append([0, sizes[0]], pieces))
    return np.asarray(np.interp(counts, np.append(0, grid), sums))

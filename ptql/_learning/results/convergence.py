"""How far a table is from an equilibrium, and whether that one is stable."""

from __future__ import annotations

import warnings
from dataclasses import replace

import numpy as np

from ptql import schedules
from ptql._learning.runs import state
from ptql._learning.runs.job import RESTART_PERIOD, Job
from ptql._learning.starts import given_start
from ptql._mdp import outcome_table
from ptql._model.model import Model
from ptql._util.types import Booleans, Floats

_FAINT_STEP = 2.0**-32
_REPR_NANOSECONDS = 2e8
_MOST_PAIRS_JUDGED = 1000  # by a repr, for their stability


def has_mean_field(model: Model) -> bool:
    """Whether `meanfield` gives the expected update."""
    from ptql.meanfield import _kernel

    return not _kernel.obstacle(model.learner)


def residuals(job: Job, tables: Floats) -> Floats:
    """Return the largest expected update of each table, per unit of step size."""
    if has_mean_field(job.model) and len(tables):
        from ptql.meanfield import _batches

        return _batches.residuals(job.model, tables)
    return np.array([_residual_without_mean_field(job, q) for q in tables])


def _residual_without_mean_field(job: Job, q: Floats) -> float:
    model, mdp = job.model, job.model.mdp
    if model.learner.on_policy:
        return _simulated_residual(job, q)
    best = np.where(mdp.terminated, 0, q.max(axis=1)[mdp.next_state])
    errors = mdp.reward + mdp.discount * best - np.repeat(q, np.diff(mdp.offsets))
    drift = outcome_table.row_sums(mdp.probability * model.valuation(errors), mdp.offsets)
    return float(np.abs(drift[mdp.available.ravel()] - model.learner.level).max())


def _simulated_steps(model: Model) -> int:
    return min(max(10**5 * model.mdp.available.size, 10**6), 10**7)


def _simulated_residual(job: Job, q: Floats) -> float:
    """Average the updates of a run whose steps are too faint to change what it does."""
    steps, restart = _simulated_steps(job.model), job.restart or RESTART_PERIOD
    if job.model.learner.parameters.get("stickiness"):
        restart = job.restart  # type: ignore[assignment]  # restarts change what the learner last did
    faint = replace(job, schedule=schedules.Constant(_FAINT_STEP), restart=restart, record=None)
    runs = state.begin(faint, given_start(q, 1, job.model.mdp.available), 0, 1, steps)
    state.advance([(faint, runs)], steps, lambda _: True)
    visits = runs.arrays["visits"][0]
    moved = runs.arrays["q"][0][visits > 0] - q[visits > 0]
    return float(np.abs(moved / visits[visits > 0]).max() / _FAINT_STEP)


def unstable(model: Model, tables: Floats, residuals: Floats) -> Booleans:
    """Whether each table, with its residual, rests at an equilibrium that is not stable."""
    values, result = tables[:, model.mdp.available], np.zeros(len(tables), bool)
    near = 1e-3 * np.abs(values).max(axis=1, initial=max(map(abs, model.mdp.reward_range)))
    if has_mean_field(model) and len(resting := np.flatnonzero(residuals <= near)):
        from ptql.meanfield import _batches

        found, which = _batches.nearest_each(model, tables[resting])
        for i, end in enumerate(found):
            if end is not None and not end.stable:
                runs = resting[which == i]
                gaps = np.abs(end.q[model.mdp.available] - values[runs]).max(axis=1)
                result[runs] = gaps <= near[runs]
    return result


def _nanoseconds(model: Model) -> float:
    """Return a generous guess at the time of one residual."""
    mdp = model.mdp
    if model.learner.on_policy and not has_mean_field(model):
        return _simulated_steps(model) * (8.0 + mdp.actions)
    integrals = len(mdp.probability) if model.distort == "total" else mdp.states
    return (
        2e6 + 30 * len(mdp.probability) + integrals * mdp.actions * (500 if model.half_width else 5)
    )


def describe(job: Job, tables: Floats, runs: int) -> str:
    """Return what a repr says of the convergence of `runs` runs, whose first tables are given.

    It looks at as many as a moment allows, and never raises.
    """
    model, restart = job.model, f"restart={job.restart}"
    tables = tables[: int(_REPR_NANOSECONDS / _nanoseconds(model))]
    try:
        with warnings.catch_warnings(action="ignore"):
            updates = residuals(job, tables)
            resting = np.argsort(updates)[: 8 * (model.mdp.available.size <= _MOST_PAIRS_JUDGED)]
            repelled = bool(unstable(model, tables[resting], updates[resting]).any())
        words = f"residual={updates.max():.3g}"
    except Exception:
        return f"residual not computed, {restart}"
    if len(tables) < runs:
        words += " in run 0" if len(tables) == 1 else f" in the first {len(tables)} runs"
    return f"{words}{', at an UNSTABLE equilibrium' * repelled}, {restart}"

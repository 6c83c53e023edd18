"""`operator` and `nearest` for the many tables of an ensemble."""

from __future__ import annotations

import numpy as np

from ptql._model.model import Model
from ptql._util.types import Floats, Integers
from ptql.meanfield import _inputs
from ptql.meanfield._enumeration import nearest
from ptql.meanfield._equilibrium import Equilibrium
from ptql.meanfield._field import SMALL, Field
from ptql.meanfield._operator import image

_ENTRIES = 2**20  # of the gradients or matrices of one batch
_NEWTON_STEPS = 8


def _batches(field: Field, tables: Floats) -> list[Floats]:
    entries = len(field.state) * field.shape[1] * min(field.size, SMALL)
    return np.array_split(tables, min(len(tables), 1 + len(tables) * entries // _ENTRIES))


def residuals(model: Model, tables: Floats) -> Floats:
    """Return max |F(q) - q| for each table."""
    field = Field(model, _inputs.extent(tables := _inputs.tables(model, "q", tables)))
    drifts = (field.pack(image(field, q)) - field.pack(q) for q in _batches(field, tables))
    return np.concatenate([np.abs(drift).max(axis=1) for drift in drifts])


def nearest_each(model: Model, tables: Floats) -> tuple[list[Equilibrium | None], Integers]:
    """Return the results of `nearest`, and which is each table's. Tables that meet share one."""
    field = Field(model, _inputs.reach(model, tables))
    first = which = np.arange(len(tables))
    if field.size <= SMALL and len(tables) > 1:
        with np.errstate(all="ignore"):
            ends = np.concatenate([_newton(field, q) for q in _batches(field, tables)])
            ends = np.where(np.abs(ends) < 1e-14 * np.abs(ends).max(axis=1)[:, None], 0, ends)
        fractions, exponents = np.frexp(ends)
        alone = np.where(np.isfinite(ends).all(axis=1), -1, which)
        keys = np.column_stack([alone, np.nan_to_num(fractions).round(9), exponents])
        _, first, which = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    return [nearest(model, q) for q in tables[first]], which.ravel()


def _newton(field: Field, tables: Floats) -> Floats:
    """Return where full steps of Newton's method end, or NaN if one would need shortening."""
    x, previous = field.reduce(tables), np.full(len(tables), np.inf)
    ends, going = np.full(x.shape, np.nan), np.arange(len(tables))
    for _ in range(_NEWTON_STEPS):
        point = field.point(x)
        misfit = np.hypot.reduce(point.drift, axis=1)
        done = (np.abs(point.drift) <= field.slack(point)).all(axis=1)
        ends[going[done]] = x[done]
        systems = np.eye(field.size) - field.matrix(point.gradients)
        on = ~done & (misfit < previous) & (np.abs(np.linalg.det(systems)) > 0)
        if not on.any():
            break
        x = x[on] + np.linalg.solve(systems[on], point.drift[on, :, None])[..., 0]
        going, previous = going[on], misfit[on]
    return ends

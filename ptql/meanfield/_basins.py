"""Which equilibrium a start leads to: by the flow, and in real runs."""

from __future__ import annotations

import time
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from ptql._learning.results import check_mean_field
from ptql._model.invariance import Box
from ptql._model.model import Model
from ptql._util import checks
from ptql._util.types import Floats, Integers
from ptql.meanfield import _enumeration, _inputs
from ptql.meanfield._catalogue import Catalogue
from ptql.meanfield._enumeration import Equilibria
from ptql.meanfield._field import Field
from ptql.meanfield._flow import Velocity

_TOL = 1e-7
_BATCH = 2**14  # entries that are integrated together


class HasTables(Protocol):
    @property
    def q(self) -> Floats: ...


@dataclass(frozen=True, eq=False, repr=False)
class Basins:
    """The equilibrium that the flow reaches from each start.

    Attributes
    ----------
    equilibria : Equilibria
    index : ndarray of int
        A place in `equilibria` for each start, or -1 where the flow came to no equilibrium.
    """

    equilibria: Equilibria
    index: Integers

    @property
    def counts(self) -> Integers:
        """The number of starts that reach each equilibrium."""
        return np.bincount(self.index[self.index >= 0], minlength=len(self.equilibria))

    @property
    def share(self) -> Floats:
        """The share of the starts that reach each equilibrium."""
        return self.counts / max(self.index.size, 1)

    def _detail(self, place: int) -> str:
        return ""

    def __repr__(self) -> str:
        share, lost = self.share, np.mean(self.index < 0) if self.index.size else 0
        lines = [
            f"{share[i]:6.1%}{self._detail(i)}  {self.equilibria[i]}"
            for i in np.argsort(-share, kind="stable")[:10].tolist()
            if share[i]
        ]
        lines += [f"{lost:6.1%}  no equilibrium"] * bool(lost)
        return "\n".join([f"{type(self).__name__} of {self.index.size:,} tables", *lines])


@dataclass(frozen=True, eq=False, repr=False)
class Shares(Basins):
    """Where the runs of an ensemble ended. It has the attributes of `Basins`, and these.

    Attributes
    ----------
    interval : ndarray of shape (len(equilibria), 2)
        The exact (Clopper-Pearson) confidence interval of each share.
    confidence : float
    distance : ndarray of shape (runs,)
        The largest gap between each run's table and its equilibrium; NaN where it has none.
    """

    interval: Floats
    confidence: float
    distance: Floats

    def _detail(self, place: int) -> str:
        return " ({:.1%} to {:.1%})".format(*self.interval[place])


def basins(
    model: Model,
    starts: ArrayLike,
    *,
    weighted: bool = False,
    equilibria: Equilibria | None = None,
    time_limit: float = 20.0,
) -> Basins:
    """Return the equilibrium that the flow reaches from each start.

    Parameters
    ----------
    model : Model
    starts : array_like of shape (..., S, A), or (count,) for constant tables
    weighted : bool
        Whether to follow the visit-weighted flow; see `flow`.
    equilibria : Equilibria, optional
        The model's, if they are at hand. Any other that a flow reaches is added to the result.
    time_limit : float
        Seconds after which a batch of flows that have not arrived is given up, with a warning.

    Examples
    --------
    >>> import ptql
    >>> model = ptql.Model(ptql.mdps.four_equilibria(), ptql.Logistic(10, 2, 6))
    >>> basins(model, [2, 5.9, 6.1, 10]).index.tolist()
    [0, 0, 8, 8]
    """
    shape = checks.instance("model", model, Model).mdp.available.shape
    given = checks.floats("starts", starts)
    if given.ndim < 2:
        given = given[..., None, None]
    else:
        checks.shaped("starts", given, given.shape[:-2] + shape, "(..., states, actions)")
    return _follow(model, _inputs.tables(model, "starts", given), weighted, equilibria, time_limit)


def shares(
    model: Model,
    ensemble: HasTables | ArrayLike,
    *,
    confidence: float = 0.95,
    equilibria: Equilibria | None = None,
    time_limit: float = 20.0,
) -> Shares:
    """Return the share of real runs that ended at each equilibrium, with confidence intervals.

    A run counts for the equilibrium in whose basin its last table lies. See ``.distance`` for how
    close it came.

    Parameters
    ----------
    model : Model
    ensemble : Ensemble, or its tables of shape (runs, S, A)
    confidence : float
        In (0, 1).
    equilibria : Equilibria, optional
        The model's, if they are at hand.
    time_limit : float
        As in `basins`.

    Examples
    --------
    >>> import ptql
    >>> model = ptql.Model(ptql.mdps.four_equilibria(), ptql.Logistic(10, 2, 6))
    >>> result = shares(model, ptql.learn_many(model, 10_000, 20, q0="high", seed=0))
    >>> result.interval[-1].round(3).tolist()
    [0.832, 1.0]
    """
    from scipy.special import betaincinv

    available = checks.instance("model", model, Model).mdp.available
    check_mean_field("ensemble", ensemble)
    tables = checks.floats("ensemble", getattr(ensemble, "q", ensemble))
    runs = max(len(tables), 1) if tables.ndim == 3 else 1
    checks.shaped("ensemble", tables, (runs, *available.shape), "(runs, states, actions)")
    confidence = checks.real("confidence", confidence, 0, 1, open_low=True, open_high=True)
    reached = _follow(
        model, _inputs.tables(model, "ensemble", tables), False, equilibria, time_limit
    )
    counts, tail = reached.counts, (1 - confidence) / 2
    low = np.where(counts > 0, betaincinv(np.maximum(counts, 1), runs - counts + 1, tail), 0)
    high = np.where(
        counts < runs, betaincinv(counts + 1, np.maximum(runs - counts, 1), 1 - tail), 1
    )
    ends = [*(end.q[available] for end in reached.equilibria), np.full(available.sum(), np.nan)]
    distance = np.abs(tables[:, available] - np.array(ends)[reached.index]).max(axis=1)
    return Shares(
        reached.equilibria, reached.index, np.column_stack([low, high]), confidence, distance
    )


def _follow(
    model: Model, tables: Floats, weighted: bool, known: Equilibria | None, time_limit: float
) -> Basins:
    time_limit = checks.real("time_limit", time_limit, 0)
    field = Field(model, _inputs.reach(model, tables))
    starts = field.pack(tables)
    if known is None and np.isfinite(field.model.box).all():
        known = _enumeration.equilibria(field.model, time_limit=0.5)
    values = starts.reshape(-1, len(field.pairs))
    catalogue = _catalogue(field, known, np.abs(values).max(initial=0))
    velocity, size = Velocity(field, weighted, catalogue.scale), 1 + _BATCH // values.shape[1]
    index, doubtful = np.zeros(len(values), np.int64), np.arange(len(values))
    if known and known.complete and len(known) == 1 and known.box == model.box and not weighted:
        # Every flow in the box lies between those from its ends, and they meet.
        doubtful = np.flatnonzero(
            ((values < model.box.low) | (values > model.box.high)).any(axis=1)
        )
    for first in range(0, len(doubtful), size):
        batch = doubtful[first : first + size]
        index[batch] = _settle(velocity, catalogue, values[batch], time.monotonic() + time_limit)
    if known is None or len(catalogue.found) > len(known):
        known = Equilibria(tuple(catalogue.found), False, known.box if known else model.box, False)
    return Basins(known, index.reshape(starts.shape[:-1]))


def _catalogue(field: Field, known: Sequence[object] | None, largest: float) -> Catalogue:
    """Return a catalogue without walls that holds the known equilibria."""
    found = () if known is None else checks.instance("equilibria", known, Equilibria).found
    for equilibrium in found[:1] + found[-1:]:
        values = field.pack(_inputs.table(field.model, "the q of equilibria", equilibrium.q))
        drift = np.abs(field.pack(field.operator(field.unpack(values))) - values).max()
        if not drift <= 1e-8 * np.abs(values).max() + 2 * equilibrium.residual + 4 * field.error:
            raise ValueError(f"equilibria must be this model's, but F moves one by {drift:.3g}")
    scale = max((np.abs(field.pack(equilibrium.q)).max() for equilibrium in found), default=0)
    scale = scale or max(largest, *np.abs(field.model.mdp.reward_range)) or 1
    catalogue = Catalogue(field, Box(-np.inf, np.inf), scale)
    catalogue.extend(found)
    return catalogue


def _settle(velocity: Velocity, catalogue: Catalogue, values: Floats, deadline: float) -> Integers:
    """Integrate in stages, each time dropping the starts that have arrived."""
    from scipy.integrate import RK45

    field, scale = velocity.field, catalogue.scale
    index, moving = np.full(len(values), -1), np.arange(len(values))
    elapsed, span = 0.0, 4.0 * (values.shape[1] if velocity.weighted else 1)
    longest = np.inf if velocity.weighted else 2  # longer steps would jitter round an equilibrium
    while len(moving) and elapsed < velocity.horizon:
        solver = RK45(velocity, 0, values.ravel(), span, longest, _TOL, _TOL * scale)
        escape = 1e12 * np.maximum(scale, np.abs(values).max())
        while solver.status == "running" and np.abs(solver.y).max() < escape:
            if time.monotonic() > deadline:
                message = f"{len(moving):,} flows had not arrived by the time_limit; raise it"
                warnings.warn(message, stacklevel=4)
                return index
            solver.step()
        values, elapsed = solver.y.reshape(values.shape), elapsed + solver.t
        span = max(span, elapsed / 4)
        unrest, done = velocity.unrest(values), ~(np.abs(values).max(axis=1) < escape)
        for i in np.flatnonzero(unrest < 1e-4 * scale):
            place = _arrival(catalogue, values[i])
            if place is None and unrest[i] < 1e-5 * scale:
                catalogue.add_near(field.reduce(field.unpack(values[i])))
                place = _arrival(catalogue, values[i])
                done[i] = velocity.weighted and velocity.parts(values[i, None])[1].min() < 1e-8
            if place is not None:
                index[moving[i]], done[i] = place, True
        values, moving = values[~done], moving[~done]
    return index


def _arrival(catalogue: Catalogue, values: Floats) -> int | None:
    """Return the equilibrium that a table has reached for good, if any."""
    gaps = catalogue.gaps(values) / catalogue.scale
    if not len(gaps):
        return None
    nearest = int(gaps.argmin())
    rival = np.delete(gaps, nearest).min(initial=np.inf)
    # A flow may pass very close to a saddle; it stays only if it started on its stable manifold.
    near = 1e-12 if catalogue.found[nearest].unstable_directions else min(1e-4, rival / 10)
    return nearest if gaps[nearest] <= near else None

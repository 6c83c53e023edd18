"""Which equilibrium the flow reaches from a start."""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from dataclasses import field as attribute
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ptql._mdp import labels
from ptql._model.invariance import LARGEST, Box
from ptql._model.model import Model
from ptql._util import checks, frames
from ptql._util.errors import Interrupted
from ptql._util.results import Result, Tidy
from ptql._util.types import Booleans, Floats, Integers
from ptql.meanfield import _deadline, _enumeration, _inputs
from ptql.meanfield._catalogue import Catalogue
from ptql.meanfield._enumeration import Equilibria
from ptql.meanfield._field import Field
from ptql.meanfield._flow import Velocity, advice

_TOL = 1e-7
_BATCH = 2**14  # entries that are integrated together
_GROUPS = 16  # into which starts are divided, to be settled a group at a time
_PENDING = -2


@dataclass(frozen=True, eq=False, repr=False)
class Basins(Result):
    """The equilibrium that the flow reaches from each start.

    Attributes
    ----------
    equilibria : Equilibria
    index : ndarray of int
        A place in `equilibria` for each start, or -1 where the flow came to no equilibrium.
    unfinished : int
        The number of starts that have -1 only because the time limit or Ctrl-C came first.
    """

    equilibria: Equilibria
    index: Integers
    unfinished: int = attribute(default=0, kw_only=True)

    @property
    def counts(self) -> Integers:
        """The number of starts that reach each equilibrium."""
        return np.bincount(self.index[self.index >= 0], minlength=len(self.equilibria))

    @property
    def share(self) -> Floats:
        """The share of the starts that reach each equilibrium."""
        return self.counts / max(self.index.size, 1)

    def _tidy(self) -> Tidy:
        stable = [each.stable for each in self.equilibria]
        axes = {"equilibrium": range(len(stable))}
        return Tidy(axes, {"stable": stable, "count": self.counts, "share": self.share})

    def _tidy_starts(self) -> Tidy:
        return Tidy({"start": range(self.index.size)}, {"equilibrium": self.index.ravel()})

    def _detail(self, place: int) -> str:
        return ""

    def _without_equilibrium(self) -> str:
        return "no equilibrium"

    def __repr__(self) -> str:
        share, lost = self.share, int(np.sum(self.index < 0)) - self.unfinished
        lines = [
            f"{share[i]:6.1%}{self._detail(i)}  {self.equilibria[i]}"
            for i in np.argsort(-share, kind="stable")[:10].tolist()
            if share[i]
        ]
        rest = {self._without_equilibrium(): lost, "not followed to the end": self.unfinished}
        lines += [f"{count / self.index.size:6.1%}  {why}" for why, count in rest.items() if count]
        return "\n".join([f"{type(self).__name__} of {self.index.size:,} tables", *lines])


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
        A DataFrame, alone or in a list, is a table, and is read by its labels.
    weighted : bool
        Whether to follow the visit-weighted flow; see `flow`.
    equilibria : Equilibria, optional
        The model's, if they are at hand. Any other that a flow reaches is added to the result.
    time_limit : float
        Seconds after which the flows that have not arrived are given up, with a warning.

    Raises
    ------
    Interrupted
        On Ctrl-C, with the starts that had arrived in ``.result``.

    Examples
    --------
    >>> import ptql
    >>> model = ptql.Model(ptql.mdps.four_equilibria(), ptql.Logistic(10, 2, 6))
    >>> basins(model, [2, 5.9, 6.1, 10]).index.tolist()
    [0, 0, 8, 8]
    """
    shape = checks.instance("model", model, Model).mdp.available.shape
    given = stacked(model, "starts", starts)
    if given.ndim < 2:
        given = given[..., None, None]
    else:
        checks.shaped("starts", given, given.shape[:-2] + shape, "(..., states, actions)")
    return follow(model, _inputs.tables(model, "starts", given), weighted, equilibria, time_limit)


def stacked(model: Model, name: str, given: Any) -> Floats:
    """Return tables as an array: those of results, labelled ones, or a list of such."""

    def table(each: Any) -> Any:
        if frames.is_pandas(each) and each.ndim == each.index.nlevels == 1:
            return each  # the levels of constant tables
        states, actions = model.mdp.state_labels, model.mdp.action_labels
        each = labels.align(name, each, states, actions, fill=np.nan)
        return getattr(each, "q", each)

    listed = isinstance(given, (list, tuple))
    return checks.floats(name, [table(each) for each in given] if listed else table(given))


def follow(
    model: Model,
    tables: Floats,
    weighted: bool,
    known: Equilibria | None,
    time_limit: float,
    rough: bool = False,
) -> Basins:
    """Return `basins` for checked tables. `rough` will do for those far from a basin's edge."""
    time_limit = checks.real("time_limit", time_limit, 0)
    field = Field(model, _inputs.reach(model, tables))
    starts = field.pack(tables)
    values = starts.reshape(-1, len(field.pairs))
    catalogue = _catalogue(field, known, np.abs(values).max(initial=0))
    index = np.full(len(values), _PENDING)

    def result() -> Basins:
        found = known
        if found is None or len(catalogue.found) > len(found):
            reason = "it holds those that a short search and the flows found"
            found = Equilibria(tuple(catalogue.found), False, model.outer_box, False, reason)
        places = np.maximum(index, -1).reshape(starts.shape[:-1])
        return Basins(found, places, unfinished=int(np.sum(index == _PENDING)))

    try:
        with _deadline.within(time_limit), np.errstate(all="ignore"):
            if known is None:
                with _deadline.suspended():
                    known = _enumeration.equilibria(model, time_limit=min(time_limit / 4, 0.5))
                catalogue = _catalogue(field, known, catalogue.scale)
            flows = _Flows(catalogue, weighted)
            if weighted or not field.monotone:
                flows.settle(values, index, np.arange(len(values)))
            else:
                if known.complete and known.confined and len(known) == 1:
                    # Every flow in the box lies between those from its ends, and they meet.
                    index[(np.clip(values, *model.outer_box) == values).all(axis=1)] = 0
                flows.settle_in_groups(flows.gathered(values) if rough else values, index)
    except KeyboardInterrupt:
        raise Interrupted(result()) from None
    except _deadline.OutOfTimeError:
        message = f"{np.sum(index == _PENDING):,} flows had not arrived by the time_limit"
        warnings.warn(message + advice(field), stacklevel=3)
    return result()


def _catalogue(field: Field, known: Equilibria | None, largest: float) -> Catalogue:
    """Return a catalogue without walls that holds the known equilibria."""
    found = () if known is None else checks.instance("equilibria", known, Equilibria).found
    for equilibrium in found[:1] + found[-1:]:
        check_belongs(field, "equilibria", equilibrium.q, equilibrium.residual)
    scale = max((np.abs(field.pack(equilibrium.q)).max() for equilibrium in found), default=0)
    catalogue = Catalogue(field, Box(-np.inf, np.inf), scale or min(largest, field.unit) or 1)
    catalogue.extend(found)
    return catalogue


def check_belongs(field: Field, name: str, q: Floats, residual: float) -> None:
    """Refuse a table that was given as an equilibrium, and is none of this model."""
    table = _inputs.table(field.model, f"the q of {name}", q)
    values = field.pack(table)
    drift = np.abs(field.pack(field.operator(table)) - values).max()
    if not drift <= 1e-8 * np.abs(values).max() + 2 * residual + 4 * field.error + 1e-30:
        raise ValueError(f"{name} must be this model's, but F moves a table by {drift:.3g}")


class _Flows:
    """Integrates many starts at once, and enters in `index` where each arrives."""

    def __init__(self, catalogue: Catalogue, weighted: bool) -> None:
        self.catalogue, self.field = catalogue, catalogue.field
        self._repels: list[bool] = []
        # Equilibria near 0 must stay apart beside huge ones.
        gaps = np.abs(np.diff(self._ends(), axis=0)).max(axis=1)
        self.unit = min(catalogue.scale, self.field.unit, gaps.min(initial=np.inf)) or 1
        self.velocity = Velocity(self.field, weighted, min(catalogue.scale, self.field.unit))

    def _ends(self) -> Floats:
        tables = np.array([each.q for each in self.catalogue.found])
        return self.field.pack(tables.reshape(-1, *self.field.shape))

    def gathered(self, values: Floats) -> Floats:
        """Take a few long steps along the flow, which draw stray entries into their groups."""
        moved = values.copy()
        for batch in np.array_split(moved, 1 + moved.size // (16 * _BATCH)):
            for _ in range(6):
                batch += np.nan_to_num(self.velocity.parts(batch)[0] / 3, posinf=0, neginf=0)
        return moved

    def settle_in_groups(self, values: Floats, index: Integers) -> None:
        """A monotone flow keeps the order of tables, so a group goes where both its bounds go."""
        pending = np.flatnonzero(index == _PENDING)
        groups, alone = [pending[np.argsort(values[pending].sum(axis=1))]], []
        while True:
            alone += [group for group in groups if len(group) < 8 * _GROUPS]
            large = (group for group in groups if len(group) >= 8 * _GROUPS)
            if not (groups := [part for whole in large for part in np.array_split(whole, _GROUPS)]):
                break
            bounds = [bound(values[group], 0) for group in groups for bound in (np.min, np.max)]
            reached = np.full(len(bounds), _PENDING)
            self.settle(np.array(bounds), reached, np.arange(len(bounds)))
            for group, (low, high) in zip(groups, reached.reshape(-1, 2), strict=True):
                index[group] = low if low == high >= 0 else _PENDING
            groups = [group for group in groups if index[group[0]] == _PENDING]
        self.settle(values, index, np.concatenate([pending[:0], *alone]))

    def settle(self, values: Floats, index: Integers, rows: Integers) -> None:
        size = 1 + _BATCH // values.shape[1]
        for first in range(0, len(rows), size):
            batch = rows[first : first + size]
            self._settle_batch(values[batch], index, batch)

    def _settle_batch(self, values: Floats, index: Integers, moving: Integers) -> None:
        """Integrate in stages, each time dropping the starts that have arrived."""
        from scipy.integrate import RK45

        velocity, field, catalogue = self.velocity, self.field, self.catalogue
        elapsed, span = 0.0, 4.0 * (values.shape[1] if velocity.weighted else 1)
        longest = np.inf if velocity.weighted else 2  # longer steps would jitter round the end
        escape = min(1e12 * max(catalogue.scale, np.abs(values).max()), LARGEST)
        while len(moving) and elapsed < velocity.horizon:
            solver = RK45(velocity, 0, values.ravel(), span, longest, _TOL, _TOL * self.unit)
            while solver.status == "running" and np.abs(solver.y).max() < escape:
                solver.step()
            values, elapsed = solver.y.reshape(values.shape), elapsed + solver.t
            span, sizes = max(span, elapsed / 4), np.abs(values).max(axis=1)
            drift = velocity.largest_drift(values) / np.maximum(sizes, self.unit)
            places, done = self._arrivals(values), ~(sizes < escape)
            if solver.status == "failed":  # F overflowed for the fastest
                done[np.nan_to_num(drift * sizes, nan=np.inf).argmax()] = True
            for i in np.flatnonzero((drift < 1e-5) & (places < 0)):
                if places[i] < 0 and catalogue.add_near(field.reduce(field.unpack(values[i]))):
                    places = self._arrivals(values)
                done[i] = velocity.weighted and velocity.parts(values[i, None])[1].min() < 1e-8
            done |= places >= 0
            index[moving[done]] = places[done]
            values, moving = values[~done], moving[~done]
        index[moving] = -1

    def _repelling(self, ends: Floats) -> Booleans:
        """Return which equilibria some flows leave. Weights matter only if F is not monotone."""
        for end, each in list(zip(ends, self.catalogue.found, strict=True))[len(self._repels) :]:
            if self.velocity.weighted and not self.field.monotone:
                rates = np.linalg.eigvals(self.velocity.jacobian(0, end))
                self._repels.append(rates.real.max() > 0)
            else:
                self._repels.append(each.unstable_directions > 0)
        return np.array(self._repels)

    def _arrivals(self, values: Floats) -> Integers:
        """Return the equilibrium that each table has reached for good, or -1."""
        from scipy.spatial.distance import cdist

        if not len(ends := self._ends()):
            return np.full(len(values), -1)
        gaps = np.nan_to_num(cdist(values, ends, "chebyshev"), nan=np.inf)
        nearest, rows = gaps.argmin(axis=1), np.arange(len(values))
        gap, sizes = gaps[rows, nearest], np.maximum(np.abs(ends).max(axis=1), self.unit)[nearest]
        gaps[rows, nearest] = np.inf
        saddle = self._repelling(ends)[nearest]
        # A flow may pass very close to a saddle; it stays only on its stable manifold.
        near = np.where(saddle, 1e-12 * sizes, np.minimum(1e-4 * sizes, gaps.min(axis=1) / 10))
        return np.where(gap <= near, nearest, -1)

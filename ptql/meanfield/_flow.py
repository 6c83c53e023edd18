"""The differential equations that the learner tracks."""

from __future__ import annotations

import math
import time
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ptql._model.model import Model
from ptql._util import checks
from ptql._util.errors import DivergenceError, Interrupted
from ptql._util.results import Result, Tidy
from ptql._util.types import Floats
from ptql.meanfield import _inputs, _linear
from ptql.meanfield._equilibrium import Equilibrium
from ptql.meanfield._field import Field
from ptql.meanfield._weights import Matrix

_EXPLICIT, _IMPLICIT = ("RK45", "RK23", "DOP853"), ("LSODA", "BDF", "Radau")
_RESTART = 1e-11  # a chance of starting afresh, which gives every chain one limit law
_LONGEST = 1e6  # the time after which a flow is given up, times the pairs if it is weighted


@dataclass(frozen=True, eq=False, repr=False)
class Trajectory(Result):
    """A solution of the flow.

    Attributes
    ----------
    times : ndarray of shape (T,)
        Time is the sum of the step sizes: each pair's own, or with `weighted` the global one.
    q : ndarray of shape (T, S, A)
    residual : float
        The largest entry of ``abs(F(q) - q)`` at the end.
    finished : bool
        Whether it came to rest or to the last of the given times, before any limit or Ctrl-C.
    """

    times: Floats
    q: Floats
    residual: float
    finished: bool = True

    def _tidy(self) -> Tidy:
        return Tidy(
            {"time": self.times, **self._pairs(self.q)}, {"q": self.q}, self.q[:1] > -np.inf
        )

    def __repr__(self) -> str:
        return (
            f"Trajectory({len(self.times):,} points to time {self.times.max(initial=0):.4g}, "
            f"residual={self.residual:.2g}{'' if self.finished else ', unfinished'})"
        )


class Velocity:
    """The right-hand side of a flow, for one or several tables of available entries."""

    def __init__(self, field: Field, weighted: bool, scale: float) -> None:
        self.field, self.weighted = field, weighted
        self.horizon = _LONGEST * (len(field.pairs) if weighted else 1)
        # Without noise the visits jump at a tie, along which the flow can slide: blur the tie.
        self.half_width = max(field.model.half_width, 1e-4 * scale)
        if weighted:
            self.moves: Matrix = field.model.mdp.transition_matrix()
            if field.shape[0] <= 150 or 3 * self.moves.nnz >= np.prod(self.moves.shape):
                self.moves = self.moves.toarray()

    def parts(self, values: Floats) -> tuple[Floats, Floats]:
        """Return F(q) - q, and the weight of each pair."""
        q = self.field.unpack(values)
        drift = self.field.pack(self.field.operator(q)) - values
        return drift, self.field.pack(self.visits(q)) if self.weighted else np.ones(drift.shape)

    def __call__(self, _: float, flat: Floats) -> Floats:
        drift, weights = self.parts(flat.reshape(-1, len(self.field.pairs)))
        return (weights * drift).ravel()

    def largest_drift(self, values: Floats) -> Floats:
        """Return the largest drift of a pair that is visited at all."""
        drift, weights = self.parts(values)
        return np.asarray(np.abs(drift * (weights > 1e3 * _RESTART)).max(axis=-1))

    def visits(self, q: Floats) -> Floats:
        """Return the long-run share of the steps at each pair, were each table to stay as it is."""
        chances = self.field.choices(q, self.half_width)
        stays = self._stays(chances)
        shares: Floats = chances * (stays / stays.sum(axis=-1, keepdims=True))[..., None]
        return shares

    def jacobian(self, _: float, values: Floats) -> Floats:
        """Return the dense derivative for one table, which stiff integrators need."""
        field, q = self.field, self.field.unpack(values)
        (drift,), (weights,) = self.parts(values[None])
        slopes = field.dense_jacobian(np.minimum(field.linearise(q)[1], 1e6))
        matrix: Floats = weights[:, None] * (slopes - np.eye(len(values)))
        if self.weighted:
            matrix += drift[:, None] * self._visit_slopes(q)
        return matrix

    def _visit_slopes(self, q: Floats) -> Floats:
        """Return the derivative of the visits: through each state's choice, and through its law."""
        field, (states, actions) = self.field, q.shape
        nudge, state = 1e-5 * self.half_width, field.pairs // actions
        chances = field.choices(q[None], self.half_width)
        turns = (
            field.choices(q + nudge * np.eye(actions)[:, None], self.half_width) - chances
        ) / nudge
        stays = self._stays(chances)[0]
        own = turns[field.pairs % actions, state[:, None], field.pairs[:, None] % actions]
        own *= (state[:, None] == state) * (stays / stays.sum())[state, None]
        chain = self._chain(chances[0]).T
        moved = _linear.solve(chain @ np.eye(states), self.moves[field.pairs].T @ own)
        change: Floats = own + field.pack(chances)[0, :, None] * moved[state]
        visits = field.pack(chances[0] * stays[:, None]) / stays.sum()
        change -= np.outer(visits, change.sum(axis=0))
        return change

    def _stays(self, chances: Floats) -> Floats:
        """Return the expected visits to each state before an episode ends, or a restart."""
        (states, actions), initial = self.field.shape, self.field.model.mdp.initial
        if not isinstance(self.moves, np.ndarray):
            return np.array([_linear.solve(self._chain(rows).T, initial) for rows in chances])
        chains = (chances[..., None, :] @ self.moves.reshape(states, actions, states))[..., 0, :]
        systems = np.eye(states) - (1 - _RESTART) * chains.swapaxes(-1, -2)
        return np.asarray(np.linalg.solve(systems, initial[None, :, None])[..., 0], float)

    def _chain(self, chances: Floats) -> Matrix:
        from scipy.sparse import csr_array

        offsets = np.arange(len(chances) + 1) * chances.shape[1]
        return (
            csr_array(((1 - _RESTART) * chances.ravel(), np.arange(chances.size), offsets))
            @ self.moves
        )


def flow(
    model: Model,
    q0: ArrayLike | Equilibrium | str,
    times: ArrayLike | None = None,
    *,
    weighted: bool = False,
    method: str | None = None,
    tol: float = 1e-8,
    time_limit: float | None = None,
) -> Trajectory:
    """Solve q' = F(q) - q, or the visit-weighted q' = D(q) (F(q) - q).

    The first is what a learner tracks when each pair has its own clock of step sizes. On a global
    clock it tracks the second, where D(q) holds the long-run share of visits to each pair. They
    have the same equilibria, but not the same basins, nor under softmax the same stability.

    Parameters
    ----------
    model : Model
    q0 : float, array_like of shape (S, A), Equilibrium, Run, "low" or "high"
        From "low" and "high", the ends of ``model.outer_box``, the flow of an ε-greedy learner
        reaches the minimal and the maximal equilibrium. A DataFrame is read by its labels.
    times : float or array_like, optional
        When to stop, or the increasing times to report. By default the flow runs until it rests.
    weighted : bool
    method : str, optional
        As in ``scipy.integrate.solve_ivp``. By default "LSODA" up to 200 pairs, or 1,500 for the
        stiffer weighted flow, and then "RK45".
    tol : float
        The integrator's relative tolerance, and the relative drift that counts as rest.
    time_limit : float, optional
        Seconds after which it stops short, with a warning. By default 10, or none with `times`.

    Raises
    ------
    Interrupted
        On Ctrl-C, with the trajectory so far in ``.result``.

    Examples
    --------
    >>> import ptql
    >>> model = ptql.Model(ptql.mdps.four_equilibria(), ptql.Logistic(10, 2, 6))
    >>> flow(model, [[9, 9], [9, 9], [3, 3], [3, 3]]).q[-1, :, 0].round(3).tolist()
    [9.188, 9.188, 2.486, 2.486]
    """
    table, tol = _start(model, q0), checks.real("tol", tol, 1e-12, 1e-2)
    if time_limit is None:
        time_limit = 10.0 if times is None else math.inf
    else:
        time_limit = checks.real("time_limit", time_limit, 0)
    field = Field(model, _inputs.reach(model, table))
    start = field.pack(table)
    size = max(np.abs(start).max(), np.abs(field.pack(field.operator(field.unpack(start)))).max())
    unit = min(size, np.abs(model.mdp.reward_range).max() or 1) or 1  # however far off it starts
    velocity = Velocity(field, weighted, min(size, field.unit) or 1)
    if method is None:
        method = "LSODA" if len(start) <= (1500 if weighted else 200) else "RK45"
    wanted = _read_times(velocity.horizon if times is None else times)
    checks.fits(24 * wanted.size * table.size, f"a trajectory of {wanted.size:,} times")
    options = {"rtol": tol / 10, "atol": tol / 10 * unit}
    solver = _solver(method, velocity, start, float(wanted.max()), options)
    points = [] if wanted.ndim and wanted[0] > 0 else [(0.0, start)]

    def result(finished: bool) -> Trajectory:
        reached, values = zip(*points or [(0.0, start)], strict=True)
        residual = float(np.abs(velocity.parts(values[-1][None])[0]).max())
        tables = field.unpack(np.array(values))
        return Trajectory(np.array(reached), tables, residual, finished)._labelled(field.model.mdp)

    def rests() -> bool:
        return bool(
            velocity.largest_drift(solver.y[None])[0] <= tol * max(unit, abs(solver.y).max())
        )

    try:
        deadline = time.monotonic() + time_limit
        while solver.t < wanted.max() and not (times is None and rests()):
            if time.monotonic() > deadline:
                break
            failure = solver.step()
            if failure or not np.abs(solver.y).max() < 1e12 * (1 + size):
                error = ValueError if failure and np.isfinite(solver.y).all() else DivergenceError
                reason = failure or "it grows without bound"
                raise error(f"the flow from this q0 cannot be followed: {reason}")
            if wanted.ndim == 0:
                points.append((solver.t, solver.y.copy()))
                checks.fits(
                    24 * len(points) * table.size, "this trajectory", "give a list of times"
                )
            elif len(passed := wanted[len(points) : np.searchsorted(wanted, solver.t, "right")]):
                points.extend(zip(passed, solver.dense_output()(passed).T, strict=True))
        if rests() if times is None else solver.t >= wanted.max():
            return result(True)
    except KeyboardInterrupt:
        raise Interrupted(result(False)) from None
    goal = "at rest" if times is None else "at the last of the times"
    cause = f", after time_limit={time_limit:g} seconds{advice(field)}" * bool(
        solver.t < wanted.max()
    )
    warnings.warn(f"the flow is not {goal} at time {solver.t:.4g}{cause}", stacklevel=2)
    return result(False)


def advice(field: Field) -> str:
    """Say what to make of a flow that ran out of time."""
    return "; raise it" + ", though under softmax a flow can circle for ever" * (not field.monotone)


def _start(model: Model, q0: Any) -> Floats:
    checks.instance("model", model, Model)
    if isinstance(q0, str):
        word = checks.choice("q0", q0, ("low", "high"))
        if math.isinf(q0 := getattr(model.outer_box, word)):
            raise ValueError(f"q0={word!r} needs a finite side of {model.outer_box}; give numbers")
    return _inputs.table(model, "q0", q0)


def _solver(
    method: str, velocity: Velocity, start: Floats, end: float, options: dict[str, Any]
) -> Any:
    from scipy import integrate

    if checks.choice("method", method, _EXPLICIT + _IMPLICIT) in _IMPLICIT:
        checks.fits(40 * len(start) ** 2, f"method={method!r} on this model", 'use "RK45"')
        options = options | {"jac": velocity.jacobian}
    return getattr(integrate, method)(velocity, 0, start, end, **options)


def _read_times(times: ArrayLike) -> Floats:
    array = checks.finite("times", times)
    if array.ndim > 1 or not array.size:
        raise ValueError(f"times must be a number or a list of them, got shape {array.shape}")
    checks.every("times", array, array >= 0, "at least 0")
    checks.every("times", array.ravel(), np.diff(array.ravel(), prepend=-1) > 0, "increasing")
    return array

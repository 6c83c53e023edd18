"""The differential equations that the learner tracks."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ptql import _checks
from ptql._model import Model
from ptql._types import Floats
from ptql.meanfield import _inputs, _linear
from ptql.meanfield._field import Field
from ptql.meanfield._weights import Matrix

_RESTART = 1e-11  # a chance of starting afresh, which gives every chain one limit law
_LONGEST = 1e6  # the time after which a flow is given up, times the pairs if it is weighted


@dataclass(frozen=True, eq=False, repr=False)
class Trajectory:
    """A solution of the flow.

    Attributes
    ----------
    times : ndarray of shape (T,)
        Time is the sum of the step sizes: each pair's own, or with `weighted` the global one.
    q : ndarray of shape (T, S, A)
    residual : float
        The largest entry of ``abs(F(q) - q)`` at the end.
    """

    times: Floats
    q: Floats
    residual: float

    def __repr__(self) -> str:
        return (
            f"Trajectory({len(self.times):,} points to time {self.times[-1]:.4g}, "
            f"residual={self.residual:.2g})"
        )


class Velocity:
    """The right-hand side of a flow, for one or several tables of available entries."""

    def __init__(self, field: Field, weighted: bool, scale: float) -> None:
        self.field, self.weighted = field, weighted
        self.horizon = _LONGEST * (len(field.pairs) if weighted else 1)
        # Without noise the visits jump at a tie, along which the flow can slide: blur the tie.
        self.half_width = max(field.model.half_width, 1e-4 * scale)
        if weighted:
            future = field.model.distort == "future"
            self.moves: Matrix = field.chances if future else field.model.mdp.transition_matrix()
            if not isinstance(self.moves, np.ndarray) and field.shape[0] <= 64:
                self.moves = self.moves.toarray()

    def parts(self, values: Floats) -> tuple[Floats, Floats]:
        """Return F(q) - q, and the weight of each pair."""
        q = self.field.unpack(values)
        drift = self.field.pack(self.field.operator(q)) - values
        return drift, self.field.pack(self.visits(q)) if self.weighted else np.ones(drift.shape)

    def __call__(self, time: float, flat: Floats) -> Floats:
        drift, weights = self.parts(flat.reshape(-1, len(self.field.pairs)))
        return (weights * drift).ravel()

    def unrest(self, values: Floats) -> Floats:
        """Return the largest drift of a pair that is visited at all."""
        drift, weights = self.parts(values)
        return np.asarray(np.abs(drift * (weights > 1e3 * _RESTART)).max(axis=-1))

    def visits(self, q: Floats) -> Floats:
        """Return the long-run share of the steps at each pair, were each table to stay as it is."""
        (states, actions), initial = self.field.shape, self.field.model.mdp.initial
        chances = self.field.choices(q, self.half_width)
        onward = (1 - _RESTART) * chances
        if isinstance(self.moves, np.ndarray):
            chains = (onward[..., None, :] @ self.moves.reshape(states, actions, states))[..., 0, :]
            systems = np.eye(states) - chains.swapaxes(-1, -2)
            stays = np.linalg.solve(systems, initial[None, :, None])[..., 0]
        else:
            stays = np.array([_linear.solve(self._chain(rows).T, initial) for rows in onward])
        shares: Floats = chances * (stays / stays.sum(axis=-1, keepdims=True))[..., None]
        return shares

    def _chain(self, chances: Floats) -> Matrix:
        from scipy.sparse import csr_array

        offsets = np.arange(len(chances) + 1) * chances.shape[1]
        return csr_array((chances.ravel(), np.arange(chances.size), offsets)) @ self.moves


def flow(
    model: Model,
    q0: ArrayLike,
    times: ArrayLike | None = None,
    *,
    weighted: bool = False,
    method: str | None = None,
    tol: float = 1e-8,
) -> Trajectory:
    """Solve q' = F(q) - q, or the visit-weighted q' = D(q) (F(q) - q).

    The first is what a learner tracks when each pair has its own clock of step sizes. On a global
    clock it tracks the second, where D(q) holds the long-run share of visits to each pair. They
    have the same equilibria, but not the same basins.

    Parameters
    ----------
    model : Model
    q0 : float or array_like of shape (S, A)
    times : float or array_like, optional
        When to stop, or the increasing times to report. By default the flow runs until it rests.
    weighted : bool
    method : str, optional
        As in ``scipy.integrate.solve_ivp``. By default "LSODA" up to 200 pairs, and then "RK45".
    tol : float
        The integrator's relative tolerance, and the relative drift that counts as rest.

    Examples
    --------
    >>> import ptql
    >>> model = ptql.Model(ptql.mdps.four_equilibria(), ptql.Logistic(10, 2, 6))
    >>> flow(model, [[9, 9], [9, 9], [3, 3], [3, 3]]).q[-1, :, 0].round(3).tolist()
    [9.188, 9.188, 2.486, 2.486]
    """
    from scipy.integrate import solve_ivp

    table, tol = _inputs.table(model, "q0", q0), _checks.real("tol", tol, 1e-12, 1e-2)
    field = Field(model, _inputs.reach(model, table))
    start = field.pack(table)
    scale = max(np.abs(start).max(), np.abs(field.pack(field.operator(field.unpack(start)))).max())
    velocity = Velocity(field, weighted, scale)

    def rests(time: float, values: Floats) -> float:
        return float(velocity.unrest(values[None])[0] - tol * max(scale, np.abs(values).max()))

    def escapes(time: float, values: Floats) -> float:
        return float(np.abs(values).max() - 1e12 * (1 + scale))

    rests.terminal = escapes.terminal = True  # type: ignore[attr-defined]
    wanted = _read_times(velocity.horizon if times is None else times)
    if wanted.max() == 0 or (times is None and rests(0, start) <= 0):
        reached, values = np.zeros(1), start[None]
    else:
        solution = solve_ivp(  # type: ignore[call-overload]
            velocity, (0, wanted.max()), start, method or ("LSODA" if len(start) <= 200 else "RK45"),
            wanted if wanted.ndim else None, events=[escapes, rests][: 1 + (times is None)],
            rtol=tol / 10, atol=tol / 10 * (scale or 1),
        )  # fmt: skip
        if solution.status < 0 or len(solution.t_events[0]):
            reason = solution.message if solution.status < 0 else "it grows without bound"
            raise ValueError(f"the flow from this q0 cannot be followed: {reason}")
        reached, values = solution.t, solution.y.T
    residual = float(np.abs(velocity.parts(values[-1:])[0]).max())
    return Trajectory(reached, field.unpack(values), residual)


def _read_times(times: ArrayLike) -> Floats:
    array = _checks.finite("times", times)
    if array.ndim > 1 or not array.size:
        raise ValueError(f"times must be a number or a list of them, got shape {array.shape}")
    _checks.every("times", array, array >= 0, "at least 0")
    _checks.every("times", array.ravel(), np.diff(array.ravel(), prepend=-1) > 0, "increasing")
    return array

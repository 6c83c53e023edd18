"""How far Q strays from a stable equilibrium under a small constant step."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ptql import meanfield
from ptql._model import invariance
from ptql._model.choice import Softmax
from ptql._model.model import Model
from ptql._util import checks
from ptql._util.results import Result, Tidy
from ptql._util.types import Floats
from ptql.escape import _drift, _walkers
from ptql.escape._landscape import check_equilibrium
from ptql.meanfield import Equilibrium
from ptql.schedules import Constant

_MOST_PAIRS = 2500
_NODES = 96  # over the noise
_UNVISITED = 1e-9  # a share of the steps


@dataclass(frozen=True, eq=False, repr=False)
class Fluctuations(Result):
    """The long-run spread of Q about a stable equilibrium, to first order in the step size.

    Attributes
    ----------
    covariance : ndarray of shape (S * A, S * A)
        With pair (s, a) at s * A + a. It is 0 for a pair that is never updated.
    std : ndarray of shape (S, A)
        NaN at unavailable actions.
    reason : str
        Why the first order is not to be trusted here; empty if it is.
    step_size : float
    """

    covariance: Floats
    std: Floats
    reason: str
    step_size: float

    @property
    def reliable(self) -> bool:
        """Whether F is nearly linear as far as Q strays: no near tie, kink or fold is in reach."""
        return not self.reason

    def _tidy(self) -> Tidy:
        return Tidy(self._pairs(self.std), {"std": self.std}, ~np.isnan(self.std))

    def __repr__(self) -> str:
        doubt = f"; unreliable: {self.reason}" * bool(self.reason)
        return (
            f"Fluctuations(std from {np.nanmin(self.std):.3g} to {np.nanmax(self.std):.3g}{doubt})"
        )


def fluctuations(
    model: Model,
    equilibrium: Equilibrium,
    *,
    step_size: float | Constant,
    restart: int | str | None = None,
) -> Fluctuations:
    """Return the covariance of Q about a stable equilibrium, without simulation.

    It is the step size times the Σ with MΣ + ΣMᵀ + diag(D Var(target)) = 0, where M = D (J − I),
    J is the Jacobian of F, and D holds the share of visits to each pair.

    Parameters
    ----------
    model : Model
        With at most 2,500 pairs, and a learner that `ptql.meanfield` can treat.
    equilibrium : Equilibrium
    step_size : float
    restart : int, None or "auto"
        As in `ptql.learn`, but by default there are none.

    Examples
    --------
    >>> import ptql
    >>> model = ptql.Model(ptql.MDP.from_outcomes([0, 0], [0, 0], [0, 0], [0.5, 0.5], [0, 2], 0.5))
    >>> fluctuations(model, ptql.meanfield.minimal(model), step_size=0.01)
    Fluctuations(std from 0.1 to 0.1)
    """
    from scipy.linalg import solve_continuous_lyapunov

    rate = _walkers.constant_rate(step_size, "fluctuations")
    job, q = _walkers.prepare(
        model, checks.instance("equilibrium", equilibrium, Equilibrium), rate, restart, 0
    )
    model, mdp = job.model, job.model.mdp
    if q.size > _MOST_PAIRS:
        raise checks.TooLargeError(
            f"fluctuations takes {_MOST_PAIRS:,} pairs at most, got {q.size:,}"
        )
    check_equilibrium(model, "equilibrium", q)
    if not equilibrium.stable:
        raise ValueError(f"Q does not stay near {equilibrium}; give a stable one")
    shares = _drift.visit_shares(model, q, job.restart).ravel()
    used = np.flatnonzero(shares > _UNVISITED)
    slopes = meanfield.jacobian(model, q, form="dense")[np.ix_(used, used)] - np.eye(len(used))
    noise = np.diag((shares * _target_variances(model, equilibrium))[used])
    drift = shares[used, None] * slopes
    if not model.choice.monotone and np.linalg.eigvals(drift).real.max() >= 0:
        raise ValueError(
            "under a constant step this equilibrium repels, since its pairs are visited unevenly; "
            "see meanfield.flow with weighted=True, or give restart"
        )
    solution = solve_continuous_lyapunov(drift, -rate * noise)
    covariance = np.zeros((q.size, q.size))
    covariance[np.ix_(used, used)] = (solution + solution.T) / 2
    std = np.sqrt(np.maximum(covariance.diagonal(), 0)).reshape(q.shape)
    reason = _near_tie(model, equilibrium, covariance)
    if not reason:  # the curvature of F moves the mean, and then the spread too
        images = [meanfield.operator(model, q + side * std).ravel()[used] for side in (-1, 1)]
        shift = np.linalg.solve(slopes, np.mean(images, axis=0) - q.ravel()[used])
        if (np.abs(shift) > 0.1 * std.ravel()[used] + 1e-9 * np.abs(q.ravel()[used]).max()).any():
            reason = "F bends within the fluctuations; take a smaller step_size"
    return Fluctuations(covariance, np.where(mdp.available, std, np.nan), reason, rate)._labelled(
        mdp
    )


def _noise_rule(model: Model) -> tuple[Floats, Floats]:
    """Return nodes and weights for a mean over the noise."""
    if model.noise is None or not model.half_width:
        return np.zeros(1), np.ones(1)
    nodes, weights = np.polynomial.legendre.leggauss(_NODES)
    weights = weights * model.noise.pdf(model.half_width * nodes)
    return model.half_width * nodes, weights / weights.sum()


def _seen(model: Model, equilibrium: Equilibrium, state: int) -> tuple[Floats, Floats]:
    """Return the values that the learner may perceive in a state, and their chances."""
    usable = model.mdp.available[state]
    q, (nodes, weights) = equilibrium.q[state, usable], _noise_rule(model)
    if model.noise is None or len(nodes) == 1:
        return q, equilibrium.probabilities[state, usable]
    values = q[:, None] - nodes
    beaten = 1 - model.noise.cdf(q[:, None, None] - values)
    wins = np.where(np.eye(len(q), dtype=bool)[..., None], 1, beaten).prod(axis=0)
    chances = weights * (
        (1 - model.epsilon) * wins + model.epsilon * (1 - wins) / max(len(q) - 1, 1)
    )
    return values.ravel(), chances.ravel() / chances.sum()


def _target_variances(model: Model, equilibrium: Equilibrium) -> Floats:
    mdp, q = model.mdp, equilibrium.q.ravel()
    pair = np.repeat(np.arange(q.size), np.diff(mdp.offsets))
    goal, squares = np.where(mdp.terminated, -1, mdp.next_state), np.zeros(len(pair))
    order = np.argsort(goal, kind="stable")
    for outcomes in np.split(order, np.flatnonzero(np.diff(goal[order])) + 1):
        state = int(goal[outcomes[0]])
        values, chances = (
            _seen(model, equilibrium, state) if state >= 0 else (np.zeros(1), np.ones(1))
        )
        targets = invariance._target(model, mdp.reward[outcomes, None], values)
        squares[outcomes] = (targets - q[pair[outcomes], None]) ** 2 @ chances
    return np.asarray(np.bincount(pair, mdp.probability * squares, q.size), float)


def _near_tie(model: Model, equilibrium: Equilibrium, covariance: Floats) -> str:
    """Name a state where the fluctuations reorder the best actions, and the choice follows them."""
    q, mdp, (nodes, weights) = equilibrium.q, model.mdp, _noise_rule(model)
    pairs = np.arange(q.size).reshape(q.shape)
    best = pairs[np.arange(len(q)), equilibrium.policy][:, None]
    variance = covariance[pairs, pairs] + covariance[best, best] - 2 * covariance[pairs, best]
    spread, blur = np.sqrt(np.maximum(variance, 0)), float(np.sqrt(2 * weights @ nodes**2))
    if isinstance(model.choice, Softmax):
        blur = 1 / max(float(model.choice.inverse_temperature), 1e-300)
    close = (q.ravel()[best] - q < 3 * (spread + blur)) & (spread > blur / 2)
    for state, action in np.argwhere(close)[:1].tolist():
        first, second = (mdp.action_labels[each] for each in (equilibrium.policy[state], action))
        return (
            f"in state {mdp.state_labels[state]!r}, actions {first!r} and {second!r} lie within "
            "the fluctuations of each other"
        )
    return ""

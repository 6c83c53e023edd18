"""The mean step near an equilibrium: M = D (J - I), with D the share of visits to each pair."""

from __future__ import annotations

from typing import Any

import numpy as np

from ptql import meanfield
from ptql._model.model import Model
from ptql._util.types import Floats
from ptql.escape._scores import Score
from ptql.meanfield import _inputs
from ptql.meanfield._field import Field
from ptql.meanfield._flow import Velocity

_DENSE = 300  # pairs
_LONGEST_PERIOD = 10_000  # of restarts, beyond which the shares of visits have long settled


def visit_shares(model: Model, q: Floats, restart: int | None = None) -> Floats:
    """Return the long-run share of the steps at each pair, were the table to stay as it is."""
    mdp, field = model.mdp, Field(model, _inputs.extent(q))
    if restart is None:
        return np.asarray(Velocity(field, True, 1e-6 * field.unit).visits(q[None])[0])
    chances, moves = field.choices(q, model.half_width), mdp.transition_matrix().T
    shares, total = mdp.available / mdp.available.sum(), np.zeros(q.shape)
    for _ in range(steps := min(restart, _LONGEST_PERIOD)):
        total += shares
        states = moves @ shares.ravel()
        shares = (states + (1 - states.sum()) * mdp.initial)[:, None] * chances
    return np.asarray((total + (restart - steps) * shares) / restart)


def unstable_mode(model: Model, q: Floats) -> tuple[Score, Floats]:
    """Return the score that tells the two sides of a saddle apart, and the way down from it."""
    from scipy.sparse import diags_array
    from scipy.sparse.linalg import aslinearoperator, eigs

    available, size = model.mdp.available, q.size
    shares = visit_shares(model, q).ravel()
    shares += 1e-6 / size  # a pair that is never visited still has a mode, of the right sign
    if size <= _DENSE:
        slopes = np.minimum(meanfield.jacobian(model, q, form="dense"), 1e6)
        matrix = shares[:, None] * (slopes - np.eye(size))
        spectra: list[Any] = [np.linalg.eig(each) for each in (matrix.T, matrix)]
    else:
        scale = aslinearoperator(diags_array(shares / shares.max()))
        action = scale @ aslinearoperator(meanfield.jacobian(model, q)) - scale
        spectra = [
            eigs(each, 1, which="LR", v0=np.ones(size), tol=1e-6) for each in (action.T, action)
        ]
    left, right = (
        vectors[:, values.real.argmax()].real.reshape(q.shape) * available
        for values, vectors in spectra
    )
    # The best entry of a state stands for it, whichever action holds that entry by then.
    by_state = Score(np.zeros(q.shape), left.sum(axis=1))
    return by_state if model.choice.monotone else Score.linear(left), right / np.abs(right).max()

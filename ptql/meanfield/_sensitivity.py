"""How an equilibrium moves with a parameter, by the implicit function theorem."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ptql._model.model import Model
from ptql._util import checks
from ptql._util.types import Floats
from ptql.meanfield import _family, _inputs, _parameters
from ptql.meanfield._equilibrium import Equilibrium, newton
from ptql.meanfield._field import Field
from ptql.meanfield._parameters import Parameter, Varied

SIDES = {"below": -1, "above": 1}


def sensitivity(
    model: Model,
    equilibrium: Equilibrium | ArrayLike,
    parameter: Parameter,
    *,
    side: str | None = None,
    at: float | None = None,
) -> Floats:
    """Return dq/dθ = (I - J)⁻¹ ∂F/∂θ, the rate at which an equilibrium moves with a parameter θ.

    Parameters
    ----------
    model : Model
    equilibrium : Equilibrium, or its table
    parameter : str, Reward, Subsidy or callable
        As in `branches`.
    side : {"above", "below"}, optional
        For a one-sided derivative. Needed where the two differ, as when a subsidy breaks a tie.
    at : float, optional
        If `parameter` is a function, the value at which it builds `model`.

    Returns
    -------
    ndarray of shape (S, A)
        With 0 at unavailable actions.

    Examples
    --------
    >>> import ptql
    >>> model = ptql.Model(ptql.MDP([[[1]]], [2], 0.8), ptql.Identity())
    >>> sensitivity(model, ptql.meanfield.maximal(model), "discount").round(6).tolist()
    [[50.0]]
    """
    varied = _parameters.read(checks.instance("model", model, Model), parameter)
    value, q = starting_point(model, equilibrium, varied, at)
    signs = SIDES.values() if side is None else [SIDES[checks.choice("side", side, list(SIDES))]]

    def field(change: float) -> Field:
        return Field(varied.apply(model, value + change))

    size = varied.size(value)
    with np.errstate(all="ignore"):
        rates = [_one_sided(field, q, sign, size) for sign in signs]
    if not (possible := [rate for rate in rates if rate is not None]):
        raise ValueError(f"{varied.name} cannot be varied {side or 'from'} {value:g}")
    floor = 1e-7 * np.abs(_inputs.extent(q)).max() / size
    if not np.ptp(possible, axis=0).max() <= 1e-3 * np.abs(possible).max() + floor < math.inf:
        advice = '; for a one-sided one, give side="above" or "below"' * (side is None)
        raise ValueError(
            f"this equilibrium has no derivative in {varied.name}: it rests on a fold, a tie or a "
            f"kink of the valuation{advice}"
        )
    return Field(model).unpack(np.mean(possible, axis=0), 0)


def starting_point(
    model: Model, equilibrium: Any, varied: Varied, at: float | None
) -> tuple[float, Floats]:
    """Return the model's value of a parameter, and the table of one of its equilibria."""
    if (varied.value is None) == (at is None):
        raise TypeError(
            "at is the value for which a function builds the model: give it with a function as "
            "parameter, and only then"
        )
    value = checks.real("at", at) if varied.value is None else varied.value
    q = _inputs.table(model, "equilibrium", equilibrium)
    field = Field(varied.apply(model, value))
    point, size = newton(field, field.reduce(q)), np.abs(_inputs.extent(q)).max()
    if (
        point is None
        or not np.abs(field.pack(point.q) - field.pack(q)).max() <= 1e-4 * size + 1e-30
    ):
        drift = np.abs(field.pack(field.operator(q)) - field.pack(q)).max()
        raise ValueError(
            f"equilibrium must be this model's, but F moves it by {drift:.3g}; "
            "meanfield.nearest(model, q) finds the one beside a table"
        )
    return value, point.q


def _one_sided(field: Callable[[float], Field], q: Floats, sign: int, size: float) -> Floats | None:
    """Return the derivative toward one side; NaN if it has none, and None if θ cannot go there."""
    change = 1e-9 * sign * size
    try:
        moved = field(change)
    except ValueError:
        return None
    push, on_kink = _push(field, q, sign * size), _family.slopes(field(0), q)[1]
    rate: Floats = np.zeros(len(push))
    for _ in range(20):  # on a tie or a kink, the slopes depend on which way q moves
        gradients = _family.slopes(moved, q + moved.unpack(change * rate, 0))[1]
        if gradients.shape == on_kink.shape:
            gradients = np.where(on_kink >= _family.STEEPEST, on_kink, gradients)
        previous, rate = (
            rate,
            _family.response(moved, gradients, moved.matrix(gradients), push[None])[0],
        )
        if np.abs(rate - previous).max() <= 1e-9 * np.abs(rate).max():
            return np.asarray(rate)
    return np.full(len(push), np.nan)


def _push(field: Callable[[float], Field], q: Floats, reach: float) -> Floats:
    """Return ∂F/∂θ by one-sided differences of second order, at the step that suits them best."""
    here = field(0)
    image, best, least = here.pack(here.operator(q)), np.full(len(here.pairs), np.nan), math.inf
    previous = best
    for step in (reach * 8.0 ** -np.arange(3, 14)).tolist():
        with suppress(ValueError):  # a long step may leave the parameter's range
            near, far = (here.pack(field(k * step).operator(q)) - image for k in (1, 2))
            push = (4 * near - far) / (2 * step)
            rounding = 1e-15 * np.abs(image).max() / abs(step)
            if (error := np.abs(push - previous).max() / 50 + rounding) < least:
                best, least = push, error
            if rounding > least:
                break
            previous = push
    converged = least <= 1e-4 * (np.abs(best).max() + np.abs(image).max() / abs(reach)) + 1e-300
    return best if converged else best * np.nan  # as when an ending is felt at an infinite slope

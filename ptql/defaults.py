"""Defaults on the scale of a model: a valuation, and a range in which to vary a parameter.

A valuation means something only beside the values that it is given. The command line takes its
defaults from here. They have few digits, so that they can be read and typed again.
"""

from __future__ import annotations

import warnings
from decimal import ROUND_DOWN, Context, Decimal
from typing import Any

import numpy as np

import ptql
from ptql._mdp.mdp import MDP, once_per_mdp
from ptql._model.model import Model
from ptql._util import checks
from ptql.valuations import Exponential, Logistic, Valuation

__all__ = ["parameter_range", "valuation"]

_FITTED = (Logistic, Exponential)  # the kinds whose defaults depend on the model
_SLOPES = (1.25, 1.5, 2, 3, 4)  # of the logistic at its midpoint
_MOST_EQUILIBRIA = 15  # at the end of a range; a diagram could not show more


def valuation(mdp: MDP, kind: type[Valuation] = Logistic, **parameters: float) -> Valuation:
    """Return a valuation of this kind, with what `parameters` leave open fitted to the MDP.

    The span is the length of the interval that holds 0 and every optimal Q. The default curve is
    ``span * tanh(x / span)``, as a `Logistic`. It passes through the origin, so an ending is worth
    nothing, and its slope is at most 1, so a discounted model has one equilibrium.

    Parameters
    ----------
    mdp : MDP
    kind : type
        `Exponential` gets an aversion of 1 / span. Other kinds keep their own defaults.
    **parameters
        Of a `Logistic`: `steepness` is 4 / height by default. With `midpoint` or `floor`, the
        height is one span. With `height`, the floor is 0; else it makes u(0) = 0. With either of
        `height` and `floor`, the midpoint is halfway up.

    Examples
    --------
    >>> valuation(ptql.mdps.four_equilibria())
    Logistic(height=20.0, steepness=0.2, midpoint=0.0, floor=-10.0)
    """
    checks.instance("mdp", mdp, MDP)
    if not (isinstance(kind, type) and issubclass(kind, Valuation)):
        raise TypeError(f"kind must be a class of ptql.valuations, such as Logistic; got {kind!r}")
    given: dict[str, Any] = parameters
    if kind is Logistic:
        return _logistic(mdp, given)
    if kind is Exponential and "aversion" not in given:
        given["aversion"] = _rounded(1 / _span(mdp, "aversion")[1], 2)
    return kind(**given)


def _logistic(mdp: MDP, given: dict[str, Any]) -> Logistic:
    if "height" in given:
        given = {"floor": 0} | given
    else:  # about 0, half of the curve lies on the side that the values may not use
        given = given | {
            "height": (1 if given.keys() & {"midpoint", "floor"} else 2) * _span(mdp, "height")[1]
        }
    curve = Logistic(**{"steepness": 1, "midpoint": 0} | given)  # checks what was given
    fitted = {
        "steepness": float(Context(3, ROUND_DOWN).divide(4, Decimal(str(curve.height)))),
        "midpoint": _rounded(curve.floor + curve.height / 2, 12) if "floor" in given else 0,
    }
    curve = Logistic(**fitted | given)
    return curve if "floor" in given else Logistic(**fitted | given, floor=0 - curve(0.0))


def parameter_range(model: Model, name: str) -> tuple[float, float]:
    """Return a range for `meanfield.branches`: about the present value, and often the first folds.

    Steepness takes the slope at the midpoint from 0.5 to 4. It ends earlier, with a warning, where
    there would be more than 15 equilibria.

    Parameters
    ----------
    model : Model
    name : str
        "discount", or one of ``model.learner.parameters``.

    Examples
    --------
    >>> model = ptql.Model(ptql.mdps.forest(), ptql.TverskyKahneman())
    >>> parameter_range(model, "loss_aversion")
    (1.1, 4.5)
    """
    learner, mdp = checks.instance("model", model, Model).learner, model.mdp
    known = learner.parameters | {"discount": mdp.discount}
    value = known[checks.choice("name", name, list(known))]
    match name:
        case "steepness":
            low, high = 2 / known["height"], _steepest(model)
        case "midpoint":
            low, high = known["floor"], known["floor"] + known["height"]
        case "floor":
            low, high = value - known["height"] / 2, value + known["height"] / 2
        case "reference":
            low, length = _span(mdp, "range")
            high = low + length
        case _ if learner.noise and name in learner.noise.parameters:
            low, high = 0, _span(mdp, "range")[1] / 10
        case "discount":
            low, high = 0.1, 0.99
        case "epsilon" | "lapse":
            low, high = 0, 0.5
        case "gain_exponent" | "loss_exponent":
            low, high = 0.5, 0.95
        case _:
            low, high = sorted((value / 2, 2 * value or 1))
    return min(_rounded(low, 2), value), max(_rounded(high, 2), value)


def _steepest(model: Model) -> float:
    curve = model.valuation.parameters
    reached = 4 / curve["height"]
    for steepness in [_rounded(slope * reached, 2) for slope in _SLOPES]:
        if steepness > curve["steepness"]:
            steeper = model.replace(steepness=steepness)
            try:
                count = len(ptql.meanfield.equilibria(steeper, time_limit=0.3))
            except ptql.Interrupted:
                raise KeyboardInterrupt from None  # its result is not this function's
            if count > _MOST_EQUILIBRIA:
                warnings.warn(
                    f"the range ends before steepness {steepness:g}, which has {count} equilibria "
                    "or more; a wider one can take minutes",
                    stacklevel=3,
                )
                break
        reached = steepness
    return float(reached)


def _span(mdp: MDP, wanted: str) -> tuple[float, float]:
    """Return the bottom and the length of the interval that holds 0 and every optimal Q."""
    try:
        low, high = _optimal_extremes(mdp)
    except ValueError as error:
        raise ValueError(f"give {wanted}=, or a discount below 1: {error}") from None
    return _rounded(low, 2), _rounded(high - low, 2) or 1.0


@once_per_mdp
def _optimal_extremes(mdp: MDP) -> tuple[float, float]:
    tol = 1e-9 * (max(map(abs, mdp.reward_range)) or 1) / (1 - mdp.discount or 1)
    q = ptql.planning.solve(mdp, tol=tol).q[mdp.available]
    q = np.where(np.abs(q) <= 2 * tol, 0, q)
    return q.min(initial=0), q.max(initial=0)


def _rounded(number: float, digits: int) -> float:
    return float(f"{number:.{digits}g}")

"""The least and the greatest equilibrium."""

from __future__ import annotations

from collections.abc import Sequence

from ptql._model.model import Model
from ptql.meanfield import _inputs, _kernel
from ptql.meanfield._approach import NoExtremeError, first_from_wall
from ptql.meanfield._enumeration import enumerate_in
from ptql.meanfield._equilibrium import Equilibrium, ordered
from ptql.meanfield._field import SMALL, Field

_TIME_TO_CHECK, _TIME_TO_LIST = 0.25, 5.0  # seconds


def minimal(model: Model, *, box: Sequence[float] | None = None) -> Equilibrium:
    """Return the equilibrium that lies below all others, which ``q0="low"`` reaches.

    Parameters
    ----------
    model : Model
    box : (low, high), optional
        Consider only the equilibria with all their entries in this interval.

    Raises
    ------
    ValueError
        If there is no equilibrium, or no least one. That needs a `box`, or an infinite side of
        ``model.outer_box``.

    Examples
    --------
    >>> import ptql
    >>> model = ptql.Model(ptql.mdps.four_equilibria(), ptql.Logistic(10, 2, 6))
    >>> minimal(model)
    Equilibrium(stable, q from 2.002697 to 2.002697, perron_root=0.0053928)
    """
    return _extreme(model, box, 1)


def maximal(model: Model, *, box: Sequence[float] | None = None) -> Equilibrium:
    """Return the equilibrium that lies above all others, which ``q0="high"`` reaches.

    It takes and raises what `minimal` does.

    Examples
    --------
    >>> import ptql
    >>> model = ptql.Model(ptql.MDP([[[1], [1]]], [[1, 2]], 0.9), ptql.Identity())
    >>> maximal(model).q.round(9).tolist()
    [[18.55, 19.55]]
    """
    return _extreme(model, box, -1)


def _extreme(model: Model, given: Sequence[float] | None, heading: int) -> Equilibrium:
    box = _inputs.box(model, given)
    _kernel.check_learner(model.learner, "minimal" if heading > 0 else "maximal")
    try:
        reached, failure = first_from_wall(model, box, heading), ""
    except NoExtremeError as error:
        reached, failure = None, str(error)
    if reached and (reached.stable or Field(model, box).size > SMALL):
        return reached
    # Only a list shows an extreme that repels, or tells one from a kink that it nearly touches.
    found, obstacle = enumerate_in(model, box, _TIME_TO_CHECK if reached else _TIME_TO_LIST)
    which, where = "least" if heading > 0 else "greatest", "" if given is None else " in the box"
    if reached and (obstacle or not found):
        return reached
    if obstacle:
        raise NoExtremeError(f"no {which} equilibrium was found{where}: {failure}, and {obstacle}")
    if not found:
        raise NoExtremeError(f"the model has no equilibrium{where}: {failure}")
    candidate = found[-(heading < 0)]
    if not all(ordered(*(candidate, other)[::heading]) for other in found):
        raise NoExtremeError(
            f"none of the {len(found)} equilibria{where} is the {which} in every entry; "
            "equilibria() lists them"
        )
    return candidate

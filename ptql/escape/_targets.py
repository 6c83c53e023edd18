"""Where runs stop: beyond a level, or at an equilibrium."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, ClassVar, TypeAlias

import numpy as np

from ptql._mdp import labels
from ptql._mdp.mdp import MDP
from ptql._model.model import Model
from ptql._util import checks
from ptql._util.types import Floats
from ptql.escape._landscape import landscape
from ptql.escape._scores import Region, Score
from ptql.meanfield import Equilibrium


@dataclass(frozen=True, eq=False)
class _Level:
    level: float
    weights: Any = None

    _side: ClassVar[int]

    def __post_init__(self) -> None:
        object.__setattr__(self, "level", checks.real("level", self.level))

    def __repr__(self) -> str:
        return (
            f"{type(self).__name__}({self.level:g}{', weights=...' * (self.weights is not None)})"
        )

    def _score(self, mdp: MDP) -> Score:
        given = 1 if self.weights is None else self.weights
        given = labels.align("weights", given, mdp.state_labels, mdp.action_labels, fill=0)
        weights = checks.finite("weights", given)
        checks.every("weights", weights, weights >= 0, "at least 0")
        if weights.shape == (mdp.states,):
            weights = (weights / mdp.available.sum(axis=1))[:, None]
        elif weights.ndim:
            checks.shaped("weights", weights, mdp.available.shape, "(states,) or (states, actions)")
        weights = weights * mdp.available
        if not weights.any():
            raise ValueError("weights must be positive at some available pair")
        weights = self._side * weights / weights.max()
        return Score.linear(weights, self.level * float(weights.sum()))


class Above(_Level):
    """The tables whose weighted mean is at least `level`.

    Parameters
    ----------
    level : float
    weights : array_like of shape (S, A) or (S,), or a mapping or Series by label, optional
        They need not sum to 1. A state's weight is shared among its actions, and what a mapping
        leaves out has none. By default, the plain mean over the available pairs.

    Examples
    --------
    >>> Above(0, {("lean", "work"): 1})
    Above(0, weights=...)
    """

    _side = 1


class Below(_Level):
    """The tables whose weighted mean is at most `level`. See `Above`."""

    _side = -1


Target: TypeAlias = Above | Below | Equilibrium


def regions(model: Model, start: Floats, until: Target | None, deadline: float) -> list[Region]:
    """Return the regions whose union is the target. None is any other stable equilibrium."""
    if isinstance(until, _Level):
        return [(until._score(model.mdp),)]
    if until is None:
        return landscape(model, deadline).away_from(start)
    if not isinstance(until, Equilibrium):
        hint = "; for a level, use escape.Above or escape.Below" * np.isscalar(until)
        raise TypeError(f"until must be an Above, a Below or an Equilibrium, got {until!r}{hint}")
    checks.shaped("until.q", until.q, start.shape, "(states, actions)")
    return [landscape(model, deadline).around(until, start)]

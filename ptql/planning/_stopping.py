"""When an iteration stops, and what the user is told if it stops short."""

from __future__ import annotations

import math
import warnings
from dataclasses import dataclass

from ptql._mdp.mdp import MDP
from ptql._util import checks

ROUNDOFF = 2.0**-53 * 1.001  # the relative error of one operation, with room for products of errors
_FLOOR = 4 * ROUNDOFF  # a residual this small, relative to the values, is noise
_PATIENCE = 20


class ConvergenceWarning(RuntimeWarning):
    """A result's error bound is above the tolerance that was asked for."""


@dataclass(slots=True)
class Budget:
    """The iterations of one call, over all its stages."""

    limit: float = math.inf
    spent: int = 0

    @classmethod
    def of(cls, max_iterations: int | None) -> Budget:
        if max_iterations is None:
            return cls()
        return cls(checks.integer("max_iterations", max_iterations, 1))

    @property
    def left(self) -> float:
        """The iterations that a method may take: one is kept for the check of its result."""
        return self.limit - 1 - self.spent

    def settle(self, error_bound: float, tol: float) -> bool:
        """Return whether `tol` was met, and warn the user's line if it was not."""
        if error_bound <= tol:
            return True
        if self.spent >= self.limit:
            cause = f"max_iterations={self.limit} was reached"
        else:
            cause = "float64 cannot guarantee more for this model; raise tol or scale the rewards"
        message = f"the error bound {error_bound:.3g} is above tol={tol:g}: {cause}"
        warnings.warn(message, ConvergenceWarning, stacklevel=3)
        return False


class StoppingRule:
    """The stopping rule of one method.

    A residual within `allowance` is enough, if it leaves room for the `rounding` of a sweep, which
    is relative to the size of the values. Errors grow to `amplification` times the residual.
    """

    __slots__ = ("_best", "_checks", "_give_up", "allowance", "amplification", "budget", "rounding")

    def __init__(
        self, allowance: float, rounding: float, amplification: float, budget: Budget
    ) -> None:
        self.allowance, self.rounding = allowance, rounding
        self.amplification, self.budget = amplification, budget
        self._best, self._checks, self._give_up = math.inf, 0, _PATIENCE

    def inner(self, aim: float) -> StoppingRule:
        """Return the rule for evaluating one policy on the way."""
        return StoppingRule(aim, 0, self.amplification, Budget())

    def aim(self, size: float) -> float:
        """Return the residual to reach. If rounding leaves no room, refinement will do the rest."""
        room = 0.95 * self.allowance - self.rounding * size
        return room if room >= _FLOOR * size else max(_FLOOR, 16 * self.rounding) * size

    def done(self, residual: float, size: float) -> bool:
        """Count an iteration, and say whether it met the aim or has stalled in rounding noise."""
        self.budget.spent += 1
        self._checks += 1
        if not residual > self.aim(size):
            return True
        if residual < self._best:
            self._best, self._give_up = residual, _PATIENCE + 2 * self._checks
        noise = (self.rounding + _FLOOR) * size * 4 * self.amplification
        return self._checks > self._give_up and not residual > noise


def negligible(mdp: MDP) -> float:
    """Return an error that is small beside this model's values, and that float64 can reach."""
    largest = max(map(abs, mdp.reward_range)) or 1
    return float(f"{1e-9 * largest / (1 - mdp.discount or 1):.1g}")

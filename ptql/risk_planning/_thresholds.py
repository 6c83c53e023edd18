"""The best VaR and CVaR, with the threshold that is still to be reached added to the state.

VaR is the largest z with P(G < z) <= tail, and CVaR is the maximum of z - E(z - G)₊ / tail.
Both expectations are minimised for every z at once, exactly, for the rounded return. That is
within [under, over] of the true one on every path, so one sweep gives both ends of the bracket.
"""

import numpy as np

from ptql import _checks, _grid_sweeps
from ptql.risk_planning import _grid
from ptql.risk_planning._entropic import Planner
from ptql.risk_planning._policies import Rows, ThresholdPolicy
from ptql.risk_planning._problem import Problem

BYTES_A_ROW = 24


def loosened(tail: float) -> float:
    """Return `tail` with the allowance for rounding that `risk.var` gives it."""
    return tail * (1 + 1e-12) + min(2e-16, 1e-6 * tail)


class ThresholdPlanner:
    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.action_type = np.dtype(np.uint8 if problem.mdp.actions <= 256 else np.int32)
        self._grids: dict[float, _grid.Grid] = {}

    def _grid_for(self, tol: float) -> _grid.Grid:
        if tol not in self._grids:
            sweeper = _grid_sweeps.Sweeper(self.problem, None, True)
            self._grids[tol] = _grid.choose(self.problem, sweeper, tol)
        return self._grids[tol]

    def memory(self, tol: float, limit: float) -> float:
        """Return the bytes that `tol` needs, or part of them if that already passes `limit`."""
        problem = self.problem
        steps = problem.steps_within(tol * _grid.TRUNCATION_SHARE)
        size = (BYTES_A_ROW * steps + 4 * (problem.horizon or 1)) * problem.mdp.states
        if size > limit:
            return size
        grid = self._grid_for(tol)
        return size + self.action_type.itemsize * grid.cells + 16 * grid.places

    def solve(self, measure: str, tail: float, tol: float) -> tuple[float, float, ThresholdPolicy]:
        """Return the bracket, and a policy whose measure is at least its lower end."""
        problem, mdp, grid = self.problem, self.problem.mdp, self._grid_for(tol)
        neutral = Planner(problem, 0, problem.magnitude).plan(0).policy
        sweeper = _grid_sweeps.Sweeper(problem, neutral.actions, True)
        shape = len(grid.scales), mdp.states
        table = (
            np.empty(shape, np.int64),
            np.empty((*shape, 2), np.int64),
            np.zeros(int(grid.cells) + _grid_sweeps.SPARE_ACTIONS, self.action_type),
        )
        first, row = sweeper.sweep(grid.scales, measure == "cvar", int(grid.places), table)
        if measure == "var":
            place = int(np.flatnonzero(row[:-1] <= loosened(tail))[-1])
            reached = float(place)
        else:
            with np.errstate(over="ignore"):
                row /= -tail
            row += np.arange(len(row))
            place = int(row.argmax())
            reached = float(row[place])
        start, value = first + place, (first + reached) * grid.cell
        floors, extents, actions = map(_checks.frozen, table)
        rows = Rows(
            start, grid.cell, grid.scales, floors, extents, actions, mdp.available, mdp.discount
        )
        policy = ThresholdPolicy(start * grid.cell, grid.cell, problem.horizon, rows, neutral)
        return value + grid.under, value + grid.over, policy

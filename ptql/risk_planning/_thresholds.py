"""The best VaR and CVaR, with the threshold that is still to be reached added to the state.

VaR is the largest z with P(G < z) <= tail, and CVaR is the maximum of z - E(z - G)₊ / tail.
Both expectations are minimised for every z at once, exactly, for the rounded return. That is
within [under, over] of the true one on every path, so one sweep gives both ends of the bracket.

Long episodes can often be cut short at no cost. The best z is at least any policy's EVaR. Once
every episode that is still going must end below that, it fails for VaR whatever follows, and its
shortfall is linear. So its best expected remainder can stand for the remainder itself.
"""

import bisect
import math
from functools import cached_property

import numpy as np

from ptql._kernels.risk_planning import grid_sweeps
from ptql._util import checks
from ptql.risk_planning import _grid
from ptql.risk_planning._entropic import EntropicPlan, Planner
from ptql.risk_planning._evar import some_evar
from ptql.risk_planning._policies import ThresholdPolicy
from ptql.risk_planning._problem import Problem
from ptql.risk_planning._threshold_table import ThresholdTable

BYTES_A_ROW = 24
CAP_PRODUCTS = 2e7  # spent on a coarse plan, to spare a fine one the thresholds above its VaR
CAP_WORTH = 10  # the fine one must take this many times as much


def loosened(tail: float) -> float:
    """Return `tail` with the allowance for rounding that `risk.var` gives it."""
    return tail * (1 + 1e-12) + min(2e-16, 1e-6 * tail)


class ThresholdPlanner:
    def __init__(self, problem: Problem, tail: float) -> None:
        self.problem, self.tail = problem, tail
        self.action_type = np.dtype(np.uint8 if problem.mdp.actions <= 256 else np.int32)
        self._grids: dict[float, _grid.Grid] = {}

    def _grid_for(self, tol: float) -> _grid.Grid:
        if tol not in self._grids:
            sweeper = grid_sweeps.Sweeper(self.problem, None, True)
            cut, width = self._early_cut(tol), self.problem.inside(tol)
            grids = [_grid.choose(self.problem, sweeper, width, cut)]
            if cut and self.problem.mdp.discount == 1:  # whole rewards are exact without a cut
                grids.append(_grid.choose(self.problem, sweeper, width))
            grid = min(grids, key=lambda grid: grid.cells)
            if grid.products > CAP_WORTH * CAP_PRODUCTS and self._highest < math.inf:
                grid = _grid.capped(self.problem, grid, self._highest)
            self._grids[tol] = grid
        return self._grids[tol]

    @cached_property
    def _highest(self) -> float:
        """A bound on the best VaR, and so on the best threshold, from a coarse grid."""
        tol = self.problem.scale
        steps = self.problem.steps_within(tol * _grid.TRUNCATION_SHARE)
        if steps * len(self.problem.probability) > CAP_PRODUCTS:
            return math.inf
        coarse = ThresholdPlanner(self.problem, self.tail)
        coarse._highest = math.inf
        while tol > 4 * self.problem.least_tol and coarse.work(tol / 4) < CAP_PRODUCTS:
            tol /= 4
        return coarse.solve("var", tol)[1] if coarse.work(tol) < CAP_PRODUCTS else math.inf

    def _neutral(self, tol: float, steps_done: int = 0) -> EntropicPlan:
        problem = self.problem
        if steps_done and problem.horizon:
            problem = Problem(problem.mdp, problem.horizon - steps_done)
        return Planner(problem, 0, tol * _grid.TRUNCATION_SHARE).plan(0)

    @cached_property
    def _mean(self) -> float:
        return self._neutral(self.problem.magnitude).value

    @cached_property
    def _reachable(self) -> float:
        planner = Planner(self.problem, math.inf, self.problem.scale * 1e-5)
        return some_evar(planner, self.tail, self._mean)

    @property
    def risk_premium(self) -> float:
        """A bound on how far the optimum lies below the best mean."""
        return self._mean - self._reachable

    def work(self, tol: float) -> float:
        """Return the multiplications that `tol` needs."""
        return self._grid_for(tol).products

    def _early_cut(self, tol: float) -> _grid.Cut | None:
        """Return the first cut that only episodes below the bracket outlast, if it saves half."""
        ceiling = self.problem.ceiling
        latest = self.problem.steps_within(tol * _grid.TRUNCATION_SHARE) // 2
        if not (latest and self.problem.mdp.episodic) or ceiling(latest) >= self._mean:
            return None
        below = self._reachable - 2 * tol
        steps = bisect.bisect(range(latest + 1), False, 1, key=lambda steps: ceiling(steps) < below)
        if steps > latest:
            return None
        neutral, weight = self._neutral(tol, steps), self.problem.mdp.discount**steps
        error = weight * neutral.error_bound
        return _grid.Cut(steps, weight * neutral.values, -error, error)

    def memory(self, tol: float, limit: float) -> float:
        """Return the bytes that `tol` needs, or part of them if that already passes `limit`."""
        problem = self.problem
        steps = problem.steps_within(tol * _grid.TRUNCATION_SHARE)
        size = (BYTES_A_ROW * steps + 4 * (problem.horizon or 1)) * problem.mdp.states
        if size > limit:
            return size
        grid = self._grid_for(tol)
        return size + self.action_type.itemsize * grid.cells + 16 * grid.places

    def solve(self, measure: str, tol: float) -> tuple[float, float, ThresholdPolicy]:
        """Return the bracket, and a policy whose measure is at least its lower end."""
        problem, mdp, grid = self.problem, self.problem.mdp, self._grid_for(tol)
        neutral, tail = self._neutral(tol).policy, self.tail
        sweeper = grid_sweeps.Sweeper(problem, neutral.actions, True, grid.caps)
        shape = len(grid.scales), mdp.states
        table = (
            np.empty(shape, np.int64),
            np.empty((*shape, 2), np.int64),
            np.zeros(int(grid.cells) + grid_sweeps.SPARE_ACTIONS, self.action_type),
        )
        first, row = sweeper.sweep(
            grid.scales, grid.levels, grid.rest, measure == "cvar", int(grid.places), table
        )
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
        floors, extents, actions = map(checks.frozen, table)
        reach = problem.steps_within(problem.inside(tol) * _grid.TRUNCATION_SHARE)
        rows = ThresholdTable(
            start, grid.cell, grid.scales, floors, extents, actions, mdp.available, mdp.discount,
            reach,
        )  # fmt: skip
        policy = ThresholdPolicy(start * grid.cell, grid.cell, problem.horizon, rows, neutral)
        return value + grid.under, value + grid.over, policy

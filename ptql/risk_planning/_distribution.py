"""The distribution of the return under a policy."""

import math
from dataclasses import dataclass, field

import numpy as np

from ptql import risk
from ptql._kernels.risk_planning import grid_sweeps, rollouts
from ptql._mdp.mdp import MDP, HasMDP
from ptql._mdp.policies import AnyPolicy
from ptql._util import checks
from ptql._util.types import Floats
from ptql.risk_planning import _grid, _mean_keeping
from ptql.risk_planning._atoms import follow_atoms
from ptql.risk_planning._policies import Behaviour, behaviour
from ptql.risk_planning._problem import Problem
from ptql.risk_planning._threshold_table import ThresholdTable

DEFAULT_SHARE = 1e-3  # of the return's range, for the error bound
DEFAULT_PRODUCTS = 4e9  # past which the default bound is relaxed, up to LOOSEST_SHARE
LOOSEST_SHARE = 2e-2
SPARE_PRODUCTS = 3e8  # about 0.1 s, for sharper measures where the default bound is met
DEFAULT_PLACES = 2**24
BYTES_AN_ATOM = 256
USUAL_DEVIATION = 3.5  # times the noise: about what `error_at` gives for a usual tail


@dataclass(frozen=True, eq=False, repr=False)
class ReturnDistribution(risk.Distribution):
    """The distribution of a return. Every measure of `ptql.risk` takes it as ``rewards=``.

    Attributes
    ----------
    values, probabilities : ndarray
    error_bound : float
        Each episode's return is within this of the value that stands for it. So are the mean,
        every quantile, CVaR, EVaR and the entropic measure. It is 0 if the atoms are exact.
    bias, noise : float
        If `noise` is not 0, the rounding keeps the mean, and `error_bound` is a rare worst case.
        A value is then the return, plus at most `bias` either way, plus an error of mean 0 that is
        sub-Gaussian on the scale `noise`. So the mean is within `bias`, the standard deviation
        within ``bias + noise``, and the entropic measure within ``bias + |β| noise² / 2``.
    """

    error_bound: float
    bias: float = field(default=0.0, kw_only=True)
    noise: float = field(default=0.0, kw_only=True)

    def error_at(self, tail: float) -> float:
        """Return a bound on the errors of VaR, CVaR and EVaR at this `tail`.

        It is `error_bound`, or less where the rounding keeps the mean.
        """
        quantile = float(risk.var(rewards=self, tail=tail))
        if not (self.noise and 0 < tail < 1):
            return self.error_bound
        # The noise passes `reach` with at most this chance, by which the tail can be mistaken.
        chances = min(tail, 1 - tail) * np.geomspace(0.5, 1e-4, 12)
        reach = self.noise * np.sqrt(-2 * np.log(chances))
        lower = np.array([risk.var(rewards=self, tail=tail - chance) for chance in chances])
        upper = np.array([risk.var(rewards=self, tail=tail + chance) for chance in chances])
        # It exceeds noise √(2 ln(1 / tail)), the noise's own EVaR, which covers the other two.
        error = max((reach + quantile - lower).min(), (reach + upper - quantile).min())
        return min(self.error_bound, self.bias + float(error))

    def __repr__(self) -> str:
        noise = f", noise={self.noise:.2g}" if self.noise else ""
        return f"{super().__repr__()[:-1]}, error_bound={self.error_bound:.2g}{noise})"


def return_distribution(
    mdp: MDP | HasMDP,
    policy: AnyPolicy,
    *,
    horizon: int | None = None,
    tol: float | None = None,
    max_atoms: int = 20_000,
) -> ReturnDistribution:
    """Compute the distribution of the return: exactly if its atoms stay few, or else on a grid.

    Parameters
    ----------
    mdp : MDP or Model
    policy : array_like, TimedPolicy, ThresholdPolicy, or a result with a ``.policy``
        An array holds actions, of shape (S,) or (T, S), or their chances, (S, A) or (T, S, A).
    horizon : int, optional
        The policy's own by default.
    tol : float, optional
        The largest error bound allowed. By default it is 0.1% of the return's range. Where that
        would be slow it is wider, and ``.error_at(tail)`` is usually far sharper.
        A `ThresholdPolicy` has a grid of its own.
    max_atoms : int
        The most (state, return so far) atoms that one step may make before the grid takes over.

    Examples
    --------
    >>> coin = MDP.from_outcomes([0, 0], [0, 0], [0, 0], [0.5, 0.5], [0, 1], discount=1)
    >>> heads = return_distribution(coin, [0], horizon=3)
    >>> heads.values.tolist(), heads.probabilities.tolist(), heads.error_bound
    ([0.0, 1.0, 2.0, 3.0], [0.125, 0.375, 0.375, 0.125], 0.0)
    >>> risk.cvar(rewards=heads, tail=0.25)
    0.5
    """
    run = behaviour(mdp, policy, horizon)
    tol = None if tol is None else checks.positive("tol", tol)
    max_atoms = checks.integer("max_atoms", max_atoms)
    if max_atoms > 2**20:
        max_atoms = min(max_atoms, checks.memory_limit() // BYTES_AN_ATOM)
    problem, unbiased = run.problem, None
    sweeper = grid_sweeps.Sweeper(problem, run.actions, run.rows is not None)
    if run.rows:
        cut = _grid.cut_at(problem, int(min(run.rows.reach, problem.length)))
        grid = _grid.survey(problem, sweeper, run.rows.cell, cut)
    elif tol:
        grid = _grid.choose(problem, sweeper, max(2 * tol, problem.least_tol))
    else:
        grid, unbiased = _default_grids(run, sweeper)
    # An exact grid of moderate size is quicker than sorting atoms.
    if grid.width > 0 or grid.places > 2**20 or run.rows:
        known_to = 0 if problem.horizon else min(grid.cell, grid.width / 8, (tol or math.inf) / 4)
        steps = problem.steps_within(max(known_to, problem.magnitude * 2.0**-60))
        if atoms := follow_atoms(run, steps, max_atoms):
            return ReturnDistribution(*atoms)
    if tol and grid.width / 2 > tol:
        reason = "this policy's own grid" if run.rows else "float64"
        raise ValueError(
            f"tol must be at least {grid.width / 2 * 1.01:.3g}, the error of {reason}, unless "
            f"a larger max_atoms lets the atoms stay exact; got {tol:g}"
        )
    if unbiased:
        values, masses = _mean_keeping.sweep(run, unbiased)
        bound, bias, noise = unbiased.bound, unbiased.bias, unbiased.noise
        return ReturnDistribution(values, masses, bound, bias=bias, noise=noise)
    cells, masses = _spread(run, run.rows, grid) if run.rows else _sweep(sweeper, grid)
    values = cells * grid.cell + (grid.under + grid.over) / 2
    return ReturnDistribution(values, masses, grid.width / 2)


def _extent(problem: Problem, sweeper: grid_sweeps.Sweeper) -> float:
    """Return the width of the return's range, which may be far below the model's `scale`."""
    for unknown in problem.scale * DEFAULT_SHARE**2, problem.least_tol:
        cut = _grid.cut_at(problem, problem.steps_within(unknown))
        # With a cell so large that every reward rounds to 0, the error is the return itself.
        extent = _grid.survey(problem, sweeper, 4 * problem.magnitude, cut).width
        if cut.high - cut.low <= extent / 16:
            break
    return extent


def _default_grids(
    run: Behaviour, sweeper: grid_sweeps.Sweeper
) -> tuple[_grid.Grid, _mean_keeping.Plan | None]:
    """Return a grid that rounds to the nearest cell, and one that keeps the mean if that is better.

    It must be twice as sharp, and keep the default bound if the first does.
    """
    width = max(2 * DEFAULT_SHARE * _extent(run.problem, sweeper), run.problem.least_tol)
    grid = _affordable_grid(run.problem, sweeper, width)
    if not grid.width > 0:
        return grid, None
    relaxed = grid.width > width
    work = DEFAULT_PRODUCTS if relaxed else SPARE_PRODUCTS
    other = _mean_keeping.within(run, width / 2, work)
    sharper = other.bias + USUAL_DEVIATION * other.noise < grid.width / 4
    allowed = other.products <= work and (other.bound <= width / 2 or relaxed)
    return grid, other if sharper and allowed else None


def _affordable_grid(problem: Problem, sweeper: grid_sweeps.Sweeper, width: float) -> _grid.Grid:
    grid = _grid.choose(problem, sweeper, width)
    if grid.products > DEFAULT_PRODUCTS:
        width *= min(grid.products / DEFAULT_PRODUCTS, LOOSEST_SHARE / DEFAULT_SHARE)
        grid = _grid.choose(problem, sweeper, width)
    # States that a timed policy never meets at that time can have far wider rows than the start.
    while (excess := grid.places / (DEFAULT_PLACES + 100 * problem.mdp.states)) > 1:
        width *= 2 * excess
        grid = _grid.choose(problem, sweeper, width)
    return grid


def _sweep(sweeper: grid_sweeps.Sweeper, grid: _grid.Grid) -> tuple[Floats, Floats]:
    advice = "raise tol, or simulate"
    checks.fits(48 * grid.places, f"a grid with an error bound of {grid.width / 2:.2g}", advice)
    first, masses = sweeper.sweep(grid.scales, grid.rest, 0, int(grid.places))
    return first + np.arange(len(masses), dtype=float), masses


def _spread(run: Behaviour, rows: ThresholdTable, grid: _grid.Grid) -> tuple[Floats, Floats]:
    """A threshold policy's memory is the rounded return so far, so its mass goes forward."""
    low, starts, masses = rollouts.Runner(run.actions, rows).spread(run.problem, grid.scales)
    counts = np.diff(starts)
    low[:-1] -= np.rint(grid.rest).astype(np.int64)
    least, stop = low[counts > 0].min(), (low + counts)[counts > 0].max()
    checks.fits(48 * float(stop - least), "this policy's distribution", "simulate it instead")
    total = np.zeros(stop - least)
    for state in np.flatnonzero(counts):
        total[low[state] - least :][: counts[state]] += masses[starts[state] : starts[state + 1]]
    return rows.start - np.arange(least, stop, dtype=float)[::-1], total[::-1]

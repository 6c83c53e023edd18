"""The distribution of the return under a policy."""

import math
from dataclasses import dataclass, field

import numpy as np

from ptql import risk
from ptql._kernels.risk_planning import grid_sweeps
from ptql._mdp.mdp import MDP, HasMDP
from ptql._mdp.policies import AnyPolicy
from ptql._util import checks
from ptql._util.types import Floats
from ptql.risk_planning import _backward, _dense_sweeps, _forward, _grid
from ptql.risk_planning._atoms import follow_atoms
from ptql.risk_planning._likely_error import chernoff_lines
from ptql.risk_planning._policies import behaviour

BYTES_AN_ATOM = 256
UNSEEN = 1e-300  # a chance far below the least mass that a grid keeps


@dataclass(frozen=True, eq=False, repr=False)
class ReturnDistribution(risk.Distribution):
    """The distribution of a return. Every measure of `ptql.risk` takes it as ``rewards=``.

    Attributes
    ----------
    values, probabilities : ndarray
    error_bound : float
        Each episode's return is within this of the value that stands for it. So are the mean,
        every quantile, CVaR, EVaR and the entropic measure. It is 0 if the atoms are exact.
        Episodes whose chances total less than 1e-300 are left out.
    """

    error_bound: float
    _chernoff: Floats | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self._chernoff is not None:
            lines = checks.finite("the error's moments", self._chernoff).reshape(-1, 2)
            object.__setattr__(self, "_chernoff", checks.frozen(lines.copy()))

    def error_at(self, tail: float) -> float:
        """Return a bound on the errors of the mean, and of VaR, CVaR and EVaR at this `tail`.

        Over many steps it is far below `error_bound`, since rounding errors mostly cancel.
        """
        quantile = float(risk.var(rewards=self, tail=tail))
        if self._chernoff is None or not 1e-200 < tail < 1 - 1e-6:
            return self.error_bound
        # The error passes `reach` with at most this chance, by which the tail can be mistaken.
        chances = min(tail, 1 - tail) * np.geomspace(0.5, 1e-4, 12)
        reach = (self._chernoff @ [np.ones(len(chances)), -np.log(chances)]).min(axis=0)
        lower = np.array([risk.var(rewards=self, tail=tail - chance) for chance in chances])
        upper = np.array([risk.var(rewards=self, tail=tail + chance) for chance in chances])
        # Each reach exceeds the error's own EVaR, which bounds the change of a coherent measure.
        error = max((reach + quantile - lower).min(), (reach + upper - quantile).min())
        return min(self.error_bound, float(error))

    def __repr__(self) -> str:
        return f"{super().__repr__()[:-1]}, error_bound={self.error_bound:.2g})"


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
    problem = run.problem
    if run.rows:
        cut = _grid.cut_at(problem, int(min(run.rows.reach, problem.length)))
        grid = _grid.survey(problem, grid_sweeps.Sweeper(problem, None, True), run.rows.cell, cut)
    else:
        sweeper, grid = _backward.method(run, tol)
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
    if run.rows:
        return ReturnDistribution(*_forward.spread(run, run.rows, grid), grid.width / 2)
    cells, masses = _backward.sweep(sweeper, grid)
    lines, bound = None, grid.width / 2
    if grid.width > _backward.MANY_CELLS * grid.cell:
        lines = chernoff_lines(run, grid, isinstance(sweeper, _dense_sweeps.DenseSweeper))
        bound = min(bound, float((lines @ [1, -math.log(UNSEEN)]).min()))
    return ReturnDistribution(cells * grid.cell + grid.middle, masses, bound, _chernoff=lines)

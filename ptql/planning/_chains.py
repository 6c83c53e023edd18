"""The values of one policy: a linear system, solved directly or by a Krylov method."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from operator import itemgetter
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from ptql._kernels.planning import linear, rearrange
from ptql._kernels.planning.bellman import Rows
from ptql._util import checks
from ptql._util.types import Floats
from ptql.planning import _graphs, _sweeps
from ptql.planning._problem import LONG_ROW
from ptql.planning._search import Search

Solver: TypeAlias = Callable[[Rows], Floats]

FEW_STATES = 64  # elimination costs less than a few calls of anything else
_FIRST_ROUND = 1000  # sweeps before BiCGSTAB first restarts
_BRIEF = 200  # sweeps that are worth spending to save ordering the states


def automatic(chain: Rows, values: Floats, search: Search) -> Floats:
    """Sweep while that is fast; then eliminate if that is cheap, or else try BiCGSTAB."""
    if chain.states <= FEW_STATES or chain.widest <= 1 or chain.solvers:
        return direct(chain, values, search)
    try:
        return _sweeps.iterate_while_fast(chain, values, search)
    except _sweeps.SlowMixingError as slow:
        if slow.progress is not None:  # if only a few states lag behind, order is no help
            with suppress(_sweeps.SlowMixingError):
                return briefly(chain, slow.progress, search)
        elimination = _Elimination(chain)
    if elimination.is_cheap:
        return elimination.solve(search)
    return _from_the_end(chain, values, partial(slowly_mixing, search=search))


def slowly_mixing(chain: Rows, values: Floats, search: Search, most: float = math.inf) -> Floats:
    """Use BiCGSTAB unless elimination looks sooner done, in the given order of states.

    Raises `SlowMixingError` if both look like taking more than `most` sweeps.
    """
    if chain.widest <= 1:
        return direct(chain, values, search)
    elimination = _Elimination(chain)
    if not elimination.is_cheap:
        values, done = _bicgstab(chain, values, search, min(elimination.cost, most))
        if done:
            return values
        if elimination.cost > most:
            raise _sweeps.SlowMixingError(None)
    return elimination.solve(search)


def briefly(chain: Rows, values: Floats, search: Search) -> Floats:
    return slowly_mixing(chain, values, search, _BRIEF)


def krylov(chain: Rows, values: Floats, search: Search) -> Floats:
    return _from_the_end(chain, values, lambda rows, start: _bicgstab(rows, start, search)[0])


def direct(chain: Rows, values: Floats, search: Search) -> Floats:
    if chain.states <= FEW_STATES:
        values = linear.eliminate(chain, chain.states**2)
    elif chain.widest <= 1:
        values = linear.trace(chain)
    elif chain.solvers:
        values = chain.solvers[0](chain)
    else:
        return _from_the_end(chain, values, lambda ordered, _: _Elimination(ordered).solve(search))
    search.budget.spent += 1
    return values


def _from_the_end(chain: Rows, values: Floats, method: Callable[[Rows, Floats], Floats]) -> Floats:
    """Run `method` with the states in the order in which news reaches them, if order can matter."""
    if chain.mean_width >= LONG_ROW:
        return method(chain, values)
    # With no choice to make, news comes from the end, whether it is good or bad.
    guide = chain.with_reward(np.full(chain.states, -1.0)) if chain.leaky else chain
    order = _sweeps.goal_order(guide)[0]
    ordered = rearrange.renumber(chain, order)
    values[order] = method(ordered, values[order])
    chain.solvers.extend(partial(_solve_in_order, order, solver) for solver in ordered.solvers)
    return values


def _solve_in_order(order: NDArray[np.int32], solver: Solver, chain: Rows) -> Floats:
    values = np.empty(chain.states)
    values[order] = solver(rearrange.renumber(chain, order))
    return values


def _bicgstab(
    chain: Rows, values: Floats, search: Search, rival: float = math.inf
) -> tuple[Floats, bool]:
    """Restart from the true residual until it is small, or `rival` sweeps prove too few."""
    in_place = chain.mean_width < LONG_ROW  # Gauss-Seidel would scatter clustered eigenvalues
    budget, length = search.budget, min(_FIRST_ROUND, 2 + rival / 3)
    start, previous, fallback, sweeps = budget.spent, math.inf, values, 0
    while budget.left > 0:
        swept = values.copy()
        change = chain.sweep(swept if in_place else values, swept)
        residual = change.residual if math.isfinite(change.mean) else math.inf
        if residual < math.inf and search.done(residual, change.size):
            return swept, True
        aim, gain = search.aim(change.size) / 2 / residual, previous / residual
        needed = sweeps * -math.log(aim) / math.log(gain) if gain > 1 and aim > 0 else math.inf
        spent = budget.spent - start
        if spent > 2 * rival or (spent > rival / 4 and needed > rival):
            return fallback, False
        if gain > 1:
            previous, fallback, allowed = residual, swept, int(min(length, budget.left))
            scaled = (swept - values) / residual
            step, sweeps = linear.bicgstab(chain, in_place, scaled, aim, allowed)
            values = values + residual * step if sweeps else swept
            length = max(length, 2 * sweeps)
        else:  # the round went astray, which plain sweeps cannot
            values, previous, sweeps = fallback, math.inf, int(min(max(sweeps, 1), budget.left))
            for _ in range(sweeps):
                chain.sweep(values, values)
        budget.spent += sweeps
    return fallback, True


class _Elimination:
    """The quickest of three kinds of Gaussian elimination, and its cost in BiCGSTAB's sweeps."""

    def __init__(self, chain: Rows) -> None:
        products, entries = linear.envelope(chain)
        states, outcomes = chain.states, chain.outcomes
        separator = math.sqrt(products / states)  # states that cut the chain in two
        # Times are in rough nanoseconds, and sizes in bytes.
        sweep = outcomes * (0.15 if chain.widest == states else 0.4) + 2.3 * states
        kinds: list[tuple[float, float, Callable[[Rows], Solver]]] = [
            (products / 8, 8 * entries, lambda _: partial(linear.eliminate, entries=entries)),
            (2e4 + 3 * states**2 + states**3 / 60, 8 * states**2, _by_lapack),
            (2e5 + 600 * states + 80 * outcomes + 6 * separator**3, 24 * separator**2, _by_superlu),
        ]
        time, self._size, self._prepare = min(kinds, key=itemgetter(0))
        self._chain, self.cost = chain, time / sweep
        self.is_cheap = self.cost <= (20 if chain.mean_width >= LONG_ROW else 60)

    def solve(self, search: Search) -> Floats:
        search.budget.spent += 1
        what = f"a direct solution for {self._chain.states:,} states"
        checks.fits(self._size, what, "use method='auto'")
        self._chain.solvers.append(solver := self._prepare(self._chain))
        return solver(self._chain)


def _by_lapack(chain: Rows) -> Solver:
    from scipy.linalg.lapack import dgetrf, dgetrs

    factors, pivots, singular = dgetrf(linear.system(chain).T, overwrite_a=True)
    return _give_up if singular else lambda rows: dgetrs(factors, pivots, rows.reward, trans=1)[0]


def _by_superlu(chain: Rows) -> Solver:
    from scipy.sparse import identity
    from scipy.sparse.linalg import splu

    # Transposing a CSR array is free, and diagonal dominance makes pivoting needless.
    system = (identity(chain.states, format="csr") - chain.discount * _graphs.matrix(chain)).T
    # Minimum degree gives the least fill, but takes quadratic time if some state is a hub.
    degree = max(chain.widest, np.bincount(system.indices).max())
    has_hub, options = degree > 10 * math.sqrt(chain.states), {"SymmetricMode": True}
    try:
        factors = splu(system, "COLAMD" if has_hub else "MMD_AT_PLUS_A", 0, 1, 4, options)
    except RuntimeError:
        return _give_up
    return lambda rows: factors.solve(rows.reward, "T")  # type: ignore[call-overload]


def _give_up(chain: Rows) -> Floats:
    """Stand in for a system that is singular in float64, which the error bound will show."""
    return np.zeros(chain.states)

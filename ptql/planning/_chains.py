"""The values of one policy: a linear system, solved directly or by a Krylov method."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ptql._kernels.planning import linear, rearrange
from ptql._kernels.planning.bellman import Rows
from ptql._util import checks
from ptql._util.types import Floats
from ptql.planning import _graphs, _sweeps
from ptql.planning._problem import LONG_ROW
from ptql.planning._stopping import StoppingRule

Solver: TypeAlias = Callable[[Rows], Floats]

FEW_STATES = 64  # a factorisation costs less than a few calls of anything else
_DENSE_STATES = 200  # and less than a sparse one, or than a Krylov method
_FIRST_ROUND = 1000  # sweeps before BiCGSTAB first restarts
_CALL = 25_000  # outcomes that can be swept in the time that SciPy adds to each sweep
_COLUMN = 600  # and in the time that SuperLU spends on a state without fill
_SLOWEST_IN_PLACE = 0.75  # of the residual, left by a sweep
_FEW_SWEEPS = 30  # too few for BiCGSTAB where plain sweeps were slow
_BRIEF = 200  # sweeps that are worth spending to save ordering the states


def automatic(chain: Rows, values: Floats, rule: StoppingRule) -> Floats:
    """Sweep while that is fast, and then go on as for a chain that mixes slowly."""
    if chain.states <= FEW_STATES or chain.widest <= 1 or chain.solvers:
        return direct(chain, values, rule)
    try:
        return _sweeps.iterate_while_fast(chain, values, rule)
    except _sweeps.SlowMixingError as slow:
        if slow.progress is not None:  # if only a few states lag behind, order is no help
            with suppress(_sweeps.SlowMixingError):
                return briefly(chain, slow.progress, rule)
    return _from_the_end(chain, values, partial(slowly_mixing, rule=rule))


def slowly_mixing(
    chain: Rows, values: Floats, rule: StoppingRule, most: float = math.inf
) -> Floats:
    """Give BiCGSTAB as much work as a factorisation would take, and then factorise.

    That work is cubic in the separator, and linear in the states.
    Raises `SlowMixingError` if `most` sweeps do for neither.
    """
    if chain.widest <= 1 or chain.states <= _DENSE_STATES:
        return direct(chain, values, rule)
    if (short := chain.mean_width < LONG_ROW) and _settles_in_place(chain, values, rule):
        return values
    separator = _separator(chain)
    work = (4 if short else 1) * separator**3 + _COLUMN * chain.states
    sweeps = work / (chain.outcomes + _CALL)
    if sweeps > _FEW_SWEEPS:
        values, done = _bicgstab(chain, values, rule, min(sweeps, most))
        if done:
            return values
    if sweeps > most:
        raise _sweeps.SlowMixingError(None)
    return _factorise(chain, separator, rule)


def _settles_in_place(chain: Rows, values: Floats, rule: StoppingRule) -> bool:
    """Sweep in place while that is fast, as it is if the chain mostly moves along its order."""
    # News crosses the chain before the residual falls. Wait for that where sweeps cost little.
    sweeps, checkpoint, patience = 0, math.inf, min(_FEW_SWEEPS, 16 * _CALL // chain.outcomes)
    while rule.budget.left > 0:
        change, sweeps = chain.sweep(values, values), sweeps + 1
        rule.budget.spent += 1
        if not change.residual > rule.aim(change.size):  # `done` would take the wait for a stall
            break
        if sweeps % 3 == 0:
            if sweeps > patience and not change.residual < _SLOWEST_IN_PLACE**3 * checkpoint:
                return False
            checkpoint = change.residual
    return True


def briefly(chain: Rows, values: Floats, rule: StoppingRule) -> Floats:
    return slowly_mixing(chain, values, rule, _BRIEF)


def krylov(chain: Rows, values: Floats, rule: StoppingRule) -> Floats:
    return _from_the_end(chain, values, lambda rows, start: _bicgstab(rows, start, rule)[0])


def direct(chain: Rows, values: Floats, rule: StoppingRule) -> Floats:
    if chain.widest <= 1 or chain.solvers:
        rule.budget.spent += 1
        return chain.solvers[0](chain) if chain.solvers else linear.trace(chain)
    if chain.states <= _DENSE_STATES:
        return _factorise(chain, chain.states, rule)
    return _from_the_end(chain, values, lambda rows, _: _factorise(rows, _separator(rows), rule))


def _separator(chain: Rows) -> int:
    return chain.states // 2 if chain.mean_width > chain.states / 2 else linear.separator(chain)


def _from_the_end(chain: Rows, values: Floats, method: Callable[[Rows, Floats], Floats]) -> Floats:
    """Run `method` with the states in the order in which news reaches them, if order can matter."""
    if chain.mean_width >= LONG_ROW or chain.states <= _DENSE_STATES:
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
    chain: Rows, values: Floats, rule: StoppingRule, most: float = math.inf
) -> tuple[Floats, bool]:
    """Restart from the true residual until it is small, or `most` sweeps prove too few."""
    in_place = chain.mean_width < LONG_ROW  # Gauss-Seidel would scatter clustered eigenvalues
    budget, length = rule.budget, min(_FIRST_ROUND, 2 + most / 4)
    stop = budget.spent + most
    previous, best, sweeps = math.inf, values, 0
    while budget.left > 0:
        swept = values.copy()
        change = chain.sweep(swept if in_place else values, swept)
        residual = change.residual if math.isfinite(change.mean) else math.inf
        if residual < math.inf and rule.done(residual, change.size):
            return swept, True
        aim, gain = rule.aim(change.size) / 4 / residual, previous / residual
        needed = sweeps * -math.log(aim) / math.log(gain) if gain > 1 and aim > 0 else 0
        if budget.spent + max(needed, 2) > stop:  # at the last round's rate
            return best, False
        if gain > 1:
            previous, best = residual, swept
            allowed = int(min(length, budget.left, stop - budget.spent))
            step, sweeps = _correction(chain, in_place, (swept - values) / residual, aim, allowed)
            values = values + residual * step if sweeps else swept
            length = max(length, 2 * sweeps)
        else:  # the round went astray, which plain sweeps cannot
            values, previous, sweeps = best, math.inf, int(min(max(sweeps, 1), budget.left))
            for _ in range(sweeps):
                chain.sweep(values, values)
        budget.spent += sweeps
    return best, True


def _correction(
    chain: Rows, in_place: bool, residual: Floats, aim: float, most: int
) -> tuple[Floats, int]:
    """Solve x - (a sweep of x, without rewards) = `residual`; also return the sweeps spent."""
    from scipy.sparse.linalg import LinearOperator, bicgstab

    unpaid, sweeps = chain.with_reward(np.zeros(chain.states)), 0

    def apply(x: Floats) -> Floats:
        nonlocal sweeps
        sweeps += 1
        out = x.copy()
        unpaid.sweep(out if in_place else x, out)
        return np.subtract(x, out, out)

    if most < 2:
        return residual, 0
    system: Any = LinearOperator((chain.states,) * 2, apply, dtype=float)
    with np.errstate(all="ignore"):  # it can blow up, which the caller's true residual shows
        step = bicgstab(system, residual, rtol=aim, maxiter=most // 2)[0]
    return step if np.abs(step).max() < 1e30 else residual, sweeps


def _factorise(chain: Rows, separator: int, rule: StoppingRule) -> Floats:
    """Solve by LU, and keep the factors for other rewards. A separator's states fill in."""
    fills_in = 8 * separator > chain.states and chain.states**2 < 2000 * chain.outcomes
    size = 8 * chain.states**2 if fills_in else 24 * separator**2
    checks.fits(size, f"a direct solution for {chain.states:,} states", "use method='auto'")
    chain.solvers.append(solver := (_by_lapack if fills_in else _by_superlu)(chain))
    rule.budget.spent += 1
    return solver(chain)


def _by_lapack(chain: Rows) -> Solver:
    from scipy.linalg.lapack import dgetrf, dgetrs

    factors, pivots, singular = dgetrf(linear.system(chain).T, overwrite_a=True)
    return _give_up if singular else lambda rows: dgetrs(factors, pivots, rows.reward, trans=1)[0]


def _by_superlu(chain: Rows) -> Solver:
    from scipy.sparse.linalg import splu

    system = _graphs.transposed_system(chain)  # diagonal dominance makes pivoting needless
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

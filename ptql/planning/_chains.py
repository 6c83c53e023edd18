"""The values of one policy: a linear system, solved directly or by a Krylov method."""

from __future__ import annotations

import math

import numpy as np

from ptql import _checks, _linear
from ptql._bellman import Rows
from ptql._types import Floats
from ptql.planning import _sweeps
from ptql.planning._problem import LONG_ROW
from ptql.planning._search import Search

FEW_STATES = 50  # elimination costs less than a few calls of anything else
_FIRST_ROUND = 1000  # sweeps before BiCGSTAB first restarts


def automatic(chain: Rows, values: Floats, search: Search) -> Floats:
    """Sweep while that is fast; then eliminate if that is cheap, or else try BiCGSTAB."""
    if chain.states <= FEW_STATES:
        return direct(chain, values, search)
    try:
        return _sweeps.iterate(chain, values, search, only_if_fast=True)
    except _sweeps.SlowMixingError:
        if chain.outcomes >= LONG_ROW * chain.states or Costs(chain).direct_is_cheap:
            return slowly_mixing(chain, values, search)
    order, _ = _sweeps.goal_order(chain)
    return _sweeps.in_order(chain, order, values, lambda *start: slowly_mixing(*start, search))


def slowly_mixing(chain: Rows, values: Floats, search: Search) -> Floats:
    """Give BiCGSTAB as long as a direct solution would take, in the given order of states."""
    costs = Costs(chain)
    if not costs.direct_is_cheap:
        values, done = _bicgstab(chain, values, search, costs.direct)
        if done:
            return values
    return direct(chain, values, search, costs)


def krylov(chain: Rows, values: Floats, search: Search) -> Floats:
    """Run BiCGSTAB on Gauss-Seidel sweeps, outward from the goal."""
    if chain.outcomes >= LONG_ROW * chain.states:
        return _bicgstab(chain, values, search)[0]
    order, _ = _sweeps.goal_order(chain)
    return _sweeps.in_order(chain, order, values, lambda *start: _bicgstab(*start, search)[0])


def _bicgstab(
    chain: Rows, values: Floats, search: Search, most: float = math.inf
) -> tuple[Floats, bool]:
    """Restart from the true residual until it is small, or about `most` sweeps are spent."""
    budget, length = search.budget, _FIRST_ROUND
    stop, previous, fallback, sweeps = budget.spent + most, math.inf, values, 0
    while budget.left > 0:
        swept = values.copy()
        change = chain.sweep(swept, swept)
        if search.done(change.residual, change.size) and np.isfinite(swept).all():
            return swept, True
        if budget.spent >= stop:
            return values, False
        if not change.residual < previous:  # a round went astray, but plain sweeps cannot
            values, previous = fallback, math.inf
            for _ in range(int(min(sweeps, budget.left))):
                chain.sweep(values, values)
                budget.spent += 1
            continue
        previous, fallback = change.residual, swept
        allowed = int(min(length, stop - budget.spent + 2, budget.left - 1))
        aim = search.aim(change.size) / 2 / previous
        step, sweeps = _linear.bicgstab(chain, (swept - values) / previous, aim, allowed)
        values = values + previous * step if sweeps else swept
        budget.spent += sweeps
        length = max(length, 2 * sweeps)
    return fallback, True


class Costs:
    """Estimates of the direct methods' times, in sweeps of BiCGSTAB."""

    def __init__(self, chain: Rows) -> None:
        products, self.entries = _linear.envelope(chain)
        self.separator = math.sqrt(products / chain.states)  # states that cut the chain in two
        sweep = chain.outcomes / (4 if chain.dense else 1) + 8 * chain.states
        self.envelope = products / 3 / sweep
        self.sparse = (3000 * chain.states + 4 * self.separator**3 + 4e5) / sweep
        self.direct = min(self.envelope, self.sparse)
        self.direct_is_cheap = self.direct <= 60


def direct(chain: Rows, _: Floats, search: Search, costs: Costs | None = None) -> Floats:
    """Solve (I - discount * P) v = r by Gaussian elimination."""
    search.budget.spent += 1
    states = chain.states
    if states <= FEW_STATES:
        return _linear.eliminate(chain, states * states)
    costs = costs or Costs(chain)
    what, advice = f"a direct solution for {states:,} states", "use method='auto'"
    if costs.envelope <= costs.sparse:
        _checks.fits(8 * costs.entries, what, advice)
        return _linear.eliminate(chain, costs.entries)
    _checks.fits(24 * costs.separator**2, what, advice)
    from scipy.sparse import identity
    from scipy.sparse.linalg import splu

    # Transposing a CSR array is free, and diagonal dominance makes pivoting needless.
    system = (identity(states, format="csr") - chain.discount * _sweeps.matrix(chain)).T
    options = {"SymmetricMode": True}
    factors = splu(system, "MMD_AT_PLUS_A", 0, relax=1, panel_size=4, options=options)
    return factors.solve(chain.reward, "T")

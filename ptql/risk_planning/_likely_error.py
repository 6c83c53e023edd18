"""How far the rounding moves all but the rarest episodes.

The worst case errs the same way at every step, but in most episodes the errors cancel. Their sum
adds up along a Markov chain, so its exponential moments follow exactly from one backward pass, and
Chernoff's inequality turns each moment into a bound on its tails.
"""

import numpy as np

from ptql._util.types import Floats
from ptql.risk_planning._grid import Grid
from ptql.risk_planning._policies import Behaviour, Form

RATES = 2.0 ** np.arange(-4, 6, 0.75)  # for a cell
MANY_OUTCOMES = 500  # under one policy, from which a sparse matrix repays its making
LEAST_MOMENT = 1e-150  # beside the greatest; raising one keeps the bound, and underflow would not


def chernoff_lines(run: Behaviour, grid: Grid, dense: bool) -> Floats:
    """Return rows (a, b): on each side, the error passes a + b ln(1 / p) with chance at most p."""
    mdp = run.problem.mdp
    many = len(mdp.probability) > MANY_OUTCOMES * mdp.actions and not mdp.rewards_vary
    form: Form = "dense" if dense else "sparse" if many else "outcomes"
    rates, units = np.append(RATES, -RATES), 0.5**grid.levels
    rest = np.append(grid.rest - np.rint(grid.rest), 0) * units[-1]
    moments, logs = np.exp(np.outer(rest, rates)), np.zeros(len(rates))
    for step, moves in run.moves_backward(len(grid.scales), form):
        exact = moves.reward * grid.scales[step]
        factors = np.exp(((exact - np.rint(exact)) * units[step])[:, None] * rates)
        if moves.matrix is not None:
            moments = factors * (moves.matrix @ moments)
        else:
            factors *= moves.chance[:, None] * moments[moves.next_state]
            moments = np.add.reduceat(factors, moves.starts)
        if step % 4 == 0:
            logs += np.log(greatest := moments.max(axis=0))
            moments = np.maximum(moments / greatest, LEAST_MOMENT)
    above, below = ((logs + np.log(mdp.initial @ moments[:-1])) / rates).reshape(2, -1)
    # Each doubling of the cell can drop half of the new one.
    high = (above + 1 - units[-1]) * grid.cell + grid.cut.high - grid.middle
    low = below * grid.cell + grid.cut.low - grid.middle
    return np.column_stack([np.maximum(high, -low), grid.cell / RATES])

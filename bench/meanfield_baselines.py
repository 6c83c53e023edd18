"""What a user would write instead of ptql.meanfield, in vectorised NumPy and SciPy.

All of it is for the future-distorted model with a logistic valuation and every action available.
"""

from typing import Any

import numpy as np
from scipy import optimize, special

import ptql
from ptql._util.types import Floats

NODES, WEIGHTS = np.polynomial.legendre.leggauss(32)


def density(y: Floats) -> Floats:
    return (1 + np.cos(np.pi * y)) / 2


def cdf(y: Floats) -> Floats:
    return (1 + y + np.sin(np.pi * y) / np.pi) / 2


class Operator:
    """F by one Gauss rule, reduced to the value of each state."""

    def __init__(self, model: ptql.Model) -> None:
        mdp, self.model = model.mdp, model
        self.rewards, moves = mdp.expected_reward, mdp.discount * mdp.transition_matrix()
        self.moves: Any = moves.toarray() if 3 * moves.nnz > np.prod(moves.shape) else moves
        self.each = model.epsilon / (mdp.actions - 1)
        self.top = 1 - mdp.actions * self.each

    def u(self, x: Floats) -> Floats:
        curve: Any = self.model.valuation
        return curve.height * special.expit(curve.steepness * (x - curve.midpoint))

    def table(self, values: Floats) -> Floats:
        return self.rewards + (self.moves @ values).reshape(self.rewards.shape)

    def values(self, q: Floats) -> Floats:
        c = self.model.half_width
        # Two nodes with the noise's variance serve each action's own law, as c is small.
        deviation = c * np.sqrt(1 / 3 - 2 / np.pi**2)
        own = (self.u(q - deviation) + self.u(q + deviation)) / 2
        ranked = -np.sort(-q, axis=1)
        best, gaps = own.max(axis=1), (ranked[:, :1] - ranked) / c
        contested = np.flatnonzero(gaps[:, 1] < 2)
        if len(contested):
            near = gaps[contested, : (gaps < 2).sum(axis=1).max(), None]
            y = np.minimum(NODES + near, 1)
            below = cdf(y)
            law = WEIGHTS * below.prod(axis=1) * (density(y) / below).sum(axis=1)
            felt = self.u(ranked[contested, :1] + c * NODES)
            best[contested] = (law * felt).sum(axis=1) / law.sum(axis=1)
        return self.each * own.sum(axis=1) + self.top * best

    def __call__(self, values: Floats) -> Floats:
        return self.values(self.table(values))

    def extreme(self, level: float, method: str) -> Floats:
        """Solve from a constant table. Only "iteration" is sure to give an extreme equilibrium."""
        start = self.values(np.full(self.rewards.shape, level))
        if method == "iteration":
            values = optimize.fixed_point(self, start, xtol=1e-12, method="iteration")
        else:
            values = optimize.root(lambda v: self(v) - v, self(start), method=method, tol=1e-12).x
        return self.table(values)


def enumerate_tied(model: ptql.Model) -> tuple[Floats, Floats]:
    """Return all equilibria and their spectra, for a model whose actions are identical.

    Batches of boxes are pruned by monotonicity, settled by Krawczyk's test, or halved.
    """
    whole, mdp, curve = Operator(model), model.mdp, model.valuation
    moves, rewards, c = whole.moves[:: mdp.actions], whole.rewards[:, 0], model.half_width
    nodes, weights = np.polynomial.legendre.leggauss(12)
    law = whole.each + whole.top * cdf(nodes) ** (mdp.actions - 1)
    law *= weights * density(nodes)
    law /= law.sum()
    mean = law @ nodes
    offsets = c * (mean + np.array([-1, 1]) * np.sqrt(law @ (nodes - mean) ** 2))
    height, steepness, midpoint = curve.height, curve.steepness, curve.midpoint  # type: ignore[attr-defined]

    def image(values: Floats) -> Floats:
        q = rewards + values @ moves.T
        return (whole.u(q + offsets[0]) + whole.u(q + offsets[1])) / 2

    def slope(x: Floats) -> Floats:
        felt = whole.u(x)
        return steepness * felt * (1 - felt / height)

    unit, found = np.eye(mdp.states), []
    pending = [np.array([np.zeros((1, mdp.states)), np.full((1, mdp.states), height)])]
    while pending:
        boxes = pending.pop()
        if boxes.shape[1] > 4096:
            pending += np.array_split(boxes, 2, axis=1)
            continue
        low, high = boxes
        for _ in range(4):
            low, high = np.maximum(low, image(low) - 1e-12), np.minimum(high, image(high) + 1e-12)
            alive = (low <= high).all(axis=1)
            low, high = low[alive], high[alive]
        centre, radius = (low + high) / 2, 0.505 * (high - low) + 1e-10
        q, reach = rewards + centre @ moves.T, radius @ moves.T
        left, right = q - reach + offsets[0], q + reach + offsets[1]
        least, most = np.minimum(slope(left), slope(right)), slope(np.clip(midpoint, left, right))
        inverse = np.linalg.inv(unit - (least + most)[..., None] / 2 * moves)
        step = (inverse @ (image(centre) - centre)[..., None])[..., 0]
        error = (np.abs(inverse) @ ((most - least) / 2 * reach + 1e-12)[..., None])[..., 0]
        inside = (np.abs(step) + error < radius).all(axis=1)
        settled = inside & (error.max(axis=1) < 1e-8)
        found.append((centre + step)[settled])
        low, high = np.maximum(low, centre + step - error), np.minimum(high, centre + step + error)
        alive = (low <= high).all(axis=1) & ~settled
        shrinking = inside | ((high - low).max(axis=1) < radius.max(axis=1))
        whole_boxes, split = alive & shrinking, alive & ~shrinking
        cut = unit[(high - low)[split].argmax(axis=1)] * (high - low)[split] * 0.49
        lows = np.concatenate([low[whole_boxes], low[split], low[split] + cut])
        highs = np.concatenate([high[whole_boxes], high[split] - cut * (51 / 49), high[split]])
        if len(lows):
            pending.append(np.array([lows, highs]))
    q = np.unique((rewards + np.concatenate(found) @ moves.T).round(5), axis=0)
    return q, np.linalg.eigvals(slope(q + c * mean)[..., None] * moves)

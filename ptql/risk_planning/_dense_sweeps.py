"""Sweeps of a dense model with one reward for each pair: a matrix product, then a shift."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ptql._util.types import Floats, Integers
from ptql.risk_planning._policies import Behaviour

MATRIX_SPEED = 16  # how much sooner a matrix product does a multiplication
LEAST_STATES = 48  # below which the shifts take longer than the products save
TILE_PLACES = 2**16  # that stay in the cache between the product and the shift
NEGLIGIBLE = 1e-280  # as in the kernels


def suits(run: Behaviour) -> bool:
    mdp = run.problem.mdp
    dense = 8 * len(mdp.probability) > mdp.available.size * mdp.states
    return dense and mdp.states >= LEAST_STATES and not mdp.rewards_vary


class DenseSweeper:
    """Stands for the kernel's `Sweeper` under a timed policy. All rows have the same cells."""

    def __init__(self, run: Behaviour) -> None:
        self.run, self.states = run, run.problem.mdp.states
        self.rows = self.states + run.problem.mdp.episodic  # finished episodes have the last

    def _rewards(self, step: int) -> Floats:
        mdp, actions = self.run.problem.mdp, self.run.actions
        taken = actions[min(step, len(actions) - 1)]
        return np.append(mdp.expected_reward[np.arange(self.states), taken], 0)[: self.rows]

    def survey(
        self, scales: Floats, levels: Integers, rest: Floats, low: float, high: float
    ) -> tuple[float, float, float, float, float]:
        """Allow for the worst state at every step, as if each could follow any other."""
        rest = np.append(rest, 0)[: self.rows]
        errors, count, cells, most = rest - np.rint(rest), np.ptp(np.rint(rest)) + 1, 0.0, 0.0
        under, over, level = errors.min() + low, errors.max() + high, levels[-1]
        for step in reversed(range(len(scales))):
            if levels[step] < level:
                under, over, count, level = under / 2, (over + 1) / 2, count // 2 + 1, level - 1
            if step < len(self.run.actions) or step == len(scales) - 1:
                rewards = self._rewards(step)
            shifts = np.rint(exact := rewards * scales[step])
            errors, count = exact - shifts, count + shifts.max() - shifts.min()
            under, over = under + errors.min(), over + errors.max()
            cells, most = cells + count * self.rows, max(most, count * self.rows)
        return float(under), float(over), cells, most, cells * (self.rows / MATRIX_SPEED + 2)

    def sweep(
        self, scales: Floats, levels: Integers, rest: Floats, slope: float, places: int
    ) -> tuple[int, Floats]:
        """Return the first cell of the return, and the mass from it on."""
        memory, each = np.empty((2, places + 2 * self.rows)), np.arange(self.rows)
        tile = np.empty((self.rows, max(TILE_PLACES // self.rows, 128)))
        shifts = np.rint(np.append(rest, 0)[: self.rows]).astype(np.int64)
        first, level = int(shifts.min()), levels[-1]
        later = (shifts[:, None] == first + np.arange(np.ptp(shifts) + 1)).astype(float)
        for step, moves in self.run.moves_backward(len(scales), "dense"):
            if levels[step] < level:
                pairs = np.arange(-(first % 2), later.shape[1], 2).clip(0)
                later, first, level = np.add.reduceat(later, pairs, axis=1), first // 2, level - 1
            matrix, count = moves.matrix[: self.rows, : self.rows], later.shape[1]
            shifts = np.rint(moves.reward[: self.rows] * scales[step]).astype(np.int64)
            first, shifts = first + int(shifts.min()), shifts - shifts.min()
            width = count + int(shifts.max())
            rows = memory[step % 2, : self.rows * width].reshape(self.rows, width)
            rows[:, : width - count] = rows[:, count:] = 0
            for start in range(0, count, tile.shape[1]):
                part = later[:, start : start + tile.shape[1]]
                mixed = np.matmul(matrix, part, out=tile[:, : part.shape[1]])
                if mixed.min() < NEGLIGIBLE:
                    mixed[mixed < NEGLIGIBLE] = 0
                windows = sliding_window_view(rows, part.shape[1], 1, writeable=True)
                windows[each, start + shifts] = mixed
            while not rows[:, :32].any():
                rows, first = rows[:, 32:], first + 32
            while not rows[:, -32:].any():
                rows = rows[:, :-32]
            later = rows
        self._first, self._masses = first, later
        return first, self.run.problem.mdp.initial @ later[: self.states]

    def row_of(self, state: int) -> tuple[int, Floats]:
        """Return the same from the last sweep, for one state."""
        return self._first, self._masses[state]

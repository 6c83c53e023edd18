"""The return's distribution on a grid whose rounding keeps the mean.

A reward between two cells goes to either, with the chances that keep its value on average. Given
the episode, these errors are independent and span one cell, so by Hoeffding's lemma T of them are
sub-Gaussian on a scale of √T / 2 cells. Rounding to the nearest cell can add up to T / 2 cells.
"""

import math
from typing import NamedTuple

import numpy as np

from ptql._kernels.risk_planning import grid_sweeps
from ptql._util.types import Floats, Integers
from ptql.risk_planning._policies import Behaviour
from ptql.risk_planning._problem import Problem

TRUNCATION_SHARE = 1 / 4  # of the noise, for the rewards after the last step
MOST_PLACES = 2**24
MATRIX_SPEED = 20  # how much sooner a dense product does a multiplication
STATE_COST = 4  # of clearing and filling a cell, in multiplications


class Plan(NamedTuple):
    """A grid, with the sure bound on its error, and that error's two parts."""

    cell: float
    steps: int
    bound: float
    bias: float
    noise: float
    products: float
    places: float


def plan(run: Behaviour, cell: float) -> Plan:
    problem, mdp = run.problem, run.problem.mdp
    steps = problem.steps_within(cell)
    steps = problem.steps_within(cell * math.sqrt(steps) * TRUNCATION_SHARE)
    bias, times = problem.spread(steps) / 2, np.linspace(0, steps, 32, endpoint=False)
    # Each step can widen the rows by its rewards' range, and by a cell.
    widths = [(problem.spread(int(t)) - 2 * bias) / cell + steps - t + 3 for t in times]
    outcomes = np.diff(mdp.offsets)[np.arange(mdp.states) * mdp.actions + run.actions[0]].sum()
    each = STATE_COST * mdp.states + outcomes / (MATRIX_SPEED if _is_dense(problem) else 1)
    noise, products = cell * math.sqrt(steps) / 2, each * steps * float(np.mean(widths))
    return Plan(cell, steps, steps * cell + bias, bias, noise, products, widths[0] * mdp.states)


def within(run: Behaviour, bound: float, products: float) -> Plan:
    """Return a grid that meets this sure bound, or else the finest that this work pays for."""
    grid = plan(run, 0.85 * bound / run.problem.steps_within(bound / 128))
    while grid.cell < run.problem.magnitude and (
        grid.products > products or grid.places > MOST_PLACES
    ):
        grid = plan(run, 1.1 * grid.cell)
    return grid


def _is_dense(problem: Problem) -> bool:
    """Whether a pair's next states can be mixed by one matrix product, before its one reward."""
    mdp = problem.mdp
    return not mdp.rewards_vary and 8 * len(mdp.probability) > mdp.available.size * mdp.states


def sweep(run: Behaviour, grid: Plan) -> tuple[Floats, Floats]:
    """Return the values and their masses. Every row has the same cells, and ends in zeros."""
    problem, mdp = run.problem, run.problem.mdp
    low, high = problem.remainder(grid.steps)
    rows, first, taken = np.tile([0.0, 1, 0], (mdp.states + 1, 1)), -1, np.empty(0, np.int32)
    memory = [np.empty(0)] * 3

    def room(which: int, cells: int) -> Floats:
        """Reuse memory, since fresh pages would cost a third of the time."""
        if len(memory[which]) < (size := (mdp.states + 1) * cells):
            memory[which] = np.empty(2 * size)
        return memory[which][:size].reshape(-1, cells)

    for step in reversed(range(grid.steps)):
        if step % 16 == 0:  # far in the tails, no mass is left
            held = np.flatnonzero(rows.any(axis=0))
            rows, first = rows[:, held[0] - 1 : held[-1] + 2].copy(), first + int(held[0]) - 1
        if not np.array_equal(actions := run.actions[min(step, len(run.actions) - 1)], taken):
            taken, moves = actions, _moves(problem, actions)
        matrix, source, target, chance, reward = moves
        exact = reward * (mdp.discount**step / grid.cell)
        shift = np.floor(exact).astype(np.int64)
        later, least = rows, int(shift.min())
        if matrix is not None:
            later = np.matmul(matrix, rows, out=room(2, rows.shape[1]))
        rows = room(step % 2, rows.shape[1] + int(shift.max()) - least + 1)
        rows.fill(0)
        grid_sweeps.share_out(later, source, target, chance, shift - least, exact - shift, rows)
        first += least
    masses = mdp.initial @ rows[:-1]
    return (first + np.arange(len(masses))) * grid.cell + (low + high) / 2, masses


def _moves(
    problem: Problem, actions: Integers
) -> tuple[Floats | None, Integers, Integers, Floats, Floats]:
    """Return a matrix to apply first, and each move's later row, own row, chance and reward."""
    mdp, states = problem.mdp, np.arange(problem.mdp.states + 1)
    pairs = states * mdp.actions + np.append(actions, 0)
    counts = problem.offsets[pairs + 1] - problem.offsets[pairs]
    state = states.repeat(counts)
    outcome = np.arange(len(state)) + (problem.offsets[pairs + 1] - counts.cumsum())[state]
    after, chance = problem.next_state[outcome].astype(np.int64), problem.probability[outcome]
    if not _is_dense(problem):
        return None, after, state, chance, problem.reward[outcome]
    matrix = np.bincount(state * len(states) + after, chance, len(states) ** 2).astype(float)
    rewards = problem.reward[problem.offsets[pairs]]
    return matrix.reshape(len(states), -1), states, states, np.ones(len(states)), rewards

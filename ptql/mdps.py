"""Generated and textbook Markov decision processes."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ptql._mdp import outcome_table
from ptql._mdp.blackjack import blackjack
from ptql._mdp.mdp import MDP
from ptql._util import checks
from ptql._util.types import Integers, Seed

__all__ = ["blackjack", "forest", "four_equilibria", "gridworld", "random", "riverswim"]


def random(
    states: int,
    actions: int,
    discount: float = 0.8,
    *,
    rewards: tuple[float, float] = (0, 1),
    successors: int | None = None,
    seed: Seed = None,
) -> MDP:
    """Draw an MDP whose rows are uniform weights, normalised, with one reward for each pair.

    Parameters
    ----------
    states, actions : int
    discount : float
    rewards : (low, high)
        Rewards are uniform on this range and attain both ends. A lone pair gets `high`.
    successors : int, optional
        The number of distinct next states of each pair, chosen uniformly; all by default.
    seed : anything that `numpy.random.default_rng` takes

    Examples
    --------
    >>> random(20, 4, rewards=(1, 2), successors=3, seed=0).reward_range
    (1.0, 2.0)
    """
    states, actions = checks.integer("states", states, 1), checks.integer("actions", actions, 1)
    width = states if successors is None else checks.integer("successors", successors, 1, states)
    ends = checks.shaped("rewards", checks.finite("rewards", rewards), (2,), "(low, high)")
    low, high = ends[0], checks.real("the high end of rewards", ends[1], ends[0])
    pairs = states * actions
    outcome_table.check_size(states, actions, pairs * width)
    generator = np.random.default_rng(seed)

    share = generator.random(pairs)
    reward = np.clip(low * (1 - share) + high * share, low, high)
    reward[share.argmin()] = low
    reward[share.argmax()] = high
    weight = generator.random((pairs, width))
    np.subtract(1, weight, out=weight)  # in (0, 1], so that no successor is lost
    weight /= np.einsum("ij->i", weight)[:, None]
    table = outcome_table.from_rows(
        np.arange(pairs + 1) * width,
        _subsets(generator, pairs, states, width).ravel(),
        weight.ravel(),
        reward.reshape(states, actions),
        np.ones((states, actions), bool),
    )
    return MDP._from_table(table, discount, None)


def _subsets(
    generator: np.random.Generator, count: int, states: int, size: int
) -> NDArray[np.int32]:
    """Return `count` sorted rows of `size` distinct states, every such row equally likely."""
    if 4 * size > states:
        rows = np.tile(np.arange(states, dtype=np.int32), (count, 1))
        return rows if size == states else np.sort(generator.permuted(rows, axis=1)[:, :size])
    rows = part = generator.integers(states, size=(count, size), dtype=np.int32)
    pending = np.arange(count)
    while len(pending):
        part.sort()
        rows[pending] = part
        row, column = np.divmod(np.flatnonzero(part[:, 1:] == part[:, :-1]), max(size - 1, 1))
        rows[pending[row], column] = generator.integers(states, size=len(row))
        pending = pending[np.unique(row)]
        part = rows[pending]
    return rows


def gridworld(
    rows: int,
    columns: int,
    discount: float = 0.95,
    *,
    slip: float = 0.2,
    goal: tuple[int, int] | None = None,
    start: tuple[int, int] | None = None,
    walls: Iterable[tuple[int, int]] = (),
    pits: Iterable[tuple[int, int]] = (),
    step_reward: float = -0.04,
    goal_reward: float = 1.0,
    pit_reward: float = -1.0,
) -> MDP:
    """Build a slippery grid. The cell (row, column) is the state ``row * columns + column``.

    Actions 0 to 3 head up, right, down and left. A move into a wall or off the grid stays put.
    Entering the goal or a pit ends the episode; so does, with no reward, any action taken in the
    goal, a pit or a wall.

    Parameters
    ----------
    rows, columns : int
    discount : float
    slip : float
        The chance of moving at a right angle to the heading, half to each side.
    goal : (row, column), optional
        The bottom right corner by default.
    start : (row, column), optional
        By default uniform over the cells that are neither goal, pit nor wall.
    walls, pits : iterable of (row, column)
    step_reward, goal_reward, pit_reward : float
        The reward of a move that ends in an ordinary cell, in the goal, and in a pit.

    Examples
    --------
    >>> gridworld(3, 4, goal=(0, 3), pits=[(1, 3)], walls=[(1, 1)], start=(2, 0)).states
    12
    """
    shape = checks.integer("rows", rows, 1), checks.integer("columns", columns, 1)
    states, slip = shape[0] * shape[1], checks.real("slip", slip, 0, 1)
    outcome_table.check_size(states, 4, 12 * states)
    cells = {
        "goal": np.array([states - 1]) if goal is None else _cells("goal", [goal], shape),
        "start": _cells("start", [] if start is None else [start], shape),
        "walls": _cells("walls", walls, shape),
        "pits": _cells("pits", pits, shape),
    }
    final = np.zeros(states, bool)
    for name in ("goal", "walls", "pits", "start"):
        if len(taken := cells[name][final[cells[name]]]):
            cell = divmod(int(taken[0]), shape[1])
            raise ValueError(f"{name} must avoid the goal, the walls and the pits, got {cell}")
        final[cells[name]] = name != "start"
    on_entry = np.full(states, checks.real("step_reward", step_reward))
    on_entry[cells["goal"]] = checks.real("goal_reward", goal_reward)
    on_entry[cells["pits"]] = checks.real("pit_reward", pit_reward)

    state = np.arange(states)[:, None]
    row, column = np.divmod(state, shape[1])
    neighbour = np.ravel_multi_index(
        (row + np.array([-1, 0, 1, 0]), column + np.array([0, 1, 0, -1])), shape, mode="clip"
    )
    neighbour = np.where(np.isin(neighbour, cells["walls"]) | final[:, None], state, neighbour)
    action, turn = np.divmod(np.arange(12), 3)
    target = neighbour[:, (action + turn - 1) % 4]
    chance = np.array([slip / 2, 1 - slip, slip / 2])[turn]
    reward = np.where(final[:, None], 0.0, on_entry[target])
    table = _tabulate(state, action, target, chance, reward, final[target])
    if start is not None:
        return MDP._from_table(table, discount, cells["start"][0])
    return MDP._from_table(table, discount, None if final.all() else ~final / np.sum(~final))


def _tabulate(*columns: ArrayLike) -> outcome_table.OutcomeTable:
    """Read the columns of `MDP.from_outcomes`, broadcast against each other."""
    flat: list[Any] = [column.ravel() for column in np.broadcast_arrays(*columns)]
    return outcome_table.from_columns(*flat)


def _cells(name: str, cells: Iterable[tuple[int, int]], shape: tuple[int, int]) -> Integers:
    """Return the states of these (row, column) pairs."""
    listed = list(cells)
    given = checks.numeric(name, listed or np.empty((0, 2)))
    if given.ndim != 2 or given.shape[1] != 2:
        raise ValueError(f"a cell of {name} must be a (row, column) pair, got {listed[0]!r}")
    row = checks.indices(f"the row of {name}", given[:, 0], shape[0])
    return row * shape[1] + checks.indices(f"the column of {name}", given[:, 1], shape[1])


def forest(
    states: int = 3,
    discount: float = 0.96,
    *,
    wait_reward: float = 4.0,
    cut_reward: float = 2.0,
    fire: float = 0.1,
) -> MDP:
    """Build pymdptoolbox's forest: the state is its age, action 0 waits and action 1 cuts.

    Parameters
    ----------
    states : int
        At least 2.
    discount : float
    wait_reward, cut_reward : float
        The rewards in the oldest state. Elsewhere waiting earns 0 and cutting 1, or 0 at age 0.
    fire : float
        The chance that waiting ends at age 0.

    Examples
    --------
    >>> forest().expected_reward.tolist()
    [[0.0, 0.0], [0.0, 1.0], [4.0, 2.0]]
    """
    states, fire = checks.integer("states", states, 2), checks.real("fire", fire, 0, 1)
    outcome_table.check_size(states, 2, 3 * states)
    age, action = np.arange(states)[:, None], np.array([0, 0, 1])
    reward = np.where(age > 0, [0.0, 1.0], 0.0)
    reward[-1] = checks.real("wait_reward", wait_reward), checks.real("cut_reward", cut_reward)
    target = np.minimum(age + 1, states - 1) * np.array([0, 1, 0])
    table = _tabulate(age, action, target, [fire, 1 - fire, 1], reward[:, action])
    return MDP._from_table(table, discount, None)


def riverswim(
    states: int = 6,
    discount: float = 0.95,
    *,
    bank_reward: float = 5.0,
    source_reward: float = 10_000.0,
) -> MDP:
    """Build RiverSwim, a test of exploration: a chain with a far reward against the current.

    Action 0 drifts one state toward state 0. Action 1 swims: it gains a state with chance 0.3,
    loses one with chance 0.1, and else stays. In the last state it stays with chance 0.3, and else
    loses one. The start is uniform.

    Parameters
    ----------
    states : int
        At least 2.
    discount : float
    bank_reward, source_reward : float
        The rewards for drifting in state 0, and for staying in the last state. Others are 0.

    Examples
    --------
    >>> riverswim().reward_range
    (0.0, 10000.0)
    """
    states = checks.integer("states", states, 2)
    outcome_table.check_size(states, 2, 4 * states)
    state = np.arange(states)[:, None]
    target = np.clip(state + np.array([-1, -1, 0, 1]), 0, states - 1)
    chance, reward = np.tile([1, 0.1, 0.6, 0.3], (states, 1)), np.zeros((states, 4))
    chance[0, 1:3], chance[-1, 1:3] = (0, 0.7), (0.7, 0)
    reward[0, 0] = checks.real("bank_reward", bank_reward)
    reward[-1, 3] = checks.real("source_reward", source_reward)
    table = _tabulate(state, [0, 1, 1, 1], target, chance, reward)
    return MDP._from_table(table, discount, None)


def four_equilibria(discount: float = 0.8) -> MDP:
    """Build two weakly coupled clusters of two states, with two like actions and reward 2.

    At discount 0.8, under ``Logistic(10, 2, 6)``, each cluster can settle low or high, which gives
    four stable equilibria among nine.

    Examples
    --------
    >>> four_equilibria()
    MDP(states=4, actions=2, outcomes=32, discount=0.8)
    """
    rows = [
        [0.5, 0.4, 0.05, 0.05],
        [0.4, 0.5, 0.05, 0.05],
        [0.03, 0.03, 0.5, 0.44],
        [0.03, 0.03, 0.44, 0.5],
    ]
    return MDP([[row, row] for row in rows], np.full(4, 2.0), discount)

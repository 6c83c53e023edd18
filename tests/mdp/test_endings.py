"""An episode that is over means the same to planning, the classical learners and risk planning."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ptql
from ptql import MDP, planning, risk_planning, td
from ptql._mdp import endings, outcome_table

LINE = MDP(np.eye(3)[[1, 2, 2], None], [1, 2, 0], 1, initial=0)
# As ICU-Sepsis has it: the last reward leads to a state that passes on to the absorbing one.
LONGER = MDP(np.eye(4)[[1, 2, 3, 3], None], [1, 2, 0, 0], 1, initial=0)
CYCLING = MDP(np.eye(4)[[1, 2, 3, 2], None], [1, 2, 0, 0], 1, initial=0)
VALUES = {
    "solve": lambda m, p: planning.solve(m).initial_value,
    "evaluate": lambda m, p: planning.evaluate(m, p).initial_value,
    "q_learning": lambda m, p: td.q_learning(m, 20_000, q0=5, seed=0).q[0, 0],
    "sarsa": lambda m, p: td.sarsa(m, 20_000, q0=5, seed=0).q[0, 0],
    "learn": lambda m, p: ptql.learn(ptql.Model(m, ptql.Identity()), 20_000, seed=0).q[0, 0],
    "td0": lambda m, p: td.td0(m, p, 20_000, q0=5, seed=0).values[0],
    "monte_carlo": lambda m, p: td.monte_carlo(m, p, 10, seed=0).values[0],
    "return_distribution": lambda m, p: risk_planning.return_distribution(m, p).mean,
    "simulate": lambda m, p: risk_planning.simulate(m, p, 10).mean,
    "entropic": lambda m, p: risk_planning.entropic(m, 1).value,
    "front": lambda m, p: risk_planning.front(m).means[0],
    "optimize": lambda m, p: risk_planning.optimize(m, "cvar", tail=0.1).lower,
}


@pytest.mark.parametrize("mdp", [LINE, LONGER, CYCLING], ids=["line", "longer", "cycling"])
@pytest.mark.parametrize("name", VALUES)
def test_a_free_absorbing_state_ends_the_episode_everywhere(name, mdp):
    assert VALUES[name](mdp, [0] * mdp.states) == pytest.approx(3, abs=1e-6)


@pytest.mark.parametrize("method", ["truncation", "geometric"])
def test_monte_carlo_stops_there(method):
    mdp = MDP([[[0.5, 0.5]], [[0, 1]]], [1, 0], 1)
    found = td.monte_carlo(mdp, [0, 0], 40_000, method=method, seed=0)
    assert found.values == pytest.approx([2, 0], abs=0.03)


@pytest.mark.parametrize("name", ["evaluate", "td0", "monte_carlo", "return_distribution"])
def test_waiting_where_a_reward_is_on_offer_is_no_ending(name):
    mdp = MDP([[[1, 0], [0, 1]], [[0, 1], [0, 1]]], [[0, 1], [0, 0]], 1, initial=0)
    with pytest.raises(ValueError, match=r"never does|any number of steps"):
        VALUES[name](mdp, [0, 0])


def test_a_prospect_theoretic_learner_tells_an_ending_from_an_absorbing_state():
    curve, absorbing = ptql.Logistic(4, 0.5, 0), LINE.replace(discount=1)
    resting = 0.0
    for _ in range(200):
        resting = float(curve(resting))
    for mdp, last in (absorbing, resting), (endings.closed(absorbing), float(curve(0))):
        model = ptql.Model(mdp, curve)
        assert ptql.learn(model, 100_000, seed=0).q[2, 0] == pytest.approx(last, abs=1e-4)
        assert ptql.meanfield.maximal(model).q[2, 0] == pytest.approx(last)


@given(st.integers(0, 2**32 - 1))
def test_over_against_following_every_path(seed):
    rng = np.random.default_rng(seed)
    state, action, _ = np.array(list(product(range(6), range(2), range(2)))).T
    target = np.clip(state + rng.integers(-1, 3, 24), 0, 5)
    reward, ends = 1.0 * (rng.random(24) < 0.1), rng.random(24) < 0.2
    mdp = MDP.from_outcomes(state, action, target, [0.5] * 24, reward, 1, terminated=ends)
    earns = planning.solve(mdp, horizon=7).values > 0
    assert endings.over(mdp).tolist() == (~earns).tolist()
    closed = endings.closed(mdp)
    outcome_table.check_stored(closed._table)
    assert planning.solve(closed, horizon=7).q.tolist() == planning.solve(mdp, horizon=7).q.tolist()


def test_a_policy_may_say_nothing_where_the_episode_is_over():
    chances = [[1], [1], [0], [0]]
    for policy in chances, {0: 0, 1: 0}, {0: 0, 1: 0, 2: None, 3: "(ended)"}:
        assert planning.evaluate(LONGER, policy).values.tolist() == [3, 2, 0, 0]
    assert risk_planning.simulate(LONGER, chances, 3).mean == 3
    with pytest.raises(ValueError, match=r"sum of a row.*got 0.0 at state 1"):
        planning.evaluate(LONGER, [[1], [0], [0], [0]])
    with pytest.raises(ValueError, match="policy at state 1 is missing"):
        planning.evaluate(LONGER, {0: 0})


# 0 pays -1 and moves to 1, whose own reward is 100, as in Russell and Norvig's grid.
MOVES = np.array([[[0, 1], [1, 0]], [[0, 0], [0, 0]]])
BUILDERS = {
    "arrays": lambda r, **options: MDP(MOVES, r, 1, **options),
    "toolbox": lambda r, **options: MDP.from_toolbox(MOVES.swapaxes(0, 1), r, 1, **options),
    "table": lambda r, **options: MDP.from_table(
        {"s": [0, 0, 1], "a": [0, 1, 0], "sp": [1, 0, 1], "p": [1] * 3, "r": np.take(r, [0, 0, 1])},
        1,
        **options,
    ),
    "log": lambda r, **options: MDP.from_transitions(
        [0, 0, 1], [0, 1, 0], np.take(r, [0, 0, 1]), [1, 0, 0], 1, **options
    ),
}


@pytest.mark.parametrize("build", BUILDERS.values(), ids=BUILDERS)
@pytest.mark.parametrize("terminal", [1, [1], {1}, np.array([False, True])], ids=repr)
def test_a_terminal_states_reward_counts_or_is_named(build, terminal):
    with pytest.raises(ValueError, match=r"terminal state 1 has a reward of 100.*terminal_rewards"):
        build([-1, 100], terminal=terminal)
    for counts, values in (True, [99, 100]), (False, [-1, 0]):
        mdp = build([-1, 100], terminal=terminal, terminal_rewards=counts)
        assert (planning.solve(mdp).values.tolist(), mdp.initial.tolist()) == (values, [1, 0])
    assert build([-1, 0], terminal=terminal) == mdp


def test_only_a_terminal_state_may_have_a_row_of_zeros():
    assert MDP(MOVES, [-1, 0], 1, terminal=True) == MDP(MOVES, [-1, 0], 1, terminal=1)
    with pytest.raises(ValueError, match=r"state 1, action 0 must sum to 1.*got 0"):
        MDP(MOVES, [0, 0], 1, terminal=0)


def test_russell_and_norvigs_grid():
    cells = [(x, y) for x in range(1, 5) for y in range(1, 4) if (x, y) != (2, 2)]
    exits = {(4, 3): 1, (4, 2): -1}
    rows = [(cell, "exit", "done", 1, reward) for cell, reward in exits.items()]
    for (x, y), (dx, dy) in product(set(cells) - set(exits), [(0, 1), (1, 0), (0, -1), (-1, 0)]):
        for chance, to in (0.8, (x + dx, y + dy)), (0.1, (x + dy, y + dx)), (0.1, (x - dy, y - dx)):
            rows.append(((x, y), (dx, dy), to if to in cells else (x, y), chance, -0.04))
    table = dict(zip(("s", "a", "sp", "p", "r"), zip(*rows, strict=True), strict=True))
    mdp = MDP.from_table(table, 1, initial=(1, 1), terminal=list(exits), terminal_rewards=True)
    assert planning.solve(mdp).initial_value == pytest.approx(0.705, abs=5e-4)

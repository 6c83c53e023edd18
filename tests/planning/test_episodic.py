"""Discount 1, and finite horizons."""

from fractions import Fraction

import numpy as np
import pytest

from ptql import MDP, mdps
from ptql.planning import ConvergenceWarning, evaluate, solve
from ptql.planning._solve import METHODS

every_method = pytest.mark.parametrize("method", METHODS)


def loop(there, back, leave):
    """Action 0 swaps two states for these rewards, and action 1 ends the episode."""
    columns = [0, 1, 0, 1], [0, 0, 1, 1], [1, 0, 0, 1], [1] * 4, [there, back, *leave]
    return MDP.from_outcomes(*columns, 1, terminated=[False, False, True, True])


@every_method
@pytest.mark.parametrize(("leave", "policy"), [((-1, -2), [1, 0]), ((1, 2), [0, 1])])
def test_the_optimal_policy_ends_although_waiting_is_free(method, leave, policy):
    best = solve(loop(0, 0, leave), method=method)
    assert (best.values.tolist(), best.policy.tolist()) == ([max(leave)] * 2, policy)
    assert best.converged


@every_method
def test_a_loop_that_earns_is_an_error(method):
    with pytest.raises(ValueError, match=r"state \d is unbounded"):
        solve(loop(2, -1.999, (0, 0)), method=method)


def test_a_loop_whose_rewards_cancel_gets_no_bound():
    with pytest.warns(ConvergenceWarning, match="bound inf"):
        best = solve(loop(1, -1, (0, 0)))
    assert best.values.tolist() == [1, 0]


def test_a_policy_that_never_ends_is_an_error():
    with pytest.raises(ValueError, match="from state 0 it never does"):
        evaluate(loop(-1, -1, (0, 0)), [0, 0])


@every_method
def test_ties_do_not_lead_to_a_policy_too_slow_to_evaluate(method):
    best = solve(mdps.gridworld(60, 60, 1, step_reward=0), method=method)
    assert np.abs(best.values[:-1] - 1).max() <= best.error_bound <= 1e-8


@every_method
@pytest.mark.parametrize(("name", "chance"), [("FrozenLake-v1", 14 / 17), ("FrozenLake8x8-v1", 1)])
def test_the_best_chance_to_cross_the_lake(method, name, chance):
    pytest.importorskip("gymnasium")
    best = solve(MDP.from_gymnasium(name, 1), method=method)
    assert abs(best.initial_value - chance) <= best.error_bound <= 1e-8


def test_a_long_fair_walk():
    length = 3000
    state = np.repeat(np.arange(1, length), 2)
    target = state + np.tile([-1, 1], length - 1)
    columns = state, 0 * state, target, 0.5 + 0 * state, -1 + 0 * state
    mdp = MDP.from_outcomes(*columns, 1, terminated=target % length == 0)
    start = np.arange(length + 1)
    for result in solve(mdp), evaluate(mdp, 0 * start):
        assert np.abs(result.values + start * (length - start)).max() <= result.error_bound <= 1e-8


def test_the_best_action_depends_on_the_steps_left():
    # In state 0, take 1 now, or move to state 1, which pays 3 at every later step.
    mdp = MDP([[[1, 0], [0, 1]], [[0, 1], [0, 1]]], [[1, 0], [3, 3]], 1)
    best = solve(mdp, horizon=3)
    assert best.policy[:, 0].tolist() == [1, 1, 0]
    assert (best.q.tolist(), best.horizon) == ([[4, 6], [9, 9]], 3)
    assert evaluate(mdp, best.policy[::-1], horizon=3).values.tolist() == [4, 9]
    assert evaluate(mdp, [[0.5, 0.5], [1, 0]], horizon=2).values.tolist() == [2.25, 6]
    two_steps = solve(mdp, horizon=2)  # its policy has the shape of a stochastic one
    assert evaluate(mdp, two_steps).values.tolist() == [3, 6]
    assert evaluate(mdp, two_steps.policy, horizon=2).values.tolist() == [3, 6]
    assert evaluate(mdp, [[1, 0], [0, 1]], horizon=2).values.tolist() == [3, 6]
    assert evaluate(mdp, [[1.0, 0], [0, 1]], horizon=2).values.tolist() == [2, 6]


def test_the_roundings_of_a_long_horizon_do_not_add_up():
    mdp = MDP([[[1], [1]]], [[1000.1, 1000]], 1)  # adding it 3,000 times in float64 is 2e-7 off
    for result in solve(mdp, horizon=3000), evaluate(mdp, [0], horizon=3000):
        assert abs(Fraction(result.values[0]) - 3000 * Fraction(1000.1)) <= result.error_bound
        assert result.converged


def test_a_long_horizon_approaches_the_infinite_one():
    mdp = mdps.random(30, 3, 0.9, seed=0)
    np.testing.assert_allclose(solve(mdp, horizon=300).values, solve(mdp).values, 0, 1e-8)

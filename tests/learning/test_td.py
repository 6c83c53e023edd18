import math

import numpy as np
import pytest

import ptql
from ptql import planning, td

POLICIES = [[0, 2, 1], [[0.2, 0.5, 0.3], [0.5, 0, 0.5], [0, 1, 0]]]


@pytest.mark.parametrize("policy", POLICIES)
def test_td0_converges_to_evaluate(rough, policy):
    exact, estimate = (
        planning.evaluate(rough, policy).values,
        td.td0(rough, policy, 500_000, runs=32, seed=0),
    )
    assert (np.abs(estimate.values - exact) < 4 * estimate.standard_error).all()
    assert estimate.standard_error.max() < 0.015
    assert estimate.visits.sum() == 32 * 500_000


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize("method", ["truncation", "geometric"])
@pytest.mark.parametrize("discount", [0, 0.8, 1])
def test_monte_carlo_converges_to_evaluate(rough, policy, method, discount):
    mdp = rough.replace(discount=discount)
    exact = planning.evaluate(mdp, policy).values
    estimate = td.monte_carlo(
        mdp, policy, 400_000 if discount < 1 else 50_000, method=method, seed=0
    )
    assert (np.abs(estimate.values - exact) <= 4 * estimate.standard_error + 1e-12).all()
    assert estimate.standard_error.max() < 0.01 * np.abs(exact).max()


@pytest.mark.parametrize("method", ["truncation", "geometric"])
def test_standard_errors_are_the_spread_between_seeds(rough, method):
    estimates = [td.monte_carlo(rough, [0, 0, 1], 100, method=method, seed=n) for n in range(300)]
    spread = np.std([each.values for each in estimates], axis=0)
    claimed = np.mean([each.standard_error for each in estimates], axis=0)
    np.testing.assert_allclose(claimed, spread, rtol=0.15)


def test_the_first_reward_is_not_discounted():
    mdp = ptql.MDP([[[1.0]]], [1], 0.9)
    assert td.monte_carlo(mdp, [0], 2, tol=1e-9).values[0] == pytest.approx(10, abs=1e-9)


def test_td0_on_recorded_transitions():
    steps = td.Transitions([0, 1, 0], [1, 4, 1], [1, 2, 1], [False, True, False])
    estimate = td.td0(steps, discount=0.5, step_size=0.5, q0=[0, 0, 7])
    assert estimate.values.tolist() == [1.25, 2, 7]
    assert (estimate.visits.tolist(), estimate.unvisited) == ([2, 1, 0], 1)


def test_td0_on_a_history_repeats_the_run(rough):
    direct = td.td0(rough, POLICIES[1], 2000, q0=0, seed=0, record=1)
    replayed = td.td0(direct.run.history, discount=rough.discount)
    np.testing.assert_array_equal(replayed.values, direct.values)


def test_q_learning_converges_to_solve_for_any_epsilon(rough):
    exact = planning.solve(rough)
    for epsilon in (0.05, 0.6):
        runs = td.q_learning(rough, 10**6, epsilon=epsilon, runs=16, seed=0)
        np.testing.assert_allclose(runs.q.mean(axis=0), exact.q, atol=0.04)
        assert (runs.policy == exact.policy).all()
        assert runs.in_box.all()
        assert runs.residual.max() < 0.2


def test_sarsa_is_learn_with_no_bias_and_finds_the_value_of_its_own_policy(rough, same):
    runs = td.sarsa(rough, 10**6, epsilon=0.3, runs=16, seed=0)
    same(runs[0], ptql.learn(ptql.Model(rough, ptql.Identity(), epsilon=0.3), 10**6, seed=0))
    others = np.maximum(rough.available.sum(axis=1, keepdims=True) - 1, 1)
    policy = np.where(np.eye(3)[runs.policy[0]], 0.7, 0.3 / others) * rough.available
    values = planning.evaluate(rough, policy / policy.sum(axis=1, keepdims=True)).values
    exact = rough.expected_reward + 0.8 * (rough.transition_matrix() @ values).reshape(3, 3)
    np.testing.assert_allclose(
        runs.q.mean(axis=0)[rough.available], exact[rough.available], atol=0.04
    )


@pytest.mark.parametrize(("level", "expected"), [(0, 1 / 3), (0.25, 1 / 6)])
def test_utility_q_learning_on_a_fair_coin(level, expected):
    coin = ptql.MDP.from_outcomes([0, 0], [0, 0], [0, 0], [0.5, 0.5], [0, 1], discount=0)
    kink = ptql.TverskyKahneman(0, 2, 1, 1)
    runs = td.utility_q_learning(coin, 200_000, kink, level=level, runs=32, seed=0)
    assert runs.q.mean() == pytest.approx(expected, abs=0.005)
    assert runs.residual.max() < 0.05


def test_a_policy_that_never_ends_is_refused():
    loop = ptql.MDP([[[1.0]]], [1], 1)
    for call in (td.td0, td.monte_carlo):
        with pytest.raises(ValueError, match="end"):
            call(loop, [0], 10)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda m: td.td0(m, [0, 1, 1], 10), ValueError, "state 1"),
        (lambda m: td.td0(m, [0, 0, 1]), TypeError, "number of steps"),
        (lambda m: td.td0(m, [0, 0, 1], 10, discount=0.5), TypeError, "discount does not apply"),
        (lambda m: td.td0(td.Transitions([0], [1], [0])), TypeError, "discount"),
        (lambda m: td.td0(td.Transitions([0], [1, 2], [0]), discount=0), ValueError, "reward"),
        (lambda m: td.td0(td.Transitions([0], [math.nan], [0]), discount=0), ValueError, "reward"),
        (
            lambda m: td.td0(td.Transitions([0], [0], [10**12]), discount=0),
            ValueError,
            "next_state",
        ),
        (lambda m: td.monte_carlo(m, [0, 0, 1], 0), ValueError, "episodes"),
        (lambda m: td.monte_carlo(m, [0, 0, 1], 1, method="first"), ValueError, "method"),
        (lambda m: td.q_learning(m, 10, alpha=0.1), TypeError, "alpha"),
        (lambda m: td.utility_q_learning(m, 10), TypeError, "utility"),
    ],
)
def test_mistakes_are_named(rough, call, error, message):
    with pytest.raises(error, match=message):
        call(rough)

"""Inputs that other libraries get wrong, and published values."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse

from ptql import MDP, mdps
from ptql.planning import ConvergenceWarning, bellman, evaluate, solve
from ptql.planning._evaluate import METHODS as EVALUATORS
from ptql.planning._solve import METHODS as SOLVERS


@pytest.fixture(params=[*SOLVERS, *(f"evaluate {method}" for method in EVALUATORS)])
def plan(request):
    """Each way to the values of a model in which action 0 is optimal."""
    method = request.param.removeprefix("evaluate ")
    if method == request.param:
        return lambda mdp, **options: solve(mdp, method=method, **options)
    return lambda mdp, **options: evaluate(mdp, [0] * mdp.states, method=method, **options)


def assert_values(result, expected):
    assert result.converged
    assert result.error_bound <= 1e-8
    rounding = 1e-12 * np.abs(expected).max()  # of the model's numbers
    np.testing.assert_allclose(result.values, expected, 0, result.error_bound + rounding)


def test_values_are_not_shifted(plan):
    mdp = MDP([[[0.9, 0.1]], [[0.1, 0.9]]], [0, 2], 0.99)
    assert_values(plan(mdp), [100 - 1 / 0.208, 100 + 1 / 0.208])
    assert plan(mdp).values.round(4).tolist() == [95.1923, 104.8077]


def test_forest(plan):
    assert_values(plan(mdps.forest(discount=0.96)), [74.6496, 78.1056, 82.1056])


def test_no_silent_iteration_limit(plan):
    assert_values(plan(MDP([[[1]]], [1], 0.999)), [1000])


def test_zero_rewards(plan):
    result = plan(mdps.random(60, 3, rewards=(0, 0), seed=0))
    assert (result.values.tolist(), result.error_bound) == ([0] * 60, 0)


def test_discount_zero(plan):
    assert_values(plan(MDP([[[0.5, 0.5]], [[1, 0]]], [3, -4], 0)), [3, -4])


def test_a_limit_of_two_gives_two_sweeps():
    mdp = mdps.forest()
    with pytest.warns(ConvergenceWarning, match="max_iterations=2") as caught:
        result = solve(mdp, method="value_iteration", max_iterations=2)
    assert caught[0].filename == __file__
    assert (result.iterations, result.converged) == (2, False)
    assert result.values.tolist() == bellman(mdp, bellman(mdp, [0, 0, 0])).tolist()


@pytest.mark.parametrize("method", SOLVERS)
@pytest.mark.parametrize("discount", [0.99, 1])
@pytest.mark.parametrize("limit", [1, 2, 3])
def test_every_method_keeps_to_the_limit(method, discount, limit):
    mdp = mdps.gridworld(12, 12, discount)
    with pytest.warns(ConvergenceWarning, match=f"max_iterations={limit}"):
        result = solve(mdp, method=method, max_iterations=limit)
    assert (result.iterations, result.converged) == (limit, False)
    assert np.abs(result.values - solve(mdp).values).max() <= result.error_bound


@pytest.mark.parametrize("method", ["auto", "iteration", "krylov"])
@pytest.mark.parametrize("limit", [1, 2, 3, 4, 9])
def test_evaluation_keeps_to_the_limit(method, limit):
    mdp = mdps.gridworld(100, 100, 0.99)  # too wide for elimination, which is one iteration
    policy = np.full((mdp.states, 4), 0.25)
    with pytest.warns(ConvergenceWarning, match=f"max_iterations={limit}"):
        result = evaluate(mdp, policy, method=method, max_iterations=limit)
    assert (result.iterations, result.converged) == (limit, False)
    assert np.abs(result.values - evaluate(mdp, policy).values).max() <= result.error_bound


@pytest.fixture(scope="module")
def large():
    return mdps.random(100_000, 2, 0.95, successors=3, seed=0)


@pytest.mark.parametrize(
    "container", ["csr_array", "csc_matrix", "coo_array", "bsr_array", "lil_array"]
)
def test_a_large_sparse_model_takes_linear_memory(large, container):
    matrix = large.transition_matrix()
    mdp = MDP(getattr(scipy.sparse, container)(matrix), large.expected_reward, 0.95)
    tracemalloc.start()
    result = solve(mdp)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100 * matrix.nnz
    q = large.expected_reward + 0.95 * (matrix @ result.values).reshape(-1, 2)
    assert np.abs(q.max(axis=1) - result.values).max() <= 0.05 * 1e-8


def test_policy_iteration_avoids_fill_in(large):
    assert_values(
        solve(large, method="policy_iteration", tol=1e-11), solve(large, tol=1e-13).values
    )


@pytest.mark.parametrize("method", ["auto", "krylov"])
def test_the_true_residual_is_checked_on_a_large_grid(method):
    mdp = mdps.gridworld(300, 300, 0.999)
    best = solve(mdp)
    pairs = np.arange(mdp.states) * 4 + best.policy
    result = evaluate(mdp, best, method=method)
    future = mdp.transition_matrix()[pairs] @ result.values
    residual = mdp.expected_reward.ravel()[pairs] + 0.999 * future - result.values
    assert np.abs(residual).max() <= 0.001 * 1e-8
    assert (
        np.abs(result.values - best.values).max() <= result.error_bound + best.error_bound <= 2e-8
    )


@pytest.mark.parametrize("rewards", [[1, 1, 1, 0], [0, 3, 1.2, 0]])
def test_repeated_successors_add_up(plan, rewards):
    mdp = MDP.from_outcomes([0, 0, 0, 1], [0] * 4, [0, 0, 1, 0], [0.4, 0.2, 0.4, 1], rewards, 0.99)
    first = np.dot([0.4, 0.2, 0.4], rewards[:3]) / (1 - 0.99 * 0.6 - 0.99**2 * 0.4)
    assert_values(plan(mdp), [first, 0.99 * first])


def test_a_row_as_long_as_the_states_need_not_list_them_all(plan):
    states = 64  # every outcome leads to state 0, each with its own reward
    state, reward = np.divmod(np.arange(states**2), states)
    mdp = MDP.from_outcomes(
        state, 0 * state, 0 * state, 1 / states + 0 * state, reward * state, 0.9
    )
    assert_values(plan(mdp), 31.5 * np.arange(states))


def test_discount_one(plan):
    mdp = MDP.from_outcomes([0, 1], [0, 0], [1, 1], [1, 1], [-1, -1], 1, terminated=[False, True])
    assert_values(plan(mdp), [-2, -1])


def test_an_absorbing_state_without_reward_is_an_end(plan):
    mdp = MDP([[[0, 1, 0]], [[0, 0, 1]], [[0, 0, 1]]], [-1, -1, 0], 1)
    assert_values(plan(mdp), [-2, -1, 0])


def test_discount_one_without_an_end_is_an_error(plan):
    with pytest.raises(ValueError, match=r"discount 1.*state 0 (no policy|it never) does"):
        plan(MDP([[[1]]], [1], 1))


def test_a_horizon_allows_discount_one():
    mdp = MDP([[[1]]], [1], 1)
    assert_values(solve(mdp, horizon=3), [3])
    assert_values(evaluate(mdp, [0], horizon=3), [3])


def test_an_unavailable_action_is_never_taken(plan):
    mdp = MDP([[[1], [1]]], [[-1, 5]], 0.9, available=[[True, False]])
    assert_values(plan(mdp), [-10])
    assert solve(mdp).q[0, 1] == -np.inf


def test_a_faulty_model_is_refused_by_name():
    with pytest.raises(ValueError, match="state 1 has no action"):
        MDP([[[1, 0]], [[0, 1]]], [0, 0], 0.9, available=[[True], [False]])
    with pytest.raises(ValueError, match=r"state 1, action 0.*got 0\.9"):
        MDP([[[1, 0]], [[0, 0.9]]], [0, 0], 0.9)


@pytest.mark.parametrize("third", [np.float32(1 / 3), 0.3333])
def test_rough_rows_are_renormalised(plan, third):
    assert_values(plan(MDP(np.full((3, 1, 3), third), [1, 1, 1], 0.999)), [1000] * 3)


@pytest.mark.parametrize("method", SOLVERS)
@pytest.mark.parametrize(
    ("name", "options", "value"),
    [
        ("FrozenLake", {}, 0.5420259320),
        ("FrozenLake", {"map_name": "8x8"}, 0.4146403618),
        ("CliffWalking", {}, -12.2478977001),
        ("CliffWalking", {"is_slippery": True}, -46.3526721817),
        ("Taxi", {}, 6.3274643149),
    ],
)
def test_gymnasium_values(name, options, value, method):
    gymnasium = pytest.importorskip("gymnasium")
    version = max(spec.version for spec in gymnasium.registry.values() if spec.name == name)
    mdp = MDP.from_gymnasium(gymnasium.make(f"{name}-v{version}", **options), 0.99)
    best = solve(mdp, method=method, tol=1e-11)
    assert best.initial_value == pytest.approx(value, abs=6e-11)
    assert evaluate(mdp, best, tol=1e-11).initial_value == pytest.approx(value, abs=7e-11)


@pytest.mark.parametrize(
    ("name", "discount", "horizon", "start", "mean"),
    [
        ("machine", 0.8, 100, 1, -0.9892),
        ("ruin", 0.95, 200, 8, 17.1067),
        ("riverswim", 0.98, 100, 1, 872.8984),
        ("inventory1", 0.9, 100, 1, 219.3960),
    ],
)
def test_public_models_with_a_horizon(shared_data, name, discount, horizon, start, mean):
    mdp = MDP.from_csv(shared_data / "dra-q-la" / f"{name}.csv", discount, initial=start)
    best = solve(mdp, horizon=horizon)
    assert best.initial_value == pytest.approx(mean, abs=5e-5)
    assert_values(evaluate(mdp, best), best.values)

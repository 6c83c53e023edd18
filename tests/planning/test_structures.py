"""Models large enough to take each route, against SciPy's direct solution."""

import numpy as np
import pytest
import scipy.sparse
from scipy.sparse.linalg import spsolve

import ptql
from ptql import MDP, mdps
from ptql.planning import bellman, evaluate, solve
from ptql.planning._evaluate import METHODS as EVALUATORS
from ptql.planning._solve import METHODS as SOLVERS


def clusters(discount):
    """Dense, slow to mix, and with a reward for each transition and some actions missing."""
    rng = np.random.default_rng(0)
    cluster = np.arange(150) // 50
    weights = rng.random((150, 3, 150)) * np.where(cluster[:, None] == cluster, 1, 1e-4)[:, None]
    rewards = rng.normal(size=weights.shape) + cluster
    available = (rng.random((150, 3)) < 0.8) | [False, True, False]
    return MDP(weights / weights.sum(2, keepdims=True), rewards, discount, available=available)


def random_ends(states, successors, discount):
    """Repeated successors, of which some end the episode."""
    rng = np.random.default_rng(0)
    state, action = np.divmod(np.repeat(np.arange(2 * states), successors), 2)
    target, reward = rng.integers(states, size=state.size), rng.normal(size=state.size)
    chance, ends = np.full(state.size, 1 / successors), rng.random(state.size) < 0.02
    return MDP.from_outcomes(state, action, target, chance, reward, discount, terminated=ends)


def savings(levels, discount):
    """Choose the next level of wealth: many actions, each with a sure outcome."""
    wealth = np.linspace(0.01, 2, levels)
    spent = wealth[:, None] ** 0.65 - wealth
    state, action = np.nonzero(spent > 0)
    return MDP.from_outcomes(
        state, action, action, 1 + 0 * state, np.log(spent[state, action]), discount
    )


def blurred_ring(states, discount):
    """Dense but periodic in effect, which defeats both sweeps and BiCGSTAB."""
    chances = np.roll(np.eye(states), 1, axis=1) + 1e-9
    return MDP(chances[:, None], np.random.default_rng(0).normal(size=states), discount)


def one_way(states, discount):
    """Shuffled states, with moves only forward or in place, and an absorbing last one."""
    rng = np.random.default_rng(0)
    place, action = np.divmod(np.repeat(np.arange(2 * states), 4), 2)
    target = np.minimum(place + rng.integers(4, size=place.size), states - 1)
    target[::4] = np.minimum(place[::4] + 1, states - 1)
    name, reward = rng.permutation(states), rng.normal(size=place.size) * (place < states - 1)
    return MDP.from_outcomes(name[place], action, name[target], 0.25 + 0 * place, reward, discount)


MODELS = {
    "dense": lambda: mdps.random(150, 4, 0.999, rewards=(-1, 1), seed=0),
    "large rewards": lambda: mdps.random(80, 4, 0.999, rewards=(0, 300), successors=20, seed=0),
    "many actions": lambda: mdps.random(70, 1500, 0.9, successors=2, seed=0),
    "sparse": lambda: mdps.random(1100, 8, 0.99, successors=3, seed=0),
    "deterministic": lambda: mdps.random(1200, 3, 0.99, successors=1, seed=0),
    "two successors": lambda: mdps.random(1500, 3, 0.999, successors=2, seed=0),
    "sure outcomes that end": lambda: random_ends(300, 1, 0.99),
    "savings": lambda: savings(140, 0.99),
    "blurred ring": lambda: blurred_ring(260, 0.99),
    "one way": lambda: one_way(500, 0.999),
    "tied": lambda: mdps.random(300, 20, 0.99, rewards=(1, 1), successors=4, seed=0),
    "clusters": lambda: clusters(0.99),
    "short rows that end": lambda: random_ends(1100, 3, 0.99),
    "long rows that end": lambda: random_ends(90, 90, 1),
    "forest": lambda: mdps.forest(1500, 0.99, fire=0.001),
    "river": lambda: mdps.riverswim(200, 0.99, source_reward=10, bank_reward=0.01),
    "grid": lambda: mdps.gridworld(70, 70, 0.995, goal=(20, 45)),
    "pits": lambda: mdps.gridworld(40, 40, 0.995, slip=0.6, pits=[(9, 9), (30, 5)], pit_reward=-2),
    "shortest path": lambda: mdps.gridworld(12, 12, 1, walls=[(5, c) for c in range(1, 12)]),
}


@pytest.fixture(scope="module", params=MODELS)
def mdp(request):
    return MODELS[request.param]()


def scipy_values(mdp, chances):
    pair = np.arange(chances.size)
    mixer = scipy.sparse.csr_array((chances.ravel(), (pair // mdp.actions, pair)))
    system = scipy.sparse.identity(mdp.states) - mdp.discount * mixer @ mdp.transition_matrix()
    return spsolve(system.tocsc(), mixer @ mdp.expected_reward.ravel())


def scipy_q(mdp, values):
    future = (mdp.transition_matrix() @ values).reshape(mdp.states, mdp.actions)
    return np.where(mdp.available, mdp.expected_reward + mdp.discount * future, -np.inf)


def assert_close(result, computed, reference):
    assert result.converged
    scipy_error = 1e-12 * np.abs(result.values).max()
    np.testing.assert_allclose(computed, reference, 0, result.error_bound + scipy_error)


@pytest.mark.parametrize("method", SOLVERS)
def test_solve(mdp, method):
    best = solve(mdp, method=method)
    values = scipy_values(mdp, np.eye(mdp.actions)[best.policy])
    assert_close(best, best.values, values)
    assert_close(best, best.q, scipy_q(mdp, values))
    assert best.q.max(axis=1) == pytest.approx(best.values, rel=0, abs=best.error_bound)


@pytest.mark.parametrize("method", EVALUATORS)
def test_evaluate(mdp, method):
    chances = np.random.default_rng(1).random(mdp.available.shape) * mdp.available
    chances /= chances.sum(axis=1, keepdims=True)
    result = evaluate(mdp, chances, method=method)
    assert_close(result, result.values, scipy_values(mdp, chances))
    policy = solve(mdp).policy
    result = evaluate(mdp, policy, method=method)
    assert_close(result, result.values, scipy_values(mdp, np.eye(mdp.actions)[policy]))


def test_bellman(mdp):
    values = np.random.default_rng(2).normal(size=mdp.states)
    q, chances = scipy_q(mdp, values), mdp.available / mdp.available.sum(axis=1, keepdims=True)
    mean = (np.where(mdp.available, q, 0) * chances).sum(axis=1)
    np.testing.assert_allclose(bellman(mdp, values), q.max(axis=1), 1e-13, 1e-13)
    np.testing.assert_allclose(bellman(mdp, values, chances), mean, 1e-13, 1e-13)


def test_every_cpu_path_gives_the_same_bits(mdp):
    results = set()
    for path in ptql.cpu.available():
        with ptql.cpu.use(path):
            results.add(solve(mdp).q.tobytes())
    assert len(results) == 1


@pytest.mark.parametrize("goal", [(0, 0), (79, 0), (30, 50)])
def test_sweeps_start_from_the_goal_wherever_it_lies(goal):
    mdp = mdps.gridworld(80, 80, 0.999, slip=0, goal=goal)
    assert solve(mdp, method="gauss_seidel").iterations == 3  # to solve, to confirm and to bound


@pytest.mark.parametrize("discount", [0.9999, 1])
def test_a_model_without_cycles_takes_one_ordered_sweep(discount):
    mdp = one_way(3000, discount)
    assert solve(mdp, method="gauss_seidel").iterations <= 6
    assert evaluate(mdp, np.full((mdp.states, 2), 0.5), method="krylov").iterations <= 6


def test_the_border_between_two_goals_moves_many_states_a_round():
    best = solve(mdps.riverswim(1000, 0.999))
    assert best.policy.sum() > 900  # states that swim, each of which could take a round to switch
    assert best.iterations < 100


def test_skipping_actions_loses_none_that_matters():
    mdp = mdps.random(2000, 10, 0.9, successors=5, seed=3)
    skipping, plain = solve(mdp), solve(mdp, method="value_iteration")
    assert skipping.policy.tolist() == plain.policy.tolist()
    assert skipping.iterations <= 8  # a lost action would take a round of refinement


@pytest.mark.parametrize("skew", [0, 20])
def test_an_early_stop_needs_no_refinement(skew, monkeypatch):
    rng = np.random.default_rng(0)
    weights = rng.random((150, 1, 150)) * (1 + skew * (np.arange(150) < 10))
    chances, rewards = weights / weights.sum(2, keepdims=True), rng.random(150)
    monkeypatch.delattr("ptql._kernels.planning.outcome_rows.advantages")
    for tol in np.geomspace(1e-3, 1e-8, 20):
        assert evaluate(MDP(chances, rewards, 0.99), [0] * 150, tol=tol).converged


def test_a_chain_that_mixes_well_is_swept_in_place():
    mdp = mdps.random(3000, 1, 0.99, successors=3, seed=0)
    policy = np.zeros(mdp.states, int)
    plain = evaluate(mdp, policy, method="iteration")
    assert evaluate(mdp, policy).iterations < 0.75 * plain.iterations


@pytest.mark.parametrize("method", ["auto", "direct"])
@pytest.mark.parametrize("name", ["deterministic", "sure outcomes that end", "blurred ring"])
def test_elimination_needs_no_second_try(name, method):
    mdp = MODELS[name]()
    result = evaluate(mdp, np.zeros(mdp.states, int), method=method)
    assert result.iterations <= (2 if method == "direct" else 100)


@pytest.mark.parametrize("side", [9, 30, 150])
def test_one_elimination_serves_the_refinement_too(side):
    mdp = mdps.gridworld(side, side, 0.9999, step_reward=-1)
    result = evaluate(mdp, np.full((mdp.states, 4), 0.25), method="direct", tol=1e-11)
    assert (result.converged, result.iterations) == (True, 4)


def test_a_slow_random_walk_is_solved_directly():
    mdp = mdps.gridworld(110, 110, 0.99999)
    chances = np.full((mdp.states, 4), 0.25)
    result = evaluate(mdp, chances)
    np.testing.assert_allclose(result.values, scipy_values(mdp, chances), 1e-10)
    assert result.converged
    assert result.iterations < 1000


def test_rounding_cannot_keep_a_periodic_chain_swinging():
    mdp = MDP([[[0, 1]], [[1, 0]]], [3e4, -1e4], 0.99)
    best = solve(mdp, method="value_iteration")
    assert_close(best, best.values, np.array([3e4 - 0.99e4, 0.99 * 3e4 - 1e4]) / (1 - 0.99**2))


@pytest.mark.parametrize("side", [20, 40, 50])
@pytest.mark.parametrize("discount", [0.95, 0.999])
def test_a_walk_to_the_goal_is_swept_and_not_factorised(side, discount, monkeypatch):
    mdp = mdps.gridworld(side, side, discount)
    exact = evaluate(mdp, solve(mdp), method="direct")
    monkeypatch.setattr("ptql.planning._chains._factorise", None)
    best = solve(mdp)
    for found in best, evaluate(mdp, best):
        assert np.abs(found.values - exact.values).max() <= 1e-8

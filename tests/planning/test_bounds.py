"""Error bounds against exact rational arithmetic, and the laws of the Bellman operator."""

import warnings
from fractions import Fraction
from itertools import product

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from ptql import MDP, mdps
from ptql.planning import ConvergenceWarning, bellman, evaluate, solve
from ptql.planning._evaluate import METHODS as EVALUATORS
from ptql.planning._solve import METHODS as SOLVERS

TOLERANCES = st.sampled_from([1.0, 1e-3, 1e-8, 1e-13, 1e-30])
LIMITS = st.sampled_from([None, None, None, 1, 2, 5])
SEEDS = st.integers(0, 2**32 - 1)


@st.composite
def models(draw, discounts=(0, 0.3, 0.9, 0.99)):
    """Small models with ties, repeated successors, endings and unavailable actions."""
    states, actions = draw(st.integers(1, 4)), draw(st.integers(1, 3))
    discount, rng = draw(st.sampled_from(discounts)), np.random.default_rng(draw(SEEDS))
    scale = draw(st.sampled_from([1, 1, 1e-200, 1e-9, 1e6, 1e100]))
    ending = draw(st.sampled_from([0.2, 0.5] if discount == 1 else [0, 0, 0.3]))
    kind = draw(st.sampled_from(["normal", "whole", "by pair", "costs", "on ending"]))
    rows = []
    for state, action in product(range(states), range(actions)):
        if action != state % actions and rng.random() < 0.2:
            continue
        count, shared = rng.integers(1, 4), rng.normal()
        chances = rng.dirichlet(np.ones(count))
        if discount == 1:  # rows that sum to exactly 1, so that loops neither gain nor lose mass
            chances = (1 + rng.multinomial(16 - count, chances)) / 16
        for chance in chances:
            ends = rng.random() < ending
            reward = {
                "normal": rng.normal(),
                "whole": rng.integers(-1, 2),
                "by pair": shared,
                "costs": -rng.random(),
                "on ending": ends * rng.normal(),
            }[kind]
            rows.append((state, action, rng.integers(states), chance, scale * reward, ends))
    *columns, terminated = zip(*rows, strict=True)
    return MDP.from_outcomes(*columns, discount, terminated=terminated)


def random_policy(mdp, seed):
    weights = np.random.default_rng(seed).random(mdp.available.shape) * mdp.available
    return weights / weights.sum(axis=1, keepdims=True)


def exact_row(mdp, state, action):
    """Return the discounted chances of each next state, and then the mean reward."""
    row, pair = np.full(mdp.states + 1, Fraction(0)), state * mdp.actions + action
    for j in range(mdp.offsets[pair], mdp.offsets[pair + 1]):
        chance = Fraction(mdp.probability[j])
        row[mdp.next_state[j]] += 0 if mdp.terminated[j] else chance * Fraction(mdp.discount)
        row[-1] += chance * Fraction(mdp.reward[j])
    return row


def exact_values(mdp, policy):
    """Solve a policy's equations in fractions; None if it never ends."""
    chances = np.eye(mdp.actions)[list(policy)] if np.ndim(policy) == 1 else policy
    rows = []
    for state in range(mdp.states):
        weights = [Fraction(weight) for weight in chances[state]]
        rows.append(sum(exact_row(mdp, state, a) * w / sum(weights) for a, w in enumerate(weights)))
        resting = all(
            exact_row(mdp, state, a)[-1] == 0
            and set(mdp.next_state[slice(*mdp.offsets[state * mdp.actions + a :][:2])]) <= {state}
            for a in range(mdp.actions)
        )
        rows[state][state] = -1 if resting else rows[state][state] - 1
    for pivot in range(mdp.states):
        if rows[pivot][pivot] == 0:
            return None
        rows[pivot] /= -rows[pivot][pivot]
        for other in set(range(mdp.states)) - {pivot}:
            rows[other] += rows[other][pivot] * rows[pivot]
    return np.array([row[-1] for row in rows])


def exact_optimum(mdp):
    policies = product(*(np.flatnonzero(row) for row in mdp.available))
    values = [v for policy in policies if (v := exact_values(mdp, policy)) is not None]
    return np.max(values, axis=0) if values else None


def run(function, *arguments, **options):
    """Call a planner, and check that it warns exactly when it has not converged."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = function(*arguments, **options)
    assert [w.category for w in caught] == ([] if result.converged else [ConvergenceWarning])
    assert result.converged == (result.error_bound <= options["tol"])
    return result


def assert_within_bound(result, exact):
    assert max(abs(Fraction(v) - e) for v, e in zip(result.values, exact, strict=True)) <= (
        result.error_bound
    )


@settings(max_examples=200)
@given(models(), st.sampled_from(list(SOLVERS)), TOLERANCES, LIMITS)
def test_the_bound_of_solve_holds(mdp, method, tol, limit):
    result = run(solve, mdp, method=method, tol=tol, max_iterations=limit)
    exact = exact_optimum(mdp)
    assert_within_bound(result, exact)
    assert_within_bound(result, exact_values(mdp, result.policy))
    assert result.q.max(axis=1).tolist() == result.values.tolist()
    assert np.isfinite(result.q).tolist() == mdp.available.tolist()
    if limit is None:  # whatever float64 can hold is reached
        size = max(float(abs(exact).max()), 1e-10 * np.abs(mdp.reward).max())
        assert result.error_bound <= max(tol, 3e-16 * size)


@settings(max_examples=200)
@given(
    models((0, 0.9, 0.99, 1)),
    SEEDS,
    st.sampled_from(list(EVALUATORS)),
    TOLERANCES,
    LIMITS,
)
def test_the_bound_of_evaluate_holds(mdp, seed, method, tol, limit):
    policy = random_policy(mdp, seed)
    policy = policy if seed % 2 else policy.argmax(axis=1)
    exact = exact_values(mdp, policy)
    if exact is None:
        with pytest.raises(ValueError, match="never does"):
            evaluate(mdp, policy, method=method)
        return
    result = run(evaluate, mdp, policy, method=method, tol=tol, max_iterations=limit)
    assert_within_bound(result, exact)
    assert limit or result.error_bound <= max(tol, 1e-11 * np.abs(mdp.reward).max())


@given(models((0.999999, 1 - 1e-10)), TOLERANCES)
def test_the_bound_holds_near_discount_one(mdp, tol):
    assert_within_bound(run(solve, mdp, tol=tol), exact_optimum(mdp))


@settings(max_examples=200)
@given(models((1,)), st.sampled_from(list(SOLVERS)))
def test_the_bound_holds_at_discount_one(mdp, method):
    exact, scale = exact_optimum(mdp), np.abs(mdp.reward).max() or 1
    if exact is None:
        with pytest.raises(ValueError, match="no policy does"):
            solve(mdp, method=method)
        return
    pairs = zip(*np.nonzero(mdp.available), strict=True)
    gain = max(exact_row(mdp, s, a) @ [*exact, 1] - exact[s] for s, a in pairs)
    if gain > 0:  # beating every policy that ends takes a loop that earns
        with pytest.raises(ValueError, match="unbounded"):
            solve(mdp, method=method)
        return
    result = run(solve, mdp, method=method, tol=1e-10 * scale)
    assert_within_bound(result, exact)
    assert_within_bound(result, exact_values(mdp, result.policy))
    assert result.converged


@settings(max_examples=100)
@given(models((0.5, 1)), st.integers(1, 6), TOLERANCES, SEEDS)
def test_the_bound_holds_for_a_horizon(mdp, horizon, tol, seed):
    policy = random_policy(mdp, seed)
    weights = [np.array([*map(Fraction, row)]) / sum(map(Fraction, row)) for row in policy]
    exact = followed = [0] * mdp.states
    for _ in range(horizon):
        followed = [
            weights[s] @ [exact_row(mdp, s, a) @ [*followed, 1] for a in range(mdp.actions)]
            for s in range(mdp.states)
        ]
        exact = [
            max(exact_row(mdp, s, a) @ [*exact, 1] for a in np.flatnonzero(mdp.available[s]))
            for s in range(mdp.states)
        ]
    best = run(solve, mdp, horizon=horizon, tol=tol)
    assert best.policy.shape == (horizon, mdp.states)
    assert_within_bound(best, exact)
    assert_within_bound(run(evaluate, mdp, policy, horizon=horizon, tol=tol), followed)
    again = run(evaluate, mdp, best, tol=tol)
    assert np.abs(again.values - best.values).max() <= again.error_bound + best.error_bound


def test_large_values_are_refined_past_the_rounding_of_a_sweep():
    mdp = mdps.random(4, 3, 0.9999, rewards=(0, 1000), seed=1)
    result = solve(mdp)  # one rounding of a value near 1e7, over 1 - discount, is 1e-5
    assert result.converged
    assert_within_bound(result, exact_optimum(mdp))


@pytest.mark.parametrize("by_outcome", [False, True])
def test_long_rows_are_refined_to_the_last_bit(cpu_path, by_outcome):
    # Every state has the same rows, so the values differ from the mean rewards by one constant.
    rng, states = np.random.default_rng(0), 37
    chances = np.broadcast_to(rng.dirichlet(np.ones(states)), (states, 5, states))
    rewards = rng.random((states, 1, states) if by_outcome else (states, 1)).repeat(5, axis=1)
    mdp = MDP(chances, rewards, 0.9999)
    rows = np.array([exact_row(mdp, state, 0) for state in range(states)])
    exact = rows[:, -1] + rows[0, :-1] @ rows[:, -1] / (1 - rows[0, :-1].sum())
    for result in solve(mdp, tol=1e-12), evaluate(mdp, np.full((states, 5), 0.2), tol=1e-12):
        assert_within_bound(result, exact)


def test_a_tolerance_below_float64_is_reported():
    mdp = mdps.forest()
    with pytest.warns(ConvergenceWarning, match="float64 cannot"):
        result = solve(mdp, tol=1e-18)
    assert not result.converged
    assert result.error_bound < 2e-14


@given(models((0, 0.5, 0.99)), SEEDS, st.floats(-2, 2))
def test_the_operator_is_affine_isotonic_and_contracting(mdp, seed, weight):
    assume(np.abs(mdp.reward).max() < 10)
    u, v = np.random.default_rng(seed).normal(size=(2, mdp.states))
    policy = random_policy(mdp, seed)
    mixed = weight * bellman(mdp, u, policy) + (1 - weight) * bellman(mdp, v, policy)
    blend = weight * u + (1 - weight) * v
    np.testing.assert_allclose(bellman(mdp, blend, policy), mixed, atol=1e-13)
    for choice in (policy, None):
        at_u, at_v = bellman(mdp, u, choice), bellman(mdp, v, choice)
        assert (at_u <= bellman(mdp, np.maximum(u, v), choice)).all()
        assert np.abs(at_u - at_v).max() <= mdp.discount * np.abs(u - v).max() + 1e-14
    assert (bellman(mdp, u, policy) <= bellman(mdp, u) + 1e-14).all()


@pytest.mark.parametrize("chance", [0.1, 0.2, 0.3, 0.7])
@pytest.mark.parametrize("share", [1, 1.0003])
def test_the_bound_holds_where_chances_sum_to_one_only_up_to_rounding(chance, share):
    columns = [0, 0], [0, 0], [0, 1], [1 - chance, chance], [-1e9, -1e9]
    by_row = MDP.from_outcomes(*columns, 1, terminated=[0, 1])
    by_policy = MDP.from_outcomes([0, 0], [0, 1], [0, 1], [1, 1], [-1e9, 3e9], 1, terminated=[0, 1])
    mixed = share * np.array([[1 - chance, chance], [1, 0]])
    for mdp, policy in (by_row, [0, 0]), (by_policy, mixed):
        assert_within_bound(run(evaluate, mdp, policy, tol=1e-8), exact_values(mdp, policy))

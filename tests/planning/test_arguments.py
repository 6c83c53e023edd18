"""Bad input, unusual arrays, threads and interrupts."""

import contextlib
import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from ptql import MDP, TooLargeError, mdps
from ptql.planning import ConvergenceWarning, bellman, evaluate, regret, solve
from ptql.planning._solve import METHODS

FOREST = mdps.forest()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: solve(FOREST, tol=0), r"tol must be in \(0, inf\), got 0"),
        (lambda: solve(FOREST, tol=np.nan), "tol must be"),
        (lambda: solve(FOREST, method="vi"), "method must be one of 'auto', 'value_iteration'"),
        (lambda: evaluate(FOREST, [0] * 3, method="lu"), "'direct'.*got 'lu'"),
        (lambda: solve(FOREST, horizon=0), "horizon must be from 1 to 100,000,000"),
        (lambda: evaluate(FOREST, [0] * 3, horizon=10**15), "horizon must be from 1 to"),
        (lambda: solve(FOREST, horizon=2, max_iterations=1), "backward induction"),
        (lambda: solve(FOREST, max_iterations=0), "max_iterations must be at least 1"),
        (lambda: evaluate(FOREST, [[0] * 3] * 4, horizon=5), r"\(horizon, states\) = \(5, 3\)"),
        (lambda: bellman(FOREST, [0, 0]), r"values must have shape \(states,\)"),
        (lambda: bellman(FOREST, [0, np.inf, 0]), r"values must be finite, got inf at \[1\]"),
        (lambda: solve(MDP([[[1], [1]]], [[0, -1e308]], 0.9)), "forbid an action with"),
    ],
)
def test_errors_name_the_argument(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("function", [bellman, evaluate, regret])
def test_a_model_of_another_type_is_refused(function):
    with pytest.raises(TypeError, match="mdp must be of type MDP, got str"):
        function("forest", [0, 0, 0])


def test_what_cannot_fit_is_refused_at_once(monkeypatch):
    mdp = mdps.random(30_000, 1, successors=5, seed=0)
    monkeypatch.setattr("ptql._util.checks.memory_limit", lambda: 2**30)
    with pytest.raises(TooLargeError, match="a policy for 1,000,000 steps"):
        solve(mdp, horizon=10**6)
    with pytest.raises(TooLargeError, match="use method='auto'"):
        evaluate(mdp, [0] * mdp.states, method="direct")


def test_a_huge_penalty_costs_no_accuracy():
    best = solve(MDP([[[1], [1]]], [[1, -1e100]], 0.9))
    assert abs(best.values[0] - 10) <= 1e-8
    assert best.converged


@pytest.mark.parametrize(
    "form",
    [
        np.ndarray.tolist,
        np.float32,
        np.asfortranarray,
        lambda array: np.repeat(array, 2, axis=0)[::2],
        lambda array: np.broadcast_to(array, array.shape),
    ],
)
def test_any_kind_of_array_works_and_is_left_alone(form):
    values, chances = np.array([1, 2, 4]), np.array([[0.5, 0.5], [1, 0], [0.25, 0.75]])
    given = form(values), form(chances)
    assert bellman(FOREST, *given).tolist() == bellman(FOREST, 1.0 * values, chances).tolist()
    assert evaluate(FOREST, given[1]).values.tolist() == evaluate(FOREST, chances).values.tolist()
    assert np.array_equal(given[0], [1, 2, 4])
    assert np.array_equal(given[1], [[0.5, 0.5], [1, 0], [0.25, 0.75]])


@given(
    arrays.arrays(
        st.sampled_from([np.float64, np.float16, np.int8, np.uint64, np.bool_, np.complex64]),
        st.sampled_from([(), (0,), (3,), (4,), (0, 3), (2, 3), (3, 2), (3, 3), (3, 2, 1)]),
    )
)
def test_hostile_arrays_give_a_result_or_an_error(array):
    for call in (evaluate, regret, lambda *given: evaluate(*given, horizon=2)):
        with contextlib.suppress(ValueError, TypeError):
            assert np.isfinite(call(FOREST, array).values).all()
    with contextlib.suppress(ValueError, TypeError):
        assert bellman(FOREST, array).shape == (3,)


@given(
    st.sampled_from([1, 3, 70, 200]),
    st.sampled_from([1e-300, 0.5, 1 - 1e-9, 1 - 1e-13, 1 - 2**-53]),
    st.sampled_from([5e-324, 1e-160, 1, 1e200]),
    st.sampled_from([5e-324, 1e-8, 1e308]),
    st.integers(1, 3),
)
def test_extreme_numbers_end_with_finite_values(states, discount, scale, tol, successors):
    successors = min(successors, states)
    mdp = mdps.random(states, 2, discount, rewards=(-scale, scale), successors=successors, seed=0)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        best = solve(mdp, tol=tol)
        followed = evaluate(mdp, best, tol=tol)
    assert np.isfinite(best.q).all()
    assert np.abs(best.values - followed.values).max() <= best.error_bound + followed.error_bound


def test_results_are_frozen_and_pickle():
    for result in solve(FOREST), evaluate(FOREST, [0] * 3), regret(FOREST, [1] * 3):
        copy = pickle.loads(pickle.dumps(result))
        assert (repr(copy), copy.values.tolist()) == (repr(result), result.values.tolist())
        assert len(repr(result)) < 100
        with pytest.raises(AttributeError):
            result.error_bound = 0


def test_planning_leaves_no_trace_in_a_saved_model():
    mdp = mdps.gridworld(12, 12)
    before = pickle.dumps(mdp, 5)
    best = solve(mdp)
    assert pickle.dumps(mdp, 5) == before
    assert solve(mdp).q.tolist() == best.q.tolist()
    assert solve(mdp.replace(discount=0)).q.tolist() == mdp.expected_reward.tolist()


def test_threads_may_share_a_model():
    mdp = mdps.gridworld(40, 40)
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda method: solve(mdp, method=method).q, METHODS))
    assert np.array_equal(together, [solve(mdp, method=method).q for method in METHODS])


def test_a_long_search_can_be_interrupted(interrupt_after):
    mdp = mdps.gridworld(100, 100, 1 - 1e-9)
    interrupt_after(0.05)
    with pytest.raises(KeyboardInterrupt):
        evaluate(mdp, np.full((mdp.states, 4), 0.25), method="iteration")

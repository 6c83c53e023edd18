"""Mean times, against exact values and against plain runs."""

import math

import numpy as np
import pytest

import ptql
from ptql import meanfield
from ptql.escape import Above, Below, _guides, _reach, _walkers, first_passage, mean_time
from ptql.escape._scores import Score
from tests.escape.cases import A_LOW, COIN, LEAN, TIMES, TOP, TRAP, A, V, random_curved_model
from tests.escape.test_passage import LEARNERS, RANDOM


def brute_force(model, start, until, step_size, runs=300, **options):
    steps = first_passage(
        model, start, until, runs=runs, step_size=step_size, max_steps=10**8, seed=9, **options
    ).steps
    return steps.mean(), steps.std() / math.sqrt(runs)


def assert_agrees(found, mean, error=0.0):
    assert found.rel_error <= 0.1
    assert abs(found.steps - mean) < 3 * math.hypot(found.rel_error * found.steps, error)


@pytest.mark.parametrize(("model", "start", "until", "step_size", "exact"), TIMES)
def test_exact_times(model, start, until, step_size, exact):
    found = mean_time(model, start, until, step_size=step_size, seed=1)
    assert_agrees(found, exact)
    assert found.interval[0] < found.steps < found.interval[1] < 1.7 * found.interval[0]
    assert found.method == "splitting" or exact < 1e5
    assert found.reliable
    assert not found.reason


@pytest.mark.parametrize("case", [TIMES[0], TIMES[1], TIMES[4]], ids=["plain", "A", "B"])
def test_there_is_no_bias_at_one_percent(case):
    *arguments, step_size, exact = case
    found = mean_time(*arguments, step_size=step_size, rel_error=0.01, seed=0)
    assert found.rel_error <= 0.01
    assert found.steps == pytest.approx(exact, rel=0.03)


@pytest.mark.parametrize("step_size", [0.01, 0.3, 1])
def test_a_level_that_q_never_falls_to_takes_for_ever(step_size):
    found = mean_time(A, meanfield.maximal(A), Below(8.207), step_size=step_size)
    assert (found.steps, found.interval, found.method) == (math.inf, (math.inf,) * 2, "bounds")
    assert "never" in repr(found)


def test_a_level_just_within_reach_does_not():
    assert mean_time(A, meanfield.maximal(A), Below(8.21), step_size=0.9, seed=0).steps < 1000


def test_a_rare_fall_from_which_there_is_no_return_makes_the_mean_infinite():
    runs = first_passage(A, 4, Below(2), runs=500, step_size=0.03, max_steps=10**5, seed=0)
    assert not runs.censored
    assert mean_time(A, 4, Below(2), step_size=0.03, seed=0).steps == math.inf


def test_a_rare_fall_into_a_trap_is_counted():
    settings = {"step_size": 0.05, "seed": 0}
    found = mean_time(V, 0, Above(1, LEAN), **settings)
    assert_agrees(found, *brute_force(V, 0, Above(1, LEAN), 0.05, runs=4000))


def test_the_trivial_cases():
    assert mean_time(A, 9, Above(8), step_size=0.1).steps == 0
    assert mean_time(V, TOP, TOP, step_size=0.1).steps == 0
    lone = ptql.Model(ptql.MDP([[[1]]], [1], 0.5))
    assert mean_time(lone, 0, Above(1), step_size=0.1).interval == (14, 14)
    assert mean_time(lone, 2, step_size=0.1).steps == math.inf
    assert mean_time(lone, 0, Above(2.001), step_size=0.1).steps == math.inf


def test_a_level_that_is_approached_but_never_met_is_not_given_a_number():
    found = mean_time(ptql.Model(ptql.MDP([[[1]]], [1], 0.5)), 0, Above(2), step_size=0.1, seed=0)
    assert not found.reliable
    assert found.interval[1] == math.inf
    assert repr(found).startswith("MeanTime(cannot tell, but over")


def test_a_run_that_may_be_absorbed_first_takes_for_ever():
    mdp = ptql.MDP([[[0.9, 0.1]], [[0, 1]]], [1, 0], 0.9, initial=0)
    found = mean_time(ptql.Model(mdp), 0, Above(1, [1, 0]), step_size=0.1, seed=0)
    assert found.steps == math.inf


def test_with_no_target_it_is_the_other_stable_equilibrium():
    settings = {"step_size": 0.1, "seed": 0}
    assert mean_time(V, TOP, **settings).steps == mean_time(V, TOP, TRAP, **settings).steps


def test_restarts():
    found = mean_time(V, TOP, TRAP, step_size=0.1, restart=5, seed=0)
    assert found.method == "splitting"
    assert_agrees(found, *brute_force(V, TOP, TRAP, 0.1, runs=100, restart=5))


@pytest.mark.parametrize(
    ("epsilon", "step_size", "method"),
    [(0.01, 0.5, "splitting"), (0.002, 0.52, "plain"), (0, 0.52, "plain")],
)
def test_a_fall_that_seldom_updated_entries_decide(epsilon, step_size, method):
    model = random_curved_model(24).replace(epsilon=epsilon)
    high = meanfield.equilibria(model).stable[1]
    found = mean_time(model, high, step_size=step_size, seed=1)
    assert found.method == method
    assert_agrees(found, *brute_force(model, high, None, step_size))


def test_a_learned_score_rises_along_every_way_out():
    theory = Score(np.zeros((2, 2)), np.array([1.0, -1.0]))
    fitted = np.array([0.3, -0.2, 0.1, -0.4, -0.5, 0.2])  # by entry, and then by state
    guide = _guides._tempered(fitted, theory, np.ones((2, 2), bool))
    assert guide.own.tolist() == [[0.3, 0], [0, -0.4]]
    assert guide.best[0] == -guide.best[1] > 0


TWO_COINS = ptql.MDP.from_outcomes(
    [0] * 4, [0, 0, 1, 1], [0] * 4, [0.8, 0.2, 0.5, 0.5], [1, 6, 1, 2.5], 0.8
)


@pytest.mark.parametrize(
    ("mdp", "learner", "start", "until", "step_size"),
    [
        (COIN, ptql.Learner(rule="q_learning"), 10, Above(14.5), 0.1),
        (
            COIN,
            ptql.Learner(ptql.TverskyKahneman(), rule="utility_q_learning"),
            7,
            Above(10.3),
            0.1,
        ),
        (
            TWO_COINS,
            ptql.Learner(A.valuation, choice=ptql.Softmax(1, stickiness=1)),
            2,
            Above(8),
            0.15,
        ),
        (TWO_COINS, ptql.Learner(A.valuation, choice=ptql.Softmax(1)), 2, None, 0.15),
    ],
)
def test_every_kind_of_learner(mdp, learner, start, until, step_size):
    model = ptql.Model(mdp, learner)
    found = mean_time(model, start, until, step_size=step_size, seed=0)
    assert found.method == "splitting"
    assert found.steps < 2e6
    assert_agrees(found, *brute_force(model, start, until, step_size, runs=100))


@pytest.mark.parametrize("rule", ["q_learning", "utility_q_learning"])
def test_bounds_serve_the_classical_rules_too(rule):
    model = ptql.Model(COIN, ptql.Learner(rule=rule))
    assert mean_time(model, 10, Above(31.5), step_size=0.5).steps == math.inf
    assert mean_time(model, 10, Above(29), step_size=0.9, seed=0).steps < math.inf


def test_the_bounds_hold_every_run():
    for mdp in (RANDOM, V.mdp):
        for learner in LEARNERS:
            model, table = ptql.Model(mdp, learner), np.where(mdp.available, 3.0, -np.inf)
            runs = ptql.learn_many(model, 400, 20, q0=3, step_size=1, restart=3, record=1, seed=0)
            low, high = _reach.bounds(_walkers.job_for(model, 1, 3, 0), table)
            assert ((low <= runs.history.q) & (runs.history.q <= high)).all()


def test_a_falling_step_is_refused():
    with pytest.raises(ValueError, match=r"constant step_size.*escape\.chance"):
        mean_time(A, A_LOW, Above(8), step_size=ptql.schedules.Polynomial())

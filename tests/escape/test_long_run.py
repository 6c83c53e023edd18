"""Several wells: stays on the way to a target, and the shares of an endless life."""

import math

import numpy as np
import pytest

import ptql
from ptql import meanfield
from ptql.escape import Above, _long_run, long_run, mean_time
from tests.escape.cases import TOP, TRAP, A, V
from tests.escape.test_mean_time import assert_agrees, brute_force

# Two states that seldom meet, each of which can be high or low, under noisy rewards.
FOUR = ptql.Model(
    ptql.MDP.from_outcomes(
        [0] * 4 + [1] * 4, [0] * 8, [0, 0, 1, 1, 1, 1, 0, 0],
        [0.48, 0.48, 0.02, 0.02] * 2, [-2, 6, -2, 6, -2, 6.2, -2, 6.2], 0.8,
    ),
    ptql.Logistic(10, 2, 6),
)  # fmt: skip


def test_the_shares_of_two_wells_follow_from_their_times():
    life = long_run(V, step_size=0.08, seed=0)
    assert life.stays[1] == pytest.approx(7.07e5, rel=0.25)
    assert life.stays[0] == pytest.approx(brute_force(V, TRAP, TOP, 0.08)[0], rel=0.3)
    np.testing.assert_allclose(life.shares, life.stays / life.stays.sum())
    np.testing.assert_allclose(life.regrets, [3.71, 0], atol=0.005)
    assert life.regret == pytest.approx(life.shares[0] * life.regrets[0])
    assert life.regret_interval[0] < life.regret < life.regret_interval[1] < 2 * life.regret


def test_the_shares_of_four_wells_are_those_of_long_runs():
    life = long_run(FOUR, step_size=0.2, rel_error=0.05, seed=0)
    wells = np.array([each.q for each in life.equilibria])
    runs = ptql.learn_many(FOUR, 50_000, 1000, q0=6, step_size=0.2, restart=None, seed=0)
    nearest = np.square(runs.q[:, None] - wells).sum(axis=(2, 3)).argmin(axis=1)
    assert len(wells) == 4
    np.testing.assert_allclose(life.shares, np.bincount(nearest) / 1000, atol=0.05)


@pytest.mark.parametrize("step_size", [0.2, 0.08])
def test_stays_in_wells_on_the_way_are_counted(step_size):
    low, *_, high = meanfield.equilibria(FOUR).stable
    found = mean_time(FOUR, low, high, step_size=step_size, seed=1)
    assert found.method == "splitting" or step_size > 0.15
    assert_agrees(found, *brute_force(FOUR, low, high, step_size, runs=100))


def test_a_well_that_is_never_left_takes_all():
    life = long_run(A, step_size=0.1, seed=0)
    np.testing.assert_array_equal(life.shares, [0, 1])
    assert life.stays[1] == math.inf


def test_with_two_such_wells_the_start_decides():
    life = long_run(ptql.Model(ptql.MDP([[[1]]], [2], 0.8), ptql.Logistic(10, 2, 6)), step_size=0.1)
    assert not life.reliable
    assert "the start decides" in repr(life)


def test_one_well_and_no_theory():
    assert long_run(V.replace(loss_aversion=1), step_size=0.1).shares.tolist() == [1]
    with pytest.raises(ValueError, match="cannot treat"):
        long_run(ptql.Model(V.mdp, ptql.Learner(rule="q_learning")), step_size=0.1)


def test_tiny_shares_keep_their_digits():
    rates = np.array([[0, 1e-30, 0], [1, 0, 1e-20], [0, 1e-5, 0]])
    np.testing.assert_allclose(_long_run._stationary(rates), [1, 1e-30, 1e-45], rtol=1e-12)


def test_a_jackpot_that_no_trial_meets_is_not_overlooked():
    mdp = ptql.MDP.from_outcomes(
        [0] * 3, [0] * 3, [0] * 3, [0.8, 0.2 - 1e-9, 1e-9], [1, 6, 500], 0.8
    )
    found = mean_time(A.replace(mdp=mdp), 2.17, Above(8), step_size=0.046, seed=0)
    assert "too rare" in found.reason
    assert found.interval[0] < 1e9 < found.interval[1]


def test_a_fall_with_several_actions_needs_a_learned_score():
    mdp = ptql.mdps.random(10, 4, 0.8, rewards=(0, 4), seed=0)
    model = ptql.Model(mdp, ptql.Logistic(10, 1, 7.8))
    found = mean_time(model, meanfield.maximal(model), step_size=0.35, seed=0, time_limit=None)
    assert_agrees(found, 3.3e7, 3e6)  # from plain runs

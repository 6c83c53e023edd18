"""Chances after a given number of steps, and fluctuations about an equilibrium."""

import math

import numpy as np
import pytest

import ptql
from ptql import meanfield
from ptql.escape import Above, Below, chance, fluctuations
from ptql.schedules import Polynomial
from tests.escape.cases import A_LOW, CHANCES, COIN, CURVE, LEAN, TOP, TRAP, A, B, V


@pytest.mark.parametrize(("offset", "exact"), CHANCES)
def test_exact_chances(offset, exact):
    found = chance(A, A_LOW, Above(6), steps=1000, step_size=Polynomial(0.6, offset), seed=1)
    assert found.rel_error <= 0.1
    assert found.probability == pytest.approx(exact, rel=3 * found.rel_error)
    assert found.interval[0] < found.probability < found.interval[1] < 1.7 * found.interval[0]


def test_a_run_of_luck_has_the_product_of_its_chances():
    model = ptql.Model(COIN.replace(discount=0), ptql.Learner(rule="q_learning"))
    found = chance(
        model, 1, Above(6 - 5.5 / 2**12), steps=12, step_size=0.5, rel_error=0.05, seed=0
    )
    assert found.probability == pytest.approx(0.2**12, rel=0.15)


def test_an_episodic_model_with_restarts_agrees_with_plain_runs():
    settings = {"step_size": Polynomial(), "restart": 16, "seed": 0}
    found = chance(V, 3, TRAP, steps=300, **settings)
    lean = ptql.learn_many(V, 300, 60_000, q0=3, **settings).q[:, V.mdp.state_labels.index("lean")]
    fallen = chance(V, 3, Below(-3, LEAN), steps=300, **settings)
    plain = (lean.max(axis=1) <= -3).sum()
    assert (found.method, fallen.method) == ("splitting", "splitting")
    assert fallen.probability * 60_000 == pytest.approx(plain, rel=3 * math.hypot(0.1, plain**-0.5))
    assert found.probability < fallen.probability


def test_chances_that_are_sure():
    never = chance(A, 9.9, Below(8), steps=100, step_size=0.5)
    assert (never.probability, never.interval, never.updates) == (0, (0, 0), 0)
    assert chance(A, 9, Above(8), steps=0, step_size=0.5).probability == 1
    always = chance(A, 9.9, Above(8), steps=100, step_size=0.5)
    assert always.probability == 1
    assert 0.99 < always.interval[0] < 1


def test_a_target_that_is_too_far_for_the_steps_is_not_given_a_number():
    found = chance(A, A_LOW, Above(9), steps=3, step_size=0.1, seed=0)
    assert not found.reliable
    assert found.interval[0] == 0
    assert repr(found).startswith("Chance(cannot tell, but under 0.007")


def test_exact_fluctuations():
    one, two = (fluctuations(m, meanfield.minimal(m), step_size=0.01) for m in (A, B))
    assert one.std.item() ** 2 == pytest.approx(0.023992, abs=1e-6)
    np.testing.assert_allclose(
        100 * two.covariance, [[0.5346, 0.1285], [0.1285, 2.4327]], atol=1e-4
    )
    assert one.reliable
    assert two.reliable


SPACED = ptql.MDP(
    [[[0.7, 0.3], [0.2, 0.8]], [[0.4, 0.6], [0.9, 0.1]]],
    [[[1, 2], [0, 0.3]], [[0, 1], [1.5, 2.5]]],
    0.6,
)


@pytest.mark.parametrize(
    ("model", "restart"),
    [
        (ptql.Model(SPACED, CURVE, epsilon=0.3), 2),
        (ptql.Model(SPACED, ptql.Identity(), epsilon=0.2, noise=ptql.NormalNoise(1)), None),
        (ptql.Model(SPACED, ptql.Logistic(4, 1, 1), distort="total", noise=3), None),
        (ptql.Model(SPACED, ptql.Learner(choice=ptql.Softmax(1, lapse=0.1))), None),
        (V.replace(epsilon=0.3), 3),
    ],
)
def test_fluctuations_are_those_of_runs(model, restart):
    rest = meanfield.equilibria(model).stable[-1]
    found = fluctuations(model, rest, step_size=0.01, restart=restart)
    runs = ptql.learn_many(model, 4000, 1500, q0=rest, step_size=0.01, restart=restart, seed=0)
    usable = model.mdp.available
    assert found.reliable
    np.testing.assert_allclose(
        found.std[usable], runs.q[:, usable].std(axis=0), rtol=0.07, atol=1e-12
    )


def test_fluctuations_say_when_they_are_unreliable():
    close = ptql.Model(SPACED.replace(rewards=[[[1, 2], [1.1, 1.1]], [[0, 1], [1.5, 2.5]]]))
    tied = fluctuations(close, meanfield.maximal(close), step_size=0.2)
    assert "in state 0, actions" in repr(tied)
    assert not tied.reliable
    assert "bends" in fluctuations(A, meanfield.minimal(A), step_size=0.6).reason


def test_fluctuations_need_a_stable_equilibrium_of_the_model():
    with pytest.raises(ValueError, match="give a stable one"):
        fluctuations(A, meanfield.equilibria(A)[1], step_size=0.1)
    with pytest.raises(ValueError, match="another model"):
        fluctuations(V.replace(loss_aversion=3), TRAP, step_size=0.1)
    with pytest.raises(ValueError, match="cannot treat"):
        fluctuations(V.replace(choice=ptql.Softmax(1, stickiness=1)), TOP, step_size=0.1)

"""Models on which a box, rounding or a kink could decide the answer."""

import itertools
import math
import time

import numpy as np
import pytest

import ptql
from ptql import MDP, Logistic, Model, TverskyKahneman, meanfield

LINEAR_LOSSES = TverskyKahneman(0, 2.25, 1, 1)


def one(reward, discount, valuation):
    return Model(MDP([[[1]]], [reward], discount), valuation)


def lake(valuation, discount=0.99):
    env = pytest.importorskip("gymnasium").make("FrozenLake-v1")
    return Model(MDP.from_gymnasium(env, discount), valuation)


def test_a_box_one_ulp_wide():
    (point,) = found = meanfield.equilibria(one(0, 0.9, Logistic(15, 0.5, 1)))
    assert found.complete
    assert point.q.item() == pytest.approx(13.473645, abs=5e-7)


def test_a_box_narrower_than_the_rounding_of_the_curve():
    model = Model(MDP([[[1]]], [0], 1), Logistic(1e10, 4e-10, 2e11), noise=1e7)
    assert np.ptp(model.outer_box) < 1e-24
    assert len(meanfield.equilibria(model)) == 1


def test_round_parameters_always_have_their_equilibria():
    grid = itertools.product([0, 1, -1], [0.5, 0.9], [5, 15, 20], [0.5, 2], [-2, 1, 10])
    for reward, discount, *shape in grid:
        u, x = Logistic(*shape), np.linspace(-2.001, 20, 20_000)
        found = meanfield.equilibria(one(reward, discount, u))
        crossings = x[1:][np.diff(reward + discount * u(x) > x)]
        assert found.complete
        assert found.q.ravel() == pytest.approx(crossings, abs=2e-3)


def test_the_thirteen_equilibria_of_the_lake():
    model = lake(TverskyKahneman())
    found = meanfield.equilibria(model, time_limit=60)
    assert (len(found), len(found.stable), found.complete, found.confined) == (13, 4, True, True)
    assert meanfield.minimal(model).q.min() == pytest.approx(-65.7588, abs=5e-5)


def test_equilibria_above_the_lemmas_box():
    model = one(1, 0.8, Logistic(20, 2, 10))
    found = meanfield.equilibria(model)
    assert model.box == pytest.approx((1, 5))
    assert (len(found), found.complete) == (3, True)
    assert meanfield.maximal(model).q.item() == pytest.approx(16.99999, abs=5e-6)
    assert meanfield.regions(model)["Theorem 3.3"].applies


def test_a_saturated_curve_does_not_leave_the_box():
    model = Model(ptql.mdps.four_equilibria(), Logistic(10, 5, 11))
    assert meanfield.maximal(model).q == pytest.approx(2, abs=1e-12)
    assert meanfield.regions(model)["Theorem 3.2"].region == pytest.approx((2, 2))
    wide = ptql.mdps.random(60, 2, 0.8, rewards=(1, 2), seed=0)
    assert meanfield.equilibria(Model(wide, Logistic(10, 8, 9))).complete


@pytest.mark.parametrize("states", [3, 50])
def test_a_fair_game_is_worth_nothing(states, monkeypatch):
    monkeypatch.setattr("ptql.meanfield._approach._MOST_STEPS", 100)
    up, down = (np.roll(np.eye(states), step, axis=1)[:, None] for step in (1, -1))
    model = Model(MDP((up + down) / 2, up - down, 0.9), ptql.Identity())
    (point,) = found = meanfield.equilibria(model)
    assert found.complete
    assert not point.q.any()
    assert not meanfield.minimal(model).q.any()


@pytest.mark.parametrize("reference", [0, 0.3, -1e6])
def test_stability_at_a_kink_is_that_of_the_worse_side(reference):
    model = one(reference, 0.9, TverskyKahneman(reference, 2.25, 1, 1))
    for point in (*meanfield.equilibria(model), meanfield.maximal(model)):
        assert point.q.item() == pytest.approx(reference, rel=1e-12, abs=0)
        assert (point.stable, point.perron_root) == (False, pytest.approx(2.025))


@pytest.mark.parametrize(("epsilon", "root"), [(0, 0.9), (1, 2.025)])
def test_a_tie_at_a_kink_is_broken_as_each_side_breaks_it(epsilon, root):
    # A greedy learner stays while that looks better than leaving, so only gains feed back.
    mdp = MDP.from_outcomes([0, 0], [0, 1], [0, 0], [1, 1], [0, 0], 0.9, terminated=[0, 1])
    point = meanfield.nearest(Model(mdp, LINEAR_LOSSES, epsilon=epsilon), 0)
    assert point.perron_root == pytest.approx(root)


def test_an_infinite_slope_at_an_equilibrium():
    found = meanfield.equilibria(one(0, 0.99, TverskyKahneman()))
    assert found.complete
    assert found.q.ravel() == pytest.approx([-(2.2275 ** (1 / 0.12)), 0, 0.99 ** (1 / 0.12)])
    assert [point.perron_root for point in found] == pytest.approx([0.88, math.inf, 0.88])


def test_equilibria_at_very_different_scales():
    found = meanfield.equilibria(one(0, 0.3, TverskyKahneman(0, 10, 0.98, 0.98)))
    assert found.complete
    assert found.q.ravel() == pytest.approx([-(3.0**50), 0, 0.3**50], rel=1e-9, abs=0)
    assert [point.stable for point in found] == [True, False, True]


def test_a_vast_value_that_is_never_chosen_cancels_nothing():
    model = Model(MDP([[[1], [1]]], [[0, 0]], 0.9), ptql.Exponential(-0.1), epsilon=1)
    for vast in (400, 1e5):
        assert meanfield.operator(model, [[1, vast]]) == pytest.approx(0.946538, abs=5e-7)


def test_far_out_rounding_makes_no_equilibrium():
    # F(q) is q + 1 for gains, and 1 + 2.25 q for losses.
    model = one(1, 1, LINEAR_LOSSES)
    (point,) = found = meanfield.equilibria(model)
    assert (point.q.item(), point.stable) == (pytest.approx(-0.8), False)
    assert not found.complete
    assert "no bound" in repr(found)
    assert not len(meanfield.equilibria(model, box=(0, 1e19)))
    with pytest.raises(ValueError, match="no equilibrium in the box"):
        meanfield.minimal(model, box=(0, np.inf))


@pytest.mark.parametrize("reward", [1, -1])
def test_an_endless_income_has_no_equilibrium(reward):
    found = meanfield.equilibria(one(reward, 1, ptql.Identity()))
    assert (len(found), found.complete) == (0, True)


def test_endings_bound_an_undiscounted_model():
    model = lake(ptql.Identity(), 1)
    (point,) = found = meanfield.equilibria(model)
    assert found.complete
    assert meanfield.minimal(model).q == pytest.approx(point.q)


def test_an_equilibrium_just_outside_a_box():
    mdp = MDP.from_outcomes([0, 0], [0, 0], [0, 0], [0.5, 0.5], [1, 1], 1, terminated=[0, 1])
    found = meanfield.equilibria(Model(mdp, ptql.Identity()), box=(0, 2 - 4e-4))
    assert (len(found), found.complete, found.confined) == (0, True, False)
    assert len(meanfield.equilibria(Model(mdp, ptql.Identity()), box=(0, 2))) == 1


def test_a_large_model_keeps_the_time_limit():
    model, start = Model(ptql.mdps.gridworld(70, 70), TverskyKahneman()), time.thread_time()
    found = meanfield.equilibria(model, time_limit=0.3)
    assert time.thread_time() - start < 2
    assert "time_limit" in found.reason


def test_ctrl_c_keeps_what_was_found(nine, monkeypatch):
    def advance_and_stop(search, advance=meanfield._exhaustive.ExhaustiveSearch.advance):
        advance(search)
        raise KeyboardInterrupt

    monkeypatch.setattr("ptql.meanfield._exhaustive.ExhaustiveSearch.advance", advance_and_stop)
    with pytest.raises(ptql.Interrupted) as caught:
        meanfield.equilibria(nine)
    assert (len(caught.value.result), caught.value.result.complete) == (9, False)

"""Lemma 2.1 and the general box."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ptql
from ptql import CosineNoise, Identity, Logistic, Model

unit, seeds = st.floats(0, 1), st.integers(0, 2**32)
forms = st.sampled_from(["future", "total"])
step_sizes = st.sampled_from([1.0, 0.3, ptql.schedules.Harmonic(), None])


def assert_stays_inside(model, step_size, seed):
    """Look at every table of runs from the box's corners, and not only at `in_box`."""
    low, high = model.box
    corners = np.where(
        np.random.default_rng(seed).random(model.mdp.available.shape) < 0.5, low, high
    )
    slack = 1e-12 * max(abs(low), abs(high))
    for q0 in ("low", "high", "random", corners):
        run = ptql.learn(model, 300, q0=q0, step_size=step_size, seed=seed, record=1)
        held = run.history.q[:, model.mdp.available]
        assert run.in_box
        assert low - slack <= run.extremes[0] <= held.min()
        assert held.max() <= run.extremes[1] <= high + slack


@given(unit, unit, st.floats(0.01, 0.99), unit, st.floats(0.1, 20), unit, forms, step_sizes, seeds)
def test_the_lemma(least, c, discount, height, steepness, epsilon, distort, step_size, seed):
    mdp = ptql.mdps.random(3, 3, discount, rewards=(least, 2), seed=seed)
    top = 2 / (1 - discount)
    u = Logistic(top * max(height, 0.01), steepness, top / 2)
    model = Model(mdp, u, noise=CosineNoise(c), epsilon=epsilon, distort=distort)
    assert model.check().lemma_applies
    assert model.box == (least if distort == "future" else 0, top)
    assert_stays_inside(model, step_size, seed)


@given(
    st.sampled_from([Identity(), Logistic(30, 1, -2), ptql.TverskyKahneman(0.5)]),
    st.floats(0, 0.95),
    st.floats(0, 3),
    forms,
    step_sizes,
    seeds,
)
def test_the_general_box_with_any_signs_and_endings(u, discount, c, distort, step_size, seed):
    rng = np.random.default_rng(seed)
    state, action = np.divmod(np.arange(12) // 2, 2)
    rewards, ends = rng.normal(rng.normal(0, 3), 2, 12), rng.random(12) < 0.2
    mdp = ptql.MDP.from_outcomes(
        state, action, rng.integers(3, size=12), np.full(12, 0.5), rewards, discount,
        terminated=ends,
    )  # fmt: skip
    model = Model(mdp, u, noise=CosineNoise(c), epsilon=0.5, distort=distort)
    assert math.isfinite(model.box.high - model.box.low)
    assert_stays_inside(model, step_size, seed)


def test_the_general_box_is_tight_for_the_identity():
    mdp = ptql.mdps.random(2, 2, 0.9, rewards=(-1, 2), seed=0)
    box = Model(mdp, Identity(), noise=CosineNoise(0.1)).box
    assert box == pytest.approx(((-1 - 0.09) / 0.1, (2 + 0.09) / 0.1), rel=1e-12)


def test_a_height_of_exactly_k_survives_rounding():
    assert 1 / (1 - 0.95) < 20
    model = Model(ptql.MDP([[[1.0]]], [1], 0.95), Logistic(20, 50, 5))
    assert model.check().lemma_applies
    assert ptql.learn(model, 1000, q0="high", step_size=0.7).in_box


def test_in_box_is_observed():
    model = Model(ptql.mdps.four_equilibria(), Logistic(10, 2, 6))
    runs = ptql.learn_many(model, 10_000, 3, q0=[5, 11, 1], seed=0)
    assert runs.in_box.tolist() == [True, False, False]
    assert runs.q.max() <= model.box.high  # it came back, and the excursion is remembered


def test_in_box_sees_an_update_that_leaves_and_returns():
    model = Model(ptql.MDP([[[1.0]]], [0], 0.5), Identity(), noise=CosineNoise(1))
    vars(model)["box"] = type(model.box)(-0.6, 0.6)  # too small: the true box is [-1, 1]
    run = ptql.learn(model, 10_000, q0=0, step_size=1, seed=0)
    assert abs(run.q[0, 0]) < 0.6
    assert not run.in_box


def test_check_names_what_fails_and_gives_the_numbers():
    mdp = ptql.mdps.random(4, 2, 0.8, rewards=(1, 2), seed=0)
    assert Model(mdp, Logistic(10, 2, 6), noise=CosineNoise(0.01)).check().ok
    report = Model(mdp, Logistic(12, 2, 6), noise=CosineNoise(1.5), epsilon=0).check()
    assert {h.name for h in report if not h.holds} == {"ceiling", "noise", "exploration"}
    assert report["ceiling"].numbers == pytest.approx(
        {"u(K + c)": 12 / (1 + math.exp(-11)), "K": 10}
    )
    assert not report.lemma_applies
    assert "FAILS" in repr(report)


def test_an_unbounded_side_is_infinite():
    mdp = ptql.mdps.random(2, 2, 0.9, rewards=(-1, 1), seed=0)
    model = Model(mdp, ptql.TverskyKahneman(0, 2.25, 1, 1))
    assert model.box == (-math.inf, pytest.approx(10))
    with pytest.raises(ValueError, match="finite side"):
        ptql.learn(model, 1, q0="low")


def test_the_box_holds_equilibria_beside_a_distant_kink():
    model = Model(ptql.MDP([[[1.0]]], [-999], 0.9), ptql.TverskyKahneman(-1000))
    top = model.box.high
    assert top > -1000
    assert top == pytest.approx(-999 + 0.9 * (top + 1000) ** 0.88, rel=1e-12)


@pytest.mark.parametrize("reward", [0, 1, -1])
def test_rounding_far_out_makes_no_bound(reward):
    model = Model(ptql.MDP([[[1.0]]], [reward], 1), Identity())
    assert model.box == (-math.inf, math.inf)


@pytest.mark.parametrize(
    ("settings", "error", "message"),
    [
        ({"epsilon": 1.1}, ValueError, "epsilon .* 1.1"),
        ({"epsilon": math.nan}, ValueError, "epsilon"),
        ({"distort": "past"}, ValueError, "distort"),
        ({"noise": "faint"}, TypeError, "CosineNoise"),
        ({"valuation": math.tanh}, TypeError, "Table"),
        ({"mdp": None}, TypeError, "mdp"),
        ({"valuation": ptql.valuations.Table([0, 1], [0, 1])}, ValueError, "wider interval"),
    ],
)
def test_a_bad_model_is_named(settings, error, message):
    with pytest.raises(error, match=message):
        Model(**{"mdp": ptql.mdps.four_equilibria(), "valuation": Identity()} | settings)


def test_check_explains_a_one_shot_gamble_and_an_ending():
    gamble = ptql.MDP.from_outcomes(
        [0, 0], [0, 0], [0, 0], [0.5, 0.5], [1, -1], 0.9, terminated=[True, True]
    )
    averse = Model(gamble, ptql.TverskyKahneman())
    assert ptql.meanfield.minimal(averse).q.item() == 0
    assert "one-shot gamble feels no loss aversion" in repr(averse.check())
    assert "one-shot" not in repr(averse.replace(distort="total").check())
    assert "α u(0) = 4.5" in repr(Model(gamble, Logistic(10, 1, 0)).check())
    assert not Model(gamble, Identity()).check().notes


@given(
    st.sampled_from([Logistic(20, 2, 10), Logistic(9, 30, -2, -4), ptql.TverskyKahneman(0.5)]),
    st.floats(-3, 3),
    st.floats(0, 0.99),
    forms,
)
def test_no_target_reaches_its_value_beyond_the_outer_box(u, reward, discount, distort):
    model = Model(ptql.MDP([[[1.0]]], [reward], discount), u, distort=distort)
    for side, wall in zip((-1, 1), model.outer_box, strict=True):
        x = wall + side * np.geomspace(1e-8, 1e9, 5000) * (1 + abs(wall))
        target = reward + discount * u(x) if distort == "future" else u(reward + discount * x)
        assert np.all(side * target < side * x)

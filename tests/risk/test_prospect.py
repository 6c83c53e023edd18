import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats

import ptql
from ptql import risk

UNWEIGHTED = {"gain_weighting": None, "loss_weighting": None}
samples = st.lists(st.integers(-20, 20), min_size=1, max_size=30).map(np.array)


def weight(p, c):
    return p**c / (p**c + (1 - p) ** c) ** (1 / c)


def test_a_die_with_three_gains_and_three_losses():
    gain, loss = (np.diff(weight(np.arange(4) / 6, c)) for c in (0.61, 0.69))
    expected = gain @ np.array([6, 4, 2]) ** 0.88 - 2.25 * loss @ np.array([5, 3, 1]) ** 0.88
    assert risk.prospect_value(rewards=[-1, 2, -3, 4, -5, 6]) == pytest.approx(expected, rel=1e-13)
    moved = ptql.TverskyKahneman(reference=10)
    assert risk.prospect_value(rewards=[9, 12, 7, 14, 5, 16], valuation=moved) == pytest.approx(
        expected
    )


@pytest.mark.parametrize(
    ("prize", "chance", "gambles"),
    [(100, 0.05, True), (100, 0.95, False), (-100, 0.05, False), (-100, 0.95, True)],
)
def test_fourfold_pattern(prize, chance, gambles):
    gamble = risk.prospect_value(rewards=[prize, 0], weights=[chance, 1 - chance])
    assert (gamble > risk.prospect_value(rewards=[prize * chance])) == gambles


@pytest.mark.parametrize("prize", [1, -1])
def test_a_rare_extreme_keeps_its_weight(prize):
    value = risk.prospect_value(rewards=[0, prize], weights=[1, 1e-30])
    expected = weight(1e-30, 0.61) if prize > 0 else -2.25 * weight(1e-30, 0.69)
    assert value == pytest.approx(expected, rel=1e-12, abs=0)


@given(samples)
def test_without_weighting_it_is_expected_utility(rewards):
    curve = ptql.Logistic(10, 0.5, 3)
    value = risk.prospect_value(rewards=rewards, valuation=curve, **UNWEIGHTED)
    assert value == pytest.approx(curve(rewards).mean())


@given(samples, st.floats(0.01, 1))
def test_cvar_is_a_prospect_value(rewards, tail):
    value = risk.prospect_value(
        rewards=rewards,
        valuation=ptql.Identity(),
        loss_weighting=lambda p: np.minimum(p / tail, 1),
        gain_weighting=lambda p: np.maximum(1 - (1 - p) / tail, 0),
    )
    assert value == pytest.approx(risk.cvar(rewards=rewards, tail=tail), abs=1e-11)


@given(samples)
def test_a_better_outcome_raises_the_value(rewards):
    better = np.append(rewards[0] + 1, rewards[1:])
    assert risk.prospect_value(rewards=better) > risk.prospect_value(rewards=rewards)


def test_a_logistic_parts_gains_from_losses_at_its_midpoint():
    curve = ptql.Logistic(10, 2, 5)
    low, high = curve([4, 7])
    expected = 5 + weight(0.5, 0.61) * (high - 5) + weight(0.5, 0.69) * (low - 5)
    assert risk.prospect_value(rewards=[4, 7], valuation=curve) == pytest.approx(expected)
    as_gains = risk.prospect_value(rewards=[4, 7], valuation=curve, reference=0)
    assert as_gains == pytest.approx(low + weight(0.5, 0.61) * (high - low))


def test_normal_agrees_with_quadrature():
    law = stats.norm(1, 2)
    gains = integrate.quad(lambda u: weight(law.sf(u ** (1 / 0.88)), 0.61), 0, 40)[0]
    losses = integrate.quad(lambda u: weight(law.cdf(-(u ** (1 / 0.88))), 0.69), 0, 40)[0]
    assert risk.prospect_value(rewards=risk.Normal(1, 2)) == pytest.approx(
        gains - 2.25 * losses, abs=1e-6
    )


def test_a_batch_of_several_blocks():
    rng = np.random.default_rng(0)
    rewards, weights = rng.normal(size=(30_000, 5)), rng.random((30_000, 5))
    expected = [
        risk.prospect_value(rewards=column, weights=own)
        for column, own in zip(rewards.T, weights.T, strict=True)
    ]
    assert risk.prospect_value(rewards=rewards, weights=weights) == pytest.approx(expected)


def test_weighting_functions():
    assert risk.PrelecWeighting(0.65)([0, 1 / math.e, 1]) == pytest.approx([0, 1 / math.e, 1])
    assert risk.PrelecWeighting(1, pessimism=2)(0.3) == pytest.approx(0.09)
    assert (np.diff(risk.TverskyKahnemanWeighting(0.28)(np.linspace(0, 1, 10_001))) > 0).all()
    with pytest.raises(ValueError, match=r"curvature must be in \[0.28"):
        risk.TverskyKahnemanWeighting(0.27)
    with pytest.raises(ValueError, match="probability must be in"):
        risk.PrelecWeighting(0.65)(1.5)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"gain_weighting": 0.61}, TypeError, "gain_weighting must be a function"),
        ({"loss_weighting": lambda p: p / 2}, ValueError, r"loss_weighting must turn"),
        ({"gain_weighting": lambda p: p + 9 * p * (p - 1)}, ValueError, "step of gain_weighting"),
        ({"valuation": math.tanh}, TypeError, "valuation must come from"),
        ({"valuation": ptql.Exponential(1000)}, ValueError, "at the reward -1.0"),
        ({"valuation": ptql.valuations.Table([-1, 1], [0, 1])}, ValueError, "at the reward 2.0"),
        ({"reference": math.nan}, ValueError, "reference"),
    ],
)
def test_errors(arguments, error, message):
    with pytest.raises(error, match=message):
        risk.prospect_value(rewards=[-1, 1, 2], **arguments)

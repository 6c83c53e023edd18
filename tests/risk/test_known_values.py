"""Inputs that other libraries get wrong, and counter-examples to tempting formulas."""

import math

import numpy as np
import pytest
from scipy import stats

from ptql import risk


@pytest.mark.parametrize("weight", [None, 1, 0.1, 1e-320, 1e308])
@pytest.mark.parametrize(
    ("measure", "losses", "tail", "expected"),
    [
        (risk.evar, [0, 1], 0.05, 1),
        (risk.evar, [1] * 10 + [0] * 90, 0.05, 1),
        (risk.evar, [1] * 10 + [0] * 90, 0.1, 1),
        (risk.var, range(1, 11), 1 - 0.9, 9),
        (risk.cvar, range(1, 11), 1 - 0.9, 10),
        (risk.var, range(1, 101), 0.07, 93),
        (risk.var, range(1, 1_000_001), 1 - 0.999999, 999_999),
        (risk.cvar, range(5), 0.25, 3.8),
        (risk.cvar, [1] + [-1e30] * 9, 1 - 0.9, 1),
        (risk.cvar, [1.6e308, -1.6e308], 0.625, 0.96e308),
        (risk.cvar, [-1e300, -1e-300], 0.5, -1e-300),
        (risk.evar, [-1e300, 1e-300], 0.5, 1e-300),
        (risk.var, [-1, -2, -3, -4], 0.1, -1),
        (risk.cvar, [[1, 2], [2, 4], [3, 6], [4, 8]], 0.5, [3.5, 7]),
        (risk.var, [1, 2, 6], 1, 1),
        (risk.cvar, [1, 2, 6], 1, 3),
        (risk.evar, [1, 2, 6], 1, 3),
        (risk.cvar, [1, 2, 6], 5e-324, 6),
    ],
)
def test_tail_measures(measure, losses, tail, expected, weight):
    weights = weight and np.full(len(losses), weight)
    losses = np.array(losses)
    expected = pytest.approx(expected, rel=1e-15, abs=0)
    assert measure(losses=losses, tail=tail, weights=weights) == expected
    assert -measure(rewards=-losses, tail=tail, weights=weights) == expected


@pytest.mark.parametrize("measure", [risk.var, risk.cvar, risk.evar])
@pytest.mark.parametrize("scale", [1e-305, 1e-9, 1e9, 1.7e308])
def test_tail_measures_scale_with_the_sample(measure, scale):
    losses = np.random.default_rng(0).uniform(-1, 1, 500)
    for tail in (0.05, 0.9):
        scaled = measure(losses=scale * losses, tail=tail) / scale
        assert scaled == pytest.approx(measure(losses=losses, tail=tail), rel=1e-13)


@pytest.mark.parametrize("scale", [1e-305, 1e-9, 1e9, 1.7e308])
def test_smooth_measures_scale_with_the_sample(scale):
    losses = np.array([-1.0, 1.0]) * scale
    assert risk.mean_plus_deviation(losses=losses, factor=0.5) / scale == pytest.approx(0.5)
    assert risk.entropic(losses=losses, beta=2 / scale) / scale == pytest.approx(
        np.log(np.cosh(2)) / 2
    )


@pytest.mark.parametrize(
    ("losses", "beta", "expected"),
    [
        ([100, 101, 102, 103], 1, 102.0538953374413),
        ([1000, 1001, 1002, 1003], 1, 1002.0538953374413),
        ([0, 1], 1e-16, 0.5),
        ([0, 1], 1e-8, 0.5 + 1e-8 / 8),
        ([0, 1], 5e-324, 0.5),
        ([0, 1], 0, 0.5),
        ([0, 1], 1.7e308, 1),
        ([0, 1], -1.7e308, 0),
    ],
)
def test_entropic_neither_overflows_nor_cancels(losses, beta, expected):
    assert risk.entropic(losses=losses, beta=beta) == pytest.approx(expected, rel=1e-15, abs=1e-300)


def test_an_atom_of_the_least_probability_still_counts():
    atoms = {"losses": [0, 1], "weights": [1, 1e-320]}
    assert risk.entropic(**atoms, beta=1000) == pytest.approx(
        1 + math.log(1e-320) / 1000, rel=1e-14
    )
    assert risk.entropic(**atoms, beta=1e300) == 1
    assert risk.var(**atoms, tail=1e-322) == 1
    assert risk.var(**atoms, tail=1e-300) == 0


def test_deviation_of_a_sample_far_from_zero():
    assert risk.Distribution([1e15, 1e15 + 0.125], [0.5, 0.5]).std == 0.0625


def test_cvar_is_not_the_mean_beyond_var():
    atoms = {"losses": [10, 0], "weights": [0.05, 0.95]}
    assert risk.var(**atoms, tail=0.1) == 0  # so the mean from VaR up is 0.5
    assert risk.cvar(**atoms, tail=0.1) == pytest.approx(5)


def test_cvar_is_the_average_of_var_over_the_tail():
    losses = np.random.default_rng(0).normal(size=100)
    levels = [risk.var(losses=losses, tail=tail) for tail in np.arange(0.005, 0.2, 0.01)]
    assert risk.cvar(losses=losses, tail=0.2) == pytest.approx(np.mean(levels))


def test_evar_is_an_infimum_over_positive_beta_only():
    losses, tail = np.arange(10), 0.3
    bounds = {
        beta: risk.entropic(losses=losses, beta=beta) - math.log(tail) / beta
        for beta in (-0.1, *np.geomspace(0.01, 100, 2000))
    }
    assert bounds.pop(-0.1) < losses.min()
    assert risk.evar(losses=losses, tail=tail) == pytest.approx(min(bounds.values()), rel=1e-6)
    assert risk.evar(losses=losses, tail=tail) <= min(bounds.values())


def test_no_beta_picks_the_best_quantile():
    gambles = [
        risk.Distribution([1], [1]),
        risk.Distribution([-100, 2], [0.1, 0.9]),
        risk.Distribution([0, 30], [0.5, 0.5]),
    ]
    assert [risk.var(rewards=gamble, tail=0.25) for gamble in gambles] == [1, 2, 0]
    sizes = np.geomspace(1e-4, 1e4, 200)
    picks = {
        np.argmax([risk.entropic(rewards=gamble, beta=beta) for gamble in gambles])
        for beta in (*-sizes, 0, *sizes)
    }
    assert picks == {0, 2}


@pytest.mark.parametrize("side", ["losses", "rewards"])
@pytest.mark.parametrize(
    ("measure", "parameter"),
    [
        (risk.var, {"tail": 0.05}),
        (risk.cvar, {"tail": 0.05}),
        (risk.cvar, {"tail": 1}),
        (risk.cvar, {"tail": 1e-30}),
        (risk.evar, {"tail": 0.05}),
        (risk.entropic, {"beta": 0.7}),
        (risk.entropic, {"beta": -0.7}),
        (risk.mean_plus_deviation, {"factor": 1.5}),
    ],
)
def test_closed_forms_match_a_fine_grid(measure, parameter, side):
    x = np.linspace(-40, 40, 200_001)
    on_grid = measure(**{side: x}, weights=stats.norm.pdf(x, 3, 2), **parameter)
    closed = measure(**{side: risk.Normal(3, 2)}, **parameter)
    assert closed == pytest.approx(on_grid, abs=4e-4 if measure is risk.var else 1e-6)
    assert measure(**{side: risk.Normal(3, 0)}, **parameter) == 3


def test_standard_normal_evar_is_the_leading_term_of_its_quantile():
    ratios = []
    for tail in (0.05, 1e-10, 1e-300):
        evar = risk.evar(losses=risk.Normal(), tail=tail)
        assert evar == pytest.approx(math.sqrt(2 * math.log(1 / tail)))
        ratios.append(risk.var(losses=risk.Normal(), tail=tail) / evar)
    assert ratios[0] < ratios[1] < 0.99 < ratios[2] < 1

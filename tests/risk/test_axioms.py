"""Which of the coherence axioms each measure keeps, and a case for each that it breaks."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from ptql import risk

ROUNDING = 1e-10  # for losses up to 100
amounts = st.floats(-100, 100) | st.integers(-3, 3).map(float)
parameters = st.floats(1e-4, 1)
KEYWORDS = {"entropic": "beta", "mean_plus_deviation": "factor"}


@st.composite
def joint_losses(draw):
    """Two losses on one space, and the weights of its points."""
    count = draw(st.integers(1, 120))
    x, y = (draw(arrays(float, count, elements=amounts)) for _ in range(2))
    return x, y, draw(st.none() | arrays(float, count, elements=st.floats(1e-6, 1)))


def measure(name, parameter, weights, losses):
    keyword = KEYWORDS.get(name, "tail")
    return getattr(risk, name)(losses=losses, weights=weights, **{keyword: parameter})


@pytest.mark.parametrize("name", ["var", "cvar", "evar", "entropic", "mean_plus_deviation"])
@given(joint_losses(), parameters, amounts)
def test_translation(name, losses, parameter, shift):
    x, _, weights = losses
    rho = partial(measure, name, parameter, weights)
    assert rho(x + shift) == pytest.approx(rho(x) + shift, abs=ROUNDING)


@pytest.mark.parametrize("name", ["var", "cvar", "evar", "mean_plus_deviation"])
@given(joint_losses(), parameters, st.floats(0, 10))
def test_homogeneity(name, losses, parameter, scale):
    x, _, weights = losses
    rho = partial(measure, name, parameter, weights)
    assert rho(scale * x) == pytest.approx(scale * rho(x), abs=ROUNDING)


@pytest.mark.parametrize("name", ["var", "cvar", "evar", "entropic"])
@given(joint_losses(), parameters)
def test_monotonicity(name, losses, parameter):
    x, y, weights = losses
    rho = partial(measure, name, parameter, weights)
    assert rho(x) <= rho(np.maximum(x, y)) + ROUNDING


@pytest.mark.parametrize("name", ["cvar", "evar", "mean_plus_deviation"])
@given(joint_losses(), parameters)
def test_subadditivity(name, losses, parameter):
    x, y, weights = losses
    rho = partial(measure, name, parameter, weights)
    assert rho(x + y) <= rho(x) + rho(y) + ROUNDING


@given(joint_losses(), parameters, st.floats(0, 1))
def test_entropic_is_convex(losses, beta, share):
    x, y, weights = losses
    rho = partial(measure, "entropic", beta, weights)
    assert rho(share * x + (1 - share) * y) <= share * rho(x) + (1 - share) * rho(y) + ROUNDING


@given(joint_losses(), parameters)
def test_order_of_the_tail_measures(losses, tail):
    x, _, weights = losses
    var, cvar, evar = (measure(name, tail, weights, x) for name in ("var", "cvar", "evar"))
    assert x.min() <= var <= cvar <= evar + ROUNDING
    assert max(cvar, evar) <= x.max()


@given(st.floats(0.01, 0.3), st.floats(1, 100))
def test_var_is_not_subadditive(tail, size):
    rho = partial(measure, "var", tail, [0.9 * tail, 0.9 * tail, 1 - 1.8 * tail])
    assert (rho([size, 0, 0]), rho([0, size, 0]), rho([size, size, 0])) == (0, 0, size)


@given(st.floats(0.01, 10), st.floats(1, 100))
def test_entropic_is_neither_subadditive_nor_homogeneous(beta, size):
    rho = partial(measure, "entropic", beta, None)
    assert rho([0, 2 * size]) > 2 * rho([0, size]) + 1e-3


def test_entropic_risk_of_a_coin_taken_twice():
    rho = partial(measure, "entropic", 1, None)
    assert (rho([0, 2]), 2 * rho([0, 1])) == pytest.approx((1.434, 1.240), abs=5e-4)


@given(st.floats(0.1, 10), st.floats(1, 100))
def test_mean_plus_deviation_is_not_monotone(factor, gain):
    rho = partial(measure, "mean_plus_deviation", factor, [factor**2 / 2, 1])
    assert rho([-gain, 0]) > rho([0, 0])

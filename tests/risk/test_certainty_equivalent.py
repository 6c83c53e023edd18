import numpy as np
import pytest

import ptql
from ptql import risk

PLAIN = {"gain_weighting": None, "loss_weighting": None}
SAMPLES = np.random.default_rng(0).normal(1, 3, (7, 40))


@pytest.mark.parametrize("u", [ptql.TverskyKahneman(), ptql.Logistic(10, 0.5, 2), ptql.Identity()])
def test_it_is_worth_what_the_gamble_is(u):
    sure = risk.certainty_equivalent(rewards=SAMPLES, valuation=u)
    np.testing.assert_allclose(u(sure), risk.prospect_value(rewards=SAMPLES, valuation=u), 1e-13)
    np.testing.assert_array_equal(risk.certainty_equivalent(losses=-SAMPLES, valuation=u), -sure)


@pytest.mark.parametrize("aversion", [0.5, -0.5])
def test_that_of_an_exponential_utility_is_the_entropic_measure(aversion):
    u, weights = ptql.Exponential(aversion), np.arange(7.0)
    sure = risk.certainty_equivalent(rewards=SAMPLES, weights=weights, valuation=u, **PLAIN)
    wanted = risk.entropic(rewards=SAMPLES, weights=weights, beta=aversion)
    np.testing.assert_allclose(sure, wanted, atol=1e-12)


@pytest.mark.parametrize("size", [1e-200, 1, 1e50])
def test_any_scale(size):
    u = ptql.TverskyKahneman(gain_exponent=0.5)
    found = risk.certainty_equivalent(rewards=[0, 4 * size], valuation=u, **PLAIN)
    assert found == pytest.approx(size, rel=1e-12, abs=0)


def test_a_sure_outcome_is_its_own_equivalent_even_where_u_is_flat():
    u = ptql.Logistic(10, 1, 5)
    given = {"rewards": [900, np.nan, 7], "weights": [1, 1, 0], "nan_policy": "omit"}
    assert risk.certainty_equivalent(valuation=u, **given) == 900
    with pytest.raises(ValueError, match=r"flat.*from the reward 900 to 1000"):
        risk.certainty_equivalent(rewards=[900, 1000], valuation=u)


def test_a_normal_law():
    found = risk.certainty_equivalent(
        rewards=risk.Normal(1, 2), valuation=ptql.Exponential(0.25), **PLAIN
    )
    assert found == pytest.approx(0.5)

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ptql
from ptql import MDP, Logistic, defaults, meanfield, planning

FOUR = ptql.mdps.four_equilibria()  # every optimal Q is 10


@pytest.mark.parametrize(
    ("parameters", "expected"),
    [
        ({}, Logistic(20, 0.2, 0, -10)),
        ({"steepness": 3}, Logistic(20, 3, 0, -10)),
        ({"height": 8}, Logistic(8, 0.5, 4)),
        ({"height": 8, "floor": -2}, Logistic(8, 0.5, 2, -2)),
        ({"floor": 0}, Logistic(10, 0.4, 5)),
        ({"steepness": 2, "midpoint": 6}, Logistic(10, 2, 6, -Logistic(10, 2, 6)(0))),
    ],
)
def test_what_is_given_stays_and_the_rest_is_fitted(parameters, expected):
    assert defaults.valuation(FOUR, **parameters) == expected


def test_other_kinds():
    assert defaults.valuation(FOUR, ptql.Exponential) == ptql.Exponential(0.1)
    assert defaults.valuation(FOUR, ptql.TverskyKahneman, unit=5) == ptql.TverskyKahneman(unit=5)


@given(
    seed=st.integers(0, 1000),
    power=st.integers(-6, 9),
    rewards=st.sampled_from([(1, 2), (-2, -1), (-1, 1), (0, 0)]),
    discount=st.sampled_from([0, 0.5, 0.99]),
    midpoint=st.none() | st.floats(-3, 3),
)
def test_the_curve_passes_through_the_origin_and_leaves_one_equilibrium(
    seed, power, rewards, discount, midpoint
):
    scale = 10.0**power
    mdp = ptql.mdps.random(2, 2, discount, rewards=np.multiply(rewards, scale), seed=seed)
    curve = defaults.valuation(mdp, **({} if midpoint is None else {"midpoint": midpoint * scale}))
    assert curve(0.0) == 0
    assert 0.99 < curve.derivative(curve.midpoint) <= 1 + 1e-15
    found = meanfield.equilibria(ptql.Model(mdp, curve))
    assert (len(found), found.complete) == (1, True)


@pytest.mark.parametrize("name", ["FrozenLake-v1", "FrozenLake8x8-v1", "CliffWalking-v1"])
def test_the_default_curve_costs_little_beyond_what_exploring_does(name):
    mdp = MDP.from_gymnasium(name, 0.99)
    felt, rational = (
        planning.regret(mdp, meanfield.maximal(ptql.Model(mdp, curve))).initial_regret
        for curve in (defaults.valuation(mdp), ptql.Identity())
    )
    assert felt - rational < 0.02 * abs(planning.solve(mdp).initial_value)


def test_every_parameter_has_a_range_that_holds_it_and_is_valid():
    for learner in (
        ptql.Learner(Logistic(10, 0.3, 20), noise=ptql.UniformNoise(7)),
        ptql.Learner(ptql.TverskyKahneman(), choice=ptql.Softmax(3)),
        ptql.Learner(ptql.Exponential(-0.1), choice=ptql.EpsilonGreedy(1)),
    ):
        model = ptql.Model(ptql.mdps.forest(), learner)
        for name, value in learner.parameters.items():
            low, high = defaults.parameter_range(model, name)
            assert low <= value <= high
            assert learner.replace(**{name: low}) != learner.replace(**{name: high})


def test_mistakes():
    with pytest.raises(ValueError, match="give height=, or a discount below 1"):
        defaults.valuation(FOUR.replace(discount=1))
    with pytest.raises(TypeError, match="kind must be a class"):
        defaults.valuation(FOUR, "logistic")
    with pytest.raises(TypeError, match="loss_aversion"):
        defaults.valuation(FOUR, loss_aversion=2)
    with pytest.raises(ValueError, match="name must be one of"):
        defaults.parameter_range(ptql.Model(FOUR, ptql.Identity()), "steepness")

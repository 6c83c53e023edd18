"""Branches, flows and phases under softmax, and under uniform and normal noise."""

import numpy as np
import pytest
from scipy import optimize

import ptql
from ptql import meanfield
from ptql.meanfield._field import Field
from ptql.meanfield._flow import Velocity
from tests.meanfield.test_branches import assert_crossings_are_the_equilibria
from tests.meanfield.test_phases import assert_regions_hold

NOISES = [ptql.UniformNoise(0.3), ptql.NormalNoise(0.2)]
TWO = ptql.MDP([[[0.7, 0.3], [0.4, 0.6]], [[0.5, 0.5], [0.2, 0.8]]], [[0, 2], [0.2, 1.8]], 0.8)


@pytest.fixture(scope="module")
def soft():
    """Asadi and Littman's model, in which a rational softmax learner has three equilibria."""
    mdp = ptql.MDP.from_outcomes(
        [0] * 4, [0, 0, 1, 1], [0] * 4, [0.66, 0.34, 0.99, 0.01], [0.122, 0.122, 0.033, 0.033],
        0.98, terminated=[0, 1, 0, 1],
    )  # fmt: skip
    return ptql.Model(mdp, ptql.Learner(choice=ptql.Softmax(17)))


def test_the_folds_of_softmax_are_the_turning_points_of_its_temperature(soft):
    def temperature(value):  # at which the mean perceived value of the state is this
        q = np.array([0.122, 0.033]) + 0.98 * np.array([0.66, 0.99]) * value
        return np.log((value - q[0]) / (q[1] - value)) / (q[1] - q[0])

    turns = [
        sign * optimize.minimize_scalar(lambda x, s=sign: s * temperature(x), bounds=bounds).fun
        for sign, bounds in ((1, (0.7, 0.87)), (-1, (0.6, 0.7)))
    ]
    result = meanfield.branches(soft, "inverse_temperature", 10, 25)
    assert result.finished
    assert [fold.parameter for fold in result.folds] == pytest.approx(turns, abs=1e-6)
    low = meanfield.equilibria(soft)[0]
    assert meanfield.least_change(soft, low, "inverse_temperature").parameter == pytest.approx(
        turns[1]
    )
    ranges = {"inverse_temperature": (10, 25), "discount": (0.96, 0.995)}
    assert_regions_hold(meanfield.phase_diagram(soft, ranges, step=0.1), soft, ranges, 6)


def test_softmax_starts_are_not_settled_by_their_order(soft):
    starts = np.random.default_rng(0).uniform(0.3, 1, (130, 1, 2))
    result = meanfield.basins(soft, starts)
    assert result.counts.astype(bool).tolist() == [True, False, True]
    for start, place in zip(starts[:8], result.index, strict=False):
        end = meanfield.flow(soft, start).q[-1]
        assert end == pytest.approx(result.equilibria[place].q, abs=1e-4)


def test_under_softmax_the_weighted_flow_can_circle_round_a_stable_equilibrium(soft):
    low, _, high = found = meanfield.equilibria(soft)
    assert high.stable
    path = meanfield.flow(soft, high.q + 1e-5, np.linspace(0, 1000, 500), weighted=True)
    assert np.abs(path.q[-1] - high.q).max() > 1e-4
    path = meanfield.flow(soft, 1, np.linspace(0, 2000, 500), weighted=True, tol=1e-6)
    assert np.ptp(path.q[-200:, 0, 1]) > 0.1
    with pytest.warns(UserWarning, match="under softmax a flow can circle"):
        result = meanfield.basins(
            soft, [high.q + 1e-9], weighted=True, equilibria=found, time_limit=0.2
        )
    assert result.index.tolist() == [-1]
    assert meanfield.basins(soft, low.q - 1e-3, weighted=True, equilibria=found).index == 0


@pytest.mark.parametrize("noise", NOISES)
def test_branches_follow_the_size_of_any_noise(noise):
    model, (name,) = ptql.Model(TWO, ptql.Logistic(10, 2, 7), noise=noise), noise.parameters
    result = meanfield.branches(model, name, 0, 5, step=0.1)
    (fold,) = result.folds
    assert_crossings_are_the_equilibria(
        result, model, name, fold.parameter + np.array([-1, -0.01, 0.01])
    )


@pytest.mark.parametrize(
    "change", [*({"noise": n} for n in NOISES), {"choice": ptql.Softmax(1, lapse=0.1)}]
)
def test_flows_have_the_learners_visits_and_reach_its_equilibria(change):
    model = ptql.Model(TWO, ptql.Logistic(10, 2, 7)).replace(**change)
    q, frozen = np.array([[5, 5.2], [5.1, 5]]), ptql.schedules.Constant(1e-300)
    visits = ptql.learn(model, 10**6, q0=q, step_size=frozen, restart=None, seed=0).visits
    velocity = Velocity(Field(model), True, 1)
    assert visits / 1e6 == pytest.approx(velocity.visits(q[None])[0], abs=3e-3)
    columns = [
        (velocity(0, q.ravel() + d) - velocity(0, q.ravel() - d)) / 2e-6 for d in 1e-6 * np.eye(4)
    ]
    np.testing.assert_allclose(velocity.jacobian(0, q.ravel()), np.transpose(columns), atol=1e-4)
    for weighted in (False, True):
        result = meanfield.basins(model, [1, 9], weighted=weighted)
        assert result.index.tolist() == [0, 2]
        end = meanfield.flow(model, 9, weighted=weighted).q[-1]
        assert end == pytest.approx(result.equilibria[2].q, abs=1e-5)

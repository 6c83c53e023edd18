"""Flows, basins and shares."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import ptql
from ptql import meanfield
from ptql.meanfield._field import Field
from ptql.meanfield._flow import Velocity


@pytest.mark.parametrize("method", [None, "RK45", "DOP853", "BDF", "Radau"])
def test_a_linear_flow_decays_exponentially(build, method):
    model, times = build(None, [2], ptql.Identity()), np.array([0, 0.5, 3, 20])
    path = meanfield.flow(model, 3, times, method=method)
    assert path.times.tolist() == times.tolist()
    assert path.q.ravel() == pytest.approx(10 - 7 * np.exp(-0.2 * times), rel=1e-6)
    assert meanfield.flow(model, 3, times[1:], method=method).q == pytest.approx(path.q[1:])


def test_the_weighted_flow_runs_at_each_states_share_of_the_visits(build):
    model = build(np.tile([0.8, 0.2], (2, 1, 1)), [1, 1], ptql.Identity(), discount=0)
    end = meanfield.flow(model, 0, 2, weighted=True).q[-1, :, 0]
    assert end == pytest.approx(1 - np.exp([-1.6, -0.4]))


@pytest.mark.parametrize("states", [3, 160])
def test_visit_shares_are_those_of_the_learner(ragged, states):
    model = ptql.Model(ragged(0, states, ending=0.5), ptql.Identity(), noise=ptql.CosineNoise(1))
    q = np.where(model.mdp.available, np.random.default_rng(0).uniform(4, 5, (states, 3)), -np.inf)
    frozen = ptql.schedules.Constant(1e-300)
    visits = ptql.learn(model, 10**6, q0=q, step_size=frozen, restart=None, seed=0).visits
    expected = 1e6 * Velocity(Field(model), True, 1).visits(q[None])[0]
    assert np.all(np.abs(visits - expected) <= 8 * np.sqrt(expected) + 1)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("distort", "ending"), [("future", 0), ("total", 0.2)])
def test_the_integrators_jacobian_is_the_derivative(ragged, weighted, distort, ending):
    curve, noise = ptql.Logistic(10, 2, 5), ptql.CosineNoise(0.5)
    field = Field(ptql.Model(ragged(1, ending=ending), curve, noise=noise, distort=distort))
    velocity, q = Velocity(field, weighted, 1), 5 + np.linspace(0, 0.6, len(field.pairs))
    columns = [(velocity(0, q + d) - velocity(0, q - d)) / 2e-6 for d in 1e-6 * np.eye(len(q))]
    np.testing.assert_allclose(velocity.jacobian(0, q), np.transpose(columns), atol=1e-4)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("c", [0, 0.01])
def test_a_flow_runs_until_it_rests(ragged, weighted, c):
    model = ptql.Model(ragged(0), ptql.Logistic(10, 2, 5), noise=ptql.CosineNoise(c))
    path = meanfield.flow(model, 10, weighted=weighted)
    assert path.residual < 2e-7
    assert path.q[-1] == pytest.approx(meanfield.maximal(model).q, abs=1e-6)
    assert len(meanfield.flow(model, meanfield.maximal(model).q).times) == 1


def test_running_out_of_time_is_said(nine):
    with pytest.warns(UserWarning, match="not at rest"):
        assert meanfield.flow(nine, 7, time_limit=0).residual > 1
    with pytest.warns(UserWarning, match="2 flows had not arrived"):
        assert meanfield.basins(nine, [3, 7], time_limit=0).index.tolist() == [-1, -1]


def test_a_flow_that_diverges(build):
    model = build(None, [1], ptql.TverskyKahneman(0, 1, 1, 1.5), c=0)
    with pytest.raises(ValueError, match="cannot be followed"):
        meanfield.flow(model, -100)
    result = meanfield.basins(model, [-100, 0])
    assert result.index.tolist() == [-1, 1]
    assert result.equilibria[0].q == pytest.approx(5)
    assert "no equilibrium" in repr(result)


def test_basins_agree_with_single_flows(nine):
    starts = np.random.default_rng(0).uniform(2, 10, (3, 4, 2, 1, 1)).repeat(2, 3).repeat(2, 4)
    starts = starts.reshape(3, 4, 4, 2)
    result = meanfield.basins(nine, starts)
    assert result.index.shape == (3, 4)
    assert np.count_nonzero(result.counts) >= 3
    for place, start in zip(result.index.ravel(), starts.reshape(-1, 4, 2), strict=True):
        end = meanfield.flow(nine, start).q[-1]
        assert end == pytest.approx(result.equilibria[place].q, abs=1e-5)


def test_only_a_start_on_a_saddle_stays_there(nine):
    found = meanfield.equilibria(nine)
    assert meanfield.basins(nine, found.q, equilibria=found).index[[0, -1]].tolist() == [0, 8]
    for nudge in (-1e-5, 1e-5):
        reached = meanfield.basins(nine, found.q + nudge, equilibria=found).index
        assert all(found[i].stable for i in reached)


def test_a_start_outside_the_box_may_miss_the_only_equilibrium_in_it(build):
    model = build(None, [1], ptql.TverskyKahneman(0, 1, 1, 1.5), c=0)
    assert model.box == pytest.approx((1, 5))
    assert meanfield.basins(model, [1, 5, -100]).index.tolist() == [1, 1, -1]


def test_shares_have_exact_intervals(nine):
    result = meanfield.shares(
        nine, np.full((20, 4, 2), np.repeat([2.5, 9], [7, 13])[:, None, None]), confidence=0.9
    )
    assert result.counts.tolist() == [7, 0, 0, 0, 0, 0, 0, 0, 13]
    for count, interval in zip(result.counts, result.interval, strict=True):
        assert interval == pytest.approx(stats.binomtest(count, 20).proportion_ci(0.9))
    assert result.distance[[0, -1]] == pytest.approx([2.5 - 2.002707, 9.997313 - 9], abs=1e-6)


def test_bad_input_is_named(nine):
    with pytest.raises(ValueError, match="times must be increasing"):
        meanfield.flow(nine, 3, [0, 2, 1])
    with pytest.raises(ValueError, match="method must be one of"):
        meanfield.flow(nine, 3, method="euler")
    with pytest.raises(ValueError, match="starts must have shape"):
        meanfield.basins(nine, np.ones((5, 2, 4)))
    with pytest.raises(ValueError, match="ensemble must have shape"):
        meanfield.shares(nine, np.ones((4, 2)))
    with pytest.raises(ValueError, match="equilibria must be this model's"):
        meanfield.basins(nine, [3], equilibria=meanfield.equilibria(replace(nine, epsilon=0.5)))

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
    assert result.equilibria[1].q == pytest.approx(5)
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


def test_runs_that_have_not_settled_are_counted_apart(nine):
    for q0 in ("high", "random"):
        result = meanfield.shares(nine, ptql.learn_many(nine, 1, 50, q0=q0, seed=0))
        assert (result.unsettled, result.counts.sum()) == (50, 0)
        assert result.interval.tolist() == [[0, 1]] * 9
        assert "100.0%  unsettled" in repr(result)
    result = meanfield.shares(nine, np.full((4, 4, 2), np.array([2, 5.5, 10, 10])[:, None, None]))
    assert result.index.tolist() == [0, -1, 8, 8]
    assert result.distance[1] == pytest.approx(5.5 - 2.002707)
    assert result.interval[8, 1] == pytest.approx(stats.binomtest(3, 4).proportion_ci().high)


def test_only_runs_of_this_model_have_shares(nine):
    others = {
        "valuation": nine.replace(midpoint=5),
        "choice rule": nine.replace(epsilon=0.5),
        "noise": nine.replace(noise=None),
        "discount": nine.replace(mdp=nine.mdp.replace(discount=0.5)),
        "MDP": nine.replace(mdp=nine.mdp.replace(rewards=1)),
    }
    for name, other in others.items():
        with pytest.raises(ValueError, match=f"learned with another {name} than"):
            meanfield.shares(nine, ptql.learn_many(other, 10, 2, seed=0))
    same = nine.replace(mdp=ptql.mdps.four_equilibria().replace(initial=1))
    assert meanfield.shares(nine, ptql.learn_many(same, 2000, 2, seed=0)).unsettled == 0
    with pytest.raises(ValueError, match="learned by q_learning"):
        meanfield.shares(nine, ptql.Population(3, 4, 2, discount=0.8, rule="q_learning"))
    with pytest.raises(ValueError, match="learned with another valuation"):
        meanfield.shares(nine, ptql.Population(3, 4, 2, discount=0.8, noise=0.01))
    alike = ptql.Population(3, 4, 2, nine.valuation, discount=0.8, noise=0.01)
    assert meanfield.shares(nine, alike).unsettled == 3


def test_many_starts_are_settled_in_groups_as_they_are_alone(nine):
    starts = np.random.default_rng(0).normal(0, 0.5, (600, 4, 2))
    starts += np.linspace(2, 10, 600)[:, None, None]
    found = meanfield.equilibria(nine)
    alone = [meanfield.basins(nine, few, equilibria=found).index for few in np.split(starts, 6)]
    assert np.count_nonzero(np.bincount(np.ravel(alone))) >= 3
    assert meanfield.basins(nine, starts).index.tolist() == np.ravel(alone).tolist()


def test_low_and_high_reach_the_extremes_outside_the_lemmas_box(build):
    model = build(None, [1], (20, 2, 10), c=0)
    assert meanfield.flow(model, "high").q[-1] == pytest.approx(16.99999, abs=1e-5)
    assert meanfield.flow(model, "low").q[-1] == pytest.approx(meanfield.minimal(model).q)
    assert meanfield.basins(model, [1, 17]).equilibria.complete
    assert len(meanfield.flow(model, meanfield.maximal(model)).times) == 1
    with pytest.raises(ValueError, match="q0='low' needs a finite side"):
        meanfield.flow(build(None, [1], ptql.TverskyKahneman(0, 2, 1, 1), c=0), "low")


def test_a_distant_start_or_equilibrium_costs_no_accuracy(build):
    assert meanfield.flow(build(None, [2], ptql.Identity()), 1e12).q[-1] == pytest.approx(10)
    model = build(None, [0], ptql.TverskyKahneman(0, 9), discount=0.99, c=0)  # the least is -8e7
    assert meanfield.basins(model, [-1e-3, 0, 1e-3, 2]).index.tolist() == [0, 1, 2, 2]


def test_labelled_starts_are_read_by_their_labels(nine):
    pandas = pytest.importorskip("pandas")
    table = np.array([[9.0, 9], [9, 9], [3, 3], [3, 2]])
    frame = pandas.DataFrame(table).iloc[::-1, ::-1]
    assert meanfield.flow(nine, frame, 0).q[0].tolist() == table.tolist()
    expected = meanfield.basins(nine, table).index
    assert meanfield.basins(nine, frame).index == expected
    assert meanfield.basins(nine, [frame, frame.stack()]).index.tolist() == [expected] * 2
    assert meanfield.shares(nine, [frame]).index == expected


@pytest.mark.parametrize("function", [meanfield.flow, meanfield.basins, meanfield.shares])
def test_ctrl_c_keeps_what_the_flows_found(nine, monkeypatch, function):
    velocity, calls = Velocity.__call__, iter(range(40))

    def interrupting(*arguments):
        if next(calls, None) is None:
            raise KeyboardInterrupt
        return velocity(*arguments)

    monkeypatch.setattr(Velocity, "__call__", interrupting)
    with pytest.raises(ptql.Interrupted) as stop:
        function(nine, 7 if function is meanfield.flow else np.full((3, 4, 2), 7))
    result = stop.value.result
    if function is meanfield.flow:
        assert not result.finished
        assert 7 < result.q[-1].min() < 9.99
    else:
        assert result.unfinished == 3
        assert "not followed to the end" in repr(result)


def test_a_time_limit_holds_with_given_times_too(nine):
    with pytest.warns(UserWarning, match="not at the last of the times"):
        assert not meanfield.flow(nine, 7, [1, 2], time_limit=0).finished

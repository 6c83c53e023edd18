import io

import numpy as np
import pytest

import ptql
from ptql import meanfield, plot
from ptql.plot._tracked import clock
from ptql.schedules import Constant, Harmonic, Polynomial

GENTLE = ptql.Model(ptql.mdps.random(3, 2, rewards=(1, 2), seed=0), ptql.Logistic(10, 0.4, 5))


def test_errors_are_the_recorded_ones(ax, drawn):
    run = ptql.learn(GENTLE, 5000, seed=1, record=ptql.Record(100, window=50))
    plot.errors(run, ax=ax)
    history = run.history
    np.testing.assert_array_equal(drawn(ax, "Bellman")[0].T, [history.step, history.bellman_error])
    np.testing.assert_array_equal(drawn(ax, "its mean over 50")[0][:, 1], history.moving_average)
    residuals = [np.abs(meanfield.operator(GENTLE, q) - q).max() for q in history.q]
    np.testing.assert_allclose(drawn(ax, "residual")[0][:, 1], residuals)
    assert ax.get_ylim()[0] < history.moving_average.min() < max(residuals) < ax.get_ylim()[1]


def test_a_long_recording_is_thinned_and_keeps_its_ends(ax, drawn):
    plot.errors(ptql.learn(GENTLE, 10**5, seed=1, record=1), ax=ax)
    steps = drawn(ax, "Bellman")[0][:, 0]
    assert (steps[0], steps[-1], len(steps) <= 5000) == (1, 10**5, True)


def test_without_tables_there_is_the_last_residual(ax, drawn):
    many = ptql.learn_many(GENTLE, 1000, 20, seed=1, record=ptql.Record(q=False))
    plot.errors(many, ax=ax)
    np.testing.assert_allclose(np.array(drawn(ax, "residual"))[:, 0, 1], many.residual[:8])
    with pytest.raises(ValueError, match="no recorded tables"):
        plot.runs(many)


@pytest.mark.filterwarnings("error::UserWarning", "ignore::DeprecationWarning")
def test_a_run_that_never_moves(ax, drawn):
    model = ptql.Model(ptql.MDP([[[1]]], [0], 0.5), ptql.Identity())
    plot.errors(ptql.learn(model, 10, seed=1, record=True), ax=ax).figure.savefig(io.BytesIO())
    assert ax.get_yscale() == "linear"


@pytest.mark.parametrize("draw", [plot.errors, plot.runs])
@pytest.mark.parametrize("record", [None, 1000])
def test_nothing_recorded(draw, record):
    with pytest.raises(ValueError, match="record=True"):
        draw(ptql.learn(GENTLE, 10, seed=1, record=record))


@pytest.mark.parametrize("schedule", [Harmonic(), Polynomial(), Constant(0.1)])
def test_the_clock_is_the_sum_of_step_sizes(schedule):
    counts = np.array([1, 7, 4096, 5000, 10**6])
    exact = np.cumsum(schedule(np.arange(1, 10**6 + 1)))[counts - 1]
    np.testing.assert_allclose(clock(schedule, 10**6)(counts), exact, rtol=1e-4)


@pytest.mark.parametrize("from_q0", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        {"step_size": Polynomial(0.6, 10**5)},
        {"step_size": Polynomial(0.6, 10**5), "restart": None},
        {"step_size": 3e-4},
        {"step_size": 3e-4, "restart": 2},
    ],
)
def test_runs_with_small_steps_track_the_drawn_flow(options, from_q0, ax, drawn):
    q0 = GENTLE.mdp.expected_reward
    run = ptql.learn(GENTLE, 10**6, q0=q0, seed=1, record=500, **options)
    plot.runs(run, pairs=np.ndindex(3, 2), q0=q0 if from_q0 else None, ax=ax)
    assert len(drawn(ax, "flow")) == 6
    for path, flow in zip(drawn(ax, "Q("), drawn(ax, "flow"), strict=True):
        assert np.ptp(path[:, 1]) > 4
        np.testing.assert_allclose(np.interp(path[:, 0], *flow.T), path[:, 1], atol=0.25)


def test_the_flow_of_a_long_run_ends_at_the_equilibrium(ax, drawn):
    run = ptql.learn(GENTLE, 10**5, step_size=0.5, seed=1, record=True)
    plot.runs(run, pairs=[(2, 1)], ax=ax)
    assert drawn(ax, "flow")[0][-1] == pytest.approx(
        [10**5, meanfield.maximal(GENTLE).q[2, 1]], 1e-4
    )


def test_an_ensemble_shows_its_first_runs(named, ax, drawn):
    many = ptql.learn_many(named, 100, 5, q0="random", seed=1, record=True)
    plot.runs(many, pairs=[(named.mdp.state_labels[0], "sell $x$")], most=3, flow=False, ax=ax)
    np.testing.assert_array_equal(np.array(drawn(ax, "Q("))[..., 1], many.history.q[:3, :, 0, 1])
    assert len(ax.lines) == 3
    for pairs, message in (
        ([(named.mdp.state_labels[1], "sell $x$")], "must be available"),
        ([(7, 0)], "pairs must name states of the model"),
        ((0, 0), "list of one or more"),
        ([], "list of one or more"),
    ):
        with pytest.raises(ValueError, match=message):
            plot.runs(many, pairs=pairs)


def test_default_pairs_are_greedy_and_q_learning_has_no_flow(ax, drawn):
    lake = ptql.MDP.from_gymnasium("FrozenLake-v1", 0.9)
    run = ptql.td.q_learning(lake, 10**4, seed=1, record=True)
    plot.runs(run, ax=ax)
    assert [line.get_label() for line in ax.lines[4:]] == ["this learner has no mean-field flow"]
    assert {line[-1, 1] for line in drawn(ax, "Q(")} <= set(run.q.max(axis=1))


def test_one_recorded_row(ax, drawn):
    run = ptql.learn(GENTLE, 10, seed=1, record=10)
    plot.runs(run, pairs=[(0, 0)], ax=ax)
    np.testing.assert_allclose(drawn(ax, "flow")[0][:, 1], run.q[0, 0])


def test_one_trajectory_on_the_global_clock_has_the_weighted_flow(ax, drawn):
    q0 = GENTLE.mdp.expected_reward
    run = ptql.learn(GENTLE, 10**5, q0=q0, step_size=0.01, seed=1, record=True)
    plot.runs(run, pairs=np.ndindex(3, 2), q0=q0, ax=ax)
    steps, values = np.transpose(drawn(ax, "flow"))
    exact = meanfield.flow(GENTLE, q0, 0.01 * steps[:, 0], weighted=True).q
    np.testing.assert_allclose(values, exact.reshape(-1, 6), atol=0.05)


@pytest.mark.parametrize("step_size", [None, 0.02])
def test_the_flow_gets_past_taxis_ties(step_size, ax, drawn):
    model = ptql.Model(ptql.MDP.from_gymnasium("Taxi-v4", 0.9), ptql.Identity())
    run = ptql.learn(model, 10**6, step_size=step_size, seed=1, record=10**5)
    plot.runs(run, q0=0, ax=ax)
    ends = [[line[-1, 1] for line in drawn(ax, name)] for name in ("Q(", "flow")]
    assert np.ptp(ends[0]) > 10
    np.testing.assert_allclose(*ends, atol=1)


def test_nothing_is_left_out_unsaid(four, ax):
    many = ptql.learn_many(four, 100, runs=9, seed=0, record=10)
    assert plot.errors(many, ax=ax).texts[-1].get_text() == "the first 8 of 9 runs"
    assert plot.runs(many, most=2, flow=False, ax=ax).texts[-1].get_text().startswith("the first 2")
    with pytest.raises(ValueError, match="q0 is where the flow starts, but flow is False"):
        plot.runs(many, q0=7, flow=False)
    with pytest.raises(ValueError, match="this learner has none"):
        plot.runs(ptql.td.q_learning(four.mdp, 100, record=10), q0=7)

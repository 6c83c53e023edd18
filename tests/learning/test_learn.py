"""Defaults, starts, divergence and bad arguments."""

import math
from dataclasses import FrozenInstanceError, replace

import gymnasium
import numpy as np
import pytest

import ptql
from ptql.schedules import Harmonic, Polynomial


def relative_error(run, exact):
    open_pairs = run.model.mdp.available
    return np.abs(run.q[open_pairs] - exact[open_pairs]).max() / np.abs(exact[open_pairs]).max()


def assert_defaults_converge(mdp, valuation):
    model = ptql.Model(mdp, valuation, noise=ptql.CosineNoise(0.01))
    exact = ptql.meanfield.maximal(model).q
    np.testing.assert_allclose(ptql.meanfield.minimal(model).q, exact, atol=1e-6)
    early = ptql.learn(model, 200_000, seed=0)
    late = early.resume(50_000_000)
    assert (late.unvisited, late.in_box) == (0, True)
    assert relative_error(late, exact) < min(0.05, relative_error(early, exact) / 2)
    return model, exact


@pytest.mark.parametrize("valuation", [ptql.Identity(), ptql.Logistic(10, 0.4, 8)])
def test_defaults_converge_on_ruin_where_the_papers_settings_do_not(shared_data, valuation):
    mdp = ptql.MDP.from_csv(shared_data / "dra-q-la" / "ruin.csv", 0.9)
    model, exact = assert_defaults_converge(mdp, valuation)
    trapped = ptql.learn(model, 200_000, step_size=Harmonic(), restart=None, seed=0)
    assert trapped.unvisited > 0
    assert relative_error(trapped, exact) > 0.5


@pytest.mark.parametrize("valuation", [ptql.Identity(), ptql.TverskyKahneman(0, 1.5, 0.88, 0.88)])
def test_defaults_converge_on_slippery_cliff_walking(valuation):
    env = gymnasium.make("CliffWalking-v1", is_slippery=True)
    assert_defaults_converge(ptql.MDP.from_gymnasium(env, 0.95), valuation)


def test_the_papers_schedule_starves_a_large_model():
    mdp = ptql.mdps.random(100, 100, rewards=(1, 2), seed=0)
    model = ptql.Model(mdp, ptql.Logistic(10, 0.4, 5), noise=ptql.CosineNoise(0.01))
    exact = ptql.meanfield.maximal(model).q
    paper = ptql.learn(model, 10**7, q0="low", step_size=Harmonic(), seed=0)
    ours = ptql.learn(model, 10**7, q0="low", seed=0)
    assert np.abs(paper.q - exact).mean() > 0.8 * np.abs(model.box.low - exact).mean()
    assert np.abs(ours.q - exact).mean() < 0.02
    assert paper.residual > 10 * ours.residual


def test_restarts_follow_the_clock_and_traps():
    trap = ptql.MDP([[[0.5, 0.5]], [[0, 1]]], [1, 0], 0.9)
    for mdp, step_size, restart in [
        (ptql.mdps.four_equilibria(), None, 16),
        (ptql.mdps.four_equilibria(), Harmonic(), None),
        (ptql.mdps.gridworld(3, 3), 0.1, None),
        (trap, Harmonic(), 16),
    ]:
        run = ptql.learn(ptql.Model(mdp, ptql.Identity()), 1, step_size=step_size)
        assert run.restart == restart


def test_the_default_first_step_keeps_the_start():
    assert ptql.learn(ptql.Model(ptql.mdps.forest(), ptql.Identity()), 0).step_size == Polynomial()
    assert Polynomial()(1) < 0.25


def test_starts(model):
    low, high = model.box
    open_pairs = model.mdp.available
    for q0, value in [(None, 0), ("low", low), ("high", high), (2, 2)]:
        run = ptql.learn(model, 0, q0=q0)
        np.testing.assert_array_equal(run.q, np.where(open_pairs, value, -math.inf))
        assert run.unvisited == open_pairs.sum()
    drawn = ptql.learn_many(model, 0, 2000, q0="random", seed=0).q[:, open_pairs]
    np.testing.assert_allclose(np.quantile(drawn, [0, 0.5, 1]), np.linspace(low, high, 3), atol=0.1)
    assert ptql.learn_many(model, 0, 2, q0=[1, 2]).q[:, 0, 0].tolist() == [1, 2]


def test_a_start_in_any_layout_is_left_alone(model, same):
    q0 = np.arange(9.0).reshape(3, 3) / 4
    expected = ptql.learn(model, 50, q0=q0, seed=0)
    ignored = np.where(model.mdp.available, q0, np.nan)
    strided = np.repeat(q0, 2, axis=1)[:, ::2]
    for form in (q0.tolist(), q0.astype("f4"), q0.astype(">f8"), q0.T.copy().T, strided, ignored):
        same(ptql.learn(model, 50, q0=form, seed=0), expected)
    np.testing.assert_array_equal(q0, np.arange(9.0).reshape(3, 3) / 4)


def test_a_result_is_consistent_and_frozen(model):
    run = ptql.learn(model, 1000, seed=0)
    assert run.visits.sum() == run.steps == 1000
    assert not run.visits[~model.mdp.available].any()
    assert model.mdp.available[np.arange(3), run.policy].all()
    assert len(repr(run)) < 120
    with pytest.raises(ValueError, match="read-only"):
        run.q[0, 0] = 1
    with pytest.raises(FrozenInstanceError):
        run.seconds = 0


@pytest.mark.parametrize("runs", [1, 32])
@pytest.mark.parametrize("valuation", [ptql.TverskyKahneman(0, 3, 1, 1), ptql.Exponential(1)])
def test_divergence_raises(runs, valuation):
    model = ptql.Model(ptql.MDP([[[1.0]]], [-1], 0.9), valuation)
    with pytest.raises(ptql.DivergenceError, match="run 0 diverged by step"):
        ptql.learn_many(model, 100_000, runs, step_size=0.5, seed=0)


def test_discount_one_needs_an_ending():
    with pytest.raises(ValueError, match="no terminated outcome"):
        ptql.learn(ptql.Model(ptql.MDP([[[1.0]]], [1], 1), ptql.Identity()), 10)
    path = ptql.MDP.from_outcomes([0, 1], [0, 0], [1, 1], [1, 1], [-1, -1], 1, terminated=[0, 1])
    q = ptql.learn(ptql.Model(path, ptql.Identity()), 10_000).q
    np.testing.assert_allclose(q, [[-2], [-1]])


def test_a_table_learns_like_its_function(model):
    table = ptql.valuations.Table.from_function(model.valuation, -20, 20, tol=1e-10)
    a, b = (ptql.learn(m, 5000, seed=0).q for m in (model, replace(model, valuation=table)))
    np.testing.assert_allclose(a, b, atol=1e-8)


def test_the_bar_appears_only_when_asked_or_on_a_terminal(model, capsys):
    ptql.learn(model, 1000)
    assert not capsys.readouterr().err
    ptql.learn_many(model, 1000, 4, progress=True)
    assert "100%" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("settings", "error", "message"),
    [
        ({"model": None}, TypeError, "model"),
        ({"model": []}, ValueError, "empty"),
        ({"steps": -1}, ValueError, "steps"),
        ({"steps": 1.5}, (TypeError, ValueError), "steps"),
        ({"steps": 2**43}, ValueError, "steps"),
        ({"runs": 0}, ValueError, "runs"),
        ({"runs": 10**12}, ptql.TooLargeError, "reduce="),
        ({"q0": "middle"}, ValueError, "q0"),
        ({"q0": np.zeros((3, 2))}, ValueError, r"shape \(3, 3\)"),
        ({"q0": np.diag([math.nan, 0, 0])}, ValueError, r"q0 .* at \[0, 0\]"),
        ({"step_size": 2}, ValueError, "step_size"),
        ({"step_size": "harmonic"}, TypeError, "ptql.schedules"),
        ({"restart": 0}, ValueError, "restart"),
        ({"seed": -1}, ValueError, "seed"),
        ({"workers": 0}, ValueError, "workers"),
        ({"executor": "dask"}, TypeError, "get_executor"),
        ({"reduce": "mean"}, ValueError, "moments"),
        ({"reduce": "moments", "record": 1}, ValueError, "record"),
        ({"reduce": np.sum}, ValueError, "one entry for each run"),
        ({"record": 1, "steps": 10**10}, ptql.TooLargeError, "stride of"),
    ],
)
def test_bad_arguments_are_named(model, settings, error, message):
    with pytest.raises(error, match=message):
        ptql.learn_many(**{"model": model, "steps": 10, "runs": 2} | settings)

"""A result says whether it can be trusted, a hopeless run raises, and no work is lost."""

import multiprocessing
import os
import threading
import time
import tracemalloc
from concurrent.futures import (
    BrokenExecutor,
    CancelledError,
    ProcessPoolExecutor,
    ThreadPoolExecutor,
)
from functools import partial

import gymnasium
import numpy as np
import pandas as pd
import pytest

import ptql
from ptql import MDP, Model, TverskyKahneman

KINK = TverskyKahneman(gain_exponent=1, loss_exponent=1)


def one(reward, discount):
    return MDP([[[1]]], [reward], discount)


@pytest.fixture(scope="module")
def cliff():
    return MDP.from_gymnasium(gymnasium.make("CliffWalking-v1"), 0.99)


@pytest.mark.parametrize(
    "change", [{}, {"distort": "total", "noise": 0.1}, {"choice": ptql.Softmax(1, lapse=0.1)}]
)
def test_losses_that_feed_themselves_raise_early(cliff, change):
    model = Model(cliff, KINK).replace(**change)
    with pytest.raises(
        ptql.DivergenceError, match=r"reached -\S+e\+[01]\d .*losses feed themselves"
    ):
        ptql.learn(model, 10**6, seed=0)
    with pytest.raises(ptql.DivergenceError, match="losses feed themselves"):
        ptql.learn_many(model, 10**6, 16, seed=0, workers=2, reduce="moments")
    assert ptql.learn(model, 10**4, seed=0).q.min() < -1000


def test_gains_that_feed_themselves_raise_early():
    with pytest.raises(
        ptql.DivergenceError, match=r"reached \S+e\+[012]\d .*gains feed themselves"
    ):
        ptql.learn(
            Model(one(1, 0.99), TverskyKahneman(0, 1, 1.001, 1)), 10**9, q0=10**6, step_size=0.001
        )


def test_a_start_inside_the_box_is_advised_only_where_it_helps():
    with pytest.raises(ptql.DivergenceError, match=r"lower discount$"):
        ptql.learn(Model(one(-1, 0.9), KINK), 10**5)
    with pytest.raises(ptql.DivergenceError, match="start inside"):
        ptql.learn(Model(one(1, 0.5), ptql.Exponential(-0.1)), 10**5, q0=100)


def test_large_values_that_settle_do_not_raise(cliff):
    assert ptql.learn(Model(cliff, TverskyKahneman()), 10**6, seed=0).q.min() < -500
    assert ptql.learn(Model(one(-1e9, 0.4), KINK), 10**6).q.item() == pytest.approx(-1e10)
    far = ptql.learn(Model(one(1, 0.5), KINK), 10**4, q0=1e100, step_size=0.5)
    assert far.q.item() == pytest.approx(2)
    # Each of 60 steps to the end more than doubles the loss, but the chain does end.
    states = np.arange(60)
    chain = MDP.from_outcomes(
        states, 0 * states, (states + 1) % 60, [1] * 60, [-1] * 60, 0.99, terminated=states == 59
    )
    run = ptql.learn(Model(chain, KINK), 10**5, step_size=0.5, seed=0)
    assert run.q.min() == pytest.approx((1 - 2.2275**60) / 1.2275)


def test_low_and_high_reach_the_extreme_equilibria():
    model = Model(one(1, 0.8), ptql.Logistic(20, 2, 10))
    for q0, extreme in (("low", ptql.meanfield.minimal), ("high", ptql.meanfield.maximal)):
        run = ptql.learn(model, 10**5, q0=q0, seed=0)
        assert run.q.item() == pytest.approx(extreme(model).q.item())
        assert run.in_box
    assert run.q.item() == pytest.approx(16.99999)
    assert ptql.learn_many(model, 0, 99, q0="random").q.max() <= model.box.high
    assert not ptql.learn(model, 9, q0=10).in_box
    assert (ptql.learn(model, 0, q0=ptql.meanfield.maximal(model)).q > 16).all()


def test_every_repr_shows_the_residual_and_the_restart_rule():
    model = Model(ptql.mdps.riverswim(), epsilon=0)
    for step_size, restart in ((None, "restart=16"), (0.1, "restart=None")):
        run = ptql.learn(model, 1000, step_size=step_size, seed=0)
        many = partial(ptql.learn_many, steps=1000, runs=1, step_size=step_size, seed=0)
        for result in (run, many(model), many([model]), many(model, reduce="moments")):
            assert f"residual={run.residual:.3g}, {restart}" in repr(result)


def test_a_repr_skips_a_costly_residual_and_survives_a_failing_one(monkeypatch, model):
    calls = []
    monkeypatch.setattr("ptql.meanfield._batches.residuals", lambda *_: calls.append(1) or 1 / 0)
    large = Model(ptql.mdps.random(60, 60, seed=0), TverskyKahneman(), distort="total", noise=0.05)
    assert "residual not computed, restart=16" in repr(ptql.learn(large, 1))
    assert not calls
    assert "residual not computed, restart=16" in repr(ptql.learn(model, 1))


def test_a_run_at_an_unstable_equilibrium_tells_so():
    runs = ptql.learn_many(Model(one(0, 0.99), TverskyKahneman()), 10**5, 3, q0=[0, 1, -1e3])
    assert runs.unstable.tolist() == [True, False, False]
    assert (runs[0].residual, runs[0].unstable) == (0, True)
    assert ["UNSTABLE" in repr(each) for each in (runs, runs[0], runs[1])] == [True, True, False]


def test_a_shutdown_is_an_error_that_keeps_the_work(model):
    with ThreadPoolExecutor(1) as pool:
        pool.submit(time.sleep, 0.5)
        threading.Timer(0.1, pool.shutdown, (False,), {"cancel_futures": True}).start()
        with pytest.raises((CancelledError, RuntimeError), match=r"shut ?down") as stop:
            ptql.learn_many(model, 10, 640, executor=pool, seed=0)
    assert stop.value.result.runs == 640


def _fatal(pool_submit, tasks, *arguments):
    tasks.append(arguments)
    return pool_submit(os._exit, 1) if len(tasks) == 7 else pool_submit(*arguments)


@pytest.mark.parametrize("reduce", [None, "moments"])
def test_a_dead_worker_loses_no_finished_block(model, same, reduce):
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        pool.submit = partial(_fatal, pool.submit, [])
        with pytest.raises(BrokenExecutor) as stop:
            ptql.learn_many(model, 50, 256, executor=pool, workers=8, seed=0, reduce=reduce)
    if reduce:
        assert stop.value.result.runs == 192
    else:
        assert stop.value.result.steps_done.tolist() == [50] * 192 + [0] * 64
        same(stop.value.result.resume(0), ptql.learn_many(model, 50, 256, seed=0))


def test_the_policy_of_an_ensemble_copies_no_tables():
    runs = ptql.learn_many(Model(ptql.mdps.random(10, 100, seed=0)), 5, 2000, q0="random", seed=0)
    tracemalloc.start()
    policy, peak = runs.policy, tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < runs.q.nbytes / 10
    assert (policy == runs.q.argmax(axis=-1)).all()


def test_labelled_input_is_read_by_its_labels():
    mdp = MDP.from_outcomes(list("aabb"), list("xyxy"), list("abab"), [1] * 4, [0] * 4, 0.5)
    frame = pd.DataFrame([[4, 3], [2, 1]], ["b", "a"], ["y", "x"])
    assert ptql.learn(Model(mdp), 0, q0=frame).q.tolist() == [[1, 2], [3, 4]]
    assert ptql.learn_many(Model(mdp), 0, 2, q0=frame["x"]).q[1].tolist() == [[1, 1], [3, 3]]
    assert ptql.learn_many(Model(mdp), 0, 2, q0=pd.Series([5, 6])).q[:, 0, 0].tolist() == [5, 6]
    with pytest.raises(ValueError, match="q0"):
        ptql.learn(Model(mdp), 0, q0=frame.iloc[:1])

    frame = frame.set_axis([1, 0]).set_axis([1, 0], axis=1)
    agent = ptql.Agent(2, 2, discount=0, epsilon=0, q0=frame, available=frame < 4)
    assert agent.q.tolist() == [[1, 2], [3, -np.inf]]
    only_first = pd.Series([False, True], [1, 0])
    assert agent.act(0, only_first) == 0
    agents = ptql.Population(2, 2, 2, discount=0, q0=frame, epsilon=0)
    assert agents.act(0, only_first).tolist() == [0, 0]
    assert agents.act(0, pd.DataFrame([[0, 1], [1, 0]], [7, 3], [1, 0])).tolist() == [0, 1]

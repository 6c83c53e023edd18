"""A seed fixes every bit, however the work is cut up."""

import pickle
from dataclasses import replace

import numpy as np
import pytest

import ptql
from ptql.schedules import Harmonic

VALUATIONS = [
    ptql.Identity(),
    ptql.Logistic(4, 2, 1),
    ptql.TverskyKahneman(0.3),
    ptql.Exponential(0.05),
    ptql.valuations.Table([-30, 0, 1, 30], [-3, 0, 2, 3]),
]


@pytest.mark.parametrize("valuation", VALUATIONS, ids=lambda u: type(u).__name__)
@pytest.mark.parametrize("distort", ["future", "total"])
@pytest.mark.parametrize("step_size", [None, Harmonic(), 0.1])
def test_lanes_and_cpu_paths(model, same, cpu_path, valuation, distort, step_size):
    model = replace(model, valuation=valuation, distort=distort)
    settings = {"q0": 0, "step_size": step_size, "seed": 5}
    many, one = ptql.learn_many(model, 700, 43, **settings), ptql.learn(model, 700, **settings)
    with ptql.cpu.use("baseline"):
        same(many, ptql.learn_many(model, 700, 43, workers=43, **settings))  # a run at a time
    same(one, many[0])


@pytest.mark.parametrize(("states", "actions"), [(1, 1), (2, 60), (30, 5), (300, 2)])
@pytest.mark.parametrize("half_width", [0, 0.01, 3])
def test_run_i_does_not_depend_on_the_number_of_runs(cpu_path, states, actions, half_width):
    mdp = ptql.mdps.random(states, actions, rewards=(1, 2), seed=0)
    model = ptql.Model(mdp, ptql.Logistic(10, 2, 5), noise=ptql.CosineNoise(half_width))
    with ptql.cpu.use("baseline"):
        expected = ptql.learn_many(model, 3000, 41, q0="random", seed=2).q
    for runs in (1, 7, 8, 33):
        q = ptql.learn_many(model, 3000, runs, q0="random", seed=2).q
        assert q.tobytes() == expected[:runs].tobytes()
    assert actions == 1 or len({table.tobytes() for table in expected}) == 41


@pytest.mark.parametrize("step_size", [None, Harmonic(7)])
@pytest.mark.parametrize(("first", "second"), [(0, 50), (1, 1), (16, 0), (333, 1000)])
def test_n_steps_and_then_m(model, same, step_size, first, second):
    settings = {"q0": "random", "step_size": step_size, "seed": 3}
    run = ptql.learn(model, first, **settings)
    before = run.q.copy()
    same(run.resume(second), ptql.learn(model, first + second, **settings))
    np.testing.assert_array_equal(run.q, before)
    runs = ptql.learn_many(model, first, 19, **settings)
    whole = ptql.learn_many(model, first + second, 19, **settings)
    same(runs.resume(second, workers=2), whole)
    same(runs[11].resume(second), whole[11])
    same(pickle.loads(pickle.dumps(runs)).resume(second), whole)


@pytest.mark.parametrize(
    "seed", [None, 2**100, [1, 2], np.random.SeedSequence(1), np.random.default_rng(1)]
)
def test_any_seed_is_recorded(model, same, seed):
    run = ptql.learn(model, 100, seed=seed)
    same(run, ptql.learn(model, 100, seed=run.seed))
    assert run.q.tobytes() != ptql.learn(model, 100, seed=run.seed + 1).q.tobytes()


def test_a_sweep_is_its_models_run_apart(model, same):
    other = ptql.Model(ptql.mdps.forest(), ptql.Identity())
    models = [model, replace(model, epsilon=0.5), other]
    sweep = ptql.learn_many(models, 500, 9, seed=1, workers=2)
    for each, result in zip(models, sweep, strict=True):
        same(result, ptql.learn_many(each, 500, 9, seed=1))
    assert ptql.learn_many(models[:2], 5, 9).q.shape == (2, 9, 3, 3)


@pytest.mark.parametrize("clock", ["global", "pair"])
def test_counters_pass_two_to_the_32(clock, same):
    model = ptql.Model(ptql.MDP([[[1.0]]], [1], 0), ptql.Identity())
    settings = {"q0": 0, "step_size": Harmonic(1, clock), "seed": 0}
    for young in (ptql.learn(model, 0, **settings), ptql.learn_many(model, 0, 8, **settings)):
        counts = {name: young._state.arrays[name] + 2**32 - 5 for name in ("steps", "visits")}
        old = replace(young, _state=replace(young._state, arrays=young._state.arrays | counts))
        later = old.resume(1000)
        assert later.steps == later.visits.min() == 2**32 + 995
        np.testing.assert_allclose(later.q, 1000 / (2**32 + 995), rtol=1e-12)
        same(later, old.resume(3).resume(997))

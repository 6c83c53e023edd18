"""Runs in lanes get the bits of the scalar step, whatever they share their lanes with."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields

import numpy as np
import pytest

import ptql
from ptql.schedules import Harmonic, Polynomial

RECORD = ptql.Record(37, window=50)
STEPS = 1200


def random_mdp(rng, states, actions, kind):
    """Each kind takes another way through the alias tables."""
    if kind in ("dense", "sparse", "tied"):
        return ptql.mdps.random(
            states,
            actions,
            rewards=(1, 1 if kind == "tied" else 2),
            successors=min(2, states) if kind == "sparse" else None,
            seed=rng,
        )
    counts = rng.integers(kind == "uneven", 4, states * actions)  # a pair with none is unavailable
    counts[::actions] += 1
    counts[-1] += 1
    pair = np.repeat(np.arange(counts.size), counts)
    outcomes = rng.integers(states, size=len(pair)), 1 / counts[pair], rng.uniform(1, 2, len(pair))
    ends = rng.random(len(pair)) < 0.1
    return ptql.MDP.from_outcomes(*np.divmod(pair, actions), *outcomes, 0.8, terminated=ends)


def random_learner(rng, logit, law):
    valuations = ptql.Logistic(10, 2, rng.uniform(4, 6)), ptql.TverskyKahneman(rng.random())
    chance = rng.choice([0, 0.05, 0.5, 1])
    softmax = ptql.Softmax(rng.choice([0, 3, 1e4]), stickiness=rng.choice([0, 1]), lapse=chance)
    return ptql.Learner(
        valuations[rng.random() < 0.1],
        choice=softmax if logit else ptql.EpsilonGreedy(chance),
        noise=law(rng.choice([0, 0.01, 0.1, 3])),
    )


def assert_as_alone(runs, begun):
    for index in range(runs.runs):
        found, alone = runs[index], begun[index].resume(STEPS)
        assert found.q.tobytes() == alone.q.tobytes()
        assert np.array_equal(found.extremes, alone.extremes)
        assert np.array_equal(found.visits, alone.visits)
        ours, theirs = vars(found.history), vars(alone.history)
        for field in fields(alone.history):
            assert ours[field.name].tobytes() == theirs[field.name].tobytes(), field.name


KINDS = "dense", "sparse", "tied", "uneven", "masked"
LAWS = ptql.CosineNoise, ptql.UniformNoise, ptql.NormalNoise


@pytest.mark.parametrize("seed", range(20))
def test_an_ensemble(cpu_path, seed):
    rng = np.random.default_rng(seed)
    mdp = random_mdp(rng, rng.choice([1, 3, 9]), rng.choice([1, 2, 3, 7, 40]), KINDS[seed % 5])
    model = ptql.Model(mdp, random_learner(rng, seed % 4 == 3, LAWS[seed % 3]))
    settings = {"q0": 5, "step_size": (None, 0.1)[seed % 2], "seed": seed, "record": RECORD}
    begun = ptql.learn_many(model, 0, 41, **settings)
    assert_as_alone(begun.resume(STEPS - 77).resume(77), begun)


@pytest.mark.parametrize("seed", range(10))
def test_models_that_differ_in_every_number(cpu_path, seed):
    rng = np.random.default_rng(seed)
    kinds = [KINDS[seed % 5]] * 17 + list(rng.choice(KINDS[1:4], 4))
    models = [
        ptql.Model(
            random_mdp(rng, 4, 3 + seed, kind).replace(discount=rng.uniform(0.5, 0.9)),
            random_learner(rng, seed % 2, LAWS[seed % 3]),
        )
        for kind in kinds
    ]
    settings = {"q0": 5, "seed": seed, "record": RECORD}
    found, begun = (ptql.learn_many(models, steps, 2, **settings) for steps in (STEPS, 0))
    for runs, start in zip(found, begun, strict=True):
        assert_as_alone(runs, start)


@pytest.mark.parametrize("clock", ["global", "pair"])
def test_a_sweep_of_schedules(model, cpu_path, clock):
    sizes = [Polynomial(0.6, offset, clock=clock) for offset in range(8)]
    sizes += [Harmonic(block, clock) for block in range(1, 9)] + [0.1, 0.2]
    settings = {"sweep": {"step_size": sizes}, "seed": 0, "record": RECORD}
    found, begun = (ptql.learn_many(model, steps, 1, **settings) for steps in (STEPS, 0))
    for runs, start in zip(found, begun, strict=True):
        assert_as_alone(runs, start)


@pytest.mark.parametrize("reduce", [None, "moments"])
def test_workers_change_no_bit_of_a_sweep(model, reduce):
    def means(**workers):
        sweep = {"midpoint": np.linspace(0, 2, 30)}
        found = ptql.learn_many(model, 300, 3, sweep=sweep, seed=0, reduce=reduce, **workers)
        return np.array([each.mean if reduce else each.q for each in found]).tobytes()

    with ThreadPoolExecutor(2) as pool:
        assert means() == means(workers=3) == means(workers=90) == means(executor=pool)


def test_one_point_of_a_sweep_diverges_among_others_that_go_far():
    mdp = ptql.MDP([[[1]]], [-1], 0.9)
    curves = [ptql.TverskyKahneman(0, aversion, 1, 1) for aversion in [1] * 5 + [2] + [1] * 10]
    with pytest.raises(ptql.DivergenceError, match="losses feed themselves"):
        ptql.learn_many([ptql.Model(mdp, each) for each in curves], 10**5, 1, step_size=0.1)
    del curves[5]
    found = ptql.learn_many([ptql.Model(mdp, u) for u in curves], 10**4, 1, step_size=0.1, q0=1e12)
    assert found.q.ravel() == pytest.approx(-10)

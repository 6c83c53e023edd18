"""Runs that stop are the runs of `learn`, and stop at the first step in the target."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

import ptql
from ptql import meanfield
from ptql.escape import Above, Below, first_passage
from ptql.schedules import Harmonic, Polynomial
from tests.escape.cases import A_LOW, CURVE, LEAN, TOP, TRAP, A, V

RANDOM = ptql.mdps.random(5, 3, 0.8, rewards=(0, 4), seed=1)
LEARNERS = [
    ptql.Learner(CURVE),
    ptql.Learner(CURVE, distort="total", noise=ptql.NormalNoise(0.3)),
    ptql.Learner(CURVE, choice=ptql.Softmax(2, stickiness=1, lapse=0.1), noise=0.2),
    ptql.Learner(rule="q_learning"),
    ptql.Learner(ptql.TverskyKahneman(), rule="utility_q_learning", choice=ptql.Softmax(1)),
]


@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.parametrize("mdp", [RANDOM, V.mdp], ids=["dense", "episodic"])
@pytest.mark.parametrize(
    ("step_size", "restart"), [(0.2, None), (Polynomial(), 7), (Harmonic(20), None)]
)
def test_each_run_stops_where_its_record_first_enters(learner, mdp, step_size, restart):
    model = ptql.Model(mdp, learner)
    shared = {"runs": 70, "step_size": step_size, "restart": restart, "seed": 3}
    history = ptql.learn_many(model, 150, q0=0, record=1, **shared).history.q
    weights = np.random.default_rng(0).random(mdp.available.shape) * mdp.available
    means = (np.where(mdp.available, history, 0) * weights).sum(axis=(2, 3)) / weights.sum()
    upward = means.max() > -means.min()
    furthest = np.sort((means if upward else -means).max(axis=1))
    level = max(furthest[furthest < furthest[-1]][-20:].mean(), 1e-3) * (1 + 1e-7)
    inside = (means if upward else -means) >= level
    target = Above(level, weights) if upward else Below(-level, weights)

    found = first_passage(model, 0, target, max_steps=150, **shared)

    assert 0 < found.censored < 70
    np.testing.assert_array_equal(found.arrived, inside.any(axis=1))
    np.testing.assert_array_equal(
        found.steps, np.where(found.arrived, inside.argmax(axis=1) + 1, 150)
    )
    np.testing.assert_array_equal(found.q, history[np.arange(70), found.steps - 1])


def test_every_cpu_path_gives_the_same_bits(cpu_path):
    def run():
        return first_passage(V, TRAP, TOP, runs=100, step_size=0.3, max_steps=3000, seed=0)

    found = run()
    with ptql.cpu.use("baseline"):
        np.testing.assert_array_equal(found.q, run().q)


def test_the_mean_is_the_exact_one():
    found = first_passage(A, A_LOW, Above(8), runs=20_000, step_size=0.28, max_steps=10**6, seed=0)
    assert found.mean() == pytest.approx(1016.998, rel=0.02)
    assert "all arrived" in repr(found)


def test_a_level_that_is_met_exactly_counts():
    model = ptql.Model(ptql.MDP([[[1]]], [0.1], 0))
    settings = {"runs": 1, "step_size": 1, "max_steps": 9}
    assert first_passage(model, 0, Above(0.1), **settings).steps == [1]
    assert first_passage(model, 0, Above(np.nextafter(0.1, 1)), **settings).censored == 1
    assert first_passage(model, 0, Below(0), **settings).steps == [0]


def test_an_equilibrium_is_reached_halfway_from_the_saddle():
    low, saddle, high = (each.q.item() for each in meanfield.equilibria(A))
    settings = {"runs": 50, "step_size": 0.28, "max_steps": 10**6, "seed": 0}
    halfway = first_passage(A, low, Above((saddle + high) / 2), **settings).steps
    for target in (meanfield.maximal(A), None):
        np.testing.assert_array_equal(first_passage(A, low, target, **settings).steps, halfway)
    np.testing.assert_array_equal(
        first_passage(A, low, meanfield.equilibria(A)[1], **settings).steps,
        first_passage(A, low, Above(saddle), **settings).steps,
    )


def test_a_run_that_scores_by_best_entries_stops_at_its_first_chance():
    model = ptql.Model(
        ptql.mdps.random(10, 4, 0.8, rewards=(0, 4), seed=0), ptql.Logistic(10, 1, 7.8)
    )
    high = meanfield.equilibria(model).stable[1]
    (core,) = ptql.escape._landscape.landscape(model).core(1)
    shared = {"runs": 40, "step_size": 0.3, "restart": None, "seed": 0}
    start = meanfield.equilibria(model)[1].q + 0.5
    inside = core(ptql.learn_many(model, 300, q0=start, record=1, **shared).history.q) >= 0
    found = first_passage(model, start, high, max_steps=300, **shared)
    assert found.steps.min() > 0 < found.arrived.sum()
    np.testing.assert_array_equal(found.steps, np.where(inside.any(1), inside.argmax(1) + 1, 300))


def test_censored_runs_are_never_averaged_in():
    found = first_passage(A, A_LOW, Above(8), runs=500, step_size=0.28, max_steps=1000, seed=0)
    assert f"{found.censored} censored" in repr(found)
    with pytest.raises(ValueError, match="have not arrived"):
        found.mean()
    np.testing.assert_allclose(found.survival([0, 1000, 1001]), [1, found.censored / 500, np.nan])


def test_memory_does_not_grow_with_the_steps():
    tracemalloc.start()
    first_passage(A, A_LOW, Above(50), runs=64, step_size=0.1, max_steps=300_000)
    assert tracemalloc.get_traced_memory()[1] < 10**6
    tracemalloc.stop()


def test_weights_by_label_by_state_and_by_pair_agree():
    lean = V.mdp.state_labels.index("lean")
    by_state = np.arange(V.mdp.states) == lean
    steps = [
        first_passage(V, TRAP, Above(-15, w), runs=9, step_size=0.2, max_steps=10**5, seed=0).steps
        for w in (LEAN, {"lean": 3}, by_state, np.outer(by_state, np.ones(V.mdp.actions)))
    ]
    np.testing.assert_array_equal(steps, [steps[0]] * 4)


def test_divergence_is_an_error():
    model = ptql.Model(
        ptql.MDP([[[1]]], [-1], 0.9), ptql.TverskyKahneman(loss_exponent=1, loss_aversion=2)
    )
    with pytest.raises(ptql.DivergenceError):
        first_passage(model, -1, Above(5), runs=3, step_size=0.5, max_steps=10**6)


@pytest.mark.parametrize(
    ("change", "error", "words"),
    [
        ({"until": 8}, TypeError, "use escape.Above"),
        ({"until": Above(8, [1, 2])}, ValueError, "weights must have shape"),
        ({"until": Above(8, [[-1]])}, ValueError, "at least 0"),
        ({"until": Above(8, 0)}, ValueError, "positive at some"),
        ({"until": TOP}, ValueError, "until.q must have shape"),
        ({"until": replace(meanfield.maximal(A), q=np.ones((1, 1)))}, ValueError, "another model"),
        (
            {"until": None, "model": A.replace(valuation=ptql.Identity(), rule="q_learning")},
            ValueError,
            "give until",
        ),
        ({"start": np.nan}, ValueError, "start must be finite"),
        ({"start": "middle"}, ValueError, "start"),
        ({"runs": 0}, ValueError, "runs"),
        ({"runs": 10**12}, ptql.TooLargeError, "GiB"),
        ({"max_steps": -1}, ValueError, "max_steps"),
        ({"step_size": 2}, ValueError, "step_size"),
        ({"time_limit": -1}, ValueError, "time_limit"),
    ],
)
def test_bad_arguments_are_named(change, error, words):
    good = {"model": A, "start": 2, "until": Above(8), "runs": 2, "step_size": 0.1, "max_steps": 5}
    with pytest.raises(error, match=words):
        first_passage(**good | change)

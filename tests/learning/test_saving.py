import copy
import pickle
from dataclasses import replace

import numpy as np
import pytest

import ptql


@pytest.mark.parametrize(
    "valuation",
    [ptql.Identity(), ptql.TverskyKahneman(1), ptql.valuations.Table([-40, 0, 40], [-3, 0, 2])],
)
def test_a_saved_run_goes_on(model, same, tmp_path, valuation):
    model = replace(model, valuation=valuation, distort="total")
    run = ptql.learn(model, 500, step_size=ptql.schedules.Harmonic(3), record=10, seed=2**90)
    run.save(tmp_path / "run.npz")
    loaded = ptql.Run.load(tmp_path / "run.npz")
    same(loaded.resume(100), run.resume(100))
    np.testing.assert_array_equal(loaded.history.q, run.history.q)
    assert (loaded.seed, loaded.model.mdp, loaded.model.distort) == (2**90, model.mdp, "total")
    with np.load(tmp_path / "run.npz", allow_pickle=False) as arrays:
        assert all(arrays[name].dtype != object for name in arrays)


def test_a_saved_ensemble_keeps_its_rule(rough, same, tmp_path):
    runs = ptql.td.utility_q_learning(rough, 300, ptql.Exponential(0.1), level=0.1, runs=9)
    runs.save(tmp_path / "runs.npz")
    same(ptql.Ensemble.load(tmp_path / "runs.npz").resume(50), runs.resume(50))
    runs[4].save(tmp_path / "one.npz")
    same(ptql.Run.load(tmp_path / "one.npz").resume(50), runs.resume(50)[4])


def wander(learner, steps):
    rng, state = np.random.default_rng(0), 0
    for next_state in rng.integers(3, size=steps):
        action = learner.act(state)
        learner.observe(state, action, 0.3 * action + state, next_state)
        state = next_state
    return learner


@pytest.mark.parametrize("size", [None, 5])
def test_agents_go_on_after_saving_pickling_and_copying(same, tmp_path, size):
    settings = {"discount": 0.8, "noise": ptql.CosineNoise(0.5), "epsilon": 0.3}
    if size:
        learner = ptql.Population(
            5, 3, 4, [ptql.Logistic(4, k + 1, 1) for k in range(5)], **settings
        )
    else:
        learner = ptql.Agent(3, 4, ptql.Logistic(4, 1, 1), **settings)
    wander(learner, 101).save(tmp_path / "agent.npz")
    loaded = type(learner).load(tmp_path / "agent.npz")
    twins = loaded, pickle.loads(pickle.dumps(learner)), copy.copy(learner), copy.deepcopy(learner)
    wander(learner, 50)
    for twin in twins:
        assert twin.steps == 101
        same(wander(twin, 50), learner)


def test_models_and_summaries_pickle(model, same):
    same(ptql.learn(pickle.loads(pickle.dumps(model)), 99, seed=0), ptql.learn(model, 99, seed=0))
    summary = ptql.learn_many(model, 10, 5, reduce="moments")
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(summary)).mean, summary.mean)


def test_foreign_and_truncated_files_are_refused(model, tmp_path):
    path = tmp_path / "file.npz"
    ptql.learn(model, 10).save(path)
    with pytest.raises(ValueError, match="Run"):
        ptql.Agent.load(path)
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(ValueError, match=r"file\.npz"):
        ptql.Run.load(path)
    np.savez(path, q=np.zeros(3))
    with pytest.raises(ValueError, match=r"file\.npz"):
        ptql.Run.load(path)


@pytest.mark.parametrize("kind", [ptql.Run, ptql.Agent, ptql.Population])
def test_an_altered_array_is_refused_or_harmless(model, tmp_path, kind):
    saved = {
        ptql.Run: ptql.learn(model, 50, record=5),
        ptql.Agent: wander(ptql.Agent(3, 2, discount=0.5), 9),
        ptql.Population: wander(ptql.Population(4, 3, 2, discount=0.5), 9),
    }[kind]
    saved.save(path := tmp_path / "file.npz")
    np.testing.assert_array_equal(kind.load(path).q, saved.q)
    with np.load(path) as file:
        arrays = dict(file)
    refused = 0
    for name, array in arrays.items():
        if array.dtype.kind not in "if":
            continue
        for altered in (array[..., :-1], array[:0], -array - 2, array + 10**9, array.astype("f4")):
            np.savez(path, **arrays | {name: altered})
            try:
                loaded = kind.load(path)
                later = loaded.resume(50) if kind is ptql.Run else wander(loaded, 5)
            except ValueError:
                refused += 1
            else:
                assert not np.isnan(later.q).any()
    assert refused > len(arrays)


def test_unpickling_from_buffers_at_odd_addresses(model, same):
    """Dask hands over arrays as views of one message."""

    def sent(original):
        buffers = []
        data = pickle.dumps(original, 5, buffer_callback=buffers.append)
        return pickle.loads(data, buffers=[memoryview(b"." + each.raw())[1:] for each in buffers])

    run, crowd = ptql.learn(model, 50), ptql.Population(4, 3, 2, discount=[0, 0.1, 0.2, 0.3])
    mdp = sent(run).model.mdp
    assert all(each.flags.aligned for each in (mdp.offsets, mdp.next_state, mdp.probability))
    same(sent(run).resume(50), run.resume(50))
    same(wander(sent(crowd), 20), wander(crowd, 20))

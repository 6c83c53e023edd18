from dataclasses import fields

import numpy as np
import pytest

import ptql
from ptql import Record


def test_every_row_describes_its_update(model):
    run = ptql.learn(model, 500, q0=1, restart=None, seed=0, record=Record(1, window=20))
    history, mdp = run.history, model.mdp
    tables = np.nan_to_num([ptql.learn(model, 0, q0=1).q, *history.q])
    changes = np.abs(np.diff(tables, axis=0))
    rows = np.arange(500), history.state, history.action
    np.testing.assert_array_equal(history.bellman_error, changes[rows])
    np.testing.assert_array_equal(history.bellman_error, changes.sum(axis=(1, 2)))
    means = [history.bellman_error[max(0, n - 20) : n].mean() for n in history.step]
    np.testing.assert_allclose(history.moving_average, means, rtol=1e-12)
    np.testing.assert_array_equal(history.q[-1], run.q)

    pair = np.repeat(np.arange(9), np.diff(mdp.offsets))
    possible = set(zip(pair, mdp.next_state, mdp.reward, mdp.terminated, strict=True))
    taken = 3 * history.state + history.action, history.next_state, history.reward
    assert set(zip(*taken, history.terminated, strict=True)) == possible
    going_on = ~history.terminated[:-1]
    np.testing.assert_array_equal(history.next_state[:-1][going_on], history.state[1:][going_on])


def assert_rows_equal(part, whole, index):
    for field in fields(part):
        np.testing.assert_array_equal(getattr(part, field.name), getattr(whole, field.name)[index])


def test_a_stride_picks_rows_and_changes_nothing(model, same):
    every, some = (ptql.learn(model, 1000, seed=0, record=stride) for stride in (1, 37))
    assert_rows_equal(some.history, every.history, slice(36, None, 37))
    same(some, ptql.learn(model, 1000, seed=0))
    assert ptql.learn(model, 10, record=11).history.q.shape == (0, 3, 3)
    assert ptql.learn(model, 10).history is None


def test_a_resumed_recording_goes_on(model):
    whole = ptql.learn_many(model, 3000, 5, seed=0, record=7)
    resumed = ptql.learn_many(model, 1234, 5, seed=0, record=7, workers=2).resume(1766)
    assert whole.history.q.shape == (5, 3000 // 7, 3, 3)
    assert_rows_equal(resumed.history, whole.history, ...)
    np.testing.assert_array_equal(whole[3].history.reward, whole.history.reward[3])


def test_memory_is_bounded(model):
    assert len(ptql.learn(model, 10**6, record=True).history) == 1000
    history = ptql.learn(model, 10**6, record=Record(max_bytes=20_000)).history
    assert 0 < sum(getattr(history, field.name).nbytes for field in fields(history)) < 20_000
    assert ptql.learn(model, 100, record=Record(1, q=False)).history.q is None
    with pytest.raises(ptql.TooLargeError, match="stride of"):
        ptql.learn(model, 10**6, record=Record(1, max_bytes=20_000))

"""Threads, process pools and Dask give the bits of a serial run."""

import itertools
import os
import signal
import threading
import tracemalloc
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from multiprocessing import get_all_start_methods, get_context

import numpy as np
import pytest

import ptql
from ptql._learning.runs import parallel
from ptql._util.progress import Progress

SETTINGS = {"steps": 2000, "runs": 150, "q0": "random", "seed": 4}
LARGEST_ENTRY = partial(np.max, axis=(1, 2))


@pytest.fixture(scope="module")
def serial(model):
    return ptql.learn_many(model, **SETTINGS)


@pytest.mark.parametrize("workers", [2, 3, 200, -1, np.int64(-1)])
def test_threads(model, serial, same, workers):
    same(ptql.learn_many(model, **SETTINGS, workers=workers), serial)


@pytest.mark.parametrize("method", sorted({"fork", "spawn"} & {*get_all_start_methods()}))
def test_a_process_pool_even_forked_after_threads_were_used(model, serial, same, method):
    ptql.learn_many(model, **SETTINGS, workers=2)
    with ProcessPoolExecutor(2, get_context(method)) as pool:
        same(ptql.learn_many(model, **SETTINGS, executor=pool), serial)
        same(pool.submit(ptql.learn_many, model, **SETTINGS, workers=2).result(60), serial)
        summary = ptql.learn_many(model, **SETTINGS, executor=pool, reduce=LARGEST_ENTRY)
    np.testing.assert_array_equal(summary.values, LARGEST_ENTRY(serial.q))


def test_a_model_travels_once_a_block(model):
    class Counting(ThreadPoolExecutor):
        tasks = 0

        def submit(self, *arguments):
            self.tasks += 1
            return super().submit(*arguments)

    with Counting(2) as pool:
        ptql.learn_many(model, 10, 10_000, executor=pool, workers=4)
    assert pool.tasks == 4


def test_a_remote_block_that_reports_back_early_goes_on(model, same, monkeypatch):
    monkeypatch.setattr(parallel, "_LEASE_SECONDS", 0)
    monkeypatch.setattr("ptql._learning.runs.state.SLICE_SECONDS", 1e-4)
    settings = {"steps": 30_000, "runs": 20, "seed": 0}
    expected = ptql.learn_many(model, **settings, record=1000)
    with ThreadPoolExecutor(2) as pool:
        remote = ptql.learn_many(model, **settings, record=1000, executor=pool)
        summary = ptql.learn_many(model, **settings, reduce=LARGEST_ENTRY, executor=pool)
    same(remote, expected)
    np.testing.assert_array_equal(remote.history.q, expected.history.q)
    np.testing.assert_array_equal(summary.values, LARGEST_ENTRY(expected.q))


def test_dask_with_the_loss_of_a_worker(model, serial, same, tmp_path):
    from distributed import Client, LocalCluster

    cluster = LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None,
        local_directory=tmp_path, silence_logs=50,
    )  # fmt: skip
    with cluster, Client(cluster) as client:
        same(ptql.learn_many(model, **SETTINGS, executor=client.get_executor()), serial)

        def kill_the_first_worker_here(q):
            try:
                (tmp_path / "lost").touch(exist_ok=False)
            except FileExistsError:
                return q
            os._exit(1)

        before = set(client.run(os.getpid).values())
        summary = ptql.learn_many(
            model, **SETTINGS, executor=client.get_executor(), reduce=kill_the_first_worker_here
        )
        assert len(before - set(client.run(os.getpid).values())) == 1
    assert summary.values.tobytes() == serial.q.tobytes()


def test_moments_match_the_tables_for_any_workers(model, serial):
    one, three = (ptql.learn_many(model, **SETTINGS, reduce="moments", workers=n) for n in (1, 3))
    assert (one.mean.tobytes(), one.variance.tobytes()) == (
        three.mean.tobytes(),
        three.variance.tobytes(),
    )
    np.testing.assert_allclose(one.mean, serial.q.mean(axis=0), rtol=1e-13)
    open_pairs = model.mdp.available
    np.testing.assert_allclose(one.variance[open_pairs], serial.q[:, open_pairs].var(axis=0))
    assert (one.runs, one.in_box, one.unvisited) == (150, True, 0)


def test_a_million_reduced_runs_keep_no_tables(model):
    tracemalloc.start()
    summary = ptql.learn_many(model, 1, 10**6, reduce="moments", seed=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert summary.runs == 10**6
    assert peak < 10**6 * summary.mean.nbytes / 20


def test_threads_that_share_a_new_model(same):
    def new():
        return ptql.Model(ptql.mdps.random(60, 5, seed=0), ptql.Logistic(5, 1, 2))

    shared = new()
    with ThreadPoolExecutor(6) as pool:
        runs = pool.map(lambda seed: ptql.learn(shared, 50_000, seed=seed), range(6))
    for seed, run in enumerate(runs):
        same(run, ptql.learn(new(), 50_000, seed=seed))


@pytest.fixture
def interrupted(monkeypatch):
    """Press Ctrl-C soon after the kernel's third slice, from a thread that needs the GIL."""
    monkeypatch.setattr("ptql._learning.runs.state.SLICE_SECONDS", 0.002)
    add, slices = Progress.add, itertools.count()

    def add_and_press(meter, steps):
        if steps and next(slices) == 2:
            threading.Timer(0.001, signal.raise_signal, [signal.SIGINT]).start()
        return add(meter, steps)

    def run(job):
        with pytest.raises(ptql.Interrupted) as stop:
            job()
        return stop.value.result

    monkeypatch.setattr(Progress, "add", add_and_press)
    return run


@pytest.mark.parametrize("record", [None, 100_000])
def test_ctrl_c_keeps_a_run(model, same, interrupted, record):
    part = interrupted(lambda: ptql.learn(model, 10**10, seed=0, record=record))
    assert 0 < part.steps < 10**10
    whole = ptql.learn(model, part.steps + 10, seed=0, record=record)
    same(part.resume(10), whole)
    assert record is None or np.array_equal(part.resume(10).history.q, whole.history.q)


@pytest.mark.parametrize("workers", [1, 2])
def test_ctrl_c_keeps_an_ensemble(model, same, interrupted, workers):
    part = interrupted(lambda: ptql.learn_many(model, 10**10, 100, seed=0, workers=workers))
    assert part.steps_done.min() < part.steps_done.max() == part.steps
    same(part.resume(5), ptql.learn_many(model, part.steps + 5, 100, seed=0))


def test_ctrl_c_keeps_the_runs_reduced_so_far(model, interrupted, monkeypatch):
    monkeypatch.setattr(parallel, "_BLOCK_ENTRIES", 64 * 9)
    part = interrupted(lambda: ptql.learn_many(model, 100, 10**9, seed=0, reduce=LARGEST_ENTRY))
    assert len(part.values) == part.runs
    np.testing.assert_array_equal(
        part.values[:50], LARGEST_ENTRY(ptql.learn_many(model, 100, 50, seed=0).q)
    )

"""The same bits from any workers; time limits, Ctrl-C and progress; saving."""

import multiprocessing
import pickle
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import fields
from functools import partial

import numpy as np
import pytest

import ptql
from ptql import escape
from ptql._learning.runs import parallel
from ptql._util.progress import Progress
from ptql.escape import Above
from tests.escape.cases import A_LOW, B_LOW, TOP, A, B, V

CALLS = {
    "passage": partial(
        escape.first_passage, B, B_LOW, Above(8), runs=100, step_size=0.4, max_steps=5000
    ),
    "time": partial(escape.mean_time, B, B_LOW, Above(8), step_size=0.2),
    "chance": partial(escape.chance, A, A_LOW, Above(6), steps=20, step_size=0.2),
    "life": partial(escape.long_run, V, step_size=0.25),
}
ENDLESS = {
    "passage": {"step_size": 0.01, "max_steps": 2**42},
    "time": {"rel_error": 1e-4},
    "chance": {"rel_error": 1e-4},
    "life": {"rel_error": 1e-4},
}


@pytest.fixture(scope="module", params=CALLS)
def name(request):
    return request.param


@pytest.fixture(scope="module")
def serial(name):
    return CALLS[name](seed=5)


@pytest.fixture(scope="module")
def processes():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        yield pool


def assert_same(one, other):
    for field in fields(one):
        if field.name != "equilibria":
            np.testing.assert_array_equal(getattr(one, field.name), getattr(other, field.name))


def test_threads_and_processes_give_the_same_bits(name, serial, processes):
    assert_same(CALLS[name](seed=5, workers=3), serial)
    assert_same(CALLS[name](seed=5, executor=processes), serial)
    assert repr(CALLS[name](seed=6)) != repr(serial)


def test_work_outlasts_a_lease(name, serial, monkeypatch):
    monkeypatch.setattr(parallel, "_LEASE_SECONDS", 0)
    monkeypatch.setattr("ptql._learning.runs.state.SLICE_SECONDS", 1e-5)
    with ThreadPoolExecutor(2) as pool:
        assert_same(CALLS[name](seed=5, executor=pool), serial)


def test_a_result_keeps_the_seed_that_repeats_it():
    found = CALLS["time"]()
    assert_same(CALLS["time"](seed=found.seed), found)


def test_results_are_saved_and_tabulated(serial, tmp_path):
    serial.save(tmp_path / "result.npz")
    for copy in (ptql.load(tmp_path / "result.npz"), pickle.loads(pickle.dumps(serial))):
        assert_same(copy, serial)
        assert copy.to_pandas().equals(serial.to_pandas())


def test_fluctuations_are_saved_with_their_labels(tmp_path):
    escape.fluctuations(V, TOP, step_size=0.01).save(tmp_path / "result.npz")
    assert "lean" in ptql.load(tmp_path / "result.npz").to_pandas()["state"].tolist()


@pytest.mark.parametrize("workers", [1, 2])
def test_a_time_limit_returns_what_is_known(name, workers):
    found = CALLS[name](seed=0, time_limit=0.1, workers=workers, **ENDLESS[name])
    assert "stopped early" in repr(found) or "time_limit=0.1 seconds ran out" in repr(found)


def test_with_no_time_nothing_is_claimed(name):
    assert "cannot tell" in repr(found := CALLS[name](time_limit=0)) or found.censored == 100


@pytest.mark.parametrize("workers", [1, 2])
def test_ctrl_c_keeps_the_estimate_so_far(name, serial, workers, monkeypatch):
    add, enough = Progress.add, 3 * getattr(serial, "updates", 10**5)

    def impatient(self, steps):
        if self._done > enough:
            raise KeyboardInterrupt
        return add(self, steps)

    monkeypatch.setattr(Progress, "add", impatient)
    with pytest.raises(ptql.Interrupted) as stop:
        CALLS[name](seed=0, workers=workers, **ENDLESS[name])
    found = stop.value.result
    if name == "passage":
        assert not found.finished
        assert found.steps.sum() > enough
    else:
        assert "Ctrl-C" in found.reason
        assert found.updates > enough


def test_progress(name, capsys):
    CALLS[name](seed=0, progress=True)
    assert "step" in capsys.readouterr().err


def test_the_time_limit_ends_the_search_for_equilibria(monkeypatch):
    limits, model = [], A.replace(epsilon=0.3)
    unfinished = ptql.meanfield.Equilibria((), False, model.box, reason="time_limit ran out")

    def search(model, time_limit):
        limits.append(time_limit)
        return unfinished

    with monkeypatch.context() as patched:
        patched.setattr(ptql.meanfield, "equilibria", search)
        assert not escape.mean_time(model, A_LOW, Above(8), step_size=0.1, time_limit=0).reliable
    assert limits == [1]
    assert escape.mean_time(model, A_LOW, step_size=0.1, seed=0).reliable  # it looks again

"""device="cuda" gives the CPU's bits: with the kernel compiled for the host, and on a real GPU."""

import ctypes
import json
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from ctypes.util import find_library
from pathlib import Path

import numpy as np
import pytest
from scipy import LowLevelCallable

import ptql
from ptql import cli, escape
from ptql._kernels.learning import gpu_task
from ptql._kernels.mdp import alias_tables
from ptql._learning.runs import cuda, gpu, parallel
from ptql._util.progress import Progress
from ptql.escape import _walkers
from ptql.escape._scores import Score
from ptql.schedules import Harmonic, Polynomial
from ptql.valuations import Compiled, Exponential, Table
from tests.escape.cases import TRAP, V
from tests.learning import host_cupy

FOUR = ptql.Model(ptql.mdps.four_equilibria(), ptql.Logistic(10, 2, 6))
SETTINGS = {"q0": "random", "step_size": 0.1, "restart": None, "seed": 2**100 + 5}


def episodic():
    """Uneven rows, rewards by outcome, an unavailable action and terminated outcomes."""
    rng = np.random.default_rng(0)
    state, action = np.divmod(np.arange(14).repeat(rng.integers(1, 5, 14)), 3)
    rewards, after = rng.normal(size=len(state)), rng.integers(0, 5, len(state))
    ended = rng.random(len(state)) < 0.2
    return ptql.MDP.from_transitions(state, action, rewards, after, 0.9, terminated=ended)


DENSE = ptql.mdps.random(10, 4, seed=1)
SPARSE = ptql.mdps.random(40, 3, successors=2, seed=2)  # too large for shared memory, as is WIDE
WIDE = ptql.mdps.random(5, 24, seed=3)
TABLE = Table.from_function(np.tanh, -200, 200)
AVERSE = ptql.TverskyKahneman(unit=2)
STICKY = ptql.Softmax(2, stickiness=0.7, lapse=0.1)
COSINE, UNIFORM, NORMAL = ptql.CosineNoise(0.3), ptql.UniformNoise(0.3), ptql.NormalNoise(0.2)
CASES = {
    "identity": (WIDE, ptql.Learner(), Polynomial(), 16),
    "logistic": (DENSE, ptql.Learner(ptql.Logistic(4, 2, 1), noise=COSINE), Harmonic(5), None),
    "total": (episodic(), ptql.Learner(AVERSE, distort="total", noise=NORMAL), 0.2, 7),
    "table": (SPARSE, ptql.Learner(TABLE, noise=UNIFORM), Polynomial(clock="global"), None),
    "q_learning": (episodic(), ptql.Learner(rule="q_learning", choice=ptql.Softmax(3)), 0.1, 16),
    "sticky": (episodic(), ptql.Learner(Exponential(0.1), choice=STICKY, noise=COSINE), 0.1, None),
    "wide": (WIDE, ptql.Learner(AVERSE, choice=STICKY, noise=NORMAL), Harmonic(2, "pair"), 5),
    "utility": (
        SPARSE,
        ptql.Learner(
            AVERSE, rule="utility_q_learning", level=0.1, choice=ptql.Softmax(1), noise=UNIFORM
        ),
        Polynomial(),
        16,
    ),
}


@pytest.fixture(scope="session")
def libraries(tmp_path_factory):
    if sys.platform == "win32" or not shutil.which(host_cupy.COMPILER[0]):
        pytest.skip("no C++ compiler")
    return tmp_path_factory.mktemp("kernels"), {}


@pytest.fixture
def host(libraries, monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", host_cupy.HostCupy(*libraries))
    return sys.modules["cupy"]


@pytest.fixture(params=["host", "real"])
def card(request):
    if request.param == "host":
        request.getfixturevalue("host")
    elif cuda.gpu_name() is None:
        pytest.skip("no GPU")


def bits(ensemble):
    return {name: array.tobytes() for name, array in ensemble._state.arrays.items()}


def many(steps=500, runs=70, **options):
    return ptql.learn_many(FOUR, steps, runs, **SETTINGS | options)


def case(name):
    mdp, learner, step_size, restart = CASES[name]
    return ptql.Model(mdp, learner), {"step_size": step_size, "restart": restart, "seed": 3}


def constants(name):
    model, settings = case(name)
    schedule = ptql.schedules.as_schedule(settings["step_size"])
    parts = alias_tables.of(model.mdp), model._native, schedule._native
    return gpu_task.describe(*parts, lambda array: 0)[1]


def test_the_cases_have_every_kind():
    kinds = Path(ptql.get_include(), "ptql", "kinds.h").read_text(encoding="utf-8")
    for kind in ("VALUATION", "NOISE_LAW", "CHOICE_RULE", "FORM", "SCHEDULE"):
        listed = re.search(rf"#define PTQL_{kind}S\(X.*?\n(?!    X)", kinds, re.DOTALL)[0]
        count = listed.count("X(PTQL_") - listed.count("CALLBACK")
        assert {constants(name)[kind] for name in CASES} == set(range(count))


@pytest.mark.parametrize("name", CASES)
def test_a_run_has_the_cpus_bits_and_can_change_devices(card, name):
    model, settings = case(name)
    begun = ptql.learn_many(model, 701, 37, q0=0, device="cuda", **settings)
    assert bits(begun) == bits(ptql.learn_many(model, 701, 37, q0=0, **settings))
    resumed = begun.resume(100).resume(700, device="cuda")
    assert bits(resumed) == bits(ptql.learn_many(model, 1501, 37, q0=0, **settings))


def test_no_steps_and_sweeps(card):
    assert bits(many(0, device="cuda")) == bits(many(0))
    grid = {"midpoint": [5, 7], "epsilon": [0, 1]}
    pairs = zip(many(sweep=grid, device="cuda"), many(sweep=grid), strict=True)
    assert [bits(ours) == bits(theirs) for ours, theirs in pairs] == [True] * 4


@pytest.mark.parametrize("block", [50, 2**20])
def test_a_summary_has_the_cpus_bits(card, monkeypatch, block):
    monkeypatch.setattr(gpu, "runs_in_block", lambda job: block)
    ours, theirs = (many(50, 301, reduce=lambda q: q[:, 0], device=on) for on in ("cuda", "cpu"))
    for name in ("runs", "mean", "variance", "values"):
        assert np.array_equal(getattr(ours, name), getattr(theirs, name))


def test_an_executor_takes_blocks_back_after_each_launch(card, monkeypatch):
    monkeypatch.setattr(parallel, "_LEASE_SECONDS", 0)
    with ThreadPoolExecutor(1) as pool:
        assert bits(many(device="cuda", executor=pool, workers=3)) == bits(many())


def test_runs_go_in_batches_that_fit(host):
    host.capacity = 16_000
    assert bits(many(device="cuda")) == bits(many())
    assert host.launches.count("load_runs") > 3


def test_ctrl_c_keeps_runs_that_can_go_on(card, monkeypatch):
    def interrupt(self, updates):
        assert updates == 70 * 128
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Progress, "add", interrupt)
        with pytest.raises(ptql.Interrupted) as stop:
            many(device="cuda")
    assert bits(stop.value.result) == bits(many(128))


def test_divergence_is_told_and_a_far_table_that_comes_back_is_not(card):
    growing = ptql.Model(ptql.MDP([[[1]]], [-1], 0.9), ptql.TverskyKahneman(0, 2.25, 1, 1))
    with pytest.raises(ptql.DivergenceError, match="run 0 diverged"):
        ptql.learn_many(growing, 10**5, 3, step_size=0.1, device="cuda")
    assert bits(many(q0=1e12, device="cuda")) == bits(many(q0=1e12))
    steep = growing.replace(valuation=Exponential(50))
    with pytest.raises(ptql.DivergenceError, match="run 1 diverged by step 1: Q reached -inf"):
        ptql.learn_many(steep, 1, 3, q0=[0, -20, -20], step_size=0.1, device="cuda")


@pytest.mark.parametrize(
    ("model", "start", "until", "restart"),
    [(FOUR.replace(noise=ptql.NormalNoise(1.5)), 3, escape.Above(3.3), 7), (V, TRAP, None, None)],
)
def test_first_passages_are_the_cpus(card, model, start, until, restart):
    settings = {"runs": 70, "step_size": 0.2, "max_steps": 600, "restart": restart, "seed": 1}
    theirs = escape.first_passage(model, start, until, **settings)
    assert 0 < theirs.censored < 70
    with ThreadPoolExecutor(1) as pool, pytest.MonkeyPatch.context() as patch:
        patch.setattr(parallel, "_LEASE_SECONDS", 0)
        for sharing in ({}, {"executor": pool, "workers": 2}):
            ours = escape.first_passage(model, start, until, device="cuda", **settings | sharing)
            for name in ("steps", "arrived", "q", "finished"):
                assert np.array_equal(getattr(ours, name), getattr(theirs, name))


def test_regions_of_several_scores(card):
    job, table = _walkers.prepare(case("sticky")[0], 0, 0.1, None, 1)
    weights = np.random.default_rng(0).normal(size=(4, 5, 4))
    scores = [Score(each[:, :3] * job.model.mdp.available, each[:, 3], 0.3) for each in weights]
    ours, theirs = (
        _walkers.Runner(job, [scores[:2], scores[2:]], None, lambda _: True, 1, 9, device).run(
            _walkers.new(table, 200), last_step=150
        )
        for device in ("cuda", "cpu")
    )
    assert set(theirs["status"]) == {0, 1, _walkers.LATE}
    for name in ("status", "step", "state", "place", "table"):
        assert np.array_equal(ours[name], theirs[name])


def test_the_command(host, capsys, tmp_path):
    def output(*words):
        assert cli.main([*words, "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    learn = "learn", "four_equilibria", "--steps", "300", "--runs", "5"
    assert output(*learn, "--device", "cuda")["q"] == output(*learn)["q"]
    assert "advance_runs" in host.launches
    assert "Stand-in" in str(output("info"))
    assert cli.main([*learn[:4], "--device", "cuda"]) == 1
    host.cuda.runtime.getDeviceCount = lambda: 0
    assert cli.main([*learn, "--device", "cuda"]) == 1
    assert "needs an NVIDIA GPU" in capsys.readouterr().err


def test_what_cannot_be_done_is_refused_before_any_launch(host, monkeypatch):
    same = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)(lambda x: x)
    compiled = FOUR.replace(valuation=Compiled(LowLevelCallable(same)))
    with pytest.raises(TypeError, match="Compiled valuation"):
        ptql.learn_many([FOUR, compiled], 10, 2, device="cuda")
    for options, cause in [({"record": 1}, "no history"), ({"workers": 2}, "pass an executor")]:
        with pytest.raises(ValueError, match=cause):
            many(device="cuda", **options)
    with pytest.raises(ValueError, match="no history"):
        many(record=100).resume(1, device="cuda")
    with pytest.raises(ValueError, match="device must be"):
        many(device="gpu")
    host.capacity = 100
    with pytest.raises(MemoryError, match="the GPU can spare"):
        many(device="cuda")
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(ImportError, match="needs CuPy"):
        many(device="cuda")
    assert cuda.gpu_name() is None
    monkeypatch.setattr(gpu, "MOST_PAIRS", 7)
    with pytest.raises(MemoryError, match="has 8 pairs"):
        many(device="cuda")
    assert not host.launches


def test_the_cpu_does_not_load_cupy(tmp_path):
    (tmp_path / "cupy.py").write_text("raise SystemExit(1)", encoding="utf-8")
    work = "import ptql; ptql.learn_many(ptql.Model(ptql.mdps.forest()), 9, 2)"
    start = f"import sys; sys.path.insert(0, {str(tmp_path)!r}); "
    assert subprocess.run([sys.executable, "-c", start + work], check=False).returncode == 0


@pytest.fixture(scope="session")
def nvrtc():
    """NVIDIA's compiler, from its wheel or from a toolkit."""
    toolkit = Path(shutil.which("nvcc") or "none/bin/nvcc").resolve().parents[1]
    found = [path for root in sys.path for path in Path(root).glob("nvidia/*/lib/libnvrtc.so.*")]
    found += [*toolkit.glob("lib*/libnvrtc.so.*"), *filter(None, [find_library("nvrtc")])]
    if not found:
        pytest.skip("no NVRTC")
    return ctypes.CDLL(str(found[0]))


def ptx_of(nvrtc, source):
    """Compile with the options that CuPy adds."""
    added = "--device-as-default-execution-space", "-ftz=true", "-arch=compute_80"
    options = [option.encode() for option in (*cuda.OPTIONS, *added)]
    program, size = ctypes.c_void_p(), ctypes.c_size_t()
    assert not nvrtc.nvrtcCreateProgram(ctypes.byref(program), source.encode(), b"", 0, None, None)
    array = (ctypes.c_char_p * len(options))(*options)
    failed = nvrtc.nvrtcCompileProgram(program, len(options), array)
    getter = "nvrtcGetProgramLog" if failed else "nvrtcGetPTX"
    nvrtc[getter + "Size"](program, ctypes.byref(size))
    text = ctypes.create_string_buffer(size.value)
    nvrtc[getter](program, text)
    nvrtc.nvrtcDestroyProgram(ctypes.byref(program))
    assert not failed, text.value.decode()
    return text.value.decode()


@pytest.mark.parametrize("name", CASES)
def test_the_kernel_compiles_for_a_gpu_and_rounds_each_operation(nvrtc, name):
    fixed = gpu.specialised(constants(name), CASES[name][3], scores=2 * (name == "sticky"))
    ptx = ptx_of(nvrtc, cuda.source(fixed))
    arithmetic = set(re.findall(r"\b(?:add|sub|mul|div|rcp|sqrt|fma|mad)\.\S*f(?:32|64)", ptx))
    assert "mul.rn.f64" in arithmetic
    # The assembler may fuse an operation that names no rounding.
    assert not [each for each in arithmetic if ".rn." not in each or each[:3] in ("fma", "mad")]
    assert ".approx" not in ptx
    assert ".local" not in ptx

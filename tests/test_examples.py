"""Build and run each example. The three hosts must print the bits that a Python loop gives."""

import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import ptql

EXAMPLES = Path(__file__).parents[1] / "examples"


def walk_corridor(steps):
    noise = ptql.CosineNoise(0.01)
    agent = ptql.Agent(4, 2, ptql.Logistic(10, 1, 4), discount=0.8, noise=noise, seed=1)
    cell = 0
    for step in range(steps):
        if step == steps // 2:
            choice = ptql.Softmax(2, stickiness=0.5, lapse=0.01)
            agent.learner = agent.learner.replace(choice=choice, noise=ptql.NormalNoise(0.1))
        action = agent.act(cell)
        out, next_cell = divmod(cell + action, 4)
        agent.observe(cell, action, 5 if out else 0 if action else 0.1, next_cell, out)
        cell = next_cell
    return agent


@pytest.fixture(scope="module")
def corridor():
    agent = walk_corridor(100_000)
    assert agent.visits.min() > 0
    return agent.q


def printed_by(name, capsys):
    runpy.run_path(str(EXAMPLES / name), run_name="__main__")
    return capsys.readouterr().out.splitlines()


def c_host(folder, compiler, *options):
    if not shutil.which(compiler):
        pytest.skip(f"there is no {compiler}")
    flags = ["-O2", "-ffp-contract=off", "-Wall", "-Wextra", "-pedantic", "-Werror", *options]
    source, program = EXAMPLES / "c_host.c", folder / "host.exe"
    subprocess.run(
        [compiler, *flags, "-I", ptql.get_include(), source, "-o", program, "-lm"], check=True
    )
    return np.loadtxt(subprocess.check_output(program, text=True).splitlines())


@pytest.mark.parametrize("compiler", ["cc -std=c99", "c++ -x c++ -std=c++11"])
def test_c_host(corridor, tmp_path, compiler):
    np.testing.assert_array_equal(c_host(tmp_path, *compiler.split()), corridor)


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_a_short_run_of_the_c_host_tells_whether_fma_was_used(tmp_path, compiler):
    """A long run converges, and forgets how its steps were rounded."""
    short = tmp_path, compiler, "-std=c99", "-DSTEPS=300"
    np.testing.assert_array_equal(c_host(*short), walk_corridor(300).q)
    if "avx2" in ptql.cpu.available():
        assert (c_host(*short, "-mfma", "-ffp-contract=fast") != walk_corridor(300).q).any()


def test_cython_host(corridor, tmp_path):
    shutil.copytree(EXAMPLES / "cython_host", tmp_path, dirs_exist_ok=True)
    environment = os.environ | {"PYTHONPATH": str(Path(ptql.__file__).parents[1])}
    build = ["setup.py", "build_ext", "-i"]
    if sys.platform == "win32":
        if not shutil.which("gcc"):
            pytest.skip("there is no gcc")
        build.append("--compiler=mingw32")
    for command in (build, ["-c", "import corridor; corridor.main()"]):
        output = subprocess.check_output(
            [sys.executable, *command], cwd=tmp_path, env=environment, text=True
        )
    np.testing.assert_array_equal(np.loadtxt(output.splitlines()), corridor)


def test_numba_host(corridor, capsys):
    np.testing.assert_array_equal(np.loadtxt(printed_by("numba_host.py", capsys)), corridor)


def test_loss_averse_traders_invest_less(capsys):
    rows = [line.split()[-2:] for line in printed_by("market.py", capsys)[1:]]
    references, shares = np.array(rows, float).T.tolist()
    assert references[0] > references[-1] >= 0
    assert shares == sorted(shares, reverse=True)
    assert shares[0] > 2 * shares[-1]


def test_the_gymnasium_agent_finds_the_goal(capsys):
    early, late = (float(line.split()[-1]) for line in printed_by("gymnasium_loop.py", capsys))
    assert late < 25 < early


def test_the_notebook_runs_and_shows_labels_a_picture_and_progress(tmp_path, monkeypatch):
    nbclient, nbformat = map(pytest.importorskip, ("nbclient", "nbformat"))
    monkeypatch.setenv("PYTHONPATH", str(Path(ptql.__file__).parents[1]))
    monkeypatch.delenv("MPLBACKEND", raising=False)
    notebook = nbformat.read(EXAMPLES / "sweep.ipynb", 4)
    checks = (
        "assert mean.iloc[0, 0] < 1e-7 and mean.iloc[-1, 0] > 0.1",
        "ptql._util.progress._QUIET_SECONDS = 0; ptql.learn(model, 10**6);",
    )
    notebook.cells += map(nbformat.v4.new_code_cell, checks)
    nbclient.execute(notebook, cwd=str(tmp_path), timeout=120)
    *cells, last = (cell.outputs for cell in notebook.cells if cell.cell_type == "code")
    shown = [output.get("data", {}) for outputs in cells for output in outputs]
    assert "<td>open</td><td>order ahead</td>" in shown[0]["text/html"]
    assert any("image/png" in data for data in shown)
    assert "step/s" in "".join(output.get("text", "") for output in last)

"""Threads that share an agent or a population, with the GIL or without."""

import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import ptql

THREADS = 4


@pytest.mark.skipif(not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="there is a GIL")
def test_no_kernel_turns_the_gil_on():
    package = Path(ptql.__file__).parent
    names = [f"{stub.parent.name}.{stub.stem}" for stub in package.glob("_kernels/*/*.pyi")]
    imports = "".join(f"import ptql._kernels.{name}\n" for name in names)
    program = f"import sys\n{imports}print(sys._is_gil_enabled())"
    shown = subprocess.check_output([sys.executable, "-c", program], cwd=package.parent, text=True)
    assert shown == "False\n"


def test_a_shared_agent_loses_no_step():
    agent = ptql.Agent(2, 50, discount=0.5, noise=ptql.CosineNoise(1), seed=0)

    def step(thread):
        for turn in range(30_000):
            agent.observe(0, (turn + thread) % 50, turn % 7, 0)

    with ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(step, range(THREADS)))
    assert agent.steps == THREADS * 30_000
    assert agent.visits[0].tolist() == [THREADS * 600] * 50


def test_a_shared_population_takes_a_step_whole_or_refuses_it():
    crowd, zeros = ptql.Population(500, 2, 3, discount=0.5, seed=0), np.zeros(500, int)

    def step(_):
        try:
            crowd.observe(zeros, zeros, 1.0, zeros)
        except RuntimeError as error:
            return str(error)

    with ThreadPoolExecutor(THREADS) as pool:
        outcomes = list(pool.map(step, range(3000)))
    assert set(outcomes) <= {None, "another thread is stepping this Population"}
    assert (crowd.visits[:, 0, 0] == outcomes.count(None)).all()

"""No argument can crash the interpreter: a call returns, or raises a clear error."""

import contextlib
import math
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import ptql
from ptql import meanfield, planning, risk, risk_planning, td

MDP = ptql.MDP.from_outcomes(
    [0, 0, 0, 1], [0, 0, 1, 0], [0, 1, 1, 0], [0.5, 0.5, 1, 1], [1, -1, 0.5, 2], 0.5,
    terminated=[False, True, False, False],
)  # fmt: skip
MODEL = ptql.Model(MDP, ptql.Logistic(4, 1, 1), noise=ptql.CosineNoise(0.1))
TABLE, SAMPLE = np.ones((2, 2)), [1.0, 2.0, 4.0]
AGENT = {"states": 2, "actions": 2, "discount": 0.5, "epsilon": 0.1, "q0": 0, "available": None}
STEP = {"state": 0, "action": 0, "reward": 1, "next_state": 1, "next_mask": None}
LEARN = {"steps": 20, "q0": 0, "step_size": 0.5, "restart": 3, "seed": 0, "record": 2}

# A function, and good arguments. The test replaces one or two of them.
CALLS = {
    "MDP": (
        lambda **given: planning.solve(ptql.MDP(**given), horizon=2),
        {"transitions": np.full((2, 2, 2), 0.5), "rewards": TABLE, "discount": 0.5, "initial": 0},
    ),
    "learn": (ptql.learn, {"model": MODEL} | LEARN),
    "learn_many": (ptql.learn_many, {"model": MODEL, "runs": 9, "workers": 1} | LEARN),
    "epsilon_greedy": (ptql.epsilon_greedy, {"values": TABLE, "epsilon": 0.5, "seed": 0}),
    "sample": (ptql.CosineNoise(1).sample, {"size": 3, "seed": 0}),
    "Logistic": (
        lambda **given: ptql.learn(ptql.Model(MDP, ptql.Logistic(**given)), 50),
        {"height": 1, "steepness": 1, "midpoint": 0},
    ),
    "Agent": (lambda **given: ptql.Agent(**given).observe(0, 0, 1, 0), AGENT),
    "Agent.act": (ptql.Agent(**AGENT).act, {"state": 0, "mask": [1, 1]}),
    "Agent.observe": (ptql.Agent(**AGENT).observe, STEP | {"terminated": False}),
    "Population": (lambda **given: ptql.Population(**given).act(0), AGENT | {"size": 2}),
    "Population.act": (ptql.Population(2, **AGENT).act, {"state": 0, "mask": TABLE > 0}),
    "Population.observe": (ptql.Population(2, **AGENT).observe, STEP | {"truncated": False}),
    "td0": (td.td0, {"source": MDP, "policy": [0, 0], "steps": 9, "runs": 2, "q0": 0}),
    "recorded td0": (
        lambda states, q0, **given: td.td0(
            td.Transitions(**given), discount=1, states=states, q0=q0
        ),
        {"state": [0, 1], "reward": [1, 1], "next_state": [1, 0], "states": 2, "q0": 0},
    ),
    "monte_carlo": (td.monte_carlo, {"mdp": MDP, "policy": [0, 0], "episodes": 3, "tol": 0.1}),
    "operator": (meanfield.operator, {"model": MODEL, "q": TABLE}),
    "jacobian": (meanfield.jacobian, {"model": MODEL, "q": TABLE}),
    "solve": (planning.solve, {"mdp": MDP, "tol": 1e-6, "horizon": None}),
    "evaluate": (planning.evaluate, {"mdp": MDP, "policy": [0, 0], "tol": 1e-6}),
    "bellman": (planning.bellman, {"mdp": MDP, "values": [0, 0], "policy": [0, 0]}),
    "cvar": (risk.cvar, {"losses": SAMPLE, "tail": 0.5, "weights": SAMPLE, "axis": 0}),
    "evar": (risk.evar, {"losses": SAMPLE, "tail": 0.5, "weights": None, "axis": 0}),
    "optimize": (
        risk_planning.optimize,
        {"mdp": MDP, "measure": "cvar", "tail": 0.5, "tol": 0.1, "horizon": 3},
    ),
}

# Counts are small or absurd: one in between is a valid request for a long job.
NUMBERS = [0, 1, 2, 3, -1, 2**63, -(2**63), 10**30, 0.5, -0.0, 1e-320, 1e308, math.inf, math.nan]
HOSTILE = st.one_of(
    st.sampled_from([*NUMBERS, None, True, "", "low", b"1", 1j, [], [[]], [[1], [1, 2]], {}, ...]),
    arrays.arrays(
        st.sampled_from(["?", "i1", "u8", ">i4", "f2", ">f8", "f8", "c16", "U1"]),
        arrays.array_shapes(min_dims=1, max_dims=3, min_side=0, max_side=2),
    ).filter(lambda array: array.size != 1),
    st.lists(st.sampled_from(NUMBERS), min_size=2, max_size=3),
)


@pytest.mark.filterwarnings("ignore::ptql.planning.ConvergenceWarning")
@pytest.mark.parametrize("name", CALLS)
def test_hostile_arguments(name):
    function, good = CALLS[name]
    function(**good)

    @settings(max_examples=100)
    @given(st.dictionaries(st.sampled_from(list(good)), HOSTILE, min_size=1, max_size=2))
    def try_with(bad):
        with contextlib.suppress(ValueError, TypeError):
            result = function(**good | bad)
            assert not np.isnan(getattr(result, "q", 0)).any()

    try_with()


@pytest.mark.parametrize("kind", [ptql.Agent, ptql.Population])
def test_an_object_that_was_never_set_up(kind):
    with pytest.raises((RuntimeError, ValueError)):
        kind.__new__(kind).act(0)


CAPPED = """
import resource
resource.setrlimit(resource.RLIMIT_AS, (2**31, 2**31))
import pytest, ptql
model = ptql.Model(ptql.mdps.random(10, 10, seed=0), ptql.Identity())
for request in [
    lambda: ptql.learn_many(model, 1, 3 * 10**6),
    lambda: ptql.learn(model, 10**7, record=ptql.Record(1, max_bytes=2**40)),
    lambda: ptql.Population(10**6, 10, 10, discount=0.5),
    lambda: ptql.mdps.random(5000, 20),
    lambda: ptql.CosineNoise(1).sample(10**9),
    lambda: ptql.MDP.from_outcomes([0], [0], [10**12], [1], [0], 0.5),
    lambda: ptql.risk_planning.optimize(model.mdp, "cvar", tail=0.1, tol=1e-9),
]:
    with pytest.raises(ValueError):
        request()
# Unlike ru_maxrss, this peak is not inherited from the process that runs the tests.
print(int(open("/proc/self/status").read().partition("VmHWM:")[2].split()[0]) // 1024)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it reads Linux's memory counts")
@pytest.mark.skipif("ASAN_OPTIONS" in os.environ, reason="the sanitizer needs address space")
def test_what_cannot_fit_is_refused_under_a_memory_cap():
    root = Path(ptql.__file__).parents[1]
    megabytes = subprocess.check_output([sys.executable, "-c", CAPPED], cwd=root)
    assert int(megabytes) < 1000

"""Files that an earlier release wrote still open, whole. Never rewrite those in formats/."""

import math
import pickle
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import ptql

ROOT = Path(__file__).parents[1]
FIRST, SECOND = (ROOT / "tests" / "formats" / version for version in "12")
MDP = ptql.MDP.from_outcomes(
    [0, 0, 0, 1], [0, 0, 1, 0], [0, 1, 1, 0], [0.5, 0.5, 1, 1], [1, -1, 0.5, 2], 0.5,
    terminated=[0, 1, 0, 0],
)  # fmt: skip


def test_an_mdp():
    assert ptql.MDP.load(FIRST / "MDP.npz") == MDP


def test_a_run_goes_on_with_the_same_bits():
    run = ptql.Run.load(FIRST / "Run.npz")
    assert (run.model.mdp, run.model.valuation) == (MDP, ptql.TverskyKahneman())
    assert (run.steps, run.seed, run.model.half_width, len(run.history)) == (100, 1, 0.1, 10)
    assert run.q[0].tolist() == [0.07118557956446797, 1.686781998140757]
    assert run.resume(50).q[1].tolist() == [2.7029644832720296, -math.inf]


def test_an_ensemble():
    runs = ptql.Ensemble.load(FIRST / "Ensemble.npz")
    assert (runs.runs, runs.step_size) == (3, ptql.schedules.Harmonic())
    assert runs.q[2].tolist() == [[-1, 2], [3, -math.inf]]
    assert runs.residual[2] == 1.5


def test_an_agent_keeps_its_mask_and_its_next_action():
    agent = ptql.Agent.load(FIRST / "Agent.npz")
    assert agent.q.tolist() == [[1, 2.067901234567901], [1, 1]]
    assert (agent.policy.tolist(), agent.act(1)) == ([1, 1], 1)


def test_a_population_keeps_each_agents_settings():
    crowd = ptql.Population.load(FIRST / "Population.npz")
    assert crowd.q[:, 0, 1].tolist() == [3.5, 3]
    crowd.observe(1, 0, 0, 0, next_mask=[0, 1])
    felt = [0.5 * 2 / (1 + math.exp(-3.5)), 0.25 * -math.expm1(-0.3) / 0.1]
    np.testing.assert_allclose(crowd.q[:, 1, 0], felt, rtol=1e-14)


def unpickled(name):
    return pickle.loads((FIRST / f"{name}.pickle").read_bytes())


def wander(agents, steps):
    state = 0
    for n in range(steps):
        action = agents.act(state)
        agents.observe(state, action, 0.3 * action - state, n % 3 % 2)
        state = n % 3 % 2
    return agents


def test_the_first_releases_pickles_go_on_with_the_same_bits():
    assert unpickled("MDP") == unpickled("Model").mdp == MDP
    run = ptql.learn(unpickled("Model"), 50, seed=2)
    assert run.q[0].tolist() == [1.3464852115032453, 2.7908883715778736]
    run = unpickled("Run").resume(50)
    assert (run.q[0].tolist(), len(run.history)) == ([1.4882167210704236, 3.150197084668594], 3)
    runs = unpickled("Ensemble").resume(50)
    assert runs.q[2, 0].tolist() == [-0.9155947482797488, 1.5856880015813422]
    assert (runs.rule, runs.level, runs.model.epsilon) == ("utility_q_learning", 0.25, 0.3)
    expected = [0.11485974108578044, 0.27108168336135385, 0.7107314561677961]
    assert wander(unpickled("Agent"), 20).q[0].tolist() == expected
    expected = [1.3020778157655797, -0.1983927454834341, -0.4700992328869398]
    assert wander(unpickled("Population"), 20).q[:, 0, 1].tolist() == expected
    assert unpickled("Sweep")[0].mean[0].tolist() == [1.3045211596103032, 1.2698789780529955]


@pytest.mark.parametrize("name", ["MDP", "Ensemble", "Population"])
def test_an_old_pickle_needs_no_import(name):
    code = "import pickle, sys; print(type(pickle.load(sys.stdin.buffer)).__name__)"
    with open(FIRST / f"{name}.pickle", "rb") as file:
        output = subprocess.check_output([sys.executable, "-c", code], stdin=file, cwd=ROOT)
    assert output.decode().strip() == name


@pytest.mark.parametrize("path", sorted(FIRST.glob("*.pickle")), ids=lambda path: path.stem)
def test_a_new_pickle_names_no_module_of_ours(path):
    data = pickle.dumps(unpickled(path.stem), 0)
    assert set(re.findall(rb"c(ptql\S*)\n", data)) == {b"ptql"}
    assert type(pickle.loads(data)) is type(unpickled(path.stem))


def test_the_second_format_keeps_every_part_and_the_last_actions():
    run = ptql.Run.load(SECOND / "Run.npz")
    choice, noise = ptql.Softmax(2, stickiness=1, lapse=0.1), ptql.NormalNoise(0.2)
    assert run.learner == ptql.Learner(ptql.Logistic(4, 1, 1, -1), choice=choice, noise=noise)
    assert run.resume(50).q.tolist() == ptql.learn(run.model, 150, seed=1).q.tolist()
    assert ptql.Ensemble.load(SECOND / "Ensemble.npz").learner.rule == "q_learning"
    assert ptql.MDP.load(SECOND / "MDP.npz") == MDP
    agent = ptql.Agent(2, 3, run.learner, discount=0.5, seed=1)
    saved = ptql.Agent.load(SECOND / "Agent.npz")
    assert wander(saved, 9).q.tolist() == wander(wander(agent, 25), 9).q.tolist()
    population = pickle.loads((SECOND / "Population.pickle").read_bytes())
    assert population.learner == ptql.Population.load(SECOND / "Population.npz").learner
    assert population.learner.valuation == ptql.TverskyKahneman([0, 1], unit=2)
    assert population.step_size == ptql.schedules.Constant([0.1, 0.2])

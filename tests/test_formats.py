"""Files that an earlier release wrote still open, whole. Never rewrite those in formats/."""

import math
from pathlib import Path

import numpy as np

import ptql

FIRST = Path(__file__).parent / "formats" / "1"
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

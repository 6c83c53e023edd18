"""The bounds of a return's distribution on a grid, beside the exact return."""

import numpy as np
import pytest
from scipy import stats

import ptql
from ptql import MDP, risk
from ptql import risk_planning as rp
from ptql._kernels.risk_planning.grid_sweeps import Sweeper
from ptql.risk_planning import _backward, _forward, _grid
from ptql.risk_planning._dense_sweeps import DenseSweeper
from ptql.risk_planning._likely_error import chernoff_lines
from ptql.risk_planning._policies import behaviour


def on_a_grid(mdp, policy, horizon, cell, dense=False, steps=None):
    run = behaviour(mdp, policy, horizon)
    sweeper = DenseSweeper(run) if dense else Sweeper(run.problem, run.actions, False)
    cut = _grid.cut_at(run.problem, steps or horizon)
    grid = _grid.survey(run.problem, sweeper, cell, cut, graded=True)
    cells, masses = _backward.sweep(sweeper, grid)
    values, lines = cells * cell + grid.middle, chernoff_lines(run, grid, dense)
    return rp.ReturnDistribution(values, masses, grid.width / 2, _chernoff=lines)


def assert_promises(found, truth):
    rounding = 1e-9
    for tail in 1e-9, 0.0101, 0.2501, 0.5001, 0.99, 1:
        assert abs(found.mean - truth.mean) <= found.error_at(tail) + rounding
        for measure in risk.var, risk.cvar, risk.evar:
            error = measure(rewards=found, tail=tail) - measure(rewards=truth, tail=tail)
            assert abs(error) <= found.error_at(tail) + rounding <= found.error_bound + rounding


def with_one_reward_a_pair(mdp):
    state, action = np.divmod(np.arange(mdp.available.size).repeat(np.diff(mdp.offsets)), 2)
    columns = state, action, mdp.next_state, mdp.probability, mdp.expected_reward[state, action]
    return MDP.from_outcomes(*columns, mdp.discount, terminated=mdp.terminated, initial=mdp.initial)


@pytest.mark.parametrize("cell", [0.003, 0.7, 30])
@pytest.mark.parametrize("discount", [0, 0.1, 0.5, 0.8, 1])
@pytest.mark.parametrize("kind", ["varying", "ending", "dense"])
def test_against_exact_atoms(kind, discount, cell, tiny, distance):
    for seed in range(4):
        mdp = tiny(seed, discount, states=3, actions=2)
        if kind == "ending":
            mdp = with_one_reward_a_pair(mdp)
        if kind == "dense":
            mdp = ptql.mdps.random(3, 2, discount, rewards=(-2, 1), seed=seed)
        policy = (np.random.default_rng(seed).random((8, 3, 2)) * mdp.available).argmax(axis=2)
        truth = rp.return_distribution(mdp, policy, horizon=8, max_atoms=10**5)
        assert truth.error_bound == truth.error_at(0.1) == 0
        for dense, steps in (False, 8), (kind != "varying", 8), (kind != "varying", 5):
            found = on_a_grid(mdp, policy, 8, cell, dense, steps)
            assert distance(found, truth) <= found.error_bound + 1e-12
            assert_promises(found, truth)


@pytest.mark.parametrize("rewards", [(0.49, 3.49), (0.49, 3.51), (0, 3.49), (np.pi, -1)])
def test_a_long_sum_of_coins(rewards, bandit):
    heads = np.arange(301)
    values = rewards[0] * heads + rewards[1] * (300 - heads)
    truth = risk.Distribution(values, stats.binom.pmf(heads, 300, 0.3))
    found = on_a_grid(bandit({rewards[0]: 0.3, rewards[1]: 0.7}), [0], 300, 1)
    assert_promises(found, truth)


def test_errors_that_never_cancel():
    """The first step decides whether every later one rounds up or down."""
    mdp = MDP.from_outcomes([0, 1], [0, 0], [0, 1], [1, 1], [0.49, 0.51], 1, initial=[0.4, 0.6])
    for dense in False, True:
        found = on_a_grid(mdp, [0, 0], 2000, 1, dense)
        assert_promises(found, risk.Distribution([980, 1020], [0.4, 0.6]))
        assert found.error_at(0.1) == pytest.approx(980)


def test_the_bound_of_a_long_sum_holds_as_far_as_masses_are_kept():
    """Each step rounds up or down by chance, so the worst case is too rare to count."""
    mdp = MDP.from_outcomes([0, 0], [0, 0], [0, 0], [0.5, 0.5], [0, 1], 0.999)
    found = rp.return_distribution(mdp, [0], tol=20)
    weights = 0.999 ** np.arange(40_000)
    assert found.error_bound < 15
    for beta in -1, -0.1, 0.1, 1:
        exact = -(np.logaddexp(0, -beta * weights) - np.log(2)).sum() / beta
        assert abs(risk.entropic(rewards=found, beta=beta) - exact) <= found.error_bound
    assert abs(found.mean - 500) <= found.error_at(0.1) < found.error_bound / 3


def test_the_moments_are_the_same_by_a_sparse_matrix(tiny, monkeypatch):
    mdp = with_one_reward_a_pair(tiny(0, 0.9, states=5))
    plain = on_a_grid(mdp, [0] * 5, 40, 0.01)._chernoff
    monkeypatch.setattr("ptql.risk_planning._likely_error.MANY_OUTCOMES", 0)
    np.testing.assert_allclose(on_a_grid(mdp, [0] * 5, 40, 0.01)._chernoff, plain, 1e-9)


def test_matrix_products_agree_with_the_kernel(monkeypatch, tmp_path):
    mdp = ptql.mdps.random(48, 2, 0.9, seed=0)
    best = ptql.planning.solve(mdp)
    found = rp.return_distribution(mdp, best, tol=0.02)
    monkeypatch.setattr(DenseSweeper, "sweep", None)
    with pytest.raises(TypeError):
        rp.return_distribution(mdp, best, tol=0.02)
    monkeypatch.setattr(_backward._dense_sweeps, "LEAST_STATES", 49)
    fine = rp.return_distribution(mdp, best, tol=0.002)
    assert abs(found.mean - mdp.initial @ best.values) <= found.error_at(0.1) < 0.01
    for tail in 1e-30, 0.1, 0.9:
        error = risk.var(rewards=found, tail=tail) - risk.var(rewards=fine, tail=tail)
        assert abs(error) <= found.error_at(tail) + fine.error_at(tail)
    found.save(tmp_path / "returns.npz")
    assert ptql.load(tmp_path / "returns.npz").error_at(0.1) == found.error_at(0.1)


@pytest.mark.parametrize("measure", ["var", "cvar"])
@pytest.mark.parametrize("discount", [0.6, 0.8])
def test_a_threshold_policy_whose_later_steps_are_convolved(
    measure, discount, tiny, distance, monkeypatch
):
    convolved, calls = _forward._convolved, []
    monkeypatch.setattr(_forward, "_convolved", lambda *each: calls.append(0) or convolved(*each))
    monkeypatch.setattr(_forward, "LEAST_PRODUCTS", 0)
    for seed in range(18):
        mdp = tiny(seed, discount, states=3, actions=2)
        best = rp.optimize(mdp, measure, tail=0.3, tol=0.02, horizon=16)
        for model, horizon in (mdp, 16), (tiny(seed + 1, discount, states=3, actions=2), 15):
            truth = rp.return_distribution(model, best, horizon=horizon, max_atoms=10**6)
            assert truth.error_bound == 0
            mean = ptql.planning.evaluate(model, best, horizon=horizon).initial_value
            assert mean == pytest.approx(truth.mean, abs=1e-11)
            for share in _forward.SWEEP_SHARES:
                monkeypatch.setattr(_forward, "_sweep_share", lambda _, n, *a, s=share: n and s)
                found = rp.return_distribution(model, best, horizon=horizon, max_atoms=0)
                assert distance(found, truth) <= found.error_bound + 1e-12
    assert len(calls) > 20


def test_an_endless_entropic_plan_is_refused_at_once():
    with pytest.raises(ptql.TooLargeError, match="give a horizon, or raise tol or memory_limit"):
        rp.entropic(ptql.mdps.gridworld(100, 100, 0.9999), 1)
    coin = MDP.from_outcomes([0, 0], [0, 0], [0, 0], [0.5, 0.5], [0, 1], 0.9)
    with pytest.raises(ptql.TooLargeError):
        rp.entropic(coin, 1, memory_limit=100)
    assert rp.entropic(coin, 1, horizon=100, memory_limit=100).error_bound == 0

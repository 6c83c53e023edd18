"""The grid whose rounding keeps the mean: each of its promises, beside the exact return."""

import numpy as np
import pytest
from scipy import stats

import ptql
from ptql import MDP, risk
from ptql import risk_planning as rp
from ptql.risk_planning import _mean_keeping
from ptql.risk_planning._policies import behaviour


def on_a_grid(mdp, policy, horizon, cell):
    run = behaviour(mdp, policy, horizon)
    grid = _mean_keeping.plan(run, cell)
    values, masses = _mean_keeping.sweep(run, grid)
    return rp.ReturnDistribution(values, masses, grid.bound, bias=grid.bias, noise=grid.noise)


def assert_promises(found, truth):
    rounding = 1e-9
    assert abs(found.mean - truth.mean) <= found.bias + rounding
    assert abs(found.std - truth.std) <= found.bias + found.noise + rounding
    for tail in 1e-9, 0.01, 0.25, 0.5, 0.99, 1:
        for measure in risk.var, risk.cvar, risk.evar:
            error = measure(rewards=found, tail=tail) - measure(rewards=truth, tail=tail)
            assert abs(error) <= found.error_at(tail) + rounding <= found.error_bound + rounding
    for beta in -3, 0.1, 50:
        error = risk.entropic(rewards=found, beta=beta) - risk.entropic(rewards=truth, beta=beta)
        assert abs(error) <= found.bias + abs(beta) * found.noise**2 / 2 + rounding


@pytest.mark.parametrize("cell", [0.003, 0.7])
@pytest.mark.parametrize("discount", [0, 0.8, 1])
@pytest.mark.parametrize("dense", [False, True])
def test_against_exact_atoms(dense, discount, cell, tiny):
    mdp = tiny(3, discount, states=3, actions=2)
    if dense:
        mdp = ptql.mdps.random(3, 2, discount, rewards=(-2, 1), seed=0)
    chances = np.random.default_rng(0).random((5, 3, 2)) * mdp.available
    for policy in chances.argmax(axis=2), chances / chances.sum(axis=2, keepdims=True):
        truth = rp.return_distribution(mdp, policy, horizon=5, max_atoms=10**5)
        assert truth.error_bound == truth.noise == truth.error_at(0.1) == 0
        assert_promises(on_a_grid(mdp, policy, 5, cell), truth)


def test_the_worst_case_is_a_sure_reward_of_half_a_cell(bandit):
    found = on_a_grid(bandit({0.5: 1}), [0], 400, 1)
    assert_promises(found, risk.Distribution([200], [1]))
    assert found.std == pytest.approx(found.noise)
    assert found.error_at(0.01) < 2 * (200 - risk.var(rewards=found, tail=0.01))


def test_a_long_sum_of_coins(bandit):
    heads = np.arange(301)
    truth = risk.Distribution(np.pi * heads - (300 - heads), stats.binom.pmf(heads, 300, 0.3))
    assert_promises(on_a_grid(bandit({np.pi: 0.3, -1: 0.7}), [0], 300, 0.3), truth)


def test_the_default_is_sharp_on_riverswim_and_a_tol_keeps_the_nearest_cell(tmp_path):
    mdp = ptql.mdps.riverswim()
    best = ptql.planning.solve(mdp)
    found, fine = rp.return_distribution(mdp, best), rp.return_distribution(mdp, best, tol=10)
    assert fine.noise == 0
    assert found.error_at(0.1) < 30 < found.error_bound <= 200
    assert abs(found.mean - mdp.initial @ best.values) <= found.bias < 3
    error = risk.cvar(rewards=found, tail=0.1) - risk.cvar(rewards=fine, tail=0.1)
    assert abs(error) <= found.error_at(0.1) + fine.error_bound
    found.save(tmp_path / "returns.npz")
    assert ptql.load(tmp_path / "returns.npz").error_at(0.1) == found.error_at(0.1)


def test_an_endless_entropic_plan_is_refused_at_once():
    with pytest.raises(ptql.TooLargeError, match="give a horizon, or raise tol or memory_limit"):
        rp.entropic(ptql.mdps.gridworld(100, 100, 0.9999), 1)
    coin = MDP.from_outcomes([0, 0], [0, 0], [0, 0], [0.5, 0.5], [0, 1], 0.9)
    with pytest.raises(ptql.TooLargeError):
        rp.entropic(coin, 1, memory_limit=100)
    assert rp.entropic(coin, 1, horizon=100, memory_limit=100).error_bound == 0

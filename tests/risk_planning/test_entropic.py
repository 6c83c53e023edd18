import math
import pickle

import numpy as np
import pytest

import ptql
from ptql import MDP, risk
from ptql import risk_planning as rp
from ptql.risk_planning._entropic import Planner
from ptql.risk_planning._problem import Problem

BETAS = (-math.inf, -1e6, -3, -0.2, -1e-14, 0, 1e-300, 1e-9, 0.4, 5, 1e300, math.inf)


def utility(distribution, beta):
    if abs(beta) > 1e100:
        return distribution.values[0 if beta > 0 else -1]
    return risk.entropic(rewards=distribution, beta=beta)


@pytest.mark.parametrize("discount", [0, 0.6, 1])
@pytest.mark.parametrize("seed", range(3))
def test_agrees_with_brute_force(seed, discount, tiny, brute_force, played):
    mdp = tiny(seed, discount)
    everything = brute_force(mdp, 3)
    for beta in BETAS:
        plan = rp.entropic(mdp, beta, horizon=3)
        truth = pytest.approx(max(utility(each, beta) for each in everything), abs=1e-12)
        assert plan.value == truth
        assert utility(played(mdp, plan.policy, 3), beta) == truth
        assert plan.error_bound == 0


def plain_induction(mdp, beta, horizon):
    values = np.zeros(mdp.states)
    for step in reversed(range(horizon)):
        level = beta * mdp.discount**step
        x = mdp.reward + mdp.discount * np.where(mdp.terminated, 0, values[mdp.next_state])
        sums = np.add.reduceat(mdp.probability * np.exp(-level * x), mdp.offsets[:-1])
        values = (-np.log(sums) / level).reshape(mdp.states, -1).max(axis=1)
    return values


@pytest.mark.parametrize("beta", [-2, 0.3, 8])
@pytest.mark.parametrize("by_outcome", [False, True])
def test_ragged_rows_in_many_blocks(beta, by_outcome, cpu_path):
    rng = np.random.default_rng(0)
    chances = rng.random((53, 41, 53)) * (rng.random((53, 41, 53)) < rng.random((53, 41, 1)))
    chances[:, :, 0] += 0.01
    rewards = rng.normal(size=chances.shape if by_outcome else chances.shape[:2])
    mdp = MDP(chances / chances.sum(axis=2, keepdims=True), rewards, 0.8)
    values = rp.entropic(mdp, beta, horizon=6).values
    np.testing.assert_allclose(values, plain_induction(mdp, beta, 6), atol=1e-12)
    with ptql.cpu.use("baseline"):
        assert np.array_equal(values, rp.entropic(mdp, beta, horizon=6).values)


def spreads(seed, discount):
    """Each action has its own spread, so the best one changes with the level."""
    rng = np.random.default_rng(seed)
    state, action = np.divmod(np.arange(12 * 30).repeat(2), 30)
    spread = np.outer(rng.random(360), [-1, 1]).ravel()
    reward = rng.normal(-0.3, 0.1, 360).repeat(2) + spread
    after = np.clip(state + rng.integers(-1, 2, 720), 0, 11)
    ends = rng.random(720) < 0.03 * (seed % 2)
    return MDP.from_outcomes(state, action, after, [0.5] * 720, reward, discount, terminated=ends)


@pytest.mark.parametrize("beta", [-8, -0.5, 0.01, 8])
@pytest.mark.parametrize("discount", [0.9, 1])
@pytest.mark.parametrize("seed", range(4))
def test_the_shortlist_misses_no_action(beta, discount, seed):
    mdp = spreads(seed, discount)
    values = rp.entropic(mdp, beta, horizon=60).values
    np.testing.assert_allclose(values, plain_induction(mdp, beta, 60), atol=1e-10)


@pytest.mark.parametrize("width", [1.0001, 1.5, math.inf])
@pytest.mark.parametrize("discount", [0.3, 0.9, 1])
@pytest.mark.parametrize("seed", range(4))
def test_the_envelope_of_a_shortlist_lies_above_every_plan(width, discount, seed):
    planner = Planner(Problem(spreads(seed, discount), 80), math.inf, 1e-9)
    for beta in 0.02, 0.5, 5:
        line = np.linspace(*planner.tangent(None, beta, beta * width), 7)
        inverses = np.linspace(1 / beta, 1 / beta / width, 7).tolist()
        gaps = line - [planner.plan(1 / u if u else math.inf).value for u in inverses]
        assert gaps.min() > -1e-10
        assert width > 1.01 or gaps.max() < 1e-5


def test_a_constant_level_is_wrong_under_discounting(bandit):
    mdp, coin = bandit({0: 0.5, 1: 0.5}, discount=0.5), risk.Distribution([0, 1], [0.5, 0.5])
    truth = risk.entropic(rewards=[0, 0.5, 1, 1.5], beta=2)
    assert rp.entropic(mdp, 2, horizon=2).value == pytest.approx(truth, abs=1e-15)
    assert 1.5 * utility(coin, 2) < truth - 0.04


def test_a_very_rare_disaster_counts(bandit):
    value = rp.entropic(bandit({-1000: 1e-200, 0: 1}), 1, horizon=1).value
    assert value == pytest.approx(-1000 + 200 * math.log(10), rel=1e-14)


@pytest.mark.parametrize("beta", [-math.inf, -2, 0, 0.5, 30, math.inf])
@pytest.mark.parametrize("tol", [1, 1e-2, 1e-9])
@pytest.mark.parametrize("discount", [0, 0.8])
def test_infinite_horizon_is_within_its_bound(beta, tol, discount, tiny):
    mdp = tiny(4, discount, states=5, actions=3)
    plan, truth = rp.entropic(mdp, beta, tol=tol), rp.entropic(mdp, beta, horizon=200)
    assert plan.error_bound <= tol
    assert np.abs(plan.values - truth.values).max() <= plan.error_bound + 1e-13
    steps = np.minimum(np.arange(200), len(plan.policy.actions) - 1)
    own = Planner(Problem(mdp, 200), beta, 1).evaluate(
        rp.TimedPolicy(plan.policy.actions[steps]), beta
    )
    assert abs(own - plan.value) <= plan.error_bound + 1e-13


def test_going_neutral_loses_what_hoeffding_allows(bandit):
    mdp = bandit({0: 0.5, 1: 0.5}, discount=0.5)
    plan, truth = rp.entropic(mdp, 1, tol=1e-4), rp.entropic(mdp, 1, horizon=60).value
    bound = 0.5 ** (2 * (len(plan.policy.actions) - 1)) * 2**2 / 8
    assert bound / 4 < plan.value - truth <= bound <= plan.error_bound


def test_without_chance_every_beta_takes_the_neutral_policy():
    mdp = MDP.from_outcomes([0, 0, 1], [0, 1, 0], [0, 1, 1], [1, 1, 1], [1, 0, 2], 0.999)
    plan = rp.entropic(mdp, 0.3)
    assert plan.policy.actions.tolist() == [[1, 0]]
    assert plan.value == pytest.approx(risk.entropic(rewards=[1998, 2000], beta=0.3), abs=1e-8)


def test_discount_one_needs_no_horizon_if_episodes_are_bounded():
    mdp = MDP.from_outcomes([0, 1], [0, 0], [1, 2], [1, 1], [-1, -1], 1, terminated=[0, 1])
    plan = pickle.loads(pickle.dumps(rp.entropic(mdp, 1)))
    assert plan.values.tolist() == [-2, -1, 0]
    assert plan.policy.horizon == 2


@pytest.mark.parametrize(("low", "high"), [(0.1, 3), (1, 1.1), (2, math.inf), (-4, -0.5)])
def test_tangents_bound_the_measure_to_second_order(low, high, tiny):
    planner = Planner(Problem(tiny(3, 0.9, states=6, actions=3), 12), math.inf, 1)
    policy = planner.plan(low).policy if low < 0 else None

    def gap(low, high):
        line = np.linspace(*planner.tangent(policy, low, high), 9)
        betas = [1 / u if u else math.inf for u in np.linspace(1 / low, 1 / high, 9).tolist()]
        curve = [planner.evaluate(policy or planner.plan(b).policy, b) for b in betas]
        gaps = np.sign(low) * (line - curve)
        assert gaps.min() >= -1e-12
        return gaps.max()

    gap(low, high)
    assert gap(low, low + 1e-4) < gap(low, low + 1e-3) / 50


@pytest.mark.parametrize("beta", [math.nan, "1", None])
def test_bad_beta(beta, tiny):
    with pytest.raises((TypeError, ValueError), match="beta must be"):
        rp.entropic(tiny(0, 0.5), beta)


def test_a_policy_that_cannot_fit(tiny):
    with pytest.raises(ptql.TooLargeError, match="a policy for"):
        rp.entropic(tiny(0, 0.5), 1, horizon=10**15)

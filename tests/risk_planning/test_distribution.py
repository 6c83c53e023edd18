import pickle
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from scipy import stats

import ptql
from ptql import MDP, risk
from ptql import risk_planning as rp

HORIZON = 4
KINDS = ("sure", "random", "timed", "timed random", "result", "threshold")


def policy_of(kind, mdp):
    """Return a policy as a user passes it, and as a function from a history to chances."""
    rng = np.random.default_rng(7)
    chances = rng.random((HORIZON, *mdp.available.shape)) * mdp.available
    chances /= chances.sum(axis=2, keepdims=True)
    actions = chances.argmax(axis=2)
    if kind == "threshold":
        best = rp.optimize(mdp, "var", tail=0.3, tol=0.01, horizon=HORIZON)
        return best, lambda state, rewards: {best.policy.action(state, rewards): 1}
    if "random" not in kind:
        chances = np.eye(mdp.actions)[actions]
    policy = {
        "sure": actions[0].tolist(),
        "random": chances[0],
        "timed": actions,
        "timed random": chances,
        "result": SimpleNamespace(policy=actions[0]),
    }[kind]

    def row(state, rewards):
        step = len(rewards) if "timed" in kind else 0
        return {action: chance for action, chance in enumerate(chances[step, state]) if chance}

    return policy, row


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("discount", [0, 0.8, 1])
def test_every_method_under_every_policy(kind, discount, tiny, enumerate_returns, distance):
    mdp = tiny(3, discount, states=3, actions=2)
    policy, chances = policy_of(kind, mdp)
    truth = enumerate_returns(mdp, chances, HORIZON)
    exact = rp.return_distribution(mdp, policy, horizon=HORIZON)
    assert exact.error_bound == 0
    assert distance(exact, truth) < 1e-12
    grid = rp.return_distribution(mdp, policy, horizon=HORIZON, tol=0.01, max_atoms=0)
    assert grid.error_bound / 10 < distance(grid, truth) <= grid.error_bound + 1e-12 <= 0.01
    simulated = rp.simulate(mdp, policy, 50_000, horizon=HORIZON, seed=0)
    points = truth.values + 1e-9
    assert np.abs(simulated.cdf(points) - truth.cdf(points)).max() < 1.95 / np.sqrt(50_000)


def test_whole_rewards_stay_exact_far_into_both_tails(bandit, cpu_path):
    found = rp.return_distribution(bandit({0: 0.7, 1: 0.3}), [0], horizon=300, max_atoms=0)
    assert (found.error_bound, found.values.tolist()) == (0, list(range(301)))
    np.testing.assert_allclose(found.probabilities, stats.binom.pmf(range(301), 300, 0.3), 1e-11)


def test_sums_that_differ_by_rounding_are_one_atom(bandit):
    found = rp.return_distribution(bandit({np.pi: 0.5, np.e: 0.5}), [0], horizon=100)
    assert (len(found.values), found.error_bound) == (101, 0)


@pytest.mark.parametrize("tol", [None, 0.3, 1e-4])
def test_coin_flips_at_discount_one_half_are_uniform(tol, bandit):
    found = rp.return_distribution(bandit({0: 0.5, 1: 0.5}, discount=0.5), [0], tol=tol)
    assert 0 < found.error_bound <= (tol or 0.002)
    for tail in 0.013, 0.4, 0.97:
        assert abs(risk.var(rewards=found, tail=tail) - 2 * tail) <= found.error_bound
        assert abs(risk.cvar(rewards=found, tail=tail) - tail) <= found.error_bound


@pytest.mark.parametrize("after", [0, 1], ids=["never", "late"])
def test_huge_stakes_that_are_out_of_reach_do_not_widen_the_grid(after):
    # A coin at discount 0.5. State 40 bets 1e9, but is at least 40 steps away.
    state = np.arange(41).repeat(2)
    reward = np.append([0, 1] * 40, [0, 1e9])
    target = np.minimum(state + after, 40)
    mdp = MDP.from_outcomes(state, 0 * state, target, [0.5] * 82, reward, 0.5, initial=0)
    found = rp.return_distribution(mdp, [0] * 41, max_atoms=0)
    assert abs(found.mean - (1 + after * 1e9 / 2**40)) <= found.error_bound < 0.003
    best = rp.optimize(mdp, "cvar", tail=0.5, tol=0.01, memory_limit=2**22)
    assert best.lower <= 0.5 + after * 1e9 / 2**40 <= best.upper
    assert best.policy.action(40) == 0


def test_a_sure_return_beside_gambles_that_come_too_late():
    mdp = MDP.from_outcomes(
        [0, 0, 0], [0, 1, 1], [0, 0, 0], [1, 0.5, 0.5], [-8, 0, np.pi], 0.9, terminated=[1, 0, 0]
    )
    found = rp.return_distribution(mdp, [[0], [1], [1], [1]], horizon=4, max_atoms=0)
    assert abs(found.values + 8).max() <= found.error_bound + 1e-12 < 1e-4


def test_the_first_reward_is_undiscounted(bandit):
    mdp = bandit({1: 1}, discount=0.9)
    for found in rp.return_distribution(mdp, [0]), rp.simulate(mdp, [0], 3, seed=0):
        assert found.values.tolist() == pytest.approx([10], abs=1e-12)


def test_a_geometric_horizon_keeps_only_the_mean():
    mdp = MDP.from_outcomes([0, 0], [0, 0], [0, 0], [0.9, 0.1], [1, 1], 1, terminated=[0, 1])
    found = rp.return_distribution(mdp, [0], horizon=400)
    assert (found.mean, found.std) == pytest.approx((10, np.sqrt(90)))


@pytest.mark.parametrize("max_atoms", [0, 20_000])
@pytest.mark.parametrize("seed", range(4))
def test_infinite_horizon_agrees_with_planning(seed, max_atoms, tiny):
    mdp = tiny(seed, 0.9, states=6, actions=2)
    plan = rp.entropic(mdp, 0.7)
    found = rp.return_distribution(mdp, plan, max_atoms=max_atoms)
    assert abs(risk.entropic(rewards=found, beta=0.7) - plan.value) <= found.error_bound + 1e-8
    neutral = ptql.planning.solve(mdp)
    simulated = rp.simulate(mdp, neutral, 20_000, seed=seed)
    assert abs(simulated.mean - mdp.initial @ neutral.values) < 4 * simulated.standard_error


def test_the_risks_that_a_learner_runs():
    mdp = ptql.mdps.random(6, 3, 0.8, rewards=(1, 2), seed=0)
    model = ptql.Model(mdp, ptql.Logistic(10, 2, 5.5))
    for result in ptql.learn(model, 20_000, seed=0), ptql.meanfield.maximal(model):
        found = rp.return_distribution(mdp, result)
        mean = mdp.initial @ ptql.planning.evaluate(mdp, result).values
        assert abs(found.mean - mean) <= found.error_bound < 0.01


def test_a_policy_that_ends_needs_no_horizon_at_discount_one():
    mdp = MDP.from_outcomes([0, 0], [0, 1], [0, 0], [1, 1], [1, 5], 1, terminated=[0, 1])
    assert rp.return_distribution(mdp, [1]).values.tolist() == [5]
    with pytest.raises(ValueError, match="horizon must be given at discount 1"):
        rp.simulate(mdp, [0], 10)


def test_simulation_is_reproducible(tiny, cpu_path):
    mdp = tiny(0, 0.9, states=4)
    best = rp.optimize(mdp, "cvar", tail=0.2, tol=0.5)
    first = pickle.loads(pickle.dumps(rp.simulate(mdp, best, 1000)))
    with ptql.cpu.use("baseline"):
        again = rp.simulate(mdp, best, 300, seed=first.seed)
    assert np.array_equal(again.returns, first.returns[:300])
    assert not np.array_equal(again.returns, rp.simulate(mdp, best, 300).returns)


def test_cutting_episodes_short_keeps_its_bound(tiny):
    mdp = tiny(0, 0.9, states=4)
    short, full = (rp.simulate(mdp, [0] * 4, 2000, tol=tol, seed=1) for tol in (0.5, None))
    assert 0 < np.abs(short.returns - full.returns).max() <= short.error_bound <= 0.5


def test_a_threshold_policy_on_another_mdp_or_horizon(tiny, played, distance):
    best = rp.optimize(tiny(0, 0.8), "cvar", tail=0.3, tol=0.01, horizon=5)
    other = tiny(1, 0.8)
    found = rp.return_distribution(other, best, horizon=4, max_atoms=0)
    assert distance(found, played(other, best.policy, 4)) <= found.error_bound + 1e-12
    with pytest.raises(ValueError, match="error of this policy's own grid"):
        rp.return_distribution(other, best, tol=1e-6, max_atoms=0)
    with pytest.raises(ValueError, match="another discount"):
        rp.simulate(tiny(0, 0.5), best, 1)


@pytest.mark.parametrize(
    ("policy", "horizon", "message"),
    [
        ([0, 1], 2, "unavailable action at state 1, action 1"),
        ([[0, 0], [0, 0], [0, 1]], 3, "available action's index, got 1 at step 2, state 1"),
        (rp.TimedPolicy([[0, 0]] * 3, 3), 4, "horizon must be at most the policy's, 3"),
        ([[1, 0], [1, 0]], 2, "pass floats for the first"),
        ([0, 0, 0], 2, "policy must have shape"),
        (rp.TimedPolicy([[0]]), 2, "policy must cover 2 states"),
    ],
)
def test_bad_policies(policy, horizon, message, tiny):
    with pytest.raises(ValueError, match=message):
        rp.return_distribution(tiny(0, 0.5), policy, horizon=horizon)


def test_bad_situations():
    policy = rp.TimedPolicy([[0, 1]], horizon=2)
    for state, rewards in (2, []), (0, [1, 1]), (0, 1), (0, [np.nan]):
        with pytest.raises(ValueError, match=r"(state|rewards) must"):
            policy.action(state, rewards)


def test_requests_that_cannot_fit(tiny):
    mdp = tiny(0, 0.9, states=4)
    with pytest.raises(ptql.TooLargeError, match="raise tol"):
        rp.return_distribution(mdp, [0] * 4, tol=1e-9, max_atoms=0)
    with pytest.raises(ptql.TooLargeError, match="episodes"):
        rp.simulate(mdp, [0] * 4, 10**14)


@given(
    policy=arrays.arrays(
        st.sampled_from([np.int8, np.int64, np.float32]),
        arrays.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=3),
        elements=st.integers(-1, 2),
    )
)
def test_hostile_policies_are_refused_or_run(policy, tiny):
    try:
        found = rp.return_distribution(tiny(0, 0.5), policy, max_atoms=0)
    except ValueError:
        return
    simulated = rp.simulate(tiny(0, 0.5), policy, 20, seed=0)
    assert simulated.values[0] >= found.values[0] - found.error_bound - 1e-6


@given(
    rewards=st.lists(st.floats(-1e200, 1e200), min_size=4, max_size=4),
    chance=st.floats(1e-300, 0.5),
    discount=st.sampled_from([0, 1e-200, 0.5, 0.7, 1]),
    horizon=st.sampled_from([None, 1, 7]),
    share=st.floats(1e-3, 1e30),
    measure=st.sampled_from(["var", "cvar", "evar"]),
)
def test_hostile_numbers(rewards, chance, discount, horizon, share, measure):
    zeros, chances = [0] * 4, [chance, 1 - chance] * 2
    mdp = MDP.from_outcomes(zeros, [0, 0, 1, 1], zeros, chances, rewards, discount)
    size = max(*map(abs, rewards), 1e-150)
    if size > 1e149 or (discount, horizon) == (1, None):
        return
    best = rp.optimize(mdp, measure, tail=0.3, tol=share * size, horizon=horizon)
    assert 0 <= best.upper - best.lower <= share * size
    for max_atoms in 0, 1000:
        found = rp.return_distribution(mdp, best, max_atoms=max_atoms)
        reached = getattr(risk, measure)(rewards=found, tail=0.3)
        assert reached + found.error_bound >= best.lower - 1e-9 * size

import math
import pickle
import re
import tracemalloc

import numpy as np
import pytest

import ptql
from ptql import MDP, risk
from ptql import risk_planning as rp
from ptql.risk_planning import _thresholds
from ptql.risk_planning._thresholds import ThresholdPlanner

MEASURES = ("var", "cvar", "evar")


def score(measure, distribution, tail):
    return getattr(risk, measure)(rewards=distribution, tail=tail)


@pytest.mark.parametrize("discount", [0, 0.7, 1])
@pytest.mark.parametrize("seed", range(6))
def test_agrees_with_brute_force(seed, discount, tiny, brute_force, played):
    mdp, horizon = tiny(seed, discount, whole=seed == 5), 3
    everything = brute_force(mdp, horizon)
    tail = (0.05, 0.3, 0.8)[seed % 3]
    for measure in MEASURES:
        truth = max(score(measure, each, tail) for each in everything)
        for tol in (1, 1e-3, 1e-9)[: 2 + (measure == "evar")]:
            best = rp.optimize(mdp, measure, tail=tail, tol=tol, horizon=horizon)
            attained = score(measure, played(mdp, best.policy, horizon), tail)
            assert best.lower - 1e-11 <= attained <= truth + 1e-11 <= best.upper + 2e-11
            assert best.upper - best.lower <= tol


def threshold_optimum(mdp, measure, tail, horizon):
    """Plain backward induction over every whole threshold, for whole rewards at discount 1."""
    reach = int(np.abs(mdp.reward).max()) * horizon
    z = np.arange(-2 * reach, 2 * reach + 1)
    end = (z > 0).astype(float) if measure == "var" else np.maximum(z, 0.0)
    rows = np.tile(end, (mdp.states, 1))
    pair = np.repeat(np.arange(mdp.available.size), np.diff(mdp.offsets))
    for _ in range(horizon):
        q = np.where(mdp.available.reshape(-1, 1), np.zeros(len(z)), np.inf)
        for i, p in enumerate(pair):
            after = end if mdp.terminated[i] else rows[mdp.next_state[i]]
            q[p] += mdp.probability[i] * np.roll(after, int(mdp.reward[i]))
        rows = q.reshape(mdp.states, mdp.actions, -1).min(axis=1)
    z, row = z[reach:-reach], (mdp.initial @ rows)[reach:-reach]
    return z[row <= tail].max() if measure == "var" else (z - row / tail).max()


@pytest.mark.parametrize("measure", ["var", "cvar"])
@pytest.mark.parametrize(("states", "actions", "size"), [(4, 5, 1000), (2, 300, 40)])
def test_ruling_out_actions_changes_nothing(measure, states, actions, size, cpu_path):
    rng = np.random.default_rng(actions)
    shape = states, actions, states
    mdp = MDP(rng.dirichlet(np.ones(states), shape[:2]), rng.integers(-size, size, shape), 1)
    for tail in (0.02, 0.6):
        best = rp.optimize(mdp, measure, tail=tail, tol=1e-6, horizon=6)
        truth = pytest.approx(threshold_optimum(mdp, measure, tail, 6), abs=1e-8)
        assert best.lower == best.upper == truth
        assert score(measure, rp.return_distribution(mdp, best, max_atoms=0), tail) == truth


@pytest.mark.parametrize("measure", MEASURES)
@pytest.mark.parametrize("seed", range(3))
def test_infinite_horizon(measure, seed, tiny):
    mdp = tiny(seed, 0.7, states=4, actions=3)
    best = rp.optimize(mdp, measure, tail=0.2, tol=0.05)
    long = rp.optimize(mdp, measure, tail=0.2, tol=0.002, horizon=80)
    assert best.upper - best.lower <= 0.05
    assert best.lower <= long.upper
    assert long.lower <= best.upper
    found = rp.return_distribution(mdp, best)
    assert score(measure, found, 0.2) + found.error_bound >= best.lower - 1e-9


def costly_walk(seed, discount):
    """Every step costs about 1, and one outcome in three ends the episode."""
    rng = np.random.default_rng(seed)
    state, action = np.divmod(np.arange(6).repeat(3), 2)
    chance, cost = rng.dirichlet([2, 2, 6], 6).ravel(), rng.uniform(0.7, 1.6, 18)
    ends, after = np.tile([0, 0, 1], 6), rng.integers(3, size=18)
    reward = ends * rng.uniform(0, 2, 18) - cost
    return MDP.from_outcomes(state, action, after, chance, reward, discount, terminated=ends)


@pytest.mark.parametrize("measure", ["var", "cvar"])
@pytest.mark.parametrize(("discount", "horizon"), [(0.9, None), (0.97, 45), (1, 45)])
@pytest.mark.parametrize("seed", range(3))
def test_cutting_long_episodes_short_loses_nothing(measure, discount, horizon, seed, monkeypatch):
    mdp, tail = costly_walk(seed, discount), (0.05, 0.3, 0.7)[seed]
    best = rp.optimize(mdp, measure, tail=tail, tol=0.002, horizon=horizon)
    assert len(best.policy._rows.scales) < 23
    monkeypatch.setattr(ThresholdPlanner, "_early_cut", lambda *_: None)
    whole = rp.optimize(mdp, measure, tail=tail, tol=0.004, horizon=horizon)
    assert max(best.lower, whole.lower) <= min(best.upper, whole.upper)
    found = rp.return_distribution(mdp, best, max_atoms=0)
    error = found.error_bound
    assert error < 0.03
    assert best.lower - error <= score(measure, found, tail) <= best.upper + error
    simulated = rp.simulate(mdp, best, 100_000, seed=0)
    assert abs(found.mean - simulated.mean) < 4 * simulated.standard_error + error


@pytest.mark.parametrize("measure", MEASURES)
@pytest.mark.parametrize(
    ("name", "options", "discount", "tol"),
    [
        ("Taxi-v4", {}, 0.99, 0.001),
        ("FrozenLake-v1", {"map_name": "8x8"}, 0.99, 0.001),
        ("CliffWalking-v1", {"is_slippery": True}, 0.995, 1),
    ],
)
def test_gymnasium_models_with_no_horizon(measure, name, options, discount, tol):
    gymnasium = pytest.importorskip("gymnasium")
    mdp = MDP.from_gymnasium(gymnasium.make(name, **options), discount)
    best = rp.optimize(mdp, measure, tail=0.1, tol=tol, memory_limit=2**26)
    found = rp.return_distribution(mdp, best)
    error = found.error_bound + 1e-12
    assert error < tol / 5
    assert best.lower - error <= score(measure, found, 0.1) <= best.upper + error
    neutral = rp.return_distribution(mdp, ptql.planning.solve(mdp))
    assert score(measure, neutral, 0.1) - neutral.error_bound <= best.upper


def test_the_best_quantile_needs_the_reward_so_far(bandit, played):
    mdp = bandit({1: 1}, {0: 0.5, 3: 0.5})
    best = rp.optimize(mdp, "var", tail=0.4, tol=1e-9, horizon=3)
    assert best.lower == best.upper == 5
    assert (best.policy.action(0, [3]), best.policy.action(0, [0])) == (0, 1)
    timed = [rp.TimedPolicy(np.reshape(plan, (3, 1))) for plan in np.ndindex(2, 2, 2)]
    assert max(score("var", played(mdp, policy, 3), 0.4) for policy in timed) == 4


def test_the_risk_level_cannot_be_split_among_successors(played):
    # Optimising each successor at its own level promises too much.
    mdp = MDP.from_outcomes(
        [0, 0, 0, 1], [0, 0, 1, 0], [0, 0, 0, 1], [0.4, 0.6, 1, 1], [-50, 100, 0, 10], 1
    )
    gamble = risk.Distribution([-50, 100], [0.4, 0.6])
    promised = min(
        level * max(score("cvar", gamble, level), 0) + (1 - level) * 10
        for level in np.linspace(0.01, 1, 100)
    )
    best = rp.optimize(mdp, "cvar", tail=0.5, tol=1e-9, horizon=1)
    assert promised == pytest.approx(4)
    assert best.lower == best.upper == 0 == score("cvar", played(mdp, best.policy, 1), 0.5)


@pytest.mark.parametrize("loss", [-195, -197])
def test_evar_finds_the_higher_of_two_peaks(loss, bandit):
    arms = {0: 0.02, 1: 0.98}, {loss: 0.01, 100: 0.99}
    scores = [score("evar", risk.Distribution(list(a), list(a.values())), 0.4) for a in arms]
    mdp = bandit(*arms)
    curve = [rp.entropic(mdp, b, horizon=1).value + np.log(0.4) / b for b in (0.014, 0.1, 3)]
    best = rp.optimize(mdp, "evar", tail=0.4, tol=1e-10, horizon=1)
    assert curve[1] < min(curve[0], curve[2])
    assert best.lower - 1e-12 <= max(scores) <= best.upper + 1e-12


@pytest.mark.parametrize("measure", MEASURES)
def test_an_atom_of_exactly_the_tails_mass(measure, bandit):
    best = rp.optimize(bandit({0: 0.1, 1: 0.9}), measure, tail=0.1, tol=1e-10, horizon=1)
    assert best.lower == pytest.approx(1 if measure == "var" else 0, abs=1e-10)


@pytest.mark.parametrize(
    ("measure", "tail", "expected"),
    [("var", 1e-9, 2), ("var", 1, 6), ("cvar", 1, 3), ("evar", 1, 3)],
)
def test_the_ends_of_the_tail(measure, tail, expected, bandit):
    mdp = bandit({1: 1}, {0: 0.5, 3: 0.5}, discount=0.5)
    best = rp.optimize(mdp, measure, tail=tail, tol=1e-4)
    assert expected - 1e-4 <= best.lower <= expected + 1e-14 <= best.upper + 2e-14


@pytest.mark.parametrize("measure", MEASURES)
@pytest.mark.parametrize("factor", [1e-9, 1e9])
def test_scales_with_the_rewards(measure, factor, bandit):
    def lower(k):
        mdp = bandit({k: 1}, {-k: 0.2, 3.1 * k: 0.8}, discount=0.6)
        return rp.optimize(mdp, measure, tail=0.3, tol=1e-3 * k).lower / k

    assert lower(factor) == pytest.approx(lower(1), abs=1e-3)


@pytest.mark.parametrize("measure", MEASURES)
@pytest.mark.parametrize("reward", [0, 1])
def test_a_sure_return(measure, reward, bandit):
    best = rp.optimize(bandit({reward: 1}, discount=0.9), measure, tail=0.1, tol=1e-6)
    assert best.lower - 1e-12 <= 10 * reward <= best.upper + 1e-12


@pytest.mark.parametrize("measure", MEASURES)
@pytest.mark.parametrize("reward", [3, -3])
def test_a_sure_last_reward_that_finished_episodes_miss(measure, reward, played, distance):
    mdp = MDP.from_outcomes(
        [0, 0], [0, 0], [0, 0], [0.8, 0.2], [reward] * 2, 0.9, terminated=[0, 1]
    )
    best = rp.optimize(mdp, measure, tail=0.8, tol=0.01, horizon=7)
    truth = played(mdp, best.policy, 7)
    assert best.lower - 1e-12 <= score(measure, truth, 0.8) <= best.upper + 1e-12
    found = rp.return_distribution(mdp, best, max_atoms=0)
    assert distance(found, truth) - 1e-12 <= found.error_bound < 0.02


@pytest.mark.parametrize("tol", [0.1, 0.2, 0.3, 0.7])
def test_rounding_does_not_widen_a_bracket_that_just_fits(tol, bandit):
    for start in range(1, 30):  # halves of a cell round both ways, so the error spans a whole one
        mdp = bandit({(start + 0.5) * tol: 0.5, (start + 1.5) * tol: 0.3, np.pi: 0.2})
        best = rp.optimize(mdp, "var", tail=0.6, tol=tol, horizon=1)
        assert best.upper - best.lower <= tol


@pytest.mark.parametrize("measure", MEASURES)
def test_a_discount_very_near_one(measure, bandit):
    discount = 1 - 1e-12
    truth = math.fsum(discount**step for step in range(1000))
    best = rp.optimize(bandit({1: 1}, discount=discount), measure, tail=0.1, tol=1e-6, horizon=1000)
    assert best.lower - 1e-10 <= truth <= best.upper + 1e-10


def test_evar_takes_a_finer_tolerance_than_a_grid(bandit):
    mdp = bandit({1: 1}, {0: 0.5, 3: 0.5}, discount=0.999)
    best = rp.optimize(mdp, "evar", tail=0.1, tol=1e-7)
    assert 1000 < best.lower <= best.upper <= best.lower + 1e-7


def test_out_of_reach_the_policy_is_risk_neutral(bandit):
    best = rp.optimize(bandit({1: 1}, {0: 0.5, 3: 0.5}), "var", tail=0.01, tol=1e-6, horizon=3)
    assert best.policy.threshold == 3
    assert (best.policy.action(0, [1, 1]), best.policy.action(0, [-9, -9])) == (0, 1)


@pytest.mark.parametrize("measure", ["var", "cvar"])
def test_a_refusal_names_a_tolerance_that_fits(measure, tiny):
    mdp, limit = tiny(1, 0.9, states=5), 2**23
    with pytest.raises(ptql.TooLargeError, match="would fit") as refusal:
        rp.optimize(mdp, measure, tail=0.1, tol=1e-7, memory_limit=limit)
    tol = float(re.search(r"tol=(\S+) would", str(refusal.value))[1])
    tracemalloc.start()
    best = rp.optimize(mdp, measure, tail=0.1, tol=tol, memory_limit=limit)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert best.upper - best.lower <= tol
    assert limit / 2 < peak < 1.05 * limit


@pytest.mark.parametrize("measure", MEASURES)
def test_a_horizon_that_cannot_fit(measure, tiny):
    with pytest.raises(ptql.TooLargeError, match="no tol would fit"):
        rp.optimize(tiny(0, 1), measure, tail=0.1, tol=1e7, horizon=10**9)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"measure": "mean"}, "measure must be one of"),
        ({"tail": 95}, "tail"),
        ({"tail": 0}, "tail"),
        ({"tol": 0}, "tol must be in"),
        ({"tol": 1e-20}, "tol must be at least"),
        ({"horizon": 0}, "horizon must be"),
        ({"horizon": None}, "horizon must be given at discount 1"),
    ],
)
def test_bad_arguments(change, message, bandit):
    arguments = {"measure": "cvar", "tail": 0.1, "tol": 0.1, "horizon": 2} | change
    with pytest.raises(ValueError, match=message):
        rp.optimize(bandit({0: 0.5, 1: 0.5}), **arguments)


def test_same_bits_on_every_path_and_after_pickling(tiny, cpu_path):
    mdp = tiny(2, 0.8, states=5, actions=3)

    def run(measure):
        best = pickle.loads(pickle.dumps(rp.optimize(mdp, measure, tail=0.1, tol=0.05)))
        found = rp.return_distribution(mdp, best)
        return repr(best), best.lower, best.upper, found.probabilities.tobytes()

    here = [run(measure) for measure in MEASURES]
    with ptql.cpu.use("baseline"):
        assert here == [run(measure) for measure in MEASURES]


@pytest.mark.parametrize(
    ("name", "mean", "evar"),
    [
        ("machine", -0.9892, -6.7289),
        ("ruin", 17.1067, 5.2599),
        ("riverswim", 872.8984, 302.7730),
        ("inventory1", 219.3960, 188.4189),
    ],
)
def test_published_mean_and_evar(name, mean, evar, public):
    mdp, horizon = public(name)
    assert rp.entropic(mdp, 0, horizon=horizon).value == pytest.approx(mean, abs=5e-5)
    best = rp.optimize(mdp, "evar", tail=0.1, tol=1e-7, horizon=horizon)
    assert best.lower == pytest.approx(evar, abs=5e-5)
    found = rp.return_distribution(mdp, best)
    error = found.error_bound + 1e-10
    assert best.lower - error <= score("evar", found, 0.1) <= best.upper + error
    simulated = rp.simulate(mdp, best, 200_000, seed=0)
    assert score("evar", simulated, 0.1) == pytest.approx(best.lower, rel=0.02)


@pytest.mark.parametrize(
    ("name", "measure", "tol", "known"),
    [
        ("machine", "var", 0.005, (-2.80, -2.78)),
        ("machine", "cvar", 0.005, (-4.594, -4.578)),
        ("ruin", "var", 0.005, (15.458, 15.477)),
        ("ruin", "cvar", 0.005, (9.023, 9.035)),
        ("riverswim", "var", 2, None),
        ("riverswim", "cvar", 2, None),
        ("inventory1", "var", 1, None),
        ("inventory1", "cvar", 1, None),
    ],
)
def test_published_brackets_and_their_simulation(name, measure, tol, known, public):
    mdp, horizon = public(name)
    best = rp.optimize(mdp, measure, tail=0.1, tol=tol, horizon=horizon)
    assert best.upper - best.lower <= tol
    if known:
        assert known[0] <= (best.lower + best.upper) / 2 <= known[1]
    returns = rp.simulate(mdp, best, 200_000, seed=1).returns
    if measure == "var":
        slack = 4 * np.sqrt(0.1 * 0.9 / len(returns))
        assert np.mean(returns < best.lower) <= 0.1 + slack
        assert np.mean(returns <= best.upper) >= 0.1 - slack
    else:
        shortfall = np.maximum(best.policy.threshold - returns, 0) / 0.1
        slack = 4 * shortfall.std() / np.sqrt(len(returns))
        assert best.lower - slack <= score("cvar", returns, 0.1) <= best.upper + slack


def test_evar_keeps_the_best_mean_where_no_policy_is_safer():
    lake = MDP.from_gymnasium("FrozenLake-v1", 0.99)
    best = rp.optimize(lake, "evar", tail=0.1, tol=1e-3)
    assert best.lower <= 0 <= best.upper
    assert best.policy.action(0) == ptql.planning.solve(lake).policy[0]
    assert rp.simulate(lake, best.policy, 5000, seed=0).mean == pytest.approx(0.542, abs=0.02)


@pytest.mark.parametrize("measure", ["var", "cvar", "evar"])
def test_the_default_bracket_suits_the_optimum_and_not_the_range(measure):
    river = ptql.mdps.riverswim(discount=0.8)  # returns up to 50,000, and a worst tenth near 25
    best = rp.optimize(river, measure, tail=0.1)
    assert best.upper - best.lower <= min(best.tol, 0.03 * best.lower)
    again = rp.optimize(river, measure, tail=0.1, tol=best.tol)
    assert (again.lower, again.upper) == (best.lower, best.upper)


def test_the_default_tol_fits_the_memory():
    forest = ptql.mdps.forest(discount=0.999)
    best = rp.optimize(forest, "var", tail=0.1, memory_limit=2**26)
    assert best.lower < 3173 < best.upper <= best.lower + best.tol
    with pytest.raises(ptql.TooLargeError):
        rp.optimize(forest, "var", tail=0.1, tol=best.tol / 4, memory_limit=2**26)


@pytest.mark.parametrize("measure", ["var", "cvar"])
@pytest.mark.parametrize("seed", range(16))
def test_leaving_out_thresholds_above_the_best_var_changes_nothing(measure, seed, monkeypatch):
    rng = np.random.default_rng(seed)
    state, action = np.divmod(np.repeat(np.arange(8), 3), 2)
    reward = rng.normal(size=24) ** 3 + (3, 0, -3, 0)[seed % 4] + 9 * (state == 0) * (seed > 7)
    columns = state, action, rng.integers(4, size=24), rng.dirichlet([1] * 3, 8).ravel(), reward
    mdp = MDP.from_outcomes(*columns, 0.7, terminated=rng.random(24) < 0.2 * (seed % 3))
    options = {"tail": (0.05, 0.3, 0.9)[seed % 3], "tol": 0.02, "horizon": (None, 6)[seed % 2]}
    monkeypatch.setattr(_thresholds, "CAP_WORTH", math.inf)
    whole = rp.optimize(mdp, measure, **options)
    monkeypatch.setattr(_thresholds, "CAP_WORTH", 0)
    monkeypatch.setattr(_thresholds, "CAP_PRODUCTS", 1e5)
    capped = rp.optimize(mdp, measure, **options)
    assert (capped.lower, capped.upper) == pytest.approx((whole.lower, whole.upper), abs=1e-9)
    assert capped.policy._rows.actions.size < whole.policy._rows.actions.size or seed % 3 == 2
    returns = rp.return_distribution(mdp, capped)
    reached = getattr(risk, measure)(rewards=returns, tail=options["tail"])
    assert reached + returns.error_bound >= capped.lower - 1e-9

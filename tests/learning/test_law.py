"""Many short runs of the kernel have the law of the literal iteration."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import ptql
from bench import oracle
from bench.baselines import cosine
from ptql.schedules import Constant, Harmonic, Polynomial

RUNS, STEPS, ALARM = 40_000, 12, 1e-4
NEAR_TIES = np.array([[1.0, 1.1, 0.95], [1.3, 0, 1.25], [0, 0.5, 0]])


def logistic(x):
    return 4 / (1 + np.exp(-2 * (x - 1)))


def kink(x):
    return np.where(x < 0, 1.5 * x, x)


def least_p_value(ours, theirs):
    """Compare each entry, each count, and mixtures that see how entries depend on one another."""
    samples = []
    for q, visits in (ours, theirs):
        flat = q[:, np.isfinite(q[0])]
        mixed = flat @ np.random.default_rng(0).normal(size=(flat.shape[1], 4))
        # Rounding keeps an atom whole when two orders of arithmetic differ in its last bit.
        samples.append(np.hstack([flat, mixed, visits.reshape(len(q), -1)]).round(7))
    return stats.ks_2samp(*samples, method="asymp").pvalue.min()


def compare(model, q0, schedule, rates, restart=None, steps=STEPS):
    ours = ptql.learn_many(model, steps, RUNS, q0=q0, step_size=schedule, restart=restart, seed=1)
    rng, clock = np.random.default_rng(2), schedule.clock
    theirs = oracle.iterate(
        model, logistic, rates, q0, steps, RUNS, rng, clock=clock, restart=restart
    )
    return least_p_value((ours.q, ours.visits), theirs)


def steep(mdp, half_width, epsilon=0.3, distort="future"):
    noise = ptql.CosineNoise(half_width)
    return ptql.Model(mdp, ptql.Logistic(4, 2, 1), noise=noise, epsilon=epsilon, distort=distort)


@pytest.mark.parametrize("distort", ["future", "total"])
@pytest.mark.parametrize(
    ("half_width", "q0"),
    [(2.0, NEAR_TIES), (0.15, NEAR_TIES), (0.1, 1.0), (0, 1.0)],
    ids=["wide noise", "near ties", "ties", "ties without noise"],
)
def test_the_papers_iteration(rough, distort, half_width, q0):
    model = steep(rough, half_width, distort=distort)
    assert compare(model, q0, Harmonic(3), lambda n: 1 / np.ceil(n / 3)) > ALARM


@pytest.mark.parametrize("epsilon", [0, 1])
def test_the_ends_of_epsilon(rough, epsilon):
    assert compare(steep(rough, 0.5, epsilon), NEAR_TIES, Constant(0.5), lambda n: 0.5) > ALARM


def test_the_pair_clock_with_restarts(rough):
    model, schedule = steep(rough, 0.5), Polynomial(0.7, 1)
    assert compare(model, NEAR_TIES, schedule, lambda n: (n + 1.0) ** -0.7, restart=3) > ALARM


def test_more_contenders_than_are_drawn_ahead():
    mdp = ptql.mdps.random(1, 40, rewards=(0, 1), seed=0)
    q0 = np.linspace(1, 1.5, 40)[None]
    assert compare(steep(mdp, 1.0), q0, Constant(0.5), lambda n: 0.5, steps=4) > ALARM


PARTS = {
    "uniform": {"noise": ptql.UniformNoise(0.5)},
    "normal": {"noise": ptql.NormalNoise(0.3)},
    "faint normal": {"noise": ptql.NormalNoise(0.03), "distort": "total"},
    "softmax": {"noise": None, "choice": ptql.Softmax(3)},
    "indifferent": {"noise": None, "choice": ptql.Softmax(0)},
    "sticky": {"noise": None, "choice": ptql.Softmax(2, stickiness=1.5, lapse=0.3)},
    "restless": {"noise": ptql.NormalNoise(0.5), "choice": ptql.Softmax(4, stickiness=-1)},
}


def compare_part(mdp, part):
    """Two whole steps show the noise sharply, and many small ones the memory and the restarts."""
    model = steep(mdp, 0).replace(**PARTS[part])
    return min(
        compare(model, NEAR_TIES, Constant(1), lambda n: 1.0, steps=2),
        compare(model, NEAR_TIES, Constant(0.5), lambda n: 0.5, restart=7, steps=20),
    )


@pytest.mark.parametrize("part", PARTS)
def test_each_choice_rule_and_noise_law(rough, part):
    assert compare_part(rough, part) > ALARM


@pytest.mark.parametrize("part", ["normal", "restless"])
def test_each_part_on_a_wide_row(part):
    model = steep(ptql.mdps.random(1, 45, rewards=(0, 1), seed=0), 0).replace(**PARTS[part])
    q0 = np.linspace(1, 1.5, 45)[None]
    assert compare(model, q0, Constant(0.5), lambda n: 0.5, steps=3) > ALARM


@pytest.mark.parametrize(
    ("part", "fault"),
    [
        ("uniform", {"noise": ptql.NormalNoise(0.5 / 3**0.5)}),
        ("normal", {"std": 0.24}),
        ("softmax", {"inverse_temperature": 2.7}),
        ("sticky", {"stickiness": 1.2}),
        ("sticky", {"lapse": 0.2}),
        ("restless", {"noise": None}),
    ],
)
def test_the_comparison_sees_a_kernel_with_a_wrong_part(rough, monkeypatch, part, fault):
    right = ptql.learn_many
    monkeypatch.setattr(ptql, "learn_many", lambda m, *a, **k: right(m.replace(**fault), *a, **k))
    assert compare_part(rough, part) < ALARM


@pytest.mark.parametrize("mask", [None, [1, 1, 0, 1, 1]])
@pytest.mark.parametrize("rule", [ptql.Softmax(2, stickiness=1, lapse=0.01), ptql.Softmax(2.5)])
def test_agents_choose_with_the_rules_probabilities(rule, mask):
    values = np.array([1, -2, 3, 0.5, 1])
    agents = ptql.Population(
        10**5, 1, 5, ptql.Learner(choice=rule), discount=0, q0=[values], step_size=1, seed=0
    )
    counts = sum(
        np.bincount(agents.observe(0, 3, 0.5, 0, next_mask=mask), minlength=5) for _ in range(10)
    )
    offered = np.array(mask or [1] * 5, bool)
    expected = 10**6 * rule.probabilities(np.where(offered, values, -np.inf), last=3)
    assert stats.chisquare(counts[offered], expected[offered]).pvalue > 1e-3


def test_dense_rows():
    mdp = ptql.mdps.random(5, 2, rewards=(0, 1), seed=0)
    assert compare(steep(mdp, 0.5), 1.0, Constant(0.5), lambda n: 0.5) > ALARM


@pytest.mark.parametrize(
    ("utility", "function"),
    [(ptql.Identity(), lambda x: x), (ptql.TverskyKahneman(0, 1.5, 1, 1), kink)],
)
def test_rules_on_the_td_error(rough, utility, function):
    settings = {"q0": NEAR_TIES, "step_size": 0.5, "restart": None, "seed": 1}
    ours = ptql.td.utility_q_learning(rough, STEPS, utility, epsilon=0.3, runs=RUNS, **settings)
    model, rng = steep(rough, 0), np.random.default_rng(2)
    theirs = oracle.iterate(
        model, function, lambda n: 0.5, NEAR_TIES, STEPS, RUNS, rng, on_error=True
    )
    assert least_p_value((ours.q, ours.visits), theirs) > ALARM


def with_fresh_noise(choose, values, epsilon, noise, rng):
    action = choose(values, epsilon, noise, rng)[0]
    return action, values[np.arange(len(action)), action] - noise.half_width * cosine(
        rng, len(action)
    )


def with_the_best_value(choose, values, epsilon, noise, rng):
    return choose(values, epsilon, noise, rng)[0], choose(values, 0, noise, rng)[1]


def exploring_the_best_too(choose, values, epsilon, noise, rng):
    return choose(values, epsilon * 2 / 3, noise, rng)


def with_narrower_noise(choose, values, epsilon, noise, rng):
    return choose(values, epsilon, ptql.CosineNoise(0.8 * noise.half_width), rng)


@pytest.mark.parametrize(
    "fault", [with_fresh_noise, with_the_best_value, exploring_the_best_too, with_narrower_noise]
)
def test_the_comparison_sees_a_wrong_iteration(rough, monkeypatch, fault):
    right = oracle.choose
    monkeypatch.setattr(oracle, "choose", lambda *arguments: fault(right, *arguments))
    assert compare(steep(rough, 2.0), NEAR_TIES, Constant(1), lambda n: 1.0, steps=2) < ALARM


@pytest.mark.parametrize(("distort", "expected"), [("future", 2 + 0.5 * 2), ("total", logistic(2))])
def test_a_terminated_outcome_is_worth_a_sure_zero(distort, expected):
    mdp = ptql.MDP.from_outcomes([0], [0], [0], [1], [2], 0.5, terminated=[True])
    model = steep(mdp, 1.0, distort=distort)
    if distort == "future":
        model = replace(model, valuation=ptql.Logistic(4, 2, 0))
    q = ptql.learn_many(model, 1, 20, q0=3, step_size=1, seed=0).q
    np.testing.assert_allclose(q, expected, rtol=1e-14)


@pytest.mark.parametrize("states", [3, 50])
def test_outcomes_have_their_probabilities(states):
    weights = np.random.default_rng(0).dirichlet(np.full(states, 0.7))
    mdp = ptql.MDP(np.tile(weights, (states, 1, 1)), np.zeros(states), 0.5)
    run = ptql.learn(ptql.Model(mdp, ptql.Identity()), 4_000_000, restart=None, seed=0)
    assert stats.chisquare(run.visits[:, 0], weights * run.steps).pvalue > 1e-3


def test_runs_and_seeds_are_independent(model):
    ends = [ptql.learn_many(model, 30, 20_000, seed=seed).q[:, 0, 0] for seed in (0, 1)]
    for a, b in [(ends[0], ends[1]), (ends[0][1:], ends[0][:-1]), (ends[0][1:], ends[1][:-1])]:
        assert stats.spearmanr(a, b).pvalue > 1e-3

import math

import numba
import numpy as np
import pytest
from scipy import LowLevelCallable

import ptql
from ptql import Agent


def agent_like(model, **settings):
    mdp = model.mdp
    return Agent(
        mdp.states, mdp.actions, model.valuation, discount=mdp.discount, noise=model.noise,
        epsilon=model.epsilon, distort=model.distort, available=mdp.available, **settings,
    )  # fmt: skip


@pytest.mark.parametrize("distort", ["future", "total"])
def test_it_makes_the_very_step_of_learn(rough, same, distort):
    noise = ptql.CosineNoise(0.4)
    model = ptql.Model(rough, ptql.TverskyKahneman(), noise=noise, epsilon=0.2, distort=distort)
    run = ptql.learn(model, 3000, q0=0, restart=None, seed=7, record=1)
    agent, h = agent_like(model, seed=7), run.history
    for state, action, *outcome in zip(
        h.state, h.action, h.reward, h.next_state, h.terminated, strict=True
    ):
        assert agent.act(state) == action
        agent.observe(state, action, *outcome)
    same(agent, run)


@pytest.mark.parametrize(("q0", "extreme"), [(2, "minimal"), (10, "maximal")])
def test_it_reaches_the_predicted_equilibrium(q0, extreme):
    mdp = ptql.mdps.random(4, 2, rewards=(1, 2), seed=0)
    model = ptql.Model(mdp, ptql.Logistic(10, 2, 5.5), noise=ptql.CosineNoise(0.01), epsilon=0.2)
    cdf = mdp.transition_matrix().toarray().cumsum(axis=1).reshape(4, 2, 4)
    agent, state = agent_like(model, q0=q0, seed=0), 0
    for lot in np.random.default_rng(0).random(50_000):
        action = agent.act(state)
        next_state = cdf[state, action].searchsorted(lot)
        agent.observe(state, action, mdp.expected_reward[state, action], next_state)
        state = next_state
    np.testing.assert_allclose(agent.q, getattr(ptql.meanfield, extreme)(model).q, atol=0.01)


def test_termination_drops_the_future_and_truncation_keeps_it():
    for ending, expected in [({}, 6), ({"truncated": True}, 6), ({"terminated": True}, 1)]:
        agent = Agent(2, 1, discount=0.5, q0=10, step_size=1)
        assert agent.observe(0, 0, 1, 1, **ending) == (None if ending else 0)
        assert agent.q.tolist() == [[expected], [10]]


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"rule": "sarsa"}, 1 + 0.5 * 2),
        ({"rule": "q_learning"}, 1 + 0.5 * 8),
        ({"rule": "utility_q_learning", "valuation": ptql.Logistic(2, 1, 1), "level": 0.25}, 4.75),
    ],
)
def test_rules(settings, expected):
    agent = Agent(2, 2, discount=0.5, epsilon=1, q0=[[4, 4], [2, 8]], step_size=1, **settings)
    assert agent.observe(0, 0, 1, 1) == 0
    assert agent.q[0, 0] == expected


def test_masks_limit_choices_updates_and_the_policy():
    agent = Agent(2, 4, discount=0.5, epsilon=0.4, q0=[[9, 3, 2, 1]] * 2, step_size=1, seed=0)
    shares = np.bincount([agent.act(0, [0, 1, 1, 1]) for _ in range(20_000)]) / 20_000
    np.testing.assert_allclose(shares, [0, 0.6, 0.2, 0.2], atol=0.01)
    assert agent.observe(0, 2, 0, 1, next_mask=np.array([0, 0, 0, 1], np.int8)) == 3
    assert agent.q[0, 2] == 0.5
    assert agent.policy.tolist() == [1, 3]
    with pytest.raises(ValueError, match="next_mask"):
        agent.act(1, [1, 1, 1, 0])


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((3, 0, 0, 0), ValueError, "state must be from 0 to 2, got 3"),
        ((-1, 0, 0, 0), ValueError, "state must"),
        ((2**70, 0, 0, 0), ValueError, "state must"),
        ((0.5, 0, 0, 0), TypeError, "state must be an integer"),
        ((0, 3, 0, 0), ValueError, "action must"),
        ((1, 1, 0, 0), ValueError, "available in state 1"),
        ((0, 0, math.nan, 0), ValueError, "reward must be finite"),
        ((0, 0, -math.inf, 0), ValueError, "reward must be finite"),
        ((0, 0, "1", 0), TypeError, "reward"),
        ((0, 0, 1e300, 0), ptql.DivergenceError, "diverged"),
        ((0, 0, 0, 3), ValueError, "next_state must"),
        ((0, 0, 0, 1, False, False, [0, 1, 0]), ValueError, "no available action in state 1"),
        ((0, 0, 0, 1, False, False, [1, 1]), ValueError, "next_mask"),
    ],
)
def test_a_refused_transition_changes_nothing(model, same, arguments, error, message):
    agent, twin = (agent_like(model, seed=0) for _ in range(2))
    assert agent.observe(0, 0, 1, 0) == twin.observe(0, 0, 1, 0)
    with pytest.raises(error, match=message):
        agent.observe(*arguments)
    with pytest.raises(ValueError, match="state must"):
        agent.act(3)
    for _ in range(20):
        assert agent.act(0) == twin.act(0)
        assert agent.observe(0, 1, 1, 0) == twin.observe(0, 1, 1, 0)
    same(agent, twin)


def test_a_table_that_is_too_short_is_an_error():
    agent = Agent(1, 1, ptql.valuations.Table([0, 1], [0, 1]), discount=0.5, q0=2)
    with pytest.raises(ValueError, match="wider interval"):
        agent.observe(0, 0, 0, 0)


def test_a_compiled_valuation_runs_in_agents_and_in_learn(rough):
    function = numba.cfunc("float64(float64)")(lambda x: 4 / (1 + math.exp(1 - x)))
    tables = []
    for u in (LowLevelCallable(function.ctypes), ptql.Logistic(4, 1, 1)):
        agent = Agent(1, 1, u, discount=0.5, step_size=1)
        agent.observe(0, 0, 1, 0)
        runs = ptql.learn_many(ptql.Model(rough, u), 200, 9, q0="random", seed=0, workers=2)
        tables.append(np.append(runs.q, agent.q))
    np.testing.assert_allclose(*tables, rtol=1e-9)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"states": 0}, "states"),
        ({"states": 10**9, "actions": 10**5}, "tables of"),
        ({"discount": 1.5}, "discount"),
        ({"rule": "greedy"}, "rule"),
        ({"rule": "sarsa", "valuation": ptql.Exponential(1)}, "takes no valuation"),
        ({"level": 1}, "level belongs"),
        ({"q0": math.inf}, "q0"),
        ({"available": [[1, 1], [0, 0]]}, "state 1 has no available action"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        Agent(**{"states": 2, "actions": 2, "discount": 0.5} | settings)

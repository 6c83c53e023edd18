import math

import numpy as np
import pytest

import ptql
from ptql import CosineNoise, Population

SIZE = 70  # more than one block


def varied(**changes):
    rng = np.random.default_rng(0)
    kinds = [ptql.Logistic(4, 1, 1), ptql.TverskyKahneman(), ptql.Exponential(0.05)]
    settings = {
        "valuation": [kinds[i % 3] for i in range(SIZE)],
        "discount": rng.uniform(0, 0.9, SIZE),
        "epsilon": rng.random(SIZE),
        "noise": rng.random(SIZE),
    }
    return Population(SIZE, 3, 4, seed=1, **settings | changes)


@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize("changes", [{}, {"valuation": ptql.Logistic(4, 2, 1), "distort": "total"}])
def test_one_call_equals_stepping_each_agent(same, cpu_path, masked, changes):
    crowd, apart, rng = varied(**changes), varied(**changes), np.random.default_rng(2)
    addresses, act, observe = apart.ctypes
    state = np.zeros(SIZE, int)
    for _ in range(40):
        action = crowd.act(state)
        assert action.tolist() == [act(int(a), s, 0) for a, s in zip(addresses, state, strict=True)]
        reward, next_state = rng.normal(size=SIZE), rng.integers(3, size=SIZE)
        ended, cut = rng.random((2, SIZE)) < 0.2
        masks = (rng.random((SIZE, 4)) < 0.5) | np.eye(4, dtype=bool)[next_state]
        chosen = crowd.observe(
            state, action, reward, next_state, ended, cut, masks if masked else None
        )
        np.testing.assert_array_equal(chosen < 0, ended | cut)
        for i, address in enumerate(addresses.tolist()):
            step = state[i], action[i], reward[i], next_state[i], bool(ended[i]), bool(cut[i])
            assert observe(address, *step, masks[i].ctypes.data if masked else 0) == 0
        state = next_state
    same(crowd, apart)


def test_agent_zero_is_an_agent():
    settings = {"discount": 0.9, "noise": CosineNoise(1), "epsilon": 0.3, "seed": 3}
    crowd, agent = Population(9, 1, 3, **settings), ptql.Agent(1, 3, **settings)
    for _ in range(200):
        action = crowd.act(0)
        assert agent.act(0) == action[0]
        crowd.observe(0, action, action, 0)
        agent.observe(0, action[0], action[0], 0)
    np.testing.assert_array_equal(crowd.q[0], agent.q)
    assert len(np.unique(crowd.q[:, 0, 0])) == 9


def test_each_agent_has_its_own_settings():
    valuations = [ptql.TverskyKahneman(0, aversion, 1, 1) for aversion in (1, 2, 3)]
    crowd = Population(3, 1, 1, valuations, discount=[0.5, 0.5, 1], q0=[-2, -2, -4], step_size=1)
    crowd.observe(0, 0, 1, 0)
    np.testing.assert_allclose(crowd.q.ravel(), [0, -1, -11], atol=1e-14)
    noise = [None, None, CosineNoise(100)]
    crowd = Population(3, 1, 2, discount=0, epsilon=[0, 1, 0], noise=noise, q0=[[0, 1]], seed=0)
    shares = np.mean([crowd.act(0) for _ in range(2000)], axis=0)
    np.testing.assert_allclose(shares, [1, 0, 0.5], atol=0.04)


@pytest.mark.parametrize(
    ("name", "value"),
    [("state", 3), ("action", -1), ("reward", math.nan), ("reward", 1e300), ("next_state", 2**40)],
)
def test_one_bad_entry_changes_no_agent(same, name, value):
    crowd, twin = varied(), varied()
    good = {key: np.ones(SIZE, int) for key in ("state", "action", "next_state")}
    good["reward"] = np.ones(SIZE)
    good["terminated"] = np.arange(SIZE) % 3 == 0
    good["next_state"] = np.arange(SIZE) % 2
    np.testing.assert_array_equal(crowd.observe(0, 0, -1, 2), twin.observe(0, 0, -1, 2))
    bad = good[name].copy()
    bad[-1] = value
    with pytest.raises(ValueError, match=f"agent {SIZE - 1}: "):
        crowd.observe(**good | {name: bad})
    same(crowd, twin)
    np.testing.assert_array_equal(crowd.act(2), twin.act(2))
    np.testing.assert_array_equal(crowd.observe(**good), twin.observe(**good))
    same(crowd, twin)


def test_any_layout_gives_the_same_result(same):
    state, expected = np.arange(SIZE) % 3, varied()
    expected.observe(state, state, state, state)
    for form in (state.tolist(), state.astype("u1"), state.astype("f4"), np.repeat(state, 2)[::2]):
        crowd = varied()
        crowd.observe(form, form, form, form)
        same(crowd, expected)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: varied(discount=[0.5]), "discount"),
        (lambda: varied(epsilon=np.full(SIZE, 2)), "epsilon"),
        (lambda: varied(valuation=[ptql.Identity()]), "70 agents, but 1 valuations"),
        (lambda: Population(10**12, 10, 10, discount=0.5), "tables of"),
        (lambda: varied().act([0, 0]), "state"),
        (lambda: varied().act(0.5), "state"),
        (lambda: varied().act(0, np.zeros((SIZE, 4), bool)), "no available action"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()

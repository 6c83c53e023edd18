import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import ptql
from ptql.gym import Numbering, agent_for, train

TAXI = next(name for name in gymnasium.registry if name.startswith("Taxi-"))


@pytest.mark.parametrize(
    ("space", "size"),
    [
        (spaces.Discrete(3, start=-1), 3),
        (spaces.MultiDiscrete([[2, 3], [1, 2]], start=[[1, 0], [5, -1]]), 12),
        (spaces.MultiBinary([2, 2]), 16),
        (spaces.Box(np.array([-1, 3]), np.array([1, 4]), dtype=np.int8), 6),
        (spaces.Tuple([spaces.Discrete(2), spaces.Tuple([spaces.MultiBinary(2)])]), 8),
        (spaces.Dict(b=spaces.Discrete(2), a=spaces.Discrete(5, start=2)), 10),
    ],
)
def test_numbering_is_one_to_one(space, size):
    numbering = Numbering(space)
    elements = [numbering.element(index) for index in range(numbering.size)]
    assert all(space.contains(element) for element in elements)
    assert [numbering.index(element) for element in elements] == list(range(size))


def test_blackjack_is_learned():
    env = gymnasium.make("Blackjack-v1")
    agent = agent_for(env, discount=1, epsilon=0.1, seed=0)
    result = train(agent, env, episodes=8000, seed=0)
    assert result.lengths.sum() == agent.steps
    assert result.returns[-4000:].mean() > -0.2  # random play loses 0.4 a hand
    states = Numbering(env.observation_space)
    assert not agent.policy[[states.index((20, dealer, 0)) for dealer in range(1, 11)]].any()


def test_action_masks_are_obeyed():
    env = gymnasium.make(TAXI)
    agent = agent_for(env, discount=0.9, epsilon=0.5, seed=0)
    train(agent, env, 3000, seed=0)
    allowed = np.array([env.unwrapped.action_mask(state) for state in range(500)], bool)
    assert agent.visits[allowed].sum() == 3000


def flags(*values):
    return np.array(values, np.int8)


@pytest.mark.parametrize(
    ("space", "mask"),
    [
        (spaces.MultiDiscrete([2, 2]), (flags(0, 1), flags(1, 1))),
        (spaces.MultiDiscrete([[2], [3]]), ((flags(1, 1),), (flags(1, 0, 1),))),
        (spaces.MultiBinary(3), flags(0, 2, 1)),
        (spaces.Tuple([spaces.Discrete(3), spaces.MultiBinary(2)]), (flags(1, 1, 0), flags(2, 0))),
        (spaces.Dict(b=spaces.Discrete(2), a=spaces.Discrete(3)), {"b": flags(0, 1), "a": None}),
    ],
)
def test_a_mask_allows_what_the_space_would_sample(space, mask):
    numbering = Numbering(space)
    space.seed(0)
    allowed = numbering.mask(mask)
    assert {numbering.index(space.sample(mask)) for _ in range(200)} == set(np.flatnonzero(allowed))
    assert numbering.mask(allowed) is allowed


def test_a_population_learns_in_a_vector_environment():
    envs = gymnasium.make_vec(TAXI, 3, max_episode_steps=20)
    agents = agent_for(envs, discount=0.9, epsilon=0.5, seed=0)
    result = train(agents, envs, 21 * 10, seed=0)
    assert (agents.steps_done.tolist(), result.lengths.tolist()) == ([200] * 3, [20] * 30)
    env = gymnasium.make(TAXI, max_episode_steps=20)
    alone = train(agent_for(env, discount=0.9, epsilon=0.5, seed=0), env, 200, seed=0)
    np.testing.assert_array_equal(agents.q[0], alone.agent.q)
    np.testing.assert_array_equal(result.returns[::3], alone.returns)
    with pytest.raises(TypeError, match="Population"):
        train(alone.agent, envs, 1)


def test_a_time_limit_is_no_termination_and_seeds_repeat():
    def trained():
        env = gymnasium.make("CliffWalking-v1", max_episode_steps=1)
        agent = agent_for(env, discount=0.5, q0=-4, step_size=1, seed=0)
        assert train(agent, env, 200, seed=0).lengths.tolist() == [1] * 200
        return agent.q

    assert trained()[36, 0] == -1 + 0.5 * -4
    np.testing.assert_array_equal(trained(), trained())


def test_mistakes_are_named():
    with pytest.raises(TypeError, match="finite space"):
        agent_for(gymnasium.make("CartPole-v1"), discount=0.9)
    with pytest.raises(ValueError, match="16 states and 4 actions"):
        train(ptql.Agent(2, 2, discount=0.9), gymnasium.make("FrozenLake-v1"), 10)
    with pytest.raises(TypeError, match="steps or episodes"):
        train(ptql.Agent(16, 4, discount=0.9), gymnasium.make("FrozenLake-v1"))

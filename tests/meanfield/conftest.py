import numpy as np
import pytest

import ptql


@pytest.fixture(scope="session")
def build():
    """Build a model with the slides' defaults from transitions, rewards and a valuation."""

    def build(transitions, rewards, valuation, discount=0.8, c=0.01, **options):
        if isinstance(valuation, tuple):
            valuation = ptql.Logistic(*valuation)
        if transitions is None:  # one state
            transitions, rewards = np.ones((1, len(rewards), 1)), [rewards]
        mdp = ptql.MDP(transitions, rewards, discount)
        return ptql.Model(mdp, valuation, noise=ptql.CosineNoise(c), **options)

    return build


@pytest.fixture(scope="session")
def ragged():
    """Build an MDP with unavailable actions, terminated outcomes and outcome-dependent rewards."""

    def ragged(seed, states=3, actions=3, discount=0.8, rewards=(1, 2), ending=0.1):
        rng = np.random.default_rng(seed)
        available = rng.random((states, actions)) < 0.7
        available[:, -1], available[0, :-1] = True, False
        state, action = np.repeat(np.nonzero(available), 4, axis=1)
        chance = rng.dirichlet(np.ones(4), available.sum())
        ended = np.zeros(chance.shape, bool)
        if ending:
            chance[:, 0], ended[:, 0] = chance[:, 0] * ending, True
        chance /= chance.sum(axis=1, keepdims=True)
        return ptql.MDP.from_outcomes(
            state, action, rng.integers(states, size=len(state)), chance.ravel(),
            rng.uniform(*rewards, len(state)), discount, terminated=ended.ravel(),
        )  # fmt: skip

    return ragged


@pytest.fixture(scope="session")
def nine():
    """The model with nine equilibria, four of them stable."""
    noise = ptql.CosineNoise(0.01)
    return ptql.Model(ptql.mdps.four_equilibria(), ptql.Logistic(10, 2, 6), noise=noise)

"""Tiny MDPs, and answers for them found by listing every history."""

import itertools

import numpy as np
import pytest

from ptql import MDP, risk


def tiny_mdp(seed, discount, states=2, actions=2, whole=False):
    """Rewards vary by outcome, some outcomes end, one pair is unavailable, the start is random."""
    rng = np.random.default_rng(seed)
    state, action = np.divmod(np.arange(states * actions - 1).repeat(2), actions)
    chance = rng.uniform(0.05, 0.95, len(state) // 2)
    reward = rng.normal(0, 2, len(state))
    return MDP.from_outcomes(
        state,
        action,
        rng.integers(states, size=len(state)),
        np.column_stack([chance, 1 - chance]).ravel(),
        np.rint(reward) if whole else reward,
        discount,
        terminated=rng.random(len(state)) < 0.15,
        initial=rng.dirichlet(np.ones(states)),
    )


def outcomes(mdp, state, action):
    pair = state * mdp.actions + action
    span = slice(mdp.offsets[pair], mdp.offsets[pair + 1])
    columns = mdp.probability, mdp.reward, mdp.next_state, mdp.terminated
    return list(zip(*(column[span].tolist() for column in columns), strict=True))


def starts(mdp):
    return [(chance, 0, state, False) for state, chance in enumerate(mdp.initial) if chance]


def every_distribution(mdp, horizon):
    """The return's distribution under each deterministic history-dependent policy."""

    def mixtures(branches, steps, discount):
        options = [
            [
                [(reward + discount * value, chance * mass) for value, mass in atoms]
                for atoms in ([[(0, 1)]] if ends or not steps else from_state(after, steps))
            ]
            for chance, reward, after, ends in branches
        ]
        return [list(itertools.chain(*choice)) for choice in itertools.product(*options)]

    def from_state(state, steps):
        return [
            atoms
            for action in np.flatnonzero(mdp.available[state])
            for atoms in mixtures(outcomes(mdp, state, action), steps - 1, mdp.discount)
        ]

    return [risk.Distribution(*np.transpose(atoms)) for atoms in mixtures(starts(mdp), horizon, 1)]


def distribution_under(mdp, chances, horizon):
    """The return's distribution when `chances(state, rewards)` maps actions to probabilities."""
    atoms = []

    def walk(state, rewards, mass):
        if state is None or len(rewards) == horizon:
            atoms.append((sum(r * mdp.discount**t for t, r in enumerate(rewards)), mass))
            return
        for action, weight in chances(state, rewards).items():
            for chance, reward, after, ends in outcomes(mdp, state, action):
                walk(None if ends else after, [*rewards, reward], mass * weight * chance)

    for chance, _, state, _ in starts(mdp):
        walk(state, [], chance)
    return risk.Distribution(*np.transpose(atoms))


def quantile_distance(first, second):
    """The largest gap between two quantile functions, away from their jumps."""
    sums = [np.cumsum(each.probabilities) for each in (first, second)]
    jumps = np.unique(np.concatenate([[0], *sums]))
    levels = ((jumps[1:] + jumps[:-1]) / 2)[np.diff(jumps) > 1e-11]
    gaps = first.values[sums[0].searchsorted(levels)] - second.values[sums[1].searchsorted(levels)]
    return np.abs(gaps).max()


@pytest.fixture(scope="session")
def tiny():
    return tiny_mdp


@pytest.fixture(scope="session")
def brute_force():
    return every_distribution


@pytest.fixture(scope="session")
def enumerate_returns():
    return distribution_under


@pytest.fixture(scope="session")
def played():
    """The exact distribution under a policy, through its public `action` alone."""
    return lambda mdp, policy, horizon: distribution_under(
        mdp, lambda state, rewards: {policy.action(state, rewards): 1}, horizon
    )


@pytest.fixture(scope="session")
def distance():
    return quantile_distance


@pytest.fixture(scope="session")
def bandit():
    """One state, from a {reward: probability} for each action."""

    def build(*arms, discount=1):
        action, reward, chance = np.transpose(
            [(action, *atom) for action, arm in enumerate(arms) for atom in arm.items()]
        )
        return MDP.from_outcomes(0 * action, action, 0 * action, chance, reward, discount)

    return build


@pytest.fixture(scope="session")
def public(shared_data):
    """A public MDP and its horizon, as in the table of published optima."""
    settings = {
        "machine": (0.8, 100, 1),
        "ruin": (0.95, 200, 8),
        "riverswim": (0.98, 100, 1),
        "inventory1": (0.9, 100, 1),
    }

    def load(name):
        discount, horizon, start = settings[name]
        path = shared_data / "dra-q-la" / f"{name}.csv"
        return MDP.from_csv(path, discount, initial=start), horizon

    return load

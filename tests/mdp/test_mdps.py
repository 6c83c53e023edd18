import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import chisquare

from ptql import MDP, mdps


def dense(mdp):
    return mdp.transition_matrix().toarray().reshape(mdp.states, mdp.actions, mdp.states)


def outcomes(mdp, state, action):
    row = slice(*mdp.offsets[state * mdp.actions + action :][:2])
    columns = mdp.next_state, mdp.probability.round(12), mdp.reward, mdp.terminated
    return list(zip(*(column[row].tolist() for column in columns), strict=True))


@pytest.mark.parametrize("successors", [None, 1, 2, 5, 6, 19, 20])
def test_random_has_distinct_successors_and_attains_its_rewards(successors):
    mdp = mdps.random(20, 4, rewards=(-0.1, 0.3), successors=successors, seed=0)
    assert ((dense(mdp) > 0).sum(axis=2) == (successors or 20)).all()
    assert mdp.reward_range == (-0.1, 0.3)
    assert MDP(dense(mdp), mdp.expected_reward, 0.8) == mdp


def test_random_follows_its_seed():
    assert mdps.random(9, 2, seed=1) == mdps.random(9, 2, seed=np.random.default_rng(1))
    assert mdps.random(9, 2, seed=1) != mdps.random(9, 2, seed=2)


@pytest.mark.parametrize(("states", "successors", "subsets"), [(12, 3, 220), (6, 3, 20)])
def test_every_set_of_successors_is_equally_likely(states, successors, subsets):
    mdp = mdps.random(states, 3000, successors=successors, seed=0)
    _, counts = np.unique((2**mdp.next_state).reshape(-1, successors).sum(1), return_counts=True)
    assert len(counts) == subsets
    assert chisquare(counts).pvalue > 0.001


def test_gridworld_slips_bumps_and_ends():
    mdp = mdps.gridworld(3, 4, goal=(0, 3), pits=[(1, 3)], walls=[(1, 1)], start=(2, 0))
    step = -0.04, False
    assert outcomes(mdp, 2, 1) == [(2, 0.1, *step), (3, 0.8, 1, True), (6, 0.1, *step)]
    assert outcomes(mdp, 6, 0) == [(2, 0.8, *step), (6, 0.1, *step), (7, 0.1, -1, True)]
    assert outcomes(mdp, 8, 3) == [(4, 0.1, *step), (8, 0.9, *step)]
    for final in (3, 5, 7):
        assert outcomes(mdp, final, 2) == [(final, 1, 0, True)]
    assert mdp.initial[8] == 1


def test_gridworld_starts_in_any_ordinary_cell():
    assert mdps.gridworld(2, 2, walls=[(0, 1)]).initial.tolist() == [0.5, 0, 0.5, 0]
    assert mdps.gridworld(1, 1).initial.tolist() == [1]


def test_forest_has_the_published_values():
    mdp = mdps.forest()
    waiting = np.linalg.solve(
        np.eye(3) - mdp.discount * dense(mdp)[:, 0], mdp.expected_reward[:, 0]
    )
    assert_allclose(waiting, [74.6496, 78.1056, 82.1056], rtol=1e-12)


def test_riverswim_is_the_public_model(shared_data):
    assert mdps.riverswim() == MDP.from_csv(shared_data / "craam2" / "riverswim_mdp.csv", 0.95)


def test_four_equilibria_has_an_asymmetric_fixed_point():
    mdp, q = mdps.four_equilibria(), np.array([9.188536, 9.188536, 2.485874, 2.485874])
    image = mdp.expected_reward + mdp.discount * dense(mdp) @ (10 / (1 + np.exp(-2 * (q - 6))))
    assert_allclose(image.T, [q, q], atol=1e-4)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: mdps.random(0, 2), "states must be at least 1"),
        (lambda: mdps.random(3, 2, successors=4), "successors must be from 1 to 3"),
        (lambda: mdps.random(3, 2, rewards=(2, 1)), "the high end of rewards"),
        (lambda: mdps.random(10**12, 2), "the number of states"),
        (lambda: mdps.gridworld(2, 3, goal=(2, 0)), "the row of goal must be from 0 to 1"),
        (lambda: mdps.gridworld(2, 3, walls=(0, 1)), r"walls must be a \(row, column\) pair"),
        (lambda: mdps.gridworld(2, 3, pits=[(1, 2)]), r"pits must avoid.*\(1, 2\)"),
        (lambda: mdps.gridworld(2, 3, start=(1, 2)), "start must avoid"),
        (lambda: mdps.gridworld(2, 3, slip=2), "slip"),
        (lambda: mdps.forest(1), "states must be at least 2"),
        (lambda: mdps.riverswim(discount=2), "discount"),
    ],
)
def test_bad_arguments_are_named(build, message):
    with pytest.raises(ValueError, match=message):
        build()

from types import SimpleNamespace

import numpy as np
import pytest

from ptql import MDP
from ptql._policies import follow, probabilities

# State 0 has two actions that both reach state 1; state 1 has only action 0.
FORK = MDP.from_outcomes(
    state=[0, 0, 0, 0, 1],
    action=[0, 0, 1, 1, 0],
    next_state=[1, 1, 1, 1, 0],
    probability=[0.5, 0.5, 0.25, 0.75, 1],
    reward=[1, 2, 1, 1, 3],
    terminated=[False, False, False, True, False],
    discount=0.9,
    initial=1,
)


@pytest.mark.parametrize(
    "policy", [[1, 0], [1.0, 0.0], [[0, 1], [1, 0]], SimpleNamespace(policy=np.uint8([1, 0]))]
)
def test_every_form_of_a_sure_policy(policy):
    assert probabilities(FORK, policy).tolist() == [[0, 1], [1, 0]]


def test_rows_are_renormalised():
    chances = probabilities(FORK, [[0.3333, 0.6666], [1, 0]])
    np.testing.assert_allclose(chances, [[1 / 3, 2 / 3], [1, 0]], rtol=1e-15)


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ([0, 1], r"unavailable action at state 1, action 1; the available ones are \[0\]"),
        ([[1, 0], [0.5, 0.5]], "unavailable action at state 1, action 1"),
        ([0, 2], "from 0 to 1, got 2 at state 1"),
        ([-1, 0], "got -1 at state 0"),
        ([0.5, 0], "got 0.5 at state 0"),
        ([0, np.nan], "got nan at state 1"),
        ([[1, 0], [0.9, 0]], "sum of a row.*got 0.9 at state 1"),
        ([[-0.5, 1.5], [1, 0]], "got -0.5 at state 0, action 0"),
        ([0, 0, 0], r"shape.*got \(3,\)"),
    ],
)
def test_errors_name_the_state(policy, message):
    with pytest.raises(ValueError, match=message):
        probabilities(FORK, policy)


def test_follow_merges_only_identical_outcomes():
    chain = follow(FORK, [[0.5, 0.5], [1, 0]])
    assert (chain.states, chain.actions, chain.discount) == (2, 1, 0.9)
    assert chain.initial.tolist() == [0, 1]
    assert chain.probability.tolist() == [0.375, 0.25, 0.375, 1]
    assert chain.reward.tolist() == [1, 2, 1, 3]
    assert chain.terminated.tolist() == [False, False, True, False]

import numpy as np
import pytest
import scipy.sparse as sp

from ptql import MDP, mdps

gymnasium = pytest.importorskip("gymnasium")

P = np.array([[[0.1, 0.9, 0], [0.1, 0, 0.9], [0.1, 0, 0.9]], [[1, 0, 0]] * 3])
R = np.array([[0, 0], [0, 1], [4, 2]])


def environment(name, **options):
    """Make the newest version of a toy-text environment."""
    version = max(spec.version for spec in gymnasium.registry.values() if spec.name == name)
    try:
        return gymnasium.make(f"{name}-v{version}", **options)
    except TypeError:
        pytest.skip(f"this Gymnasium has no {options}")


def objects(matrices):
    array = np.empty(len(matrices), object)
    for action, matrix in enumerate(matrices):
        array[action] = matrix
    return array


@pytest.mark.parametrize(
    "layout",
    [
        np.asarray,
        np.ndarray.tolist,
        tuple,
        objects,
        lambda matrices: [sp.csr_matrix(matrix) for matrix in matrices],
        lambda matrices: objects([sp.coo_array(matrix) for matrix in matrices]),
        lambda matrices: [matrices[0], sp.lil_array(matrices[1])],
    ],
)
def test_toolbox_layouts_give_the_forest(layout):
    by_outcome = np.repeat(R.T[:, :, None], 3, axis=2)
    for rewards in (R, R.tolist(), sp.csr_array(R), layout(by_outcome)):
        assert MDP.from_toolbox(layout(P), rewards, 0.96) == mdps.forest()
    assert MDP.from_toolbox(layout(P), [1, 2, 3], 0.96).expected_reward[:, 1].tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    ("transitions", "message"),
    [(P[0], r"P must be one.*\(3, 3\)"), ([P[0], P[1, :2]], r"\(2, 3\) for action 1")],
)
def test_toolbox_shapes_are_named(transitions, message):
    with pytest.raises(ValueError, match=message):
        MDP.from_toolbox(transitions, R, 0.9)


@pytest.mark.parametrize(
    ("name", "options", "value"),
    [
        ("CliffWalking", {"is_slippery": True}, -46.3526721817),
        ("Taxi", {}, 6.3274643149),
    ],
)
def test_optimal_values_honour_termination_and_the_start(name, options, value):
    mdp = MDP.from_gymnasium(environment(name, **options), 0.99)
    matrix, values = mdp.transition_matrix(), np.zeros(mdp.states)
    for _ in range(3000):
        values = (mdp.expected_reward + 0.99 * (matrix @ values).reshape(mdp.states, -1)).max(1)
    assert mdp.initial @ values == pytest.approx(value, abs=1e-9)


def test_an_id_is_made():
    assert MDP.from_gymnasium("FrozenLake-v1", 0.9) == MDP.from_gymnasium(
        environment("FrozenLake"), 0.9
    )


def test_one_next_state_keeps_two_rewards():
    mdp = MDP.from_gymnasium(environment("CliffWalking", is_slippery=True), 0.99)
    up = slice(*mdp.offsets[36 * 4 :][:2])
    assert mdp.reward[up][mdp.next_state[up] == 36].tolist() == [-100, -1]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: "Blackjack-v1", "Blackjack-v1 has no transition table"),
        (lambda: environment("Taxi", fickle_passenger=True), "Taxi.*fickle_passenger"),
        (lambda: gymnasium.wrappers.ClipReward(environment("Taxi"), -1, 1), "ClipReward"),
        (lambda: gymnasium.wrappers.NormalizeReward(environment("Taxi")), "NormalizeReward"),
        (lambda: 3, "env must be of type Env"),
    ],
)
def test_an_environment_that_its_table_does_not_describe_is_refused(make, message):
    with pytest.raises((ValueError, TypeError), match=message):
        MDP.from_gymnasium(make(), 0.9)

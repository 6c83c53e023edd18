import importlib.util
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.sparse as sp

from ptql import MDP, mdps, planning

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


def lake(**methods):
    from gymnasium.envs.toy_text import FrozenLakeEnv

    return type("Lake", (FrozenLakeEnv,), methods)()


def test_a_subclass_is_read_only_as_far_as_it_follows_its_table():
    plain = MDP.from_gymnasium("FrozenLake-v1", 0.9)
    assert MDP.from_gymnasium(lake(render=lambda self: None), 0.9) == plain
    harsh = lake(step=lambda self, action: (0, -10, True, False, {}))
    with pytest.raises(ValueError, match=r"Lake overrides step.*env.unwrapped.P"):
        MDP.from_gymnasium(gymnasium.wrappers.TimeLimit(harsh, 10), 0.9)
    assert MDP.from_gymnasium(harsh.P, 0.9, initial=0) == plain
    moved = lake(reset=lambda self, **options: (4, {}))
    with pytest.raises(ValueError, match=r"Lake overrides reset.*pass initial="):
        MDP.from_gymnasium(moved, 0.9)
    assert MDP.from_gymnasium(moved, 0.9, initial=4) == plain.replace(initial=4)


def test_the_start_is_found_or_asked_for():
    env = lake()
    del env.initial_state_distrib
    with pytest.raises(ValueError, match=r"start is not known; pass initial="):
        MDP.from_gymnasium(env, 0.9)
    env.isd = np.eye(16)[2]
    assert MDP.from_gymnasium(env, 0.9).initial.argmax() == 2


def test_a_bare_table_and_a_wrappers_own():
    table = {0: {0: [(0.5, 0, 1, False), (0.5, 1, 2, True)]}, 1: {0: [(1, 1, 0, True)]}}
    bare = MDP.from_gymnasium(table, 1)
    assert planning.solve(bare).initial_value == 3
    assert MDP.from_gymnasium([list(row.values()) for row in table.values()], 1) == bare
    named = MDP.from_gymnasium({(0, 0): {"go": [(1, "end", 2, True)]}}, 1)
    assert (named.state_labels, named.initial.tolist()) == (("end", (0, 0)), [0, 1])
    wrapper = type("Own", (gymnasium.Wrapper,), {"P": property(lambda self: table)})(lake())
    wrapper.observation_space, wrapper.action_space = map(gymnasium.spaces.Discrete, (2, 1))
    assert MDP.from_gymnasium(wrapper, 1, initial=0) == bare
    with pytest.raises(ValueError, match="pass initial="):  # the lake's start is not the wrapper's
        MDP.from_gymnasium(wrapper, 1)
    borrowed = gymnasium.wrappers.ClipReward(lake(), 0, 0.5)
    borrowed.P = borrowed.unwrapped.P
    with pytest.raises(ValueError, match="ClipReward"):
        MDP.from_gymnasium(borrowed, 1)
    with pytest.raises(ValueError, match=r"got \(1, 0, 2\) at state 0, action 0"):
        MDP.from_gymnasium([[[(1, 0, 2)]]], 1)


def test_quantecons_two_forms():
    rewards, chances = [[5, 10], [-1, -np.inf]], [[[0.5, 0.5], [0, 1]], [[0, 1], [0, 0]]]
    mdp = MDP(chances, rewards, 0.95)
    assert mdp == MDP(chances, [[5, 10], [-1, 0]], 0.95, available=[[1, 1], [1, 0]])
    assert planning.solve(mdp).values == pytest.approx([-8.571429, -20])
    rows, pairs = np.array([[0, 1], [0.5, 0.5], [0, 1]]), ([1, 0, 0], [0, 0, 1])
    assert MDP.from_quantecon(rewards, chances, 0.95) == mdp
    for form in rows, sp.csr_matrix(rows):
        assert MDP.from_quantecon([-1, 5, 10], form, 0.95, *pairs) == mdp
    program = SimpleNamespace(
        R=[-1, 5, 10], Q=rows, beta=0.95, s_indices=pairs[0], a_indices=pairs[1]
    )
    assert MDP.from_quantecon(program) == mdp
    with pytest.raises(ValueError, match=r"use MDP\.from_quantecon"):
        MDP(rows, [-1, 5, 10], 0.95)
    with pytest.raises(ValueError, match=r"the pair \(0, 0\) more than once"):
        MDP.from_quantecon([-1, 5, 10], rows, 0.95, [1, 0, 0], [0, 0, 0])


def test_icu_sepsis():
    if (package := importlib.util.find_spec("icu_sepsis")) is None:
        pytest.skip("icu-sepsis is not installed")
    with np.load(Path(package.origin).parent / "envs" / "assets" / "dynamics.npz") as arrays:
        mdp = MDP(arrays["tx_mat"], arrays["r_mat"], 1, initial=arrays["d_0"])
        policies = planning.solve(mdp), arrays["expert_policy"], np.full((716, 25), 1 / 25)
    values = [planning.evaluate(mdp, policy).initial_value for policy in policies]
    assert values == pytest.approx([0.8751, 0.7818, 0.7801], abs=5e-5)


def test_the_blackjack_of_bettermdptools():
    package = pytest.importorskip("bettermdptools.envs.blackjack_wrapper")
    env, ours = package.BlackjackWrapper(environment("Blackjack")), mdps.blackjack()
    places = [env.transform_obs(s[:3], natural=len(s) > 3) for s in ours.state_labels]
    theirs = MDP.from_gymnasium(env, 1, initial=dict(zip(places, ours.initial, strict=True)))
    assert planning.solve(theirs).q[places] == pytest.approx(planning.solve(ours).q)
    assert planning.solve(theirs).initial_value == pytest.approx(-0.0431, abs=5e-5)


@pytest.mark.parametrize(("natural", "sab"), [(False, True), (True, False), (False, False)])
def test_blackjack_has_the_law_of_the_environment(natural, sab):
    mdp = mdps.blackjack(natural=natural, sab=sab)
    env = environment("Blackjack", natural=natural, sab=sab).unwrapped
    index = {label: state for state, label in enumerate(mdp.state_labels)}
    first, seen = np.zeros(mdp.states), np.zeros(len(mdp.probability))
    outcomes = zip(mdp._table.pairs(), mdp.next_state, mdp.reward, mdp.terminated, strict=True)
    outcome = {key: j for j, key in enumerate(outcomes)}
    rng, _ = np.random.default_rng(0), env.reset(seed=0)
    for _ in range(12_000):
        observation, ends = env.reset()[0], False
        state = index.get((*observation, "natural"), index[observation])
        first[state] += 1
        while not ends:
            action = int(rng.random() < 0.5)
            observation, reward, ends, *_ = env.step(action)
            pair, state = 2 * state + action, state if ends else index[observation]
            seen[outcome[pair, state, reward, ends]] += 1  # fails on what the model rules out
    expected = np.bincount(mdp._table.pairs(), seen)[mdp._table.pairs()] * mdp.probability
    # Pool the outcomes by the dealer's card or the player's sum, so that each count is large.
    for part in range(2):
        kind = np.array([label[part] for label in mdp.state_labels])
        group = kind[mdp._table.sources()] * 12 + mdp._table.pairs() % 2 * 6 + (2 * mdp.reward + 2)
        for groups, found, mean in (
            (group.astype(int), seen, expected),
            (kind, first, 12_000 * mdp.initial),
        ):
            found, mean = np.bincount(groups, found), np.bincount(groups, mean)
            assert (np.abs(found - mean) <= 4 * np.sqrt(mean) + 1).all()

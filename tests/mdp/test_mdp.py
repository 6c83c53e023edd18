import copy
import pickle
import subprocess
import sys

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from numpy.testing import assert_allclose, assert_array_equal

from ptql import MDP, mdps
from ptql._mdp import outcome_table

# Eighths, which float32 holds exactly.
P = np.array([[[4, 4, 0], [0, 0, 8]], [[1, 2, 5], [8, 0, 0]], [[0, 7, 1], [0, 8, 0]]]) / 8
R = np.arange(18.0).reshape(3, 2, 3) - 4
ROWS = P.reshape(6, 3)
REFERENCE = MDP(P, R, 0.9)
CONTAINERS = [
    getattr(sp, f"{layout}_{kind}")
    for layout in ("bsr", "coo", "csc", "csr", "dia", "dok", "lil")
    for kind in ("array", "matrix")
]
LAYOUTS = {
    "list": lambda a: a.tolist(),
    "float32": lambda a: a.astype(np.float32),
    "object": lambda a: a.astype(object),
    "big-endian": lambda a: a.astype(">f8"),
    "fortran": np.asfortranarray,
    "strided": lambda a: a.repeat(2, axis=-1)[..., ::2],
    "reversed": lambda a: a[::-1].copy()[::-1],
    "read-only": lambda a: np.broadcast_to(a, a.shape),
    "unaligned": lambda a: np.frombuffer(b"." + a.tobytes(), a.dtype, offset=1).reshape(a.shape),
}


def columns():
    return [*np.nonzero(P), P[P > 0], R[P > 0]]


def changed(array, index, value):
    array = np.array(array, float)
    array[index] = value
    return array


def test_outcomes_are_the_nonzero_entries():
    assert REFERENCE.offsets.tolist() == [0, 2, 3, 6, 7, 9, 10]
    assert_array_equal(
        [REFERENCE.next_state, REFERENCE.probability, REFERENCE.reward], columns()[2:]
    )
    assert_array_equal(REFERENCE.expected_reward, (P * R).sum(axis=2))
    assert_array_equal(REFERENCE.transition_matrix().toarray(), ROWS)
    assert REFERENCE.reward_range == (-4, 12)
    assert (REFERENCE.rewards_vary, REFERENCE.episodic, REFERENCE.irreducible) == (
        True,
        False,
        True,
    )


def test_five_ways_in_agree(tmp_path):
    gymnasium = pytest.importorskip("gymnasium")
    env = gymnasium.Env()
    env.observation_space, env.action_space = map(gymnasium.spaces.Discrete, (3, 2))
    env.P = [[[], []] for _ in range(3)]
    lines = ["idstatefrom,idaction,idstateto,probability,reward"]
    for outcome in zip(*columns(), strict=True):
        state, action, target, chance, reward = outcome
        env.P[state][action].append((chance, target, reward, False))
        lines.append(",".join(map(str, outcome)))
    (tmp_path / "model.csv").write_text("\n".join(lines))
    assert MDP.from_outcomes(*columns(), 0.9) == REFERENCE
    assert MDP.from_toolbox(P.swapaxes(0, 1), R.swapaxes(0, 1), 0.9) == REFERENCE
    assert MDP.from_gymnasium(env, 0.9, initial=REFERENCE.initial) == REFERENCE
    assert MDP.from_csv(tmp_path / "model.csv", 0.9) == REFERENCE


@pytest.mark.parametrize("container", CONTAINERS)
def test_every_sparse_container(container):
    rewards = R.reshape(6, 3)
    assert MDP(container(ROWS), container(rewards), 0.9) == REFERENCE
    assert MDP(container(ROWS.astype(np.float32)), rewards, 0.9) == REFERENCE
    assert MDP(P, container(np.where(ROWS > 0, rewards, 0)), 0.9) == REFERENCE
    assert MDP(P, container(R[..., 0]), 0.9) == MDP(P, R[..., 0], 0.9)


def test_sparse_entries_may_repeat_be_zero_and_be_unsorted():
    messy = sp.csr_array(([0.25, 0.5, 0.25, 1, 0], [1, 0, 1, 1, 0], [0, 3, 5]), (2, 2))
    assert MDP(messy, [1, 2], 0.9) == MDP([[[0.5, 0.5]], [[0, 1]]], [1, 2], 0.9)
    assert messy.indices.tolist() == [1, 0, 1, 1, 0]


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_every_array_layout(layout):
    assert MDP(layout(P), layout(R), 0.9, available=layout(np.ones((3, 2)))) == REFERENCE
    assert MDP.from_outcomes(*map(layout, columns()), 0.9) == REFERENCE


def test_rewards_by_state_by_pair_and_by_outcome_agree():
    by_state = np.array([1, 2, 3])
    for rewards in (
        by_state,
        np.tile(by_state[:, None], 2),
        np.tile(by_state[:, None, None], (2, 3)),
    ):
        mdp = MDP(P, rewards, 0.9)
        assert not mdp.rewards_vary
        assert mdp.reward.tolist() == [1] * 3 + [2] * 4 + [3] * 3


@pytest.mark.parametrize("form", [np.asarray, lambda p: sp.csr_array(p.reshape(6, 3))])
def test_unavailable_pairs_are_ignored(form):
    available = changed(np.ones((3, 2)), (1, 0), 0)
    mdp = MDP(
        form(changed(P, (1, 0), np.nan)),
        changed(R[..., 0], (1, 0), -np.inf),
        0.9,
        available=available,
    )
    assert_array_equal(mdp.available, available)
    assert (mdp.offsets[2], mdp.expected_reward[1, 0]) == (mdp.offsets[3], 0)


def test_later_changes_to_the_inputs_do_not_reach_the_model():
    dense, rewards, initial = (
        np.full((2, 1, 2), 0.5),
        np.arange(4.0).reshape(2, 1, 2),
        np.full(2, 0.5),
    )
    sparse, sparse_rewards, outcomes = (
        sp.csr_array(ROWS),
        sp.csr_array(R.reshape(6, 3) * (ROWS > 0) + 9 * (ROWS > 0)),
        columns(),
    )
    models = [
        MDP(dense, rewards, 0.9, initial=initial),
        MDP(dense, rewards[..., 0], 0.9),
        MDP(sparse, sparse_rewards, 0.9),
        MDP.from_outcomes(*outcomes, 0.9),
    ]
    before = copy.deepcopy(models)
    for array in (
        dense,
        rewards,
        initial,
        sparse.data,
        sparse.indices,
        sparse.indptr,
        sparse_rewards.data,
        *outcomes,
    ):
        array[...] = -7
    models[2].transition_matrix().indices[:] = -7
    assert models == before


@pytest.mark.parametrize("mdp", [REFERENCE, pickle.loads(pickle.dumps(mdps.forest()))])
def test_a_model_is_immutable(mdp):
    for name in (
        "available",
        "initial",
        "offsets",
        "next_state",
        "probability",
        "reward",
        "terminated",
        "expected_reward",
    ):
        assert not getattr(mdp, name).flags.writeable
        with pytest.raises(AttributeError, match="immutable"):
            setattr(mdp, name, None)
        with pytest.raises(AttributeError, match="immutable"):
            delattr(mdp, name)


def test_equality_replace_and_pickle():
    assert len({REFERENCE, pickle.loads(pickle.dumps(REFERENCE)), REFERENCE.replace()}) == 1
    assert REFERENCE.replace(discount=0, initial=0) == MDP(P, R, 0, initial=[1, 0, 0])
    for other in (
        REFERENCE.replace(discount=0.5),
        REFERENCE.replace(initial=1),
        MDP(P, -R, 0.9),
        P.tolist(),
    ):
        assert other != REFERENCE


@pytest.mark.parametrize("third", [0.333, 0.3333, np.float32(1 / 3)])
def test_rounded_rows_are_renormalised(third):
    assert_allclose(MDP(np.full((3, 1, 3), third), [0, 0, 0], 0.9).probability, 1 / 3, rtol=1e-15)


@pytest.mark.parametrize("states", [2, 3, 7, 31, 32, 33, 500])
def test_renormalising_twice_changes_no_bit(states):
    weights = np.random.default_rng(states).random((states, 50_000 // states**2 + 1, states)) ** 4
    once = MDP(weights / weights.sum(axis=2, keepdims=True) * 1.0005, np.zeros(states), 0.9)
    assert MDP(once.probability.reshape(weights.shape), np.zeros(states), 0.9) == once


def test_only_identical_outcomes_merge_whatever_their_order():
    chance = np.array([0.1, 0.2, 0.3, 0.15, 0.25, 0])
    reward, ends = np.array([1, 1, 1, 2, 1, 9]), np.arange(6) == 4
    models = {
        MDP.from_outcomes(
            [0] * 6, [0] * 6, [0] * 6, chance[order], reward[order], 0.9, terminated=ends[order]
        )
        for order in map(np.random.default_rng(0).permutation, [6] * 20)
    }
    (mdp,) = models
    assert_allclose(mdp.probability, [0.6, 0.15, 0.25], rtol=1e-15)
    assert (mdp.reward.tolist(), mdp.terminated.tolist()) == ([1, 2, 1], [False, False, True])


def test_a_state_that_only_endings_reach_needs_no_outcome():
    mdp = MDP.from_outcomes([0], [1], [1], [1], [5], 1, terminated=[True])
    assert mdp.available.tolist() == [[False, True], [True, False]]
    assert (mdp.reward.tolist(), mdp.episodic, mdp.irreducible) == ([5, 0], True, False)
    assert mdp.transition_matrix().nnz == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"transitions": ROWS}, r"shape \(states, actions, states\), got \(6, 3\)"),
        ({"transitions": P.swapaxes(0, 1)}, "from_toolbox"),
        ({"transitions": sp.csr_array(ROWS[:5])}, r"states \* actions.*\(5, 3\)"),
        ({"transitions": np.empty((0, 2, 0))}, "number of states"),
        ({"transitions": [[[1], [1, 0]]]}, "transitions must be a rectangular"),
        ({"transitions": P + 0j}, "transitions must hold real numbers"),
        ({"transitions": changed(P, (1, 0, 2), np.nan)}, "nan at state 1, action 0, next state 2"),
        (
            {"transitions": changed(P, (2, 1), [0.7, 0.4, -0.1])},
            "-0.1 at state 2, action 1, next state 2",
        ),
        ({"transitions": changed(P, (0, 1, 2), 0.9)}, "state 0, action 1 must sum to 1.*0.9$"),
        ({"transitions": changed(P, (0, 1), 0)}, "state 0, action 1 must sum to 1.*0$"),
        ({"rewards": [1, 2]}, r"rewards must have shape.*got \(2,\)"),
        ({"rewards": changed(R, (2, 0, 1), np.inf)}, "inf at state 2, action 0, next state 1"),
        ({"rewards": [0, np.nan, 0]}, "nan at state 1, action 0"),
        ({"discount": 1.5}, r"discount must be in \[0, 1\], got 1.5"),
        ({"discount": np.nan}, "discount"),
        ({"available": [[1, 1], [0, 0], [1, 0]]}, "state 1 has no action"),
        ({"available": [1, 1]}, "available must have shape"),
        ({"initial": 3}, "initial must be from 0 to 2, got 3"),
        ({"initial": [0.5, 0.1, 0.1]}, "initial must sum to 1"),
        ({"initial": [1e308, 1e308, 0]}, r"initial must be in \[0, 1\]"),
        ({"initial": [1, 0.5, -0.5]}, r"-0.5 at \[2\]"),
    ],
)
def test_bad_matrices_are_named(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        MDP(**{"transitions": P, "rewards": R, "discount": 0.9, **arguments})


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        (0, -1, r"state must be from 0.*at \[3\]"),
        (0, 0.5, r"state must be a whole number, got 0.5 at \[3\]"),
        (1, 2**20, "action must be from 0 to 1,048,574"),
        (2, 1e12, r"next_state must be from 0.*at \[3\]"),
        (2, 2e9, "state 3 has no action; each of the 2,000,000,001 states"),
        (2, 3, "state 3 has no action"),
        (3, -0.125, "-0.125 at state 1, action 0, next state 0"),
        (4, np.nan, "nan at state 1, action 0, next state 0"),
    ],
)
def test_bad_outcomes_are_named(column, value, message):
    outcomes = columns()
    outcomes[column] = changed(outcomes[column], 3, value)
    with pytest.raises(ValueError, match=message):
        MDP.from_outcomes(*outcomes, 0.9)


@pytest.mark.parametrize("container", [sp.csr_array, sp.csc_array, sp.bsr_array, sp.coo_array])
@pytest.mark.parametrize("value", [-1, 10**9])
def test_sparse_indices_out_of_range_are_refused(container, value):
    broken = container(ROWS)
    (broken.col if container is sp.coo_array else broken.indices)[0] = value
    for arguments in ((broken, R), (P, broken)):
        with pytest.raises(ValueError, match="not a valid sparse array"):
            MDP(*arguments, 0.9)


def test_an_empty_sparse_array_with_wild_offsets_is_refused():
    broken = sp.csr_array((6, 3))
    broken.indptr[1] = 10**9
    with pytest.raises(ValueError, match="not a valid sparse array"):
        MDP(broken, R, 0.9)


CAPPED = """
import resource, numpy as np, scipy.sparse as sp
from ptql import MDP, mdps, TooLargeError
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**29, resource.getrlimit(resource.RLIMIT_AS)[1]))
ids = np.arange(2000)
for build in (
    lambda: mdps.random(20_000, 5),
    lambda: mdps.gridworld(10_000, 10_000),
    lambda: mdps.forest(500_000_000),
    lambda: MDP(np.broadcast_to(1e-5, (10**5, 4, 10**5)), 0, 0.9),
    lambda: MDP(sp.coo_array((2 * 10**9, 10**9)), 0, 0.9),
    lambda: MDP.from_outcomes(ids, ids * 500, ids, ids * 0 + 1, ids, 0.9),
):
    try:
        build()
    except TooLargeError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc and an enforced memory cap")
def test_models_that_cannot_fit_are_refused_under_a_memory_cap():
    done = subprocess.run(
        [sys.executable, "-c", CAPPED], capture_output=True, text=True, timeout=60
    )
    assert done.stdout.count("would need") == 6, done.stderr


def built_or_refused(build, *arguments, **options):
    try:
        mdp = build(*arguments, 0.9, **options)
    except (ValueError, TypeError):
        return
    outcome_table.check_stored(mdp._table)


hostile = hnp.arrays(
    st.sampled_from([np.float64, np.float32, np.int8, np.uint64, bool, complex]),
    hnp.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=3),
)
odd = st.sampled_from([0, 0, 1, 1, 0.5, 2, -1, 1e-320, 1e308, 1e12, np.inf, np.nan])


@given(hostile, hostile, st.none() | hostile, st.none() | hostile)
def test_hostile_shapes_give_a_valid_model_or_an_error(transitions, rewards, available, initial):
    built_or_refused(MDP, transitions, rewards)
    built_or_refused(MDP, P, rewards, available=available, initial=initial)
    built_or_refused(MDP.from_toolbox, transitions, rewards)
    built_or_refused(MDP.from_outcomes, *[transitions] * 4, rewards, terminated=available)


@given(
    st.lists(st.tuples(st.integers(0, 4), st.integers(0, 9), odd), max_size=3), hnp.arrays(bool, 10)
)
def test_hostile_values_give_a_valid_model_or_an_error(edits, ends):
    outcomes, transitions = np.array(columns()), P.copy()
    for column, row, value in edits:
        outcomes[column, row] = transitions.flat[column + row] = value
    built_or_refused(MDP.from_outcomes, *outcomes, terminated=ends)
    built_or_refused(MDP, transitions, transitions)
    built_or_refused(MDP, sp.coo_array(transitions.reshape(6, 3)), R)


def test_replace_takes_rewards_in_every_form():
    other = np.arange(P.size, dtype=float).reshape(P.shape)
    for rewards in other, other[:, :, 0], other[:, 0, 0]:
        assert REFERENCE.replace(rewards=rewards) == MDP(P, rewards, 0.9)
    doubled = MDP(P, 2 * R, 0.9)
    assert REFERENCE.replace(rewards=2 * REFERENCE.reward) == doubled
    assert REFERENCE.replace(rewards=lambda reward: 2 * reward) == doubled
    assert REFERENCE.replace(rewards=3).reward_range == (3, 3)
    with pytest.raises(ValueError, match="a reward must be finite"):
        REFERENCE.replace(rewards=np.nan)


def test_new_rewards_sort_and_merge_the_outcomes_again():
    coin = MDP.from_outcomes([0, 0], [0, 0], [0, 0], [0.25, 0.75], [1, 2], 0.9)
    assert coin.replace(rewards=np.negative).probability.tolist() == [0.75, 0.25]
    for rewards in 5, [5], [[5]], [[[5]]], [5, 5]:
        assert coin.replace(rewards=rewards) == MDP([[[1]]], [5], 0.9)

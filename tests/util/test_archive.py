import io
import json
import os
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ptql import MDP, TooLargeError, mdps
from ptql._util import archive

GRID = mdps.gridworld(2, 3, start=(0, 1))


def doctored(**edits):
    header, arrays = GRID._pack()
    for name, edit in edits.items():
        part = header if name in header else arrays
        part[name] = edit(np.copy(part[name]) if part is arrays else part[name])
    return header, arrays


def setting(index, value):
    def edit(array):
        array[index] = value
        return array

    return edit


@pytest.fixture
def path(tmp_path):
    GRID.save(tmp_path / "model")
    return tmp_path / "model"


@pytest.mark.parametrize(
    "mdp", [GRID, mdps.random(40, 3, seed=0).replace(initial=np.full(40, 0.02501))]
)
def test_load_restores_every_bit(mdp, path):
    mdp.save(path)
    assert MDP.load(str(path)) == mdp
    assert os.listdir(path.parent) == ["model"]
    with np.load(path, allow_pickle=False) as plain:
        assert plain["probability"].tobytes() == mdp.probability.tobytes()


def test_labels_are_saved(path):
    path.write_text("state,action,to,prob,reward\n東京,go,-7,1,2\n-7,007,東京,1,3", "utf-8")
    MDP.from_csv(path, 0.9).save(path)
    assert (MDP.load(path).state_labels, MDP.load(path).action_labels) == (
        (-7, "東京"),
        ("007", "go"),
    )


def test_any_header_and_arrays_come_back(path):
    arrays = {"file": np.arange(6, dtype=np.uint64).reshape(2, 3).T, "a/b": np.empty((0, 2))}
    archive.write(path, "Run", {"seed": 2**100, "rate": 0.1}, arrays)
    kind, header, restored = archive.read(path)
    assert (kind, header) == ("Run", {"seed": 2**100, "rate": 0.1})
    np.testing.assert_equal(restored, arrays)
    with pytest.raises(ValueError, match="holds a saved Run, and a saved MDP is needed"):
        MDP.load(path)


def test_a_failed_write_leaves_the_old_file(path):
    with pytest.raises(ValueError, match="Object arrays"):
        archive.write(path, "MDP", {}, {"good": np.ones(9), "bad": np.array([None])})
    assert MDP.load(path) == GRID
    assert os.listdir(path.parent) == ["model"]


@pytest.mark.skipif(os.name != "posix", reason="these are POSIX permissions")
def test_saving_keeps_links_and_permissions(path):
    path.chmod(0o600)
    (link := path.with_name("link")).symlink_to(path)
    mdps.forest().save(link)
    assert (link.is_symlink(), path.stat().st_mode & 0o777) == (True, 0o600)
    assert MDP.load(path) == mdps.forest()


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent\W+model"):
        GRID.save(tmp_path / "absent" / "model")


def test_truncated_files_are_refused(path):
    whole = path.read_bytes()
    for size in range(0, len(whole), 97):
        path.write_bytes(whole[:size])
        with pytest.raises(ValueError, match="truncated, damaged or not a ptql file"):
            MDP.load(path)


def test_a_flipped_byte_is_refused_or_harmless(path):
    whole, refused = path.read_bytes(), 0
    for place in range(0, len(whole), 11):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 0x41]) + whole[place + 1 :])
        try:
            assert MDP.load(path) == GRID
        except ValueError:
            refused += 1
    assert refused > len(whole) / 22


def test_foreign_newer_and_pickled_files_are_refused(tmp_path):
    def header(version):
        label = {"version": version, "kind": "MDP", "header": {}}
        return np.frombuffer(json.dumps(label).encode(), np.uint8)

    for arrays, message in [
        ({"x": np.ones(3)}, "not saved by ptql"),
        ({"ptql_header": header(99)}, "version 99.*upgrade"),
        ({"ptql_header": header(1), "x": np.array([print])}, "damaged"),
        ({"ptql_header": header(1)}, "it has no 'state_labels'"),
    ]:
        np.savez(tmp_path / "model.npz", **arrays)
        with pytest.raises(ValueError, match=message):
            MDP.load(tmp_path / "model.npz")


@pytest.mark.parametrize("listed", [False, True])
def test_a_declared_size_is_not_allocated(path, listed):
    member = io.BytesIO()
    layout = {"descr": "<f8", "fortran_order": False, "shape": (2**47,)}
    np.lib.format.write_array_header_1_0(member, layout)
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("huge.npy", member.getvalue())
        archive.getinfo("huge.npy").file_size += 2**50 * listed
    with pytest.raises(TooLargeError if listed else ValueError, match=r"would need|does not hold"):
        MDP.load(path)


@pytest.mark.parametrize(
    ("edits", "message"),
    [
        ({"next_state": setting(0, 6)}, "next_state must be from 0 to 5"),
        ({"next_state": setting(0, 5)}, "next_state must be in order"),
        (
            {"next_state": lambda array: array.astype(np.int64)},
            "next_state must be C-ordered int32",
        ),
        ({"offsets": setting(3, 10**9)}, "offsets must rise"),
        ({"offsets": setting(slice(5), 0)}, "state 0 has no action"),
        ({"probability": setting(0, 0)}, "above 0"),
        ({"probability": lambda array: array * 1.0001}, "must sum to 1"),
        ({"reward": setting(0, np.nan)}, "reward must be finite"),
        ({"reward": lambda array: array[1:]}, "reward must be C-ordered"),
        ({"terminated": lambda array: (array * np.uint8(2)).view(bool)}, "terminated"),
        ({"initial": setting(0, 1)}, "initial must sum to 1"),
        ({"discount": str}, "discount must be a number"),
        ({"state_labels": lambda count: 5}, "offsets must be C-ordered"),
        ({"action_labels": lambda count: [1, 1, 2, 3]}, "action_labels must be distinct"),
    ],
)
def test_a_doctored_model_is_refused(path, edits, message):
    archive.write(path, "MDP", *doctored(**edits))
    with pytest.raises(ValueError, match=f"damaged: .*{message}"):
        MDP.load(path)


@given(
    st.sampled_from(["offsets", "next_state"]),
    st.integers(0, 24),
    st.integers(-(2**31), 2**31 - 1) | st.integers(0, 6),
)
def test_an_accepted_model_is_one_that_could_have_been_built(name, index, value):
    try:
        mdp = MDP._unpack(*doctored(**{name: setting(index, value)}))
    except ValueError:
        return
    state, action = np.divmod(np.repeat(np.arange(24), np.diff(mdp.offsets)), 4)
    outcomes = state, action, mdp.next_state, mdp.probability, mdp.reward
    assert MDP.from_outcomes(*outcomes, 0.95, terminated=mdp.terminated, initial=1) == mdp

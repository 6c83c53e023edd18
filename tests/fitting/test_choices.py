import io
import math
import pickle

import numpy as np
import pandas as pd
import pytest

import ptql
from ptql.fitting import Choices

CLEAN = "id,deck,gain,loss\nb,1,50,0\na,2,100,-250\nb,2,100,0\na,1,50,-25\n"


def read(text, **columns):
    usual = {"subject": "id", "action": "deck", "reward": ["gain", "loss"]}
    return Choices.from_table(io.StringIO(text), **usual | columns)


def test_subjects_are_sorted_and_keep_their_order():
    choices = read(CLEAN)
    assert (choices.subjects, choices.actions) == (("a", "b"), (1, 2))
    assert choices.row.tolist() == [1, 3, 0, 2]
    assert choices.reward.tolist() == [-150, 25, 50, 100]
    assert choices.action.tolist() == [1, 0, 0, 1]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",1,", ",1.0,").replace(",2,", ",2.0,"),
        CLEAN.replace("\n", "\r\n") + "\r\n",
        CLEAN.replace("b,2", "b,NA,,\nb,2"),
        CLEAN.replace("\n", ",7\n").replace("loss,7", "loss,block").replace("0,7", "0,8"),
    ],
)
def test_files_as_they_are_saved(text):
    assert read(text)._same_as(read(CLEAN))


def test_frames_arrays_and_matrices_agree():
    frame = pd.read_csv(io.StringIO(CLEAN))
    reward = frame.gain + frame.loss
    for choices in (
        Choices.from_table(frame, subject="id", action="deck", reward=["gain", "loss"]),
        Choices(subject=frame.id, action=frame.deck, reward=reward[::-1]),
        Choices(subject=["b", "a"], action=[[1, 2], [2, 1]], reward=[[50, 100], [-150, 25]]),
        Choices(subject=["b", "a"], action=np.array([[1, 2, np.nan], [2, np.nan, 1]]),
                reward=[[50, 100, 0], [-150, 0, 25]]),
    ):  # fmt: skip
        assert choices._same_as(read(CLEAN))


def test_losses_written_as_positive_numbers():
    text = CLEAN.replace("-", "")
    with pytest.raises(ValueError, match="write '-loss' to subtract"):
        read(text)
    assert read(text, reward=["gain", "-loss"])._same_as(read(CLEAN))


@pytest.mark.parametrize("code", [-1, 0, 99, "timeout"])
def test_a_code_for_missed_trials_is_not_taken_for_an_action(code):
    columns = {"subject": 7, "action": [1, 2] * 40 + [code], "reward": [1, -1] * 40 + [0]}
    with pytest.raises(ValueError, match=f"row 80: subject 7: action {code!r} looks like"):
        Choices(**columns)
    assert Choices(**columns, missed=code).notes == ("1 missed trials were dropped",)
    assert len(Choices(**columns, actions=[1, 2, code])) == 81


def test_it_says_what_it_dropped():
    choices = Choices(
        subject=[1, 1, 1, 2],
        action=["x", "y", "x", ""],
        reward=[1, math.nan, 0, 0],
        forced=[1, 0, 0, 0],
    )
    assert (choices.subjects, choices.counts.tolist()) == ((1,), [2])
    for told in ("1 missed", "dropped: [2]", "1 forced", "1 choices have no reward"):
        assert told in repr(choices)


def test_offers_as_flags_labels_or_columns():
    flags = [[True, True, False], [False, True, True], [False, False, True]]
    table = {"subject": [1] * 3, "action": [1, 3, 3], "reward": [0, 1, 0]}
    shown = {"left": [1, 3, 3], "right": [2, 2, None]}
    by_flag = dict(zip("abc", np.transpose(flags), strict=True))
    for choices in (
        Choices(**table, available=flags),
        Choices(**table, available=[[1, 2], [3, 2], [3, 3]]),
        Choices.from_table(table | shown, available=["left", "right"]),
        Choices.from_table(table | by_flag, available={1: "a", 2: "b", 3: "c"}),
    ):
        assert choices.available.tolist() == flags
        assert choices.scored.tolist() == [True, True, False]
        assert choices.chance_log_likelihood == pytest.approx([-2 * math.log(2)])


def test_the_steps_of_a_trial_in_one_row():
    text = "subject,one,state,two,reward\n1,0,0,1,1\n1,1,1,,\n1,1,1,2,0\n1,0,1,3,1\n1,0,0,0,0\n"
    choices = Choices.from_table(io.StringIO(text), action=["one", "two"], state=[None, "state"])
    assert choices.states == ("one", ("two", 0), ("two", 1))
    assert choices.state.tolist() == [0, 1, 0, 2, 0, 2, 0, 1]
    assert choices.reward.tolist() == [0, 1, 0, 0, 0, 1, 0, 0]
    assert choices.terminated.tolist() == [False, True] * 4
    assert choices.available[2:4].tolist() == [
        [True, True, False, False],
        [False, False, True, True],
    ]


def test_groups_are_joined_in_the_order_of_their_subjects():
    joined = Choices.from_groups(
        {"old": read(CLEAN.replace("b,", "z,")), 5: read(CLEAN.replace("a,", "c,"))}
    )
    assert (joined.subjects, joined.group.tolist()) == (("a", "b", "c", "z"), [0, 1, 1, 0])
    assert joined.reward.tolist() == [-150, 25, 50, 100, -150, 25, 50, 100]
    assert joined.select(["c"]).groups == (5,)
    assert Choices.from_groups({"x": read(CLEAN), "y": read(CLEAN)}).subjects[2] == ("y", "a")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"reward": [1, math.inf, 0]}, "row 1: subject 'b': reward must be a finite number"),
        ({"reward": [1, 0]}, "reward has 2 entries"),
        ({"action": [1, 2, 4]}, "nobody took action 3"),
        ({"action": [1, 1, 1]}, "list them in actions="),
        ({"action": [None] * 3}, "every trial is missed"),
        ({"actions": [1, 2]}, "row 0: subject 'a': action must be one of"),
        ({"available": [[1, 1], [1, 0], [1, 1]]}, "row 1: subject 'b': action 1 was not on offer"),
        ({"group": ["x", "x", "y"]}, "row 2: subject 'b': the subject is in two groups"),
        (
            {"reward": [1, math.nan, 0], "terminated": False},
            "row 1: subject 'b': reward is missing",
        ),
        ({"subject": ["a", "b", "B"]}, "spelled both"),
        ({"subject": ["a", None, "b"]}, "row 1: subject is empty"),
    ],
)
def test_bad_input_is_named_with_its_subject_and_row(changes, message):
    with pytest.raises(ValueError, match=message):
        Choices(**{"subject": ["a", "b", "b"], "action": [0, 1, 0], "reward": [1, 1, 0]} | changes)


def test_a_file_gives_the_line():
    with pytest.raises(ValueError, match=r"line 3: subject 'a': reward 'loss' must be a number"):
        read(CLEAN.replace("-250", ""))


def test_interleaved_conditions_are_not_taken_for_blocks():
    with pytest.raises(ValueError, match="pass the column as state="):
        Choices(subject=1, action=[0, 1] * 10, reward=1, block=["gain", "loss"] * 10)


def test_saving_and_damage(tmp_path):
    choices = read(CLEAN)
    choices.save(tmp_path / "choices.npz")
    assert ptql.load(tmp_path / "choices.npz")._same_as(pickle.loads(pickle.dumps(choices)))
    assert choices.to_pandas().subject.tolist() == ["a", "a", "b", "b"]
    choices._with(_first_decision=np.array([0, 2, 9])).save(tmp_path / "bad.npz")
    with pytest.raises(ValueError, match="damaged"):
        Choices.load(tmp_path / "bad.npz")

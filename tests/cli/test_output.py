"""Tables, JSON, saved files and pictures."""

import csv
import json
from pathlib import Path

import pytest

from ptql.cli import _text

WIDTHS = {"東京": 4, "कुल": 2, "q\u0301": 1, "שלום": 4, "🙂": 2, "plain": 5}


def write_loops(labels):
    with open("labels.csv", "w", encoding="utf-8", newline="") as file:
        rows = [(label, "go", label, 1, 1) for label in labels]
        header = ("state", "action", "next_state", "probability", "reward")
        csv.writer(file).writerows([header, *rows])


def test_columns_line_up_in_any_script(command):
    write_loops(WIDTHS)
    lines = command.text("solve labels.csv").replace("\u200e", "").splitlines()
    for label, width in WIDTHS.items():
        assert f"{label}{' ' * (7 - width)}go" in [
            line.rsplit(None, 1)[0] for line in lines if line
        ]


def test_labels_cannot_drive_the_terminal_or_a_spreadsheet(command):
    labels = ["=1+1", "a\x1b[2Jb", "two\nlines", "x" * 500 + "end", "東京"]
    write_loops(labels)
    text = command.text("solve labels.csv --save policy.csv")
    assert "a\\x1b[2Jb" in text
    assert "two\\nlines" in text
    assert "x...x" in text
    assert max(map(len, text.splitlines())) <= 100
    assert Path("policy.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    with open("policy.csv", encoding="utf-8-sig", newline="") as file:
        assert [row["state"] for row in csv.DictReader(file)] == ["'=1+1", *labels[1:]]
    assert command.json("solve labels.csv")["state_labels"] == labels


def test_a_big_model_stays_readable(command):
    model = "solve gridworld --set rows=50 --set columns=50"
    text = command.text(model)
    assert len(text.splitlines()) < 40
    assert "2,480 more" in text
    assert " 2499 " in text
    assert len(command.text(f"{model} --rows 0").splitlines()) > 2500
    assert len(command.json(model)["policy"]) == 2500


@pytest.mark.parametrize(
    ("values", "cells"),
    [
        ([1.5, 10.25, -0.0], ["1.50", "10.25", "0.00"]),
        ([1 / 3, 12345.678], ["0.333", "12345.7"]),
        ([1e-12, 1.0], ["1e-12", "1.00000"]),
        ([1e20, float("inf"), float("nan")], ["1e+20", "inf", "-"]),
    ],
)
def test_numbers_keep_their_digits(values, cells):
    assert _text.cells(values) == cells


def test_an_unavailable_action_is_null(command):
    found = command.json("solve shop.csv --save all.json")
    assert found["action_labels"] == ["try", "wait", "work"]
    assert [[q is None for q in row] for row in found["q"]] == [[1, 1, 0], [0, 0, 1]]
    assert json.loads(Path("all.json").read_text()) == found


@pytest.mark.parametrize(
    ("line", "header", "rows"),
    [
        ("learn shop.csv --steps 100", "state,action,felt_value", 2),
        ("learn shop.csv --steps 100 --runs 5", "run,felt_value", 5),
        ("equilibria shop.csv --steepness 0.3", "number,stable,state,action,q", 9),
        ("risk shop.csv", "policy,mean,std,var,cvar,evar", 2),
    ],
)
def test_saved_tables(command, line, header, rows):
    assert "Saved out.csv" in command.text(f"{line} --save out.csv")
    lines = Path("out.csv").read_text().replace('"', "").splitlines()
    assert lines[0].startswith(header)
    assert len(lines) == 1 + rows


def test_saved_branches_hold_every_point(command):
    found = command.json("branches shop.csv --save out.csv")
    with open("out.csv", newline="") as file:
        saved = [float(row["steepness"]) for row in csv.DictReader(file)]
    assert saved == [value for branch in found["branches"] for value in branch["parameter"]]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("learn shop.csv --steps 1e4", "Bellman error"),
        ("learn shop.csv --steps 1e4 --runs 2 --picture runs", "Q(idle, try)"),
        ("learn gridworld --steps 1e4 --picture grid", "column"),
        ("learn shop.csv --steps 1e4 --picture valuation", "u(x)"),
        ("equilibria shop.csv", "u(x)"),
        ("equilibria shop.csv --picture portrait", "mean Q"),
        ("branches shop.csv --initial idle", "state idle"),
        ("solve forest --grid 1 3 --horizon 4", "column"),
        ("risk shop.csv --horizon 3", "Policy: best evar"),
        ("risk shop.csv --horizon 3 --picture front", "entropic"),
    ],
)
def test_pictures(command, line, words):
    command.text(f"{line} --plot out.svg")
    assert words in Path("out.svg").read_text(encoding="utf-8")


def test_results_are_printed_even_if_saving_fails(command, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", full)
    status, out, err = command("solve forest --save out.csv")
    assert (status, err) == (1, "ptql: error: No space left on device\n")
    assert "optimal value" in out
    assert not Path("out.csv").exists()


@pytest.mark.parametrize("name", ["learn", "equilibria", "branches", "solve", "risk"])
def test_help_shows_the_file_format(command, name):
    assert name in command.text("--help")
    assert "state,action,next_state,probability,reward" in command.text(f"{name} --help")


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("equilibria --theory", "theorems do not cover Softmax"),
        ("learn --stickiness 1 --steps 1e3 --picture valuation", "theorems do not cover Softmax"),
        ("learn --steps 1e3 --picture runs", "flow"),
        ("learn --std 0.1 --steps 1e3 --picture runs", "no mean-field flow"),
        ("learn --stickiness 1 --steps 1e3", "residual"),
    ],
)
def test_pictures_of_softmax(command, line, words):
    command.text(f"{line} shop.csv --inverse-temperature 2 --plot out.svg")
    assert words in Path("out.svg").read_text(encoding="utf-8")

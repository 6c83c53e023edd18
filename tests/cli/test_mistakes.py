"""A mistake costs one line, and no file."""

import contextlib
import os
import sys
from pathlib import Path

import numpy as np
import pytest

import ptql


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("learn missing.csv", "'missing.csv' is not a file, a Gymnasium id"),
        ("learn .", "is not a file"),
        ("learn Nothing-v1", "cannot make Nothing-v1"),
        ("learn Blackjack-v1", "no transition table"),
        ("learn FrozenLake-v1 --set map_name=9x9", "9x9"),
        ("learn forest --set trees=1", "takes states, wait_reward"),
        ("learn forest --set states", "NAME=VALUE"),
        ("learn forest --set discount=0.5", "--discount"),
        ("learn shop.csv --set states=3", "not for files"),
        ("learn forest --terminal 0", "--terminal is for CSV files"),
        ("learn shop.csv --initial asleep", "('busy', 'idle'), got 'asleep'"),
        ("learn forest --discount 2", "--discount must be in [0, 1]"),
        ("learn forest --discount 1", "give --height, or"),
        ("learn forest --noise -1e-3", "--noise must be in"),
        ("learn forest --height nan", "--height must be in"),
        ("learn forest --height 3 --loss-aversion 2", "no parameter of the logistic"),
        ("learn forest --aversion -1", "diverged"),
        ("learn forest --q0 middle", "--q0 must be one of"),
        ("learn forest --step-size fast", "--step-size must be polynomial"),
        ("learn forest --restart often", "--restart must be auto"),
        ("learn forest --runs 1e12", "use fewer runs\n"),
        ("learn forest --plot a.png --picture grid", "--grid ROWS COLUMNS"),
        ("solve forest --grid 2 2 --plot a.png", "3 cells"),
        ("solve open.csv", "line 2: state 'end' is only ever a next state"),
        ("solve open.csv", "pass --terminal 'end'\n"),
        ("solve cut.npz", "truncated"),
        ("solve agent.npz", "holds a saved Agent"),
        ("solve other.npz", "transitions and rewards"),
        ("solve pickled.npz", "cannot load"),
        ("branches forest --vary unit", "--vary takes height"),
        ("learn forest --picture runs", "--plot FILE draws"),
        ("learn forest --grid 1 3 --plot a.png", "needs --plot FILE --picture grid"),
        ("solve forest --grid 1 3", "needs --plot FILE"),
        ("solve forest --json --rows 3", "--rows is for the text"),
        ("learn forest --restart ''", "--restart must be auto"),
        ("learn forest --runs 0 --q0 1 --q0 2", "--runs must be"),
        ("branches forest --range 3 1", "--range must go from low to high"),
        ("risk forest --measure none --tol 1", "--tol is for the optimum"),
        ("risk forest --tail 95", "--tail must be in (0, 1]"),
        ("risk forest --error-bound 0", "--error-bound must be in"),
        ("reproduce shop.csv", "shop.csv: File exists"),
    ],
)
def test_refused_input(command, line, words):
    Path("open.csv").write_text("state,action,next_state,probability,reward\na,go,end,1,1\n")
    Path("cut.npz").write_bytes(b"PK\3\4")
    ptql.Agent(1, 1, ptql.Identity(), discount=0.5).save("agent.npz")
    np.savez("other.npz", x=[1])
    np.savez("pickled.npz", transitions=np.array([None]), rewards=[1])
    assert words in command.refusal(line)


@pytest.mark.parametrize(
    "line",
    [
        "",
        "lern",
        "learn",
        "learn forest --stpes 4",
        "learn forest --plot a.png --plot b.png",
        "learn forest --noise loud",
        "learn forest --steps 1.5",
        "learn forest --steps 1,5",
        "learn forest --steps 1e999",
        "learn forest --discount 0,9",
        "learn shop.csv --encoding hex",
        "learn shop.csv --decimal ''",
    ],
)
def test_malformed_options(command, line):
    assert "--help" in command.refusal(line, status=2)


@pytest.mark.parametrize(
    ("output", "words"),
    [
        ("--save absent/run.npz", "there is no folder"),
        ("--save run.txt", "ends in .csv"),
        ("--save folder.csv", "it is a folder"),
        (f"--save {'x' * 300}.csv", "too long"),
        ("--save ./shop.csv", "it is the input"),
        ("--save soft.csv", "it is the input"),
        ("--plot hard.png", "it is the input"),
        ("--plot ''", "ends in .png"),
        ("--plot shop.csv/a.png", "cannot write"),
    ],
    ids=lambda value: value[:24],
)
def test_a_bad_path_is_refused_before_the_work(command, monkeypatch, output, words):
    os.mkdir("folder.csv")
    if "soft.csv" in output:
        with contextlib.suppress(OSError):
            os.symlink("shop.csv", "soft.csv")
        if not os.path.islink("soft.csv"):
            pytest.skip("this user cannot make symbolic links")
    os.link("shop.csv", "hard.png")
    before = Path("shop.csv").read_bytes(), sorted(os.listdir())
    monkeypatch.setattr(ptql, "learn", lambda *_, **__: pytest.fail("the work began"))
    assert words in command.refusal(f"learn shop.csv {output}")
    assert (Path("shop.csv").read_bytes(), sorted(os.listdir())) == before


@pytest.mark.parametrize(
    ("module", "line", "extra"),
    [
        ("matplotlib.figure", "learn forest --plot a.png", "plot"),
        ("gymnasium", "learn FrozenLake-v1", "gymnasium"),
    ],
)
def test_a_missing_extra_is_named(command, monkeypatch, module, line, extra):
    monkeypatch.setitem(sys.modules, module, None)
    assert f'pip install ".[{extra}]"' in command.refusal(line)

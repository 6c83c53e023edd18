from pathlib import Path

import pytest

SINGLE = "phases one.csv --discount 0.8 --height 10 --steepness 2 --midpoint 6 --samples 3"


@pytest.fixture(autouse=True)
def one_state(command):
    Path("one.csv").write_text("state,action,next_state,probability,reward\nhere,stay,here,1,2\n")


def test_the_cusp_the_regions_and_the_files(command):
    found = command.json(f"{SINGLE} --range 0.2 2 --range 3 9 --save curves.csv --plot phases.svg")
    assert found["result"] == {"regions": 2, "folds": 1, "finished": True}
    assert found["cusps"] == [pytest.approx({"steepness": 0.5, "midpoint": 6}, rel=1e-6)]
    assert [region["stable"] for region in found["regions"]] == [1, 2]
    assert found["policies"] == [{"state": "here", "policy_0": "stay"}]
    lines = Path("curves.csv").read_text().splitlines()
    assert (lines[0].replace('"', ""), len(lines) - 1) == (
        "curve,kind,steepness,midpoint",
        len(found["folds"][0]),
    )
    assert Path("phases.svg").stat().st_size


@pytest.mark.parametrize(("name", "cusp"), [("subsidy", 0), ("reward", 2)])
def test_a_reward_is_varied_by_its_labels(command, name, cusp):
    found = command.json(f"{SINGLE} --vary {name} steepness --range -1 3 --pair here stay")
    assert found["cusps"] == [pytest.approx({name: cusp, "steepness": 0.5}, abs=1e-6)]


def test_running_out_of_time_is_said(command):
    assert "missing: the --time-limit ran out" in command.text(f"{SINGLE} --time-limit 0")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--vary midpoint midpoint", "two different parameters"),
        ("--vary midpoint gamma", "--vary takes height"),
        ("--vary midpoint subsidy", "need each other"),
        ("--pair here stay", "need each other"),
        ("--vary midpoint subsidy --pair here stay", "subsidy needs its --range"),
        ("--vary subsidy midpoint --pair here go --range 0 1", "got 'go'"),
        ("--range 2 1", "from low to high"),
        ("--range 1 2 --range 1 2 --range 1 2", "once for each"),
    ],
)
def test_mistakes_are_named(command, options, message):
    assert message in command.refusal(f"{SINGLE} {options}")

"""``ptql escape``."""

from pathlib import Path

import pytest

from ptql import escape
from tests.escape.cases import LEAN, TOP, VENTURE, V

MODEL = "escape venture.csv --terminal over --initial offer --discount 0.9 --loss-aversion 2.25"


@pytest.fixture(autouse=True)
def venture(command):
    Path("venture.csv").write_text(VENTURE, encoding="utf-8")


def test_each_stable_equilibrium_gets_the_time_of_the_library(command):
    found = command.json(f"{MODEL} --step-size 0.3 0.2 --shares --plot times.png --save times.csv")
    assert [row["start"] for row in found["times"]] == ["equilibrium 0"] * 2 + ["equilibrium 2"] * 2
    expected = escape.mean_time(V, TOP, step_size=0.2, seed=0)
    assert found["times"][3]["steps"] == pytest.approx(expected.steps, rel=1e-3)
    assert found["shares"][1]["at_0"] + found["shares"][1]["at_2"] == pytest.approx(1, abs=1e-3)
    assert Path("times.png").stat().st_size > 10_000
    assert len(Path("times.csv").read_text(encoding="utf-8").splitlines()) == 5


def test_a_chance_under_falling_steps(command):
    (row,) = command.json(f"{MODEL} --q0 0 --below -3 --pair lean work --steps 200")["chances"]
    expected = escape.chance(V, 0, escape.Below(-3, LEAN), steps=200, step_size=None, seed=0)
    assert row["probability"] == pytest.approx(expected.probability, rel=1e-3)


def test_survival_curves(command):
    command.text(f"{MODEL} --start 0 --until 2 --step-size 0.3 --plot s.svg --picture survival")
    assert "have not arrived" in Path("s.svg").read_text(encoding="utf-8")


def test_times_that_are_infinite_or_unknown_are_explained(command):
    assert "infinite, as Q can never" in command.text(f"{MODEL} --start 2 --above 100")
    assert "cannot tell, as --time-limit" in command.text(f"{MODEL} --start 2 --time-limit 0")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--start 7", "--start must be a number that `ptql equilibria` lists"),
        ("--pair lean work", "needs one"),
        ("--above 1 --pair lean rest", "rest"),
        ("--step-size harmonic", "constant"),
        ("--step-size 3", "--step-size must be"),
        ("--steps 5 --shares", "neither"),
        ("--stickiness 1 --inverse-temperature 1", "give --q0"),
    ],
)
def test_refusals(command, options, words):
    assert words in command.refusal(f"{MODEL} {options}")

"""The options that describe the learner."""

import gc
import re
import shlex
from dataclasses import dataclass
from typing import ClassVar

import pytest
from numpy.testing import assert_array_equal

import ptql
from ptql import Learner
from ptql._model.parts import POSITIVE
from ptql.cli import _parts

TK = ptql.TverskyKahneman
AGENTS = {
    "--height 9 --floor -2 --steepness 0.3": Learner(ptql.Logistic(9, 0.3, 2.5, -2)),
    "--unit 100 --distort total": Learner(TK(unit=100), distort="total"),
    "--valuation identity --noise 0.5": Learner(noise=ptql.CosineNoise(0.5)),
    "--valuation identity --half-width 0.5": Learner(noise=ptql.CosineNoise(0.5)),
    "--aversion 0.01 --noise uniform --half-width 2": Learner(
        ptql.Exponential(0.01), noise=ptql.UniformNoise(2)
    ),
    "--reference 1e-7 --std 0.25": Learner(TK(1e-7), noise=ptql.NormalNoise(0.25)),
    "--unit 2 --inverse-temperature 3 --stickiness -0.5 --lapse 0.1": Learner(
        TK(unit=2), choice=ptql.Softmax(3, stickiness=-0.5, lapse=0.1)
    ),
    "--rule q-learning --epsilon 0.2": Learner(rule="q_learning", choice=ptql.EpsilonGreedy(0.2)),
    "--rule utility_q_learning --unit 1 --level 0.1": Learner(
        TK(), rule="utility_q_learning", level=0.1
    ),
}


def printed_flags(text):
    """Return the Agent line as a shell would read it."""
    return re.search(r"^Agent +((?:.*\\\n)*.*)", text, re.MULTILINE)[1].replace("\\\n", "")


@pytest.mark.parametrize(("flags", "learner"), AGENTS.items(), ids=list(AGENTS))
def test_each_part_is_offered_saved_and_resumed(command, flags, learner):
    command.text(f"learn forest {flags} --steps 300 --save run.npz")
    assert ptql.Run.load("run.npz").model.learner == learner
    whole = ptql.learn(ptql.Model(ptql.mdps.forest(), learner), 500, seed=0)
    assert_array_equal(command.json("learn run.npz --steps 200")["q"], whole.q)


@pytest.mark.parametrize(
    "flags", ["", "--midpoint 7", "--steepness 0.30000000000000004", "--aversion -1e-05", *AGENTS]
)
def test_the_printed_agent_gives_the_same_bits_and_fits_another_model(command, flags):
    text = command.text(f"learn forest {flags} --steps 500 --save first.npz")
    assert max(map(len, text.splitlines())) <= 100
    command.text(f"learn forest {printed_flags(text)} --steps 500 --save again.npz")
    command.text(f"learn shop.csv {printed_flags(text)} --steps 10 --save other.npz")
    first, again, other = (ptql.Run.load(f"{name}.npz") for name in ("first", "again", "other"))
    assert first.q.tobytes() == again.q.tobytes()
    assert first.model.learner == other.model.learner


@pytest.mark.parametrize("model", ["FrozenLake-v1", "CliffWalking-v1", "shop.csv --midpoint 9"])
def test_the_default_curve_passes_through_the_origin(command, model):
    command.text(f"learn {model} --steps 1 --save run.npz")
    assert ptql.Run.load("run.npz").model.valuation(0.0) == 0


def test_a_saved_run_goes_on_under_another_agent(command):
    command.text("learn forest --steps 300 --save run.npz")
    run = ptql.Run.load("run.npz")
    changed = run.resume(200, model=run.model.replace(epsilon=0.5))
    assert_array_equal(command.json("learn run.npz --steps 200 --epsilon 0.5")["q"], changed.q)
    assert (changed.q != run.resume(200).q).any()


def test_a_new_part_needs_no_edit_in_the_command(command):
    @dataclass(frozen=True, eq=False)
    class Cubic(ptql.valuations.Valuation):
        """Parameters
        ----------
        cubic_weight : float
            The 100% new one. More.
        """

        cubic_weight: float = 0.5
        _kind = "cubic"
        _ranges: ClassVar = {"cubic_weight": POSITIVE}

    try:
        assert "cubic: the 100% new one (default 0.5)" in command.text("learn --help")
        assert "--cubic-weight must be in" in command.refusal("learn forest --cubic-weight -1")
    finally:
        del Cubic._kind, Cubic
        gc.collect()


def test_every_parameter_has_a_line_of_help():
    for role in _parts.ROLES:
        for name, kinds in _parts.parameters(role).items():
            assert _parts.meaning(kinds[0], name), name


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--choice softmax", "needs --inverse-temperature"),
        ("--noise normal", "needs --std"),
        ("--lapse 0.1 --epsilon 0.1", "--lapse is no parameter of the epsilon-greedy choice"),
        ("--noise uniform --std 1", "--std is no parameter of the uniform noise"),
        ("--noise 0.1 --half-width 1", "--half-width cannot go with a number"),
        ("--half-width -1", "--half-width must be in"),
        ("--level 1", "level belongs to"),
        ("--rule sarsa --height 3", "takes no valuation"),
        ("--rule q_learning --distort total", "distort belongs to"),
    ],
)
def test_no_flag_is_ignored(command, flags, words):
    assert words in command.refusal(shlex.join(["learn", "forest", *flags.split()]))

"""The options and their help."""

import argparse
import re
from collections.abc import Sequence
from functools import partial
from typing import Any, NoReturn

from ptql import Learner, Logistic, __version__
from ptql._model.learner import RULES
from ptql.cli import _parts

BUILT_IN = ("blackjack", "forest", "four_equilibria", "gridworld", "random", "riverswim")

_MODELS = f"""\
MODEL is one of
  a CSV file with one row for each outcome, such as
      state,action,next_state,probability,reward
      idle,wait,idle,1,0
      idle,try,busy,0.6,2
      idle,try,idle,0.4,-1
      busy,work,idle,1,3
  an .npz file: a saved MDP or run, or the arrays transitions and rewards
  a Gymnasium id, such as FrozenLake-v1, CliffWalking-v1 or Taxi-v4
  a built-in name: {", ".join(BUILT_IN)}
"""
_FAMILIES = ("pvl_delta", "dual_rate", "sarsa", "q_learning", "future", "total")
_CHOICES = """\
families
  pvl_delta          rate, shape, consistency and loss_aversion (the default)
  dual_rate          gain_rate, loss_rate and inverse_temperature
  sarsa, q_learning  step_size, inverse_temperature and stickiness
  future, total      those three, and a power curve's shape and (given losses) loss_aversion

examples
  ptql fit controls.tsv patients.tsv --subject subjID --action deck --reward gain loss
  ptql fit bandit.csv --family dual_rate sarsa --q0 0.5 --save subjects.csv
"""
_EXAMPLES = """\
examples
  ptql learn FrozenLake-v1
  ptql equilibria model.csv --discount 0.9
  ptql branches model.csv --discount 0.9 --plot diagram.png

`ptql COMMAND --help` lists a command's options. Every default in use is printed.
"""


class _Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        layout = argparse.RawDescriptionHelpFormatter
        super().__init__(formatter_class=layout, allow_abbrev=False, **settings)
        self._negative_number_matcher = re.compile(r"-\.?\d")  # argparse takes -1e3 for an option

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"ptql: error: {' '.join(message.split())} (see `{self.prog} --help`)\n")


class _Once(argparse.Action):
    """For an option whose earlier value would be dropped unseen."""

    def __call__(self, _: Any, options: Any, value: Any, __: Any = None) -> None:
        if getattr(options, self.dest) is not None:
            raise argparse.ArgumentError(self, "can be given only once")
        setattr(options, self.dest, value)


def number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected a number such as 0.5, got {text!r}") from None


def count(text: str) -> int:
    """Read a whole number, also as 1e6 or 1,000,000."""
    digits = text.replace(",", "") if re.fullmatch(r"\d{1,3}(,\d{3})+", text) else text
    if digits.isdecimal():
        return int(digits)
    if re.fullmatch(r"\d[\d_.]*([eE]\+?\d+)?", digits) and number(digits).is_integer():
        return int(number(digits))
    raise argparse.ArgumentTypeError(f"expected a whole number such as 500 or 1e6, got {text!r}")


def encoding(name: str) -> str:
    try:
        "".encode(name)
    except (LookupError, ValueError):
        raise argparse.ArgumentTypeError(f"expected a name such as cp1252, got {name!r}") from None
    return name


def parser(words: Sequence[str]) -> argparse.ArgumentParser:
    """Return a parser for these words. Declaring only their command keeps the start quick."""
    top = _Parser(
        prog="ptql",
        description="Prospect-theoretic Q-learning on finite Markov decision processes.",
        epilog=f"{_MODELS}\n{_EXAMPLES}",
    )
    top.add_argument("--version", action="version", version=f"ptql {__version__}")
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary, declare in (
        ("learn", "run the learner, and compare its policy with the optimum", _learn),
        ("equilibria", "list the tables at which the learner can come to rest", _equilibria),
        ("branches", "follow the equilibria as a parameter varies, and draw them", _branches),
        ("phases", "map the equilibria and their policies over two parameters", _phases),
        ("escape", "measure how long a learner stays at each equilibrium", _escape),
        ("solve", "find the optimal values and policy of a rational agent", _solve),
        ("risk", "measure the risk of policies, and find the one with the least", _risk),
        ("fit", "fit learners to people's choices, and compare groups", _fit),
        ("reproduce", "run the paper's experiments, and check each claim", _reproduce),
        ("info", "show the version and the CPU path in use", _output),
    ):
        description = f"{summary[0].upper()}{summary[1:]}."
        command = commands.add_parser(name, help=summary, description=description)
        if name in words:
            declare(command)
    return top


def _learn(command: argparse.ArgumentParser) -> None:
    _model(command, "ptql learn FrozenLake-v1 --save run.npz", "ptql learn run.npz --steps 1e8")
    _agent(command, rules=True)
    add = command.add_argument_group("learning (a saved run as MODEL is continued)").add_argument
    add("--steps", type=count, metavar="N", help="updates; by default, to suit the model's size")
    add("--q0", action="append", metavar="START", help="a number, low, high or random (default: "
        "nearest to 0); repeat it to compare starts")  # fmt: skip
    add("--step-size", metavar="RULE", help="polynomial (default), harmonic, or a constant")
    add("--restart", metavar="N", help="steps between exploring restarts, auto (default) or never")
    add("--seed", type=count, metavar="N", help="default 0")
    add("--runs", type=count, metavar="N", help="make N runs from each start, on all cores")
    add("--device", choices=("cpu", "cuda"), default="cpu", help="cuda puts the --runs on a GPU")
    pictures = ("errors", "runs", "grid", "valuation")
    _output(command, "the policy as .csv, everything as .json, or the run as .npz", pictures)


def _equilibria(command: argparse.ArgumentParser) -> None:
    _model(command, "ptql equilibria four_equilibria --steepness 2 --midpoint 6 --plot curve.png")
    _agent(command)
    add = _search(command, 5.0).add_argument
    add("--theory", action="store_true", help="also check the paper's hypotheses and theorems")
    _output(
        command,
        "every Q table as .csv, everything as .json, or the result as .npz",
        ("valuation", "portrait"),
    )


def _branches(command: argparse.ArgumentParser) -> None:
    _model(
        command,
        "ptql branches model.csv --plot diagram.png",
        "ptql branches four_equilibria --height 10 --steepness 2 --vary midpoint --range 2 10",
    )
    _agent(command)
    add = command.add_argument_group("the parameter").add_argument
    add("--vary", metavar="NAME", help="steepness by default; discount, noise, or any "
        "number on the Agent line")  # fmt: skip
    add("--range", type=number, nargs=2, metavar=("LOW", "HIGH"), help="default: around its value")
    add = _search(command, 10.0).add_argument
    add("--samples", type=count, default=5, metavar="N", help="values to search at (default 5)")
    _output(
        command, "every point as .csv, everything as .json, or the result as .npz", ("bifurcation",)
    )


def _phases(command: argparse.ArgumentParser) -> None:
    _model(
        command,
        "ptql phases model.csv --plot phases.png",
        "ptql phases model.csv --vary steepness subsidy --range 0.05 1 --range 0 2 --pair idle try",
    )
    _agent(command)
    add = command.add_argument_group("the parameters").add_argument
    add("--vary", nargs=2, metavar="NAME", help="steepness and midpoint by default; discount, "
        "noise, subsidy, reward, or any number on the Agent line")  # fmt: skip
    add("--range", type=number, nargs=2, action="append", metavar=("LOW", "HIGH"),
        help="of the first, and repeated of the second (default: around its value)")  # fmt: skip
    add("--pair", nargs=2, action="append", metavar=("STATE", "ACTION"),
        help="whose reward is varied, or subsidised; repeat it for a subsidy on more")  # fmt: skip
    add = _search(command, 60.0).add_argument
    add("--samples", type=count, default=7, metavar="N", help="searches along a side (default 7)")
    _output(
        command,
        "every boundary as .csv, everything as .json, or the result as .npz",
        ("phase_diagram",),
    )


def _escape(command: argparse.ArgumentParser) -> None:
    _model(
        command,
        "ptql escape model.csv --step-size 0.2 0.1 0.05 --shares --plot times.png",
        "ptql escape model.csv --q0 0 --below -5 --pair idle try --steps 1e4",
    )
    _agent(command, rules=True)
    add = command.add_argument_group("the start (default: each stable equilibrium)").add_argument
    add("--start", type=count, action="append", metavar="N",
        help="an equilibrium, by its number in `ptql equilibria`; may be repeated")  # fmt: skip
    add("--q0", action="append", metavar="START", help="a number, low or high; may be repeated")
    group = command.add_argument_group("the target (default: any other stable equilibrium)")
    add = group.add_mutually_exclusive_group().add_argument
    add("--until", type=count, metavar="N", help="an equilibrium, by its number")
    add("--above", type=number, metavar="X", help="the mean of Q is at least X")
    add("--below", type=number, metavar="X", help="the mean of Q is at most X")
    group.add_argument("--pair", nargs=2, action="append", metavar=("STATE", "ACTION"),
        help="take the mean over this entry only; may be repeated")  # fmt: skip
    add = command.add_argument_group("the estimate").add_argument
    add("--step-size", nargs="+", action="extend", metavar="X", help="constants (default 0.2 0.1 "
        "0.05); with --steps, also polynomial (its default) or harmonic")  # fmt: skip
    add("--steps", type=count, metavar="N", help="give the chance of being in the target after N "
        "steps, not the mean time")  # fmt: skip
    add("--shares", action="store_true", help="add the share of life at each equilibrium")
    add("--restart", default="never", metavar="N", help="steps between exploring restarts, auto "
        "or never (default)")  # fmt: skip
    add("--rel-error", type=number, default=0.1, metavar="X", help="standard error (default 0.1)")
    add("--seed", type=count, default=0, metavar="N", help="default 0")
    add("--time-limit", type=number, default=20.0, metavar="S", help="for each row (default 20)")
    _output(command, "the first table as .csv, or everything as .json", ("times", "survival"))


def _solve(command: argparse.ArgumentParser) -> None:
    _model(command, "ptql solve model.csv --discount 0.9 --save policy.csv")
    add = command.add_argument_group("planning").add_argument
    add("--horizon", type=count, metavar="N", help="the number of steps (default: no limit)")
    add(
        "--tol", type=number, metavar="X", help="the error allowed; by default, to suit the rewards"
    )
    add("--method", default="auto", help="auto (default), value_iteration, gauss_seidel, "
        "policy_iteration or modified_policy_iteration")  # fmt: skip
    _output(command, "the policy as .csv, everything as .json, or the result as .npz", ("grid",))


def _risk(command: argparse.ArgumentParser) -> None:
    _model(command, "ptql risk model.csv --measure cvar --tail 0.05", "ptql risk run.npz")
    add = command.add_argument_group("risk (a saved run as MODEL adds its policy)").add_argument
    add("--tail", type=number, default=0.1, metavar="P", help="0.1, the worst tenth, by default")
    add("--measure", choices=("var", "cvar", "evar", "none"), default="evar",
        help="what to optimise (default evar, the quickest)")  # fmt: skip
    add("--horizon", type=count, metavar="N", help="the number of steps (default: no limit)")
    add("--tol", type=number, metavar="X", help="the widest bracket on the optimum; by default, "
        "about 1%% of it")  # fmt: skip
    add("--error-bound", type=number, metavar="X", help="on the measures in the table; by "
        "default 0.1%% of the return's range, or up to 2%% where that is slow")  # fmt: skip
    add("--front", action="store_true", help="also list the policy for each risk aversion beta")
    _output(
        command,
        "the measures as .csv, everything as .json, or the result as .npz",
        ("returns", "front"),
    )


def _reproduce(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("folder", nargs="?", default="reproduction", help="for the figures (default: reproduction)")
    add("--quick", action="store_true", help="smaller experiments")
    _output(command)


def _fit(command: argparse.ArgumentParser) -> None:
    command.usage = "%(prog)s FILE [FILE ...] [options]"
    command.epilog = _CHOICES
    command.add_argument("files", nargs="+", metavar="FILE", help="a table; or one for each group")
    add = command.add_argument_group("columns (no other is used, whatever its name)").add_argument
    for name, meaning in (
        ("subject", "default subject; several make one id"),
        ("action", "default action; several are the steps of a trial"),
        ("reward", "default reward; several are added"),
        ("subtract", "losses that are written as positive numbers"),
        ("state", "each state has its own values; with steps, one for each, or - for none"),
        ("block", "the values start afresh wherever it changes"),
        ("available", "each holds an action on offer"),
    ):
        add(f"--{name}", action="extend", nargs="+", metavar="NAME", help=meaning)
    add("--terminated", metavar="NAME", help="false where the episode goes on in the next row")
    add("--forced", metavar="NAME", help="true where a choice teaches, but is not scored")
    add("--group", metavar="NAME", help="the subject's group")
    add = command.add_argument_group("cells").add_argument
    add(
        "--actions",
        action="extend",
        nargs="+",
        metavar="LABEL",
        help="all, if some are never taken",
    )
    add("--missed", action="extend", nargs="+", metavar="CODE", help="stands for a missed trial")
    add("--encoding", type=encoding, metavar="NAME", help="if not UTF-8")
    add("--decimal", choices=(".", ","), metavar="MARK", help=". or , if no number shows which")
    add = command.add_argument_group("fit").add_argument
    add("--family", action="extend", nargs="+", choices=_FAMILIES, metavar="NAME",
        help="see below; several are compared, and the best is reported")  # fmt: skip
    add("--unit", type=number, metavar="X",
        help="the payoff that counts as 1 (default: the power of ten nearest to most)")  # fmt: skip
    add("--q0", type=number, metavar="X", help="the values at the start (default 0)")
    add("--method", choices=("hierarchical", "ml", "map"), default="hierarchical")
    add("--seed", type=count, default=0, metavar="N", help="default 0")
    add("--by-trial", action="store_true", help="make the .csv hold each decision's regressors")
    saved = "the subjects as .csv, everything as .json, or the fit as .npz"
    _output(command, saved, ("estimates", "predictions"))


def _model(command: argparse.ArgumentParser, *examples: str) -> None:
    command.usage = "%(prog)s MODEL [options]"
    command.epilog = _MODELS + "\n  ".join(["\nexamples", *examples])
    command.add_argument("model", metavar="MODEL", help="a file or a name; see below")
    add = command.add_argument_group("model").add_argument
    add("--discount", type=number, metavar="X",
        help="default: the model's own, 0.95 for CSV, 0.99 for Gymnasium")  # fmt: skip
    add("--initial", metavar="STATE", help="the start (default: the model's own, or uniform)")
    add("--columns", action="append", metavar="OURS=YOURS", help="CSV: such as reward=payoff")
    add("--terminal", action="append", nargs="?", metavar="STATE",
        help="CSV: a state that ends the episode; alone, all that are never left")  # fmt: skip
    add("--terminal-rewards", type=str.lower, choices=("true", "false"), metavar="TRUE|FALSE",
        help="CSV: whether a terminal state's own reward is earned")  # fmt: skip
    add("--case-sensitive", action="store_true", default=None, help="CSV: Idle and idle differ")
    add("--encoding", type=encoding, metavar="NAME", help="CSV: if not UTF-8")
    add(
        "--decimal", choices=(".", ","), metavar="MARK", help="CSV: . or , if no number shows which"
    )
    add("--set", action="append", metavar="NAME=VALUE",
        help="an argument of a built-in or Gymnasium model, such as states=20")  # fmt: skip


def _agent(command: argparse.ArgumentParser, rules: bool = False) -> None:
    add = command.add_argument_group(
        "agent (a parameter selects its part; the output's Agent line can be pasted)",
        "It feels a future value x as u(x), by default the S-curve\n"
        "  floor + height / (1 + exp(-steepness (x - midpoint)))\n"
        "that passes through the origin with slope 1, and reaches as far as the model's\n"
        "optimal values on either side. A steeper curve can trap it. With --height\n"
        "the floor is 0, and the midpoint halfway up.",
    ).add_argument
    usual = Learner().parameters
    for role in _parts.ROLES:
        names = list(_parts.kinds(role))
        if role == "noise":
            add("--noise", type=partial(_name_or_number, names), metavar="LAW",
                help=f"on what it sees: {', '.join(names)}, or the half-width of cosine noise "
                "(default 0)")  # fmt: skip
        else:
            add(f"--{role}", choices=names, metavar="NAME", help=", ".join(names))
        for name, kinds in _parts.parameters(role).items():
            text = f"{', '.join(map(_parts.name_of, kinds))}: {_parts.meaning(kinds[0], name)}"
            default = (usual | _parts.defaults(kinds[0])).get(name)
            if default is not None and kinds[0] is not Logistic:
                text += f" (default {default:g})"
            add(f"--{_parts.dashed(name)}", type=number, metavar="X", help=text.replace("%", "%%"))
    add("--distort", choices=("future", "total"),
        help="apply u to the future value (default), or to it and the reward")  # fmt: skip
    if rules:
        add("--rule", type=lambda name: name.replace("-", "_"), choices=RULES, metavar="NAME",
            help=f"the update: {', '.join(RULES)} (default prospect)")  # fmt: skip
        add("--level", type=number, metavar="X", help="utility_q_learning: subtracted from u")


def _name_or_number(names: list[str], text: str) -> str | float:
    try:
        return text if text in names else float(text)
    except ValueError:
        wanted = f"expected {', '.join(names)} or a number, got {text!r}"
        raise argparse.ArgumentTypeError(wanted) from None


def _search(command: argparse.ArgumentParser, seconds: float) -> Any:
    group = command.add_argument_group("search")
    add = group.add_argument
    add("--box", type=number, nargs=2, metavar=("LOW", "HIGH"),
        help="where to look (default: wherever an equilibrium can be)")  # fmt: skip
    add("--time-limit", type=number, default=seconds, metavar="S",
        help=f"seconds to spend looking for more equilibria (default {seconds:g})")  # fmt: skip
    return group


def _output(
    command: argparse.ArgumentParser, saved: str = "", pictures: tuple[str, ...] = ()
) -> None:
    command.set_defaults(saves_result=".npz" in saved)
    command.set_defaults(model=None, rows=None, save=None, plot=None, picture=None)
    add = command.add_argument_group("output").add_argument
    add("--json", action="store_true", help="print JSON, with every row and every digit")
    if not saved:
        return
    add("--rows", type=count, metavar="N", help="of each table (default 20; 0 for all)")
    add("--save", action="append", metavar="FILE", help=f"write {saved}")
    add("--plot", action=_Once, metavar="FILE",
        help=f"draw the {pictures[0]} picture as .png, .svg or .pdf")  # fmt: skip
    command.set_defaults(usual_picture=pictures[0])
    if len(pictures) > 1:
        add("--picture", choices=pictures, help="what --plot draws")
    if "grid" in pictures:
        add("--grid", type=count, nargs=2, metavar=("ROWS", "COLUMNS"),
            help="lay the states out on a grid, row by row")  # fmt: skip

"""Bring what earlier releases stored up to date: files of format 1, and the pickles of 0.1.0.

Those pickles name private modules that have since moved, so stand-ins answer to the old names.
Everything here reaches the package by name at the time of use, which keeps it in the lowest layer.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from importlib import import_module
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np

Fields = dict[str, Any]


def upgraded(version: int, name: str, fields: Fields) -> tuple[str, Fields]:
    """Return the class and the fields that these stand for today."""
    if version > 1:
        return name, fields
    if name == "ErrorRule":
        return "dict", fields
    change = {"Job": _job, "Agent": _agents, "Population": _agents}.get(name)
    return name, change(fields) if change else fields


def completed(name: str, old: Fields) -> Fields:
    """Return the attributes of a result that 0.1.0 pickled, with those that it has gained."""
    match name:
        case "Sweep":
            return {"coordinates": {"model": range(len(old["members"]))}} | old
        case "Report":
            return {"outer_box": old["box"], "notes": ()} | old
        case "risk_planning.Optimum":
            return {"tol": old["upper"] - old["lower"]} | old
        case "meanfield.Fold":
            return {"side": "", "equilibria": ()} | old
        case "meanfield.Branch":
            marginal = np.isin(old["parameter"], [fold.parameter for fold in old["folds"]])
            return {"marginal": marginal, "branch_points": ()} | old
    return old


def _current(module: str, name: str) -> Any:
    return getattr(import_module(module), name)


def _on_the_td_error(curves: list[Any], level: float) -> Fields:
    plain = level == 0 and all(curve == _current("ptql", "Identity")() for curve in curves)
    return {"rule": "q_learning" if plain else "utility_q_learning", "level": level}


def _job(old: Fields) -> Fields:
    """An update by the TD error was kept beside the model."""
    fields = dict(old)
    if (rule := fields.pop("rule")) is not None:
        changes = _on_the_td_error([rule["utility"]], rule["level"])
        fields["model"] = old["model"].replace(valuation=rule["utility"], **changes)
    return fields


def _agents(old: Fields) -> Fields:
    """The learner was a list of valuations, and loose numbers for each agent."""
    settings, q = old["settings"], old["q"]
    curves, form = settings["valuations"], settings["form"]

    def shared(name: str) -> Any:
        values = settings[name]
        return values[0] if values.shape == (len(q),) and (values == values[0]).all() else values

    combine = _current("ptql._learning.agents.per_agent", "learner_or_valuation")
    learner = _current("ptql", "Learner")(
        curves[0] if len(curves) == 1 else combine(curves, len(q)),
        choice=_current("ptql", "EpsilonGreedy")(shared("epsilon")),
        noise=shared("half_width") if settings["half_width"].any() else None,
        **(_on_the_td_error(curves, settings["level"]) if form == "utility" else {"distort": form}),
    )
    return {
        "learner": learner,
        "discount": shared("discount"),
        "step_size": settings["schedule"],
        "seed": settings["seed"],
        "last": np.full(q.shape[:2], -1),
        "counters": np.array(old["marks"]),
        **{name: old[name] for name in ("q", "visits", "masks")},
    }


def _build(name: str, fields: Fields) -> Any:
    return _current("ptql", "_unpickle")(1, name, fields)


def _mdp(table: tuple[Any, ...], discount: float, initial: Any) -> Any:
    states, actions = (len(each) if isinstance(each, range) else list(each) for each in table[:2])
    arrays = zip(
        ("offsets", "next_state", "probability", "reward", "terminated"), table[2:], strict=True
    )
    labels = {"state_labels": states, "action_labels": actions}
    return _build("MDP", {**labels, **dict(arrays), "discount": discount, "initial": initial})


class _Tuple(tuple[Any, ...]):
    """Stands in for a named tuple."""

    def __new__(cls, *items: Any) -> _Tuple:
        return super().__new__(cls, items)


def _instance(make: Callable[[Fields], Any]) -> type:
    """Stand in for a dataclass. Pickle makes an empty one, which its state turns into today's."""

    def become(self: Any, state: Fields) -> None:
        made = make(state)
        self.__class__ = type(made)
        vars(self).update(vars(made))

    return type("Old", (), {"__setstate__": become})


def _dataclass(name: str) -> type:
    cached = ("box",)
    return _instance(lambda state: _build(name, {k: state[k] for k in state if k not in cached}))


class _ErrorRule(Fields):
    def __setstate__(self, state: Fields) -> None:
        self.update(state)


def _unbuilt(kind: Any) -> Any:
    agents = kind.__new__(kind)

    def set_state(state: Fields) -> None:
        del vars(agents)["__setstate__"]
        agents._adopt(_agents(state))

    vars(agents)["__setstate__"] = set_state
    return agents


def _old_module(name: str, today: str = "ptql", /, **stand_ins: Any) -> None:
    """Any other name in it is that of the module `today`."""

    def public(attribute: str) -> Any:
        if attribute.startswith("_"):
            raise AttributeError(attribute)
        return _current(today, attribute)

    module = sys.modules.setdefault(f"ptql.{name}", ModuleType(f"ptql.{name}"))
    vars(module).update(
        stand_ins, **({} if hasattr(module, "__path__") else {"__getattr__": public})
    )


def moved(module: str, **classes: type) -> None:
    """Let a module that still exists answer for the classes that have left it."""
    vars(sys.modules[module]).update(classes)


def answer_to_old_names() -> None:
    """Call this once the package's own modules are imported."""
    run_state = _instance(lambda state: _current("ptql._learning.runs.state", "RunState")(**state))
    _old_module("_mdp", MDP=SimpleNamespace(_unpickle=_mdp))
    _old_module("_outcomes", OutcomeTable=_Tuple)
    _old_module("_model", Model=_dataclass("Model"))
    _old_module("_invariance", "ptql._model.hypotheses")
    _old_module("risk_planning._search", "ptql.risk_planning")
    _old_module("reproduce._report", "ptql.reproduce")
    _old_module("_noise")
    _old_module("_learning.job", Job=_dataclass("Job"), ErrorRule=_ErrorRule)
    _old_module("_learning.state", RunState=run_state)
    _old_module("_learning.embedded", _unbuilt=_unbuilt)
    for name in ("agent", "population", "recording", "summary", "errors"):
        _old_module(f"_learning.{name}")

"""The agent that the options describe, with defaults on the scale of the model."""

from __future__ import annotations

from argparse import Namespace
from dataclasses import asdict, dataclass, replace
from decimal import ROUND_DOWN, Context, Decimal
from typing import Any

import numpy as np

from ptql import MDP, CosineNoise, Ensemble, Model, Run, valuations
from ptql._learning.results import check_mean_field
from ptql._util import checks
from ptql.cli._parser import VALUATIONS
from ptql.cli._report import Report
from ptql.cli._source import Source, refuse, rounded

_PARAMETERS = [name for names in VALUATIONS.values() for name in names]
_HABITS: dict[str, Any] = {"noise": 0.0, "epsilon": 0.05, "distort": "future"}
OPTIONS = ("valuation", *_PARAMETERS, *_HABITS)
_CLASSES: dict[str, Any] = {
    "logistic": valuations.Logistic,
    "tversky-kahneman": valuations.TverskyKahneman,
    "exponential": valuations.Exponential,
    "identity": valuations.Identity,
}
_KNOTS = np.linspace(-24, 24, 385)  # in units of 1 / steepness; the error is 1e-7 of the height


@dataclass(frozen=True)
class Agent:
    """Settings by the names of their options. `table` is a saved run's curve, which has none."""

    mdp: MDP
    settings: dict[str, Any]
    table: valuations.Valuation | None = None

    def having(self, name: str, value: float) -> Agent:
        if name == "discount":
            return replace(self, mdp=self.mdp.replace(discount=value))
        return replace(self, settings=self.settings | {name: value})

    def model(self, reach: float = 0) -> Model:
        """Build the model, for tables that start within `reach` of 0."""
        parameters = dict(self.settings)
        kind, width, epsilon, distort = map(parameters.pop, ("valuation", *_HABITS))
        noise, floor = CosineNoise(width), checks.real("floor", parameters.pop("floor", 0))
        curve = self.table or _CLASSES[kind](**parameters)
        if floor:
            curve = _raised(curve, floor, self.mdp, reach + width)
        return Model(self.mdp, curve, noise=noise, epsilon=epsilon, distort=distort)

    def equivalent(self) -> Model:
        """Build a model with the same mean field, and no table where that can be avoided.

        A table takes milliseconds to build, and following a branch takes thousands of models.
        """
        if self.settings["distort"] != "future" or not (floor := self.settings.get("floor")):
            return self.model()
        mdp, table = self.mdp, self.mdp._table  # k + α (floor + u) is (k + α floor) + α u
        table = table._replace(reward=table.reward + mdp.discount * floor)
        shifted = MDP._from_table(table, mdp.discount, mdp.initial)
        return Agent(shifted, self.settings | {"floor": 0}).model()


def _raised(curve: Any, floor: float, mdp: MDP, reach: float) -> valuations.Table:
    """Tabulate ``floor + curve``: a logistic alone is positive, and cannot value a cost."""
    x = curve.midpoint + _KNOTS / curve.steepness
    rewards = max(map(abs, mdp.reward_range)) * (1 + 1 / (1 - mdp.discount or 1))
    edge = 2 * (np.abs(x).max() + abs(floor) + curve.height + rewards + reach)
    x = np.concatenate([[-edge], x, [edge]])
    return valuations.Table(x, floor + curve(x))


def choose(options: Namespace, source: Source, report: Report) -> Agent:
    """Fill in what the options leave open: from a saved run, or else from the model's values."""
    given = {name: value for name in OPTIONS if (value := getattr(options, name)) is not None}
    if "valuation" not in given:
        advice = "; to study such a learner on the same MDP, give --valuation"
        check_mean_field(options.model, source.saved, advice)
    saved = source.saved and source.saved.model
    before = _settings_of(saved) if saved else {"valuation": "logistic", **_HABITS}
    implied = [kind for kind, names in VALUATIONS.items() if given.keys() & names]
    kind = given.get("valuation") or next(iter(implied), before["valuation"])
    own = VALUATIONS.get(kind, ())
    others = [name for name in _PARAMETERS if name not in own]
    refuse(options, others, f"is no parameter of the {kind} valuation")
    known = before | given
    curve = _curve(kind, {name: known[name] for name in own if name in known}, source)
    settings = {"valuation": kind, **curve, **{name: known[name] for name in _HABITS}}
    report.settings("agent", **settings)
    return Agent(source.mdp, settings, saved.valuation if saved and kind == "table" else None)


def describe(saved: Run | Ensemble, report: Report) -> None:
    """Report the agent that made a saved run, whatever its rule."""
    settings = _settings_of(saved.model)
    if saved.utility is not None:
        shaped = _curve_of(saved.utility, "utility") | {"level": saved.level}
        own = {} if saved.rule == "q_learning" else shaped
        settings = {"rule": saved.rule, **own, "epsilon": saved.model.epsilon}
    report.settings("agent", **settings)


def _settings_of(model: Model) -> dict[str, Any]:
    habits = {"noise": model.half_width, "epsilon": model.epsilon, "distort": model.distort}
    return _curve_of(model.valuation, "valuation") | habits


def _curve_of(curve: Any, role: str) -> dict[str, Any]:
    kind = {kind: name for name, kind in _CLASSES.items()}.get(type(curve), "table")
    return {role: kind, **({} if kind == "table" else asdict(curve))}


def _curve(kind: str, given: dict[str, float], source: Source) -> dict[str, float]:
    if kind == "logistic":
        low, height = (0.0, given["height"]) if "height" in given else span(source, "height")
        floor, height = given.get("floor", low), checks.positive("height", height)
        # With a slope of at most 1 there is one equilibrium, whatever the start.
        steepness = float(Context(3, ROUND_DOWN).divide(4, Decimal(str(height))))
        midpoint = rounded(floor + height / 2, 12)
        fitted = {"height": height, "steepness": steepness, "midpoint": midpoint, "floor": floor}
        return fitted | given
    if kind == "exponential":
        return given or {"aversion": rounded(1 / span(source, "aversion")[1], 2)}
    return asdict(valuations.TverskyKahneman(**given)) if kind == "tversky-kahneman" else {}


def span(source: Source, parameter: str) -> tuple[float, float]:
    """Return the bottom and the length of the interval that holds 0 and every optimal Q."""
    try:
        q = source.optimum.q[source.mdp.available]
    except ValueError as error:
        raise ValueError(f"give --{parameter}, or a discount below 1: {error}") from None
    q = np.where(np.abs(q) <= 2 * source.tol, 0, q)
    low, high = q.min(initial=0), q.max(initial=0)
    return rounded(low, 2), rounded(high - low, 2) or 1.0

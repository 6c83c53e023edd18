"""Learners with free parameters, and the two standard families."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ptql._kernels.fitting import likelihood
from ptql._mdp import labels
from ptql._model.choice import Softmax
from ptql._model.learner import Learner
from ptql._model.parts import AMOUNT, CHANCE, Range
from ptql._util import checks
from ptql._util.storage import Stored
from ptql._util.types import Floats, Integers
from ptql.fitting import _free
from ptql.fitting._choices import Choices
from ptql.fitting._free import Expression, Free
from ptql.fitting._models import ChoiceModel
from ptql.schedules import Constant, Schedule
from ptql.valuations import Exponential, TverskyKahneman

_TINY = 1e-100  # stands for 0 where a part needs a number above it
_POSITIVE_CHANCE = Range(0, 1, open_low=True)


class Family(ChoiceModel, Stored):
    """The learners that differ only in some numbers, each of which is a `Free`.

    Parameters
    ----------
    learner : Learner
        Without noise, which would enter Q unobserved.
    step_size : float, Free or Schedule
        A schedule's own numbers are fixed.
    discount : float or Free
    q0 : float, Free or array_like of shape (states, actions)
        The values at the start of each block.
    name : str, optional
        For summaries and comparisons.

    Examples
    --------
    >>> import ptql
    >>> choice = ptql.Softmax(Free(0, 20), stickiness=Free(-5, 5))
    >>> list(Family(ptql.Learner(choice=choice), step_size=Free(0, 1)).ranges)
    ['step_size', 'inverse_temperature', 'stickiness']
    """

    def __init__(
        self,
        learner: Learner,
        *,
        step_size: float | Expression | Schedule,
        discount: float | Expression = 1.0,
        q0: ArrayLike | Expression = 0.0,
        name: str | None = None,
    ) -> None:
        checks.instance("learner", learner, Learner)
        if learner.noise is not None:
            raise ValueError(
                "a learner with noise has no exact likelihood, as the noise enters Q unobserved; "
                "use noise=None, with Softmax for the randomness of choice"
            )
        step_size = step_size.rate if isinstance(step_size, Constant) else step_size
        self._schedule = step_size if isinstance(step_size, Schedule) else None
        self._start = None if isinstance(q0, Expression) or np.isscalar(q0) else q0
        if self._schedule is not None:
            self._schedule._numbers("the schedule of a Family")
        given = {"step_size": 1.0 if self._schedule else step_size} | learner.parameters
        given |= {"discount": discount, "q0": q0 if self._start is None else 0.0}
        self._allowed = {"step_size": _POSITIVE_CHANCE, "discount": CHANCE, "q0": AMOUNT}
        self._allowed |= learner._ranges | learner.valuation._ranges | learner.choice._ranges
        self._numbers = _free.named(given)
        self.ranges = _free.ranges(self._numbers.values())
        self._check_ranges()
        self.learner = learner.replace(**{name: self._numbers[name] for name in learner.parameters})
        self.step_size = self._schedule or self._numbers["step_size"]
        self.discount = self._numbers["discount"]
        self.q0 = self._numbers["q0"] if self._start is None else self._start
        form = f" ({learner.distort})" * (learner.rule == "prospect")
        self.name = learner.rule + form if name is None else checks.instance("name", name, str)
        self._smooth = isinstance(learner.choice, Softmax)

    def _check_ranges(self) -> None:
        """Refuse numbers that leave their part's range at a corner of the box, or inside it."""
        shares = np.random.default_rng(0).choice([0, 0, 0.25, 0.5, 1, 1], (len(self.ranges), 2000))
        probes = {
            name: np.minimum(low + (high - low) * share, high)
            for (name, (low, high)), share in zip(self.ranges.items(), shares, strict=True)
        }
        for field, number in self._numbers.items():
            low, high = self._allowed[field][:2]
            if not isinstance(number, Expression):
                self._numbers[field] = checks.real(field, number, low, high)
                continue
            values = _free.value(number, probes)
            if not (inside := (values >= low) & (values <= high)).all():
                raise ValueError(
                    f"{field} must stay in [{low:g}, {high:g}], but {number!r} can be "
                    f"{values[inside.argmin()]:g}"
                )

    def _known(self, parameters: Mapping[str, Any]) -> dict[str, Any]:
        """Return the learner, step size, discount and q0 at these parameters, or arrays of them."""
        numbers = {field: _free.value(x, parameters) for field, x in self._numbers.items()}
        for field, number in numbers.items():
            low, high, open_low = self._allowed[field][:3]
            numbers[field] = np.clip(number, max(low, _TINY) if open_low else low, high)
        return {
            "learner": self.learner.replace(**{k: numbers[k] for k in self.learner.parameters}),
            "step_size": self._schedule or numbers["step_size"],
            "discount": numbers["discount"],
            "q0": numbers["q0"] if self._start is None else self._start,
        }

    def at(self, **parameters: float) -> dict[str, Any]:
        """Return one member, as the `learner`, `step_size`, `discount` and `q0` of an `Agent`."""
        values = self._table(parameters, [0])[0]
        return self._known(dict(zip(self.ranges, values, strict=True)))

    def _slots(self) -> list[Any]:
        """Return the numbers in the order of csrc/fitting/replay.h."""
        slots: list[Any] = []
        for part, room in (
            (self.learner.valuation, likelihood.CURVE_SLOTS),
            (self.learner.choice, likelihood.CHOICE_SLOTS),
        ):
            for field, allowed in part._ranges.items():
                divides = allowed.open_low or isinstance(part, Exponential)
                slots.append(self._numbers[field] + _TINY if divides else self._numbers[field])
            slots += [0.0] * (room - len(part._ranges))
        return slots + [self._numbers.get(f, 0.0) for f in ("level", "step_size", "discount", "q0")]

    def _start_table(self, states: Any, actions: Any) -> Floats:
        shape = len(states), len(actions)
        if self._start is None:
            return np.zeros(shape)
        table = checks.finite("q0", labels.align("q0", self._start, states, actions))
        return checks.shaped("q0", np.atleast_2d(table), shape, "(states, actions)")

    def _bind(self, choices: Choices) -> _Replay:
        return _Replay(self, choices)

    def _fields(self) -> dict[str, Any]:
        names = ("learner", "step_size", "discount", "q0", "name")
        return {name: getattr(self, name) for name in names} | {"order": list(self.ranges)}

    @classmethod
    def _from_fields(cls, fields: dict[str, Any]) -> Self:
        order = fields.pop("order")
        return cls(**fields)._ordered(order)

    def _ordered(self, names: Sequence[str]) -> Self:
        """Put the parameters in this order."""
        self.ranges = dict(sorted(self.ranges.items(), key=lambda item: names.index(item[0])))
        return self


class _Replay:
    def __init__(self, family: Family, choices: Choices) -> None:
        learner, self._choices = family.learner, choices
        curve, schedule = learner.valuation, family._schedule
        if curve._ranges:  # only its kind is read
            curve = type(curve)(**dict.fromkeys(curve._ranges, 1.0))
        self._of_error = not learner.on_policy
        self._native = likelihood.Replay(
            choices._records,
            *_free.compiled(family._slots(), list(family.ranges)),
            curve._native,
            bool(curve._ranges),
            [family._numbers.get(f"{side}_exponent") for side in ("gain", "loss")] == [1, 1],
            learner.distort if learner.on_policy else "utility",
            learner.choice._kind,
            family._start_table(choices.states, choices.actions),
            schedule(_clock(choices, schedule.clock)) if schedule else None,
        )

    def values(self, subjects: Integers, points: Floats) -> Floats:
        out = np.empty((len(subjects), likelihood.LANES))
        self._native.evaluate(subjects, points, out, None)
        return out

    def gradients(self, subjects: Integers, points: Floats) -> tuple[Floats, Floats]:
        out, gradient = np.empty((len(subjects), likelihood.LANES)), np.empty(points.shape)
        self._native.evaluate(subjects, points, out, gradient)
        return out, gradient

    def trace(self, subjects: Integers, points: Floats) -> dict[str, Floats]:
        choices = self._choices
        size = 16 * (2 * len(choices.actions) + 6) * len(choices)  # with a sum over draws
        checks.fits(size, f"the values at {len(choices):,} decisions", "select fewer subjects")
        values, chances = by_action = np.zeros((2, len(choices), len(choices.actions)))
        argument, felt, error, change = by_decision = np.zeros((4, len(choices)))
        self._native.trace(subjects, points, by_action, by_decision)
        by_decision[:3, choices._decisions["flags"] & likelihood.TEACHES == 0] = math.nan
        return {
            "values": values,
            "chances": chances,
            "utility": felt,
            "prediction_error": argument if self._of_error else error,
            "change": change,
        }


def _clock(choices: Choices, clock: str) -> Integers:
    """Return the number of each decision's update in its block: among all, or among its pair's."""
    keys = [choices._block] + [choices.state, choices.action] * (clock == "pair")
    order = np.lexsort(keys)
    teaches = choices._decisions["flags"][order] & likelihood.TEACHES != 0
    before = np.cumsum(teaches) - teaches
    fresh = np.any([np.diff(key[order], prepend=-1) != 0 for key in keys], axis=0)
    counts = np.empty(len(order), np.int64)
    counts[order] = before - np.maximum.accumulate(before * fresh) + 1
    return counts


def pvl_delta(unit: float = 1.0) -> Family:
    """Return PVL-Delta: the "total" learner with a power curve, on payoffs divided by `unit`.

    Its parameters are `rate` in [0, 1], `shape` in [0, 2], `loss_aversion` in [0, 10] and
    `consistency` in [0, 5]. The inverse temperature is (3 ** consistency - 1) / unit.
    """
    shape, unit = Free(0, 2, "shape"), checks.positive("unit", unit)
    curve = TverskyKahneman(0, Free(0, 10), shape, shape, unit)
    choice = Softmax((3 ** Free(0, 5, "consistency") - 1) / unit)
    learner = Learner(curve, distort="total", choice=choice)
    family = Family(learner, step_size=Free(0, 1, "rate"), name="PVL-Delta")
    return family._ordered(["rate", "shape", "consistency", "loss_aversion"])


def dual_rate(q0: ArrayLike | Expression = 0.0, *, unit: float = 1.0) -> Family:
    """Return dual-rate Q-learning: utility Q-learning with a piecewise linear utility.

    Q moves by `gain_rate` times a positive error and by `loss_rate` times a negative one, both in
    [0, 1]. `inverse_temperature` is in [0, 30], and applies to values divided by `unit`.
    """
    gain_rate = Free(0, 1, "gain_rate") + _TINY
    curve = TverskyKahneman(0, Free(0, 1, "loss_rate") / gain_rate, 1, 1)
    choice = Softmax(Free(0, 30) / checks.positive("unit", unit))
    learner = Learner(curve, rule="utility_q_learning", choice=choice)
    return Family(learner, step_size=gain_rate, q0=q0, name="dual-rate")

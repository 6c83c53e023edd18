"""Lemma 2.1, and the box that Q never leaves."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ptql._util import checks
from ptql._util.storage import Stored, record
from ptql._util.types import Floats
from ptql.valuations import Valuation

if TYPE_CHECKING:
    from ptql._model.model import Model

_FRACTIONS = np.linspace(1, 0, 1025)
LARGEST = 1e150  # a value of Q beyond this has diverged


@record
class Box(NamedTuple):
    """The interval [low, high], for every entry of Q."""

    low: float
    high: float


@dataclass(frozen=True)
class Hypothesis(Stored):
    """One hypothesis of the theory: its `name`, `statement`, truth and deciding `numbers`."""

    name: str
    statement: str
    holds: bool
    numbers: dict[str, float]

    def __str__(self) -> str:
        numbers = ", ".join(f"{name} = {value:.6g}" for name, value in self.numbers.items())
        return f"{'holds' if self.holds else 'FAILS'}  {self.statement}" + (
            f"  [{numbers}]" if numbers else ""
        )


def rounding(model: Model, size: float) -> float:
    """Return how far rounding can move a bound of this size, such as k / (1 - discount)."""
    return 16 * sys.float_info.epsilon * abs(size) / max(1 - model.mdp.discount, 1e-6)


def arguments(model: Model, low: float, high: float) -> tuple[float, float]:
    """Return the interval on which u is evaluated while Q stays in [low, high]."""
    low, high = low - model.half_width, high + model.half_width
    if model.mdp.episodic:
        low, high = min(low, 0), max(high, 0)
    if model.distort == "future":
        return low, high
    (least, most), discount = model.mdp.reward_range, model.mdp.discount
    return (least + discount * low, most + discount * high) if discount else (least, most)


def _target(model: Model, reward: float | Floats, seen: Floats) -> Floats:
    if model.mdp.discount == 0:  # 0 * inf must not become NaN
        seen = np.zeros_like(seen)
    with np.errstate(over="ignore"):
        if model.distort == "future":
            return np.asarray(reward + model.mdp.discount * model.valuation(seen))
        return model.valuation(reward + model.mdp.discount * seen)


def _terminal_targets(model: Model) -> Floats:
    """Return the least and the greatest target of a terminated outcome, or nothing."""
    if not model.mdp.episodic:
        return np.empty(0)
    rewards = model.mdp.reward[model.mdp.terminated]
    return _target(model, np.array([rewards.min(), rewards.max()]), np.zeros(2))


def extreme_target(model: Model, x: ArrayLike, side: int) -> Floats:
    """Return the least (side -1) or the greatest (1) target of a table that is x everywhere."""
    seen = checks.floats("x", x) + side * model.half_width
    going_on = side * _target(model, model.mdp.reward_range[side > 0], seen)
    ending = (side * _terminal_targets(model)).max(initial=-math.inf)
    return np.asarray(side * np.maximum(going_on, ending), float)[()]


def lemma(model: Model) -> tuple[Box, list[Hypothesis]]:
    """Return the box of Lemma 2.1, and its hypotheses."""
    (least, most), discount = model.mdp.reward_range, model.mdp.discount
    top = most / (1 - discount) if discount < 1 else math.inf
    future = model.distort == "future"
    reach, c = (model.half_width, "c") if future else (discount * model.half_width, "αc")
    bottom = least if future else 0.0
    at_floor, at_ceiling = model.valuation(least - reach), model.valuation(top + reach)
    slack = rounding(model, top) if discount < 1 else 0
    hypotheses = [
        Hypothesis("discount", "the discount α is below 1", discount < 1, {"α": discount}),
        Hypothesis("rewards", "no reward is negative", least >= 0, {"k_min": least, "k_max": most}),
        Hypothesis("floor", f"u(k_min − {c}) ≥ 0", at_floor >= 0, {f"u(k_min − {c})": at_floor}),
        Hypothesis(
            "ceiling",
            f"u(K + {c}) ≤ K, where K = k_max / (1 − α)",
            at_ceiling <= top + slack,
            {f"u(K + {c})": at_ceiling, "K": top},
        ),
    ]
    if len(ends := _terminal_targets(model)):
        hypotheses.append(
            Hypothesis(
                "terminated",
                "the targets of terminated outcomes lie in the lemma's box",
                bool(bottom <= ends[0] and ends[1] <= top + slack),
                {"least": float(ends[0]), "greatest": float(ends[1])},
            )
        )
    return Box(bottom, top), hypotheses


def box(model: Model) -> Box:
    """Return the lemma's box where it applies, and else the general one."""
    lemma_box, hypotheses = lemma(model)
    if all(hypothesis.holds for hypothesis in hypotheses):
        return lemma_box
    low, high = -_outer_bound(model, -1) + 0.0, _outer_bound(model, 1)
    return Box(low, max(low, high))


def _outer_bound(model: Model, side: int) -> float:
    """Return the outermost x that no target passes; for `side` -1, on the mirrored line."""
    reward = model.mdp.reward_range[side > 0]

    def furthest_target(x: Floats) -> Floats:
        return side * extreme_target(model, side * x, side)

    # Going outward, find the last point where targets stop passing x, and narrow it down.
    grid, bound, near = ladder(), math.inf, _trusted_ties(model)
    if model.mdp.discount and len(peaks := model.valuation._landmarks(1 / model.mdp.discount)):
        seen = peaks if model.distort == "future" else (peaks - reward) / model.mdp.discount
        grid = np.union1d(grid, np.clip(side * seen - model.half_width, grid[0], grid[-1]))
    for _ in range(6):
        targets = furthest_target(grid)
        # Far out, x + reward rounds to x: a tie there is no proof of invariance.
        far = np.abs(grid) >= near
        targets = np.where(far & (np.abs(targets - grid) <= 1e-13 * np.abs(grid)), grid, targets)
        held = (targets < grid) | ((targets == grid) & ~far)
        held[-1] |= bound < math.inf
        crossings = (held[1:] & (targets > grid)[:-1]).nonzero()[0]
        if not len(crossings):
            break
        below, bound = grid[crossings[-1] : crossings[-1] + 2].tolist()
        grid = bound - (bound - below) * _FRACTIONS
    if math.isfinite(model.valuation.limits[side > 0]) and bound < math.inf:
        bound = _descend(model, bound, furthest_target)
    return bound


@cache
def ladder() -> Floats:
    """Return points all along the line, 4% apart up to 2**64."""
    rungs = np.exp2(np.append(np.arange(-40, 64, 1 / 16), np.arange(64, 500)))
    return np.concatenate([-rungs[::-1], [0], rungs])


def _trusted_ties(model: Model) -> float:
    """Return the size of x below which a target equal to x is no accident of rounding."""
    sizes = [abs(x) for x in (*model.mdp.reward_range, model.half_width) if x]
    return 2.0**45 * min(sizes, default=1.0)


def _descend(model: Model, found: float, furthest_target: Callable[[Floats], Floats]) -> float:
    """Guard against a crossing too narrow for the grid, by iterating down from u's limit.

    Every iterate is invariant and bounds every equilibrium.
    """
    bound = furthest_target(np.array([math.inf]))
    for _ in range(200):
        if bound[0] <= found + rounding(model, found):
            return found
        bound = furthest_target(bound)
    return max(found, float(bound[0]))


def check_valuation(model: Model) -> None:
    """Refuse a table that is too short for the model, or a callback that misbehaves."""
    if math.isfinite(model.valuation.domain[0]):
        check_domain(model, *model.box)
    elif not model.valuation._slopes_known:
        probe(model.valuation, *arguments(model, *model.box))


def check_domain(model: Model, low: float, high: float) -> None:
    """Refuse values of Q in [low, high] that would send the learner beyond its table."""
    if math.isfinite(model.valuation.domain[0]):
        check_covers(model.valuation, *arguments(model, low, high))


def check_covers(valuation: Valuation, low: float, high: float) -> None:
    """Refuse a valuation that is not defined on all of [low, high], up to rounding."""
    first, last = valuation.domain
    slack = 1e-12 * (last - first)
    if low < first - slack or high > last + slack:
        raise ValueError(
            f"the valuation's table covers [{first:g}, {last:g}], but the learner can reach "
            f"[{low:g}, {high:g}]; tabulate a wider interval"
        )


def probe(valuation: Valuation, low: float, high: float) -> None:
    """Try a callback on [low, high]: compiled code cannot raise, it returns garbage."""
    x = np.linspace(max(low, min(high, 0) - 100), min(high, max(low, 0) + 100), 257)
    y = valuation(x)
    checks.every("the valuation", y, np.isfinite(y), "finite", lambda i: f"x = {x[i]:g}")
    rising = np.diff(y) >= -1e-12 * np.abs(y).max()
    checks.every("the valuation", y[1:], rising, "non-decreasing", lambda i: f"x = {x[i + 1]:g}")

"""Stop runs that can only go on growing, long before their numbers overflow."""

from __future__ import annotations

import math

import numpy as np

from ptql._learning.starts import LARGEST
from ptql._model.model import Model
from ptql._util.errors import DivergenceError
from ptql._util.types import Booleans, Floats

_FAR = 1e7  # times the size of a reward
_MOST_ITERATIONS, _MOST_WORK = 256, 3e7  # the work is in outcomes visited


def far(model: Model) -> float:
    """Return the size of Q up to which no run is examined."""
    return min(_FAR * (max(*map(abs, model.mdp.reward_range), model.half_width) or 1.0), LARGEST)


def alarms(model: Model) -> tuple[float, float]:
    """Return the values of Q beyond which a run is worth examining. This needs the box."""
    low, high = (side if math.isfinite(side) else 0.0 for side in model.box)
    return max(min(2 * low, -far(model)), -LARGEST), min(max(2 * high, far(model)), LARGEST)


def examine(model: Model, q: Floats, run: int, step: int) -> None:
    """Raise if the mean field shows that this table can only move further out."""
    values = q[model.mdp.available]
    for value, alarm in zip((values.min(), values.max()), alarms(model), strict=True):
        if value / alarm > 1 and _grows_for_ever(model, q, alarm):
            raise error(model, run, step, float(value))


def error(model: Model, run: int, step: int, value: float) -> DivergenceError:
    """Return the error for a run whose Q has come to `value`."""
    cause, advice = "its new value was not a number", "check the valuation there"
    if not math.isnan(value):
        amounts = "losses" if value < 0 else "gains"
        cause = (
            f"Q reached {value:.3g} and can only go on, because {amounts} feed themselves: "
            "each is felt, even after discounting, as a larger one"
        )
        advice = "use a bounded or flatter valuation, or a lower discount"
        if math.isfinite(model.box[value > 0]):
            advice += f"; or start inside {model.box}, which Q never leaves"
    return DivergenceError(f"run {run} diverged by step {step:,}: {cause}; {advice}")


def _grows_for_ever(model: Model, q: Floats, alarm: float) -> bool:
    """Follow the mean field from q, and look for entries that it pushes out at every larger scale.

    A table on its way to a far equilibrium has no such entries, and nor has one that comes back.
    """
    if not model.learner.on_policy:
        return False
    from ptql import meanfield

    learner = model.learner.replace(noise=None)  # this far out it decides nothing; nor does habit
    if "stickiness" in learner.parameters:
        learner = learner.replace(stickiness=0)
    plain = Model(model.mdp, learner)
    available = model.mdp.available

    def image(values: Floats) -> Floats:
        table = np.zeros(available.shape)
        table[available] = values
        return np.clip(meanfield.operator(plain, table)[available], -1e200, 1e200)

    def grow(values: Floats, which: Booleans) -> Booleans:
        return image(values)[which] / values[which] > 1 + 1e-6

    def pushed_out(values: Floats) -> bool:
        growing = values / alarm > 1
        for _ in range(8):  # give up those that do not grow, and see whether the rest still do
            if not growing.any():
                break
            start = np.where(growing | (values / alarm < 0), values, 0)
            if (still := grow(start, growing)).all():
                scales = np.geomspace(1, LARGEST / np.abs(start).max(), 24)
                return all(grow(scale * start, growing).all() for scale in scales[1:])
            growing[growing] = still
        return False

    values = q[available]
    for count in range(max(2, min(_MOST_ITERATIONS, int(_MOST_WORK / len(model.mdp.probability))))):
        if count & (count + 1) == 0 and pushed_out(values):
            return True
        values = (values + image(values)) / 2
        if not (furthest := (values / alarm).max()) > 1 or np.abs(values).max() > LARGEST:
            return bool(furthest > LARGEST / abs(alarm))
    return False

"""The risk measures."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ptql import _checks
from ptql._types import Floats
from ptql.risk._distributions import Distribution


def _measure(
    kernel: Callable[[Floats, Floats], float], losses: Any, rewards: Any, weights: Any, axis: int
) -> Any:
    if (losses is None) == (rewards is None):
        raise TypeError("give exactly one of losses= and rewards=")
    name, sign, data = ("losses", 1, losses) if rewards is None else ("rewards", -1, rewards)
    if isinstance(data, Distribution):
        data, weights = data.values, data.probabilities
    data = _checks.finite(name, data)
    masses = np.ones(data.shape[axis]) if weights is None else _checks.finite("weights", weights)

    def one(row: Floats) -> float:
        atoms = Distribution(sign * row, masses / masses.sum())
        return sign * kernel(atoms.values[::-1], atoms.probabilities[::-1])

    result = np.apply_along_axis(one, axis, data)
    return result if result.ndim else float(result)


def _var(x: Floats, p: Floats, tail: float) -> float:
    return float(x[min(np.searchsorted(np.cumsum(p), tail * (1 + 1e-12), "right"), len(x) - 1)])


def _entropic(x: Floats, p: Floats, beta: float) -> float:
    if beta == 0:
        return float(x @ p)
    top = x[0] if beta > 0 else x[-1]
    less = p @ np.expm1(beta * (x - top))
    log = math.log1p(less) if less > -0.5 else math.log(p @ np.exp(beta * (x - top)))
    return float(top + log / beta)


def var(
    *, losses: Any = None, rewards: Any = None, tail: float, weights: Any = None, axis: int = 0
) -> Any:
    """Return the value at risk."""
    tail = _checks.real("tail", tail, 0, 1)
    return _measure(lambda x, p: _var(x, p, tail), losses, rewards, weights, axis)


def cvar(
    *, losses: Any = None, rewards: Any = None, tail: float, weights: Any = None, axis: int = 0
) -> Any:
    """Return the conditional value at risk."""
    tail = _checks.real("tail", tail, 0, 1, open_low=True)

    def kernel(x: Floats, p: Floats) -> float:
        level = _var(x, p, tail)
        return float(level + np.maximum(x - level, 0) @ p / tail)

    return _measure(kernel, losses, rewards, weights, axis)


def evar(
    *, losses: Any = None, rewards: Any = None, tail: float, weights: Any = None, axis: int = 0
) -> Any:
    """Return the entropic value at risk."""
    from scipy.optimize import minimize_scalar

    tail = _checks.real("tail", tail, 0, 1, open_low=True)

    def kernel(x: Floats, p: Floats) -> float:
        if p[0] >= tail or tail == 1:
            return float(x @ p if tail == 1 else x[0])

        def bound(log_beta: float) -> float:
            beta = math.exp(log_beta) / (x[0] - x[-1])
            return _entropic(x, p, beta) - math.log(tail) / beta

        best = minimize_scalar(bound, bounds=(-20, 40), method="bounded", options={"xatol": 1e-9})
        return float(min(best.fun, x[0]))

    return _measure(kernel, losses, rewards, weights, axis)


def entropic(
    *, losses: Any = None, rewards: Any = None, beta: float, weights: Any = None, axis: int = 0
) -> Any:
    """Return the entropic risk."""
    beta = _checks.real("beta", beta)
    return _measure(lambda x, p: _entropic(x, p, beta), losses, rewards, weights, axis)


def mean_plus_deviation(
    *, losses: Any = None, rewards: Any = None, factor: float, weights: Any = None, axis: int = 0
) -> Any:
    """Return the mean, moved toward the bad side by `factor` standard deviations."""
    factor = _checks.real("factor", factor)

    def kernel(x: Floats, p: Floats) -> float:
        return float(x @ p + factor * math.sqrt((x - x @ p) ** 2 @ p))

    return _measure(kernel, losses, rewards, weights, axis)

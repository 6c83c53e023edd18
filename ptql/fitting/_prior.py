"""The scale on which parameters are normal, and the priors on it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import astuple, dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ptql._kernels.fitting import moves
from ptql._util import checks
from ptql._util.storage import Stored
from ptql._util.types import Floats


@dataclass(frozen=True)
class Prior(Stored):
    """What is believed of a parameter low + (high - low) Φ(x) before the data.

    Parameters
    ----------
    mean, std : float
        Of the normal prior on the group's mean x; for "map", on each subject's x. The defaults make
        the parameter uniform on its range.
    spread : float
        The scale of the half-normal prior on the standard deviation of x within a group.
    """

    mean: float = 0.0
    std: float = 1.0
    spread: float = 1.0

    def __post_init__(self) -> None:
        for name, low in (("mean", -10), ("std", 1e-3), ("spread", 1e-3)):
            vars(self)[name] = checks.real(name, getattr(self, name), low, 10)


def as_table(prior: object, names: list[str]) -> Floats:
    """Return the means, stds and spreads, each with an entry for every parameter."""
    given: Any = prior if isinstance(prior, Mapping) else dict.fromkeys(names, prior or Prior())
    for name in given:
        checks.choice("a name in prior", name, names)
    priors = (checks.instance("prior", given.get(name, Prior()), Prior) for name in names)
    return np.array([astuple(each) for each in priors]).T.copy()


def share(x: ArrayLike) -> Floats:
    """Return Φ(x), in the approximation of csrc/fitting/moves.h."""
    result = np.array(x, np.float64, order="C")
    moves.shares(result.reshape(-1))
    return result


def within(bounds: Floats, shares: Floats) -> Floats:
    """Return the parameters at these shares of their ranges, along the last axis but one."""
    low, high = bounds[:, :, None]
    return np.asarray(np.minimum(low + (high - low) * shares, high))

"""Random small models with all their equilibria, on which the theorems are tried."""

from functools import cache
from typing import NamedTuple

import numpy as np

from ptql import meanfield
from ptql._model.model import Model
from ptql.reproduce._lab import all_equilibria, random_model
from ptql.valuations import Logistic

DESCRIPTION = "random models with 2 to 4 states, γ in [0.8, 4] and x₀ in [1, 9]"


class Case(NamedTuple):
    """A model whose valuation has a steep part, with its points and its equilibria."""

    model: Model
    regions: meanfield.Regions
    found: meanfield.Equilibria

    @classmethod
    def of(cls, model: Model) -> "Case":
        return cls(model, meanfield.regions(model), all_equilibria(model))


def inside(equilibrium: meanfield.Equilibrium, region: tuple[float, float] | None) -> bool:
    return bool(region and region[0] <= equilibrium.q.min() and equilibrium.q.max() <= region[1])


@cache
def survey(models: int) -> tuple[Case, ...]:
    """Return the cases, less any whose search was not exhaustive."""
    drawn = np.random.default_rng(0).uniform((0.8, 1), (4, 9), (models, 2))
    cases = (
        Case.of(random_model(2 + seed % 3, 2, Logistic(10, *shape), seed))
        for seed, shape in enumerate(drawn)
    )
    return tuple(case for case in cases if case.found.complete)

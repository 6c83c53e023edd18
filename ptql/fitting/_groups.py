"""A group's mean and spread, and the difference between two groups."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ptql._util.results import Result, Tidy
from ptql._util.types import Floats
from ptql.fitting._posterior import bracketed, interval, table


@dataclass(frozen=True, eq=False, repr=False)
class _Means(Result):
    draws: dict[str, Floats]

    @property
    def mean(self) -> dict[str, float]:
        """The estimate, by parameter."""
        return {name: float(draws.mean()) for name, draws in self.draws.items()}

    @property
    def interval(self) -> dict[str, Floats]:
        """The 95% interval of `mean`."""
        return {name: interval(draws) for name, draws in self.draws.items()}

    def _tidy(self) -> Tidy:
        low, high = np.transpose(list(self.interval.values()))
        values = {"mean": list(self.mean.values()), "low": low, "high": high}
        return Tidy({"parameter": list(self.draws)}, dict(values))


@dataclass(frozen=True, eq=False, repr=False)
class Group(_Means):
    """The population that some subjects come from, on each parameter's own scale.

    For "ml" and "map" it is a bootstrap of the subjects' estimates, whose errors widen the spread.

    Attributes
    ----------
    draws, spread_draws : dict of ndarray
        Draws of the mean, and of the standard deviation between people.
    size : int
        The number of subjects.
    """

    spread_draws: dict[str, Floats]
    size: int

    @property
    def spread(self) -> dict[str, float]:
        """The standard deviation between people, by parameter."""
        return _Means(self.spread_draws).mean

    @property
    def spread_interval(self) -> dict[str, Floats]:
        """The 95% interval of `spread`."""
        return _Means(self.spread_draws).interval

    def _tidy(self) -> Tidy:
        means, spreads = super()._tidy(), _Means(self.spread_draws)._tidy().values.values()
        names = ("spread", "spread_low", "spread_high")
        return Tidy(means.axes, means.values | dict(zip(names, spreads, strict=True)))

    def __repr__(self) -> str:
        rows = zip(
            self.draws,
            map(bracketed, self.mean.values(), self.interval.values()),
            map(bracketed, self.spread.values(), self.spread_interval.values()),
            strict=True,
        )
        return table([f"{self.size:,} subjects", "mean [95%]", "spread [95%]"], rows)


@dataclass(frozen=True, eq=False, repr=False)
class Difference(_Means):
    """One group's mean less another's.

    Attributes
    ----------
    draws : dict of ndarray
    title : str
        Which group is taken from which.
    """

    title: str

    @property
    def probability(self) -> dict[str, float]:
        """The chance that the difference is above 0, by parameter."""
        return {name: float(np.mean(draws > 0)) for name, draws in self.draws.items()}

    def _tidy(self) -> Tidy:
        means = super()._tidy()
        return Tidy(means.axes, means.values | {"probability": list(self.probability.values())})

    def __repr__(self) -> str:
        rows = zip(
            self.draws,
            map(bracketed, self.mean.values(), self.interval.values()),
            (f"{chance:.3f}" for chance in self.probability.values()),
            strict=True,
        )
        return table([self.title, "difference [95%]", "P(above 0)"], rows)

"""Intervals for what the experiments sample, and the verdicts that allow for them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

if TYPE_CHECKING:
    from matplotlib.axes import Axes

CONFIDENCE = 0.95


class Estimate(NamedTuple):
    """A measured value and its confidence interval: numbers, or arrays of one shape."""

    value: Any
    low: Any
    high: Any

    def is_below(self, limit: float) -> bool | None:
        """Return whether the true value is below the limit, or None if the sample cannot tell."""
        return True if self.high < limit else False if self.low >= limit else None

    def draw(self, ax: Axes, x: ArrayLike, marker: str, **style: Any) -> None:
        bars = np.array([self.value - self.low, self.high - self.value])
        ax.errorbar(x, self.value, bars, fmt=marker, ms=4, capsize=3, **style)

    def __str__(self) -> str:
        return "{} ({} to {})".format(*map(percent, self))


def percent(share: Any) -> str:
    if share < 0.1:
        return f"{100 * max(share, 0):.2g}%"
    return f"{share:.1%}" if 0.99 < share < 1 else f"{share:.0%}"


def mean(sample: ArrayLike, together: int = 1) -> Estimate:
    """Return the mean along the first axis, with Student's interval.

    It is widened so that `together` such intervals all hold at once.
    """
    from scipy.special import stdtrit

    values = np.asarray(sample, float)
    quantile = stdtrit(len(values) - 1, 1 - (1 - CONFIDENCE) / (2 * together))
    middle, reach = values.mean(axis=0), quantile * values.std(axis=0, ddof=1) / len(values) ** 0.5
    return Estimate(middle, middle - reach, middle + reach)


def means(samples: list[Any]) -> Estimate:
    """Return the means of independent samples, with intervals that all hold at once."""
    return Estimate(*np.transpose([mean(sample, len(samples)) for sample in samples]))


def spread(groups: Estimate) -> Estimate:
    """Return how far apart the greatest and the least of several means are."""
    least = max(groups.low.max() - groups.high.min(), 0)
    return Estimate(np.ptp(groups.value), least, groups.high.max() - groups.low.min())


def share(cases: ArrayLike) -> Estimate:
    """Return the share of independent cases that are true, with Clopper and Pearson's interval."""
    from scipy.stats import binomtest

    result = binomtest(int(np.count_nonzero(cases)), np.size(cases))
    return Estimate(result.statistic, *result.proportion_ci(CONFIDENCE))


def median_and_range(sample: ArrayLike) -> Estimate:
    """Return the median along the first axis, between the least and the greatest value."""
    return Estimate(*np.quantile(np.asarray(sample, float), [0.5, 0, 1], axis=0))

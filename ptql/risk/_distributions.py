"""The distributions that every measure takes in place of samples."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self, overload

import numpy as np
from numpy.typing import ArrayLike

from ptql._mdp import sorting
from ptql._util import checks, frames
from ptql._util.results import Result, Tidy
from ptql._util.types import Floats
from ptql.risk._samples import NAN_POLICIES, Kind, Samples


@dataclass(frozen=True, eq=False, repr=False)
class Distribution(Result):
    """A distribution with finitely many atoms.

    The atoms are sorted, equal ones are merged, and those of probability zero are dropped.
    Both arrays are read-only copies.

    Parameters
    ----------
    values, probabilities : array_like
        One entry for each atom. Probabilities within 1e-3 of summing to 1 are renormalised.

    Examples
    --------
    >>> bet = Distribution([10, 0, 10], [0.25, 0.5, 0.25])
    >>> bet.values.tolist(), bet.probabilities.tolist()
    ([0.0, 10.0], [0.5, 0.5])
    >>> bet.mean, bet.std, bet.cdf(3)
    (5.0, 5.0, 0.5)
    """

    values: Floats
    probabilities: Floats

    def __post_init__(self) -> None:
        values = checks.finite("values", self.values)
        if values.ndim != 1:
            raise ValueError(f"values must have shape (atoms,), got {values.shape}")
        masses = checks.floats(
            "probabilities", frames.in_order_of(self.values, "probabilities", self.probabilities)
        )
        checks.shaped("probabilities", masses, values.shape, "(atoms,)")
        checks.every("probabilities", masses, (masses >= 0) & (masses < 1.001), "in [0, 1]")
        if abs((total := masses.sum()) - 1) > 1e-3:
            raise ValueError(f"probabilities must sum to 1, got {total}")
        possible = masses > 0
        values, masses = values[possible], masses[possible]
        if not (values[:-1] < values[1:]).all():
            checks.fits(80 * len(values), f"sorting {len(values):,} values")
            order = sorting.ordered(sorting.ranks(values)[1])[0]  # stable, and quicker
            values = values[order]
            starts = np.flatnonzero(np.append(True, values[:-1] < values[1:]))
            values, masses = values[starts], np.add.reduceat(masses[order], starts)
        object.__setattr__(self, "values", checks.frozen(values))
        object.__setattr__(self, "probabilities", checks.frozen(masses / total))

    @cached_property
    def mean(self) -> float:
        """The expected value."""
        return self._measure(Kind.MEAN_PLUS_DEVIATION)

    @cached_property
    def std(self) -> float:
        """The standard deviation."""
        return self._measure(Kind.DEVIATION)

    @overload
    def cdf(self, x: float) -> float: ...
    @overload
    def cdf(self, x: ArrayLike) -> Floats: ...
    def cdf(self, x: ArrayLike) -> float | Floats:
        """Return P(X <= x), element by element."""
        points = _points(x)
        masses: Floats = self._cumulative[np.searchsorted(self.values, points, side="right")]
        return masses if points.ndim else float(masses)

    @cached_property
    def _cumulative(self) -> Floats:
        sums = np.append(0.0, np.cumsum(self.probabilities))
        sums /= sums[-1]
        return sums

    def _measure(self, kind: Kind) -> float:
        return as_samples("values", self, None, 0, "raise").measure(kind, 0, 1)

    def _tidy(self) -> Tidy:
        return Tidy({"value": self.values}, {"probability": self.probabilities})

    @classmethod
    def _from_fields(cls, fields: dict[str, Any]) -> Self:
        made, masses = super()._from_fields(fields), np.array(fields["probabilities"])
        if np.array_equal(made.values, fields["values"]) and abs(masses.sum() - 1) < 1e-12:
            vars(made)["probabilities"] = checks.frozen(masses)  # renormalising moves the last bit
        return made

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        checks.frozen(self.values)
        checks.frozen(self.probabilities)

    def __repr__(self) -> str:
        return (
            f"{type(self).__name__}({len(self.values):,} atoms on [{self.values[0]:g}, "
            f"{self.values[-1]:g}], mean={self.mean:.6g}, std={self.std:.6g})"
        )


@dataclass(frozen=True)
class Normal:
    """The normal distribution, whose risk measures have closed forms.

    Parameters
    ----------
    mean : float
    std : float
        The standard deviation, at least zero.

    Examples
    --------
    >>> Normal(mean=1, std=2).cdf(1)
    0.5
    """

    mean: float = 0.0
    std: float = 1.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "mean", checks.real("mean", self.mean))
        object.__setattr__(self, "std", checks.real("std", self.std, 0))

    @overload
    def cdf(self, x: float) -> float: ...
    @overload
    def cdf(self, x: ArrayLike) -> Floats: ...
    def cdf(self, x: ArrayLike) -> float | Floats:
        """Return P(X <= x), element by element."""
        from scipy.special import ndtr

        points = _points(x)
        with np.errstate(over="ignore"):
            gaps = points - self.mean
            masses: Floats = ndtr(gaps / self.std) if self.std else np.heaviside(gaps, 1)
        return masses if points.ndim else float(masses)

    def _on_grid(self) -> Distribution:
        """Return evenly spaced atoms that reach as far as the density is a normal float."""
        scores = np.linspace(-37, 37, 2**17 + 1)
        density = np.exp(-(scores**2) / 2)
        return Distribution(self.mean + self.std * scores, density / density.sum())


def _points(x: ArrayLike) -> Floats:
    points = checks.floats("x", x)
    checks.every("x", points, ~np.isnan(points), "a number")
    return points


def check_options(name: str, weights: object, axis: object, nan_policy: object) -> None:
    """Refuse the options that make no sense beside a distribution."""
    if weights is not None:
        raise TypeError(f"weights must be None when {name} is a distribution, which has its own")
    checks.integer("axis", axis, -1, 0)
    checks.choice("nan_policy", nan_policy, NAN_POLICIES)


def as_samples(name: str, data: object, weights: object, axis: int, nan_policy: str) -> Samples:
    """Return an array or a distribution as samples."""
    if isinstance(data, (Distribution, Normal)):
        check_options(name, weights, axis, nan_policy)
        atoms = data._on_grid() if isinstance(data, Normal) else data
        data, weights = atoms.values, atoms.probabilities
    return Samples(name, data, weights, axis, nan_policy)

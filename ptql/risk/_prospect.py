"""The value of a gamble under cumulative prospect theory."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ptql import valuations
from ptql._util import checks
from ptql._util.types import Floats, Integers
from ptql.risk._distributions import as_samples
from ptql.risk._measures import NanPolicy, Outcomes
from ptql.risk._samples import bad_side

Weighting: TypeAlias = Callable[[Floats], ArrayLike] | None

_BLOCK = 2**16  # values handled at once, so that temporaries stay in the cache


@dataclass(frozen=True)
class TverskyKahnemanWeighting:
    """The probability weighting w(p) = p^c / (p^c + (1 - p)^c)^(1/c).

    Parameters
    ----------
    curvature : float
        c, from 0.28 to 100; for less, w would not be increasing. Below 1 it overweights rare
        extremes, and 1 leaves probabilities as they are.

    Examples
    --------
    >>> TverskyKahnemanWeighting(0.61)([0, 0.01, 1]).round(4).tolist()
    [0.0, 0.0553, 1.0]
    """

    curvature: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "curvature", checks.real("curvature", self.curvature, 0.28, 100))

    def __call__(self, probability: ArrayLike) -> Floats:
        """Return w(probability), element by element."""
        p = _probabilities(probability)
        power = p**self.curvature
        return power / (power + (1 - p) ** self.curvature) ** (1 / self.curvature)


@dataclass(frozen=True)
class PrelecWeighting:
    """The probability weighting w(p) = exp(-pessimism (-ln p)^curvature).

    Parameters
    ----------
    curvature : float
        Above zero. Below 1 it overweights rare extremes.
    pessimism : float
        Above zero. Above 1 it lowers every weight.
    """

    curvature: float
    pessimism: float = 1.0

    def __post_init__(self) -> None:
        for name in ("curvature", "pessimism"):
            object.__setattr__(self, name, checks.positive(name, getattr(self, name)))

    def __call__(self, probability: ArrayLike) -> Floats:
        """Return w(probability), element by element."""
        with np.errstate(divide="ignore", over="ignore"):
            surprise = -np.log(_probabilities(probability))
            weight: Floats = np.exp(-self.pessimism * surprise**self.curvature)
        return weight


def _probabilities(probability: ArrayLike) -> Floats:
    p = checks.floats("probability", probability)
    checks.every("probability", p, (p >= 0) & (p <= 1), "in [0, 1]")
    return p


_VALUATION = valuations.TverskyKahneman()
_GAIN_WEIGHTING = TverskyKahnemanWeighting(0.61)
_LOSS_WEIGHTING = TverskyKahnemanWeighting(0.69)


def prospect_value(
    *,
    losses: Outcomes = None,
    rewards: Outcomes = None,
    valuation: valuations.Valuation = _VALUATION,
    gain_weighting: Weighting = _GAIN_WEIGHTING,
    loss_weighting: Weighting = _LOSS_WEIGHTING,
    reference: float | None = None,
    weights: ArrayLike | None = None,
    axis: int = 0,
    nan_policy: NanPolicy = "raise",
) -> float | Any:
    """Return the value of a gamble under cumulative prospect theory.

    It is u(reference) plus the sum of u(x) - u(reference) times a decision weight. A gain x has
    the weight w(P(X >= x)) - w(P(X > x)), and a loss w(P(X <= x)) - w(P(X < x)). The defaults
    are Tversky and Kahneman's estimates of 1992.

    Parameters
    ----------
    valuation : Valuation
        The curve u, from `ptql.valuations`. It always sees rewards: ``losses=x`` gives minus the
        value of ``rewards=-x``.
    gain_weighting, loss_weighting : callable or None
        w on each side: takes an array of probabilities, and rises from w(0) = 0 to w(1) = 1.
        With None on both sides the result is the expected utility.
    reference : float, optional
        The reward that parts gains from losses. By default the valuation's `reference` or
        `midpoint`, and 0 if it has neither.
    losses, rewards, weights, axis, nan_policy
        As for `var`. A `Normal` is summed over a grid of 1,771 points a standard deviation.

    Returns
    -------
    float or ndarray
        On the scale of the valuation.

    Examples
    --------
    A fair coin for winning or losing 100 is worth less than nothing.

    >>> round(prospect_value(rewards=[-100, 100]), 2)
    -34.57
    """
    return _each_sample(
        _Preferences.value,
        losses, rewards, valuation, gain_weighting, loss_weighting, reference, weights, axis,
        nan_policy,
    )  # fmt: skip


def certainty_equivalent(
    *,
    losses: Outcomes = None,
    rewards: Outcomes = None,
    valuation: valuations.Valuation = _VALUATION,
    gain_weighting: Weighting = _GAIN_WEIGHTING,
    loss_weighting: Weighting = _LOSS_WEIGHTING,
    reference: float | None = None,
    weights: ArrayLike | None = None,
    axis: int = 0,
    nan_policy: NanPolicy = "raise",
) -> float | Any:
    """Return the sure outcome that is worth as much as a gamble: u's inverse at `prospect_value`.

    The arguments and their defaults are those of `prospect_value`.

    Returns
    -------
    float or ndarray
        On the scale of the input, between its least and its greatest outcome.

    Raises
    ------
    ValueError
        If u is so flat that, in float64, a wide range of sure outcomes has the gamble's value.

    Examples
    --------
    >>> round(certainty_equivalent(rewards=[-100, 100]), 2)
    -22.3
    >>> root = valuations.TverskyKahneman(gain_exponent=0.5)
    >>> round(certainty_equivalent(rewards=[0, 100], valuation=root, gain_weighting=None), 9)
    25.0
    """
    return _each_sample(
        _Preferences.equivalent,
        losses, rewards, valuation, gain_weighting, loss_weighting, reference, weights, axis,
        nan_policy,
    )  # fmt: skip


def _each_sample(
    measure: Callable[["_Preferences", Floats, Floats | None], Floats],
    losses: Outcomes,
    rewards: Outcomes,
    valuation: valuations.Valuation,
    gain_weighting: Weighting,
    loss_weighting: Weighting,
    reference: float | None,
    weights: ArrayLike | None,
    axis: int,
    nan_policy: NanPolicy,
) -> float | Any:
    name, data, sign = bad_side(losses, rewards)
    samples = as_samples(name, data, weights, axis, nan_policy)
    samples.check()
    valuation = valuations.as_valuation(valuation)
    if reference is None:
        reference = getattr(valuation, "reference", getattr(valuation, "midpoint", 0.0))
    preferences = _Preferences(
        valuation,
        checks.real("reference", reference, *valuation.domain),
        _checked("gain_weighting", gain_weighting),
        _checked("loss_weighting", loss_weighting),
    )
    values, masses = samples.rows()
    checks.fits(72 * values.shape[1], f"ranking {values.shape[1]:,} outcomes")
    out = np.empty(len(values))
    step = max(1, _BLOCK // values.shape[1])
    for start in range(0, len(values), step):
        rows = slice(start, start + step)
        own_masses = masses if masses is None or masses.ndim == 1 else masses[rows]
        out[rows] = measure(preferences, np.multiply(values[rows], -sign, order="C"), own_masses)
    return samples.shaped(0.0 - sign * out)


def _checked(name: str, weighting: Weighting) -> Callable[[Floats], Floats]:
    """Return a function from rows of cumulative probabilities to decision weights."""
    if weighting is None:
        return np.diff
    if not callable(weighting):
        raise TypeError(f"{name} must be a function of probabilities or None, got {weighting!r}")
    ends = checks.floats(name, weighting(np.array([0.0, 1.0])))
    if ends.shape != (2,) or not abs(ends - (0, 1)).max() <= 1e-9:
        raise ValueError(f"{name} must turn the array [0, 1] into [0, 1], got {ends}")

    def decision_weights(cumulative: Floats) -> Floats:
        steps = np.diff(checks.floats(name, weighting(cumulative)))
        checks.every(
            f"each step of {name}",
            steps,
            steps >= -1e-9,
            "at least 0",
            lambda at: f"probability {cumulative[..., 1:].flat[at]}",
        )
        return steps

    return decision_weights


@dataclass(frozen=True)
class _Preferences:
    valuation: valuations.Valuation
    reference: float
    weigh_gains: Callable[[Floats], Floats]
    weigh_losses: Callable[[Floats], Floats]

    def value(self, rewards: Floats, masses: Floats | None) -> Floats:
        """Return the value of each row of `rewards`, which is overwritten."""
        if (missing := np.isnan(rewards)).any():
            masses = np.where(missing, 0.0, 1.0 if masses is None else masses)
        if masses is None:
            rewards.sort()
            masses = np.ones((1, rewards.shape[1]))
        else:
            np.copyto(rewards, self.reference, where=masses == 0)
            masses = np.broadcast_to(masses / masses.max(axis=-1, keepdims=True), rewards.shape)
            order = rewards.argsort()
            rewards, masses = (np.take_along_axis(each, order, 1) for each in (rewards, masses))
        self._check_range(rewards[:, 0].min(), rewards[:, -1].max())
        neutral = self.valuation(self.reference)
        felt = self.valuation(rewards) - neutral
        gains = _ranked_sum(np.maximum(felt[:, ::-1], 0), masses[:, ::-1], self.weigh_gains)
        return neutral + gains - _ranked_sum(np.maximum(-felt, 0), masses, self.weigh_losses)

    def equivalent(self, rewards: Floats, masses: Floats | None) -> Floats:
        """Return the sure reward with the value of each row, which is overwritten."""
        possible = ~np.isnan(rewards) & (True if masses is None else masses > 0)
        least = rewards.min(axis=1, where=possible, initial=np.inf)
        most = rewards.max(axis=1, where=possible, initial=-np.inf)
        value = self.value(rewards, masses)
        # The value is known to rounding, so bisect for it and for a little less and more.
        blur = 2.0**-49 * (np.abs(value) + abs(self.valuation(self.reference)))
        wanted = value + blur * np.array([[-1], [0], [1]])
        low, high = (_rank(np.tile(ends, (3, 1))) for ends in (least, most))
        for _ in range(64):
            middle = (low >> 1) + (high >> 1) + (low & high & 1)
            short = self.valuation(_unrank(middle)) < wanted
            low, high = (
                np.where(short, np.minimum(middle + 1, high), low),
                np.where(short, high, middle),
            )
        below, found, above = _unrank(high)
        if (vague := above - below > 1e-3 * (most - least) + 1e-12 * np.abs(found)).any():
            row = vague.argmax()
            raise ValueError(
                f"{self.valuation} is flat, to rounding, from the reward {below[row]:.6g} to "
                f"{above[row]:.6g}, so all of those have the gamble's value; rescale the valuation"
            )
        return np.asarray(found)

    def _check_range(self, *extremes: float) -> None:
        low, high = self.valuation.domain
        for reward in (*extremes, self.reference):
            if not (low <= reward <= high and np.isfinite(self.valuation(reward))):
                raise ValueError(
                    f"valuation must be defined and finite at every outcome, and "
                    f"{self.valuation} is not at the reward {reward}"
                )


def _rank(numbers: Floats) -> Integers:
    """Number the floats in order, so that 64 bisections end at neighbours whatever their size."""
    sizes = np.abs(numbers).view(np.int64)
    return np.where(numbers < 0, -sizes, sizes)


def _unrank(ranks: Integers) -> Floats:
    return np.copysign(np.abs(ranks).view(np.float64), ranks)


def _ranked_sum(sizes: Floats, masses: Floats, weigh: Callable[[Floats], Floats]) -> Floats:
    """Return the decision-weighted sum of each row of `sizes`, which fall toward zero."""
    # Summing from the extreme inward keeps the small probabilities, which weigh most, exact.
    cumulative = np.zeros((len(masses), masses.shape[1] + 1))
    np.cumsum(masses, axis=1, out=cumulative[:, 1:])
    used = np.count_nonzero(sizes.any(axis=0))
    decision_weights = weigh(cumulative[:, : used + 1] / cumulative[:, -1:])
    total: Floats = (sizes[:, :used] * decision_weights).sum(axis=1)
    return total

"""The risk measures."""

import math
from typing import Any, Literal, TypeAlias

from numpy.typing import ArrayLike

from ptql._util import checks
from ptql.risk._distributions import Distribution, Normal, as_samples, check_options
from ptql.risk._samples import Kind, bad_side

Outcomes: TypeAlias = ArrayLike | Distribution | Normal | None
NanPolicy: TypeAlias = Literal["raise", "omit"]


def var(
    *,
    losses: Outcomes = None,
    rewards: Outcomes = None,
    tail: float,
    weights: ArrayLike | None = None,
    axis: int = 0,
    nan_policy: NanPolicy = "raise",
) -> float | Any:
    """Return the value at risk: the least loss exceeded with probability at most `tail`.

    It is always one of the outcomes, never an interpolation. A tail within rounding of the mass
    of some atoms, such as ``1 - 0.9`` of ten, means exactly those atoms.

    Parameters
    ----------
    losses, rewards : array_like, Distribution or Normal
        Give exactly one. High losses are bad, and low rewards are.
    tail : float
        The probability mass of the bad tail, in (0, 1]: 0.05 for "95% confidence".
    weights : array_like, optional
        In proportion to the probabilities: one for each place along `axis`, or one for each
        value. Equal by default.
    axis : int
        The axis along which each sample lies.
    nan_policy : {"raise", "omit"}
        "omit" drops each NaN, with its weight, from its own sample.

    Returns
    -------
    float or ndarray
        On the scale of the input, and with its shape less `axis`.

    Examples
    --------
    >>> var(losses=range(1, 101), tail=0.07)
    93.0
    >>> var(rewards=range(1, 101), tail=0.07)
    8.0
    """
    return _measure(Kind.VAR, _tail(tail), losses, rewards, weights, axis, nan_policy)


def cvar(
    *,
    losses: Outcomes = None,
    rewards: Outcomes = None,
    tail: float,
    weights: ArrayLike | None = None,
    axis: int = 0,
    nan_policy: NanPolicy = "raise",
) -> float | Any:
    """Return the conditional value at risk: the mean of the worst `tail` of the mass.

    An atom on the tail's boundary counts only by its part inside.

    Parameters
    ----------
    losses, rewards, tail, weights, axis, nan_policy
        As for `var`.

    Examples
    --------
    >>> cvar(losses=[0, 10], weights=[0.95, 0.05], tail=0.1)
    5.0
    >>> cvar(losses=[[1, 2], [2, 4], [3, 6], [4, 8]], tail=0.5).tolist()
    [3.5, 7.0]
    """
    return _measure(Kind.CVAR, _tail(tail), losses, rewards, weights, axis, nan_policy)


def evar(
    *,
    losses: Outcomes = None,
    rewards: Outcomes = None,
    tail: float,
    weights: ArrayLike | None = None,
    axis: int = 0,
    nan_policy: NanPolicy = "raise",
) -> float | Any:
    """Return the entropic value at risk: the tightest Chernoff bound on the value at risk.

    It lies between the CVaR and the worst outcome, and equals the worst outcome when that has
    a mass of `tail` or more.

    Parameters
    ----------
    losses, rewards, tail, weights, axis, nan_policy
        As for `var`.

    Examples
    --------
    >>> evar(losses=[0, 1], tail=0.05)
    1.0
    >>> round(evar(losses=Normal(0, 1), tail=0.05), 4)
    2.4477
    """
    return _measure(Kind.EVAR, _tail(tail), losses, rewards, weights, axis, nan_policy)


def entropic(
    *,
    losses: Outcomes = None,
    rewards: Outcomes = None,
    beta: float,
    weights: ArrayLike | None = None,
    axis: int = 0,
    nan_policy: NanPolicy = "raise",
) -> float | Any:
    """Return the entropic risk, ln E[exp(beta X)] / beta for a loss X.

    Parameters
    ----------
    beta : float
        Above zero is averse, for losses and for rewards; zero gives the mean; below zero seeks
        risk. Its unit is one over that of the outcomes.
    losses, rewards, weights, axis, nan_policy
        As for `var`.

    Examples
    --------
    >>> round(entropic(losses=[100, 101, 102, 103], beta=1), 4)
    102.0539
    """
    beta = checks.real("beta", beta)
    return _measure(Kind.ENTROPIC, beta, losses, rewards, weights, axis, nan_policy)


def mean_plus_deviation(
    *,
    losses: Outcomes = None,
    rewards: Outcomes = None,
    factor: float,
    weights: ArrayLike | None = None,
    axis: int = 0,
    nan_policy: NanPolicy = "raise",
) -> float | Any:
    """Return the mean, moved toward the bad side by `factor` standard deviations.

    Parameters
    ----------
    factor : float
        Above zero is averse. The deviation is the distribution's own, without Bessel's correction.
    losses, rewards, weights, axis, nan_policy
        As for `var`.

    Examples
    --------
    >>> mean_plus_deviation(rewards=[0, 10], factor=0.5)
    2.5
    """
    factor = checks.real("factor", factor)
    return _measure(Kind.MEAN_PLUS_DEVIATION, factor, losses, rewards, weights, axis, nan_policy)


def _tail(tail: float) -> float:
    if type(tail) is float and 0 < tail <= 1:
        return tail
    try:
        return checks.real("tail", tail, 0, 1, open_low=True)
    except ValueError as error:
        raise ValueError(
            f"{error}. It is the probability mass of the bad tail: 0.05 for 95% confidence"
        ) from None


def _measure(
    kind: Kind,
    parameter: float,
    losses: Outcomes,
    rewards: Outcomes,
    weights: ArrayLike | None,
    axis: int,
    nan_policy: str,
) -> float | Any:
    name, data, sign = bad_side(losses, rewards)
    if isinstance(data, Normal):
        check_options(name, weights, axis, nan_policy)
        premium = data.std and data.std * _normal_premium(kind, parameter, data.std)
        return data.mean + sign * premium
    return as_samples(name, data, weights, axis, nan_policy).measure(kind, parameter, sign)


def _normal_premium(kind: Kind, parameter: float, std: float) -> float:
    """Return how many standard deviations a normal law's measure lies from its mean."""
    if kind is Kind.MEAN_PLUS_DEVIATION:
        return parameter
    if kind is Kind.ENTROPIC:
        return parameter * std / 2
    if kind is Kind.EVAR:
        return math.sqrt(-2 * math.log(parameter))
    from scipy.special import ndtri

    quantile = -float(ndtri(parameter))
    if kind is Kind.VAR:
        return quantile
    return math.exp(-(quantile**2) / 2 - math.log(parameter)) / math.sqrt(2 * math.pi)

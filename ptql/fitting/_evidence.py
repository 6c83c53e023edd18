"""The chance of the data with the parameters integrated out, and which model people use."""

from __future__ import annotations

import math

import numpy as np
from scipy import special

from ptql._kernels.fitting.likelihood import LANES
from ptql._util.types import Floats
from ptql.fitting._choices import Choices
from ptql.fitting._prior import share, within
from ptql.fitting._results import Fit

_ROWS, _ROWS_FROM_LAW = 256, 32  # of LANES draws for each subject
_FREEDOM = 5


def log_evidence(fit: Fit, rng: np.random.Generator) -> tuple[Floats, float]:
    """Return each subject's log evidence given its group's law, and the log cost of those laws.

    The first is by importance sampling from a Student law fitted to the subject's draws, mixed with
    the group's law, which bounds the weights. The second is Laplace's, from the group's draws.
    """
    posterior, (count, size) = fit._posterior, fit._points.shape
    laws = posterior.laws.mean(axis=3)
    centre, spread = laws[fit.choices.group if fit._sampled else [0]].swapaxes(0, 1)[..., None]
    mean = posterior.x.mean(axis=2, keepdims=True, dtype=float)
    root = np.linalg.cholesky(
        [np.atleast_2d(np.cov(x)) + 1e-12 * np.eye(size) for x in posterior.x]
    )
    inverse, log_volume = np.linalg.inv(root), np.log(np.diagonal(root, 0, 1, 2)).sum(axis=1)
    log_peak = math.lgamma((_FREEDOM + size) / 2) - math.lgamma(_FREEDOM / 2) - log_volume[:, None]
    log_peak -= size / 2 * math.log(_FREEDOM * math.pi)
    likelihood, part = fit.family._bind(fit.choices), _ROWS_FROM_LAW / _ROWS
    total = np.full((count, LANES), -np.inf)
    for row in range(_ROWS):
        z = rng.standard_normal((count, size, LANES))
        if row < _ROWS_FROM_LAW:
            x = centre + spread * z
        else:
            x = mean + root @ z / np.sqrt(rng.chisquare(_FREEDOM, (count, 1, LANES)) / _FREEDOM)
        distance = ((inverse @ (x - mean)) ** 2).sum(axis=1)
        own = log_peak - (_FREEDOM + size) / 2 * np.log1p(distance / _FREEDOM)
        law = _log_normal(x, centre, spread).sum(axis=1)
        values = likelihood.values(np.arange(count), within(fit.family._bounds, share(x)))
        proposal = np.logaddexp(own + math.log(1 - part), law + math.log(part))
        total = np.logaddexp(total, values + law - proposal)
    by_subject = special.logsumexp(total, axis=1) - math.log(_ROWS * LANES)
    if fit._sampled is None:
        return by_subject, 0.0
    mean_prior, std, scale = fit._prior
    cost = (
        _log_normal(laws[:, 0], mean_prior, std) + _log_normal(laws[:, 1], 0, scale) + math.log(2)
    )
    volumes = [np.linalg.slogdet(math.tau * np.cov(np.vstack(list(x))))[1] for x in posterior.laws]
    return by_subject, float(cost.sum() + sum(volumes) / 2)


def _log_normal(x: Floats, mean: Floats | float, std: Floats) -> Floats:
    return np.asarray(-(((x - mean) / std) ** 2) / 2 - np.log(std * math.sqrt(math.tau)))


def log_predictive(fit: Fit, later: Choices) -> Floats:
    """Return the log chance of each subject's choices in `later`, which the fit has not seen."""
    likelihood, subjects = fit.family._bind(later), np.arange(len(fit.subjects))
    values = [
        likelihood.values(subjects, points) for points in fit._in_lanes(512 if fit._sampled else 0)
    ]
    return np.asarray(special.logsumexp(values, axis=(0, 2)) - math.log(len(values) * LANES))


def frequencies(evidence: Floats, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Return the share of people that each model describes, and the chance that it has the most.

    `evidence` has shape (models, subjects). The scheme is variational (Stephan et al. 2009).
    """
    counts = np.ones(len(evidence))
    for _ in range(10_000):
        belongs = special.softmax(evidence + special.digamma(counts)[:, None], axis=0)
        before, counts = counts, 1 + belongs.sum(axis=1)
        if np.abs(counts - before).max() < 1e-6:
            break
    winners = rng.dirichlet(counts, 20_000).argmax(axis=1)
    return counts / counts.sum(), np.bincount(winners, minlength=len(counts)) / len(winners)

"""What a reader of a fit must be told: whether it converged, and what the data leave open."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from ptql._kernels.fitting.likelihood import LANES
from ptql._util.types import Booleans, Floats, Label
from ptql.fitting._choices import Choices
from ptql.fitting._models import ChoiceModel, in_lanes
from ptql.fitting._posterior import Posterior
from ptql.fitting._sampler import group_settled, subjects_settled

_NEAR_BOUND = 1e-4  # of the range


class FitWarning(UserWarning):
    """A fit has not converged, or the data do not identify one of its parameters."""


def some(subjects: Sequence[Label], chosen: Booleans) -> str:
    """Return a count of subjects, with the first few labels."""
    labels = [repr(subjects[i]) for i in np.flatnonzero(chosen)[:5]] + ["..."] * int(
        chosen.sum() > 5
    )
    return f"{chosen.sum():,} of {len(subjects):,} subjects ({', '.join(labels)})"


def unsettled(posterior: Posterior, choices: Choices, pooled: bool, effective: int) -> list[str]:
    """Return how the chains fall short, if they do."""
    faults = []
    r_hat, worth = posterior.group_r_hat.max(), posterior.group_effective.min()
    if pooled and not group_settled(r_hat, worth, effective):
        faults.append(f"the group has an R-hat of {r_hat:.3f} and {worth:.0f} effective draws")
    slow = ~subjects_settled(posterior.r_hat, posterior.effective, effective)
    if slow.any():
        who = some(choices.subjects, np.asarray(slow.any(axis=1)))
        faults.append(f"the chains mix slowly for {who}")
    return [
        f"not converged: {fault}; raise effective_draws, or fix a parameter" for fault in faults
    ]


def open_in_hierarchy(posterior: Posterior, prior: Floats, names: list[str]) -> dict[str, str]:
    """Return the parameters that the data do not identify, each with the reason."""
    left = np.median(posterior.x.std(axis=2), axis=0) / np.hypot(prior[1], prior[2])
    of_group = posterior.laws[:, 0].std(axis=2).min(axis=0) / prior[1]
    found = {
        name: "its posterior is nearly as wide as its prior"
        for name, own, group in zip(names, left, of_group, strict=True)
        if own > 0.7 and group > 0.7
    }
    ranks = posterior.laws[:, 0].argsort(axis=2).argsort(axis=2)  # since a ridge can be curved
    correlation = np.atleast_2d(np.corrcoef(np.hstack(list(ranks))))
    for j, k in combinations(range(len(names)), 2):
        if abs(correlation[j, k]) > 0.9 and min(of_group[j], of_group[k]) > 0.25:
            for one, other in ((j, k), (k, j)):
                found.setdefault(names[one], f"it trades off against {names[other]}")
    return found


def alike(posterior: Posterior, names: list[str]) -> list[str]:
    """Return a note on each parameter in which people can hardly be told apart."""
    between, doubt = posterior.x.mean(axis=2).var(axis=0), posterior.x.var(axis=2).mean(axis=0)
    return [
        f"the data hardly tell the subjects apart in {name} (reliability {reliability:.2f}), so "
        "their estimates are mostly the group's"
        for name, reliability in zip(names, between / (between + doubt), strict=True)
        if reliability < 0.3 and len(posterior.x) > 1
    ]


def open_at_peaks(
    family: ChoiceModel, choices: Choices, points: Floats
) -> tuple[dict[str, str], list[str]]:
    """Return the parameters that nearly no subject's data identify, and notes on the others."""
    bound, found, notes = _on_bound(family, points), {}, []
    if bound.any():
        who = some(choices.subjects, np.asarray(bound.any(axis=1)))
        notes.append(f"an estimate is on a bound for {who}")
    level = _flat(family, choices, points) if family._smooth else np.zeros_like(bound)
    for name, flat, inside in zip(family.ranges, level.T, ~bound.T, strict=True):
        if flat.sum() > max(0.9 * inside.sum(), len(flat) / 2):
            found[name] = (
                f"the likelihood is nearly flat along it for {some(choices.subjects, flat)}"
            )
        elif flat.any():
            notes.append(f"the data say little of {name} for {some(choices.subjects, flat)}")
    return found, notes


def _on_bound(family: ChoiceModel, points: Floats) -> Booleans:
    """Return, by subject and parameter, which estimates lie on an end of their range."""
    low, high = family._bounds
    return np.asarray(np.minimum(points - low, high - points) < _NEAR_BOUND * (high - low))


def _flat(family: ChoiceModel, choices: Choices, points: Floats) -> Booleans:
    """Return where the likelihood's curvature confines a parameter little more than its range."""
    (low, high), (count, size) = family._bounds, points.shape
    likelihood, width = family._bind(choices), high - low
    steps = np.where(points - low < width / 2, 1e-5, -1e-5)
    slopes = []
    for first in range(-1, size, LANES):  # the lane of -1 stays at the estimate
        moved = np.arange(size)[:, None] == np.arange(first, first + LANES)
        probes = in_lanes(points) + moved * (steps * width)[:, :, None]
        slopes.append(likelihood.gradients(np.arange(count), probes)[1] * width[:, None])
    slope = np.nan_to_num(np.concatenate(slopes, axis=2)).clip(-1e100, 1e100)
    curvature = (slope[:, :, :1] - slope[:, :, 1 : size + 1]) / steps[:, None, :]
    inside = ~_on_bound(family, points)
    curvature *= inside[:, :, None] & inside[:, None, :]
    values, axes = np.linalg.eigh(curvature + curvature.swapaxes(1, 2))
    kept = 1 / (1 + np.abs(values) / 24)  # of the variance of a uniform prior, which is 1 / 12
    weak = (axes**2 * kept[:, None, :]).sum(axis=2) > 0.45
    on_ridge = (axes**2 * (kept[:, None, :] > 0.95)).sum(axis=2) > 0.02
    return np.asarray((weak | on_ridge) & inside)

"""Each subject's best parameters, from many starts at once."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ptql._kernels.fitting.ascent import Ascent
from ptql._kernels.fitting.likelihood import LANES
from ptql._util.types import Booleans, Floats, Integers
from ptql.fitting._choices import Choices
from ptql.fitting._models import ChoiceModel, Likelihood
from ptql.fitting._prior import share, within

_CANDIDATES = 2  # for each start
_HEATS = 20  # steps after which only a subject's best starts go on
_MOST_STEPS = 1000
_TOLERANCE = 1e-5


class Peaks(NamedTuple):
    """By subject: the best parameters, and where the last LANES searches ended."""

    point: Floats
    converged: Booleans
    places: Floats  # (subjects, LANES, parameters)
    heights: Floats
    covariances: Floats


class _Surface:
    """The log-likelihood over angles, or with a prior the log posterior over x.

    At an angle a the parameter lies at sin²(a) of its range. A bound is then a smooth peak, where
    on the logit scale it is a plateau that takes many steps to cross.
    """

    def __init__(self, likelihood: Likelihood, bounds: Floats, prior: Floats | None) -> None:
        self._likelihood, self._bounds, self._prior = likelihood, bounds, prior
        self._width = (bounds[1] - bounds[0])[:, None]

    def places(self, x: Floats) -> Floats:
        """Return the places of standard normal numbers, of shape (..., parameters, LANES)."""
        if self._prior is None:
            return np.asarray(np.arcsin(np.sqrt(share(x))))
        return np.asarray(self._prior[0, :, None] + self._prior[1, :, None] * x)

    def points(self, places: Floats) -> Floats:
        return within(self._bounds, np.sin(places) ** 2 if self._prior is None else share(places))

    def _penalty(self, places: Floats) -> tuple[Floats | float, Floats | float]:
        if self._prior is None:
            return 0.0, 0.0
        mean, std = self._prior[:2, :, None]
        z = (places - mean) / std
        return (z * z).sum(axis=1) / 2, z / std

    def values(self, subjects: Integers, places: Floats) -> Floats:
        return self._likelihood.values(subjects, self.points(places)) - self._penalty(places)[0]

    def gradients(self, subjects: Integers, places: Floats) -> tuple[Floats, Floats]:
        values, gradient = self._likelihood.gradients(subjects, self.points(places))
        if self._prior is None:
            slope = np.sin(2 * places)
        else:
            slope = (share(places + 1e-5) - share(places - 1e-5)) / 2e-5
        penalty, pull = self._penalty(places)
        with np.errstate(invalid="ignore", over="ignore"):
            return values - penalty, gradient * slope * self._width - pull


def maximize(
    family: ChoiceModel, choices: Choices, prior: Floats | None, starts: int, seed: int
) -> Peaks:
    """Search from the same starts for every subject, so that none depends on the others."""
    surface = _Surface(family._bind(choices), family._bounds, prior)
    count, size, rows = len(choices.subjects), len(family.ranges), math.ceil(starts / LANES)
    subjects, rng = np.arange(count), np.random.default_rng(seed)
    # Low rates and soft choices: from the other end most searches stop at chance.
    candidates = surface.places(rng.normal(-0.4, 1.3, (_CANDIDATES, rows, size, LANES)))
    owners = np.repeat(subjects, rows)
    places, heights = np.tile(candidates[0], (count, 1, 1)), np.full((len(owners), LANES), -np.inf)
    for candidate in candidates:
        _keep_better(surface, owners, places, heights, np.tile(candidate, (count, 1, 1)))
    if not family._smooth:
        for reach in np.geomspace(0.5, 0.003, 300):
            jumps = rng.normal(0, reach, (rows, size, LANES)) * rng.integers(2, size=(size, LANES))
            _keep_better(surface, owners, places, heights, places + np.tile(jumps, (count, 1, 1)))
    if rows > 1:
        heats = _climb(surface, owners, places, _HEATS)
        best = np.argsort(-heats.height.reshape(count, -1), axis=1, kind="stable")[:, None, :LANES]
        pooled = heats.best.reshape(count, rows, size, LANES).swapaxes(1, 2)
        places = np.take_along_axis(pooled.reshape(count, size, -1), best, axis=2)
    final = _climb(surface, subjects, places, _MOST_STEPS)
    if not (possible := np.isfinite(final.height.max(axis=1))).all():
        raise ValueError(
            f"{family.name} gives the choices of subject {choices.subjects[possible.argmin()]!r} "
            "no chance at any start: its values overflow or are NaN, or it rules out a choice"
        )
    lane = final.height.argmax(axis=1)
    return Peaks(
        surface.points(final.best)[subjects, :, lane],
        final.done[subjects, lane] != 0,
        final.best.swapaxes(1, 2),
        final.height,
        final.inverse,
    )


def _keep_better(
    surface: _Surface, subjects: Integers, places: Floats, heights: Floats, rivals: Floats
) -> None:
    values = surface.values(subjects, rivals)
    np.copyto(places, rivals, where=(values >= heights)[:, None])
    np.maximum(heights, values, out=heights)


def _climb(surface: _Surface, subjects: Integers, places: Floats, steps: int) -> Ascent:
    ascent, rows = Ascent(places, _TOLERANCE), np.arange(len(subjects))
    for _ in range(steps):
        ascent.tell(rows, *surface.gradients(subjects[rows], ascent.trial[rows]))
        if not len(rows := rows[~ascent.done[rows].all(axis=1)]):
            break
    return ascent

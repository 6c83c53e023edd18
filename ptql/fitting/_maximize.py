"""Each subject's best parameters, from many starts at once."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import special

from ptql._kernels.fitting.ascent import Ascent
from ptql._kernels.fitting.likelihood import LANES
from ptql._util import checks
from ptql._util.types import Booleans, Floats, Integers
from ptql.fitting._choices import Choices
from ptql.fitting._models import ChoiceModel, Likelihood
from ptql.fitting._prior import share, within

_HEAT_STEPS = 5  # for each parameter, after which only a subject's best starts go on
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

    def points(self, places: Floats) -> Floats:
        shares = np.sin(places) ** 2 if self._prior is None else share(places)
        return np.ascontiguousarray(within(self._bounds, shares))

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
    likelihood, bounds, size = family._bind(choices), family._bounds, len(family.ranges)
    subjects, rng = np.arange(len(choices.subjects)), np.random.default_rng(seed)
    checks.fits(8 * len(subjects) * starts * (size + 4), f"{starts:,} starts for each subject")
    centre, scale = (np.zeros(size), np.ones(size)) if prior is None else prior[:2]
    # A Latin hypercube that leans to low rates and soft choices: from the other end most searches
    # stop at chance.
    strata = special.ndtri(np.arange(0.5, starts := starts + -starts % LANES) / starts)
    x = 1.2 * rng.permuted(np.tile(strata, (size, 1)), axis=1) - 0.6
    x = centre[:, None] + scale[:, None] * x
    # Over x, the ridge along which a small rate trades off against sharpness is nearly straight.
    surface = _Surface(
        likelihood, bounds, np.array([centre, 5 * scale]) if prior is None else prior
    )
    places = _heats(surface, subjects, x, family._smooth, rng)
    if prior is None:
        surface, places = _Surface(likelihood, bounds, None), np.arcsin(np.sqrt(share(places)))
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


def _heats(
    surface: _Surface, subjects: Integers, starts: Floats, smooth: bool, rng: np.random.Generator
) -> Floats:
    """Climb a little from each start, and return each subject's best LANES places."""
    size, rows = len(starts), starts.shape[1] // LANES
    places, heights = np.tile(starts, (len(subjects), 1, 1)), np.empty((len(subjects), 1, 0))
    for row in range(rows):
        own = places[:, :, row * LANES : (row + 1) * LANES]
        if row >= max(3, rows / 2):  # a better peak often differs in only a parameter or two
            kept = rng.permuted(np.arange(size)[:, None] > np.arange(LANES) % 2, axis=0)
            leader = np.take_along_axis(places, heights.argmax(axis=2, keepdims=True), 2)
            np.copyto(own, leader, where=kept)
        if smooth:
            heat = _climb(surface, subjects, own, _HEAT_STEPS * size)
            own[:], height = heat.best, heat.height
        else:
            height = _wander(surface, subjects, own, rng)
        heights = np.concatenate([heights, height[:, None]], axis=2)
    return np.take_along_axis(places, np.argsort(-heights, axis=2, kind="stable")[..., :LANES], 2)


def _wander(
    surface: _Surface, subjects: Integers, places: Floats, rng: np.random.Generator
) -> Floats:
    """Improve the places by ever shorter random steps, and return their heights."""
    heights, shape = surface.values(subjects, places), places.shape[1:]
    for reach in np.geomspace(1, 0.01, 300):
        rivals = places + rng.normal(0, reach, shape) * rng.integers(2, size=shape)
        values = surface.values(subjects, rivals)
        np.copyto(places, rivals, where=(values >= heights)[:, None])
        heights = np.maximum(heights, values)
    return heights


def _climb(surface: _Surface, subjects: Integers, places: Floats, steps: int) -> Ascent:
    ascent, rows = Ascent(places, _TOLERANCE), np.arange(len(subjects))
    for _ in range(steps):
        ascent.tell(rows, *surface.gradients(subjects[rows], ascent.trial[rows]))
        if not len(rows := rows[~ascent.done[rows].all(axis=1)]):
            break
    return ascent

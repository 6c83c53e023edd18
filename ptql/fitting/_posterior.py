"""Posterior draws, and what they say about a group."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from ptql._learning.runs.parallel import Workers
from ptql._util import checks
from ptql._util.progress import Progress
from ptql._util.storage import Stored
from ptql._util.types import Floats, Integers
from ptql.fitting import _sharing
from ptql.fitting._choices import Choices
from ptql.fitting._convergence import diagnose
from ptql.fitting._maximize import Peaks, maximize
from ptql.fitting._models import ChoiceModel
from ptql.fitting._prior import share, within
from ptql.fitting._sampler import Sampler, memory

_GROUP_DRAWS = 4000
_NODES = np.linspace(-6, 6, 61)  # the trapezoid rule suits a normal weight
_WEIGHTS = np.exp(-(_NODES**2) / 2) / np.exp(-(_NODES**2) / 2).sum()


@dataclass(frozen=True, eq=False)
class Posterior(Stored):
    """Draws on the normal scale, along the last axis, and diagnostics of each series."""

    x: Floats  # (subjects, parameters, draws)
    r_hat: Floats
    effective: Floats
    laws: Floats  # (groups, mean or spread, parameters, draws)
    group_r_hat: Floats
    group_effective: Floats

    def parameter(self, bounds: Floats, index: int) -> Floats:
        """Return one parameter's draws on its own scale, by subject."""
        return within(bounds[:, index, None], share(self.x[:, index]))

    def moments(self, bounds: Floats) -> tuple[Floats, Floats]:
        """Return draws of each group's mean and variance, on the parameters' own scale."""
        means, variances = np.empty((2, *self.laws[:, 0].shape))
        for mean, variance, (centre, spread) in zip(means, variances, self.laws, strict=True):
            shares = share(centre[..., None] + spread[..., None] * _NODES)
            mean[:] = shares @ _WEIGHTS
            variance[:] = (shares - mean[..., None]) ** 2 @ _WEIGHTS
        return within(bounds, means), variances * (bounds[1] - bounds[0])[:, None] ** 2


def peaks(
    family: ChoiceModel,
    choices: Choices,
    prior: Floats | None,
    starts: int,
    seed: int,
    workers: Workers,
    progress: bool | None,
) -> Peaks:
    """Return each subject's maximum of the likelihood, or with a prior of the posterior."""
    search = partial(maximize, family, prior=prior, starts=starts, seed=seed)
    return Peaks(*_sharing.by_subject(search, choices, workers, progress))


def sample(
    family: ChoiceModel,
    choices: Choices,
    prior: Floats,
    group: Integers | None,
    effective: int,
    seed: int,
    workers: Workers,
    progress: bool | None,
) -> Posterior:
    """Sample the hierarchy of these groups, or with None each subject under the prior alone."""
    count, groups = len(choices.subjects), 1 if group is None else int(group.max()) + 1
    size = memory(count, groups, len(family.ranges), effective)
    checks.fits(size, f"sampling {count:,} subjects", "ask for fewer subjects or effective_draws")
    modes = peaks(family, choices, prior, 16, seed, workers, progress and None)
    with (
        _sharing.threaded(family._bind(choices), choices, workers) as likelihood,
        Progress(None, progress) as bar,
    ):
        sampler = Sampler(likelihood, family._bounds, prior, group, modes, seed)
        x, laws, r_hat, worth = sampler.sample(effective, bar)
    thinned = laws[..., :: 1 + laws[0, 0, 0].size // _GROUP_DRAWS]
    flat = (each.reshape(*each.shape[:-2], -1) for each in (x, thinned))
    return Posterior(next(flat), r_hat, worth, next(flat), *diagnose(laws))


def interval(draws: Floats) -> Floats:
    """Return the central 95% of the draws along the last axis."""
    return np.moveaxis(np.quantile(draws, [0.025, 0.975], axis=-1), 0, -1)


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Return aligned columns of text."""
    cells = [list(header), *([str(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = ("  ".join(map(str.ljust, row, widths)) for row in cells)
    return "\n".join(line.rstrip() for line in lines)


def bracketed(estimate: float, ends: Floats) -> str:
    """Return an estimate with its interval."""
    return f"{estimate:.3g} [{ends[0]:.3g}, {ends[1]:.3g}]"

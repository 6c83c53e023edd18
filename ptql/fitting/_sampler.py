"""Draws from the posterior, by Metropolis within Gibbs in eight chains at once.

A sweep moves each subject, draws each group's mean and spread given its subjects, and then proposes
a new mean and spread that carries the subjects along. The first two alone stall where the data say
little about a subject; the third does not. See csrc/fitting/moves.h.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ptql._kernels.fitting import moves
from ptql._kernels.fitting.likelihood import LANES
from ptql._util import seeds
from ptql._util.progress import Progress
from ptql._util.types import Booleans, Floats, Integers
from ptql.fitting._convergence import diagnose
from ptql.fitting._guides import Guides
from ptql.fitting._maximize import Peaks
from ptql.fitting._prior import share, within

_WINDOWS = (16, 32, 48, 96, 128)  # sweeps of warm-up, after each of which the proposals are retuned
_KEPT = 64  # of a subject's draws in each chain, between one and two times this many are kept
_MOST_REPEATS = 24
_CHUNK = 256  # subjects, to bound the temporary arrays


def group_settled(r_hat: Floats, worth: Floats, effective: int) -> bool:
    """Sixteen half chains that are worth n draws have an R-hat of about 1 + 8 / n."""
    return bool(np.all((r_hat <= 1 + 8 / min(effective, 400)) & (worth >= effective)))


def subjects_settled(r_hat: Floats, worth: Floats, effective: int) -> Booleans:
    return (r_hat <= 1 + 20 / min(effective, 400)) & (worth >= effective / 4)


def memory(subjects: int, groups: int, size: int, effective: int) -> int:
    """Return the bytes that sampling comes to need: for copies of the draws, and for the guides."""
    draws = 2 * _KEPT * math.ceil(effective / 400) * LANES * size
    return subjects * (10 * draws + 600 * size**2) + groups * 48 * draws


class Draws(NamedTuple):
    """The outcome of sampling. Chains and their draws are the last two axes."""

    x: Floats  # (subjects, parameters, ...)
    laws: Floats  # (groups, mean or spread, parameters, ...)
    r_hat: Floats  # (subjects, parameters)
    effective: Floats


class Sampler:
    """With `group` None, the subjects share only the fixed prior."""

    def __init__(
        self,
        likelihood: Callable[[Integers, Floats], Floats],
        bounds: Floats,
        prior: Floats,
        group: Integers | None,
        peaks: Peaks,
        seed: int,
    ) -> None:
        count, _, size = peaks.places.shape
        self._likelihood, self._prior = likelihood, prior[:, :, None]
        self._pooled, self._everyone = group is not None, np.arange(count)
        self._group = np.zeros(count, np.int64) if group is None else group
        self._sizes = np.bincount(self._group)[:, None, None]
        self._rng = np.random.default_rng(seed)
        self._repeats = np.ones(count)
        self._turns = [self._everyone]
        self._open = np.ones(count, bool)  # the subjects whose chains go on

        self.laws = np.tile(self._prior[:2], (len(self._sizes), 1, 1, LANES))
        self._guides = Guides(peaks, prior, self._rng)
        near = peaks.heights > peaks.heights.max(axis=1, keepdims=True) - 5
        start = np.where(near, np.arange(LANES), peaks.heights.argmax(axis=1)[:, None])
        self.x = peaks.places[self._everyone[:, None], start].swapaxes(1, 2).copy()
        self._log_likelihood = likelihood(self._everyone, within(bounds, share(self.x)))
        self._subjects = moves.Subjects(
            self.x, self._log_likelihood, self._guides, bounds, self._group,
            *seeds.halves(seed),
        )  # fmt: skip
        for _ in range(8):  # under the wide prior, so that the chains start apart
            self._move(self._everyone)

        # A carrying move changes one parameter's mean and spread, or as the last kind all of them.
        self._masks = np.tile(np.vstack([np.eye(size), np.ones(size)]), 2)
        self._reach = np.tile(1 / np.sqrt(self._masks.sum(axis=1)), (len(self._sizes), 1))
        self._shape = np.eye(2 * size) / np.sqrt(self._sizes)
        self._need = np.ones(size + 1)

    def _move(self, subjects: Integers) -> None:
        self._subjects.wander(subjects, self.laws)
        points = self._subjects.points[: len(subjects)]
        self._subjects.settle(subjects, self._likelihood(subjects, points))

    def _draw_laws(self, normal: Floats, chi_square: Floats, exponential: Floats) -> None:
        """Draw the mean given the spread, and propose the spread from its likelihood."""
        centre, std, scale = self._prior
        mean, spread = self.laws.swapaxes(0, 1)
        total, squares = self._subjects.sums(self.laws).swapaxes(0, 1)
        weight = 1 / (spread * spread)
        precision = self._sizes * weight + std**-2
        step = (total * weight + (centre - mean) / std**2) / precision + normal / np.sqrt(precision)
        mean += step
        squares = np.maximum(squares + step * (self._sizes * step - 2 * total), 1e-30)
        new = np.sqrt(squares / chi_square)
        gain = np.log(new / spread) + (spread * spread - new * new) / (2 * scale**2)
        np.copyto(spread, new, where=gain + exponential > 0)

    def _carry(self, step: Floats, exponential: Floats) -> Floats:
        """Propose other laws, and return the share of each group's chains that accept."""
        centre, std, scale = self._prior
        new = self.laws + step
        possible = np.asarray((new[:, 1] > 1e-12).all(axis=1))
        np.copyto(new, self.laws, where=~possible[:, None, None])
        both = np.stack([self.laws, new])
        cost = (((both[:, :, 0] - centre) / std) ** 2 + (both[:, :, 1] / scale) ** 2).sum(axis=2)
        log_ratio = np.where(possible, (cost[0] - cost[1]) / 2 + exponential, -np.inf)
        self._subjects.carry(self.laws, new)
        values = self._likelihood(self._everyone, self._subjects.points)
        self._subjects.settle_groups(values, log_ratio)
        np.copyto(self.laws, new, where=(accepted := log_ratio > 0)[:, None, None])
        return np.asarray(accepted.sum(axis=1) / LANES)

    def _run(
        self, sweeps: int, every: int, tuning: bool, progress: Progress
    ) -> tuple[Floats, Floats]:
        """Return the subjects after `every` so many sweeps, and the laws after each."""
        rng, (groups, _, size, _) = self._rng, self.laws.shape
        kept = np.empty((sweeps // every, *self.x.shape), np.float32)
        laws = np.empty((sweeps, *self.laws.shape))
        shape = (sweeps, groups, size, LANES)
        normal, chi_square = rng.standard_normal(shape), rng.chisquare(self._sizes, shape)
        exponential = rng.standard_exponential((sweeps, groups, size + 1, LANES))
        kinds = rng.choice(size + 1, sweeps, p=self._need / self._need.sum())
        steps = self._shape @ rng.standard_normal((sweeps, groups, 2 * size, LANES))
        steps = (steps * self._masks[kinds, None, :, None]).reshape(laws.shape)
        for sweep, kind in enumerate(kinds):
            for subjects in self._turns:
                self._move(subjects)
            if self._pooled:
                self._draw_laws(normal[sweep], chi_square[sweep], exponential[sweep, :, 1:])
                step = steps[sweep] * self._reach[:, kind, None, None, None]
                accepted = self._carry(step, exponential[sweep, :, 0])
                if tuning:
                    self._reach[:, kind] *= np.exp(0.5 * (accepted - 0.3))
            laws[sweep] = self.laws
            if sweep % every == every - 1:
                kept[sweep // every] = self.x
            progress.add(1)
        draws: Any = np.moveaxis(kept, 0, -1)
        return draws, np.moveaxis(laws, 0, -1)

    def _retune(self, x: Floats, laws: Floats) -> None:
        centre, spread = laws[:, 0].mean(axis=(2, 3)), np.sqrt((laws[:, 1] ** 2).mean(axis=(2, 3)))
        self._guides.refit(x.reshape(*x.shape[:2], -1), centre[self._group], spread[self._group])
        if self._pooled:
            pooled = laws.reshape(len(laws), self._shape.shape[1], -1)
            covariances = np.array([np.cov(each) for each in pooled])
            self._shape = np.linalg.cholesky(covariances + 1e-9 * np.eye(pooled.shape[1]))
            need = 1 / diagnose(laws)[1].min(axis=(0, 1))
            self._need = np.append(need, need.mean()) ** 2

    def _share_effort(self, r_hat: Floats, worth: Floats, effective: int) -> None:
        """Give more moves in each sweep to the subjects whose chains are slow.

        Where a few hold up a large group, their moves may come to cost as much as all the others'.
        """
        behind, worth = ~subjects_settled(r_hat, worth, effective).all(axis=1), worth.min(axis=1)
        wanted = self._repeats * min(0.6 * np.median(worth), effective / 2) / worth
        most = max(_MOST_REPEATS, self._pooled * len(worth) // (behind.sum() + 1))
        wanted[behind] *= 4 if most > _MOST_REPEATS else 1
        self._repeats = np.round(wanted).clip(np.ceil(self._repeats / 2), most)
        turns = range(int(self._repeats[self._open].max()))
        self._turns = [np.flatnonzero(self._open & (self._repeats > turn)) for turn in turns]

    def sample(self, effective: int, progress: Progress) -> Draws:
        """Warm up, and draw until the chains agree and are worth `effective` draws, or give up."""
        for sweeps in _WINDOWS:
            x, laws = self._run(sweeps, math.ceil(sweeps / _KEPT), True, progress)
            self._retune(x[..., x.shape[-1] // 4 :], laws[..., sweeps // 4 :])
            if sweeps >= _KEPT:
                self._share_effort(*_diagnose_subjects(x), effective)
        kept = _KEPT * math.ceil(effective / 400)
        return (self._together if self._pooled else self._each_alone)(kept, effective, progress)

    def _each_alone(self, kept: int, effective: int, progress: Progress) -> Draws:
        """Double the chains of the subjects that have not settled, and leave the others."""
        every = 4 if effective > 100 else 1  # most subjects' draws are then nearly independent
        x, laws = self._run(2 * kept * every, every, False, progress)
        r_hat, worth = _diagnose_subjects(x)
        while True:
            self._open[:] = late = ~subjects_settled(r_hat, worth, effective).all(axis=1)
            if not late.any() or 2 * kept * every >= 20 * effective:
                return Draws(x, laws, r_hat, worth)
            self._retune(x, laws)
            self._share_effort(r_hat, worth, effective)
            more = self._run(2 * kept * every, every := 2 * every, False, progress)[0]
            x[late] = np.concatenate([x[late, ..., 1::2], more[late]], -1)
            r_hat[late], worth[late] = _diagnose_subjects(x[late])

    def _together(self, kept: int, effective: int, progress: Progress) -> Draws:
        every = 1 + (effective > 100)
        x, laws = self._run(kept * every, every, False, progress)
        while True:
            group_r_hat, group_worth = diagnose(laws)
            r_hat, worth = _diagnose_subjects(x)
            done = bool(subjects_settled(r_hat, worth, effective).all())
            done &= group_settled(group_r_hat, group_worth, effective)
            if done or laws.shape[-1] >= 20 * effective:
                return Draws(x, laws, r_hat, worth)
            if x.shape[-1] >= 2 * kept:
                self._retune(x, laws)
                self._share_effort(r_hat, worth, effective)
                x, every = x[..., 1::2], 2 * every
            more_x, more_laws = self._run(kept // 2 * every, every, False, progress)
            x, laws = np.concatenate([x, more_x], -1), np.concatenate([laws, more_laws], -1)


def _diagnose_subjects(x: Floats) -> tuple[Floats, Floats]:
    parts = [diagnose(x[first : first + _CHUNK]) for first in range(0, len(x), _CHUNK)]
    r_hat, effective = map(np.concatenate, zip(*parts, strict=True))
    return r_hat, effective

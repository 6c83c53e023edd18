"""Normal approximations to the parts of each subject's posterior, for csrc/fitting/moves.h."""

from __future__ import annotations

import numpy as np

from ptql._util.types import Floats
from ptql.fitting._maximize import Peaks

_WHOLE, _LAW = 0.1, 0.05  # the weights of the guide to all the draws, and of the group's law alone
_MEMORY = 4.0  # draws for each parameter that a part's earlier shape counts as
_CHUNK = 64  # subjects, whose temporary arrays then stay in the cache


class Guides:
    """For each subject: a guide to the whole posterior, the group's law, and one for each part.

    The parts start at the peaks that the searches found, and are then fitted to draws.
    """

    def __init__(self, peaks: Peaks, prior: Floats, rng: np.random.Generator) -> None:
        count, parts, size = peaks.places.shape
        self.precision = np.zeros((count, parts + 2, size, size))
        self.shift = np.zeros((count, parts + 2, size))
        self.weight = np.tile([_WHOLE, _LAW, *np.zeros(parts)], (count, 1))
        variances, axes = np.linalg.eigh(np.nan_to_num(peaks.covariances).clip(-1e6, 1e6))
        root = axes * np.sqrt(variances.clip(1e-8, prior[1].max() ** 2))[..., None, :]
        self._covariances = root @ root.swapaxes(2, 3)
        # Searches often share a peak, and equal parts would never separate.
        self._means = peaks.places + (root @ rng.normal(0, 0.5, (parts, size, 1)))[..., 0]
        self._shares = np.full((count, parts), 1 / parts)
        best = np.arange(count), peaks.heights.argmax(axis=1)
        self._publish(peaks.places[best], self._covariances[best], *prior[:2, None])

    def refit(self, draws: Floats, centre: Floats, spread: Floats) -> None:
        """Follow draws of shape (subjects, parameters, draws), made under about this law."""
        mean = draws.mean(axis=2, dtype=float)
        whole = np.empty_like(self._covariances[:, 0])
        for rows in (slice(first, first + _CHUNK) for first in range(0, len(draws), _CHUNK)):
            whole[rows] = self._refit_parts(
                rows, draws[rows] - mean[rows, :, None], mean[rows, None]
            )
        self._publish(mean, whole, centre, spread)

    def _refit_parts(self, rows: slice, gaps: Floats, origin: Floats) -> Floats:
        """Take a few steps of expectation-maximisation, and return the covariance of all draws."""
        count, size, length = gaps.shape
        products = (gaps[:, :, None] * gaps[:, None]).reshape(count, -1, length)
        features = np.concatenate([np.ones((count, 1, length)), gaps, products], axis=1)
        means, covariances = self._means[rows] - origin, self._covariances[rows]
        shares, memory = self._shares[rows], _MEMORY * size
        earlier_means, earlier_squares = means, covariances + means[..., None] * means[:, :, None]
        for _ in range(3):
            precisions = np.linalg.inv(covariances)
            pulls = (precisions @ means[..., None])[..., 0]
            level = (
                np.log(shares) - ((pulls * means).sum(2) + np.linalg.slogdet(covariances)[1]) / 2
            )
            quadratic = precisions.reshape(count, -1, size * size) / -2
            logs = np.concatenate([level[..., None], pulls, quadratic], axis=2) @ features
            logs -= logs.max(axis=1, keepdims=True)
            belongs = np.exp(logs.clip(-50), dtype=np.float32)
            belongs /= belongs.sum(axis=1, keepdims=True)
            sums = belongs.astype(float) @ features.swapaxes(1, 2)
            totals = sums[..., :1] + memory
            means = (sums[..., 1 : size + 1] + memory * earlier_means) / totals
            squares = sums[..., size + 1 :].reshape(covariances.shape) + memory * earlier_squares
            covariances = squares / totals[..., None] - means[..., None] * means[:, :, None]
            covariances += 1e-10 * np.eye(size)
            shares = totals[..., 0] / totals.sum(axis=1)
        self._means[rows], self._covariances[rows], self._shares[rows] = (
            means + origin,
            covariances,
            shares,
        )
        return np.asarray(products.mean(axis=2).reshape(count, size, size))

    def _publish(self, mean: Floats, covariance: Floats, centre: Floats, spread: Floats) -> None:
        """Divide each normal by the law that it came under, which leaves the likelihood's part."""
        means = np.concatenate([mean[:, None], self._means], axis=1)
        outer = spread[:, None, :, None] * spread[:, None, None, :]
        covariances = np.concatenate([covariance[:, None], self._covariances], axis=1)
        variances, axes = np.linalg.eigh(covariances / outer)
        gained = np.maximum(1 / variances.clip(1e-8) - 1, 0)
        precision = (axes * gained[..., None, :]) @ axes.swapaxes(2, 3) / outer
        shift = (precision @ means[..., None])[..., 0] + (means - centre[:, None]) / spread[
            :, None
        ] ** 2
        fitted = [0, *range(2, self.weight.shape[1])]
        self.precision[:, fitted], self.shift[:, fitted] = precision, shift
        self.weight[:, 2:] = (1 - _WHOLE - _LAW) * self._shares

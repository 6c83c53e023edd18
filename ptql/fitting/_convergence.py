"""Whether chains agree, and how many independent draws they are worth."""

from __future__ import annotations

import numpy as np
from scipy import fft

from ptql._util.types import Floats


def diagnose(draws: Floats) -> tuple[Floats, Floats]:
    """Return split R-hat and the effective number of draws, of shape (..., chains, draws).

    The autocorrelations are summed in pairs while these stay positive and falling (Geyer's rule).
    """
    half = draws.shape[-1] // 2
    chains = np.ascontiguousarray(draws[..., -2 * half :]).reshape(*draws.shape[:-2], -1, half)
    means = chains.mean(axis=-1)
    length = fft.next_fast_len(2 * half, real=True)
    spectrum = fft.rfft(chains - means[..., None], length)
    power = (spectrum.real**2 + spectrum.imag**2).mean(axis=-2)
    covariance = fft.irfft(power, length)[..., : half - half % 2] / half
    inside = covariance[..., :1] * half / (half - 1) + 1e-30
    total = covariance[..., :1] + means.var(axis=-1, ddof=1, keepdims=True) + 1e-30
    correlation = 1 - (covariance[..., :1] - covariance) / total
    pairs = np.minimum.accumulate(correlation[..., ::2] + correlation[..., 1::2], axis=-1)
    time = np.maximum(2 * pairs.clip(0).sum(axis=-1) - 1, 1)
    return np.sqrt(total / inside)[..., 0], chains.shape[-2] * half / time

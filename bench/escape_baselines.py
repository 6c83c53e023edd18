"""Forward flux in Numba, written for one model: a coin's reward, and a logistic curve.

The table is one number in a register, and the random numbers are an inlined SplitMix64.
"""

import math

import numpy as np
from numba import njit

PILOT_TRIALS, REPLICAS = 400, 16
LUCKY = np.uint64(0.2 * 2**64)


@njit(inline="always")
def word(state):
    state += np.uint64(0x9E3779B97F4A7C15)
    z = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state, z ^ (z >> np.uint64(31))


@njit(inline="always", fastmath=True, error_model="numpy")
def step(q, rate, state):
    state, z = word(state)
    reward = 1.0 + 5.0 * (z < LUCKY)
    return q + rate * (reward - q) + 8 * rate / (1 + math.exp(6 - q)), state


@njit(fastmath=True, error_model="numpy")
def crossings(q, rate, low, high, count, state):
    """Return `count` values just past the first level, and the rate at which they came."""
    found, steps = np.empty(count), 0
    for i in range(count):
        while q > low:
            q, state = step(q, rate, state)
            steps += 1
        while q < high:
            q, state = step(q, rate, state)
            steps += 1
        found[i] = q
    return found, count / steps, state


@njit(fastmath=True, error_model="numpy")
def stage(starts, weights, count, rate, floors, high, state):
    """Return the trials that rose, their weights, and the peak of every trial.

    A third of the trials that fall to a floor before the last go on, with thrice the weight.
    """
    ends, shares, peaks, risen = np.empty(count), np.empty(count), np.empty(count), 0
    spacing, parent, edge = weights.sum() / count, 0, weights[0]
    for i in range(count):
        while edge < (i + 0.5) * spacing:
            parent += 1
            edge += weights[parent]
        q = peak = starts[parent]
        share = 1.0
        for low in floors:
            while low < q < high:
                q, state = step(q, rate, state)
                peak = max(peak, q)
            state, z = word(state)
            if q >= high or z % np.uint64(3):
                break
            share *= 3
        peaks[i] = peak
        if q >= high:
            ends[risen], shares[risen] = q, share
            risen += 1
    return ends[:risen], shares[:risen], peaks, state


@njit
def floors_for(levels, low, thin):
    below = levels[: max(len(levels) - 2, 0)][::-2][:5] if thin else levels[:0]
    return np.append(below, low)


@njit(fastmath=True, error_model="numpy")
def forward_flux(start, goal, rate, trials, thin, seed):
    """Return the mean time and its relative standard error. `thin` drops trials that fall far."""
    state, settled = word(np.uint64(seed))[1], np.full(128, start)
    for i in range(128):
        for _ in range(int(5 / rate)):
            settled[i], state = step(settled[i], rate, state)
    low, levels = np.median(settled), np.array([np.quantile(settled, 0.84)])
    starts, _, state = crossings(start, rate, low, levels[0], PILOT_TRIALS // 2, state)
    weights = np.ones(len(starts))
    while levels[-1] < goal:
        floors = floors_for(levels, low, thin)
        peaks = stage(starts, weights, PILOT_TRIALS, rate, floors, goal, state)[2]
        levels = np.append(levels, min(np.quantile(peaks, 2 / 3), goal))
        starts, weights, _, state = stage(
            starts, weights, PILOT_TRIALS, rate, floors, levels[-1], state
        )
    rates = np.empty(REPLICAS)
    for replica in range(REPLICAS):
        starts, rates[replica], state = crossings(start, rate, low, levels[0], trials // 2, state)
        weights = np.ones(len(starts))
        for k in range(1, len(levels)):
            floors = floors_for(levels[:k], low, thin)
            starts, weights, _, state = stage(
                starts, weights, trials, rate, floors, levels[k], state
            )
            rates[replica] *= weights.sum() / trials
    return 1 / rates.mean(), rates.std() / rates.mean() / math.sqrt(REPLICAS - 1)

"""Fit a model of your own, compiled by Numba: ORL (Haines et al. 2018) on a gambling task."""

import numba
import numpy as np

from ptql import fitting
from ptql.fitting import Free


@numba.njit
def orl(parameters, state, action, reward, logits):
    """Learn each deck's value and frequency of wins, and keep a fading trace of the last choice."""
    reward_rate, punishment_rate, decay, frequency_weight, perseverance_weight = parameters
    decks, kept = logits.shape[1], 3.0**-decay
    value, frequency, trace = np.zeros(decks), np.zeros(decks), np.zeros(decks)
    for t, taken in enumerate(action):
        x = reward[t] / 100
        own, other = (reward_rate, punishment_rate) if x >= 0 else (punishment_rate, reward_rate)
        for a in range(decks):
            logits[t, a] = (
                value[a] + frequency_weight * frequency[a] + perseverance_weight * trace[a]
            )
            if a == taken:
                value[a] += own * (x - value[a])
                frequency[a] += own * (np.sign(x) - frequency[a])
                trace[a] = 1
            else:
                frequency[a] += other * (-np.sign(x) / (decks - 1) - frequency[a])
            trace[a] *= kept


ORL = fitting.Custom(
    orl,
    {
        "reward_rate": Free(0, 1),
        "punishment_rate": Free(0, 1),
        "decay": Free(0, 5),
        "frequency_weight": Free(-10, 10),
        "perseverance_weight": Free(-10, 10),
    },
    name="ORL",
)


def main():
    rng, subjects, trials = np.random.default_rng(0), 12, 80
    losses = (rng.random((subjects, trials, 4)) < [0.5, 0.1, 0.5, 0.1]) * [250, 1250, 50, 250]
    choices = fitting.simulate(
        ORL,
        [100, 100, 50, 50] - losses,
        subjects=subjects,
        seed=rng,
        reward_rate=rng.uniform(0.1, 0.4, subjects),
        punishment_rate=rng.uniform(0.05, 0.2, subjects),
        decay=0.5,
        frequency_weight=2,
        perseverance_weight=2,
    )
    print(fitting.compare([ORL, fitting.pvl_delta(100)], choices, method="map", seed=1))


if __name__ == "__main__":
    main()

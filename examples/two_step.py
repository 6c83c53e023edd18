"""Fit a model of your own, in vectorised NumPy: the hybrid of Daw et al. (2011).

In state 0, action a commonly leads to state 1 + a. State 1 offers the actions 0 and 1. State 2
offers the same labels, or 2 and 3.
"""

import numpy as np

from ptql import fitting
from ptql.fitting import Free

COMMON = 0.7


def hybrid(batch, rate_1, rate_2, sharpness_1, sharpness_2, eligibility, planning, stickiness):
    """Mix a model-free value of the first action with one planned from the second stage."""
    blocks = np.arange(len(rate_1))
    q = np.zeros((3, batch.actions, len(blocks)))
    last = np.full(len(blocks), -1)
    for t, (state, action, reward) in enumerate(zip(*batch[:3], strict=True)):
        if t % 2 == 0:
            best = q[1:].max(axis=1)  # no reward is negative, so an action not on offer never wins
            values = (1 - planning) * q[0]
            values[:2] += planning * (COMMON * best + (1 - COMMON) * best[::-1])
            values += stickiness * (np.arange(batch.actions)[:, None] == last)
            yield (sharpness_1 * values).T
            last = action
        else:
            yield sharpness_2[:, None] * q[state, :, blocks]
            first, second = q[0, last, blocks], q[state, action, blocks]
            q[0, last, blocks] += rate_1 * (second - first + eligibility * (reward - second))
            q[state, action, blocks] += rate_2 * (reward - second)


HYBRID = fitting.Custom(
    hybrid,
    {
        "rate_1": Free(0, 1),
        "rate_2": Free(0, 1),
        "sharpness_1": Free(0, 30),
        "sharpness_2": Free(0, 30),
        "eligibility": Free(0, 1),
        "planning": Free(0, 1),
        "stickiness": Free(-1, 1),
    },
)


def step(trial, state, action, rng):
    """The chances of a reward drift slowly, each in its own phase."""
    second = state > 0
    chance = 0.5 + 0.3 * np.sin(trial / 15 + 1.6 * (2 * state + action))
    rare = rng.random(len(state)) > COMMON
    return second & (rng.random(len(state)) < chance), 1 + (action ^ rare), second


def main():
    truth = {"rate_1": 0.5, "rate_2": 0.5, "sharpness_1": 6, "sharpness_2": 5, "eligibility": 0.5}
    choices = fitting.simulate(
        HYBRID,
        fitting.Task(step, actions=2, states=3),
        trials=120,
        seed=0,
        planning=np.repeat([0.05, 0.95], 5),
        stickiness=0.05,
        **truth,
    )
    planning = fitting.fit(HYBRID, choices, method="map", starts=8, seed=1).parameters["planning"]
    print(f"habitual subjects plan with weight {planning[:5].mean():.2f}")
    print(f"goal-directed subjects plan with weight {planning[5:].mean():.2f}")


if __name__ == "__main__":
    main()

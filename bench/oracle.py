"""The iteration as it is written on paper, in plain NumPy, for many runs at once.

The tests compare the kernel's law with it, and the benchmark the kernel's speed. It takes only
numbers from the model: the valuation and the step sizes are plain functions of the caller's.
"""

from collections.abc import Callable

import numpy as np

import ptql
from bench.baselines import cosine

Function = Callable[[np.ndarray], np.ndarray]


def choose(
    values: np.ndarray, epsilon: float, half_width: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's epsilon-greedy action, and its value as it was seen through the noise."""
    rows, seen = np.arange(len(values)), values - half_width * cosine(rng, values.shape)
    lots = 1 + rng.random(values.shape)
    best = (lots * (seen == seen.max(axis=1, keepdims=True))).argmax(axis=1)
    others = (1 + rng.random(values.shape)) * (values > -np.inf)
    others[rows, best] = 0.5  # wins only if it is alone
    action = np.where(rng.random(len(rows)) < epsilon, others.argmax(axis=1), best)
    return action, seen[rows, action]


def iterate(
    model: ptql.Model,
    u: Function,
    step_size: Function,
    q0: np.ndarray | float,
    steps: int,
    runs: int,
    rng: np.random.Generator,
    *,
    clock: str = "global",
    restart: int | None = None,
    on_error: bool = False,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the final Q and the visits. With `on_error`, u is applied to Q-learning's TD error."""
    mdp, run = model.mdp, np.arange(runs)
    q = np.tile(np.where(mdp.available, q0, -np.inf), (runs, 1, 1))
    visits = np.zeros(q.shape, np.int64)
    cumulative, open_pairs = np.append(0, mdp.probability.cumsum()), np.flatnonzero(mdp.available)

    def pick(runs: np.ndarray, state: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return choose(q[runs, state], model.epsilon, model.half_width, rng)

    def begin(runs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        state = rng.choice(mdp.states, len(runs), p=mdp.initial)
        return state, pick(runs, state)[0]

    state, action = begin(run)
    for n in range(1, steps + 1):
        pair = state * mdp.actions + action
        first, last = mdp.offsets[pair], mdp.offsets[pair + 1] - 1
        drawn = cumulative.searchsorted(cumulative[first] + rng.random(runs), "right") - 1
        outcome = np.minimum(drawn, last)
        reward, ended = mdp.reward[outcome], mdp.terminated[outcome]
        next_state = mdp.next_state[outcome]
        next_action, seen = pick(run, next_state)
        old = q[run, state, action]
        if on_error:
            best = np.where(ended, 0, q[run, next_state].max(axis=1))
            change = u(reward + mdp.discount * best - old)
        elif model.distort == "future":
            change = reward + mdp.discount * u(np.where(ended, 0, seen)) - old
        else:
            change = u(reward + mdp.discount * np.where(ended, 0, seen)) - old
        visits[run, state, action] += 1
        count = visits[run, state, action] if clock == "pair" else n
        q[run, state, action] = old + step_size(count) * change
        state, action = next_state, next_action
        if restart and n % restart == 0:
            state, action = np.divmod(rng.choice(open_pairs, runs), mdp.actions)
        elif ended.any():
            state[ended], action[ended] = begin(run[ended])
    return q, visits

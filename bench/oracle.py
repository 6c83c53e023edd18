"""The iteration as it is written on paper, in plain NumPy, for many runs at once.

The tests compare the kernel's law with it, and the benchmark the kernel's speed. It takes only
numbers from the model: the valuation and the step sizes are plain functions of the caller's.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

import ptql
from bench.baselines import cosine

Function = Callable[[np.ndarray], np.ndarray]
STANDARD_DRAWS = {
    ptql.CosineNoise: cosine,
    ptql.UniformNoise: lambda rng, shape: rng.uniform(-1, 1, shape),
    ptql.NormalNoise: lambda rng, shape: rng.standard_normal(shape),
}


def perceive(values: np.ndarray, noise: Any, rng: np.random.Generator) -> np.ndarray:
    """Return the values less fresh noise."""
    if noise is None:
        return values
    (size,) = noise.parameters.values()
    return values - size * STANDARD_DRAWS[type(noise)](rng, values.shape)


def choose_softmax(
    values: np.ndarray, rule: ptql.Softmax, last: np.ndarray, noise: Any, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's softmax action, and its value as it was seen through the noise."""
    seen, available = perceive(values, noise, rng), values > -np.inf
    repeats = np.arange(values.shape[1]) == last[:, None]
    exponents = rule.inverse_temperature * np.where(available, seen, 0) + rule.stickiness * repeats
    weights = np.where(rng.random((len(seen), 1)) < rule.lapse, 1, np.exp(exponents)) * available
    cumulative = weights.cumsum(axis=1)
    action = (cumulative < rng.random((len(seen), 1)) * cumulative[:, -1:]).sum(axis=1)
    return action, seen[np.arange(len(seen)), action]


def choose(
    values: np.ndarray, epsilon: float, noise: Any, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's epsilon-greedy action, and its value as it was seen through the noise."""
    rows, seen = np.arange(len(values)), perceive(values, noise, rng)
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
    visits, last = np.zeros(q.shape, np.int64), np.full(q.shape[:2], -1)
    cumulative, open_pairs = np.append(0, mdp.probability.cumsum()), np.flatnonzero(mdp.available)

    def pick(runs: np.ndarray, state: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if isinstance(model.choice, ptql.EpsilonGreedy):
            return choose(q[runs, state], model.epsilon, model.noise, rng)
        action, seen = choose_softmax(
            q[runs, state], model.choice, last[runs, state], model.noise, rng
        )
        last[runs, state] = action
        return action, seen

    def begin(runs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        state = rng.choice(mdp.states, len(runs), p=mdp.initial)
        return state, pick(runs, state)[0]

    state, action = begin(run)
    for n in range(1, steps + 1):
        pair = state * mdp.actions + action
        first, final = mdp.offsets[pair], mdp.offsets[pair + 1] - 1
        drawn = cumulative.searchsorted(cumulative[first] + rng.random(runs), "right") - 1
        outcome = np.minimum(drawn, final)
        reward, ended = mdp.reward[outcome], mdp.terminated[outcome]
        next_state = mdp.next_state[outcome]
        next_action, seen = np.zeros(runs, int), np.zeros(runs)
        next_action[~ended], seen[~ended] = pick(run[~ended], next_state[~ended])
        old = q[run, state, action]
        if on_error:
            best = np.where(ended, 0, q[run, next_state].max(axis=1))
            change = u(reward + mdp.discount * best - old)
        elif model.distort == "future":
            change = reward + mdp.discount * u(seen) - old
        else:
            change = u(reward + mdp.discount * seen) - old
        visits[run, state, action] += 1
        count = visits[run, state, action] if clock == "pair" else n
        q[run, state, action] = old + step_size(count) * change
        state, action = next_state, next_action
        if ended.any():
            state[ended], action[ended] = begin(run[ended])
        if restart and n % restart == 0:
            state, action = np.divmod(rng.choice(open_pairs, runs), mdp.actions)
    return q, visits

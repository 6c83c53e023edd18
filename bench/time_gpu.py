"""Ensembles on a GPU beside JAX on the same card, in float64, from call to result."""

import os
import time
from functools import cache, partial

import numpy as np

import ptql
from bench import baselines
from bench.timing import best_seconds, geometric_mean, print_table
from ptql._learning.runs.cuda import gpu_name
from ptql.schedules import Harmonic

STEPS = 20_000
RUNS = {(4, 2): 2**20, (10, 4): 2**19, (20, 20): 2**17, (100, 10): 2**16}


@cache
def jax_learner():
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # leave CuPy some of the card
    import jax
    from jax import numpy as jnp

    jax.config.update("jax_enable_x64", True)

    def run(key, cdf, rewards, q0, params, steps):
        discount, height, steepness, midpoint, half_width, epsilon = params
        states, actions = q0.shape

        def choose(row, u):
            y, coin = 2 * u[3 : 3 + actions] - 1, u[3 + actions :]
            y = jnp.where(2 * coin > 1 + jnp.cos(jnp.pi * y), jnp.sign(y) - y, y)
            seen = row - half_width * y
            best, other = seen.argmax(), (u[2] * (actions - 1)).astype(int)
            action = jnp.where(u[1] < epsilon, other + (other >= best), best)
            return action, seen[action]

        def draw(n):
            return jax.random.uniform(jax.random.fold_in(key, n), (3 + 2 * actions,))

        def step(carry, n):
            (q, state, action), u = carry, draw(n)
            after = (cdf[state, action, :-1] < u[0]).sum()
            chosen, seen = choose(q[after], u)
            felt = height * jax.nn.sigmoid(steepness * (seen - midpoint))
            error = rewards[state, action] + discount * felt - q[state, action]
            return (q.at[state, action].add(error / ((n + 99) // 100)), after, chosen), None

        first = draw(0)
        state = (first[0] * states).astype(int)
        start = q0, state, choose(q0[state], first)[0]
        return jax.lax.scan(step, start, jnp.arange(1, steps + 1))[0][0]

    @partial(jax.jit, static_argnames=("steps", "runs"))
    def ensemble(cdf, rewards, q0, params, steps, runs):
        keys = jax.random.split(jax.random.key(1), runs)
        return jax.vmap(lambda key: run(key, cdf, rewards, q0, params, steps))(keys)

    return ensemble


def contenders(states, actions, params=baselines.PARAMS):
    """Return ptql's and JAX's function from steps and runs to the final tables."""
    transitions, rewards, q0 = baselines.problem(states, actions, False, np.random.default_rng(0))
    discount, *curve, half_width, epsilon = params
    mdp, noise = ptql.MDP(transitions, rewards, discount), ptql.CosineNoise(half_width)
    model = ptql.Model(mdp, ptql.Logistic(*curve), noise=noise, epsilon=epsilon)

    def ours(steps, runs, device="cuda"):
        return ptql.learn_many(
            model, steps, runs, q0=q0, step_size=Harmonic(100), restart=None, seed=1,
            progress=False, device=device,
        ).q  # fmt: skip

    def theirs(steps, runs):
        return np.asarray(jax_learner()(transitions.cumsum(2), rewards, q0, params, steps, runs))

    return ours, theirs


def main() -> None:
    if (name := gpu_name()) is None:
        print("\nThe GPU benchmark needs CuPy and an NVIDIA GPU; nothing was timed.")
        return
    try:
        jax_learner()
    except ImportError:
        print("\nThe GPU benchmark needs JAX with CUDA; nothing was timed.")
        return
    import jax

    if jax.default_backend() != "gpu":
        print("\nJAX does not see the GPU; nothing was timed.")
        return
    rows = []
    for (states, actions), runs in RUNS.items():
        ours, theirs = contenders(states, actions)
        begun = time.perf_counter()
        ours(1, 1)
        first_call = time.perf_counter() - begun
        seconds = [best_seconds(partial(each, STEPS, runs)) for each in (ours, theirs)]
        wins = (
            n
            for n in (2**k for k in range(3, 15))
            if best_seconds(partial(ours, STEPS, n)) < best_seconds(partial(ours, STEPS, n, "cpu"))
        )
        rates = [STEPS * runs / each / 1e9 for each in seconds]
        size, ratio = f"{states}x{actions}", rates[0] / rates[1]
        rows.append([size, runs, first_call, next(wins, "never"), *rates, ratio])
    rows.append(["geometric mean", *[""] * 5, geometric_mean(row[-1] for row in rows)])
    header = ["model", "runs", "first call, s", "runs that beat one core", "ptql", "JAX", "ratio"]
    print_table(f"Billions of steps a second on {name}, in runs of {STEPS:,}", header, rows)

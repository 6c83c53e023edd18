"""The hierarchical PVL-Delta model in NumPyro, with the default priors of `fitting.fit`."""

import time

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from numpyro import distributions
from numpyro.diagnostics import effective_sample_size
from numpyro.infer import NUTS

from bench.fit_baselines import HIGH, jax_cost

jax.config.update("jax_enable_x64", True)
jax.config.update("jax_cpu_enable_async_dispatch", False)


def log_odds(x):
    return 0.07056 * x**3 + 1.5976 * x


def model(decks, outcomes):
    """Non-centred, as hBayesDM writes it."""
    mean = numpyro.sample("mean", distributions.Normal().expand([4]))
    spread = numpyro.sample("spread", distributions.HalfNormal().expand([4]))
    z = numpyro.sample("z", distributions.Normal().expand([len(decks), 4]))
    numpyro.factor(
        "choices", -jax.vmap(jax_cost)(log_odds(mean + spread * z), decks, outcomes).sum()
    )


def sample(decks, outcomes, effective=400, warm_up=500, batch=250, most=11_000, seed=0):
    """Draw until each group parameter has `effective` draws, or there are `most`.

    Returns the CPU seconds without compilation, the least effective draws, and the subjects' draws.
    """
    kernel = NUTS(model)
    state = kernel.init(jax.random.PRNGKey(seed), warm_up, model_args=(decks, outcomes))
    constrain = kernel.postprocess_fn((decks, outcomes), {})

    def step(state, _):
        state = kernel.sample(state, (decks, outcomes), {})
        return state, constrain(state.z)

    advance = jax.jit(lambda state: jax.lax.scan(step, state, length=batch)).lower(state).compile()
    start, batches, least = time.process_time(), [], 0
    while least < effective and len(batches) * batch < most:
        state, draws = jax.block_until_ready(advance(state))
        if state.i > warm_up:
            batches.append(draws)
            mean, spread, z = (
                np.concatenate([b[k] for b in batches]) for k in ("mean", "spread", "z")
            )
            least = effective_sample_size(np.hstack([mean, spread])[None]).min()
    seconds = time.process_time() - start
    x = mean[:, None] + spread[:, None] * z
    return seconds, float(least), np.asarray(jnp.array(HIGH) * jax.nn.sigmoid(log_odds(x)))

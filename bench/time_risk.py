"""VaR, CVaR and EVaR beside skfolio, on one thread."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from skfolio import measures

from bench.timing import best_seconds, geometric_mean, print_table
from ptql import risk
from ptql._util.types import Floats

TAIL = 0.05
PEERS = {"var": measures.value_at_risk, "cvar": measures.cvar, "evar": measures.evar}


def evar_by_column(rewards: Floats, confidence: float, weights: Floats | None) -> list[float]:
    """skfolio's EVaR takes one sample at a time."""
    return [measures.evar(column, confidence, weights) for column in rewards.T]


def compare(name: str, rewards: Floats, weights: Floats | None) -> tuple[float, float, float]:
    """Return our microseconds, skfolio's, and their ratio."""
    ours = partial(getattr(risk, name), rewards=rewards, tail=TAIL, weights=weights)
    peer = evar_by_column if name == "evar" and rewards.ndim == 2 else PEERS[name]
    theirs = partial(peer, rewards, 1 - TAIL, weights)
    # skfolio reports the risk of rewards as a loss.
    np.testing.assert_allclose(ours(), np.negative(theirs()), rtol=1e-7, atol=1e-12)
    our_time, their_time = (best_seconds(job, budget=0.2) for job in (ours, theirs))
    return 1e6 * our_time, 1e6 * their_time, their_time / our_time


def awkward_samples(rng: np.random.Generator, count: int) -> Iterator[tuple[str, Floats]]:
    ramp = np.linspace(-1, 1, count)
    yield "sorted", ramp
    yield "rising, then falling", -abs(ramp)
    yield "constant", np.ones(count)
    yield "100 distinct values", rng.integers(100, size=count).astype(float)
    yield "Cauchy", rng.standard_cauchy(count)
    yield "batch of samples of 50", rng.standard_normal((50, count // 50))


def main() -> None:
    rng = np.random.default_rng(0)
    columns = ("ptql µs", "skfolio µs", "skfolio / ptql")
    rows = []
    for shape in ((1000,), (1_000_000,), (1000, 1000)):
        rewards, label = rng.standard_normal(shape), " × ".join(f"{side:,}" for side in shape)
        for weighted, weights in (("no", None), ("yes", rng.dirichlet(np.ones(shape[0])))):
            rows += [(name, label, weighted, *compare(name, rewards, weights)) for name in PEERS]
    print_table(
        "Risk measures of normal samples, beside skfolio",
        ("measure", "size", "weights", *columns),
        rows,
    )
    ratios = [row[-1] for row in rows]
    print(
        f"\nskfolio / ptql: geometric mean {geometric_mean(ratios):.1f}x, least {min(ratios):.1f}x"
    )

    print_table(
        "Risk measures of 1,000,000 awkward values, beside skfolio",
        ("measure", "sample", *columns),
        [
            (name, label, *compare(name, rewards, None))
            for label, rewards in awkward_samples(rng, 1_000_000)
            for name in PEERS
            if name != "evar" or rewards.ndim == 1  # skfolio would loop for seconds
        ],
    )

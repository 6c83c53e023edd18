"""Check the intervals of `ptql.escape` against exact values, and against plain runs.

It takes about ten minutes: python -m bench.check_escape [coverage | plain | learners]
"""

import itertools
import math
import sys
from collections import defaultdict
from collections.abc import Iterable
from functools import partial

import numpy as np

import ptql
from ptql import escape, meanfield
from tests.escape.cases import A_LOW, CHANCES, TIMES, A, random_curved_model

SEEDS, QUICK, MODELS, RUNS = 200, 6, 20, 400
LONGEST = 4e6  # steps, up to which plain runs are feasible


def coverage() -> None:
    """Every seed estimates the times of A and B, and in turn one of the slower exact cases."""
    ratios, covered = defaultdict(list), defaultdict(int)

    def count(exact: float, value: float, interval: tuple[float, float]) -> None:
        ratios[exact].append(value / exact)
        covered[exact] += interval[0] <= exact <= interval[1]

    for seed in range(SEEDS):
        shared = {"seed": seed, "time_limit": None}
        turn = [*TIMES[QUICK:], *CHANCES][seed % (len(TIMES) - QUICK + len(CHANCES))]
        for *case, rate, exact in (*TIMES[:QUICK], turn):
            if case:
                found = escape.mean_time(*case, step_size=rate, **shared)
                count(exact, found.steps, found.interval)
            else:
                falling = {"steps": 1000, "step_size": ptql.schedules.Polynomial(0.6, offset=rate)}
                fall = escape.chance(A, A_LOW, escape.Above(6), **falling, **shared)
                count(exact, fall.probability, fall.interval)
        if (seed + 1) % 10 == 0:
            print(f"{sum(covered.values())} of {sum(map(len, ratios.values()))} intervals cover")
            for exact, each in ratios.items():
                print(f"  {exact:.4g}: {covered[exact]} of {len(each)}, ratio {np.mean(each):.3f}")


LEARNERS = {
    "default": {},
    "rare exploration": {"choice": ptql.EpsilonGreedy(0.003)},
    "no exploration": {"choice": ptql.EpsilonGreedy(0)},
    "noise": {"noise": ptql.CosineNoise(0.5)},
    "softmax": {"choice": ptql.Softmax(4)},
}


def bistable_models(**parts: object):
    """Yield models with two stable equilibria, both of which the largest steps soon leave."""
    for seed in itertools.count():
        model = random_curved_model(seed).replace(**parts)
        if len(wells := meanfield.equilibria(model, time_limit=600).stable) == 2 and all(
            long_stay(model, each, 1) == 0 for each in wells[: 1 if parts else 2]
        ):
            yield model, wells


def long_stay(model: ptql.Model, start: meanfield.Equilibrium, tries: int = 60) -> float:
    """Return a step size at which a stay takes some hundreds of thousands of steps, or 0."""
    for rate in 0.9 ** np.arange(tries):
        runs = escape.first_passage(
            model, start, None, runs=16, step_size=rate, max_steps=150_000, seed=0
        )
        if runs.censored >= 9:
            return float(rate)
    return 0.0


def compare(
    model: ptql.Model, start: meanfield.Equilibrium, seed: int
) -> tuple[float, bool] | None:
    """Return the standard errors from plain runs, and whether the interval holds their mean."""
    if not (rate := long_stay(model, start)):
        return None
    found = escape.mean_time(model, start, step_size=rate, seed=seed, time_limit=20)
    print(model.mdp.available.shape, f"{rate:.3f}", found, end=" ")
    if not found.steps < LONGEST:
        print("is not compared", flush=True)
        return None
    steps = escape.first_passage(
        model, start, None, runs=RUNS, step_size=rate, max_steps=2**40, seed=1000 + seed
    ).steps
    error = steps.std(ddof=1) / steps.mean() / math.sqrt(RUNS)
    z = math.log(found.steps / steps.mean()) / math.hypot(found.rel_error, error)
    print(f"plain {steps.mean():.3g}, z = {z:+.1f}", flush=True)
    return z, found.interval[0] <= steps.mean() <= found.interval[1]


def plain(names: Iterable[str], count: int) -> None:
    for name in names:
        models = enumerate(itertools.islice(bistable_models(**LEARNERS[name]), count))
        results = [
            compare(model, start, seed) for seed, (model, wells) in models for start in wells
        ]
        z, covered = np.transpose([each for each in results if each is not None])
        print(
            f"{name}: of {len(z)} times compared, {(abs(z) < 2).sum()} agree within two standard "
            f"errors and {(abs(z) < 3).sum()} within three; {covered.sum():.0f} intervals hold the "
            f"plain mean; the mean z is {z.mean():+.2f}"
        )


if __name__ == "__main__":
    jobs = {
        "coverage": coverage,
        "plain": partial(plain, ["default"], MODELS),
        "learners": partial(plain, list(LEARNERS)[1:], MODELS // 4),
    }
    for name in sys.argv[1:] or jobs:
        jobs[name]()

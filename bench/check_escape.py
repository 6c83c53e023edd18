"""Check the intervals of `ptql.escape` against exact values, and against plain runs.

It takes about six minutes: python -m bench.check_escape [coverage | plain]
"""

import itertools
import math
import sys
from collections import defaultdict

import numpy as np

import ptql
from ptql import escape, meanfield
from tests.escape.cases import A_LOW, CHANCES, TIMES, A

SEEDS, QUICK, MODELS, RUNS = 200, 6, 20, 100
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


def bistable_models():
    """Yield models with two stable equilibria, both of which the largest steps soon leave."""
    for seed in itertools.count():
        rng = np.random.default_rng(seed)
        mdp = ptql.mdps.random(
            rng.integers(3, 9), rng.integers(2, 5), 0.8, rewards=(0, 4), seed=seed
        )
        luck = rng.uniform(0, 2.5) * rng.normal(size=len(mdp.reward))
        mdp = mdp.replace(rewards=mdp.reward + luck)
        model = ptql.Model(mdp, ptql.Logistic(10, 1, rng.uniform(6.5, 8.2)))
        if len(wells := meanfield.equilibria(model, time_limit=600).stable) == 2 and all(
            long_stay(model, each, 1) == 0 for each in wells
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


def plain() -> None:
    for number, (model, wells) in zip(range(MODELS), bistable_models(), strict=False):
        for way, start in zip(("up", "down"), wells, strict=True):
            rate = long_stay(model, start)
            found = escape.mean_time(model, start, step_size=rate, seed=number, time_limit=None)
            verdict = "too long for plain runs"
            if found.steps < LONGEST:
                mean = escape.first_passage(
                    model,
                    start,
                    None,
                    runs=RUNS,
                    step_size=rate,
                    max_steps=2**40,
                    seed=1000 + number,
                ).mean()
                z = math.log(found.steps / mean) / math.hypot(found.rel_error, RUNS**-0.5)
                verdict = f"plain {mean:.3g}, z = {z:+.1f}"
            print(number, model.mdp.available.shape, way, f"{rate:.3f}", found, verdict)


if __name__ == "__main__":
    for name in sys.argv[1:] or ("coverage", "plain"):
        {"coverage": coverage, "plain": plain}[name]()

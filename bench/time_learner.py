"""The learner beside the baselines, in nanoseconds per step on one core."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

import ptql
from bench import baselines
from bench.timing import best_seconds, geometric_mean, print_table
from ptql.schedules import Harmonic

STEPS = 2_000_000
RUNS = 32
SMALL = 40  # pairs
UNTUNED = {
    "2x2": (2, 2, False),
    "7x5": (7, 5, False),
    "2x20": (2, 20, False),
    "5x8 tied": (5, 8, True),
    "37x11": (37, 11, False),
    "500x3": (500, 3, False),
    "500x6": (500, 6, False),
    "10x1000": (10, 1000, False),
    "10x100 tied": (10, 100, True),
}


class Case:
    """One of the baselines' problems, in their form and in ours."""

    def __init__(self, states: int, actions: int, tied: bool, half_width: float = 0.01) -> None:
        rng = np.random.default_rng(0)
        self.transitions, self.rewards, self.q0 = baselines.problem(states, actions, tied, rng)
        discount, height, steepness, midpoint, _, epsilon = baselines.PARAMS
        self.params = (discount, height, steepness, midpoint, half_width, epsilon)
        self.steps = STEPS // 10 if tied and actions > 20 else STEPS
        self.model = ptql.Model(
            ptql.MDP(self.transitions, self.rewards, discount),
            ptql.Logistic(height, steepness, midpoint),
            noise=ptql.CosineNoise(half_width),
            epsilon=epsilon,
        )

    def baseline(self, function: Callable[..., None], table: Any, steps: int) -> float:
        rng = np.random.default_rng(1)
        return per_step(
            lambda: function(table, self.rewards, self.q0.copy(), steps, self.params, rng), steps
        )

    def numpy_loop(self) -> float:
        return self.baseline(baselines.numpy_loop, self.transitions.cumsum(axis=2), 10_000)

    def numba_tuned(self) -> float:
        table = baselines.alias_table(self.transitions)
        return self.baseline(baselines.numba_tuned, table, self.steps)

    def settled(self, model: ptql.Model) -> np.ndarray:
        return ptql.learn(model, 200 * self.q0.size + 10**5, q0=self.q0, restart=1, seed=0).q

    def one_run(self, model: ptql.Model | None = None, **settings: Any) -> float:
        settings = {"q0": self.q0, "step_size": Harmonic(), "seed": 1} | settings
        return per_step(
            partial(ptql.learn, model or self.model, self.steps, **settings), self.steps
        )

    def ensemble(self, model: ptql.Model | None = None, **settings: Any) -> float:
        settings = {"q0": self.q0, "step_size": Harmonic(), "seed": 1} | settings
        steps = self.steps // 4
        job = partial(ptql.learn_many, model or self.model, steps, RUNS, **settings)
        return per_step(job, steps * RUNS)


def per_step(job: Callable[[], object], steps: int) -> float:
    return 1e9 * best_seconds(job, repeats=3, budget=0.3) / steps


def time_cases(title: str, cases: dict[str, tuple[Any, ...]]) -> list[float]:
    """Return how many times faster than Numba the ensembles of small models are."""
    rows, small = [], []
    for name, shape in cases.items():
        case = Case(*shape)
        loop, tuned, one, many = (
            case.numpy_loop(),
            case.numba_tuned(),
            case.one_run(),
            case.ensemble(),
        )
        rows.append([name, loop, tuned, one, loop / one, tuned / one, many, tuned / many])
        small += [tuned / many] * (case.q0.size <= SMALL)
    means = [geometric_mean(row[column] for row in rows) for column in (4, 5, 7)]
    rows.append(["geometric mean", "", "", "", means[0], means[1], "", means[2]])
    header = ["case", "numpy_loop", "numba_tuned", "learn", "x numpy", "x numba"]
    print_table(f"{title} (ns per step)", [*header, "learn_many", "x numba"], rows)
    return small


def time_shared_lanes(runs: int = 256) -> None:
    case, rows = Case(10, 4, False), []
    models = [case.model.replace(midpoint=x) for x in np.linspace(5, 6, runs)]
    for steps in (1000, 100_000):
        learn = partial(ptql.learn_many, steps=steps, q0=case.q0, seed=1)
        jobs = (
            partial(learn, case.model, runs=runs),
            partial(learn, case.model, runs=1, sweep={"midpoint": np.linspace(5, 6, runs)}),
            partial(learn, models, runs=1),
            partial(learn, case.model, runs=runs, record=1000),
            partial(learn, case.model, runs=runs, record=True),
        )
        plain, *others = (best_seconds(job, 5, 1) for job in jobs)
        rows.append([f"{steps:,}", 1e9 * plain / (runs * steps), *(t / plain for t in others)])
    header = ["steps", "ensemble, ns a step", "sweep", "list of models", "every 1,000th step"]
    title = f"{runs} runs at 10x4: one for each model, or recorded (time over an ensemble's)"
    print_table(title, [*header, "1,000 rows"], rows)


def time_settings() -> None:
    valuations = {
        "Identity": ptql.Identity(),
        "TverskyKahneman": ptql.TverskyKahneman(),
        "Exponential": ptql.Exponential(0.1),
        "Table": ptql.valuations.Table.from_function(lambda x: 5 + 5 * math.tanh(x - 5.5), 0, 12),
    }
    rows = []
    for name, shape in baselines.CASES.items():
        case = Case(*shape)
        models = [replace(case.model, distort="total")]
        models += [replace(case.model, valuation=u) for u in valuations.values()]
        # Each model starts as far from its own equilibrium as the paper's does. A common start
        # would time a slow descent through ties, and not the valuation.
        offset = case.q0 - case.settled(case.model)
        variants = [{"step_size": None}]
        variants += [{"model": m, "q0": case.settled(m) + offset} for m in models]
        # Under "total" this curve saturates and every action ties. Faint noise shows the cost of
        # the formula alone.
        faint = replace(models[0], noise=ptql.CosineNoise(1e-9))
        variants.insert(2, {"model": faint, "q0": case.settled(faint) + offset})
        for label, timer in (("learn", case.one_run), ("learn_many", case.ensemble)):
            paper = timer()
            rows.append([name, label, *(timer(**variant) / paper for variant in variants)])
    rows.append(["geometric mean", "", *map(geometric_mean, list(zip(*rows, strict=True))[2:])])
    header = ["case", "", "default schedule", "total", "total, no ties", *valuations]
    print_table("Other settings (time over that of the paper's)", header, rows)


def numpy_epsilon_greedy(values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    rows, actions = values.shape
    best = (values - 0.01 * baselines.cosine(rng, values.shape)).argmax(axis=1)
    other = rng.integers(actions - 1, size=rows)
    return np.where(rng.random(rows) < 0.05, other + (other >= best), best)


def time_parts() -> None:
    rng, noise = np.random.default_rng(0), ptql.CosineNoise(0.01)
    jobs = {
        f"noise, {size:,} draws": (
            size,
            partial(baselines.cosine, rng, size),
            partial(noise.sample, size, seed=1),
        )
        for size in (1000, 1_000_000)
    }
    for shape, spread in (((100_000, 4), 1), ((10_000, 100), 1), ((10_000, 100), 0)):
        values = spread * rng.random(shape)
        jobs[f"argmax, {shape[0]:,} rows of {shape[1]}{'' if spread else ' tied'}"] = (
            shape[0],
            partial(numpy_epsilon_greedy, values, rng),
            partial(ptql.epsilon_greedy, values, 0.05, noise=noise, seed=1),
        )
    times = {name: (per_step(a, n), per_step(b, n)) for name, (n, a, b) in jobs.items()}
    rows = [[name, theirs, ours, theirs / ours] for name, (theirs, ours) in times.items()]
    print_table("Parts (ns per draw or row)", ["part", "NumPy", "ptql", "ratio"], rows)


def main() -> None:
    small = time_cases("The baselines' cases", baselines.CASES)
    small += time_cases("Other sizes", UNTUNED | {"20x10, noise 1": (20, 10, False, 1.0)})
    print(
        f"\nEnsembles of up to {SMALL} pairs are {geometric_mean(small):.1f} times as fast as "
        f"numba_tuned, and at least {min(small):.1f} times."
    )
    time_shared_lanes()
    time_settings()
    time_parts()

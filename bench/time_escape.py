"""Runs that stop beside a plain ensemble, and splitting beside `learn` and Numba."""

import time
from functools import partial

import numpy as np

import ptql
from bench import escape_baselines
from bench.timing import best_seconds, print_table
from ptql import escape, meanfield

COIN = ptql.Model(
    ptql.MDP.from_outcomes([0, 0], [0, 0], [0, 0], [0.8, 0.2], [1, 6], 0.8), ptql.Logistic(10, 1, 6)
)
LOW, RATE, SEEDS = 2.1699839, 0.035, 8


def random_model(states: int, actions: int, **learner: object) -> ptql.Model:
    mdp = ptql.mdps.random(states, actions, 0.8, rewards=(0, 4), seed=0)
    return ptql.Model(mdp, ptql.Learner(ptql.Logistic(10, 1, 7.8), **learner))


def time_stopping() -> None:
    rows, runs, steps = [], 128, 20_000
    models = {"1×1": COIN, "10×4, softmax": random_model(10, 4, choice=ptql.Softmax(3))}
    models |= {f"{s}×{a}": random_model(s, a) for s, a in ((4, 2), (10, 4), (48, 4), (200, 6))}
    for name, model in models.items():
        stable, settings = (
            meanfield.equilibria(model, time_limit=1).stable,
            {"runs": runs, "step_size": 0.02, "seed": 0},
        )
        plain = partial(ptql.learn_many, model, steps, q0=stable[0], restart=None, **settings)
        stopping = partial(escape.first_passage, model, stable[0], max_steps=steps, **settings)
        row = [name, 1e9 * best_seconds(plain) / (runs * steps)]
        for until in (escape.Above(20), *stable[1:2]):
            assert stopping(until).censored == runs
            row.append(best_seconds(partial(stopping, until)) / best_seconds(plain))
        rows.append([*row, "-"][:4])
    header = ["model", "learn_many, ns a step", "until a level", "until an equilibrium"]
    print_table("A step with a stopping rule, over a plain step", header, rows)


def time_splitting() -> None:
    def ours(seed: int) -> tuple[float, float]:
        found = escape.mean_time(COIN, LOW, escape.Above(8), step_size=RATE, seed=seed)
        return found.steps, found.rel_error

    flux = partial(escape_baselines.forward_flux, LOW, 8.0, RATE)
    jobs = {
        "mean_time": ours,
        "Numba, forward flux": partial(flux, 600, False),
        "Numba, with ptql's thinning too": partial(flux, 600, True),
    }
    budget = 30 * best_seconds(partial(ptql.learn, COIN, 10**6, q0=LOW, step_size=RATE, seed=0))
    rows: list[list] = []
    for name, job in jobs.items():
        job(SEEDS)
        begun = time.process_time()
        steps, errors = np.transpose([job(seed) for seed in range(SEEDS)])
        seconds, error = (time.process_time() - begun) / SEEDS, np.sqrt(np.mean(errors**2))
        scaled = seconds * (error / 0.1) ** 2
        ratio = scaled / (rows[0][4] if rows else scaled)
        rows.append(
            [name, f"{steps.mean():.3g}", 100 * error, seconds, scaled, ratio, seconds / budget]
        )
    header = [
        "job",
        "steps",
        "error, %",
        "seconds",
        "scaled to 10%",
        "over ptql",
        "over 3e7 steps of learn",
    ]
    print_table("A mean time of 1.04e15 steps", header, rows)


def time_others() -> None:
    model, falling = random_model(10, 4), ptql.schedules.Polynomial(0.6, 100)
    low, high = meanfield.equilibria(model).stable
    jobs = {
        "chance, 1×1": partial(
            escape.chance, COIN, LOW, escape.Above(6), steps=1000, step_size=falling
        ),
        "mean_time upward, 10×4": partial(escape.mean_time, model, low, step_size=0.5),
        "mean_time downward, 10×4": partial(escape.mean_time, model, high, step_size=0.25),
    }
    rows = []
    for name, job in jobs.items():
        begun = time.process_time()
        found = job(seed=0, time_limit=None)
        rows.append([name, repr(found), f"{found.updates:.2g}", time.process_time() - begun])
    print_table("Other rare events", ["job", "result", "updates", "seconds"], rows)


def main() -> None:
    time_stopping()
    time_splitting()
    time_others()

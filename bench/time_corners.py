"""The learner on models that it was not tuned on, on every CPU path, and its fixed costs."""

from dataclasses import replace
from functools import partial

import numpy as np

import ptql
from bench import oracle
from bench.time_learner import Case, per_step
from bench.timing import SHARED_DATA, best_seconds, print_table

STEPS = 2_000_000


def models() -> dict[str, ptql.MDP]:
    mdps = {
        "FrozenLake": ptql.MDP.from_gymnasium("FrozenLake-v1", 0.99),
        "Taxi": ptql.MDP.from_gymnasium("Taxi-v4", 0.99),
        "30x30 grid, discount 0.999": ptql.mdps.gridworld(30, 30, 0.999),
        "1,000 actions": ptql.mdps.random(10, 1000, seed=0),
        "1,000 tied actions": ptql.mdps.random(10, 1000, rewards=(1, 1), seed=0),
        "100,000 sparse states": ptql.mdps.random(10**5, 4, successors=5, seed=0),
        "1,000,000 sparse states": ptql.mdps.random(10**6, 4, successors=5, seed=0),
    }
    for name in ("ruin", "machine", "inventory1"):
        if (path := SHARED_DATA / "dra-q-la" / f"{name}.csv").exists():
            mdps[path.name] = ptql.MDP.from_csv(path, 0.9)
    return mdps


def time_models() -> None:
    rows = []
    for name, mdp in models().items():
        model = ptql.Model(mdp, ptql.Logistic(10, 0.4, 5), noise=ptql.CosineNoise(0.01))
        pairs = mdp.available.size
        steps = max(STEPS // 2, 2 * pairs)
        numpy = partial(
            oracle.iterate, model, lambda x: 10 / (1 + np.exp(2 - 0.4 * x)),
            lambda n: (n + 10.0) ** -0.6, 0.0, 200, 256, np.random.default_rng(0),
            clock="pair", restart=16,
        )  # fmt: skip
        one = partial(ptql.learn, model, steps, seed=1)
        many = partial(ptql.learn_many, model, steps, 8, seed=1)
        rows.append([name, per_step(numpy, 200 * 256) if pairs < 10**5 else ""])
        rows[-1] += [per_step(one, steps), per_step(many, 8 * steps) if pairs < 10**6 else ""]
    header = ["model", "NumPy oracle, 256 runs", "learn", "learn_many"]
    print_table("Default settings on other models (ns per step)", header, rows)


def time_cpu_paths() -> None:
    rows = []
    for name, shape in (("10x4", (10, 4, False)), ("100x10", (100, 10, False))):
        case = Case(*shape)
        tuned = case.numba_tuned()
        for path in ptql.cpu.available():
            with ptql.cpu.use(path):
                one, many = case.one_run(), case.ensemble()
            rows.append([f"{name}, {path}", one, tuned / one, many, tuned / many])
    header = ["case", "learn", "x numba", "learn_many", "x numba"]
    print_table("CPU paths (ns per step)", header, rows)


def time_fixed_costs() -> None:
    model = Case(4, 2, True).model
    tall = replace(model, valuation=ptql.Logistic(20, 2, 5.5))
    jobs = {
        "learn, one step": lambda: ptql.learn(model, 1, seed=1),
        "the same on a new Model": lambda: ptql.learn(replace(model), 1, seed=1),
        "the same where Lemma 2.1 fails": lambda: ptql.learn(replace(tall), 1, seed=1),
        "learn_many, one step of 8 runs": lambda: ptql.learn_many(model, 1, 8, seed=1),
        "Agent()": lambda: ptql.Agent(4, 2, discount=0.5, seed=1),
    }
    unit = best_seconds(lambda: np.random.default_rng(1))
    rows = [[name, 1e6 * (t := best_seconds(job)), t / unit] for name, job in jobs.items()]
    print_table("Fixed costs", ["call", "µs", "calls of default_rng"], rows)


def main() -> None:
    time_models()
    time_cpu_paths()
    time_fixed_costs()

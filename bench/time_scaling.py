"""What ten times the input costs in time and memory, and how soon long jobs answer Ctrl-C."""

import signal
import threading
import time
import tracemalloc
from collections.abc import Callable
from functools import partial

import numpy as np

import ptql
from bench.timing import best_seconds, print_table
from ptql import meanfield, planning, risk, risk_planning, td

Job = Callable[[], object]


def sparse(states: int, discount: float = 0.8) -> ptql.MDP:
    return ptql.mdps.random(states, 4, discount, rewards=(1, 2), successors=5, seed=0)


def agent(mdp: ptql.MDP, distort: str = "future") -> ptql.Model:
    return ptql.Model(mdp, ptql.Logistic(10, 2, 5.5), noise=ptql.CosineNoise(0.01), distort=distort)


def linear_jobs(scale: int) -> dict[str, Job]:
    small, large = sparse(10), sparse(20_000 * scale)
    sample = np.random.default_rng(0).normal(size=200_000 * scale)
    crowd = ptql.Population(5000 * scale, 4, 2, discount=0.5, seed=0)
    first, q = np.zeros(large.states, int), np.full((large.states, 4), 9.0)
    return {
        "learn, steps": partial(ptql.learn, agent(small), 10**6 * scale, record=100, seed=0),
        "learn_many, runs": partial(ptql.learn_many, agent(small), 100, 5000 * scale, seed=0),
        "Population.observe, agents": partial(crowd.observe, 0, 0, 1, 1),
        "monte_carlo, episodes": partial(td.monte_carlo, small, first[:10], 2000 * scale, seed=0),
        "operator, states": partial(meanfield.operator, agent(large), q),
        "solve, states": partial(planning.solve, large),
        "SciPy's product of that model's matrix and a vector, states": partial(
            large.transition_matrix().dot, q[:, 0].copy()
        ),
        "evaluate, states": partial(planning.evaluate, large, first),
        "cvar, samples": partial(risk.cvar, losses=sample, tail=0.05),
        "evar, samples": partial(risk.evar, losses=sample, tail=0.05),
        "optimize, 1 / tol": partial(
            risk_planning.optimize, small, "cvar", tail=0.1, tol=0.01 / scale
        ),
    }


def peak_bytes(job: Job) -> int:
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def time_growth() -> None:
    rows = []
    for (name, usual), tenfold in zip(
        linear_jobs(1).items(), linear_jobs(10).values(), strict=True
    ):
        short, long = (best_seconds(job, budget=0.5) for job in (usual, tenfold))
        rows.append([name, 1e3 * short, long / short, peak_bytes(tenfold) / peak_bytes(usual)])
    print_table(
        "Ten times the input",
        ["Job, and what grows", "ms before", "Time after / before", "Memory after / before"],
        rows,
    )


def seconds_to_stop(job: Job, delay: float) -> float:
    """Press Ctrl-C from a thread, which is late if the job holds the GIL."""
    timer = threading.Timer(delay, signal.raise_signal, [signal.SIGINT])
    pressed = time.perf_counter() + delay
    timer.start()
    try:
        while True:
            job()
    except KeyboardInterrupt:
        return time.perf_counter() - pressed


def time_interrupts() -> None:
    small, large, rng = sparse(10), sparse(10**6), np.random.default_rng(0)
    grid, sample = ptql.mdps.gridworld(700, 700, 0.999), rng.normal(size=5 * 10**7)
    dense = ptql.mdps.random(30, 30, rewards=(1, 2), seed=0)
    kinked = ptql.Model(dense, ptql.TverskyKahneman(9), noise=ptql.CosineNoise(1), distort="total")
    sticky = np.repeat((0.95 * np.eye(12) + 0.05 / 12)[:, None], 2, axis=1)
    sticky_model = ptql.Model(ptql.MDP(sticky, np.full(12, 2), 0.8), ptql.Logistic(10, 2, 6))
    jobs: dict[str, Job] = {
        "learn": partial(ptql.learn, agent(small), 10**11),
        "learn, a million states": partial(ptql.learn, agent(large), 10**11),
        "learn_many, two workers": partial(ptql.learn_many, agent(small), 10**11, 64, workers=2),
        "CosineNoise.sample": partial(ptql.CosineNoise(1).sample, 2 * 10**8),
        "epsilon_greedy": partial(ptql.epsilon_greedy, sample.reshape(-1, 2), 0.1),
        "a valuation": partial(ptql.TverskyKahneman(), sample),
        "monte_carlo": partial(td.monte_carlo, small, np.zeros(10, int), 10**10),
        "operator": partial(meanfield.operator, kinked, np.full((30, 30), 8.0)),
        "maximal, a million states": partial(meanfield.maximal, agent(large)),
        "equilibria": partial(meanfield.equilibria, sticky_model, time_limit=100),
        "solve": partial(planning.solve, grid),
        "evaluate": partial(planning.evaluate, grid, np.full((grid.states, 4), 0.25)),
        "cvar": partial(risk.cvar, losses=sample, tail=0.5),
        "evar": partial(risk.evar, losses=sample, tail=0.05),
        "entropic": partial(risk_planning.entropic, sparse(1000, 0.999), 1.0),
        "optimize": partial(risk_planning.optimize, small, "cvar", tail=0.1, tol=3e-5),
        "simulate": partial(risk_planning.simulate, small, np.zeros(10, int), 10**7),
    }
    rows = [
        [name, 1e3 * max(seconds_to_stop(job, delay) for delay in (0.05, 0.2, 0.6))]
        for name, job in jobs.items()
    ]
    print_table("Answering Ctrl-C (the worst of three presses)", ["job", "ms"], rows)


def main() -> None:
    time_growth()
    time_interrupts()

"""Agents, populations, the C header, Numba hosts and workers."""

import math
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path

import numba
import numpy as np

import ptql
from bench import baselines
from bench.time_learner import Case, per_step
from bench.timing import best_seconds, print_table
from ptql.schedules import Harmonic

DISCOUNT, HEIGHT, STEEPNESS, MIDPOINT, HALF_WIDTH, EPSILON = baselines.PARAMS
SETTINGS = {
    "valuation": ptql.Logistic(HEIGHT, STEEPNESS, MIDPOINT),
    "discount": DISCOUNT,
    "noise": ptql.CosineNoise(HALF_WIDTH),
    "step_size": Harmonic(),
    "seed": 1,
}


class NumpyAgent:
    def __init__(self, q0: np.ndarray) -> None:
        self.q, self.steps, self.rng, self.action = q0.copy(), 0, np.random.default_rng(1), 0

    def act(self, state: int) -> int:
        return self.action

    def observe(self, state: int, action: int, reward: float, next_state: int) -> None:
        actions = self.q.shape[1]
        seen = self.q[next_state] - HALF_WIDTH * baselines.cosine(self.rng, actions)
        self.action = seen.argmax()
        if self.rng.random() < EPSILON:
            other = self.rng.integers(actions - 1)
            self.action = other + (other >= self.action)
        felt = HEIGHT / (1 + math.exp(-STEEPNESS * (seen[self.action] - MIDPOINT)))
        change = reward + DISCOUNT * felt - self.q[state, action]
        self.q[state, action] += change / (self.steps // 100 + 1)
        self.steps += 1


class NumpyPopulation:
    def __init__(self, size: int, q0: np.ndarray) -> None:
        self.q, self.steps, self.rng = np.tile(q0, (size, 1, 1)), 0, np.random.default_rng(1)
        self.everyone, self.action = np.arange(size), np.zeros(size, int)

    def act(self, state: np.ndarray) -> np.ndarray:
        return self.action

    def observe(
        self, state: np.ndarray, action: np.ndarray, reward: np.ndarray, next_state: np.ndarray
    ) -> np.ndarray:
        size, _, actions = self.q.shape
        everyone, rng = self.everyone, self.rng
        seen = self.q[everyone, next_state] - HALF_WIDTH * baselines.cosine(rng, (size, actions))
        best, other = seen.argmax(axis=1), rng.integers(actions - 1, size=size)
        self.action = np.where(rng.random(size) < EPSILON, other + (other >= best), best)
        felt = HEIGHT / (1 + np.exp(-STEEPNESS * (seen[everyone, self.action] - MIDPOINT)))
        old = self.q[everyone, state, action]
        change = reward + DISCOUNT * felt - old
        self.q[everyone, state, action] = old + change / (self.steps // 100 + 1)
        self.steps += 1
        return self.action


def drive_agent(
    agent: ptql.Agent | NumpyAgent, path: list[int], rewards: list[list[float]]
) -> None:
    state = 0
    for next_state in path:
        action = agent.act(state)
        agent.observe(state, action, rewards[state][action], next_state)
        state = next_state


def time_population(crowd: ptql.Population | NumpyPopulation, size: int, case: Case) -> float:
    """Return the nanoseconds of an agent-step, leaving out the time of the environment."""
    rng, states = np.random.default_rng(0), len(case.rewards)
    state = rng.integers(states, size=size)
    action, times = crowd.act(state), []
    for _ in range(400 if size <= 10_000 else 30):
        reward, next_state = case.rewards[state, action], rng.integers(states, size=size)
        start = time.perf_counter()
        action = crowd.observe(state, action, reward, next_state)
        times.append(time.perf_counter() - start)
        state = next_state
    return 1e9 * float(np.median(times)) / size


def time_python_hosts() -> None:
    rows = []
    for states, actions in ((10, 4), (100, 10)):
        case = Case(states, actions, False)
        path = np.random.default_rng(0).integers(states, size=5000).tolist()
        agents = NumpyAgent(case.q0), ptql.Agent(states, actions, q0=case.q0, **SETTINGS)
        times = [
            per_step(partial(drive_agent, a, path, case.rewards.tolist()), 5000) for a in agents
        ]
        rows.append([f"Agent, {states}x{actions}", *times, times[0] / times[1]])
    for size, states, actions in ((10_000, 10, 4), (10_000, 4, 2), (100, 10, 4), (100_000, 10, 10)):
        case = Case(states, actions, False)
        ours = ptql.Population(size, states, actions, q0=case.q0, **SETTINGS)
        times = [time_population(c, size, case) for c in (NumpyPopulation(size, case.q0), ours)]
        rows.append([f"Population of {size:,}, {states}x{actions}", *times, times[0] / times[1]])
    print_table("From Python (ns per agent-step)", ["case", "NumPy", "ptql", "ratio"], rows)


@numba.njit
def numba_host(address, act, observe, rewards, path):
    state = 0
    for next_state in path:
        action = act(address, state, 0)
        observe(address, state, action, rewards[state, action], next_state, False, False, 0)
        state = next_state


def time_compiled_hosts() -> None:
    """The hosts' next states are drawn beforehand, so these rows time the step alone."""
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        program, data = Path(folder, "host"), Path(folder, "case")
        source = Path(__file__).with_name("header_host.c")
        flags = ["-O2", "-std=c99", "-ffp-contract=off", f"-I{ptql.get_include()}"]
        subprocess.run(["cc", *flags, source, "-o", program, "-lm"], check=True)
        for name, shape in baselines.CASES.items():
            case, (states, actions, _) = Case(*shape), shape
            path = np.random.default_rng(0).integers(states, size=case.steps, dtype=np.int32)
            data.write_bytes(case.rewards.tobytes() + case.q0.tobytes() + path.tobytes())
            command = [program, data, *map(str, (states, actions, case.steps))]
            header = min(float(subprocess.check_output(command)) for _ in range(3))

            def hosted(case: Case = case, path: np.ndarray = path) -> None:
                agent = ptql.Agent(*case.q0.shape, q0=case.q0, **SETTINGS)
                numba_host(*agent.ctypes, case.rewards, path)

            learn, from_numba = case.one_run(), per_step(hosted, case.steps)
            rows.append([name, learn, header, header / learn, from_numba, from_numba / learn])
    columns = ["case", "learn", "ptql.h, cc -O2", "over learn", "Numba", "over learn"]
    print_table("From compiled code (ns per step)", columns, rows)


def time_workers() -> None:
    rows = []
    for name, runs, steps in (
        ("10x4", 512, 100_000),
        ("10x4", 2, 20_000_000),
        ("100x100", 64, 200_000),
    ):
        case = Case(*baselines.CASES[name])
        job = partial(ptql.learn_many, case.model, steps, runs, q0=case.q0, seed=1)
        one, two = (best_seconds(partial(job, workers=n), repeats=3) for n in (1, 2))
        rows.append([f"{name}, {runs} runs", one, two, one / two])
    print_table("Workers (seconds)", ["case", "one", "two", "ratio"], rows)


def main() -> None:
    time_python_hosts()
    time_compiled_hosts()
    time_workers()

"""Softmax and the other noise laws beside Numba, and the cost of changing a learner."""

from functools import partial

import numpy as np

import ptql
from bench import baselines, part_baselines
from bench.time_learner import SMALL, Case
from bench.timing import best_seconds, geometric_mean, print_table

PARTS = {  # the change to the learner; the baseline, and its last two parameters
    "Softmax(3), fresh weights": (
        {"choice": ptql.Softmax(3), "noise": None},
        part_baselines.softmax_afresh,
        (0.0, 3.0),
    ),
    "Softmax(3), cached weights": (
        {"choice": ptql.Softmax(3), "noise": None},
        part_baselines.softmax,
        (0.0, 3.0),
    ),
    "Softmax(10, stickiness=1), fresh weights": (
        {"choice": ptql.Softmax(10, stickiness=1), "noise": None},
        part_baselines.softmax_afresh,
        (1.0, 10.0),
    ),
    "UniformNoise(0.01)": (
        {"noise": ptql.UniformNoise(0.01)},
        part_baselines.uniform,
        (0.01, 0.05),
    ),
    "NormalNoise(0.005)": (
        {"noise": ptql.NormalNoise(0.005)},
        part_baselines.normal,
        (0.005, 0.05),
    ),
}


def time_parts() -> None:
    rows = []
    for part, (change, loop, params) in PARTS.items():
        single, small = [], []
        for name, shape in baselines.CASES.items():
            case = Case(*shape)
            case.steps //= 4
            case.params, model = (*case.params[:4], *params), case.model.replace(**change)
            theirs = case.baseline(loop, baselines.alias_table(case.transitions), case.steps)
            one = case.one_run(model)
            single.append(theirs / one)
            rows.append([part, name, theirs, one, theirs / one, "", ""])
            if case.q0.size <= SMALL:
                small.append(theirs / (many := case.ensemble(model)))
                rows[-1][-2:] = many, small[-1]
        means = geometric_mean(single), "", geometric_mean(small)
        rows.append([part, "geometric mean", "", "", *means])
    header = ["part", "case", "Numba", "learn", "ratio", "learn_many", "ratio"]
    print_table("The learner's other parts (ns per step)", header, rows)


def time_a_new_reference_point(size: int = 10_000) -> None:
    rng, rows = np.random.default_rng(0), []
    for states, actions in ((2, 2), (10, 4)):
        curve = ptql.TverskyKahneman(reference=rng.random(size))
        agents = ptql.Population(size, states, actions, curve, discount=0.5, seed=0)
        state, reward = rng.integers(states, size=size), rng.random(size)

        def change(agents: ptql.Population = agents, reference: np.ndarray = reward) -> None:
            agents.learner = agents.learner.replace(reference=reference)

        step = best_seconds(partial(agents.observe, state, agents.act(state), reward, state))
        cost = best_seconds(change)
        rows.append([f"{states}x{actions}", 1e6 * step, 1e6 * cost, cost / step])
    header = ["case", "a step", "the change", "ratio"]
    print_table(f"A new reference point for each of {size:,} agents (µs)", header, rows)


def main() -> None:
    time_parts()
    time_a_new_reference_point()

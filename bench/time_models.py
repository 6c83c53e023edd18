"""Building an MDP beside a copy of its input and QuantEcon, and reading CSV beside pandas."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from quantecon.markov import DiscreteDP

from bench.timing import best_seconds, print_table
from ptql import MDP, mdps

seconds = partial(best_seconds, repeats=3, budget=0.5)


def building(states, actions, successors, dense):
    source = mdps.random(states, actions, successors=successors, seed=0)
    transitions, rewards = source.transition_matrix(), np.array(source.expected_reward)
    if dense:
        transitions = transitions.toarray().reshape(states, actions, states)
        peer = partial(DiscreteDP, rewards, transitions, 0.8)
    else:
        pairs = np.divmod(np.arange(states * actions), actions)
        peer = partial(DiscreteDP, rewards.ravel(), transitions, 0.8, *pairs)
    build = partial(MDP, transitions, rewards, 0.8)
    assert build() == source
    assert np.array_equal(peer().R.ravel(), source.expected_reward.ravel())
    ours = seconds(build)
    name = f"{'dense' if dense else 'sparse'} {states:,} x {actions} x {successors:,}"
    return name, 1e3 * ours, ours / seconds(transitions.copy), ours / seconds(peer)


def reading(path, name, states, *, labels=False, shuffle=False, digits=None, quoting=0, **dialect):
    source = mdps.random(states, 10, successors=5, seed=0)
    state, action = np.divmod(np.repeat(np.arange(10 * states), 5), 10)
    ids = np.char.mod("état %06d", np.arange(states)) if labels else np.arange(states)
    frame = pd.DataFrame(
        {
            "state": ids[state],
            "action": action,
            "next_state": ids[source.next_state],
            "probability": source.probability,
            "reward": source.reward,
        }
    )
    frame = frame.round(digits) if digits else frame
    frame = frame.sample(frac=1, random_state=0) if shuffle else frame
    frame.to_csv(path, index=False, quoting=quoting, **dialect)
    read, peer = partial(MDP.from_csv, path, 0.8), partial(pd.read_csv, path, **dialect)
    assert np.allclose(read().expected_reward, source.expected_reward, rtol=0, atol=1e-6)
    assert np.isclose(peer()["reward"].sum(), source.reward.sum())
    ours, default = seconds(read), seconds(peer)
    if hasattr(pd.options.mode, "max_threads"):  # pandas 3.1 reads on several cores
        with pd.option_context("mode.max_threads", 1):
            return name, 1e3 * ours, ours / seconds(peer), ours / default
    return name, 1e3 * ours, ours / default, ours / default


def scaling(name, job, size):
    small, large = seconds(partial(job, size)), seconds(partial(job, 10 * size))
    return name, 1e3 * small, 1e3 * large, large / small


def time_building():
    cases = [
        (10, 4, 10, True),
        (1000, 10, 1000, True),
        (1000, 10, 500, True),
        (100_000, 10, 5, False),
        (1_000_000, 4, 3, False),
    ]
    print_table(
        "Building an MDP (QuantEcon neither copies nor checks the transitions)",
        ["states x actions x successors", "ms", "time / copy", "time / DiscreteDP"],
        [building(*case) for case in cases],
    )
    print_table(
        "Generating an MDP, and one ten times as large",
        ["model", "ms", "ms at 10x", "ratio"],
        [
            scaling("random 100,000 x 4 x 3", lambda n: mdps.random(n, 4, successors=3), 100_000),
            scaling("gridworld 30 x 300", lambda n: mdps.gridworld(n, 300), 30),
        ],
    )


def time_reading():
    with tempfile.TemporaryDirectory() as folder:
        case = partial(reading, Path(folder) / "model.csv")
        print_table(
            "Reading a CSV file into a checked MDP (pandas only parses it)",
            ["file", "ms", "time / pandas on one core", "time / pandas by default"],
            [
                case("100,000 rows, 17 digits", 2_000),
                case("1,000,000 rows, 17 digits", 20_000),
                case("semicolons, 6 decimals", 20_000, digits=6, sep=";", decimal=","),
                case("text labels, shuffled", 20_000, labels=True, shuffle=True),
                case("quoted text labels, 6 decimals", 20_000, labels=True, digits=6, quoting=2),
            ],
        )


def counting(states):
    rng, rows = np.random.default_rng(0), 1_000_000
    log = pd.DataFrame(rng.integers([states, 4, 3, states], size=(rows, 4)))
    build = partial(MDP.from_transitions, *(log[column] for column in log), 0.8, terminal=True)
    assert build().counts.sum() == log.value_counts().sum() == rows
    ours = seconds(build)
    return f"{states:,}", 1e3 * ours, ours / seconds(log.value_counts)


def time_counting():
    print_table(
        "The model of a log of 1,000,000 steps (pandas only counts the distinct rows)",
        ["states", "ms", "time / DataFrame.value_counts"],
        [counting(100), counting(100_000)],
    )


def time_files():
    mdp = mdps.random(20_000, 10, successors=5, seed=0)
    arrays = mdp.offsets, mdp.next_state, mdp.probability, mdp.expected_reward, mdp.terminated
    with tempfile.TemporaryDirectory() as folder:
        ours, plain, text = (Path(folder) / name for name in ("a.npz", "b.npz", "c.csv"))
        mdp.to_csv(text)
        frame = pd.read_csv(text).sample(frac=1, random_state=0)

        def load_plain():
            with np.load(plain) as file:
                return dict(file)

        races = [
            ("save", partial(mdp.save, ours), "numpy.savez", partial(np.savez, plain, *arrays)),
            ("load, with its checks", partial(MDP.load, ours), "numpy.load", load_plain),
            (
                "from_table of a shuffled DataFrame",
                partial(MDP.from_table, frame, 0.8),
                "DataFrame.sort_values",
                partial(frame.sort_values, list(frame.columns[:3])),
            ),
        ]
        times = [(name, seconds(job), other, seconds(peer)) for name, job, other, peer in races]
    print_table(
        "An MDP of 1,000,000 outcomes",
        ["job", "ms", "beside", "time / that"],
        [(name, 1e3 * own, other, own / theirs) for name, own, other, theirs in times],
    )


def main():
    time_building()
    time_reading()
    time_files()
    time_counting()

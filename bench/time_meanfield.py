"""Equilibria beside a NumPy operator with SciPy's root finders, and beside simulating."""

from functools import partial

import numpy as np

import ptql
from bench import baselines
from bench.meanfield_baselines import Operator, enumerate_tied
from bench.timing import best_seconds, print_table
from ptql import meanfield
from ptql._util.types import Floats

NOISE = ptql.CosineNoise(0.01)
CURVE = ptql.Logistic(10, 2, 5.5)


def milliseconds(job: partial[object], budget: float = 0.5) -> float:
    return 1e3 * best_seconds(job, budget=budget)


def random_model(states: int, actions: int, successors: int | None = None) -> ptql.Model:
    mdp = ptql.mdps.random(states, actions, rewards=(1, 2), successors=successors, seed=0)
    return ptql.Model(mdp, CURVE, noise=NOISE)


def tied_model(rows: Floats) -> ptql.Model:
    mdp = ptql.MDP(np.stack([rows, rows], axis=1), np.full(len(rows), 2), 0.8)
    return ptql.Model(mdp, ptql.Logistic(10, 2, 6), noise=NOISE)


def both_extremes(model: ptql.Model) -> list[Floats]:
    return [meanfield.minimal(model).q, meanfield.maximal(model).q]


def both_by_scipy(operator: Operator, method: str) -> list[Floats]:
    return [operator.extreme(level, method) for level in operator.model.box]


def time_extremes() -> None:
    rows = []
    for shape in ((10, 4), (20, 20), (100, 100), (10, 1000), (500, 3)):
        model = random_model(*shape)
        operator, ours = Operator(model), milliseconds(partial(both_extremes, model))
        np.testing.assert_allclose(both_extremes(model), both_by_scipy(operator, "hybr"), atol=1e-5)
        theirs = [
            milliseconds(partial(both_by_scipy, operator, method))
            for method in ("hybr", "krylov", "iteration")
        ]
        rows.append(("{} × {}".format(*shape), ours, *theirs, min(theirs) / ours))
    print_table(
        "Both extreme equilibria, beside SciPy's root finders and a NumPy iteration "
        "(ptql also encloses them and gives their Perron roots)",
        (
            "model",
            "ptql ms",
            "hybr ms",
            "Newton-Krylov ms",
            "iteration ms",
            "times faster than the best",
        ),
        rows,
    )
    rng = np.random.default_rng(0)
    transitions, rewards, q = baselines.problem(100, 100, False, rng)
    table = baselines.alias_table(transitions)
    simulated = milliseconds(
        partial(baselines.numba_tuned, table, rewards, q, 200_000, baselines.PARAMS, rng)
    )
    print(
        f"\n200,000 steps of numba_tuned on 100 × 100 take {simulated:.3g} ms, "
        f"{simulated / rows[2][1]:.1f}x as long as both extremes."
    )


def time_sparse() -> None:
    rows = []
    for states in (2_000, 20_000, 200_000):
        model = random_model(states, 4, successors=5)
        ours = milliseconds(partial(meanfield.maximal, model))
        theirs = milliseconds(partial(Operator(model).extreme, model.box.high, "iteration"))
        rows.append((f"{states:,}", ours, 1e3 * ours / states, theirs, theirs / ours))
    print_table(
        "The maximal equilibrium, with 4 actions of 5 successors, beside a NumPy iteration",
        ("states", "ptql ms", "µs a state", "NumPy iteration ms", "times faster"),
        rows,
    )


def time_enumeration() -> None:
    rng, rows = np.random.default_rng(0), []
    cases = {
        "4 states": ptql.Model(ptql.mdps.four_equilibria(), ptql.Logistic(10, 2, 6), noise=NOISE),
        "8 dense states": tied_model(rng.dirichlet(np.ones(8), 8)),
        "8 sticky states": tied_model(0.95 * np.eye(8) + 0.05 / 8),
        "8 dense states, 2 distinct actions": random_model(8, 2),
        "8 dense states, 4 distinct actions": random_model(8, 4),
    }
    for name, model in cases.items():
        search = partial(meanfield.equilibria, model, time_limit=30)
        found, ours = search(), milliseconds(search)
        assert found.complete
        if "distinct" in name:  # beyond the baseline
            rows.append((name, len(found), ours, "", ""))
            continue
        assert len(enumerate_tied(model)[0]) == len(found)
        theirs = milliseconds(partial(enumerate_tied, model))
        rows.append((name, len(found), ours, theirs, theirs / ours))
    print_table(
        "Complete enumeration, beside batched NumPy that handles only identical actions",
        ("model", "equilibria", "ptql ms", "NumPy ms", "times faster"),
        rows,
    )


def main() -> None:
    time_extremes()
    time_sparse()
    time_enumeration()

"""A phase diagram beside a search at every point of a grid; and `shares` of many runs."""

from functools import partial
from itertools import starmap

import numpy as np

import ptql
from bench.timing import best_seconds, geometric_mean, print_table
from ptql import meanfield
from ptql.meanfield import _parameters

SIDE, SAMPLED = 100, 100  # points on a side of the grid; how many of them all are timed
CURVE, SHAPES = ptql.Logistic(10, 2, 6), {"steepness": (0.2, 2), "midpoint": (3, 9)}
VENTURE = {
    "state": ["offer", "offer", "lean", "lean", "boom"],
    "action": ["decline", "accept", "work", "work", "sell"],
    "next_state": ["over", "lean", "lean", "boom", "over"],
    "probability": [1, 1, 0.75, 0.25, 1],
    "reward": [1, 0, -1, -1, 12],
}


def grid_seconds(model: ptql.Model, ranges: dict[object, tuple[float, float]]) -> float:
    """Return the time for the whole grid, from a random sample of its points."""
    build = _parameters.pair(model, *ranges)
    axes = np.linspace(*np.transpose(list(ranges.values())), SIDE)
    points = axes[np.random.default_rng(0).integers(SIDE, size=(SAMPLED, 2)), [0, 1]].tolist()

    def search(x: float, y: float) -> meanfield.Equilibria:
        return meanfield.equilibria(build(x, y))

    return best_seconds(lambda: list(starmap(search, points)), 2, 1) * SIDE**2 / SAMPLED


def one_parameter() -> None:
    rows = []
    for states, actions in ((2, 2), (8, 3), (120, 4)):
        model = ptql.Model(ptql.mdps.random(states, actions, rewards=(1, 2), seed=0), CURVE)
        trap = meanfield.minimal(model)
        solve = best_seconds(partial(meanfield.minimal, model), 5, 0.3)
        jobs = {
            "sensitivity": partial(meanfield.sensitivity, model, trap, "midpoint"),
            "least_change": partial(meanfield.least_change, model, trap, "midpoint"),
            "branches": partial(meanfield.branches, model, "midpoint", 3, 9),
        }
        for name, job in jobs.items():
            ours = best_seconds(job, 2, 0.5)
            rows.append((name, f"{states} × {actions}", 1e3 * ours, 1e3 * solve, ours / solve))
    print_table(
        "Following equilibria in one parameter, beside one call of minimal",
        ("job", "model", "ms", "minimal ms", "times as long"),
        rows,
    )


def main() -> None:
    one_parameter()
    venture = ptql.MDP.from_table(VENTURE, 0.9, initial="offer", terminal=["over"])
    tied = ptql.MDP([[[0, 1], [1, 0]], [[0.05, 0.95]] * 2], [[0.8, 3.1], [5, 5]], 0.8)
    subsidy = meanfield.Subsidy([("lean", "work")])
    cases = {
        "one state": (ptql.Model(ptql.MDP([[[1]]], [2], 0.8), CURVE), SHAPES),
        "the venture": (
            ptql.Model(venture, ptql.TverskyKahneman()),
            {"loss_aversion": (1, 3), subsidy: (-1, 3)},
        ),
        "2 × 2, with a tie": (ptql.Model(tied, CURVE), SHAPES | {"midpoint": (5, 12)}),
        "four_equilibria": (ptql.Model(ptql.mdps.four_equilibria(), CURVE), SHAPES),
        "random 6 × 3": (ptql.Model(ptql.mdps.random(6, 3, rewards=(1, 2), seed=0), CURVE), SHAPES),
    }
    rows = []
    for name, (model, ranges) in cases.items():
        draw = partial(meanfield.phase_diagram, model, ranges)
        diagram, ours, grid = draw(), best_seconds(draw, 2, 1), grid_seconds(model, ranges)
        assert diagram.finished
        rows.append((name, len(diagram.regions), ours, grid, grid / ours))
    print_table(
        f"A phase diagram, beside equilibria on {SIDE} × {SIDE} points ({SAMPLED} of them timed)",
        ("model", "regions", "ptql s", "grid s", "times faster"),
        rows,
    )
    print(f"\nGeometric mean: {geometric_mean(row[-1] for row in rows):.1f}x.")
    model = ptql.Model(ptql.mdps.random(10, 4, rewards=(1, 2), seed=0), CURVE)
    learn = partial(ptql.learn_many, model, 2000, 20_000, q0="random", seed=0, workers=1)
    counting = best_seconds(partial(meanfield.shares, model, learn()), 2, 1)
    print(f"shares of 20,000 runs at 10 × 4 takes {counting:.2f} s.")

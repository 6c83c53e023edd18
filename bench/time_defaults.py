"""How the default step size, restart period and start were chosen: errors, not times."""

import numpy as np

import ptql
from bench.timing import SHARED_DATA, geometric_mean, print_table
from ptql.schedules import Harmonic, Polynomial

STEPS = 2_000_000
RUNS = 8


def models() -> dict[str, ptql.Model]:
    """Models with one equilibrium each."""
    mdps = {
        "slippery cliff": ptql.MDP.from_gymnasium(_slippery_cliff(), 0.99),
        "FrozenLake 8x8": ptql.MDP.from_gymnasium("FrozenLake8x8-v1", 0.99),
        "riverswim": ptql.mdps.riverswim(),
        "20x20 grid": ptql.mdps.gridworld(20, 20),
    }
    if SHARED_DATA.is_dir():
        mdps["ruin.csv"] = ptql.MDP.from_csv(SHARED_DATA / "dra-q-la" / "ruin.csv", 0.9)
    dense = ptql.mdps.random(100, 20, rewards=(1, 2), seed=0)
    return {name: ptql.Model(mdp, ptql.Identity()) for name, mdp in mdps.items()} | {
        "100x20 logistic": ptql.Model(
            dense, ptql.Logistic(10, 0.4, 5), noise=ptql.CosineNoise(0.01)
        )
    }


def _slippery_cliff() -> object:
    import gymnasium

    return gymnasium.make("CliffWalking-v1", is_slippery=True)


def main() -> None:
    settings = {
        "default": {},
        "the paper's": {"step_size": Harmonic(), "restart": None},
        **{f"power {p}": {"step_size": Polynomial(power=p)} for p in (0.51, 0.6, 0.7, 0.8, 1)},
        **{f"offset {n}": {"step_size": Polynomial(offset=n)} for n in (0, 100, 1000)},
        **{f"restart {n}": {"restart": n} for n in (4, 8, 16, 32, 128, None)},
        **{f"q0 {word}": {"q0": word} for word in ("low", "high", "random")},
    }
    columns = {}
    for name, model in models().items():
        open_pairs = model.mdp.available
        exact = ptql.meanfield.maximal(model).q[open_pairs]
        ends = (ptql.learn_many(model, STEPS, RUNS, seed=0, **s).q for s in settings.values())
        columns[name] = [
            100 * float(np.abs(q[:, open_pairs] - exact).mean() / np.abs(exact).mean())
            for q in ends
        ]
    rows = [
        [label, *errors, geometric_mean(errors)]
        for label, *errors in zip(settings, *columns.values(), strict=True)
    ]
    title = f"Mean error of Q after {STEPS:,} steps (% of mean |Q|)"
    print_table(title, ["setting", *columns, "geometric mean"], rows)

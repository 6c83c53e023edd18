"""A hierarchical PVL-Delta fit beside NumPyro's NUTS, in CPU seconds. It takes minutes."""

from importlib.util import find_spec

import numpy as np

from bench.time_fitting import FAMILY, as_choices, timed
from bench.timing import SHARED_DATA, print_table
from ptql import fitting


def main() -> None:
    path = SHARED_DATA / "choices" / "igt-ahn2014" / "IGTdata_heroin.txt"
    if not (path.exists() and find_spec("numpyro")):
        print("\nThe fit beside NUTS is skipped: it needs NumPyro and the data in ../shared/data.")
        return
    from bench import fit_nuts

    read = fitting.Choices.from_table(
        path, subject="subjID", action="deck", reward=["gain", "loss"]
    )
    whole = read.select(read.counts == 100)
    decks, outcomes = whole.action.reshape(-1, 100), whole.reward.reshape(-1, 100) / 100
    theirs, effective, draws = fit_nuts.sample(decks, outcomes)
    rows = []
    for seed in range(3):
        fit, ours = timed(fitting.fit, FAMILY, as_choices(decks, outcomes), seed=seed)
        gaps = np.abs(fit._points - draws.mean(axis=0)) / draws.std(axis=0)
        rows.append([seed, ours, theirs, theirs / ours, float((gaps < 0.2).mean(axis=0).min())])
    print_table(
        f"The hierarchy on {len(decks)} of Ahn's heroin users to 400 effective draws, beside NUTS "
        f"to {effective:.0f} (without its compilation)",
        ["seed", "ptql s", "NUTS s", "times faster", "share of means within 0.2 sd of theirs"],
        rows,
    )

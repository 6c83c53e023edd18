"""Fits of PVL-Delta beside SciPy with Numba and JAX, and beside NumPyro's NUTS. CPU seconds."""

import contextlib
import io
import re
import time
import tracemalloc
from importlib.util import find_spec

import numpy as np

from bench import fit_baselines
from bench.timing import SHARED_DATA, print_table
from ptql import fitting

FAMILY = fitting.pvl_delta()
PEER_SUBJECTS = 63  # every eighth; the peers' time is for each subject


def timed(job):
    start = time.process_time()
    return job(), time.process_time() - start


def as_choices(decks, outcomes):
    return fitting.Choices(subject=np.arange(len(decks)), action=decks, reward=outcomes)


def maximum_likelihood():
    choices = as_choices(*fit_baselines.load())
    runs = [timed(lambda k=k: fitting.fit(FAMILY, choices, method="ml", seed=k)) for k in range(5)]
    ours, worst = np.median([s for _, s in runs]), min(f.log_likelihood.sum() for f, _ in runs)
    rows = [["ptql: median time and worst fit of 5 seeds", ours, 1.0, f"{worst:.1f}"]]
    for peer in filter(find_spec, ("numba", "jax")):
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            fit_baselines.main(peer, PEER_SUBJECTS)
        seconds = float(re.search(r"([\d.]+) s for all", printed.getvalue())[1])
        rows.append([f"SciPy with {peer}", seconds, seconds / ours, ""])
    print_table("ML on 504 subjects", ["", "seconds", "ratio", "log-likelihood"], rows)

    likelihood, subjects = FAMILY._bind(choices), np.arange(len(choices.subjects))
    points = np.random.default_rng(0).uniform(0.1, 0.9, (len(subjects), 4, 8))
    calls = (likelihood.values, likelihood.gradients)
    least = [min(timed(lambda f=f: f(subjects, points))[1] for _ in range(20)) for f in calls]
    each = [seconds / 8 / len(choices) * 1e9 for seconds in least]
    print_table("The likelihood (ns a trial)", ["value", "with its gradient"], [each])


def hierarchy():
    choices = as_choices(*fit_baselines.load())
    fit, seconds = timed(lambda: fitting.fit(FAMILY, choices, seed=0))
    print_table("Hierarchy on 504 subjects", ["seconds", "converged"], [[seconds, fit.converged]])


def against_nuts():
    from bench import fit_nuts

    path = SHARED_DATA / "choices" / "igt-ahn2014" / "IGTdata_heroin.txt"
    read = fitting.Choices.from_table(
        path, subject="subjID", action="deck", reward=["gain", "loss"]
    )
    whole = read.select(read.counts == 100)
    decks, outcomes = whole.action.reshape(-1, 100), whole.reward.reshape(-1, 100) / 100
    theirs, effective, draws = fit_nuts.sample(decks, outcomes)
    rows = []
    for seed in range(3):
        fit, ours = timed(lambda k=seed: fitting.fit(FAMILY, as_choices(decks, outcomes), seed=k))
        gaps = np.abs(fit._points - draws.mean(axis=0)) / draws.std(axis=0)
        rows.append(
            [theirs, effective, ours, theirs / ours, float((gaps < 0.2).mean(axis=0).min())]
        )
    header = ["NUTS seconds", "its effective draws", "ptql seconds", "ratio", "share within 0.2 sd"]
    print_table("Hierarchy on Ahn's heroin users who finished", header, rows)


def scaling():
    rng, rows = np.random.default_rng(0), []
    for subjects, trials in ((100, 100), (1000, 100), (100, 1000), (1000, 1000)):
        losses = (rng.random((trials, 4)) < [0.5, 0.1, 0.5, 0.1]) * [2.5, 12.5, 0.5, 2.5]
        truth = {
            name: rng.uniform(0.1, 0.4, subjects) * high
            for name, (_, high) in FAMILY.ranges.items()
        }
        choices = fitting.simulate(FAMILY, [1, 1, 0.5, 0.5] - losses, seed=0, **truth)
        row = [f"{subjects:,} × {trials:,}"]
        for method in ("ml", "hierarchical"):
            tracemalloc.start()
            row.append(
                timed(lambda c=choices, m=method: fitting.fit(FAMILY, c, method=m, seed=0))[1]
            )
            row.append(tracemalloc.get_traced_memory()[1] / 1e6)
            tracemalloc.stop()
        rows.append(row)
    print_table(
        "Scaling", ["subjects × trials", "ML seconds", "MB", "hierarchy seconds", "MB"], rows
    )


def main() -> None:
    if (SHARED_DATA / "choices").is_dir():
        maximum_likelihood()
        hierarchy()
        if find_spec("numpyro"):
            against_nuts()
    else:
        print("\nThe fits beside peers are skipped: the public data are not in ../shared/data.")
    scaling()

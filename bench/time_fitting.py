"""PVL-Delta's likelihood and fits beside Numba, JAX and pandas, and their growth. CPU seconds."""

import contextlib
import io
import re
import tempfile
import time
import tracemalloc
import warnings
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from scipy.special import logit

from bench import fit_baselines
from bench.timing import SHARED_DATA, print_table
from ptql import fitting

FAMILY = fitting.pvl_delta()
PEER_SUBJECTS = 63  # every eighth; the peers' time is for each subject


def timed(job, *arguments, **options):
    start = time.process_time()
    return job(*arguments, **options), time.process_time() - start


def least(job, *arguments, **options):
    return min(timed(job, *arguments, **options)[1] for _ in range(3))


def as_choices(decks, outcomes):
    return fitting.Choices(subject=np.arange(len(decks)), action=decks, reward=outcomes)


def simulated(subjects, trials):
    """Return a gambling task, the subjects' parameters and their choices."""
    rng = np.random.default_rng(0)
    losses = (rng.random((trials, 4)) < [0.5, 0.1, 0.5, 0.1]) * [2.5, 12.5, 0.5, 2.5]
    task = [1, 1, 0.5, 0.5] - losses
    truth = {
        name: rng.uniform(0.1, 0.4, subjects) * top for name, (_, top) in FAMILY.ranges.items()
    }
    return task, truth, fitting.simulate(FAMILY, task, seed=0, **truth)


def public_data():
    choices = as_choices(*fit_baselines.load())
    runs = [timed(fitting.fit, FAMILY, choices, method="ml", seed=k, workers=1) for k in range(5)]
    ours, worst = np.median([s for _, s in runs]), min(f.log_likelihood.sum() for f, _ in runs)
    rows = []
    for peer in filter(find_spec, ("numba", "jax")):
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            fit_baselines.main(peer, PEER_SUBJECTS)
        theirs = float(re.search(r"([\d.]+) s for all", printed.getvalue())[1])
        rows.append([f"SciPy's L-BFGS-B with {peer}", ours, theirs, theirs / ours])
    print_table(
        f"Maximum likelihood on Steingroever's 504 subjects: the median time of five seeds, whose "
        f"worst log-likelihood is {worst:.1f} (the peers are timed on every eighth subject)",
        ["beside", "ptql s", "their s", "times faster"],
        rows,
    )
    likelihood, subjects = FAMILY._bind(choices), np.arange(len(choices.subjects))
    points = np.random.default_rng(0).uniform(0.1, 0.9, (len(subjects), 4, 8))
    alone, sloped = (
        min(least(call, subjects, points) for _ in range(7)) / 8 / len(choices) * 1e9
        for call in (likelihood.values, likelihood.gradients)
    )
    print(
        f"\nA search's likelihood takes {alone:.1f} ns a trial, and {sloped:.1f} with its gradient."
    )
    fit, seconds = timed(fitting.fit, FAMILY, choices, seed=0, workers=1)
    verdict = "converged" if fit.converged else "did not converge"
    print(f"The hierarchy on those 504 subjects takes {seconds:.1f} s, and {verdict}.")


def likelihoods():
    import numba

    cost, rows = numba.njit(fit_baselines.cost), []

    @numba.njit
    def each(points, decks, outcomes):
        return np.array([-cost(points[i], decks[i], outcomes[i]) for i in range(len(points))])

    for subjects, trials in ((100, 100), (10_000, 1000)):
        _, truth, choices = simulated(subjects, trials)
        points = logit(np.column_stack(list(truth.values())) / fit_baselines.HIGH)
        data = [x.reshape(subjects, trials).copy() for x in (choices.action, choices.reward)]
        values = fitting.log_likelihood(FAMILY, choices, **truth)
        np.testing.assert_allclose(values, each(points, *data), rtol=1e-9)
        ours, theirs = (
            least(fitting.log_likelihood, FAMILY, choices, **truth),
            least(each, points, *data),
        )
        rows.append([f"{subjects:,} × {trials:,}", 1e3 * ours, 1e3 * theirs, theirs / ours])
    print_table(
        "log_likelihood at one point for each subject, beside a Numba loop",
        ["subjects × trials", "ptql ms", "Numba ms", "times faster"],
        rows,
    )


def reading():
    import pandas as pd

    made = simulated(1000, 1000)[2]
    columns = {"subject": made.subject, "action": made.action, "reward": made.reward}
    with tempfile.TemporaryDirectory() as folder:
        pd.DataFrame(columns).to_csv(path := Path(folder, "choices.csv"), index=False)
        ours, theirs = least(fitting.Choices.from_table, path), least(pd.read_csv, path)
    print(
        f"\nChoices.from_table reads a million rows in {ours:.2f} s, "
        f"{ours / theirs:.1f} times as long as pandas.read_csv."
    )


def workflow():
    task, truth, choices = simulated(100, 100)
    fit, hierarchy = timed(fitting.fit, FAMILY, choices, seed=0, workers=1)
    peaks, searching = timed(fitting.fit, FAMILY, choices, method="ml", seed=0, workers=1)
    times = {
        "simulate": least(fitting.simulate, FAMILY, task, seed=0, **truth),
        'fit, method="ml"': searching,
        "the intervals of that fit": timed(lambda: peaks.interval)[1],
        "predictive_check, 200 replicas": timed(fitting.predictive_check, fit, task, seed=0)[1],
        "recover": timed(fitting.recover, fit, task, seed=0, workers=1)[1],
        "compare with dual_rate": timed(
            fitting.compare, [fit, fitting.dual_rate()], seed=0, workers=1
        )[1],
    }
    print_table(
        f"100 subjects × 100 trials, beside their hierarchical fit of {hierarchy:.2f} s",
        ["job", "seconds", "times as long"],
        [[name, seconds, seconds / hierarchy] for name, seconds in times.items()],
    )


def scaling():
    rows, first = [], {}
    for subjects, trials in ((100, 100), (1000, 100), (100, 1000)):
        choices = simulated(subjects, trials)[2]
        for method in ("ml", "hierarchical"):
            tracemalloc.start()
            seconds = timed(fitting.fit, FAMILY, choices, method=method, seed=0, workers=1)[1]
            peak = tracemalloc.get_traced_memory()[1] / 1e6
            tracemalloc.stop()
            growth = seconds / first.setdefault(method, seconds)
            rows.append([method, f"{subjects:,} × {trials:,}", seconds, growth, peak])
    print_table(
        "Fits of ten times the data, beside those of 100 × 100 (with memory tracing on)",
        ["method", "subjects × trials", "seconds", "times as long", "peak MB"],
        sorted(rows, key=lambda row: row[0]),
    )


def main() -> None:
    with warnings.catch_warnings(action="ignore", category=fitting.FitWarning):
        if (SHARED_DATA / "choices").is_dir():
            public_data()
        else:
            print("\nThe fits of public data are skipped: they are not in ../shared/data.")
        likelihoods()
        reading()
        workflow()
        scaling()

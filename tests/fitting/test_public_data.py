"""Reference values from a separate implementation, and two published results."""

import numba
import numpy as np
import pytest

from ptql import fitting
from ptql.fitting import Choices, Prior

PVL_POINT = (0.2, 0.5, 1, 1.5)


@pytest.fixture(scope="module")
def steingroever(people):
    deck, win, loss = (
        np.loadtxt(path, delimiter=",", skiprows=1, usecols=range(1, 101))
        for path in (
            people / "igt-steingroever2015" / f"{x}_100.csv" for x in ("choice", "wi", "lo")
        )
    )
    return Choices(subject=np.arange(len(deck)), action=deck, reward=win + loss)


@pytest.fixture(scope="module")
def reversal(people):
    path = people / "reversal-zorowitz2023" / "trials.csv"
    return Choices.from_table(path, action="choice", reward="outcome")


@pytest.fixture(scope="module")
def two_step(people):
    return Choices.from_table(
        people / "twostep-zorowitz2023" / "trials.csv",
        action=["state_1_choice", "state_2_choice"],
        state=[None, "state"],
        reward="outcome",
    )


def check(family, choices, point, there, best, slack, **options):
    parameters = dict(zip(family.ranges, point, strict=True))
    assert fitting.log_likelihood(family, choices, **parameters).sum() == pytest.approx(
        there, abs=1e-6
    )
    fit = fitting.fit(family, choices, method="ml", seed=0, **options)
    assert best - slack <= fit.log_likelihood.sum() < best + 0.001 * -best


def test_pvl_delta_on_steingroever(steingroever):
    check(fitting.pvl_delta(100), steingroever, PVL_POINT, -67663.880256, -56386.22, 3.78)


def test_pvl_delta_on_ahn(ahn):
    check(fitting.pvl_delta(100), ahn["healthy_control"], PVL_POINT, -7114.456107, -6047.91, 0.5)


def test_dual_rate_on_reversals(reversal):
    check(fitting.dual_rate(0.5), reversal, (0.4, 0.2, 3), -32189.218210, -23257.38, 2)


def test_orl_on_ahn(ahn, example):
    point = (0.2, 0.1, 0.5, 1, 1)
    check(example("orl.py")["ORL"], ahn["healthy_control"], point, -6571.486236, -5593.66, 2)


def test_the_hybrid_on_two_steps(two_step, example):
    hybrid = example("two_step.py")["HYBRID"]
    point = dict(zip(hybrid.ranges, (0.5, 0.4, 4, 3, 0.6, 0.5, 0.2), strict=True))
    assert "135 missed trials were dropped" in two_step.notes
    total = fitting.log_likelihood(hybrid, two_step, **point).sum()
    assert total == pytest.approx(-92990.659575, abs=1e-6)


@numba.njit
def compiled_hybrid(parameters, state, action, reward, logits):
    """The example's model, which NumPy would take minutes to fit to 400 subjects."""
    rate_1, rate_2, sharpness_1, sharpness_2, eligibility, planning, stickiness = parameters
    first, second, last = np.zeros(2), np.zeros(4), -1
    for t in range(0, len(action), 2):
        best = max(second[0], second[1]), max(second[2], second[3])
        for a in range(2):
            value = planning * (0.7 * best[a] + 0.3 * best[1 - a]) + (1 - planning) * first[a]
            logits[t, a] = sharpness_1 * (value + stickiness * (a == last))
        for b in range(4):
            logits[t + 1, b] = sharpness_2 * second[b]
        last, b = action[t], action[t + 1]
        error = reward[t + 1] - second[b]
        first[last] += rate_1 * (second[b] - first[last] + eligibility * error)
        second[b] += rate_2 * error


def test_the_best_hybrid(two_step, example):
    ranges = example("two_step.py")["HYBRID"].ranges
    hybrid = fitting.Custom(compiled_hybrid, {name: fitting.Free(*x) for name, x in ranges.items()})
    check(hybrid, two_step, (0.5, 0.4, 4, 3, 0.6, 0.5, 0.2), -92990.659575, -81919.53, 8, starts=8)


def test_heroin_users_are_less_averse_to_losses(ahn):
    choices = Choices.from_groups(ahn)
    fit = fitting.fit(fitting.pvl_delta(100), choices, method="ml", seed=0)
    medians = [np.median(fit.parameters["loss_aversion"][choices.group == k]) for k in (0, 1)]
    # The reference stops 4 short of the controls' best log-likelihood, which moves their median.
    assert medians == pytest.approx([0.35, 0.09], abs=0.03)
    fit = fitting.fit(fitting.pvl_delta(100), choices, seed=0, effective_draws=100)
    assert fit.difference("heroin", "healthy_control").probability["loss_aversion"] < 0.05


def test_the_posterior_medians_of_zorowitz(reversal, people):
    path = people / "reversal-zorowitz2023" / "published.csv"
    subjects, *published = np.loadtxt(path, delimiter=",", skiprows=1, unpack=True)
    order = np.argsort(subjects)[::2]
    rates = Prior(std=2**0.5)  # their z2 + z3 and z2 - z3 are independent
    prior = {"gain_rate": rates, "loss_rate": rates}
    fit = fitting.fit(
        fitting.dual_rate(0.5), reversal.select(subjects[order]), method="map", prior=prior, seed=0
    )
    weights = np.exp(
        -((fit.draws["inverse_temperature"] / 10) ** 2) / 2
    )  # from flat to their prior
    names, limits = ("inverse_temperature", "gain_rate", "loss_rate"), (0.1, 0.015, 0.015)
    for name, theirs, limit, mean in zip(
        names, published, limits, (6.17, 0.623, 0.748), strict=True
    ):
        ranks = np.argsort(fit.draws[name], axis=1)
        below = np.cumsum(np.take_along_axis(weights, ranks, 1), axis=1)
        middle = (below < below[:, -1:] / 2).sum(axis=1, keepdims=True)
        ours = np.take_along_axis(fit.draws[name], np.take_along_axis(ranks, middle, 1), 1)[:, 0]
        assert np.median(np.abs(ours - theirs[order])) < limit
        assert (
            np.quantile(np.abs(ours - theirs[order]), 0.9) < 4 * limit
        )  # a few of theirs diverged
        assert theirs.mean() == pytest.approx(mean, rel=1e-3)

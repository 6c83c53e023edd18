"""The kernels beside slow references, on inputs that reach each of their branches."""

import math

import mpmath
import numpy as np
import pytest

import ptql
from ptql import risk
from ptql._kernels.risk import measures
from ptql.risk._samples import Kind


def fool_the_pivots(rng, count):
    """Put the least values exactly where the first round takes its sample."""
    sampled = min(count, int(max(16, count**0.5 * (1.5 if count < 4096 else 4))))
    stride, turn = count // sampled, np.arange(sampled)
    values = rng.random(count)
    values[turn * stride + (turn * 0x9E3779B9 % 2**32 * stride >> 32)] -= 1
    return values


SAMPLES = {
    "normal": lambda rng, count: rng.normal(size=count),
    "cauchy": lambda rng, count: rng.standard_cauchy(count),
    "rising": lambda rng, count: np.arange(count, dtype=float),
    "falling": lambda rng, count: -np.arange(count, dtype=float),
    "organ pipe": lambda rng, count: -abs(np.arange(count) - count / 2),
    "sawtooth": lambda rng, count: np.arange(count) % 16.0,
    "constant": lambda rng, count: np.full(count, 0.1),
    "tied": lambda rng, count: rng.choice([-1, -0.0, 0.0, 1], count, p=[0.05, 0.45, 0.45, 0.05]),
    "adversarial": fool_the_pivots,
}
WEIGHTS = {
    "equal": lambda rng, values: None,
    "counts": lambda rng, values: np.append(1.0, rng.integers(4, size=len(values) - 1)),
    "skewed": lambda rng, values: np.exp(10 * rng.normal(size=len(values))),
    "on the worst": lambda rng, values: 0.5 ** np.minimum(np.argsort(np.argsort(-values)), 500),
}
TAILS = (1e-4, 0.0503, 0.4999, 0.9501, 0.9999)


def by_sorting(values, weights, tail):
    order = np.argsort(-values)
    masses = np.ones(len(values)) if weights is None else weights[order]
    values, wanted = values[order], tail * math.fsum(masses)
    beyond = np.argmax(np.cumsum(masses) > wanted)
    excess = math.fsum(masses[:beyond] * (values[:beyond] - values[beyond]))
    return values[beyond], values[beyond] + excess / wanted


@pytest.mark.parametrize("weighing", WEIGHTS)
@pytest.mark.parametrize("sample", SAMPLES)
def test_selection_agrees_with_sorting(sample, weighing):
    rng = np.random.default_rng(0)
    for count in (1, 2, 15, 16, 17, 48, 49, 50, 97, 300, 1023, 1024, 1025, 4097, 20_011):
        values = SAMPLES[sample](rng, count)
        weights = WEIGHTS[weighing](rng, values)
        for tail in TAILS:
            var, cvar = by_sorting(values, weights, tail)
            assert risk.var(losses=values, tail=tail, weights=weights) == var
            found = risk.cvar(losses=values, tail=tail, weights=weights)
            assert found == pytest.approx(cvar, rel=1e-13, abs=1e-13 * abs(var))


@pytest.mark.parametrize("count", [1, 4, 10, 32, 33, 120])
@pytest.mark.parametrize("measure", [risk.var, risk.cvar])
def test_many_short_samples_agree_with_each_alone(measure, count, cpu_path):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(count, 70)).round(1)
    values[:, 50] = rng.uniform(-1, 1, count) * 1.7e308
    missing = values.copy()
    missing[1:2, 20] = np.nan
    for table in (values, np.asfortranarray(values), missing):
        for tail in (5e-324, 1 - 0.9, 0.25, 1):
            each = [measure(rewards=column, tail=tail, nan_policy="omit") for column in table.T]
            found = measure(rewards=table, tail=tail, nan_policy="omit")
            assert found == pytest.approx(each, rel=1e-14, abs=1e-14)
    values[-1, 20] = np.inf
    with pytest.raises(ValueError, match="finite, got inf"):
        measure(rewards=values, tail=0.01)


def visits_per_atom(kind, tail, values, weights):
    return measures.measure(kind, tail, 1, False, values, weights, None)[1] / len(values)


@pytest.mark.parametrize("weighing", WEIGHTS)
@pytest.mark.parametrize("sample", SAMPLES)
def test_work_is_linear(sample, weighing):
    rng = np.random.default_rng(0)
    for count in (2000, 200_000):
        values = SAMPLES[sample](rng, count)
        weights = WEIGHTS[weighing](rng, values)
        assert max(visits_per_atom(Kind.CVAR, tail, values, weights) for tail in TAILS) < 20
        assert max(visits_per_atom(Kind.EVAR, tail, values, weights) for tail in TAILS) < 30


def test_the_adversary_does_fool_the_pivots():
    rng = np.random.default_rng(0)
    assert visits_per_atom(Kind.VAR, 0.5, rng.random(100_000), None) < 1.5
    assert visits_per_atom(Kind.VAR, 0.5, fool_the_pivots(rng, 100_000), None) > 5


def precise_entropic(values, weights, beta):
    top = mpmath.mpf(max(values) if beta > 0 else min(values))
    powers = [mpmath.exp(beta * (value - top)) for value in values]
    return top + mpmath.log(mpmath.fdot(powers, weights) / mpmath.fsum(weights)) / beta


def precise_evar(values, weights, tail):
    def bound(log_beta):
        beta = mpmath.exp(log_beta)
        return precise_entropic(values, weights, beta) - mpmath.log(tail) / beta

    low, high = mpmath.mpf(-60), mpmath.mpf(60)
    while high - low > 1e-9:  # the bound has one minimum
        middle = (low + high) / 2
        low, high = (low, middle) if bound(middle) < bound(middle + 1e-12) else (middle, high)
    return float(bound(low))


@pytest.mark.parametrize(
    ("values", "weights"),
    [
        ([0, 1], [0.95 + 1e-9, 0.05 - 1e-9]),
        ([0, 1], [1, 1e-320]),
        ([0, 1, 1e12], [1, 1, 1e-200]),
        ([-1e15, 0, 1, 2], [0.01, 1, 1, 0.01]),
        ([0, 1 - 1e-12, 1], [1, 0.2, 1e-3]),
        ([0, 1, 10, 100, 1000], [1, 1e-2, 1e-8, 1e-30, 1e-100]),
        (np.random.default_rng(0).standard_cauchy(20).tolist(), [1] * 20),
    ],
)
def test_exponential_measures_agree_with_60_digits(values, weights):
    atoms = {"losses": values, "weights": weights}
    rounding = 1e-15 * abs(np.average(values, weights=weights))
    with mpmath.workdps(60):
        for tail in (1e-12, 0.05, 0.6, 1 - 1e-9):
            expected = precise_evar(values, weights, tail)
            assert risk.evar(**atoms, tail=tail) == pytest.approx(expected, rel=1e-12, abs=1e-13)
        for beta in (-1e3, -1, 1e-14, 1e-3, 1, 1e3, 1e18):
            expected = float(precise_entropic(values, weights, mpmath.mpf(beta)))
            found = risk.entropic(**atoms, beta=beta)
            assert found == pytest.approx(
                expected, rel=1e-12, abs=min(1e-12, rounding + 1e-12 / abs(beta))
            )


def test_every_cpu_path_gives_the_same_bits(cpu_path):
    rng = np.random.default_rng(0)
    tables = [rng.standard_t(3, (count, 3)) for count in (5, 100, 5003)]

    def everything():
        return [
            measure(rewards=table, weights=weights, **{keyword: 0.3}).tolist()
            for table in tables
            for weights in (None, abs(table))
            for measure, keyword in (
                (risk.var, "tail"),
                (risk.cvar, "tail"),
                (risk.evar, "tail"),
                (risk.entropic, "beta"),
                (risk.mean_plus_deviation, "factor"),
            )
        ]

    with ptql.cpu.use("baseline"):
        expected = everything()
    assert everything() == expected


@pytest.mark.parametrize("kind", [Kind.CVAR, Kind.EVAR])
def test_a_signal_stops_a_long_batch(kind, interrupt_after):
    sample = np.random.default_rng(0).normal(size=100_000)
    out = np.full(100_000, -1.0)
    interrupt_after(0.05)
    with pytest.raises(KeyboardInterrupt):
        measures.measure(kind, 0.5, 1, False, np.broadcast_to(sample, (100_000,) * 2), None, out)
    assert out[-1] == -1

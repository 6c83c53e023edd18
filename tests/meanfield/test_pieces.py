"""The operator from adaptive pieces, and batches of tables, beside the direct computation."""

from itertools import pairwise

import numpy as np
import pytest
from scipy.integrate import quad

import ptql
from ptql import meanfield
from ptql.meanfield import _batches, _pieces
from ptql.meanfield._field import Field

POWER = ptql.TverskyKahneman()
NOISE = ptql.CosineNoise(0.05)
LEARNERS = {
    "cosine": {"valuation": POWER, "noise": NOISE},
    "uniform": {"valuation": POWER, "noise": ptql.UniformNoise(0.05)},
    "normal": {"valuation": POWER, "noise": ptql.NormalNoise(0.02)},
    "faint": {"valuation": POWER, "noise": ptql.CosineNoise(1e-9)},
    "none": {"valuation": POWER},
    "greedy": {"valuation": POWER, "noise": NOISE, "choice": ptql.EpsilonGreedy(0)},
    "contrary": {"valuation": POWER, "noise": NOISE, "choice": ptql.EpsilonGreedy(1)},
    "softmax": {"valuation": POWER, "choice": ptql.Softmax(3)},
    "sharp": {"valuation": ptql.TverskyKahneman(0.1, 5, 0.2, 0.3), "noise": NOISE},
    "step": {"valuation": ptql.Logistic(1, 3000, 0.1), "noise": ptql.CosineNoise(0.001)},
    "overflow": {"valuation": ptql.Exponential(2000)},
}


def many_rewards(rng, outlier=0.0):
    """Four next states with 1,000 rewards each, some endings, and a state with one action."""
    available = np.ones((4, 4), bool)
    available[1, 1:] = available[2, 0] = False
    state, action = (x.repeat(400) for x in np.nonzero(available))
    reward = rng.uniform(-0.5, 0.5, len(state))
    reward[:2] = 0, outlier
    after, ends = rng.integers(4, size=len(state)), rng.random(len(state)) < 0.1
    chance = np.full(len(state), 1 / 400)
    return ptql.MDP.from_outcomes(state, action, after, chance, reward, 0.9, terminated=ends)


@pytest.mark.parametrize("name", LEARNERS)
@pytest.mark.parametrize(("spread", "outlier"), [(0, 0), (0.03, -1e6), (0.4, 0)])
def test_pieces_give_each_expectation(name, spread, outlier):
    rng = np.random.default_rng(0)
    learner = ptql.Learner(distort="total", **LEARNERS[name])
    with np.errstate(over="ignore"):
        field = Field(ptql.Model(many_rewards(rng, outlier), learner))
    q = np.where(field.available, spread * rng.normal(size=field.shape), -np.inf)
    direct = field.expectations(q)
    np.testing.assert_allclose(_pieces.expectations(field, q), direct, rtol=2e-12, atol=2e-12)


def test_the_operator_takes_few_integrals_around_a_kink(monkeypatch, cpu_path):
    rng, points, law = np.random.default_rng(0), [], _pieces._law
    state, action = np.divmod(np.arange(40).repeat(100), 20)
    outcomes = rng.integers(2, size=4000), np.full(4000, 0.01), rng.uniform(-1, 1, 4000)
    mdp = ptql.MDP.from_outcomes(state, action, *outcomes, 0.9)
    model, q = ptql.Model(mdp, POWER, noise=NOISE, distort="total"), rng.normal(0, 0.5, (2, 20))
    monkeypatch.setattr(
        _pieces, "_law", lambda *given: lambda x: points.append(len(x)) or law(*given)(x)
    )
    assert meanfield.operator(model, q) == pytest.approx(Field(model).operator(q), abs=1e-12)
    assert 0 < sum(points) < 4000


@pytest.mark.parametrize(
    "model",
    [
        ptql.Model(ptql.mdps.four_equilibria(), ptql.Logistic(10, 2, 6), noise=NOISE),
        ptql.Model(ptql.mdps.four_equilibria(), ptql.Logistic(10, 2, 6), distort="total"),
        ptql.Model(ptql.MDP([[[1]]], [0], 0.99), POWER),
        ptql.Model(ptql.MDP([[[1]]], [1], 0.5), ptql.TverskyKahneman(0, 2, 1, 1)),
    ],
)
def test_a_batch_of_tables_is_judged_as_each_alone(model):
    rng, ends = np.random.default_rng(0), meanfield.equilibria(model, box=(-99, 99)).q
    tables = ends[rng.integers(len(ends), size=60)]
    tables += rng.choice([0, 1e-3, 3], (60, 1, 1)) * rng.normal(size=tables.shape)
    residuals = [np.abs(meanfield.operator(model, q) - q).max() for q in tables]
    assert _batches.residuals(model, tables).tolist() == residuals
    found, which = _batches.nearest_each(model, tables)
    assert len(found) < 45
    for q, i in zip(tables, which, strict=True):
        if (alone := meanfield.nearest(model, q)) is None:
            assert found[i] is None
        else:
            assert found[i].stable == alone.stable
            assert found[i].q == pytest.approx(alone.q, abs=1e-8)


@pytest.mark.parametrize("exponent", [0.02, 0.2, 0.88, 1, 1.7, 6])
@pytest.mark.parametrize("q", [(0, 0), (0.3, -0.2), (0.9999, 0.5), (-0.2, -0.9999), (0.1, -1.0003)])
def test_a_contest_across_the_kink_is_the_integral_of_its_law(exponent, q):
    noise, curve = ptql.CosineNoise(1), ptql.TverskyKahneman(0, 2, exponent, exponent)
    model = ptql.Model(ptql.MDP([[[1], [1]]], [[0, 0]], 0.5), curve, noise=noise, epsilon=0)

    def mean(power, winner, side):
        """Integrate |x|^power where one action wins, by QUADPACK's rule for such a singularity."""

        def law(x):
            return noise.pdf(side * x - q[winner]) * noise.cdf(side * x - q[1 - winner])

        edges = np.unique(np.maximum(side * np.add.outer(q, [-1, 1]), 0))
        options, sum_ = {"epsabs": 1e-14, "epsrel": 1e-13}, 0
        for low, high in pairwise(edges):
            if low:
                sum_ += quad(lambda x: law(x) * x**power, low, high, **options)[0]
            else:
                sum_ += quad(law, low, high, weight="alg", wvar=(power, 0), **options)[0]
        return sum_

    value = sum(mean(exponent, w, 1) - 2 * mean(exponent, w, -1) for w in (0, 1))
    slopes = [exponent * (mean(exponent - 1, w, 1) + 2 * mean(exponent - 1, w, -1)) for w in (0, 1)]
    assert 2 * meanfield.operator(model, [q])[0, 0] == pytest.approx(value, rel=1e-13, abs=1e-13)
    assert 2 * meanfield.jacobian(model, [q])[0] == pytest.approx(slopes, rel=1e-11, abs=1e-11)


@pytest.mark.parametrize("exponent", [0.05, 0.3, 0.88])
@pytest.mark.parametrize("gap", [1e-15, -1e-15, 1e-12, -1e-12, 1e-9, -1e-9])
def test_a_contenders_law_may_end_right_beside_the_kink(exponent, gap):
    curve, noise = ptql.TverskyKahneman(0, 2, exponent, exponent), ptql.CosineNoise(1)
    model = ptql.Model(ptql.MDP([[[1], [1]]], [[0, 0]], 0.5), curve, noise=noise, epsilon=0)
    beside, on = (meanfield.jacobian(model, [[0.3, x]]) for x in (gap - 1, -1))
    assert beside == pytest.approx(on, abs=1e-10)


@pytest.mark.parametrize("name", ["cosine", "uniform", "normal", "sharp", "step"])
@pytest.mark.parametrize("spread", [0, 1e-7, 0.3, 2])
def test_a_tabulated_contest_gives_each_rewards_integral(name, spread):
    rng, learner = np.random.default_rng(0), ptql.Learner(distort="total", **LEARNERS[name])
    reach = learner.noise.reach
    rewards = (learner.valuation.kink or 0) + reach * np.append(
        rng.uniform(-3, 3, 57), [-0.5, 0, 0.5]
    )
    field = Field(ptql.Model(ptql.MDP(np.ones((1, 60, 1)), [rewards], 0.5), learner))
    q = -spread * reach * rng.random((1, 60))
    np.testing.assert_allclose(field.expectations(q), field.linearise(q)[0], rtol=0, atol=2e-13)


@pytest.mark.parametrize("noise", [None, NOISE])
@pytest.mark.parametrize(("discount", "jackpot"), [(0.5, 60), (0.97, 60), (0.9, 1e9), (0.5, 1e14)])
def test_steps_by_pieces_reach_the_extremes_of_direct_steps(monkeypatch, noise, discount, jackpot):
    rng = np.random.default_rng(0)
    state, action = np.divmod(np.arange(48).repeat(60), 24)
    after, chance = rng.integers(2, size=2880), np.full(2880, 1 / 60)
    reward = rng.uniform(-1, 1.6, 2880)
    chance[:2], reward[0] = (1 / jackpot, 2 / 60 - 1 / jackpot), jackpot / 60
    mdp = ptql.MDP.from_outcomes(state, action, after, chance, reward, discount)
    model = ptql.Model(mdp, ptql.TverskyKahneman(0, 1.3, 0.8, 0.8), noise=noise, distort="total")
    assert _pieces.pay(Field(model, model.outer_box))
    quick = meanfield.minimal(model), meanfield.maximal(model)
    monkeypatch.setattr(_pieces, "pay", lambda _: False)
    for found, direct in zip(quick, (meanfield.minimal, meanfield.maximal), strict=True):
        exact = (slow := direct(model)).q
        assert found.perron_root == pytest.approx(slow.perron_root, rel=1e-6)
        assert found.q == pytest.approx(exact, abs=1e-9)
        assert ((found.enclosure[0] <= exact) & (exact <= found.enclosure[1])).all()


@pytest.mark.parametrize("epsilon", [0, 0.1, 1])
@pytest.mark.parametrize("exponent", [0.1, 0.88, 1, 2.5])
@pytest.mark.parametrize("noise", [ptql.CosineNoise(1e-7), NOISE, ptql.UniformNoise(3)])
def test_gradients_from_pieces_are_the_direct_ones(noise, exponent, epsilon):
    rng = np.random.default_rng(0)
    available = np.arange(5) < np.c_[[1, 2, 5]]
    state, action = (x.repeat(50) for x in np.nonzero(available))
    outcomes = rng.integers(3, size=400), np.full(400, 1 / 50), rng.uniform(-1, 1, 400)
    curve = ptql.TverskyKahneman(0.1, 2, exponent, exponent)
    mdp = ptql.MDP.from_outcomes(state, action, *outcomes, 0.5)
    field = Field(ptql.Model(mdp, curve, noise=noise, epsilon=epsilon, distort="total"))
    q = np.where(available, [0.3, 0.3, 0.28, -1, 0.5], -np.inf)
    pieces = _pieces.PiecewiseField(field).linearise(q)
    for found, direct in zip(pieces, field.linearise(q), strict=True):
        np.testing.assert_allclose(found, direct, rtol=1e-9, atol=1e-10)

"""The operator from adaptive pieces, and batches of tables, beside the direct computation."""

import numpy as np
import pytest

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

import ctypes
import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import LowLevelCallable, integrate, sparse
from scipy.sparse.linalg import LinearOperator

import ptql
from ptql.meanfield import jacobian, operator
from ptql.valuations import Compiled, Table

KINKED = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)(lambda x: min(x, 0.3 * x + 3.5))
VALUATIONS = {
    "identity": ptql.Identity(),
    "logistic": ptql.Logistic(10, 2, 5),
    "steep": ptql.Logistic(10, 300, 5),
    "power": ptql.TverskyKahneman(5, 2.25, 0.88, 0.5),
    "exponential": ptql.Exponential(-0.3),
    "table": Table(np.linspace(-20, 30, 301), 5 + 5 * np.tanh(np.linspace(-25, 25, 301))),
    "compiled": Compiled(LowLevelCallable(KINKED)),
}


def sampled_targets(model, q, draws, rng):
    """Return the mean and the standard error of each pair's target, straight from the rules."""
    mdp, c = model.mdp, model.half_width
    y = rng.uniform(-1, 1, (draws, *q.shape))
    y = np.where(2 * rng.random(y.shape) > 1 + np.cos(np.pi * y), np.sign(y) - y, y)
    seen = q - c * y
    greedy = np.arange(mdp.actions) == seen.argmax(axis=2)[..., None]
    others = np.where(mdp.available & ~greedy, 1 + rng.random(y.shape), 0.5 * greedy)
    chosen = np.where(rng.random(y.shape[:2]) < model.epsilon, others.argmax(2), seen.argmax(2))
    x = np.take_along_axis(seen, chosen[..., None], 2)[:, mdp.next_state, 0] * ~mdp.terminated
    if model.distort == "future":
        target = mdp.reward + mdp.discount * model.valuation(x)
    else:
        target = model.valuation(mdp.reward + mdp.discount * x)
    sums = np.add.reduceat(target * mdp.probability, mdp.offsets[:-1][mdp.available.ravel()], 1)
    return sums.mean(axis=0), sums.std(axis=0) / math.sqrt(draws)


@pytest.mark.parametrize("distort", ["future", "total"])
@pytest.mark.parametrize(("c", "epsilon"), [(0, 0.3), (0.7, 0.05), (0.7, 0.9)])
def test_operator_agrees_with_monte_carlo(ragged, distort, c, epsilon):
    mdp, rng = ragged(1), np.random.default_rng(0)
    noise = ptql.CosineNoise(c)
    model = ptql.Model(mdp, ptql.Logistic(10, 2, 5), noise=noise, epsilon=epsilon, distort=distort)
    q = np.where(mdp.available, rng.uniform(4.5, 5.5, (3, 3)), -np.inf)
    mean, error = sampled_targets(model, q, 40_000, rng)
    exact = operator(model, q)
    assert np.all(np.abs(exact[mdp.available] - mean) <= 4 * error + 1e-10)
    assert np.all(exact[~mdp.available] == -np.inf)


@pytest.mark.parametrize("distort", ["future", "total"])
@pytest.mark.parametrize("name", VALUATIONS)
@pytest.mark.parametrize(("c", "epsilon"), [(0, 0.05), (0.01, 0), (0.4, 0.05), (0.4, 1)])
def test_jacobian_agrees_with_finite_differences(ragged, name, distort, c, epsilon):
    mdp, noise = ragged(2), ptql.CosineNoise(c)
    model = ptql.Model(mdp, VALUATIONS[name], noise=noise, epsilon=epsilon, distort=distort)
    q = 5 + (c or 0.3) * np.random.default_rng(3).uniform(-1, 1, (3, 3))
    live, step = mdp.available.ravel(), 1e-7
    expected = np.zeros((9, 9))
    for pair, shift in enumerate(step * np.eye(9).reshape(9, 3, 3)):
        up, down = (operator(model, q + s).ravel()[live] for s in (shift, -shift))
        expected[live, pair] = (up - down) / (2 * step)
    np.testing.assert_allclose(jacobian(model, q), expected, rtol=1e-5, atol=2e-6)


def by_adaptive_quadrature(u, q, c, kinks):
    """Return E u(noisy maximum) and its derivative by q[0], which needs no u'."""

    def law(x):
        y = np.clip((x - q) / c, -1, 1)
        cdf = np.maximum((1 + y + np.sin(np.pi * y) / np.pi) / 2, 1e-300)
        hazard = np.cos(np.pi * y / 2) ** 2 / c / cdf
        bending = -np.pi * np.sin(np.pi * y[0]) / (2 * c * c) / cdf[0]
        return cdf.prod() * np.array([hazard.sum(), -bending - hazard[0] * hazard[1:].sum()])

    low, high = q.max() - c, q.max() + c
    points = sorted({x for x in (*(q + c), *kinks) if low < x < high})
    level = u(q.max())
    result = integrate.quad_vec(
        lambda x: (u(x) - level) * law(x), low, high, points=points, epsabs=1e-12, epsrel=1e-12
    )[0]
    return result[0] + level, result[1]


@pytest.mark.parametrize("name", VALUATIONS)
@pytest.mark.parametrize(
    ("actions", "spread", "c"),
    [(1, 0, 0.01), (1, 0, 2), (2, 0, 0.5), (3, 0, 0.5), (5, 1, 0.1), (100, 0, 0.01), (40, 1, 1)],
)
def test_accuracy_is_1e_10_even_with_100_ties(build, name, actions, spread, c):
    u = VALUATIONS[name]
    q = 5 - 0.3 * c - spread * c * np.linspace(0, 1.5, actions)
    model = build(None, np.zeros(actions), u, discount=0.25, c=c, epsilon=0)
    value, slope = by_adaptive_quadrature(u, q, c, [5, *u.breakpoints])
    assert 4 * operator(model, [q])[0, 0] == pytest.approx(value, abs=1e-11)
    assert 4 * jacobian(model, [q])[0, 0] == pytest.approx(slope, abs=1e-10, rel=1e-11)


@pytest.mark.parametrize("actions", [2, 3, 4, 7, 30, 1000, 100_000])
@pytest.mark.parametrize("spread", [0, 1e-3, 2])
def test_the_chances_of_winning_sum_to_one(build, actions, spread):
    model = build(None, np.zeros(actions), ptql.Identity(), discount=0.5, c=1, epsilon=0)
    q = spread * np.random.default_rng(0).random((1, actions))
    row_sums = jacobian(model, q, form="operator") @ np.ones(actions)
    assert row_sums[0] == pytest.approx(0.5, abs=1e-11)


def test_exact_ties_share_the_slope_without_noise(build):
    model = build(None, [0, 0, 0], ptql.Identity(), discount=0.5, c=0, epsilon=0.2)
    assert jacobian(model, [[1, 0, 1]])[0] == pytest.approx([0.225, 0.05, 0.225])


def test_an_infinite_slope_stays_in_its_place(build):
    model = build(np.eye(2)[:, None], [0, 0], ptql.TverskyKahneman(), c=0)
    assert jacobian(model, [[0], [1]]) == pytest.approx(np.diag([np.inf, 0.8 * 0.88]))


def test_every_cpu_path_gives_the_same_bits(ragged, cpu_path):
    model = ptql.Model(ragged(0), ptql.Logistic(10, 2, 5), noise=ptql.CosineNoise(0.3))
    q = np.random.default_rng(0).uniform(4.8, 5.2, (3, 3))
    with ptql.cpu.use("baseline"):
        expected = operator(model, q)
    np.testing.assert_array_equal(operator(model, q), expected)


@pytest.mark.parametrize("distort", ["future", "total"])
def test_the_three_forms_of_the_jacobian_agree(ragged, distort):
    model = ptql.Model(ragged(0, states=90), ptql.Logistic(10, 2, 5), distort=distort)
    q, v = np.random.default_rng(0).uniform(4, 6, (2, 90, 3))
    dense = jacobian(model, q)
    np.testing.assert_allclose(jacobian(model, q, form="sparse").toarray(), dense)
    free = jacobian(model, q, form="operator")
    np.testing.assert_allclose(free @ v.ravel(), dense @ v.ravel())
    np.testing.assert_allclose(free.T @ v.ravel(), dense.T @ v.ravel())


def test_the_form_follows_the_size():
    def automatic(*shape, **options):
        return jacobian(ptql.Model(ptql.mdps.random(*shape, seed=0, **options), ptql.Identity()), 0)

    assert isinstance(automatic(600, 2, successors=2), sparse.csr_array)
    assert isinstance(automatic(70, 70), LinearOperator)


def test_a_model_whose_every_outcome_ends():
    mdp = ptql.MDP.from_outcomes([0], [0], [0], [1], [3], 0.5, terminated=[True])
    model = ptql.Model(mdp, ptql.Logistic(10, 2, 0), noise=ptql.CosineNoise(1))
    assert operator(model, 7) == 3 + 0.5 * 5
    assert operator(replace(model, distort="total"), 7) == model.valuation(3)


def test_bad_input_is_named(nine):
    with pytest.raises(ValueError, match=r"q must have shape \(states, actions\) = \(4, 2\)"):
        operator(nine, np.ones(4))
    with pytest.raises(ValueError, match=r"q must be finite, got nan at \[0, 0\]"):
        operator(nine, np.nan)
    with pytest.raises(TypeError, match="model must be of type Model"):
        operator(nine.mdp, 0)
    with pytest.raises(ValueError, match="form must be one of"):
        jacobian(nine, 0, form="csr")


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@given(
    st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=9, max_size=9),
    st.floats(0, 1e100),
    st.sampled_from(sorted(set(VALUATIONS) - {"table", "compiled"})),
    st.sampled_from(["future", "total"]),
)
def test_hostile_values_neither_crash_nor_hang(ragged, values, c, name, distort):
    model = ptql.Model(ragged(0), VALUATIONS[name], noise=ptql.CosineNoise(c), distort=distort)
    assert operator(model, np.reshape(values, (3, 3))).shape == (3, 3)


def test_a_labelled_table_is_read_by_its_labels(nine):
    frame = pytest.importorskip("pandas").DataFrame(np.arange(8.0).reshape(4, 2))
    np.testing.assert_array_equal(
        operator(nine, frame.iloc[::-1, ::-1]), operator(nine, frame.values)
    )


def test_values_by_state_serve_every_action():
    pd = pytest.importorskip("pandas")
    table = {"state": ["q", "q", "b"], "action": ["x", "y", "x"], "next_state": ["b", "q", "q"]}
    mdp = ptql.MDP.from_table(table | {"probability": [1, 1, 1], "reward": [1, 2, 3]}, 0.5)
    model, values = ptql.Model(mdp, ptql.Identity()), {"q": 4.0, "b": 8.0}
    full = np.array([[values[state]] * 2 for state in mdp.state_labels])
    for labelled in values, pd.Series(values), pd.Series(values)[::-1]:
        np.testing.assert_array_equal(operator(model, labelled), operator(model, full))
    with pytest.raises(ValueError, match="must have shape"):
        operator(model, [4.0, 8.0])

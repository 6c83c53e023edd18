import math

import numpy as np
import pytest
from scipy import integrate, stats

import ptql
from ptql import CosineNoise, epsilon_greedy

LAWS = {
    CosineNoise: lambda size: stats.cosine(scale=size / math.pi),
    ptql.UniformNoise: lambda size: stats.uniform(-size, 2 * size),
    ptql.NormalNoise: lambda size: stats.norm(scale=size),
}
each_law = pytest.mark.parametrize("law", LAWS)


@each_law
@pytest.mark.parametrize("size", [1e-9, 50])
def test_draws_pass_a_ks_test_that_a_wrong_law_fails(law, size):
    draws = law(size).sample(500_000, seed=0)
    assert np.abs(draws).max() < law(size).reach
    assert stats.kstest(draws, LAWS[law](size).cdf).pvalue > 0.01
    assert stats.kstest(draws, LAWS[law](1.02 * size).cdf).pvalue < 1e-4


@each_law
def test_draws_have_the_right_tails_and_no_memory(law):
    noise = law(1)
    draws = noise.sample(4_000_000, seed=1)
    edges = np.linspace(-1, 1, 51) * min(noise.reach, 4.2)
    edges[[0, -1]] = -noise.reach, noise.reach
    expected = len(draws) * np.diff(LAWS[law](1).cdf(edges))
    assert stats.chisquare(np.histogram(draws, edges)[0], expected).pvalue > 0.01
    assert draws.var() == pytest.approx(noise.variance, rel=2e-3)
    for lag in (1, 2, 8, 64):
        assert stats.pearsonr(draws[lag:] ** 2, draws[:-lag] ** 2).pvalue > 1e-3


@each_law
def test_density_and_distribution_are_scipys(law):
    noise, reference = law(0.5), LAWS[law](0.5)
    y = np.append(np.linspace(-1.4, 1.4, 570) * noise.reach, [0, math.nan])
    np.testing.assert_allclose(noise.pdf(y), reference.pdf(y), atol=2e-14, rtol=0)
    np.testing.assert_allclose(noise.cdf(y), reference.cdf(y), atol=1e-15, rtol=0)
    assert noise.cdf([-math.inf, -noise.reach, noise.reach, math.inf]).tolist() == [0, 0, 1, 1]
    assert noise.variance == pytest.approx(reference.var(), rel=1e-14)


def test_no_noise_and_empty_samples():
    assert not CosineNoise(0).sample((2, 3), seed=0).any()
    assert CosineNoise(1).sample((0, 3)).shape == (0, 3)
    assert CosineNoise(0).cdf([-1, 0, 1]).tolist() == [0, 1, 1]


@each_law
def test_every_cpu_path_gives_the_same_bits(cpu_path, law):
    noise, values = law(0.3), np.random.default_rng(0).random((300, 37))
    draws, actions = noise.sample(1001, seed=3), epsilon_greedy(values, 0.2, noise=noise, seed=3)
    with ptql.cpu.use("baseline"):
        assert draws.tobytes() == noise.sample(2000, seed=3)[:1001].tobytes()
        assert actions.tolist() == epsilon_greedy(values, 0.2, noise=noise, seed=3).tolist()


def chances(values, epsilon, half_width):
    values, law = np.array(values), stats.cosine(scale=half_width / math.pi)
    allowed = np.isfinite(values)
    wins = (values == values.max()) / np.sum(values == values.max())
    if half_width:
        y = np.linspace(-half_width, half_width, 2001)
        for w in np.flatnonzero(allowed):
            beaten = law.sf(np.delete(values, w)[:, None] - values[w] + y).prod(axis=0)
            wins[w] = integrate.simpson(law.pdf(y) * beaten, x=y)
    return allowed * ((1 - epsilon) * wins + epsilon * (1 - wins) / (allowed.sum() - 1))


@pytest.mark.parametrize(
    ("values", "epsilon", "half_width"),
    [
        ([1, 3, -math.inf, 2], 0.3, 0),
        ([2, 2, 1, 2], 0.1, 0),
        ([1, 1.2, 0.9, -math.inf, -5], 0.2, 0.5),
        ([0, 1, 2], 1, 0.1),
        (np.linspace(0, 0.5, 40), 0.05, 1),
        ([1e12, 1e12], 0, 0),
    ],
)
def test_actions_have_their_exact_chances(values, epsilon, half_width):
    rows, expected = np.tile(values, (200_000, 1)), chances(values, epsilon, half_width)
    actions = epsilon_greedy(rows, epsilon, noise=CosineNoise(half_width), seed=0)
    counts, possible = np.bincount(actions, minlength=len(values)), expected > 0
    assert not counts[~possible].any()
    wanted = len(rows) * expected[possible] / expected.sum()
    assert stats.chisquare(counts[possible], wanted).pvalue > 1e-3


def test_a_lone_action_is_always_taken():
    assert set(epsilon_greedy(np.tile([-math.inf, 4.0], (100, 1)), 1, seed=0)) == {1}
    assert epsilon_greedy([7], 1) == 0


def test_layouts_give_the_same_actions():
    values = np.random.default_rng(0).integers(5, size=(4, 6, 3))
    expected = epsilon_greedy(values.astype(float), 0.3, seed=1)
    wide = np.repeat(values, 2, axis=2).astype(float)
    wide.flags.writeable = False
    for form in (values.tolist(), values.astype("f4"), np.asfortranarray(values), wide[..., ::2]):
        np.testing.assert_array_equal(epsilon_greedy(form, 0.3, seed=1), expected)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: CosineNoise(-1), ValueError, "half_width"),
        (lambda: CosineNoise(math.nan), ValueError, "half_width"),
        (lambda: CosineNoise(1).sample(-1), ValueError, "size"),
        (lambda: CosineNoise(1).sample(10**15), ptql.TooLargeError, "sample"),
        (lambda: CosineNoise(0).pdf(0), ValueError, "no density"),
        (lambda: epsilon_greedy([[1, 2], [3, math.nan]], 0), ValueError, r"nan at \[1, 1\]"),
        (lambda: epsilon_greedy([[1], [-math.inf]], 0), ValueError, "row 1 .* no available"),
        (lambda: epsilon_greedy([], 0), ValueError, "shape"),
        (lambda: epsilon_greedy([1], 1.5), ValueError, "epsilon"),
        (lambda: epsilon_greedy([1], 0, noise="faint"), TypeError, "CosineNoise"),
    ],
)
def test_bad_input_is_named(call, error, message):
    with pytest.raises(error, match=message):
        call()

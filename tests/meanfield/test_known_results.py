"""Reference values, and a counter-example to each statement that is false as it stands."""

import math
from dataclasses import replace

import numpy as np
import pytest
from scipy import optimize, special

import ptql
from ptql import meanfield
from ptql.schedules import Constant, Harmonic
from ptql.valuations import Table

SWAP = [[[0, 1]], [[1, 0]]]


def only(model):
    found = meanfield.equilibria(model)
    assert found.complete
    assert len(found) == 1
    return found[0]


@pytest.mark.parametrize(("epsilon", "expected"), [(0, [19, 20]), (0.05, [18.55, 19.55])])
def test_exploration_moves_the_equilibrium(build, epsilon, expected):
    model = build(None, [1, 2], ptql.Identity(), discount=0.9, c=0, epsilon=epsilon)
    assert only(model).q[0] == pytest.approx(expected, abs=1e-10)


@pytest.mark.parametrize(
    ("epsilon", "expected"), [(0, [8.277847, 9.777847]), (0.05, [0.500047, 2.000047])]
)
def test_exploration_can_destroy_the_high_equilibrium(build, epsilon, expected):
    model = build(None, [0.5, 2], (10, 2, 8), epsilon=epsilon)
    assert meanfield.maximal(model).q[0] == pytest.approx(expected, abs=5e-7)


def test_the_noise_has_the_stated_variance(build):
    square = ptql.TverskyKahneman(0, 1, 2, 2)
    model = build(None, [0], square, discount=0.5, c=0.7)
    variance = 2 * meanfield.operator(model, 3)[0, 0] - 9
    assert variance == pytest.approx(0.7**2 * (1 / 3 - 2 / math.pi**2), abs=1e-13)


def test_rounding_does_not_cost_a_valid_height_its_box(build):
    theory = meanfield.regions(build(None, [1], (20, 5, 5), discount=0.95))
    assert theory.box.high < 20
    assert theory["Lemma 3.2"].applies


@pytest.mark.parametrize("distort", ["future", "total"])
@pytest.mark.parametrize("epsilon", [0, 0.05, 2 / 3, 0.9, 1])
def test_the_operator_is_monotone_for_every_epsilon(ragged, distort, epsilon):
    noise, rng = ptql.CosineNoise(0.3), np.random.default_rng(0)
    curve = ptql.Logistic(10, 2, 5)
    model = ptql.Model(ragged(0), curve, noise=noise, epsilon=epsilon, distort=distort)
    for q in rng.uniform(4.5, 5.5, (30, 3, 3)):
        raised = q + rng.exponential(0.3, q.shape) * (rng.random(q.shape) < 0.3)
        assert np.all(meanfield.operator(model, raised) >= meanfield.operator(model, q) - 1e-13)


def test_sixteen_nodes_lose_mass_at_100_ties_and_the_operator_does_not(build):
    y, weights = np.polynomial.legendre.leggauss(16)
    below = (1 + y + np.sin(np.pi * y) / np.pi) / 2
    assert 3e-4 < abs(1 - weights @ (100 * below**99 * (1 + np.cos(np.pi * y)) / 2)) < 3e-3
    model = build(None, np.zeros(100), ptql.Identity())
    assert meanfield.jacobian(model, 5)[0].sum() == pytest.approx(0.8, abs=1e-13)


@pytest.fixture(scope="module")
def lopsided(build):
    """State 0 is visited four times as often as state 1."""
    return build(np.tile([0.8, 0.2], (2, 2, 1)), [2, 2], (10, 2, 6))


def test_the_two_flows_share_equilibria_but_not_basins(lopsided):
    found, start = meanfield.equilibria(lopsided), [[5.63, 5.63], [10, 10]]
    assert len(found) == 3
    for weighted, reached in ((False, found[0]), (True, found[2])):
        end = meanfield.flow(lopsided, start, weighted=weighted).q[-1]
        assert end == pytest.approx(reached.q, abs=1e-5)
        pushed = [
            meanfield.basins(
                lopsided, point.q + np.reshape([-1e-3, 1e-3], (2, 1, 1)), weighted=weighted
            )
            for point in found
        ]
        assert [each.index.tolist() for each in pushed] == [[0, 0], [0, 2], [2, 2]]


def test_the_weighted_flow_is_not_cooperative(build):
    model = build(None, [2, 2], (10, 2, 6))
    lower, higher = (
        meanfield.flow(model, [[8, other]], 0.5, weighted=True).q[-1, 0, 0] for other in (7.9, 8.1)
    )
    assert higher < lower - 0.3


def test_96_percent_of_runs_leave_the_basin_of_the_flow(lopsided):
    start = np.array([[5.6, 5.6], [10, 10]])
    assert meanfield.basins(lopsided, start).index == 0
    runs = ptql.learn_many(lopsided, 5000, 4000, q0=start, step_size=Harmonic(), seed=0)
    shares = meanfield.shares(lopsided, runs)
    assert shares.share[2] == pytest.approx(0.96, abs=0.015)
    assert shares.share[0] + shares.share[2] == 1


@pytest.mark.parametrize(("restart", "weighted"), [(1, False), (None, True)])
def test_with_small_steps_runs_follow_the_flow(lopsided, restart, weighted):
    start = np.array([[5.63, 5.63], [10, 10]])
    options = {"step_size": Constant(1e-5), "restart": restart}
    runs = ptql.learn_many(lopsided, 1_500_000, 8, q0=start, seed=0, **options)
    expected = meanfield.basins(lopsided, start, weighted=weighted).index
    assert np.all(meanfield.shares(lopsided, runs).index == expected)


@pytest.mark.parametrize(("epsilon", "irreducible"), [(0, False), (0.05, True), (1, False)])
def test_the_jacobian_is_irreducible_only_with_some_exploration(build, epsilon, irreducible):
    model = build(None, [1, 2], (10, 2, 6), epsilon=epsilon)
    assert np.all(meanfield.jacobian(model, [[5, 6]]) > 0) == irreducible
    assert meanfield.regions(model)["Lemma 3.1"].applies == irreducible


def test_a_periodic_chain_cycles_under_f_but_is_solved(build):
    model, q = build(SWAP, [2, 2], (10, 2, 6)), np.array([[2.0], [10.0]])
    for _ in range(50):
        q = meanfield.operator(model, q)
    image = meanfield.operator(model, q)
    assert np.abs(image - q).min() > 7
    assert meanfield.operator(model, image) == pytest.approx(q)
    found = meanfield.equilibria(model)
    assert found.complete
    assert [point.stable for point in found] == [True, False, True]
    for point in found:
        spectrum = np.sort(np.linalg.eigvals(meanfield.jacobian(model, point.q)))
        assert spectrum == pytest.approx([-point.perron_root, point.perron_root])
    assert meanfield.minimal(model).q == pytest.approx(found[0].q)
    assert meanfield.maximal(model).q == pytest.approx(found[2].q)


def test_theorem_3_3_needs_two_extremes(build):
    model = build(None, [2], (10, 0.4, 5))
    assert only(model).stable
    assert not meanfield.regions(model)["Theorem 3.3"].applies


@pytest.mark.parametrize(("number", "side"), [("7.1", 1), ("7.3", -1)])
def test_trapping_needs_strict_inequality_without_noise(build, number, side):
    # With this midpoint, the edge of the stable region is itself an equilibrium, at a fold.
    felt = 5 + side * math.sqrt(25 - 6.25)
    edge = 2 + 0.8 * felt
    midpoint = edge - special.logit(felt / 10) / 2
    model = build(None, [2], (10, 2, midpoint), c=0)
    theory = meanfield.regions(model)
    assert (theory.b if side > 0 else theory.a) == pytest.approx(edge)
    assert not theory[f"Theorem {number}"].applies
    extreme = (meanfield.maximal if side > 0 else meanfield.minimal)(model)
    assert extreme.q == pytest.approx(edge, abs=1e-5)
    assert not extreme.stable
    assert not meanfield.equilibria(model, time_limit=0.2).complete
    inside = build(None, [2], (10, 2, midpoint - side * 1e-6), c=0)
    assert meanfield.regions(inside)[f"Theorem {number}"].applies


@pytest.fixture(scope="module")
def two_high(build):
    transitions = [[[0, 1], [1, 0]], [[0.05, 0.95], [0.05, 0.95]]]
    return build(transitions, [[0.8, 3.1], [5, 5]], (10, 1, 8))


def test_two_stable_equilibria_can_lie_above_m1(two_high):
    found, theory = meanfield.equilibria(two_high), meanfield.regions(two_high)
    assert found.complete
    assert len(found) == 5
    high = [point.q.ravel() for point in found.stable if point.q.min() > theory.m1 + 0.01]
    expected = [
        [8.735322, 8.484950, 12.807803, 12.807803],
        [8.741031, 10.238957, 12.900927, 12.900927],
    ]
    np.testing.assert_allclose(high, expected, atol=5e-7, rtol=0)
    assert not theory["Theorem 4.4 upper"].applies


@pytest.mark.parametrize(
    ("epsilon", "convex", "concave"), [(0.05, True, False), (0.5, True, True), (0.7, False, True)]
)
def test_theorem_4_4_depends_on_epsilon(two_high, epsilon, convex, concave):
    theory = meanfield.regions(replace(two_high, epsilon=epsilon))
    assert theory["Theorem 4.4 lower"].applies == convex
    assert theory["Theorem 4.4 upper"].applies == concave


def test_theorem_4_4_holds_for_one_action(build):
    theory = meanfield.regions(build(SWAP, [2, 2], (10, 2, 6)))
    assert theory["Theorem 4.4 lower"].applies
    assert theory["Theorem 4.4 upper"].applies


def test_theorem_7_2_needs_one_steep_stretch(build):
    first, second = ptql.Logistic(5, 4, 2), ptql.Logistic(5, 4, 8)
    model = build(None, [2], Table.from_function(lambda x: first(x) + second(x), -1, 12))
    theory, found = meanfield.regions(model), meanfield.equilibria(model)
    assert theory.u1(theory.a + 0.01) > theory.a + 0.01
    assert found.complete
    assert [point.q.item() for point in found.stable] == pytest.approx([6.001, 9.999], abs=5e-4)
    assert not theory["Theorem 7.2"].applies
    assert meanfield.regions(build(None, [2], (10, 4, 2)))["Theorem 7.2"].applies


def test_theorem_7_3_gives_the_minimal_equilibrium(nine):
    verdict = meanfield.regions(nine)["Theorem 7.3"]
    assert verdict.applies
    assert "minimal" in verdict.statement
    assert meanfield.minimal(nine).q.max() < verdict.region.high < meanfield.maximal(nine).q.min()


@pytest.mark.parametrize(("distort", "expected"), [("future", 9.830386), ("total", 9.787890)])
def test_total_need_not_have_the_higher_maximum(build, distort, expected):
    model = build(None, [2, 2], (10, 1, 6), distort=distort)
    assert meanfield.maximal(model).q == pytest.approx(expected, abs=5e-7)


def test_the_stable_regions_of_total(build):
    theory = meanfield.regions(build(None, [1, 2], (10, 2, 6), distort="total"))
    assert theory.lower == pytest.approx((0, (theory.a - 2) / 0.8 - 0.01))
    assert theory.upper == pytest.approx(((theory.b - 1) / 0.8 + 0.01, 10))


NINE = [
    (2.002707, 2.002707, 0.00541, 0),
    (9.188536, 2.485874, 0.02451, 0),
    (2.811562, 9.514183, 0.02470, 0),
    (9.997313, 9.997313, 0.00537, 0),
    (2.440332, 6.084575, 3.73210, 1),
    (6.152781, 2.281262, 3.51530, 1),
    (5.842017, 9.718421, 3.51369, 1),
    (9.559165, 5.910342, 3.73121, 1),
    (5.997520, 5.997520, 3.99996, 2),
]


def test_the_nine_equilibria(nine, cpu_path):
    found = meanfield.equilibria(nine)
    assert found.complete
    ordered = sorted(found, key=lambda point: point.q[0, 0])
    for point, (first, second, root, directions) in zip(ordered, sorted(NINE), strict=True):
        assert point.q.ravel() == pytest.approx(np.repeat([first, second], 4), abs=5e-7)
        assert point.perron_root == pytest.approx(root, abs=5e-6)
        assert point.unstable_directions == directions
        assert point.stable == (directions == 0)


@pytest.mark.parametrize("seed", range(12))
def test_a_gentle_curve_has_one_equilibrium_and_a_steep_one_two_stable(seed):
    shape = np.random.default_rng(seed).integers(2, 30, 2).tolist()
    mdp = ptql.mdps.random(*shape, rewards=(1, 2), successors=[1, 2, None][seed % 3], seed=seed)
    gentle = ptql.Model(mdp, ptql.Logistic(10, 0.4, 5), noise=ptql.CosineNoise(0.01))
    assert only(gentle).stable
    steep = replace(gentle, valuation=ptql.Logistic(10, 2, 5.5))
    low, high = meanfield.minimal(steep), meanfield.maximal(steep)
    assert low.stable
    assert high.stable
    assert low.q.max() < 3 < 8 < high.q.min()


@pytest.mark.parametrize("gap", [1e-7, 1e-8, 1e-11])
def test_just_past_a_fold_there_is_no_ghost(build, gap, monkeypatch):
    u = ptql.Logistic(10, 2, 2.4)
    felt = 5 - math.sqrt(25 - 6.25)
    touch = u.midpoint + special.logit(felt / 10) / 2
    reward = touch - 0.8 * felt + gap
    x, steps = reward, 0
    while abs(reward + 0.8 * u(x) - x) > 1e-6:
        x, steps = reward + 0.8 * u(x), steps + 1
    assert x == pytest.approx(touch, abs=2e-3)
    truth = optimize.brentq(lambda x: reward + 0.8 * u(x) - x, 5, 10, xtol=1e-14)
    monkeypatch.setattr("ptql.meanfield._approach._MOST_STEPS", 100)
    assert steps > 500
    assert meanfield.minimal(build(None, [reward], u, c=0)).q == pytest.approx(truth, abs=1e-11)
    before = meanfield.minimal(build(None, [reward - 2 * gap], u, c=0))
    assert before.q == pytest.approx(touch, abs=1e-3)
    assert before.stable


def test_6561_equilibria(build):
    rows = 0.95 * np.eye(8) + 0.05 / 8
    found = meanfield.equilibria(
        build(np.stack([rows, rows], 1), np.full(8, 2), (10, 2, 6)), time_limit=60
    )
    assert found.complete
    counts = np.bincount([point.unstable_directions for point in found])
    assert counts.tolist() == [math.comb(8, k) * 2 ** (8 - k) for k in range(9)]


def test_plain_newton_can_miss_the_minimal_equilibrium_and_minimal_does_not(build):
    rng, missed = np.random.default_rng(0), 0
    for _ in range(150):
        rows = 0.9 * np.eye(3)[:, None] + 0.1 * rng.dirichlet(np.ones(3), (3, 1))
        model = build(rows, rng.uniform(0.5, 2, 3), (10, 2, rng.uniform(2.5, 4.5)))
        found, q = meanfield.equilibria(model), np.full((3, 1), model.box.low)
        assert found.complete
        assert meanfield.minimal(model).q == pytest.approx(found[0].q, abs=1e-9)
        for _ in range(15):
            drift = meanfield.operator(model, q) - q
            q = q + np.linalg.solve(np.eye(3) - meanfield.jacobian(model, q), drift)
            if np.abs(drift).max() < 1e-9:
                break
        missed += np.abs(q - found[0].q).max() > 1e-6
    assert missed > 0

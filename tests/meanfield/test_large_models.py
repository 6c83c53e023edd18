"""Models beyond the exhaustive search: public ones, wide ones, and awkward chains."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse

import ptql
from ptql import meanfield, planning
from ptql.meanfield import _approach, _inputs
from ptql.meanfield._equilibrium import newton, settle
from ptql.meanfield._field import Field
from ptql.valuations import Table

NOISE = ptql.CosineNoise(0.01)
CURVE = ptql.Logistic(10, 2, 5.5)


def assert_enclosed(model, point):
    """Check a stable point's enclosure from outside: F must map it into itself."""
    live, (low, high) = model.mdp.available, point.enclosure
    size = np.abs(point.q[live]).max()
    assert np.all(low <= point.q)
    assert np.all(point.q <= high)
    assert (high[live] - low[live]).max() <= 1e-8 * size + 1e-9
    assert np.all(meanfield.operator(model, low) >= low - 1e-13 * size)
    assert np.all(meanfield.operator(model, high) <= high + 1e-13 * size)


def extremes_and_between(model):
    """The search without its random starts, and so without a limit that a slow machine can hit."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("ptql.meanfield._enumeration._FRUITLESS_STARTS", 0)
        patch.setattr("ptql.meanfield._enumeration.SMALL", 0)
        return meanfield.equilibria(model, time_limit=600)


def assert_consistent(mdp, valuation, distort):
    model = ptql.Model(mdp, valuation, noise=NOISE, distort=distort)
    least, greatest = meanfield.minimal(model), meanfield.maximal(model)
    for end, level in zip((least, greatest), model.box, strict=True):
        assert_enclosed(model, end)
        q = level
        for _ in range(60):  # plain iteration from a wall never passes the extreme
            q = meanfield.operator(model, q)
        assert np.all(q <= end.q + 1e-7) if end is least else np.all(end.q <= q + 1e-7)
    found = extremes_and_between(model)
    assert found[0].q == pytest.approx(least.q)
    assert found[-1].q == pytest.approx(greatest.q)
    assert len(found) == 1 or not all(point.stable for point in found)
    assert found.complete or len(found) >= 3


def rational(mdp):
    return ptql.Model(mdp, ptql.Identity(), epsilon=0)


GYMNASIUM = {
    "FrozenLake-v1": ({}, 0.5420259320),
    "CliffWalking-v1": ({"is_slippery": True}, -46.3526721817),
    "Taxi-v4": ({}, 6.3274643149),
}


@pytest.mark.parametrize("name", GYMNASIUM)
def test_gymnasium_models(name):
    options, value = GYMNASIUM[name]
    mdp = ptql.MDP.from_gymnasium(pytest.importorskip("gymnasium").make(name, **options), 0.99)
    for extreme in (meanfield.minimal, meanfield.maximal):
        assert mdp.initial @ extreme(rational(mdp)).q.max(axis=1) == pytest.approx(value, abs=1e-8)
    assert_consistent(mdp, ptql.TverskyKahneman(), "total")
    assert_consistent(mdp, ptql.Logistic(2, 10, 1.1), "future")


@pytest.mark.parametrize("distort", ["future", "total"])
@pytest.mark.parametrize("name", ["cliff", "machine", "riverswim", "ruin"])
def test_public_models(shared_data, name, distort):
    mdp = ptql.MDP.from_csv(shared_data / "dra-q-la" / f"{name}.csv", 0.95)
    assert meanfield.maximal(rational(mdp)).q == pytest.approx(planning.solve(mdp).q, abs=1e-6)
    top = 20 * max(np.abs(mdp.reward_range))
    assert_consistent(mdp, ptql.Logistic(top, 20 / top, 0.55 * top), distort)
    assert_consistent(mdp, ptql.TverskyKahneman(), distort)


def test_a_discount_of_0_999_takes_few_steps(monkeypatch):
    monkeypatch.setattr("ptql.meanfield._approach._MOST_STEPS", 60)
    mdp = ptql.mdps.random(60, 4, 0.999, rewards=(1, 2), successors=3, seed=0)
    (point,) = found = meanfield.equilibria(rational(mdp))
    assert found.complete
    assert point.q == pytest.approx(planning.solve(mdp).q, abs=1e-6)
    assert point.perron_root == pytest.approx(0.999)


@pytest.mark.parametrize("states", [50, 700])
def test_a_long_cycle_has_its_roots_on_a_circle(states):
    ring = sparse.csr_array((np.ones(states), (np.arange(states), np.roll(np.arange(states), 1))))
    model = ptql.Model(ptql.MDP(ring, np.linspace(1.99, 2, states), 0.8), ptql.Logistic(10, 2, 6))
    found = extremes_and_between(model)
    for point in found:
        slopes = 0.8 * model.valuation.derivative(point.q)
        assert point.perron_root == pytest.approx(np.exp(np.log(slopes).mean()), rel=1e-7)
    assert len(found.stable) == 2 < len(found)


@pytest.mark.parametrize("distort", ["future", "total"])
@pytest.mark.parametrize("shape", [(60, 3, None), (120, 2, 5), (700, 2, 40), (3, 300, None)])
def test_an_unstable_point_lies_between_the_extremes(shape, distort):
    mdp = ptql.mdps.random(*shape[:2], rewards=(1, 2), successors=shape[2], seed=0)
    model = ptql.Model(mdp, CURVE, noise=NOISE, distort=distort)
    found = extremes_and_between(model)
    assert len(found.stable) == 2
    assert found.complete or "incomplete" in repr(found)
    for point in found[1:-1]:
        assert np.all((found[0].q < point.q) & (point.q < found[-1].q))
        assert meanfield.operator(model, point.q) == pytest.approx(point.q, abs=1e-10)
        assert point.unstable_directions >= 1
    assert len(found) >= 3


VALUATIONS = {
    "identity": ptql.Identity(),
    "logistic": CURVE,
    "power": ptql.TverskyKahneman(),
    "exponential": ptql.Exponential(0.2),
    "table": Table.from_function(CURVE, -1, 12, tol=1e-10),
}


@pytest.mark.parametrize("name", VALUATIONS)
@pytest.mark.parametrize(("c", "per_outcome"), [(0, False), (0.01, True), (0.1, False)])
def test_interpolating_over_rewards_changes_nothing(name, c, per_outcome):
    rng = np.random.default_rng(0)
    rewards = rng.uniform(1, 1.2, (4, 70, 4) if per_outcome else (4, 70))
    mdp = ptql.MDP(rng.dirichlet(np.ones(4), (4, 70)), rewards, 0.8)
    model = ptql.Model(mdp, VALUATIONS[name], noise=ptql.CosineNoise(c), distort="total")
    q, change = 5 + 4 * (c or 1) * rng.random((2, 4, 70))
    assert Field(model, _inputs.extent(q)).interpolated
    assert meanfield.operator(model, q) == pytest.approx(Field(model).operator(q), abs=1e-11)
    free, dense = meanfield.jacobian(model, q, form="operator"), meanfield.jacobian(model, q)
    tol = 1e-7 if name == "table" else 1e-11
    assert free @ change.ravel() == pytest.approx(dense @ change.ravel(), abs=tol)
    assert free.T @ change.ravel() == pytest.approx(dense.T @ change.ravel(), abs=10 * tol)


@pytest.mark.parametrize("curve", [ptql.TverskyKahneman(5.1), ptql.Logistic(10, 1000, 5.1)])
def test_a_kink_is_not_interpolated_over(curve):
    mdp = ptql.mdps.random(4, 70, rewards=(1, 1.2), seed=0)
    model = ptql.Model(mdp, curve, distort="total")
    assert meanfield.operator(model, 5) == pytest.approx(curve(mdp.expected_reward + 4), abs=1e-12)


@pytest.mark.parametrize("spread", [0, 0.01, 0.1])
def test_a_shared_contest_is_each_rewards_own(build, spread, cpu_path):
    rewards, q = np.linspace(1, 2, 12), 5 + spread * np.random.default_rng(0).random((1, 12))
    model = build(None, rewards, CURVE, distort="total")
    values, slopes = meanfield.operator(model, q)[0], meanfield.jacobian(model, q)
    for i, reward in enumerate(rewards):
        alone = build(None, np.full(12, reward), CURVE, distort="total")
        assert values[i] == pytest.approx(meanfield.operator(alone, q)[0, 0], abs=1e-13)
        assert slopes[i] == pytest.approx(meanfield.jacobian(alone, q)[0], abs=1e-12)


@pytest.mark.parametrize("distort", ["future", "total"])
def test_a_table_has_the_extremes_of_its_function(distort):
    mdp = ptql.mdps.random(20, 70, rewards=(1, 1.2), seed=0)
    exact = ptql.Model(mdp, ptql.Logistic(6, 3, 3.5), noise=NOISE, distort=distort)
    tabulated = replace(exact, valuation=Table.from_function(exact.valuation, -1, 12, tol=1e-10))
    for extreme in (meanfield.minimal, meanfield.maximal):
        assert extreme(tabulated).q == pytest.approx(extreme(exact).q, abs=1e-9)
        assert_enclosed(tabulated, extreme(tabulated))


@pytest.mark.parametrize("low", [-30, -199, -250, -10_000])
def test_a_curve_that_overflows_far_below_hides_no_equilibrium(low):
    model = ptql.Model(ptql.MDP([[[1]]], [1], 0.95), ptql.Exponential(0.1))
    found = meanfield.equilibria(model, box=(low, 220))
    assert found.q.ravel() == pytest.approx([-4.70010608, 4.35255898])
    assert (found.complete, found.confined) == (True, False)


def test_a_box_limits_the_list(build):
    model = build(None, [1], (20, 2, 10))
    inside, everywhere = meanfield.equilibria(model, box=(1, 5)), meanfield.equilibria(model)
    assert (len(inside), inside.confined) == (1, False)
    assert repr(inside).endswith("complete within [1, 5])")
    assert (len(everywhere), everywhere.confined) == (3, True)
    assert meanfield.equilibria(model, box=(1, 17)).confined
    assert len(meanfield.equilibria(model, box=(5, np.inf))) == 2


def test_extremes_on_either_side_of_a_kink():
    mdp = ptql.mdps.random(4, 70, rewards=(1, 1.2), seed=0)
    model = ptql.Model(mdp, ptql.TverskyKahneman(0.5), noise=NOISE, distort="total")
    wide = (-200, 6)
    least, greatest = meanfield.minimal(model, box=wide), meanfield.maximal(model, box=wide)
    assert least.q.max() < -50 < 1 < greatest.q.min()
    for end in (least, greatest):
        assert Field(model).operator(end.q) == pytest.approx(end.q, abs=1e-10)


def test_unstable_directions_add_up_over_separate_parts():
    mdp = ptql.MDP(sparse.identity(700), np.full(700, 2), 0.8)
    field = Field(ptql.Model(mdp, ptql.Logistic(10, 2, 6)))
    middle = settle(field, newton(field, np.repeat([0.0, 5, 10], [300, 130, 270])))
    assert (middle.perron_root, middle.unstable_directions) == (pytest.approx(4), 130)


def test_a_model_without_an_equilibrium(build):
    with pytest.raises(ValueError, match="has no equilibrium: the iteration from above diverges"):
        meanfield.maximal(build(None, [-3, 0.1], ptql.Exponential(1), epsilon=0.5))
    with pytest.raises(ValueError, match="has no equilibrium"):
        meanfield.maximal(build(None, [5], ptql.Exponential(-1), discount=0.5))


@pytest.mark.parametrize("box", [None, (-5, 5)])
def test_an_extreme_can_repel(build, box):
    model = build(None, [-1], ptql.Exponential(-1), discount=0.5, c=0)
    found = meanfield.equilibria(model, box=box)
    assert found.complete == (box is not None) != ("no bound" in found.reason)
    assert [point.stable for point in found] == [True, False]
    assert meanfield.maximal(model, box=box).q == pytest.approx(found[1].q)


def test_bad_input_is_named(nine):
    with pytest.raises(ValueError, match="the top of box must be in"):
        meanfield.equilibria(nine, box=(3, 2))
    with pytest.raises(ValueError, match="time_limit must be in"):
        meanfield.equilibria(nine, time_limit=-1)
    with pytest.raises(ValueError, match="tabulate a wider interval"):
        meanfield.maximal(replace(nine, valuation=VALUATIONS["table"]), box=(0, 50))
    with pytest.raises(ValueError, match="the name of a verdict must be one of"):
        meanfield.regions(nine)["Theorem 9"]


@pytest.mark.parametrize("noise", [None, NOISE])
def test_leaps_pass_none_of_a_grids_many_equilibria(noise):
    model = ptql.Model(ptql.mdps.gridworld(26, 26), ptql.TverskyKahneman(), noise=noise)
    field, ends = Field(model), []
    for extreme, wall in zip((meanfield.minimal, meanfield.maximal), model.outer_box, strict=True):
        plain, before = field.constant(wall), np.inf
        while np.abs(plain - before).max() > 1e-10:
            before, plain = plain, field.operator(plain)
        assert extreme(model).q == pytest.approx(plain, abs=1e-6)
        ends.append(plain)
    assert np.abs(ends[1] - ends[0]).max() > 1


def awkward_chain(rng, states=150):
    """A ring with jumps, twin actions, missing actions, endings and rewards at the kink."""
    available = rng.random((states, 3)) < 0.8
    available[:, 0] = True
    state, action = (x.repeat(2) for x in np.nonzero(available))
    moves = rng.choice([-1, 0, 1, 1, 7], (states, 2, 2))[
        state, action % 2, np.arange(len(state)) % 2
    ]
    after = (state + moves) % states
    reward, ends = rng.choice([-0.3, 0, 0, 0.2], states)[after], (after % 31 == 0)
    chance = np.full(len(state), 0.5)
    return ptql.MDP.from_outcomes(state, action, after, chance, reward, 0.8, terminated=ends)


@pytest.mark.parametrize("distort", ["future", "total"])
@pytest.mark.parametrize("seed", range(6))
def test_steps_in_place_end_where_plain_steps_do(seed, distort):
    curve = [ptql.TverskyKahneman(0, 1.2, 0.7, 0.7), ptql.Logistic(1, 14, 0.4)][seed % 2]
    options = [{"epsilon": 0}, {"epsilon": 0.9}, {"noise": ptql.UniformNoise(0.02)}][seed // 2]
    model = ptql.Model(
        awkward_chain(np.random.default_rng(seed)), curve, distort=distort, **options
    )
    field, live = Field(model), model.mdp.available
    assert _approach._can_sweep(field)
    for extreme, wall in zip((meanfield.minimal, meanfield.maximal), model.outer_box, strict=True):
        plain, before = field.constant(wall), field.constant(1e9)
        while np.abs(plain[live] - before[live]).max() > 1e-13:
            before, plain = plain, field.operator(plain)
        assert extreme(model).q == pytest.approx(plain, abs=1e-8)

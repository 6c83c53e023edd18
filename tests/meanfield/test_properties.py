"""On random small models, the parts of the theory must agree with each other and with learning."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import assume, example, given, settings
from hypothesis import strategies as st
from scipy import optimize

import ptql
from ptql import meanfield
from ptql.valuations import Table


def draw_valuation(rng):
    kind = rng.choice(["logistic", "two steps", "power", "concave"], p=[0.65, 0.15, 0.1, 0.1])
    if kind == "logistic":
        return ptql.Logistic(10, rng.choice([0.4, 0.8, 2, 5]), rng.uniform(2, 9))
    if kind == "power":
        return ptql.TverskyKahneman(rng.uniform(0, 4), 2.25, *rng.uniform(0.5, 0.9, 2))
    if kind == "concave":
        return ptql.Exponential(rng.uniform(0.05, 0.5))
    x = np.linspace(-3, 23, 200)
    y = sum(ptql.Logistic(5, 4, midpoint)(x) for midpoint in rng.uniform(2, 9, 2))
    return Table(x, np.maximum.accumulate(y))


def draw_model(seed, ragged):
    rng = np.random.default_rng(seed)
    states, actions = rng.integers(1, 4, 2).tolist()
    discount, rewards = rng.choice([0.5, 0.8, 0.8, 0.85]), (1, rng.uniform(1.5, 3))
    if rng.random() < 0.3:
        mdp = ragged(seed, states, actions, discount, rewards, ending=rng.choice([0, 0.1]))
    else:
        rows = rng.dirichlet(np.ones(states), (states, actions))
        stay = rng.choice([0, 0.9, 1], p=[0.4, 0.5, 0.1])
        cycle = np.roll(np.eye(states), rng.random() < 0.2, axis=1)[:, None]
        gains = rng.uniform(*rewards, (states, actions if rng.random() < 0.8 else 1))
        mdp = ptql.MDP(stay * cycle + (1 - stay) * rows, gains + np.zeros(actions), discount)
    return ptql.Model(
        mdp,
        draw_valuation(rng),
        noise=ptql.CosineNoise(rng.choice([0, 0.01, 0.01, 0.3])),
        epsilon=rng.choice([0, 0.05, 0.05, 0.5, 0.8, 1]),
        distort=str(rng.choice(["future", "total"])),
    )


def listed(seed, ragged):
    model = draw_model(seed, ragged)
    found = meanfield.equilibria(model, time_limit=1)
    assume(found.complete)
    return model, found


def within(point, region):
    values = point.q[point.q > -np.inf]
    return region.low - 1e-9 <= values.min() and values.max() <= region.high + 1e-9


SEEDS = st.integers(0, 2**32)


@settings(max_examples=150)
@given(seed=SEEDS)
@example(seed=32225)  # an equilibrium far smaller than the box
def test_every_verdict_agrees_with_the_enumeration(ragged, seed):
    model, found = listed(seed, ragged)
    theory, live = meanfield.regions(model), model.mdp.available
    assert theory["Theorem 3.2"].applies
    assert theory["Theorem 3.3"].applies == (len(found) > 1)
    for verdict in theory:
        if not verdict.applies:
            continue
        number = verdict.name.split()[1]
        inside = [point for point in found if verdict.region and within(point, verdict.region)]
        extreme = found[0] if "minimal equilibrium" in verdict.statement else found[-1]
        extreme = found[0] if verdict.name.endswith("lower") else extreme
        if verdict.name == "Lemma 3.1":
            links = meanfield.jacobian(model, found[0].q)[np.ix_(live.ravel(), live.ravel())]
            assert np.linalg.matrix_power(np.eye(len(links)) + (links > 0), len(links)).min() > 0
        elif number == "3.2":
            assert inside == list(found)
            assert np.all(found[0].q - 1e-9 <= found.q)
            assert np.all(found.q <= found[-1].q + 1e-9)
        elif number == "3.3":
            assert len(found) >= 2 + ("both extremes are stable" in verdict.statement)
        elif number == "4.2":
            assert inside in ([], [extreme])
            assert all(point.stable for point in inside)
        elif number == "4.3":
            assert not any(point.stable for point in inside)
        elif number == "4.4":
            assert [point for point in inside if point.stable] in ([], [extreme])
        elif number == "7.2":
            assert len(inside) == len(found) == 1
        else:
            assert inside == [extreme]
            assert extreme.stable
            reached = meanfield.basins(model, verdict.region, equilibria=found).index
            assert [found[i] for i in reached] == [extreme, extreme]


@settings(max_examples=150)
@given(seed=SEEDS)
@example(seed=281)  # actions that differ by less than rounding is allowed to
def test_the_enumeration_is_right_and_misses_nothing(ragged, seed):
    model, found = listed(seed, ragged)
    live, tables = model.mdp.available, found.q[:, model.mdp.available]
    for point in found:
        assert meanfield.operator(model, point.q)[live] == pytest.approx(point.q[live], abs=1e-9)
        assert np.all(point.enclosure[0] <= point.q)
        assert np.all(point.q <= point.enclosure[1])
        assert point.row_sums[0] <= point.perron_root <= point.row_sums[1]
        if model.half_width:
            parts = np.linalg.eigvals(meanfield.jacobian(model, point.q)).real
            assert point.perron_root == pytest.approx(parts.max(), abs=1e-7)
            assert point.unstable_directions == (parts > 1).sum()
    assert all(np.abs(a - b).max() > 1e-9 for a, b in combinations(tables, 2))
    if model.half_width:  # the degree of the map
        assert sum((-1) ** point.unstable_directions for point in found) == 1
    assert meanfield.minimal(model).q[live] == pytest.approx(tables[0], abs=1e-9)
    assert meanfield.maximal(model).q[live] == pytest.approx(tables[-1], abs=1e-9)

    def drift(values):
        q = np.zeros(live.shape)
        q[live] = np.clip(values, *found.box)
        return meanfield.operator(model, q)[live] - values

    for start in np.random.default_rng(seed).uniform(*found.box, (2, live.sum())):
        root = optimize.root(drift, start, tol=1e-12, options={"maxfev": 60})
        if np.abs(root.fun).max() < 1e-11:
            assert np.abs(tables - root.x).max(axis=1).min() < 1e-7


@settings(max_examples=40)
@given(seed=SEEDS)
def test_long_runs_end_at_a_listed_stable_equilibrium(ragged, seed):
    model, found = listed(seed, ragged)
    runs, live = ptql.learn_many(model, 300_000, 8, q0="random", seed=seed), model.mdp.available
    gaps = np.abs(runs.q[:, None, live] - found.q[:, live]).max(axis=2)
    assert all(found[i].stable for i in gaps.argmin(axis=1))
    # Each run is within a few standard deviations of the last steps, sqrt(step / 2) of a target.
    steps = ptql.schedules.Polynomial()(np.maximum(runs.visits[:, live].min(axis=1), 1))
    assert np.all(gaps.min(axis=1) < 2 * np.sqrt(steps / 2) * np.ptp(found.box) + 1e-9)

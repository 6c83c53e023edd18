"""Degenerate models and extreme scales, through every function."""

import ctypes
import math

import numpy as np
import pytest
from scipy import LowLevelCallable

import ptql
from ptql import meanfield
from ptql.valuations import Compiled

CALLBACK = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)(lambda x: 5 + 5 * math.tanh(x - 6))


def assert_only_equilibrium(model, expected, **box):
    expected = pytest.approx(np.array(expected, float), abs=1e-6)
    (point,) = found = meanfield.equilibria(model, **box)
    assert found.complete
    assert point.stable
    assert point.q == expected
    assert meanfield.minimal(model, **box).q == expected
    assert meanfield.maximal(model, **box).q == expected
    assert not meanfield.regions(model, **box)["Theorem 3.3"].applies
    for weighted in (False, True):
        assert meanfield.flow(model, 1, weighted=weighted).q[-1] == expected
        result = meanfield.basins(model, [0, 1], weighted=weighted)
        assert all(result.equilibria[i].q == expected for i in result.index)
    (branch,) = meanfield.branches(model, "epsilon", 0, 1, **box)
    assert branch.finished


@pytest.mark.parametrize("distort", ["future", "total"])
def test_degenerate_models(build, distort):
    u = ptql.Identity()
    assert_only_equilibrium(build(None, [0, 0], u, c=0, distort=distort), [[0, 0]])
    assert_only_equilibrium(build(None, [-1, 2], u, discount=0, distort=distort), [[-1, 2]])
    ends = ptql.MDP.from_outcomes([0], [0], [0], [1], [3], 0.5, terminated=[True])
    assert_only_equilibrium(ptql.Model(ends, u, distort=distort), [[3]])
    walk = ptql.MDP.from_outcomes([0, 1], [0, 0], [1, 1], [1, 1], [-1, -1], 1, terminated=[0, 1])
    assert_only_equilibrium(ptql.Model(walk, u, distort=distort), [[-2], [-1]], box=(-9, 9))


@pytest.mark.parametrize("distort", ["future", "total"])
@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_the_unit_of_reward_does_not_matter(build, distort, unit):
    rows = [[[0.9, 0.1], [0.8, 0.2]], [[0.1, 0.9], [0.05, 0.95]]]
    plain, scaled = (
        build(
            rows,
            s * np.array([[2, 1.99], [1.8, 2]]),
            (10 * s, 2 / s, 6 * s),
            c=0.01 * s,
            distort=distort,
        )
        for s in (1, unit)
    )
    found = meanfield.equilibria(scaled)
    assert found.complete
    assert found.q / unit == pytest.approx(meanfield.equilibria(plain).q)
    assert meanfield.maximal(scaled).q == pytest.approx(found[-1].q, rel=1e-6, abs=0)
    verdicts = [[verdict.applies for verdict in meanfield.regions(m)] for m in (plain, scaled)]
    assert verdicts[0] == verdicts[1]
    starts = np.random.default_rng(0).uniform(2, 10, (8, 2, 2))
    reached = meanfield.basins(scaled, unit * starts).index
    assert reached.tolist() == meanfield.basins(plain, starts).index.tolist()
    assert meanfield.flow(scaled, unit * 7).q[-1] == pytest.approx(found[-1].q, rel=1e-6, abs=0)
    folds = [meanfield.branches(m, "discount", 0.5, 0.8).folds[0] for m in (plain, scaled)]
    assert folds[0].parameter == pytest.approx(folds[1].parameter)


def test_a_compiled_valuation_is_solved_but_not_certified(build):
    compiled = build(None, [2], Compiled(LowLevelCallable(CALLBACK)), c=0)
    found = meanfield.equilibria(compiled, time_limit=0.2)
    assert not found.complete
    assert found.q == pytest.approx(meanfield.equilibria(build(None, [2], (10, 2, 6), c=0)).q)
    assert [point.stable for point in found] == [True, False, True]
    assert not meanfield.regions(compiled)["Theorem 4.2 upper"].applies
    assert meanfield.basins(compiled, [3, 7], equilibria=found).index.tolist() == [0, 2]


def test_a_continuum_of_equilibria_is_not_called_complete(build):
    found = meanfield.equilibria(
        build(None, [0], ptql.TverskyKahneman(0, 2, 1, 1), 0.5, c=0), box=(-1, 1), time_limit=0.1
    )
    assert not found.complete
    assert found.q.min() == pytest.approx(-1)


def test_the_search_answers_ctrl_c(interrupt_after):
    model = ptql.Model(ptql.mdps.random(40, 2, rewards=(1, 2), seed=0), ptql.Logistic(10, 2, 5.5))
    interrupt_after(0.1)
    with pytest.raises(KeyboardInterrupt):
        meanfield.equilibria(model, time_limit=60)

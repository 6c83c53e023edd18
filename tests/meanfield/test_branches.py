import math
from dataclasses import replace

import numpy as np
import pytest
from scipy import special

import ptql
from ptql import meanfield


def test_the_folds_of_one_state_are_where_the_slope_is_one(build):
    result = meanfield.branches(build(None, [2], (10, 2, 6), c=0), "midpoint", 2, 10)
    felt = 5 + np.array([-1, 1]) * math.sqrt(25 - 6.25)
    (branch,) = result
    assert result.finished
    assert [fold.q.item() for fold in result.folds] == pytest.approx(2 + 0.8 * felt, abs=1e-5)
    expected = 2 + 0.8 * felt - special.logit(felt / 10) / 2
    assert [fold.parameter for fold in result.folds] == pytest.approx(expected, abs=1e-10)
    q = branch.q.ravel()
    assert q == pytest.approx(2 + 8 * special.expit(2 * (q - branch.parameter)), abs=1e-10)
    inner = np.abs(q - 6) - 0.8 * (felt[1] - 5)
    assert np.all(branch.stable == (inner > 1e-4))


def varied(model, name, value):
    if name == "discount":
        return replace(model, mdp=model.mdp.replace(discount=value))
    if name == "epsilon":
        return replace(model, epsilon=value)
    if name == "half_width":
        return replace(model, noise=ptql.CosineNoise(value))
    return replace(model, valuation=replace(model.valuation, **{name: value}))


@pytest.mark.parametrize("distort", ["future", "total"])
@pytest.mark.parametrize(
    ("name", "low", "high"),
    [
        ("discount", 0, 0.8),
        ("steepness", 0.2, 3),
        ("midpoint", 0, 10),
        ("epsilon", 0, 1),
        ("half_width", 0, 9),
    ],
)
def test_branches_cross_each_value_as_often_as_it_has_equilibria(build, distort, name, low, high):
    rows = [[[0.7, 0.3], [0.4, 0.6]], [[0.5, 0.5], [0.2, 0.8]]]
    model = build(rows, [[0, 2], [0.2, 1.8]], (10, 2, 7), distort=distort)
    result = meanfield.branches(model, name, low, high)
    assert result.finished
    assert result.folds
    beside = [fold.parameter + side * 0.01 for fold in result.folds for side in (-1, 1)]
    for value in np.clip(beside, low + 1e-3, high - 1e-3):
        found = meanfield.equilibria(varied(model, name, value), box=(-1, 13))
        assert found.complete
        assert len(found) == sum(np.diff(branch.parameter > value).sum() for branch in result)


def test_the_nine_equilibria_are_born_in_four_folds(nine):
    result = meanfield.branches(nine, "discount", 0.3, 0.8)
    assert result.finished
    assert sum((branch.parameter[[0, -1]] == 0.8).sum() for branch in result) == 9
    for fold in result.folds:
        slopes = meanfield.jacobian(varied(nine, "discount", fold.parameter), fold.q)
        assert np.abs(np.linalg.eigvals(slopes) - 1).min() < 1e-4
    assert len(result.folds) >= 4


def test_a_closed_branch(build):
    def family(x):
        return build(None, [2], (10, 2, 7.5 + x * x), c=0)

    result = meanfield.branches(family(0), family, -2, 2)
    assert result.finished
    assert len(result) == 2
    edge = math.sqrt(8.147144 - 7.5)
    assert [fold.parameter for fold in result.folds] == pytest.approx([-edge, edge], abs=1e-5)


def test_a_branch_turns_the_corner_where_the_best_action_changes(build):
    def family(x):
        return build(None, [x, 1], ptql.Identity(), c=0, epsilon=0)

    (branch,) = meanfield.branches(family(0), family, 0.1, 2)
    assert branch.finished
    assert branch.q.max(axis=(1, 2)) == pytest.approx(5 * np.maximum(branch.parameter, 1))


def test_a_large_sparse_model_has_its_fold_between_one_and_two_extremes():
    mdp = ptql.mdps.random(700, 2, rewards=(1, 2), successors=8, seed=0)
    model = ptql.Model(mdp, ptql.Logistic(10, 0.7, 6))
    result = meanfield.branches(
        model, "midpoint", 6, 8, samples=2, step=0.2, time_limit=0, follow_limit=60
    )
    assert result.finished
    (fold,) = result.folds
    before, after = (
        meanfield.maximal(varied(model, "midpoint", fold.parameter + d)) for d in (-1e-6, 1e-6)
    )
    assert before.q == pytest.approx(fold.q, abs=0.02)
    assert after.q.max() < fold.q.min() - 1


def test_running_out_of_time_is_said(nine):
    result = meanfield.branches(nine, "discount", 0.3, 0.8, follow_limit=0)
    assert not result.finished
    assert "unfinished" in repr(result)


def test_bad_input_is_named(nine, build):
    with pytest.raises(ValueError, match=r"parameter must be one of .*'steepness'"):
        meanfield.branches(nine, "gamma", 0, 1)
    with pytest.raises(ValueError, match="high must be in"):
        meanfield.branches(nine, "discount", 0.8, 0.3)
    with pytest.raises(ValueError, match="epsilon must be in"):
        meanfield.branches(nine, "epsilon", 0, 2)
    with pytest.raises(ValueError, match="states and actions of model"):
        meanfield.branches(nine, lambda x: build(None, [x], (10, 2, 6)), 0, 1)

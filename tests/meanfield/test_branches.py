import math

import numpy as np
import pytest
from scipy import special

import ptql
from ptql import meanfield
from tests.meanfield.families import varied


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


def assert_crossings_are_the_equilibria(result, model, name, values):
    assert result.finished
    for value in values:
        found = meanfield.equilibria(varied(model, name, value))
        assert found.complete
        tables = np.arcsinh(found.q[:, model.mdp.available])  # so that small entries count too
        nearest = []
        for branch in result:
            x, q = branch.parameter, np.arcsinh(branch.q[:, model.mdp.available])
            for i in np.flatnonzero(np.diff(x > value)):
                chord = q[i + 1] - q[i]
                between = q[i] + chord * (value - x[i]) / (x[i + 1] - x[i])
                gaps = np.abs(tables - between).max(axis=1)
                assert gaps.min() <= np.abs(chord).max() / 2 + 1e-9
                nearest.append(gaps.argmin())
        assert sorted(nearest) == list(range(len(found)))


@pytest.mark.parametrize("seed", [*range(7), 15])
def test_branches_cross_at_the_equilibria_of_random_models(ragged, seed):
    valuation, name, low, high = [
        (ptql.Logistic(20, 1, 8), "steepness", 0.1, 2),
        (ptql.TverskyKahneman(), "loss_aversion", 1.1, 4.5),
    ][seed % 2]
    model = ptql.Model(
        ragged(seed, states=2, actions=2, discount=0.9, rewards=(-1, 3), ending=0.2),
        valuation,
        distort=["future", "total"][seed // 2 % 2],
        noise=ptql.CosineNoise(0.1 * (seed // 4 % 2)),
    )
    result = meanfield.branches(model, name, low, high, step=0.1)  # long steps jump most easily
    values = np.random.default_rng(seed).uniform(low, high, 6)
    assert_crossings_are_the_equilibria(result, model, name, values)


def test_equilibria_near_zero_stay_apart_beside_a_huge_one():
    model = ptql.Model(ptql.MDP([[[1]]], [0.03], 0.9), ptql.TverskyKahneman())
    result = meanfield.branches(model, "loss_aversion", 1.1, 4.5)
    assert sorted(branch.stable.mean() for branch in result) == [0, 1, 1]
    assert_crossings_are_the_equilibria(result, model, "loss_aversion", [1.11, 2.25, 4.49])


@pytest.fixture(scope="module")
def hairpin():
    """A model whose branch turns sharply back where the best action changes."""
    mdp = ptql.MDP.from_outcomes(
        [0, 0, 1, 1, 1, 1], [0, 1, 0, 1, 1, 2], [1, 0, 1, 1, 1, 0], [1, 1, 1, 0.16, 0.84, 1],
        [2, 3, 4, -1, 2, 3], 0.9, terminated=[0, 1, 1, 0, 0, 0],
    )  # fmt: skip
    return ptql.Model(mdp, ptql.Logistic(20, 1, 8), distort="total")


def test_a_branch_does_not_double_back_at_a_corner(hairpin):
    result = meanfield.branches(hairpin, "steepness", 0.1, 2)
    assert [fold.parameter for fold in result.folds] == pytest.approx([0.5908], abs=1e-4)
    assert_crossings_are_the_equilibria(result, hairpin, "steepness", [0.58, 0.6, 0.62, 1.9])


def test_a_closed_branch_between_samples_is_found_between_folds(build):
    model = build(np.eye(2)[:, None], [2, 2.1], (10, 0.7, 6), c=0)
    result = meanfield.branches(model, "midpoint", 2, 10, step=0.1, samples=2)
    assert_crossings_are_the_equilibria(result, model, "midpoint", [6.05])


def test_an_infinite_slope_within_the_noise_hides_no_equilibrium():
    mdp = ptql.MDP.from_outcomes(
        [0, 0, 0], [0, 0, 1], [0, 0, 0], [0.098, 0.902, 1], [0.87, -1.48, 1.73], 0.772,
        terminated=[0, 1, 0],
    )  # fmt: skip
    model = ptql.Model(mdp, ptql.TverskyKahneman(), noise=ptql.CosineNoise(0.3), distort="total")
    found = meanfield.equilibria(model)
    assert found.complete
    assert found.q.ravel() == pytest.approx(meanfield.maximal(model).q.ravel())


def test_a_sample_on_a_fold_does_no_harm(build):
    model = build(None, [2], (10, 2, 6), c=0)
    felt = 5 - math.sqrt(25 - 6.25)
    fold = 2 + 0.8 * felt - special.logit(felt / 10) / 2
    result = meanfield.branches(
        model, "midpoint", fold - 1, fold + 1, step=0.5, samples=3, time_limit=0
    )
    assert_crossings_are_the_equilibria(result, model, "midpoint", [fold - 0.5, fold + 0.5])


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
    assert all(branch.finished for branch in result)
    assert not result.complete  # too large for an exhaustive search
    assert not result.finished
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

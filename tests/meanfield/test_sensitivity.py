"""Parameters, derivatives by them, and the least change that removes an equilibrium."""

import io
import math

import numpy as np
import pytest

import ptql
from ptql import meanfield
from ptql.meanfield import Reward, Subsidy
from tests.meanfield.families import varied

SINGLE = ptql.Model(ptql.MDP([[[1]]], [2], 0.8), ptql.Logistic(10, 2, 6))
LEAN = Subsidy([("lean", "work")])


@pytest.fixture(scope="module")
def venture():
    table = """state,action,next_state,probability,reward
offer,decline,over,1,1
offer,accept,lean,1,0
lean,work,lean,0.75,-1
lean,work,boom,0.25,-1
boom,sell,over,1,12
"""
    mdp = ptql.MDP.from_table(io.StringIO(table), 0.9, initial="offer", terminal=["over"])
    return ptql.Model(mdp, ptql.TverskyKahneman())


@pytest.mark.parametrize("distort", ["future", "total"])
@pytest.mark.parametrize("name", ["discount", "steepness", "floor", "epsilon", "half_width"])
def test_the_sensitivity_is_the_slope_of_every_equilibrium(ragged, distort, name):
    model = ptql.Model(ragged(0, 2, 2), ptql.Logistic(10, 2, 5), noise=0.3, distort=distort)
    value, found = model.learner.parameters.get(name, 0.8), meanfield.equilibria(model)
    assert len(found) >= 3
    for each in found:
        below, above = (
            np.nan_to_num(meanfield.nearest(varied(model, name, value + d), each.q).q, neginf=0)
            for d in (-1e-5, 1e-5)
        )
        slope = meanfield.sensitivity(model, each, name)
        assert slope == pytest.approx((above - below) / 2e-5, rel=1e-5, abs=1e-8)


def test_a_reward_a_subsidy_and_a_function_are_parameters(venture):
    trap, labels = meanfield.minimal(venture), venture.mdp
    place = labels.state_labels.index("lean"), labels.action_labels.index("work")
    expected = 1 / (1 - 0.9 * 0.75 * venture.valuation.derivative(trap.q[place]))
    for parameter, share in (
        (LEAN, 1),
        (Reward("lean", "work"), 1),
        (Reward("lean", "work", "boom"), 0.25),
    ):
        assert meanfield.sensitivity(venture, trap, parameter)[place] == pytest.approx(
            share * expected
        )
    by_function = meanfield.sensitivity(venture, trap, lambda x: venture.replace(unit=x * x), at=1)
    assert by_function == pytest.approx(2 * meanfield.sensitivity(venture, trap, "unit"))
    (by_subsidy,) = meanfield.branches(venture, LEAN, 0, 1, step=0.1).folds
    (by_reward,) = meanfield.branches(venture, Reward("lean", "work"), -1, 0, step=0.1).folds
    assert by_subsidy.parameter == pytest.approx(by_reward.parameter + 1)


def test_on_a_tie_or_at_the_end_of_a_range_the_derivative_is_one_sided():
    model = ptql.Model(ptql.MDP([[[1], [1]]], [[1, 1]], 0.9), ptql.Identity(), epsilon=0)
    first, q = Subsidy([(0, 0)]), np.full((1, 2), 10)
    with pytest.raises(ValueError, match=r"no derivative in subsidy.*give side="):
        meanfield.sensitivity(model, q, first)
    assert meanfield.sensitivity(model, q, first, side="above")[0] == pytest.approx([10, 9])
    assert meanfield.sensitivity(model, q, first, side="below")[0] == pytest.approx(
        [1, 0], abs=1e-9
    )
    unequal = model.replace(mdp=model.mdp.replace(rewards=[[1, 2]]))
    assert meanfield.sensitivity(unequal, [[19, 20]], "epsilon")[0] == pytest.approx([-9, -9])
    with pytest.raises(ValueError, match="epsilon cannot be varied below 0"):
        meanfield.sensitivity(unequal, [[19, 20]], "epsilon", side="below")


def test_an_infinite_derivative_is_refused(venture):
    with pytest.raises(ValueError, match="no derivative in reference"):  # an ending is worth u(0)
        meanfield.sensitivity(venture, meanfield.minimal(venture), "reference", side="above")
    pitchfork = SINGLE.replace(steepness=0.5)
    with pytest.raises(ValueError, match="no derivative in midpoint"):
        meanfield.sensitivity(pitchfork, 6, "midpoint")


def test_the_least_subsidy_opens_the_ventures_trap(venture):
    trap = meanfield.minimal(venture)
    result = meanfield.least_change(venture, trap, LEAN, low=0)
    # The slope of q = s - 1 + 0.9 (0.75 u(q) + 0.25 u(12)) is 1 there.
    loss = (0.9 * 0.75 * 2.25 * 0.88) ** (1 / 0.12)
    assert result.change == pytest.approx(1 - loss + loss / 0.88 - 0.225 * 12**0.88)
    assert result.finished
    assert result.point.side == "below"
    assert len(meanfield.equilibria(result.model)) == 1
    assert meanfield.least_change(venture, trap, "loss_aversion").parameter == pytest.approx(
        2.139189
    )


def test_the_nearer_of_two_folds_wins():
    model = SINGLE.replace(midpoint=7)
    low, middle, high = meanfield.equilibria(model)
    ends = [
        meanfield.least_change(model, each, "midpoint").parameter for each in (low, middle, high)
    ]
    assert ends == pytest.approx([3.852856, 8.147144, 8.147144])
    assert meanfield.least_change(model, middle, "midpoint", high=8).parameter == pytest.approx(
        3.852856
    )


def test_an_equilibrium_may_last_or_end_in_a_branch_point():
    high = meanfield.maximal(SINGLE)
    lasting = meanfield.least_change(SINGLE, high, Subsidy([(0, 0)]), 0, 50)
    assert (lasting.change, lasting.model, lasting.finished) == (math.inf, None, True)
    assert "none from 0 to 50" in repr(lasting)
    merging = meanfield.least_change(SINGLE, high, "steepness")
    assert isinstance(merging.point, meanfield.BranchPoint)
    assert merging.parameter == pytest.approx(0.5, abs=1e-6)


def test_a_search_that_is_cut_short_says_so():
    result = meanfield.least_change(SINGLE, meanfield.maximal(SINGLE), "midpoint", time_limit=0)
    assert not result.finished
    assert "time_limit" in repr(result)
    linear = ptql.Model(SINGLE.mdp, ptql.Identity())
    assert "runs off to infinity near" in meanfield.least_change(linear, 10, "discount").reason


@pytest.mark.parametrize("high", [1, 5])
def test_a_least_change_is_saved_and_tabulated(tmp_path, high):
    result = meanfield.least_change(SINGLE, meanfield.minimal(SINGLE), Subsidy([(0, 0)]), 0, high)
    result.save(tmp_path / "change.npz")
    loaded = ptql.load(tmp_path / "change.npz")
    assert (repr(loaded), repr(loaded.point)) == (repr(result), repr(result.point))
    assert loaded.searched.low == 0
    pytest.importorskip("pandas")
    assert loaded.to_pandas()["change"].tolist() == [result.change]


def test_bad_input_is_named(venture):
    trap = meanfield.minimal(venture)
    for function in (meanfield.sensitivity, meanfield.least_change):
        with pytest.raises(ValueError, match="equilibrium must be this model's"):
            function(venture.replace(loss_aversion=3), trap, "discount")
        with pytest.raises(TypeError, match="at is the value"):
            function(venture, trap, lambda _: venture)
        with pytest.raises(ValueError, match="'sell' is not available in state 'lean'"):
            function(venture, trap, Reward("lean", "sell"))
        with pytest.raises(ValueError, match=r"state must name states .* got 'bust'"):
            function(venture, trap, Subsidy([("bust", "work")]))
    with pytest.raises(ValueError, match="pairs must be a list"):
        Subsidy(("lean", "work"))
    with pytest.raises(ValueError, match="low must be in"):
        meanfield.least_change(venture, trap, LEAN, low=1)

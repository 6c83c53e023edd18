"""Branches through pitchforks, crossings, ties and kinks, and when they are cut short."""

import time
from itertools import groupby

import numpy as np
import pytest
from scipy import optimize, special

import ptql
from ptql import meanfield
from ptql.meanfield._bifurcations import BranchTracer
from tests.meanfield import families


def one(reward, discount, valuation):
    return ptql.Model(ptql.MDP([[[1]]], [reward], discount), valuation)


def alike(states, stay):
    """Identical states, whose middle equilibrium is 5 at every steepness."""
    rows = stay * np.eye(states) + (1 - stay) / states
    return ptql.Model(ptql.MDP(rows[:, None], [1] * states, 0.8), ptql.Logistic(10, 1, 5))


def stretches(result):
    """Spell each branch by its unstable directions, with * for a marginal point."""
    spelled = []
    for branch in result:
        assert np.all(branch.stable == ((branch.unstable_directions == 0) & ~branch.marginal))
        marks = np.where(branch.marginal, "*", branch.unstable_directions.astype(str))
        word = "".join(mark for mark, _ in groupby(marks))
        spelled.append(min(word, word[::-1]))
    return sorted(spelled)


def places(points):
    return [point.parameter for point in points]


@pytest.mark.parametrize(
    ("low", "high"),
    [(0.2, 1.5), (0.25, 0.75), (0.01, 300), (0.4999, 0.5002), (0.5 - 1e-7, 0.5 + 2e-7)],
)
def test_a_pitchfork_is_one_branch_point_and_no_fold(low, high):
    result = meanfield.branches(one(1, 0.8, ptql.Logistic(10, 1, 5)), "steepness", low, high)
    assert result.finished
    assert not result.folds
    assert places(result.branch_points) == pytest.approx([0.5], abs=1e-9)
    assert result.branch_points[0].q == pytest.approx(5)
    assert stretches(result) in (["0*0", "0*1"], ["*0", "*0", "0*1"])
    for branch in result:
        assert places(branch.branch_points) == branch.parameter[branch.marginal].tolist()


@pytest.mark.parametrize("flaw", [1e-2, 1e-4, 1e-7])
def test_a_pitchfork_that_is_not_quite_one_is_a_fold(flaw):
    result = meanfield.branches(one(1, 0.8, ptql.Logistic(10, 1, 5 + flaw)), "steepness", 0.2, 1.5)
    assert result.finished
    assert not result.branch_points
    assert stretches(result) == ["0", "0*1"]


def test_a_range_may_start_at_a_pitchfork():
    result = meanfield.branches(one(1, 0.8, ptql.Logistic(10, 1, 5)), "steepness", 0.5, 1.5)
    assert result.finished
    assert not result.folds
    assert sum((branch.parameter == 1.5).sum() for branch in result) == 3


def test_crossing_branches_exchange_stability():
    def family(x):  # 5 is always an equilibrium
        return one(5 - 8 * special.expit(2 * (5 - x)), 0.8, ptql.Logistic(10, 2, x))

    result = meanfield.branches(family(5), family, 2, 8)
    assert result.finished
    assert not result.folds
    away = special.logit(0.5 + np.sqrt(0.25 - 1 / 16)) / 2
    assert places(result.branch_points) == pytest.approx([5 - away, 5 + away], abs=1e-8)
    assert stretches(result) == ["0*1", "0*1", "0*1*0"]


def test_two_identical_states_break_their_symmetry():
    result = meanfield.branches(alike(2, 0.8), "steepness", 0.2, 1.5)
    assert result.finished
    assert not result.folds
    # At (5 + d, 5 - d) the slope is 1 in the common direction, and 0.8 in the other.
    turn = optimize.brentq(lambda t: 0.8 * np.sinh(2 * t) / (2 * t) - 1, 0.1, 2)
    second = np.cosh(turn) ** 2 / 2
    assert places(result.branch_points) == pytest.approx([0.5, 0.625, second, second], abs=1e-7)
    assert stretches(result) == ["0*0", "0*1*1*0", "0*1*2", "1*1", "1*1"]


def test_a_double_eigenvalue_is_a_branch_point_too():
    result = meanfield.branches(alike(3, 0.8), "steepness", 0.2, 1.5, step=0.1)
    assert result.finished
    assert places(result.branch_points) == pytest.approx([0.5, 0.625], abs=1e-8)
    assert "0*1*3" in stretches(result)
    assert sum((branch.parameter == 1.5).sum() for branch in result) == 27


def test_a_model_too_large_to_search_still_gets_the_branches_of_its_pitchfork(monkeypatch):
    model = alike(41, 0)
    middle = meanfield.Equilibria((meanfield.nearest(model, 5),), False, model.outer_box)
    monkeypatch.setattr("ptql.meanfield._survey.equilibria", lambda *_, **__: middle)
    result = meanfield.branches(model, "steepness", 0.2, 1.5, step=0.1)
    assert stretches(result) == ["0*0", "0*1"]


def test_branches_leave_a_tie_where_one_of_its_sides_is_singular():
    rows = [[[0.75, 0.25], [0.5, 0.5]], [[0.25, 0.75]] * 2]
    mdp = ptql.MDP(rows, [1, 1], 0.8, available=[[True, True], [True, False]])
    model = ptql.Model(mdp, ptql.Logistic(10, 2, 5))
    result = meanfield.branches(model, "midpoint", 3, 7, step=0.1)
    assert result.finished
    slopes = [
        0.8 * 20 * (p.q[0, 0] - 1) / 8 * (1 - (p.q[0, 0] - 1) / 8) for p in result.branch_points
    ]
    # The states' difference grows by the slope times this, under the one action or the other.
    rates = np.repeat([0.95 * 0.75 + 0.05 * 0.5, 0.05 * 0.75 + 0.95 * 0.5], 2) - 0.25
    assert sorted(slopes) == pytest.approx(1 / rates, abs=1e-4)
    families.assert_agrees_with_scans(result, model, "midpoint", [3.3, 4.5, 6.1])


def test_a_branch_on_a_kink_loses_stability_with_its_steeper_side():
    result = meanfield.branches(
        one(0, 0.9, ptql.TverskyKahneman(0, 2, 1, 1)), "loss_aversion", 0.5, 2
    )
    assert places(result.branch_points) == pytest.approx([1 / 0.9])
    assert stretches(result) == ["0*1"]
    assert "no bound" in result.reason


def test_a_branch_on_an_infinite_slope_stays_apart_from_tiny_ones():
    result = meanfield.branches(
        one(0, 0.9, ptql.TverskyKahneman()), "discount", 0.1, 0.99, step=0.1
    )
    assert result.finished
    assert stretches(result) == ["0", "0", "1"]
    for branch in result:
        q = branch.q.ravel()
        slope = np.select([q > 0, q < 0], [1, -2.25])
        assert q == pytest.approx(
            np.sign(q) * np.abs(slope * branch.parameter) ** (1 / 0.12), 1e-7, 0
        )


def test_a_branch_can_fold_on_a_kink():
    model = one(0, 0.9, ptql.TverskyKahneman(0, 2.25, 1, 0.5))
    result = meanfield.branches(model, meanfield.Reward(0, 0), -1, 0.9)
    assert result.finished
    assert not result.branch_points
    assert places(result.folds) == pytest.approx([0], abs=1e-7)
    assert result.folds[0].side == "above"


def test_the_thirteen_equilibria_of_frozen_lake_are_all_followed():
    pytest.importorskip("gymnasium")
    model = ptql.Model(ptql.MDP.from_gymnasium("FrozenLake-v1", 0.99), ptql.TverskyKahneman())
    result = meanfield.branches(model, "loss_aversion", 2.2, 2.25, samples=2, step=0.2)
    assert result.finished
    tables = np.concatenate([branch.q[branch.parameter == 2.25] for branch in result])
    assert len(tables) == 13
    assert sum(branch.stable[branch.parameter == 2.25].sum() for branch in result) == 4
    assert tables.min() == pytest.approx(-65.7588, abs=1e-4)


@pytest.mark.parametrize("seed", [*range(14), 31, 32, 49, 51, 66, 82])
def test_degenerate_families_agree_with_a_scan(seed):
    model, ranges = families.draw(seed)
    parameter, (low, high) = next(iter(ranges.items()))
    result = meanfield.branches(model, parameter, low, high, step=0.1)
    assert result.finished
    values = np.random.default_rng(seed).uniform(low, high, 2)
    families.assert_agrees_with_scans(result, model, parameter, values)


def test_a_fold_says_which_equilibria_meet_and_on_which_side():
    model = one(2, 0.8, ptql.Logistic(10, 2, 6))
    lower, upper = meanfield.branches(model, "midpoint", 2, 10).folds
    assert (lower.side, upper.side) == ("above", "below")
    assert [each.stable for each in lower.equilibria] == [True, False]
    assert [each.stable for each in upper.equilibria] == [False, True]
    assert upper.equilibria[0].q < upper.q < upper.equilibria[1].q
    assert "an unstable and a stable equilibrium exist below" in repr(upper)


def test_the_time_limits_hold_on_a_large_model():
    model = ptql.Model(ptql.mdps.gridworld(70, 70), ptql.TverskyKahneman())
    start = time.process_time()
    result = meanfield.branches(model, "loss_aversion", 1, 3, time_limit=0.5, follow_limit=0.5)
    assert time.process_time() - start < 5  # a limit that is ignored takes minutes
    assert not result.finished
    assert "limit" in result.reason


def test_ctrl_c_keeps_the_branches_so_far(nine, monkeypatch):
    arrive, calls = BranchTracer.arrive, iter(range(50))

    def interrupting(*arguments):
        if next(calls, None) is None:
            raise KeyboardInterrupt
        return arrive(*arguments)

    monkeypatch.setattr(BranchTracer, "arrive", interrupting)
    with pytest.raises(ptql.Interrupted) as stop:
        meanfield.branches(nine, "discount", 0.3, 0.8)
    result = stop.value.result
    assert [branch.finished for branch in result] == [True, False]
    assert "Ctrl-C" in repr(result)

"""Phase diagrams."""

import numpy as np
import pytest
from scipy import special

import ptql
from ptql import meanfield, planning
from ptql.meanfield._boundaries import BoundaryTracer
from tests.meanfield import families

SINGLE = ptql.Model(ptql.MDP([[[1]]], [2], 0.8), ptql.Logistic(10, 2, 6))
SHAPES = {"steepness": (0.2, 2), "midpoint": (3, 9)}


def assert_regions_hold(diagram, model, ranges, side=9):
    assert diagram.finished
    (first, second), missing = ranges, 0
    for x, y in np.random.default_rng(0).uniform(*np.transpose([*ranges.values()]), (side**2, 2)):
        if (region := diagram.at(x, y)) is None:
            missing += 1
            continue
        found = meanfield.equilibria(families.varied(families.varied(model, first, x), second, y))
        assert len(found) == len(region.equilibria)
        assert sorted(each.policy.tolist() for each in found.stable) == sorted(
            region.policies.tolist()
        )
    assert missing <= side**2 / 10


@pytest.mark.parametrize(("reward", "discount", "height"), [(2, 0.8, 10), (0.3, 0.95, 13)])
def test_one_state_has_its_cusp_and_its_folds_in_closed_form(reward, discount, height):
    model = ptql.Model(ptql.MDP([[[1]]], [reward], discount), ptql.Logistic(height, 2, 6))
    diagram = meanfield.phase_diagram(model, SHAPES)
    (cusp,), (curve,), span = diagram.cusps, diagram.folds, discount * height
    assert cusp.parameters == pytest.approx((4 / span, reward + span / 2), rel=1e-6)
    assert cusp.q == pytest.approx(reward + span / 2, rel=1e-5)
    (steepness, midpoint), q = curve.parameters.T, curve.q.ravel()
    felt = special.expit(steepness * (q - midpoint))
    assert q == pytest.approx(reward + span * felt)
    assert span * steepness * felt * (1 - felt) == pytest.approx(1, abs=1e-6)
    assert sorted(region.stable for region in diagram.regions) == [1, 2]
    assert_regions_hold(diagram, model, SHAPES)
    swapped = meanfield.phase_diagram(model, dict(reversed(SHAPES.items())), samples=2)
    assert swapped.cusps[0].parameters[::-1] == pytest.approx(cusp.parameters, rel=1e-6)


@pytest.mark.parametrize("noise", [0, 0.05])
def test_a_tie_makes_folds_switches_and_a_cusp(noise):
    mdp = ptql.MDP([[[0, 1], [1, 0]], [[0.05, 0.95]] * 2], [[0.8, 3.1], [5, 5]], 0.8)
    model = ptql.Model(mdp, ptql.Logistic(10, 1, 8), noise=noise)
    ranges = {"steepness": (0.3, 1.2), "midpoint": (6.5, 9.5)}
    diagram = meanfield.phase_diagram(model, ranges, step=0.08)
    assert_regions_hold(diagram, model, ranges, 12)
    assert len(diagram.cusps) == 3
    corners = [curve for curve in diagram.folds if not curve.smooth]
    assert len(corners) == (noise == 0)
    for curve in [*corners, *diagram.switches]:
        assert curve.q[:, 0, 0] == pytest.approx(curve.q[:, 0, 1])
    assert diagram.switches
    for region in diagram.regions:
        regrets = [planning.regret(mdp, policy).initial_regret for policy in region.policies]
        assert region.worst_regret == pytest.approx(max(regrets))
    assert {round(region.worst_regret, 3) for region in diagram.regions} == {0, 2.715}


def test_a_kink_makes_a_curve_of_folds():
    model = ptql.Model(ptql.MDP([[[1]]], [0], 0.9), ptql.TverskyKahneman(0, 1, 0.5, 1))
    ranges = {"loss_aversion": (0.3, 1), meanfield.Subsidy([(0, 0)]): (-1, 0.9)}
    diagram = meanfield.phase_diagram(model, ranges, step=0.1, samples=3)
    levels = {curve.smooth: curve.parameters[:, 1] for curve in diagram.folds}
    assert levels[True] == pytest.approx(-(0.45**2))
    assert levels[False] == pytest.approx(0, abs=1e-7)
    assert_regions_hold(diagram, model, ranges, 6)


def test_a_symmetric_model_has_curves_of_branch_points():
    mdp = ptql.MDP([[[0.9, 0.1]], [[0.1, 0.9]]], [2, 2], 0.8)
    model, ranges = SINGLE.replace(mdp=mdp), {"steepness": (0.3, 1), "midpoint": (5, 7.1)}
    diagram = meanfield.phase_diagram(model, ranges, step=0.1)
    assert_regions_hold(diagram, model, ranges)
    (curve,) = diagram.branch_points
    felt = (curve.q[:, 0, 0] - 2) / 8
    assert 0.8 * 8 * curve.parameters[:, 0] * felt * (1 - felt) == pytest.approx(1, abs=1e-4)
    assert max(region.stable for region in diagram.regions) == 4


def test_a_closed_curve_that_reaches_no_edge_is_found():
    def build(x, y):
        return SINGLE.replace(steepness=0.8 - x * x, midpoint=6 + y)

    diagram = meanfield.phase_diagram(SINGLE, {"x": (-0.7, 0.7), "y": (-1, 1)}, build=build)
    (curve,) = diagram.folds
    assert curve.parameters[0] == pytest.approx(curve.parameters[-1])
    tips = [cusp.parameters for cusp in diagram.cusps]
    assert np.array(tips) == pytest.approx(np.array([[-(0.3**0.5), 0], [0.3**0.5, 0]]), abs=1e-6)
    assert (diagram.at(0, 0).stable, diagram.at(0, 0.9).stable) == (2, 1)


@pytest.mark.parametrize("seed", [0, 2, 3, 7])
def test_the_regions_of_degenerate_families_hold(seed):
    model, ranges = families.draw(seed)
    assert_regions_hold(
        meanfield.phase_diagram(model, ranges, step=0.1, samples=4), model, ranges, 6
    )


def test_a_boundary_that_was_not_found_is_admitted(monkeypatch):
    monkeypatch.setattr(BoundaryTracer, "place", lambda *_: None)
    diagram = meanfield.phase_diagram(SINGLE, SHAPES, samples=2)
    assert not diagram.regions[0].checked
    assert "no boundary was found" in repr(diagram)


def test_the_time_limit_and_ctrl_c_keep_what_was_found(monkeypatch):
    assert "time_limit" in meanfield.phase_diagram(SINGLE, SHAPES, time_limit=0).reason
    arrive, calls = BoundaryTracer.arrive, iter(range(10))

    def interrupting(*arguments):
        if next(calls, None) is None:
            raise KeyboardInterrupt
        return arrive(*arguments)

    monkeypatch.setattr(BoundaryTracer, "arrive", interrupting)
    with pytest.raises(ptql.Interrupted) as stop:
        meanfield.phase_diagram(SINGLE, SHAPES)
    assert not stop.value.result.finished
    assert len(stop.value.result.folds[0].q) == 11


def test_a_diagram_is_saved_and_tabulated(tmp_path):
    diagram = meanfield.phase_diagram(SINGLE, SHAPES, step=0.2, samples=2)
    diagram.save(tmp_path / "diagram.npz")
    loaded = ptql.load(tmp_path / "diagram.npz")
    assert repr(loaded) == repr(diagram)
    assert loaded.folds[0].parameters.tolist() == diagram.folds[0].parameters.tolist()
    assert (loaded.at(1.5, 6).stable, loaded.ranges[1].high) == (2, 9)
    pytest.importorskip("pandas")
    assert loaded.to_pandas()[["region", "stable"]].to_numpy().tolist() == [[0, 1], [1, 2], [1, 2]]


def test_bad_input_is_named():
    for ranges, message in (
        ({"steepness": (1, 2)}, "ranges must map two parameters"),
        (SHAPES | {"midpoint": (9, 3)}, "the top of the range of midpoint must be in"),
        (SHAPES | {"steepness": (0, 1)}, "steepness must be in"),
        ({"gamma": (1, 2), "midpoint": (3, 9)}, "parameter must be one of"),
    ):
        with pytest.raises(ValueError, match=message):
            meanfield.phase_diagram(SINGLE, ranges)
    with pytest.raises(ValueError, match="up to 300 unknowns"):
        meanfield.phase_diagram(SINGLE.replace(mdp=ptql.mdps.gridworld(20, 20)), SHAPES)


@pytest.mark.parametrize("excess", [3e-3, 1e-4])
def test_two_folds_far_closer_than_a_step_are_found(excess):
    curve, rng = ptql.Logistic(10, (1 + excess) / 2, 6), np.random.default_rng(0)
    model = ptql.Model(ptql.MDP([[[1]]], [2], 0.8), curve)
    for low, high in 6 + rng.uniform(0.3, 4, (6, 2)) * [-1, 1]:
        assert len(meanfield.branches(model, "midpoint", low, high).folds) == 2
    ranges = {"midpoint": (4, 8.3), meanfield.Subsidy([(0, 0)]): (-1, 1.2)}
    assert len(meanfield.phase_diagram(model, ranges).folds) == 2

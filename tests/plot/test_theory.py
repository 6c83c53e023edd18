from dataclasses import replace

import numpy as np
import pytest

import ptql
from ptql import meanfield, plot
from ptql.plot._plane import Plane

LONE = ptql.Model(ptql.MDP([[[1]]], [2], 0.8), ptql.Logistic(10, 2, 6))


def spans(ax, label):
    to_data = ax.transData.inverted()
    found = [patch for patch in ax.patches if patch.get_label() == label]
    return [to_data.transform(patch.get_window_extent())[:, 0] for patch in found]


def test_valuation_curves_points_and_regions(ax, drawn):
    mdp, u = ptql.mdps.random(3, 2, rewards=(1, 2), seed=0), ptql.Logistic(10, 2, 6)
    plot.valuation(ptql.Model(mdp, u, noise=ptql.CosineNoise(0.1)), ax=ax)
    x, y = drawn(ax, "u(x)")[0].T
    np.testing.assert_allclose(y, u(x))
    np.testing.assert_allclose(drawn(ax, "u₁")[0][:, 1], 1 + 0.8 * u(x - 0.1))
    np.testing.assert_allclose(drawn(ax, "u₂")[0][:, 1], 2 + 0.8 * u(x + 0.1))
    a, b = 6 + np.array([-1, 1]) * np.arccosh(2)  # 5 / cosh(x - 6)² = 1 / 0.8
    assert [text.get_text() for text in ax.texts] == [f"a = {a:.3g}", f"b = {b:.3g}"]
    np.testing.assert_allclose(spans(ax, "stable region"), [[1, a - 0.1], [b + 0.1, 10]])
    np.testing.assert_allclose(spans(ax, "unstable region"), [[a + 0.1, b - 0.1]])


def test_a_gentle_valuation_has_one_region_and_no_points(four, ax):
    plot.valuation(replace(four, valuation=ptql.Logistic(10, 0.4, 5)), ax=ax)
    np.testing.assert_allclose(spans(ax, "stable region"), [[2, 10]])
    assert not ax.texts


def test_a_narrow_rise_is_resolved(four, ax, drawn):
    plot.valuation(replace(four, valuation=ptql.Logistic(10, 1e4, 6)), ax=ax)
    assert np.diff(drawn(ax, "u(x)")[0][:, 1]).max() < 2


def test_points_at_an_edge_are_labelled_inside(ax):
    lake = ptql.MDP.from_gymnasium("FrozenLake-v1", 0.99)
    plot.valuation(ptql.Model(lake, ptql.TverskyKahneman()), ax=ax)
    a, b = (text.get_window_extent() for text in ax.texts)
    assert min(a.x0, b.x0) > ax.bbox.x0
    assert not a.overlaps(b)


def test_an_unbounded_model_is_framed_about_its_equilibria(ax):
    model = ptql.Model(ptql.MDP([[[1]]], [1], 0.95), ptql.TverskyKahneman(loss_exponent=1))
    low, high = plot.valuation(model, ax=ax).get_xlim()
    assert -100 < low < meanfield.equilibria(model).q.min() < 0 < high < 100
    assert [text.get_text()[0] for text in ax.texts] == ["b"]  # it is steep all the way down
    assert 3 < plot.valuation(model, box=(0, 3), ax=ax).get_xlim()[1] < 3.2


def test_bifurcation_changes_style_exactly_at_the_folds(ax, drawn):
    plot.bifurcation(meanfield.branches(LONE, "midpoint", 2, 10), ax=ax)
    (folds,), (unstable,), stable = drawn(ax, "fold"), drawn(ax, "unstable"), drawn(ax, "stable")
    reach = np.sqrt(12)  # the slope is 1 where q = 6 ± √12
    np.testing.assert_allclose(folds[:, 1], [6 - reach, 6 + reach], atol=1e-4)
    np.testing.assert_array_equal(np.sort(unstable[[0, -1]], axis=0), folds)
    assert len(stable) == 2
    assert np.abs(np.concatenate(stable)[:, 1] - 6).min() > reach - 1e-4


def test_a_pitchfork_is_drawn_as_a_branch_point(ax, drawn):
    model = ptql.Model(ptql.MDP([[[1]]], [1], 0.8), ptql.Logistic(10, 1, 5))
    plot.bifurcation(meanfield.branches(model, "steepness", 0.2, 1.5), ax=ax)
    np.testing.assert_allclose(drawn(ax, "branch point"), [[[0.5, 5]]], atol=1e-4)
    (unstable,) = drawn(ax, "unstable")
    np.testing.assert_allclose(np.sort(unstable[[0, -1]], axis=0), [[0.5, 5], [1.5, 5]], atol=1e-4)
    assert not drawn(ax, "fold")


def test_bifurcation_shows_the_chosen_entry(named, ax, drawn):
    found = meanfield.branches(named, "midpoint", 1, 2, step=0.2, samples=2)
    state, q, found = named.mdp.state_labels[0], found[0].q, replace(found, mdp=None)
    plot.bifurcation(found, ax=ax)
    plot.bifurcation(found, state=1, ax=ax)
    plot.bifurcation(found, state=state, action="sell $x$", mdp=named.mdp, ax=ax)
    heights = [line[:, 1] for line in drawn(ax, "stable")]
    np.testing.assert_allclose(heights, [q[:, :, 0].mean(axis=1), q[:, 1, 0], q[:, 0, 1]])
    for wrong, message in (
        ({"state": 1, "action": 1}, "action must be available in state 1"),
        ({"state": 2}, r"state must name states of the model \(0, 1\), got 2"),
        ({"action": 0}, "needs a state"),
        ({"mdp": LONE.mdp}, "shape"),
    ):
        with pytest.raises(ValueError, match=message):
            plot.bifurcation(found, **wrong)


def test_bifurcation_knows_the_labels(named, ax, drawn):
    found = meanfield.branches(named, "midpoint", 1, 2, step=0.2, samples=2)
    plot.bifurcation(found, state=named.mdp.state_labels[0], action="sell $x$", ax=ax)
    np.testing.assert_array_equal(drawn(ax, "stable")[0][:, 1], found[0].q[:, 0, 1])
    assert ax.get_yscale() == "linear"


def test_bifurcation_keeps_small_branches_apart_beside_a_huge_one(ax):
    model = ptql.Model(ptql.MDP([[[1]]], [0.03], 0.9), ptql.TverskyKahneman())
    found = meanfield.branches(model, "loss_aversion", 3, 4.5, step=0.2)
    plot.bifurcation(found, ax=ax).get_ylim()
    ends = [(4.5, branch.q[branch.parameter.argmax()].item()) for branch in found]
    heights = (ax.transScale + ax.transLimits).transform(ends)[:, 1]
    assert len(heights) == 3
    assert np.diff(np.sort(heights)).min() > 0.1


def test_unfinished_and_missing_branches(ax, drawn):
    found = meanfield.branches(LONE, "midpoint", 2, 3)
    plot.bifurcation(replace(found, branches=(replace(found[0], finished=False),)), ax=ax)
    assert sorted(drawn(ax, "unfinished")[0][:, 0]) == pytest.approx([2, 3])
    assert not ax.get_title("right")
    assert "unfinished" in plot.bifurcation(replace(found, finished=False), ax=ax).get_title(
        "right"
    )
    with pytest.raises(ValueError, match="empty"):
        plot.bifurcation(replace(found, branches=()))


def test_portrait_of_four_equilibria(four, ax, drawn):
    plot.portrait(four, resolution=16, ax=ax)
    stable = [[2.003, 2.003], [9.188, 2.486], [2.812, 9.514], [9.997, 9.997]]
    np.testing.assert_allclose(drawn(ax, "stable")[0], stable, atol=2e-3)
    assert len(drawn(ax, "unstable in one")[0]) == 4
    np.testing.assert_allclose(drawn(ax, "unstable in several")[0], [[6, 6]], atol=1e-6)
    shades = ax.collections[0].get_array()
    assert len({tuple(shades[i, j]) for i in (0, -1) for j in (0, -1)}) == 4
    assert shades[..., 3].all()


def test_streamlines_lead_to_a_lone_equilibrium(four, ax, drawn):
    plot.portrait(replace(four, valuation=ptql.Logistic(10, 0.2, 5)), ax=ax)
    (centre,) = drawn(ax, "stable")[0]
    lines = ax.collections[-1].get_segments()
    distances = np.linalg.norm([line[[0, -1]] - centre for line in lines], axis=2)
    assert len(lines) > 10
    assert (distances[:, 1] < distances[:, 0] + 1e-9).all()


@pytest.mark.parametrize("weighted", [False, True])
def test_halving_cells_gives_the_basin_of_every_point(four, weighted):
    found = meanfield.equilibria(four)
    plane = Plane.through(four, found, None)
    x, y = np.linspace(3, 9.5, 33), np.linspace(2.2, 8, 33)
    index, _ = plane.basins(x, y, found, weighted)
    every = meanfield.basins(four, plane.tables(*np.meshgrid(x, y)), weighted=weighted)
    np.testing.assert_array_equal(index, every.index)
    assert len(np.unique(index)) == 4


def test_equilibria_that_were_not_given_get_their_basins(four, ax, drawn):
    found = meanfield.equilibria(four)
    some = replace(found, found=(found[0], found[-1]), complete=False)
    plot.portrait(four, equilibria=some, resolution=8, ax=ax)
    assert len(drawn(ax, "stable")[0]) == 4
    assert drawn(ax, "there may be others")


def test_starts_that_diverge_have_no_basin(ax):
    mdp = ptql.MDP([[[0.5, 0.5]]] * 2, [0, 0], 0.5)
    square = ptql.TverskyKahneman(loss_aversion=1, gain_exponent=2, loss_exponent=2)
    plot.portrait(ptql.Model(mdp, square), box=(-5, 5), resolution=4, ax=ax)
    opacity = ax.collections[0].get_array()[..., 3]
    assert (opacity[0, 0], opacity[2, 2] > 0, opacity[-1, -1]) == (0, True, 0)


def test_the_groups_are_the_clusters_in_any_order(four, ax):
    order = [0, 2, 1, 3]
    chances = four.mdp.transition_matrix().toarray().reshape(4, 2, 4)[order][:, :, order]
    model = replace(four, mdp=ptql.MDP(chances, [2] * 4, 0.8))
    assert plot.portrait(model, resolution=2, ax=ax).get_xlabel() == "mean Q of states 0, 2"
    assert plot.portrait(model, states=3, resolution=2, ax=ax).get_xlabel() == "mean Q of state 3"


def test_one_state_is_split_by_action(ax):
    model = replace(LONE, mdp=ptql.MDP(np.ones((1, 3, 1)), [[1, 2, 1.5]], 0.8))
    assert plot.portrait(model, resolution=2, ax=ax).get_ylabel() == "mean Q of actions 1, 2"


def test_portrait_refuses(four):
    other = meanfield.equilibria(replace(four, valuation=ptql.Logistic(10, 2, 5)))
    for wrong, message in (
        ({"states": range(4)}, "some of the states but not all"),
        ({"states": []}, "some of the states but not all"),
        ({"states": ["x"]}, "must name states"),
        ({"resolution": 10**6}, "resolution must be from 2 to 2,048"),
        ({"equilibria": other}, "this model's"),
        ({"box": (20, 30)}, "no equilibrium"),
    ):
        with pytest.raises(ValueError, match=message):
            plot.portrait(four, **wrong)
    with pytest.raises(ValueError, match="two available pairs"):
        plot.portrait(LONE)


def test_a_table_that_just_covers_the_box(four, ax, drawn):
    x = np.linspace(2, 10, 200)
    model = replace(four, valuation=ptql.valuations.Table(x, four.valuation(x)))
    assert len(drawn(plot.portrait(model, resolution=4, ax=ax), "stable")[0]) == 4
    (curve,) = drawn(plot.valuation(model, ax=ax), "u(x)")
    assert np.ptp(curve[:, 0]) == pytest.approx(8, abs=0.05)


def test_the_plane_holds_both_extremes(named):
    found = meanfield.equilibria(named)
    plane, ends = Plane.through(named, found, None), found.q[[0, -1]]
    np.testing.assert_allclose(plane.tables(*plane.project(ends)), ends)


def test_a_projection_says_so_and_shows_no_false_sink(ax, drawn):
    mdp = ptql.mdps.random(3, 2, 0.8, rewards=(0, 3), seed=0)
    model = ptql.Model(mdp, ptql.Logistic(10, 3, 5.5))
    found = meanfield.equilibria(model)
    plot.portrait(model, resolution=2, ax=ax)
    assert "projection of 6 dimensions" in ax.texts[0].get_text()
    plane = Plane.through(model, found, None)
    sideways = np.array([[1.0, -1.0]] * 3)  # moves neither mean
    along = plane.tables(np.array(1.0), np.array(3.0)) - plane.tables(np.array(0.0), np.array(0.0))
    np.testing.assert_allclose(plane.share_within(np.array([sideways, along])), [0, 1], atol=1e-12)
    lines = ax.collections[-1]
    assert lines.to_rgba(0.0)[3] == 0
    assert lines.to_rgba(lines.get_array())[:, 3].min() == 0


def test_equilibria_off_the_plane_are_ringed(four, ax, drawn):
    plot.portrait(four, states=[0, 2], resolution=2, ax=ax)
    assert len(drawn(ax, "off the plane")[0]) == 6


def test_a_plane_that_holds_the_flow_is_no_projection(four, ax):
    assert not plot.portrait(four, resolution=2, ax=ax).texts

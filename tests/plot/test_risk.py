import numpy as np
import pytest

import ptql
from ptql import plot, risk, risk_planning

CHOICE = ptql.MDP.from_outcomes([0, 0, 0], [0, 1, 1], [0, 0, 0], [1, 0.5, 0.5], [1, 0, 3], 1)


def marks(ax):
    return {line.get_label().split()[0]: line.get_xdata()[0] for line in ax.lines}


def test_atoms_and_their_tail(ax):
    bet = risk.Distribution([0, 10], [0.05, 0.95])
    plot.returns(bet, tail=0.1, ax=ax)
    evar = risk.evar(rewards=bet, tail=0.1)
    assert marks(ax) == pytest.approx({"VaR": 10, "CVaR": 5, "EVaR": evar, "mean": 9.5})
    whole, tail = (np.array(stems.get_segments())[:, 1] for stems in ax.collections)
    np.testing.assert_allclose(whole, [[0, 0.05], [10, 0.95]])
    np.testing.assert_allclose(tail, [[0, 0.05], [10, 0.05]])


@pytest.mark.parametrize(
    "given", [risk.Normal(1, 2), np.random.default_rng(0).normal(1, 2, 10**5).astype(np.float32)]
)
def test_a_histogram_holds_the_mass(given, ax):
    plot.returns(given, tail=0.05, ax=ax)
    whole, tail = (patch.get_data() for patch in ax.patches)
    assert (whole.values.sum(), tail.values.sum()) == pytest.approx((1, 0.05), abs=2e-5)
    assert np.ptp(whole.edges) < 20
    assert marks(ax)["VaR"] == pytest.approx(1 - 2 * 1.645, abs=0.03)


def test_a_flat_lattice_gives_flat_bars(ax):
    plot.returns(0.1 * np.arange(100), tail=0.1, ax=ax)
    np.testing.assert_allclose(ax.patches[0].get_data().values, 0.02)


def test_nearly_all_mass_on_one_of_many_atoms(ax):
    masses = np.full(100, 1e-12)
    masses[50] = 1
    plot.returns(risk.Distribution(np.arange(100), masses), tail=0.1, ax=ax)
    assert ax.patches[0].get_data().values.tolist() == pytest.approx([1])


def test_marks_near_a_large_mean_read_differently(ax):
    plot.returns(risk.Normal(1e6, 1), tail=0.05, ax=ax)
    assert len({line.get_label().split()[1] for line in ax.lines}) == 4


@pytest.mark.parametrize("given", [[], [[1, 2]], [1, np.nan], 3])
def test_returns_refuses(given):
    with pytest.raises(ValueError, match="distribution must be"):
        plot.returns(given, tail=0.1)


def test_returns_of_a_public_model(shared_data, ax):
    river = ptql.MDP.from_csv(shared_data / "dra-q-la" / "riverswim.csv", 0.98, initial=1)
    found = risk_planning.return_distribution(river, ptql.planning.solve(river, horizon=100))
    shown = marks(plot.returns(found, tail=0.1, ax=ax))
    assert shown["mean"] == pytest.approx(872.8984, abs=found.error_bound)
    assert shown["EVaR"] < shown["CVaR"] < shown["VaR"]


@pytest.mark.parametrize("betas", [(-np.inf, np.inf), (0, np.inf), (-np.inf, 1), (0.2, 0.9)])
def test_the_front_is_the_true_curve_across_the_picture(betas, ax, drawn):
    plot.front(risk_planning.front(CHOICE, betas, horizon=1), ax=ax)
    x, y = drawn(ax, "optimal")[0].T
    exact = [max(1, risk.entropic(rewards=[0, 3], beta=beta)) for beta in x]
    np.testing.assert_allclose(y, exact, atol=1e-4)
    assert x[0] <= ax.get_xlim()[0] < ax.get_xlim()[1] <= x[-1]
    means = ax.patches[0].get_data()
    np.testing.assert_allclose(means.values, [1.5, 1])
    assert means.edges[1] == pytest.approx(0.4812, abs=1e-4)
    assert len(drawn(ax, "limit")) == np.isinf(betas).sum()


def test_the_front_of_a_sure_return(ax, drawn):
    plot.front(risk_planning.front(ptql.MDP([[[1]]], [2], 1), horizon=1), ax=ax)
    x, y = drawn(ax, "optimal")[0].T
    assert (x[0], x[-1]) == pytest.approx(ax.get_xlim())
    np.testing.assert_allclose(y, 2)

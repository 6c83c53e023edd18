import io
import sys
import warnings

import matplotlib
import numpy as np
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text

import ptql
from ptql import escape, fitting, meanfield, plot, risk_planning


@pytest.fixture(scope="module")
def calls(named):
    run = ptql.learn(named, 500, q0=7, seed=1, record=10)
    branches = meanfield.branches(named, "midpoint", 5, 6, step=0.2, samples=2)
    label = named.mdp.state_labels[0]
    ranges = {"steepness": (1, 2), "midpoint": (3, 9)}
    single = ptql.Model(ptql.MDP([[[1]]], [2], 0.8), ptql.Logistic(10, 2, 6))
    phases = meanfield.phase_diagram(single, ranges, step=0.5, samples=2)
    trap = {"start": 0, "until": escape.Above(1), "step_size": 0.1, "seed": 1}
    passages = escape.first_passage(named, runs=20, max_steps=99, **trap)
    time = escape.mean_time(named, **trap)
    family = fitting.Family(ptql.Learner(choice=ptql.Softmax(2)), step_size=fitting.Free(0, 1))
    payoffs = np.random.default_rng(0).normal([0, 1], 1, (60, 2))
    choices = fitting.simulate(family, payoffs, step_size=[0.1, 0.3, 0.5], seed=1)
    with warnings.catch_warnings(action="ignore"):  # three subjects identify little
        fit = fitting.fit(family, choices, method="map", seed=1)
        scores, recovered = fitting.compare([fit], seed=1), fitting.recover(fit, payoffs, seed=1)
        check = fitting.predictive_check(fit, bins=2, draws=20, seed=1)
    return {
        "phase_diagram": lambda **ax: plot.phase_diagram(phases, **ax),
        "survival": lambda **ax: plot.survival(passages, **ax),
        "escape_times": lambda **ax: plot.escape_times([time], **ax),
        "estimates": lambda **ax: plot.estimates(fit, "step_size", **ax),
        "comparison": lambda **ax: plot.comparison(scores, **ax),
        "recovery": lambda **ax: plot.recovery(recovered, **ax),
        "predictions": lambda **ax: plot.predictions(check, **ax),
        "valuation": lambda **ax: plot.valuation(named, **ax),
        "errors": lambda **ax: plot.errors(run, **ax),
        "runs": lambda **ax: plot.runs(run, **ax),
        "portrait": lambda **ax: plot.portrait(named, resolution=4, **ax),
        "bifurcation": lambda **ax: plot.bifurcation(branches, state=label, mdp=named.mdp, **ax),
        "returns": lambda **ax: plot.returns([1, 2, 3], tail=0.5, **ax),
        "front": lambda **ax: plot.front(risk_planning.front(named.mdp, horizon=2), **ax),
        "grid": lambda **ax: plot.grid(run, (1, 2), moves=[label, "$y$"], **ax),
    }


@pytest.fixture
def pyplot():
    matplotlib.use("agg")
    from matplotlib import pyplot

    yield pyplot
    pyplot.close("all")


@pytest.mark.parametrize("name", plot.__all__)
@pytest.mark.filterwarnings("error::UserWarning", "ignore::DeprecationWarning")
def test_draws_on_labelled_axes_within_the_figure(name, calls, ax):
    before = dict(matplotlib.rcParams.find_all("^(?!backend)"))
    assert calls[name](ax=ax) is ax
    ax.figure.savefig(io.BytesIO(), format="png")
    assert ax.get_xlabel()
    assert ax.get_ylabel()
    assert ax.figure.bbox.count_contains(ax.get_tightbbox().corners()) == 4
    assert dict(matplotlib.rcParams.find_all("^(?!backend)")) == before


@pytest.mark.parametrize("name", ["runs", "portrait", "bifurcation", "grid"])
def test_labels_stay_text(name, calls, ax):
    texts = [t for t in calls[name](ax=ax).findobj(Text) if r"$5 to $\frac{" in t.get_text()]
    assert texts
    assert not any(text.get_parse_math() or text.get_usetex() for text in texts)


def test_long_labels_are_cut(calls, ax):
    assert calls["portrait"](ax=ax).get_ylabel() == "mean Q of state the shelf on wh…for long"


def test_opens_a_figure_without_axes(calls, pyplot):
    assert calls["valuation"]().figure is pyplot.gcf()


def test_an_error_leaves_no_figure_open(pyplot):
    with pytest.raises(ValueError, match="tail"):
        plot.returns([1, 2], tail=95)
    assert not pyplot.get_fignums()


def test_legend_is_inside_where_no_layout_makes_room(calls):
    ax = calls["valuation"](ax=Figure().add_subplot())
    assert ax.bbox.count_contains(ax.get_legend().get_window_extent().corners()) == 4


def test_legend_narrows_with_the_axes(calls):
    ax = calls["valuation"](ax=Figure((3.2, 4), layout="constrained").add_subplot())
    assert ax.get_legend().get_window_extent().width < ax.figure.bbox.width


def test_draws_in_a_subfigure(calls):
    ax = Figure(layout="constrained").subfigures(1, 2)[1].add_subplot()
    assert calls["returns"](ax=ax).get_legend()


@pytest.mark.parametrize("name", plot.__all__)
def test_missing_matplotlib(name, calls, monkeypatch):
    for module in [each for each in sys.modules if each.partition(".")[0] == "matplotlib"]:
        monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ModuleNotFoundError, match="pip install matplotlib"):
        calls[name]()


def test_refuses_other_things_than_axes(calls):
    with pytest.raises(TypeError, match="ax must be of type Axes, got Figure"):
        calls["returns"](ax=Figure())


@pytest.mark.parametrize(
    "name", ["valuation", "errors", "runs", "portrait", "bifurcation", "front"]
)
def test_refuses_the_wrong_kind_of_result(name, four):
    with pytest.raises(TypeError, match="got MDP"):
        getattr(plot, name)(four.mdp)

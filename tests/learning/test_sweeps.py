"""A sweep by named parameters is the runs that one would make by hand."""

import numpy as np
import pandas as pd
import pytest

import ptql
from ptql import planning, schedules, td
from ptql._util import checks

MDP = ptql.mdps.riverswim()
MODEL = ptql.Model(MDP, ptql.TverskyKahneman())
GRID = {"loss_aversion": np.array([1, 2.0]), "discount": [0.5, 0.9], "step_size": (0.1, 0.3)}


@pytest.fixture(scope="module")
def sweep():
    return ptql.learn_many(MODEL, 500, 3, sweep=GRID, seed=1)


def test_each_point_has_the_bits_of_its_own_call(sweep):
    assert sweep.coordinates["step_size"] == (0.1, 0.3) * 4
    for member, *point in zip(sweep, *sweep.coordinates.values(), strict=True):
        model = MODEL.replace(loss_aversion=point[0], mdp=MDP.replace(discount=point[1]))
        alone = ptql.learn_many(model, 500, 3, step_size=point[2], seed=1)
        np.testing.assert_array_equal(member.q, alone.q)
        assert sweep.at(**dict(zip(GRID, point, strict=True))) is member


def test_at(sweep):
    assert sweep.at(loss_aversion=2, discount=0.5, step_size=0.1 + 0.2) is sweep[5]
    with pytest.raises(ValueError, match="give discount, step_size too"):
        sweep.at(loss_aversion=2)
    with pytest.raises(ValueError, match=r"discount must be one of 0\.5, 0\.9, got 0\.7"):
        sweep.at(discount=0.7)
    with pytest.raises(TypeError, match="and not epsilon"):
        sweep.at(epsilon=0)


def test_tables_and_regret_keep_the_coordinates(sweep):
    table = sweep.to_pandas()
    assert list(table.columns[:6]) == [*GRID, "run", "state", "action"]
    np.testing.assert_array_equal(table.q, sweep.q.ravel())
    lost = planning.regret(MDP, sweep).to_pandas("initial").set_index([*GRID, "run"])
    alone = planning.regret(MDP, sweep.at(loss_aversion=2, discount=0.9, step_size=0.1)[2])
    assert lost.regret[2, 0.9, 0.1, 2] == pytest.approx(alone.initial_regret)
    assert len(lost) == 24


@pytest.mark.parametrize("form", [list, pd.DataFrame])
def test_a_list_of_points(form):
    points = [{"epsilon": 0.1, "q0": 3}, {"epsilon": 0.2, "q0": 4}]
    found = td.q_learning(MDP, 0, runs=2, sweep=form(points), reduce="moments")
    assert [(x.first_run.model.epsilon, x.mean[0, 0]) for x in found] == [(0.1, 3), (0.2, 4)]
    assert list(found.to_pandas().columns[:3]) == ["epsilon", "q0", "state"]


def test_parts_vary_with_their_own_parameters():
    grid = {"choice": [ptql.Softmax(1)], "inverse_temperature": [2, 3]}
    found = ptql.learn_many(MODEL, 0, 1, sweep=grid)
    assert [each.model.choice for each in found] == [ptql.Softmax(2), ptql.Softmax(3)]


def test_the_restart_rule_does_not_vary_unasked():
    def restarts(grid, **options):
        return [each.restart for each in ptql.learn_many(MODEL, 0, 1, sweep=grid, **options)]

    mixed = {"step_size": [0.1, schedules.Polynomial()]}
    assert restarts({"step_size": [0.1, 0.2]}) == [None, None]
    assert restarts(mixed) == [16, 16]
    assert restarts(mixed, restart=None) == [None, None]
    assert restarts({"restart": [None, 4]}) == [None, 4]
    trap = ptql.Model(ptql.MDP([[[0, 1]], [[0, 1]]], [0, 1], 0.5))
    assert [each.restart for each in ptql.learn_many([MODEL, trap], 0, 1, step_size=0.1)] == [
        16,
        16,
    ]


def test_what_ctrl_c_leaves_of_a_sweep_has_tables_and_a_file(tmp_path):
    def stop_at_the_second(q):
        if q[0, 0, 0] == 2:
            raise KeyboardInterrupt
        return q[:, 0, 0]

    with pytest.raises(ptql.Interrupted) as caught:
        ptql.learn_many(MODEL, 0, 32, sweep={"q0": [1, 2]}, reduce=stop_at_the_second)
    caught.value.result.save(tmp_path / "part.npz")
    rows = ptql.load(tmp_path / "part.npz").to_pandas("runs").to_numpy().tolist()
    assert rows == [[1, run, 1] for run in range(32)]


def test_a_sequence_of_models_tells_how_they_differ():
    found = ptql.learn_many([MODEL.replace(epsilon=each) for each in (0.1, 0.2)], 0, 1)
    assert found.coordinates == {"model": range(2), "epsilon": (0.1, 0.2)}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sweep": {"gamma": [1]}}, "loss_aversion.*discount.*step_size.*'gamma'"),
        ({"sweep": {"epsilon": 0.1}}, "must list values"),
        ({"sweep": {"epsilon": []}}, "is empty"),
        ({"sweep": {}}, "is empty"),
        ({"sweep": [0.1]}, "must map names"),
        ({"sweep": [{"epsilon": 0}, {"q0": 0}]}, r"sweep\[1\] must give"),
        ({"sweep": {"epsilon": [0, 2]}}, "at epsilon=2: epsilon must be"),
        ({"sweep": {"epsilon": [[0, 1]]}}, "a single one"),
        ({"sweep": {"step_size": [0.1]}, "step_size": 0.2}, "given twice"),
        ({"sweep": dict.fromkeys(GRID, range(1000))}, "1,000,000,000 points"),
        ({"step_size": [0.1, 0.2]}, "pass sweep="),
    ],
)
def test_refusals(options, message):
    with pytest.raises((TypeError, ValueError, ptql.TooLargeError), match=message):
        ptql.learn_many(MODEL, 1, 1, **options)


def test_what_cannot_fit_is_refused_before_any_model_is_made(monkeypatch):
    monkeypatch.setattr(checks, "memory_limit", lambda: 2**27)
    with pytest.raises(ptql.TooLargeError, match="a sweep of 50,000 points"):
        ptql.learn_many(MODEL, 1, 1, sweep={"epsilon": np.linspace(0, 1, 50_000)})
    with pytest.raises(ptql.TooLargeError, match="shorter window"):
        ptql.learn_many(MODEL, 1, 32, record=ptql.Record(1, window=300_000))

"""The tables hold the results' own numbers, in the right rows."""

import math
import pickle
from pathlib import Path

import numpy as np
import pytest

import ptql
from ptql import meanfield, planning, risk_planning
from ptql._util import archive
from ptql._util.tidy import Tidy

IDLE, BUSY = "<b>$5 & $6</b>", ("busy", 1)


def rows(result, table=None):
    return list(result.to_pandas(table).itertuples(index=False, name=None))


def test_a_run_shows_labels(shop):
    run = ptql.learn(ptql.Model(shop), 0, q0=[[1, 2], [0, 3]], restart=8)
    assert rows(run) == [
        (IDLE, "bet", 1, False, 0),
        (IDLE, "wait", 2, True, 0),
        (BUSY, "wait", 3, True, 0),
    ]
    assert rows(run, "policy") == [(IDLE, "wait", 2), (BUSY, "wait", 3)]
    assert rows(run, "runs") == [(0, 0, run.residual, run.in_box, 3, 8)]
    assert "<td>&lt;b&gt;$5 &amp; $6&lt;/b&gt;</td><td>wait</td>" in run._repr_html_()
    with pytest.raises(ValueError, match=r"table must be .*'policy'.*'Q'"):
        run.to_pandas("Q")


def test_an_ensemble_is_its_runs_one_below_another(examples):
    runs = examples[ptql.Ensemble]
    for table in (None, "policy"):
        assert rows(runs, table) == [(i, *row) for i in (0, 1) for row in rows(runs[i], table)]
    steps = [(i, *row) for i in (0, 1) for row in rows(runs[i].history)]
    assert rows(runs.history) == steps
    assert [row[-1] for row in rows(runs[1].history, "q")[-3:]] == [x[2] for x in rows(runs[1])]


def test_agents_have_tables_that_respect_their_masks():
    agents = ptql.Population(2, 1, 2, discount=0, q0=[[1, 2]], seed=0)
    agents.act(0, [[1, 0], [1, 1]])
    assert rows(agents, "policy") == [(0, 0, 0, 1), (1, 0, 1, 2)]
    assert list(agents.to_pandas().greedy) == [True, False, False, True]
    assert rows(ptql.Agent(1, 1, discount=0)) == [(0, 0, 0, True, 0)]


def test_a_plan_shows_its_actions(shop):
    best = planning.solve(shop)
    assert rows(best) == [(IDLE, "bet", best.values[0]), (BUSY, "wait", best.values[1])]
    assert [row[3] for row in rows(best, "q")] == [True, False, True]
    timed = rows(risk_planning.entropic(shop, 10, horizon=2), "policy")
    assert timed == [(step, state, "wait") for step in (0, 1) for state in (IDLE, BUSY)]


@pytest.mark.parametrize("horizon", [5, None])
def test_a_threshold_policys_table_gives_its_actions(shop, horizon):
    policy = risk_planning.optimize(shop, "var", tail=0.3, tol=0.05, horizon=horizon).policy
    table, rng, seen = policy.to_pandas(), np.random.default_rng(0), set()
    for _ in range(200):
        rewards = rng.choice([4, -1, 1], rng.integers(5))
        earned = policy.cell * np.rint(rewards * 0.8 ** np.arange(len(rewards)) / policy.cell).sum()
        here = table[(table.step == len(rewards)) & (table.state == IDLE)]
        (action,) = here[(here.earned_from < earned) & (earned < here.earned_to)].action
        assert action == shop.action_labels[policy.action(IDLE, rewards)]
        seen.add((len(rewards), action))
    assert len(seen) > 5


def test_a_threshold_policy_that_points_outside_its_table_is_refused(examples, tmp_path):
    examples[risk_planning.ThresholdPolicy].save(path := tmp_path / "policy.npz")
    kind, header, arrays = archive.read(path)
    arrays[header["fields"]["_rows"]["fields"]["extents"]["name"]][0, 0, 1] = 10**9
    archive.write(path, kind, header, arrays)
    with pytest.raises(ValueError, match="outside the table"):
        ptql.load(path)


def test_no_equilibrium_makes_an_empty_table(shop, tmp_path):
    meanfield.equilibria(ptql.Model(shop), box=(100, 101)).save(tmp_path / "none.npz")
    found = ptql.load(tmp_path / "none.npz")
    assert (found.box.low, len(found.to_pandas()), len(found.to_pandas("summary"))) == (100, 0, 0)
    assert "0 found" in found._repr_html_()


def test_the_first_rows_of_a_vast_table_cost_nothing():
    keep = np.arange(10**5) == 10**5 - 1
    vast = Tidy({"run": range(10**9), "state": range(10**5)}, {"q": 1.0}, keep)
    assert vast.columns(3)["run"].tolist() == [0, 1, 2]
    with pytest.raises(ptql.TooLargeError):
        vast.columns()


def test_what_is_shared_is_saved_once(tmp_path):
    model = ptql.Model(ptql.mdps.random(40, 2, 0.5, seed=0))
    ptql.learn_many(model, 0, 1, sweep={"epsilon": np.linspace(0, 1, 20)}).save(tmp_path / "s.npz")
    again = ptql.load(tmp_path / "s.npz")
    assert again[0].model.mdp is again[19].model.mdp


def test_any_values_of_a_summary_are_saved(shop, tmp_path):
    def words(q):
        return np.array([(1, "a"), None, math.inf], object)

    ptql.learn_many(ptql.Model(shop), 1, 3, reduce=words).save(tmp_path / "s.npz")
    assert ptql.load(tmp_path / "s.npz").values.tolist() == [(1, "a"), None, math.inf]


def test_the_first_releases_pickles_of_results_open(tmp_path, assert_equal):
    path = Path(__file__).parents[1] / "formats" / "1" / "Results.pickle"
    old = pickle.loads(path.read_bytes())
    assert len(old) == 22
    for result in old[:-1]:
        assert len(result.to_pandas())
        assert result._repr_html_()
        result.save(tmp_path / "again.npz")
        assert_equal(ptql.load(tmp_path / "again.npz"), result)
    assert old[-1]["a"].verdict == "holds"
    by_name = {type(result).__name__: result for result in old[:-1]}
    assert by_name["Solution"].initial_value == pytest.approx(2.5)
    assert by_name["Equilibria"].box.high == pytest.approx(5)
    assert by_name["Optimum"].policy.action(0) == 1
    assert by_name["Branches"][0].marginal.sum() == 2
    assert by_name["Shares"].counts.sum() == 2
    sweep = pickle.loads(path.with_name("Sweep.pickle").read_bytes())
    assert sweep.to_pandas().columns[0] == "model"

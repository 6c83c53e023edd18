"""Each subcommand reports what the library finds."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ptql
from ptql import MDP, meanfield, planning, reproduce

FOUR = "four_equilibria --height 10 --steepness 2 --midpoint 6"


def column(rows, name):
    return [row[name] for row in rows]


def test_the_lake_is_learned_with_no_option(command):
    text = command.text("learn FrozenLake-v1")
    assert "--valuation logistic --height 1.72 --steepness 2.32 --midpoint 0 --floor -0.86" in text
    assert "^ v < .\n. > v G" in text
    facts = dict(re.findall(r"^([a-z ]+?)  +([\d.,]+)", text, re.MULTILINE))
    # Any bend tips one near-tie, in state 2, where the rational learner's Q differ by 0.001.
    assert "< ^ < ^\n" in text
    assert facts["regret"] == "0.00954584"
    assert (facts["optimal value"], facts["unvisited pairs"]) == ("0.542026", "0")
    assert 0 < float(facts["residual"]) < 0.03
    assert int(facts["steps per second"].replace(",", "")) > 0
    assert "Note" not in text


def test_learn_is_the_library_call_with_the_printed_settings(command):
    found = command.json("learn forest --steps 2e4 --noise 0.1 --distort total --restart never")
    agent = found["agent"]
    curve = ptql.Logistic(agent["height"], agent["steepness"], agent["midpoint"], agent["floor"])
    model = ptql.Model(ptql.mdps.forest(), curve, noise=ptql.CosineNoise(0.1), distort="total")
    run = ptql.learn(model, 20_000, q0=found["learning"]["q0"], restart=None, seed=0)
    assert_array_equal(found["q"], run.q)
    assert found["result"]["residual"] == run.residual
    expected = planning.regret(model.mdp, run).regret
    assert_allclose(column(found["policy"], "regret"), expected, atol=1e-6)


@pytest.mark.parametrize("rule", ["harmonic", "polynomial", 0.25])
def test_step_sizes(command, rule):
    schedules = {"harmonic": ptql.schedules.Harmonic(), "polynomial": None}
    found = command.json(f"learn {FOUR} --steps 500 --step-size {rule} --seed 7 --q0 high")
    model = ptql.Model(ptql.mdps.four_equilibria(), ptql.Logistic(10, 2, 6))
    run = ptql.learn(model, 500, step_size=schedules.get(rule, rule), seed=7, q0="high")
    assert_array_equal(found["q"], run.q)
    assert found["learning"]["step_size"] == rule


@pytest.mark.parametrize("runs", ["", "--runs 3"])
def test_a_saved_run_goes_on_as_if_it_had_never_stopped(command, runs):
    command.text(f"learn CliffWalking-v1 --steps 3000 {runs} --save run.npz")
    whole = command.json(f"learn CliffWalking-v1 --steps 5000 {runs}")
    resumed = command.json("learn run.npz --steps 2000")
    assert (resumed["q"], resumed["learning"]["steps"]) == (whole["q"], 5000)
    assert "--seed cannot change" in command.refusal("learn run.npz --seed 1")


def test_a_saved_run_brings_its_agent_and_policy(command):
    command.text(f"learn {FOUR} --epsilon 0.2 --steps 100 --save run.npz")
    found = command.json("equilibria run.npz")
    assert (found["agent"]["epsilon"], found["result"]["found"]) == (0.2, 9)
    assert command.json("equilibria run.npz --steepness 0.3")["result"]["found"] == 1
    assert column(command.json("risk run.npz")["measures"], "policy")[-1] == "learned"


def test_many_runs_end_at_different_equilibria(command):
    found = command.json(f"learn {FOUR} --runs 40 --q0 random --steps 2e4")
    felt = column(found["runs"], "felt_value")
    assert len(felt) == found["result"]["optimal_runs"] == 40
    assert_allclose([min(felt), max(felt)], [2.0027, 9.9973], atol=1e-3)


def test_a_short_run_says_so(command):
    assert "never tried" in command.json("learn Taxi-v4 --steps 100")["notes"][0]
    assert "not settled" in command.json("learn forest --steps 300 --restart 1")["notes"][0]


def test_a_policy_that_never_ends_does_not_lose_the_run(command):
    found = command.json("learn forest --discount 1 --height 5 --steps 1000 --save run.npz")
    assert found["result"]["regret"] is None
    assert len(found["notes"]) == 2
    assert ptql.Run.load("run.npz").steps == 1000


@pytest.mark.parametrize("scale", [1e-9, -1e-3, 1, -1, 1e9])
def test_the_default_agent_follows_the_scale_and_sign_of_the_rewards(command, scale):
    mdp = MDP.from_outcomes(
        [0, 0, 1, 1], [0, 1, 0, 1], [0, 1, 0, 1], [1] * 4, scale * np.array([1, 2, 0, 3]), 0.9
    )
    mdp.save("model.npz")
    learned, found = (
        command.json(f"{job} model.npz") for job in ("learn --steps 3e5", "equilibria")
    )
    assert learned["result"]["regret"] == 0
    assert learned["notes"] == []
    assert found["result"] == {"found": 1, "stable": 1, "complete": True}
    assert_allclose(learned["q"], found["q"][0], atol=0.3 * abs(scale))


def test_the_default_agent_is_competent_on_the_public_models(command, public_models):
    for path in public_models:
        (only,) = command.json(f"equilibria {path}")["equilibria"]
        assert only["regret"] <= 0.2 * abs(only["true_value"]), path.name


@pytest.mark.parametrize("distort", ["future", "total"])
def test_a_floor_lowers_the_curve(command, distort):
    MDP.from_outcomes([0, 0], [0, 0], [0, 0], [0.9, 0.1], [-1, -2], 0.9, terminated=[0, 1]).save(
        "costs.npz"
    )
    agent = f"costs.npz --height 10 --floor -10 --steepness 0.3 --distort {distort}"
    q = command.json(f"equilibria {agent}")["q"][0][0][0]

    def target(reward, x):
        u = lambda y: -10 + 10 / (1 + np.exp(-0.3 * (y + 5)))  # noqa: E731
        return reward + 0.9 * u(x) if distort == "future" else u(reward + 0.9 * x)

    assert q == pytest.approx(0.9 * target(-1, q) + 0.1 * target(-2, 0), abs=1e-6)
    for vary in ("steepness --range 0.3 0.31", "discount --range 0.9 0.91"):
        (branch,) = command.json(f"branches {agent} --vary {vary}")["branches"]
        assert branch["q"][np.argmin(branch["parameter"])][0][0] == pytest.approx(q, abs=1e-5)


def test_nine_equilibria(command):
    found = command.json(f"equilibria {FOUR} --noise 0.01 --theory")
    assert found["result"] == {"found": 9, "stable": 4, "complete": True}
    stable = [row["greatest_q"] for row in found["equilibria"] if row["stable"]]
    assert_allclose(stable, [2.002707, 9.188536, 9.514183, 9.997313], atol=1e-6)
    assert all(column(found["hypotheses"], "holds"))
    assert "Theorem 4.3" in column(found["theorems"], "name")


def test_a_box_without_equilibria(command):
    assert command.json("equilibria forest --box 500 600 --save none.csv")["result"]["found"] == 0
    assert len(Path("none.csv").read_text().splitlines()) == 1


def test_folds_divide_a_branch_into_stretches(command):
    MDP([[[1]]], [2], 0.8).save("one.npz")
    found = command.json("branches one.npz --floor 0 --steepness 2 --vary midpoint --range 2 10")
    assert_allclose(column(found["folds"], "midpoint"), [3.85286, 8.14714], atol=1e-5)
    stretches = sorted((row["from"], row["to"], row["stable"]) for row in found["stretches"])
    assert_allclose(
        stretches, [(2, 8.14714, 1), (3.85286, 8.14714, 0), (3.85286, 10, 1)], atol=1e-5
    )


def test_the_default_range_shows_the_first_fold(command):
    (fold,) = column(command.json("branches shop.csv")["folds"], "steepness")
    for factor, count in ((0.99, 1), (1.01, 3)):
        model = ptql.Model(MDP.from_csv("shop.csv", 0.95), ptql.Logistic(66, factor * fold, 0, -33))
        assert len(meanfield.equilibria(model)) == count


def test_the_default_range_of_loss_aversion_shows_the_trap(command):
    found = command.json("branches shop.csv --loss-aversion 2.25")
    assert found["result"] == {"branches": 2, "folds": 1, "branch_points": 0, "finished": True}
    assert_allclose(column(found["folds"], "loss_aversion"), [1.6045], atol=1e-4)


def test_the_default_range_stops_short_of_a_crowd(command):
    MDP(np.eye(3)[:, None], [1, 1, 1], 0.9).save("apart.npz")
    found = command.json("branches apart.npz")
    assert "27 equilibria" in found["notes"][0]
    assert found["result"]["branches"] == 1


@pytest.mark.parametrize(
    ("options", "name"),
    [
        *((f"--vary {name}", name) for name in ("height", "midpoint", "discount", "epsilon")),
        ("--vary noise", "noise"),
        ("--vary floor", "floor"),
        ("--noise uniform --half-width 1 --vary noise", "noise"),
        ("--std 1 --vary std", "std"),
        ("--valuation identity --inverse-temperature 1", "inverse-temperature"),
        ("--valuation identity", "discount"),
        ("--valuation exponential", "aversion"),
        ("--valuation tversky-kahneman", "loss-aversion"),
        ("--loss-aversion 1 --vary gain-exponent", "gain-exponent"),
        ("--loss-aversion 1 --vary reference", "reference"),
    ],
)
def test_every_parameter_has_a_default_range(command, options, name):
    found = command.json(f"branches forest {options}")
    values = np.concatenate(column(found["branches"], "parameter"))
    assert found["search"]["vary"] == name
    assert_allclose([values.min(), values.max()], found["search"]["range"], atol=1e-9)


@pytest.mark.parametrize(
    ("model", "value"),
    [
        ("FrozenLake-v1 --set map_name=8x8", 0.4146403618),
        ("FrozenLake-v1 --set is_slippery=false", 0.99**5),
        ("CliffWalking-v1", -12.2478977001),
        ("Taxi-v4", 6.3274643149),
        ("forest --initial 2", 82.1056),
        ("four-equilibria --discount 1 --horizon 3", 6),
        (
            "shop.csv --terminal busy --terminal-rewards false --initial idle --discount 1",
            0.8 / 0.6,
        ),
        ("plain.npz", 95.1923077),
        ("toolbox.npz --discount 0.99 --initial 1", 104.8076923),
    ],
)
def test_solve_reads_every_kind_of_model(command, model, value):
    rows = [[0.9, 0.1], [0.1, 0.9]]
    np.savez(
        "plain.npz", transitions=np.c_[rows][:, None], rewards=[0, 2], discount=0.99, initial=0
    )
    np.savez("toolbox.npz", P=[rows], R=[0, 2])
    assert command.json(f"solve {model}")["result"]["optimal_value"] == pytest.approx(value)


def test_risk_prefers_the_sure_reward(command):
    MDP.from_outcomes([0, 0, 0], [0, 1, 1], [0, 0, 0], [1, 0.5, 0.5], [1, 0, 3], 1).save("bet.npz")
    for measure in ("var", "cvar", "evar"):
        found = command.json(f"risk bet.npz --horizon 1 --measure {measure} --front")
        assert column(found["measures"], "mean") == [1.5, 1]
        assert column(found["measures"], measure) == [0, 1]
        assert found["first_actions"] == [{"state": 0, "best_mean": 1, f"best_{measure}": 0}]
        assert found["optimum"]["lower"] == pytest.approx(1, abs=found["risk"]["tol"])
        assert column(found["front"], "mean") == [1.5, 1]
        assert found["front"][0]["from_beta"] is None
        assert found["notes"] == []


def test_risk_meets_an_error_bound_and_admits_a_tie(command):
    found = command.json("risk forest --error-bound 0.01")
    assert max(column(found["measures"], "error_bound")) <= 0.01
    assert "as good" in found["notes"][0]


def test_reproduce_passes_on_the_findings(command, monkeypatch):
    finding = reproduce.Finding("name", "A claim.", "A figure.", "holds", "Ours.", "a.png")

    def run(folder, *, quick):  # the manual's test runs the real experiments
        return reproduce.Report((finding,), f"quick: {quick}", Path(folder), quick)

    monkeypatch.setattr(reproduce, "run", run)
    found = command.json("reproduce out --quick")
    assert (found["setting"], found["folder"]) == ("quick: True", "out")
    assert column(found["findings"], "verdict") == ["holds"]
    assert "A claim." in command.text("reproduce")


def test_info(command, cpu_path):
    info = command.json("info")["info"]
    assert (info["version"], info["cpu_path"]) == (ptql.__version__, cpu_path)


def test_a_state_that_has_ended_has_no_action_and_is_no_start(command):
    line = "shop.csv --terminal busy --terminal-rewards false"
    solved = command.json(f"solve {line}")
    assert solved["model"]["initial"] == "idle"
    assert column(solved["policy"], "action") == ["(ended)", "try"]
    for other in ("learn --steps 1000", "equilibria", "risk --horizon 2"):
        assert re.search(r"\nbusy +\(ended\)", command.text(f"{other} {line}"))


def test_initial_is_a_label(command):
    Path("ids.csv").write_text("state,action,to,prob,reward\n1,0,1,1,1\n2,0,2,1,5\n")
    assert command.json("solve ids.csv --initial 1 --discount 0")["result"]["optimal_value"] == 1


def test_a_saved_run_of_another_rule_is_not_taken_for_sarsa(command):
    forest, curve = ptql.mdps.forest(), ptql.Exponential(0.1)
    ptql.td.q_learning(forest, 100, runs=2, seed=0).save("q.npz")
    ptql.td.utility_q_learning(forest, 100, curve, level=0.5, seed=0).save("uq.npz")
    agents = {
        "q": {"rule": "q_learning"},
        "uq": {
            "rule": "utility_q_learning",
            "valuation": "exponential",
            "aversion": 0.1,
            "level": 0.5,
        },
    }
    for name, agent in agents.items():
        assert command.json(f"learn {name}.npz --steps 10")["agent"].items() >= agent.items()
        for analysis in ("equilibria", "branches"):
            assert f"learned by {agent['rule']}," in command.refusal(f"{analysis} {name}.npz")
    assert command.json("equilibria uq.npz --valuation identity")["result"]["found"] == 1
    runs = ptql.Ensemble.load("q.npz")
    with pytest.raises(ValueError, match="ensemble was learned by q_learning"):
        meanfield.shares(runs.model, runs)
    sarsa = ptql.td.sarsa(forest, 10)
    assert (sarsa.rule, sarsa.utility, sarsa.level) == ("prospect", None, 0)


def test_equilibria_are_sought_beyond_the_models_box(command):
    line = "equilibria forest --loss-aversion 2.25"
    found = command.json(line)
    assert (found["result"], found["notes"]) == ({"found": 3, "stable": 2, "complete": True}, [])
    low = command.json("learn forest --loss-aversion 2.25 --q0 -600 --step-size 0.01 --steps 1e5")
    assert_allclose(low["q"], found["q"][0], rtol=1e-3)
    narrow = command.text(f"{line} --box 0 100")
    assert "in the box only" in narrow
    assert "outside --box; leave it out" in narrow


def test_a_vast_box_keeps_the_equilibria_of_the_models_own(command):
    found = command.json("equilibria forest --loss-exponent 0.99")
    assert found["result"] == {"found": 3, "stable": 2, "complete": True}
    assert np.max(found["q"][0]) < -1e33
    assert np.isclose(column(found["equilibria"], "greatest_q"), 11.9391727).sum() == 1


@pytest.mark.parametrize("agent", ["--loss-exponent 1", "--aversion 0.1"])
def test_equilibria_beyond_every_invariant_box_are_found(command, agent):
    MDP([[[1]]], [1], 0.95).save("one.npz")
    assert command.json(f"equilibria one.npz {agent}")["result"]["found"] == 2


def test_all_the_equilibria_of_the_lake(command):
    found = command.json("equilibria FrozenLake-v1 --valuation tversky-kahneman --time-limit 60")
    assert found["result"] == {"found": 13, "stable": 4, "complete": True}


def test_an_incomplete_list_says_why(command):
    found = command.json("equilibria random --set states=30 --steepness 3 --time-limit 0")
    assert not found["result"]["complete"]
    assert re.match("the list is incomplete: .*--time-limit", found["notes"][0])


def test_branches_are_sought_wherever_they_can_be(command):
    line = "branches forest --loss-aversion 2.25 --range 2 2.5"
    found = command.json(line)
    assert (found["result"]["branches"], found["notes"]) == (3, [])
    assert "more branches outside --box" in command.text(f"{line} --box 0 100")


def test_a_pitchfork_is_a_branch_point(command):
    MDP([[[1]]], [1], 0.8).save("one.npz")
    found = command.json("branches one.npz --height 10 --range 0.2 1.5")
    assert (found["folds"], found["result"]["finished"]) == ([], True)
    assert_allclose(column(found["branch_points"], "steepness"), [0.5], atol=1e-6)
    stretches = sorted((row["from"], row["to"], row["stable"]) for row in found["stretches"])
    assert_allclose(stretches, [(0.2, 0.5, 1), (0.5, 1.5, 0), *[(0.5, 1.5, 1)] * 2], atol=1e-6)


@pytest.mark.parametrize("runs", ["", "--runs 2"])
def test_every_result_shows_its_restart_rule_and_residual(command, runs):
    line = f"learn riverswim --valuation identity --epsilon 0 --steps 1e5 {runs}"
    for options, restart in (("", 16), ("--step-size 0.1", "never")):
        found = command.json(f"{line} {options}")
        for row in found.get("runs", [found["result"]]):
            assert (row["restart"], row["residual"] > 0) == (restart, True)
    assert "--restart 16" in found["notes"][0]


def test_resting_at_an_unstable_equilibrium_is_told(command):
    MDP([[[1]]], [0], 0.99).save("one.npz")
    line = "learn one.npz --valuation tversky-kahneman --steps 1e6"
    found = command.json(line)
    assert (found["result"]["residual"], found["result"]["unstable"]) == (0, True)
    assert "unstable equilibrium" in found["notes"][0]
    assert column(command.json(f"{line} --q0 0 --q0 1")["runs"], "unstable") == [True, False]


def test_a_diverging_run_gets_the_librarys_message(command):
    message = command.refusal(
        "learn CliffWalking-v1 --gain-exponent 1 --loss-exponent 1 --steps 1e6"
    )
    assert "feed themselves" in message
    assert "raise --steps" not in message


def test_starts_of_every_kind_go_side_by_side(command):
    found = command.json(f"learn {FOUR} --q0 low --q0 7 --q0 random --runs 2 --steps 0")
    assert column(found["runs"], "q0") == ["low", "low", 7, 7, "random", "random"]
    assert_allclose(column(found["runs"], "felt_value")[:4], [2, 2, 7, 7], atol=0.01)
    assert found["q"][4] != found["q"][5]
    assert "state  run 0  run 1" in command.text("learn shop.csv --q0 low --q0 high --steps 100")


def test_the_map_marks_the_cliff(command):
    assert command.json("solve CliffWalking-v1")["map"][-1] == "^ # # # # # # # # # # G"


def test_the_theory_explains_an_ending(command):
    assert "An ending is worth" in command.text("equilibria FrozenLake-v1 --theory")


@pytest.mark.parametrize(
    "line", ["solve forest", "equilibria forest", "branches forest", "risk forest --horizon 3"]
)
def test_any_result_is_saved_and_its_table_is_the_librarys(command, line):
    assert command(f"{line} --save result.npz --save table.csv")[0] == 0
    written = pd.read_csv("table.csv")
    table = ptql.load("result.npz").to_pandas("points" if "branches" in line else None)
    numbers = written.select_dtypes(float).columns.intersection(table.columns)
    assert len(numbers)
    np.testing.assert_allclose(written[numbers], table[numbers], rtol=1e-12)


def test_risk_values_each_policy_by_a_saved_runs_curve(command):
    command("learn forest --loss-aversion 2 --gain-exponent 0.5 --steps 1e4 --save run.npz")
    command("risk run.npz --horizon 5 --measure cvar --save table.csv")
    table = pd.read_csv("table.csv", index_col="policy")
    assert list(table.index) == ["best mean", "best cvar", "learned"]
    assert 0 < table.certainty_equivalent["best mean"] < table["mean"]["best mean"]

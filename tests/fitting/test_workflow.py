"""From a fit to tables, comparisons, simulations, pictures and the command."""

import json
import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import ptql
from ptql import EpsilonGreedy, Learner, Softmax, cli, fitting, plot
from ptql.fitting import Choices, Custom, Family, Free, _sharing

DELTA = Family(Learner(choice=Softmax(Free(0, 30))), step_size=Free(0, 1), q0=0.5, name="delta")
FORGETFUL = Family(Learner(choice=Softmax(Free(0, 30))), step_size=1, name="forgetful")


def delta(batch, step_size, inverse_temperature):
    blocks, q = np.arange(len(step_size)), np.full((len(step_size), batch.actions), 0.5)
    for action, reward in zip(batch.action, batch.reward, strict=True):
        yield inverse_temperature[:, None] * q
        q[blocks, action] += step_size * (reward - q[blocks, action])


OWN = Custom(delta, {"step_size": Free(0, 1), "inverse_temperature": Free(0, 30)})


def test_groups_differ_where_they_were_made_to(fitted):
    difference = fitted.difference("patient", "control")
    low, high = difference.interval["loss_rate"]
    assert 0.2 < low < 0.4 < high
    assert 0.025 < difference.probability["gain_rate"] < 0.975
    assert fitted.converged
    assert fitted.group.mean["loss_rate"] == pytest.approx(0.4, abs=0.05)
    assert fitted.group.spread["loss_rate"] == pytest.approx(0.2, abs=0.05)
    for quoted in ("2,880 choices of 24 subjects", "half-N(0, 1)", "R-hat", "patient - control"):
        assert quoted in " ".join(fitted.summary().split())


class PicklingExecutor(ThreadPoolExecutor):
    """Sends its tasks as another process would get them, without the cost of starting one."""

    def submit(self, function, *arguments):
        return super().submit(function, *pickle.loads(pickle.dumps(arguments)))


def test_the_result_depends_on_the_seed_alone(two_groups, monkeypatch):
    monkeypatch.setattr(_sharing, "_WORTH_A_THREAD", 1000)
    few = two_groups.select(two_groups.group == 0)

    def points(method, seed=1, **options):
        return fitting.fit(
            DELTA, few, method=method, seed=seed, effective_draws=50, **options
        )._points

    usual = points("hierarchical")
    np.testing.assert_array_equal(usual, points("hierarchical", workers=2))
    assert not np.array_equal(usual, points("hierarchical", seed=2))
    with PicklingExecutor(1) as pool:
        np.testing.assert_array_equal(points("ml"), points("ml", executor=pool))


def test_regressors_are_those_of_the_fitted_agent(fitted):
    trials, choices = fitted.trials(), fitted.choices
    totals = np.bincount(choices.subject, np.log(trials.chance))
    np.testing.assert_allclose(totals, fitted.log_likelihood)
    agent = ptql.Agent(1, 3, **fitted.settings(fitted.subjects[0]))
    for t in range(120):
        np.testing.assert_allclose(trials.values[t], before := agent.q[0])
        agent.observe(0, action := int(choices.action[t]), choices.reward[t], 0, True)
        assert trials.prediction_error[t] == pytest.approx(choices.reward[t] - before[action])
        assert trials.change[t] == pytest.approx(agent.q[0, action] - before[action])
    assert 0 < np.abs(fitted.trials(draws=40).chance - trials.chance).mean() < 0.02


def test_a_fitted_subject_goes_into_the_theory(two_groups):
    learner = fitting.fit(DELTA, two_groups, method="ml", seed=0).learner(("control", 3))
    assert len(ptql.meanfield.equilibria(ptql.Model(ptql.mdps.forest(), learner))) >= 1


def test_a_greedy_learner_is_fitted_without_a_gradient(payoffs):
    family = Family(Learner(choice=EpsilonGreedy(Free(0, 1))), step_size=Free(0, 1), q0=0.5)
    truth = {"step_size": 0.3, "epsilon": 0.1}
    choices = fitting.simulate(family, payoffs(5), subjects=5, seed=0, **truth)
    fit = fitting.fit(family, choices, method="ml", seed=0)
    assert (fit.log_likelihood >= fitting.log_likelihood(family, choices, **truth)).all()


def test_a_vectorised_model_fits_as_its_family_does(payoffs):
    made = fitting.simulate(OWN, payoffs(4), trials=25, blocks=2, step_size=0.4,
                            inverse_temperature=[2, 3, 4, 5], seed=0).to_pandas()  # fmt: skip
    made["forced"] = made.index % 7 == 0
    choices = Choices.from_table(made[:-9], block="block", forced="forced")
    ours, theirs = (fitting.fit(x, choices, method="map", seed=0) for x in (DELTA, OWN))
    np.testing.assert_allclose(theirs._points, ours._points, rtol=5e-3)
    np.testing.assert_allclose(theirs.trials().chances, ours.trials().chances, atol=2e-3)
    assert ours.log_likelihood.sum() > choices.chance_log_likelihood.sum() + 20
    assert pickle.loads(pickle.dumps(theirs)).family.function is delta


def test_mistakes_in_a_custom_model_are_named(two_groups):
    def peeking(batch, weight):
        yield from weight[:, None] * np.eye(batch.actions)[batch.action]

    def short(batch, weight):
        yield np.zeros((len(weight), batch.actions))

    def broken(batch, weight):
        return np.full((*batch.action.shape, batch.actions), np.nan)

    for function, message in (
        (peeking, "before learning from it"),
        (short, "must yield 120 arrays"),
        (broken, "no chance at any start"),
    ):
        with pytest.raises(ValueError, match=message):
            fitting.fit(Custom(function, {"weight": Free(0, 1)}), two_groups, method="ml")


def test_simulation_on_an_mdp_follows_its_law():
    mdp = ptql.mdps.gridworld(2, 2, slip=0.2)
    family = Family(Learner(choice=Softmax(0)), step_size=0.5)
    choices = fitting.simulate(family, mdp, trials=400, subjects=50, seed=0)
    goes_on = ~choices.terminated[:-1] & (np.diff(choices.subject) == 0)
    counts = np.zeros((mdp.states * mdp.actions, mdp.states))
    pair = choices.state * mdp.actions + choices.action
    np.add.at(counts, (pair[:-1][goes_on], choices.state[1:][goes_on]), 1)
    visits, exact = np.bincount(pair, minlength=len(counts)), np.zeros_like(counts)
    pairs = np.repeat(np.arange(len(counts)), np.diff(mdp.offsets))
    np.add.at(exact, (pairs, mdp.next_state), mdp.probability * ~mdp.terminated)
    np.testing.assert_allclose(
        (counts / visits.clip(1)[:, None])[visits > 500], exact[visits > 500], atol=0.05
    )
    assert (visits > 500).sum() >= 8


@pytest.fixture(scope="module")
def results(fitted, payoffs):
    with ThreadPoolExecutor(1) as pool:
        scores = fitting.compare([FORGETFUL, fitted], seed=0, executor=pool)
    return {
        "comparison": scores,
        "recovery": fitting.recover(DELTA, payoffs(20), subjects=20, method="map", seed=0),
        "confusion": fitting.recover([DELTA, FORGETFUL], payoffs(20), subjects=20, seed=0,
                                     parameters={"inverse_temperature": 4}),
        "check": fitting.predictive_check(fitted, draws=50, seed=0),
        "fit": fitted,
        "group": fitted.group,
        "difference": fitted.difference("patient", "control"),
        "trials": fitted.trials(),
    }  # fmt: skip


def test_the_true_model_wins_by_every_score(results):
    scores = results["comparison"]
    assert scores.models == ("dual-rate", "forgetful")
    for score in (scores.log_evidence, scores.held_out, scores.exceedance):
        assert max(score, key=score.get) == "dual-rate"
    best = scores.log_likelihood["dual-rate"]
    assert scores.aic["dual-rate"] == pytest.approx(2 * 3 * 24 - 2 * best)
    assert scores.bic["dual-rate"] == pytest.approx(np.log(120) * 3 * 24 - 2 * best)
    assert scores.held_out["dual-rate"] == pytest.approx(best / 4, rel=0.2)
    assert np.diag(results["confusion"].confusion).min() >= 0.8
    assert min(results["recovery"].correlation.values()) > 0.7


def test_held_out_choices_do_not_reach_the_fit():
    """The subject repeats a rewarded action, until the held-out quarter."""
    choices = Choices(subject=1, action=[0] * 30 + [1] * 10, reward=[1] * 30 + [0] * 10)
    scores = fitting.compare([FORGETFUL], choices, method="map", seed=0)
    early = fitting.fit(FORGETFUL, choices._scoring(np.arange(40) < 30), method="map", seed=0)
    expected = -10 * np.logaddexp(0, early.parameters["inverse_temperature"][0])
    assert scores.held_out["forgetful"] == pytest.approx(expected)
    with pytest.raises(ValueError, match="other choices"):
        fitting.compare([early], choices)


def test_a_predictive_check_exposes_a_wrong_model(results, fitted, payoffs):
    wrong = fitting.fit(FORGETFUL, fitted.choices, method="map", seed=0, effective_draws=50)
    right, bad = (
        fitting.predictive_check(x, payoffs(24), draws=30, seed=0) for x in (fitted, wrong)
    )
    assert max(results["check"].outside.mean(), right.outside.mean()) < 0.25
    assert bad.outside[bad.statistics.index("stay after a worse outcome")].mean() >= 0.8


def test_every_result_has_a_table_a_pickle_and_a_file(results, tmp_path):
    for result in results.values():
        result.save(tmp_path / "result.npz")
        for copy in (pickle.loads(pickle.dumps(result)), ptql.load(tmp_path / "result.npz")):
            pd.testing.assert_frame_equal(copy.to_pandas(), result.to_pandas())
            assert repr(copy) == repr(result)
    assert results["fit"].to_pandas().shape == (24 * 3, 7)


def test_pictures_show_the_numbers(results):
    def drawn(picture, name, *arguments, **options):
        ax = picture(results[name], *arguments, ax=Figure().add_subplot(), **options)
        ax.figure.draw_without_rendering()
        return ax

    rates = results["fit"].parameters["loss_rate"]
    assert drawn(plot.estimates, "fit", "loss_rate").lines[0].get_ydata().tolist() == sorted(
        rates[:12]
    )
    assert drawn(plot.estimates, "fit").lines[2].get_xdata().tolist() == rates[:12].tolist()
    assert drawn(plot.comparison, "comparison").lines[1].get_xdata()[1] < -10
    truth = results["recovery"].truth["step_size"]
    assert drawn(plot.recovery, "recovery").lines[0].get_xdata().tolist() == truth.tolist()
    assert len(drawn(plot.recovery, "confusion").texts) == 4
    stays = drawn(plot.predictions, "check", stays=True).lines[1].get_ydata()
    assert stays.tolist() == results["check"].observed[3].tolist()


def test_the_command(two_groups, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = two_groups.to_pandas()
    frame["id"], frame["points"] = [f"={s[1]}" for s in frame.subject], 100 * frame.reward
    for name, rows in frame.groupby("group"):
        rows[["id", "action", "points"]].to_csv(f"{name}.csv", index=False)
    words = "fit control.csv patient.csv --subject id --reward points --family dual_rate --q0 50"
    assert not cli.main([*words.split(), "--json", "--save", "out.csv", "--save", "fit.npz"])
    printed = json.loads(capsys.readouterr().out)
    assert printed["fit"]["unit"] == 100
    assert printed["differences"][1]["mean"] == pytest.approx(0.4, abs=0.1)
    saved = ptql.load("fit.npz").parameters["loss_rate"]
    np.testing.assert_allclose(pd.read_csv("out.csv").loss_rate, saved)
    assert cli.main([*words.split(), "--save", "patient.csv"]) == 1
    assert "it is the input" in capsys.readouterr().err


def test_the_examples(example, capsys):
    example("orl.py")["main"]()
    assert capsys.readouterr().out.splitlines()[1].startswith("ORL")
    example("two_step.py")["main"]()
    habit, plan = (float(line.split()[-1]) for line in capsys.readouterr().out.splitlines())
    assert plan > habit + 0.2


def test_what_cannot_fit_in_memory_is_refused_before_the_work(monkeypatch):
    monkeypatch.setattr("ptql._util.checks.memory_limit", lambda: 2**26)
    monkeypatch.setattr("ptql.fitting._posterior.peaks", None)
    action = np.random.default_rng(0).integers(2, size=(5000, 100))
    with pytest.raises(ptql.TooLargeError, match="reading 500,000 rows"):
        fitting.Choices(subject=np.arange(5000), action=action, reward=action)
    choices = fitting.Choices(subject=np.arange(5000), action=action[:, :4], reward=action[:, :4])
    with pytest.raises(ptql.TooLargeError, match="sampling 5,000 subjects"):
        fitting.fit(fitting.pvl_delta(), choices)


def test_replicas_played_together_keep_each_subjects_own_payoffs():
    task = np.repeat(np.array([[1.0, 0], [1, 0], [0, 1]])[:, None], 60, axis=1)
    family = fitting.Family(ptql.Learner(choice=ptql.Softmax(20)), step_size=fitting.Free(0.5, 1))
    with warnings.catch_warnings(action="ignore"):
        fit = fitting.fit(family, fitting.simulate(family, task, step_size=0.7, seed=0), seed=0)
    late = fitting.predictive_check(fit, task, draws=30, seed=0).replicated[0, -1]
    assert late == pytest.approx(np.full(30, 2 / 3))

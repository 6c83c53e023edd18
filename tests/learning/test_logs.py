"""Learning from a log is the textbook's loop over its rows."""

import numpy as np
import pandas as pd
import pytest

import ptql
from ptql import planning, td

MDP = ptql.mdps.random(5, 3, 0.7, seed=0)
VISITS = pd.DataFrame(
    {
        "Where": ["shop", "home", "shop", "home", "home"],
        "action": ["buy", "walk", "leave", "rest", "walk"],
        "reward": [-5, -1, -2, -4, -1],
        "next_state": ["home", "shop", "away", "home", "shop"],
        "done": [False, False, True, False, False],
    }
)
COLUMNS = {"state": "Where"}


@pytest.fixture(scope="module")
def history():
    return ptql.learn(ptql.Model(MDP), 600, record=1, restart=1, seed=0).history


def test_one_pass_is_the_textbooks_loop(history):
    q = np.zeros((5, 3))
    for s, a, r, after in zip(*history.to_pandas().iloc[:, 1:5].T.to_numpy(), strict=True):
        q[int(s), int(a)] += 0.25 * (r + 0.7 * q[int(after)].max() - q[int(s), int(a)])
    given = td.Transitions(history.state, history.reward, history.next_state, action=history.action)
    for log in history, history.to_pandas(), history.to_columns(), given:
        found = td.q_learning(log, discount=0.7, step_size=0.25)
        np.testing.assert_allclose(found.q, q, rtol=1e-13)
        assert found.steps == 600


def test_many_passes_reach_the_optimum_of_the_empirical_model(history):
    columns = history.state, history.action, history.reward, history.next_state
    best = planning.solve(ptql.MDP.from_transitions(*columns, 0.7))
    early, late = (td.q_learning(history, steps, like=MDP) for steps in (None, 600 * 1000))
    np.testing.assert_allclose(late.q, best.q, atol=2e-3)
    assert late.residual < 2e-3 < 0.02 < early.residual


def test_labels_endings_and_actions_that_were_never_tried(tmp_path):
    VISITS.to_csv(tmp_path / "log.csv", index=False)
    for log in VISITS, tmp_path / "log.csv":
        found = td.q_learning(log, 500, discount=0.5, columns=COLUMNS, step_size=1)
        policy = found.to_pandas("policy").set_index("state")
        assert policy.loc[["home", "shop"]].to_numpy().tolist() == [["walk", -2], ["leave", -2]]
        assert (found.residual, found.unknown_states) == (0, 0)


def test_the_keywords_that_the_readers_errors_name(tmp_path):
    (path := tmp_path / "log.csv").write_bytes("s;a;r;sp\né;x;1,250;É\n".encode("cp1252"))
    given = {"encoding": "cp1252", "decimal": ",", "case_sensitive": True}
    found = td.q_learning(path, discount=0.5, step_size=1, **given)
    assert (found.state_labels, found.q.tolist()) == (("É", "é"), [[0], [1.25]])


def test_td0_keeps_the_labels_of_a_history():
    mdp = ptql.MDP.from_outcomes(["a", "b"], ["go"] * 2, ["a", "a"], [1, 1], [1, 2], 0, initial="a")
    history = ptql.learn(ptql.Model(mdp), 1, record=1, restart=None, seed=0).history
    table = td.td0(history, discount=0, step_size=1).to_pandas()
    assert table.to_numpy().tolist() == [["a", 1, 1], ["b", 0, 0]]


def test_a_log_that_stops_somewhere_new_says_so():
    log = VISITS.drop(columns="done")
    found = td.q_learning(log, 500, discount=0.5, columns=COLUMNS, step_size=1, q0=10)
    assert (found.unknown_states, found.q[2].max()) == (1, 3)


def test_the_policy_is_carried_to_a_model_by_its_labels():
    found = td.q_learning(VISITS, 500, discount=0.5, columns=COLUMNS)
    outcomes = ["home", "home", "shop", "shop"], ["walk", "idle", "leave", "buy"], ["shop"] * 4
    other = ptql.MDP.from_outcomes(*outcomes, [1] * 4, [1, 0, 1, 0], 0.5)
    with pytest.raises(ValueError, match="other labels: action 'rest'"):
        planning.regret(other, found)
    same = VISITS[VISITS.action != "rest"]
    found = td.q_learning(same, 500, discount=0.5, columns=COLUMNS)
    assert planning.regret(other, found).initial_regret == pytest.approx(0, abs=1e-8)


@pytest.mark.parametrize("choice", [ptql.EpsilonGreedy(0.3), ptql.Softmax(2, stickiness=1)])
def test_an_agent_replays_with_the_bits_of_observe(history, choice):
    learner = ptql.Learner(ptql.TverskyKahneman(), choice=choice, noise=0.1)
    whole, single = (ptql.Agent(5, 3, learner, discount=0.7, seed=1) for _ in range(2))
    whole.replay(history, 700)
    for i in np.arange(700) % 600:
        step = history.state[i], history.action[i], history.reward[i], history.next_state[i]
        single.observe(*step, truncated=True)
    np.testing.assert_array_equal(whole.q, single.q)
    assert whole.act(2) == single.act(2)


def test_an_agent_reads_labels_like_a_model_and_an_error_leaves_it_as_it_was():
    mdp = ptql.MDP.from_transitions(*VISITS.iloc[:, :4].T.to_numpy().tolist(), 0.5, terminal=True)
    agent = ptql.Agent(3, 4, discount=0.5, available=mdp.available, step_size=1, seed=0)
    agent.replay(VISITS, 1, columns=COLUMNS, like=mdp)
    before = agent.q
    assert before[2, 0] == -5
    with pytest.raises(ValueError, match=r"transition 1: .*available in state home, got buy"):
        agent.replay(VISITS.assign(action="buy", reward=9), columns=COLUMNS, like=mdp)
    np.testing.assert_array_equal(agent.q, before)
    assert agent.steps == 1
    with pytest.raises(ValueError, match=r"must name states.*'away'"):
        agent.replay(VISITS, columns=COLUMNS)


@pytest.mark.parametrize(
    ("log", "options", "message"),
    [
        (VISITS, {"discount": None}, "needs a discount"),
        (VISITS, {"runs": 3}, "runs does not apply to a log"),
        (VISITS.assign(count=2), {}, "has a count.*MDP.from_table"),
        (VISITS.assign(reward=[1, 2, np.nan, 4, 5]), {}, "row 2.*reward"),
        (VISITS.drop(columns="action"), {}, "action"),
        (VISITS[:0], {}, "at least one entry"),
        (MDP, {}, "discount does not apply to an MDP"),
        (3, {}, "table must be"),
    ],
)
def test_refusals(log, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        td.q_learning(log, **{"discount": 0.5, "columns": COLUMNS} | options)

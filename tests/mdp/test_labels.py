"""Input that carries labels is read by them."""

import pickle

import numpy as np
import pytest

import ptql
from ptql import MDP, planning, risk, risk_planning, td

pd = pytest.importorskip("pandas")

FOREST = ptql.mdps.forest(discount=0.5)
STATES, ACTIONS = ("new", "old", "ripe"), ("cut", "wait")
P = FOREST.transition_matrix().toarray().reshape(3, 2, 3)
R = FOREST.expected_reward


def relabelled(states, actions):
    state, action, target = np.nonzero(P)
    columns = [states[s] for s in state], [actions[a] for a in action], [states[s] for s in target]
    table = dict(zip(("s", "a", "sp"), columns, strict=True), p=P[P > 0], r=R[state, action])
    return MDP.from_table(table, 0.5)


MODELS = {
    "indices": FOREST,
    "texts": relabelled(STATES, ACTIONS),
    "numbers": relabelled((10, 20, 30), (7, 8)),
    "tuples": relabelled(((0, 1), (0, 2), (1, "x")), ((0, -1), (0, 1))),
}
WITH_POLICY = {
    "evaluate": lambda m, p: planning.evaluate(m, p).values,
    "horizon": lambda m, p: planning.evaluate(m, p, horizon=3).values,
    "regret": lambda m, p: planning.regret(m, p).regret,
    "bellman": lambda m, p: planning.bellman(m, [1, 5, 9], p),
    "td0": lambda m, p: td.td0(m, p, 100, seed=0).values,
    "monte_carlo": lambda m, p: td.monte_carlo(m, p, 10, seed=0).values,
    "simulate": lambda m, p: risk_planning.simulate(m, p, 10, seed=0).returns,
    "distribution": lambda m, p: risk_planning.return_distribution(m, p, horizon=3).values,
}


@pytest.fixture(params=MODELS)
def mdp(request):
    return MODELS[request.param]


def series(mdp, values):
    return pd.Series(values, pd.Index(mdp.state_labels, tupleize_cols=False)).iloc[[2, 0, 1]]


def frame(mdp, values):
    axes = (pd.Index(each, tupleize_cols=False) for each in (mdp.state_labels, mdp.action_labels))
    return pd.DataFrame(values, *axes).iloc[[2, 0, 1], ::-1]


@pytest.mark.parametrize("name", WITH_POLICY)
def test_policies(mdp, name):
    call, actions, chances = WITH_POLICY[name], [0, 0, 1], [[0.2, 0.8], [1, 0], [0.6, 0.4]]
    named = [mdp.action_labels[action] for action in actions]
    by_position = pd.Series(actions).iloc[[2, 0, 1]]
    for policy in (
        series(mdp, named),
        series(mdp, named).to_dict(),
        series(mdp, actions),
        by_position,
    ):
        assert call(mdp, policy).tolist() == call(mdp, actions).tolist()
    table = frame(mdp, chances)
    nested = {state: row.to_dict() for state, row in table.iterrows()}
    by_pair = {(s, a): p for s, row in nested.items() for a, p in row.items() if p}
    for policy in table, nested, by_pair:
        assert call(mdp, policy).tolist() == call(mdp, chances).tolist()


def test_a_list_of_action_labels_and_a_stacked_series():
    mdp, values = MODELS["texts"], planning.evaluate(FOREST, [0, 0, 1]).values.tolist()
    table = frame(mdp, np.eye(2)[[0, 0, 1]])
    for policy in ["cut", "cut", "wait"], np.array(["cut", "cut", "wait"]), table.stack():
        assert planning.evaluate(mdp, policy).values.tolist() == values
    with pytest.raises(ValueError, match=r"state 'old' must name actions.*got 'fell'"):
        planning.evaluate(mdp, ["cut", "fell", "wait"])


def test_numbers_that_could_be_labels_or_indices_are_refused():
    mdp = relabelled(STATES, (1, 2))
    with pytest.raises(ValueError, match=r"labels of actions or their indices.*to_dict"):
        planning.evaluate(mdp, series(mdp, [1, 1, 1]))
    as_labels = planning.evaluate(mdp, series(mdp, [1, 1, 1]).to_dict())
    assert as_labels.values.tolist() == planning.evaluate(FOREST, [0, 0, 0]).values.tolist()


def test_a_run_is_carried_to_another_model_by_its_labels():
    run = td.q_learning(MODELS["texts"], 20_000, q0=[[0, 50]] * 3, step_size=1e-9, seed=0)
    log = [(s, a, 1.0 * (a == "wait"), s) for s in STATES[:2] for a in ("burn", "cut", "wait")]
    other = MDP.from_transitions(*zip(*log, strict=True), 0.5)
    assert planning.evaluate(other, run).values.tolist() == [2, 2]
    with pytest.raises(ValueError, match="other labels: state 10"):
        planning.evaluate(MODELS["numbers"], run)


def test_starts(mdp):
    visits = pd.Series([mdp.state_labels[s] for s in (2, 2, 2, 0)]).value_counts(normalize=True)
    assert mdp.replace(initial=visits).initial.tolist() == [0.25, 0, 0.75]
    assert mdp.replace(initial=mdp.state_labels[1]).initial.tolist() == [0, 1, 0]
    assert mdp.replace(initial=pd.Series([0.5, 0.5, 0])).initial.tolist() == [0.5, 0.5, 0]
    assert mdp.replace(initial=(0.5, 0.5, 0)).initial.tolist() == [0.5, 0.5, 0]


def test_values_and_rewards(mdp):
    values = [1.0, 5.0, 9.0]
    expected = planning.bellman(FOREST, values).tolist()
    assert planning.bellman(mdp, series(mdp, values)).tolist() == expected
    assert td.td0(mdp, [0, 0, 0], 0, q0=series(mdp, values)).values.tolist() == values
    assert mdp.replace(rewards=series(mdp, values)) == mdp.replace(rewards=values)
    assert mdp.replace(rewards=frame(mdp, 2 * R)).expected_reward.tolist() == (2 * R).tolist()


def test_arrays_with_labelled_rewards():
    available = np.array([[1, 0], [1, 1], [1, 1]], bool)
    expected = MDP(P, R, 0.5, available=available)
    assert MDP(P, frame(FOREST, R), 0.5, available=frame(FOREST, available)) == expected
    texts = MODELS["texts"]
    named = MDP(P, pd.DataFrame(R, STATES, ACTIONS), 0.5, available=frame(texts, available))
    assert (named.state_labels, named.action_labels) == (STATES, ACTIONS)
    assert named.available.tolist() == available.tolist()
    assert named.replace(initial=1) == named.replace(initial="old")
    matrices = [pd.DataFrame(P[:, action], STATES, STATES) for action in range(2)]
    matrices[1] = matrices[1].iloc[::-1, [1, 2, 0]]
    toolbox = MDP.from_toolbox(matrices, series(texts, [1, 2, 3]), 0.5)
    assert toolbox.transition_matrix().toarray().tolist() == P.reshape(6, 3).tolist()
    assert toolbox.expected_reward[:, 0].tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    ("index", "message"),
    [
        (["new", "old", "rotten"], r"must name states.*got 'rotten'.*to_numpy"),
        (["new", "old", "old"], "one entry for state 'old', got 2"),
        (["new", "old"], "one entry for state 'ripe', got 0"),
    ],
)
def test_an_index_that_does_not_fit_is_named(index, message):
    with pytest.raises(ValueError, match=message):
        planning.bellman(MODELS["texts"], pd.Series(1.0, index))


def test_a_planned_policy_takes_a_label():
    mdp = MODELS["texts"]
    for best in risk_planning.entropic(mdp, 1), risk_planning.optimize(mdp, "cvar", tail=0.5):
        assert [best.policy.action(s) for s in STATES] == [best.policy.action(s) for s in range(3)]


def test_labels_are_saved(mdp, tmp_path):
    mdp.save(tmp_path / "model.npz")
    assert MDP.load(tmp_path / "model.npz") == pickle.loads(pickle.dumps(mdp)) == mdp


def test_parallel_series_are_matched():
    table = pd.DataFrame({"loss": [0, 10, 4], "weight": [0.9, 0.02, 0.08]}, ["a", "b", "c"])
    losses, weights = table.loss, table.weight.sort_values()
    assert risk.cvar(losses=losses, weights=weights, tail=0.1) == pytest.approx(5.2)
    assert risk.cvar(losses=table[["loss"]], weights=weights, tail=0.1) == pytest.approx([5.2])
    assert risk.Distribution(losses, weights).mean == pytest.approx(0.52)
    with pytest.raises(ValueError, match="weights must have the same labels"):
        risk.cvar(losses=losses, weights=weights.rename({"a": "z"}), tail=0.1)
    log = pd.DataFrame({"s": [0, 1, 0], "r": [3.0, 1.0, 2.0]})
    ordered = MDP.from_transitions(log.s, [0] * 3, log.r, log.s, 0.5)
    assert MDP.from_transitions(log.s, [0] * 3, log.r.sort_values(), log.s, 0.5) == ordered
    steps = td.Transitions(log.s, log.r.sort_values(), log.s)
    assert td.td0(steps, discount=0, step_size=1).values.tolist() == [2, 1]
    shifted = MDP.from_transitions(log.s[:-1], [0, 0], log.r[:-1], log.s[1:], 0.5)
    assert shifted.next_state.tolist() == [1, 0]


def test_missing_values_of_pandas_can_be_omitted():
    table = pd.DataFrame({"a": [1, 2, None, 4], "b": [2.0, None, 6.0, 8.0]}).convert_dtypes()
    assert risk.cvar(losses=table, tail=1 / 3, nan_policy="omit") == pytest.approx([4, 8])
    assert risk.cvar(losses=table.a, tail=1 / 3, nan_policy="omit") == pytest.approx(4)
    with pytest.raises(ValueError, match="nan_policy"):
        risk.cvar(losses=table, tail=0.5)


@pytest.mark.parametrize(
    "call",
    [
        lambda row: risk.cvar(losses=[row, row], tail=0.5),
        lambda row: risk.cvar(losses=list(row), tail=0.5),
        lambda row: risk.cvar(losses=[1, 2], weights=row, tail=0.5),
        lambda row: MDP([[[0.5, 0.5]], (row,)], [0, 0], 0.5),
        lambda row: MDP.from_transitions([0, 0], [0, 0], row, [0, 0], 0.5),
    ],
)
def test_masks_are_refused_at_any_depth(call):
    with pytest.raises(ValueError, match="has masked entries"):
        call(np.ma.array([0.5, 0.5], mask=[False, True]))
    call(np.ma.array([0.5, 0.5], mask=False))

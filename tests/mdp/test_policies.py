from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

import ptql
from ptql import MDP, planning, risk_planning, td
from ptql._mdp.policies import follow, probabilities

# State 0 has two actions that both reach state 1; state 1 has only action 0.
FORK = MDP.from_outcomes(
    state=[0, 0, 0, 0, 1],
    action=[0, 0, 1, 1, 0],
    next_state=[1, 1, 1, 1, 0],
    probability=[0.5, 0.5, 0.25, 0.75, 1],
    reward=[1, 2, 1, 1, 3],
    terminated=[False, False, False, True, False],
    discount=0.9,
    initial=1,
)


@pytest.mark.parametrize(
    "policy", [[1, 0], [1.0, 0.0], [[0, 1], [1, 0]], SimpleNamespace(policy=np.uint8([1, 0]))]
)
def test_every_form_of_a_sure_policy(policy):
    assert probabilities(FORK, policy).tolist() == [[0, 1], [1, 0]]


def test_rows_are_renormalised():
    chances = probabilities(FORK, [[0.3333, 0.6666], [1, 0]])
    np.testing.assert_allclose(chances, [[1 / 3, 2 / 3], [1, 0]], rtol=1e-15)


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ([0, 1], r"unavailable action at state 1, action 1; the available ones are \[0\]"),
        ([[1, 0], [0.5, 0.5]], "unavailable action at state 1, action 1"),
        ([0, 2], "from 0 to 1, got 2 at state 1"),
        ([-1, 0], "got -1 at state 0"),
        ([0.5, 0], "got 0.5 at state 0"),
        ([0, np.nan], "got nan at state 1"),
        ([[1, 0], [0.9, 0]], "sum of a row.*got 0.9 at state 1"),
        ([[-0.5, 1.5], [1, 0]], "got -0.5 at state 0, action 0"),
        ([0, 0, 0], r"shape.*got \(3,\)"),
    ],
)
def test_errors_name_the_state(policy, message):
    with pytest.raises(ValueError, match=message):
        probabilities(FORK, policy)


def test_follow_merges_only_identical_outcomes():
    chain = follow(FORK, [[0.5, 0.5], [1, 0]])
    assert (chain.states, chain.actions, chain.discount) == (2, 1, 0.9)
    assert chain.initial.tolist() == [0, 1]
    assert chain.probability.tolist() == [0.375, 0.25, 0.375, 1]
    assert chain.reward.tolist() == [1, 2, 1, 3]
    assert chain.terminated.tolist() == [False, False, True, False]


SQUARE = MDP([[[1, 0], [0, 1]], [[0, 1], [1, 0]]], [[1, 0], [2, 0]], 0.9)
TAKE_ONE = [
    planning.evaluate,
    lambda mdp, policy: planning.evaluate(mdp, policy, horizon=2),
    lambda mdp, policy: planning.bellman(mdp, [0, 0], policy),
    risk_planning.return_distribution,
    lambda mdp, policy: risk_planning.simulate(mdp, policy, 10),
    lambda mdp, policy: td.td0(mdp, policy, 10),
    lambda mdp, policy: td.monte_carlo(mdp, policy, 10),
]


@pytest.mark.parametrize("call", TAKE_ONE)
def test_several_policies_are_not_taken_for_one(call):
    model = ptql.Model(SQUARE, ptql.Identity())
    runs = ptql.learn_many(model, 1000, 2, seed=0)
    for several, advice in [
        (runs, r"Ensemble holds 2; .* ensemble\[0\]$"),
        (list(runs), r"list holds 2; .* list\[0\]$"),
        (ptql.Population(2, 2, 2, discount=0.9), r"holds 2; .* population.policy\[0\]$"),
        (ptql.learn_many([model] * 3, 10, 2), r"Sweep holds 3 ensembles; .* sweep\[0\]\[0\]"),
        (risk_planning.front(SQUARE, horizon=2), r"front.policies\[0\]$"),
        (ptql.meanfield.equilibria(model), r"equilibria\[0\]$"),
    ]:
        with pytest.raises(ValueError, match=advice):
            call(SQUARE, several)
    with pytest.raises(TypeError, match="Summary, which keeps no tables"):
        call(SQUARE, ptql.learn_many(model, 10, 2, reduce="moments"))
    call(SQUARE, runs[0])


def test_regret_takes_a_whole_sweep():
    curves = ptql.Identity(), ptql.Logistic(20, 1, 50), ptql.Identity()
    models = [ptql.Model(SQUARE, curve, epsilon=0.1) for curve in curves]
    sweep = ptql.learn_many(models, 200_000, 2, seed=0)
    cost = planning.regret(models[0], sweep)
    assert cost.regret == pytest.approx(np.array([[[0, 0]] * 2, [[8, 0]] * 2, [[0, 0]] * 2]))
    assert cost.initial_regret[1] == pytest.approx(planning.regret(SQUARE, sweep[1]).initial_regret)
    with pytest.raises(TypeError, match="Summary, which keeps no tables"):
        planning.regret(SQUARE, ptql.learn_many(models, 10, 2, reduce="moments"))


def test_the_steps_of_a_solution_are_not_taken_for_chances():
    plan = replace(planning.solve(SQUARE, horizon=2), policy=np.array([[1, 0], [0, 1]]))
    assert planning.evaluate(SQUARE, plan).values.tolist() == [0, 2]
    assert risk_planning.return_distribution(SQUARE, plan).mean == 1
    with pytest.raises(ValueError, match=r"depends on the step.*planning.evaluate"):
        td.td0(SQUARE, plan, 10)


@pytest.mark.parametrize(
    ("own", "horizon", "values"),
    [(None, None, [18, 20]), (None, 1, [0, 2]), (None, 3, [3.42, 5.42]), (3, None, [3.42, 5.42])],
)
def test_the_last_row_of_a_timed_policy_holds_on(own, horizon, values):
    policy = risk_planning.TimedPolicy([[1, 0], [0, 0]], own)
    result = planning.evaluate(SQUARE, policy, horizon=horizon)
    assert result.values == pytest.approx(values, abs=1e-8)
    assert (result.horizon, result.converged) == (horizon or own, True)


@pytest.mark.parametrize("horizon", [5, None])
def test_planning_evaluates_a_risk_averse_plan(horizon):
    forest = ptql.mdps.forest(discount=0.7)
    plan = risk_planning.entropic(forest, beta=5, horizon=horizon)
    returns, cost = risk_planning.return_distribution(forest, plan), planning.regret(forest, plan)
    mean = pytest.approx(returns.mean, abs=returns.error_bound + 1e-8)
    assert (planning.evaluate(forest, plan).initial_value, cost.initial_value) == (mean, mean)
    best = planning.solve(forest, horizon=horizon).initial_value
    assert cost.initial_optimal_value == pytest.approx(best)
    assert cost.initial_regret > 0.01


def enumerated_mean(mdp, policy, state, horizon, rewards=()):
    if len(rewards) == horizon:
        return 0
    pair, total = state * mdp.actions + policy.action(state, rewards), 0
    for j in range(mdp.offsets[pair], mdp.offsets[pair + 1]):
        following = mdp, policy, mdp.next_state[j], horizon, (*rewards, mdp.reward[j])
        rest = 0 if mdp.terminated[j] else enumerated_mean(*following)
        total += mdp.probability[j] * (mdp.reward[j] + mdp.discount * rest)
    return total


@pytest.mark.parametrize("seed", range(12))
def test_planning_evaluates_a_policy_that_tracks_its_rewards(seed):
    rng = np.random.default_rng(seed)
    state, action = np.divmod(np.repeat(np.arange(6), 3), 2)
    columns = rng.integers(3, size=18), np.full(18, 1 / 3), rng.normal(size=18) * (1 + 3 * action)
    ends, discount = rng.random(18) < 0.2 * (seed % 2), (1, 0.8, 0.3)[seed % 3]
    mdp = MDP.from_outcomes(state, action, *columns, discount, terminated=ends, initial=0)
    best = risk_planning.optimize(mdp, ("var", "cvar")[seed // 6], tail=0.3, tol=0.5, horizon=5)
    for model, horizon in (mdp, 5), (mdp, 3), (mdp.replace(rewards=lambda r: 2 * r - 1), 5):
        exact = [enumerated_mean(model, best.policy, start, horizon) for start in range(3)]
        assert planning.evaluate(model, best, horizon=horizon).values == pytest.approx(exact)
    optimal = planning.solve(mdp, horizon=5).values
    assert planning.regret(mdp, best).regret == pytest.approx(
        optimal - planning.evaluate(mdp, best).values
    )


def test_the_regret_of_a_cvar_policy_with_no_horizon():
    forest = ptql.mdps.forest(discount=0.7, fire=0.3)
    best = risk_planning.optimize(forest, "cvar", tail=0.1, tol=0.01)
    cost, returns = planning.regret(forest, best), risk_planning.return_distribution(forest, best)
    assert cost.initial_value == pytest.approx(returns.mean, abs=returns.error_bound)
    assert cost.converged
    assert cost.initial_regret > 0.05
    with pytest.raises(ValueError, match=r"rewards so far.*planning.evaluate"):
        td.td0(forest, best, 10)


def test_a_horizon_may_not_pass_the_policys():
    with pytest.raises(ValueError, match="horizon must be at most the policy's, 3, got 4"):
        planning.evaluate(SQUARE, risk_planning.TimedPolicy([[0, 0]], 3), horizon=4)


def test_the_bare_policies_of_an_ensemble_are_not_taken_for_steps():
    rows = ptql.learn_many(ptql.Model(SQUARE, ptql.Identity()), 1000, 5, seed=0).policy
    for call in risk_planning.return_distribution, partial(risk_planning.simulate, episodes=5):
        for horizon in None, 3:
            with pytest.raises(ValueError, match=r"5 rows .* runs of an ensemble.*horizon=5"):
                call(SQUARE, rows, horizon=horizon)
    steps = risk_planning.return_distribution(SQUARE, rows, horizon=5)
    assert steps.mean == pytest.approx(planning.evaluate(SQUARE, rows, horizon=5).initial_value)


def test_a_square_array_that_could_be_chances_or_actions_is_refused():
    either = np.array([[0, 1], [1, 0]])
    with pytest.raises(ValueError, match="pass floats for the first"):
        planning.regret(SQUARE, either)
    assert planning.regret(SQUARE, 1.0 * either).regret == pytest.approx([0, 0])
    assert planning.evaluate(SQUARE, either).values == pytest.approx([18, 20])

from types import SimpleNamespace

import numpy as np
import pytest

import ptql
from ptql import MDP
from ptql.planning import evaluate, regret, solve

# Action 0 stays and action 1 swaps the state. Staying pays 1 in state 0, and 2 in state 1.
SWAP = MDP([[[1, 0], [0, 1]], [[0, 1], [1, 0]]], [[1, 0], [2, 0]], 0.9, initial=[0.25, 0.75])


def test_a_timid_policy():
    cost = regret(SWAP, [0, 0])
    assert cost.optimal_values == pytest.approx([18, 20])
    assert cost.values == pytest.approx([10, 20])
    assert cost.regret == pytest.approx([8, 0])
    assert (cost.initial_optimal_value, cost.initial_value) == pytest.approx((19.5, 17.5))
    assert cost.initial_regret == pytest.approx(2)
    assert cost.converged
    assert repr(cost).startswith("Regret(initial_regret=2, initial_optimal_value=19.5")


def test_the_optimum_has_no_regret():
    mdp = ptql.mdps.gridworld(12, 12, 1)
    cost = regret(mdp, solve(mdp))
    assert 0 <= cost.regret.min() <= cost.regret.max() <= cost.error_bound <= 1e-8


def test_a_result_holds_actions_and_a_square_array_of_floats_chances():
    square = np.array([[0, 1], [1, 0]])
    assert regret(SWAP, 1.0 * square).initial_regret == pytest.approx(0)
    runs = regret(SWAP, SimpleNamespace(policy=square))
    assert runs.regret == pytest.approx(np.array([[8, 11], [0, 0]]))
    assert regret(SWAP, [[0, 0], [1, 0]]).initial_regret == pytest.approx([2, 0])  # not chances


def test_several_policies():
    cost = regret(SWAP, [[0, 0], [1, 0], [0, 0]])
    assert cost.initial_regret == pytest.approx([2, 0, 2])
    assert "runs=3, mean initial_regret=1.33333" in repr(cost)


def test_a_faulty_run_is_named():
    with pytest.raises(ValueError, match=r"run 2: .*got 5 at state 1"):
        regret(SWAP, [[0, 0], [1, 0], [0, 5]])


def test_a_finite_plan_is_not_taken_for_an_ensemble():
    cost = regret(SWAP, solve(SWAP, horizon=3))
    assert cost.regret.tolist() == [0, 0]
    assert cost.optimal_values == pytest.approx([3.42, 5.42])


def test_a_biased_learner_pays_for_its_bias():
    # A valuation that is flat where the values lie makes the learner blind to the future.
    model = ptql.Model(SWAP, ptql.Logistic(height=20, steepness=1, midpoint=50), epsilon=0.3)
    assert regret(SWAP, ptql.learn(model, 20_000, seed=0)).initial_regret == pytest.approx(2)
    ensemble = ptql.learn_many(model, 20_000, runs=2, seed=0)
    assert regret(SWAP, ensemble).initial_regret == pytest.approx([2, 2])


def test_equilibria_have_a_regret_each():
    mdp = ptql.mdps.random(5, 3, rewards=(1, 2), seed=0)
    model = ptql.Model(mdp, ptql.Logistic(height=10, steepness=2, midpoint=5.5))
    results = [ptql.meanfield.minimal(model), ptql.meanfield.maximal(model), solve(mdp)]
    losses = [solve(mdp).values - evaluate(mdp, result.policy).values for result in results]
    assert regret(mdp, results).regret == pytest.approx(np.array(losses), abs=1e-8)
    assert regret(mdp, results[0]).regret == pytest.approx(losses[0], abs=1e-8)

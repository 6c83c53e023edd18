import math
import pickle

import numpy as np
import pytest

from ptql import risk
from ptql import risk_planning as rp
from ptql.risk_planning._entropic import Planner
from ptql.risk_planning._problem import Problem

LECTURE_ARMS = {1: 1}, {-100: 0.1, 2: 0.9}, {0: 0.5, 30: 0.5}


def first_actions(found):
    return [policy.action(0) for policy in found.policies]


def test_an_edge_with_a_closed_form(bandit):
    found = rp.front(bandit({1: 1}, {0: 0.5, 3: 0.5}), horizon=1, tol=1e-8)
    assert first_actions(found) == [1, 0]
    assert found.edges.tolist() == [-math.inf, pytest.approx(math.log((1 + 5**0.5) / 2)), math.inf]
    assert found.means.tolist() == pytest.approx([1.5, 1])


def test_a_policy_that_returns_is_not_missed(bandit):
    # Both ends prefer the same arm, so comparing policies at the ends would see one piece.
    found = rp.front(bandit({0: 0.5, 10: 0.5}, {-1: 0.01, 6: 0.99}), horizon=1)
    assert first_actions(found) == [0, 1, 0]


@pytest.mark.parametrize(("discount", "horizon"), [(1, 5), (0.8, 8), (0.5, None), (0, None)])
@pytest.mark.parametrize("seed", range(3))
def test_each_policy_is_optimal_on_its_interval(seed, discount, horizon, tiny):
    mdp = tiny(seed, discount, states=4, actions=3)
    found = pickle.loads(pickle.dumps(rp.front(mdp, horizon=horizon)))
    judge = Planner(Problem(mdp, horizon or 60), math.inf, 1)
    sizes = np.geomspace(1e-3, 1e4, 150)
    assert (np.diff(found.edges) > 0).all()
    for beta in [*found.edges, *sizes, *-sizes, 0]:
        actions = found.policy_at(beta).actions
        actions = actions[np.minimum(np.arange(horizon or 60), len(actions) - 1)]
        own = judge.evaluate(rp.TimedPolicy(actions), beta)
        assert own >= judge.plan(beta).value - found.tol
    truth = [judge.plan(beta).value for beta in found.betas]
    np.testing.assert_allclose(found.values, truth, atol=found.tol)


def test_a_range_of_beta(bandit):
    mdp = bandit({1: 1}, {0: 0.5, 3: 0.5})
    found = rp.front(mdp, (0.5, 2), horizon=1)
    assert (first_actions(found), found.edges.tolist()) == ([0], [0.5, 2])
    with pytest.raises(ValueError, match=r"beta must be in \[0.5, 2\]"):
        found.policy_at(0)
    for betas in (1, 1), (0, 1, 2), (0, math.nan):
        with pytest.raises(ValueError, match="betas must be"):
            rp.front(mdp, betas, horizon=1)


@pytest.mark.parametrize("arm", [{0: 1}, {0.1: 0.3, 0.7: 0.7}])
def test_tied_actions_make_one_piece(arm, bandit):
    assert len(rp.front(bandit(arm, arm, discount=0.9))) == 1


def test_no_beta_picks_the_best_quantile(bandit):
    mdp = bandit(*LECTURE_ARMS)
    assert first_actions(rp.front(mdp, horizon=1)) == [2, 0]
    assert rp.search_betas(mdp, tail=0.25, horizon=1).value == 1
    best = rp.optimize(mdp, "var", tail=0.25, tol=1e-9, horizon=1)
    assert (best.lower, best.policy.action(0)) == (2, 1)


@pytest.mark.parametrize("measure", ["var", "cvar", "evar"])
def test_the_search_scores_each_beta(measure, tiny, played):
    mdp, betas = tiny(1, 0.9, states=3, actions=3), [-1, 0, 0.01, 0.5, 4]
    found = rp.search_betas(mdp, measure, tail=0.2, betas=betas, horizon=4)
    policies = [rp.entropic(mdp, beta, horizon=4).policy for beta in betas]
    truth = [getattr(risk, measure)(rewards=played(mdp, p, 4), tail=0.2) for p in policies]
    assert found.values.tolist() == pytest.approx(truth)
    assert (found.beta, found.value) == (betas[np.argmax(truth)], pytest.approx(max(truth)))
    assert np.array_equal(found.policy.actions, policies[np.argmax(truth)].actions)


@pytest.mark.parametrize("betas", [[], [[1]], [math.nan]])
def test_bad_grids(betas, tiny):
    with pytest.raises(ValueError, match="betas must be"):
        rp.search_betas(tiny(0, 0.5), tail=0.1, betas=betas)


def test_averse_betas_fall_short_on_the_gamblers_ruin(public):
    mdp, horizon = public("ruin")
    found = rp.search_betas(mdp, tail=0.1, betas=np.geomspace(0.01, 10, 30), horizon=horizon)
    assert found.value == pytest.approx(12.6, abs=0.05)

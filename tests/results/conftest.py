"""One small result of every kind. A new kind needs a line here."""

import dataclasses
from pathlib import Path

import gymnasium
import numpy as np
import pytest

import ptql
from ptql import escape, fitting, gym, meanfield, planning, reproduce, risk, risk_planning, td

BUSY, IDLE = ("busy", 1), "<b>$5 & $6</b>"
ONE = ptql.Model(
    ptql.MDP.from_outcomes([IDLE], ["wait"], [IDLE], [1], [2], 0.8), ptql.Logistic(10, 2, 6)
)


@pytest.fixture(scope="session")
def shop():
    """Labels of every kind, markup among them, and a pair that is unavailable."""
    return ptql.MDP.from_outcomes(
        [IDLE, IDLE, IDLE, BUSY],
        ["bet", "bet", "wait", "wait"],
        [IDLE, BUSY, BUSY, IDLE],
        [0.5, 0.5, 1, 1],
        [4, -1, 1, 1],
        0.8,
    )


@pytest.fixture(scope="session")
def examples(shop):
    model = ptql.Model(shop, ptql.Logistic(10, 1, 5))
    runs = ptql.learn_many(model, 2000, 2, q0="random", record=ptql.Record(1000, window=4), seed=1)
    sweep = ptql.learn_many(model, 100, 2, sweep={"midpoint": [4, 6], "noise": [None, 0.1]}, seed=1)
    branches = meanfield.branches(model, "midpoint", 4, 7)
    single = ptql.Model(ptql.MDP([[[1]]], [2], 0.8), ptql.Logistic(10, 2, 6))
    ranges = {"steepness": (0.2, 2), "midpoint": (3, 9)}
    phases = meanfield.phase_diagram(single, ranges, step=0.5, samples=2)
    optimum = risk_planning.optimize(shop, "cvar", tail=0.5, tol=0.2, horizon=3)
    plan = risk_planning.entropic(shop, 1, horizon=2)
    lake = gymnasium.make("FrozenLake-v1")
    finding = reproduce.Finding("sizes", "a claim", "a figure", "holds", "ours", "sizes.png")
    diagram = meanfield.phase_diagram(ONE, {"steepness": (0.4, 0.7), "midpoint": (5.5, 6.5)})
    found = [
        runs,
        runs[1],
        runs.history,
        sweep,
        ptql.learn_many(model, 100, 3, reduce=lambda q: q[:, 0], seed=1),
        model.check(),
        planning.solve(shop, horizon=2),
        planning.evaluate(shop, [1, 1]),
        planning.regret(shop, sweep),
        risk.Distribution([1, 2, 3], [0.1, 0.2, 0.7]),
        risk_planning.return_distribution(shop, [0, 1], horizon=3),
        risk_planning.simulate(shop, [0, 1], 5, seed=1),
        risk_planning.front(shop, horizon=1, tol=0.01),
        risk_planning.search_betas(shop, tail=0.5, betas=[0, 1], horizon=2),
        risk_planning.compare(model, runs[0], tail=0.5, tol=0.2, horizon=2),
        optimum,
        optimum.policy,
        plan,
        plan.policy,
        td.q_learning(runs[0].history, discount=0.8),
        td.td0(shop, [0, 1], 100, runs=2, seed=1),
        gym.train(gym.agent_for(lake, discount=0.9, seed=1), lake, episodes=2, seed=1),
        meanfield.equilibria(model),
        meanfield.minimal(model),
        meanfield.regions(model),
        branches,
        branches[0],
        branches.folds[0],
        meanfield.BranchPoint(0.5, np.ones((1, 1))),
        meanfield.flow(model, 2.0, times=[0, 1]),
        meanfield.basins(model, runs.q),
        meanfield.shares(model, runs),
        meanfield.least_change(single, meanfield.minimal(single), "midpoint"),
        phases,
        phases.folds[0],
        phases.cusps[0],
        phases.regions[0],
        diagram,
        diagram.folds[0],
        diagram.cusps[0],
        diagram.at(0.7, 6),
        meanfield.least_change(ONE, meanfield.minimal(ONE), meanfield.Subsidy([(IDLE, "wait")])),
        escape.first_passage(
            model, 0, escape.Above(1), runs=2, step_size=0.1, max_steps=99, seed=1
        ),
        escape.mean_time(model, 0, escape.Above(1), step_size=0.1, seed=1),
        escape.chance(model, 0, escape.Above(1), steps=9, step_size=0.1, seed=1),
        escape.fluctuations(model, meanfield.minimal(model), step_size=0.01),
        escape.long_run(ONE, step_size=0.1, seed=1),
        reproduce.Report((finding,), "a setting", Path("out"), True),
    ]
    found += _fits(shop)
    return {type(result): result for result in found}


def _fits(shop):
    learner, free = ptql.Learner(choice=ptql.Softmax(1)), fitting.Free(0, 1)
    family = fitting.Family(learner, step_size=free * 0.9, discount=0.8)
    made = fitting.simulate(family, shop, trials=40, step_size=[0.3, 0.5], seed=1)
    choices = fitting.Choices.from_groups({"<b>": made.select([0]), 2: made.select([1])})
    fit = fitting.fit(family, choices, effective_draws=50, seed=1)
    small = {"trials": 10, "subjects": 2, "method": "map", "seed": 1}
    return [
        fit,
        fit.group,
        fit.difference("<b>", 2),
        fit.trials(),
        fitting.compare([fit], seed=1),
        fitting.predictive_check(fit, bins=2, draws=20, seed=1),
        fitting.recover(fit, shop, **small),
        fitting.recover([family], shop, **small),
    ]


def _assert_equal(a, b):
    assert type(a) is type(b) or (np.isscalar(a) and np.isscalar(b))
    if isinstance(a, np.ndarray):
        np.testing.assert_array_equal(a, b, strict=True)
    elif isinstance(a, ptql.MDP):
        assert a == b
    elif isinstance(a, (tuple, list)):
        for pair in zip(a, b, strict=True):
            _assert_equal(*pair)
    elif isinstance(a, dict):
        _assert_equal(list(a.items()), list(b.items()))
    elif dataclasses.is_dataclass(a):
        for name in (*(field.name for field in dataclasses.fields(a)), "_labels"):
            if name == "_state":
                _assert_equal(a._state.arrays, b._state.arrays)
            else:
                _assert_equal(getattr(a, name, None), getattr(b, name, None))
    elif isinstance(a, (ptql.Agent, ptql.Population, fitting.Choices, fitting.Family)):
        _assert_equal(a._fields(), b._fields())
    else:
        assert a == b or (a != a and b != b)


@pytest.fixture(scope="session")
def assert_equal():
    """Compare two results in every field, with the types of their containers."""
    return _assert_equal

import dataclasses
import math

import numpy as np
import pytest

import ptql
from ptql import Learner, Model, Softmax

MDP = ptql.mdps.forest()
CURVE = ptql.Logistic(10, 2, 6)


def test_the_keywords_construct_a_learner():
    learner = Learner(CURVE, distort="total", choice=ptql.EpsilonGreedy(0.2), noise=0.1)
    short = Model(MDP, CURVE, noise=ptql.CosineNoise(0.1), epsilon=0.2, distort="total")
    agent = ptql.Agent(1, 1, CURVE, discount=0, noise=0.1, epsilon=0.2, distort="total")
    assert short.learner == Model(MDP, learner).learner == agent.learner == learner
    assert hash(short.learner) == hash(learner)
    assert dataclasses.replace(short, epsilon=0.5).learner == learner.replace(epsilon=0.5)
    assert dataclasses.replace(short, learner=Learner()).learner == Learner()
    assert short.replace(midpoint=1, half_width=2).learner.parameters == {
        "height": 10, "steepness": 2, "midpoint": 1, "floor": 0, "epsilon": 0.2, "half_width": 2
    }  # fmt: skip


@pytest.mark.parametrize("shape", [(10, 2, 6), (3.3, 0.7, -1.1), (1e9, 1e-9, 3e8)])
def test_a_floor_can_put_the_curve_through_the_origin(shape):
    plain = ptql.Logistic(*shape)
    lowered, x = ptql.Logistic(*shape, floor=-plain(0)), np.linspace(-9, 9, 19)
    assert lowered(0) == 0
    assert (lowered(x) == plain(x) - plain(0)).all()
    assert (lowered.derivative(x) == plain.derivative(x)).all()
    assert lowered.limits == (-plain(0), shape[0] - plain(0))


@pytest.mark.parametrize("unit", [1e-6, 3, 1e9])
def test_a_unit_rescales_both_axes(unit):
    plain, scaled = (
        ptql.TverskyKahneman(0, 2, 0.5, 1.5),
        ptql.TverskyKahneman(unit, 2, 0.5, 1.5, unit),
    )
    d = np.array([-7, -1, 0, 0.25, 1, 40])
    np.testing.assert_allclose(scaled(unit * (1 + d)), unit * plain(d), rtol=1e-13)
    np.testing.assert_allclose(scaled.derivative(unit * (1 + d)), plain.derivative(d), rtol=1e-13)
    bounds = scaled.slope_bounds(unit * (1 + d[:-1]), unit * (1 + d[1:]))
    np.testing.assert_allclose(bounds, plain.slope_bounds(d[:-1], d[1:]), rtol=1e-13)


def test_softmax_probabilities_survive_extremes():
    chances = Softmax(1e100, stickiness=math.log(3)).probabilities([1e9, 1e9, 0, -math.inf], last=1)
    np.testing.assert_allclose(chances, [0.25, 0.75, 0, 0])
    assert Softmax(0, lapse=0.5).probabilities([5, -math.inf, 1]).tolist() == [0.5, 0, 0.5]
    assert ptql.EpsilonGreedy(1).probabilities([2, -math.inf]).tolist() == [1, 0]


class Doubled(ptql.Logistic):
    def __call__(self, x):
        return 2 * super().__call__(x)


class Silent(ptql.CosineNoise):
    def sample(self, size, *, seed=None):
        return np.zeros(size)


class Slow(ptql.schedules.Constant):
    def __call__(self, n):
        return 0


class Named(ptql.Logistic):
    def name(self):
        return "mine"


def test_a_subclass_that_only_adds_is_accepted(tmp_path):
    run = ptql.learn(Model(MDP, Named(10, 2, 6)), 99, seed=0)
    assert (run.q == ptql.learn(Model(MDP, CURVE), 99, seed=0).q).all()
    run.save(tmp_path / "run.npz")
    assert ptql.Run.load(tmp_path / "run.npz").model.valuation == CURVE


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Model(MDP, Doubled(1, 1, 1)), "overrides Logistic.__call__"),
        (lambda: Model(MDP, noise=Silent(1)), "overrides CosineNoise.sample"),
        (lambda: ptql.learn(Model(MDP), 1, step_size=Slow(1)), "overrides Constant.__call__"),
        (
            lambda: ptql.Agent(1, 1, discount=0, rule="q_learning", distort="total"),
            "distort belongs",
        ),
        (lambda: Learner(rule="sarsa", distort="total"), "distort belongs"),
        (lambda: Learner(level=1), "level belongs"),
        (lambda: Learner(CURVE, rule="q_learning"), "takes no valuation"),
        (lambda: ptql.td.sarsa(MDP, 1, Learner(CURVE)), "takes no valuation"),
        (lambda: ptql.td.sarsa(MDP, 1, Learner(rule="q_learning")), "has the rule 'sarsa'"),
        (lambda: ptql.td.sarsa(MDP, 1, reduce="moments"), "give runs"),
        (lambda: Model(MDP, Learner(choice=Softmax(1)), epsilon=0.1), "has no epsilon"),
        (lambda: Learner(choice=0.1), "choice must be"),
        (lambda: Softmax(-1), "inverse_temperature"),
        (lambda: Softmax(1, lapse=[0, math.nan]), "lapse of agent 1"),
        (lambda: Model(MDP, ptql.Exponential([1, 2])), "only a Population"),
        (lambda: ptql.Agent(1, 1, discount=0, epsilon=[0.5]), "epsilon must be a number"),
        (lambda: ptql.learn(Model(MDP), 1, step_size=[0.1, 0.2]), "to try several, pass sweep"),
    ],
)
def test_what_would_be_ignored_or_misread_is_refused(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()

"""The theory under each noise law, and under softmax choice."""

import numpy as np
import pytest
from scipy import integrate, special

import ptql
from ptql import MDP, Learner, Model, Softmax, meanfield
from ptql._model.noise import Noise
from ptql.valuations import Table

LAWS = [law for law in Noise.__subclasses__() if law.__module__.startswith("ptql")]
CURVES = {
    "logistic": ptql.Logistic(10, 2, 5),
    "steep": ptql.Logistic(10, 300, 5),
    "power": ptql.TverskyKahneman(5, 2.25, 0.88, 0.5),
    "table": Table(np.linspace(-20, 30, 101), 5 + 5 * np.tanh(np.linspace(-25, 25, 101))),
}


def bandit(rewards, discount, learner):
    return Model(MDP(np.ones((1, len(rewards), 1)), [rewards], discount), learner)


def differences(model, q, step):
    live, shifts = model.mdp.available.ravel(), step * np.eye(q.size).reshape(-1, *q.shape)
    slopes = np.zeros((q.size, q.size))
    for pair, shift in enumerate(shifts):
        up, down = (meanfield.operator(model, q + s).ravel()[live] for s in (shift, -shift))
        slopes[live, pair] = (up - down) / (2 * step)
    return slopes


@pytest.mark.parametrize("law", LAWS)
@pytest.mark.parametrize("name", CURVES)
@pytest.mark.parametrize(
    ("actions", "spread", "size"), [(1, 0, 0.001), (2, 0.7, 0.5), (40, 1e-4, 0.1)]
)
def test_each_law_against_adaptive_quadrature(law, name, actions, spread, size):
    u, noise = CURVES[name], law(size)
    q, c = 5 - 0.3 * size - spread * size * np.linspace(0, 1.5, actions), noise.reach

    def valued(x):
        cdf = np.maximum(noise.cdf(x - q), 1e-300)
        return u(x) * cdf.prod() * (noise.pdf(x - q) / cdf).sum()

    points = sorted({x for x in (*(q + c), 5, *u.breakpoints) if abs(x - q[0]) < c})
    exact = integrate.quad_vec(valued, q[0] - c, q[0] + c, points=points, epsrel=1e-12)[0]
    model = bandit(np.zeros(actions), 0.25, Learner(u, noise=noise).replace(epsilon=0))
    assert 4 * meanfield.operator(model, [q])[0, 0] == pytest.approx(exact, abs=1e-10)


@pytest.mark.parametrize("law", LAWS)
@pytest.mark.parametrize("actions", [2, 3, 7, 30, 1000])
@pytest.mark.parametrize("spread", [0, 1e-3, 2])
def test_the_chances_of_winning_sum_to_one(law, actions, spread):
    model = bandit(np.zeros(actions), 0.5, Learner(noise=law(1)).replace(epsilon=0))
    q = spread * np.random.default_rng(0).random((1, actions))
    row_sums = meanfield.jacobian(model, q, form="operator") @ np.ones(actions)
    assert row_sums[0] == pytest.approx(0.5, abs=1e-11)


PARTS = [{"noise": law(0.1)} for law in LAWS] + [{"choice": Softmax(3, lapse=0.1)}]


@pytest.mark.parametrize("distort", ["future", "total"])
@pytest.mark.parametrize("part", PARTS, ids=str)
def test_the_jacobian_agrees_with_finite_differences(ragged, distort, part):
    model = Model(ragged(2), Learner(CURVES["logistic"], distort=distort, **part))
    q = 5 + 0.1 * np.random.default_rng(3).uniform(-1, 1, (3, 3))
    assert meanfield.jacobian(model, q) == pytest.approx(differences(model, q, 1e-6), abs=1e-6)


@pytest.mark.parametrize("part", PARTS, ids=str)
def test_a_small_model_is_complete_and_long_runs_end_at_its_equilibria(part):
    rows = [[[0.95, 0.05], [0.85, 0.15]], [[0.1, 0.9], [0.05, 0.95]]]
    model = Model(MDP(rows, [[2, 1.9], [1.8, 2]], 0.8), Learner(ptql.Logistic(10, 2, 6), **part))
    found = meanfield.equilibria(model, time_limit=60)
    assert found.complete
    assert len(found.stable) == 4
    assert sum((-1) ** point.unstable_directions for point in found) == 1
    for point in found.stable:
        assert ptql.learn(model, 500_000, q0=point.q + 0.2, seed=0).q == pytest.approx(
            point.q, abs=0.15
        )
        assert meanfield.flow(model, point.q + 0.2).q[-1] == pytest.approx(point.q, abs=1e-6)


def test_the_softmax_operator(ragged):
    model = Model(ragged(1, ending=0), Learner(CURVES["logistic"], choice=Softmax(2, lapse=0.2)))
    mdp, q = model.mdp, np.random.default_rng(0).uniform(4, 6, (3, 3))
    chances = 0.8 * special.softmax(np.where(mdp.available, 2 * q, -np.inf), axis=1)
    chances += 0.2 * mdp.available / mdp.available.sum(axis=1, keepdims=True)
    felt = mdp.transition_matrix() @ (chances * model.valuation(q)).sum(axis=1)
    expected = mdp.expected_reward + 0.8 * felt.reshape(3, 3)
    assert meanfield.operator(model, q)[mdp.available] == pytest.approx(expected[mdp.available])


@pytest.fixture(scope="module")
def three_under_softmax():
    """The example of Asadi and Littman (arXiv 1612.05628)."""
    mdp = MDP.from_outcomes(
        [0] * 4, [0, 0, 1, 1], [0] * 4, [0.66, 0.34, 0.99, 0.01], [0.122, 0.122, 0.033, 0.033],
        0.98, terminated=[0, 1, 0, 1],
    )  # fmt: skip
    return Model(mdp, Learner(choice=Softmax(17)))


def test_softmax_gives_even_the_identity_three_equilibria(three_under_softmax):
    found = meanfield.equilibria(three_under_softmax)
    expected = [[0.515106, 0.622658], [0.569527, 0.704290], [0.689172, 0.883757]]
    assert found.complete
    assert found.q[:, 0] == pytest.approx(np.array(expected), abs=5e-7)
    roots = [point.perron_root for point in found]
    assert roots == pytest.approx([0.9960, 1.0023, 0.9952], abs=5e-5)
    assert [point.stable for point in found] == [True, False, True]


def test_a_large_softmax_model_is_solved_but_not_certified():
    mdp = ptql.mdps.random(60, 3, rewards=(1, 2), seed=0)
    model = Model(mdp, Learner(ptql.Logistic(10, 2, 5.5), choice=Softmax(3)))
    found = meanfield.equilibria(model, time_limit=60)
    assert (len(found.stable), found.complete) == (2, False)
    assert "softmax" in found.reason
    for point in found:
        root = np.linalg.eigvals(meanfield.jacobian(model, point.q)).real.max()
        assert point.perron_root == pytest.approx(root)


@pytest.mark.parametrize("function", [meanfield.minimal, meanfield.maximal, meanfield.regions])
def test_what_needs_monotonicity_refuses_softmax(three_under_softmax, function):
    with pytest.raises(ValueError, match="needs F to be monotone"):
        function(three_under_softmax)
    assert not three_under_softmax.check()["exploration"].holds


@pytest.mark.parametrize(
    ("learner", "reason"),
    [
        (Learner(choice=Softmax(1, stickiness=1)), "stickiness"),
        (Learner(choice=Softmax(1), noise=0.1), "softmax with noise"),
        (Learner(rule="q_learning"), "best action"),
    ],
)
def test_what_the_theory_cannot_treat_is_refused_with_the_reason(learner, reason):
    model = bandit([0, 1], 0.5, learner)
    for call in (meanfield.equilibria, meanfield.minimal, lambda m: meanfield.operator(m, 0)):
        with pytest.raises(ValueError, match=reason):
            call(model)

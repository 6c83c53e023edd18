"""The kernel against the agent, finite differences and hand-worked cases."""

import math

import numpy as np
import pytest

import ptql
from ptql import EpsilonGreedy, Learner, Softmax, fitting
from ptql.fitting import Choices, Family, Free
from ptql.schedules import Harmonic, Polynomial
from ptql.valuations import Table

CURVES = {
    "identity": ptql.Identity(),
    "logistic": ptql.Logistic(Free(1, 3), Free(0.5, 2), Free(-1, 1), Free(-1, 0)),
    "power": ptql.TverskyKahneman(
        Free(-0.3, 0.3), Free(0.5, 1.5), Free(0.6, 1), Free(0.6, 1), Free(0.5, 2)
    ),
    "exponential": ptql.Exponential(Free(-0.2, 0.2)),
    "table": Table.from_function(math.tanh, -50, 50),
}
FORMS = {
    "future": {},
    "total": {"distort": "total"},
    "utility": {"rule": "utility_q_learning", "level": Free(-0.2, 0.2)},
}
SOFT = Softmax(Free(0, 3), stickiness=Free(-1, 1), lapse=Free(0, 0.3))


def everything_free(curve, form, choice=SOFT, **settings):
    usual = {"step_size": Free(0, 0.6), "discount": Free(0.3, 0.9), "q0": Free(-1, 1)}
    return Family(Learner(CURVES[curve], choice=choice, **FORMS[form]), **usual | settings)


def somewhere(family, seed=0):
    rng = np.random.default_rng(seed)
    return {name: rng.uniform(low, high) for name, (low, high) in family.ranges.items()}


def lived(settings, seed=0):
    """Return what agents did amid episodes, masks and blocks, and the chances they had."""
    rng, rows, chances = np.random.default_rng(seed), [], []
    rule = settings["learner"].choice
    for block in range(2):
        agent, last = ptql.Agent(3, 4, seed=block, **settings), [-1] * 3
        state, mask, action = 0, np.ones(4, bool), None
        seen = agent.q
        for _ in range(60):
            if action is None:
                seen, action = agent.q, agent.act(state, mask)
            values = np.where(mask, seen[state], -np.inf)
            sticky = [last[state]] if isinstance(rule, Softmax) else []
            chances.append(rule.probabilities(values, *sticky)[action])
            reward, ended = rng.normal(), rng.random() < 0.3
            rows.append((block, state, action, reward, ended, mask))
            following, mask = rng.integers(3), rng.random(4) < 0.7
            mask[rng.integers(4)], last[state], seen = True, action, agent.q
            agent.observe(state, action, reward, following, ended, next_mask=mask)
            state, action = following, None if ended else agent.act(following, mask)
    names = ("block", "state", "action", "reward", "terminated", "available")
    columns = dict(zip(names, map(np.array, zip(*rows, strict=True)), strict=True))
    return Choices(subject="s", **columns), np.array(chances)


@pytest.mark.parametrize("choice", [SOFT, EpsilonGreedy(Free(0.1, 0.4))], ids=["soft", "greedy"])
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("curve", CURVES)
def test_the_likelihood_is_the_product_of_the_chances_that_the_agent_had(curve, form, choice):
    family = everything_free(curve, form, choice)
    point = somewhere(family)
    choices, chances = lived(family.at(**point))
    found = fitting.log_likelihood(family, choices, **point)
    assert found == pytest.approx([np.log(chances).sum()], abs=1e-9)


@pytest.mark.parametrize("step_size", [Harmonic(3), Polynomial(0.6, 1), 0.3])
@pytest.mark.parametrize("rule", ["sarsa", "q_learning"])
def test_schedules_and_tables_of_starting_values(rule, step_size):
    q0 = np.arange(12).reshape(3, 4) / 12
    family = Family(Learner(rule=rule, choice=Softmax(2)), step_size=step_size, q0=q0)
    choices, chances = lived(family.at())
    assert fitting.log_likelihood(family, choices) == pytest.approx([np.log(chances).sum()])


def check_gradient(family, choices, points):
    likelihood, subject = family._bind(choices), np.zeros(1, np.int64)
    values, gradient = likelihood.gradients(subject, points)
    np.testing.assert_allclose(values, likelihood.values(subject, points), rtol=1e-13)
    for k, name in enumerate(family.ranges):
        step = 1e-6 * np.eye(len(family.ranges))[k][:, None]
        rise = likelihood.values(subject, points + step) - likelihood.values(subject, points - step)
        np.testing.assert_allclose(gradient[:, k], rise / 2e-6, 2e-5, 1e-5, err_msg=name)
    return gradient


def inner_points(family):
    low, high = family._bounds[:, :, None]
    return low + (high - low) * np.random.default_rng(1).uniform(0.1, 0.9, (1, len(low), 8))


@pytest.fixture(scope="module")
def history():
    family = everything_free("identity", "future")
    return lived(family.at(**somewhere(family)))[0]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("curve", CURVES)
def test_gradients_agree_with_differences(curve, form, history):
    family = everything_free(curve, form)
    assert check_gradient(family, history, inner_points(family)).all()


def test_gradients_of_ties_schedules_and_exploration(history):
    a, b = Free(0.5, 2, "a"), Free(1, 2, "b")
    tied = Softmax(a**b / (1 + b * b) + 2**a, stickiness=-a + 1 / b - (3 - b) ** 2)
    for family in (
        everything_free("power", "total", tied, step_size=Polynomial(), discount=a / 2),
        everything_free("identity", "future", EpsilonGreedy(Free(0, 1))),
        Family(Learner(ptql.Exponential(Free(-1e-3, 1e-3)), choice=Softmax(1)), step_size=0.3),
        fitting.pvl_delta(2),
        fitting.dual_rate(Free(0, 1)),
    ):
        assert check_gradient(family, history, inner_points(family)).any()


def test_every_cpu_path_gives_the_same_bits(history):
    family, found = everything_free("power", "future"), set()
    for path in ptql.cpu.available():
        with ptql.cpu.use(path):
            both = family._bind(history).gradients(np.zeros(1, np.int64), inner_points(family))
            found.add(tuple(each.tobytes() for each in both))
    assert len(found) == 1


def plain_pvl(actions, rewards, rate, shape, consistency, loss_aversion):
    q, total = np.zeros(3), 0.0
    for action, x in zip(actions, rewards, strict=True):
        logits = (3**consistency - 1) * q
        total += logits[action] - np.logaddexp.reduce(logits)
        felt = 0 if x == 0 else x**shape if x > 0 else -loss_aversion * (-x) ** shape
        q[action] += rate * (felt - q[action])
    return total


@pytest.mark.parametrize("corner", range(16))
def test_zero_outcomes_and_huge_logits_at_every_corner(corner):
    rng, family = np.random.default_rng(0), fitting.pvl_delta()
    actions, rewards = rng.integers(3, size=50), rng.choice([0, 0, 1, 0.5, -11.5], 50)
    choices = Choices(subject=1, action=actions, reward=rewards)
    point = {name: ends[corner >> k & 1] for k, (name, ends) in enumerate(family.ranges.items())}
    expected = plain_pvl(actions, rewards, **point)
    assert fitting.log_likelihood(family, choices, **point)[0] == pytest.approx(expected, rel=1e-11)
    points = np.repeat(np.array([*point.values()], float)[None, :, None], 8, axis=2)
    assert np.isfinite(family._bind(choices).gradients(np.zeros(1, np.int64), points)[1]).all()
    assert isinstance(family.at(**point)["learner"], Learner)


def test_a_gain_rate_of_zero_still_learns_from_losses():
    choices = Choices(subject=1, action=[0, 1, 0], reward=[-1, 1, 0])
    point = {"gain_rate": 0, "loss_rate": 0.5, "inverse_temperature": 2}
    expected = math.log(0.5 / (1 + math.exp(-1)) / (1 + math.exp(1)))
    assert fitting.log_likelihood(fitting.dual_rate(), choices, **point) == pytest.approx(
        [expected]
    )


def test_what_cannot_happen_has_no_chance():
    greedy = Family(Learner(choice=EpsilonGreedy(0)), step_size=1)
    growing = Family(Learner(ptql.Exponential(-5), choice=Softmax(1)), step_size=1)
    for family, ends in ((greedy, True), (growing, False)):
        choices = Choices(subject=1, action=[0, 1] * 20, reward=[9, 0] * 20, terminated=ends)
        assert fitting.log_likelihood(family, choices).tolist() == [-math.inf]


def test_forced_missed_and_unrewarded_trials():
    family = Family(Learner(choice=Softmax(1)), step_size=1)

    def chance(**columns):
        return math.exp(
            fitting.log_likelihood(family, Choices(subject=1, actions=[0, 1], **columns))[0]
        )

    taught = 1 / (1 + math.exp(-2))
    assert chance(action=[0, 0], reward=[2, 0], forced=[1, 0]) == pytest.approx(taught)
    assert chance(action=[0, None, 0], reward=[2, 5, 0]) == pytest.approx(taught / 2)
    assert chance(action=[0, 0], reward=[math.nan, 0]) == pytest.approx(0.25)
    assert chance(action=[0, 0], reward=2, block=[1, 2]) == pytest.approx(0.25)
    # The update of a step waits for the next choice, so it is lost if that is missed.
    assert chance(action=[0, None, 0], reward=2, terminated=[0, 1, 1]) == pytest.approx(0.25)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Family(Learner(noise=0.1), step_size=0.1), "noise enters Q"),
        (lambda: Family(Learner(), step_size=Free(0, 2)), r"step_size must stay in \[0, 1\]"),
        (lambda: Family(Learner(choice=Softmax(1 / Free(0, 1))), step_size=1), "can be inf"),
        (lambda: Family(Learner(), step_size=Free(0, 1) * Free(0, 1)), "give each a name"),
        (lambda: Family(Learner(), step_size=Free(0, 1, "a"), q0=Free(0, 2, "a")), "two ranges"),
        (lambda: Free(1, 1), "high must be"),
        (lambda: fitting.pvl_delta().at(rate=1), "has the parameters rate, shape"),
        (
            lambda: fitting.dual_rate().at(gain_rate=2, loss_rate=0, inverse_temperature=1),
            "gain_rate",
        ),
        (lambda: fitting.log_likelihood(fitting.pvl_delta, None), "call it"),
    ],
)
def test_mistakes_are_named(make, message):
    with pytest.raises((ValueError, TypeError), match=message):
        make()


def test_one_free_in_two_places_is_one_parameter():
    shape = Free(0, 1)
    curve = ptql.TverskyKahneman(gain_exponent=shape, loss_exponent=shape)
    family = Family(Learner(curve), step_size=0.1)
    assert family.ranges == {"gain_exponent": (0, 1)}
    assert family.at(gain_exponent=0.5)["learner"].valuation.loss_exponent == 0.5

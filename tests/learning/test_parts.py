"""The choice rules and noise laws through every interface, and learners that change."""

import pickle

import numpy as np
import pytest

import ptql
from ptql import Learner, NormalNoise, Population, Softmax, meanfield
from ptql.schedules import Harmonic, Polynomial

CURVE = ptql.Logistic(4, 0.5, 1, floor=-1)
LEARNERS = {
    "uniform": Learner(CURVE, noise=ptql.UniformNoise(0.4)),
    "normal": Learner(ptql.TverskyKahneman(unit=2), distort="total", noise=NormalNoise(0.2)),
    "softmax": Learner(CURVE, choice=Softmax(2, lapse=0.1)),
    "sticky": Learner(CURVE, choice=Softmax(2, stickiness=1, lapse=0.1), noise=NormalNoise(0.2)),
    "off policy": Learner(rule="q_learning", choice=Softmax(30, stickiness=-1)),
}
each_learner = pytest.mark.parametrize("learner", LEARNERS.values(), ids=LEARNERS)


def wander(agents, /, steps, **subset):
    state = 0
    for next_state in np.random.default_rng(steps).integers(3, size=steps):
        action = agents.act(state, **subset)
        agents.observe(state, action, 0.3 * action + state, next_state, **subset)
        state = next_state
    return agents


@each_learner
@pytest.mark.parametrize("wide", [False, True])
def test_lanes_paths_and_saved_runs_agree(rough, same, cpu_path, tmp_path, learner, wide):
    model = ptql.Model(ptql.mdps.random(2, 50, 0.5, seed=0) if wide else rough, learner)
    ptql.learn_many(model, 300, 17, seed=1).save(tmp_path / "runs.npz")
    runs = ptql.Ensemble.load(tmp_path / "runs.npz").resume(400)
    with ptql.cpu.use("baseline"):
        alone = ptql.learn_many(model, 700, 17, seed=1, record=700)
    same(runs, alone)
    same(runs[0], ptql.learn(model, 700, seed=1))


@each_learner
def test_an_agent_has_the_bits_of_a_run_on_a_certain_model(same, learner):
    mdp = ptql.MDP(np.eye(3)[[[0, 1], [1, 2], [0, 2]]], [[1, 2], [0, 1], [3, 1]], 0.7, initial=0)
    run = ptql.learn(ptql.Model(mdp, learner), 300, q0=0, restart=None, seed=5)
    agent, state = ptql.Agent(3, 2, learner, discount=0.7, seed=5), 0
    for step in range(300):
        action = agent.act(state)
        pair = 2 * state + action
        agent.observe(state, action, mdp.reward[pair], state := int(mdp.next_state[pair]))
        agent = pickle.loads(pickle.dumps(agent)) if step % 50 == 0 else agent
    same(agent, run)


@pytest.mark.parametrize("name", ["uniform", "normal", "softmax"])
def test_long_runs_end_at_the_theorys_equilibria(name):
    learner = LEARNERS[name].replace(valuation=ptql.Logistic(10, 2, 6), distort="future")
    model = ptql.Model(ptql.mdps.random(2, 2, 0.8, rewards=(1.8, 2.2), seed=0), learner)
    stable = np.array([each.q for each in meanfield.equilibria(model) if each.stable])
    runs = ptql.learn_many(model, 400_000, 8, q0=np.linspace(1, 10, 8), seed=0)
    distances = np.abs(runs.q[:, None] - stable).max(axis=(2, 3))
    assert distances.min(axis=1).max() < 0.005
    assert len(set(distances.argmin(axis=1))) == 2


def test_a_residual_without_a_mean_field_is_simulated(rough):
    exact = ptql.learn(ptql.Model(rough, LEARNERS["softmax"]), 0, q0=[[1, 2, 3]] * 3, seed=0)
    nearly = exact.resume(0, model=exact.model.replace(stickiness=1e-9))
    assert nearly.residual == pytest.approx(exact.residual, abs=0.01)
    assert ptql.learn(ptql.Model(rough, LEARNERS["sticky"]), 10**6, seed=0).residual < 0.1


@pytest.mark.parametrize(
    "step_size", [np.linspace(0.1, 1, 70), Polynomial(np.linspace(0.5, 1, 70))]
)
def test_each_agent_of_arrays_is_an_agent_of_its_numbers(cpu_path, step_size):
    rng = np.random.default_rng(0)
    varied = LEARNERS["sticky"].replace(
        **{name: rng.random(70) for name in LEARNERS["sticky"].parameters}
    )
    together = wander(Population(70, 3, 4, varied, discount=0.5, step_size=step_size, seed=0), 40)
    for i in (0, 33, 69):
        own = together.step_size._of_agent(i)
        alike = Population(70, 3, 4, varied.of_agent(i), discount=0.5, step_size=own, seed=0)
        assert wander(alike, 40).q[i].tolist() == together.q[i].tolist()
    listed = [varied.of_agent(i) for i in range(70)]
    assert Population(70, 3, 4, listed, discount=0.5).learner == varied


def test_a_sequence_of_schedules_is_saved(same, tmp_path):
    schedules = [Harmonic(2), 0.5, Polynomial()]
    agents = wander(Population(3, 3, 2, discount=0.5, step_size=schedules, seed=0), 20)
    for i, schedule in enumerate(schedules):
        alike = wander(Population(3, 3, 2, discount=0.5, step_size=schedule, seed=0), 20)
        assert alike.q[i].tolist() == agents.q[i].tolist()
    agents.save(tmp_path / "agents.npz")
    same(wander(Population.load(tmp_path / "agents.npz"), 9), wander(agents, 9))


@pytest.mark.parametrize("subset", [np.arange(150) % 3 > 0, np.arange(149, 9, -1), []])
def test_a_subset_steps_alone(subset):
    some, everyone = (Population(150, 3, 4, LEARNERS["sticky"], discount=0.5, seed=0) for _ in "ab")
    wander(some, 30, agents=subset), wander(everyone, 30)
    stepped = np.isin(np.arange(150), np.arange(150)[subset])
    assert (some.steps_done == 30 * stepped).all()
    assert (some.q == np.where(stepped[:, None, None], everyone.q, 0)).all()


def test_a_refused_subset_changes_no_agent(same):
    agents, twin = (
        wander(Population(99, 3, 4, LEARNERS["sticky"], discount=0.5, seed=0), 9) for _ in "ab"
    )
    with pytest.raises(ValueError, match="agent 1: reward"):
        agents.observe(1, 2, [0] * 97 + [np.nan], 0, agents=np.arange(98, 0, -1))
    with pytest.raises(ValueError, match="got 4 more than once"):
        agents.act(0, agents=[4, 2, 4])
    same(wander(agents, 9), wander(twin, 9))


@each_learner
def test_an_assigned_learner_takes_effect_and_the_rest_goes_on(same, learner):
    agent = wander(ptql.Agent(3, 4, LEARNERS["uniform"], discount=0.5, seed=0), 21)
    agents = wander(Population(2, 3, 4, LEARNERS["uniform"], discount=0.5, seed=0), 21)
    before = pickle.loads(pickle.dumps(agent))
    agent.learner = agents.learner = learner
    same(agent, before)
    copy = pickle.loads(pickle.dumps(agent))
    same(wander(agent, 50), wander(copy, 50))
    assert wander(agents, 50).q[0].tolist() == agent.q.tolist()
    assert (wander(before, 50).q == agent.q).all() == (learner is LEARNERS["uniform"])


def test_the_discount_and_the_step_size_can_be_assigned():
    agents = Population(2, 1, 1, discount=0, q0=4, step_size=1)
    agents.discount, agents.step_size = [0.5, 1], [1, 0.5]
    agents.observe(0, 0, 1, 0)
    assert agents.q.ravel().tolist() == [3, 4.5]


@pytest.mark.parametrize("name", ["epsilon", "valuation", "noise", "midpoint", "q0", "seed"])
def test_any_other_setting_is_refused(name):
    for agents in (ptql.Agent(1, 1, CURVE, discount=0), Population(2, 1, 1, CURVE, discount=0)):
        with pytest.raises(AttributeError, match=name):
            setattr(agents, name, 0.5)
    with pytest.raises(ValueError, match="midpoint must have shape"):
        agents.learner = agents.learner.replace(midpoint=[1, 2, 3])
    assert agents.learner == Learner(CURVE)


class Trader(ptql.Agent):
    def __init__(self, wealth):
        super().__init__(1, 2, discount=0.5)
        self.wealth = wealth


def test_a_subclass_keeps_its_attributes_in_a_copy():
    import copy

    twin = copy.deepcopy(Trader(7))
    assert (type(twin), twin.wealth, twin.discount) == (Trader, 7, 0.5)


@each_learner
def test_a_run_resumes_under_another_model(model, same, learner):
    other = model.replace(learner=learner)
    runs = ptql.learn_many(model, 200, 9, seed=0)
    same(runs.resume(100, model=model.replace()), runs.resume(100))
    later = runs.resume(100, model=other)
    assert (later.learner, later.steps, later.visits[0].sum()) == (learner, 300, 300)
    same(later[4], runs[4].resume(40, model=other).resume(60))
    assert not (later.q == runs.resume(100).q).all()
    assert later.resume(10, model=model).steps == 310
    with pytest.raises(ValueError, match="available pairs"):
        runs.resume(1, model=ptql.Model(ptql.mdps.forest()))


def test_the_classical_learners_take_a_choice_rule(rough):
    run = ptql.td.q_learning(rough, 10**6, Learner(choice=Softmax(0.5)), seed=0)
    assert run.learner == Learner(rule="q_learning", choice=Softmax(0.5))
    np.testing.assert_allclose(run.q, ptql.planning.solve(rough).q, atol=0.2)

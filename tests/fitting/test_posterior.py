"""The sampler against quadrature, and the promises about intervals."""

import warnings

import numpy as np
import pytest
from scipy import signal, special, stats

import ptql
from ptql import Learner, Softmax, fitting
from ptql.fitting import Choices, Family, FitWarning, Free, Prior, _evidence, _sampler
from ptql.fitting._convergence import diagnose
from ptql.fitting._prior import share

DELTA = Family(Learner(choice=Softmax(Free(0, 10))), step_size=Free(0, 1))


def test_the_link_is_close_to_the_normal_law():
    x = np.linspace(-40, 40, 1001)
    np.testing.assert_allclose(share(x), special.ndtr(x), atol=1.5e-4)


def test_diagnostics_know_an_autoregression():
    noise = np.random.default_rng(0).normal(size=(8, 4000))
    slow = signal.lfilter([1], [1, -0.8], noise)
    r_hat, effective = diagnose(np.stack([noise, slow, noise + np.eye(8, 1)]))
    assert effective[:2] == pytest.approx([32_000, 32_000 / 9], rel=0.15)
    assert r_hat[:2].max() < 1.005 < 1.04 < r_hat[2]


def on_grid(family, choices, **grids):
    """Return the log-likelihoods, of shape (points, subjects)."""
    points = np.repeat(np.stack(list(grids.values()))[None], len(choices.subjects), 0)
    likelihood, subjects = family._bind(choices), np.arange(len(points))
    rows = np.split(points, points.shape[2] // 8, axis=2)
    return np.hstack([likelihood.values(subjects, row.copy()) for row in rows]).T


def test_curved_posteriors_and_their_evidence_against_quadrature(payoffs):
    choices = fitting.simulate(
        DELTA,
        payoffs(4),
        step_size=[0.02, 0.1, 0.95, 0.5],
        inverse_temperature=[9, 3, 8, 0],
        seed=2,
    )
    fit = fitting.fit(DELTA, choices, method="map", effective_draws=16_000, seed=0)
    x = np.stack(np.meshgrid(*[np.linspace(-5, 5, 160)] * 2)).reshape(2, -1)
    grids = {"step_size": share(x[0]), "inverse_temperature": 10 * share(x[1])}
    joint = on_grid(DELTA, choices, **grids) + stats.norm.logpdf(x).sum(axis=0)[:, None]
    weights = special.softmax(joint, axis=0)
    for name, grid in grids.items():
        mean = grid @ weights
        std = np.sqrt(grid**2 @ weights - mean**2)
        assert (np.abs(fit.draws[name].mean(axis=1) - mean) < 0.08 * std).all()
        assert fit.draws[name].std(axis=1) == pytest.approx(std, rel=0.08)
    evidence = special.logsumexp(joint, axis=0) + 2 * np.log(10 / 159)
    assert _evidence.log_evidence(fit, np.random.default_rng(0))[0] == pytest.approx(
        evidence, abs=0.12
    )


@pytest.mark.parametrize(
    "rates", [[0.3] * 6, [0.02, 0.1, 0.3, 0.5, 0.8, 0.99]], ids=["funnel", "wide"]
)
def test_the_hierarchy_against_quadrature(rates, payoffs):
    family = Family(Learner(choice=Softmax(4)), step_size=Free(0, 1))
    choices = fitting.simulate(family, payoffs(6), trials=60, step_size=rates, seed=3)
    fit = fitting.fit(family, choices, effective_draws=4000, seed=0)
    edges = np.linspace(-9, 9, 801)
    x = (edges[1:] + edges[:-1]) / 2
    likelihood = np.exp(on_grid(family, choices, step_size=share(x)))
    mean, spread = (
        g.ravel() for g in np.meshgrid(np.linspace(-3, 3, 61), np.arange(0.02, 4, 0.04))
    )
    cells = np.diff(special.ndtr((edges - mean[:, None]) / spread[:, None]))
    marginal = cells @ likelihood
    joint = marginal.prod(axis=1) * stats.norm.pdf(mean) * stats.halfnorm.pdf(spread)
    weights = joint / joint.sum()
    for exact, draws in (
        (spread, fit._posterior.laws[0, 1, 0]),
        (cells @ share(x), fit.group.draws["step_size"]),
    ):
        centre = weights @ exact
        std = np.sqrt(weights @ (exact - centre) ** 2)
        assert draws.mean() == pytest.approx(centre, abs=0.07 * std)
        assert draws.std() == pytest.approx(std, rel=0.07)
    own = weights @ (cells @ (share(x)[:, None] * likelihood) / marginal)
    assert (
        np.abs(fit.parameters["step_size"] - own) < 0.08 * fit.draws["step_size"].std(axis=1)
    ).all()
    by_subject, cost = _evidence.log_evidence(fit, np.random.default_rng(0))
    assert by_subject.sum() + cost == pytest.approx(np.log(joint.sum() * 0.1 * 0.04), abs=0.7)


@pytest.fixture(scope="module")
def study():
    """Agents on a gambling task, in 20 groups whose laws differ."""
    rng, family, groups, size = np.random.default_rng(0), fitting.pvl_delta(100), 20, 10
    centre = np.array([-0.7, -0.6, -0.5, -1]) + rng.normal(0, 0.3, (groups, 1, 4))
    spread, top = rng.uniform(0.2, 0.7, (groups, 1, 4)), family._bounds[1]
    truth = top * share(centre + spread * rng.normal(size=(groups, size, 4))).reshape(-1, 4)
    action, reward = np.empty((2, len(truth), 100))
    for i, point in enumerate(truth):
        agent = ptql.Agent(
            1, 4, seed=i, **family.at(**dict(zip(family.ranges, point, strict=True)))
        )
        losses = (rng.random((100, 4)) < [0.5, 0.1, 0.5, 0.1]) * [250, 1250, 50, 250]
        for t, paid in enumerate([100, 100, 50, 50] - losses):
            action[i, t] = deck = agent.act(0)
            reward[i, t] = paid[deck]
            agent.observe(0, deck, reward[i, t], 0, True)
    subject = np.arange(len(truth))
    choices = Choices(subject=subject, action=action, reward=reward, group=subject // size)
    people = top * share(centre + spread * special.ndtri(np.arange(0.5, 500) / 500)[:, None])
    return fitting.fit(family, choices, seed=0, effective_draws=100), truth, people


def covered(intervals, truth):
    ends = np.stack(list(intervals.values()), axis=-2)
    return (ends[..., 0] <= truth) & (truth <= ends[..., 1])


def test_intervals_cover(study):
    fit, truth, people = study
    inside = covered(fit.interval, truth).mean(axis=0)
    assert ((inside >= 0.9) & (inside <= 0.99)).all()
    pairs = list(zip(fit.groups.values(), people, strict=True))
    means = [covered(group.interval, own.mean(axis=0)) for group, own in pairs]
    spreads = [covered(group.spread_interval, own.std(axis=0)) for group, own in pairs]
    assert 0.9 <= np.mean([means, spreads]) <= 0.99


def test_the_hierarchy_beats_maximum_likelihood_whose_intervals_also_cover(study):
    fit, truth, _ = study
    alone = fitting.fit(fit.family, fit.choices, method="ml", seed=0, effective_draws=50)
    ours, theirs = (np.sqrt(((each._points - truth) ** 2).mean(axis=0)) for each in (fit, alone))
    assert (ours < 0.8 * theirs).all()
    assert 0.9 <= covered(alone.interval, truth).mean() <= 0.99


@pytest.mark.parametrize("method", ["hierarchical", "ml"])
def test_parameters_that_the_data_do_not_identify(method, payoffs):
    choices = fitting.simulate(DELTA, payoffs(12), step_size=0.4, inverse_temperature=4, seed=0)
    product = Softmax(Free(0, 5, "a") * Free(0, 5, "b"))
    family = Family(Learner(choice=product), step_size=Free(0, 1), discount=Free(0, 1))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        fit = fitting.fit(family, choices, method=method, seed=0, effective_draws=100)
    assert "discount" in fit.unidentified
    assert {"a", "b"} & set(fit.unidentified)
    assert "step_size" not in fit.unidentified
    assert any("do not identify discount" in str(each.message) for each in caught)
    assert "discount not identified" in repr(fit)


def test_chains_that_do_not_mix_are_reported(two_groups, monkeypatch):
    monkeypatch.setattr(_sampler.Sampler, "_draw_laws", lambda *_: None)
    monkeypatch.setattr(_sampler.Sampler, "_move", lambda *_: None)
    with pytest.warns(FitWarning) as caught:
        fit = fitting.fit(DELTA, two_groups, effective_draws=50, seed=0)
    assert not fit.converged
    assert "not converged" in str(caught[0].message)
    assert "NOT CONVERGED" in repr(fit)
    assert "not converged" in fit.summary()


def test_a_tight_prior_holds(two_groups):
    prior = {"step_size": Prior(mean=1, std=0.001)}
    fit = fitting.fit(DELTA, two_groups, method="map", prior=prior, seed=0)
    assert fit.parameters["step_size"] == pytest.approx(float(share(1)), abs=1e-3)

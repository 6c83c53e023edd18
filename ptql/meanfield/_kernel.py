"""The kernel that takes expectations for a learner, and which learners the theory can treat."""

from __future__ import annotations

from functools import cache, lru_cache
from typing import Any

import numpy as np

from ptql._kernels.meanfield.expectation import Expectations
from ptql._kernels.model.curves import Curve
from ptql._model.choice import Softmax
from ptql._model.learner import Learner
from ptql._model.noise import CosineNoise, Noise
from ptql._util.types import Floats, Integers
from ptql.valuations import TverskyKahneman


def obstacle(learner: Learner) -> str:
    """Return why a learner has no mean field; nothing if it has one."""
    choice = learner.choice
    if not learner.on_policy:
        return f"rule={learner.rule!r} learns from the best action, not from the chosen one"
    if isinstance(choice, Softmax) and choice.stickiness:
        return "with stickiness the choice depends on the past, and not on Q alone"
    if isinstance(choice, Softmax) and learner.noise and learner.noise.reach:
        return "softmax with noise needs an integral over all the actions at once"
    return ""


def check_learner(learner: Learner, monotone_for: str = "") -> None:
    """Refuse a learner without a mean field, or without the monotone one that a function needs."""
    if reason := obstacle(learner):
        raise ValueError(f"the mean-field theory cannot treat this learner: {reason}")
    if monotone_for and not (choice := learner.choice).monotone:
        raise ValueError(
            f"{monotone_for} needs F to be monotone, and under {type(choice).__name__} it is not: "
            "raising a poor action's value draws choices to it. Use equilibria() instead"
        )


def build(
    learner: Learner,
    curve: Curve,
    scale: float,
    half_width: float,
    state: Integers,
    shift: Floats,
    smooth: float = 0,
) -> Expectations:
    """Return the kernel for E u(shift + scale * x), with x the value perceived in each `state`."""
    choice = learner.choice
    law: Any = CosineNoise if learner.noise is None else type(learner.noise)
    if isinstance(choice, Softmax):
        rule = float(choice.lapse), float(choice.inverse_temperature)
    else:
        rule = float(choice.parameters["epsilon"]), -1.0
    number, facts = _law_facts(law)
    if half_width and isinstance(u := learner.valuation, TverskyKahneman):
        exponents = float(u.loss_exponent), float(u.gain_exponent)
        facts = np.concatenate([facts, *map(_power_rule, exponents)])
    return Expectations(curve, scale, half_width, number, facts, *rule, state, shift, smooth)


@lru_cache(64)
def _power_rule(exponent: float) -> Floats:
    """Return 16 nodes on [0, 1] and then their weights, for t^(exponent - 1) times a polynomial."""
    from scipy.special import eval_jacobi, roots_sh_jacobi

    exponent = min(max(exponent, 1e-6), 40)
    nodes = roots_sh_jacobi(16, exponent, exponent)[0]
    # SciPy's weights lose up to five digits at a small exponent; these fit the rounded nodes.
    basis = eval_jacobi(np.c_[:16], 0, exponent - 1, 2 * nodes - 1)
    weights = np.linalg.solve(basis, np.eye(16)[0] / exponent)
    return np.append(nodes, weights / nodes ** (exponent - 1))


@cache
def _law_facts(law: type[Noise]) -> tuple[int, Floats]:
    """Return a law's number, and the `noise_facts` of quadrature.h, from its density and CDF."""
    noise = law(1.0)  # type: ignore[call-arg]

    def density(y: Floats) -> Floats:
        return np.asarray(noise.pdf(y * noise.reach) * noise.reach)

    # The symmetric Gauss rule of four points is that of two points in y².
    nodes, weights = np.polynomial.legendre.leggauss(16)
    y = np.add.outer(np.arange(16), (nodes + 1) / 2).ravel() / 16
    mass = np.tile(weights, 16) * density(y)
    moments = np.vander(y**2, 4, increasing=True).T @ (mass / mass.sum())
    squares = np.sort(
        np.roots([1, *np.linalg.solve([moments[1::-1], moments[2:0:-1]], -moments[2:])])
    )
    outer = (moments[1] - squares[0]) / (squares[1] - squares[0]) / 2

    y = np.linspace(-1, 1, 2001)
    ends_smoothly = density(y[1:2])[0] < 1e-5
    steepest = 1.01 * np.abs(np.diff(density(y))).max() * 1000 if ends_smoothly else 1e100

    # A panel spans a few standard deviations of the greatest of 1, 2, 4, ... draws.
    depths = np.geomspace(2, 1e-9, 1000)
    chances = np.diff(np.asarray(noise.cdf((1 - depths) * noise.reach)) ** np.exp2(np.c_[:21]))
    spreads = np.sqrt(chances @ depths[1:] ** 2 - (chances @ depths[1:]) ** 2)
    panels = 4 * spreads
    if ends_smoothly and 6 * spreads[0] > 2:  # one panel serves a broad, smooth law
        panels[:2] = 2
    edge = 1e-3 if ends_smoothly else 1e-14
    facts = [*np.sqrt(squares), 0.5 - outer, outer, density(y).max(), steepest, edge, *panels]
    return noise._law, np.array(facts)

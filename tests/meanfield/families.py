"""Degenerate families with one or two unknowns, and their equilibria by scanning a line."""

import numpy as np
from scipy.optimize import brentq

import ptql
from ptql import meanfield


def draw(seed):
    """Return a model, and two of its parameters with their ranges."""
    rng = np.random.default_rng(seed)

    def pick(*options):
        return options[rng.integers(len(options))]

    if rng.random() < 0.6:
        unit, discount = pick(1, 1, 1e-6, 1e9), 0.8
        curve = ptql.Logistic(10 * unit, pick(1, 2, 20) / unit, pick(5, 5, 6) * unit)
        rewards = unit * np.array(
            pick([1, 1, 1], [1, 1, 1], [0, 1, 1], [2, 0.5, 1], rng.uniform(0, 3, 3))
        )
        ranges = {
            "steepness": np.divide(pick((0.2, 1.5), (0.25, 0.75), (0.1, 10)), unit),
            "midpoint": np.multiply(pick((0, 10), (3, 7)), unit),
            "discount": pick((0, 1), (0.3, 0.9)),
            "height": np.multiply((2, 20), unit),
        }
    else:
        unit, discount = 1, pick(0.5, 0.9, 0.99)
        curve = ptql.TverskyKahneman(pick(0, 0, 1), 2.25, pick(0.88, 0.88, 0.5), pick(0.88, 0.5))
        rewards = np.array(pick([0, 0, 0], [1, 1, 1], [0, 1, 0], [1, -1, 0], rng.uniform(-1, 1, 3)))
        ranges = {"loss_aversion": (0.5, 4), "reference": (-1, 1), "discount": (0.3, 0.99)}
    ranges[meanfield.Subsidy([(0, 0)])] = (-2 * unit, 2 * unit)
    if (shape := pick("one", "two", "tie", "tie")) == "one":
        mdp = ptql.MDP([[[1]]], rewards[:1], discount)
    else:
        stay = pick(0.5, 0.9, 0.75, 0.1)
        other = pick([stay, 1 - stay], [0, 1], [1, 0], [0.5, 0.5])
        mdp = ptql.MDP(
            [[[stay, 1 - stay], other], [[1 - stay, stay]] * 2],
            [rewards[:2], [rewards[2]] * 2],
            discount,
            available=[[True, shape == "tie"], [True, False]],
        )
        ranges |= {"epsilon": (0, 1)} if shape == "tie" else {}
    keys = list(ranges)
    chosen = {keys[i]: tuple(ranges[keys[i]]) for i in rng.permutation(len(keys))[:2]}
    return ptql.Model(mdp, curve, epsilon=pick(0, 0.05, 0.05, 1)), chosen


def varied(model, parameter, value):
    if isinstance(parameter, meanfield.Subsidy):
        rewards = model.mdp.expected_reward.copy()
        rewards[0, 0] += value
        return model.replace(mdp=model.mdp.replace(rewards=rewards))
    if parameter == "discount":
        return model.replace(mdp=model.mdp.replace(discount=value))
    return model.replace(**{parameter: value})


def scan(model):
    """Return the last state's Q at each equilibrium, and whether each is stable.

    That state has one action, so its Q fixes the felt value of the other state.
    """
    mdp, u, alpha = model.mdp, model.valuation, model.mdp.discount
    rows = mdp.transition_matrix().toarray().reshape(mdp.states, mdp.actions, mdp.states)
    rewards, offered = mdp.expected_reward, mdp.available[0]

    def first_state(felt):
        q = rewards[0, offered] + alpha * felt @ rows[0, offered].T
        best, worst = u(q.max(axis=-1)), u(q.min(axis=-1))
        return best + model.epsilon * (worst - best)

    def felt_values(x):
        if mdp.states == 1:
            return np.stack([u(x)], axis=-1)
        leave, stay = rows[1, 0]
        return np.stack([((x - rewards[1, 0]) / alpha - stay * u(x)) / leave, u(x)], axis=-1)

    def excess(x):
        if mdp.states == 1:
            return rewards[0, 0] + alpha * u(x) - x
        return first_state(felt_values(x)) - felt_values(x)[..., 0]

    if isinstance(u, ptql.Logistic):
        line = rewards[-1, 0] + alpha * u.height * np.linspace(-0.01, 1.01, 200_002)
    else:
        away = np.geomspace(1e-12, 1e7, 100_000)
        line = u.reference + np.concatenate([-away[::-1], away])
    signs = excess(line) > 0
    roots = [
        brentq(excess, line[i], line[i + 1], xtol=1e-300, rtol=1e-15, maxiter=2000)
        for i in np.flatnonzero(np.diff(signs))
    ]
    kink = getattr(u, "reference", None)
    if kink is not None and excess(kink) == 0 and np.abs(np.subtract(roots, kink)).min() > 1e-11:
        roots.append(kink)
    if offered.sum() > 1:  # on a tie, the excess can touch 0 and keep its sign

        def lead(x):
            return np.diff(rewards[0] + alpha * felt_values(x) @ rows[0].T)[..., 0]

        for i in np.flatnonzero(np.diff(lead(line) > 0))[:20]:
            x = brentq(lead, line[i], line[i + 1], xtol=1e-300, rtol=1e-15, maxiter=2000)
            if abs(excess(x)) <= 1e-11 * abs(x) and not np.isclose(roots, x, 1e-9, 1e-11).any():
                roots.append(x)

    def stable(x):
        if abs(x - getattr(u, "reference", np.inf)) < 1e-11:  # the slope is infinite
            return False
        felt = felt_values(np.array(x))
        nudge = 1e-7 * np.abs(felt).max() + 1e-25

        def image(felt):
            last = u(rewards[-1, 0] + alpha * felt @ rows[-1, 0])
            return np.array([first_state(felt), last][-mdp.states :])

        slopes = [
            (image(felt + d) - image(felt - d)) / (2 * nudge) for d in nudge * np.eye(len(felt))
        ]
        return np.linalg.eigvals(slopes).real.max() < 1

    return np.array(roots), [stable(x) for x in roots]


def crossings(result, value):
    """Return the last state's Q where the branches cross a value, the error, and the stability."""
    found = []
    for branch in result:
        x, q = branch.parameter, branch.q[:, -1, 0]
        for i in np.flatnonzero(np.diff(x > value)):
            between = q[i] + (q[i + 1] - q[i]) * (value - x[i]) / (x[i + 1] - x[i])
            sure = [branch.stable[j] for j in (i, i + 1) if not branch.marginal[j]]
            found.append((between, abs(q[i + 1] - q[i]), set(sure)))
    return sorted(found, key=lambda crossing: crossing[0])


def assert_agrees_with_scans(result, model, parameter, values):
    for value in values:
        roots, stable = scan(varied(model, parameter, value))
        found = crossings(result, value)
        assert len(found) == len(roots), (value, found, roots)
        size = np.abs(roots).max()
        for root, is_stable in zip(roots, stable, strict=True):
            near = [
                kinds
                for q, error, kinds in found
                if abs(q - root) <= error + 1e-3 * abs(root) + 1e-12 * size + 1e-12
            ]
            assert any(kinds <= {is_stable} for kinds in near), (value, root, is_stable, found)

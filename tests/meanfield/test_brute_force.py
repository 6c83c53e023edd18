"""Degenerate models of one and two unknowns, against a scan of the whole line or plane.

PTQL_TEST_MODELS sets how many models are drawn.
"""

import os
import time
from contextlib import suppress

import numpy as np
import pytest

import ptql
from ptql import meanfield
from ptql.meanfield._field import Field

MODELS, LIMIT = int(os.environ.get("PTQL_TEST_MODELS", 400)), 2


def draw_valuation(rng, scale, discount, rewards):
    def pick(*values):
        return values[rng.integers(len(values))]

    kind, top = pick(*"lllpppe", "i"), scale * pick(1, 10, 10, 15, 20)
    if kind == "l":
        critical = 4 / (top * (discount or 1)), rewards.flat[0] + discount * top / 2
        steepness = pick(critical[0], *np.array([0.05, 0.5, 2, 2, 5, 100, 1e4]) / scale)
        midpoint = pick(critical[1], critical[1], *scale * np.array([-50, 0, 1, 5, 6, 11, 200]))
        curve = ptql.Logistic(top, steepness, midpoint)
        return ptql.Logistic(top, steepness, midpoint, pick(0, 0, 0, -curve(0), -top / 2))
    if kind == "p":
        exponents = pick(
            (0.88, 0.88), (0.88, 0.88), (1, 1), (0.5, 0.5), (0.3, 1), (0.97, 0.97), (1.5, 2)
        )
        reference = pick(0, 0, 0, rewards.flat[0], scale, -3 * scale)
        return ptql.TverskyKahneman(reference, pick(2.25, 2.25, 1, 2), *exponents, pick(1, scale))
    return (
        ptql.Exponential(pick(-1, -0.1, 0.01, 0.1, 1) / scale) if kind == "e" else ptql.Identity()
    )


def draw_model(seed):
    rng = np.random.default_rng(seed)
    distort, states = rng.choice(["future", "future", "total"]), rng.integers(1, 3)
    actions = rng.integers(1, 4) if distort == "future" else rng.integers(1, 4 - states)
    scale = rng.choice([1, 1, 1, 1, 1e-6, 1e-3, 1e3, 1e9])
    discount = rng.choice([0, 0.5, 0.8, 0.8, 0.9, 0.9, 0.99, 0.999, 1])
    rewards = [
        np.zeros((states, actions)),
        np.full((states, actions), rng.choice([-1.0, 1, 2])),
        rng.integers(-2, 3, (states, actions)) * 1.0,
        rng.uniform(rng.choice([-2, 0]), 2, (states, actions)),
        rng.uniform(0, 2, (states, actions)) * 10.0 ** rng.integers(-6, 1, (states, 1)),
    ][rng.integers(5)] * scale
    stay = rng.choice([0, 0.5, 0.9, 0.95, 1, rng.random()], (states, actions))
    ends = rng.choice([0, 0, 0.1, 0.5, 1], (states, actions)) * (rng.random() < 0.35)
    if rng.random() < 0.3:  # the states mirror each other
        rewards[:], stay[:], ends[:] = rewards[0], stay[0], ends[0]
    state, action = (np.tile(index.ravel(), 3) for index in np.indices((states, actions)))
    following = (state + np.repeat([0, 1, 0], rewards.size)) % states
    chances = np.ravel([stay * (1 - ends), (1 - stay) * (1 - ends), ends])
    ending = np.repeat([False, False, True], rewards.size)
    mdp = ptql.MDP.from_outcomes(
        state, action, following, chances, rewards[state, action], discount, terminated=ending
    )
    u = draw_valuation(rng, scale, discount, rewards)
    size, epsilon = scale * rng.choice([0, 0, 0, 0, 0.01, 0.5]), rng.choice([0, 0.05, 0.05, 0.5, 1])
    law, choice = (
        rng.choice([ptql.CosineNoise, ptql.UniformNoise, ptql.NormalNoise]),
        ptql.EpsilonGreedy(epsilon),
    )
    if not size and actions > 1 and rng.random() < 0.3:
        choice = ptql.Softmax(
            rng.choice([0, 0.3, 3, 17, 1e4]) / scale, lapse=rng.choice([0, epsilon])
        )
    return ptql.Model(mdp, ptql.Learner(u, distort=str(distort), choice=choice, noise=law(size)))


class Scan:
    """The map G of a model's unknowns, and its fixed points by looking everywhere."""

    def __init__(self, model):
        self.field = field = Field(model)
        u = model.valuation
        self.noise = abs(getattr(u, "floor", 0)) + model.half_width
        width = getattr(u, "height", 0) or field.unit
        shares = np.linspace(-1, 1, 801 if field.size == 1 else 25) + 1e-3 / np.pi
        powers = np.concatenate([np.arange(-30, -12, 3), np.arange(-12, 12), [12, 16, 24, 50, 99]])
        if field.size == 1:
            powers = np.arange(-60, 140, 0.1)
        far = np.pi * 10.0**powers
        self.axis = np.unique(np.concatenate([-far, far, 1.1 * width * shares]))

    def drift(self, x):
        rows = x.reshape(-1, x.shape[-1])
        return self.field.image(rows).reshape(x.shape) - x if len(rows) else x

    def sign_changes(self, axes):
        """Return the cells of a grid round which the drift turns, as (count, size, 2)."""
        x = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1)
        drift = self.drift(x)
        if len(axes) == 1:
            turns = np.diff(drift[:, 0] > 0)
        else:
            quadrant = np.where(drift[..., 1] > 0, 1 - (drift[..., 0] > 0), 2 + (drift[..., 0] > 0))
            ring = [quadrant[:-1, :-1], quadrant[1:, :-1], quadrant[1:, 1:], quadrant[:-1, 1:]]
            steps = (np.roll(ring, -1, axis=0) - ring) % 4
            turns = (steps == 2).any(axis=0) | (np.where(steps == 3, -1, steps).sum(axis=0) != 0)
        cells = np.argwhere(turns)
        return np.stack([axis[cells[:, [i]] + [0, 1]] for i, axis in enumerate(axes)], axis=1)

    def fixed_points(self):
        """Return the centres of the cells in which the drift still turns after 48 halvings."""
        cells, size = self.sign_changes([self.axis] * self.field.size), self.field.size
        for _ in range(16):
            finer = [self.sign_changes([np.linspace(*side, 9) for side in cell]) for cell in cells]
            cells = np.concatenate([np.empty((0, size, 2)), *finer])
            cells = cells[:: 1 + len(cells) // 12]
        x = cells.mean(axis=2)
        x = x[(np.abs(self.drift(x)) <= 1e-9 * np.abs(x) + 1e-13 * self.noise).all(axis=1)]
        # Where G(x) = x + 1, the drift far out is only rounding.
        size = np.abs(x).max(axis=1)
        turns = np.abs(self.drift(1.001 * x)).max(axis=1) > 1e-8 * size
        return x[turns | (size < 1e6 * self.field.unit)]

    def attracts(self, x, nudge):
        """Return how far iteration ends from x, in nudges, from the worse of two sides."""
        y = x + np.array([[-1], [1]]) * nudge
        for _ in range(150):
            y = np.clip(y + self.drift(y) / 2, x - 1e9 * nudge, x + 1e9 * nudge)
        return (np.abs(y - x) / nudge).max()


def check_list(scan, found):
    field = scan.field
    tables = field.pack(found.q.reshape(-1, *field.shape))
    for x in scan.fixed_points():
        terms = field.pack(field.terms(x)) + scan.noise
        gaps = np.abs(tables - field.pack(field.table(x)))
        assert (gaps <= 1e-6 * terms + 1e-40).all(axis=1).any(), f"missed {field.table(x)}"
    for point, table in zip(found, tables, strict=True):
        # Between the ends of a true enclosure the drift is 0, so F cannot map them to one side.
        low, high = point.enclosure
        images = [field.pack(meanfield.operator(field.model, end)) for end in (low, high)]
        sizes = np.abs(table) + np.abs(field.base[field.pairs]) + scan.noise
        rounding = sizes * (1e-12 if field.monotone else 1e-7)
        assert np.all(images[0] <= field.pack(high) + rounding)
        assert np.all(images[1] >= field.pack(low) - rounding)
        assert field.pack(high)[0] - field.pack(low)[0] <= 1e-5 * sizes.max() + 1e-100
        assert (np.abs(tables - table).max(axis=1) == 0).sum() == 1


def check_stability(scan, found):
    field = scan.field
    unknowns = np.array([field.reduce(point.q) for point in found])
    for point, x in zip(found, unknowns, strict=True):
        others = np.abs(unknowns - x).max(axis=1)
        size = np.abs(x).max() + np.abs(field.pack(point.q)).max() + scan.noise
        nudge = min(
            1e-9 * (size or field.unit), 1e-4 * others.min(where=others > 0, initial=np.inf)
        )
        resolved = nudge > 1e-12 * size and np.abs(scan.drift(x)).max() < 1e-3 * nudge
        if resolved and not 0.8 < point.perron_root < 1.2:
            distance = scan.attracts(x, nudge)
            assert distance < 1 if point.stable else distance > 1, point


def check_extremes(model, found, listed):
    live, tables = model.mdp.available, found.q.reshape(-1, *model.mdp.available.shape)
    for side, extreme in ((-1, meanfield.minimal), (1, meanfield.maximal)):
        values = side * tables[:, live]
        sizes = np.abs(values).max(axis=0, initial=0) + np.abs(model.mdp.reward_range).max()
        best = values.max(axis=0, initial=-np.inf)
        close = 1e-7 * (sizes + Scan(model).noise) + 1e-100
        exists = (values >= best - 1e-5 * close).all(axis=1).any()
        if (np.isfinite(model.outer_box).all() and len(found)) or (listed and exists):
            end = extreme(model)
            assert np.all(side * end.q[live] >= best - (close if listed else 1e4 * close))
            if listed:
                match = found[int(np.abs(values - side * end.q[live]).max(axis=1).argmin())]
                assert np.all(np.abs(end.q - match.q)[live] <= close)
                assert end.stable == match.stable or abs(match.perron_root - 1) < 1e-4
        else:
            with suppress(ValueError):  # there may be none; an unbounded model has no promise
                assert not listed, extreme(model)


def check(seed):
    """Return the reason of the model's list."""
    model, start = draw_model(seed), time.thread_time()
    found = meanfield.equilibria(model, time_limit=LIMIT)
    assert time.thread_time() - start < 2 * LIMIT
    assert found.complete == (not found.reason)
    listed = found.complete or (found.reason.startswith("no bound") and ";" not in found.reason)
    with np.errstate(all="ignore"):
        if listed:
            check_list(scan := Scan(model), found)
            check_stability(scan, found)
    if model.choice.monotone:
        check_extremes(model, found, listed)
        meanfield.regions(model)
    return found.reason


@pytest.mark.parametrize("seed", [473, 6841, 7182, 7857, 14457, 20789, 21606])
def test_models_that_are_rarely_drawn(seed):
    """Overflow, a flat tail under noise, q + 3 == q, and a continuum that is nearly exact."""
    check(seed)


@pytest.mark.parametrize("part", range(8))
def test_degenerate_models(part, monkeypatch):
    # A busy machine must not turn a list that can be checked into one that ran out of time.
    monkeypatch.setattr("ptql.meanfield._deadline.monotonic", time.thread_time)
    reasons = []
    for seed in range(part, MODELS, 8):
        try:
            reasons.append(check(seed))
        except BaseException as error:
            error.add_note(f"seed {seed}")
            raise
    assert sum(map(bool, reasons)) < len(reasons) / 2

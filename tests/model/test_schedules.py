import pickle

import numpy as np
import pytest

import ptql
from ptql.schedules import Constant, Harmonic, Polynomial

COUNTS = np.unique(np.concatenate([np.arange(1, 2000), np.geomspace(1, 2**42, 2000).round()]))


@pytest.mark.parametrize("block", [1, 3, 49, 100, 10**6])
def test_harmonic_is_exact(block):
    edges = block * COUNTS[COUNTS * block < 2**42]
    for n in (COUNTS, edges, edges + 1):
        np.testing.assert_array_equal(Harmonic(block)(n), 1 / -(-n.astype(np.int64) // block))


@pytest.mark.parametrize(("power", "offset"), [(0.6, 10), (1, 0), (0.51, 0.25), (0.01, 1e15)])
def test_polynomial_is_the_power(power, offset):
    sizes = Polynomial(power, offset)(COUNTS)
    np.testing.assert_allclose(sizes, (COUNTS + offset) ** -power, rtol=1e-12)
    assert sizes.max() <= 1


@pytest.mark.parametrize(
    "schedule",
    [Harmonic(2), Harmonic(2, "pair"), Polynomial(), Polynomial(clock="global"), Constant(0.1)],
)
def test_the_learner_uses_the_schedule_on_its_clock(schedule):
    swap = ptql.MDP([[[0, 1]], [[1, 0]]], [1, 1], 0, initial=0)
    model = ptql.Model(swap, ptql.Identity())
    q = ptql.learn(model, 20, q0=0, step_size=schedule, restart=None).q[:, 0]
    for state in (0, 1):
        counts = np.arange(1, 11) if schedule.clock == "pair" else np.arange(1 + state, 21, 2)
        assert q[state] == pytest.approx(1 - np.prod(1 - schedule(counts)), rel=1e-14)
    assert pickle.loads(pickle.dumps(schedule)) == schedule


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Harmonic(0), "block"),
        (lambda: Harmonic(clock="wall"), "clock"),
        (lambda: Polynomial(1.5), "power"),
        (lambda: Polynomial(offset=-1), "offset"),
        (lambda: Constant(0), "rate"),
        (lambda: Constant(0.5)(0), "whole number"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()

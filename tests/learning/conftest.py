import numpy as np
import pytest

import ptql


@pytest.fixture(scope="session")
def rough():
    """Unavailable actions, a lone action, terminated outcomes, and rewards that vary by outcome."""
    rows = [
        (0, 0, 1, 0.6, 1.0, False),
        (0, 0, 1, 0.3, -1.0, False),
        (0, 0, 2, 0.1, 3.0, True),
        (0, 1, 0, 0.5, 0.5, False),
        (0, 1, 2, 0.5, 0.0, False),
        (0, 2, 1, 1.0, 0.2, False),
        (1, 0, 0, 0.7, 2.0, False),
        (1, 0, 2, 0.3, 2.0, False),
        (1, 2, 0, 0.25, -2.0, True),
        (1, 2, 1, 0.75, 1.5, False),
        (2, 1, 0, 0.8, 0.7, False),
        (2, 1, 1, 0.2, 0.1, False),
    ]
    *columns, terminated = map(np.array, zip(*rows, strict=True))
    return ptql.MDP.from_outcomes(*columns, 0.8, terminated=terminated, initial=[0.7, 0.3, 0])


@pytest.fixture(scope="session")
def model(rough):
    return ptql.Model(rough, ptql.Logistic(4, 0.5, 1), noise=ptql.CosineNoise(0.3), epsilon=0.2)


@pytest.fixture(scope="session")
def same():
    """Assert that two results hold the same bits."""

    def check(a, b):
        assert a.q.tobytes() == b.q.tobytes()
        np.testing.assert_array_equal(a.visits, b.visits)

    return check

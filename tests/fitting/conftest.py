import runpy
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from ptql import fitting


@pytest.fixture(scope="session")
def people(shared_data):
    return shared_data / "choices"


@pytest.fixture(scope="session")
def ahn(people):
    return {
        group: fitting.Choices.from_table(
            people / "igt-ahn2014" / f"IGTdata_{group}.txt",
            subject="subjID",
            action="deck",
            reward=["gain", "loss"],
        )
        for group in ("healthy_control", "heroin")
    }


@pytest.fixture(scope="session")
def example():
    return cache(lambda name: runpy.run_path(str(Path(__file__).parents[2] / "examples" / name)))


@pytest.fixture(scope="session")
def payoffs():
    """Three arms whose chances of a reward change places every 20 trials."""
    chances = np.repeat([np.roll([0.8, 0.3, 0.2], k) for k in range(6)], 20, axis=0)
    return lambda subjects: 1.0 * (np.random.default_rng(0).random((subjects, 120, 3)) < chances)


@pytest.fixture(scope="session")
def two_groups(payoffs):
    """The second group learns three times as fast from losses."""
    groups = {
        name: fitting.simulate(
            fitting.dual_rate(0.5),
            payoffs(12),
            gain_rate=np.linspace(0.2, 0.6, 12),
            loss_rate=loss_rate,
            inverse_temperature=np.linspace(7, 3, 12),
            seed=seed,
        )
        for seed, (name, loss_rate) in enumerate({"control": 0.2, "patient": 0.6}.items())
    }
    return fitting.Choices.from_groups(groups)


@pytest.fixture(scope="session")
def fitted(two_groups):
    return fitting.fit(fitting.dual_rate(0.5), two_groups, seed=1)

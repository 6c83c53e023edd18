from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from ptql import risk_planning as rp

# Each would run for many minutes in one kernel.
ENDLESS = {
    "entropic": lambda mdp: rp.entropic(mdp, 1, horizon=10**7),
    "simulate": lambda mdp: rp.simulate(mdp, [0], 1, horizon=10**15),
    "distribution": lambda mdp: rp.return_distribution(mdp, [0], horizon=100, max_atoms=0, tol=20),
    "optimize": lambda mdp: rp.optimize(mdp, "cvar", tail=0.1, tol=100, horizon=100),
}


@pytest.mark.parametrize("job", ENDLESS.values(), ids=ENDLESS)
def test_a_long_kernel_can_be_interrupted(job, bandit, interrupt_after):
    mdp = bandit(dict.fromkeys(np.linspace(0, 10_000, 100_000), 1e-5))
    interrupt_after(0.3)
    with pytest.raises(KeyboardInterrupt):
        job(mdp)


def test_threads_may_share_a_model(tiny):
    mdp = tiny(0, 0.9, states=20, actions=4)

    def run(measure):
        best = rp.optimize(mdp, measure, tail=0.1, tol=0.2)
        return best.lower, best.upper, rp.simulate(mdp, best, 1000, seed=0).mean

    measures = ["var", "cvar", "evar"] * 2
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(run, measures))
    assert together == [run(measure) for measure in measures]

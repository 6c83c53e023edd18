"""Models whose escape times are known exactly, from a fine grid on Q."""

import io

import numpy as np

import ptql
from ptql.escape import Above, Below

CURVE = ptql.Logistic(10, 1, 6)
COIN = ptql.MDP.from_csv(
    io.StringIO("state,action,next_state,probability,reward\n0,0,0,0.8,1\n0,0,0,0.2,6\n"), 0.8
)
A = ptql.Model(COIN, CURVE)
B = ptql.Model(ptql.MDP([[[0.7, 0.3]], [[0.4, 0.6]]], [[[1, 3]], [[0, 4]]], 0.8, initial=0), CURVE)
VENTURE = """\
state,action,next_state,probability,reward
offer,decline,over,1,1
offer,accept,lean,1,0
lean,work,lean,0.75,-1
lean,work,boom,0.25,-1
boom,sell,over,1,12
"""
V = ptql.Model(
    ptql.MDP.from_csv(io.StringIO(VENTURE), 0.9, initial="offer", terminal=["over"]),
    ptql.TverskyKahneman(loss_aversion=2.25),
)
A_LOW, B_LOW, LEAN = 2.1699839, [[1.756826], [2.600383]], {("lean", "work"): 1}
TRAP, TOP = ptql.meanfield.equilibria(V, time_limit=600).stable

# The model, the start, the target, the step size and the mean time.
TIMES = [
    (A, A_LOW, Above(8), 0.28, 1016.998),
    (A, A_LOW, Above(8), 0.1, 1.988215e6),
    (A, A_LOW, Above(8), 0.046, 7.22122e11),
    (A, A_LOW, Above(8), 0.035, 1.04425e15),
    (B, B_LOW, Above(8), 0.3, 42_556),
    (B, B_LOW, Above(8), 0.1, 6.24e8),
    (V, TRAP, Above(0, LEAN), 0.05, 3.766e4),
    (V, TOP, Below(-13, LEAN), 0.08, 7.07e5),
    (V, TOP, Below(-13, LEAN), 0.05, 5.91e7),
]

# The offset of Polynomial(0.6), and the chance that A has Q > 6 after 1,000 steps from A_LOW.
CHANCES = [(3, 1.20121e-2), (10, 8.2881e-4), (30, 8.7053e-6), (100, 6.6327e-10)]


def random_curved_model(seed):
    """A small model with several actions and noisy rewards, which is often bistable."""
    rng = np.random.default_rng(seed)
    mdp = ptql.mdps.random(rng.integers(3, 9), rng.integers(2, 5), 0.8, rewards=(0, 4), seed=seed)
    luck = rng.uniform(0, 2.5) * rng.normal(size=len(mdp.reward))
    curve = ptql.Logistic(10, 1, rng.uniform(6.5, 8.2))
    return ptql.Model(mdp.replace(rewards=mdp.reward + luck), curve)

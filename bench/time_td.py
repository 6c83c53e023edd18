"""The classical learners beside `learn`, pymdptoolbox and a tuned Numba loop."""

from functools import partial

import numba
import numpy as np
from mdptoolbox.mdp import QLearning

import ptql
from bench import baselines
from bench.time_learner import Case, per_step
from bench.timing import print_table
from ptql import td
from ptql.schedules import Harmonic


@numba.njit(fastmath=True)
def numba_q_learning(table, rewards, q, steps, params, rng):
    """Q-learning with alias sampling and a cached best action."""
    discount, epsilon = params[0], params[5]
    states, actions = q.shape
    best = np.array([row.argmax() for row in q])
    x = 0
    for n in range(steps):
        a = best[x]
        if rng.random() < epsilon:
            other = int(rng.random() * (actions - 1))
            a = other + (other >= a)
        spot = rng.random() * states
        y, row = int(spot), x * actions + a
        if (spot - y) * 2.0**32 >= table[row, y, 0]:
            y = np.int64(table[row, y, 1])
        change = (rewards[x, a] + discount * q[y, best[y]] - q[x, a]) / (n // 100 + 1)
        q[x, a] += change
        if q[x, a] > q[x, best[x]]:
            best[x] = a
        elif a == best[x] and change < 0:
            best[x] = q[x].argmax()
        x = y


def main() -> None:
    rows = []
    for name, shape in baselines.CASES.items():
        case = Case(*shape)
        mdp, steps = case.model.mdp, case.steps
        toolbox = QLearning(case.transitions.transpose(1, 0, 2), case.rewards, mdp.discount)
        # As in the learner's table, each rule starts equally far from its own equilibrium.
        offset, jobs = case.q0 - case.settled(case.model), []
        for learner in (
            td.q_learning,
            td.sarsa,
            partial(td.utility_q_learning, utility=ptql.Logistic(4, 1, 0), level=2),
        ):
            q0 = offset + learner(mdp, 2000 * offset.size, q0=case.q0, restart=1, seed=0).q
            jobs.append(partial(learner, mdp, steps, q0=q0, step_size=Harmonic(), seed=1))
        policy = np.zeros(mdp.states, int)
        jobs.append(partial(td.td0, mdp, policy, steps, step_size=Harmonic(), seed=1))
        peers = (
            per_step(toolbox.run, toolbox.max_iter),
            case.baseline(numba_q_learning, baselines.alias_table(case.transitions), steps),
        )
        rows.append([name, *peers, case.one_run(), *(per_step(job, steps) for job in jobs)])
    header = ["case", "pymdptoolbox", "Numba Q-learning", "learn", "q_learning", "sarsa"]
    print_table("Classical learners (ns per step)", [*header, "utility_q_learning", "td0"], rows)

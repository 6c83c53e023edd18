"""Planning to 1e-8 beside QuantEcon's DiscreteDP, and evaluation beside SciPy's solvers."""

import time
from functools import partial

import numpy as np
import scipy.linalg
import scipy.sparse
from quantecon.markov import DiscreteDP
from scipy.sparse.linalg import bicgstab, spsolve

from bench.timing import best_seconds, geometric_mean, print_table
from ptql import MDP, mdps, planning

TOL = 1e-8
DISCOUNTS = (0.95, 0.999)
# The model, and the sweeps for each policy that are tried in QuantEcon's modified policy iteration.
# Larger and smaller numbers, and its value iteration, are slower on these models.
MODELS = {
    "dense 1000×10": (partial(mdps.random, 1000, 10, seed=0), (2, 3, 5, 10)),
    "sparse 100,000×10": (partial(mdps.random, 100_000, 10, successors=5, seed=0), (5, 7, 10)),
    "grid 300×300": (partial(mdps.gridworld, 300, 300), (5, 10, 20)),
}


def once(job):
    start = time.perf_counter()
    result = job()
    return time.perf_counter() - start, result


def arrays(mdp):
    """Return the transitions and rewards as a peer takes them: the end is one more state."""
    matrix, rewards = mdp.transition_matrix(), mdp.expected_reward
    if matrix.nnz > np.prod(matrix.shape) / 4 and not mdp.episodic:
        return matrix.toarray().reshape(mdp.states, mdp.actions, mdp.states), rewards
    if mdp.episodic:
        ending = 1 - matrix.sum(axis=1)[:, None]
        ending[ending < 1e-12] = 0
        blocks = [[matrix, ending], [None, np.ones((mdp.actions, 1))]]
        matrix = scipy.sparse.block_array(blocks, format="csr")
        rewards = np.vstack([rewards, np.zeros(mdp.actions)])
    return matrix, rewards


def quantecon(transitions, rewards, discount):
    if isinstance(transitions, np.ndarray):
        return DiscreteDP(rewards, transitions, discount)
    state, action = np.divmod(np.arange(rewards.size), rewards.shape[1])
    return DiscreteDP(rewards.ravel(), transitions, discount, state, action)


def time_solve(mdp, sweeps):
    """Return our first and best times, the peer's best time and setting, and both set-up times."""
    first, best = once(lambda: planning.solve(mdp, tol=TOL))
    assert best.converged
    given = (*arrays(mdp), mdp.discount)
    peer = quantecon(*given)
    # QuantEcon's values are within epsilon / 2.
    settings = {
        f"k = {k}": partial(peer.solve, "mpi", epsilon=2 * TOL, max_iter=10**6, k=k) for k in sweeps
    }
    if isinstance(given[0], np.ndarray):
        settings["policy iteration"] = partial(peer.solve, "pi")
    trials = {name: once(job) for name, job in settings.items()}
    setting = min(trials, key=lambda name: trials[name][0])
    theirs, result = trials[setting]
    np.testing.assert_allclose(result.v[: mdp.states], best.values, 0, 2 * TOL)
    theirs = min(theirs, best_seconds(settings[setting], 3, 0.5))
    ours = best_seconds(lambda: planning.solve(mdp, tol=TOL), 3, 0.5)
    builds = [once(partial(build, *given))[0] for build in (MDP, quantecon)]
    return first, ours, theirs, setting, builds


def linear_system(transitions, rewards, discount, policy):
    """Return I - discount * P and r for a policy, dense or sparse as the transitions are."""
    states, actions = rewards.shape
    if policy.ndim == 1:
        pairs = np.arange(states) * actions + policy
        matrix, reward = transitions[pairs], rewards.ravel()[pairs]
    else:
        reward = np.einsum("sa,sa->s", policy, rewards)
        if isinstance(transitions, np.ndarray):
            matrix = (policy[:, None] @ transitions.reshape(states, actions, states))[:, 0]
        else:
            pairs = np.arange(policy.size + 1, dtype=np.int32)
            matrix = (
                scipy.sparse.csr_array((policy.ravel(), pairs[:-1], pairs[::actions])) @ transitions
            )
    if not isinstance(matrix, np.ndarray):
        return scipy.sparse.identity(states, format="csr") - discount * matrix, reward
    matrix *= -discount
    matrix.flat[:: states + 1] += 1
    return matrix, reward


def time_evaluate(mdp, policy, direct=True):
    """Return our time, and SciPy's: to form the system, to solve it directly, and by BiCGSTAB."""
    values = planning.evaluate(mdp, policy, tol=TOL).values
    transitions = mdp.transition_matrix()
    if dense := transitions.nnz > np.prod(transitions.shape) / 4 or mdp.states < 100:
        transitions = transitions.toarray()
    form = partial(linear_system, transitions, mdp.expected_reward, mdp.discount, policy)
    system, reward = form()

    def seconds(job):
        taken, result = once(job)
        if not np.abs(result - values).max() <= 2 * TOL:
            return "wrong"
        return taken if taken > 0.1 else best_seconds(job, 3, 0.3)

    # The loosest limit on the 2-norm that could mean TOL: a residual spread evenly over the states.
    for limit in TOL * (1 - mdp.discount) * np.geomspace(np.sqrt(mdp.states), 1, 3):
        krylov = seconds(
            lambda atol=limit: bicgstab(system, reward, rtol=0, atol=atol, maxiter=1500)[0]
        )
        if krylov != "wrong":
            break
    exact = partial(scipy.linalg.solve if dense else spsolve, system, reward)
    ours = best_seconds(lambda: planning.evaluate(mdp, policy, tol=TOL), 3, 0.3)
    return ours, best_seconds(form, 3, 0.3), seconds(exact) if direct else "fills in", krylov


def main():
    for small in (mdps.forest(), mdps.gridworld(5, 5)):  # compiles the peer's kernels
        time_solve(small, (5,))
    solves, evaluations, builds = [], [], []
    for name, (build, sweeps) in MODELS.items():
        model = build()
        for discount in DISCOUNTS:
            mdp = model.replace(discount=discount)  # a new MDP, with nothing cached
            first, ours, theirs, setting, set_up = time_solve(mdp, sweeps)
            times = [1e3 * first, 1e3 * ours, 1e3 * theirs]
            solves.append([name, str(discount), *times, setting, theirs / first, theirs / ours])
            uniform = np.full(mdp.available.shape, 1 / mdp.actions)
            for kind, policy in ("optimal", planning.solve(mdp).policy), ("uniform", uniform):
                times = time_evaluate(mdp, policy, direct="sparse" not in name)
                solver = min(t for t in times[2:] if isinstance(t, float))
                ratios = (times[1] + solver) / times[0], solver / times[0]
                times = [t if isinstance(t, str) else 1e3 * t for t in times]
                evaluations.append([name, str(discount), kind, *times, *ratios])
        builds.append([name, *(1e3 * seconds for seconds in set_up)])
    means = [geometric_mean(row[column] for row in solves) for column in (-2, -1)]
    print_table(
        "solve, in ms",
        ["Model", "Discount", "First call", "ptql", "QuantEcon", "Setting", "First ratio", "Ratio"],
        [*solves, ["geometric mean", *[""] * 5, *means]],
    )
    print_table("Building the model from arrays, in ms", ["Model", "ptql", "QuantEcon"], builds)
    print_table(
        "evaluate, in ms",
        [
            "Model",
            "Discount",
            "Policy",
            "ptql",
            "SciPy: forming",
            "direct",
            "BiCGSTAB",
            "Ratio",
            "Ratio without forming",
        ],
        evaluations,
    )

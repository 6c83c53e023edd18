"""Planning to 1e-8 beside QuantEcon's DiscreteDP, and evaluation beside SciPy's solvers."""

import contextlib
import math
import signal
import threading
import time
from functools import partial

import numpy as np
import scipy.linalg
import scipy.sparse
from quantecon.markov import DiscreteDP
from scipy.sparse.linalg import bicgstab, spsolve

from bench.timing import SHARED_DATA, best_seconds, geometric_mean, print_table
from ptql import MDP, mdps, planning

TOL = 1e-8
DISCOUNTS = (0.95, 0.999)
SWEEPS = (10, 5, 20, 2, 100)  # for each policy, in QuantEcon's modified policy iteration
FACTORED_STATES = 5000  # past this, its policy iteration is far slower, and cannot be cut short
MODELS = {
    "dense 1000×10": partial(mdps.random, 1000, 10, seed=0),
    "sparse 100,000×10": partial(mdps.random, 100_000, 10, successors=5, seed=0),
    "grid 300×300": partial(mdps.gridworld, 300, 300),
}
OTHER_MODELS = {
    "forest 3×2": mdps.forest,
    "dense 20×20": partial(mdps.random, 20, 20, seed=0),
    "Taxi 500×6": partial(MDP.from_gymnasium, "Taxi-v4", 0.95),
    "dense 50×1000": partial(mdps.random, 50, 1000, seed=0),
    "tied 10,000×10": partial(mdps.random, 10_000, 10, successors=5, rewards=(1, 1), seed=0),
    "deterministic 5000×4": partial(mdps.random, 5000, 4, successors=1, seed=0),
    **{
        path.name: partial(MDP.from_csv, path, 0.95)
        for name in ("inventory2", "population", "ruin")
        if (path := SHARED_DATA / "dra-q-la" / f"{name}.csv").exists()
    },
}


def once(job):
    start = time.perf_counter()
    result = job()
    return time.perf_counter() - start, result


def quickest(jobs):
    """Return the time, name and result of the quickest job. One that falls behind is cut short."""

    def stop(*_):
        raise TimeoutError

    best, before = (math.inf,), signal.signal(signal.SIGTERM, stop)
    for name, job in jobs.items():
        timer = threading.Timer(min(best[0], 30) + 0.002, signal.raise_signal, [signal.SIGTERM])
        with contextlib.suppress(TimeoutError):
            timer.start()
            seconds, result = once(job)
            timer.cancel()
            timer.join()
            seconds = min(seconds, best_seconds(job, 3, 0.1)) if seconds < 0.05 else seconds
            best = min(best, (seconds, name, result))
    signal.signal(signal.SIGTERM, before)
    return best


def is_dense(matrix):
    return matrix.nnz > np.prod(matrix.shape) / 4 or matrix.shape[1] < 130


def arrays(mdp):
    """Return the transitions and rewards as a peer takes them: the end is one more state."""
    matrix, rewards = mdp.transition_matrix(), np.where(mdp.available, mdp.expected_reward, -np.inf)
    if mdp.episodic:
        ending = 1 - matrix.sum(axis=1)[:, None]
        ending[ending < 1e-12] = 0
        blocks = [[matrix, ending], [None, np.ones((mdp.actions, 1))]]
        matrix = scipy.sparse.block_array(blocks, format="csr")
        rewards = np.vstack([rewards, np.zeros(mdp.actions)])
    return matrix.toarray().reshape(*rewards.shape, -1) if is_dense(matrix) else matrix, rewards


def quantecon(transitions, rewards, discount):
    if isinstance(transitions, np.ndarray):
        return DiscreteDP(rewards, transitions, discount)
    state, action = np.divmod(np.arange(rewards.size), rewards.shape[1])
    return DiscreteDP(rewards.ravel(), transitions, discount, state, action)


def time_solve(mdp):
    """Return our first and best times in ms, the peer's best time and setting, and the ratios."""
    first, best = once(lambda: planning.solve(mdp, tol=TOL))
    assert best.converged
    peer = quantecon(*arrays(mdp), mdp.discount)
    run = partial(peer.solve, epsilon=2 * TOL, max_iter=10**6)  # values are within epsilon / 2
    settings = {f"k = {k}": partial(run, "mpi", k=k) for k in SWEEPS}
    settings["k = 10 from zero"] = partial(run, "mpi", np.zeros(peer.num_states), k=10)
    settings["value iteration"] = partial(run, "vi")
    if mdp.states <= FACTORED_STATES:
        settings = {"policy iteration": partial(run, "pi", max_iter=100), **settings}
    theirs, setting, result = quickest(settings)
    # Our first call also finds the CPU's caches cold, which the peer's best time never does.
    unused = [mdp.replace() for _ in range(5)]
    fresh = min(once(partial(planning.solve, each, tol=TOL))[0] for each in unused)
    np.testing.assert_allclose(result.v[: mdp.states], best.values, 1e-12, 2 * TOL)
    theirs = min(theirs, best_seconds(settings[setting], 3, 0.3))
    ours = best_seconds(lambda: planning.solve(mdp, tol=TOL), 3, 0.3)
    return [
        1e3 * first,
        1e3 * ours,
        1e3 * theirs,
        setting,
        *(theirs / t for t in (first, fresh, ours)),
    ]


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


def time_evaluate(mdp, policy, direct):
    """Return in ms our time and SciPy's (forming, direct, BiCGSTAB), and then the ratios."""
    values = planning.evaluate(mdp, policy, tol=TOL).values
    transitions = mdp.transition_matrix()
    if dense := is_dense(transitions):
        transitions = transitions.toarray()
    form = partial(linear_system, transitions, mdp.expected_reward, mdp.discount, policy)
    system, reward = form()

    def seconds(job):
        taken, result = once(job)
        if not np.abs(result - values).max() <= 2 * TOL + 1e-12 * np.abs(values).max():
            return "wrong"
        return taken if taken > 0.1 else best_seconds(job, 3, 0.1)

    # The loosest limit on the 2-norm that could mean TOL: a residual spread evenly over the states.
    for limit in TOL * (1 - mdp.discount) * np.geomspace(np.sqrt(mdp.states), 1, 3):
        krylov = seconds(
            lambda atol=limit: bicgstab(system, reward, rtol=0, atol=atol, maxiter=1500)[0]
        )
        if krylov != "wrong":
            break
    exact = partial(scipy.linalg.solve if dense else spsolve, system, reward)
    ours = best_seconds(lambda: planning.evaluate(mdp, policy, tol=TOL), 3, 0.3)
    forming, solvers = (
        best_seconds(form, 3, 0.1),
        [seconds(exact) if direct else "fills in", krylov],
    )
    solver = min(t for t in solvers if isinstance(t, float))
    times = [t if isinstance(t, str) else 1e3 * t for t in (ours, forming, *solvers)]
    return [*times, (forming + solver) / ours, solver / ours]


def compare(title, models):
    solves, evaluations = [], []
    for name, model in models.items():
        for discount in DISCOUNTS:
            mdp = model.replace(discount=discount)  # a new MDP, with nothing cached
            solves.append([name, str(discount), *time_solve(mdp)])
            uniform = mdp.available / mdp.available.sum(axis=1, keepdims=True)
            for kind, policy in ("optimal", planning.solve(mdp).policy), ("uniform", uniform):
                local = "grid" in name or ("deterministic" in name and kind == "optimal")
                direct = local or mdp.states < FACTORED_STATES
                evaluations.append([name, str(discount), kind, *time_evaluate(mdp, policy, direct)])
    means = [geometric_mean(row[column] for row in solves) for column in (-3, -2, -1)]
    print_table(
        f"solve, {title}, in ms, beside QuantEcon's repeated call at its best setting",
        [
            *("Model", "Discount", "ptql's first call", "ptql", "QuantEcon", "Its setting"),
            *("QuantEcon / first call", "QuantEcon / call on a new MDP", "QuantEcon / ptql"),
        ],
        [*solves, ["geometric mean", *[""] * 5, *means]],
    )
    scipy_columns = ["SciPy: forming", "direct", "BiCGSTAB", "SciPy / ptql", "Without forming"]
    header = ["Model", "Discount", "Policy", "ptql", *scipy_columns]
    print_table(
        f"evaluate, {title}, in ms, beside forming the system and SciPy's better solver",
        header,
        evaluations,
    )
    ratios = [row[-2] for row in evaluations]
    print(f"\nSciPy / ptql: geometric mean {geometric_mean(ratios):.2f}, least {min(ratios):.2f}")


def time_building(mdp):
    """Return in ms the time to copy the input, and to build each library's model from it."""
    given = (*arrays(mdp), mdp.discount)
    jobs = given[0].copy, partial(MDP, *given), partial(quantecon, *given)
    return [1e3 * best_seconds(job, 2, 0.3) for job in jobs]


def main():
    for small in (mdps.forest(), mdps.gridworld(12, 12)):  # compiles the peer's kernels
        peer = quantecon(*arrays(small), small.discount)
        for method in ("vi", "pi", "mpi"):
            peer.solve(method)
        planning.solve(small)
    models = {name: build() for name, build in MODELS.items()}
    compare("large models", models)
    print_table(
        "Building the model from arrays, in ms",
        ["Model", "Copying the input", "ptql", "QuantEcon"],
        [[name, *time_building(mdp)] for name, mdp in models.items()],
    )
    compare("other models", {name: build() for name, build in OTHER_MODELS.items()})

"""Risk-aware planning beside vectorised NumPy backward induction."""

import time
from functools import partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import ptql
from bench.timing import SHARED_DATA, best_seconds, geometric_mean, print_table
from ptql import risk_planning

HORIZON, TAIL, EPISODES = 100, 0.1, 20_000
STARTS = {
    "machine": 1,
    "ruin": 5,
    "riverswim": 9,
    "cliff": 37,
    "inventory1": 10,
    "population": 44,
    "inventory2": 20,
}
seconds = partial(best_seconds, repeats=5, budget=0.4)


def generated(states, actions, outcomes):
    """A model like the public ones: a few outcomes a pair, each with its own reward."""
    rng = np.random.default_rng(0)
    state, action = np.divmod(np.arange(states * actions).repeat(outcomes), actions)
    chance = rng.dirichlet(np.ones(outcomes), states * actions).ravel()
    after, reward = rng.integers(states, size=len(state)), rng.normal(size=len(state))
    return ptql.MDP.from_outcomes(state, action, after, chance, reward, 0.9, initial=0)


def models():
    folder = SHARED_DATA / "dra-q-la"
    if folder.is_dir():
        for name, start in STARTS.items():
            yield name, ptql.MDP.from_csv(folder / f"{name}.csv", 0.9, initial=start)
    else:
        print(f"\nNo public MDPs in {folder}; timing generated models only.")
    for shape in (10, 2, 3), (30, 10, 10), (300, 4, 5):
        yield "random {}x{}x{}".format(*shape), generated(*shape)


def layout(mdp):
    """Where each available pair's outcomes start, their number, and each state's first pair."""
    pairs = np.flatnonzero(mdp.available)
    firsts = np.searchsorted(pairs, np.arange(mdp.states) * mdp.actions)
    return mdp.offsets[pairs], np.diff(mdp.offsets)[pairs], firsts


def numpy_entropic(mdp, beta):
    """One shifted log-sum-exp over all outcomes a step. Returns the values and the policy."""
    starts, counts, _ = layout(mdp)
    after, pairs = mdp.next_state.astype(np.intp), np.flatnonzero(mdp.available)
    q, values = np.full(mdp.available.shape, -np.inf), np.zeros(mdp.states)
    policy, states = np.empty((HORIZON, mdp.states), int), np.arange(mdp.states)
    for step in reversed(range(HORIZON)):
        level = beta * mdp.discount**step
        x = mdp.reward + (mdp.discount * values)[after]
        worst = np.minimum.reduceat(x, starts)
        x -= worst.repeat(counts)
        x *= -level
        np.exp(x, out=x)
        x *= mdp.probability
        q.ravel()[pairs] = worst - np.log(np.add.reduceat(x, starts)) / level
        policy[step] = q.argmax(axis=1)
        values = q[states, policy[step]]
    return values, policy


def numpy_cvar(mdp, cell):
    """The least expected shortfall for every threshold, on a grid with ptql's own cell.

    Each step covers only the thresholds that the rest of the return can straddle, and steps whose
    rewards all round to 0 are left out. It keeps no policy.
    """
    starts, counts, firsts = layout(mdp)
    after, stops = mdp.next_state, np.append(firsts[1:], len(starts))
    floor = top = np.zeros(mdp.states, int)
    rows, low = np.zeros((mdp.states, 1)), 0
    for step in reversed(range(HORIZON)):
        shift = np.rint(mdp.reward * (mdp.discount**step / cell)).astype(int)
        if rows.shape[1] == 1 and not shift.any():
            continue
        floor = np.maximum.reduceat(np.minimum.reduceat(shift + floor[after], starts), firsts)
        top = np.maximum.reduceat(shift + top[after], starts[firsts])
        width, place = top.max() - floor.min() + 1, floor.min() - shift - low
        left, right = max(-place.min(), 0), max(place.max() + width - rows.shape[1], 0)
        ramp = rows[:, -1:] + np.arange(1, right + 1)
        padded = np.hstack([np.zeros((mdp.states, left)), rows, ramp])
        windows, place = sliding_window_view(padded, width, axis=1), place + left
        rows, low = np.full((mdp.states, width), np.inf), floor.min()
        for row, first, stop in zip(rows, firsts, stops, strict=True):
            for start, count in zip(starts[first:stop], counts[first:stop], strict=True):
                span = slice(start, start + count)
                np.minimum(row, mdp.probability[span] @ windows[after[span], place[span]], out=row)
    return cell * (low + np.arange(rows.shape[1]) - mdp.initial @ rows / TAIL).max()


def numpy_returns(mdp, actions):
    """All episodes in step, each outcome found by one search of the cumulative probabilities."""
    rng = np.random.default_rng(0)
    cumulative = np.cumsum(mdp.probability)
    below = np.append(0, cumulative)[mdp.offsets]
    state, returns = rng.choice(mdp.states, EPISODES, p=mdp.initial), np.zeros(EPISODES)
    for step, row in enumerate(actions):
        outcome = cumulative.searchsorted(
            below[state * mdp.actions + row[state]] + rng.random(EPISODES)
        )
        returns += mdp.discount**step * mdp.reward[outcome]
        state = mdp.next_state[outcome]
    return returns


def time_model(mdp):
    """Return (NumPy's seconds, ours) for each race, and our seconds for the other jobs."""
    plan = partial(risk_planning.entropic, mdp, horizon=HORIZON)
    optimize = partial(risk_planning.optimize, mdp, tail=TAIL, horizon=HORIZON)
    extent = plan(-np.inf).value - plan(np.inf).value
    beta, tol = 20 / extent, extent * (1e-3 if len(mdp.probability) < 1000 else 1e-2)

    averse = plan(beta)
    assert np.allclose(averse.values, numpy_entropic(mdp, beta)[0], atol=1e-8 * extent, rtol=0)
    best, start = optimize("cvar", tol=tol), time.perf_counter()
    found = numpy_cvar(mdp, best.policy.cell)
    if (numpy_seconds := time.perf_counter() - start) < 3:  # a longer call needs no warm-up
        numpy_seconds = min(numpy_seconds, seconds(lambda: numpy_cvar(mdp, best.policy.cell)))
    assert abs(found - (best.lower + best.upper) / 2) < tol
    simulate = partial(risk_planning.simulate, mdp, averse, EPISODES, seed=0)
    sample, returns = simulate(), partial(numpy_returns, mdp, averse.policy.actions)
    assert abs(returns().mean() - sample.mean) <= 6 * sample.standard_error + 1e-9 * extent

    races = [
        (seconds(lambda: numpy_entropic(mdp, beta)), seconds(lambda: plan(beta))),
        (numpy_seconds, seconds(lambda: optimize("cvar", tol=tol))),
        (seconds(returns), seconds(simulate)),
    ]
    others = [
        seconds(lambda: optimize("var", tol=tol)),
        seconds(lambda: optimize("evar", tol=extent * 1e-8)),
        seconds(lambda: risk_planning.return_distribution(mdp, averse)),
        seconds(lambda: risk_planning.front(mdp, horizon=HORIZON, tol=extent * 1e-3)),
    ]
    return races, others


def main():
    results = {name: time_model(mdp) for name, mdp in models()}
    titles = "Entropic planning", "The best CVaR", f"Simulating {EPISODES:,} episodes"
    for i, title in enumerate(titles):
        times = [(name, *races[i]) for name, (races, _) in results.items()]
        rows = [(name, 1e3 * theirs, 1e3 * ours, theirs / ours) for name, theirs, ours in times]
        rows.append(("geometric mean", "", "", geometric_mean(row[3] for row in rows)))
        print_table(
            f"{title}, {HORIZON} steps, beside NumPy",
            ["Model", "NumPy ms", "ptql ms", "NumPy / ptql"],
            rows,
        )
    print_table(
        "Other risk-aware jobs, which have no peer, in ms",
        ["Model", "Best VaR", "Best EVaR", "Return distribution", "Front"],
        [(name, *(1e3 * each for each in others)) for name, (_, others) in results.items()],
    )

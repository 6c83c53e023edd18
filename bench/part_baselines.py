"""Tuned Numba loops of the learner with softmax choice, and with uniform or normal noise.

They take the arguments of `baselines.numba_tuned`, and otherwise make the same iteration.
"""

import math

import numba
import numpy as np

from bench.baselines import _top_two


@numba.njit(fastmath=True, inline="always")
def _next_state(table, row, rng):
    spot = rng.random() * table.shape[1]
    y = int(spot)
    return np.int64(table[row, y, 1]) if (spot - y) * 2.0**32 >= table[row, y, 0] else y


@numba.njit(fastmath=True)
def softmax(table, rewards, q, steps, params, rng):
    """Alias sampling, and cached weights, so that a step takes one exponential for its choice.

    The last two `params` are the stickiness and the inverse temperature. The weights are relative
    to the start's mean, which is safe only because these problems stay near it.
    """
    discount, height, steepness, midpoint, stickiness, beta = params
    states, actions = q.shape
    origin, boost = q.mean(), math.exp(stickiness)
    weight, last = np.exp(beta * (q - origin)), np.full(states, -1)
    x = a = 0
    for n in range(steps):
        y = _next_state(table, x * actions + a, rng)
        repeated, total = last[y], 0.0
        if stickiness and repeated >= 0:
            plain = weight[y, repeated]
            weight[y, repeated] = plain * boost
        for w in range(actions):
            total += weight[y, w]
        left, b = rng.random() * total, 0
        for w in range(actions - 1):
            left -= weight[y, w]
            b += left > 0
        if stickiness and repeated >= 0:
            weight[y, repeated] = plain
        last[y] = b
        value = height / (1 + math.exp(-steepness * (q[y, b] - midpoint)))
        q[x, a] += (rewards[x, a] + discount * value - q[x, a]) / (n // 100 + 1)
        weight[x, a] = math.exp(beta * (q[x, a] - origin))
        x, a = y, b


def _epsilon_greedy(draw, reach):
    """`baselines.numba_tuned`, for noise that `draw` gives and that stays within `reach`."""

    @numba.njit(fastmath=True)
    def loop(table, rewards, q, steps, params, rng):
        discount, height, steepness, midpoint, c, epsilon = params
        states, actions = q.shape
        best, second, seen = np.empty(states, np.int64), np.empty(states), np.empty(actions)
        for x in range(states):
            best[x], second[x] = _top_two(q, x)
        x = a = 0
        for n in range(steps):
            y = _next_state(table, x * actions + a, rng)
            b = best[y]
            top = seen[b] = q[y, b] - c * draw(rng)
            floor = top - reach * c
            if second[y] >= floor:
                for w in range(actions):
                    if w != best[y] and q[y, w] >= floor:
                        seen[w] = q[y, w] - c * draw(rng)
                        if seen[w] > top:
                            b, top = w, seen[w]
            if rng.random() < epsilon:
                other = int(rng.random() * (actions - 1))
                b = other + (other >= b)
                top = seen[b] if q[y, b] >= floor else q[y, b] - c * draw(rng)
            value = height / (1 + math.exp(-steepness * (top - midpoint)))
            q[x, a] += (rewards[x, a] + discount * value - q[x, a]) / (n // 100 + 1)
            if (q[x, a] < second[x]) == (a == best[x]):
                best[x], second[x] = _top_two(q, x)
            x, a = y, b

    return loop


_inlined = numba.njit(fastmath=True, inline="always")
uniform = _epsilon_greedy(_inlined(lambda rng: 2 * rng.random() - 1), 1.0)
normal = _epsilon_greedy(_inlined(lambda rng: rng.standard_normal()), 8.0)


@numba.njit(fastmath=True)
def softmax_afresh(table, rewards, q, steps, params, rng):
    """Softmax as it is usually written: every weight anew, from the row's greatest value."""
    discount, height, steepness, midpoint, stickiness, beta = params
    states, actions = q.shape
    cumulative, last = np.empty(actions), np.full(states, -1)
    x = a = 0
    for n in range(steps):
        y = _next_state(table, x * actions + a, rng)
        top, total = q[y, 0], 0.0
        for w in range(1, actions):
            top = max(top, q[y, w])
        for w in range(actions):
            total += math.exp(beta * (q[y, w] - top) + stickiness * (w == last[y]))
            cumulative[w] = total
        drawn, b = rng.random() * total, 0
        for w in range(actions - 1):
            b += cumulative[w] < drawn
        last[y] = b
        value = height / (1 + math.exp(-steepness * (q[y, b] - midpoint)))
        q[x, a] += (rewards[x, a] + discount * value - q[x, a]) / (n // 100 + 1)
        x, a = y, b

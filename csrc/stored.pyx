"""Read some pairs of an MDP straight from its outcomes, at no cost for the other pairs."""

from libc.math cimport fabs
from libc.stdint cimport int32_t, int64_t, uint8_t

import numpy as np

from ptql._dispatch cimport cpu_path
from ptql._bellman cimport AHEAD, Packer, add_scaled, pace, prefetch

cdef extern from "twofold.h" nogil:
    ctypedef struct twofold:
        double high, low

    twofold add_product(twofold, double, double)


def mix(mdp, const int64_t[::1] pairs, const double[::1] weights, bint dense):
    """Return the one-action rows of a policy that takes the sorted `pairs` with these chances.

    With `dense`, every row of the result lists every state.
    """
    cdef const int64_t[::1] offsets = mdp.offsets
    cdef const int32_t[::1] targets = mdp.next_state
    cdef const double[::1] chances = mdp.probability, rewards = mdp.expected_reward.ravel()
    cdef const uint8_t[::1] terminated = mdp.terminated.view(np.uint8)
    cdef Py_ssize_t states = mdp.states, actions = mdp.actions, count = pairs.shape[0]
    cdef Py_ssize_t s, i, j, pair, target, begin, room = 0, n = 0, work = 0
    cdef bint leaky = mdp.episodic, distinct = not (leaky or mdp.rewards_vary)
    cdef bint merge = dense or count > states or not distinct
    for i in range(count):
        room += offsets[pairs[i] + 1] - offsets[pairs[i]]
    cdef Packer new = Packer(states, states * states if dense else min(room, states * states))
    cdef int32_t *next_state = &new.next_state[0]
    cdef double *probability = &new.probability[0]
    cdef int32_t[::1] slot = np.full(states if merge else 0, -1, np.int32)  # in the newest row
    i = 0
    with nogil:
        for s in range(states):
            begin, new.reward[s] = n, 0
            if dense:
                for j in range(states):
                    next_state[n + j], probability[n + j], slot[j] = j, 0, n + j
                n += states
            while i < count and pairs[i] < (s + 1) * actions:
                if i + AHEAD < count:
                    j = offsets[pairs[i + AHEAD]]
                    prefetch(&targets[j])
                    prefetch(&chances[j])
                    prefetch(&chances[j] + 4)
                    prefetch(&rewards[pairs[i + AHEAD]])
                pair = pairs[i]
                new.reward[s] += weights[i] * rewards[pair]
                if dense and distinct and offsets[pair + 1] - offsets[pair] == states:
                    add_scaled(
                        cpu_path(), probability + begin, weights[i], &chances[offsets[pair]], states
                    )
                elif merge:
                    for j in range(offsets[pair], offsets[pair + 1]):
                        if leaky and terminated[j]:
                            continue
                        target = targets[j]
                        if slot[target] < begin:
                            next_state[n], probability[n], slot[target] = target, 0, n
                            n += 1
                        probability[slot[target]] += weights[i] * chances[j]
                else:
                    for j in range(offsets[pair], offsets[pair + 1]):
                        next_state[n], probability[n] = targets[j], weights[i] * chances[j]
                        n += 1
                pace(&work, 4 + offsets[pair + 1] - offsets[pair])
                i += 1
            new.offsets[s + 1] = n
    return new.finish(states, mdp.discount, leaky, dense)


def advantages(mdp, const int64_t[::1] pairs, const double[::1] values):
    """Return r + discount * P values - values at `pairs`, summed in twice the precision.

    Also returns the greatest mean of |reward| among them.
    """
    cdef const int64_t[::1] offsets = mdp.offsets
    cdef const int32_t[::1] targets = mdp.next_state
    cdef const uint8_t[::1] terminated = mdp.terminated.view(np.uint8)
    cdef bint by_outcome = mdp.rewards_vary
    cdef const double[::1] chances = mdp.probability
    cdef const double[::1] rewards = mdp.reward if by_outcome else mdp.expected_reward.ravel()
    cdef Py_ssize_t i, j, pair, actions = mdp.actions, work = 0
    cdef double size, most = 0, discount = mdp.discount
    cdef twofold future, total
    result = np.empty(pairs.shape[0])
    cdef double[::1] out = result
    with nogil:
        for i in range(pairs.shape[0]):
            pair = pairs[i]
            future, total, size = twofold(0, 0), twofold(-values[pair // actions], 0), 0
            for j in range(offsets[pair], offsets[pair + 1]):
                if not terminated[j]:
                    future = add_product(future, chances[j], values[targets[j]])
                if by_outcome:
                    total = add_product(total, chances[j], rewards[j])
                    size += fabs(chances[j] * rewards[j])
            if not by_outcome:
                total, size = add_product(total, 1, rewards[pair]), fabs(rewards[pair])
            total = add_product(total, discount, future.high)
            out[i] = total.high + (total.low + discount * future.low)
            most = max(most, size)
            pace(&work, 4 * (1 + offsets[pair + 1] - offsets[pair]))
    return result, most

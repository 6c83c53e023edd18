"""Read some pairs of an MDP straight from its outcomes, at no cost for the other pairs."""

from libc.math cimport fabs
from libc.stdint cimport int32_t, int64_t, uint8_t

import numpy as np

from ptql._dispatch cimport cpu_path
from ptql._bellman cimport AHEAD, Packer, add_scaled, lists_every_state, pace, prefetch

cdef extern from "twofold.h" nogil:
    ctypedef struct twofold:
        double high, low

    twofold add_product(twofold, double, double)


def mix(mdp, const int64_t[::1] pairs, const double[::1] weights, bint dense):
    """Return the one-action rows of a policy that takes the sorted `pairs` with these chances.

    With `dense`, every row of the result lists every state. Also returns the most terms that were
    added into one probability, or more.
    """
    cdef const int64_t[::1] offsets = mdp.offsets
    cdef const int32_t[::1] targets = mdp.next_state
    cdef const double[::1] chances = mdp.probability, rewards = mdp.expected_reward.ravel()
    cdef const uint8_t[::1] terminated = mdp.terminated.view(np.uint8)
    cdef Py_ssize_t states = mdp.states, actions = mdp.actions, count = pairs.shape[0]
    cdef Py_ssize_t s, i, j, pair, target, begin, end, terms, most = 0, room = 0, n = 0, work = 0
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
            begin, terms, new.reward[s] = n, 0, 0
            if dense:
                for j in range(states):
                    next_state[n + j], probability[n + j], slot[j] = j, 0, n + j
                n += states
            while i < count and pairs[i] < (s + 1) * actions:
                if i + 2 * AHEAD < count:
                    prefetch(&offsets[pairs[i + 2 * AHEAD]])
                    j = offsets[pairs[i + AHEAD]]
                    prefetch(&targets[j])
                    prefetch(&chances[j])
                    prefetch(&chances[j] + 4)
                    prefetch(&rewards[pairs[i + AHEAD]])
                pair = pairs[i]
                new.reward[s] += weights[i] * rewards[pair]
                j, end, terms = offsets[pair], offsets[pair + 1], terms + 1
                if dense and not leaky and end - j == states and (
                    distinct or lists_every_state(&targets[j], states)
                ):
                    add_scaled(cpu_path(), probability + begin, weights[i], &chances[j], states)
                elif merge:
                    target = -1
                    for j in range(offsets[pair], end):
                        if leaky and terminated[j]:
                            continue
                        terms += targets[j] == target
                        target = targets[j]
                        if slot[target] < begin:
                            next_state[n], probability[n], slot[target] = target, 0, n
                            n += 1
                        probability[slot[target]] += weights[i] * chances[j]
                else:
                    for j in range(offsets[pair], end):
                        next_state[n], probability[n] = targets[j], weights[i] * chances[j]
                        n += 1
                pace(&work, 4 + end - offsets[pair])
                i += 1
            new.offsets[s + 1], most = n, max(most, terms)
    return new.finish(states, mdp.discount, leaky, dense), most


def advantages(mdp, const int64_t[::1] pairs, const double[::1] values, const double[::1] weights):
    """Return r + discount * P values - values at `pairs`, summed in twice the precision.

    With `weights`, their sum for each state is returned instead. Also returns the greatest mean
    of |reward| among the pairs.
    """
    cdef const int64_t[::1] offsets = mdp.offsets
    cdef const int32_t[::1] targets = mdp.next_state
    cdef const uint8_t[::1] terminated = mdp.terminated.view(np.uint8)
    cdef bint by_outcome = mdp.rewards_vary
    cdef const double[::1] chances = mdp.probability
    cdef const double[::1] rewards = mdp.reward if by_outcome else mdp.expected_reward.ravel()
    cdef Py_ssize_t i, j, pair, actions = mdp.actions, work = 0
    cdef double size, most = 0, discount = mdp.discount
    cdef twofold future, total, mixed = twofold(0, 0)
    cdef bint weighted = weights is not None
    result = np.empty(values.shape[0] if weighted else pairs.shape[0])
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
            total.low += discount * future.low
            if weighted:
                if i > 0 and pair // actions != pairs[i - 1] // actions:
                    mixed = twofold(0, 0)
                mixed = add_product(mixed, weights[i], total.high)
                mixed.low += weights[i] * total.low
                out[pair // actions] = mixed.high + mixed.low
            else:
                out[i] = total.high + total.low
            most = max(most, size)
            pace(&work, 4 * (1 + offsets[pair + 1] - offsets[pair]))
    return result, most

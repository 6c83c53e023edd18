"""Read some pairs of an MDP straight from its outcomes, at no cost for the other pairs."""

from libc.math cimport fabs
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memset

import numpy as np

from ptql._kernels.common.dispatch cimport cpu_path
from ptql._kernels.planning.bellman cimport AHEAD, Packer, add_scaled, prefetch
from ptql._kernels.common.pacing cimport pace

cdef extern from "planning/double_double.h" nogil:
    ctypedef struct double_double:
        double high, low

    double_double add_term(double_double, double)
    double_double add_product(double_double, double, double)
    void add_products(int, double_double *, const double *, const double *, Py_ssize_t)


def mix(mdp, const int64_t[::1] pairs, const double[::1] weights):
    """Return the one-action rows of a policy that takes the sorted `pairs` with these chances.

    Also returns the most terms that were added into one probability, or more, and the most
    outcomes of any of the pairs.
    """
    cdef const int64_t[::1] offsets = mdp.offsets
    cdef const int32_t[::1] targets = mdp.next_state
    cdef const double[::1] chances = mdp.probability, rewards = mdp.expected_reward.ravel()
    cdef const uint8_t[::1] terminated = mdp.terminated
    cdef Py_ssize_t states = mdp.states, actions = mdp.actions, count = pairs.shape[0]
    cdef Py_ssize_t s, i, j, pair, target, begin, end, terms, most = 0, room = 0, n = 0
    cdef double work = 0
    cdef bint leaky = mdp.episodic, distinct = not (leaky or mdp.rewards_vary)
    cdef Py_ssize_t widest = 0
    for i in range(count):
        room += offsets[pairs[i] + 1] - offsets[pairs[i]]
        widest = max(widest, offsets[pairs[i] + 1] - offsets[pairs[i]])
    cdef bint dense = 3 * room >= states * states  # full rows sweep 3 times as fast
    cdef bint merge = not dense and (count > states or not distinct)
    cdef bint scattered = 2 * count <= states * actions
    cdef bint shared = distinct and targets.shape[0] == states * actions * states
    cdef double weight
    cdef int path = cpu_path()
    cdef Packer new = Packer(states, states * states if dense else room)
    cdef int32_t *next_state = &new.next_state[0]
    cdef double *probability = &new.probability[0]
    cdef int32_t[::1] slot = np.full(states if merge else 0, -1, np.int32)  # in the newest row
    i = 0
    with nogil:
        for s in range(states):
            begin, terms, new.reward[s] = n, 0, 0
            if dense:
                memset(probability + n, 0, states * sizeof(double))
                for j in range(0 if shared else states):
                    next_state[n + j] = j
                n += states
            while i < count and pairs[i] < (s + 1) * actions:
                if scattered and i + 2 * AHEAD < count:
                    prefetch(&offsets[pairs[i + 2 * AHEAD]])
                    j = offsets[pairs[i + AHEAD]]
                    prefetch(&targets[j])
                    prefetch(&chances[j])
                    prefetch(&chances[j] + 4)
                    prefetch(&rewards[pairs[i + AHEAD]])
                pair = pairs[i]
                new.reward[s] += weights[i] * rewards[pair]
                j, end, terms = offsets[pair], offsets[pair + 1], terms + 1
                if dense and distinct and end - j == states:
                    add_scaled(path, probability + begin, weights[i], &chances[j], states)
                elif dense:
                    target, weight = -1, weights[i]
                    for j in range(offsets[pair], end):
                        terms += targets[j] == target
                        target = targets[j]
                        if not (leaky and terminated[j]):
                            probability[begin + target] += weight * chances[j]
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
    if shared:  # every row of the MDP lists every state, as ours do
        new.arrays = new.arrays[0], mdp.next_state, *new.arrays[2:]
    return new.finish(states, mdp.discount, leaky, dense), most, widest


def advantages(
    mdp, const int64_t[::1] pairs, const double[::1] weights, const double[::1] values,
    const double[::1] base, Py_ssize_t widest,
):
    """Return r + discount * P values - base at the sorted `pairs`, in twice the precision.

    With `weights`, their mean for each state is returned instead. Also returns a bound on the sum
    of the terms' magnitudes. No pair may have more than `widest` outcomes.
    """
    cdef const int64_t[::1] offsets = mdp.offsets
    cdef const int32_t[::1] targets = mdp.next_state
    cdef const uint8_t[::1] terminated = mdp.terminated
    cdef bint by_outcome = mdp.rewards_vary, distinct = not (by_outcome or mdp.episodic)
    cdef const double[::1] chances = mdp.probability
    cdef const double[::1] rewards = mdp.reward if by_outcome else mdp.expected_reward.ravel()
    cdef Py_ssize_t i, j, n, pair, first, state = 0, actions = mdp.actions
    cdef double work = 0, mass = 0, size, most = 0, largest = 0, discount = mdp.discount
    cdef double_double future, total, row_sum, mixed = double_double(0, 0)
    cdef double_double sums[2]
    cdef bint weighted = weights is not None
    cdef int path = cpu_path()
    result = np.empty(values.shape[0] if weighted else pairs.shape[0])
    cdef double[::1] out = result, onward = np.empty(widest)
    with nogil:
        for i in range(values.shape[0]):
            largest = max(largest, fabs(values[i]), fabs(base[i]))
        for i in range(pairs.shape[0]):
            pair = pairs[i]
            while pair >= (state + 1) * actions:
                state, mixed, mass = state + 1, double_double(0, 0), 0
            first, n = offsets[pair], offsets[pair + 1] - offsets[pair]
            total, size = double_double(-base[state], 0), 0
            sums[0] = sums[1] = double_double(0, 0)
            if distinct and n == values.shape[0]:
                add_products(path, sums, &chances[first], &values[0], n)
            else:
                for j in range(n):
                    onward[j] = 0 if terminated[first + j] else values[targets[first + j]]
                add_products(path, sums, &chances[first], &onward[0], n)
            future, row_sum = sums[0], sums[1]
            if by_outcome:
                sums[0] = total
                add_products(path, sums, &chances[first], &rewards[first], n)
                total = sums[0]
                for j in range(first, first + n):
                    size += fabs(chances[j] * rewards[j])
            else:
                size, total = fabs(rewards[pair]), add_product(total, rewards[pair], row_sum.high)
                total.low += rewards[pair] * row_sum.low
            total = add_product(total, discount, future.high)
            total.low += discount * future.low
            if weighted:
                mixed = add_product(mixed, weights[i], total.high)
                mixed.low += weights[i] * total.low
                mass += weights[i]
                out[state] = (mixed.high + mixed.low) / mass
            else:
                out[i] = total.high + total.low
            most = max(most, size)
            pace(&work, 4 * (1 + n))
    return result, most + 2 * largest

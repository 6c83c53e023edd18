"""Select and reorder the rows of a model, so that sweeps over them are cheap and effective."""

from libc.stdint cimport int32_t, int64_t, uint8_t

import numpy as np

from ptql._kernels.planning.bellman cimport AHEAD, Packer, Rows, prefetch, rows
from ptql._kernels.common.pacing cimport pace

cdef enum:
    ON_PATH = 1
    PLACED = 2


cdef class Follower:
    """The one-action rows of a changing policy. Short rows are packed, to be read in sequence."""

    cdef Rows model
    cdef object arrays
    cdef bint packed
    cdef readonly Py_ssize_t switched  # states whose action the last call changed
    cdef int64_t[::1] held, first, last, changed
    cdef int32_t[::1] next_state
    cdef double[::1] probability, reward

    def __cinit__(self, Rows model not None, bint packed):
        cdef rows m = model.native
        cdef Py_ssize_t s, pair, width, room = 0
        self.model, self.packed = model, packed
        self.held, self.changed = np.full(m.states, -1), np.empty(m.states, np.int64)
        first, last = np.empty((2, m.states), np.int64)
        reward, next_state, probability = np.empty(m.states), model.next_state, model.probability
        self.first, self.last, self.reward = first, last, reward
        if packed:
            for s in range(m.states):
                width = 0
                for pair in range(s * m.actions, (s + 1) * m.actions):
                    width = max(width, m.last[pair] - m.first[pair])
                self.first[s] = room
                room += width
            self.next_state = next_state = np.empty(room + 1, np.int32)
            self.probability = probability = np.empty(room + 1)
        self.arrays = first, last, next_state, probability, reward

    def follow(self, const int64_t[::1] policy):
        """Return the rows of `policy`. They overwrite those of the last call."""
        cdef rows m = self.model.native
        cdef Py_ssize_t i, s, j, n, pair, count = 0
        cdef double work = 0
        cdef int64_t *changed = &self.changed[0]
        with nogil:
            for s in range(m.states):
                changed[count] = s * m.actions + policy[s]
                count += policy[s] != self.held[s]
                self.held[s] = policy[s]
            for i in range(count):
                pair = changed[i]
                s = <unsigned> pair // <unsigned> m.actions
                self.reward[s] = m.reward[pair]
                if not self.packed:
                    self.first[s], self.last[s] = m.first[pair], m.last[pair]
                    continue
                if i + 2 * AHEAD < count:
                    prefetch(m.first + changed[i + 2 * AHEAD])
                    prefetch(m.reward + changed[i + 2 * AHEAD])
                    j = m.first[changed[i + AHEAD]]
                    prefetch(m.next_state + j)
                    prefetch(m.probability + j)
                    prefetch(m.probability + j + 4)
                n = self.first[s]
                for j in range(m.first[pair], m.last[pair]):
                    self.next_state[n], self.probability[n] = m.next_state[j], m.probability[j]
                    n += 1
                self.last[s] = n
                pace(&work, 16 + n - self.first[s])
        self.switched = count
        return Rows(m.states, *self.arrays, m.discount, self.model.leaky, m.dense)


def renumber(Rows model, const int32_t[::1] order):
    """Return rows with the same fixed point, in which the state order[i] is called i.

    Each row is solved for its own state, which removes self-loops, and takes in the discount.
    """
    cdef rows m = model.native
    cdef Py_ssize_t i, j, s, a, pair, begin, n = 0
    cdef double work = 0, stay, scale
    cdef int32_t[::1] rank = np.empty(m.states, np.int32)
    cdef Packer new = Packer(m.states * m.actions, model.outcomes)
    cdef int32_t *next_state = &new.next_state[0]
    cdef double *probability = &new.probability[0]
    with nogil:
        for i in range(m.states):
            rank[order[i]] = i
        for i in range(m.states):
            if i + 2 * AHEAD < m.states:
                prefetch(m.first + order[i + 2 * AHEAD] * m.actions)
                prefetch(m.reward + order[i + 2 * AHEAD] * m.actions)
                j = m.first[order[i + AHEAD] * m.actions]
                prefetch(m.next_state + j)
                prefetch(m.probability + j)
                prefetch(m.probability + j + 8)
            s = order[i]
            for a in range(m.actions):
                pair, begin, stay, scale = s * m.actions + a, n, 0, 1
                for j in range(m.first[pair], m.last[pair]):
                    next_state[n] = rank[m.next_state[j]]
                    probability[n] = m.discount * m.probability[j]
                    if next_state[n] == i:
                        stay += probability[n]
                    else:
                        n += probability[n] > 0
                if stay >= 1 - 1e-13:  # too near a sure loop to solve for
                    next_state[n], probability[n] = i, stay
                    n += 1
                elif stay > 0:
                    scale = 1 / (1 - stay)
                    for j in range(begin, n):
                        probability[j] *= scale
                new.offsets[i * m.actions + a + 1] = n
                new.reward[i * m.actions + a] = scale * m.reward[pair]
                pace(&work, 4 * (1 + n - begin))
    return new.finish(m.states, 1, True, False)


def successors_first(Rows model):
    """Return the states, each after all others that it leads to; or None if some form a cycle."""
    cdef rows m = model.native
    cdef Py_ssize_t root, s, j, pair, target, depth, count = 0
    cdef double work = 0
    result = np.empty(m.states, np.int32)
    cdef int32_t[::1] order = result
    cdef int64_t[:, ::1] path = np.empty((m.states, 2), np.int64)  # the pair and outcome taken
    cdef uint8_t[::1] marks = np.zeros(m.states, np.uint8)
    with nogil:
        for root in range(m.states):
            if marks[root] == PLACED:
                continue
            s, pair, depth = root, root * m.actions, 0
            j, marks[s] = m.first[pair], ON_PATH
            while True:
                pace(&work, 2)
                if j < m.last[pair]:
                    target, j = m.next_state[j], j + 1
                    if marks[target] == PLACED or target == s or m.probability[j - 1] == 0:
                        continue
                    if marks[target] == ON_PATH:
                        with gil:
                            return None
                    path[depth, 0], path[depth, 1] = pair, j
                    s, pair, depth = target, target * m.actions, depth + 1
                    j, marks[s] = m.first[pair], ON_PATH
                elif pair + 1 < (s + 1) * m.actions:
                    pair, j = pair + 1, m.first[pair + 1]
                else:
                    order[count], marks[s], count = s, PLACED, count + 1
                    if depth == 0:
                        break
                    depth -= 1
                    pair, j = path[depth, 0], path[depth, 1]
                    s = <unsigned> pair // <unsigned> m.actions
    return result


def spread(
    Rows model, const int64_t[::1] seeds, const double[::1] priority=None, int32_t[::1] need=None
):
    """Search breadth first against the transitions, from the seeds.

    Seeds of one `priority` start together, when the earlier ones have reached all that they can.
    A state s is reached once need[s] of its pairs, or else one, lead to reached states.
    Returns the reached states in order, and which pairs did so before their state was reached.
    """
    cdef rows m = model.native
    cdef Py_ssize_t j, s, pair, target, i = 0, head = 0, count = 0
    cdef double work = 0
    order_array, used_array = np.empty(m.states, np.int32), np.zeros(m.states * m.actions, np.uint8)
    cdef int32_t[::1] order = order_array, bounds = np.zeros(m.states + 2, np.int32)
    cdef int32_t[::1] sources = np.empty(model.outcomes + 1, np.int32)
    cdef uint8_t[::1] used = used_array
    cdef bint staged = priority is not None
    if need is None:
        need = np.ones(m.states, np.int32)
    with nogil:
        for pair in range(m.states * m.actions):
            for j in range(m.first[pair], m.last[pair]):
                bounds[m.next_state[j] + 2] += m.probability[j] > 0
            pace(&work, 4 * (1 + m.last[pair] - m.first[pair]))
        for s in range(m.states):
            bounds[s + 2] += bounds[s + 1]
        for pair in range(m.states * m.actions):
            for j in range(m.first[pair], m.last[pair]):
                if m.probability[j] > 0:
                    sources[bounds[m.next_state[j] + 1]] = pair
                    bounds[m.next_state[j] + 1] += 1
            pace(&work, 4 * (1 + m.last[pair] - m.first[pair]))
        for i in range(seeds.shape[0]):
            if need[seeds[i]] > 0:
                need[seeds[i]], order[count] = 0, seeds[i]
                count += 1
            if i + 1 < seeds.shape[0] and not (staged and priority[i + 1] != priority[i]):
                continue
            while head < count:
                target = order[head]
                head += 1
                for j in range(bounds[target], bounds[target + 1]):
                    pair = sources[j]
                    s = <unsigned> pair // <unsigned> m.actions
                    if need[s] > 0 and not used[pair]:
                        used[pair] = True
                        need[s] -= 1
                        if need[s] == 0:
                            order[count] = s
                            count += 1
                pace(&work, 4 * (1 + bounds[target + 1] - bounds[target]))
    return order_array[:count], used_array.view(bool)

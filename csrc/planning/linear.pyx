"""The linear system v = r + discount * P v, for rows of one action."""

from libc.stdint cimport int32_t

import numpy as np

from ptql._kernels.planning.bellman cimport Rows, rows
from ptql._kernels.common.pacing cimport pace


def separator(Rows chain):
    """Return how many states it takes, at most, to part the earlier states from the later ones.

    The moves that cross a cut in one direction are covered by their sources, or by their targets.
    """
    cdef rows m = chain.native
    cdef Py_ssize_t s, j, t
    cdef double work = 0
    own = np.arange(m.states, dtype=np.int32)
    reach = np.tile(own, (4, 1))  # last target, first source, first target and last source
    cdef int32_t[:, ::1] r = reach
    with nogil:
        for s in range(m.states):
            for j in range(m.first[s], m.last[s]):
                t = m.next_state[j]
                r[0, s], r[1, t] = max(r[0, s], t), min(r[1, t], s)
                r[2, s], r[3, t] = min(r[2, s], t), max(r[3, t], s)
            pace(&work, 4 * (1 + m.last[s] - m.first[s]))
    across = [np.abs(own + 1 - np.bincount(ends, minlength=m.states).cumsum()) for ends in reach]
    return int(max(np.minimum(across[0], across[1]).max(), np.minimum(across[2], across[3]).max()))


def system(Rows chain):
    """Return I - discount * P as a dense array."""
    cdef rows m = chain.native
    cdef Py_ssize_t s, j
    cdef double work = 0
    result = np.identity(m.states)
    cdef double[:, ::1] matrix = result
    with nogil:
        for s in range(m.states):
            for j in range(m.first[s], m.last[s]):
                matrix[s, m.next_state[j]] -= m.discount * m.probability[j]
            pace(&work, 1 + m.last[s] - m.first[s])
    return result


def trace(Rows chain):
    """Return the values of a chain with at most one outcome a state, by following its paths."""
    cdef rows m = chain.native
    cdef Py_ssize_t start, s, i, length
    cdef double work = 0, value, factor
    values_array = np.empty(m.states)
    cdef double[::1] values = values_array
    cdef int32_t[::1] path = np.empty(m.states, np.int32), origin = np.full(m.states, -1, np.int32)
    with nogil:
        for start in range(m.states):
            s, length = start, 0
            while origin[s] < 0:
                origin[s] = start
                if m.first[s] == m.last[s]:
                    values[s] = m.reward[s]
                    break
                path[length], s = s, m.next_state[m.first[s]]
                length += 1
            if origin[s] == start and m.first[s] < m.last[s] and length:  # the path met itself
                value, factor = 0, 1
                for i in range(length - 1, -1, -1):
                    value = m.reward[path[i]] + step(&m, path[i]) * value
                    factor *= step(&m, path[i])
                    if path[i] == s:
                        break
                values[s] = value / max(1 - factor, 1e-16)
            value = values[s]
            for i in range(length - 1, -1, -1):
                values[path[i]] = value = m.reward[path[i]] + step(&m, path[i]) * value
            pace(&work, 8 * (1 + length))
    return values_array


cdef inline double step(const rows *m, Py_ssize_t s) noexcept nogil:
    return m.discount * m.probability[m.first[s]]

"""Solvers of v = r + discount * P v, for rows of one action."""

from libc.math cimport fabs
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy

import numpy as np

from ptql._kernels.common.dispatch cimport cpu_path
from ptql._kernels.planning.bellman cimport Rows, add_scaled, rows, sweep
from ptql._kernels.common.pacing cimport pace

cdef extern from "planning/linear.h" nogil:
    void inner_product(int, const double *, const double *, Py_ssize_t, double *)
    double significant(double)
    void substitute(
        int, double *, Py_ssize_t, Py_ssize_t, const double *, const int64_t *, const double *,
        double *,
    )


def envelope(Rows chain):
    """Return the multiplications and the entries that `eliminate` needs, at most."""
    cdef rows m = chain.native
    cdef Py_ssize_t s, j, left, right = 0
    cdef double work = 0, cost = 0
    cdef int64_t[::1] stored = np.zeros(m.states + 1, np.int64)  # by the rows before each one
    with nogil:
        for s in range(m.states):
            left, right = s, max(right, s)
            if m.last[s] - m.first[s] == m.states:
                left, right = 0, m.states - 1
            else:
                for j in range(m.first[s], m.last[s]):
                    left, right = min(left, m.next_state[j]), max(right, m.next_state[j])
            cost += stored[s] - stored[left] + 16 * (right - left)
            stored[s + 1] = stored[s] + right - s
            pace(&work, 1 + m.last[s] - m.first[s])
    return cost, stored[m.states]


def eliminate(Rows chain, Py_ssize_t entries):
    """Return the values, by Gaussian elimination within the envelope of the rows.

    I - discount * P is diagonally dominant, so no pivoting is needed.
    """
    cdef rows m = chain.native
    cdef Py_ssize_t s, j, k, left, right = 0
    cdef double work = 0, value, scale, rest
    cdef int path = cpu_path()
    values_array = np.empty(m.states)
    cdef double[::1] values = values_array, scratch = np.zeros(m.states + entries + 1)
    cdef double *row = &scratch[0]
    cdef double *upper = row + m.states  # how each value depends on later ones
    cdef int64_t[::1] start = np.zeros(m.states + 1, np.int64)
    with nogil:
        for s in range(m.states):
            left, right, value = s, max(right, s), m.reward[s]
            if m.dense and m.last[s] - m.first[s] == m.states:
                left, right = 0, m.states - 1
                add_scaled(path, row, m.discount, m.probability + m.first[s], m.states)
            else:
                for j in range(m.first[s], m.last[s]):
                    row[m.next_state[j]] += m.discount * m.probability[j]
                    left, right = min(left, m.next_state[j]), max(right, m.next_state[j])
            substitute(path, row, left, s, upper, &start[0], &values[0], &value)
            scale = 1 / max(1 - row[s], 1e-16)
            for k in range(right - s):
                upper[start[s] + k] = scale * significant(row[s + 1 + k])
                row[s + 1 + k] = 0
            values[s], row[s], start[s + 1] = scale * value, 0, start[s] + right - s
            pace(&work, 1 + right - left + (start[s] - start[left]) // 4)
        for s in range(m.states - 2, -1, -1):
            inner_product(path, upper + start[s], &values[s + 1], start[s + 1] - start[s], &rest)
            values[s] += rest
    return values_array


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


cdef inline double dot(const double *x, const double *y, Py_ssize_t n) noexcept nogil:
    cdef double result
    inner_product(cpu_path(), x, y, n, &result)
    return result


cdef int apply(Rows linear, bint in_place, double *x, double *out) except -1 nogil:
    """Set out = x - (a sweep of x)."""
    cdef Py_ssize_t s
    cdef sweep w = sweep(x, out, NULL, NULL, False, False, 0, False, 0)
    if in_place:
        w.values = <double *> memcpy(out, x, linear.states * sizeof(double))
    linear.run(&w, NULL)
    for s in range(linear.states):
        out[s] = x[s] - out[s]
    return 0


cdef bint within(const double *x, Py_ssize_t n, double limit) noexcept nogil:
    cdef Py_ssize_t s
    for s in range(n):
        if not fabs(x[s]) <= limit:
            return False
    return True


def bicgstab(Rows chain, bint in_place, double[::1] r, double aim, Py_ssize_t most):
    """Return x with x - (a sweep of x, without rewards) near `r`, and the sweeps spent.

    `r` has the greatest magnitude 1, and is overwritten. The search ends when the residual, as the
    recurrence has it, is within `aim`; or after `most` sweeps; or when it breaks down or blows up.
    """
    cdef Py_ssize_t s, n = chain.states, sweeps = 0
    cdef double work = 0
    cdef int path = cpu_path()
    cdef Rows linear = chain.with_reward(np.zeros(n))
    solution = np.zeros(n)
    cdef double[::1] x = solution
    cdef double[:, ::1] scratch = np.empty((4, n))
    cdef double *shadow = &scratch[0, 0]
    cdef double *p = &scratch[1, 0]
    cdef double *v = &scratch[2, 0]
    cdef double *t = &scratch[3, 0]
    cdef double rho, previous, alpha, beta, omega, square, product
    with nogil:
        for s in range(n):
            shadow[s] = p[s] = r[s]
        rho = dot(shadow, &r[0], n)
        while sweeps + 2 <= most:
            apply(linear, in_place, p, v)
            sweeps += 1
            alpha = rho / dot(shadow, v, n)
            if not 0 < fabs(alpha) < 1e30:
                break
            add_scaled(path, &x[0], alpha, p, n)
            add_scaled(path, &r[0], -alpha, v, n)
            if within(&r[0], n, aim):
                break
            apply(linear, in_place, &r[0], t)
            sweeps += 1
            square, product = dot(t, t, n), dot(t, &r[0], n)
            omega = product / square
            if not 0 < fabs(omega) < 1e30:
                break
            add_scaled(path, &x[0], omega, &r[0], n)
            add_scaled(path, &r[0], -omega, t, n)
            if within(&r[0], n, aim) or square > 1e12 * n:
                break
            previous, rho = rho, dot(shadow, &r[0], n)
            beta = rho / previous * alpha / omega
            for s in range(n):
                p[s] = r[s] + beta * (p[s] - omega * v[s])
            pace(&work, 2 * chain.outcomes + 8 * n)
    return solution, sweeps

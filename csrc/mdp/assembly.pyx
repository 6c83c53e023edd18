"""The passes over every outcome that build an MDP. Each checks the offsets that it follows."""

from libc.float cimport DBL_EPSILON
from libc.math cimport NAN, fabs
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

cdef extern from *:
    int leading_zeros "__builtin_clzll"(uint64_t) nogil


cdef check(const int64_t[::1] offsets, Py_ssize_t pairs, Py_ssize_t outcomes):
    cdef Py_ssize_t pair
    cdef bint good = offsets.shape[0] == pairs + 1 and offsets[0] == 0
    for pair in range(pairs if good else 0):
        good &= offsets[pair] <= offsets[pair + 1]
    if not (good and offsets[pairs] == outcomes):
        raise ValueError(f"offsets must rise from 0 to {outcomes} over {pairs} pairs")


def count_nonzeros(const double[:, ::1] rows, const uint8_t[::1] allowed, int64_t[::1] counts):
    """Count the entries that are not zero in each allowed row."""
    cdef Py_ssize_t pair, state
    cdef int64_t count
    with nogil:
        for pair in range(min(rows.shape[0], allowed.shape[0], counts.shape[0])):
            count = 0
            for state in range(rows.shape[1] if allowed[pair] else 0):
                count += rows[pair, state] != 0
            counts[pair] = count


def compress(
    const double[:, ::1] rows,
    const int64_t[::1] offsets,
    int32_t[::1] next_state,
    double[::1] probability,
):
    """Copy the entries that `count_nonzeros` counted, with their columns."""
    cdef Py_ssize_t pair, state, at, end, states = rows.shape[1]
    check(offsets, rows.shape[0], min(next_state.shape[0], probability.shape[0]))
    with nogil:
        for pair in range(rows.shape[0]):
            at, end = offsets[pair], offsets[pair + 1]
            if end - at == states:
                for state in range(states):
                    next_state[at + state], probability[at + state] = state, rows[pair, state]
                continue
            for state in range(states):
                if at == end:
                    break
                next_state[at], probability[at] = state, rows[pair, state]
                at += probability[at] != 0
            for at in range(at, end):  # another thread changed the row: have it refused
                next_state[at], probability[at] = 0, -1


cdef inline double checked(double chance) noexcept nogil:
    return chance if chance >= 0 else NAN


cdef inline double short_total(const double* chances, Py_ssize_t count) noexcept nogil:
    cdef double[4] lanes = [0, 0, 0, 0]
    cdef Py_ssize_t group, i
    for group in range(count // 4):
        for i in range(4):
            lanes[i] += checked(chances[4 * group + i])
    cdef double result = (lanes[0] + lanes[2]) + (lanes[1] + lanes[3])
    for i in range(count - count % 4, count):
        result += checked(chances[i])
    return result


cdef double total(const double* chances, Py_ssize_t count) noexcept nogil:
    """Sum by halves, so that the error grows as log(count); NaN if an entry is negative."""
    if count <= 32:
        return short_total(chances, count)
    return total(chances, count // 2) + total(chances + count // 2, count - count // 2)


def first_bad_row(
    const int64_t[::1] offsets,
    const uint8_t[::1] allowed,
    const double[::1] probability,
    double tolerance,
    double[::1] rescaled=None,
):
    """Return the first allowed pair whose row is no distribution within `tolerance`, or -1.

    Rows that are off by more than rounding are divided by their sum, into `rescaled`.
    """
    cdef Py_ssize_t pair, first, count, i, bad = -1
    cdef double mass
    cdef bint rescale = rescaled is not None and rescaled.shape[0] == probability.shape[0]
    check(offsets, allowed.shape[0], probability.shape[0])
    with nogil:
        for pair in range(allowed.shape[0]):
            if not allowed[pair]:
                continue
            first, count = offsets[pair], offsets[pair + 1] - offsets[pair]
            mass = total(&probability[first], count) if count else 0
            if not (count and fabs(mass - 1) <= tolerance):
                bad = pair
                break
            if rescale and fabs(mass - 1) > DBL_EPSILON * (66 - leading_zeros(count)):
                for i in range(first, first + count):
                    rescaled[i] = probability[i] / mass
    return bad


def constant_rows(const int64_t[::1] offsets, const double[::1] values, double[::1] shared):
    """Return whether each row holds one value only, and if so leave those in `shared`."""
    cdef Py_ssize_t pair, i
    cdef bint constant = True
    check(offsets, shared.shape[0], values.shape[0])
    with nogil:
        for pair in range(shared.shape[0]):
            shared[pair] = values[offsets[pair]] if offsets[pair] < offsets[pair + 1] else 0
            for i in range(offsets[pair], offsets[pair + 1]):
                constant &= values[i] == shared[pair]
            if not constant:
                break
    return constant

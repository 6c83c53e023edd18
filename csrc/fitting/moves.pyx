"""The subjects' side of the sampler: their positions in eight chains, and their proposals."""

import numpy as np

from libc.stdint cimport int64_t, uint8_t, uint64_t

from ptql cimport capi
from ptql._kernels.common.dispatch cimport cpu_path

cdef extern from "fitting/moves.h" nogil:
    enum:
        LANES

    ctypedef struct subject:
        Py_ssize_t size, guides
        const double *low
        const double *high
        const double *precision
        const double *shift
        const double *weight
        const void *x
        void *proposed
        void *point
        double *log_ratio
        void *room

    ctypedef struct population:
        const void *mean
        const void *spread

    void *aligned(double *)
    double share_of(double)
    void wander(int, const subject *, population, capi.ptql_stream)
    void carry(int, const subject *, population, population)


def shares(double[::1] x):
    """Replace each number by the share of its range at which its parameter lies."""
    cdef Py_ssize_t i
    with nogil:
        for i in range(x.shape[0]):
            x[i] = share_of(x[i])


cdef inline population law_of(
    const double[:, :, :, ::1] laws, Py_ssize_t group
) noexcept nogil:
    return population(<void *> &laws[group, 0, 0, 0], <void *> &laws[group, 1, 0, 0])


cdef class Subjects:
    """Works in place on the arrays that it is given.

    `x` has shape (subjects, parameters, lanes), and `laws` (groups, mean or spread, parameters,
    lanes). A proposal leaves the parameters to evaluate in the first rows of `points`.
    """

    cdef readonly object points
    cdef double[:, :, ::1] x, proposed, point_rows
    cdef double[:, ::1] log_likelihood, log_ratio
    cdef double[::1] room
    cdef const double[:, :, :, ::1] precision
    cdef const double[:, :, ::1] shift
    cdef const double[:, ::1] weight, bounds
    cdef const int64_t[::1] group
    cdef uint64_t seed_low, seed_high, moves

    def __cinit__(self, x, log_likelihood, guides, bounds, group, seed_low, seed_high):
        self.x, self.log_likelihood, self.group = x, log_likelihood, group
        self.precision, self.shift, self.weight = guides.precision, guides.shift, guides.weight
        self.bounds = bounds
        self.room = np.zeros((self.weight.shape[1] + 1) * (x.shape[1] + 2) ** 2 * LANES)
        self.seed_low, self.seed_high = seed_low, seed_high
        self.proposed, self.log_ratio = np.empty_like(x), np.empty_like(log_likelihood)
        self.point_rows = self.points = np.empty_like(x)

    cdef subject view(self, Py_ssize_t i, Py_ssize_t row) noexcept nogil:
        return subject(
            self.x.shape[1], self.weight.shape[1], &self.bounds[0, 0], &self.bounds[1, 0],
            &self.precision[i, 0, 0, 0], &self.shift[i, 0, 0], &self.weight[i, 0],
            <void *> &self.x[i, 0, 0], <void *> &self.proposed[row, 0, 0],
            <void *> &self.point_rows[row, 0, 0], &self.log_ratio[row, 0], aligned(&self.room[0]))

    cdef void take(
        self, Py_ssize_t i, Py_ssize_t row, const double *values, const uint8_t *accepted
    ) noexcept nogil:
        cdef Py_ssize_t k, lane
        cdef const double *source[2]
        source[0], source[1] = &self.log_likelihood[i, 0], values
        for lane in range(LANES):  # by index, since a branch could not be predicted
            self.log_likelihood[i, lane] = source[accepted[lane]][lane]
        for k in range(self.x.shape[1]):
            source[0], source[1] = &self.x[i, k, 0], &self.proposed[row, k, 0]
            for lane in range(LANES):
                self.x[i, k, lane] = source[accepted[lane]][lane]

    def wander(self, const int64_t[::1] chosen, const double[:, :, :, ::1] laws):
        """Propose a move of each of these subjects on its own."""
        cdef Py_ssize_t row, i
        cdef subject s
        cdef capi.ptql_stream stream
        self.moves += 1
        with nogil:
            for row in range(chosen.shape[0]):
                i = chosen[row]
                s = self.view(i, row)
                stream = capi.ptql_seed128(
                    self.seed_low, self.seed_high, self.moves * self.x.shape[0] + i)
                wander(cpu_path(), &s, law_of(laws, self.group[i]), stream)

    def settle(self, const int64_t[::1] chosen, const double[:, ::1] values):
        """Accept or reject those moves, given their log-likelihoods."""
        cdef Py_ssize_t row, lane
        cdef uint8_t accepted[LANES]
        with nogil:
            for row in range(chosen.shape[0]):
                for lane in range(LANES):
                    accepted[lane] = (
                        values[row, lane] + self.log_ratio[row, lane]
                        > self.log_likelihood[chosen[row], lane])
                self.take(chosen[row], row, &values[row, 0], accepted)

    def carry(self, const double[:, :, :, ::1] before, const double[:, :, :, ::1] after):
        """Propose that all subjects follow a change in their group's law."""
        cdef Py_ssize_t i
        cdef subject s
        with nogil:
            for i in range(self.x.shape[0]):
                s = self.view(i, i)
                carry(cpu_path(), &s, law_of(before, self.group[i]), law_of(after, self.group[i]))

    def settle_groups(self, const double[:, ::1] values, double[:, ::1] log_ratio):
        """Add the subjects' part to each group's log ratio, and accept where it is above 0."""
        cdef Py_ssize_t i, lane
        cdef uint8_t accepted[LANES]
        with nogil:
            for i in range(self.x.shape[0]):
                for lane in range(LANES):
                    log_ratio[self.group[i], lane] += (
                        values[i, lane] - self.log_likelihood[i, lane] + self.log_ratio[i, lane])
            for i in range(self.x.shape[0]):
                for lane in range(LANES):
                    accepted[lane] = log_ratio[self.group[i], lane] > 0
                self.take(i, i, &values[i, 0], accepted)

    def sums(self, const double[:, :, :, ::1] laws):
        """Return each group's sums of x - mean and of its square, in the shape of `laws`."""
        result = np.zeros((laws.shape[0], 2, laws.shape[2], LANES))
        cdef double[:, :, :, ::1] out = result
        cdef Py_ssize_t i, j, size = self.x.shape[1] * LANES
        cdef const double *x
        cdef const double *mean
        cdef double *total
        with nogil:
            for i in range(self.x.shape[0]):
                x, mean = &self.x[i, 0, 0], &laws[self.group[i], 0, 0, 0]
                total = &out[self.group[i], 0, 0, 0]
                for j in range(size):
                    total[j] += x[j] - mean[j]
                    total[size + j] += (x[j] - mean[j]) * (x[j] - mean[j])
        return result

"""Many small BFGS searches at once. The caller evaluates their trial points in one batch."""

import numpy as np

from libc.math cimport fabs, isfinite
from libc.stdint cimport int64_t, uint8_t

cdef extern from "fitting/lanes.h":
    enum:
        LANES
        MOST_PARAMETERS

cdef double LONGEST_STEP = 1.0  # a longer one can jump onto a plateau, where no slope leads back


cdef class Ascent:
    """Searches for maxima from `starts`, of shape (rows, parameters, lanes).

    A search ends once a step gains less than `tolerance`, and the next promises no more.
    """

    cdef readonly object trial, best, height, inverse, done
    cdef double[:, :, ::1] trials, points, gradients, directions
    cdef double[:, :, :, ::1] inverses
    cdef double[:, ::1] heights, lengths
    cdef uint8_t[:, ::1] finished
    cdef double tolerance

    def __cinit__(self, starts, double tolerance):
        rows, size, _ = starts.shape
        self.tolerance = tolerance
        self.trials = self.trial = np.array(starts, order="C")
        self.points = self.best = self.trial.copy()
        self.heights = self.height = np.full((rows, LANES), -np.inf)
        self.inverses = self.inverse = np.tile(np.eye(size), (rows, LANES, 1, 1))
        self.finished = self.done = np.zeros((rows, LANES), np.uint8)
        self.gradients, self.directions = np.zeros((2, rows, LANES, size))
        self.lengths = np.zeros((rows, LANES))

    def tell(
        self, const int64_t[::1] rows, const double[:, ::1] values, const double[:, :, ::1] slopes
    ):
        """Take the values and gradients at these rows' trial points, and set the next ones."""
        cdef Py_ssize_t i, lane
        with nogil:
            for i in range(rows.shape[0]):
                for lane in range(LANES):
                    if not self.finished[rows[i], lane]:
                        self.advance(rows[i], lane, values[i, lane], &slopes[i, 0, lane])

    cdef void advance(
        self, Py_ssize_t row, Py_ssize_t lane, double value, const double *slope
    ) noexcept nogil:
        cdef Py_ssize_t j, k, size = self.points.shape[1]
        cdef double *gradient = &self.gradients[row, lane, 0]
        cdef double *direction = &self.directions[row, lane, 0]
        cdef double *inverse = &self.inverses[row, lane, 0, 0]
        cdef double length = self.lengths[row, lane], gain = value - self.heights[row, lane]
        cdef double promise = 0, longest = 0, total = value
        cdef double step[MOST_PARAMETERS]
        cdef double change[MOST_PARAMETERS]
        for k in range(size):
            step[k], change[k] = length * direction[k], gradient[k] - slope[k * LANES]
            promise += step[k] * gradient[k]
            total += slope[k * LANES]
        if isfinite(total) and gain >= 1e-4 * promise:
            if length > 0:
                learn_curvature(inverse, step, change, size)
            self.heights[row, lane], promise = value, 0
            for k in range(size):
                self.points[row, k, lane] = self.trials[row, k, lane]
                gradient[k] = slope[k * LANES]
            for k in range(size):
                direction[k] = 0
                for j in range(size):
                    direction[k] += inverse[k * size + j] * gradient[j]
                promise += direction[k] * gradient[k]
                longest = max(longest, fabs(direction[k]))
            length = LONGEST_STEP / max(longest, LONGEST_STEP)
            self.finished[row, lane] = max(gain, promise) < self.tolerance
        else:  # back to the top of the parabola through both ends
            length *= min(0.5, max(0.1, promise / (2 * (promise - gain)))) if gain < 0 else 0.25
            self.finished[row, lane] = not promise > 0.01 * self.tolerance
        self.lengths[row, lane] = length
        for k in range(size):
            self.trials[row, k, lane] = self.points[row, k, lane] + length * direction[k]


cdef void learn_curvature(
    double *inverse, const double *step, const double *change, Py_ssize_t size
) noexcept nogil:
    cdef Py_ssize_t j, k
    cdef double along = 0, weighted = 0, scale
    cdef double image[MOST_PARAMETERS]
    for k in range(size):
        image[k] = 0
        for j in range(size):
            image[k] += inverse[k * size + j] * change[j]
        along += step[k] * change[k]
        weighted += image[k] * change[k]
    if not along > 1e-10 * weighted + 1e-100:  # no bend ahead: try longer steps
        for k in range(size * size):
            inverse[k] *= 2
        return
    scale = (1 + weighted / along) / along
    for k in range(size):
        for j in range(size):
            inverse[k * size + j] += (
                scale * step[k] * step[j] - (image[k] * step[j] + step[k] * image[j]) / along)

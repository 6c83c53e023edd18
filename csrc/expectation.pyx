"""Expected valuations over the noise and the choice of action."""

from cpython.exc cimport PyErr_CheckSignals
from libc.time cimport CLOCKS_PER_SEC, clock, clock_t

from ptql._dispatch cimport cpu_path

import numpy as np

cdef extern from "expectation.h" nogil:
    double expect(const perception *, const double *, double, double *)
    double steadiness(const perception *, const double *, const double *, double)


cdef class Outlooks:
    """Outlook i is E u(shift[i] + scale * x), with x the value perceived in state[i]."""

    def __init__(
        self, Curve curve not None, double scale, double half_width, double epsilon, state, shift
    ):
        self.curve, self.scale, self.half_width, self.epsilon = curve, scale, half_width, epsilon
        self.state, self.shift = state, shift

    cdef double[::1] prepare(self, perception *p, Py_ssize_t actions):
        """Fill `p`, and return the scratch memory that it points to."""
        cdef double[::1] scratch = np.empty(SCRATCH_PER_ACTION * actions)
        p[0] = perceive(
            &self.curve.native, self.scale, self.half_width, self.epsilon, actions, cpu_path(),
            &scratch[0],
        )
        return scratch

    def evaluate(self, const double[:, ::1] q, double[::1] values, double[:, ::1] gradients):
        """Fill `values`, and `gradients` by the rows of q; one row there is mere scratch."""
        cdef perception p
        _scratch = self.prepare(&p, q.shape[1])
        cdef Py_ssize_t i = 0, count = self.state.shape[0], batch = 1 + 1024 // p.actions
        cdef bint keep = gradients.shape[0] > 1
        cdef clock_t deadline
        while i < count:
            with nogil:
                deadline = 0
                while i < count:
                    values[i] = expect(
                        &p, &q[self.state[i], 0], self.shift[i], &gradients[i * keep, 0]
                    )
                    i += 1
                    if i % batch == 0:
                        deadline = deadline or clock() + CLOCKS_PER_SEC // 20
                        if clock() > deadline:
                            break
            PyErr_CheckSignals()

    def steadiness(self, const double[:, ::1] start, const double[:, ::1] end, double[::1] out):
        cdef perception p
        _scratch = self.prepare(&p, start.shape[1])
        cdef Py_ssize_t i
        with nogil:
            for i in range(out.shape[0]):
                out[i] = steadiness(
                    &p, &start[self.state[i], 0], &end[self.state[i], 0], self.shift[i]
                )

from libc.stdint cimport int64_t

from ptql._kernels.model.curves cimport Curve
from ptql.capi cimport ptql_valuation


cdef extern from "meanfield/expectation.h" nogil:
    const Py_ssize_t SCRATCH_PER_ACTION
    enum: BLOCK_ACTIONS
    ctypedef struct perception:
        Py_ssize_t actions
        bint values_only
    perception perceive(
        const ptql_valuation *, double, double, int, const double *, double, double, Py_ssize_t,
        int, double *,
    )


cdef class Expectations:
    cdef Curve curve
    cdef double scale, half_width, epsilon, sharpness, smooth
    cdef int law
    cdef const int64_t[::1] state
    cdef const double[::1] facts, shift
    cdef double[::1] prepare(self, perception *p, Py_ssize_t actions)

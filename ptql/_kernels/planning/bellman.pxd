from libc.stdint cimport int32_t, int64_t

cdef extern from "planning/bellman.h" nogil:
    ctypedef struct rows:
        Py_ssize_t states, actions
        const int64_t *first
        const int64_t *last
        const int32_t *next_state
        const double *probability
        const double *reward
        double discount
        bint dense

    ctypedef struct sweep:
        const double *values
        double *out
        int64_t *policy
        double *q
        bint prune, from_zero
        double drift
        bint deflate
        double bias

    ctypedef struct change:
        double low, high, total, size

    bint lists_every_state(const int32_t *, int32_t)
    void add_scaled(int, double *, double, const double *, Py_ssize_t)

cdef extern from *:
    void prefetch "__builtin_prefetch"(const void *) nogil

cdef enum:
    AHEAD = 16  # rows between a prefetch and its use


cdef class Rows:
    cdef rows native
    cdef readonly object first, last, next_state, probability, reward
    cdef readonly Py_ssize_t states, actions, outcomes, widest, depth
    cdef readonly double discount, mean_width
    cdef readonly bint leaky, dense
    cdef readonly list solvers

    cdef int run(self, sweep *w, change *c) except -1 nogil


cdef class Packer:
    cdef object arrays
    cdef int64_t[::1] offsets
    cdef int32_t[::1] next_state
    cdef double[::1] probability, reward

    cdef Rows finish(self, Py_ssize_t states, double discount, bint leaky, bint dense)

from cpython.exc cimport PyErr_CheckSignals

cdef extern from "common/clock.h" nogil:
    double now "clock_seconds"()


cdef inline int pace(double *since_pause, double nanoseconds) except -1 nogil:
    """Add an estimate of the work just done, and answer Ctrl-C about every 20 ms of it."""
    since_pause[0] += nanoseconds
    if since_pause[0] > 2e7:
        since_pause[0] = 0
        with gil:
            PyErr_CheckSignals()
    return 0

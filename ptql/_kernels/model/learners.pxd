cimport cython

from ptql.capi cimport ptql_learner

cdef enum:
    MOST_PARAMETERS = 8  # of one part


cdef struct Numbers:
    int count
    double shared[MOST_PARAMETERS]
    const double *own[MOST_PARAMETERS]  # NULL where the agents share the number


@cython.final
cdef class Learners:
    cdef int form, valuation, choice, law
    cdef Numbers of_valuation, of_choice, others
    cdef list curves, keep_alive
    cdef readonly bint alike

    cdef Numbers read(self, numbers) except *
    cdef ptql_learner of_agent(self, Py_ssize_t i) noexcept

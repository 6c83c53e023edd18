from ptql.capi cimport ptql_valuation


cdef extern from "model/curves.h" nogil:
    ctypedef struct curve:
        ptql_valuation u
        ptql_valuation derivative


cdef class Curve:
    cdef curve native
    cdef object keep_alive

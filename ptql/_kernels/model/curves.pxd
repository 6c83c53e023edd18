from ptql.capi cimport ptql_valuation


cdef class Curve:
    cdef ptql_valuation native
    cdef object keep_alive

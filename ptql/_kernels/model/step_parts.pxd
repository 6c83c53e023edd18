from ptql.capi cimport ptql_schedule


cdef class StepSizes:
    cdef ptql_schedule native

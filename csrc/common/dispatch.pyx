"""The CPU path that every kernel uses."""

cdef extern from "common/dispatch.h":
    int ptql_best_path()

cdef int chosen = ptql_best_path()


cdef int cpu_path() noexcept nogil:
    return chosen


def best():
    return ptql_best_path()


def current():
    return chosen


def choose(int path):
    global chosen
    chosen = max(0, min(path, ptql_best_path()))

"""The CPU path that every kernel uses."""

cdef extern from "dispatch.h":
    int best_cpu_path()

cdef int chosen = best_cpu_path()


cdef int cpu_path() noexcept nogil:
    return chosen


def best():
    return best_cpu_path()


def current():
    return chosen


def choose(int path):
    global chosen
    chosen = max(0, min(path, best_cpu_path()))

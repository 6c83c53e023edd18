"""The parts of a step, each callable on its own: step sizes, noise and the argmax."""

import numpy as np

from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int64_t, uint8_t, uint64_t

from ptql cimport capi
from ptql._kernels.common.dispatch cimport cpu_path
from ptql._kernels.model cimport kinds

cdef extern from "model/step_parts.h" nogil:
    double ptql_noise_reach(int, double)
    void fill_noise(int, capi.ptql_stream, int, double, double *, Py_ssize_t)
    void tabulate_law(int, int, int, double *, Py_ssize_t)
    void fill_start(int, capi.ptql_stream, double, double, double *, Py_ssize_t)
    void choose_rows(
        int, capi.ptql_chooser, const double *, Py_ssize_t, int, capi.ptql_stream,
        capi.ptql_entry *, int64_t *)

cdef enum:
    BETWEEN_SIGNALS = 1 << 22


cdef class StepSizes:
    def __cinit__(self, str kind, double parameter, double offset=0, *, bint by_pair=False):
        cdef int clock = capi.PTQL_PAIR_CLOCK if by_pair else capi.PTQL_GLOBAL_CLOCK
        if kind == "harmonic":
            capi.ptql_harmonic(&self.native, parameter, clock)
        elif kind == "polynomial":
            capi.ptql_polynomial(&self.native, parameter, offset, clock)
        elif kind == "constant":
            capi.ptql_constant(&self.native, parameter)
        else:
            raise NotImplementedError(kind)

    def evaluate(self, const double[::1] counts, double[::1] out):
        cdef Py_ssize_t i
        with nogil:
            for i in range(counts.shape[0]):
                out[i] = capi.ptql_step_size(&self.native, counts[i])


def noise_law(str name):
    return kinds.kind_of(kinds.NOISE_LAWS, name)


def noise_reach(int law, double size):
    return ptql_noise_reach(law, size)


def standard_law(int law, bint cumulative, double[::1] y):
    """Replace each point by the density or the CDF there, of the law on [-1, 1]."""
    with nogil:
        tabulate_law(cpu_path(), law, cumulative, &y[0], y.shape[0])


def noise(uint64_t low, uint64_t high, int law, double size, double[::1] out):
    cdef capi.ptql_stream stream = capi.ptql_seed128(low, high, 0)
    cdef Py_ssize_t first
    for first in range(0, out.shape[0], BETWEEN_SIGNALS):
        PyErr_CheckSignals()
        with nogil:
            fill_noise(
                cpu_path(), capi.ptql_skip(stream, first), law, size, &out[first],
                min(out.shape[0] - first, BETWEEN_SIGNALS))


def random_starts(
    uint64_t low, uint64_t high, uint64_t first_run, double least, double most, double[:, ::1] out
):
    """Fill one row for each run, from that run's own stream."""
    cdef Py_ssize_t run
    with nogil:
        for run in range(out.shape[0]):
            fill_start(
                cpu_path(), capi.ptql_seed128(low, high, first_run + run), least, most,
                &out[run, 0], out.shape[1])


def epsilon_greedy(
    uint64_t low, uint64_t high, const double[:, ::1] values, double epsilon, int law,
    double noise_size, int64_t[::1] out,
):
    """Choose in each row; -1 marks a row with NaN, +inf or no finite value."""
    cdef capi.ptql_stream stream = capi.ptql_seed128(low, high, 0)
    cdef Py_ssize_t rows = values.shape[0], width = values.shape[1], first = 0, count
    cdef uint8_t[::1] scratch = np.empty(
        capi.PTQL_TABLE_ENTRIES(1, width) * sizeof(capi.ptql_entry), np.uint8)
    while first < rows:
        PyErr_CheckSignals()
        count = min(rows - first, BETWEEN_SIGNALS // width + 1)
        with nogil:
            choose_rows(
                cpu_path(), capi.ptql_greedy(epsilon, law, noise_size), &values[first, 0], count,
                width, capi.ptql_skip(stream, first), <capi.ptql_entry *> &scratch[0],
                &out[first])
        first += count

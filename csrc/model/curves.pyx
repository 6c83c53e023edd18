"""A valuation in the form that kernels read."""

from cpython.pycapsule cimport PyCapsule_GetContext, PyCapsule_GetName, PyCapsule_GetPointer
from libc.math cimport fabs
from libc.stdint cimport int32_t

from ptql cimport capi
from ptql._kernels.common.dispatch cimport cpu_path
from ptql._kernels.model cimport kinds

cdef extern from "model/curves.h" nogil:
    ctypedef struct ptql_range:
        double least, most

    ctypedef struct ptql_piece:
        pass

    ctypedef struct ptql_table_curve:
        const ptql_piece *pieces
        const int32_t *buckets
        double low, high, buckets_per_unit

    ctypedef struct ptql_callback_curve:
        capi.ptql_function function, slope
        void *user_data
        void *slope_data

    void curve_values(int, const capi.ptql_valuation *, const double *, double *, Py_ssize_t)
    void curve_slopes(int, const capi.ptql_valuation *, const double *, double *, Py_ssize_t)
    ptql_range ptql_slope_range(const capi.ptql_valuation *, double, double)


cdef class Curve:
    """The identity, until a function below makes it something else."""

    def values(self, const double[::1] x, double[::1] out):
        with nogil:
            curve_values(cpu_path(), &self.native, &x[0], &out[0], x.shape[0])

    def slopes(self, const double[::1] x, double[::1] out):
        with nogil:
            curve_slopes(cpu_path(), &self.native, &x[0], &out[0], x.shape[0])

    def slope_ranges(
        self, const double[::1] low, const double[::1] high, double[::1] least, double[::1] most
    ):
        cdef Py_ssize_t i
        cdef ptql_range slopes
        with nogil:
            for i in range(low.shape[0]):
                slopes = ptql_slope_range(&self.native, low[i], high[i])
                least[i], most[i] = slopes.least, slopes.most


cdef Curve make(str kind, const void *parameters, object keep_alive):
    cdef Curve result = Curve()
    result.native = capi.ptql_make_valuation(kinds.kind_of(kinds.VALUATIONS, kind), parameters)
    result.keep_alive = keep_alive
    return result


def formula(str kind, const double[::1] parameters):
    return make(kind, &parameters[0], None)


def table(
    const double[:, ::1] pieces, const int32_t[::1] buckets, double high, double buckets_per_unit
):
    cdef ptql_table_curve u = ptql_table_curve(
        <const ptql_piece *> &pieces[0, 0], &buckets[0], pieces[0, 0], high, buckets_per_unit)
    return make("table", &u, (pieces, buckets))


def solve_tridiagonal(
    const double[::1] below, double[::1] diagonal, double[::1] above, double[::1] right
):
    """Overwrite `right` with the solution. `above` ends in a 0. LAPACK's last bit varies by CPU."""
    cdef Py_ssize_t i, last = right.shape[0] - 1
    cdef double[::1] beyond = above.copy()  # what a swap of rows puts two right of the diagonal
    cdef double factor, lower
    with nogil:
        for i in range(last):
            lower, beyond[i] = below[i], 0
            if fabs(lower) > fabs(diagonal[i]):
                diagonal[i], lower = lower, diagonal[i]
                above[i], diagonal[i + 1] = diagonal[i + 1], above[i]
                beyond[i], above[i + 1] = above[i + 1], 0
                right[i], right[i + 1] = right[i + 1], right[i]
            factor = lower / diagonal[i]
            diagonal[i + 1] -= factor * above[i]
            above[i + 1] -= factor * beyond[i]
            right[i + 1] -= factor * right[i]
        right[last] /= diagonal[last]
        for i in range(last - 1, -1, -1):
            right[i] -= above[i] * right[i + 1]
            right[i] = (right[i] - beyond[i] * right[min(i + 2, last)]) / diagonal[i]


cdef double call_without_data(double x, void *function) noexcept nogil:
    return (<double (*)(double) noexcept nogil> function)(x)


cdef int unpack(object low_level_callable, capi.ptql_function *function, void **data) except -1:
    capsule = tuple.__getitem__(low_level_callable, 0)
    cdef void *pointer = PyCapsule_GetPointer(capsule, PyCapsule_GetName(capsule))
    if low_level_callable.signature == "double (double)":
        function[0], data[0] = call_without_data, pointer
    else:
        function[0], data[0] = <capi.ptql_function> pointer, PyCapsule_GetContext(capsule)
    return 0


def callback(function, slope):
    cdef ptql_callback_curve u = ptql_callback_curve(NULL, NULL, NULL, NULL)
    unpack(function, &u.function, &u.user_data)
    if slope is not None:
        unpack(slope, &u.slope, &u.slope_data)
    return make("callback", &u, (function, slope))

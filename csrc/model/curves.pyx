"""A valuation in the form that kernels read."""

from cpython.pycapsule cimport PyCapsule_GetContext, PyCapsule_GetName, PyCapsule_GetPointer
from libc.stdint cimport int32_t

from ptql cimport capi
from ptql._kernels.common.dispatch cimport cpu_path

cdef extern from "model/curves.h" nogil:
    capi.ptql_valuation table_valuation(const double *, const int32_t *, double, double, double)
    void curve_values(int, const curve *, const double *, double *, Py_ssize_t)
    void curve_slopes(int, const curve *, const double *, double *, Py_ssize_t)
    void slope_range(const curve *, double, double, double *, double *)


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
        with nogil:
            for i in range(low.shape[0]):
                slope_range(&self.native, low[i], high[i], &least[i], &most[i])


cdef Curve wrap(capi.ptql_valuation u, object keep_alive):
    cdef Curve result = Curve()
    result.native.u = u
    result.keep_alive = keep_alive
    return result


def logistic(double height, double steepness, double midpoint):
    return wrap(capi.ptql_logistic(height, steepness, midpoint), None)


def tversky_kahneman(double reference, double loss_aversion, double gain, double loss):
    return wrap(capi.ptql_tversky_kahneman(reference, loss_aversion, gain, loss), None)


def exponential(double aversion):
    return wrap(capi.ptql_exponential(aversion), None)


def table(
    const double[:, ::1] pieces, const int32_t[::1] buckets, double high, double buckets_per_unit
):
    return wrap(
        table_valuation(&pieces[0, 0], &buckets[0], pieces[0, 0], high, buckets_per_unit),
        (pieces, buckets),
    )


cdef double call_without_data(double x, void *function) noexcept nogil:
    return (<double (*)(double) noexcept nogil> function)(x)


cdef capi.ptql_valuation unpack(object low_level_callable) except *:
    capsule = tuple.__getitem__(low_level_callable, 0)
    cdef void *pointer = PyCapsule_GetPointer(capsule, PyCapsule_GetName(capsule))
    if low_level_callable.signature == "double (double)":
        return capi.ptql_callback(call_without_data, pointer)
    return capi.ptql_callback(<capi.ptql_function> pointer, PyCapsule_GetContext(capsule))


def callback(function, derivative):
    cdef Curve result = wrap(unpack(function), (function, derivative))
    if derivative is not None:
        result.native.derivative = unpack(derivative)
    return result

"""Risk measures of one sample, or of each row of a table."""

from cpython.buffer cimport PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from libc.stdint cimport int64_t
from libc.string cimport memset

from ptql._kernels.common.dispatch cimport cpu_path

cdef extern from "Python.h":
    int PyErr_CheckSignals()

cdef extern from "risk/rows.h" nogil:
    enum:
        INTERRUPTED
        OUT_OF_MEMORY

    ctypedef struct risk_job:
        int status
        int64_t work

    ctypedef struct request:
        int measure, omit_nan
        double parameter, sign

    ctypedef struct table:
        const double *data
        Py_ssize_t row_stride, stride

    risk_job new_job(int, int (*)() noexcept nogil)
    Py_ssize_t measure_rows(
        risk_job *, const request *, table, table, Py_ssize_t, Py_ssize_t, double *
    )


cdef int interrupted() noexcept with gil:
    # A signal handler's exception stays set, for `raise_pending`.
    return PyErr_CheckSignals()


cdef int raise_pending() except -1:
    return -1


cdef table as_table(const Py_buffer *view) noexcept:
    cdef Py_ssize_t size = sizeof(double)
    return table(
        <const double *> view.buf,
        view.strides[0] // size if view.ndim == 2 else 0,
        view.strides[view.ndim - 1] // size,
    )


def measure(
    int kind, double parameter, double sign, bint omit_nan, values, weights, double[::1] out
):
    """Return the last row's measure, or NaN if a row is not valid; and the visits to atoms.

    `values` and `weights` are aligned float64 arrays of one or two dimensions, not empty.
    `weights` may be None, and so may `out` if there is one row.
    """
    cdef risk_job job = new_job(cpu_path(), interrupted)
    cdef request asked = request(kind, omit_nan, parameter, sign)
    cdef table value_table, weight_table = table(NULL, 0, 1)
    cdef Py_ssize_t rows = 1 if out is None else out.shape[0], count, done
    cdef double single
    cdef double *results = &single if out is None else &out[0]
    # Typed memoryviews would cost more than a small sample's whole measure.
    cdef Py_buffer value_view, weight_view
    memset(&value_view, 0, sizeof(Py_buffer))
    memset(&weight_view, 0, sizeof(Py_buffer))
    try:
        PyObject_GetBuffer(values, &value_view, PyBUF_STRIDES)
        value_table, count = as_table(&value_view), value_view.shape[value_view.ndim - 1]
        if weights is not None:
            PyObject_GetBuffer(weights, &weight_view, PyBUF_STRIDES)
            weight_table = as_table(&weight_view)
        with nogil:
            done = measure_rows(&job, &asked, value_table, weight_table, rows, count, results)
    finally:
        PyBuffer_Release(&value_view)
        PyBuffer_Release(&weight_view)
    if job.status == INTERRUPTED:
        raise_pending()
    if job.status == OUT_OF_MEMORY:
        raise MemoryError(f"no room to work on a sample of {count:,} values")
    return results[min(done, rows - 1)], job.work

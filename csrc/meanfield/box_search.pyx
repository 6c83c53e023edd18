"""The exhaustive search for equilibria."""

from libc.stdint cimport int64_t
from libc.time cimport CLOCKS_PER_SEC, clock, clock_t

from ptql._kernels.meanfield.expectation cimport Expectations, perception

import numpy as np

cdef extern from "meanfield/box_search.h" nogil:
    enum:
        MOST_UNKNOWNS, BOUNDS_PER_ACTION, EMPTY, SPLIT, FOUND
    ctypedef struct box:
        double low[MOST_UNKNOWNS]
        double high[MOST_UNKNOWNS]
    ctypedef struct problem:
        perception p
        Py_ssize_t size, states, expectations
        const int64_t *state
        const double *shift
        const double *offset
        const double *inner
        const double *constant
        const double *outer
        double unit, cancellation
        double *q
        double *reach
        double *rounding
        double *row
        double *gradient
        void *bounds
    int examine(const problem *, box *, Py_ssize_t *)
    void split(const problem *, box *, Py_ssize_t)

cdef enum:
    DEPTH = 64 * MOST_UNKNOWNS
    RESULTS = 512


def advance(
    Expectations expectations not None,
    const int64_t[::1] state,
    const double[::1] shift,
    const double[::1] offset,
    const double[:, :, ::1] inner,
    const double[::1] constant,
    const double[:, ::1] outer,
    double unit,
    double cancellation,
    const double[:, :, :] boxes,
):
    """Work on a stack of boxes, of shape (count, 2, size), for about 20 ms.

    Return the stack that is left, boxes that hold one fixed point each, and boxes that no test
    can settle for rounding.
    """
    cdef problem s
    s.states, s.size, s.expectations = inner.shape[0], inner.shape[2], state.shape[0]
    cdef Py_ssize_t actions = inner.shape[1], pairs = offset.shape[0]
    _scratch = expectations.prepare(&s.p, actions)
    cdef double[::1] work = np.empty(3 * pairs + (2 + BOUNDS_PER_ACTION) * actions)
    s.q, s.reach, s.rounding, s.row = &work[0], &work[pairs], &work[2 * pairs], &work[3 * pairs]
    s.gradient, s.bounds = s.row + actions, s.row + 2 * actions
    s.state, s.shift, s.unit, s.cancellation = &state[0], &shift[0], unit, cancellation
    s.offset, s.inner, s.constant, s.outer = &offset[0], &inner[0, 0, 0], NULL, NULL
    if outer is not None:
        s.constant, s.outer = &constant[0], &outer[0, 0]

    # Boxes found fill the results from the front, and undecided ones from the back.
    cdef Py_ssize_t depth = boxes.shape[0], front = 0, back = RESULTS, side = 0
    stack, results = np.empty((DEPTH, 2, MOST_UNKNOWNS)), np.empty((RESULTS, 2, MOST_UNKNOWNS))
    stack[:depth, :, :s.size] = boxes
    cdef double[:, :, ::1] stack_view = stack, results_view = results
    cdef box *pending = <box *> &stack_view[0, 0, 0]
    cdef box *settled = <box *> &results_view[0, 0, 0]
    cdef box *top
    cdef int verdict, count = 0
    cdef int batch = 1 + 256 // (s.expectations * actions)
    cdef clock_t deadline = clock() + CLOCKS_PER_SEC // 50
    with nogil:
        while depth and front < back and (count % batch or not count or clock() < deadline):
            count += 1
            top = pending + depth - 1
            verdict = examine(&s, top, &side)
            if verdict == SPLIT and depth < DEPTH:
                split(&s, top, side)
                depth += 1
                continue
            depth -= 1
            if verdict == FOUND:
                settled[front] = top[0]
                front += 1
            elif verdict != EMPTY:
                back -= 1
                settled[back] = top[0]
    return [part[:, :, :s.size].copy() for part in (stack[:depth], results[:front], results[back:])]

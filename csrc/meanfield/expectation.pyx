"""Expected valuations over the noise and the choice of action."""

from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport ceil
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcmp, memmove
from libc.time cimport CLOCKS_PER_SEC, clock, clock_t

from ptql._kernels.common.dispatch cimport cpu_path

import numpy as np

cdef extern from "meanfield/expectation.h" nogil:
    const int MOST_CELLS, NODES
    Py_ssize_t MOST_PIECES(Py_ssize_t)
    ctypedef struct law_piece:
        pass
    ctypedef struct shared_law:
        int cells
        bint trusted
        const double *row
        double *rule
        const double *tabulated
        law_piece *pieces
    Py_ssize_t block_rows(const perception *)
    void expect_block(
        const perception *, Py_ssize_t, const double **, const double *, double *, double *,
        Py_ssize_t, shared_law *,
    )
    double slope_ratio(const perception *, const double *, const double *, double)

cdef extern from "meanfield/sweep.h" nogil:
    ctypedef struct sweeping:
        const int32_t *offsets
        const int32_t *columns
        const double *chances
        const double *base
        const double *shift
        const int64_t *state
        double gain, heading, still
        double *q
        double *z
        double *row
    double sweep(const perception *, const sweeping *, Py_ssize_t, Py_ssize_t, int)

cdef extern from "meanfield/pieces.h" nogil:
    void add_piece(
        int, const double *, const double *, const double *, double, double, double *, Py_ssize_t
    )


cdef class Expectations:
    """Expectation i is E u(shift[i] + scale * x), with x the value perceived in state[i].

    `smooth` is a width over which u is known to be as good as a polynomial of degree 15, or 0.
    """

    def __init__(
        self, Curve curve not None, double scale, double half_width, int law, facts, double epsilon,
        double sharpness, state, shift, double smooth,
    ):
        self.curve, self.scale, self.half_width = curve, scale, half_width
        self.law, self.facts, self.epsilon, self.sharpness = law, facts, epsilon, sharpness
        self.state, self.shift, self.smooth = state, shift, smooth

    cdef double[::1] prepare(self, perception *p, Py_ssize_t actions):
        """Fill `p`, and return the scratch memory that it points to."""
        cdef double[::1] scratch = np.zeros(SCRATCH_PER_ACTION * max(actions, BLOCK_ACTIONS))
        p[0] = perceive(
            &self.curve.native, self.scale, self.half_width, self.law, &self.facts[0], self.epsilon,
            self.sharpness, actions, cpu_path(), &scratch[0],
        )
        return scratch

    def evaluate(
        self, const double[:, :, ::1] q, double[::1] values, double[:, ::1] gradients=None
    ):
        """Fill `values`, and `gradients` if given, table after table."""
        cdef perception p
        _scratch = self.prepare(&p, q.shape[2])
        p.values_only = gradients is None
        if p.values_only:
            gradients = np.empty((1, p.actions))
        cdef Py_ssize_t done = 0, table = 0, i = 0, count, look_at = 512 // p.actions
        cdef Py_ssize_t full = block_rows(&p), stride = 0 if p.values_only else p.actions
        cdef bint repeated
        cdef const double *rows[BLOCK_ACTIONS]
        cdef double shifts[BLOCK_ACTIONS]
        cdef clock_t deadline
        cdef const double *row = NULL
        cdef const double *before
        cdef double *gradient = &gradients[0, 0]
        cdef size_t size = p.actions * sizeof(double)
        cdef shared_law law
        cdef shared_law *sharing = NULL
        cdef double[::1] rule, pieces
        cdef double window = 2 * self.scale * self.half_width
        if window > 0 and self.state.shape[0] >= 4 * q.shape[1]:
            law.trusted, law.row = window <= MOST_CELLS * self.smooth, NULL
            law.cells = max(<int> ceil(window / self.smooth), 1) if law.trusted else 1
            rule = np.empty(law.cells * NODES * p.actions)
            law.rule, sharing = &rule[0], &law
            law.tabulated, law.pieces = NULL, NULL
            if p.values_only and self.state.shape[0] >= 16 * q.shape[1]:
                pieces = np.empty(MOST_PIECES(p.actions) * sizeof(law_piece) // sizeof(double))
                law.pieces = <law_piece *> &pieces[0]
        while done < values.shape[0]:
            with nogil:
                deadline = 0
                while done < values.shape[0]:
                    count, repeated = 0, False
                    while count < full and done + count < values.shape[0] and not repeated:
                        before, row = row, &q[table, self.state[i], 0]
                        repeated = i and self.shift[i] == self.shift[i - 1]
                        repeated = repeated and not memcmp(row, before, size)
                        rows[count], shifts[count] = row, self.shift[i]
                        count, i = count + (not repeated), i + 1
                        if i == self.state.shape[0]:
                            table, i = table + 1, 0
                    if count:
                        expect_block(
                            &p, count, rows, shifts, &values[done], gradient + done * stride,
                            stride, sharing,
                        )
                    done += count
                    if repeated:  # as in a constant table
                        values[done] = values[done - 1]
                        memmove(gradient + done * stride, gradient + (done - 1) * stride, size)
                        done += 1
                    if done >= look_at:
                        look_at = done + 1 + 512 // p.actions
                        deadline = deadline or clock() + CLOCKS_PER_SEC // 20
                        if clock() > deadline:
                            break
            PyErr_CheckSignals()

    def sweep(
        self, matrix, const double[::1] base, double gain, int heading, double still,
        double[:, ::1] q, double[::1] z, int times,
    ):
        """Move `z` on towards z(base + gain * matrix @ z), until it advances by at most `still`.

        `q` has the rows that `z` is the image of, or is beyond. Both change in place.
        """
        cdef perception p
        _scratch = self.prepare(&p, q.shape[1])
        p.values_only = True
        cdef const int32_t[::1] offsets = matrix.indptr, columns = matrix.indices
        cdef const double[::1] chances = matrix.data
        cdef double[::1] row = np.empty(p.actions)
        cdef sweeping s = sweeping(
            &offsets[0], &columns[0], &chances[0], &base[0], &self.shift[0], &self.state[0], gain,
            heading, still, &q[0, 0], &z[0], &row[0],
        )
        cdef Py_ssize_t first, batch = 1 + 4096 // p.actions
        cdef double most
        cdef int odd
        for _ in range(times):
            most = first = 0
            while first < z.shape[0]:
                with nogil:
                    for odd in range(2):
                        most = max(most, sweep(&p, &s, first, min(first + batch, z.shape[0]), odd))
                first += batch
                PyErr_CheckSignals()
            if not still < most < 1e100:
                break

    def slope_ratio(self, const double[:, ::1] start, const double[:, ::1] end, double[::1] out):
        cdef perception p
        _scratch = self.prepare(&p, start.shape[1])
        cdef Py_ssize_t i
        with nogil:
            for i in range(out.shape[0]):
                out[i] = slope_ratio(
                    &p, &start[self.state[i], 0], &end[self.state[i], 0], self.shift[i]
                )


def add_pieces(
    const double[::1] edges, const double[:, ::1] powers, const double[::1] points, double offset,
    double weight, const Py_ssize_t[::1] starts, double[::1] out,
):
    """Add weight * f(point + offset) to `out`. Piece i serves the points from starts[i] on.

    Between two `edges`, f is a polynomial of degree 15 in a variable that runs from -1 to 1.
    """
    cdef Py_ssize_t i
    cdef int path = cpu_path()
    with nogil:
        for i in range(powers.shape[0]):
            if starts[i] < starts[i + 1]:
                add_piece(
                    path, &edges[i], &powers[i, 0], &points[starts[i]], offset, weight,
                    &out[starts[i]], starts[i + 1] - starts[i],
                )

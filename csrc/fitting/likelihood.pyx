"""Log-likelihoods of recorded choices. A row is one subject at eight points, one in each lane."""

import numpy as np

from cpython.pycapsule cimport PyCapsule_GetName, PyCapsule_GetPointer
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memset

from ptql cimport capi
from ptql._kernels.common.dispatch cimport cpu_path
from ptql._kernels.common.pacing cimport pace
from ptql._kernels.model cimport kinds
from ptql._kernels.model.curves cimport Curve

cdef extern from "fitting/replay.h" nogil:
    enum:
        WIDTH "LANES"
        SCORED_FLAG "SCORED"
        TEACHES_FLAG "TEACHES"
        TERMINATED_FLAG "TERMINATED"
        OPERATIONS_LIMIT "MOST_OPERATIONS"
        PARAMETERS_LIMIT "MOST_PARAMETERS"
        CURVE_NUMBERS "CURVE_SLOTS"
        CHOICE_NUMBERS "CHOICE_SLOTS"
        PARAMETER, CONSTANT, ADD, SUBTRACT, MULTIPLY, DIVIDE, POWER

    ctypedef struct decision:
        double reward
        int32_t state, action, last, flags

    ctypedef struct records:
        const decision *decisions
        const int64_t *first_decision
        const int64_t *first_block
        const int32_t *menus
        Py_ssize_t states, actions

    ctypedef struct ties:
        const void *operations
        const double *constants
        Py_ssize_t count

    ctypedef struct family:
        ties ties
        const int64_t *register_of
        const capi.ptql_valuation *curve
        int form, rule, curve_has_numbers, kinked_line
        const double *q0
        const double *schedule

    ctypedef struct trace:
        double *values
        double *chances
        double *argument
        double *felt
        double *error
        double *change

    void *aligned(double *)
    void replay(
        int, const family *, const records *, Py_ssize_t, const void *, void *, double *, void *,
        const trace *)
    void score_logits(
        int, const records *, Py_ssize_t, const double *, Py_ssize_t, Py_ssize_t, void *, double *,
        double *)

ctypedef void (*logit_function)(double *, double *, int, int, double *) noexcept nogil

LANES, MOST_OPERATIONS, MOST_PARAMETERS = WIDTH, OPERATIONS_LIMIT, PARAMETERS_LIMIT
CURVE_SLOTS, CHOICE_SLOTS = CURVE_NUMBERS, CHOICE_NUMBERS
SCORED, TEACHES, TERMINATED = SCORED_FLAG, TEACHES_FLAG, TERMINATED_FLAG
CODES = {
    "parameter": PARAMETER, "constant": CONSTANT,
    "+": ADD, "-": SUBTRACT, "*": MULTIPLY, "/": DIVIDE, "**": POWER,
}
DECISION = np.dtype(
    [("reward", np.float64)]
    + [(name, np.int32) for name in ("state", "action", "last", "menu", "flags", "unused")]
)


cdef class Records:
    """Decisions, by subject and block. Their field `last` is filled in here."""

    cdef records native
    cdef Py_ssize_t longest
    cdef object keep_alive

    def __cinit__(
        self, uint8_t[::1] decisions, const int64_t[::1] first_decision,
        const int64_t[::1] first_block, const int32_t[:, ::1] menus, Py_ssize_t states,
    ):
        cdef decision *d = <decision *> &decisions[0]
        cdef int32_t[::1] last = np.empty(states, np.int32)
        cdef Py_ssize_t block, t
        self.keep_alive = decisions, first_decision, first_block, menus
        self.native = records(
            d, &first_decision[0], &first_block[0], &menus[0, 0], states, menus.shape[1] - 1)
        for block in range(first_decision.shape[0] - 1):
            self.longest = max(self.longest, first_decision[block + 1] - first_decision[block])
            for t in range(first_decision[block], first_decision[block + 1]):
                last[d[t].state] = -1
            for t in range(first_decision[block], first_decision[block + 1]):
                d[t].last, last[d[t].state] = last[d[t].state], d[t].action

    cdef double nanoseconds(self, Py_ssize_t subject) noexcept nogil:
        cdef const int64_t *first = self.native.first_decision
        cdef const int64_t *blocks = self.native.first_block + subject
        return 10.0 * self.native.actions * (first[blocks[1]] - first[blocks[0]])

    def score(
        self, const int64_t[::1] blocks, const double[:, :, :, ::1] logits, double[:, ::1] out,
        double[:, ::1] chances,
    ):
        """Score blocks from logits of shape (decisions, blocks, lanes, actions)."""
        cdef Py_ssize_t i, actions = self.native.actions
        cdef double[::1] room = np.empty((2 * actions + 1) * WIDTH)
        with nogil:
            for i in range(blocks.shape[0]):
                score_logits(
                    cpu_path(), &self.native, blocks[i], &logits[0, i, 0, 0],
                    blocks.shape[0] * WIDTH * actions, actions, aligned(&room[0]),
                    &out[i, 0], NULL if chances is None else &chances[0, 0])

    def call(
        self, function, const int64_t[::1] subjects, const double[:, :, ::1] points,
        double[:, ::1] out, double[:, ::1] chances,
    ):
        """Score subjects by the logits that a scipy.LowLevelCallable writes."""
        capsule = tuple.__getitem__(function, 0)
        cdef logit_function model = <logit_function> PyCapsule_GetPointer(
            capsule, PyCapsule_GetName(capsule))
        cdef const records *r = &self.native
        cdef const decision *d
        cdef Py_ssize_t i, k, t, lane, block, length, size
        cdef double[::1] room = np.empty((2 * r.actions + 1) * WIDTH)
        cdef double[::1] logits = np.empty(WIDTH * self.longest * r.actions)
        cdef double[:, ::1] table = np.empty((self.longest, 4))
        cdef double since_pause = 0
        cdef double point[PARAMETERS_LIMIT]
        cdef double part[WIDTH]
        out[:, :] = 0
        with nogil:
            for i in range(subjects.shape[0]):
                for block in range(r.first_block[subjects[i]], r.first_block[subjects[i] + 1]):
                    d = r.decisions + r.first_decision[block]
                    length = r.first_decision[block + 1] - r.first_decision[block]
                    size = length * r.actions
                    for t in range(length):
                        table[t, 0], table[t, 1], table[t, 2] = d[t].state, d[t].action, d[t].reward
                        table[t, 3] = d[t].flags & TERMINATED_FLAG != 0
                    memset(&logits[0], 0, WIDTH * size * sizeof(double))
                    for lane in range(WIDTH):
                        for k in range(points.shape[1]):
                            point[k] = points[i, k, lane]
                        model(point, &table[0, 0], length, r.actions, &logits[lane * size])
                    score_logits(
                        cpu_path(), r, block, &logits[0], r.actions, size, aligned(&room[0]),
                        part, NULL if chances is None else &chances[0, 0])
                    for lane in range(WIDTH):
                        out[i, lane] += part[lane]
                pace(&since_pause, 8 * self.nanoseconds(subjects[i]))


cdef class Replay:
    """A family of learners, bound to records."""

    cdef family native
    cdef Records data
    cdef object keep_alive

    def __cinit__(
        self, Records data, const int64_t[:, ::1] operations, const double[::1] constants,
        const int64_t[::1] register_of, Curve curve, bint curve_has_numbers, bint kinked_line,
        str form, str rule, const double[:, ::1] q0, const double[::1] schedule,
    ):
        self.data = data
        self.keep_alive = operations, constants, register_of, curve, q0, schedule
        self.native = family(
            ties(<void *> &operations[0, 0], &constants[0], operations.shape[0]),
            &register_of[0], &curve.native, kinds.kind_of(kinds.FORMS, form),
            kinds.kind_of(kinds.CHOICE_RULES, rule), curve_has_numbers, kinked_line,
            &q0[0, 0], NULL)
        if schedule is not None:
            self.native.schedule = &schedule[0]

    cdef int run(
        self, const int64_t[::1] subjects, const double[:, :, ::1] points, double[:, ::1] out,
        double[:, :, ::1] gradient, const trace *traced,
    ) except -1:
        cdef const records *r = &self.data.native
        cdef Py_ssize_t i, tape = 0 if gradient is None else 2 * self.data.longest
        cdef double[::1] room = np.zeros(((2 * r.states + 1) * r.actions + tape + 1) * WIDTH)
        cdef double since_pause = 0
        cdef void *slopes = NULL
        with nogil:
            for i in range(subjects.shape[0]):
                if gradient is not None:
                    slopes = <void *> &gradient[i, 0, 0]
                replay(
                    cpu_path(), &self.native, r, subjects[i], <void *> &points[i, 0, 0],
                    aligned(&room[0]), &out[i, 0], slopes, traced)
                pace(&since_pause, self.data.nanoseconds(subjects[i]))
        return 0

    def evaluate(self, subjects, points, out, gradient):
        self.run(subjects, points, out, gradient, NULL)

    def trace(self, subjects, points, double[:, :, ::1] by_action, double[:, ::1] by_decision):
        """Add to the values and chances, and to the argument, felt amount, error and change."""
        cdef trace traced = trace(
            &by_action[0, 0, 0], &by_action[1, 0, 0], &by_decision[0, 0], &by_decision[1, 0],
            &by_decision[2, 0], &by_decision[3, 0])
        self.run(subjects, points, np.empty((len(subjects), WIDTH)), None, &traced)

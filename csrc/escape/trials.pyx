"""Drive walkers until each has stopped, a slice of time at a time."""

from time import perf_counter

import numpy as np

cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t, uintptr_t

from ptql cimport capi
from ptql._kernels.common.dispatch cimport cpu_path
from ptql._kernels.mdp.alias_tables cimport Chain, chain
from ptql._kernels.model.learners cimport Learners
from ptql._kernels.model.step_parts cimport StepSizes

cdef extern from "escape/trials.h" nogil:
    enum:
        C_MOST_SCORES "MOST_SCORES"
        C_GOING "GOING"
        C_ROSE "ROSE"
        C_FELL "FELL"
        C_LATE "LATE"
        C_THINNING "THINNING"

    ctypedef struct task:
        chain mdp
        capi.ptql_learner learner
        const capi.ptql_schedule *schedule
        int64_t restart_period

    ctypedef struct pair_weights:
        pass

    ctypedef struct score_set:
        int count, guided, reads_best
        const pair_weights *weights
        const double *levels
        const uint8_t *ends_region

    ctypedef struct walker:
        capi.ptql_entry *table

    ctypedef struct trial_plan:
        task job
        score_set scores
        char *walkers
        Py_ssize_t count, size
        uint64_t seed_low, seed_high, first_stream
        const double *floors
        Py_ssize_t floor_count
        double high
        int64_t last_step, duration
        char *kept
        int64_t room, first_counted

    ctypedef struct lane_step:
        double *value

    ctypedef struct run_lanes:
        lane_step step

    ctypedef struct trial_lanes:
        run_lanes runs
        Py_ssize_t *number
        double *step
        int lanes, diverged
        Py_ssize_t waiting
        int64_t updates

    void run_trials(int, const trial_plan *, trial_lanes *, int64_t)
    void pause_trials(trial_lanes *)
    void ptql_load_table(
        capi.ptql_entry *, Py_ssize_t, Py_ssize_t, const double *, const int64_t *, const int32_t *)
    void ptql_save_table(capi.ptql_entry *, Py_ssize_t, Py_ssize_t, double *, int64_t *, int32_t *)

MOST_SCORES, THINNING = C_MOST_SCORES, C_THINNING
GOING, ROSE, FELL, LATE = C_GOING, C_ROSE, C_FELL, C_LATE


def walker_type(Py_ssize_t states, Py_ssize_t actions):
    """Return the dtype of `walker` in trials.h."""
    words = capi.PTQL_TABLE_ENTRIES(states, actions) * sizeof(capi.ptql_entry) // 8
    return np.dtype([
        ("step", "i8"), ("state", "i4"), ("place", "i4"), ("status", "i4"), ("passed", "i4"),
        ("waited", "i8"), ("score", "f8"), ("peak", "f8"), ("table", "u8", (words,))])


cdef char *address(walkers) except NULL:
    cdef uint8_t[::1] memory = walkers.view(np.uint8)
    return <char *> &memory[0]


def new_walkers(const double[:, :, ::1] q):
    """Return a walker for each table, before its first step."""
    walkers = np.zeros(q.shape[0], walker_type(q.shape[1], q.shape[2]))
    walkers["state"], walkers["status"] = -1, GOING
    cdef char *first = address(walkers)
    cdef Py_ssize_t i, size = walkers.itemsize
    for i in range(q.shape[0]):
        ptql_load_table(
            (<walker *> (first + i * size)).table, q.shape[1], q.shape[2], &q[i, 0, 0], NULL, NULL)
    return walkers


def read_tables(walkers, Py_ssize_t states, Py_ssize_t actions):
    """Return the walkers' Q and visits."""
    cdef Py_ssize_t i, count = len(walkers), size = walkers.itemsize
    arrays = np.empty((count, states, actions)), np.empty((count, states, actions), np.int64)
    cdef double[:, :, ::1] q = arrays[0]
    cdef int64_t[:, :, ::1] visits = arrays[1]
    cdef char *first = address(walkers) if count else NULL
    for i in range(count):
        ptql_save_table(
            (<walker *> (first + i * size)).table, states, actions, &q[i, 0, 0], &visits[i, 0, 0],
            NULL)
    return arrays


@cython.final
cdef class Trials:
    """Advance walkers in place. One thread uses it, for one set of walkers after another."""

    cdef trial_plan plan
    cdef trial_lanes *group
    cdef object parts, arrays
    cdef uint8_t[::1] memory
    cdef int64_t stretch

    def __cinit__(
        self, Chain mdp not None, Learners learner not None, StepSizes schedule not None, *,
        int64_t restart_period, const double[:, :, ::1] weights, const double[::1] levels,
        const uint8_t[::1] ends_region, bint guided,
    ):
        self.parts = mdp, learner, schedule, weights, levels, ends_region
        self.plan.job.mdp, self.plan.job.restart_period = mdp.native, restart_period
        self.plan.job.learner = learner.of_agent(0)
        self.plan.job.schedule = &schedule.native
        self.plan.scores = score_set(
            len(levels), guided, np.asarray(weights)[:, :, 1].any(),
            <const pair_weights *> &weights[0, 0, 0], &levels[0], &ends_region[0])
        self.memory = np.zeros(sizeof(trial_lanes) + 64, np.uint8)
        self.group = <trial_lanes *> ((<uintptr_t> &self.memory[0] + 63) // 64 * 64)
        self.stretch = max(1, 1024 // mdp.native.actions)

    def begin(
        self, walkers, *, tuple seed, uint64_t first_stream, const double[::1] floors, double high,
        int64_t last_step, int64_t duration, kept, int64_t first_counted,
    ):
        """Take up the walkers that are GOING. See `trial_plan` for the arguments."""
        cdef trial_plan *plan = &self.plan
        self.arrays = walkers, kept, floors
        plan.walkers, plan.count, plan.size = address(walkers), len(walkers), walkers.itemsize
        (plan.seed_low, plan.seed_high), plan.first_stream = seed, first_stream
        plan.floors, plan.floor_count = &floors[0], len(floors)
        plan.high, plan.last_step, plan.duration = high, last_step, duration
        plan.kept, plan.first_counted = NULL, first_counted
        if kept is not None:
            plan.kept, plan.room = address(kept), len(kept) // len(walkers)
        self.group.lanes = self.group.waiting = self.group.diverged = 0

    def work(self, double seconds):
        """Go on for about this long. Return the updates made, and whether nothing is left to do."""
        cdef double begun = perf_counter(), time = begun, before
        self.group.updates = 0
        while True:
            with nogil:
                run_trials(cpu_path(), &self.plan, self.group, self.stretch)
            if not self.group.lanes or self.group.diverged:
                return self.group.updates, True
            before, time = time, perf_counter()
            if time - before > seconds / 4:
                self.stretch = (self.stretch + 1) // 2
            elif time - before < seconds / 16:
                self.stretch *= 2
            if time - begun > seconds:
                return self.group.updates, False

    def pause(self):
        """Write the walkers that are under way back."""
        pause_trials(self.group)

    @property
    def divergence(self):
        """The walker, the step and the new value that was not finite, or None."""
        cdef int lane = self.group.diverged - 1
        if lane >= 0:
            return (
                self.group.number[lane], <int64_t> self.group.step[lane],
                self.group.runs.step.value[lane])

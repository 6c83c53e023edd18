"""Drive the update loop over a batch of runs, a slice of time at a time."""

import numpy as np

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

from ptql cimport capi
from ptql._kernels.common.dispatch cimport cpu_path
from ptql._kernels.common.pacing cimport now
from ptql._kernels.mdp.alias_tables cimport Chain, chain
from ptql._kernels.model.learners cimport Learners
from ptql._kernels.model.step_parts cimport StepSizes

cdef extern from "learning/update_loop.h" nogil:
    enum:
        MOST_LANES, LANE_MULTIPLE

    ctypedef struct ptql_range:
        double least, most

    ctypedef struct recorder:
        int64_t stride, window
        double *q
        double *error
        double *average
        double *reward
        int32_t *state
        int32_t *action
        int32_t *next_state
        double *recent

    ctypedef struct task:
        chain mdp
        capi.ptql_learner learner
        const capi.ptql_schedule *schedule
        int64_t restart_period

    ctypedef struct lane_group:
        int count, diverged
        int64_t step
        double bad_value
        ptql_range *extremes

    ctypedef struct stored_run:
        double *q
        double *extremes
        int64_t *visits
        int64_t *pair
        int32_t *last

    void load_lane(const task *, lane_group *, int, capi.ptql_entry *, capi.ptql_stream, stored_run)
    void save_lane(const task *, const lane_group *, int, stored_run)
    void advance_group(int, const task *, lane_group *, int64_t, const recorder *)

cdef enum:
    FIRST_LEVEL_ENTRIES = 2048  # what the lanes' tables may take of the first-level cache
    MOST_ENTRIES = 1 << 24  # in all the lanes' tables together
    WIDEST_ROW = 512  # reordering longer rows streams through the cache, which lanes would share


cdef void *address(array) except? NULL:
    cdef uint8_t[::1] memory = array.reshape(-1).view(np.uint8)
    return &memory[0] if memory.shape[0] else NULL


@cython.final
cdef class Batch:
    """Advance the runs in `arrays`, in place, to `target` steps. One thread uses a batch."""

    cdef task job
    cdef lane_group group
    cdef recorder record
    cdef object keep_alive
    cdef uint64_t seed_low, seed_high, first_run
    cdef int64_t target, stretch
    cdef Py_ssize_t runs, pairs, entries, lanes, cursor
    cdef double[:, :, ::1] q
    cdef int64_t[:, :, ::1] visits
    cdef int64_t[::1] pair, steps
    cdef double[:, ::1] extremes
    cdef int32_t *last
    cdef uint8_t[::1] tables
    cdef Py_ssize_t rows
    cdef readonly int64_t updates
    """Updates made by this batch, in all its runs."""
    cdef public double alarm_below, alarm_above
    cdef readonly Py_ssize_t alarmed
    """A run whose Q passed an alarm in the last call of `work`, which paused there; or -1."""

    def __cinit__(
        self, Chain mdp not None, Learners learner not None, StepSizes schedule not None, *,
        int64_t restart_period, tuple seed, uint64_t first_run, dict arrays, int64_t stride,
        int64_t target,
    ):
        self.keep_alive = mdp, learner, schedule, arrays
        self.job.mdp, self.job.restart_period = mdp.native, restart_period
        self.job.learner = learner.of_agent(0)
        self.job.schedule = &schedule.native
        (self.seed_low, self.seed_high), self.first_run = seed, first_run
        self.alarm_below, self.alarm_above = -INFINITY, INFINITY
        self.last = <int32_t *> address(arrays["last"]) if "last" in arrays else NULL
        self.q, self.visits, self.pair = arrays["q"], arrays["visits"], arrays["pair"]
        self.steps, self.extremes = arrays["steps"], arrays["extremes"]
        self.target, self.runs = target, self.q.shape[0]
        self.pairs = mdp.native.states * mdp.native.actions
        self.entries = capi.PTQL_TABLE_ENTRIES(mdp.native.states, mdp.native.actions)
        self.lanes = MOST_LANES if self.entries * MOST_LANES <= FIRST_LEVEL_ENTRIES else 16
        self.lanes = max(1, min(self.lanes, self.runs, MOST_ENTRIES // self.entries))
        if mdp.native.actions > WIDEST_ROW:
            self.lanes = 1
        self.stretch = max(1, 4096 // mdp.native.actions)
        if stride:
            self.attach(arrays, stride)
        self.tables = np.empty(self.lanes * self.entries * sizeof(capi.ptql_entry), np.uint8)

    cdef attach(self, dict arrays, int64_t stride):
        self.lanes, self.rows = 1, arrays["error"].shape[1]
        self.record = recorder(
            stride, arrays["recent"].shape[1] - 1, <double *> address(arrays["snapshots"]),
            <double *> address(arrays["error"]), <double *> address(arrays["average"]),
            <double *> address(arrays["reward"]), <int32_t *> address(arrays["state"]),
            <int32_t *> address(arrays["action"]), <int32_t *> address(arrays["next_state"]),
            <double *> address(arrays["recent"]))
        self.stretch = 1  # a row may copy a large table

    cdef stored_run stored(self, Py_ssize_t run) noexcept nogil:
        cdef int32_t *last = self.last
        if last != NULL:
            last += run * self.q.shape[1]
        return stored_run(
            &self.q[run, 0, 0], &self.extremes[run, 0], &self.visits[run, 0, 0], &self.pair[run],
            last)

    cdef void load(self) noexcept nogil:
        """Fill the lanes with the next runs that stand at one step."""
        cdef Py_ssize_t lane, run, count = 1
        self.group.step = self.steps[self.cursor]
        while (
            count < min(self.lanes, self.runs - self.cursor)
            and self.steps[self.cursor + count] == self.group.step
        ):
            count += 1
        self.group.count = max(1, count - count % LANE_MULTIPLE)
        for lane in range(self.group.count):
            run = self.cursor + lane
            load_lane(
                &self.job, &self.group, lane,
                <capi.ptql_entry *> &self.tables[0] + lane * self.entries,
                capi.ptql_seed128(self.seed_low, self.seed_high, self.first_run + run),
                self.stored(run))

    cdef void unload(self) noexcept nogil:
        cdef Py_ssize_t lane
        for lane in range(self.group.count):
            save_lane(&self.job, &self.group, lane, self.stored(self.cursor + lane))
            self.steps[self.cursor + lane] = self.group.step
        self.group.count = 0

    cdef void advance(self, int64_t steps) noexcept nogil:
        cdef recorder own = self.record
        cdef Py_ssize_t row = self.cursor * self.rows
        if own.stride:
            own.recent += self.cursor * (own.window + 1)
            if self.rows:
                own.q = own.q + row * self.pairs if own.q != NULL else NULL
                own.error += row
                own.average += row
                own.reward += row
                own.state += row
                own.action += row
                own.next_state += row
        advance_group(cpu_path(), &self.job, &self.group, steps, &own)
        self.updates += steps * self.group.count

    cdef Py_ssize_t beyond_alarm(self) noexcept nogil:
        cdef Py_ssize_t lane
        for lane in range(self.group.count):
            if (
                self.group.extremes[lane].least < self.alarm_below
                or self.group.extremes[lane].most > self.alarm_above
            ):
                return self.cursor + lane
        return -1

    def work(self, double seconds):
        """Go on for about this long, and return whether every run has ended or one diverged."""
        cdef double begun = now(), time = begun, before
        cdef int64_t steps
        self.alarmed = -1
        with nogil:
            while self.cursor < self.runs and self.alarmed < 0 and time - begun < seconds:
                if not self.group.count:
                    if self.steps[self.cursor] >= self.target:
                        self.cursor += 1
                        continue
                    self.load()
                steps = min(self.stretch, self.target - self.group.step)
                self.advance(steps)
                before, time = time, now()
                # Stretches stay near 0.2 ms: a step can turn a hundred times slower when ties form.
                if time - before > 4e-4:
                    self.stretch = (self.stretch + 1) // 2
                elif time - before < 1e-4 and steps == self.stretch:
                    self.stretch *= 2
                if self.group.diverged:
                    break
                self.alarmed = self.beyond_alarm()
                if self.group.step == self.target or self.alarmed >= 0:
                    self.unload()
        return self.cursor == self.runs or self.group.diverged != 0

    def pause(self):
        """Write the runs that are under way back to the arrays."""
        if not self.group.diverged:
            with nogil:
                self.unload()

    @property
    def divergence(self):
        """The run, the step and the new value that was not finite, or None."""
        if self.group.diverged:
            return self.cursor + self.group.diverged - 1, self.group.step, self.group.bad_value

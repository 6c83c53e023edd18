"""Drive the update loop over a batch of runs, a slice of time at a time."""

import numpy as np

cimport cython
from cpython.buffer cimport PyBUF_WRITABLE, PyBuffer_Release, PyObject_GetBuffer
from libc.stdint cimport int32_t, int64_t, uint64_t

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

    ctypedef struct stored_run:
        double *q
        double *extremes
        int64_t *visits
        int64_t *pair
        int64_t *steps
        int32_t *last
        recorder record

    ctypedef struct lane_group:
        int count, diverged
        int64_t step
        double bad_value
        capi.ptql_entry *tables
        double *recent
        const task **task
        stored_run *stored
        capi.ptql_stream *origin
        ptql_range *extremes

    bint can_share_lanes(const task *, const task *)
    void load_group(lane_group *)
    void unload_group(lane_group *)
    void advance_group(int, lane_group *, int64_t)

cdef enum:
    MOST_ENTRIES = 1 << 24  # in all the lanes' tables together
    WIDEST_ROW = 512  # reordering longer rows streams through the cache, which lanes would share

cdef struct member:  # some consecutive runs with one task
    task job
    uint64_t seed_low, seed_high, first_run
    Py_ssize_t runs, rows
    stored_run first

cdef struct place:
    Py_ssize_t member, run


cdef void *address(array) except? NULL:
    """The array must be contiguous, and outlive the address."""
    cdef Py_buffer view
    PyObject_GetBuffer(array, &view, PyBUF_WRITABLE)
    PyBuffer_Release(&view)
    return view.buf if view.len else NULL


cdef member describe(
    Chain mdp, Learners learner, StepSizes schedule, int64_t restart_period, tuple seed,
    uint64_t first_run, dict arrays, int64_t stride,
) except *:
    cdef member m
    m.job.mdp, m.job.restart_period = mdp.native, restart_period
    m.job.learner, m.job.schedule = learner.of_agent(0), &schedule.native
    (m.seed_low, m.seed_high), m.first_run = seed, first_run
    m.runs, m.rows = len(arrays["steps"]), arrays["error"].shape[1] if stride else 0
    m.first = stored_run(
        <double *> address(arrays["q"]), <double *> address(arrays["extremes"]),
        <int64_t *> address(arrays["visits"]), <int64_t *> address(arrays["pair"]),
        <int64_t *> address(arrays["steps"]), NULL,
        recorder(0, 0, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL))
    if "last" in arrays:
        m.first.last = <int32_t *> address(arrays["last"])
    if stride:
        m.first.record = recorder(
            stride, arrays["recent"].shape[1] - 1, <double *> address(arrays["snapshots"]),
            <double *> address(arrays["error"]), <double *> address(arrays["average"]),
            <double *> address(arrays["reward"]), <int32_t *> address(arrays["state"]),
            <int32_t *> address(arrays["action"]), <int32_t *> address(arrays["next_state"]),
            <double *> address(arrays["recent"]))
    return m


cdef stored_run stored(const member *m, Py_ssize_t run) noexcept nogil:
    cdef stored_run own = m.first
    cdef Py_ssize_t pairs = m.job.mdp.states * m.job.mdp.actions, row = run * m.rows
    own.q += run * pairs
    own.visits += run * pairs
    own.extremes += 2 * run
    own.pair += run
    own.steps += run
    if own.last != NULL:
        own.last += run * m.job.mdp.states
    if own.record.stride:
        own.record.recent += run * (own.record.window + 1)
    if own.record.q != NULL:
        own.record.q += row * pairs
    if m.rows:
        own.record.error += row
        own.record.average += row
        own.record.reward += row
        own.record.state += row
        own.record.action += row
        own.record.next_state += row
    return own


cdef Py_ssize_t entries_of(const member *m) noexcept nogil:
    return capi.PTQL_TABLE_ENTRIES(m.job.mdp.states, m.job.mdp.actions)


cdef Py_ssize_t lanes_for(const member *m) noexcept nogil:
    cdef Py_ssize_t lanes = min(<Py_ssize_t> MOST_LANES, MOST_ENTRIES // entries_of(m))
    return 1 if m.job.mdp.actions > WIDEST_ROW else max(lanes, 1)


@cython.final
cdef class Batch:
    """Advance runs in place to `target` steps. One thread uses a batch.

    Each of the `members` has the arguments of `describe`, and they all record alike. The runs of
    consecutive members share lanes where they can.
    """

    cdef member *members
    cdef Py_ssize_t count
    cdef lane_group group
    cdef place cursor  # of the group's first run
    cdef place[MOST_LANES] places
    cdef list keep_alive
    cdef const double[:, ::1] alarms
    cdef int64_t target, stretch
    cdef readonly int64_t updates
    """Updates made by this batch, in all its runs."""
    cdef readonly object alarmed
    """The member and run whose Q passed its `alarms` in the last call of `work`; or None."""

    def __cinit__(self, list members not None, const double[:, ::1] alarms, int64_t target):
        """`alarms` has a low and a high value for each member, and may change between calls."""
        cdef Py_ssize_t i, runs = 0, entries = 0, lanes
        self.keep_alive, self.alarms, self.target = [members], alarms, target
        self.count, self.stretch = len(members), 1
        self.members = <member *> self.allocate(self.count * sizeof(member))
        for i, (mdp, learner, schedule, period, seed, first, arrays, stride) in enumerate(members):
            self.members[i] = describe(mdp, learner, schedule, period, seed, first, arrays, stride)
            runs += self.members[i].runs
        for i in range(self.count):
            lanes = min(lanes_for(self.members + i), runs)
            entries = max(entries, lanes * entries_of(self.members + i))
        self.group.tables = <capi.ptql_entry *> self.allocate(entries * sizeof(capi.ptql_entry))
        if self.members.first.record.stride:  # a row may copy a large table: begin gently
            self.group.recent = <double *> self.allocate(
                min(MOST_LANES, runs) * (self.members.first.record.window + 1) * sizeof(double))
        else:
            self.stretch = max(1, 4096 // self.members.job.mdp.actions)

    cdef void *allocate(self, Py_ssize_t size) except NULL:
        self.keep_alive.append(np.empty(size, np.uint8))
        return address(self.keep_alive[len(self.keep_alive) - 1])

    cdef place after(self, place here) noexcept nogil:
        if here.run + 1 < self.members[here.member].runs:
            return place(here.member, here.run + 1)
        return place(here.member + 1, 0)

    cdef int64_t steps_at(self, place here) noexcept nogil:
        return self.members[here.member].first.steps[here.run]

    cdef void load(self) noexcept nogil:
        """Fill the lanes with the next runs that stand at one step."""
        cdef const member *first = self.members + self.cursor.member
        cdef const member *m
        cdef Py_ssize_t count = 0, lanes = lanes_for(first)
        cdef place here = self.cursor
        while count < lanes and here.member < self.count:
            m = self.members + here.member
            if self.steps_at(here) != self.steps_at(self.cursor):
                break
            if m != first and not can_share_lanes(&first.job, &m.job):
                break
            self.group.task[count], self.group.stored[count] = &m.job, stored(m, here.run)
            self.group.origin[count] = capi.ptql_seed128(
                m.seed_low, m.seed_high, m.first_run + here.run)
            self.places[count], here = here, self.after(here)
            count += 1
        self.group.count = max(1, count - count % LANE_MULTIPLE)
        load_group(&self.group)

    cdef int beyond_alarm(self) noexcept nogil:
        cdef int lane
        for lane in range(self.group.count):
            if (
                self.group.extremes[lane].least < self.alarms[self.places[lane].member, 0]
                or self.group.extremes[lane].most > self.alarms[self.places[lane].member, 1]
            ):
                return lane
        return -1

    def work(self, double seconds):
        """Go on for about this long, and return whether every run has ended or one diverged."""
        cdef double begun = now(), time = begun, before
        cdef int64_t steps
        cdef int alarmed = -1
        with nogil:
            while self.cursor.member < self.count and alarmed < 0 and time - begun < seconds:
                if not self.group.count:
                    if self.steps_at(self.cursor) >= self.target:
                        self.cursor = self.after(self.cursor)
                        continue
                    self.load()
                steps = min(self.stretch, self.target - self.group.step)
                advance_group(cpu_path(), &self.group, steps)
                self.updates += steps * self.group.count
                before, time = time, now()
                # Stretches stay near 0.2 ms: a step can turn a hundred times slower when ties form.
                if time - before > 4e-4:
                    self.stretch = (self.stretch + 1) // 2
                elif time - before < 1e-4 and steps == self.stretch:
                    self.stretch *= 2
                if self.group.diverged:
                    break
                alarmed = self.beyond_alarm()
                if self.group.step == self.target or alarmed >= 0:
                    unload_group(&self.group)
        self.alarmed = self.run_in(alarmed) if alarmed >= 0 else None
        return self.cursor.member == self.count or self.group.diverged != 0

    cdef tuple run_in(self, int lane):
        return self.places[lane].member, self.places[lane].run

    def pause(self):
        """Write the runs that are under way back to the arrays."""
        if not self.group.diverged:
            with nogil:
                unload_group(&self.group)

    @property
    def divergence(self):
        """The member, the run, the step and the new value that was not finite; or None."""
        if self.group.diverged:
            return *self.run_in(self.group.diverged - 1), self.group.step, self.group.bad_value

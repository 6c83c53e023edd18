"""Backward induction for the entropic measure."""

import numpy as np

cimport cython
from libc.math cimport INFINITY, M_LOG2E, fabs, pow
from libc.stdint cimport int32_t, int64_t, uint8_t

from ptql._kernels.common.dispatch cimport cpu_path
from ptql._kernels.common.pacing cimport pace

cdef extern from "risk_planning/entropic_sweeps.h" nogil:
    enum:
        LANES
        BLOCKS_AT_ONCE

    ctypedef struct pair_blocks:
        int64_t *start
        double *probability
        double *reward
        int32_t *next
        double *mass
        double *q
        double *rise

    ctypedef struct entropic_backup:
        const double *future
        const double *future_rise
        double *scratch
        double level, sign, reach

    void back_up(int, const pair_blocks *, const entropic_backup *, Py_ssize_t, Py_ssize_t)

cdef enum:
    FEWEST_TO_SHORTLIST = 48  # pairs
    STEPS_OF_MARGIN = 12


cdef double[::1] aligned(Py_ssize_t count):
    """Return memory in which no row of lanes straddles two cache lines."""
    cdef double[::1] memory = np.empty(count + LANES)
    return memory[LANES - <size_t> &memory[0] // sizeof(double) % LANES:]


@cython.internal
cdef class Blocks:
    """Some of a problem's pairs, packed for the kernel."""

    cdef const int64_t[::1] offsets, order
    cdef const int32_t[::1] next_state
    cdef const double[::1] probability, reward
    cdef double[::1] memory
    cdef pair_blocks native
    cdef int32_t *slot  # of each pair in the blocks, or -1
    cdef Py_ssize_t count
    cdef double work

    def __init__(self, problem, order, Py_ssize_t places):
        """Make room for the pairs of `order`, longest first, whose blocks take `places`."""
        self.offsets, self.next_state, self.order = problem.offsets, problem.next_state, order
        self.probability, self.reward = problem.probability, problem.reward
        cdef Py_ssize_t slots = (len(order) // LANES + 1) * LANES
        self.memory = aligned(4 * slots + 3 * places + self.offsets.shape[0] // 2)
        self.native.probability, self.native.reward = &self.memory[0], &self.memory[places]
        self.native.q, self.native.rise = &self.memory[2 * places], &self.memory[2 * places + slots]
        self.native.mass = self.native.rise + slots
        self.native.start = <int64_t *> (self.native.mass + slots)
        self.native.next = <int32_t *> (self.native.start + slots)
        self.slot = self.native.next + places

    cdef int pack(self, const uint8_t *wanted) except -1 nogil:
        """Take the wanted pairs, or all of them."""
        cdef int64_t first[LANES]
        cdef int64_t length[LANES]
        cdef Py_ssize_t i, pair, lanes = 0
        self.count = self.native.start[0] = 0
        for pair in range(self.offsets.shape[0] - 1):
            self.slot[pair] = -1
        for i in range(self.order.shape[0]):
            pair = self.order[i]
            if wanted == NULL or wanted[pair]:
                self.slot[pair] = self.count * LANES + lanes
                first[lanes] = self.offsets[pair]
                length[lanes] = self.offsets[pair + 1] - first[lanes]
                lanes += 1
            if lanes == LANES or (lanes and i == self.order.shape[0] - 1):
                self.add_block(first, length, lanes)
                lanes = 0
        return 0

    cdef inline int add_block(
        self, const int64_t *first, const int64_t *length, Py_ssize_t lanes
    ) except -1 nogil:
        cdef pair_blocks p = self.native
        cdef Py_ssize_t lane, source, i, outcome, place
        cdef double mass
        for lane in range(LANES):
            source, mass = min(lane, lanes - 1), 0
            for i in range(length[0]):
                place = p.start[self.count] + i * LANES + lane
                outcome = first[source] + min(i, length[source] - 1)
                p.next[place], p.reward[place] = self.next_state[outcome], self.reward[outcome]
                p.probability[place] = self.probability[outcome] if i < length[source] else 0
                mass += p.probability[place]
            p.mass[self.count * LANES + lane] = mass
        p.start[self.count + 1] = p.start[self.count] + length[0] * LANES
        self.count += 1
        return pace(&self.work, 50.0 * length[0])

    cdef int back_up(self, const entropic_backup *b) except -1 nogil:
        cdef Py_ssize_t block = 0, count
        while block < self.count:
            count = min(<Py_ssize_t> BLOCKS_AT_ONCE, self.count - block)
            back_up(cpu_path(), &self.native, b, block, count)
            pace(&self.work, 5.0 * (self.native.start[block + count] - self.native.start[block]))
            block += count
        return 0


cdef class Sweeper:
    """Sweeps of one problem. It keeps working memory, so each thread needs its own.

    Most actions are far from the best for many steps on end. So a sweep backs up a shortlist,
    for as long as a bound proves that no other action has caught up. With a `reach`, a value is a
    line, and the bound must hold at both of its ends.
    """

    cdef Blocks every, few, start
    cdef Py_ssize_t states, actions
    cdef double discount, least_level, reward_spread
    cdef bint episodic
    cdef entropic_backup backup
    cdef double[::1] future, future_rise, rise, scratch
    cdef uint8_t[::1] wanted
    cdef double[:, ::1] listed_future, best_unlisted  # at each end, when the shortlist was made
    cdef double listed_level

    def __init__(self, problem):
        mdp = problem.mdp
        self.states, self.actions = mdp.available.shape
        self.discount, self.episodic = mdp.discount, mdp.episodic
        self.least_level = 1e-20 / problem.magnitude  # at which a backup is the mean
        self.reward_spread = mdp.reward_range[1] - mdp.reward_range[0]
        counts = problem.offsets[1:] - problem.offsets[:len(problem.offsets) - 1]
        last = len(counts) - 1
        order = mdp.available.ravel().nonzero()[0]
        order = order[(-counts[order]).argsort(kind="stable")]
        places = LANES * counts[order[::LANES]]
        self.every = Blocks(problem, order, places.sum())
        self.few = Blocks(problem, order, places.sum())
        self.start = Blocks(problem, np.array([last]), LANES * counts[last])
        self.scratch = aligned(2 * max(places[:BLOCKS_AT_ONCE].sum(), LANES * counts[last]))
        self.future, self.future_rise, self.rise = np.zeros((3, self.states + 1))
        self.listed_future, self.best_unlisted = np.zeros((2, 2, self.states))
        self.wanted = np.empty(last, np.uint8)
        self.backup = entropic_backup(
            &self.future[0], &self.future_rise[0], &self.scratch[0], 0, 0, 0
        )
        with nogil:
            self.every.pack(NULL)
            self.start.pack(NULL)

    def choose(self, double beta, double[::1] values, int32_t[:, ::1] actions):
        """Turn the last step's `values` into the first's, and return the value of the start."""
        return self.optimise(beta, 0, values, actions.shape[0], actions)[0]

    def envelop(self, double beta, double reach, double[::1] values, Py_ssize_t steps):
        """Return the value and rise of a line above every policy's, for beta > 0 and reach > 0."""
        return self.optimise(beta, reach, values, steps, None)

    cdef tuple optimise(
        self, double beta, double reach, double[::1] values, Py_ssize_t steps,
        int32_t[:, ::1] actions,
    ):
        cdef Py_ssize_t step, listed_at = 0, wait = 1, next_try = steps - 2
        cdef double drift, margin = 0
        cdef bint listed = False
        cdef int32_t *chosen
        self.begin(beta, reach)
        if self.every.order.shape[0] < max(<Py_ssize_t> FEWEST_TO_SHORTLIST, 2 * self.states):
            next_try = -1
        with nogil:
            for step in range(steps - 1, -1, -1):
                chosen = NULL if actions is None else &actions[step, 0]
                drift = self.prepare(beta, step, &values[0], self.discount)
                if listed and STEPS_OF_MARGIN * drift < margin / 16 and self.worth_shrinking():
                    listed = False
                if listed:
                    self.few.back_up(&self.backup)
                    self.pick(self.few, &values[0], chosen)
                    if self.shortlist_holds(&values[0]):
                        continue
                    wait = 2 * wait if listed_at - step < 3 else 1
                    listed, next_try = False, step + 1 - wait
                self.every.back_up(&self.backup)
                self.pick(self.every, &values[0], chosen)
                if step <= next_try and step > 2:
                    margin, listed_at = STEPS_OF_MARGIN * drift, step
                    listed = self.shortlist(margin)
                    next_try = step - 2
        return self.finish(beta, &values[0])

    def follow(self, double beta, double reach, double[::1] values, const int32_t[:, ::1] actions):
        """Return the value of the start and its rise, under these actions."""
        cdef Py_ssize_t step, state, slot
        self.begin(beta, reach)
        with nogil:
            self.wanted[:] = 0
            for step in range(actions.shape[0]):
                for state in range(self.states):
                    self.wanted[state * self.actions + actions[step, state]] = 1
            self.few.pack(&self.wanted[0])
            for step in range(actions.shape[0] - 1, -1, -1):
                self.prepare(beta, step, &values[0], self.discount)
                self.few.back_up(&self.backup)
                for state in range(self.states):
                    slot = self.few.slot[state * self.actions + actions[step, state]]
                    values[state] = self.few.native.q[slot]
                    if reach > 0:
                        self.rise[state] = self.few.native.rise[slot]
        return self.finish(beta, &values[0])

    cdef void begin(self, double beta, double reach) noexcept:
        self.backup.sign, self.backup.reach = -1 if beta < 0 else 1, reach
        self.future_rise[:] = 0
        self.rise[:] = 0

    cdef double prepare(
        self, double beta, Py_ssize_t step, const double *values, double discount
    ) noexcept nogil:
        """Set the level and the future, and return the span of the future's change."""
        cdef double level = fabs(beta), factor = self.backup.sign * discount, change
        cdef double least = 0 if self.episodic else INFINITY, most = -least
        cdef double *future = &self.future[0]
        cdef Py_ssize_t state
        if level < INFINITY:
            level = level * pow(self.discount, step) * M_LOG2E
        self.backup.level = min(max(level, self.least_level), 1e300)
        for state in range(self.states):
            change, future[state] = factor * values[state] - future[state], factor * values[state]
            least, most = min(least, change), max(most, change)
        if self.backup.reach > 0:
            for state in range(self.states):
                self.future_rise[state] = discount * self.rise[state]
        return most - least

    cdef tuple finish(self, double beta, const double *values):
        self.prepare(beta, 0, values, 1)
        self.start.back_up(&self.backup)
        rise = self.backup.sign * self.start.native.rise[0] if self.backup.reach > 0 else 0.0
        return self.start.native.q[0], rise

    cdef void pick(self, Blocks blocks, double *values, int32_t *chosen) noexcept nogil:
        cdef Py_ssize_t state, action, best
        cdef const int32_t *slot = blocks.slot
        cdef const double *q = blocks.native.q
        cdef double most
        if chosen == NULL:
            self.pick_lines(blocks, values)
            return
        for state in range(self.states):
            most, best = -INFINITY, 0
            for action in range(self.actions):
                if slot[action] >= 0 and q[slot[action]] > most:
                    most, best = q[slot[action]], action
            values[state], chosen[state] = most, best
            slot += self.actions

    cdef void pick_lines(self, Blocks blocks, double *values) noexcept nogil:
        """Give each state the line through its actions' greatest values at the two ends."""
        cdef Py_ssize_t state, pair, slot
        cdef const double *q = blocks.native.q
        cdef const double *rise = blocks.native.rise
        cdef double left, right
        for state in range(self.states):
            left = right = -INFINITY
            for pair in range(state * self.actions, (state + 1) * self.actions):
                slot = blocks.slot[pair]
                if slot >= 0:
                    left, right = max(left, q[slot] - rise[slot]), max(right, q[slot] + rise[slot])
            values[state], self.rise[state] = (left + right) / 2, (right - left) / 2

    cdef inline int ends(self) noexcept nogil:
        return 2 if self.backup.reach > 0 else 1

    cdef inline double at_end(self, int end, double value, const double *rise) noexcept nogil:
        return value + (2 * end - 1) * rise[0] if self.backup.reach > 0 else value

    cdef inline bint worth_shrinking(self) noexcept nogil:
        return 2 * LANES * (self.few.count - 1) > 3 * self.states

    cdef int shortlist(self, double margin) except -1 nogil:
        """List the pairs within `margin` of the best, and return whether they are few enough."""
        cdef Py_ssize_t state, pair, slot, count = 0
        cdef const pair_blocks *every = &self.every.native
        cdef double q, best, least
        cdef int end
        self.wanted[:] = 0
        for end in range(self.ends()):
            for state in range(self.states):
                best = least = -INFINITY
                for pair in range(state * self.actions, (state + 1) * self.actions):
                    slot = self.every.slot[pair]
                    if slot >= 0:
                        q = self.at_end(end, every.q[slot], every.rise + slot)
                        least = max(least, q - margin)
                for pair in range(state * self.actions, (state + 1) * self.actions):
                    slot = self.every.slot[pair]
                    if slot >= 0 and not self.wanted[pair]:
                        q = self.at_end(end, every.q[slot], every.rise + slot)
                        self.wanted[pair] = q >= least
                        count += q >= least
                        best = max(best, q if q < least else -INFINITY)
                self.best_unlisted[end, state] = best
                self.listed_future[end, state] = self.at_end(
                    end, self.future[state], &self.future_rise[state])
        if 5 * count > 3 * self.every.order.shape[0]:
            return False
        self.listed_level = self.backup.level
        self.few.pack(&self.wanted[0])
        return True

    cdef bint shortlist_holds(self, const double *values) noexcept nogil:
        """A backup gains at most what the future gains. As the level grows toward the first step,
        an averse one only falls, and a seeking one gains at most Hoeffding's bound."""
        cdef double gain = 0 if self.episodic else -INFINITY, least = -gain, most = gain
        cdef double lead = INFINITY, before, now, value
        cdef Py_ssize_t state
        cdef int end
        for end in range(self.ends()):
            for state in range(self.states):
                before = self.listed_future[end, state]
                now = self.at_end(end, self.future[state], &self.future_rise[state])
                value = self.at_end(end, values[state], &self.rise[state])
                gain = max(gain, self.backup.sign * (now - before))
                least, most = min(least, before), max(most, before)
                lead = min(lead, value - self.best_unlisted[end, state])
        if self.backup.sign < 0 and self.backup.level > self.listed_level:
            gain += (
                (self.backup.level - self.listed_level) / M_LOG2E
                * (most - least + self.reward_spread) ** 2 / 8
            )
        return lead > gain

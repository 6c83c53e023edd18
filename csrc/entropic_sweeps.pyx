"""Backward induction for the entropic measure."""

import numpy as np

from libc.math cimport INFINITY, M_LOG2E, fabs, pow
from libc.stdint cimport int32_t, int64_t

from ptql._dispatch cimport cpu_path
from ptql._pacing cimport pace

cdef extern from "entropic_sweeps.h" nogil:
    enum: LANES

    ctypedef struct outcome_column:
        double probability[LANES]
        double reward[LANES]
        int32_t next[LANES]

    ctypedef struct entropic_backup:
        const outcome_column *columns
        const int64_t *first_column
        const double *future
        const double *future_rise
        double *returns
        double *q
        double *rise
        double level, sign, reach

    void back_up(int, const entropic_backup *, Py_ssize_t, Py_ssize_t)

cdef enum:
    BLOCKS_PER_CALL = 256


cdef class Sweeper:
    """A problem's outcomes in blocks of pairs of like length. The last block is the start."""

    cdef unsigned char[::1] columns
    cdef int64_t[::1] first_column
    cdef int32_t[::1] slot  # of each pair in the blocks, or -1
    cdef Py_ssize_t states, actions, blocks, longest
    cdef double discount, least_level

    def __init__(self, problem):
        self.states, self.actions = problem.mdp.available.shape
        self.discount = problem.mdp.discount
        self.least_level = 1e-20 / problem.magnitude  # at which a backup is the mean
        counts = np.diff(problem.offsets)
        pairs = np.flatnonzero(problem.mdp.available)
        pairs = pairs[np.argsort(-counts[pairs], kind="stable")]
        self.blocks = (len(pairs) + LANES - 1) // LANES
        lanes = np.full((self.blocks + 1) * LANES, len(counts) - 1)
        lanes[:self.blocks * LANES] = pairs.take(np.arange(self.blocks * LANES), mode="clip")
        lengths = counts[lanes[::LANES]]
        self.longest = lengths.max()
        self.first_column = np.append(0, np.cumsum(lengths))
        self.columns = np.empty(
            self.first_column[self.blocks + 1] * sizeof(outcome_column), np.uint8
        )
        self.slot = np.full(len(counts), -1, np.int32)
        self.fill(lanes, problem.offsets, problem.next_state, problem.probability, problem.reward)

    cdef fill(
        self,
        const int64_t[::1] lanes,
        const int64_t[::1] offsets,
        const int32_t[::1] next_state,
        const double[::1] probability,
        const double[::1] reward,
    ):
        cdef outcome_column *column = <outcome_column *> &self.columns[0]
        cdef Py_ssize_t block, i, lane, pair, outcome
        cdef double work = 0
        with nogil:
            for i in range(lanes.shape[0]):
                self.slot[lanes[i]] = i
            for block in range(self.blocks + 1):
                for i in range(self.first_column[block + 1] - self.first_column[block]):
                    for lane in range(LANES):
                        pair = lanes[block * LANES + lane]
                        outcome = min(offsets[pair] + i, offsets[pair + 1] - 1)
                        column.next[lane] = next_state[outcome]
                        column.reward[lane] = reward[outcome]
                        column.probability[lane] = (
                            probability[outcome] if outcome == offsets[pair] + i else 0
                        )
                    column += 1
                    pace(&work, 50)

    def sweep(
        self, double beta, double reach, double[::1] values, const int32_t[:, ::1] actions,
        bint choose,
    ):
        """Turn the last step's `values` into the first's, by choosing or following `actions`.

        Returns the value of the start and its rise. With `reach` > 0, choosing needs beta > 0.
        """
        cdef Py_ssize_t states = self.states, slots = (self.blocks + 1) * LANES
        cdef Py_ssize_t step, state, block, stop
        cdef double[::1] memory = np.zeros(2 * (slots + states + 1) + self.longest * LANES)
        cdef double *future = &memory[0]
        cdef double *future_rise = future + states + 1
        cdef double work = 0, discount
        cdef entropic_backup b
        b.columns, b.first_column = <outcome_column *> &self.columns[0], &self.first_column[0]
        b.future, b.future_rise, b.q = future, future_rise, future_rise + states + 1
        b.rise, b.returns = b.q + slots, b.q + 2 * slots
        b.sign, b.reach = -1 if beta < 0 else 1, reach
        with nogil:
            for step in range(actions.shape[0] - 1, -2, -1):
                discount = self.discount if step >= 0 else 1
                for state in range(states):
                    future[state] = b.sign * discount * values[state]
                    future_rise[state] *= discount
                b.level = self.level(beta, max(step, 0))
                if step < 0:
                    back_up(cpu_path(), &b, self.blocks, self.blocks + 1)
                    break
                block = 0
                while block < self.blocks:
                    stop = min(block + BLOCKS_PER_CALL, self.blocks)
                    back_up(cpu_path(), &b, block, stop)
                    pace(&work, 30.0 * (self.first_column[stop] - self.first_column[block]))
                    block = stop
                if not choose:
                    self.follow(&b, &actions[step, 0], &values[0], future_rise)
                elif reach > 0:
                    self.envelop(&b, &values[0], future_rise)
                else:
                    self.choose(&b, <int32_t *> &actions[step, 0], &values[0])
                pace(&work, states * self.actions)
        return b.sign * b.q[slots - 1], b.sign * b.rise[slots - 1]

    cdef inline double level(self, double beta, Py_ssize_t step) noexcept nogil:
        cdef double level = fabs(beta)
        if level < INFINITY:
            level = level * pow(self.discount, step) * M_LOG2E
        return min(max(level, self.least_level), 1e300)

    cdef void choose(
        self, const entropic_backup *b, int32_t *chosen, double *values
    ) noexcept nogil:
        cdef Py_ssize_t state, action, best
        cdef const int32_t *slot = &self.slot[0]
        cdef double most, sign = b.sign
        for state in range(self.states):
            most, best = -INFINITY, 0
            for action in range(self.actions):
                if slot[action] >= 0 and sign * b.q[slot[action]] > most:
                    most, best = sign * b.q[slot[action]], action
            values[state], chosen[state] = most, best
            slot += self.actions

    cdef void follow(
        self, const entropic_backup *b, const int32_t *chosen, double *values, double *rises
    ) noexcept nogil:
        cdef Py_ssize_t state, slot
        for state in range(self.states):
            slot = self.slot[state * self.actions + chosen[state]]
            values[state], rises[state] = b.sign * b.q[slot], b.rise[slot]

    cdef void envelop(
        self, const entropic_backup *b, double *values, double *rises
    ) noexcept nogil:
        """Find for each state the lowest line above all its actions' tangents."""
        cdef Py_ssize_t state, pair, slot
        cdef double left, right
        for state in range(self.states):
            left = right = -INFINITY
            for pair in range(state * self.actions, (state + 1) * self.actions):
                slot = self.slot[pair]
                if slot >= 0:
                    left = max(left, b.q[slot] - b.rise[slot])
                    right = max(right, b.q[slot] + b.rise[slot])
            values[state], rises[state] = (left + right) / 2, (right - left) / 2

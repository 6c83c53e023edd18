"""A model in the form that planning sweeps. ptql.planning checks every argument first."""

from libc.math cimport INFINITY
from libc.string cimport memset

import numpy as np

from ptql._dispatch cimport cpu_path

cdef extern from "sweep.h" nogil:
    enum: ROW_LANES
    Py_ssize_t summation_depth(Py_ssize_t)
    void sweep_narrow(const rows *, sweep *, Py_ssize_t, Py_ssize_t)
    void sweep_wide(int, const rows *, sweep *, Py_ssize_t, Py_ssize_t)


cdef class Change:
    """What one sweep did to the values."""

    cdef readonly double low, high, residual, size
    cdef readonly Py_ssize_t switched


cdef class Rows:
    """The outcomes first[p]:last[p] and the mean reward of each pair p = state * actions + action.

    An unavailable pair has the reward -inf. `leaky` says that rows may sum to less than 1, and
    `dense` that a row as long as the number of states lists each of them once, in order.
    """

    def __cinit__(
        self, Py_ssize_t states, first, last, next_state, probability, reward, double discount,
        bint leaky, bint dense,
    ):
        cdef const int64_t[::1] firsts = first, lasts = last
        cdef const int32_t[::1] targets = next_state
        cdef const double[::1] chances = probability, rewards = reward
        cdef Py_ssize_t pair, outcomes = 0, widest = 0
        self.first, self.last, self.next_state = first, last, next_state
        self.probability, self.reward = probability, reward
        self.states, self.actions = states, firsts.shape[0] // states
        self.discount, self.leaky, self.dense = discount, leaky, dense
        self.native = rows(
            states, self.actions, &firsts[0], &lasts[0], &targets[0], &chances[0], &rewards[0],
            discount, dense,
        )
        with nogil:
            for pair in range(firsts.shape[0]):
                outcomes += lasts[pair] - firsts[pair]
                widest = max(widest, lasts[pair] - firsts[pair])
        self.outcomes, self.widest, self.depth = outcomes, widest, summation_depth(widest)

    def with_reward(self, reward):
        return Rows(
            self.states, self.first, self.last, self.next_state, self.probability, reward,
            self.discount, self.leaky, self.dense,
        )

    cdef int run(self, sweep *w) except -1 nogil:
        cdef Py_ssize_t cost = self.actions + self.outcomes // self.states, work = 0
        cdef Py_ssize_t start, stop = 0, step = 1 + (1 << 20) // cost
        w.low, w.high, w.size, w.switched = INFINITY, -INFINITY, 0, 0
        while stop < self.states:
            start, stop = stop, min(stop + step, self.states)
            if self.widest < ROW_LANES:
                sweep_narrow(&self.native, w, start, stop)
            else:
                sweep_wide(cpu_path(), &self.native, w, start, stop)
            pace(&work, (stop - start) * cost)
        return 0

    def sweep(
        self, const double[::1] values, double[::1] out, int64_t[::1] policy=None,
        double[::1] q=None, drift=None,
    ):
        """Apply the Bellman operator; in place, that is a Gauss-Seidel sweep.

        Several actions need a `policy`, which becomes greedy. With a `drift`, q + drift bounds
        each action's value from above, and actions that cannot win are skipped.
        """
        cdef sweep w
        memset(&w, 0, sizeof(w))
        w.values, w.out = &values[0], &out[0]
        if policy is not None:
            w.policy = &policy[0]
        if q is not None:
            w.q = &q[0]
        if drift is not None:
            w.prune, w.drift = True, drift
        with nogil:
            self.run(&w)
        cdef Change change = Change.__new__(Change)
        change.low, change.high, change.residual = w.low, w.high, max(w.high, -w.low)
        change.size, change.switched = w.size, w.switched
        return change


cdef class Packer:
    """Room for new rows, which lie one after another."""

    def __cinit__(self, Py_ssize_t pairs, Py_ssize_t outcomes):
        self.arrays = (
            np.empty(pairs + 1, np.int64), np.empty(outcomes + 1, np.int32),
            np.empty(outcomes + 1), np.empty(pairs),
        )
        self.offsets, self.next_state, self.probability, self.reward = self.arrays
        self.offsets[0] = 0

    cdef Rows finish(self, Py_ssize_t states, double discount, bint leaky, bint dense):
        offsets, next_state, probability, reward = self.arrays
        return Rows(
            states, offsets[:offsets.size - 1], offsets[1:], next_state, probability, reward,
            discount, leaky, dense,
        )

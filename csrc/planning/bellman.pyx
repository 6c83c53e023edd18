"""A model in the form that planning sweeps. ptql.planning checks every argument first."""

from libc.math cimport INFINITY
from libc.string cimport memcpy

import numpy as np

from ptql._kernels.common.dispatch cimport cpu_path
from ptql._kernels.common.pacing cimport pace

cdef extern from "planning/sweep.h" nogil:
    enum: ROW_LANES
    Py_ssize_t summation_depth(Py_ssize_t)
    void sweep_narrow(const rows *, const sweep *, Py_ssize_t, Py_ssize_t)
    void sweep_wide(int, const rows *, const sweep *, Py_ssize_t, Py_ssize_t)
    void measure(int, change *, const double *, const double *, Py_ssize_t)

cdef enum:
    BLOCK = 1024  # states that are swept, and then measured while they are in the cache


cdef inline void sweep_range(Rows m, sweep *w, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    if m.widest < ROW_LANES:
        sweep_narrow(&m.native, w, start, stop)
    else:
        sweep_wide(cpu_path(), &m.native, w, start, stop)


cdef class Change:
    """What one sweep did to the values. The `mean` is finite only if they all are."""

    cdef readonly double low, high, mean, residual, size, bias


cdef class Rows:
    """The outcomes first[p]:last[p] and the mean reward of each pair p = state * actions + action.

    An unavailable pair has the reward -inf. `leaky` says that rows may sum to less than 1, and
    `dense` that a row as long as the number of states is known to list each once, in order.
    `solvers` keeps what elimination has learned, for all rows that differ only in their rewards.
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
        with nogil:
            for pair in range(firsts.shape[0]):
                outcomes += lasts[pair] - firsts[pair]
                widest = max(widest, lasts[pair] - firsts[pair])
            if widest == states and not dense:
                dense = True
                for pair in range(firsts.shape[0]):
                    if dense and lasts[pair] - firsts[pair] == states:
                        dense = lists_every_state(&targets[firsts[pair]], states)
        self.discount, self.leaky, self.dense, self.solvers = discount, leaky, dense, []
        self.outcomes, self.widest, self.depth = outcomes, widest, summation_depth(widest)
        self.mean_width = <double> outcomes / firsts.shape[0]
        self.native = rows(
            states, self.actions, &firsts[0], &lasts[0], &targets[0], &chances[0], &rewards[0],
            discount, dense,
        )

    def with_reward(self, reward):
        cdef Rows twin = Rows(
            self.states, self.first, self.last, self.next_state, self.probability, reward,
            self.discount, self.leaky, self.dense,
        )
        twin.solvers = self.solvers
        return twin

    cdef int run(self, sweep *w, change *c) except -1 nogil:
        """Sweep every state, and measure the change unless `c` is NULL."""
        cdef Py_ssize_t cost = self.actions + self.outcomes // self.states
        cdef double work = 0
        cdef Py_ssize_t start, stop = 0, block = min(<Py_ssize_t> BLOCK, 1 + (1 << 20) // cost)
        cdef double before[BLOCK]
        cdef double bias = w.bias
        if w.deflate:
            block = min(block, 1 + self.states // 32)
        while stop < self.states:
            start, stop = stop, min(stop + block, self.states)
            if c:
                memcpy(before, w.values + start, (stop - start) * sizeof(double))
            sweep_range(self, w, start, stop)
            if c:
                measure(cpu_path(), c, before, w.out + start, stop - start)
            if w.deflate:
                w.bias = bias - self.discount * c.total / self.states
            pace(&work, (stop - start) * cost)
        return 0

    def sweep(
        self, const double[::1] values not None, double[::1] out not None,
        int64_t[::1] policy=None, double[::1] q=None, drift=None, bint from_zero=False,
        bias=None,
    ):
        """Apply the Bellman operator; in place, that is a Gauss-Seidel sweep.

        Several actions need a `policy`, which becomes greedy. With a `drift`, `out` comes with the
        values of that policy's actions and q + drift with ceilings on the others', so that those
        which cannot win are skipped. `from_zero` says that the values are 0.

        A `bias` is added to the rewards of one action, and moves against the mean of the values.
        """
        cdef sweep w = sweep(&values[0], &out[0], NULL, NULL, False, from_zero, 0, False, 0)
        if policy is not None:
            w.policy = &policy[0]
        if q is not None:
            w.q = &q[0]
        if drift is not None:
            w.prune, w.drift = True, drift
        if bias is not None:
            w.deflate, w.bias = True, bias
        cdef change c = change(INFINITY, -INFINITY, 0, 0)
        with nogil:
            self.run(&w, &c)
        cdef Change result = Change.__new__(Change)
        result.low, result.high, result.size = c.low, c.high, c.size
        result.residual, result.mean = max(c.high, -c.low), c.total / self.states
        result.bias = w.bias
        return result

    def sweep_back(self, double[::1] values not None, int64_t[::1] policy not None):
        """Apply a Gauss-Seidel sweep from the last state to the first."""
        cdef sweep w = sweep(&values[0], &values[0], &policy[0], NULL, False, False, 0, False, 0)
        cdef Py_ssize_t s, cost = self.actions + self.outcomes // self.states
        cdef double work = 0
        with nogil:
            for s in range(self.states - 1, -1, -1):
                sweep_range(self, &w, s, s + 1)
                pace(&work, cost)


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

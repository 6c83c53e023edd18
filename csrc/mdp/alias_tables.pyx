"""The alias tables from which kernels draw an MDP's outcomes."""

import numpy as np

from ptql._mdp.mdp import once_per_mdp

from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int64_t, uint8_t

cdef extern from "mdp/alias_tables.h" nogil:
    void alias_build(alias_cell *, const double *, int32_t, double *, int32_t *)

cdef enum:
    OUTCOMES_BETWEEN_SIGNALS = 1 << 20
    CACHED_BYTES = 1 << 21
    MOST_LINES = 16


@once_per_mdp
def of(mdp):
    """Return the MDP's tables."""
    return Chain(mdp)


cdef class Chain:
    def __cinit__(self, mdp):
        self.buffers = []
        self.native.states, self.native.actions = mdp.states, mdp.actions
        self.fill_rows(mdp)
        self.fill_starts(mdp)
        self.plan_prefetch(mdp)

    cdef void *allocate(self, Py_ssize_t count, Py_ssize_t size) except NULL:
        cdef uint8_t[::1] memory = np.empty(count * size, np.uint8)  # NumPy asks for huge pages
        self.buffers.append(memory)
        return &memory[0]

    cdef fill_rows(self, mdp):
        counts = np.diff(mdp.offsets)
        cdef const int64_t[::1] offsets = mdp.offsets
        cdef const int32_t[::1] next_state = mdp.next_state
        cdef const double[::1] probability = mdp.probability
        cdef const uint8_t[::1] terminated = mdp.terminated.view(np.uint8)
        cdef bint vary = mdp.rewards_vary
        cdef const double[::1] reward = mdp.reward if vary else mdp.expected_reward.ravel()
        cdef Py_ssize_t pairs = len(counts), outcomes = len(probability), widest = counts.max()
        cdef double[::1] mass = np.empty(widest)
        cdef int32_t[::1] queue = np.empty(widest, np.int32)
        cdef alias_row *rows = <alias_row *> self.allocate(pairs, sizeof(alias_row))
        cdef alias_cell *cells = <alias_cell *> self.allocate(outcomes, sizeof(alias_cell))
        cdef double *cell_rewards = NULL
        if vary:
            cell_rewards = <double *> self.allocate(2 * outcomes, sizeof(double))
        self.native.rows, self.native.cells, self.native.cell_rewards = rows, cells, cell_rewards
        self.native.even_count = widest if widest * pairs == outcomes else 0
        cdef short_cell *short_cells = NULL
        # With one reward a pair and no termination, a row holds each next state once at most.
        if outcomes == pairs * mdp.states and not (vary or mdp.episodic or widest > 2**16):
            short_cells = <short_cell *> self.allocate(outcomes, sizeof(short_cell))
        self.native.short_cells = short_cells

        cdef Py_ssize_t pair = 0, pause, first, count, cell, half, outcome
        while pair < pairs:
            PyErr_CheckSignals()
            pause = offsets[pair] + OUTCOMES_BETWEEN_SIGNALS
            with nogil:
                while pair < pairs and offsets[pair] < pause:
                    first, count = offsets[pair], offsets[pair + 1] - offsets[pair]
                    rows[pair] = alias_row(first, count, 0 if vary else reward[pair])
                    alias_build(cells + first, &probability[0] + first, count, &mass[0], &queue[0])
                    for cell in range(first, first + count):
                        for half in range(2):
                            outcome = first + cells[cell].next[half]
                            cells[cell].next[half] = next_state[outcome] ^ -terminated[outcome]
                            if vary:
                                cell_rewards[2 * cell + half] = reward[outcome]
                        if short_cells:
                            short_cells[cell] = short_cell(
                                cells[cell].threshold >> 16, cells[cell].next[1])
                    pair += 1

    cdef fill_starts(self, mdp):
        possible = np.flatnonzero(mdp.initial)
        cdef const Py_ssize_t[::1] state = possible
        cdef const double[::1] probability = mdp.initial[possible]
        cdef Py_ssize_t count = len(possible), cell, half
        cdef double[::1] mass = np.empty(count)
        cdef int32_t[::1] queue = np.empty(count, np.int32)
        cdef alias_cell *cells = <alias_cell *> self.allocate(count, sizeof(alias_cell))
        alias_build(cells, &probability[0], count, &mass[0], &queue[0])
        for cell in range(count):
            for half in range(2):
                cells[cell].next[half] = state[cells[cell].next[half]]
        cdef const int32_t[::1] open_states = np.nonzero(mdp.available)[0].astype(np.int32)
        self.buffers.append(open_states)
        self.native.starts, self.native.start_count = cells, count
        self.native.open_states, self.native.open_count = &open_states[0], len(open_states)

    cdef plan_prefetch(self, mdp):
        cdef Py_ssize_t size = len(mdp.probability) * sizeof(alias_cell)
        cdef const uint32_t[::1] state_cells
        self.native.state_lines = (size // mdp.states + 116) // 64
        if size > CACHED_BYTES and self.native.state_lines <= MOST_LINES:
            state_cells = mdp.offsets[::mdp.actions].astype(np.uint32)
            self.buffers.append(state_cells)
            self.native.state_cells = &state_cells[0]

from libc.stdint cimport int32_t, uint16_t, uint32_t, uint64_t


cdef extern from "mdp/alias_tables.h" nogil:
    ctypedef struct alias_cell:
        uint32_t threshold
        int32_t next[2]

    ctypedef struct short_cell:
        uint16_t threshold, alias

    ctypedef struct alias_row:
        uint32_t first, count
        double reward

    ctypedef struct chain:
        const short_cell *short_cells
        const alias_row *rows
        const alias_cell *cells
        const double *cell_rewards
        const alias_cell *starts
        const int32_t *open_states
        const uint32_t *state_cells
        uint64_t start_count, open_count, even_count
        Py_ssize_t state_lines, states, actions

    int32_t chain_step(const chain *c, Py_ssize_t pair, uint64_t word, double *reward)
    int32_t chain_start(const chain *c, uint64_t word)


cdef class Chain:
    cdef chain native
    cdef list buffers

    cdef void *allocate(self, Py_ssize_t count, Py_ssize_t size) except NULL
    cdef fill_rows(self, mdp)
    cdef fill_starts(self, mdp)
    cdef plan_prefetch(self, mdp)

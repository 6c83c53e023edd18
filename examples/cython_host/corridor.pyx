"""The corridor of c_host.c, in a Cython loop that does not hold the GIL."""

from libc.stdlib cimport free, malloc

from ptql cimport capi

cdef enum:
    CELLS = 4
    ACTIONS = 2


cdef int walk(capi.ptql_agent *agent, const capi.ptql_learner *later, long steps) noexcept nogil:
    cdef int cell = 0, action, next_cell, error
    cdef bint out
    cdef long step
    for step in range(steps):
        if step == steps // 2 and capi.ptql_set_learner(agent, later):
            return capi.PTQL_BAD_SETTING
        action = capi.ptql_act(agent, cell, NULL)
        out, next_cell = cell + action == CELLS, (cell + action) % CELLS
        error = capi.ptql_observe(
            agent, cell, action, 5 if out else 0 if action else 0.1, next_cell,
            capi.PTQL_TERMINATED if out else capi.PTQL_GOES_ON, NULL)
        if error:
            return error
        cell = next_cell
    return 0


def main(long steps=100_000):
    cdef capi.ptql_schedule schedule
    capi.ptql_polynomial(&schedule, 0.6, 10, capi.PTQL_PAIR_CLOCK)
    cdef capi.ptql_settings settings = capi.ptql_make_settings(
        0.8, capi.ptql_logistic(10, 1, 4), &schedule)
    settings.half_width = 0.01
    cdef capi.ptql_learner later = capi.ptql_make_learner(&settings)
    later.chooser = capi.ptql_softmax(2, 0.5, 0.01, capi.PTQL_NORMAL_NOISE, 0.1)

    cdef capi.ptql_agent agent
    cdef double[CELLS * ACTIONS] q = [0] * 8
    cdef int error
    cdef capi.ptql_entry *table = <capi.ptql_entry *> malloc(
        capi.PTQL_TABLE_ENTRIES(CELLS, ACTIONS) * sizeof(capi.ptql_entry))
    if table == NULL:
        raise MemoryError
    with nogil:
        error = capi.ptql_init(&agent, &settings, CELLS, ACTIONS, table, q, capi.ptql_seed(1, 0))
        error = error or walk(&agent, &later, steps)
        if not error:
            capi.ptql_export(&agent, q, NULL)
        free(table)
    if error:
        raise ValueError(f"ptql error {error}")
    for cell in range(CELLS):
        print(q[cell * ACTIONS], q[cell * ACTIONS + 1])

"""The `task` of run_step.h as a GPU takes it: the same bytes, with pointers into its own memory."""

import numpy as np

from libc.stdint cimport int32_t, uintptr_t

from ptql cimport capi
from ptql._kernels.mdp.alias_tables cimport Chain, alias_cell, alias_row, chain, short_cell
from ptql._kernels.model.curves cimport Curve
from ptql._kernels.model.learners cimport Learners
from ptql._kernels.model.step_parts cimport StepSizes

cdef extern from "learning/run_step.h" nogil:
    ctypedef struct ptql_piece:
        pass

    ctypedef struct learner_fields "ptql_learner":
        int choice "chooser.rule"
        int law "chooser.law"
        int form "rule.form"
        int valuation "rule.valuation.kind"
        const ptql_piece *pieces "rule.valuation.as.table.pieces"
        const int32_t *buckets "rule.valuation.as.table.buckets"

    ctypedef struct schedule_fields "ptql_schedule":
        int kind, clock

    ctypedef struct task:
        chain mdp
        capi.ptql_learner learner
        const capi.ptql_schedule *schedule

    enum:
        PTQL_TABLE


cdef void *moved(const void *pointer, buffers, upload) except? NULL:
    """Upload the buffer that begins at `pointer`, and return where it now is."""
    if pointer == NULL:
        return NULL
    by_address = {array.ctypes.data: array for array in map(np.asarray, buffers)}
    return <void *> <uintptr_t> upload(by_address[<uintptr_t> pointer])


def describe(Chain mdp not None, Learners learner not None, StepSizes schedule not None, upload):
    """Return the task's bytes, and the constants that gpu_runs.cu is compiled for.

    `upload` copies an array to the GPU and returns its address. The kernel sets the restarts.
    """
    cdef unsigned char[::1] memory = np.zeros(sizeof(task), np.uint8)
    cdef task *t = <task *> &memory[0]
    cdef learner_fields *parts = <learner_fields *> &t.learner
    cdef schedule_fields *sizes = <schedule_fields *> &schedule.native
    t.mdp, t.learner = mdp.native, learner.of_agent(0)
    t.mdp.short_cells = <short_cell *> moved(t.mdp.short_cells, mdp.buffers, upload)
    t.mdp.rows = <alias_row *> moved(t.mdp.rows, mdp.buffers, upload)
    t.mdp.cells = <alias_cell *> moved(t.mdp.cells, mdp.buffers, upload)
    t.mdp.cell_rewards = <double *> moved(t.mdp.cell_rewards, mdp.buffers, upload)
    t.mdp.starts = <alias_cell *> moved(t.mdp.starts, mdp.buffers, upload)
    t.mdp.open_states = <int32_t *> moved(t.mdp.open_states, mdp.buffers, upload)
    t.mdp.state_cells = NULL  # only for prefetching
    if parts.valuation == PTQL_TABLE:
        buffers = (<Curve> learner.curves[0]).keep_alive
        parts.pieces = <ptql_piece *> moved(parts.pieces, buffers, upload)
        parts.buckets = <int32_t *> moved(parts.buckets, buffers, upload)
    schedule_bytes = (<char *> &schedule.native)[:sizeof(capi.ptql_schedule)]
    t.schedule = <capi.ptql_schedule *> <uintptr_t> upload(np.frombuffer(schedule_bytes, np.uint8))
    return bytes(memory), {
        "TASK_BYTES": sizeof(task), "STATES": t.mdp.states, "ACTIONS": t.mdp.actions,
        "EVEN_COUNT": t.mdp.even_count, "CHOICE_RULE": parts.choice, "NOISE_LAW": parts.law,
        "FORM": parts.form, "VALUATION": parts.valuation, "SCHEDULE": sizes.kind,
        "CLOCK": sizes.clock}

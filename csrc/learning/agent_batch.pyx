"""Agents of ptql.h behind Python objects: one stepped by scalars, or many by arrays."""

import numpy as np

from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t, uintptr_t

from ptql cimport capi
from ptql._kernels.model.curves cimport Curve
from ptql._kernels.common.dispatch cimport cpu_path
from ptql._kernels.model.step_parts cimport StepSizes

cdef extern from "Python.h":
    Py_ssize_t PyNumber_AsSsize_t(object, void *) except? -1

cdef extern from "learning/agent_batch.h" nogil:
    enum:
        MARKS

    ctypedef struct agent_view "ptql_agent":
        int64_t steps
        int32_t promised_state, promised_action

    ctypedef struct overwritten:
        pass

    ctypedef struct crowd:
        capi.ptql_agent *agents
        Py_ssize_t size, culprit
        overwritten *journal
        int one_valuation, error

    ctypedef struct observations:
        const int64_t *state
        const int64_t *action
        const int64_t *next_state
        const double *reward
        const uint8_t *ending
        const uint8_t *mask

    void crowd_act(crowd *, const int64_t *, const uint8_t *, int64_t *)
    void crowd_observe(int, crowd *, const observations *, int64_t *)
    void save_agent(const capi.ptql_agent *, double *, int64_t *, int64_t *)
    void restore_agent(capi.ptql_agent *, const double *, const int64_t *, const int64_t *)


cdef class Core:
    """Owns the agents' memory. A subclass supplies `_refuse`, which raises for an error code."""

    cdef crowd all
    cdef list buffers
    cdef bint busy
    cdef readonly Py_ssize_t states, actions

    cdef void *allocate(self, Py_ssize_t size) except NULL:
        cdef uint8_t[::1] memory = np.empty(size + 64, np.uint8)
        self.buffers.append(memory)
        return <void *> ((<uintptr_t> &memory[0] + 63) // 64 * 64)

    cdef inline int require_idle(self) except -1:
        if self.all.size == 0:
            raise RuntimeError(f"this {type(self).__name__} was not initialised")
        if self.busy:
            raise RuntimeError(f"another thread is stepping this {type(self).__name__}")
        return 0

    def _build(
        self, list valuations, StepSizes schedule not None, int form, double level,
        const double[:] discount, const double[:] epsilon, const double[:] half_width,
        const double[:, :, ::1] q0, uint64_t seed_low, uint64_t seed_high,
    ):
        if self.buffers is not None:
            raise RuntimeError(f"this {type(self).__name__} is already initialised")
        self.buffers = [valuations, schedule]
        self.states, self.actions = q0.shape[1], q0.shape[2]
        cdef Py_ssize_t i, size = len(valuations)
        cdef Py_ssize_t entries = capi.PTQL_TABLE_ENTRIES(self.states, self.actions)
        cdef capi.ptql_entry *tables = <capi.ptql_entry *> self.allocate(
            size * entries * sizeof(capi.ptql_entry))
        self.all.agents = <capi.ptql_agent *> self.allocate(size * sizeof(capi.ptql_agent))
        self.all.journal = <overwritten *> self.allocate(size * sizeof(overwritten))
        cdef capi.ptql_settings settings
        for i in range(size):
            PyErr_CheckSignals()
            settings = capi.ptql_make_settings(
                discount[i], (<Curve?> valuations[i]).native, &schedule.native)
            settings.rule.form, settings.rule.level = form, level
            settings.epsilon, settings.half_width = epsilon[i], half_width[i]
            if capi.ptql_init(
                self.all.agents + i, &settings, self.states, self.actions, tables + i * entries,
                &q0[i % q0.shape[0], 0, 0], capi.ptql_seed128(seed_low, seed_high, i),
            ):
                raise ValueError(f"the settings of agent {i} are not valid")
        self.all.one_valuation = valuations.count(valuations[0]) == size
        self.all.size = size

    def _export(self):
        """Return copies of Q, the visits and the marks, each with a first axis of agents."""
        self.require_idle()
        shape = self.all.size, self.states, self.actions
        arrays = np.empty(shape), np.empty(shape, np.int64), np.empty((shape[0], MARKS), np.int64)
        cdef double[:, :, ::1] q = arrays[0]
        cdef int64_t[:, :, ::1] visits = arrays[1]
        cdef int64_t[:, ::1] marks = arrays[2]
        cdef Py_ssize_t i
        for i in range(self.all.size):
            save_agent(self.all.agents + i, &q[i, 0, 0], &visits[i, 0, 0], &marks[i, 0])
        return arrays

    def _restore(
        self, const double[:, :, ::1] q, const int64_t[:, :, ::1] visits,
        const int64_t[:, ::1] marks,
    ):
        cdef Py_ssize_t i
        for i in range(self.all.size):
            restore_agent(self.all.agents + i, &q[i, 0, 0], &visits[i, 0, 0], &marks[i, 0])

    def _addresses(self):
        self.require_idle()
        offsets = sizeof(capi.ptql_agent) * np.arange(self.all.size, dtype=np.uintp)
        return offsets + np.uintp(<uintptr_t> self.all.agents)

    @property
    def size(self):
        """The number of agents."""
        return self.all.size

    @property
    def steps(self):
        """The number of transitions observed."""
        self.require_idle()
        return (<agent_view *> self.all.agents).steps


cdef class Many(Core):
    def _act(self, const int64_t[::1] state, const uint8_t[:, ::1] masks, int64_t[::1] out):
        """Return an error code and the agent that it came from, as `_observe` does."""
        self.require_idle()
        cdef const uint8_t *mask = <const uint8_t *> NULL if masks is None else &masks[0, 0]
        self.busy = True
        with nogil:
            crowd_act(&self.all, &state[0], mask, &out[0])
        self.busy = False
        return self.all.error, self.all.culprit

    def _observe(
        self, const int64_t[::1] state, const int64_t[::1] action, const double[::1] reward,
        const int64_t[::1] next_state, const uint8_t[::1] ending, const uint8_t[:, ::1] masks,
        int64_t[::1] out,
    ):
        self.require_idle()
        cdef observations seen
        seen.state, seen.action, seen.next_state = &state[0], &action[0], &next_state[0]
        seen.reward = &reward[0]
        seen.ending = <const uint8_t *> NULL if ending is None else &ending[0]
        seen.mask = <const uint8_t *> NULL if masks is None else &masks[0, 0]
        self.busy = True
        with nogil:
            crowd_observe(cpu_path(), &self.all, &seen, &out[0])
        self.busy = False
        return self.all.error, self.all.culprit


cdef inline int64_t index_of(str name, object value) except? -1:
    try:
        return PyNumber_AsSsize_t(value, NULL)  # clips a huge integer, which is then out of range
    except TypeError:
        raise TypeError(f"{name} must be an integer, got {value!r}") from None


cdef inline double number_of(object reward) except? -1:
    try:
        return reward
    except (TypeError, OverflowError):
        raise TypeError(f"reward must be a number within float64, got {reward!r}") from None


cdef class One(Core):
    def act(self, state, mask=None):
        """Return the action to take in `state`.

        After `observe` led to this state, it is the action whose value that update used.

        Parameters
        ----------
        state : int
        mask : array_like of bool, shape (actions,), optional
            The actions allowed now.
        """
        cdef int64_t index = index_of("state", state)
        cdef bytes allowed = None if mask is None else self._mask_bytes("mask", mask)
        self.require_idle()
        cdef int action = capi.ptql_act(self.all.agents, index, bytes_or_null(allowed))
        if action < 0:
            self._refuse(action, None, state)
        if allowed is not None:
            self._masks[index] = allowed
        return action

    def observe(
        self, state, action, reward, next_state, bint terminated=False, bint truncated=False,
        next_mask=None,
    ):
        """Learn from one transition. On any error the agent is left as it was.

        Parameters
        ----------
        state, action : int
        reward : float
        next_state : int
        terminated : bool
            The episode is over, and its future is worth a sure 0.
        truncated : bool
            The episode was cut short, and its future keeps its value.
        next_mask : array_like of bool, shape (actions,), optional
            The actions allowed in `next_state`. The update uses the action chosen there.

        Returns
        -------
        int or None
            That action, which ``act(next_state)`` also returns; None if the episode ends.
        """
        cdef int64_t origin = index_of("state", state), move = index_of("action", action)
        cdef int64_t target = index_of("next_state", next_state)
        cdef double payoff = number_of(reward)
        cdef bytes allowed = None if next_mask is None else self._mask_bytes("next_mask", next_mask)
        self.require_idle()
        cdef int error = capi.ptql_observe(
            self.all.agents, origin, move, payoff, target, ending_of(terminated, truncated),
            bytes_or_null(allowed))
        if error:
            self._refuse(error, None, state, action, reward, next_state)
        if allowed is not None and not terminated:
            self._masks[target] = allowed
        return None if terminated or truncated else (<agent_view *> self.all.agents).promised_action

    def _replay(
        self, const int64_t[::1] state, const double[::1] reward, const int64_t[::1] next_state,
        const uint8_t[::1] terminated,
    ):
        """Observe transitions of action 0. Return an error code and the one that it came from."""
        self.require_idle()
        cdef Py_ssize_t i = 0, pause
        cdef int error = 0
        while i < state.shape[0] and not error:
            PyErr_CheckSignals()
            pause = min(state.shape[0], i + (1 << 18))
            with nogil:
                while i < pause and not error:
                    error = capi.ptql_observe(
                        self.all.agents, state[i], 0, reward[i], next_state[i], terminated[i], NULL)
                    i += 1
        return error, i - 1


cdef inline const uint8_t *bytes_or_null(bytes allowed):
    if allowed is None:
        return NULL
    return allowed


cdef inline int ending_of(bint terminated, bint truncated) noexcept nogil:
    return capi.PTQL_TERMINATED if terminated else capi.PTQL_TRUNCATED if truncated else 0


cdef int act_at(capi.ptql_agent *agent, int64_t state, const uint8_t *mask) noexcept nogil:
    return capi.ptql_act(agent, state, mask)


cdef int observe_at(
    capi.ptql_agent *agent, int64_t state, int64_t action, double reward, int64_t next_state,
    uint8_t terminated, uint8_t truncated, const uint8_t *next_mask,
) noexcept nogil:
    return capi.ptql_observe(
        agent, state, action, reward, next_state, ending_of(terminated, truncated), next_mask)


def function_addresses():
    return <uintptr_t> &act_at, <uintptr_t> &observe_at

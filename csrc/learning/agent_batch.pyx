"""Agents of ptql.h behind Python objects: one stepped by scalars, or many by arrays."""

import numpy as np

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t, uintptr_t

from ptql cimport capi
from ptql._kernels.common.dispatch cimport cpu_path
from ptql._kernels.model.learners cimport Learners
from ptql._kernels.model.step_parts cimport StepSizes

cdef extern from "Python.h":
    Py_ssize_t PyNumber_AsSsize_t(object, void *) except? -1

cdef extern from "learning/agent_batch.h" nogil:
    ctypedef struct agent_view "ptql_agent":
        capi.ptql_entry *table
        int64_t steps, choices
        int32_t promised_state, promised_action
        double step_factor
        const capi.ptql_schedule *schedule

    ctypedef struct overwritten:
        pass

    ctypedef struct population:
        capi.ptql_agent *agents
        Py_ssize_t size, culprit
        overwritten *journal
        int alike, one_schedule, error

    ctypedef struct observations:
        Py_ssize_t count
        const int64_t *agent
        const int64_t *state
        const int64_t *action
        const int64_t *next_state
        const double *reward
        const uint8_t *ending
        const uint8_t *mask

    void population_act(population *, const observations *, int64_t *)
    void population_observe(int, population *, const observations *, int64_t *)
    void ptql_load_table(
        capi.ptql_entry *, Py_ssize_t, Py_ssize_t, const double *, const int64_t *, const int32_t *)
    void ptql_save_table(capi.ptql_entry *, Py_ssize_t, Py_ssize_t, double *, int64_t *, int32_t *)

ERRORS = {
    capi.PTQL_BAD_STATE: "state",
    capi.PTQL_BAD_ACTION: "action",
    capi.PTQL_BAD_REWARD: "reward",
    capi.PTQL_BAD_NEXT_STATE: "next state",
    capi.PTQL_EMPTY_MASK: "empty mask",
    capi.PTQL_LATE_MASK: "late mask",
    capi.PTQL_DIVERGED: "diverged",
    capi.PTQL_BEYOND_TABLE: "beyond table",
}
TERMINATED, TRUNCATED = capi.PTQL_TERMINATED, capi.PTQL_TRUNCATED


cdef class Core:
    """Owns the agents' memory. A subclass supplies `_refuse`, which raises for an error code.

    `busy` is set while a method runs without the GIL. Where Python has no GIL, a critical section
    stands in for it: one thread at a time, and released by `with nogil`.
    """

    cdef population all
    cdef list buffers, schedules
    cdef Learners learners
    cdef bint busy, one_step_size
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

    cdef inline agent_view *view(self, Py_ssize_t i) noexcept:
        return <agent_view *> (self.all.agents + i)

    def _build(self, Py_ssize_t size, const double[:, :, ::1] q0, tuple seed):
        """`q0` has one table, or one for each agent. Learners and schedules are set next."""
        with cython.critical_section(self):
            earlier = self.buffers
            if earlier is None:
                self.buffers, self.states, self.actions = [], q0.shape[1], q0.shape[2]
        if earlier is not None:
            raise RuntimeError(f"this {type(self).__name__} is already initialised")
        cdef Py_ssize_t i, entries = capi.PTQL_TABLE_ENTRIES(self.states, self.actions)
        cdef uint64_t low = seed[0], high = seed[1]
        cdef capi.ptql_entry *tables = <capi.ptql_entry *> self.allocate(
            size * entries * sizeof(capi.ptql_entry))
        self.all.agents = <capi.ptql_agent *> self.allocate(size * sizeof(capi.ptql_agent))
        self.all.journal = <overwritten *> self.allocate(size * sizeof(overwritten))
        cdef StepSizes schedule = StepSizes("constant", 1)
        cdef capi.ptql_settings settings = capi.ptql_make_settings(
            0, capi.ptql_identity(), &schedule.native)
        self.schedules = [schedule]
        for i in range(size):
            PyErr_CheckSignals()
            if capi.ptql_init(
                self.all.agents + i, &settings, self.states, self.actions, tables + i * entries,
                &q0[i % q0.shape[0], 0, 0], capi.ptql_seed128(low, high, i),
            ):
                raise ValueError(f"the table of agent {i} is not valid")
        self.all.size = size

    @cython.critical_section
    def _set_learners(self, Learners learners not None):
        self.require_idle()
        cdef capi.ptql_learner learner = learners.of_agent(0)
        cdef Py_ssize_t i
        for i in range(self.all.size):
            if not learners.alike:
                learner = learners.of_agent(i)
            capi.ptql_set_learner(self.all.agents + i, &learner)
        self.learners, self.all.alike = learners, learners.alike and self.one_step_size

    @cython.critical_section
    def _set_schedules(self, list schedules, const double[::1] factors):
        """There is one schedule, or one for each agent. `factors` may be None."""
        self.require_idle()
        cdef Py_ssize_t i, own = len(schedules) > 1
        for i in range(self.all.size):
            self.view(i).schedule = &(<StepSizes> schedules[own * i]).native
            self.view(i).step_factor = 1 if factors is None else factors[i]
        self.schedules, self.all.one_schedule = schedules, not own
        self.one_step_size = not own and factors is None
        self.all.alike = self.one_step_size and self.learners is not None and self.learners.alike

    def _export(self):
        """Return copies of Q, the visits, and each state's last action, for each agent."""
        shape = self.all.size, self.states, self.actions
        arrays = np.empty(shape), np.empty(shape, np.int64), np.empty(shape[:2], np.int32)
        cdef double[:, :, ::1] q = arrays[0]
        cdef int64_t[:, :, ::1] visits = arrays[1]
        cdef int32_t[:, ::1] last = arrays[2]
        cdef Py_ssize_t i
        with cython.critical_section(self):
            self.require_idle()
            for i in range(q.shape[0]):
                ptql_save_table(
                    self.view(i).table, self.states, self.actions, &q[i, 0, 0], &visits[i, 0, 0],
                    &last[i, 0])
        return arrays

    def _counters(self):
        """Return each agent's steps, its choices, and the state and action that it chose ahead."""
        cdef int64_t[:, ::1] out = np.empty((self.all.size, 4), np.int64)
        cdef Py_ssize_t i
        with cython.critical_section(self):
            self.require_idle()
            for i in range(out.shape[0]):
                out[i, 0], out[i, 1] = self.view(i).steps, self.view(i).choices
                out[i, 2], out[i, 3] = self.view(i).promised_state, self.view(i).promised_action
        return out.base

    @cython.critical_section
    def _restore(
        self, const double[:, :, ::1] q, const int64_t[:, :, ::1] visits,
        const int32_t[:, ::1] last, const int64_t[:, ::1] counters,
    ):
        cdef Py_ssize_t i
        cdef agent_view *agent
        for i in range(self.all.size):
            agent = self.view(i)
            ptql_load_table(
                agent.table, self.states, self.actions, &q[i, 0, 0], &visits[i, 0, 0], &last[i, 0])
            agent.steps, agent.choices = counters[i, 0], counters[i, 1]
            agent.promised_state, agent.promised_action = counters[i, 2], counters[i, 3]

    def _addresses(self):
        self.require_idle()
        offsets = sizeof(capi.ptql_agent) * np.arange(self.all.size, dtype=np.uintp)
        return offsets + np.uintp(<uintptr_t> self.all.agents)

    @property
    def size(self):
        """The number of agents."""
        return self.all.size

    @property
    @cython.critical_section
    def steps(self):
        """The number of transitions observed; in a population, the most by any agent."""
        self.require_idle()
        cdef int64_t most = 0
        cdef Py_ssize_t i
        for i in range(self.all.size):
            most = max(most, self.view(i).steps)
        return most


cdef observations at_states(
    const int64_t[::1] agents, const int64_t[::1] state, const uint8_t[:, ::1] masks
):
    cdef observations given = observations(
        state.shape[0], NULL, &state[0], NULL, NULL, NULL, NULL, NULL)
    if agents is not None:
        given.agent = &agents[0]
    if masks is not None:
        given.mask = &masks[0, 0]
    return given


cdef class Many(Core):
    @cython.critical_section
    def _act(
        self, const int64_t[::1] agents, const int64_t[::1] state, const uint8_t[:, ::1] masks,
        int64_t[::1] out,
    ):
        """Return an error code and the entry that it came from, as `_observe` does."""
        self.require_idle()
        cdef observations given = at_states(agents, state, masks)
        self.busy = True
        with nogil:
            population_act(&self.all, &given, &out[0])
        self.busy = False
        return self.all.error, self.all.culprit

    @cython.critical_section
    def _observe(
        self, const int64_t[::1] agents, const int64_t[::1] state, const int64_t[::1] action,
        const double[::1] reward, const int64_t[::1] next_state, const uint8_t[::1] ending,
        const uint8_t[:, ::1] masks, int64_t[::1] out,
    ):
        self.require_idle()
        cdef observations given = at_states(agents, state, masks)
        given.action, given.reward, given.next_state = &action[0], &reward[0], &next_state[0]
        given.ending = <const uint8_t *> NULL if ending is None else &ending[0]
        self.busy = True
        with nogil:
            population_observe(cpu_path(), &self.all, &given, &out[0])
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
        cdef int action
        with cython.critical_section(self):
            self.require_idle()
            action = capi.ptql_act(self.all.agents, index, bytes_or_null(allowed))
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
        cdef int error, promised
        with cython.critical_section(self):
            self.require_idle()
            error = capi.ptql_observe(
                self.all.agents, origin, move, payoff, target, ending_of(terminated, truncated),
                bytes_or_null(allowed))
            promised = self.view(0).promised_action
        if error:
            self._refuse(error, None, state, action, reward, next_state)
        if allowed is not None and not terminated:
            self._masks[target] = allowed
        return None if terminated or truncated else promised

    @cython.critical_section
    def _replay(
        self, const int64_t[::1] state, const int64_t[::1] action, const double[::1] reward,
        const int64_t[::1] next_state, const uint8_t[::1] terminated, Py_ssize_t first,
        Py_ssize_t count,
    ):
        """Observe `count` transitions from `first` on, going round the log.

        Return an error code, and the transition that it came from.
        """
        self.require_idle()
        cdef Py_ssize_t i = first
        cdef int error = 0
        self.busy = True
        with nogil:
            for _ in range(count):
                # A logged step promises no next action: the log holds that already.
                error = capi.ptql_observe(
                    self.all.agents, state[i], action[i], reward[i], next_state[i],
                    ending_of(terminated[i], True), NULL)
                if error:
                    break
                i = i + 1 if i + 1 < state.shape[0] else 0
        self.busy = False
        return error, i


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

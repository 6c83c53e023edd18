"""Follow a policy. The caller has checked that it only takes available actions."""

import numpy as np

from libc.stdint cimport INT64_MAX, int32_t, int64_t, uint8_t, uint64_t

from ptql._kernels.mdp.alias_tables cimport Chain, chain
from ptql._kernels.common.dispatch cimport cpu_path
from ptql._kernels.common.pacing cimport pace

from ptql._util import checks

cdef extern from "risk_planning/rollouts.h" nogil:
    enum: BATCH

    ctypedef struct decision:
        const int32_t *actions
        const int64_t *floors
        const int64_t *extents
        const uint8_t *narrow
        const int32_t *wide
        double scale

    ctypedef struct batch:
        double total[BATCH]
        int32_t state[BATCH]
        int32_t episode[BATCH]
        int32_t count

    double whole_cells(double)
    int32_t decide(const decision *, Py_ssize_t, int64_t)
    Py_ssize_t same_action(const decision *, Py_ssize_t, int64_t, Py_ssize_t)
    void begin_episodes(batch *, const chain *, uint64_t, uint64_t, uint64_t, int32_t, int64_t)
    void advance_episodes(int, batch *, const chain *, const decision *, uint64_t, double)
    void add_scaled(int, double *, const double *, Py_ssize_t, double)
    void add_backup(
        int, double *, int64_t, const double *, int64_t, int64_t, double, double, double
    )

cdef enum:
    LONGEST_RUN = 1024  # cells that stay in the cache while every outcome reads them


cdef class Runner:
    """Timed `actions`, whose first steps give way to a threshold policy's rows if there is one."""

    cdef const int32_t[:, ::1] actions
    cdef const int64_t[:, ::1] floors
    cdef const int64_t[:, :, ::1] extents
    cdef const uint8_t[::1] table
    cdef const double[::1] scales
    cdef Py_ssize_t tabled_steps
    cdef int64_t start
    cdef bint narrow

    def __init__(self, actions, rows=None):
        self.actions = actions
        if rows is not None:
            self.floors, self.extents, self.scales = rows.floors, rows.extents, rows.scales
            self.table, self.narrow = rows.actions.view(np.uint8), rows.actions.itemsize == 1
            self.tabled_steps, self.start = len(rows.scales), rows.start

    cdef inline decision at(self, Py_ssize_t step) noexcept nogil:
        cdef decision d = decision(
            &self.actions[min(step, self.actions.shape[0] - 1), 0], NULL, NULL, NULL, NULL, 0
        )
        if step < self.tabled_steps:
            d.floors, d.extents = &self.floors[step, 0], &self.extents[step, 0, 0]
            if self.narrow:
                d.narrow = &self.table[0]
            else:
                d.wide = <const int32_t *> &self.table[0]
            d.scale = self.scales[step]
        return d

    def simulate(
        self, Chain model not None, double discount, Py_ssize_t steps, double rest, seed,
        double[::1] returns, uint64_t done=0, bint in_turn=False,
    ):
        """Fill `returns`. An episode that is still going after `steps` gets `rest` on top.

        Episodes are numbered from `done`. With `in_turn` they start in each state in turn.
        """
        cdef uint64_t low = seed[0], high = seed[1]
        cdef Py_ssize_t first = 0, count, step, i
        cdef double work = 0, weight
        cdef decision d
        cdef batch b
        with nogil:
            while first < returns.shape[0]:
                count, weight = min(<Py_ssize_t> BATCH, returns.shape[0] - first), 1
                begin_episodes(&b, &model.native, low, high, done + first, count, self.start)
                if in_turn:
                    for i in range(count):
                        b.state[i] = (done + first + i) % self.actions.shape[1]
                for step in range(steps):
                    d = self.at(step)
                    pace(&work, 20 + 10 * b.count)
                    advance_episodes(cpu_path(), &b, &model.native, &d, step, weight)
                    weight *= discount
                    if b.count == 0:
                        break
                for i in range(b.count):
                    b.total[b.episode[i]] += rest
                for i in range(count):
                    returns[first + i] = b.total[i]
                first += count

    def spread(self, problem, scales, now, first):
        """Move rows of mass by a step for each scale from the `first`.

        Rows are each state's least threshold, their starts in the masses, and the masses.
        """
        low = now[0]
        for step, scale in enumerate(scales[first:], first):
            low, stop = np.full(len(low), 2**62), np.full(len(low), -2**62)
            self.move(problem, step, scale, now[0], now[1], now[2], low, stop, None)
            starts = np.append(0, np.cumsum(np.where(low < stop, stop - low, 0), dtype=float))
            checks.fits(16 * starts[len(low)], "this policy's distribution", "simulate it instead")
            starts = starts.astype(np.int64)
            later = low, starts, np.zeros(starts[len(low)])
            self.move(problem, step, scale, now[0], now[1], now[2], low, starts, later[2])
            now = later
            if not starts[len(low) - 1]:  # every episode has ended
                break
        return now

    cdef move(
        self,
        problem,
        Py_ssize_t step,
        double scale,
        const int64_t[::1] low,
        const int64_t[::1] starts,
        const double[::1] mass,
        int64_t[::1] later_low,
        int64_t[::1] later_marks,
        double[::1] later_mass,
    ):
        """Move each state's row of mass one step on, a run of cells with one action at a time.

        Without `later_mass`, only find where each later row begins and, in the marks, stops.
        With it, the marks are where the rows start in it.
        """
        cdef const int64_t[::1] offsets = problem.offsets
        cdef const int32_t[::1] next_state = problem.next_state
        cdef const double[::1] probability = problem.probability, reward = problem.reward
        cdef Py_ssize_t states = low.shape[0] - 1, width = problem.mdp.actions
        cdef Py_ssize_t state, pair, outcome, after, cell, run, most
        cdef bint measuring = later_mass is None
        cdef decision d = self.at(step)
        cdef int64_t threshold, arrival
        cdef int32_t action
        cdef double work = 0
        with nogil:
            for state in range(states + 1):
                cell = starts[state]
                while cell < starts[state + 1]:
                    threshold = low[state] + cell - starts[state]
                    most = min(<Py_ssize_t> LONGEST_RUN, starts[state + 1] - cell)
                    action, run = 0, most
                    if state < states:
                        action = decide(&d, state, threshold)
                        run = same_action(&d, state, threshold, most)
                    pair = state * width + action
                    for outcome in range(offsets[pair], offsets[pair + 1]):
                        after = next_state[outcome]
                        arrival = threshold - <int64_t> whole_cells(reward[outcome] * scale)
                        if measuring:
                            later_low[after] = min(later_low[after], arrival)
                            later_marks[after] = max(later_marks[after], arrival + run)
                        else:
                            add_scaled(
                                cpu_path(),
                                &later_mass[later_marks[after] + arrival - later_low[after]],
                                &mass[cell], run, probability[outcome],
                            )
                    pace(&work, (run + 10.0) * (offsets[pair + 1] - offsets[pair]))
                    cell += run

    def mean(self, problem, Py_ssize_t steps, after):
        """Return each state's mean return, if the first `steps` are followed by these values."""
        cells = np.rint(np.outer(problem.mdp.reward_range, self.scales[:steps])).astype(np.int64)
        highest, lowest = self.start - (cells.cumsum(axis=1) - cells)
        starts = np.arange(len(after) + 2, dtype=np.int64)
        later = np.zeros(len(after) + 1, np.int64), starts, np.append(after, 0)
        for step in reversed(range(steps)):
            ends = self.where_means_vary(problem, step, later[0], later[1])
            low, high = ends.clip(lowest[step], highest[step])
            starts = np.append(0, np.cumsum(np.maximum(high - low, 0) + 1, dtype=float))
            checks.fits(16 * starts[len(low)], "this policy's values", "simulate it instead")
            now = low, starts.astype(np.int64), np.zeros(int(starts[len(low)]))
            self.back_up(problem, step, now[0], now[1], now[2], later[0], later[1], later[2])
            later = now
        return later[2][:len(after)]

    cdef where_means_vary(
        self, problem, Py_ssize_t step, const int64_t[::1] later_low,
        const int64_t[::1] later_starts,
    ):
        """Return for each state two thresholds, beyond which its mean is level."""
        cdef const int64_t[::1] offsets = problem.offsets
        cdef const int32_t[::1] next_state = problem.next_state
        cdef const double[::1] reward = problem.reward
        cdef Py_ssize_t state, outcome, after, width = problem.mdp.actions
        cdef decision d = self.at(step)
        cdef int64_t low, high, first, last, count
        cdef double work = 0
        result = np.zeros((2, later_low.shape[0]), np.int64)
        cdef int64_t[:, ::1] ends = result
        with nogil:
            for state in range(later_low.shape[0] - 1):
                first = d.floors[state]
                last = first + d.extents[2 * state + 1] - d.extents[2 * state]
                pace(&work, 10 + last - first)
                low = first + same_action(&d, state, first, last - first + 1) - 1
                high = last
                while high > low and decide(&d, state, high - 1) == decide(&d, state, last):
                    high -= 1
                if low == last:
                    low, high = INT64_MAX, -INT64_MAX
                for outcome in range(offsets[state * width], offsets[(state + 1) * width]):
                    after = next_state[outcome]
                    count = later_starts[after + 1] - later_starts[after]
                    if count > 1:
                        first = later_low[after] + <int64_t> whole_cells(reward[outcome] * d.scale)
                        low, high = min(low, first), max(high, first + count - 1)
                ends[0, state], ends[1, state] = low, high
        return result

    cdef back_up(
        self, problem, Py_ssize_t step, const int64_t[::1] low, const int64_t[::1] starts,
        double[::1] means, const int64_t[::1] later_low, const int64_t[::1] later_starts,
        const double[::1] later,
    ):
        cdef const int64_t[::1] offsets = problem.offsets
        cdef const int32_t[::1] next_state = problem.next_state
        cdef const double[::1] probability = problem.probability, reward = problem.reward
        cdef Py_ssize_t state, pair, outcome, after, cell, run, width = problem.mdp.actions
        cdef decision d = self.at(step)
        cdef int64_t threshold, arrival
        cdef double work = 0, discount = problem.mdp.discount
        with nogil:
            for state in range(low.shape[0] - 1):
                cell = starts[state]
                while cell < starts[state + 1]:
                    threshold = low[state] + cell - starts[state]
                    run = min(<Py_ssize_t> LONGEST_RUN, starts[state + 1] - cell)
                    run = same_action(&d, state, threshold, run)
                    pair = state * width + decide(&d, state, threshold)
                    for outcome in range(offsets[pair], offsets[pair + 1]):
                        after = next_state[outcome]
                        arrival = threshold - <int64_t> whole_cells(reward[outcome] * d.scale)
                        add_backup(
                            cpu_path(), &means[cell], run, &later[later_starts[after]],
                            later_starts[after + 1] - later_starts[after],
                            arrival - later_low[after], probability[outcome], reward[outcome],
                            discount,
                        )
                    pace(&work, (run + 10.0) * (offsets[pair + 1] - offsets[pair]))
                    cell += run

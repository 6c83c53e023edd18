"""Backward induction with each discounted reward rounded to a whole number of cells."""

import numpy as np

from libc.math cimport INFINITY, floor as round_down
from libc.stdint cimport INT64_MAX, int32_t, int64_t, uint8_t

from ptql._kernels.common.dispatch cimport cpu_path
from ptql._kernels.common.pacing cimport pace

cdef extern from "risk_planning/rounding.h" nogil:
    double whole_cells(double)

cdef extern from "risk_planning/grid_sweeps.h" nogil:
    enum:
        TILE
        DEPTH
        SPAN

    ctypedef struct term:
        const double *cells
        int64_t origin, count
        double probability

    ctypedef struct contender:
        const term *terms
        const term *end
        int32_t action

    ctypedef struct row_job:
        double *cells
        uint8_t *narrow
        int32_t *wide
        double slope
        int path

    void fill_least(const row_job *, contender *, Py_ssize_t, int64_t, int64_t)

SPARE_ACTIONS = TILE

ctypedef struct row:
    double floor, top  # the rounded return that can be secured, and the most that can happen
    double under, over  # the extremes of the true return less the rounded one
    double *cells


cdef inline void record(const row_job *job, Py_ssize_t place, int32_t action) noexcept nogil:
    if job.narrow:
        job.narrow[place] = action
    else:
        job.wide[place] = action


cdef class Sweeper:
    """Rows for a policy's distribution or, if `planning`, for the best actions.

    The last row of `actions` holds from then on. A planner takes them where actions tie, and
    needs none for a survey. A state gets no real row before an episode can reach it.
    `caps` holds the greatest threshold that a planner needs at each step.
    """

    cdef const int64_t[::1] offsets
    cdef const int32_t[::1] next_state
    cdef const double[::1] probability, reward, caps
    cdef const int32_t[:, ::1] actions
    cdef int64_t[::1] earliest  # the first step at which an episode can be in each state
    cdef Py_ssize_t states, width, most_outcomes
    cdef bint planning
    cdef object memory  # of the last sweep, whose first step left these rows
    cdef const row *first_rows

    def __init__(self, problem, actions, bint planning, caps=None):
        self.offsets, self.next_state = problem.offsets, problem.next_state
        self.probability, self.reward = problem.probability, problem.reward
        self.states, self.width = problem.mdp.available.shape
        self.actions, self.planning = actions, planning
        self.caps = np.empty(0) if caps is None else caps
        self.most_outcomes = max(np.diff(problem.mdp.offsets[::self.width]).max(), self.states)
        self.find_earliest(problem.used.ravel().view(np.uint8))

    cdef find_earliest(self, const uint8_t[::1] used):
        """Search breadth first from the start, which is the pair after state S's."""
        cdef int64_t[::1] queue = np.empty(self.states, np.int64)
        cdef Py_ssize_t head = -1, tail = 0, first = used.shape[0] + 1, stop = first + 1
        cdef Py_ssize_t step = 0, pair, outcome, after
        self.earliest = np.full(self.states + 1, INT64_MAX)
        self.earliest[self.states] = 0
        while head < tail:
            if head >= 0:
                first, step = queue[head] * self.width, self.earliest[queue[head]] + 1
                stop = first + self.width
            for pair in range(first, stop):
                if head < 0 or used[pair]:
                    for outcome in range(self.offsets[pair], self.offsets[pair + 1]):
                        after = self.next_state[outcome]
                        if self.earliest[after] == INT64_MAX:
                            self.earliest[after], queue[tail] = step, after
                            tail += 1
            head += 1

    cdef inline Py_ssize_t taken(self, Py_ssize_t step, Py_ssize_t state) noexcept nogil:
        return state * self.width + self.actions[min(step, self.actions.shape[0] - 1), state]

    cdef inline int64_t count(self, const row *r) noexcept nogil:
        return <int64_t> (r.top - r.floor) + 1 + self.planning

    cdef inline Py_ssize_t bound(
        self, row *r, const row *later, Py_ssize_t first, Py_ssize_t stop, double scale
    ) noexcept nogil:
        """Set a row's extent from a range of pairs, and return the number of their outcomes."""
        cdef double floor = -INFINITY, top = -INFINITY, under = INFINITY, over = -INFINITY
        cdef double worst, exact, shift
        cdef const row *after
        cdef Py_ssize_t pair, outcome
        for pair in range(first, stop):
            worst = INFINITY if self.offsets[pair + 1] > self.offsets[pair] else -INFINITY
            for outcome in range(self.offsets[pair], self.offsets[pair + 1]):
                after, exact = later + self.next_state[outcome], self.reward[outcome] * scale
                shift = whole_cells(exact)
                worst, top = min(worst, shift + after.floor), max(top, shift + after.top)
                under = min(under, exact - shift + after.under)
                over = max(over, exact - shift + after.over)
            floor = max(floor, worst)
        r.floor, r.top, r.under, r.over = floor, top, under, over
        return self.offsets[stop] - self.offsets[first]

    cdef inline Py_ssize_t bound_state(
        self, row *rows, const row *later, Py_ssize_t step, Py_ssize_t state, double scale
    ) noexcept nogil:
        cdef Py_ssize_t first = state * self.width if self.planning else self.taken(step, state)
        if step < self.earliest[state]:
            rows[state].floor = rows[state].top = 0
            return 0
        cdef Py_ssize_t outcomes = self.bound(
            rows + state, later, first, first + (self.width if self.planning else 1), scale
        )
        if step < self.caps.shape[0]:
            rows[state].top = max(rows[state].floor, min(rows[state].top, self.caps[step]))
        return outcomes

    cdef inline Py_ssize_t bound_start(self, row *r, const row *later) noexcept nogil:
        return self.bound(r, later, self.offsets.shape[0] - 2, self.offsets.shape[0] - 1, 0)

    cdef void end_with(self, row *last, const double[::1] rest) noexcept:
        cdef Py_ssize_t state
        for state in range(self.states):
            last[state].floor = last[state].top = whole_cells(rest[state])

    cdef void coarsen(self, row *rows, bint filled) noexcept nogil:
        """Merge each even cell of a distribution with the next one."""
        cdef Py_ssize_t state
        cdef int64_t k, odd
        cdef row *r
        cdef bint filled_row
        for state in range(self.states):
            r = rows + state
            odd = <int64_t> r.floor & 1
            r.under, r.over = r.under / 2, (r.over + (1 if r.top > r.floor else odd)) / 2
            filled_row = filled and r.top > r.floor  # a lone cell may be shared, and stays
            r.floor, r.top = round_down(r.floor / 2), round_down(r.top / 2)
            if filled_row:
                for k in range(self.count(r)):
                    r.cells[k] = r.cells[2 * k - odd] + r.cells[2 * k - odd + 1]
                self.pad(r, 0)

    def survey(
        self, const double[::1] scales, const int64_t[::1] levels, const double[::1] rest,
        double low, double high,
    ):
        """Return what `sweep` would find and cost, without its cells. All is in cells.

        The cell doubles where a step's level is one below the next's. A planner's never does.
        After the last step a state gets its `rest`, plus an error from `low` to `high`.
        The result is the extremes of the rounding error, the cells of all rows, the places of
        the largest step's rows, and the number of multiplications.
        """
        cdef double[::1] memory = np.zeros(2 * (self.states + 1) * sizeof(row) // 8)
        cdef row *rows = <row *> &memory[0]
        cdef row *later = rows + self.states + 1
        cdef Py_ssize_t step, state, outcomes
        cdef double cells = 0, largest = 0, products = 0, work = 0, layer
        self.end_with(later, rest)
        with nogil:
            for state in range(self.states):
                later[state].under = rest[state] - later[state].top + low
                later[state].over = rest[state] - later[state].top + high
            for step in range(scales.shape[0] - 1, -1, -1):
                layer = 0
                if step + 1 < levels.shape[0] and levels[step] < levels[step + 1]:
                    self.coarsen(later, False)
                for state in range(self.states):
                    outcomes = self.bound_state(rows, later, step, state, scales[step])
                    layer += self.count(rows + state)
                    products += <double> outcomes * self.count(rows + state)
                    pace(&work, 10 + 3 * outcomes + self.width)
                cells, largest = cells + layer, max(largest, layer)
                rows, later = later, rows
            products += <double> self.bound_start(rows, later) * self.count(rows)
            largest = max(largest + 2.0 * TILE * self.states, self.count(rows) + 2 * TILE)
        return rows.under, rows.over, cells, largest, products

    def sweep(
        self, const double[::1] scales, const int64_t[::1] levels, const double[::1] rest,
        double slope, Py_ssize_t places, table=None,
    ):
        """Return the first threshold of the start's row, and its cells.

        A planner fills `table`: the floor of each step and state, their offsets, and the actions.
        """
        cdef double[::1] memory = np.zeros(2 * (self.states + 1) * sizeof(row) // 8)
        cdef row *rows = <row *> &memory[0]
        cdef row *later = rows + self.states + 1
        cdef double[:, ::1] layers = np.empty((2, places))
        cdef double[::1] ended = np.zeros(2 * TILE + 2)
        cdef double[::1] terms = np.empty(self.most_outcomes * sizeof(term) // 8)
        cdef double[::1] lists = np.empty((DEPTH + 2) * self.width * sizeof(contender) // 8)
        cdef contender *contenders = <contender *> &lists[0]
        cdef int64_t[:, ::1] floors
        cdef int64_t[:, :, ::1] extents
        cdef uint8_t[::1] chosen
        cdef row_job job = row_job(NULL, NULL, NULL, slope, cpu_path())
        cdef Py_ssize_t step, state, pair, preferred, count, place, used = 0, size = 0
        cdef double work = 0
        if self.planning:
            floors, extents, size = table[0], table[1], table[2].itemsize
            chosen = table[2].view(np.uint8)
        self.end_with(later, rest)
        with nogil:
            for state in range(self.states + 1):
                later[state].cells = rows[state].cells = &ended[TILE]
            ended[TILE + self.planning] = 1
            self.pad(later, slope)
            for step in range(scales.shape[0] - 1, -1, -1):
                if step + 1 < levels.shape[0] and levels[step] < levels[step + 1]:
                    self.coarsen(later, True)
                job.cells = &layers[step % 2, TILE]
                for state in range(self.states):
                    self.bound_state(rows, later, step, state, scales[step])
                    rows[state].cells, preferred = job.cells, self.taken(step, state)
                    if self.planning:
                        job.narrow = &chosen[used] if size == 1 else NULL
                        job.wide = NULL if size == 1 else <int32_t *> &chosen[used * size]
                        floors[step, state] = <int64_t> rows[state].floor
                        extents[step, state, 0] = used
                        used += self.count(rows + state)
                        extents[step, state, 1] = used - 1
                    if step < self.earliest[state]:
                        for place in range(2 * self.planning):
                            record(&job, place, preferred - state * self.width)
                        pace(&work, 10)
                        continue
                    contenders.terms = <term *> &terms[0]
                    count = self.enter(contenders, rows + state, later, preferred, scales[step])
                    if self.planning:
                        for pair in range(state * self.width, (state + 1) * self.width):
                            if pair != preferred:
                                contenders[count].terms = contenders[count - 1].end
                                count += self.enter(
                                    contenders + count, rows + state, later, pair, scales[step]
                                )
                    self.fill(&job, rows + state, contenders, count, &work)
                    if self.planning and slope == 0:  # out of reach: all actions fail alike
                        record(&job, self.count(rows + state) - 1, contenders.action)
                    job.cells += self.count(rows + state) + 2 * TILE
                rows, later = later, rows
            self.bound_start(rows, later)
            rows.cells = &layers[1, TILE]
            job = row_job(rows.cells, NULL, NULL, slope, job.path)
            contenders.terms = <term *> &terms[0]
            self.enter(contenders, rows, later, self.offsets.shape[0] - 2, 0)
            self.fill(&job, rows, contenders, 1, &work)
        self.memory, self.first_rows = (memory, layers), later
        return int(rows.floor), np.asarray(layers[1, TILE:TILE + self.count(rows)])

    def row_of(self, Py_ssize_t state):
        """Return the same from the last sweep, for a state in which an episode can start."""
        cdef const row *r = self.first_rows + state
        return int(r.floor), np.array(<double[:self.count(r)]> r.cells)

    cdef inline bint enter(
        self, contender *c, const row *r, const row *later, Py_ssize_t pair, double scale
    ) noexcept nogil:
        """List a pair's terms from c.terms on, and return whether it is available."""
        cdef term *t = <term *> c.terms
        cdef const row *after
        cdef Py_ssize_t outcome
        for outcome in range(self.offsets[pair], self.offsets[pair + 1]):
            after = later + self.next_state[outcome]
            t.origin = <int64_t> (after.floor + whole_cells(self.reward[outcome] * scale) - r.floor)
            t.cells, t.count = after.cells, self.count(after)
            t.probability = self.probability[outcome]
            t += 1
        c.end, c.action = t, <int32_t> (<size_t> pair % <size_t> self.width)
        return t != c.terms

    cdef inline int fill(
        self, const row_job *job, const row *r, contender *c, Py_ssize_t count, double *work
    ) except -1 nogil:
        cdef int64_t start = 0, stop, cells = self.count(r)
        cdef Py_ssize_t terms = c[count - 1].end - c.terms
        while start < cells:
            stop = min(start + (SPAN if terms < 20_000 else TILE), cells)
            fill_least(job, c, count, start, stop)
            pace(work, 0.2 * (stop - start + TILE) * (terms + 4))
            start = stop
        self.pad(r, job.slope)
        return 0

    cdef inline void pad(self, const row *r, double slope) noexcept nogil:
        cdef double *end = r.cells + self.count(r)
        cdef double last = (end - 1)[0] if self.planning else 0
        cdef int i
        for i in range(TILE):
            r.cells[i - TILE] = 0
            end[i] = last + slope * (i + 1)

/* The Bellman operator over a range of states. */
#ifndef PTQL_SWEEP_H
#define PTQL_SWEEP_H

#include "planning/bellman.h"

enum { CONTENDER_BATCH = 1024, CONTENDERS_AHEAD = 12, ROWS_AHEAD = 4 };

/* The most roundings that one term meets in `expectation`. */
static inline ptrdiff_t summation_depth(ptrdiff_t terms) {
    ptrdiff_t blocked = ROW_LANES + terms / ROW_BLOCK;
    return terms < blocked ? terms : blocked;
}

PTQL_INLINE double short_sum(const double *p, const int32_t *next, const double *v, ptrdiff_t n) {
    if (n == 0) return 0;
    double sum = p[0] * v[next[0]];
#pragma GCC unroll 16
    for (ptrdiff_t j = 1; j < ROW_LANES - 1; j++) {
        if (j == n) break;
        sum += p[j] * v[next[j]];
    }
    return sum;
}

PTQL_INLINE double expectation(const rows *m, ptrdiff_t pair, ptrdiff_t lead, const double *v,
                               int wide) {
    const double *p = m->probability + m->first[pair];
    const int32_t *next = m->next_state + m->first[pair];
    ptrdiff_t n = m->last[pair] - m->first[pair], whole = wide ? n & -ROW_LANES : 0;
    /* Scattered reads of v crowd out the hardware's own prefetching. */
    PREFETCH(p, whole + lead), PREFETCH(next, whole + lead);
    double sum = short_sum(p + whole, next + whole, v, n - whole);
    if (!whole) return sum;
    if (m->dense && n == m->states) /* read in sequence, these are best left to the hardware */
        return sum + lane_sum(p, NULL, v, whole, lead == STREAM_AHEAD ? 0 : lead, 1);
    return sum + lane_sum(p, next, v, whole, lead, 0);
}

PTQL_INLINE double action_value(const rows *m, ptrdiff_t pair, ptrdiff_t lead, const double *v,
                                int wide) {
    return m->reward[pair] + m->discount * expectation(m, pair, lead, v, wide);
}

/* The arguments are copies, which stores to the arrays cannot alias. */
PTQL_INLINE void only_actions(rows m, sweep w, ptrdiff_t start, ptrdiff_t stop, int wide) {
    for (ptrdiff_t s = start; s < stop; s++) {
        ptrdiff_t lead = STREAM_AHEAD;
        if (wide) { /* long rows lie scattered among those of the other actions */
            ptrdiff_t later = s + (m.last[s] - m.first[s] < STREAM_AHEAD ? ROWS_AHEAD : 1);
            lead = m.first[later < m.states ? later : 0] - m.first[s];
        }
        w.out[s] = (m.reward[s] + w.bias) + m.discount * expectation(&m, s, lead, w.values, wide);
    }
}

PTQL_INLINE void all_actions(rows m, sweep w, ptrdiff_t start, ptrdiff_t stop, int wide,
                             int from_zero) {
    for (ptrdiff_t s = start, pair = s * m.actions; s < stop; s++) {
        double best = -INFINITY;
        int64_t action = 0;
        for (ptrdiff_t a = 0; a < m.actions; a++, pair++) {
            double q = m.reward[pair];
            if (!from_zero) q = action_value(&m, pair, STREAM_AHEAD, w.values, wide);
            if (w.q) w.q[pair] = q;
            action ^= (action ^ a) & -(int64_t)(q > best);
            best = q > best ? q : best;
        }
        w.out[s] = best, w.policy[s] = action;
    }
}

/* Compute only the actions whose ceilings are above the value of the held action, in `out`. */
PTQL_INLINE void contenders(rows m, sweep w, ptrdiff_t start, ptrdiff_t stop, int wide) {
    uint32_t batch[CONTENDER_BATCH];
    for (ptrdiff_t s = start; s < stop; s++) w.q[s * m.actions + w.policy[s]] = -INFINITY;
    for (ptrdiff_t s = start, pair = s * m.actions; s < stop;) {
        ptrdiff_t count = 0;
        while (s < stop && count < CONTENDER_BATCH / 2) {
            ptrdiff_t last = (s + 1) * m.actions, room = pair + CONTENDER_BATCH / 2;
            PREFETCH(w.q, pair + STREAM_AHEAD);
            for (double bar = w.out[s] - w.drift; pair < (last < room ? last : room); pair++)
                batch[count] = pair, count += w.q[pair] > bar;
            s += pair == last;
        }
        for (ptrdiff_t i = -2 * CONTENDERS_AHEAD; i < count; i++) {
            ptrdiff_t far = i + 2 * CONTENDERS_AHEAD, near = i + CONTENDERS_AHEAD;
            if (far < count) PREFETCH(m.first, batch[far]), PREFETCH(m.reward, batch[far]);
            if (near >= 0 && near < count) {
                int64_t first = m.first[batch[near]], last = m.last[batch[near]] - 1;
                PREFETCH(m.probability, first), PREFETCH(m.probability, last);
                PREFETCH(m.next_state, first), PREFETCH(m.next_state, last);
            }
            if (i < 0) continue;
            ptrdiff_t state = batch[i] / (uint32_t)m.actions, base = state * m.actions;
            ptrdiff_t lead = 0;
            if (wide && i + 1 < count) lead = m.first[batch[i + 1]] - m.first[batch[i]];
            double q = action_value(&m, batch[i], lead, w.values, wide);
            w.q[batch[i]] = q - w.drift;
            if (q > w.out[state]) {
                w.q[base + w.policy[state]] = w.out[state] - w.drift;
                w.out[state] = q, w.policy[state] = batch[i] - base;
            }
        }
    }
}

PTQL_INLINE void sweep_any(const rows *m, const sweep *w, ptrdiff_t start, ptrdiff_t stop,
                           int wide) {
    if (!w->policy && w->from_zero)
        memcpy(w->out + start, m->reward + start, (stop - start) * sizeof(double));
    else if (!w->policy) only_actions(*m, *w, start, stop, wide);
    else if (w->prune) contenders(*m, *w, start, stop, wide);
    else if (w->from_zero) all_actions(*m, *w, start, stop, 0, 1);
    else all_actions(*m, *w, start, stop, wide, 0);
}

/* For rows of fewer than ROW_LANES outcomes, which gain nothing from vectors. */
static void sweep_narrow(const rows *m, const sweep *w, ptrdiff_t start, ptrdiff_t stop) {
    sweep_any(m, w, start, stop, 0);
}

PTQL_INLINE void sweep_wide_body(const rows *m, const sweep *w, ptrdiff_t start, ptrdiff_t stop) {
    sweep_any(m, w, start, stop, 1);
}
DISPATCH(sweep_wide, (const rows *m, const sweep *w, ptrdiff_t start, ptrdiff_t stop),
         (m, w, start, stop))

/* Widen `c` to cover n more states. Doing this inside the sweep would triple its time. */
PTQL_INLINE void measure_body(change *c, const double *before, const double *after, ptrdiff_t n) {
    double low[ROW_LANES], high[ROW_LANES], size[ROW_LANES], total[ROW_LANES] = {0};
    ptrdiff_t j = 0;
    for (int k = 0; k < ROW_LANES; k++) low[k] = c->low, high[k] = c->high, size[k] = c->size;
    for (; j < n; j += ROW_LANES) {
        int lanes = n - j < ROW_LANES ? n - j : ROW_LANES;
#pragma GCC unroll 1
        for (int k = 0; k < lanes; k++) {
            double step = after[j + k] - before[j + k], value = fabs(after[j + k]);
            low[k] = step < low[k] ? step : low[k];
            high[k] = step > high[k] ? step : high[k];
            size[k] = value > size[k] ? value : size[k];
            total[k] += step;
        }
    }
    for (int k = 0; k < ROW_LANES; k++) {
        c->low = low[k] < c->low ? low[k] : c->low;
        c->high = high[k] > c->high ? high[k] : c->high;
        c->size = size[k] > c->size ? size[k] : c->size;
        c->total += total[k];
    }
}
DISPATCH(measure, (change *c, const double *before, const double *after, ptrdiff_t n),
         (c, before, after, n))

#endif

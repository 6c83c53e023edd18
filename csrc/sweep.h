/* The Bellman operator over a range of states. */
#ifndef PTQL_SWEEP_H
#define PTQL_SWEEP_H

#include "bellman.h"

/* The most roundings that one term meets in `expectation`. */
static inline ptrdiff_t summation_depth(ptrdiff_t terms) {
    ptrdiff_t blocked = ROW_LANES + terms / ROW_BLOCK;
    return terms < blocked ? terms : blocked;
}

PTQL_INLINE double expectation(const rows *m, ptrdiff_t pair, const double *v, int wide) {
    const double *p = m->probability + m->first[pair];
    const int32_t *next = m->next_state + m->first[pair];
    ptrdiff_t n = m->last[pair] - m->first[pair];
    if (!wide && n == 3) return p[0] * v[next[0]] + p[1] * v[next[1]] + p[2] * v[next[2]];
    ptrdiff_t whole = wide ? n - n % ROW_LANES : 0;
    double sum = 0;
#pragma GCC unroll 16
    for (ptrdiff_t j = 0; j < (n & (ROW_LANES - 1)); j++) sum += p[whole + j] * v[next[whole + j]];
    if (!whole) return sum;
    return sum + (m->dense && n == m->states ? lane_sum(p, next, v, whole, 1)
                                             : lane_sum(p, next, v, whole, 0));
}

PTQL_INLINE double action_value(const rows *m, ptrdiff_t pair, const double *v, int wide) {
    return m->reward[pair] + m->discount * expectation(m, pair, v, wide);
}

PTQL_INLINE double best_of_all(const rows *m, sweep *w, ptrdiff_t s, int64_t *action, int wide) {
    double best = -INFINITY;
    for (ptrdiff_t a = 0, pair = s * m->actions; a < m->actions; a++, pair++) {
        double q = action_value(m, pair, w->values, wide);
        if (w->q) w->q[pair] = q;
        *action ^= (*action ^ a) & -(int64_t)(q > best);
        best = q > best ? q : best;
    }
    return best;
}

/* An action's value has risen by at most the drift since it was last computed. */
PTQL_INLINE double best_of_contenders(const rows *m, sweep *w, ptrdiff_t s, int64_t *action,
                                      int wide) {
    ptrdiff_t base = s * m->actions, held = *action;
    double best = action_value(m, base + held, w->values, wide), *ceiling = w->q + base;
    ceiling[held] = -INFINITY;
    double held_ceiling = best - w->drift;
    for (ptrdiff_t a = 0; a < m->actions; a++) {
        if (!(ceiling[a] + w->drift > best)) continue;
        double q = action_value(m, base + a, w->values, wide);
        ceiling[a] = q - w->drift;
        if (q > best) best = q, *action = a;
    }
    ceiling[held] = held_ceiling;
    return best;
}

enum { ONE_ACTION, ALL_ACTIONS, CONTENDERS };

PTQL_INLINE void sweep_states(rows m, sweep *shared, ptrdiff_t start, ptrdiff_t stop, int kind,
                              int wide) {
    sweep w = *shared; /* copies, which stores to the arrays cannot alias */
    for (ptrdiff_t s = start; s < stop; s++) {
        double value;
        if (kind == ONE_ACTION) {
            value = action_value(&m, s, w.values, wide);
        } else {
            int64_t action = w.policy[s];
            value = kind == CONTENDERS ? best_of_contenders(&m, &w, s, &action, wide)
                                       : best_of_all(&m, &w, s, &action, wide);
            w.switched += action != w.policy[s];
            w.policy[s] = action;
        }
        double change = value - w.values[s];
        w.out[s] = value;
        w.low = change < w.low ? change : w.low;
        w.high = change > w.high ? change : w.high;
        w.size = fabs(value) > w.size ? fabs(value) : w.size;
    }
    *shared = w;
}

PTQL_INLINE void sweep_any(const rows *m, sweep *w, ptrdiff_t start, ptrdiff_t stop, int wide) {
    if (!w->policy) sweep_states(*m, w, start, stop, ONE_ACTION, wide);
    else if (w->prune) sweep_states(*m, w, start, stop, CONTENDERS, wide);
    else sweep_states(*m, w, start, stop, ALL_ACTIONS, wide);
}

/* For rows of fewer than ROW_LANES outcomes, which gain nothing from vectors. */
static void sweep_narrow(const rows *m, sweep *w, ptrdiff_t start, ptrdiff_t stop) {
    sweep_any(m, w, start, stop, 0);
}

PTQL_INLINE void sweep_wide_body(const rows *m, sweep *w, ptrdiff_t start, ptrdiff_t stop) {
    sweep_any(m, w, start, stop, 1);
}
DISPATCH(sweep_wide, (const rows *m, sweep *w, ptrdiff_t start, ptrdiff_t stop), (m, w, start, stop))

#endif

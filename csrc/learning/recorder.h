/* What one run records, at every step that is a multiple of the stride. */
#ifndef PTQL_RECORDER_H
#define PTQL_RECORDER_H

#include "learning/lanes.h"
#include "learning/run_step.h"

typedef struct {
    int64_t stride, window; /* a stride of 0 records nothing */
    double *q;              /* may be NULL */
    double *error, *average, *reward;
    int32_t *state, *action, *next_state;
    double *recent; /* a ring of the last `window` errors, and then their sum */
} recorder;

/* `recent` holds the rings of all the lanes, interleaved. */
PTQL_INLINE void remember_errors(double *restrict recent, int64_t window, int64_t *cursor,
                                 const double *old, const double *value, int lanes) {
    double *restrict sum = recent + window * lanes, *restrict oldest = recent + *cursor * lanes;
    EACH_LANE {
        double error = fabs(value[lane] - old[lane]);
        sum[lane] += error - oldest[lane], oldest[lane] = error;
    }
    if (++*cursor < window) return;
    double exact[BLOCK]; /* once a lap, so that old large errors leave no rounding behind */
    EACH_LANE exact[lane] = 0;
    for (int64_t i = 0; i < window; i++) EACH_LANE exact[lane] += recent[i * lanes + lane];
    EACH_LANE sum[lane] = exact[lane];
    *cursor = 0;
}

static void record_row(const task *t, const recorder *r, ptql_entry *table, int64_t row,
                       step_report made, double sum) {
    int64_t step = (row + 1) * r->stride, states = t->mdp.states, actions = t->mdp.actions;
    if (r->q) ptql_save_table(table, states, actions, r->q + row * states * actions, NULL, NULL);
    r->error[row] = fabs(made.value - made.old);
    r->average[row] = ptql_greater(0, sum) / (step < r->window ? step : r->window);
    r->state[row] = made.state, r->action[row] = made.action, r->reward[row] = made.reward;
    r->next_state[row] = made.next;
}

#endif

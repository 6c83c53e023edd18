/* What one run records, at every step that is a multiple of the stride. */
#ifndef PTQL_RECORDER_H
#define PTQL_RECORDER_H

#include "learning/run_step.h"

typedef struct {
    int64_t stride, window;
    double *q; /* may be NULL */
    double *error, *average, *reward;
    int32_t *state, *action, *next_state;
    double *recent; /* a ring of the last `window` errors, and then their sum */
} recorder;

PTQL_INLINE void remember_error(const recorder *r, int64_t *cursor, double error) {
    double *sum = r->recent + r->window;
    *sum += error - r->recent[*cursor];
    r->recent[*cursor] = error;
    if (++*cursor < r->window) return;
    double exact = 0; /* once a lap, so that old large errors leave no rounding behind */
    for (int64_t i = 0; i < r->window; i++) exact += r->recent[i];
    *sum = exact, *cursor = 0;
}

static void record_row(const task *t, const recorder *r, ptql_entry *table, int64_t step,
                       step_report made) {
    int64_t row = step / r->stride - 1, states = t->mdp.states, actions = t->mdp.actions;
    if (r->q) ptql_save_table(table, states, actions, r->q + row * states * actions, NULL, NULL);
    r->error[row] = fabs(made.value - made.old);
    r->average[row] = fmax(r->recent[r->window], 0) / (step < r->window ? step : r->window);
    r->state[row] = made.state, r->action[row] = made.action, r->reward[row] = made.reward;
    r->next_state[row] = made.next;
}

#endif

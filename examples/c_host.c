/* A C simulator that hosts the learner. It compiles as C99 and as C++:
 *
 *   cc -O2 -ffp-contract=off -I"$(python -c 'import ptql; print(ptql.get_include())')" c_host.c -lm
 *
 * In a corridor of four cells, action 1 moves right and action 0 stays for a small reward.
 * Leaving the last cell pays 5 and ends the episode. Halfway, the learner turns to softmax. */
#include <stdio.h>

#include "ptql.h"

#ifndef STEPS
#define STEPS 100000
#endif

enum { CELLS = 4, ACTIONS = 2 };

int main(void) {
    ptql_schedule schedule;
    ptql_polynomial(&schedule, 0.6, 10, PTQL_PAIR_CLOCK);
    ptql_settings settings = ptql_make_settings(0.8, ptql_logistic(10, 1, 4), &schedule);
    settings.half_width = 0.01;

    ptql_agent agent;
    ptql_entry table[PTQL_TABLE_ENTRIES(CELLS, ACTIONS)];
    double q[CELLS * ACTIONS] = {0};
    if (ptql_init(&agent, &settings, CELLS, ACTIONS, table, q, ptql_seed(1, 0))) return 1;

    for (int step = 0, cell = 0; step < STEPS; step++) {
        if (step == STEPS / 2) {
            ptql_learner learner = ptql_make_learner(&settings);
            learner.chooser = ptql_softmax(2, 0.5, 0.01, PTQL_NORMAL_NOISE, 0.1);
            if (ptql_set_learner(&agent, &learner)) return 1;
        }
        int action = ptql_act(&agent, cell, NULL);
        if (action < 0) return 1;
        int out = cell + action == CELLS, next = (cell + action) % CELLS;
        double reward = out ? 5 : action ? 0 : 0.1;
        int ending = out ? PTQL_TERMINATED : PTQL_GOES_ON;
        if (ptql_observe(&agent, cell, action, reward, next, ending, NULL)) return 1;
        cell = next;
    }

    ptql_export(&agent, q, NULL);
    for (int cell = 0; cell < CELLS; cell++)
        printf("%.17g %.17g\n", q[cell * ACTIONS], q[cell * ACTIONS + 1]);
    return 0;
}

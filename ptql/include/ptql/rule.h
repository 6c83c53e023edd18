/* Update rules. Each moves Q by step size * direction(u(argument)).
 *
 * With the identity for u, PTQL_FUTURE is SARSA and PTQL_UTILITY is Q-learning. */
#ifndef PTQL_RULE_H
#define PTQL_RULE_H

#include "valuation.h"

typedef struct {
    int form;
    double discount, level;
    ptql_valuation valuation;
} ptql_rule;

/* `form` is rule->form: a caller that passes a constant gets a branch-free body. */
PTQL_INLINE double ptql_argument(int form, double discount, double old, double reward,
                                 double seen, double best) {
    if (form == PTQL_FUTURE) return seen;
    if (form == PTQL_TOTAL) return reward + discount * seen;
    return (reward - old) + discount * best;
}

PTQL_INLINE double ptql_updated(int form, double discount, double level, double old, double reward,
                                double felt, double step_size) {
    if (form == PTQL_FUTURE) return old + step_size * ((reward - old) + discount * felt);
    return old + step_size * (felt - (form == PTQL_TOTAL ? old : level));
}

#endif

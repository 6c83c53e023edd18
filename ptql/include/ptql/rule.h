/* The update. Each form says what the valuation is applied to, and by what error Q then moves.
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

/* What an update is made from. After a terminated outcome `seen` and `best` are 0. */
typedef struct {
    double old, reward;
    double seen, best; /* at the next state: the chosen value as perceived, and the greatest one */
    double discount, level;
} ptql_terms;

/* Toward reward + discount * u(seen). */
PTQL_INLINE double ptql_future_argument(ptql_terms t) { return t.seen; }
PTQL_INLINE double ptql_future_error(ptql_terms t, double felt) {
    return (t.reward - t.old) + t.discount * felt;
}
PTQL_INLINE double ptql_future_gradient(ptql_terms t, double felt, double slope, ptql_terms *by) {
    by->old = -1, by->seen = t.discount * slope, by->discount = felt;
    return t.discount;
}

/* Toward u(reward + discount * seen). */
PTQL_INLINE double ptql_total_argument(ptql_terms t) { return t.reward + t.discount * t.seen; }
PTQL_INLINE double ptql_total_error(ptql_terms t, double felt) { return felt - t.old; }
PTQL_INLINE double ptql_total_gradient(ptql_terms t, double felt, double slope, ptql_terms *by) {
    by->old = -1, by->seen = t.discount * slope, by->discount = t.seen * slope;
    return (void)felt, 1;
}

/* By u(reward + discount * best - Q) - level. */
PTQL_INLINE double ptql_utility_argument(ptql_terms t) {
    return (t.reward - t.old) + t.discount * t.best;
}
PTQL_INLINE double ptql_utility_error(ptql_terms t, double felt) { return felt - t.level; }
PTQL_INLINE double ptql_utility_gradient(ptql_terms t, double felt, double slope, ptql_terms *by) {
    by->old = -slope, by->best = t.discount * slope, by->discount = t.best * slope, by->level = -1;
    return (void)felt, 1;
}

/* `form` is rule->form: a caller that passes a constant gets a branch-free body. */
PTQL_INLINE double ptql_argument(int form, ptql_terms t) {
    PTQL_RETURN_BY_KIND(PTQL_FORMS, form, argument, t);
}

/* `felt` is u(argument). */
PTQL_INLINE double ptql_error(int form, ptql_terms t, double felt) {
    PTQL_RETURN_BY_KIND(PTQL_FORMS, form, error, t, felt);
}

/* With `slope` u'(argument), sets the error's derivatives by the terms other than the reward, where
 * they are not 0, and returns that by `felt`. */
PTQL_INLINE double ptql_error_gradient(int form, ptql_terms t, double felt, double slope,
                                       ptql_terms *by) {
    PTQL_RETURN_BY_KIND(PTQL_FORMS, form, gradient, t, felt, slope, by);
}

PTQL_INLINE double ptql_updated(int form, ptql_terms t, double felt, double step_size) {
    return t.old + step_size * ptql_error(form, t, felt);
}

#endif

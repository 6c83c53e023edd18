/* The action that looks best, or with chance epsilon another. choice.h says what each function
 * means. */
#ifndef PTQL_CHOICES_EPSILON_GREEDY_H
#define PTQL_CHOICES_EPSILON_GREEDY_H

#include "chooser.h"

PTQL_INLINE int ptql_epsilon_greedy_is_logit(int unused) { return (void)unused, 0; }

/* From epsilon. Without noise a trace of it remains, which only breaks exact ties. */
PTQL_INLINE int ptql_epsilon_greedy_fill(ptql_chooser *chooser, const double *parameters) {
    chooser->spread = ptql_greater(1e-290, chooser->reach);
    return ptql_set_exploration(chooser, parameters[0]);
}

PTQL_INLINE double ptql_epsilon_greedy_score(const ptql_chooser *chooser, double gap,
                                             ptql_luck luck, int repeats) {
    return (void)repeats, gap + chooser->spread * luck.noise;
}

PTQL_INLINE int ptql_epsilon_greedy_can_win(const ptql_chooser *chooser, double score, double gap) {
    return gap < score + chooser->spread;
}

PTQL_INLINE double ptql_epsilon_greedy_cost(const ptql_chooser *chooser, double gap, int repeats) {
    return (void)chooser, (void)repeats, gap;
}

/* All 0: a small change of a cost changes no weight. */
PTQL_INLINE double ptql_epsilon_greedy_cost_gradient(const ptql_chooser *chooser, double gap,
                                                     int repeats, double *by) {
    return (void)chooser, (void)gap, (void)repeats, (void)by, 0;
}

PTQL_INLINE double ptql_epsilon_greedy_weight(double excess) { return excess == 0 ? 1 : 0; }
PTQL_INLINE int ptql_epsilon_greedy_exploration(int unused) { return (void)unused, 0; }

/* Among two or more actions on offer. */
PTQL_INLINE ptql_chance ptql_epsilon_greedy_chance(double share, double epsilon, double offered) {
    double other = (1 - share) / (offered - 1);
    ptql_chance chance = {(1 - epsilon) * share + epsilon * other, 0, other - share};
    return chance;
}

#endif

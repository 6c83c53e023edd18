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

#endif

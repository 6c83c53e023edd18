/* A chance proportional to exp(inverse temperature * perceived value + stickiness if the action
 * repeats), or with chance `lapse` a uniform pick.
 *
 * The greatest of the exponents plus Gumbel variables has that law. Those are made ahead in
 * vectors, so no exponential lies on the path from one state to the next. */
#ifndef PTQL_CHOICES_SOFTMAX_H
#define PTQL_CHOICES_SOFTMAX_H

#include "chooser.h"

#define PTQL_GUMBEL_REACH 52

/* The base-2 logarithm of an exponential variable: a Gumbel variable, negated and in bits. */
PTQL_INLINE double ptql_gumbel(uint64_t word) {
    return ptql_log2(-ptql_log2(ptql_from_bits(word >> 12 | 0x3FF0000000000001u) - 1));
}

PTQL_INLINE int ptql_softmax_is_logit(int unused) { return (void)unused, 1; }

/* From the inverse temperature, the stickiness and the lapse. */
PTQL_INLINE int ptql_softmax_fill(ptql_chooser *chooser, const double *parameters) {
    chooser->sharpness = parameters[0] * PTQL_LOG2_E;
    chooser->stickiness = parameters[1] * PTQL_LOG2_E;
    chooser->spread = chooser->sharpness * chooser->reach + ptql_greater(0, chooser->stickiness) +
                      PTQL_GUMBEL_REACH;
    return ptql_set_exploration(chooser, parameters[2]) && parameters[0] >= 0 &&
           parameters[0] <= 1e100 && fabs(parameters[1]) <= 1e100 && chooser->spread <= 1e300;
}

/* An action that looks `gap` worse than the best has the weight 2^-cost. */
PTQL_INLINE double ptql_softmax_cost(const ptql_chooser *chooser, double gap, int repeats) {
    double stickiness = chooser->stickiness;
    return chooser->sharpness * gap - ptql_from_bits(ptql_to_bits(stickiness) & -(uint64_t)repeats);
}

PTQL_INLINE double ptql_softmax_score(const ptql_chooser *chooser, double gap, ptql_luck luck,
                                      int repeats) {
    return ptql_softmax_cost(chooser, gap + chooser->reach * luck.noise, repeats) + luck.gumbel;
}

PTQL_INLINE int ptql_softmax_can_win(const ptql_chooser *chooser, double score, double gap) {
    return chooser->sharpness * gap <= score + chooser->spread;
}

#endif

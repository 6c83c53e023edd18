/* A chance proportional to exp(inverse temperature * perceived value + stickiness if the action
 * repeats), or with chance `lapse` a uniform pick.
 *
 * The greatest of the exponents plus Gumbel variables has that law. Those are made ahead in
 * vectors, so no exponential lies on the path from one state to the next. */
#ifndef PTQL_CHOICES_SOFTMAX_H
#define PTQL_CHOICES_SOFTMAX_H

#include "chooser.h"

#define PTQL_GUMBEL_REACH 32

/* log2(x) for normal x > 0, given x - 1 with all its digits. Single precision doubles the width of
 * vectors, and leaves each action's chance within a relative 1e-5, or 2^-32. */
PTQL_INLINE float ptql_quick_log2(float x, float less_one) {
    int32_t bits, exponent;
    float m;
    memcpy(&bits, &x, sizeof bits);
    exponent = ((bits + 0x004AFB0D) >> 23) - 127; /* which puts m in [sqrt(1/2), sqrt(2)) */
    bits -= exponent * (1 << 23);
    memcpy(&m, &bits, sizeof m);
    float above = m - 1, s = (exponent ? above : less_one) / (m + 1), z = s * s;
    return (float)exponent + s * ((2.88539008f + z * 0.961798853f) + z * z * (0.576713603f + z * 0.431760722f));
}

/* An exponential variable, in bits. */
PTQL_INLINE float ptql_waiting_time(uint64_t word) {
    float chance = ((float)(int32_t)(word >> 33) + 0.5f) * 4.656612e-10f; /* just under 2^-31 */
    return -ptql_quick_log2(1 - chance, -chance);
}

/* The logarithm of a waiting time is a Gumbel variable, negated. */
PTQL_INLINE double ptql_gumbel(float wait) { return ptql_quick_log2(wait, wait - 1); }

PTQL_INLINE int ptql_softmax_is_logit(int unused) { return (void)unused, 1; }

/* From the inverse temperature, the stickiness and the lapse. */
PTQL_INLINE int ptql_softmax_fill(ptql_chooser *chooser, const double *parameters) {
    chooser->sharpness = ptql_greater(1e-290, parameters[0] * PTQL_LOG2_E); /* 0 * inf is NaN */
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

/* Returns the derivative by the gap, and sets by[k] to that by the k-th parameter; all in nats. */
PTQL_INLINE double ptql_softmax_cost_gradient(const ptql_chooser *chooser, double gap, int repeats,
                                              double *by) {
    by[0] = gap, by[1] = -repeats;
    return chooser->sharpness * (1 / PTQL_LOG2_E);
}

/* For an excess of at most 1022. */
PTQL_INLINE double ptql_softmax_weight(double excess) {
    ptql_exp2_parts p = ptql_split_exp2(-excess);
    return p.scale * ((p.even + p.odd) / (p.even - p.odd));
}

PTQL_INLINE int ptql_softmax_exploration(int unused) { return (void)unused, 2; }

PTQL_INLINE ptql_chance ptql_softmax_chance(double share, double lapse, double offered) {
    ptql_chance chance = {(1 - lapse) * share + lapse * (1 / offered), 1 - lapse, 1 / offered - share};
    return chance;
}

#endif

/* What the choice rules share. Each rule gives every action a random score, and the least wins;
 * then, with some chance, a uniform pick overrides that. */
#ifndef PTQL_CHOICES_CHOOSER_H
#define PTQL_CHOICES_CHOOSER_H

#include "../arithmetic.h"

/* A choice rule and a noise law. Build one with a function of choice.h; the fields are private. */
typedef struct {
    int rule, law;
    double reach;           /* of the noise */
    double spread;          /* how far the random part of a score can fall */
    uint64_t explore_below; /* the chance of the uniform pick, times 2^64 */
    double sharpness, stickiness;
} ptql_chooser;

/* An action's random numbers. */
typedef struct {
    double noise;  /* on [-1, 1] */
    double gumbel; /* only under a logit rule */
} ptql_luck;

/* Without noise, an action's chance follows from each rule's functions: `cost` of its gap, `weight`
 * of its cost over the least one, and `chance` of its share of the weights. `exploration` is the
 * place, among the rule's parameters, of the chance of the uniform pick. */
typedef struct {
    double value, by_share, by_exploration;
} ptql_chance;

PTQL_INLINE int ptql_set_exploration(ptql_chooser *chooser, double chance) {
    int valid = chance >= 0 && chance <= 1;
    chooser->explore_below =
        valid && chance < 1 ? (uint64_t)(chance * 18446744073709551616.0) : UINT64_MAX;
    return valid;
}

#endif

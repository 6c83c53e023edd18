/* Scores of a table, and the regions that they bound.
 *
 * A score is a weighted sum of the entries and of each state's greatest entry, less a level. A
 * region is where each of a few consecutive scores is at least 0. */
#ifndef PTQL_SCORES_H
#define PTQL_SCORES_H

#include "learning/run_step.h"

enum { MOST_SCORES = 64 };

typedef struct {
    double own, best; /* of the pair's entry, and of the greatest entry of its state */
} pair_weights;

typedef struct {
    int count, guided; /* if `guided`, score 0 measures progress and bounds no region */
    int reads_best;
    const pair_weights *weights; /* by score and pair */
    const double *levels;
    const uint8_t *ends_region;
} score_set;

/* `size` gets the sum of the terms' magnitudes, to which rounding is relative. */
PTQL_INLINE double score_of(const score_set *set, int k, const task *t, ptql_entry *table,
                            double *size) {
    const pair_weights *weights = set->weights + k * t->mdp.states * t->mdp.actions;
    double sum = 0;
    *size = fabs(set->levels[k]);
    for (ptrdiff_t state = 0; state < t->mdp.states; state++, weights += t->mdp.actions) {
        const ptql_entry *entry = row_of(t, table, state);
        double term = weights->best * entry->value, magnitude = fabs(term);
        for (; entry->value > -HUGE_VAL; entry++) {
            double own = weights[ptql_action_of(entry)].own * entry->value;
            term += own, magnitude += fabs(own);
        }
        sum += term, *size += magnitude;
    }
    return sum - set->levels[k];
}

/* The first region that holds the table, or -1, which alone renews all the regions' running sums.
 * They lie `stride` apart, and are set a little high so that they miss no arrival. */
PTQL_INLINE int region_of(const score_set *set, const task *t, ptql_entry *table, double *sums,
                          ptrdiff_t stride) {
    int region = 0, inside = 1;
    for (int k = set->guided; k < set->count; k++) {
        double size, value = score_of(set, k, t, table, &size);
        sums[k * stride] = value + 1e-9 * size, inside &= value >= 0;
        if (!set->ends_region[k]) continue;
        if (inside) return region;
        region++, inside = 1;
    }
    return -1;
}

#endif

/* Run a policy forward: many sampled episodes at once, or all the probability mass. */
#ifndef PTQL_ROLLOUTS_H
#define PTQL_ROLLOUTS_H

#include <string.h>

#include "mdp/alias_tables.h"
#include "common/dispatch.h"
#include "risk_planning/rounding.h"

enum { BATCH = 256 };

/* One step of a policy: an action for each state, or a row of them indexed by the threshold. */
typedef struct {
    const int32_t *actions;
    const int64_t *floors, *extents; /* NULL if the step has no rows */
    const uint8_t *narrow;
    const int32_t *wide;
    double scale;
} decision;

PTQL_INLINE int32_t decide(const decision *d, ptrdiff_t state, int64_t threshold) {
    if (!d->floors) return d->actions[state];
    int64_t first = d->extents[2 * state], last = d->extents[2 * state + 1];
    int64_t place = threshold - d->floors[state] + first;
    place = place < first ? first : place > last ? last : place;
    return d->narrow ? d->narrow[place] : d->wide[place];
}

/* The number of thresholds from this one on, up to `most`, that have its action. */
static inline ptrdiff_t same_action(const decision *d, ptrdiff_t state, int64_t threshold,
                                    ptrdiff_t most) {
    if (!d->floors) return most;
    int64_t first = d->extents[2 * state], last = d->extents[2 * state + 1];
    int64_t place = threshold - d->floors[state] + first;
    int64_t from = place < first ? first : place;
    int64_t to = place + most > last ? last : place + most - 1;
    if (from >= to || (d->narrow && !memcmp(d->narrow + from, d->narrow + from + 1, to - from)))
        return most;
    ptrdiff_t run = 1;
    int32_t action = decide(d, state, threshold);
    while (run < most && decide(d, state, threshold + run) == action) run++;
    return run;
}

/* Episodes that are still going, packed to the front. They advance in step, which hides the
 * latency of each one's chain of loads. */
typedef struct {
    uint64_t position[BATCH], salt[BATCH];
    int64_t threshold[BATCH];
    int32_t state[BATCH], episode[BATCH];
    double total[BATCH];
    int32_t count;
} batch;

static void begin_episodes(batch *b, const chain *c, uint64_t low, uint64_t high, uint64_t first,
                           int32_t count, int64_t threshold) {
    b->count = count;
    for (int32_t i = 0; i < count; i++) {
        ptql_stream stream = ptql_seed128(low, high, first + i);
        b->position[i] = stream.position, b->salt[i] = stream.salt;
        b->state[i] = chain_start(c, ptql_word(stream, PTQL_SLOT_RESTART));
        b->threshold[i] = threshold, b->episode[i] = i, b->total[i] = 0;
    }
}

PTQL_INLINE void advance_episodes_body(batch *restrict b, const chain *model,
                                       const decision *policy, uint64_t step, double weight) {
    const chain c = *model;
    const decision d = *policy;
    const int32_t count = b->count;
    uint64_t word[BATCH];
    int32_t pair[BATCH], ended = 0, kept = 0;
    double reward[BATCH];
    for (int32_t i = 0; i < count; i++) {
        ptql_stream stream = {b->position[i], b->salt[i]};
        word[i] = ptql_word(ptql_skip(stream, step), PTQL_SLOT_OUTCOME);
    }
    for (int32_t i = 0; i < count; i++)
        pair[i] = b->state[i] * (int32_t)c.actions + decide(&d, b->state[i], b->threshold[i]);
    for (int32_t i = 0; i < count; i++) {
        ended |= b->state[i] = chain_step(&c, pair[i], word[i], reward + i);
        b->total[b->episode[i]] += weight * reward[i];
    }
    if (d.floors)
        for (int32_t i = 0; i < count; i++)
            b->threshold[i] -= (int64_t)whole_cells(reward[i] * d.scale);
    if (ended >= 0) return;
    for (int32_t i = 0; i < count; i++) {
        b->position[kept] = b->position[i], b->salt[kept] = b->salt[i];
        b->threshold[kept] = b->threshold[i], b->episode[kept] = b->episode[i];
        b->state[kept] = b->state[i];
        kept += b->state[i] >= 0;
    }
    b->count = kept;
}
DISPATCH(advance_episodes,
         (batch *b, const chain *c, const decision *d, uint64_t step, double weight),
         (b, c, d, step, weight))

PTQL_INLINE void add_scaled_body(double *restrict to, const double *restrict from, ptrdiff_t count,
                                 double factor) {
    /* Tiny masses are dropped, because subnormal numbers are slow. */
    for (ptrdiff_t i = 0; i < count; i++) to[i] += factor * (from[i] < 1e-280 ? 0 : from[i]);
}
DISPATCH(add_scaled, (double *to, const double *from, ptrdiff_t count, double factor),
         (to, from, count, factor))

/* Add an outcome's share of a Bellman backup to a run of cells. The later row has `length` cells,
 * is level beyond them, and is read from `place` on. */
PTQL_INLINE void add_backup_body(double *restrict to, int64_t run, const double *restrict later,
                                 int64_t length, int64_t place, double chance, double reward,
                                 double discount) {
    int64_t i = 0, inside = -place < run ? -place : run;
    int64_t beyond = length - place < run ? length - place : run;
    for (; i < inside; i++) to[i] += chance * (reward + discount * later[0]);
    for (; i < beyond; i++) to[i] += chance * (reward + discount * later[place + i]);
    for (; i < run; i++) to[i] += chance * (reward + discount * later[length - 1]);
}
DISPATCH(add_backup,
         (double *to, int64_t run, const double *later, int64_t length, int64_t place,
          double chance, double reward, double discount),
         (to, run, later, length, place, chance, reward, discount))

#endif

/* Random numbers made ahead of their use, in vectors. This changes the speed, never the bits. */
#ifndef PTQL_PREGENERATED_H
#define PTQL_PREGENERATED_H

#include "ptql/choice.h"

enum { BLOCK = 64, MOST_READY = 32, REVIEW = 2048 };

/* The random numbers of up to BLOCK steps, whose streams the caller sets. */
typedef struct {
    uint64_t position[BLOCK], salt[BLOCK];
    uint64_t outcome[BLOCK], explore[BLOCK];
    double noise[MOST_READY][BLOCK], gumbel[MOST_READY][BLOCK];
} __attribute__((aligned(64))) random_block;

PTQL_INLINE ptql_stream stream_in(const random_block *block, int i) {
    return (ptql_stream){block->position[i], block->salt[i]};
}

PTQL_INLINE void set_stream(random_block *block, int i, ptql_stream stream) {
    block->position[i] = stream.position, block->salt[i] = stream.salt;
}

/* These two fill the first `count` steps. */
PTQL_INLINE void fill_words(random_block *block, int count) {
    for (int i = 0; i < count; i++) {
        block->outcome[i] = ptql_word(stream_in(block, i), PTQL_SLOT_OUTCOME);
        block->explore[i] = ptql_word(stream_in(block, i), PTQL_SLOT_EXPLORE);
    }
}

/* The luck of `ready` ranks. `noisy` is ptql_draws_noise of any step. Unless `instead` is NULL, it
 * gives the rank whose noise takes the place of the first's. */
PTQL_INLINE void fill_luck(random_block *restrict block, int count, int ready, int rule, int kind,
                           int noisy, const ptrdiff_t *restrict instead) {
#define FILL_NOISE(rank, of)                                                 \
    if (!noisy) for (int i = 0; i < count; i++) block->noise[rank][i] = -0.0; /* no slow memset */ \
    else PTQL_WITH_KIND(PTQL_NOISE_LAWS, law, kind, for (int i = 0; i < count; i++) \
            block->noise[rank][i] = ptql_fresh_noise(law, stream_in(block, i), of))
    if (instead) { FILL_NOISE(0, instead[i]); }
    for (int rank = !!instead; rank < ready; rank++) { FILL_NOISE(rank, rank); }
#undef FILL_NOISE
    for (int rank = 0; ptql_is_logit(rule) && rank < ready; rank++) {
        float wait[BLOCK]; /* in two short loops, the CPU overlaps more of the work */
        for (int i = 0; i < count; i++) wait[i] = ptql_fresh_wait(stream_in(block, i), rank);
        for (int i = 0; i < count; i++) block->gumbel[rank][i] = ptql_gumbel(wait[i]);
    }
}

PTQL_INLINE ptql_draws draws_in(const random_block *block, int i, int ready, ptrdiff_t *missed) {
    return (ptql_draws){stream_in(block, i), block->explore[i], &block->noise[0][i],
                        &block->gumbel[0][i], BLOCK, ready, missed};
}

/* How many ranks have lately contended, and so get their luck ahead. Starts zeroed. */
typedef struct {
    ptrdiff_t rivals, missed, watched, reviews;
    ptrdiff_t wide_reviews; /* that are left, while more ranks contend than can be ready */
} contention;

PTQL_INLINE int ranks_ready(const contention *c) { return 1 + (uint8_t)c->rivals; }

PTQL_INLINE void review(contention *c, int rule, ptrdiff_t actions, ptrdiff_t missed,
                        ptrdiff_t steps) {
    c->missed += missed, c->watched += steps;
    if (c->watched < REVIEW && c->missed < REVIEW / 4) return;
    ptrdiff_t wanted = c->rivals, most = (actions < MOST_READY ? actions : MOST_READY) - 1;
    /* Under a logit rule one rank too few costs a miss at nearly every step, so that is seldom tried. */
    if (c->missed > c->watched / 16) wanted += 1 + c->missed / c->watched;
    else if (++c->reviews % (ptql_is_logit(rule) ? 64 : 8) == 0) wanted--;
    /* The rest then go through ptql_wide_contest anyway, which costs less for each. */
    if (ptql_is_logit(rule) && actions > MOST_READY && wanted > most) c->wide_reviews = 256;
    if (c->wide_reviews) c->wide_reviews--, wanted = 0;
    c->rivals = wanted < 0 ? 0 : wanted > most ? most : wanted;
    c->missed = c->watched = 0;
}

#endif

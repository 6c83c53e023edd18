/* Random numbers made ahead of their use, in vectors. This changes the speed, never the bits. */
#ifndef PTQL_PREGENERATED_H
#define PTQL_PREGENERATED_H

#include "ptql/choice.h"

enum { BLOCK = 64, MOST_READY = 24, REVIEW = 2048 };

/* The random numbers of up to BLOCK steps, whose streams the caller sets. */
typedef struct {
    uint64_t position[BLOCK], salt[BLOCK];
    uint64_t outcome[BLOCK], explore[BLOCK];
    double noise[MOST_READY][BLOCK];
} __attribute__((aligned(64))) random_block;

PTQL_INLINE void fill_block(random_block *block, int count, int ready) {
    for (int i = 0; i < count; i++) {
        ptql_stream stream = {block->position[i], block->salt[i]};
        block->outcome[i] = ptql_word(stream, PTQL_SLOT_OUTCOME);
        block->explore[i] = ptql_word(stream, PTQL_SLOT_EXPLORE);
    }
    for (int rank = 0; rank < ready; rank++)
        for (int i = 0; i < count; i++)
            block->noise[rank][i] =
                ptql_fresh_noise((ptql_stream){block->position[i], block->salt[i]}, rank);
}

#define DRAWS_FROM(block, i, ready, missed)                                                       \
    (ptql_draws) {                                                                                \
        {block.position[i], block.salt[i]}, block.explore[i], &block.noise[0][i], BLOCK, ready, missed \
    }

/* How many ranks often contend, and so get their noise ahead. Starts zeroed. */
typedef struct {
    ptrdiff_t rivals, missed, watched, reviews;
} forecast;

PTQL_INLINE int ranks_ready(const forecast *f) { return 1 + (uint8_t)f->rivals; }

PTQL_INLINE void review(forecast *f, ptrdiff_t actions, ptrdiff_t missed, ptrdiff_t steps) {
    f->missed += missed, f->watched += steps;
    if (f->watched < REVIEW && f->missed < REVIEW / 4) return;
    ptrdiff_t wanted = f->rivals, most = (actions < MOST_READY ? actions : MOST_READY) - 1;
    if (f->missed > f->watched / 16) wanted += 1 + f->missed / f->watched;
    else if (++f->reviews % 8 == 0) wanted--;
    f->rivals = wanted < 0 ? 0 : wanted > most ? most : wanted;
    f->missed = f->watched = 0;
}

#endif

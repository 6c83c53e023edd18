/* The random numbers of one choice, made on demand or read from where they were made ahead. */
#ifndef PTQL_DRAWS_H
#define PTQL_DRAWS_H

#include "noise.h"

/* The luck of the first `ready` ranks was made ahead, and lies `stride` apart. */
typedef struct {
    ptql_stream stream;
    uint64_t explore_word;
    const double *noise, *gumbel;
    ptrdiff_t stride, ready;
    ptrdiff_t *missed; /* counts contenders whose luck was not ready; may be NULL */
} ptql_draws;

PTQL_INLINE ptql_draws ptql_draws_on_demand(ptql_stream stream) {
    ptql_draws draws = {{0, 0}, 0, NULL, NULL, 0, 0, NULL};
    draws.stream = stream;
    draws.explore_word = ptql_word(stream, PTQL_SLOT_EXPLORE);
    return draws;
}

PTQL_INLINE double ptql_fresh_noise(int law, ptql_stream stream, ptrdiff_t rank) {
    return ptql_noise_draw(law, ptql_word(stream, PTQL_SLOT_NOISE + (uint64_t)rank));
}

PTQL_INLINE float ptql_fresh_wait(ptql_stream stream, ptrdiff_t rank) {
    return ptql_waiting_time(ptql_word(stream, ~(uint64_t)rank));
}

#endif

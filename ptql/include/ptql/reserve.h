/* The random numbers of an agent's next few choices, made together in the CPU's widest vectors. */
#ifndef PTQL_RESERVE_H
#define PTQL_RESERVE_H

#include "choice.h"
#include "cpu.h"

enum { PTQL_RESERVE = 16 };

typedef struct {
    int64_t first_choice; /* -PTQL_RESERVE if it is empty */
    uint64_t explore_word[PTQL_RESERVE];
    double noise[2 * PTQL_RESERVE]; /* of the first rank, then of the second */
} ptql_reserve;

#define PTQL_DEFINE_REFILL(target, name)                                                 \
    target PTQL_OUTLINE void name(ptql_reserve *reserve, int kind, ptql_stream stream) { \
        PTQL_WITH_KIND(PTQL_NOISE_LAWS, law, kind,                                       \
            for (int i = 0; i < PTQL_RESERVE; i++, stream = ptql_skip(stream, 1)) {      \
                reserve->explore_word[i] = ptql_word(stream, PTQL_SLOT_EXPLORE);         \
                reserve->noise[i] = ptql_fresh_noise(law, stream, 0);                    \
                reserve->noise[PTQL_RESERVE + i] = ptql_fresh_noise(law, stream, 1);     \
            });                                                                          \
    }
PTQL_DEFINE_REFILL(, ptql_refill_baseline)
PTQL_DEFINE_REFILL(PTQL_TARGET_AVX2, ptql_refill_avx2)
PTQL_DEFINE_REFILL(PTQL_TARGET_AVX512, ptql_refill_avx512)

/* The draws of choice number `choice` from `origin`. A logit rule makes its own on demand. */
PTQL_INLINE ptql_draws ptql_reserved_draws(int rule, int law, ptql_reserve *reserve,
                                           ptql_stream origin, int64_t choice) {
    uint64_t used = (uint64_t)(choice - reserve->first_choice);
    ptql_draws draws = {{0, 0}, 0, NULL, NULL, PTQL_RESERVE, 2, NULL};
    draws.stream = ptql_skip(origin, (uint64_t)choice);
    if (ptql_is_logit(rule)) return ptql_draws_on_demand(draws.stream);
    if (PTQL_RARELY(used >= PTQL_RESERVE)) {
        int path = ptql_best_path();
        (path == PTQL_PATH_AVX512 ? ptql_refill_avx512
         : path == PTQL_PATH_AVX2 ? ptql_refill_avx2
                                  : ptql_refill_baseline)(reserve, law, draws.stream);
        reserve->first_choice = choice, used = 0;
    }
    draws.explore_word = reserve->explore_word[used];
    draws.noise = reserve->noise + used;
    return draws;
}

#endif

/* The epsilon-greedy argmax of values seen through noise. */
#ifndef PTQL_CHOICE_H
#define PTQL_CHOICE_H

#include "random.h"
#include "table.h"

typedef struct {
    double half_width;
    double reach;           /* the half-width, or a trace of noise that only breaks exact ties */
    uint64_t explore_below; /* epsilon * 2^64 */
} ptql_chooser;

/* 0 <= epsilon <= 1 and half_width >= 0. */
PTQL_INLINE ptql_chooser ptql_make_chooser(double epsilon, double half_width) {
    ptql_chooser chooser;
    chooser.half_width = half_width;
    chooser.reach = half_width > 1e-290 ? half_width : 1e-290;
    chooser.explore_below = epsilon < 1 ? (uint64_t)(epsilon * 18446744073709551616.0) : UINT64_MAX;
    return chooser;
}

/* The random numbers of one choice. The noise of the first `ready` ranks was made ahead. */
typedef struct {
    ptql_stream stream;
    uint64_t explore_word;
    const double *noise;
    ptrdiff_t stride, ready;
    ptrdiff_t *missed; /* counts noise that was not ready; may be NULL */
} ptql_draws;

PTQL_INLINE ptql_draws ptql_draws_on_demand(ptql_stream stream) {
    ptql_draws draws = {{0, 0}, 0, NULL, 0, 0, NULL};
    draws.stream = stream;
    draws.explore_word = ptql_word(stream, PTQL_SLOT_EXPLORE);
    return draws;
}

PTQL_INLINE double ptql_noise_of_rank(const ptql_draws *draws, ptrdiff_t rank) {
    if (!PTQL_RARELY(rank >= draws->ready)) return draws->noise[rank * draws->stride];
    if (draws->missed) ++*draws->missed;
    return ptql_cosine(ptql_word(draws->stream, PTQL_SLOT_NOISE + (uint64_t)rank));
}

/* The first rank from `rank` on that the mask allows, or the end of the row. */
PTQL_INLINE ptrdiff_t ptql_allowed(const ptql_entry *row, ptrdiff_t rank, const uint8_t *mask) {
    while (mask && row[rank].value > -HUGE_VAL && !mask[ptql_action_of(row + rank)]) rank++;
    return rank;
}

/* A uniform pick among the allowed ranks other than `winner`, or `winner` if it is alone. */
PTQL_INLINE ptrdiff_t ptql_other_rank(const ptql_entry *row, const uint8_t *mask,
                                      ptrdiff_t winner, uint64_t word) {
    ptrdiff_t size = ptql_row_size(row), others = size - 1, rank, pick;
    for (rank = 0; mask && rank < size; rank++) others -= !mask[ptql_action_of(row + rank)];
    if (!others) return winner;
    pick = (ptrdiff_t)((word & 0xFFFFFFFFu) * (uint64_t)others >> 32);
    if (!mask) return pick + (pick >= winner);
    for (rank = ptql_allowed(row, 0, mask); rank == winner || pick--;)
        rank = ptql_allowed(row, rank + 1, mask);
    return rank;
}

typedef struct {
    ptql_entry *entry;
    double seen; /* its value less the same noise that took part in the choice */
    double best; /* the greatest value, without noise */
} ptql_choice;

/* `mask` is NULL, or allows at least one of the row's available actions. */
PTQL_INLINE ptql_choice ptql_choose(const ptql_chooser *chooser, ptql_entry *row,
                                    const uint8_t *mask, const ptql_draws *draws) {
    ptrdiff_t winner = ptql_allowed(row, 0, mask), rank = ptql_allowed(row, winner + 1, mask);
    double best = row[winner].value, reach = chooser->reach;
    double noise = ptql_noise_of_rank(draws, winner);
    ptql_choice choice;
    /* Scores are distances below the best value, so small noise is not lost on large values.
     * Ranks that could not win even with the luckiest noise need none. */
    double score = reach * noise;
    if (best - row[rank].value < score + reach) {
        do {
            double rival = (best - row[rank].value) + reach * ptql_noise_of_rank(draws, rank);
            winner ^= (winner ^ rank) & -(ptrdiff_t)(rival < score); /* a branch would miss */
            score = rival < score ? rival : score;
            rank = ptql_allowed(row, rank + 1, mask);
        } while (best - row[rank].value < 2 * reach);
        noise = ptql_noise_of_rank(draws, winner);
    }
    if (PTQL_RARELY(draws->explore_word < chooser->explore_below)) {
        winner = ptql_other_rank(row, mask, winner, draws->explore_word);
        noise = ptql_noise_of_rank(draws, winner);
    }
    choice.entry = row + winner;
    choice.seen = row[winner].value - chooser->half_width * noise;
    choice.best = best;
    return choice;
}

/* Doubles as integers of the same order, whose maximum vectorises. Its own inverse. */
PTQL_INLINE int64_t ptql_ordered(uint64_t bits) {
    return (int64_t)(bits ^ ((0 - (bits >> 63)) >> 1));
}

/* One action for `count` plain values, with -inf at unavailable ones; moves the stream on.
 * Returns -1 if a value is NaN or +inf, or none is finite. `scratch` has room for
 * PTQL_TABLE_ENTRIES(1, count). */
PTQL_INLINE int ptql_epsilon_greedy(const double *values, int count, double epsilon,
                                    double half_width, ptql_stream *stream, ptql_entry *scratch) {
    ptql_chooser chooser = ptql_make_chooser(epsilon, half_width);
    ptql_draws draws = ptql_draws_on_demand(*stream);
    ptql_entry *row = scratch + 1;
    ptrdiff_t i, place, size = 0, last = 0;
    int64_t greatest = INT64_MIN, invalid = 0;
    int exploring = draws.explore_word < chooser.explore_below;
    double best;
    *stream = ptql_skip(*stream, 1);
    for (i = 0; i < count; i++) {
        int64_t key = ptql_ordered(ptql_to_bits(values[i]));
        greatest = key > greatest ? key : greatest;
        invalid += !(values[i] < HUGE_VAL);
    }
    best = ptql_from_bits((uint64_t)ptql_ordered((uint64_t)greatest));
    if (invalid || !(best > -HUGE_VAL)) return -1;
    for (i = 0; i < count; i++) {
        ptrdiff_t contends = best - values[i] < 2 * chooser.reach;
        size += contends, last += i & -contends;
    }
    if (size == 1 && !exploring) return (int)last;
    /* The choice needs no full order: the top two, the other contenders, and then the rest. */
    for (i = size = 0; i < count; i++) {
        row[size].tag = (uint64_t)i;
        size += best - values[i] < 2 * chooser.reach;
    }
    for (i = 0; exploring && i < count; i++) {
        row[size].tag = (uint64_t)i;
        size += !(best - values[i] < 2 * chooser.reach) && values[i] > -HUGE_VAL;
    }
    for (i = 0; i < size; i++) {
        ptql_entry moving = row[i];
        moving.value = values[moving.tag];
        for (place = 0; place < 2 && place < i; place++)
            if (moving.value > row[place].value) {
                ptql_entry passed = row[place];
                row[place] = moving, moving = passed;
            }
        row[i] = moving;
    }
    row[-1].tag = (uint64_t)size, row[size].value = -HUGE_VAL;
    return (int)ptql_action_of(ptql_choose(&chooser, row, NULL, &draws).entry);
}

#endif

/* The epsilon-greedy argmax of values seen through noise. */
#ifndef PTQL_CHOICE_H
#define PTQL_CHOICE_H

#include "noise.h"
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
    ptrdiff_t *missed; /* counts contenders whose noise was not ready; may be NULL */
} ptql_draws;

PTQL_INLINE ptql_draws ptql_draws_on_demand(ptql_stream stream) {
    ptql_draws draws = {{0, 0}, 0, NULL, 0, 0, NULL};
    draws.stream = stream;
    draws.explore_word = ptql_word(stream, PTQL_SLOT_EXPLORE);
    return draws;
}

PTQL_INLINE double ptql_fresh_noise(ptql_stream stream, ptrdiff_t rank) {
    return ptql_cosine_draw(ptql_word(stream, PTQL_SLOT_NOISE + (uint64_t)rank));
}

PTQL_INLINE double ptql_noise_of_rank(const ptql_draws *draws, ptrdiff_t rank) {
    if (!PTQL_RARELY(rank >= draws->ready)) return draws->noise[rank * draws->stride];
    return ptql_fresh_noise(draws->stream, rank);
}

/* The first rank from `rank` on that the mask allows, or the end of the row. */
PTQL_INLINE ptrdiff_t ptql_allowed(const ptql_entry *row, ptrdiff_t rank, const uint8_t *mask) {
    while (mask && row[rank].value > -HUGE_VAL && !mask[ptql_action_of(row + rank)]) rank++;
    return rank;
}

/* Uniform on 0 .. others, but never `winner` unless it is alone. */
PTQL_INLINE ptrdiff_t ptql_pick_other(ptrdiff_t others, ptrdiff_t winner, uint64_t word) {
    ptrdiff_t pick = (ptrdiff_t)((word & 0xFFFFFFFFu) * (uint32_t)others >> 32);
    return pick + ((pick >= winner) & (others > 0));
}

/* A uniform pick among the allowed ranks other than `winner`. */
PTQL_INLINE ptrdiff_t ptql_other_rank(const ptql_entry *row, const uint8_t *mask,
                                      ptrdiff_t winner, uint64_t word) {
    ptrdiff_t size = ptql_row_size(row), allowed = 0, before = 0, rank, pick;
    if (!mask) return ptql_pick_other(size - 1, winner, word);
    for (rank = 0; rank < size; rank++)
        if (mask[ptql_action_of(row + rank)]) allowed++, before += rank < winner;
    rank = ptql_allowed(row, 0, mask);
    for (pick = ptql_pick_other(allowed - 1, before, word); pick; pick--)
        rank = ptql_allowed(row, rank + 1, mask);
    return rank;
}

/* The rank that looks best so far. Its score is how far below the best value it looks, so that
 * small noise is not lost on large values. */
typedef struct {
    ptrdiff_t rank;
    double score;
} ptql_leader;

PTQL_INLINE ptql_leader ptql_challenge(const ptql_chooser *chooser, ptql_leader leader,
                                       ptrdiff_t rank, double gap, double noise) {
    double score = gap + chooser->reach * noise;
    leader.rank ^= (leader.rank ^ rank) & -(ptrdiff_t)(score < leader.score); /* no branch */
    leader.score = score < leader.score ? score : leader.score;
    return leader;
}

/* Whether a value this far below the best could beat the leader, with the luckiest noise. */
PTQL_INLINE int ptql_can_win(const ptql_chooser *chooser, ptql_leader leader, double gap) {
    return gap < leader.score + chooser->reach;
}

/* Let the ranks from `rank` on challenge the leader. The loops' lengths do not depend on the
 * noise, which makes them predictable; a rank that cannot win does no harm. */
PTQL_INLINE ptql_leader ptql_contest(const ptql_chooser *chooser, ptql_leader leader,
                                     const ptql_entry *row, ptrdiff_t rank, double best,
                                     const uint8_t *mask, const ptql_draws *draws) {
    enum { WIDE = 16 };
    for (; !mask && rank < draws->ready; rank++)
        leader = ptql_challenge(chooser, leader, rank, best - row[rank].value,
                                draws->noise[rank * draws->stride]);
    while (ptql_can_win(chooser, leader, best - row[rank].value)) {
        if (!mask && rank + WIDE <= ptql_row_size(row) &&
            ptql_can_win(chooser, leader, best - row[rank + WIDE / 4].value)) {
            double noise[WIDE]; /* many ties: draw in vectors */
            ptrdiff_t i;
            for (i = 0; i < WIDE; i++) noise[i] = ptql_fresh_noise(draws->stream, rank + i);
            for (i = 0; i < WIDE; i++, rank++)
                leader = ptql_challenge(chooser, leader, rank, best - row[rank].value, noise[i]);
            if (draws->missed) *draws->missed += WIDE / 4;
        } else {
            leader = ptql_challenge(chooser, leader, rank, best - row[rank].value,
                                    ptql_noise_of_rank(draws, rank));
            rank = ptql_allowed(row, rank + 1, mask);
            if (draws->missed) ++*draws->missed;
        }
    }
    return leader;
}

PTQL_INLINE double ptql_seen(const ptql_chooser *chooser, double value, double noise) {
    return value - chooser->half_width * noise;
}

typedef struct {
    ptql_entry *entry;
    double seen; /* its value less the same noise that took part in the choice */
    double best; /* the greatest value, without noise */
} ptql_choice;

/* `mask` is NULL, or allows at least one of the row's available actions. */
PTQL_INLINE ptql_choice ptql_choose(const ptql_chooser *chooser, ptql_entry *row,
                                    const uint8_t *mask, const ptql_draws *draws) {
    ptrdiff_t winner = ptql_allowed(row, 0, mask), second = ptql_allowed(row, winner + 1, mask);
    double best = row[winner].value, noise = ptql_noise_of_rank(draws, winner);
    ptql_leader leader;
    ptql_choice choice;
    leader.rank = winner, leader.score = chooser->reach * noise;
    if (ptql_can_win(chooser, leader, best - row[second].value)) {
        winner = ptql_contest(chooser, leader, row, second, best, mask, draws).rank;
        if (draws->ready > 1 || winner != leader.rank) noise = ptql_noise_of_rank(draws, winner);
    }
    if (PTQL_RARELY(draws->explore_word < chooser->explore_below)) {
        winner = ptql_other_rank(row, mask, winner, draws->explore_word);
        noise = ptql_noise_of_rank(draws, winner);
    }
    choice.entry = row + winner;
    choice.seen = ptql_seen(chooser, row[winner].value, noise);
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
    ptql_leader leader;
    ptrdiff_t i, size = 0, last = 0;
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
    /* A row with the contenders first, in any order, serves as well as a sorted one. */
    for (i = size = 0; i < count; i++) {
        row[size].tag = (uint64_t)i;
        size += best - values[i] < 2 * chooser.reach;
    }
    leader.rank = 0, leader.score = HUGE_VAL;
    for (i = 0; i < size; i++) row[i].value = ptql_fresh_noise(draws.stream, i);
    for (i = 0; i < size; i++)
        leader = ptql_challenge(&chooser, leader, i, best - values[row[i].tag], row[i].value);
    for (i = 0; exploring && i < count; i++) {
        row[size].tag = (uint64_t)i;
        size += !(best - values[i] < 2 * chooser.reach) && values[i] > -HUGE_VAL;
    }
    if (exploring) leader.rank = ptql_pick_other(size - 1, leader.rank, draws.explore_word);
    return (int)row[leader.rank].tag;
}

#endif

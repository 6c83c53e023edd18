/* The epsilon-greedy choice among plain values, for callers that keep no sorted table. */
#ifndef PTQL_UNSORTED_H
#define PTQL_UNSORTED_H

#include "choice.h"

/* One action for `count` plain values, with -inf at unavailable ones; moves the stream on.
 * Returns -1 if a value is NaN or +inf, or none is finite. `scratch` has room for
 * PTQL_TABLE_ENTRIES(1, count). */
PTQL_INLINE int ptql_choose_unsorted(ptql_chooser chooser, const double *values, int count,
                                     ptql_stream *stream, ptql_entry *scratch) {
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
        ptrdiff_t contends = best - values[i] < 2 * chooser.spread;
        size += contends, last += i & -contends;
    }
    if (size == 1 && !exploring) return (int)last;
    /* A row with the contenders first, in any order, serves as well as a sorted one. */
    for (i = size = 0; i < count; i++) {
        row[size].tag = (uint64_t)i;
        size += best - values[i] < 2 * chooser.spread;
    }
    leader.rank = 0, leader.score = HUGE_VAL;
    PTQL_WITH_KIND(PTQL_NOISE_LAWS, law, chooser.law,
        for (i = 0; i < size; i++) row[i].value = ptql_fresh_noise(law, draws.stream, i));
    for (i = 0; i < size; i++) {
        ptql_luck luck = {row[i].value, 0};
        double gap = best - values[row[i].tag];
        leader = ptql_challenge(leader, i, ptql_epsilon_greedy_score(&chooser, gap, luck, 0));
    }
    for (i = 0; exploring && i < count; i++) {
        row[size].tag = (uint64_t)i;
        size += !(best - values[i] < 2 * chooser.spread) && values[i] > -HUGE_VAL;
    }
    if (exploring) leader.rank = ptql_pick_other(size - 1, leader.rank, draws.explore_word);
    return (int)row[leader.rank].tag;
}

/* The same under cosine noise. */
PTQL_INLINE int ptql_epsilon_greedy(const double *values, int count, double epsilon,
                                    double half_width, ptql_stream *stream, ptql_entry *scratch) {
    ptql_chooser chooser = ptql_greedy(epsilon, PTQL_COSINE_NOISE, half_width);
    return ptql_choose_unsorted(chooser, values, count, stream, scratch);
}

#endif

/* Choosing an action from a sorted row. Each rule has a header in choices/.
 *
 * Wherever a function takes `rule`, it is chooser->rule: a constant leaves only that rule's code. */
#ifndef PTQL_CHOICE_H
#define PTQL_CHOICE_H

#include "draws.h"
#include "table.h"

/* A logit rule draws Gumbel variables, remembers each state's last action, and lets its uniform
 * pick fall on any action. The others draw noise alone, and pick among the losers. */
PTQL_INLINE int ptql_is_logit(int rule) { PTQL_RETURN_BY_KIND(PTQL_CHOICE_RULES, rule, is_logit, 0); }

/* Returns whether the parameters are valid. */
PTQL_INLINE int ptql_fill_chooser(int rule, ptql_chooser *chooser, const double *parameters) {
    PTQL_RETURN_BY_KIND(PTQL_CHOICE_RULES, rule, fill, chooser, parameters);
}

/* The score of a value `gap` below the best. Gaps keep small noise from being lost on large values.
 * `repeats` is 1 if the action was the last one taken in this state. */
PTQL_INLINE double ptql_score(int rule, const ptql_chooser *chooser, double gap, ptql_luck luck,
                              int repeats) {
    PTQL_RETURN_BY_KIND(PTQL_CHOICE_RULES, rule, score, chooser, gap, luck, repeats);
}

/* Whether a value `gap` below the best could beat `score`, with the best of luck. */
PTQL_INLINE int ptql_can_win(int rule, const ptql_chooser *chooser, double score, double gap) {
    PTQL_RETURN_BY_KIND(PTQL_CHOICE_RULES, rule, can_win, chooser, score, gap);
}

/* `parameters` and `noise_size` are those of the Python classes; size 0 means no noise. If one is
 * out of range, the chooser's rule is -1, which an agent refuses. */
PTQL_INLINE ptql_chooser ptql_make_chooser(int rule, const double *parameters, int law,
                                           double noise_size) {
    ptql_chooser chooser = {-1, 0, 0, 0, 0, 0, 0};
    if ((unsigned)rule >= PTQL_CHOICE_RULE_COUNT || (unsigned)law >= PTQL_NOISE_LAW_COUNT ||
        !(noise_size >= 0 && noise_size <= 1e300))
        return chooser;
    chooser.law = law, chooser.reach = ptql_noise_reach(law, noise_size);
    if (ptql_fill_chooser(rule, &chooser, parameters)) chooser.rule = rule;
    return chooser;
}

PTQL_INLINE ptql_chooser ptql_greedy(double epsilon, int law, double noise_size) {
    return ptql_make_chooser(PTQL_EPSILON_GREEDY, &epsilon, law, noise_size);
}

PTQL_INLINE ptql_chooser ptql_softmax(double inverse_temperature, double stickiness, double lapse,
                                      int law, double noise_size) {
    double parameters[] = {inverse_temperature, stickiness, lapse};
    return ptql_make_chooser(PTQL_SOFTMAX, parameters, law, noise_size);
}

/* Without noise a logit rule has no ties to break, and draws none. */
PTQL_INLINE int ptql_draws_noise(int rule, const ptql_chooser *chooser) {
    return !ptql_is_logit(rule) || chooser->reach > 0;
}

/* With neither noise nor stickiness a logit score is shorter, and has the same bits. */
PTQL_INLINE int ptql_is_plain(int rule, const ptql_chooser *chooser) {
    return !ptql_draws_noise(rule, chooser) && chooser->stickiness == 0;
}

PTQL_INLINE double ptql_plain_score(const ptql_chooser *chooser, double gap, double gumbel) {
    return ptql_softmax_cost(chooser, gap, 0) + gumbel;
}

PTQL_INLINE double ptql_noise_of_rank(int rule, const ptql_chooser *chooser,
                                      const ptql_draws *draws, ptrdiff_t rank) {
    if (!PTQL_RARELY(rank >= draws->ready)) return draws->noise[rank * draws->stride];
    return ptql_draws_noise(rule, chooser) ? ptql_fresh_noise(chooser->law, draws->stream, rank) : 0;
}

PTQL_INLINE ptql_luck ptql_ready_luck(int rule, const ptql_draws *draws, ptrdiff_t rank) {
    ptql_luck luck = {draws->noise[rank * draws->stride], 0};
    if (ptql_is_logit(rule)) luck.gumbel = draws->gumbel[rank * draws->stride];
    return luck;
}

PTQL_INLINE ptql_luck ptql_luck_of_rank(int rule, const ptql_chooser *chooser,
                                        const ptql_draws *draws, ptrdiff_t rank) {
    if (!PTQL_RARELY(rank >= draws->ready)) return ptql_ready_luck(rule, draws, rank);
    ptql_luck luck = {ptql_noise_of_rank(rule, chooser, draws, rank), 0};
    if (ptql_is_logit(rule)) luck.gumbel = ptql_gumbel(ptql_fresh_wait(draws->stream, rank));
    return luck;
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

/* The uniform pick among `size` ranks that overrides `winner`. */
PTQL_INLINE ptrdiff_t ptql_pick(int rule, ptrdiff_t size, ptrdiff_t winner, uint64_t word) {
    return ptql_is_logit(rule) ? ptql_pick_other(size, size, word) : ptql_pick_other(size - 1, winner, word);
}

/* The same among the allowed ranks of a row. */
PTQL_INLINE ptrdiff_t ptql_explore(int rule, const ptql_entry *row, const uint8_t *mask,
                                   ptrdiff_t winner, uint64_t word) {
    ptrdiff_t size = ptql_row_size(row), allowed = mask ? 0 : size, before = mask ? 0 : winner, rank;
    for (rank = 0; mask && rank < size; rank++)
        if (mask[ptql_action_of(row + rank)]) allowed++, before += rank < winner;
    ptrdiff_t pick = ptql_pick(rule, allowed, before, word);
    if (!mask) return pick;
    for (rank = ptql_allowed(row, 0, mask); pick; pick--) rank = ptql_allowed(row, rank + 1, mask);
    return rank;
}

/* The rank with the least score so far. */
typedef struct {
    ptrdiff_t rank;
    double score;
} ptql_leader;

PTQL_INLINE ptql_leader ptql_challenge(ptql_leader leader, ptrdiff_t rank, double score) {
    leader.rank ^= (leader.rank ^ rank) & -(ptrdiff_t)(score < leader.score); /* no branch */
    leader.score = ptql_lesser(score, leader.score);
    return leader;
}

#define PTQL_SCORE_OF(rank, luck) \
    ptql_score(rule, chooser, best - row[rank].value, luck, ptql_action_of(row + (rank)) == last)

enum { PTQL_WIDE = 16, PTQL_WIDEST = 8 * PTQL_WIDE };

/* Let `count` <= PTQL_WIDEST ranks from `rank` on challenge the leader, in vectors. */
PTQL_INLINE ptql_leader ptql_wide_contest(int rule, const ptql_chooser *chooser, ptql_leader leader,
                                          const ptql_entry *row, ptrdiff_t rank, ptrdiff_t count,
                                          double best, ptrdiff_t last, ptql_stream stream) {
    double noise[PTQL_WIDEST], gumbel[PTQL_WIDEST], lowest;
    float wait[PTQL_WIDEST];
    int64_t key[PTQL_WIDEST], least = (int64_t)(~(uint64_t)0 >> 1), place = PTQL_WIDEST;
    const ptrdiff_t room = ((ptql_is_logit(rule) ? count : 1) + PTQL_WIDE - 1) & -PTQL_WIDE;
    const int noisy = ptql_draws_noise(rule, chooser);
    ptrdiff_t i;
    if (noisy) {
        PTQL_WITH_KIND(PTQL_NOISE_LAWS, law, chooser->law,
            for (i = 0; i < room; i++) noise[i] = ptql_fresh_noise(law, stream, rank + i));
    } else for (i = 0; i < room; i++) noise[i] = -0.0;
    if (ptql_is_logit(rule)) {
        for (i = 0; i < room; i++) wait[i] = ptql_fresh_wait(stream, rank + i);
        for (i = 0; i < room; i++) gumbel[i] = ptql_gumbel(wait[i]);
    }
    for (i = 0; i < count; i++) {
        ptql_luck luck = {noise[i], ptql_is_logit(rule) ? gumbel[i] : 0};
        key[i] = ptql_ordered(ptql_to_bits(PTQL_SCORE_OF(rank + i, luck)));
        least = key[i] < least ? key[i] : least;
    }
    for (i = 0; i < count; i++) {
        int64_t candidate = i | ((int64_t)PTQL_WIDEST & -(int64_t)(key[i] != least));
        place = candidate < place ? candidate : place;
    }
    lowest = ptql_from_bits((uint64_t)ptql_ordered((uint64_t)least));
    return ptql_challenge(leader, rank + place, lowest);
}

/* Let the ranks from `rank` on challenge the leader. The loops' lengths hardly depend on luck, which
 * makes them predictable; a rank that cannot win does no harm. */
PTQL_INLINE ptql_leader ptql_contest(int rule, const ptql_chooser *chooser, ptql_leader leader,
                                     const ptql_entry *row, ptrdiff_t rank, double best,
                                     ptrdiff_t last, const uint8_t *mask, const ptql_draws *draws) {
#ifdef __CUDA_ARCH__
    enum { HAS_VECTORS = 0 };
#else
    enum { HAS_VECTORS = 1 };
#endif
    if (ptql_is_plain(rule, chooser))
        for (; !mask && rank < draws->ready; rank++)
            leader = ptql_challenge(leader, rank, ptql_plain_score(chooser, best - row[rank].value,
                                                                   draws->gumbel[rank * draws->stride]));
    for (; !mask && rank < draws->ready; rank++)
        leader =
            ptql_challenge(leader, rank, PTQL_SCORE_OF(rank, ptql_ready_luck(rule, draws, rank)));
    while (ptql_can_win(rule, chooser, leader.score, best - row[rank].value)) {
        ptrdiff_t left = ptql_row_size(row) - rank;
        if (HAS_VECTORS && !mask && left > 4 &&
            ptql_can_win(rule, chooser, leader.score, best - row[rank + 4].value)) {
            ptrdiff_t count = PTQL_WIDE;
            /* A logit rule's leader rules out few of the later ranks, so they all go at once. */
            while (ptql_is_logit(rule) && count < left && count < PTQL_WIDEST &&
                   ptql_can_win(rule, chooser, leader.score, best - row[rank + count].value))
                count += PTQL_WIDE;
            count = left < count ? left : count;
            leader = ptql_wide_contest(rule, chooser, leader, row, rank, count, best, last, draws->stream);
            rank += count;
            if (draws->missed) *draws->missed += 4;
        } else {
            ptql_luck luck = ptql_luck_of_rank(rule, chooser, draws, rank);
            leader = ptql_challenge(leader, rank, PTQL_SCORE_OF(rank, luck));
            rank = ptql_allowed(row, rank + 1, mask);
            if (draws->missed) ++*draws->missed;
        }
    }
    return leader;
}

PTQL_INLINE double ptql_seen(const ptql_chooser *chooser, double value, double noise) {
    return value - chooser->reach * noise;
}

typedef struct {
    ptql_entry *entry;
    double seen; /* its value less the same noise that took part in the choice */
    double best; /* the greatest value, without noise */
} ptql_choice;

/* `last` is the action last taken in this state, or -1. `mask` is NULL, or allows at least one of the
 * row's available actions. Nothing is changed. */
PTQL_INLINE ptql_choice ptql_choose(int rule, const ptql_chooser *chooser, ptql_entry *row,
                                    ptrdiff_t last, const uint8_t *mask, const ptql_draws *draws) {
    ptrdiff_t winner = ptql_allowed(row, 0, mask), second = ptql_allowed(row, winner + 1, mask);
    ptql_luck luck = ptql_luck_of_rank(rule, chooser, draws, winner);
    double best = row[winner].value, noise = luck.noise;
    ptql_leader leader;
    ptql_choice choice;
    leader.rank = winner; /* a gap of -0 adds nothing, so the compiler drops the sum */
    leader.score = ptql_score(rule, chooser, -0.0, luck, ptql_action_of(row + winner) == last);
    if (ptql_can_win(rule, chooser, leader.score, best - row[second].value)) {
        winner = ptql_contest(rule, chooser, leader, row, second, best, last, mask, draws).rank;
        if (draws->ready > 1 || winner != leader.rank)
            noise = ptql_noise_of_rank(rule, chooser, draws, winner);
    }
    if (PTQL_RARELY(draws->explore_word < chooser->explore_below)) {
        winner = ptql_explore(rule, row, mask, winner, draws->explore_word);
        noise = ptql_noise_of_rank(rule, chooser, draws, winner);
    }
    choice.entry = row + winner;
    choice.seen = ptql_seen(chooser, row[winner].value, noise);
    choice.best = best;
    return choice;
}

#undef PTQL_SCORE_OF
#endif

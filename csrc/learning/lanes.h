/* ptql_step in many lanes at once: runs of an ensemble, or agents of a population. Each phase is a
 * plain loop over the lanes, and a choice that vectors cannot settle falls back on the scalar one. */
#ifndef PTQL_LANES_H
#define PTQL_LANES_H

#include "learning/pregenerated.h"
#include "model/curves.h"
#include "ptql/schedule.h"
#include "ptql/step.h"

#define EACH_LANE for (int lane = 0; lane < lanes; lane++)
#define EACH_LANE_UNROLLED _Pragma("GCC unroll 4") EACH_LANE
#define LANE_ARRAY(type, name) type name[BLOCK] __attribute__((aligned(64)))

/* A set of lanes is a word with a bit for each. Reading the bits is faster than shifting. */
#define FOUR_BITS(n) 1ull << (n), 2ull << (n), 4ull << (n), 8ull << (n)
#define SIXTEEN_BITS(n) FOUR_BITS(n), FOUR_BITS(n + 4), FOUR_BITS(n + 8), FOUR_BITS(n + 12)
static const uint64_t lane_bits[BLOCK] = {SIXTEEN_BITS(0), SIXTEEN_BITS(16), SIXTEEN_BITS(32),
                                          SIXTEEN_BITS(48)};
#define LANE_IF(condition) (lane_bits[lane] & -(uint64_t)(condition))

/* One loop over a few lanes mispredicts once, where a test in every lane would for each. */
#define EACH_LANE_IN(bits) \
    for (uint64_t rest = (bits), lane; rest && (lane = __builtin_ctzll(rest), 1); rest &= rest - 1)

#define WITH_CHOICE_RULE(kind, ...) PTQL_WITH_KIND(PTQL_CHOICE_RULES, rule, kind, __VA_ARGS__);
#define WITH_SCHEDULE(schedule, ...) PTQL_WITH_KIND(PTQL_SCHEDULES, kind, (schedule)->kind, __VA_ARGS__);

/* A ptql_transition and its ptql_update, with an array for each field. */
typedef struct {
    LANE_ARRAY(ptql_entry *, entry);
    LANE_ARRAY(double, old); /* the entry's value */
    LANE_ARRAY(ptql_entry *, next_row); /* any row, if the transition is terminated */
    LANE_ARRAY(ptrdiff_t, next);        /* negative if it is */
    LANE_ARRAY(ptrdiff_t, last_action); /* read only if is_sticky */
    LANE_ARRAY(double, reward);
    LANE_ARRAY(double, step_size);

    LANE_ARRAY(ptql_entry *, chosen);
    LANE_ARRAY(double, seen);
    LANE_ARRAY(double, best);
    LANE_ARRAY(double, argument);
    LANE_ARRAY(double, value);
} lane_step;

/* The lanes' random numbers are those of `block` from `first` on. */
typedef struct {
    const random_block *block;
    int first, ready;
    ptrdiff_t *missed;
} lane_draws;

/* Below, `own` is a constant: 1 if each lane has its own learner, and 0 if they share one. Learners
 * agree in their form, choice rule and noise law. */
#define learner (learners + own * lane)

PTQL_INLINE int is_sticky(const int rule, const ptql_learner *learners, const int own) {
    return ptql_is_logit(rule) && (own || learners->chooser.stickiness != 0);
}

/* ptql_choose over the ranks whose luck is ready. Returns the lanes that it leaves undecided: those
 * where a later rank could still win, or whose transition is terminated. */
PTQL_INLINE uint64_t choose_in_vectors(const int rule, const int sticky,
                                       const ptql_learner *restrict learners, const int own,
                                       lane_step *restrict s, lane_draws d, int lanes) {
    const random_block *restrict block = d.block;
    LANE_ARRAY(double, score);
    LANE_ARRAY(ptrdiff_t, rank);
    LANE_ARRAY(double, rival);
    LANE_ARRAY(ptrdiff_t, action);
    uint64_t undecided = 0, exploring = 0;
#define LUCK(k)                                  \
    (ptql_luck){block->noise[k][d.first + lane], \
                ptql_is_logit(rule) ? block->gumbel[k][d.first + lane] : 0}
#define REPEATS (sticky && action[lane] == s->last_action[lane])
    if (sticky) EACH_LANE_UNROLLED action[lane] = ptql_action_of(s->next_row[lane]);
    EACH_LANE_UNROLLED s->best[lane] = s->next_row[lane][0].value,
                       rival[lane] = s->next_row[lane][1].value;
    EACH_LANE {
        rank[lane] = 0, score[lane] = ptql_score(rule, &learner->chooser, -0.0, LUCK(0), REPEATS);
        s->seen[lane] = ptql_seen(&learner->chooser, s->best[lane], LUCK(0).noise);
    }
    for (int k = 1; k < d.ready; k++) {
        if (sticky) EACH_LANE_UNROLLED action[lane] = ptql_action_of(s->next_row[lane] + k);
        EACH_LANE {
            double seen = ptql_seen(&learner->chooser, rival[lane], LUCK(k).noise);
            ptql_leader leader = ptql_challenge(
                (ptql_leader){rank[lane], score[lane]}, k,
                ptql_score(rule, &learner->chooser, s->best[lane] - rival[lane], LUCK(k), REPEATS));
            s->seen[lane] = leader.score < score[lane] ? seen : s->seen[lane];
            rank[lane] = leader.rank, score[lane] = leader.score;
        }
        EACH_LANE_UNROLLED rival[lane] = s->next_row[lane][k + 1].value;
    }
#undef LUCK
#undef REPEATS
    EACH_LANE {
        int open = ptql_can_win(rule, &learner->chooser, score[lane], s->best[lane] - rival[lane]);
        undecided |= LANE_IF(open | (s->next[lane] < 0));
        exploring |= LANE_IF(block->explore[d.first + lane] < learner->chooser.explore_below);
        s->chosen[lane] = s->next_row[lane] + rank[lane];
    }
    EACH_LANE_IN(exploring) {
        ptql_draws draws = draws_in(block, d.first + lane, 0, NULL);
        ptrdiff_t other = ptql_explore(rule, s->next_row[lane], NULL, rank[lane], draws.explore_word);
        s->chosen[lane] = s->next_row[lane] + other;
        s->seen[lane] = ptql_seen(&learner->chooser, s->chosen[lane]->value,
                                  ptql_noise_of_rank(rule, &learner->chooser, &draws, other));
    }
    return undecided;
}

/* `masks` is NULL, or has a row of `actions` bytes for each lane. */
PTQL_INLINE void choose_in_lanes(const int rule, const ptql_learner *restrict learners, const int own,
                                 lane_step *restrict s, const uint8_t *masks, ptrdiff_t actions,
                                 lane_draws d, int lanes) {
    const int sticky = is_sticky(rule, learners, own);
    EACH_LANE_IN(masks    ? UINT64_MAX >> (64 - lanes)
                 : sticky ? choose_in_vectors(rule, 1, learners, own, s, d, lanes)
                          : choose_in_vectors(rule, 0, learners, own, s, d, lanes)) {
        ptql_transition t = {s->entry[lane], s->reward[lane], s->next[lane] < 0, s->next_row[lane],
                             masks ? masks + lane * actions : NULL,
                             sticky ? s->last_action[lane] : -1};
        ptql_draws draws = draws_in(d.block, d.first + lane, d.ready, d.missed);
        ptql_choice choice = ptql_choose_next(rule, &learner->chooser, &t, &draws);
        s->chosen[lane] = choice.entry, s->seen[lane] = choice.seen, s->best[lane] = choice.best;
    }
}

/* Work out the new values, from what was seen. */
PTQL_INLINE void update_in_lanes(const ptql_learner *restrict learners, const int own,
                                 lane_step *restrict s, int lanes) {
#define WITH_FORM(...) PTQL_WITH_KIND(PTQL_FORMS, form, learners->rule.form, __VA_ARGS__);
#define TERMS                                                                   \
    (ptql_terms){s->old[lane], s->reward[lane], s->seen[lane], s->best[lane], \
                 learner->rule.discount, learner->rule.level}
    int mixed = 0;
    WITH_FORM(EACH_LANE s->argument[lane] = ptql_argument(form, TERMS))
    if (own) EACH_LANE mixed |= learner->rule.valuation.kind ^ learners->rule.valuation.kind;
    if (mixed) {
        EACH_LANE s->value[lane] = ptql_value(&learner->rule.valuation, s->argument[lane]);
    } else {
        WITH_VALUATION(learners->rule.valuation.kind,
            EACH_LANE s->value[lane] =
                ptql_value_as(kind, &learner->rule.valuation, s->argument[lane]))
    }
    WITH_FORM(EACH_LANE s->value[lane] =
        ptql_updated(form, TERMS, s->value[lane], s->step_size[lane]))
#undef TERMS
#undef WITH_FORM
}

#undef learner
#endif

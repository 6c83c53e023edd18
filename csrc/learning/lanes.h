/* ptql_step in many lanes at once: runs of an ensemble, or agents of a population. Each phase is a
 * plain loop over the lanes, and a choice that vectors cannot settle falls back on the scalar one. */
#ifndef PTQL_LANES_H
#define PTQL_LANES_H

#include "learning/pregenerated.h"
#include "model/curves.h"
#include "ptql/schedule.h"
#include "ptql/step.h"

#if defined(__clang__) /* which would unroll a known number of lanes before it tries to vectorise them */
#define EACH_LANE _Pragma("clang loop unroll(disable)") for (int lane = 0; lane < lanes; lane++)
#else
#define EACH_LANE for (int lane = 0; lane < lanes; lane++)
#endif
#define LANE_ARRAY(type, name) type name[BLOCK] __attribute__((aligned(64)))

/* A loop that follows pointers. Plain loads and stores beat the vectors that compilers make of it. */
#define EACH_LANE_SCALAR \
    _Pragma("GCC unroll 8") for (int lane = 0; lane < lanes; lane++, ({ __asm__ volatile(""); }))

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

/* `condition ? a : b` with no branch, which a compiler may move work into and then not vectorise. */
PTQL_INLINE uint64_t word_if(int condition, uint64_t a, uint64_t b) {
    return b ^ ((a ^ b) & -(uint64_t)condition);
}

PTQL_INLINE double value_if(int condition, double a, double b) {
    return ptql_from_bits(word_if(condition, ptql_to_bits(a), ptql_to_bits(b)));
}

/* A learner for each lane, word by word, so that one load gives a parameter of several. They agree in
 * their form, choice rule and noise law. */
enum { LEARNER_WORDS = sizeof(ptql_learner) / 8 };
typedef struct {
    uint64_t word[LEARNER_WORDS][BLOCK] __attribute__((aligned(64)));
    int noisy, sticky; /* whether any of them is */
    int mixed;         /* whether their kinds of valuation differ */
} own_learners;

PTQL_INLINE void clear_learners(own_learners *own) { own->noisy = own->sticky = own->mixed = 0; }

/* `first` is the learner of lane 0. */
PTQL_INLINE void set_learner(own_learners *own, int lane, const ptql_learner *learner,
                             const ptql_learner *first) {
    for (int k = 0; k < LEARNER_WORDS; k++) memcpy(&own->word[k][lane], (const char *)learner + 8 * k, 8);
    own->noisy |= learner->chooser.reach > 0, own->sticky |= learner->chooser.stickiness != 0;
    own->mixed |= learner->rule.valuation.kind != first->rule.valuation.kind;
}

PTQL_INLINE const ptql_learner *get_learner(const own_learners *own, int lane, ptql_learner *room) {
    _Pragma("GCC unroll 32") for (int k = 0; k < LEARNER_WORDS; k++) {
        uint64_t word = own->word[k][lane];
        memcpy((char *)room + 8 * k, &word, 8);
    }
    return room;
}

/* A ptql_transition, its random numbers and its ptql_update, with an array for each field. */
typedef struct {
    LANE_ARRAY(ptql_entry *, entry);
    LANE_ARRAY(double, old); /* the entry's value */
    LANE_ARRAY(ptql_entry *, next_row); /* any row, if the transition is terminated */
    LANE_ARRAY(ptrdiff_t, next);        /* negative if it is */
    LANE_ARRAY(ptrdiff_t, last_action); /* read only if is_sticky */
    LANE_ARRAY(double, reward);
    LANE_ARRAY(double, step_size);

    /* The rank that exploration picks, if it is none of the `ready` ones; else 0. The others' luck can
     * then hardly matter, so its noise is made in the place of the first rank's. */
    LANE_ARRAY(ptrdiff_t, outsider);
    LANE_ARRAY(ptql_entry *, chosen);
    LANE_ARRAY(double, seen);
    LANE_ARRAY(double, best);
    LANE_ARRAY(double, argument);
    LANE_ARRAY(double, value);

    random_block block; /* whose streams the caller sets */
    ptrdiff_t size;     /* of every next row, or 0 if they may differ; the caller sets it too */
    ptrdiff_t missed;
    int ready;
} lane_step;

/* Below, `own` is NULL if the lanes share the `first` learner, which is known when compiling. */
#define learner (own ? get_learner(own, lane, &(ptql_learner){.rule.form = 0}) : first)
#define LEARNERS const ptql_learner *restrict first, const own_learners *restrict own

PTQL_INLINE int is_sticky(const int rule, LEARNERS) {
    return ptql_is_logit(rule) && (own ? own->sticky : first->chooser.stickiness != 0);
}

/* Make the random words of a step. */
PTQL_INLINE void draw_in_lanes(const int rule, LEARNERS, lane_step *restrict s, int ready, int lanes) {
    const ptrdiff_t size = s->size;
    s->ready = ready, s->missed = 0;
    fill_words(&s->block, lanes);
    EACH_LANE {
        uint64_t word = s->block.explore[lane];
        ptrdiff_t pick = ptql_pick(rule, size, 0, word), least = size ? ready : PTRDIFF_MAX;
        s->outsider[lane] = word_if((word < learner->chooser.explore_below) & (pick >= least), pick, 0);
    }
}

PTQL_INLINE ptql_draws draws_in_lane(lane_step *s, int lane) {
    return s->outsider[lane] ? draws_in(&s->block, lane, 0, NULL)
                             : draws_in(&s->block, lane, s->ready, &s->missed);
}

/* ptql_choose over the ranks whose luck is ready. Returns the lanes that it leaves undecided: those
 * where a later rank could still win, or whose transition is terminated. */
PTQL_INLINE uint64_t choose_in_vectors(const int rule, const int sticky, const int ready, LEARNERS,
                                       lane_step *restrict s, int lanes) {
    const ptrdiff_t size = s->size;
    double values[MOST_READY][BLOCK] __attribute__((aligned(64)));
    LANE_ARRAY(double, score);
    LANE_ARRAY(ptrdiff_t, rank);
    LANE_ARRAY(const ptql_entry *, beyond); /* the outsider, or else the first rank that is not ready */
    LANE_ARRAY(double, rival);              /* its value */
    LANE_ARRAY(ptrdiff_t, action);
    uint64_t undecided = 0;
#define NOISE(k) s->block.noise[k][lane]
#define SCORE(k, gap)                                                                          \
    ptql_score(rule, &learner->chooser, gap,                                                   \
               (ptql_luck){NOISE(k), ptql_is_logit(rule) ? s->block.gumbel[k][lane] : 0}, \
               sticky && action[lane] == s->last_action[lane])
    EACH_LANE beyond[lane] = s->next_row[lane] + (s->outsider[lane] > ready ? s->outsider[lane] : ready);
    EACH_LANE_SCALAR {
        const ptql_entry *row = s->next_row[lane];
        if (sticky) action[lane] = ptql_action_of(row);
        if (ready > 1) values[1][lane] = row[1].value;
        s->best[lane] = row->value, rival[lane] = beyond[lane]->value;
    }
    EACH_LANE rank[lane] = 0, score[lane] = SCORE(0, -0.0);
    for (int k = 1; k < ready; k++) {
        if (sticky) EACH_LANE_SCALAR action[lane] = ptql_action_of(s->next_row[lane] + k);
        if (k + 1 < ready) EACH_LANE_SCALAR values[k + 1][lane] = s->next_row[lane][k + 1].value;
        EACH_LANE {
            ptql_leader leader = ptql_challenge((ptql_leader){rank[lane], score[lane]}, k,
                                                SCORE(k, s->best[lane] - values[k][lane]));
            rank[lane] = leader.rank, score[lane] = leader.score;
        }
    }
    EACH_LANE {
        const ptql_chooser *chooser = &learner->chooser;
        const uint64_t word = s->block.explore[lane];
        const int exploring = word < chooser->explore_below, outside = s->outsider[lane] > 0;
        /* An outsider's rank stands if it cannot win even when the best has the worst of luck. */
        double to_beat = value_if(outside, ptql_is_logit(rule) ? -HUGE_VAL : chooser->spread, score[lane]);
        undecided |= LANE_IF(ptql_can_win(rule, chooser, to_beat, s->best[lane] - rival[lane])) |
                     LANE_IF(s->next[lane] < 0) | (LANE_IF(exploring) & -(uint64_t)!size);
        rank[lane] = ready == 1 ? (uint64_t)s->outsider[lane]
                                : word_if(exploring, ptql_pick(rule, size, rank[lane], word), rank[lane]);
        s->chosen[lane] = s->next_row[lane] + rank[lane];
        s->seen[lane] = ptql_seen(chooser, value_if(outside, rival[lane], s->best[lane]), NOISE(0));
    }
    for (int k = 1; k < ready; k++)
        EACH_LANE s->seen[lane] = value_if(
            rank[lane] == k, ptql_seen(&learner->chooser, values[k][lane], NOISE(k)), s->seen[lane]);
#undef NOISE
#undef SCORE
    return undecided;
}

/* `masks` is NULL, or has a row of `actions` bytes for each lane. */
PTQL_INLINE void choose_in_lanes(const int rule, LEARNERS, lane_step *restrict s, const uint8_t *masks,
                                 ptrdiff_t actions, int lanes) {
    const int sticky = is_sticky(rule, first, own), ready = s->ready;
    /* This late, the noise keeps the CPU busy while it waits for the next rows. */
    fill_luck(&s->block, lanes, ready, rule, first->chooser.law,
              ptql_draws_noise(rule, &first->chooser) || (own && own->noisy), s->outsider);
    EACH_LANE_IN(masks    ? UINT64_MAX >> (64 - lanes)
                 : sticky ? choose_in_vectors(rule, 1, ready, first, own, s, lanes)
                 : !ptql_is_logit(rule) && ready == 1
                          ? choose_in_vectors(rule, 0, 1, first, own, s, lanes)
                          : choose_in_vectors(rule, 0, ready, first, own, s, lanes)) {
        ptql_transition t = {s->entry[lane], s->reward[lane], s->next[lane] < 0, s->next_row[lane],
                             masks ? masks + lane * actions : NULL,
                             sticky ? s->last_action[lane] : -1};
        ptql_draws draws = draws_in_lane(s, lane);
        ptql_choice choice = ptql_choose_next(rule, &learner->chooser, &t, &draws);
        s->chosen[lane] = choice.entry, s->seen[lane] = choice.seen, s->best[lane] = choice.best;
    }
}

/* Work out the new values, from what was seen. */
PTQL_INLINE void update_in_lanes(LEARNERS, lane_step *restrict s, int lanes) {
#define WITH_FORM(...) PTQL_WITH_KIND(PTQL_FORMS, form, first->rule.form, __VA_ARGS__);
#define TERMS                                                                   \
    (ptql_terms){s->old[lane], s->reward[lane], s->seen[lane], s->best[lane], \
                 learner->rule.discount, learner->rule.level}
    WITH_FORM(EACH_LANE s->argument[lane] = ptql_argument(form, TERMS))
    if (own && own->mixed) {
        EACH_LANE s->value[lane] = ptql_value(&learner->rule.valuation, s->argument[lane]);
    } else {
        WITH_VALUATION(first->rule.valuation.kind,
            EACH_LANE s->value[lane] =
                ptql_value_as(kind, &learner->rule.valuation, s->argument[lane]))
    }
    WITH_FORM(EACH_LANE s->value[lane] =
        ptql_updated(form, TERMS, s->value[lane], s->step_size[lane]))
#undef TERMS
#undef WITH_FORM
}

#undef LEARNERS
#undef learner
#endif

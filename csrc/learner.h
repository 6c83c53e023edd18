/* The update loop: one or several runs on an MDP, advanced in lockstep.
 *
 * A step has four phases, each a plain loop over the lanes. Random numbers and new values are
 * computed in vectors; the table is read and written lane by lane. With one lane the phases fuse,
 * and its random numbers are made in vectors along time. Either way a run gets the same bits. */
#ifndef PTQL_LEARNER_H
#define PTQL_LEARNER_H

#include "chain.h"
#include "curve.h"
#include "ptql.h"

enum { MOST_LANES = 32, LANE_MULTIPLE = 8, BLOCK = 64, MOST_READY = 32 };

/* What one run records, at every step that is a multiple of the stride. */
typedef struct {
    int64_t stride, window;
    double *q; /* may be NULL */
    double *error, *average, *reward;
    int32_t *state, *action, *next_state;
    double *recent; /* a ring of the last `window` errors, and then their sum */
} recorder;

typedef struct {
    chain mdp;
    ptql_rule rule;
    ptql_chooser chooser;
    const ptql_schedule *schedule;
    int64_t restart_period; /* 0 for none */
} task;

typedef struct {
    int count, ready; /* lanes in use; ranks whose noise is made ahead */
    int64_t step;     /* updates made so far, in each lane */
    int diverged;     /* 1 + the lane whose next value was not finite, or 0 */
    ptql_entry *table[MOST_LANES], *entry[MOST_LANES];
    ptrdiff_t state[MOST_LANES];
    uint64_t position[MOST_LANES], salt[MOST_LANES];
    double lowest[MOST_LANES], highest[MOST_LANES];
} lane_group;

PTQL_INLINE ptql_stream lane_stream(const lane_group *g, int lane, int64_t step) {
    ptql_stream stream = {g->position[lane], g->salt[lane]};
    return ptql_skip(stream, (uint64_t)step);
}

typedef struct {
    ptql_entry *entry;
    ptrdiff_t state;
} place;

/* Start an episode: a state from the initial distribution, and an action chosen there. */
PTQL_INLINE place begin_episode(const task *t, ptql_entry *table, const ptql_draws *draws) {
    ptrdiff_t state = chain_start(&t->mdp, ptql_word(draws->stream, PTQL_SLOT_RESTART));
    ptql_entry *row = ptql_row(table, t->mdp.actions, state);
    return (place){ptql_choose(&t->chooser, row, NULL, draws).entry, state};
}

static inline place place_of_pair(const task *t, ptql_entry *table, uint32_t pair) {
    uint32_t state = pair / (uint32_t)t->mdp.actions;
    ptql_entry *row = ptql_row(table, t->mdp.actions, state);
    return (place){ptql_find(row, pair - state * t->mdp.actions), state};
}

/* An exploring start: any available pair, uniformly. */
PTQL_INLINE place jump_anywhere(const task *t, ptql_entry *table, ptql_stream stream) {
    uint64_t index = uniform_index(ptql_word(stream, PTQL_SLOT_RESTART), t->mdp.open_count);
    ptrdiff_t state = t->mdp.open_states[index];
    /* A uniform rank is a uniform action, and needs no search. */
    ptql_entry *row = ptql_row(table, t->mdp.actions, state);
    return (place){row + uniform_index(ptql_word(stream, PTQL_SLOT_SPARE), ptql_row_size(row)),
                   state};
}

static inline void save_table(const task *t, ptql_entry *table, double *q, int64_t *visits) {
    ptql_agent view = {.table = table, .states = t->mdp.states, .actions = t->mdp.actions};
    ptql_export(&view, q, visits);
}

/* Put one run in a lane. `pair` is where it stands, or -1 before its first step. */
static inline void load_lane(const task *t, lane_group *g, int lane, ptql_entry *table,
                             ptql_stream stream, const double *q, const int64_t *visits,
                             int64_t pair, const double *extremes) {
    ptrdiff_t actions = t->mdp.actions;
    for (ptrdiff_t s = 0; s < t->mdp.states; s++)
        ptql_load_row(ptql_row(table, actions, s), actions, q + s * actions, visits + s * actions);
    ptql_draws draws = ptql_draws_on_demand(stream);
    place at = pair < 0 ? begin_episode(t, table, &draws) : place_of_pair(t, table, pair);
    g->table[lane] = table, g->entry[lane] = at.entry, g->state[lane] = at.state;
    g->position[lane] = stream.position, g->salt[lane] = stream.salt;
    g->lowest[lane] = extremes[0], g->highest[lane] = extremes[1];
}

static inline void save_lane(const task *t, const lane_group *g, int lane, double *q,
                             int64_t *visits, int64_t *pair, double *extremes) {
    save_table(t, g->table[lane], q, visits);
    *pair = g->state[lane] * t->mdp.actions + ptql_action_of(g->entry[lane]);
    extremes[0] = g->lowest[lane], extremes[1] = g->highest[lane];
}

PTQL_INLINE void remember_error(const recorder *r, int64_t *cursor, double error) {
    double *sum = r->recent + r->window;
    *sum += error - r->recent[*cursor];
    r->recent[*cursor] = error;
    if (++*cursor < r->window) return;
    double exact = 0; /* once a lap, so that old large errors leave no rounding behind */
    for (int64_t i = 0; i < r->window; i++) exact += r->recent[i];
    *sum = exact, *cursor = 0;
}

static void record_row(const task *t, const recorder *r, ptql_entry *table, int64_t step,
                       double error, ptrdiff_t state, ptrdiff_t action, double reward,
                       int32_t next) {
    int64_t row = step / r->stride - 1;
    if (r->q) save_table(t, table, r->q + row * t->mdp.states * t->mdp.actions, NULL);
    r->error[row] = error;
    r->average[row] = fmax(r->recent[r->window], 0) / (step < r->window ? step : r->window);
    r->state[row] = state, r->action[row] = action, r->reward[row] = reward;
    r->next_state[row] = next;
}

/* The random numbers of up to BLOCK lane-steps. */
typedef struct {
    uint64_t outcome[BLOCK], explore[BLOCK];
    double noise[MOST_READY][BLOCK];
} __attribute__((aligned(64))) random_block;

PTQL_INLINE void fill_block(random_block *restrict block, const uint64_t *restrict position,
                            const uint64_t *restrict salt, int count, int ready) {
    for (int i = 0; i < count; i++) {
        ptql_stream stream = {position[i], salt[i]};
        block->outcome[i] = ptql_word(stream, PTQL_SLOT_OUTCOME);
        block->explore[i] = ptql_word(stream, PTQL_SLOT_EXPLORE);
    }
    for (int rank = 0; rank < ready; rank++)
        for (int i = 0; i < count; i++) {
            ptql_stream stream = {position[i], salt[i]};
            block->noise[rank][i] = ptql_cosine(ptql_word(stream, PTQL_SLOT_NOISE + rank));
        }
}

/* A draw made ahead costs about an eighth of one made on demand. This changes speed, not bits. */
PTQL_INLINE int ranks_to_prepare(int ready, ptrdiff_t missed, ptrdiff_t steps, int probe) {
    ptrdiff_t wanted = ready + (missed + steps - steps / 8) / (steps + 1) - probe;
    return wanted < 1 ? 1 : wanted > MOST_READY ? MOST_READY : (int)wanted;
}

#define EACH_LANE for (int lane = 0; lane < lanes; lane++)
#define EACH_PADDED_LANE for (int lane = 0; lane < padded; lane++)
#define WITH_CONSTANT(name, value, first, second, third, STATEMENT)  \
    if (value == first) { const int name = first; STATEMENT; }       \
    else if (value == second) { const int name = second; STATEMENT; } \
    else { const int name = third; STATEMENT; }

/* Make `steps` updates in each lane. `single` and whether `record` is NULL are constants. */
PTQL_INLINE void advance(const task *shared, lane_group *restrict g, int64_t steps,
                         const int single, const recorder *record) {
    const task local = *shared, *t = &local;
    const int lanes = single ? 1 : g->count;
    const int padded = single ? 1 : (lanes + LANE_MULTIPLE - 1) & -LANE_MULTIPLE;
    const int by_pair = t->schedule->clock == PTQL_PAIR_CLOCK, schedule_kind = t->schedule->kind;
    const ptrdiff_t actions = t->mdp.actions;
    const int64_t last = g->step + steps, period = t->restart_period ? t->restart_period : INT64_MAX;
    int64_t step = g->step, until_restart = period - step % period;
    int64_t cursor = record ? step % record->window : 0;
    int64_t until_record = record ? record->stride - step % record->stride : 0;

#define LANE_ARRAY(type, name) type name[MOST_LANES] __attribute__((aligned(64))) = {0}
    LANE_ARRAY(place, at);
    LANE_ARRAY(int32_t, next);
    LANE_ARRAY(ptql_entry *, chosen);
    LANE_ARRAY(uint64_t, tag);
    LANE_ARRAY(double, old);
    LANE_ARRAY(double, reward);
    LANE_ARRAY(double, seen);
    LANE_ARRAY(double, best);
    LANE_ARRAY(double, felt);
    LANE_ARRAY(double, rate);
    LANE_ARRAY(double, value);
    LANE_ARRAY(double, lowest);
    LANE_ARRAY(double, highest);
    EACH_LANE {
        at[lane] = (place){g->entry[lane], g->state[lane]};
        lowest[lane] = g->lowest[lane], highest[lane] = g->highest[lane];
    }

    random_block block;
    uint64_t position[BLOCK] __attribute__((aligned(64))), salt[BLOCK] __attribute__((aligned(64)));
    double global_rate[BLOCK];
    const int span = BLOCK / padded;
    for (int i = 0; i < span * padded; i++) {
        ptql_stream stream = lane_stream(g, i % padded, step + 1 + i / padded);
        position[i] = stream.position, salt[i] = stream.salt;
    }

    for (unsigned blocks = 1; step < last; blocks++) {
        const int ticks = last - step < span ? (int)(last - step) : span, ready = g->ready;
        ptrdiff_t missed = 0;
        fill_block(&block, position, salt, (ticks * padded + 7) & -8, ready);
        if (!by_pair) {
            WITH_CONSTANT(kind, schedule_kind, PTQL_HARMONIC, PTQL_POLYNOMIAL, PTQL_CONSTANT,
                for (int i = 0; i < ticks; i++)
                    global_rate[i] = ptql_step_size_as(kind, t->schedule, (double)step + (i + 1)))
        }
#define DRAWS(i) \
    (ptql_draws){{position[i], salt[i]}, block.explore[i], &block.noise[0][i], BLOCK, ready, &missed}

        for (int tick = 0; tick < ticks; tick++) {
            const int first = tick * padded;
            EACH_LANE {
                tag[lane] = at[lane].entry->tag, old[lane] = at[lane].entry->value;
                ptrdiff_t pair = at[lane].state * actions + ptql_action_of(at[lane].entry);
                next[lane] = chain_step(&t->mdp, pair, block.outcome[first + lane], reward + lane);
            }
            EACH_LANE {
                ptql_choice choice = {at[lane].entry, 0, 0};
                if (!PTQL_RARELY(next[lane] < 0))
                    choice = ptql_choose(&t->chooser, ptql_row(g->table[lane], actions, next[lane]),
                                         NULL, &DRAWS(first + lane));
                chosen[lane] = choice.entry, seen[lane] = choice.seen, best[lane] = choice.best;
            }

            if (by_pair) {
                WITH_CONSTANT(kind, schedule_kind, PTQL_POLYNOMIAL, PTQL_HARMONIC, PTQL_CONSTANT,
                    EACH_PADDED_LANE rate[lane] = ptql_step_size_as(
                        kind, t->schedule, ptql_to_double((tag[lane] >> PTQL_ACTION_BITS) + 1)))
            } else {
                EACH_PADDED_LANE rate[lane] = global_rate[tick];
            }
            WITH_CONSTANT(form, t->rule.form, PTQL_FUTURE, PTQL_TOTAL, PTQL_UTILITY,
                EACH_PADDED_LANE felt[lane] =
                    ptql_argument(form, &t->rule, old[lane], reward[lane], seen[lane], best[lane]))
            WITH_KIND(t->rule.valuation.kind,
                for (int lane = 0; lane < (kind >= PTQL_TABLE ? lanes : padded); lane++)
                    felt[lane] = ptql_value_as(kind, &t->rule.valuation, felt[lane]))
            WITH_CONSTANT(form, t->rule.form, PTQL_FUTURE, PTQL_TOTAL, PTQL_UTILITY,
                EACH_PADDED_LANE {
                    value[lane] = ptql_updated(form, &t->rule, old[lane], reward[lane], felt[lane],
                                               rate[lane]);
                    lowest[lane] = lowest[lane] < value[lane] ? lowest[lane] : value[lane];
                    highest[lane] = highest[lane] > value[lane] ? highest[lane] : value[lane];
                })

            step++;
            const ptrdiff_t left = at[0].state;
            EACH_LANE {
                if (PTQL_RARELY(!ptql_store(at[lane].entry, value[lane], chosen + lane))) {
                    g->diverged = 1 + lane, g->step = step;
                    return;
                }
                at[lane] = (place){chosen[lane], next[lane]};
                if (PTQL_RARELY(next[lane] < 0))
                    at[lane] = begin_episode(t, g->table[lane], &DRAWS(first + lane));
            }
            if (PTQL_RARELY(!--until_restart)) {
                until_restart = period;
                EACH_LANE at[lane] = jump_anywhere(t, g->table[lane], DRAWS(first + lane).stream);
            }
            if (record) {
                remember_error(record, &cursor, fabs(value[0] - old[0]));
                if (!--until_record) {
                    until_record = record->stride;
                    record_row(t, record, g->table[0], step, fabs(value[0] - old[0]), left,
                               tag[0] & PTQL_MAX_ACTIONS, reward[0], next[0]);
                }
            }
        }
        for (int i = 0; i < BLOCK; i++) position[i] += span * PTQL_STEP_STRIDE;
        g->ready = ranks_to_prepare(ready, missed, ticks * lanes, blocks % 32 == 0);
    }
    EACH_LANE {
        g->entry[lane] = at[lane].entry, g->state[lane] = at[lane].state;
        g->lowest[lane] = lowest[lane], g->highest[lane] = highest[lane];
    }
    g->step = step;
}

PTQL_INLINE void advance_one_body(const task *t, lane_group *g, int64_t steps) {
    advance(t, g, steps, 1, NULL);
}
DISPATCH(advance_one, (const task *t, lane_group *g, int64_t steps), (t, g, steps))

PTQL_INLINE void advance_many_body(const task *t, lane_group *g, int64_t steps) {
    advance(t, g, steps, 0, NULL);
}
DISPATCH(advance_many, (const task *t, lane_group *g, int64_t steps), (t, g, steps))

PTQL_INLINE void advance_recording_body(const task *t, lane_group *g, int64_t steps,
                                        const recorder *record) {
    const recorder local = *record;
    advance(t, g, steps, 1, &local);
}
DISPATCH(advance_recording, (const task *t, lane_group *g, int64_t steps, const recorder *record),
         (t, g, steps, record))

#endif

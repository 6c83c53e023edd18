/* The update loop: one or several runs on an MDP, advanced in lockstep.
 *
 * A step has four phases, each a plain loop over the lanes. Random numbers and new values are
 * computed in vectors; the table is read and written lane by lane. With one lane the phases fuse,
 * and its random numbers are made in vectors along time. Either way a run gets the same bits. */
#ifndef PTQL_UPDATE_LOOP_H
#define PTQL_UPDATE_LOOP_H

#include "mdp/alias_tables.h"
#include "model/curves.h"
#include "learning/lanes.h"
#include "ptql.h"

enum { MOST_LANES = 32, LANE_MULTIPLE = 8 };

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
    int count;        /* lanes in use: 1, or a multiple of LANE_MULTIPLE */
    forecast ties;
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

/* A product of 32-bit counts, which has a cheap vector form. */
PTQL_INLINE ptrdiff_t times(ptrdiff_t a, ptrdiff_t b) {
    return (ptrdiff_t)((uint64_t)(uint32_t)a * (uint32_t)b);
}

/* Start an episode: a state from the initial distribution, and an action chosen there. */
PTQL_INLINE ptql_entry *begin_episode(const task *t, ptql_entry *table, const ptql_draws *draws,
                                      ptrdiff_t *state) {
    *state = chain_start(&t->mdp, ptql_word(draws->stream, PTQL_SLOT_RESTART));
    return ptql_choose(&t->chooser, ptql_row(table, t->mdp.actions, *state), NULL, draws).entry;
}

/* An exploring start: any available pair, uniformly. A uniform rank is a uniform action. */
PTQL_INLINE ptql_entry *jump_anywhere(const task *t, ptql_entry *table, ptql_stream stream,
                                      ptrdiff_t *state) {
    uint64_t pair = uniform_index(ptql_word(stream, PTQL_SLOT_RESTART), t->mdp.open_count);
    ptql_entry *row = ptql_row(table, t->mdp.actions, *state = t->mdp.open_states[pair]);
    return row + uniform_index(ptql_word(stream, PTQL_SLOT_SPARE), ptql_row_size(row));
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
    g->table[lane] = table, g->state[lane] = pair / actions;
    g->entry[lane] = pair < 0 ? begin_episode(t, table, &draws, g->state + lane)
                              : ptql_find(ptql_row(table, actions, pair / actions), pair % actions);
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

/* Make `steps` updates in each lane. `single` and whether `record` is NULL are constants. */
PTQL_INLINE void advance(const task *shared, lane_group *restrict g, int64_t steps,
                         const int single, const recorder *record) {
    const task local = *shared, *t = &local;
    const int lanes = single ? 1 : g->count & -LANE_MULTIPLE;
    const int by_pair = t->schedule->clock == PTQL_PAIR_CLOCK, schedule_kind = t->schedule->kind;
    const ptrdiff_t actions = t->mdp.actions;
    const int64_t last = g->step + steps, period = t->restart_period ? t->restart_period : INT64_MAX;
    int64_t step = g->step, until_restart = period - step % period;
    int64_t cursor = record ? step % record->window : 0;
    int64_t until_record = record ? record->stride - step % record->stride : 0;

    LANE_ARRAY(ptql_entry *, table);
    LANE_ARRAY(ptql_entry *, entry);
    LANE_ARRAY(ptrdiff_t, state);
    LANE_ARRAY(ptrdiff_t, pair);
    LANE_ARRAY(ptrdiff_t, next);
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
    LANE_ARRAY(ptql_entry *, row);
    EACH_LANE {
        table[lane] = g->table[lane], entry[lane] = g->entry[lane], state[lane] = g->state[lane];
        lowest[lane] = g->lowest[lane], highest[lane] = g->highest[lane];
    }

    random_block block;
    double global_rate[BLOCK];
    const int span = BLOCK / lanes;
    memset(block.position, 0, sizeof block.position);
    for (int i = 0; i < span * lanes; i++) {
        ptql_stream stream = lane_stream(g, i % lanes, step + 1 + i / lanes);
        block.position[i] = stream.position, block.salt[i] = stream.salt;
    }

    while (step < last) {
        const int ticks = last - step < span ? (int)(last - step) : span, ready = ranks_ready(&g->ties);
        ptrdiff_t missed = 0;
        fill_block(&block, (ticks * lanes + 7) & -8, ready);
        if (!by_pair) {
            WITH_CONSTANT(kind, schedule_kind, PTQL_HARMONIC, PTQL_POLYNOMIAL, PTQL_CONSTANT,
                for (int i = 0; i < ticks; i++)
                    global_rate[i] = ptql_step_size_as(kind, t->schedule, (double)step + (i + 1)))
        }
#define DRAWS(i) DRAWS_FROM(block, i, ready, &missed)

        for (int tick = 0; tick < ticks; tick++) {
            const int first = tick * lanes;
            EACH_LANE_UNROLLED tag[lane] = entry[lane]->tag, old[lane] = entry[lane]->value;
            EACH_LANE pair[lane] = times(state[lane], actions) + (tag[lane] & PTQL_MAX_ACTIONS);
            EACH_LANE_UNROLLED next[lane] =
                chain_step(&t->mdp, pair[lane], block.outcome[first + lane], reward + lane);
            if (single && PTQL_RARELY(t->mdp.state_cells) && next[0] >= 0)
                chain_prefetch(&t->mdp, next[0]);
            EACH_LANE row[lane] =
                table[lane] + 1 + times(single || next[lane] >= 0 ? next[lane] : 0, actions + 2);
            EACH_LANE_IN(single ? 1
                                : choose_in_vectors(&t->chooser, 0, row, next, &block, first,
                                                    ready, lanes, chosen, seen, best)) {
                ptql_choice choice = {entry[lane], 0, 0};
                if (!PTQL_RARELY(next[lane] < 0))
                    choice = ptql_choose(&t->chooser, row[lane], NULL, &DRAWS(first + lane));
                chosen[lane] = choice.entry, seen[lane] = choice.seen, best[lane] = choice.best;
            }

            if (by_pair) {
                WITH_CONSTANT(kind, schedule_kind, PTQL_POLYNOMIAL, PTQL_HARMONIC, PTQL_CONSTANT,
                    EACH_LANE rate[lane] = ptql_step_size_as(
                        kind, t->schedule, ptql_to_double((tag[lane] >> PTQL_ACTION_BITS) + 1)))
            } else {
                EACH_LANE rate[lane] = global_rate[tick];
            }
            WITH_CONSTANT(form, t->rule.form, PTQL_FUTURE, PTQL_TOTAL, PTQL_UTILITY,
                EACH_LANE felt[lane] = ptql_argument(form, t->rule.discount, old[lane],
                                                     reward[lane], seen[lane], best[lane]))
            WITH_VALUATION(t->rule.valuation.kind,
                EACH_LANE felt[lane] = ptql_value_as(kind, &t->rule.valuation, felt[lane]))
            WITH_CONSTANT(form, t->rule.form, PTQL_FUTURE, PTQL_TOTAL, PTQL_UTILITY,
                EACH_LANE {
                    value[lane] = ptql_updated(form, t->rule.discount, t->rule.level, old[lane],
                                               reward[lane], felt[lane], rate[lane]);
                    lowest[lane] = lowest[lane] < value[lane] ? lowest[lane] : value[lane];
                    highest[lane] = highest[lane] > value[lane] ? highest[lane] : value[lane];
                })

            step++;
            const ptrdiff_t left = state[0];
            EACH_LANE {
                if (PTQL_RARELY(!ptql_store(entry[lane], value[lane], chosen + lane))) {
                    g->diverged = 1 + lane, g->step = step;
                    return;
                }
            }
            ptrdiff_t ended = 0;
            EACH_LANE entry[lane] = chosen[lane], state[lane] = next[lane], ended |= next[lane];
            if (PTQL_RARELY(ended < 0))
                EACH_LANE if (next[lane] < 0)
                    entry[lane] = begin_episode(t, table[lane], &DRAWS(first + lane), state + lane);
            if (PTQL_RARELY(!--until_restart)) {
                until_restart = period;
                EACH_LANE entry[lane] =
                    jump_anywhere(t, table[lane], DRAWS(first + lane).stream, state + lane);
            }
            if (record) {
                remember_error(record, &cursor, fabs(value[0] - old[0]));
                if (!--until_record) {
                    until_record = record->stride;
                    record_row(t, record, table[0], step, fabs(value[0] - old[0]), left,
                               tag[0] & PTQL_MAX_ACTIONS, reward[0], next[0]);
                }
            }
        }
        for (int i = 0; i < BLOCK; i++) block.position[i] += span * PTQL_STEP_STRIDE;
        review(&g->ties, actions, missed, ticks * lanes);
    }
    EACH_LANE {
        g->entry[lane] = entry[lane], g->state[lane] = state[lane];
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

/* The update loop: one or several runs on an MDP, advanced in lockstep.
 *
 * Random numbers are made a block ahead, in vectors across the lanes and along time. A single run
 * then takes the scalar step, and several take it in lanes. Either way a run gets the same bits. */
#ifndef PTQL_UPDATE_LOOP_H
#define PTQL_UPDATE_LOOP_H

#include "learning/recorder.h"
#include "learning/run_lanes.h"

enum { MOST_LANES = 32, LANE_MULTIPLE = 8 };

typedef struct {
    int count; /* lanes in use: 1, or a multiple of LANE_MULTIPLE */
    contention ties;
    int64_t step; /* updates made so far, in each lane */
    int diverged; /* 1 + the lane whose next value was not finite, or 0 */
    double bad_value;
    run_position run[MOST_LANES];
    ptql_stream origin[MOST_LANES];
    ptql_range extremes[MOST_LANES];
} lane_group;

/* One run's part of the arrays that Python holds. `pair` is -1 before the first step. */
typedef struct {
    double *q, *extremes;
    int64_t *visits, *pair;
    int32_t *last; /* may be NULL */
} stored_run;

static inline void load_lane(const task *t, lane_group *g, int lane, ptql_entry *table,
                             ptql_stream origin, stored_run from) {
    ptrdiff_t actions = t->mdp.actions, pair = *from.pair;
    ptql_draws draws = ptql_draws_on_demand(origin);
    ptql_load_table(table, t->mdp.states, actions, from.q, from.visits, from.last);
    g->run[lane] = pair < 0 ? begin_episode(t->learner.chooser.rule, t, table, &draws)
                            : (run_position){table, ptql_find(row_of(t, table, pair / actions),
                                                              pair % actions),
                                             pair / actions};
    g->origin[lane] = origin;
    g->extremes[lane] = (ptql_range){from.extremes[0], from.extremes[1]};
}

static inline void save_lane(const task *t, const lane_group *g, int lane, stored_run to) {
    run_position run = g->run[lane];
    ptql_save_table(run.table, t->mdp.states, t->mdp.actions, to.q, to.visits, to.last);
    *to.pair = run.state * t->mdp.actions + ptql_action_of(run.entry);
    to.extremes[0] = g->extremes[lane].least, to.extremes[1] = g->extremes[lane].most;
}

/* Make `steps` updates in each lane. `rule`, `single` and whether `record` is NULL are constants. */
PTQL_INLINE void advance(const int rule, const task *shared, lane_group *restrict g, int64_t steps,
                         const int single, const recorder *record) {
    const task local = *shared, *t = &local;
    const ptql_chooser *chooser = &t->learner.chooser;
    const int lanes = single ? 1 : g->count & -LANE_MULTIPLE, span = BLOCK / lanes;
    const int by_pair = t->schedule->clock == PTQL_PAIR_CLOCK, schedule_kind = t->schedule->kind;
    const int64_t last = g->step + steps, period = t->restart_period ? t->restart_period : INT64_MAX;
    int64_t step = g->step, until_restart = period - step % period;
    int64_t cursor = record ? step % record->window : 0;
    int64_t until_record = record ? record->stride - step % record->stride : 0;

    run_position run = g->run[0];
    run_lanes runs;
    LANE_ARRAY(double, lowest);
    LANE_ARRAY(double, highest);
    EACH_LANE lowest[lane] = g->extremes[lane].least, highest[lane] = g->extremes[lane].most;
    if (!single) EACH_LANE put_in_lane(&runs, lane, g->run[lane]);

    random_block block;
    double global_step_size[BLOCK];
    for (int i = 0; i < BLOCK; i++)
        set_stream(&block, i, ptql_skip(g->origin[i % lanes], step + 1 + i / lanes));

    while (step < last) {
        const int ticks =
            last - step < span ? (int)(last - step) : span, ready = ranks_ready(&g->ties);
        ptrdiff_t missed = 0;
        fill_block(&block, (ticks * lanes + 7) & -8, ready, rule, chooser->law,
                   ptql_draws_noise(rule, chooser));
        if (!by_pair) {
            WITH_SCHEDULE(t->schedule, for (int i = 0; i < ticks; i++)
                global_step_size[i] = ptql_step_size_as(kind, t->schedule, (double)step + (i + 1)))
        }
        for (int tick = 0; tick < ticks; tick++) {
            step_report made;
            int diverged;
            step++;
            if (single) {
                ptql_draws draws = draws_in(&block, tick, ready, &missed);
                double size = by_pair ? ptql_step_size_as(schedule_kind, t->schedule,
                                                          pair_count(run.entry->tag))
                                      : global_step_size[tick];
                diverged = !step_run(rule, t, &run, block.outcome[tick], &draws, size, &made);
            } else {
                if (!by_pair) EACH_LANE runs.step.step_size[lane] = global_step_size[tick];
                diverged = step_runs(rule, t, &runs, (lane_draws){&block, tick * lanes, ready,
                                                                  &missed}, lanes);
            }
            if (PTQL_RARELY(diverged)) {
                g->diverged = diverged, g->step = step;
                g->bad_value = single ? made.value : runs.step.value[diverged - 1];
                return;
            }
            EACH_LANE {
                double value = single ? made.value : runs.step.value[lane];
                lowest[lane] = ptql_lesser(value, lowest[lane]);
                highest[lane] = ptql_greater(value, highest[lane]);
            }
            if (PTQL_RARELY(!--until_restart)) {
                until_restart = period;
                if (single) run = jump_anywhere(t, run.table, stream_in(&block, tick));
                else EACH_LANE put_in_lane(&runs, lane, jump_anywhere(t, runs.table[lane],
                                                                      stream_in(&block,
                                                                          tick * lanes + lane)));
            }
            if (record) {
                remember_error(record, &cursor, fabs(made.value - made.old));
                if (!--until_record)
                    until_record = record->stride, record_row(t, record, run.table, step, made);
            }
        }
        for (int i = 0; i < BLOCK; i++) block.position[i] += span * PTQL_STEP_STRIDE;
        review(&g->ties, rule, t->mdp.actions, missed, ticks * lanes);
    }
    EACH_LANE {
        g->run[lane] = single ? run : run_in_lane(&runs, lane);
        g->extremes[lane] = (ptql_range){lowest[lane], highest[lane]};
    }
    g->step = step;
}

/* A function for each loop, so that none takes registers from another. */
#define ADVANCE_PARAMETERS (const task *t, lane_group *g, int64_t steps, const recorder *record)
#define DEFINE_LOOP(name, rule, single, recording)                          \
    PTQL_INLINE void name##_body ADVANCE_PARAMETERS {                       \
        const recorder local = *record;                                     \
        advance(rule, t, g, steps, single, recording ? &local : NULL);      \
    }                                                                       \
    DISPATCH(name, ADVANCE_PARAMETERS, (t, g, steps, record))
#define DEFINE_LOOPS(RULE, name, unused)    \
    DEFINE_LOOP(name##_one, RULE, 1, 0)     \
    DEFINE_LOOP(name##_many, RULE, 0, 0)    \
    DEFINE_LOOP(name##_recording, RULE, 1, 1)
PTQL_CHOICE_RULES(DEFINE_LOOPS, )

/* With a stride of 0 nothing is recorded. */
static inline void advance_group(int path, const task *t, lane_group *g, int64_t steps,
                                 const recorder *record) {
#define CALL_LOOP(RULE, name, unused)                                                     \
    if (t->learner.chooser.rule == RULE)                                                  \
        (record->stride ? name##_recording : g->count == 1 ? name##_one : name##_many)(   \
            path, t, g, steps, record);
    PTQL_CHOICE_RULES(CALL_LOOP, )
}

#endif

/* The update loop: one or several runs on an MDP, advanced in lockstep.
 *
 * A single run takes the scalar step, with random numbers made ahead in vectors along time. Several
 * take it in lanes. Either way a run gets the same bits. */
#ifndef PTQL_UPDATE_LOOP_H
#define PTQL_UPDATE_LOOP_H

#include "learning/recorder.h"
#include "learning/run_lanes.h"

enum { MOST_LANES = 32, LANE_MULTIPLE = 8 };

/* One run's part of the arrays that Python holds. `pair` is -1 before the first step. */
typedef struct {
    double *q, *extremes;
    int64_t *visits, *pair, *steps;
    int32_t *last; /* may be NULL */
    recorder record;
} stored_run;

typedef struct {
    int count; /* lanes in use: 1, or a multiple of LANE_MULTIPLE */
    contention ties;
    int64_t step; /* updates made so far, in each lane */
    int diverged; /* 1 + the lane whose next value was not finite, or 0 */
    double bad_value;
    ptql_entry *tables; /* room for a table in each lane */
    double *recent;     /* and for the recorders' rings */
    const task *task[MOST_LANES]; /* which can_share_lanes, and record alike */
    stored_run stored[MOST_LANES];
    ptql_stream origin[MOST_LANES];
    run_position run[MOST_LANES];
    ptql_range extremes[MOST_LANES];
} lane_group;

#define EACH_RECENT(record) for (int64_t i = 0; (record).stride && i <= (record).window; i++)

/* Take up the runs whose `task`, `stored` and `origin` have been set. */
static inline void load_group(lane_group *g) {
    const int lanes = g->count;
    EACH_LANE {
        const task *t = g->task[lane];
        const stored_run from = g->stored[lane];
        ptrdiff_t actions = t->mdp.actions, pair = *from.pair;
        ptql_entry *table = g->tables + lane * PTQL_TABLE_ENTRIES(t->mdp.states, actions);
        ptql_draws draws = ptql_draws_on_demand(g->origin[lane]);
        ptql_load_table(table, t->mdp.states, actions, from.q, from.visits, from.last);
        g->run[lane] =
            pair < 0 ? begin_episode(t->learner.chooser.rule, t, table, &draws)
                     : (run_position){table, ptql_find(row_of(t, table, pair / actions), pair % actions),
                                      pair / actions};
        g->extremes[lane] = (ptql_range){from.extremes[0], from.extremes[1]}, g->step = *from.steps;
        EACH_RECENT(from.record) g->recent[i * lanes + lane] = from.record.recent[i];
    }
}

static inline void unload_group(lane_group *g) {
    const int lanes = g->count;
    EACH_LANE {
        const chain *mdp = &g->task[lane]->mdp;
        const stored_run to = g->stored[lane];
        run_position run = g->run[lane];
        ptql_save_table(run.table, mdp->states, mdp->actions, to.q, to.visits, to.last);
        *to.pair = run.state * mdp->actions + ptql_action_of(run.entry), *to.steps = g->step;
        to.extremes[0] = g->extremes[lane].least, to.extremes[1] = g->extremes[lane].most;
        EACH_RECENT(to.record) to.record.recent[i] = g->recent[i * lanes + lane];
    }
    g->count = 0;
}

/* The steps up to the next multiple of `period`, which is 0 for never. */
PTQL_INLINE int64_t steps_until(int64_t period, int64_t step) {
    return period ? period - step % period : INT64_MAX;
}

/* Make `steps` updates of one run. `rule` and `recording` are constants. */
PTQL_INLINE void advance_one(const int rule, const int recording, lane_group *restrict g, int64_t steps) {
    const task local = *g->task[0], *t = &local;
    const recorder *record = &g->stored[0].record;
    const ptql_chooser *chooser = &t->learner.chooser;
    const int by_pair = t->schedule->clock == PTQL_PAIR_CLOCK, schedule_kind = t->schedule->kind;
    const int64_t last = g->step + steps, window = record->window;
    int64_t step = g->step, until_restart = steps_until(t->restart_period, step);
    int64_t cursor = recording ? step % window : 0, until_record = steps_until(record->stride, step);
    run_position run = g->run[0];
    ptql_range extremes = g->extremes[0];
    random_block block;
    double global_step_size[BLOCK];
    for (int i = 0; i < BLOCK; i++) set_stream(&block, i, ptql_skip(g->origin[0], step + 1 + i));

    while (step < last) {
        const int ticks = last - step < BLOCK ? (int)(last - step) : BLOCK, ready = ranks_ready(&g->ties);
        ptrdiff_t missed = 0;
        fill_words(&block, (ticks + 7) & -8);
        fill_luck(&block, (ticks + 7) & -8, ready, rule, chooser->law, ptql_draws_noise(rule, chooser),
                  NULL);
        if (!by_pair) {
            WITH_SCHEDULE(t->schedule, for (int i = 0; i < ticks; i++)
                global_step_size[i] = ptql_step_size_as(kind, t->schedule, (double)step + (i + 1)))
        }
        for (int tick = 0; tick < ticks; tick++) {
            step_report made;
            ptql_draws draws = draws_in(&block, tick, ready, &missed);
            double size = by_pair ? ptql_step_size_as(schedule_kind, t->schedule,
                                                      pair_count(run.entry->tag))
                                  : global_step_size[tick];
            step++;
            if (PTQL_RARELY(!step_run(rule, t, &run, block.outcome[tick], &draws, size, &made))) {
                g->diverged = 1, g->step = step, g->bad_value = made.value;
                return;
            }
            ptql_widen(&extremes, made.value);
            if (PTQL_RARELY(!--until_restart)) {
                until_restart = t->restart_period;
                run = jump_anywhere(t, run.table, stream_in(&block, tick));
            }
            if (recording) remember_errors(g->recent, window, &cursor, &made.old, &made.value, 1);
            if (recording && !--until_record) {
                until_record = record->stride;
                record_row(g->task[0], record, run.table, step / until_record - 1, made, g->recent[window]);
            }
        }
        for (int i = 0; i < BLOCK; i++) block.position[i] += BLOCK * PTQL_STEP_STRIDE;
        review(&g->ties, rule, t->mdp.actions, missed, ticks);
    }
    g->run[0] = run, g->extremes[0] = extremes, g->step = step;
}

/* The same in each lane. If `alike`, a constant, there are MOST_LANES with one task. */
PTQL_INLINE void advance_many(const int rule, const int alike, lane_group *restrict g, int64_t steps) {
    const task local = *g->task[0], *t = &local;
    const int lanes = alike ? MOST_LANES : g->count & -LANE_MULTIPLE;
    const int64_t last = g->step + steps;
    const int64_t stride = g->stored[0].record.stride, window = g->stored[0].record.window;
    int64_t step = g->step, until_restart = steps_until(t->restart_period, step);
    int64_t cursor = stride ? step % window : 0, until_record = steps_until(stride, step);
    own_tasks tasks, *own = alike ? NULL : &tasks;
    run_lanes runs;
    lane_step *s = &runs.step;
    LANE_ARRAY(double, lowest);
    LANE_ARRAY(double, highest);
    runs.ties = g->ties, s->size = alike ? common_row_size(t) : set_tasks(own, g->task, lanes);
    EACH_LANE {
        lowest[lane] = g->extremes[lane].least, highest[lane] = g->extremes[lane].most;
        put_in_lane(&runs, lane, g->run[lane]);
        set_stream(&s->block, lane, ptql_skip(g->origin[lane], step + 1));
    }

    while (step < last) {
        step++;
        if (t->schedule->clock == PTQL_GLOBAL_CLOCK) {
            const int one_schedule = !own || own->one_schedule;
            double size = one_schedule ? ptql_step_size(t->schedule, (double)step) : (double)step;
            EACH_LANE s->step_size[lane] = size;
            if (!one_schedule) follow_schedules(t, own, s, lanes);
        }
        int diverged = step_runs(rule, t, own, &runs, lanes);
        if (PTQL_RARELY(diverged)) {
            g->diverged = diverged, g->step = step, g->bad_value = s->value[diverged - 1];
            return;
        }
        if (PTQL_RARELY(!--until_restart)) {
            until_restart = t->restart_period;
            EACH_LANE put_in_lane(&runs, lane,
                                  jump_anywhere(OWN_TASK, runs.table[lane], stream_in(&s->block, lane)));
        }
        if (stride) remember_errors(g->recent, window, &cursor, s->old, s->value, lanes);
        if (PTQL_RARELY(!--until_record)) {
            until_record = stride;
            EACH_LANE record_row(g->task[lane], &g->stored[lane].record, runs.table[lane],
                                 step / stride - 1, report_in_lane(t, &runs, lane),
                                 g->recent[window * lanes + lane]);
        }
        EACH_LANE {
            lowest[lane] = ptql_lesser(s->value[lane], lowest[lane]);
            highest[lane] = ptql_greater(s->value[lane], highest[lane]);
            s->block.position[lane] += PTQL_STEP_STRIDE;
        }
    }
    EACH_LANE {
        g->run[lane] = run_in_lane(&runs, lane);
        g->extremes[lane] = (ptql_range){lowest[lane], highest[lane]};
    }
    g->ties = runs.ties, g->step = step;
}

/* A function for each loop, so that none takes registers from another. */
#define DEFINE_LOOP(name, advance, rule, variant)                                                     \
    PTQL_INLINE void name##_body(lane_group *g, int64_t steps) { advance(rule, variant, g, steps); } \
    DISPATCH(name, (lane_group *g, int64_t steps), (g, steps))
#define DEFINE_LOOPS(RULE, name, unused)                \
    DEFINE_LOOP(name##_one, advance_one, RULE, 0)       \
    DEFINE_LOOP(name##_recording, advance_one, RULE, 1) \
    DEFINE_LOOP(name##_unlike, advance_many, RULE, 0)   \
    DEFINE_LOOP(name##_alike, advance_many, RULE, 1)
PTQL_CHOICE_RULES(DEFINE_LOOPS, )

static inline void advance_group(int path, lane_group *g, int64_t steps) {
    const int alike = g->count == MOST_LANES && g->task[0] == g->task[MOST_LANES - 1];
#define CALL_LOOP(RULE, name, unused)                                                \
    if (g->task[0]->learner.chooser.rule == RULE)                                    \
        (g->count > 1 ? alike ? name##_alike : name##_unlike                         \
                      : g->stored[0].record.stride ? name##_recording : name##_one)(path, g, steps);
    PTQL_CHOICE_RULES(CALL_LOOP, )
}

#endif

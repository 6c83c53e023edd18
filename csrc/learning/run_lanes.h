/* step_run in many lanes at once. The lanes share a task, but need not stand at the same step. */
#ifndef PTQL_RUN_LANES_H
#define PTQL_RUN_LANES_H

#include "learning/lanes.h"
#include "learning/run_step.h"

/* After a step, `pair`, `step.old` and `step.value` say what it changed in each lane. */
typedef struct {
    lane_step step; /* whose `entry` is where each run stands */
    LANE_ARRAY(ptql_entry *, table);
    LANE_ARRAY(ptrdiff_t, state);
    LANE_ARRAY(ptrdiff_t, pair);
} run_lanes;

PTQL_INLINE void put_in_lane(run_lanes *r, int lane, run_position run) {
    r->table[lane] = run.table, r->step.entry[lane] = run.entry, r->state[lane] = run.state;
}

PTQL_INLINE run_position run_in_lane(const run_lanes *r, int lane) {
    return (run_position){r->table[lane], r->step.entry[lane], r->state[lane]};
}

/* On the global clock the caller sets `step.step_size`. Exploring restarts are the caller's too.
 * Returns 1 + a lane whose new value is not finite, or 0. */
PTQL_INLINE int step_runs(const int rule, const task *t, run_lanes *restrict r, lane_draws d,
                          int lanes) {
    lane_step *s = &r->step;
    LANE_ARRAY(uint64_t, tag);
    EACH_LANE_UNROLLED tag[lane] = s->entry[lane]->tag, s->old[lane] = s->entry[lane]->value;
    EACH_LANE r->pair[lane] = times(r->state[lane], t->mdp.actions) + (tag[lane] & PTQL_MAX_ACTIONS);
    EACH_LANE_UNROLLED s->next[lane] =
        chain_step(&t->mdp, r->pair[lane], d.block->outcome[d.first + lane], s->reward + lane);
    EACH_LANE s->next_row[lane] = row_of(t, r->table[lane], s->next[lane] >= 0 ? s->next[lane] : 0);
    if (is_sticky(rule, &t->learner, 0))
        EACH_LANE_UNROLLED s->last_action[lane] = ptql_last_action(s->next_row[lane]);
    choose_in_lanes(rule, &t->learner, 0, s, NULL, 0, d, lanes);
    if (t->schedule->clock == PTQL_PAIR_CLOCK) {
        WITH_SCHEDULE(t->schedule, EACH_LANE s->step_size[lane] =
                                       ptql_step_size_as(kind, t->schedule, pair_count(tag[lane])))
    }
    update_in_lanes(&t->learner, 0, s, lanes);
    EACH_LANE {
        if (PTQL_RARELY(!ptql_store(s->entry[lane], s->value[lane],
                                    s->chosen + lane))) return 1 + lane;
        if (!PTQL_RARELY(s->next[lane] < 0)) remember_choice(rule, s->next_row[lane],
                                                             s->chosen[lane]);
    }
    ptrdiff_t ended = 0;
    EACH_LANE s->entry[lane] =
        s->chosen[lane], r->state[lane] = s->next[lane], ended |= s->next[lane];
    if (PTQL_RARELY(ended < 0))
        EACH_LANE if (s->next[lane] < 0) {
            ptql_draws draws = draws_in(d.block, d.first + lane, d.ready, d.missed);
            put_in_lane(r, lane, begin_episode(rule, t, r->table[lane], &draws));
        }
    return 0;
}

#endif

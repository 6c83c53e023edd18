/* step_run in many lanes at once. The lanes need not stand at the same step. */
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
    LANE_ARRAY(uint64_t, tag); /* of the entry, before the step */
    contention ties;
} run_lanes;

/* A task for each lane, where they differ: see `can_share_lanes`. */
typedef struct {
    own_learners learners;
    const task *task[BLOCK];
    LANE_ARRAY(const alias_row *, rows);
    uint64_t even_count; /* of them all, or 0 */
    int one_schedule;
} own_tasks;

PTQL_INLINE int can_share_lanes(const task *a, const task *b) {
#define SAME(field) (a->field == b->field)
    return !a->mdp.short_cells == !b->mdp.short_cells && !a->mdp.cell_rewards == !b->mdp.cell_rewards &&
           SAME(mdp.states) && SAME(mdp.actions) && SAME(schedule->clock) && SAME(restart_period) &&
           SAME(learner.chooser.rule) && SAME(learner.chooser.law) && SAME(learner.rule.form);
#undef SAME
}

/* What `step.size` is, for lanes that have this task alone. */
PTQL_INLINE ptrdiff_t common_row_size(const task *t) {
    return t->mdp.open_count == (uint64_t)t->mdp.states * t->mdp.actions ? t->mdp.actions : 0;
}

/* Returns what `step.size` is for these tasks. */
PTQL_OUTLINE ptrdiff_t set_tasks(own_tasks *own, const task *const *tasks, int lanes) {
    ptrdiff_t size = common_row_size(tasks[0]);
    own->even_count = tasks[0]->mdp.even_count, own->one_schedule = 1;
    clear_learners(&own->learners);
    EACH_LANE {
        const task *t = own->task[lane] = tasks[lane];
        own->rows[lane] = t->mdp.rows, own->one_schedule &= t->schedule == tasks[0]->schedule;
        set_learner(&own->learners, lane, &t->learner, &tasks[0]->learner);
        if (t->mdp.even_count != own->even_count) own->even_count = 0;
        if (!common_row_size(t)) size = 0;
    }
    return size;
}

PTQL_INLINE void put_in_lane(run_lanes *r, int lane, run_position run) {
    r->table[lane] = run.table, r->step.entry[lane] = run.entry, r->state[lane] = run.state;
}

PTQL_INLINE run_position run_in_lane(const run_lanes *r, int lane) {
    return (run_position){r->table[lane], r->step.entry[lane], r->state[lane]};
}

PTQL_INLINE step_report report_in_lane(const task *t, const run_lanes *r, int lane) {
    const lane_step *s = &r->step;
    uint32_t pair = r->pair[lane], actions = t->mdp.actions;
    return (step_report){pair / actions, pair % actions, s->next[lane], s->reward[lane], s->old[lane],
                         s->value[lane]};
}

/* Below, `own` is NULL if the lanes share the first one's task `t`, which is known when compiling. */
#define OWN_TASK (own ? own->task[lane] : t)

/* chain_step, with the arithmetic in vectors. */
PTQL_INLINE void draw_outcomes(const task *t, const own_tasks *own, run_lanes *restrict r, int lanes) {
    lane_step *s = &r->step;
    const uint64_t even = own ? own->even_count : t->mdp.even_count;
    LANE_ARRAY(const alias_row *, row);
    LANE_ARRAY(uint64_t, cell);
    LANE_ARRAY(uint64_t, spot); /* the cell within the row, and below it the coin */
    LANE_ARRAY(uint64_t, threshold);
    LANE_ARRAY(uint64_t, labels);
#define FIND_CELL(first, count) {                                                    \
        uint64_t word = s->block.outcome[lane];                                      \
        spot[lane] = (word >> 32) * (count) + ((word & 0xFFFFFFFF) * (count) >> 32); \
        cell[lane] = (first) + (spot[lane] >> 32);                                   \
    }
    EACH_LANE row[lane] = (own ? own->rows[lane] : t->mdp.rows) + r->pair[lane];
    if (even) {
        EACH_LANE FIND_CELL(r->pair[lane] * even, even)
    } else {
        EACH_LANE_SCALAR labels[lane] = row[lane]->first | (uint64_t)row[lane]->count << 32;
        EACH_LANE FIND_CELL(labels[lane] & 0xFFFFFFFF, labels[lane] >> 32)
    }
#undef FIND_CELL
    if (t->mdp.short_cells) {
        uint64_t close = 0;
        EACH_LANE_SCALAR {
            short_cell found = OWN_TASK->mdp.short_cells[cell[lane]];
            labels[lane] = found.threshold | (uint32_t)found.alias << 16;
            s->reward[lane] = row[lane]->reward;
        }
        EACH_LANE {
            int64_t coin = spot[lane] >> 16 & 0xFFFF, leading = labels[lane] & 0xFFFF;
            s->next[lane] = word_if(coin > leading, labels[lane] >> 16, spot[lane] >> 32);
            close |= LANE_IF(coin == leading);
        }
        EACH_LANE_IN(close) s->next[lane] =
            chain_step(&OWN_TASK->mdp, r->pair[lane], s->block.outcome[lane], s->reward + lane);
        return;
    }
    EACH_LANE_SCALAR {
        const alias_cell *found = OWN_TASK->mdp.cells + cell[lane];
        threshold[lane] = found->threshold;
        labels[lane] = (uint32_t)found->next[0] | (uint64_t)(uint32_t)found->next[1] << 32;
    }
    EACH_LANE {
        uint64_t aliased = (int64_t)(spot[lane] & 0xFFFFFFFF) >= (int64_t)threshold[lane];
        s->next[lane] = (int64_t)word_if(aliased, labels[lane], labels[lane] << 32) >> 32;
        cell[lane] = 2 * cell[lane] + aliased;
    }
    if (t->mdp.cell_rewards) EACH_LANE_SCALAR s->reward[lane] = OWN_TASK->mdp.cell_rewards[cell[lane]];
    else EACH_LANE_SCALAR s->reward[lane] = row[lane]->reward;
}

/* Turn the counts in `step.step_size` into step sizes. */
PTQL_INLINE void follow_schedules(const task *t, const own_tasks *own, lane_step *restrict s, int lanes) {
    if (own && !own->one_schedule) {
        EACH_LANE s->step_size[lane] = ptql_step_size(own->task[lane]->schedule, s->step_size[lane]);
    } else {
        WITH_SCHEDULE(t->schedule, EACH_LANE s->step_size[lane] =
                                       ptql_step_size_as(kind, t->schedule, s->step_size[lane]))
    }
}

/* ptql_store, where `between` has the values next to each entry. Returns 1 + a lane whose value is not
 * finite, or 0. */
PTQL_INLINE int store_in_lanes(run_lanes *restrict r, const ptql_range *between, int lanes) {
    lane_step *s = &r->step;
    uint64_t moving = 0, words[BLOCK][2] __attribute__((aligned(64)));
    EACH_LANE {
        double value = s->value[lane];
        moving |= LANE_IF(!((between[lane].least < value) & (value < between[lane].most)));
        words[lane][0] = ptql_to_bits(value), words[lane][1] = ptql_visited(r->tag[lane]);
    }
    EACH_LANE_SCALAR memcpy(s->entry[lane], words[lane], sizeof(ptql_entry));
    EACH_LANE_IN(moving) {
        if (PTQL_RARELY(!(fabs(s->value[lane]) < HUGE_VAL))) return 1 + lane;
        s->chosen[lane] = ptql_settle(s->entry[lane], s->chosen[lane]);
    }
    return 0;
}

/* On the global clock the caller sets `step.step_size`. Exploring restarts are the caller's too, and
 * so is moving the streams on. Returns 1 + a lane whose new value is not finite, or 0. */
PTQL_INLINE int step_runs(const int rule, const task *t, const own_tasks *own, run_lanes *restrict r,
                          int lanes) {
    const own_learners *learners = own ? &own->learners : NULL;
    lane_step *s = &r->step;
    LANE_ARRAY(ptql_entry, entry);
    LANE_ARRAY(ptql_range, between); /* stores are what costs, so each copies two fields */
    EACH_LANE_SCALAR {
        const ptql_entry *found = s->entry[lane];
        entry[lane] = *found, between[lane] = (ptql_range){found[1].value, found[-1].value};
    }
    draw_in_lanes(rule, &t->learner, learners, s, ranks_ready(&r->ties), lanes);
    EACH_LANE {
        s->old[lane] = entry[lane].value, r->tag[lane] = entry[lane].tag;
        r->pair[lane] = times(r->state[lane], t->mdp.actions) + ptql_action_of(entry + lane);
    }
    draw_outcomes(t, own, r, lanes);
    EACH_LANE s->next_row[lane] = row_of(t, r->table[lane], s->next[lane] >= 0 ? s->next[lane] : 0);
    if (is_sticky(rule, &t->learner, learners))
        EACH_LANE_SCALAR s->last_action[lane] = ptql_last_action(s->next_row[lane]);
    if (t->schedule->clock == PTQL_PAIR_CLOCK) {
        EACH_LANE s->step_size[lane] = pair_count(r->tag[lane]);
        follow_schedules(t, own, s, lanes);
    }
    choose_in_lanes(rule, &t->learner, learners, s, NULL, 0, lanes);
    update_in_lanes(&t->learner, learners, s, lanes);
    int diverged = store_in_lanes(r, between, lanes);
    if (PTQL_RARELY(diverged)) return diverged;
    if (ptql_is_logit(rule))
        EACH_LANE_SCALAR if (s->next[lane] >= 0) remember_choice(rule, s->next_row[lane], s->chosen[lane]);
    uint64_t ended = 0;
    EACH_LANE {
        s->entry[lane] = s->chosen[lane], r->state[lane] = s->next[lane];
        ended |= LANE_IF(s->next[lane] < 0);
    }
    EACH_LANE_IN(ended) {
        ptql_draws draws = draws_in_lane(s, lane);
        put_in_lane(r, lane, begin_episode(rule, OWN_TASK, r->table[lane], &draws));
    }
    review(&r->ties, rule, t->mdp.actions, s->missed, lanes);
    return 0;
}

#endif

/* Runs that stop: in a region, when their progress leaves an interval, or at a given step.
 *
 * Each lane keeps running sums of the scores, and takes the next walker when its own has stopped.
 * The sums only raise the question: whether a table is in a region is decided from its entries. */
#ifndef PTQL_TRIALS_H
#define PTQL_TRIALS_H

#include "escape/scores.h"
#include "learning/run_lanes.h"

enum { GOING = -1, ROSE = -2, FELL = -3, LATE = -4 }; /* a region's number is a status too */
enum { FRESH_SUMS_EVERY = 1 << 18, THINNING = 3 };

/* A run that can be cloned by copying its bytes. */
typedef struct {
    int64_t step;
    int32_t state, place; /* of the entry to update next; `state` is -1 before the first step */
    int32_t status;
    int32_t passed;     /* the floors or crossings of this trial */
    int64_t waited;     /* the counted steps from the floor to a crossing */
    double score, peak; /* its progress, and the greatest since the trial began */
    ptql_entry table[];
} walker;

typedef struct {
    task job;
    score_set scores;
    char *walkers;
    ptrdiff_t count, size; /* of walkers, and of each in bytes */
    uint64_t seed_low, seed_high, first_stream;
    /* A walker stops when it rises to `high`, or falls to the last of the floors. Of those that fall to
     * an earlier floor, one in THINNING goes on and stands for the others. */
    const double *floors;
    ptrdiff_t floor_count;
    double high;
    int64_t last_step, duration;
    /* With `kept`, walkers pass the floor and `high` without stopping. Each counts its crossings from the
     * one to the other after `first_counted`, and keeps a uniform sample of `room` of them. */
    char *kept;
    int64_t room, first_counted;
} trial_plan;

typedef struct {
    run_lanes runs;
    LANE_ARRAY(walker *, walker);
    LANE_ARRAY(ptrdiff_t, number);
    LANE_ARRAY(double, step);
    LANE_ARRAY(double, last_step);
    LANE_ARRAY(double, next_look);
    LANE_ARRAY(double, next_restart);
    LANE_ARRAY(double, low);
    LANE_ARRAY(double, high);
    LANE_ARRAY(double, peak);
    double sums[MOST_SCORES][BLOCK] __attribute__((aligned(64)));
    int lanes;
    ptrdiff_t waiting; /* the next walker to start */
    int64_t updates;
    int diverged; /* 1 + the lane whose next value was not finite, or 0 */
} trial_lanes;

/* The stream is that of the lane's next step. */
PTQL_INLINE ptql_stream lane_stream(const trial_lanes *g, int lane) {
    return stream_in(&g->runs.step.block, lane);
}

PTQL_INLINE void write_walker(const trial_lanes *g, int lane, int status) {
    walker *w = g->walker[lane];
    w->step = (int64_t)g->step[lane], w->status = status;
    w->state = (int32_t)g->runs.state[lane], w->place = (int32_t)(g->runs.step.entry[lane] - w->table);
    w->score = g->sums[0][lane], w->peak = g->peak[lane];
}

/* Returns a region, or GOING with the regions' sums renewed. */
PTQL_INLINE int find_region(const trial_plan *p, trial_lanes *g, int lane) {
    return region_of(&p->scores, &p->job, g->runs.table[lane], &g->sums[0][0] + lane, BLOCK);
}

/* A random word from the noise slot of a rank that no row has. */
PTQL_INLINE uint64_t spare_word(const trial_lanes *g, int lane) {
    return ptql_word(lane_stream(g, lane), PTQL_SLOT_NOISE + PTQL_MAX_ACTIONS);
}

PTQL_INLINE int survives_fall(const trial_plan *p, trial_lanes *g, int lane) {
    int32_t *passed = &g->walker[lane]->passed;
    for (uint64_t word = spare_word(g, lane); g->sums[0][lane] <= g->low[lane]; word /= THINNING) {
        if (*passed + 1 == p->floor_count || word % THINNING) return 0;
        g->low[lane] = p->floors[++*passed];
    }
    return 1;
}

PTQL_INLINE int64_t counted_steps(const trial_plan *p, const trial_lanes *g, int lane) {
    return g->step[lane] > p->first_counted ? (int64_t)g->step[lane] - p->first_counted : 0;
}

static inline void keep_crossing(const trial_plan *p, trial_lanes *g, int lane) {
    if (!counted_steps(p, g, lane)) return;
    int64_t slot = g->walker[lane]->passed++;
    if (slot >= p->room) slot = uniform_index(spare_word(g, lane), slot + 1);
    if (slot >= p->room) return;
    write_walker(g, lane, GOING);
    memcpy(p->kept + (g->number[lane] * p->room + slot) * p->size, g->walker[lane], p->size);
}

/* Decide whether a lane's walker stops here, and if so write it back. */
PTQL_INLINE int stops(const trial_plan *p, trial_lanes *g, int lane, int near_region) {
    int status = GOING;
    if (near_region || g->step[lane] >= g->next_look[lane]) {
        status = find_region(p, g, lane);
        g->next_look[lane] = ptql_lesser(g->step[lane] + FRESH_SUMS_EVERY, g->last_step[lane]);
    }
    int rose = g->sums[0][lane] >= g->high[lane], fell = g->sums[0][lane] <= g->low[lane];
    if (!p->kept) {
        if (status == GOING) status = rose ? ROSE : fell && !survives_fall(p, g, lane) ? FELL : GOING;
    } else if (fell) {
        g->low[lane] = -HUGE_VAL, g->high[lane] = p->high;
        g->walker[lane]->waited -= counted_steps(p, g, lane);
    }
    if (status == GOING && g->step[lane] >= g->last_step[lane]) status = LATE;
    if (p->kept && g->high[lane] < HUGE_VAL && (rose || status != GOING)) {
        if (rose || status != LATE) keep_crossing(p, g, lane);
        g->low[lane] = p->floors[0], g->high[lane] = HUGE_VAL;
        g->walker[lane]->waited += counted_steps(p, g, lane);
    }
    if (status != GOING) write_walker(g, lane, status);
    return status != GOING;
}

/* Give the lane the next walker that has a step to make. Returns 0 if there is none. */
PTQL_INLINE int refill(const int rule, const trial_plan *p, trial_lanes *g, int lane) {
    const task *t = &p->job;
    while (g->waiting < p->count) {
        walker *w = (walker *)(p->walkers + g->waiting * p->size);
        ptql_stream origin = ptql_seed128(p->seed_low, p->seed_high, p->first_stream + g->waiting);
        g->walker[lane] = w, g->number[lane] = g->waiting++;
        if (w->status != GOING) continue;
        run_position run = {w->table, w->table + w->place, w->state};
        if (PTQL_RARELY(w->state < 0)) {
            ptql_draws draws = ptql_draws_on_demand(origin);
            run = begin_episode(rule, t, w->table, &draws);
        }
        put_in_lane(&g->runs, lane, run);
        set_stream(&g->runs.step.block, lane, ptql_skip(origin, w->step + 1));
        int64_t period = t->restart_period;
        g->step[lane] = w->step;
        g->last_step[lane] = w->step + p->duration < p->last_step ? w->step + p->duration : p->last_step;
        g->next_restart[lane] = period ? (double)(w->step - w->step % period) + period : HUGE_VAL;
        w->waited = w->passed = 0, g->low[lane] = p->floors[0], g->high[lane] = p->kept ? HUGE_VAL : p->high;
        double size;
        if (p->scores.guided) g->peak[lane] = g->sums[0][lane] = score_of(&p->scores, 0, t, w->table, &size);
        if (!stops(p, g, lane, 1)) return 1;
    }
    return 0;
}

/* Keep the lanes in use together, by moving the last one. */
static inline void close_lane(const trial_plan *p, trial_lanes *g, int lane) {
    int last = --g->lanes;
    put_in_lane(&g->runs, lane, run_in_lane(&g->runs, last));
    set_stream(&g->runs.step.block, lane, lane_stream(g, last));
#define MOVE(array) g->array[lane] = g->array[last]
    MOVE(walker), MOVE(number), MOVE(step), MOVE(last_step), MOVE(next_look), MOVE(next_restart);
    MOVE(low), MOVE(high), MOVE(peak);
    for (int k = 0; k < p->scores.count; k++) MOVE(sums[k]);
#undef MOVE
}

/* Add a step to the sums, and return the lanes that may be in a region. `best` is the change of each
 * updated state's greatest entry, or NULL if no score reads it. */
PTQL_INLINE uint64_t add_to_sums(const trial_plan *p, trial_lanes *restrict g,
                                 const double *restrict best, int lanes) {
    const lane_step *s = &g->runs.step;
    uint64_t near = 0, inside = UINT64_MAX;
    for (int k = 0; k < p->scores.count; k++) {
        const pair_weights *restrict weights = p->scores.weights + k * p->job.mdp.states * p->job.mdp.actions;
        uint64_t reached = 0;
        EACH_LANE {
            const pair_weights *w = weights + g->runs.pair[lane];
            double change = w->own * (s->value[lane] - s->old[lane]);
            g->sums[k][lane] += best ? change + w->best * best[lane] : change;
            reached |= LANE_IF(g->sums[k][lane] >= 0);
        }
        if (k < p->scores.guided) continue;
        inside &= reached;
        if (p->scores.ends_region[k]) near |= inside, inside = UINT64_MAX;
    }
    return near;
}

PTQL_INLINE void advance_trials(const int rule, const trial_plan *shared, trial_lanes *restrict g,
                                int64_t ticks) {
    const trial_plan local = *shared, *p = &local;
    const task *t = &p->job;
    g->runs.step.size = common_row_size(t);
    while (g->lanes < BLOCK && refill(rule, p, g, g->lanes)) g->lanes++;
    for (; ticks && g->lanes; ticks--) {
        const int lanes = g->lanes;
        LANE_ARRAY(const ptql_entry *, row);
        LANE_ARRAY(double, best);
        EACH_LANE g->step[lane] += 1;
        if (t->schedule->clock == PTQL_GLOBAL_CLOCK) {
            EACH_LANE g->runs.step.step_size[lane] = g->step[lane];
            follow_schedules(t, NULL, &g->runs.step, lanes);
        }
        if (p->scores.reads_best) {
            EACH_LANE row[lane] = row_of(t, g->runs.table[lane], g->runs.state[lane]);
            EACH_LANE_SCALAR best[lane] = row[lane]->value;
        }
        g->diverged = step_runs(rule, t, NULL, &g->runs, lanes);
        if (PTQL_RARELY(g->diverged)) return;
        uint64_t near, due = 0, restarting = 0;
        if (p->scores.reads_best) {
            EACH_LANE_SCALAR best[lane] = row[lane]->value - best[lane];
            near = add_to_sums(p, g, best, lanes);
        } else {
            near = add_to_sums(p, g, NULL, lanes);
        }
        if (t->restart_period) EACH_LANE restarting |= LANE_IF(g->step[lane] >= g->next_restart[lane]);
        EACH_LANE_IN(restarting) {
            put_in_lane(&g->runs, lane, jump_anywhere(t, g->runs.table[lane], lane_stream(g, lane)));
            g->next_restart[lane] += t->restart_period;
        }
        EACH_LANE {
            double progress = g->sums[0][lane];
            g->runs.step.block.position[lane] += PTQL_STEP_STRIDE;
            g->peak[lane] = ptql_greater(progress, g->peak[lane]);
            due |= LANE_IF((progress >= g->high[lane]) | (progress <= g->low[lane]) |
                           (g->step[lane] >= g->next_look[lane]));
        }
        for (due |= near; due;) { /* from the last lane down, since closing one moves the last */
            int lane = 63 - __builtin_clzll(due);
            due ^= lane_bits[lane];
            if (stops(p, g, lane, near >> lane & 1) && !refill(rule, p, g, lane)) close_lane(p, g, lane);
        }
        g->updates += lanes;
    }
}

#define TRIAL_PARAMETERS (const trial_plan *p, trial_lanes *g, int64_t ticks)
#define DEFINE_TRIALS(RULE, name, unused)                                                        \
    PTQL_INLINE void name##_trials_body TRIAL_PARAMETERS { advance_trials(RULE, p, g, ticks); } \
    DISPATCH(name##_trials, TRIAL_PARAMETERS, (p, g, ticks))
PTQL_CHOICE_RULES(DEFINE_TRIALS, )

/* Make up to `ticks` steps in each lane. Every walker has stopped once no lane is in use. */
static inline void run_trials(int path, const trial_plan *p, trial_lanes *g, int64_t ticks) {
#define CALL_TRIALS(RULE, name, unused) \
    if (p->job.learner.chooser.rule == RULE) name##_trials(path, p, g, ticks);
    PTQL_CHOICE_RULES(CALL_TRIALS, )
}

static inline void pause_trials(trial_lanes *g) {
    for (int lane = 0; lane < g->lanes; lane++) write_walker(g, lane, GOING);
}

#endif

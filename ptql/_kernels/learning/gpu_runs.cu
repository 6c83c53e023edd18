/* Runs on a GPU: each thread takes one run through the step of run_step.h.
 *
 * ptql/_learning/runs/cuda.py pastes the headers in, and defines the constants in capitals. */

/* NVRTC has no C library. It knows memcpy, memset, fabs, sqrt, size_t and ptrdiff_t by itself. */
typedef unsigned char uint8_t;
typedef unsigned short uint16_t;
typedef int int32_t;
typedef unsigned uint32_t;
typedef long long int64_t;
typedef unsigned long long uint64_t;
#define UINT32_MAX 0xFFFFFFFFu
#define UINT64_MAX 0xFFFFFFFFFFFFFFFFull
#undef HUGE_VAL
#define HUGE_VAL __longlong_as_double(0x7FF0000000000000ll)

#include "escape/scores.h"

enum { ENTRIES = PTQL_TABLE_ENTRIES(STATES, ACTIONS) };

/* The fields are those of PLAN in gpu.py, where the arrays by run are described. */
struct plan {
    double *q, *extremes, *bad_value;
    int64_t *visits, *pair, *steps, *place;
    int32_t *last, *region;
    ptql_entry *table;
    const pair_weights *weights;
    const double *levels;
    const uint8_t *ends_region;
    struct { uint64_t updates, going, alarmed, diverged; } *tally; /* the last two are runs */
    int64_t count, target, stretch;
    uint64_t first_run, seed_low, seed_high;
    double alarm_below, alarm_above;
};
static_assert(sizeof(task) == TASK_BYTES && sizeof(plan) == PLAN_BYTES, "the host's layout differs");

#define THIS_RUN (blockIdx.x * (int64_t)THREADS + threadIdx.x)

extern "C" __global__ void load_runs(task t, plan p) {
    const int64_t i = THIS_RUN, first = i * STATES * ACTIONS;
    if (i >= p.count) return;
    ptql_entry *table = p.table + i * ENTRIES;
    ptql_load_table(table, STATES, ACTIONS, p.q + first, p.visits + first,
                    p.last ? p.last + i * STATES : NULL);
    const int64_t pair = p.pair[i];
    p.place[i] = pair < 0 ? -1 : ptql_find(row_of(&t, table, pair / ACTIONS), pair % ACTIONS) - table;
}

extern "C" __global__ void save_runs(task, plan p) {
    const int64_t i = THIS_RUN, first = i * STATES * ACTIONS;
    if (i >= p.count) return;
    ptql_entry *table = p.table + i * ENTRIES;
    ptql_save_table(table, STATES, ACTIONS, p.q + first, p.visits + first,
                    p.last ? p.last + i * STATES : NULL);
    const int64_t place = p.place[i];
    if (place >= 0) p.pair[i] = place / (ACTIONS + 2) * ACTIONS + ptql_action_of(table + place);
}

/* Add a step to the running sums of the scores, and say whether the table may be in a region. */
PTQL_INLINE int nears_region(const score_set *scores, double *sums, const step_report *made,
                             double change_of_best) {
    const pair_weights *weights = scores->weights + made->state * ACTIONS + made->action;
    int near = 0, inside = 1;
    for (int k = 0; k < SCORES; k++, weights += STATES * ACTIONS) {
        sums[k] += weights->own * (made->value - made->old) + weights->best * change_of_best;
        inside &= sums[k] >= 0;
        if (scores->ends_region[k]) near |= inside, inside = 1;
    }
    return near;
}

/* Make up to `stretch` steps. A run stops sooner at the target, at an alarm, or in a region. */
extern "C" __global__ void __launch_bounds__(THREADS) advance_runs(task t, plan p) {
    /* As constants, these leave only one learner's code. */
    t.mdp.states = STATES, t.mdp.actions = ACTIONS, t.mdp.even_count = EVEN_COUNT;
    t.learner.chooser.law = NOISE_LAW, t.restart_period = RESTART_PERIOD;
    t.learner.rule.form = FORM, t.learner.rule.valuation.kind = VALUATION;
    const int64_t i = THIS_RUN;
    if (i >= p.count || (SCORES && p.region[i] >= 0)) return;

    /* Threads stand at different states, so interleaving their tables would coalesce nothing. Small
     * tables go to shared memory, where an odd count of words spreads them over its banks. In global
     * memory a step reads two short rows. */
    ptql_entry *const home = p.table + i * ENTRIES;
#if SHARED_TABLES
    __shared__ struct { ptql_entry table[ENTRIES]; double padding; } shared[THREADS];
    ptql_entry *const table = shared[threadIdx.x].table;
    for (int k = 0; k < ENTRIES; k++) table[k] = home[k];
#else
    ptql_entry *const table = home;
#endif

    const ptql_stream origin = ptql_seed128(p.seed_low, p.seed_high, p.first_run + i);
    const int64_t begun = p.steps[i], end = begun + p.stretch < p.target ? begun + p.stretch : p.target;
    const score_set scores = {SCORES, 0, 1, p.weights, p.levels, p.ends_region};
    double sums[SCORES + 1], least = p.extremes[2 * i], most = p.extremes[2 * i + 1];
    int region = region_of(&scores, &t, table, sums, 1);
    int64_t step = begun;
    if (region < 0 && step < end) {
        const int64_t place = p.place[i];
        const ptql_draws first = ptql_draws_on_demand(origin);
        run_position run = {table, table + (place < 0 ? 0 : place), place / (ACTIONS + 2)};
        if (place < 0) run = begin_episode(CHOICE_RULE, &t, table, &first);
        while (step < end && region < 0 && least >= p.alarm_below && most <= p.alarm_above) {
            const ptql_entry *best = row_of(&t, table, run.state);
            const double old_best = best->value;
            step_report made;
            if (!step_run_alone(CHOICE_RULE, SCHEDULE, CLOCK, &t, &run, origin, step + 1, &made)) {
                p.bad_value[i] = made.value;
                atomicMin(&p.tally->diverged, (uint64_t)i);
                break;
            }
            step++, least = ptql_lesser(made.value, least), most = ptql_greater(made.value, most);
            if (nears_region(&scores, sums, &made, best->value - old_best))
                region = region_of(&scores, &t, table, sums, 1);
        }
        p.place[i] = run.entry - table;
    }

#if SHARED_TABLES
    for (int k = 0; k < ENTRIES; k++) home[k] = table[k];
#endif
    p.steps[i] = step, p.extremes[2 * i] = least, p.extremes[2 * i + 1] = most;
    if (SCORES) p.region[i] = region;
    atomicAdd(&p.tally->updates, (uint64_t)(step - begun));
    if (region < 0 && step < p.target) atomicAdd(&p.tally->going, (uint64_t)1);
    if (least < p.alarm_below || most > p.alarm_above) atomicMin(&p.tally->alarmed, (uint64_t)i);
}

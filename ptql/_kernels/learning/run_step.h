/* One step of one run on an MDP, in portable scalar code: an outcome, ptql_step, and restarts. */
#ifndef PTQL_RUN_STEP_H
#define PTQL_RUN_STEP_H

#include "mdp/alias_tables.h"
#include "ptql/schedule.h"
#include "ptql/step.h"

typedef struct {
    chain mdp;
    ptql_learner learner;
    const ptql_schedule *schedule;
    int64_t restart_period; /* 0 for none */
} task;

/* Where a run stands: `entry` of `state` is the next to be updated. To clone a run, copy its table
 * and move both pointers. */
typedef struct {
    ptql_entry *table, *entry;
    ptrdiff_t state;
} run_position;

/* What a step did. `next` is ~state after a terminated outcome. */
typedef struct {
    ptrdiff_t state, action, next;
    double reward, old, value;
} step_report;

/* A product of 32-bit counts, which has a cheap vector form. */
PTQL_INLINE ptrdiff_t times(ptrdiff_t a, ptrdiff_t b) {
    return (ptrdiff_t)((uint64_t)(uint32_t)a * (uint32_t)b);
}

PTQL_INLINE ptql_entry *row_of(const task *t, ptql_entry *table, ptrdiff_t state) {
    return table + 1 + times(state, t->mdp.actions + 2);
}

/* Here and below, `rule` is the learner's choice rule. An exploring start is no choice. */
PTQL_INLINE void remember_choice(int rule, ptql_entry *row, const ptql_entry *chosen) {
    if (ptql_is_logit(rule)) ptql_set_last_action(row, ptql_action_of(chosen));
}

/* Start an episode: a state from the initial distribution, and an action chosen there. A run's first
 * episode takes the draws of step 0. */
PTQL_INLINE run_position begin_episode(int rule, const task *t, ptql_entry *table,
                                       const ptql_draws *draws) {
    ptrdiff_t state = chain_start(&t->mdp, ptql_word(draws->stream, PTQL_SLOT_RESTART));
    ptql_entry *row = row_of(t, table, state);
    ptql_choice choice =
        ptql_choose(rule, &t->learner.chooser, row, ptql_last_action(row), NULL, draws);
    run_position run = {table, choice.entry, state};
    remember_choice(rule, row, choice.entry);
    return run;
}

/* An exploring start: any available pair, uniformly. A uniform rank is a uniform action. */
PTQL_INLINE run_position jump_anywhere(const task *t, ptql_entry *table, ptql_stream stream) {
    uint64_t pair = uniform_index(ptql_word(stream, PTQL_SLOT_RESTART), t->mdp.open_count);
    run_position run = {table, NULL, t->mdp.open_states[pair]};
    ptql_entry *row = row_of(t, table, run.state);
    run.entry = row + uniform_index(ptql_word(stream, PTQL_SLOT_SPARE), ptql_row_size(row));
    return run;
}

PTQL_INLINE double pair_count(uint64_t tag) { return ptql_to_double(ptql_visits(tag) + 1); }

/* Returns 0, and stores nothing, if the new value is not finite. */
PTQL_INLINE int step_run(int rule, const task *t, run_position *run, uint64_t outcome_word,
                         const ptql_draws *draws, double step_size, step_report *report) {
    ptql_transition move = {run->entry, 0, 0, NULL, NULL, -1};
    report->state = run->state, report->action = ptql_action_of(run->entry);
    report->old = run->entry->value;
    report->next = chain_step(&t->mdp, times(run->state, t->mdp.actions) + report->action,
                              outcome_word, &move.reward);
    move.terminated = report->next < 0;
    if (!PTQL_RARELY(move.terminated)) {
        move.next_row = row_of(t, run->table, report->next);
        move.last_action = ptql_last_action(move.next_row);
        if (PTQL_RARELY(t->mdp.state_cells)) chain_prefetch(&t->mdp, report->next);
    }
    ptql_update update = ptql_step(rule, &t->learner, &move, draws, step_size);
    report->reward = move.reward, report->value = update.value;
    if (PTQL_RARELY(!ptql_store(move.entry, update.value, &update.chosen))) return 0;
    run->entry = update.chosen, run->state = report->next;
    if (PTQL_RARELY(move.terminated)) *run = begin_episode(rule, t, run->table, draws);
    else remember_choice(rule, move.next_row, update.chosen);
    return 1;
}

/* The whole of step number `step` = 1, 2, ... of the run whose stream is `origin`, with every random
 * number made on demand. The loops of update_loop.h give the same bits, sooner on a CPU.
 * `schedule_kind` and `clock` are the schedule's. */
PTQL_INLINE int step_run_alone(int rule, int schedule_kind, int clock, const task *t,
                               run_position *run, ptql_stream origin, int64_t step,
                               step_report *report) {
    ptql_draws draws = ptql_draws_on_demand(ptql_skip(origin, (uint64_t)step));
    double count = clock == PTQL_PAIR_CLOCK ? pair_count(run->entry->tag) : (double)step;
    if (!step_run(rule, t, run, ptql_word(draws.stream, PTQL_SLOT_OUTCOME), &draws,
                  ptql_step_size_as(schedule_kind, t->schedule, count), report))
        return 0;
    if (t->restart_period && step % t->restart_period == 0)
        *run = jump_anywhere(t, run->table, draws.stream);
    return 1;
}

#endif

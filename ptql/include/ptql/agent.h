/* The learner inside a loop that someone else owns. */
#ifndef PTQL_AGENT_H
#define PTQL_AGENT_H

#include "reserve.h"
#include "schedule.h"
#include "step.h"

#define PTQL_LARGEST 1e150 /* a value of Q beyond this has diverged */

/* Errors are negative, and leave the agent as it was. */
enum {
    PTQL_BAD_SETTING = -1,
    PTQL_BAD_STATE = -2,
    PTQL_BAD_ACTION = -3,
    PTQL_BAD_REWARD = -4,
    PTQL_BAD_NEXT_STATE = -5,
    PTQL_EMPTY_MASK = -6,
    PTQL_LATE_MASK = -7, /* it forbids the action that the last update relied on */
    PTQL_DIVERGED = -8,
    PTQL_BEYOND_TABLE = -9 /* the valuation is a table that does not reach this far */
};

/* How a transition ends. Truncation keeps the value of the future; termination makes it 0. */
enum { PTQL_GOES_ON, PTQL_TERMINATED, PTQL_TRUNCATED };

/* The short form of a learner: epsilon-greedy, under cosine noise. For others, see
 * ptql_set_learner. */
typedef struct {
    ptql_rule rule;
    double epsilon, half_width;
    const ptql_schedule *schedule; /* must outlive the agent */
} ptql_settings;

/* Start from this, and then set what differs. */
PTQL_INLINE ptql_settings ptql_make_settings(double discount, ptql_valuation valuation,
                                             const ptql_schedule *schedule) {
    ptql_settings settings;
    settings.rule.form = PTQL_FUTURE;
    settings.rule.discount = discount;
    settings.rule.level = 0;
    settings.rule.valuation = valuation;
    settings.epsilon = 0.05;
    settings.half_width = 0;
    settings.schedule = schedule;
    return settings;
}

PTQL_INLINE ptql_learner ptql_make_learner(const ptql_settings *settings) {
    ptql_learner learner;
    learner.chooser = ptql_greedy(settings->epsilon, PTQL_COSINE_NOISE, settings->half_width);
    learner.rule = settings->rule;
    return learner;
}

/* The fields are private. It fills whole cache lines, and a population that shares one learner
 * reads only the first. */
typedef struct {
    ptql_entry *table;
    ptql_stream stream; /* as it stood before the first choice */
    int64_t steps, choices;
    int32_t states, actions;
    int32_t promised_state, promised_action; /* chosen by the last update; state -1 if none */
    int32_t last_rank;                       /* where the last choice probably still is */
    ptql_learner learner;
    double step_factor; /* multiplies the schedule, so that constant steps need none of their own */
    const ptql_schedule *schedule;
    ptql_reserve reserve;
    char padding[48];
} ptql_agent;

PTQL_INLINE int ptql_is_valid(const ptql_learner *learner) {
    const ptql_rule *rule = &learner->rule;
    return learner->chooser.rule >= 0 && (unsigned)rule->form < PTQL_FORM_COUNT &&
           (unsigned)rule->valuation.kind < PTQL_VALUATION_COUNT && rule->discount >= 0 &&
           rule->discount <= 1;
}

/* Go on as another learner, with the same Q, visits and stream. Returns 0 or an error. */
PTQL_INLINE int ptql_set_learner(ptql_agent *agent, const ptql_learner *learner) {
    const ptql_chooser *before = &agent->learner.chooser;
    if (!ptql_is_valid(learner)) return PTQL_BAD_SETTING;
    if (learner->chooser.law != before->law) agent->reserve.first_choice = -PTQL_RESERVE;
    if (learner->chooser.rule != before->rule)
        for (ptrdiff_t state = 0; state < agent->states; state++)
            ptql_set_last_action(ptql_row(agent->table, agent->actions, state), -1);
    agent->learner = *learner;
    return 0;
}

/* `table` has room for PTQL_TABLE_ENTRIES(states, actions) and must outlive the agent. `q0` is
 * states * actions values in row order, with -inf at unavailable actions. Returns 0 or an error. */
PTQL_OUTLINE int ptql_init(ptql_agent *agent, const ptql_settings *settings, int states,
                           int actions, ptql_entry *table, const double *q0, ptql_stream stream) {
    ptql_learner learner = ptql_make_learner(settings);
    if (states < 1 || actions < 1 || actions > PTQL_MAX_ACTIONS || !settings->schedule ||
        !ptql_is_valid(&learner))
        return PTQL_BAD_SETTING;
    for (ptrdiff_t state = 0; state < states; state++) {
        int any = 0;
        for (ptrdiff_t action = 0; action < actions; action++) {
            if (!(q0[state * actions + action] < HUGE_VAL)) return PTQL_BAD_SETTING;
            any |= q0[state * actions + action] > -HUGE_VAL;
        }
        if (!any) return PTQL_BAD_SETTING;
    }
    ptql_load_table(table, states, actions, q0, NULL, NULL);
    agent->table = table;
    agent->stream = stream;
    agent->steps = agent->choices = 0;
    agent->reserve.first_choice = -PTQL_RESERVE;
    agent->states = states, agent->actions = actions;
    agent->promised_state = agent->promised_action = -1;
    agent->last_rank = 0;
    agent->learner = learner;
    agent->schedule = settings->schedule, agent->step_factor = 1;
    return 0;
}

/* Copy out Q and, unless NULL, the visit counts: states * actions of each, in row order. */
PTQL_INLINE void ptql_export(const ptql_agent *agent, double *q, int64_t *visits) {
    ptql_save_table(agent->table, agent->states, agent->actions, q, visits, NULL);
}

PTQL_INLINE ptql_draws ptql_next_draws(int rule, ptql_agent *agent) {
    return ptql_reserved_draws(rule, agent->learner.chooser.law, &agent->reserve, agent->stream,
                               agent->choices);
}

PTQL_INLINE int ptql_has_choice(const ptql_entry *row, const uint8_t *mask) {
    return !mask || ptql_allowed(row, 0, mask) < ptql_row_size(row);
}

/* The error that ptql_act would return, or 0. */
PTQL_INLINE int ptql_check_act(const ptql_agent *agent, int64_t state, const uint8_t *mask) {
    if ((uint64_t)state >= (uint64_t)agent->states) return PTQL_BAD_STATE;
    if (!ptql_has_choice(ptql_row(agent->table, agent->actions, state), mask))
        return PTQL_EMPTY_MASK;
    return mask && state == agent->promised_state && !mask[agent->promised_action] ? PTQL_LATE_MASK
                                                                                   : 0;
}

PTQL_OUTLINE int ptql_choose_afresh(ptql_agent *agent, int64_t state, const uint8_t *mask) {
    const ptql_chooser *chooser = &agent->learner.chooser;
    ptql_entry *row = ptql_row(agent->table, agent->actions, state), *chosen;
    PTQL_WITH_KIND(PTQL_CHOICE_RULES, rule, chooser->rule,
        ptql_draws draws = ptql_next_draws(rule, agent);
        chosen = ptql_choose(rule, chooser, row, ptql_last_action(row), mask, &draws).entry);
    agent->last_rank = (int32_t)(chosen - row);
    agent->choices++;
    return (int)ptql_action_of(chosen);
}

/* Returns an action or an error. `mask` is NULL, or one byte an action, non-zero if allowed.
 * After ptql_observe led to this state, it is the action whose value that update used. */
PTQL_INLINE int ptql_act(ptql_agent *agent, int64_t state, const uint8_t *mask) {
    int error = ptql_check_act(agent, state, mask), promised = state == agent->promised_state;
    if (PTQL_RARELY(error)) return error;
    agent->promised_state = -1;
    return promised ? agent->promised_action : ptql_choose_afresh(agent, state, mask);
}

/* ptql_observe comes in parts, so that a population can do each for many agents in turn. This is
 * the first: check a transition, and find its entries. */
PTQL_INLINE int ptql_locate(const ptql_agent *agent, int64_t state, int64_t action, double reward,
                            int64_t next_state, int ending, const uint8_t *next_mask,
                            ptql_transition *t) {
    if (PTQL_RARELY((uint64_t)state >= (uint64_t)agent->states)) return PTQL_BAD_STATE;
    if (PTQL_RARELY((uint64_t)next_state >= (uint64_t)agent->states)) return PTQL_BAD_NEXT_STATE;
    if (PTQL_RARELY(!(fabs(reward) < HUGE_VAL))) return PTQL_BAD_REWARD;
    ptql_entry *row = ptql_row(agent->table, agent->actions, state);
    t->entry = row + agent->last_rank;
    if (PTQL_RARELY(ptql_action_of(t->entry) != action || !(t->entry->value > -HUGE_VAL)))
        t->entry = ptql_find(row, action);
    if (PTQL_RARELY(!t->entry)) return PTQL_BAD_ACTION;
    t->next_row = ptql_row(agent->table, agent->actions, next_state);
    t->last_action = next_state == state ? action : ptql_last_action(t->next_row);
    t->next_mask = next_mask, t->reward = reward, t->terminated = ending & PTQL_TERMINATED;
    if (PTQL_RARELY(next_mask && !t->terminated && !ptql_has_choice(t->next_row, next_mask)))
        return PTQL_EMPTY_MASK;
    return 0;
}

/* The count whose step size the update of `entry` takes. */
PTQL_INLINE double ptql_count(const ptql_agent *agent, int clock, const ptql_entry *entry) {
    return (double)(1 + (clock == PTQL_PAIR_CLOCK ? (int64_t)ptql_visits(entry->tag) : agent->steps));
}

PTQL_INLINE double ptql_agent_step_size(const ptql_agent *agent, const ptql_entry *entry) {
    const ptql_schedule *schedule = agent->schedule;
    return agent->step_factor * ptql_step_size(schedule, ptql_count(agent, schedule->clock, entry));
}

/* The error in a new value that was made from u(argument), or 0. */
PTQL_INLINE int ptql_check_value(const ptql_valuation *u, double argument, double value) {
    if (u->kind == PTQL_TABLE && (argument < u->as.table.low || argument > u->as.table.high))
        return PTQL_BEYOND_TABLE;
    return fabs(value) <= PTQL_LARGEST ? 0 : PTQL_DIVERGED;
}

/* The only part that changes the agent. It remembers the action that was taken, which the host may
 * have chosen otherwise. */
PTQL_INLINE void ptql_commit(int rule, ptql_agent *agent, const ptql_transition *t, int64_t state,
                             int64_t next_state, int ending, ptql_entry *chosen, double value) {
    agent->steps++;
    agent->choices += !t->terminated;
    agent->promised_state = ending == PTQL_GOES_ON ? (int32_t)next_state : -1;
    agent->promised_action = (int32_t)ptql_action_of(chosen);
    if (ptql_is_logit(rule))
        ptql_set_last_action(ptql_row(agent->table, agent->actions, state), ptql_action_of(t->entry));
    ptql_store(t->entry, value, &chosen);
    agent->last_rank = t->terminated ? 0 : (int32_t)(chosen - t->next_row);
}

/* Learn from one transition. Returns 0 or an error. The update uses the action that the agent
 * will take next, so `next_mask` is the mask of `next_state`. */
PTQL_INLINE int ptql_observe(ptql_agent *agent, int64_t state, int64_t action, double reward,
                             int64_t next_state, int ending, const uint8_t *next_mask) {
    const ptql_learner *learner = &agent->learner;
    ptql_transition t;
    int error = ptql_locate(agent, state, action, reward, next_state, ending, next_mask, &t);
    if (PTQL_RARELY(error)) return error;
    PTQL_WITH_KIND(PTQL_CHOICE_RULES, rule, learner->chooser.rule,
        ptql_draws draws = ptql_next_draws(rule, agent);
        ptql_update update =
            ptql_step(rule, learner, &t, &draws, ptql_agent_step_size(agent, t.entry));
        error = ptql_check_value(&learner->rule.valuation, update.argument, update.value);
        if (!PTQL_RARELY(error))
            ptql_commit(rule, agent, &t, state, next_state, ending, update.chosen, update.value));
    return error;
}

#endif

/* The learner inside a loop that someone else owns. */
#ifndef PTQL_AGENT_H
#define PTQL_AGENT_H

#include "choice.h"
#include "rule.h"
#include "schedule.h"

/* Errors are negative, and leave the agent as it was. */
enum {
    PTQL_BAD_SETTING = -1,
    PTQL_BAD_STATE = -2,
    PTQL_BAD_ACTION = -3,
    PTQL_BAD_REWARD = -4,
    PTQL_BAD_NEXT_STATE = -5,
    PTQL_EMPTY_MASK = -6,
    PTQL_LATE_MASK = -7, /* it forbids the action that the last update relied on */
    PTQL_DIVERGED = -8
};

/* How a transition ends. Truncation keeps the value of the future; termination makes it 0. */
enum { PTQL_GOES_ON, PTQL_TERMINATED, PTQL_TRUNCATED };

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

/* The fields are private. */
typedef struct {
    ptql_entry *table;
    ptql_stream stream;
    int64_t steps;
    int32_t states, actions;
    int32_t promised_state, promised_action; /* chosen by the last update; state -1 if none */
    ptql_chooser chooser;
    const ptql_schedule *schedule;
    ptql_rule rule;
} ptql_agent;

/* `table` has room for PTQL_TABLE_ENTRIES(states, actions) and must outlive the agent. `q0` is
 * states * actions values in row order, with -inf at unavailable actions. Returns 0 or an error. */
PTQL_OUTLINE int ptql_init(ptql_agent *agent, const ptql_settings *settings, int states,
                           int actions, ptql_entry *table, const double *q0, ptql_stream stream) {
    const ptql_rule *rule = &settings->rule;
    ptrdiff_t state, action;
    if (states < 1 || actions < 1 || actions > PTQL_MAX_ACTIONS || !settings->schedule ||
        rule->form < PTQL_FUTURE || rule->form > PTQL_UTILITY ||
        !(rule->discount >= 0 && rule->discount <= 1) ||
        !(settings->epsilon >= 0 && settings->epsilon <= 1) ||
        !(settings->half_width >= 0 && settings->half_width <= 1e300))
        return PTQL_BAD_SETTING;
    for (state = 0; state < states; state++) {
        int any = 0;
        for (action = 0; action < actions; action++) {
            if (!(q0[state * actions + action] < HUGE_VAL)) return PTQL_BAD_SETTING;
            any |= q0[state * actions + action] > -HUGE_VAL;
        }
        if (!any) return PTQL_BAD_SETTING;
    }
    for (state = 0; state < states; state++)
        ptql_load_row(ptql_row(table, actions, state), actions, q0 + state * actions, NULL);
    agent->table = table;
    agent->stream = stream;
    agent->steps = 0;
    agent->states = states, agent->actions = actions;
    agent->promised_state = agent->promised_action = -1;
    agent->chooser = ptql_make_chooser(settings->epsilon, settings->half_width);
    agent->schedule = settings->schedule;
    agent->rule = *rule;
    return 0;
}

/* Copy out Q and, unless NULL, the visit counts: states * actions of each, in row order. */
PTQL_OUTLINE void ptql_export(const ptql_agent *agent, double *q, int64_t *visits) {
    ptrdiff_t state, actions = agent->actions;
    for (state = 0; state < agent->states; state++)
        ptql_save_row(ptql_row(agent->table, actions, state), actions, q + state * actions,
                      visits ? visits + state * actions : NULL);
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

/* Returns an action or an error. `mask` is NULL, or one byte an action, non-zero if allowed.
 * After ptql_observe led to this state, it is the action whose value that update used. */
PTQL_INLINE int ptql_act(ptql_agent *agent, int64_t state, const uint8_t *mask) {
    int action = agent->promised_action, error = ptql_check_act(agent, state, mask);
    if (PTQL_RARELY(error)) return error;
    if (state != agent->promised_state) {
        ptql_draws draws = ptql_draws_on_demand(agent->stream);
        ptql_entry *row = ptql_row(agent->table, agent->actions, state);
        action = (int)ptql_action_of(ptql_choose(&agent->chooser, row, mask, &draws).entry);
        agent->stream = ptql_skip(agent->stream, 1);
    }
    agent->promised_state = -1;
    return action;
}

/* An update that is worked out but not yet made. */
typedef struct {
    ptql_entry *entry;
    double old, reward, seen, best, count, value;
    int32_t next_state, next_action, ending;
} ptql_update;

/* The first part of ptql_observe: check the transition and choose the next action. */
PTQL_INLINE int ptql_look_ahead(const ptql_agent *agent, ptql_update *update, int64_t state,
                                int64_t action, double reward, int64_t next_state, int ending,
                                const uint8_t *next_mask, const ptql_draws *draws) {
    if (PTQL_RARELY((uint64_t)state >= (uint64_t)agent->states)) return PTQL_BAD_STATE;
    if (PTQL_RARELY((uint64_t)next_state >= (uint64_t)agent->states)) return PTQL_BAD_NEXT_STATE;
    if (PTQL_RARELY(!(fabs(reward) < HUGE_VAL))) return PTQL_BAD_REWARD;
    update->entry = ptql_find(ptql_row(agent->table, agent->actions, state), action);
    if (PTQL_RARELY(!update->entry)) return PTQL_BAD_ACTION;
    update->old = update->entry->value;
    update->count = (double)(1 + (agent->schedule->clock == PTQL_PAIR_CLOCK
                                      ? (int64_t)(update->entry->tag >> PTQL_ACTION_BITS)
                                      : agent->steps));
    update->reward = reward, update->seen = update->best = 0;
    update->next_state = (int32_t)next_state, update->next_action = 0, update->ending = ending;
    if (!(ending & PTQL_TERMINATED)) {
        ptql_entry *row = ptql_row(agent->table, agent->actions, next_state);
        ptql_choice choice;
        if (PTQL_RARELY(!ptql_has_choice(row, next_mask))) return PTQL_EMPTY_MASK;
        choice = ptql_choose(&agent->chooser, row, next_mask, draws);
        update->seen = choice.seen, update->best = choice.best;
        update->next_action = (int32_t)ptql_action_of(choice.entry);
    }
    return 0;
}

/* The second part: the new value. */
PTQL_INLINE int ptql_work_out(const ptql_agent *agent, ptql_update *u) {
    const ptql_rule *rule = &agent->rule;
    double felt = ptql_value(&rule->valuation,
                             ptql_argument(rule->form, rule, u->old, u->reward, u->seen, u->best));
    u->value = ptql_updated(rule->form, rule, u->old, u->reward, felt,
                            ptql_step_size(agent->schedule, u->count));
    return fabs(u->value) < HUGE_VAL ? 0 : PTQL_DIVERGED;
}

/* The last part, which cannot fail and alone changes the agent. */
PTQL_INLINE void ptql_commit(ptql_agent *agent, const ptql_update *update) {
    ptql_entry *unwatched = update->entry;
    ptql_store(update->entry, update->value, &unwatched);
    agent->steps++;
    agent->stream = ptql_skip(agent->stream, !(update->ending & PTQL_TERMINATED));
    agent->promised_state = update->ending == PTQL_GOES_ON ? update->next_state : -1;
    agent->promised_action = update->next_action;
}

/* Learn from one transition. Returns 0 or an error. The update uses the action that the agent
 * will take next, so `next_mask` is the mask of `next_state`. */
PTQL_INLINE int ptql_observe(ptql_agent *agent, int64_t state, int64_t action, double reward,
                             int64_t next_state, int ending, const uint8_t *next_mask) {
    ptql_draws draws = ptql_draws_on_demand(agent->stream);
    ptql_update update;
    int error = ptql_look_ahead(agent, &update, state, action, reward, next_state, ending,
                                next_mask, &draws);
    if (PTQL_RARELY(error) || PTQL_RARELY(error = ptql_work_out(agent, &update))) return error;
    ptql_commit(agent, &update);
    return 0;
}

#endif

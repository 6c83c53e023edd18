/* The learner inside a loop that someone else owns. */
#ifndef PTQL_AGENT_H
#define PTQL_AGENT_H

#include "choice.h"
#include "cpu.h"
#include "rule.h"
#include "schedule.h"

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

/* The random numbers of the next few choices, made together in vectors. */
enum { PTQL_RESERVE = 16 };
typedef struct {
    int64_t first_choice;
    uint64_t explore_word[PTQL_RESERVE];
    double noise[2 * PTQL_RESERVE]; /* of the first rank, then of the second */
} ptql_reserve;

#define PTQL_DEFINE_REFILL(target, name)                                            \
    target PTQL_OUTLINE void name(ptql_reserve *reserve, ptql_stream stream) {      \
        int i;                                                                      \
        for (i = 0; i < PTQL_RESERVE; i++, stream = ptql_skip(stream, 1)) {         \
            reserve->explore_word[i] = ptql_word(stream, PTQL_SLOT_EXPLORE);        \
            reserve->noise[i] = ptql_fresh_noise(stream, 0);                        \
            reserve->noise[PTQL_RESERVE + i] = ptql_fresh_noise(stream, 1);         \
        }                                                                           \
    }
PTQL_DEFINE_REFILL(, ptql_refill_baseline)
PTQL_DEFINE_REFILL(PTQL_TARGET_AVX2, ptql_refill_avx2)
PTQL_DEFINE_REFILL(PTQL_TARGET_AVX512, ptql_refill_avx512)

/* The fields are private. */
typedef struct {
    ptql_entry *table;
    ptql_stream stream; /* as it stood before the first choice */
    int64_t steps, choices;
    int32_t states, actions;
    int32_t promised_state, promised_action; /* chosen by the last update; state -1 if none */
    int32_t last_rank;                       /* where the last choice probably still is */
    ptql_chooser chooser;
    const ptql_schedule *schedule;
    ptql_rule rule;
    ptql_reserve reserve;
    char padding[16]; /* to whole cache lines, of which a population reads two */
} ptql_agent;

/* The random numbers of the agent's next choice. */
PTQL_INLINE ptql_draws ptql_next_draws(ptql_agent *agent) {
    ptql_reserve *reserve = &agent->reserve;
    uint64_t used = (uint64_t)(agent->choices - reserve->first_choice);
    ptql_draws draws = {{0, 0}, 0, NULL, PTQL_RESERVE, 2, NULL};
    draws.stream = ptql_skip(agent->stream, (uint64_t)agent->choices);
    if (PTQL_RARELY(used >= PTQL_RESERVE)) {
        int path = ptql_best_path();
        (path == PTQL_PATH_AVX512 ? ptql_refill_avx512
         : path == PTQL_PATH_AVX2 ? ptql_refill_avx2
                                  : ptql_refill_baseline)(reserve, draws.stream);
        reserve->first_choice = agent->choices, used = 0;
    }
    draws.explore_word = reserve->explore_word[used];
    draws.noise = reserve->noise + used;
    return draws;
}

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
    agent->steps = agent->choices = 0;
    agent->reserve.first_choice = -PTQL_RESERVE;
    agent->states = states, agent->actions = actions;
    agent->promised_state = agent->promised_action = -1;
    agent->last_rank = 0;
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
        ptql_draws draws = ptql_next_draws(agent);
        ptql_entry *row = ptql_row(agent->table, agent->actions, state);
        agent->last_rank = (int32_t)(ptql_choose(&agent->chooser, row, mask, &draws).entry - row);
        action = (int)ptql_action_of(row + agent->last_rank);
        agent->choices++;
    }
    agent->promised_state = -1;
    return action;
}

/* A transition that has been checked. */
typedef struct {
    ptql_entry *entry, *next_row;
    int32_t next_state; /* -1 if the episode ends */
    int32_t chooses;
} ptql_transition;

/* ptql_observe comes in parts, so that a population can do each for many agents in turn. This is
 * the first: check a transition, and find its entry. */
PTQL_INLINE int ptql_locate(const ptql_agent *agent, int64_t state, int64_t action, double reward,
                            int64_t next_state, int ending, const uint8_t *next_mask,
                            ptql_transition *transition) {
    ptql_entry *entry;
    if (PTQL_RARELY((uint64_t)state >= (uint64_t)agent->states)) return PTQL_BAD_STATE;
    if (PTQL_RARELY((uint64_t)next_state >= (uint64_t)agent->states)) return PTQL_BAD_NEXT_STATE;
    if (PTQL_RARELY(!(fabs(reward) < HUGE_VAL))) return PTQL_BAD_REWARD;
    entry = ptql_row(agent->table, agent->actions, state) + agent->last_rank;
    if (PTQL_RARELY(ptql_action_of(entry) != action || !(entry->value > -HUGE_VAL)))
        entry = ptql_find(entry - agent->last_rank, action);
    if (PTQL_RARELY(!entry)) return PTQL_BAD_ACTION;
    transition->entry = entry;
    transition->next_row = ptql_row(agent->table, agent->actions, next_state);
    transition->next_state = ending == PTQL_GOES_ON ? (int32_t)next_state : -1;
    transition->chooses = !(ending & PTQL_TERMINATED);
    if (PTQL_RARELY(next_mask && transition->chooses &&
                    !ptql_has_choice(transition->next_row, next_mask)))
        return PTQL_EMPTY_MASK;
    return 0;
}

/* The choice at the next state. After a terminated transition its value is a sure 0. */
PTQL_INLINE ptql_choice ptql_choose_next(const ptql_agent *agent, const ptql_transition *transition,
                                         const uint8_t *next_mask, const ptql_draws *draws) {
    ptql_choice nothing = {NULL, 0, 0};
    nothing.entry = transition->next_row;
    if (!transition->chooses) return nothing;
    return ptql_choose(&agent->chooser, transition->next_row, next_mask, draws);
}

/* The count whose step size the update of `entry` takes. */
PTQL_INLINE double ptql_count(const ptql_agent *agent, const ptql_entry *entry) {
    int by_pair = agent->schedule->clock == PTQL_PAIR_CLOCK;
    return (double)(1 + (by_pair ? (int64_t)(entry->tag >> PTQL_ACTION_BITS) : agent->steps));
}

/* The error in a new value that was made from u(argument), or 0. */
PTQL_INLINE int ptql_check_value(const ptql_valuation *u, double argument, double value) {
    if (u->kind == PTQL_TABLE && (argument < u->as.table.low || argument > u->as.table.high))
        return PTQL_BEYOND_TABLE;
    return fabs(value) <= PTQL_LARGEST ? 0 : PTQL_DIVERGED;
}

/* The only part that changes the agent. */
PTQL_INLINE void ptql_commit(ptql_agent *agent, const ptql_transition *transition,
                             ptql_entry *chosen, double value) {
    agent->steps++;
    agent->choices += transition->chooses;
    agent->promised_state = transition->next_state;
    agent->promised_action = (int32_t)ptql_action_of(chosen);
    ptql_store(transition->entry, value, &chosen);
    agent->last_rank = (int32_t)(chosen - transition->next_row);
}

/* Learn from one transition. Returns 0 or an error. The update uses the action that the agent
 * will take next, so `next_mask` is the mask of `next_state`. */
PTQL_INLINE int ptql_observe(ptql_agent *agent, int64_t state, int64_t action, double reward,
                             int64_t next_state, int ending, const uint8_t *next_mask) {
    const ptql_rule *rule = &agent->rule;
    ptql_draws draws = ptql_next_draws(agent);
    ptql_transition transition;
    ptql_choice choice;
    double old, argument, value;
    int error =
        ptql_locate(agent, state, action, reward, next_state, ending, next_mask, &transition);
    if (PTQL_RARELY(error)) return error;
    choice = ptql_choose_next(agent, &transition, next_mask, &draws);
    old = transition.entry->value;
    argument = ptql_argument(rule->form, rule->discount, old, reward, choice.seen, choice.best);
    value = ptql_updated(rule->form, rule->discount, rule->level, old, reward,
                         ptql_value(&rule->valuation, argument),
                         ptql_step_size(agent->schedule, ptql_count(agent, transition.entry)));
    error = ptql_check_value(&rule->valuation, argument, value);
    if (PTQL_RARELY(error)) return error;
    ptql_commit(agent, &transition, choice.entry, value);
    return 0;
}

#endif

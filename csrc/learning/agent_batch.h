/* Step many agents at once. They share a shape, and their learners a form, choice rule and noise law.
 *
 * A block of agents is changed while it is in the cache. If a later one is refused, the earlier
 * ones are put back, so a failed call changes none. */
#ifndef PTQL_AGENT_BATCH_H
#define PTQL_AGENT_BATCH_H

#include "learning/lanes.h"
#include "ptql.h"

enum { EARLY = 16 }; /* agents between a prefetch and its use */

/* What an update overwrote. */
typedef struct {
    double value;
    int32_t promised_state, promised_action, last_action;
} overwritten;

typedef struct {
    ptql_agent *agents; /* whose tables follow one another in memory */
    ptrdiff_t size;
    overwritten *journal; /* one for each agent */
    int alike;            /* whether all have the same learner and step sizes */
    int one_schedule;     /* whether their step sizes differ by a factor at most */
    contention ties;
    int error;         /* of the last call, */
    ptrdiff_t culprit; /* and the entry that it came from */
} population;

/* Each array has `count` entries. */
typedef struct {
    ptrdiff_t count;
    const int64_t *agent; /* distinct; NULL for all, in order */
    const int64_t *state, *action, *next_state;
    const double *reward;
    const uint8_t *ending, *mask; /* may be NULL */
} observations;

#define AGENT(given, i) ((given)->agent ? (given)->agent[i] : (i))
#define ENDING(given, i) ((given)->ending ? (given)->ending[i] : 0)

static inline void population_act(population *p, const observations *given, int64_t *out) {
    const uint8_t *masks = given->mask;
    ptrdiff_t actions = p->agents->actions;
#define MASK(i) (masks ? masks + (i) * actions : NULL)
    p->error = 0;
    for (ptrdiff_t i = 0; i < given->count && !p->error; i++) {
        /* Without a mask only the state can be wrong, and the agent need not be fetched. */
        p->error =
            ptql_check_act(p->agents + (masks ? AGENT(given, i) : 0), given->state[i], MASK(i));
        p->culprit = i;
    }
    for (ptrdiff_t i = 0; i < given->count && !p->error; i++)
        out[i] = ptql_act(p->agents + AGENT(given, i), given->state[i], MASK(i));
}

/* A population's tables outgrow the caches, so each agent's lines are asked for a little early. */
PTQL_INLINE void prefetch_rows(const population *p, const int own, const observations *given,
                               ptrdiff_t n) {
    if (PTQL_RARELY(n >= given->count)) return;
    /* Integers, because these states are not checked yet. */
    uintptr_t row_bytes = (p->agents->actions + 2) * sizeof(ptql_entry);
    uintptr_t table =
        (uintptr_t)(p->agents->table + 1) + AGENT(given, n) * p->agents->states * row_bytes;
    uintptr_t left = table + given->state[n] * row_bytes;
    uintptr_t entered = table + given->next_state[n] * row_bytes;
    __builtin_prefetch((void *)(left - sizeof(ptql_entry)));
    __builtin_prefetch((void *)(left + sizeof(ptql_entry)));
    __builtin_prefetch((void *)entered);
    __builtin_prefetch((void *)(entered + sizeof(ptql_entry)));
    if (n + BLOCK >= given->count) return;
    for (int line = 0; line < (own ? 3 : 1); line++)
        __builtin_prefetch((const char *)(p->agents + AGENT(given, n + BLOCK)) + 64 * line);
}

/* Update `lanes` <= BLOCK agents from entry `first` on, or none of them. Returns 0 or an error. */
PTQL_INLINE int update_block(population *p, const int own, const observations *given, ptrdiff_t first,
                             int lanes, int64_t *out) {
    const ptql_schedule *schedule = p->agents->schedule;
    const ptrdiff_t actions = p->agents->actions;
    const uint8_t *masks = given->mask;
    const int clock = schedule->clock, choice_rule = p->agents->learner.chooser.rule;
    const ptql_learner learner = p->agents[own ? AGENT(given, first) : 0].learner;
    own_learners room, *learners = own ? &room : NULL;
    ptql_agent *agents[BLOCK];
    double factor[BLOCK];
    ptrdiff_t suspect = 0, lacking = 0;
    lane_step s;
    clear_learners(&room);
    EACH_LANE {
        ptrdiff_t n = first + lane;
        const ptql_agent *agent = agents[lane] = p->agents + AGENT(given, n);
        ptql_transition t;
        prefetch_rows(p, own, given, n + EARLY);
        int error = ptql_locate(agent, given->state[n], given->action[n], given->reward[n],
                                given->next_state[n], ENDING(given, n), MASK(n), &t);
        if (PTQL_RARELY(error)) return p->culprit = n, error;
        set_stream(&s.block, lane, ptql_skip(agent->stream, (uint64_t)agent->choices));
        s.entry[lane] = t.entry, s.next_row[lane] = t.next_row;
        s.last_action[lane] = t.last_action, s.old[lane] = t.entry->value;
        s.next[lane] = -t.terminated, s.reward[lane] = t.reward;
        s.step_size[lane] = ptql_count(agent, clock, t.entry);
        if (own) set_learner(learners, lane, &agent->learner, &learner);
        if (own) factor[lane] = agent->step_factor;
        lacking |= ptql_row_size(t.next_row) ^ actions;
    }
    s.size = lacking || masks ? 0 : actions;
    WITH_CHOICE_RULE(choice_rule,
        draw_in_lanes(rule, &learner, learners, &s, ranks_ready(&p->ties), lanes);
        choose_in_lanes(rule, &learner, learners, &s, MASK(first), actions, lanes))
    review(&p->ties, choice_rule, actions, s.missed, lanes);

    if (own && !p->one_schedule) {
        EACH_LANE s.step_size[lane] = ptql_agent_step_size(agents[lane], s.entry[lane]);
    } else {
        WITH_SCHEDULE(schedule, EACH_LANE s.step_size[lane] =
            (own ? factor[lane] : 1) * ptql_step_size_as(kind, schedule, s.step_size[lane]))
    }
    update_in_lanes(&learner, learners, &s, lanes);
#define CHECK                                                                         \
    ptql_check_value(own ? &agents[lane]->learner.rule.valuation : &learner.rule.valuation, \
                     s.argument[lane], s.value[lane])
    EACH_LANE suspect |= CHECK;
    if (PTQL_RARELY(suspect)) EACH_LANE if (CHECK) return p->culprit = first + lane, CHECK;
#undef CHECK
    EACH_LANE {
        ptrdiff_t n = first + lane;
        ptql_agent *agent = agents[lane];
        ptql_transition t = {s.entry[lane], 0, s.next[lane] < 0, s.next_row[lane], NULL, -1};
        const ptql_entry *row = ptql_row(agent->table, actions, given->state[n]);
        p->journal[n] = (overwritten){s.old[lane], agent->promised_state, agent->promised_action,
                                      ptql_is_logit(choice_rule) ? ptql_last_action(row) : -1};
        ptql_commit(choice_rule, agent, &t, given->state[n], given->next_state[n], ENDING(given, n),
                    s.chosen[lane], s.value[lane]);
        out[n] = agent->promised_state < 0 ? -1 : agent->promised_action;
    }
    return 0;
}

/* Put back the first `count` agents. A row's order follows from its values, so it returns too. */
static void undo_updates(population *p, const observations *given, ptrdiff_t count) {
    for (ptrdiff_t i = 0; i < count; i++) {
        ptql_agent *agent = p->agents + AGENT(given, i);
        ptql_entry *row = ptql_row(agent->table, agent->actions, given->state[i]);
        ptql_entry *entry = ptql_find(row, given->action[i]);
        entry->value = p->journal[i].value;
        entry->tag -= (uint64_t)1 << PTQL_ACTION_BITS;
        ptql_settle(entry, entry);
        ptql_set_last_action(row, p->journal[i].last_action);
        agent->steps--;
        agent->choices -= !(ENDING(given, i) & PTQL_TERMINATED);
        agent->promised_state = p->journal[i].promised_state;
        agent->promised_action = p->journal[i].promised_action;
    }
}

/* `out` gets the next actions, or -1 where the episode ends. */
PTQL_INLINE void population_observe_body(population *p, const observations *given, int64_t *out) {
    const observations local = *given;
    p->error = 0;
    for (ptrdiff_t first = 0; first < local.count && !p->error; first += BLOCK) {
        int lanes = local.count - first < BLOCK ? (int)(local.count - first) : BLOCK;
        p->error = p->alike ? update_block(p, 0, &local, first, lanes, out)
                            : update_block(p, 1, &local, first, lanes, out);
        if (p->error) undo_updates(p, given, first);
    }
}
DISPATCH(population_observe, (population *p, const observations *given, int64_t *out), (p, given,
                                                                                        out))

#endif

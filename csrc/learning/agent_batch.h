/* Step many agents at once. They share a shape, a schedule and the form of their rule.
 *
 * A block of agents is changed while it is in the cache. If a later one is refused, the earlier
 * ones are put back, so a failed call changes none. */
#ifndef PTQL_AGENT_BATCH_H
#define PTQL_AGENT_BATCH_H

#include "model/curves.h"
#include "learning/lanes.h"
#include "ptql.h"

enum { EARLY = 16 }; /* agents between a prefetch and its use */

/* What an update overwrote. */
typedef struct {
    double value;
    int32_t promised_state, promised_action;
} overwritten;

typedef struct {
    ptql_agent *agents; /* whose tables follow one another in memory */
    ptrdiff_t size;
    overwritten *journal; /* one for each agent */
    int one_valuation;
    forecast ties;
    int error;          /* of the last call, */
    ptrdiff_t culprit; /* and the agent that it came from */
} crowd;

typedef struct {
    const int64_t *state, *action, *next_state;
    const double *reward;
    const uint8_t *ending, *mask; /* may be NULL */
} observations;

static inline void crowd_act(crowd *c, const int64_t *state, const uint8_t *masks, int64_t *out) {
    ptrdiff_t actions = c->agents->actions;
#define MASK(masks, i) (masks ? masks + (i) * actions : NULL)
    for (ptrdiff_t i = 0; i < c->size; i++) {
        /* Without a mask only the state can be wrong, and the agent need not be fetched. */
        c->error = ptql_check_act(c->agents + (masks ? i : 0), state[i], MASK(masks, i));
        c->culprit = i;
        if (c->error) return;
    }
    for (ptrdiff_t i = 0; i < c->size; i++)
        out[i] = ptql_act(c->agents + i, state[i], MASK(masks, i));
}

/* A population's tables outgrow the caches, so each agent's lines are asked for a little early. */
PTQL_INLINE void prefetch_rows(const crowd *c, const observations *seen, ptrdiff_t n) {
    if (PTQL_RARELY(n >= c->size)) return;
    /* Integers, because these states are not checked yet. */
    uintptr_t row_bytes = (c->agents->actions + 2) * sizeof(ptql_entry);
    uintptr_t table = (uintptr_t)(c->agents->table + 1) + n * c->agents->states * row_bytes;
    uintptr_t left = table + seen->state[n] * row_bytes;
    uintptr_t entered = table + seen->next_state[n] * row_bytes;
    __builtin_prefetch((void *)(left - sizeof(ptql_entry)));
    __builtin_prefetch((void *)(left + sizeof(ptql_entry)));
    __builtin_prefetch((void *)entered);
    __builtin_prefetch((void *)(entered + sizeof(ptql_entry)));
    if (n + BLOCK >= c->size) return;
    __builtin_prefetch(&c->agents[n + BLOCK].stream);
    __builtin_prefetch(&c->agents[n + BLOCK].rule);
}

/* Update `lanes` <= BLOCK agents from `first` on, or none of them. Returns 0 or an error. */
PTQL_INLINE int update_block(crowd *c, const observations *given, const uint8_t *masks,
                             ptrdiff_t first, int lanes, int64_t *out) {
    ptql_agent *agents = c->agents + first;
    const ptql_rule rule = agents->rule;
    const ptrdiff_t actions = agents->actions;
    const int ready = ranks_ready(&c->ties);
    const double *reward = given->reward + first;
    ptql_transition transition[BLOCK];
    ptql_chooser choosers[BLOCK];
    ptql_entry *row[BLOCK], *chosen[BLOCK];
    ptrdiff_t next[BLOCK], missed = 0, suspect = 0;
    double old[BLOCK], discount[BLOCK], rate[BLOCK], seen[BLOCK], best[BLOCK];
    double argument[BLOCK], value[BLOCK];
    random_block block;
    EACH_LANE {
        const ptql_agent *agent = agents + lane;
        ptrdiff_t n = first + lane;
        prefetch_rows(c, given, n + EARLY);
        int error = ptql_locate(agent, given->state[n], given->action[n], reward[lane],
                                given->next_state[n], given->ending ? given->ending[n] : 0,
                                MASK(masks, n), transition + lane);
        if (PTQL_RARELY(error)) return c->culprit = n, error;
        ptql_stream stream = ptql_skip(agent->stream, (uint64_t)agent->choices);
        block.position[lane] = stream.position, block.salt[lane] = stream.salt;
        row[lane] = transition[lane].next_row, next[lane] = transition[lane].chooses - 1;
        old[lane] = transition[lane].entry->value;
        rate[lane] = ptql_count(agent, transition[lane].entry);
        choosers[lane] = agent->chooser, discount[lane] = agent->rule.discount;
    }
    fill_block(&block, lanes, ready);
    EACH_LANE_IN(masks ? UINT64_MAX >> (64 - lanes)
                       : choose_in_vectors(choosers, 1, row, next, &block, 0, ready, lanes, chosen,
                                           seen, best)) {
        ptql_choice choice =
            ptql_choose_next(agents + lane, transition + lane, MASK(masks, first + lane),
                             &DRAWS_FROM(block, lane, ready, &missed));
        chosen[lane] = choice.entry, seen[lane] = choice.seen, best[lane] = choice.best;
    }
    review(&c->ties, actions, missed, lanes);

    WITH_CONSTANT(form, rule.form, PTQL_FUTURE, PTQL_TOTAL, PTQL_UTILITY,
                  EACH_LANE argument[lane] = ptql_argument(form, discount[lane], old[lane],
                                                           reward[lane], seen[lane], best[lane]))
    if (c->one_valuation) {
        WITH_VALUATION(rule.valuation.kind,
                  EACH_LANE value[lane] = ptql_value_as(kind, &rule.valuation, argument[lane]))
    } else {
        EACH_LANE value[lane] = ptql_value(&agents[lane].rule.valuation, argument[lane]);
    }
    WITH_CONSTANT(kind, agents->schedule->kind, PTQL_POLYNOMIAL, PTQL_HARMONIC, PTQL_CONSTANT,
                  EACH_LANE rate[lane] = ptql_step_size_as(kind, agents->schedule, rate[lane]))
    WITH_CONSTANT(form, rule.form, PTQL_FUTURE, PTQL_TOTAL, PTQL_UTILITY,
                  EACH_LANE value[lane] = ptql_updated(form, discount[lane], rule.level, old[lane],
                                                       reward[lane], value[lane], rate[lane]))
    if (c->one_valuation)
        EACH_LANE suspect |= ptql_check_value(&rule.valuation, argument[lane], value[lane]);
    if (suspect || !c->one_valuation)
        EACH_LANE {
            int error = ptql_check_value(&agents[lane].rule.valuation, argument[lane], value[lane]);
            if (PTQL_RARELY(error)) return c->culprit = first + lane, error;
        }
    EACH_LANE {
        ptql_agent *agent = agents + lane;
        c->journal[first + lane] =
            (overwritten){old[lane], agent->promised_state, agent->promised_action};
        ptql_commit(agent, transition + lane, chosen[lane], value[lane]);
        out[first + lane] = agent->promised_state < 0 ? -1 : agent->promised_action;
    }
    return 0;
}

/* Put back the first `count` agents. A row's order follows from its values, so it returns too. */
static void undo_updates(crowd *c, const observations *seen, ptrdiff_t count) {
    for (ptrdiff_t i = 0; i < count; i++) {
        ptql_agent *agent = c->agents + i;
        ptql_entry *row = ptql_row(agent->table, agent->actions, seen->state[i]);
        ptql_entry *entry = ptql_find(row, seen->action[i]);
        entry->value = c->journal[i].value;
        entry->tag -= (uint64_t)1 << PTQL_ACTION_BITS;
        ptql_settle(entry, entry);
        agent->steps--;
        agent->choices -= !(seen->ending && seen->ending[i] & PTQL_TERMINATED);
        agent->promised_state = c->journal[i].promised_state;
        agent->promised_action = c->journal[i].promised_action;
    }
}

/* `out` gets the next actions, or -1 where the episode ends. */
PTQL_INLINE void crowd_observe_body(crowd *c, const observations *given, int64_t *out) {
    const observations seen = *given;
    for (ptrdiff_t first = 0; first < c->size; first += BLOCK) {
        int count = c->size - first < BLOCK ? (int)(c->size - first) : BLOCK;
        c->error = seen.mask ? update_block(c, &seen, seen.mask, first, count, out)
                             : update_block(c, &seen, NULL, first, count, out);
        if (c->error) {
            undo_updates(c, given, first);
            return;
        }
    }
}
DISPATCH(crowd_observe, (crowd *c, const observations *given, int64_t *out), (c, given, out))

/* What an agent holds beside its table and settings. */
enum { MARKS = 4 };

static inline void save_agent(const ptql_agent *agent, double *q, int64_t *visits, int64_t *marks) {
    ptql_export(agent, q, visits);
    marks[0] = agent->steps, marks[1] = agent->choices;
    marks[2] = agent->promised_state, marks[3] = agent->promised_action;
}

static inline void restore_agent(ptql_agent *agent, const double *q, const int64_t *visits,
                                 const int64_t *marks) {
    for (ptrdiff_t state = 0, actions = agent->actions; state < agent->states; state++)
        ptql_load_row(ptql_row(agent->table, actions, state), actions, q + state * actions,
                      visits + state * actions);
    agent->steps = marks[0], agent->choices = marks[1];
    agent->promised_state = (int32_t)marks[2], agent->promised_action = (int32_t)marks[3];
}

#endif

/* Step many agents at once. They share a shape, a schedule and the form of their rule.
 *
 * Every agent is checked before any is changed, so a failed call changes none. */
#ifndef PTQL_AGENTS_H
#define PTQL_AGENTS_H

#include "ahead.h"
#include "curve.h"
#include "ptql.h"

enum { EARLY = 16 }; /* agents between a prefetch and its use */

typedef struct {
    ptql_agent *agents; /* whose tables follow one another in memory */
    ptrdiff_t size;
    ptql_transition *transitions; /* scratch, as is `values` */
    double *values;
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
    __builtin_prefetch((void *)(table + seen->state[n] * row_bytes));
    __builtin_prefetch((void *)(table + seen->next_state[n] * row_bytes));
    __builtin_prefetch((void *)(table + seen->next_state[n] * row_bytes + sizeof(ptql_entry)));
    if (n + BLOCK >= c->size) return;
    __builtin_prefetch(&c->agents[n + BLOCK].stream);
    __builtin_prefetch(&c->agents[n + BLOCK].rule);
}

/* Work out the new values of `count` <= BLOCK agents from `first` on. Returns 0 or an error. */
PTQL_INLINE int work_out_block(crowd *c, const observations *seen, const uint8_t *masks,
                               ptrdiff_t first, int count) {
    const ptql_agent *agents = c->agents + first;
    const ptrdiff_t actions = agents->actions;
    const int ready = ranks_ready(&c->ties);
    const double *reward = seen->reward + first;
    double old[BLOCK], felt[BLOCK], rate[BLOCK], discount[BLOCK], *value = c->values + first;
    random_block block;
    ptrdiff_t missed = 0;
#define EACH_AGENT for (int i = 0; i < count; i++)
    EACH_AGENT {
        ptql_stream stream = ptql_skip(agents[i].stream, (uint64_t)agents[i].choices);
        block.position[i] = stream.position, block.salt[i] = stream.salt;
    }
    fill_block(&block, count, ready);
    EACH_AGENT {
        ptrdiff_t n = first + i;
        ptql_terms terms;
        prefetch_rows(c, seen, n + EARLY);
        int error = ptql_look_ahead(agents + i, seen->state[n], seen->action[n], reward[i],
                                    seen->next_state[n], seen->ending ? seen->ending[n] : 0,
                                    MASK(masks, n), &DRAWS_FROM(block, i, ready, &missed),
                                    c->transitions + n, &terms);
        if (PTQL_RARELY(error)) return c->culprit = n, error;
        old[i] = terms.old, felt[i] = terms.argument, rate[i] = terms.count;
        discount[i] = agents[i].rule.discount;
    }
    review(&c->ties, actions, missed, count);

    const ptql_rule rule = agents->rule;
    if (c->one_valuation) {
        WITH_KIND(rule.valuation.kind,
                  EACH_AGENT felt[i] = ptql_value_as(kind, &rule.valuation, felt[i]))
    } else {
        EACH_AGENT felt[i] = ptql_value(&agents[i].rule.valuation, felt[i]);
    }
    WITH_CONSTANT(kind, agents->schedule->kind, PTQL_POLYNOMIAL, PTQL_HARMONIC, PTQL_CONSTANT,
                  EACH_AGENT rate[i] = ptql_step_size_as(kind, agents->schedule, rate[i]))
    ptrdiff_t diverged = 0;
    WITH_CONSTANT(form, rule.form, PTQL_FUTURE, PTQL_TOTAL, PTQL_UTILITY, EACH_AGENT {
        value[i] = ptql_updated(form, discount[i], rule.level, old[i], reward[i], felt[i], rate[i]);
        diverged += !(fabs(value[i]) <= PTQL_LARGEST);
    })
    if (!diverged) return 0;
    for (c->culprit = first; fabs(c->values[c->culprit]) <= PTQL_LARGEST;) c->culprit++;
    return PTQL_DIVERGED;
}

/* `out` gets the next actions, or -1 where the episode ends. */
PTQL_INLINE void crowd_observe_body(crowd *c, const observations *given, int64_t *out) {
    const observations seen = *given;
    for (ptrdiff_t first = 0; first < c->size; first += BLOCK) {
        int count = c->size - first < BLOCK ? (int)(c->size - first) : BLOCK;
        c->error = seen.mask ? work_out_block(c, &seen, seen.mask, first, count)
                             : work_out_block(c, &seen, NULL, first, count);
        if (c->error) return;
    }
    /* Backward, because the last agents are still in the cache. */
    for (ptrdiff_t i = c->size - 1; i >= 0; i--) {
        const ptql_transition *transition = c->transitions + i;
        if (i >= EARLY) {
            __builtin_prefetch(transition[-EARLY].entry - 1);
            __builtin_prefetch(transition[-EARLY].entry + 1);
            __builtin_prefetch(&c->agents[i - EARLY].steps);
        }
        ptql_commit(c->agents + i, transition, c->values[i]);
        out[i] = transition->next_state < 0 ? -1 : transition->next_action;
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

/* The learner and its step, in portable scalar code: choose at the next state, and work out the
 * new value. Agents and runs on an MDP call this, and the lanes give the same bits. */
#ifndef PTQL_STEP_H
#define PTQL_STEP_H

#include "choice.h"
#include "rule.h"

/* Python's Learner, with the discount. */
typedef struct {
    ptql_chooser chooser;
    ptql_rule rule;
} ptql_learner;

typedef struct {
    ptql_entry *entry; /* of the state that was left, and the action taken there */
    double reward;
    int terminated; /* then the rest is not read */
    ptql_entry *next_row;
    const uint8_t *next_mask; /* may be NULL */
    ptrdiff_t last_action;    /* in the next state, or -1; only a logit rule reads it */
} ptql_transition;

/* After a terminated transition nothing is chosen, and the next value is a sure 0. */
PTQL_INLINE ptql_choice ptql_choose_next(int rule, const ptql_chooser *chooser,
                                         const ptql_transition *t, const ptql_draws *draws) {
    ptql_choice nothing = {NULL, 0, 0};
    nothing.entry = t->entry;
    if (PTQL_RARELY(t->terminated)) return nothing;
    return ptql_choose(rule, chooser, t->next_row, t->last_action, t->next_mask, draws);
}

typedef struct {
    ptql_entry *chosen;
    double argument, value; /* what u was applied to, and the entry's new value */
} ptql_update;

/* `rule` is learner->chooser.rule. Nothing is changed until ptql_store. */
PTQL_INLINE ptql_update ptql_step(int rule, const ptql_learner *learner, const ptql_transition *t,
                                  const ptql_draws *draws, double step_size) {
    const ptql_rule *r = &learner->rule;
    ptql_choice choice = ptql_choose_next(rule, &learner->chooser, t, draws);
    ptql_terms terms = {t->entry->value, t->reward, choice.seen, choice.best, r->discount, r->level};
    ptql_update update;
    update.chosen = choice.entry;
    update.argument = ptql_argument(r->form, terms);
    update.value =
        ptql_updated(r->form, terms, ptql_value(&r->valuation, update.argument), step_size);
    return update;
}

#endif

/* The chance of a recorded choice given the values on offer, and its derivatives. */
#ifndef PTQL_FITTING_SCORE_H
#define PTQL_FITTING_SCORE_H

#include "lanes.h"
#include "ptql/choice.h"

enum { SCORED = 1, TEACHES = 2, TERMINATED = 4 };
enum { CHOICE_SLOTS = 3 };

typedef struct {
    double reward;
    int32_t state, action, last, menu, flags, unused; /* `last` was taken in this state before */
} decision;

typedef struct {
    const decision *decisions;
    const int64_t *first_decision, *first_block; /* of each block; of each subject */
    const int32_t *menus; /* rows of 1 + actions: how many are on offer, and which */
    ptrdiff_t states, actions;
} records;

PTQL_INLINE const int32_t *menu_of(const records *r, const decision *d) {
    return r->menus + d->menu * (1 + r->actions);
}

/* The likelihood so far is product * 2^exponent, which needs no logarithm for each choice. */
typedef struct {
    lanes sharpness, stickiness, exploration, product, exponent;
    lanes *weights; /* room for one for each action */
} scorer;

PTQL_INLINE int exploration_slot(int rule) {
    PTQL_RETURN_BY_KIND(PTQL_CHOICE_RULES, rule, exploration, 0);
}
PTQL_INLINE double cost_of(int rule, const ptql_chooser *chooser, double gap, int repeats) {
    PTQL_RETURN_BY_KIND(PTQL_CHOICE_RULES, rule, cost, chooser, gap, repeats);
}
PTQL_INLINE double cost_gradient(int rule, const ptql_chooser *c, double gap, int repeats, double *by) {
    PTQL_RETURN_BY_KIND(PTQL_CHOICE_RULES, rule, cost_gradient, c, gap, repeats, by);
}
PTQL_INLINE double weight_of(int rule, double excess) {
    PTQL_RETURN_BY_KIND(PTQL_CHOICE_RULES, rule, weight, excess);
}
PTQL_INLINE ptql_chance chance_of(int rule, double share, double exploration, double offered) {
    PTQL_RETURN_BY_KIND(PTQL_CHOICE_RULES, rule, chance, share, exploration, offered);
}

PTQL_INLINE ptql_chooser chooser_in(const scorer *s, int l) {
    ptql_chooser chooser = {0, 0, 0, 0, 0, s->sharpness[l], s->stickiness[l]};
    return chooser;
}

PTQL_INLINE void begin_scoring(int rule, scorer *s, const lanes *parameters, lanes *weights) {
    s->weights = weights;
    EACH_LANE {
        double own[CHOICE_SLOTS] = {parameters[0][l], parameters[1][l], parameters[2][l]};
        ptql_chooser chooser = {0, 0, 0, 0, 0, 0, 0};
        ptql_fill_chooser(rule, &chooser, own);
        s->sharpness[l] = chooser.sharpness, s->stickiness[l] = chooser.stickiness;
        s->exploration[l] = own[exploration_slot(rule)];
        s->product[l] = 1, s->exponent[l] = 0;
    }
}

PTQL_INLINE void end_scoring(const scorer *s, double *log_likelihood) {
    EACH_LANE {
        double bits = s->exponent[l] + ptql_log2(s->product[l]);
        log_likelihood[l] = bits > -HUGE_VAL ? bits * (1 / PTQL_LOG2_E) : -HUGE_VAL; /* NaN too */
    }
}

/* Score one decision. With `by_row`, add the derivatives of its log chance to that and to
 * `by_parameter`. With `chances`, add the lanes' mean chance of each action. */
PTQL_INLINE void score(int rule, scorer *s, const decision *d, const int32_t *menu, const lanes *row,
                       lanes *by_row, lanes *by_parameter, double *chances) {
    const double deepest = 400; /* bits; a smaller weight would lead to slow subnormal numbers */
    int offered = *menu++, taken = d->action, last = d->last;
    lanes least, mass, beyond, pull, *weights = s->weights;
    EACH_LANE least[l] = HUGE_VAL, mass[l] = 0;
    for (int i = 0; i < offered; i++) {
        int a = menu[i], repeats = a == last;
        EACH_LANE {
            ptql_chooser chooser = chooser_in(s, l);
            weights[a][l] = cost_of(rule, &chooser, -row[a][l], repeats);
            least[l] = ptql_lesser(least[l], weights[a][l]);
        }
    }
    EACH_LANE beyond[l] = ptql_greater(weights[taken][l] - least[l] - deepest, 0);
    for (int i = 0; i < offered; i++) {
        double *weight = weights[menu[i]];
        EACH_LANE mass[l] += weight[l] = weight_of(rule, ptql_lesser(weight[l] - least[l], deepest));
    }
    EACH_LANE mass[l] = 1 / mass[l];
    for (int i = 0; chances && i < offered; i++)
        for (int l = 0; l < LANES; l++) {
            double share = weights[menu[i]][l] * mass[l];
            chances[menu[i]] +=
                (offered > 1 ? chance_of(rule, share, s->exploration[l], offered).value : 1) / LANES;
        }
    if (!(d->flags & SCORED)) return;
    EACH_LANE {
        double share = weights[taken][l] * mass[l], exploration = s->exploration[l];
        ptql_chance chance = chance_of(rule, share, exploration, offered);
        uint64_t bits = ptql_to_bits(s->product[l] * chance.value);
        double shift = ptql_to_double(bits >> 52) - 1023 - (exploration == 0 ? beyond[l] : 0);
        s->product[l] = ptql_from_bits((bits & 0xFFFFFFFFFFFFFu) | 0x3FF0000000000000u);
        s->exponent[l] += chance.value > 0 ? shift : -HUGE_VAL;
        if (by_row) {
            double inverse = 1 / chance.value;
            pull[l] = chance.by_share * share * inverse;
            by_parameter[exploration_slot(rule)][l] += chance.by_exploration * inverse;
        }
    }
    for (int i = 0; by_row && i < offered; i++) {
        int a = menu[i], repeats = a == last;
        double is_taken = a == taken;
        EACH_LANE {
            ptql_chooser chooser = chooser_in(s, l);
            double by[2] = {0, 0}, by_cost = pull[l] * (weights[a][l] * mass[l] - is_taken);
            by_row[a][l] -= by_cost * cost_gradient(rule, &chooser, -row[a][l], repeats, by);
            by_parameter[0][l] += by_cost * by[0], by_parameter[1][l] += by_cost * by[1];
        }
    }
}

/* A block's log-likelihood, where a model of the user's gave the logit of each action. They lie
 * `by_decision` and `by_lane` apart. `room` has two lanes for each action. */
PTQL_INLINE void score_logits_body(const records *r, ptrdiff_t block, const double *logits,
                                   ptrdiff_t by_decision, ptrdiff_t by_lane, lanes *room,
                                   double *log_likelihood, double *chances) {
    lanes parameters[CHOICE_SLOTS] = {{0}};
    scorer s;
    EACH_LANE parameters[0][l] = 1;
    begin_scoring(PTQL_SOFTMAX, &s, parameters, room + r->actions);
    for (int64_t t = r->first_decision[block]; t < r->first_decision[block + 1]; t++) {
        const decision *d = r->decisions + t;
        for (ptrdiff_t a = 0; a < r->actions; a++) EACH_LANE room[a][l] = logits[l * by_lane + a];
        score(PTQL_SOFTMAX, &s, d, menu_of(r, d), room, NULL, NULL,
              chances ? chances + t * r->actions : NULL);
        logits += by_decision;
    }
    end_scoring(&s, log_likelihood);
}
DISPATCH(score_logits,
         (const records *r, ptrdiff_t block, const double *logits, ptrdiff_t by_decision,
          ptrdiff_t by_lane, lanes *room, double *log_likelihood, double *chances),
         (r, block, logits, by_decision, by_lane, room, log_likelihood, chances))

#endif

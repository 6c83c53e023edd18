/* A subject's log-likelihood: the learner's update, replayed on recorded decisions.
 *
 * For the gradient a block is learned forward, and then unlearned backward while it is scored. So
 * the cost does not grow with the number of parameters. */
#ifndef PTQL_FITTING_REPLAY_H
#define PTQL_FITTING_REPLAY_H

#include "ptql/random.h"
#include "ptql/rule.h"
#include "score.h"
#include "ties.h"

/* The learner's numbers, in the order of Family._slots. */
enum { CURVE_SLOTS = 5, LEVEL = CURVE_SLOTS + CHOICE_SLOTS, STEP_SIZE, DISCOUNT, Q0, SLOTS };
enum { CURVE_WORDS = 5, MEMO_BITS = 6 };

typedef struct {
    ties ties;
    const int64_t *register_of; /* each slot */
    const ptql_valuation *curve; /* gives the kind, and all of a curve that has no numbers */
    int form, rule, curve_has_numbers;
    int kinked_line; /* the curve is straight on either side of the number in slot 0 */
    const double *q0, *schedule; /* added to Q0; NULL, or a factor of each decision's step size */
} family;

typedef struct {
    lanes old, felt;
} tape_entry;

/* Means over the lanes are added to these, for each decision. */
typedef struct {
    double *values, *chances, *argument, *felt, *error, *change;
} trace;

typedef struct {
    lanes slots[SLOTS], by_slot[SLOTS], curve[CURVE_WORDS];
    lanes side_slopes[2], memo[1 << MEMO_BITS]; /* u's results for the rewards last seen */
    double memo_reward[1 << MEMO_BITS];
    lanes *q, *by_q;
    tape_entry *tape;
} replayer;

_Static_assert(sizeof(((ptql_valuation *)0)->as) == CURVE_WORDS * sizeof(double), "a larger curve");

/* Run a statement for each lane, with `u` that lane's curve and `kind` a constant. */
#define EACH_CURVE(f, p, ...)                                                         \
    PTQL_WITH_KIND(PTQL_VALUATIONS, kind, (f)->curve->kind, EACH_LANE {               \
        ptql_valuation own;                                                           \
        const ptql_valuation *u = &own;                                               \
        if (kind == PTQL_TABLE || kind == PTQL_CALLBACK) u = (f)->curve;              \
        else _Pragma("GCC unroll 8") for (int w = 0; w < CURVE_WORDS; w++)            \
            memcpy((char *)&own.as + w * sizeof(double), &(p)->curve[w][l], sizeof(double)); \
        __VA_ARGS__;                                                                  \
    })

typedef struct {
    lanes old, seen, best;
    double reward, scheduled;
} update;

PTQL_INLINE ptql_terms terms_in(const replayer *p, const update *x, int l) {
    ptql_terms t = {x->old[l], x->reward, x->seen[l], x->best[l], p->slots[DISCOUNT][l], p->slots[LEVEL][l]};
    return t;
}

PTQL_INLINE void gather_update(const family *f, const records *r, const replayer *p,
                               const decision *d, update *x) {
    const double *entry = p->q[d->state * r->actions + d->action];
    x->reward = d->reward, x->scheduled = f->schedule ? f->schedule[d - r->decisions] : 1;
    EACH_LANE x->old[l] = entry[l], x->seen[l] = x->best[l] = 0;
    if (d->flags & TERMINATED) return;
    const lanes *row = p->q + d[1].state * r->actions;
    const int32_t *menu = menu_of(r, d + 1);
    EACH_LANE x->seen[l] = x->best[l] = row[d[1].action][l];
    for (int i = 1; f->form == PTQL_UTILITY && i <= menu[0]; i++)
        EACH_LANE x->best[l] = ptql_greater(x->best[l], row[menu[i]][l]);
}

/* u(argument). A power's long chain of operations would set the pace, so two common cases skip it. */
PTQL_INLINE void feel(const family *f, replayer *p, const decision *d, const double *argument,
                      double *felt) {
    if (f->kinked_line) {
        EACH_LANE {
            double gain = argument[l] - p->slots[0][l], down = p->side_slopes[0][l], up = p->side_slopes[1][l];
            felt[l] = gain * (gain < 0 ? down : up);
        }
        return;
    }
    int of_reward_alone = f->form != PTQL_UTILITY && (d->flags & TERMINATED);
    size_t place = ptql_to_bits(d->reward) * PTQL_STEP_STRIDE >> (64 - MEMO_BITS);
    if (of_reward_alone && p->memo_reward[place] == d->reward) {
        EACH_LANE felt[l] = p->memo[place][l];
        return;
    }
    EACH_CURVE(f, p, felt[l] = ptql_value_as(kind, u, argument[l]));
    if (!of_reward_alone) return;
    p->memo_reward[place] = d->reward;
    EACH_LANE p->memo[place][l] = felt[l];
}

PTQL_INLINE void learn(const family *f, const records *r, replayer *p, const decision *d,
                       tape_entry *tape, const trace *out) {
    double *entry = p->q[d->state * r->actions + d->action];
    lanes argument, felt;
    update x;
    gather_update(f, r, p, d, &x);
    PTQL_WITH_KIND(PTQL_FORMS, form, f->form,
        EACH_LANE argument[l] = ptql_argument(form, terms_in(p, &x, l)));
    feel(f, p, d, argument, felt);
    PTQL_WITH_KIND(PTQL_FORMS, form, f->form, EACH_LANE entry[l] =
        ptql_updated(form, terms_in(p, &x, l), felt[l], x.scheduled * p->slots[STEP_SIZE][l]));
    if (tape) EACH_LANE tape->old[l] = x.old[l], tape->felt[l] = felt[l];
    for (ptrdiff_t l = 0, t = d - r->decisions; out && l < LANES; l++) {
        out->argument[t] += argument[l] / LANES, out->felt[t] += felt[l] / LANES;
        out->error[t] += ptql_error(f->form, terms_in(p, &x, l), felt[l]) / LANES;
        out->change[t] += (entry[l] - x.old[l]) / LANES;
    }
}

/* Undo an update, and pass the derivative by the new value on to what it was made from. */
PTQL_INLINE void unlearn(const family *f, const records *r, replayer *p, const decision *d,
                         const tape_entry *tape) {
    ptrdiff_t pair = d->state * r->actions + d->action;
    lanes argument, slope, by_curve[CURVE_SLOTS], by_felt, by_seen, by_best;
    update x;
    EACH_LANE p->q[pair][l] = tape->old[l];
    gather_update(f, r, p, d, &x);
    PTQL_WITH_KIND(PTQL_FORMS, form, f->form,
        EACH_LANE argument[l] = ptql_argument(form, terms_in(p, &x, l)));
    EACH_CURVE(f, p,
        double by[CURVE_SLOTS] = {0};
        slope[l] = ptql_gradient_as(kind, u, argument[l], tape->felt[l], by);
        _Pragma("GCC unroll 8") for (int k = 0; k < CURVE_SLOTS; k++) by_curve[k][l] = by[k]);
    PTQL_WITH_KIND(PTQL_FORMS, form, f->form, EACH_LANE {
        ptql_terms t = terms_in(p, &x, l), by = {0, 0, 0, 0, 0, 0};
        double by_step = p->by_q[pair][l] * x.scheduled, by_error = by_step * p->slots[STEP_SIZE][l];
        by_felt[l] = by_error * ptql_error_gradient(form, t, tape->felt[l], slope[l], &by);
        p->by_slot[STEP_SIZE][l] += by_step * ptql_error(form, t, tape->felt[l]);
        p->by_slot[DISCOUNT][l] += by_error * by.discount;
        p->by_slot[LEVEL][l] += by_error * by.level;
        p->by_q[pair][l] += by_error * by.old;
        by_seen[l] = by_error * by.seen, by_best[l] = by_error * by.best;
    });
    for (int k = 0; k < CURVE_SLOTS; k++) EACH_LANE p->by_slot[k][l] += by_felt[l] * by_curve[k][l];
    if (d->flags & TERMINATED) return;
    ptrdiff_t next = d[1].state * r->actions;
    const int32_t *menu = menu_of(r, d + 1);
    EACH_LANE p->by_q[next + d[1].action][l] += by_seen[l];
    for (int i = 1; f->form == PTQL_UTILITY && i <= menu[0]; i++) {
        ptrdiff_t rival = next + menu[i];
        EACH_LANE {
            double part = p->q[rival][l] == x.best[l] ? by_best[l] : 0; /* the first of a tie */
            p->by_q[rival][l] += part, by_best[l] -= part;
        }
    }
}

/* Start the rows that a block visits afresh, and collect the derivatives left in them. */
PTQL_INLINE void reset_rows(const family *f, const records *r, replayer *p, const decision *first,
                            ptrdiff_t length) {
    int few_states = r->states <= length;
    for (ptrdiff_t i = 0; i < (few_states ? r->states : length); i++) {
        ptrdiff_t row = (few_states ? i : first[i].state) * r->actions;
        for (ptrdiff_t pair = row; pair < row + r->actions; pair++) EACH_LANE {
            p->q[pair][l] = f->q0[pair] + p->slots[Q0][l];
            p->by_slot[Q0][l] += p->by_q[pair][l], p->by_q[pair][l] = 0;
        }
    }
}

PTQL_INLINE int learns_now(const decision *d) {
    return (d->flags & (TEACHES | TERMINATED)) == (TEACHES | TERMINATED);
}

/* An update within an episode waits for the next choice. */
PTQL_INLINE int learns_late(const decision *d) { return (d->flags & (TEACHES | TERMINATED)) == TEACHES; }

PTQL_INLINE void score_as(const family *f, const records *r, const replayer *p, scorer *s,
                          const decision *d, lanes *by_q, lanes *by_slot, double *chances) {
    ptrdiff_t row = d->state * r->actions;
    PTQL_WITH_KIND(PTQL_CHOICE_RULES, rule, f->rule,
        score(rule, s, d, menu_of(r, d), p->q + row, by_q ? by_q + row : NULL, by_slot, chances));
}

PTQL_INLINE void forward(const family *f, const records *r, replayer *p, scorer *s,
                         const decision *first, ptrdiff_t length, tape_entry *tape, const trace *out) {
    for (ptrdiff_t i = 0; i < length; i++) {
        const decision *d = first + i;
        ptrdiff_t place = (d - r->decisions) * r->actions;
        if (!tape) score_as(f, r, p, s, d, NULL, NULL, out ? out->chances + place : NULL);
        for (ptrdiff_t a = 0; out && a < r->actions; a++)
            for (int l = 0; l < LANES; l++)
                out->values[place + a] += p->q[d->state * r->actions + a][l] / LANES;
        for (ptrdiff_t j = i - (i && learns_late(d - 1)); j < i + learns_now(d); j++)
            learn(f, r, p, first + j, tape ? tape + j : NULL, out);
    }
}

PTQL_INLINE void backward(const family *f, const records *r, replayer *p, scorer *s,
                          const decision *first, ptrdiff_t length) {
    for (ptrdiff_t i = length - 1; i >= 0; i--) {
        const decision *d = first + i;
        for (ptrdiff_t j = i - !learns_now(d); j >= i - (i && learns_late(d - 1)); j--)
            unlearn(f, r, p, first + j, p->tape + j);
        score_as(f, r, p, s, d, p->by_q, p->by_slot + CURVE_SLOTS, NULL);
    }
}

/* `room` is aligned and zeroed, with (2 states + 1) actions + 2 (the longest block) lanes.
 * `gradient` and `out` may be NULL, and one of them is. */
PTQL_INLINE void replay_body(const family *f, const records *r, ptrdiff_t subject, const lanes *point,
                             lanes *room, double *log_likelihood, lanes *gradient, const trace *out) {
    _Alignas(64) lanes registers[MOST_OPERATIONS], by_register[MOST_OPERATIONS];
    _Alignas(64) replayer p;
    _Alignas(64) scorer s;
    ptrdiff_t pairs = r->states * r->actions;
    p.q = room, p.by_q = room + pairs, p.tape = (tape_entry *)(room + 2 * pairs + r->actions);
    run_ties(&f->ties, point, registers);
    for (int k = 0; k < SLOTS; k++)
        EACH_LANE p.slots[k][l] = registers[f->register_of[k]][l], p.by_slot[k][l] = 0;
    for (int l = 0; l < LANES; l++) {
        double numbers[CURVE_SLOTS];
        for (int k = 0; k < CURVE_SLOTS; k++) numbers[k] = p.slots[k][l];
        ptql_valuation u = f->curve_has_numbers ? ptql_make_valuation(f->curve->kind, numbers) : *f->curve;
        for (int w = 0; w < CURVE_WORDS; w++)
            memcpy(&p.curve[w][l], (char *)&u.as + w * sizeof(double), sizeof(double));
        for (int side = 0; f->kinked_line && side < 2; side++)
            p.side_slopes[side][l] = ptql_slope_as(u.kind, &u, side ? 1e200 : -1e200);
    }
    for (int i = 0; i < 1 << MEMO_BITS; i++) p.memo_reward[i] = NAN;
    PTQL_WITH_KIND(PTQL_CHOICE_RULES, rule, f->rule,
        begin_scoring(rule, &s, p.slots + CURVE_SLOTS, room + 2 * pairs));
    for (int64_t block = r->first_block[subject]; block < r->first_block[subject + 1]; block++) {
        const decision *first = r->decisions + r->first_decision[block];
        ptrdiff_t length = r->first_decision[block + 1] - r->first_decision[block];
        reset_rows(f, r, &p, first, length);
        if (gradient) {
            forward(f, r, &p, &s, first, length, p.tape, NULL);
            backward(f, r, &p, &s, first, length);
            reset_rows(f, r, &p, first, length);
        } else if (out) forward(f, r, &p, &s, first, length, NULL, out);
        else forward(f, r, &p, &s, first, length, NULL, NULL);
    }
    end_scoring(&s, log_likelihood);
    if (!gradient) return;
    memset(by_register, 0, f->ties.count * sizeof(lanes));
    for (int k = 0; k < SLOTS; k++) EACH_LANE by_register[f->register_of[k]][l] += p.by_slot[k][l];
    reverse_ties(&f->ties, registers, by_register, gradient);
}
DISPATCH(replay,
         (const family *f, const records *r, ptrdiff_t subject, const lanes *point, lanes *room,
          double *log_likelihood, lanes *gradient, const trace *out),
         (f, r, subject, point, room, log_likelihood, gradient, out))

#endif

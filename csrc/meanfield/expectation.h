/* E u(shift + scale * x), where x is the perceived value of the action chosen in one state.
 *
 * With r actions and b = epsilon / (r - 1), the law of x is b times the sum of the actions' own
 * laws plus 1 - r b times the law of the noisy maximum. */
#ifndef PTQL_EXPECTATION_H
#define PTQL_EXPECTATION_H

#include "meanfield/shared_law.h"
#include "meanfield/tabulated_law.h"

/* The Gauss rule for the noise itself; exact to rounding where the noise is narrow. */
#define FEW 4
#define NARROW 0.02 /* the half-width, as a share of the smooth radius */

#define LARGEST 1e300 /* stands for an overflow, so that a weight of 0 still removes it */
#define BLOCK_ACTIONS 64 /* in all the rows of a block, unless one row has more */
#define SCRATCH_PER_ACTION (3 * FEW + NODES + 2) /* of a block */

typedef struct {
    ptql_valuation f;
    double reference; /* taken out of f, so that points beside it keep their digits */
    double scale, half_width;
    double epsilon;   /* or under softmax, the chance of a lapse */
    double sharpness; /* the inverse temperature; negative for epsilon-greedy choice */
    ptrdiff_t actions;
    int path, law;
    const noise_facts *facts;
    double *scratch;
    int values_only; /* then a gradient is mere scratch, and u' need not be worked out */
} perception;

/* The contest of one row of q, kept for that row's next expectations. */
typedef struct {
    int cells;
    int trusted;       /* whether u is known to be smooth on the cells of any expectation */
    const double *row; /* the row that `rule` belongs to */
    double *rule;      /* cells * NODES for each action */
    const double *tabulated; /* the row that `pieces` belong to */
    law_piece *pieces;       /* NULL if slopes are wanted */
    ptrdiff_t count;
} shared_law;

static inline perception perceive(const ptql_valuation *f, double scale, double half_width, int law,
                                  const double *facts, double epsilon, double sharpness,
                                  ptrdiff_t actions, int path, double *scratch) {
    perception p = {*f,      0,    scale, half_width, epsilon, sharpness,
                    actions, path, law,   (const noise_facts *)facts, scratch, 0};
    if (f->kind == PTQL_TVERSKY_KAHNEMAN) {
        p.reference = f->as.tversky_kahneman.reference;
        p.f.as.tversky_kahneman.reference = 0;
    }
    return p;
}

/* The weights b of each action's own law and 1 - r b of the maximum's, their sum, and the best
 * action. */
typedef struct {
    double each, top, greedy;
    ptrdiff_t best;
} mixture;

static inline mixture mix(const perception *p, const double *q) {
    ptrdiff_t available = 0, best = 0;
    for (ptrdiff_t w = 0; w < p->actions; w++) {
        available += q[w] > -HUGE_VAL;
        best = q[w] > q[best] ? w : best;
    }
    if (p->sharpness >= 0) return (mixture){p->epsilon / (double)available, 0, 0, best};
    double each = available > 1 ? p->epsilon / (double)(available - 1) : 0;
    return (mixture){each, 1 - each * (double)available, available > 1 ? 1 - p->epsilon : 1, best};
}

/* 0 * inf is 0 here: an action that is never chosen counts for nothing. */
PTQL_INLINE double weigh(double weight, double amount) { return weight == 0 ? 0 : weight * amount; }

PTQL_INLINE int narrow(const ptql_valuation *u, double x, double reach) {
    if (u->kind == PTQL_TABLE) return ptql_breakpoint_below(&u->as.table, x + reach) <= x - reach;
    return reach <= NARROW * ptql_smooth_radius(u, x);
}

PTQL_INLINE double few_mean(const noise_facts *facts, const double *y) {
    return facts->weight[0] * (y[0] + y[1]) + facts->weight[1] * (y[2] + y[3]);
}

/* The means of a table and its slope under cosine noise round x: those of the piece at x, and a
 * closed form for the jumps of u'' and u''' at each breakpoint. Return whether they kept their
 * digits. */
static inline int table_means(const ptql_valuation *u, double x, double reach, double *value,
                              double *slope) {
    if (!(x - reach >= u->as.table.low && x + reach <= u->as.table.high)) return 0;
    const ptql_piece *middle = ptql_find_piece(&u->as.table, x),
                     *last = ptql_find_piece(&u->as.table, x + reach);
    const double *c = middle->coefficient, square = reach * reach, per_reach = 1 / reach;
    double d = x - middle->start, variance = square * (1 / 3. - 2 / (PI * PI));
    double bent = c[2] + 3 * c[3] * d, added = variance * bent, steeper = 3 * c[3] * variance;
    double turned = fabs(c[3]) * square;
    for (const ptql_piece *next = ptql_find_piece(&u->as.table, x - reach) + 1; next <= last;
         next++) {
        const double *before = next[-1].coefficient, *after = next->coefficient;
        double second = 2 * (after[2] - before[2]) - 6 * before[3] * (next->start - next[-1].start);
        double third = 6 * (after[3] - before[3]) * reach, side = next > middle ? 1 : -1;
        /* Repeated integrals of the noise's CDF, over the length t beyond the breakpoint. */
        double t = greater(1 - fabs(next->start - x) * per_reach, 0), sine = ptql_quarter_wave(t);
        double once = t * t / 4 - sine * sine * (1 / (PI * PI));
        double twice = t * t * t * (1 / 12.) -
                       (t / 2 - sine * ptql_quarter_wave(1 - t) * (1 / PI)) * (1 / (PI * PI));
        double thrice = t * t * t * t * (1 / 48.) - once * (1 / (PI * PI));
        added += square * (side * second * twice + third * thrice);
        steeper += reach * (second * once + side * third * twice);
        turned += reach * (fabs(second) + fabs(third));
    }
    *value = (c[0] + d * c[1]) + d * d * (c[2] + d * c[3]) + added;
    *slope = greater(c[1] + d * (c[2] + bent) + steeper, 0);
    return turned * reach <= 10 * fabs(*value) && turned <= 1e3 * *slope;
}

/* The mean of u under the noise round x, where FEW nodes will not do. It fills `slope` too. */
static inline double wide_law(const perception *p, double x, double *slope) {
    double reach = p->scale * p->half_width, value, alone = 0, hazard[NODES];
    int closed_form = p->f.kind == PTQL_TABLE && p->law == PTQL_COSINE_NOISE;
    if (closed_form && table_means(&p->f, x, reach, &value, slope)) return value;
    contest c = {&p->f, p->path, p->law, p->facts, 0, reach, 1, &alone, hazard, slope};
    return integrate(&c, x);
}

/* At how many points u is taken for each action's own law, ahead of knowing whether they do. */
PTQL_INLINE ptrdiff_t own_nodes(const perception *p) {
    if (!(p->scale * p->half_width > 0)) return 1;
    return p->f.kind == PTQL_TABLE || p->f.kind == PTQL_CALLBACK ? 0 : FEW;
}

PTQL_INLINE void place_own_nodes(const perception *p, const double *q, double shift, double *x) {
    double reach = p->scale * p->half_width;
    ptrdiff_t nodes = own_nodes(p);
    for (ptrdiff_t w = 0; nodes && w < p->actions; w++) {
        double centre = shift + p->scale * (q[w] > -HUGE_VAL ? q[w] : 0);
        if (nodes == 1) x[w] = centre;
        else for (int i = 0; i < FEW; i++)
            x[FEW * w + i] = centre + (i % 2 ? reach : -reach) * p->facts->node[i / 2];
    }
}

/* Turn u and u' at the nodes into their means under each action's own law, if it has weight. */
static inline void own_laws(const perception *p, const double *q, mixture m, double shift,
                            double *value, double *slope) {
    double reach = p->scale * p->half_width;
    ptrdiff_t nodes = own_nodes(p);
    for (ptrdiff_t w = 0; nodes != 1 && w < p->actions; w++) {
        double centre = shift + p->scale * q[w];
        if (!(q[w] > -HUGE_VAL) || (m.each == 0 && q[w] < q[m.best])) value[w] = slope[w] = 0;
        else if (nodes && narrow(&p->f, centre, reach))
            value[w] = few_mean(p->facts, value + FEW * w),
            slope[w] = few_mean(p->facts, slope + FEW * w);
        else if (w && q[w] == q[w - 1]) value[w] = value[w - 1], slope[w] = slope[w - 1];
        else value[w] = wide_law(p, centre, slope + w);
    }
}

/* Return E u(M) for the contest of the row q, whose best value is at the argument `top`. */
static inline double settle_contest(contest *c, const double *q, double top, shared_law *law) {
    if (law && (law->trusted || narrow(c->f, top, c->reach))) {
        if (law->row != q) project(c, law->cells, law->rule);
        law->row = q;
        return integrate_projected(c, law->cells, law->rule, top);
    }
    if (!law || !law->pieces) return integrate(c, top);
    if (law->tabulated != q) law->count = tabulate(c, law->pieces);
    law->tabulated = q;
    return law->count ? integrate_tabulated(c, law->pieces, law->count, top) : integrate(c, top);
}

/* Whether action w can look better than the best one. */
PTQL_INLINE int contends(const perception *p, const double *q, ptrdiff_t w, ptrdiff_t best) {
    return w != best && (q[best] - q[w] < 2 * p->half_width || q[w] == q[best]);
}

/* As `expect`, for softmax choice without noise, given u and u' at each action. */
static inline double expect_softmax(const perception *p, const double *q, mixture m, double *value,
                                    const double *slope, double *gradient) {
    double total = 0, mean = 0, sum = 0, kept = 1 - p->epsilon, *share = gradient;
    for (ptrdiff_t w = 0; w < p->actions; w++) {
        total += share[w] = q[w] > -HUGE_VAL ? exp(p->sharpness * (q[w] - q[m.best])) : 0;
        value[w] = q[w] > -HUGE_VAL ? ptql_clamp(value[w], -LARGEST, LARGEST) : 0;
    }
    for (ptrdiff_t w = 0; w < p->actions; w++) /* from the best, so that equal values cancel */
        mean += (share[w] /= total) * (value[w] - value[m.best]);
    for (ptrdiff_t w = 0; w < p->actions; w++) {
        double chance = q[w] > -HUGE_VAL ? m.each + kept * share[w] : 0;
        sum += chance * value[w];
        gradient[w] = weigh(chance * p->scale, slope[w]) +
                      weigh(kept * p->sharpness * share[w], value[w] - value[m.best] - mean);
    }
    return sum;
}

/* One expectation of `expect_block`, given u and u' at its own nodes. */
PTQL_INLINE double expect_row(const perception *p, const double *q, double shift, double *value,
                              double *slope, double *centre, double *gradient, shared_law *law) {
    ptrdiff_t actions = p->actions, count = 1;
    double *won = centre + actions, reach = p->scale * p->half_width, sum = 0;
    mixture m = mix(p, q);
    own_laws(p, q, m, shift, value, slope);
    if (p->sharpness >= 0) return expect_softmax(p, q, m, value, slope, gradient);
    centre[0] = 0;
    for (ptrdiff_t w = 0; w < actions; w++) {
        int available = q[w] > -HUGE_VAL;
        value[w] = available ? ptql_clamp(value[w], -LARGEST, LARGEST) : 0;
        sum += w != m.best ? m.each * value[w] : 0;
        gradient[w] = available ? weigh(m.each * p->scale, slope[w]) : 0;
        if (contends(p, q, w, m.best)) centre[count++] = (q[w] - q[m.best]) / p->half_width;
    }
    if (count == 1 || !(reach > 0)) { /* ties are broken uniformly */
        double chance = (m.greedy + m.each * (double)(count - 1)) / (double)count;
        for (ptrdiff_t w = 0; w < actions; w++)
            if (w == m.best || (count > 1 && contends(p, q, w, m.best)))
                gradient[w] = weigh(chance * p->scale, slope[w]);
        return sum + m.greedy * value[m.best];
    }
    contest c = {&p->f, p->path, p->law, p->facts, 0, reach, count, centre, won + actions, won};
    double maximum = settle_contest(&c, q, shift + p->scale * q[m.best], law);
    sum += fabs(maximum) < LARGEST ? m.each * value[m.best] + m.top * maximum : value[m.best];
    count = 1;
    for (ptrdiff_t w = 0; w < actions; w++)
        if (w == m.best || contends(p, q, w, m.best))
            gradient[w] =
                greater(gradient[w] + m.top * p->scale * won[w == m.best ? 0 : count++], 0);
    return sum;
}

/* How many rows make a block. */
PTQL_INLINE ptrdiff_t block_rows(const perception *p) {
    return p->actions < BLOCK_ACTIONS ? BLOCK_ACTIONS / p->actions : 1;
}

/* Fill `out` with the expectations of some rows of q, which take u together so that it fills the
 * vectors. Their derivatives by the rows go to `gradient`, `stride` apart. `law` may be NULL. */
static void expect_block(const perception *p, ptrdiff_t rows, const double **q, const double *shift,
                         double *out, double *gradient, ptrdiff_t stride, shared_law *law) {
    ptrdiff_t nodes = own_nodes(p), width = (nodes ? nodes : 1) * p->actions, room = rows * width;
    double *value = p->scratch, *slope = value + room, *x = slope + room;
    for (ptrdiff_t i = 0; i < rows; i++)
        place_own_nodes(p, q[i], shift[i] - p->reference, x + i * width);
    if (nodes) curve_values(p->path, &p->f, x, value, room);
    if (nodes && !p->values_only) curve_slopes(p->path, &p->f, x, slope, room);
    for (ptrdiff_t i = 0; i < rows; i++)
        out[i] = expect_row(p, q[i], shift[i] - p->reference, value + i * width, slope + i * width,
                            x + room, gradient + i * stride, law);
}

static inline double expect(const perception *p, const double *q, double shift, double *gradient) {
    double value;
    expect_block(p, 1, &q, &shift, &value, gradient, 0, NULL);
    return value;
}

/* A factor in [0, 1] that no slope falls below, relative to any other, while each action's value
 * moves from `from` to `to` under the same noise. */
static inline double slope_ratio(const perception *p, const double *from, const double *to,
                                double shift) {
    double most = 0;
    shift -= p->reference;
    for (ptrdiff_t w = 0; w < p->actions; w++) {
        double low = lesser(from[w], to[w]), high = greater(from[w], to[w]);
        if (!(low < high && p->scale > 0)) continue;
        double bent = ptql_bend(&p->f, shift + p->scale * (low - p->half_width),
                           shift + p->scale * (high + p->half_width));
        most = greater(most, weigh(bent, p->scale * (high - low)));
    }
    return exp(-most);
}

#endif

/* Bounds on the gradient of one expectation while its state's row of q moves with a box of
 * unknowns. Two enclosures are intersected: one is tight on boxes wider than the noise, and the
 * other shrinks to a point with the box, even where u' has no bound. */
#ifndef PTQL_SLOPE_BOUNDS_H
#define PTQL_SLOPE_BOUNDS_H

#include <float.h>

#include "meanfield/expectation.h"

#define BOUNDS_PER_ACTION 6
#define STEEPEST 1e200
#define VALUE_ERROR 1.6e-13 /* of an expectation, relative to its terms */
#define SLOPE_ERROR 1e-10

/* Action w has the value q[w] + inner[w] . d, with |d| <= radius, and an error of
 * rounding[w]. In all it moves by reach[w]. */
typedef struct {
    const double *q, *reach, *rounding, *inner, *radius;
    ptrdiff_t size;
} moving_row;

PTQL_INLINE double inner_product(const double *a, const double *b, ptrdiff_t n) {
    double sum = 0;
    for (ptrdiff_t i = 0; i < n; i++) sum += a[i] * b[i];
    return sum;
}

PTQL_INLINE void add_scaled(double *restrict sum, double factor, const double *restrict a,
                            ptrdiff_t n) {
    for (ptrdiff_t i = 0; i < n; i++) sum[i] += factor * a[i];
}

/* The argument of u for action w, at the low (side -1) or high end of its travel and noise. */
PTQL_INLINE double argument(const perception *p, const moving_row *row, double shift, ptrdiff_t w,
                            int side) {
    return (shift - p->reference) + p->scale * (row->q[w] + side * (row->reach[w] + p->half_width));
}

/* How far the lead of the best action over w can change, or -1 if w can never win. */
PTQL_INLINE double sway_of(const perception *p, const moving_row *row, ptrdiff_t w,
                           ptrdiff_t best) {
    const double *own = row->inner + w * row->size, *leader = row->inner + best * row->size;
    double sway = 0, lead = row->q[best] - row->q[w] - row->rounding[best] - row->rounding[w];
    for (ptrdiff_t j = 0; j < row->size; j++) sway += fabs(own[j] - leader[j]) * row->radius[j];
    return lead - sway <= 2 * p->half_width ? sway : -1;
}

/* The most that a power curve rises as action w moves, under any one draw of the noise. It is
 * steepest at its kink or at an end. */
static inline double greatest_rise(const perception *p, const moving_row *row, double shift,
                                   ptrdiff_t w) {
    double step = p->scale * row->reach[w], low = argument(p, row, shift, w, -1);
    double high = argument(p, row, shift, w, 1), ends[] = {low, -step, 0, high - step}, sum = 0;
    for (int i = 0; i < 4; i++)
        sum += ptql_value(&p->f, ends[i] + step) - ptql_value(&p->f, ends[i]);
    return sum;
}

/* Whichever action wins, with any slope in its range. */
static inline void bound_by_ranges(const perception *p, const moving_row *row, mixture m,
                                   const double *slope, const double *sway, int contested,
                                   int side, double *restrict bound) {
    ptrdiff_t n = row->size;
    for (ptrdiff_t j = 0; j < n; j++) bound[j] = contested ? -HUGE_VAL : 0;
    for (ptrdiff_t w = 0; w < p->actions; w++)
        for (ptrdiff_t j = 0; j < n && contested && sway[w] >= 0; j++)
            bound[j] = greater(bound[j], side * m.top * slope[w] * row->inner[w * n + j]);
    for (ptrdiff_t j = 0; j < n; j++) bound[j] *= side;
    for (ptrdiff_t w = 0; w < p->actions; w++) { /* the nudge outlasts cancellation */
        double chance = w == m.best && !contested ? m.greedy : m.each;
        add_scaled(bound, (1 + side * 1e-14) * chance * slope[w], row->inner + w * n, n);
    }
}

/* Fill rows[0 .. size) and rows[size .. 2 size) with the least and the greatest gradient by the
 * unknowns, given the one by q at the centre. `rows` has room for 4 size. Return how far the
 * row's rounding can move the expectation. */
static double bound_gradient(const perception *p, const moving_row *row, double shift,
                             const double *gradient, double *scratch, double *rows) {
    ptrdiff_t n = row->size;
    double *least = scratch, *most = least + p->actions, *sway = most + p->actions;
    double c = p->half_width, contenders = 0, all_sways = 0, carried = 0;
    mixture m = mix(p, row->q);
    for (ptrdiff_t w = 0; w < p->actions; w++) {
        least[w] = most[w] = 0, sway[w] = -1;
        if (!(row->q[w] > -HUGE_VAL)) continue;
        ptql_range slopes =
            ptql_slope_range(&p->f, argument(p, row, shift, w, -1), argument(p, row, shift, w, 1));
        least[w] = p->scale * lesser(slopes.least, STEEPEST);
        most[w] = p->scale * lesser(STEEPEST, slopes.most);
        sway[w] = sway_of(p, row, w, m.best);
        if (sway[w] >= 0) contenders += 1, all_sways += sway[w];
        carried += (sway[w] >= 0 ? 1 : m.each) * most[w] * row->rounding[w];
    }
    bound_by_ranges(p, row, m, least, sway, contenders > 1, -1, rows);
    bound_by_ranges(p, row, m, most, sway, contenders > 1, 1, rows + n);
    if (!(row->reach[m.best] < c || (all_sways > 0 && all_sways < c))) return carried;

    /* The noise's density is at most `peak`, so moving it by d changes a law by d peak in all. */
    double peak = p->facts->peak / c, steepest = p->facts->steepest / (c * c);
    memset(rows + 2 * n, 0, 2 * n * sizeof(double));
    for (ptrdiff_t w = 0; w < p->actions; w++) {
        if (!(row->q[w] > -HUGE_VAL)) continue;
        double rise = fabs(ptql_value(&p->f, argument(p, row, shift, w, 1)) -
                           ptql_value(&p->f, argument(p, row, shift, w, -1)));
        double variation = (most[w] - least[w]) * lesser(row->reach[w] * peak, 1);
        variation =
            lesser(variation, (steepest + (contenders - 1) * peak * peak) * rise * row->reach[w]);
        if (p->f.kind == PTQL_TVERSKY_KAHNEMAN) /* for a density that jumps at its ends */
            variation = lesser(variation, 3 * peak * greatest_rise(p, row, shift, w));
        double top = sway[w] >= 0 ? fabs(m.top) : 0;
        double flips = (all_sways + (contenders - 2) * sway[w]) * peak;
        double error = (m.each + top) * variation + top * lesser(most[w], rise * peak) * flips;
        add_scaled(rows + 2 * n, greater(gradient[w] - error, 0), row->inner + w * n, n);
        add_scaled(rows + 3 * n, gradient[w] + error, row->inner + w * n, n);
    }
    for (ptrdiff_t j = 0; j < n; j++) {
        rows[j] = greater(rows[j], rows[2 * n + j]);
        rows[n + j] = lesser(rows[n + j], rows[3 * n + j]);
    }
    return carried;
}

#endif

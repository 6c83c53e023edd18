/* A small map G(x) = collect(z(table(x))), where table and collect are affine and non-negative:
 * its value at a point, and affine expansions of it over a box.
 *
 * Each bound allows for rounding in proportion to the terms of its own row, so that unknowns near
 * 1e-9 are resolved beside others near 1e9. */
#ifndef PTQL_EXPANSION_H
#define PTQL_EXPANSION_H

#include "meanfield/softmax.h"

#define MOST_UNKNOWNS 40
#define SQUARE (MOST_UNKNOWNS * MOST_UNKNOWNS)

typedef struct {
    double low[MOST_UNKNOWNS], high[MOST_UNKNOWNS];
} box;

typedef struct {
    perception p;
    ptrdiff_t size, states, expectations;
    const int64_t *state;
    const double *shift;
    const double *offset, *inner;   /* table(x) = offset + inner x */
    const double *constant, *outer; /* collect(z) = constant + outer z, or z if these are NULL */
    double unit;                    /* a typical size of the unknowns */
    double cancellation;            /* the size of the terms that cancel within u */
    double *q, *reach, *rounding;   /* scratch, for each pair */
    double *row, *gradient;         /* scratch, for each action */
    void *bounds;                   /* scratch, BOUNDS_PER_ACTION for each action */
} problem;

/* Fill the table at x, and its rounding error anywhere within `radius` (which may be NULL). */
static void fill_table(const problem *s, const double *x, const double *radius) {
    double size[MOST_UNKNOWNS], error = (double)(s->size + 8) * DBL_EPSILON;
    ptrdiff_t n = s->size;
    for (ptrdiff_t j = 0; j < n; j++) size[j] = fabs(x[j]) + (radius ? radius[j] : 0);
    for (ptrdiff_t pair = 0; pair < s->states * s->p.actions; pair++) {
        const double *weights = s->inner + pair * n;
        double offset = s->offset[pair];
        s->q[pair] = offset + inner_product(weights, x, n);
        s->rounding[pair] =
            offset > -HUGE_VAL ? error * (fabs(offset) + inner_product(weights, size, n)) : 0;
        if (radius) s->reach[pair] = inner_product(weights, radius, n) + s->rounding[pair];
    }
}

/* Add expectation i's `width` numbers to each row of `rows` that it feeds. */
PTQL_INLINE void collect(const problem *s, ptrdiff_t i, const double *numbers, ptrdiff_t width,
                         double *rows) {
    if (!s->outer) memcpy(rows + i * width, numbers, width * sizeof(double));
    else for (ptrdiff_t row = 0; row < s->size; row++)
        if (s->outer[row * s->expectations + i] > 0)
            add_scaled(rows + row * width, s->outer[row * s->expectations + i], numbers, width);
}

/* Start a sum of `collect` at its constant, moved down (side -1) or up (1) for rounding. */
static void start_image(const problem *s, int side, double *image) {
    for (ptrdiff_t i = 0; s->outer && i < s->size; i++)
        image[i] = s->constant[i] + side * VALUE_ERROR * fabs(s->constant[i]);
}

/* Return expectation i of a table that is moved by `side` times its rounding, and fill `error`. */
static double expect_rounded(const problem *s, ptrdiff_t i, int side, double *error) {
    const perception *p = &s->p;
    ptrdiff_t first = s->state[i] * p->actions;
    for (ptrdiff_t w = 0; w < p->actions; w++)
        s->row[w] = s->q[first + w] + side * s->rounding[first + w];
    double z = expect(p, s->row, s->shift[i], s->gradient), terms = fabs(z) + s->cancellation;
    for (ptrdiff_t w = 0; w < p->actions; w++) /* gains and losses that cancel show in the slopes */
        if (s->gradient[w] != 0 && p->scale > 0)
            terms +=
                weigh(fabs((s->shift[i] - p->reference) / p->scale + s->row[w]) + p->half_width,
                      fabs(s->gradient[w]));
    *error = VALUE_ERROR * lesser(terms, LARGEST);
    return z;
}

PTQL_INLINE int is_monotone(const problem *s) { return s->p.sharpness < 0; }

/* Bound a monotone G(x) from below (side -1) or above (1). */
static void bound_image(const problem *s, const double *x, int side, double *image) {
    fill_table(s, x, NULL);
    start_image(s, side, image);
    for (ptrdiff_t i = 0; i < s->expectations; i++) {
        double error, z = expect_rounded(s, i, side, &error);
        z += side * error;
        collect(s, i, &z, 1, image);
    }
}

/* At a fixed point centre + d, with |d| <= radius, G is within remainder + rounding of
 * image + slope d. */
typedef struct {
    double centre[MOST_UNKNOWNS], radius[MOST_UNKNOWNS], image[MOST_UNKNOWNS];
    double remainder[MOST_UNKNOWNS], rounding[MOST_UNKNOWNS], slope[SQUARE];
} expansion;

static void cover(const problem *s, const box *b, expansion *e) {
    for (ptrdiff_t i = 0; i < s->size; i++) {
        e->centre[i] = (b->low[i] + b->high[i]) / 2;
        e->radius[i] = greater(b->high[i] - e->centre[i], e->centre[i] - b->low[i]);
    }
}

static void start_expansion(const problem *s, expansion *e) {
    fill_table(s, e->centre, e->radius);
    start_image(s, 0, e->image);
    for (ptrdiff_t i = 0; s->outer && i < s->size; i++)
        e->remainder[i] = 0, e->rounding[i] = VALUE_ERROR * fabs(s->constant[i]);
    if (s->outer) memset(e->slope, 0, s->size * s->size * sizeof(double));
}

PTQL_INLINE moving_row row_of(const problem *s, const expansion *e, ptrdiff_t i) {
    ptrdiff_t first = s->state[i] * s->p.actions, n = s->size;
    return (moving_row){s->q + first,         s->reach + first, s->rounding + first,
                        s->inner + first * n, e->radius,        n};
}

/* Expand G by the mean value theorem, with bounds on its Jacobian over the box. */
static void expand_by_slopes(const problem *s, expansion *e) {
    ptrdiff_t n = s->size;
    start_expansion(s, e);
    for (ptrdiff_t i = 0; i < s->expectations; i++) {
        moving_row row = row_of(s, e, i);
        double rows[4 * MOST_UNKNOWNS], rounding;
        double z = expect_rounded(s, i, 0, &rounding);
        double remainder = fabs(z) < 1e150 ? 0 : HUGE_VAL; /* beyond, slopes can pass STEEPEST */
        double carried =
            is_monotone(s) ? bound_gradient(&s->p, &row, s->shift[i], s->gradient, s->bounds, rows)
                           : bound_softmax_gradient(&s->p, &row, s->shift[i], s->bounds, rows);
        if (carried > 10 * rounding && is_monotone(s)) { /* at a kink, the slope overstates it */
            double unused, below = expect_rounded(s, i, -1, &unused);
            carried = greater(z - below, expect_rounded(s, i, 1, &unused) - z);
        }
        rounding += carried;
        for (ptrdiff_t j = 0; j < n; j++) {
            remainder += fabs(rows[n + j] - rows[j]) / 2 * e->radius[j];
            rounding += SLOPE_ERROR * greater(-rows[j], rows[n + j]) * e->radius[j];
            rows[j] = (rows[j] + rows[n + j]) / 2;
        }
        collect(s, i, &z, 1, e->image);
        collect(s, i, &remainder, 1, e->remainder);
        collect(s, i, &rounding, 1, e->rounding);
        collect(s, i, rows, n, e->slope);
    }
}

/* Expand G by affine bands. Fill `range` with bounds on it, and `terms` with the least size that
 * the terms of each row have in the box. */
static void expand_by_bands(const problem *s, const box *b, expansion *e, box *range,
                            double *terms) {
    cover(s, b, e);
    start_expansion(s, e);
    start_image(s, -1, range->low);
    start_image(s, 1, range->high);
    for (ptrdiff_t i = 0; s->outer && i < s->size; i++) terms[i] = fabs(s->constant[i]);
    for (ptrdiff_t i = 0; i < s->expectations; i++) {
        double coefficients[MOST_UNKNOWNS], scratch[MOST_UNKNOWNS];
        band z = {0, 0, 0, coefficients};
        extent within = {s->outer ? -HUGE_VAL : b->low[i], s->outer ? HUGE_VAL : b->high[i], 0};
        moving_row row = row_of(s, e, i);
        if (is_monotone(s))
            relax_expectation(&s->p, &row, s->shift[i], s->cancellation, scratch, &z, &within);
        else relax_softmax(&s->p, &row, s->shift[i], s->cancellation, s->bounds, &z, &within);
        collect(s, i, &z.centre, 1, e->image);
        collect(s, i, &z.error, 1, e->remainder);
        collect(s, i, &z.rounding, 1, e->rounding);
        collect(s, i, &within.low, 1, range->low);
        collect(s, i, &within.high, 1, range->high);
        collect(s, i, &within.terms, 1, terms);
        collect(s, i, coefficients, s->size, e->slope);
    }
}

#endif

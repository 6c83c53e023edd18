/* An affine band round one expectation over a box of unknowns. It needs no quadrature, and on
 * boxes wider than the noise it is far tighter than any bound on the gradient. */
#ifndef PTQL_RELAXATION_H
#define PTQL_RELAXATION_H

#include "meanfield/slope_bounds.h"

#define SAMPLES 8

/* The values of u at evenly spaced arguments. */
typedef struct {
    double x[SAMPLES], u[SAMPLES];
} samples;

/* A quantity lies within error + rounding of centre + coefficients . d. */
typedef struct {
    double centre, error, rounding, *coefficients;
} band;

/* A quantity lies in [low, high], and is a sum of terms whose size is at least `terms`. */
typedef struct {
    double low, high, terms;
} extent;

PTQL_INLINE void sample_body(const ptql_valuation *f, double low, double high,
                             samples *restrict s) {
    static const double share[SAMPLES] = {0, 1 / 7., 2 / 7., 3 / 7., 4 / 7., 5 / 7., 6 / 7., 1};
    const ptql_valuation u = *f;
    WITH_VALUATION(u.kind, _Pragma("GCC unroll 1") for (int i = 0; i < SAMPLES; i++) {
        s->x[i] = low * share[SAMPLES - 1 - i] + high * share[i];
        s->u[i] = ptql_value_as(kind, &u, s->x[i]);
    })
}
DISPATCH(sample, (const ptql_valuation *f, double low, double high, samples *restrict s),
         (f, low, high, s))

/* Tied actions share their samples. */
PTQL_INLINE void resample(const perception *p, double low, double high, samples *s) {
    if (low != s->x[0] || high != s->x[SAMPLES - 1]) sample(p->path, &p->f, low, high, s);
}

/* Add weight * u(y) to `sum`, by way of the chord of the samples, which span every possible y. */
static inline void add_valued(const perception *p, const samples *s, double weight, band y,
                              ptrdiff_t size, band *sum) {
    double from = s->x[0], to = s->x[SAMPLES - 1], below = 0, above = 0, jump = 0;
    double slope = to > from ? (s->u[SAMPLES - 1] - s->u[0]) / (to - from) : 0;
    for (int i = 1; i < SAMPLES; i++) {
        double gap = s->u[i] - s->u[0] - slope * (s->x[i] - from);
        below = lesser(below, gap), above = greater(above, gap);
        jump = greater(jump, s->u[i] - s->u[i - 1]);
    }
    /* Between samples, u leaves their chord by less than it rises, and less if it bends little. */
    double turn = ptql_bend(&p->f, from, to) * (to - from) / (SAMPLES - 1);
    double error = (above - below) / 2 + jump * lesser(1, turn / 4) + slope * y.error;
    double terms = greater(-s->u[0], s->u[SAMPLES - 1]) + 0.1 * slope * (fabs(from) + fabs(to));
    sum->rounding += fabs(weight) * (VALUE_ERROR * terms + slope * y.rounding);
    sum->centre += weight * (s->u[0] + slope * (y.centre - from) + (above + below) / 2);
    sum->error += fabs(weight) * error;
    add_scaled(sum->coefficients, weight * slope * p->scale, y.coefficients, size);
}

/* The argument of u for action w, without its noise. */
PTQL_INLINE band own_band(const perception *p, const moving_row *row, double shift, ptrdiff_t w) {
    return (band){(shift - p->reference) + p->scale * row->q[w], 0, p->scale * row->rounding[w],
                  (double *)row->inner + w * row->size};
}

/* Fill `top` with a band round the mean of the noisy maximum, relaxing one action at a time.
 * Return whether any other than `best` can win. */
static inline int relax_maximum(const perception *p, const moving_row *row, ptrdiff_t best,
                                band *top) {
    ptrdiff_t n = row->size;
    int contested = 0;
    memcpy(top->coefficients, row->inner + best * n, n * sizeof(double));
    top->centre = row->q[best], top->error = 0, top->rounding = row->rounding[best];
    for (ptrdiff_t w = 0; w < p->actions; w++) {
        if (w == best || !(row->q[w] > -HUGE_VAL)) continue;
        const double *own = row->inner + w * n;
        double lead = row->q[w] - top->centre, sway = top->error;
        for (ptrdiff_t j = 0; j < n; j++)
            sway += fabs(own[j] - top->coefficients[j]) * row->radius[j];
        double rounding = greater(top->rounding, row->rounding[w]);
        if (lead + sway + 2 * rounding < -2 * p->half_width) continue;
        contested = 1, top->rounding = rounding;
        if (lead + sway <= 0) continue;
        double share = lesser(1, (lead + sway) / (2 * sway));
        double bulge = share * greater(0, sway - lead) / 2;
        top->centre += share * lead + bulge;
        top->error = (1 - share) * top->error + bulge;
        for (ptrdiff_t j = 0; j < n; j++)
            top->coefficients[j] += share * (own[j] - top->coefficients[j]);
    }
    top->centre += contested * p->half_width / 2;
    top->error += contested * p->half_width / 2;
    return contested;
}

/* A bound on the expectation if each action's value is at one end of its range. The best is kept
 * apart, since its chance may be 0 and its value vast. */
typedef struct {
    double best, others, size;
} corner;

PTQL_INLINE void add_to_corner(corner *c, double value) {
    double other = lesser(c->best, value = ptql_clamp(value, -LARGEST, LARGEST));
    if (other > -HUGE_VAL) c->others += other, c->size += fabs(other);
    c->best = greater(c->best, value);
}

PTQL_INLINE double corner_bound(corner c, mixture m, double cancellation, int side) {
    double terms = m.each * c.size + m.greedy * fabs(c.best) + cancellation;
    return m.each * c.others + m.greedy * c.best + side * VALUE_ERROR * terms;
}

/* Fill `z` with a band that holds wherever the expectation lies `within` the given ends, and then
 * replace those by its extent over the box. */
static void relax_expectation(const perception *p, const moving_row *row, double shift,
                              double cancellation, double *scratch, band *z, extent *within) {
    ptrdiff_t n = row->size;
    mixture m = mix(p, row->q);
    double from = -HUGE_VAL, to = -HUGE_VAL, worst = HUGE_VAL, origin = shift - p->reference;
    corner bottom = {-HUGE_VAL, 0, 0}, peak = bottom;
    samples s = {{NAN}, {0}};
    band top = {0, 0, 0, scratch};
    int contested = relax_maximum(p, row, m.best, &top);
    memset(z->coefficients, 0, n * sizeof(double));
    z->centre = z->error = 0, z->rounding = VALUE_ERROR * cancellation,
    within->terms = cancellation;
    for (ptrdiff_t w = 0; w < p->actions; w++) {
        if (!(row->q[w] > -HUGE_VAL)) continue;
        double low = argument(p, row, shift, w, -1), high = argument(p, row, shift, w, 1);
        resample(p, low, high, &s);
        from = greater(from, low), to = greater(to, high), worst = lesser(worst, s.u[0]);
        add_to_corner(&bottom, s.u[0]), add_to_corner(&peak, s.u[SAMPLES - 1]);
        within->terms += weigh(w == m.best ? m.greedy : m.each,
                               greater(0, greater(s.u[0], -s.u[SAMPLES - 1])));
        if (m.each > 0 && (contested || w != m.best))
            add_valued(p, &s, m.each, own_band(p, row, shift, w), n, z);
    }
    /* The best value cannot be so low or so high that the expectation leaves its interval. */
    double blur = 2 * p->scale * p->half_width, rest = weigh(1 - m.greedy, worst);
    double error = VALUE_ERROR * (cancellation + fabs(rest)) + 1e-149;
    double floor = within->low - VALUE_ERROR * fabs(within->low) - error;
    double ceiling = (within->high + VALUE_ERROR * fabs(within->high) + error - rest) / m.greedy;
    resample(p, from, to, &s);
    double low = from, high = to;
    for (int i = 1; i < SAMPLES - 1; i++) {
        low = s.u[i] < floor ? s.x[i] - blur : low;
        high =
            s.u[SAMPLES - 1 - i] > ceiling && m.greedy > 0.01 ? s.x[SAMPLES - 1 - i] + blur : high;
    }
    resample(p, greater(from, low), lesser(to, high), &s);
    top.centre = origin + p->scale * top.centre, top.error *= p->scale, top.rounding *= p->scale;
    if (contested ? m.top != 0 : m.greedy > 0)
        add_valued(p, &s, contested ? m.top : m.greedy, top, n, z);
    within->low = corner_bound(bottom, m, cancellation, -1);
    within->high = corner_bound(peak, m, cancellation, 1);
}

#endif

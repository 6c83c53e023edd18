/* Bounds on one expectation under softmax choice, while its row of q moves with a box of unknowns.
 * It is not monotone in q, so these are intervals for the chances and for the values. */
#ifndef PTQL_MEANFIELD_SOFTMAX_H
#define PTQL_MEANFIELD_SOFTMAX_H

#include "meanfield/relaxation.h"

/* The greatest size of q[v] - q[w] less its value at the centre. */
PTQL_INLINE double sway_between(const moving_row *row, ptrdiff_t v, ptrdiff_t w) {
    const double *first = row->inner + v * row->size, *second = row->inner + w * row->size;
    double sway = row->rounding[v] + row->rounding[w];
    for (ptrdiff_t j = 0; j < row->size; j++) sway += fabs(first[j] - second[j]) * row->radius[j];
    return sway;
}

/* What is known of one action over the box. `share` is its chance before any lapse. */
typedef struct {
    ptql_range share, value, slope;
} action_bounds;

static void bound_actions(const perception *p, const moving_row *row, double shift,
                          action_bounds *bounds) {
    for (ptrdiff_t w = 0; w < p->actions; w++) {
        action_bounds *a = memset(bounds + w, 0, sizeof *a);
        if (!(row->q[w] > -HUGE_VAL)) continue;
        double low = argument(p, row, shift, w, -1), high = argument(p, row, shift, w, 1);
        double least = 1, most = 1;
        for (ptrdiff_t v = 0; v < p->actions; v++) {
            if (v == w || !(row->q[v] > -HUGE_VAL)) continue;
            double lead = row->q[v] - row->q[w], sway = sway_between(row, v, w);
            least += exp(p->sharpness * (lead - sway)), most += exp(p->sharpness * (lead + sway));
        }
        a->share = (ptql_range){1 / most, 1 / least};
        a->value = (ptql_range){ptql_clamp(ptql_value(&p->f, low), -LARGEST, LARGEST),
                                ptql_clamp(ptql_value(&p->f, high), -LARGEST, LARGEST)};
        a->slope = ptql_slope_range(&p->f, low, high);
        a->slope.least = p->scale * lesser(a->slope.least, STEEPEST);
        a->slope.most = p->scale * lesser(STEEPEST, a->slope.most);
    }
}

/* The range of u at action v less u at action w. */
static ptql_range value_gap(const perception *p, const moving_row *row, double shift,
                            const action_bounds *a, ptrdiff_t v, ptrdiff_t w) {
    double lead = row->q[v] - row->q[w], sway = sway_between(row, v, w);
    double low = lesser(argument(p, row, shift, v, -1), argument(p, row, shift, w, -1));
    double high = greater(argument(p, row, shift, v, 1), argument(p, row, shift, w, 1));
    double slope = p->scale * lesser(STEEPEST, ptql_slope_range(&p->f, low, high).most);
    return (ptql_range){
        greater(a[v].value.least - a[w].value.most, slope * lesser(lead - sway, 0)),
        lesser(a[v].value.most - a[w].value.least, slope * greater(lead + sway, 0))};
}

PTQL_INLINE void add_product(double *low, double *high, ptql_range range, double factor) {
    *low += factor * (factor > 0 ? range.least : range.most);
    *high += factor * (factor > 0 ? range.most : range.least);
}

/* As `bound_gradient`. The chances add sharpness * share[v] * share[w] * (u[v] - u[w]) times the
 * change of q[v] - q[w], for each two actions. */
static double bound_softmax_gradient(const perception *p, const moving_row *row, double shift,
                                     action_bounds *a, double *rows) {
    ptrdiff_t n = row->size;
    double each = mix(p, row->q).each, kept = 1 - p->epsilon, carried = 0;
    bound_actions(p, row, shift, a);
    memset(rows, 0, 2 * n * sizeof(double));
    for (ptrdiff_t w = 0; w < p->actions; w++) {
        if (!(row->q[w] > -HUGE_VAL)) continue;
        ptql_range own = {(each + kept * a[w].share.least) * a[w].slope.least,
                          (each + kept * a[w].share.most) * a[w].slope.most};
        carried += own.most * row->rounding[w];
        for (ptrdiff_t j = 0; j < n; j++)
            add_product(rows + j, rows + n + j, own, row->inner[w * n + j]);
        for (ptrdiff_t v = 0; v < w; v++) {
            double least = kept * p->sharpness * a[v].share.least * a[w].share.least;
            double most = kept * p->sharpness * lesser(a[v].share.most * a[w].share.most, 0.25);
            if (!(most > 0)) continue;
            ptql_range gap = value_gap(p, row, shift, a, v, w);
            gap.least *= gap.least < 0 ? most : least, gap.most *= gap.most > 0 ? most : least;
            carried += greater(-gap.least, gap.most) * (row->rounding[v] + row->rounding[w]);
            for (ptrdiff_t j = 0; j < n; j++)
                add_product(rows + j, rows + n + j, gap,
                            row->inner[v * n + j] - row->inner[w * n + j]);
        }
    }
    return carried;
}

/* As `relax_expectation`: the band of fixed chances, and the most that their change can add. */
static void relax_softmax(const perception *p, const moving_row *row, double shift,
                          double cancellation, action_bounds *a, band *z, extent *within) {
    mixture m = mix(p, row->q);
    double kept = 1 - p->epsilon, rest = 1, moved = 0, sums[2] = {0, 0}, size = cancellation;
    double least = HUGE_VAL, most = -HUGE_VAL;
    samples s = {{NAN}, {0}};
    bound_actions(p, row, shift, a);
    memset(z->coefficients, 0, row->size * sizeof(double));
    z->centre = z->error = 0, z->rounding = VALUE_ERROR * cancellation,
    within->terms = cancellation;
    for (ptrdiff_t i = 1; i <= p->actions; i++) { /* the best comes last, and takes what is left */
        ptrdiff_t w = (m.best + i) % p->actions;
        if (!(row->q[w] > -HUGE_VAL)) continue;
        double share = w == m.best ? rest : a[w].share.least, chance = m.each + kept * share;
        if (w != m.best && a[w].share.most > share) {
            ptql_range gap = value_gap(p, row, shift, a, w, m.best);
            double extra = kept * (a[w].share.most - share) / 2;
            double down = extra * lesser(gap.least, 0), up = extra * greater(gap.most, 0);
            z->centre += up + down, moved += up - down, sums[0] += 2 * down, sums[1] += 2 * up;
        }
        rest -= share;
        least = lesser(least, a[w].value.least), most = greater(most, a[w].value.most);
        if (!(chance > 0)) continue;
        sums[0] += chance * a[w].value.least, sums[1] += chance * a[w].value.most;
        size += chance * greater(-a[w].value.least, a[w].value.most);
        within->terms += chance * greater(0, greater(a[w].value.least, -a[w].value.most));
        resample(p, argument(p, row, shift, w, -1), argument(p, row, shift, w, 1), &s);
        add_valued(p, &s, chance, own_band(p, row, shift, w), row->size, z);
    }
    z->error += moved, size = VALUE_ERROR * (size + moved);
    within->low = greater(sums[0] - size, least - VALUE_ERROR * (fabs(least) + cancellation));
    within->high = lesser(sums[1] + size, most + VALUE_ERROR * (fabs(most) + cancellation));
}

#endif

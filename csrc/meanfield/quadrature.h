/* E u(M), where M is the largest of several values seen through noise, by Gauss panels. */
#ifndef PTQL_QUADRATURE_H
#define PTQL_QUADRATURE_H

#include "model/curves.h"
#include "ptql/noise.h"

#define PI 3.141592653589793
#define NODES 16
#define NEGLIGIBLE 1e-20 /* a chance */

/* Gauss-Legendre on [0, 1], and the weights that extrapolate from its nodes to 1. */
static const double NODE[NODES] = {
    0.005299532504175033, 0.02771248846338371, 0.06718439880608412, 0.12229779582249849,
    0.19106187779867811,  0.2709916111713863,  0.35919822461037054, 0.4524937450811813,
    0.5475062549188188,   0.6408017753896295,  0.7290083888286137,  0.8089381222013219,
    0.8777022041775016,   0.9328156011939158,  0.9722875115366163,  0.994700467495825};
static const double WEIGHT[NODES] = {
    0.013576229705877048, 0.031126761969323947, 0.04757925584124639,  0.06231448562776694,
    0.07479799440828837,  0.08457825969750127,  0.09130170752246179,  0.09472530522753425,
    0.09472530522753425,  0.09130170752246179,  0.08457825969750127,  0.07479799440828837,
    0.06231448562776694,  0.04757925584124639,  0.031126761969323947, 0.013576229705877048};
static const double TO_END[NODES] = {
    -0.008504762844933603, 0.029785670521829948, -0.05853897849825931, 0.09318161379722109,
    -0.1329151072821656,   0.17731318583919553,  -0.22622713079184656, 0.2797980956250893,
    -0.3385487846724297,   0.40358425270605247,  -0.47699926712841806, 0.5627501338090909,
    -0.6687422881876007,   0.8127790587029323,   -1.0450247190678856,  1.5963090274721277};

/* Panel widths, in units of the noise's half-width. */
#define FINEST_PANEL 1e-9
#define COARSE_PANEL 1e-3 /* the finest, once there are very many */

PTQL_INLINE double lesser(double a, double b) { return b < a ? b : a; }
PTQL_INLINE double greater(double a, double b) { return b > a ? b : a; }

/* What the theory needs of a noise law on [-1, 1]. Python derives it from the density and CDF. */
typedef struct {
    double node[2], weight[2]; /* its Gauss rule of four points: the inner pair, and the outer */
    double peak, steepest;     /* the greatest density, and the greatest slope of the density */
    double finest_edge;        /* an end of the law inside so short a panel costs under 1e-13 */
    double panel[21];          /* a width on which the greatest of up to 2^i draws is smooth */
    struct {
        double node[NODES], weight[NODES];
    } power_rule[2]; /* on [0, 1], for a power curve's losses and gains; absent for other curves */
} noise_facts;

/* Some values compete. A point s stands for the argument anchor + reach * s of u. */
typedef struct {
    const ptql_valuation *f; /* a Tversky-Kahneman reference is at 0 */
    int path, law;
    const noise_facts *facts;
    double anchor, reach;
    ptrdiff_t count;
    double *centre; /* the point of each value; the first is the largest */
    double *hazard; /* scratch, count * NODES */
    double *slope;  /* out: E[u'(M); this value wins] */
} contest;

PTQL_INLINE double dot(const double *a, const double *b) {
    double half[NODES / 2];
    for (int i = 0; i < NODES / 2; i++) half[i] = a[i] * b[i] + a[i + 8] * b[i + 8];
    return ((half[0] + half[4]) + (half[2] + half[6])) +
           ((half[1] + half[5]) + (half[3] + half[7]));
}

PTQL_INLINE int reaches(const contest *c, ptrdiff_t w, const double *point) {
    return c->centre[w] + 1 > point[0];
}

/* Fill `below` with the chance that M lies below each point, and `hazard` with the density over
 * the CDF of each value that reaches the points. */
PTQL_INLINE void fill_law(const contest *c, const double *restrict point, double *restrict below) {
    for (int i = 0; i < NODES; i++) below[i] = 1;
    PTQL_WITH_KIND(PTQL_NOISE_LAWS, law, c->law, for (ptrdiff_t w = 0; w < c->count; w++) {
        if (!reaches(c, w, point)) continue;
        double centre = c->centre[w], *restrict hazard = c->hazard + w * NODES;
        _Pragma("GCC unroll 1") /* or GCC unrolls it before it would vectorise it */
        for (int i = 0; i < NODES; i++) {
            double cdf = greater(ptql_noise_cdf(law, point[i] - centre), 1e-30);
            hazard[i] = ptql_noise_density(law, point[i] - centre) / cdf;
            below[i] *= cdf;
        }
    });
}

/* Add one panel to `sums`, the integral and the chance that M lies below the last node. */
PTQL_INLINE void add_panel_body(const contest *c, const double *restrict point,
                                const double *restrict weight, const double *restrict u,
                                const double *restrict du, double *restrict sums) {
    double below[NODES], valued[NODES], sloped[NODES], density[NODES] = {0};
    fill_law(c, point, below);
    for (int i = 0; i < NODES; i++) {
        valued[i] = weight[i] * below[i] * u[i];
        sloped[i] = weight[i] * below[i] * du[i];
    }
    for (ptrdiff_t w = 0; w < c->count; w++) {
        if (!reaches(c, w, point)) continue;
        for (int i = 0; i < NODES; i++) density[i] += c->hazard[w * NODES + i];
        c->slope[w] += dot(c->hazard + w * NODES, sloped);
    }
    sums[0] += dot(density, valued);
    sums[1] = below[0];
}
DISPATCH(add_panel,
         (const contest *c, const double *restrict point, const double *restrict weight,
          const double *restrict u, const double *restrict du, double *restrict sums),
         (c, point, weight, u, du, sums))

PTQL_INLINE double law_panel(const contest *c) {
    int doublings = 0;
    while ((ptrdiff_t)1 << doublings < c->count) doublings++;
    return c->facts->panel[doublings];
}

/* The first top of a value's own law below `high`, but no nearer than `finest`; or else `low`. */
static inline double next_edge(const contest *c, double low, double high, double finest) {
    for (ptrdiff_t w = 1; w < c->count; w++)
        if (c->centre[w] + 1 < high) low = greater(low, lesser(c->centre[w] + 1, high - finest));
    return low;
}

/* Whether the point 0 is the reference of a power curve, where u' may be infinite. */
PTQL_INLINE int at_reference(const contest *c) {
    return c->f->kind == PTQL_TVERSKY_KAHNEMAN && c->anchor == 0;
}

/* Where the panel that goes down from `high` must end for the sake of the law. */
static inline double law_smooth_until(const contest *c, double bottom, double high) {
    double finest = lesser(c->facts->finest_edge, at_reference(c) ? fabs(high) / 8 : 1);
    return next_edge(c, greater(bottom, high - law_panel(c)), high, finest);
}

PTQL_INLINE void place_nodes(double low, double high, double *point, double *weight) {
    for (int i = 0; i < NODES; i++) {
        point[i] = low + (high - low) * NODE[i];
        weight[i] = (high - low) * WEIGHT[i];
    }
}

/* Whether a polynomial through a callback's values on [low, high] also meets it at both ends. */
static inline int resolved(const contest *c, double low, double high) {
    const ptql_valuation *u = c->f;
    double from = c->anchor + c->reach * low, width = c->reach * (high - low);
    double first = ptql_value(u, from), last = ptql_value(u, from + width);
    double size = fabs(first) + fabs(last);
    for (int i = 0; i < NODES; i++) {
        double value = ptql_value(u, from + width * NODE[i]);
        first -= TO_END[NODES - 1 - i] * value;
        last -= TO_END[i] * value;
    }
    return !((fabs(first) + fabs(last)) * (high - low) > 1e-14 * size);
}

/* Where the panel that goes down from `high` must end for the sake of u, at `low` or above. */
static inline double smooth_until(const contest *c, double low, double high, ptrdiff_t panels) {
    const ptql_valuation *u = c->f;
    double edge, x = c->anchor + c->reach * high;
    /* A law may end within rounding of the reference, and much of u' lies even that close. */
    double finest = greater(at_reference(c) ? 1e-17 : FINEST_PANEL, 1e-15 * fabs(x) / c->reach);
    if (panels > 1000 && u->kind != PTQL_TABLE) finest = greater(finest, COARSE_PANEL);
    if (u->kind == PTQL_CALLBACK) {
        while (high - low > finest && !resolved(c, low, high)) low = (low + high) / 2;
        return low;
    }
    if (at_reference(c) && high >= 0 && low <= 0) return high > 0 ? 0 : low;
    if (u->kind == PTQL_TABLE)
        edge = (ptql_breakpoint_below(&u->as.table, x - c->reach * finest) - c->anchor) / c->reach;
    else
        edge = high - 0.6 * ptql_smooth_radius(u, x) / c->reach;
    return greater(low, lesser(high - finest, edge));
}

/* Place a panel's points, weights and arguments of u. Return whether it ends at a power curve's
 * reference, and so has the Gauss-Jacobi rule, which is exact for that power. */
PTQL_INLINE int place_panel(const contest *c, double low, double high, double *point,
                            double *weight, double *x) {
    int singular = at_reference(c) && (low == 0 || high == 0);
    if (!singular) place_nodes(low, high, point, weight);
    else for (int i = 0; i < NODES; i++) {
        point[i] = (low + high) * c->facts->power_rule[low == 0].node[i];
        weight[i] = (high - low) * c->facts->power_rule[low == 0].weight[i];
    }
    for (int i = 0; i < NODES; i++) x[i] = c->anchor + c->reach * point[i];
    return singular;
}

/* Anchor the points near the argument `top`, and return its point. */
PTQL_INLINE double anchor_at(contest *c, double top) {
    c->anchor = c->f->kind == PTQL_TVERSKY_KAHNEMAN && fabs(top) < 2 * c->reach ? 0 : top;
    return c->anchor == top ? 0 : top / c->reach;
}

/* A callback may have a kink at the panel's edge. Keep difference quotients inside the panel, and
 * make the slopes add up to its rise. */
static inline void mend_slopes(const contest *c, double low, double high, const double *x,
                               double *slope) {
    const ptql_valuation *u = c->f;
    double from = c->anchor + c->reach * low, to = c->anchor + c->reach * high;
    double step = ptql_difference_step(from);
    if (!(c->reach > step && to > from)) return;
    for (int i = 0; i < NODES && !u->as.callback.slope; i++) {
        double room = lesser(x[i] - from, to - x[i]), left = x[i] - room, right = x[i] + room;
        if (room < step && left < right)
            slope[i] = (ptql_value(u, right) - ptql_value(u, left)) / (right - left);
    }
    double first = ptql_value(u, from), last = ptql_value(u, to);
    double missing = (last - first) - (to - from) * dot(WEIGHT, slope);
    if (fabs(missing) > 1e-15 * (fabs(first) + fabs(last)))
        for (int i = 0; i < NODES; i++) slope[i] += missing / (to - from);
}

/* Return E u(M), and fill `slope`. The largest value is at the argument `top`, and on entry
 * `centre` holds the distances from it. */
static double integrate(contest *c, double top) {
    const ptql_valuation *u = c->f;
    double offset = anchor_at(c, top);
    for (ptrdiff_t w = 0; w < c->count; w++) c->centre[w] += offset, c->slope[w] = 0;
    double high = c->centre[0] + 1, bottom = c->centre[0] - 1, sums[2] = {0, 1};
    for (ptrdiff_t panels = 0; high > bottom && sums[1] > NEGLIGIBLE; panels++) {
        double point[NODES], weight[NODES], x[NODES], value[NODES], slope[NODES];
        double low = smooth_until(c, law_smooth_until(c, bottom, high), high, panels);
        place_panel(c, low, high, point, weight, x);
        curve_values(c->path, c->f, x, value, NODES);
        curve_slopes(c->path, c->f, x, slope, NODES);
        if (u->kind == PTQL_CALLBACK) mend_slopes(c, low, high, x, slope);
        add_panel(c->path, c, point, weight, value, slope, sums);
        high = low;
    }
    return sums[0];
}

#endif

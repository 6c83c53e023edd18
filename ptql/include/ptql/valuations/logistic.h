/* u(x) = floor + height / (1 + exp(-steepness (x - midpoint))). */
#ifndef PTQL_VALUATIONS_LOGISTIC_H
#define PTQL_VALUATIONS_LOGISTIC_H

#include "../arithmetic.h"

typedef struct {
    double height, slope, midpoint, floor, limit;
} ptql_logistic_curve;
#define PTQL_CURVE const ptql_logistic_curve *u

/* From height, steepness, midpoint and floor. */
PTQL_INLINE ptql_logistic_curve ptql_logistic_from(const void *parameters) {
    const double *p = (const double *)parameters;
    /* The limit costs under 1e-150, and keeps slow subnormals out of Q. */
    ptql_logistic_curve u = {p[0], p[1] * PTQL_LOG2_E, p[2], p[3], 500};
    return u;
}

PTQL_INLINE double ptql_logistic_value(PTQL_CURVE, double x) {
    double t = ptql_clamp((u->midpoint - x) * u->slope, -u->limit, u->limit);
    ptql_exp2_parts p = ptql_split_exp2(t);
    double below = p.even - p.odd;
    return u->height * (below / (below + p.scale * (p.even + p.odd))) + u->floor;
}

PTQL_INLINE double ptql_logistic_slope(PTQL_CURVE, double x) {
    double e = ptql_exp2(-fabs((x - u->midpoint) * u->slope));
    return u->height * (u->slope / PTQL_LOG2_E) * e / ((1 + e) * (1 + e));
}

PTQL_INLINE double ptql_logistic_gradient(PTQL_CURVE, double x, double felt, double *by) {
    double slope = ptql_logistic_slope(u, x);
    by[0] = (felt - u->floor) / u->height;
    by[1] = slope * (x - u->midpoint) * PTQL_LOG2_E / u->slope;
    by[2] = -slope, by[3] = 1;
    return slope;
}

PTQL_INLINE void ptql_logistic_inner_slopes(PTQL_CURVE, double low, double high, ptql_range *r) {
    if (low < u->midpoint && u->midpoint < high) ptql_widen(r, ptql_logistic_slope(u, u->midpoint));
}

/* The poles are at midpoint +- i pi / steepness. */
PTQL_INLINE double ptql_logistic_smooth_radius(PTQL_CURVE, double x) {
    return ptql_greater(fabs(x - u->midpoint), PTQL_PI * PTQL_LOG2_E / u->slope);
}

PTQL_INLINE double ptql_logistic_bend(PTQL_CURVE, double low, double high) {
    double steepness = u->slope / PTQL_LOG2_E; /* the bend is steepness tanh(steepness d / 2) */
    double distance = ptql_greater(u->midpoint - low, high - u->midpoint);
    return steepness * ptql_clamp(steepness * distance / 2, 0, 1);
}

#undef PTQL_CURVE
#endif

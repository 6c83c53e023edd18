/* u(x) = (1 - exp(-aversion x)) / aversion. */
#ifndef PTQL_VALUATIONS_EXPONENTIAL_H
#define PTQL_VALUATIONS_EXPONENTIAL_H

#include "../arithmetic.h"

typedef struct {
    double slope, scale;
} ptql_exponential_curve;
#define PTQL_CURVE const ptql_exponential_curve *u

/* From an aversion that is not 0. */
PTQL_INLINE ptql_exponential_curve ptql_exponential_from(const void *parameters) {
    double aversion = *(const double *)parameters;
    ptql_exponential_curve u = {-aversion * PTQL_LOG2_E, -1 / aversion};
    return u;
}

PTQL_INLINE double ptql_exponential_value(PTQL_CURVE, double x) {
    return u->scale * ptql_exp2m1(u->slope * x);
}

PTQL_INLINE double ptql_exponential_slope(PTQL_CURVE, double x) { return ptql_exp2(u->slope * x); }

PTQL_INLINE double ptql_exponential_gradient(PTQL_CURVE, double x, double felt, double *by) {
    double slope = ptql_exponential_slope(u, x), y = x * u->slope / PTQL_LOG2_E;
    double series = -x * x * (0.5 + y * (1 / 3.0 + y * (0.125 + y / 30)));
    by[0] = fabs(y) < 2e-3 ? series : (felt - x * slope) * u->scale; /* which cancels near 0 */
    return slope;
}

PTQL_INLINE void ptql_exponential_inner_slopes(PTQL_CURVE, double low, double high, ptql_range *r) {
    (void)u, (void)low, (void)high, (void)r;
}

PTQL_INLINE double ptql_exponential_smooth_radius(PTQL_CURVE, double x) {
    return (void)x, 8 / fabs(u->slope);
}

PTQL_INLINE double ptql_exponential_bend(PTQL_CURVE, double low, double high) {
    return (void)low, (void)high, fabs(u->slope) / PTQL_LOG2_E;
}

#undef PTQL_CURVE
#endif

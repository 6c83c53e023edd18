/* u(x) = x. valuation.h says what each function means. */
#ifndef PTQL_VALUATIONS_IDENTITY_H
#define PTQL_VALUATIONS_IDENTITY_H

#include "../arithmetic.h"

typedef char ptql_identity_curve;
#define PTQL_CURVE const ptql_identity_curve *u

PTQL_INLINE ptql_identity_curve ptql_identity_from(const void *p) { return (void)p, 0; }
PTQL_INLINE double ptql_identity_value(PTQL_CURVE, double x) { return (void)u, x; }
PTQL_INLINE double ptql_identity_slope(PTQL_CURVE, double x) { return (void)u, (void)x, 1; }

PTQL_INLINE double ptql_identity_gradient(PTQL_CURVE, double x, double felt, double *by) {
    return (void)felt, (void)by, ptql_identity_slope(u, x);
}

PTQL_INLINE void ptql_identity_inner_slopes(PTQL_CURVE, double low, double high, ptql_range *r) {
    (void)u, (void)low, (void)high, (void)r;
}

PTQL_INLINE double ptql_identity_smooth_radius(PTQL_CURVE, double x) {
    return (void)u, (void)x, HUGE_VAL;
}

PTQL_INLINE double ptql_identity_bend(PTQL_CURVE, double low, double high) {
    return (void)u, (void)low, (void)high, 0;
}

#undef PTQL_CURVE
#endif

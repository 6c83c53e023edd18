/* A function of the user's, of which only u' >= 0 is known. */
#ifndef PTQL_VALUATIONS_CALLBACK_H
#define PTQL_VALUATIONS_CALLBACK_H

#include "../arithmetic.h"

typedef double (*ptql_function)(double x, void *user_data);

typedef struct {
    ptql_function function, slope; /* without a slope, central differences stand in */
    void *user_data, *slope_data;
} ptql_callback_curve;
#define PTQL_CURVE const ptql_callback_curve *u

PTQL_INLINE ptql_callback_curve ptql_callback_from(const void *u) {
    return *(const ptql_callback_curve *)u;
}

PTQL_INLINE double ptql_callback_value(PTQL_CURVE, double x) { return u->function(x, u->user_data); }

PTQL_INLINE double ptql_difference_step(double x) { return 6e-6 * (1 + fabs(x)); }

PTQL_INLINE double ptql_callback_slope(PTQL_CURVE, double x) {
    double h = ptql_difference_step(x);
    if (u->slope) return u->slope(x, u->slope_data);
    return (ptql_callback_value(u, x + h) - ptql_callback_value(u, x - h)) / (2 * h);
}

PTQL_INLINE double ptql_callback_gradient(PTQL_CURVE, double x, double felt, double *by) {
    return (void)felt, (void)by, ptql_callback_slope(u, x);
}

PTQL_INLINE void ptql_callback_inner_slopes(PTQL_CURVE, double low, double high, ptql_range *r) {
    (void)u, (void)low, (void)high, r->least = 0, r->most = HUGE_VAL;
}

PTQL_INLINE double ptql_callback_smooth_radius(PTQL_CURVE, double x) { return (void)u, (void)x, 0; }

PTQL_INLINE double ptql_callback_bend(PTQL_CURVE, double low, double high) {
    return (void)u, (void)low, (void)high, HUGE_VAL;
}

#undef PTQL_CURVE
#endif

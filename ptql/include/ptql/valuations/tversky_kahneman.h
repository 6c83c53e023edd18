/* With d = (x - reference) / unit, u(x) / unit is d^gain_exponent for d >= 0, and
 * -loss_aversion (-d)^loss_exponent below. */
#ifndef PTQL_VALUATIONS_TVERSKY_KAHNEMAN_H
#define PTQL_VALUATIONS_TVERSKY_KAHNEMAN_H

#include "../arithmetic.h"

typedef struct {
    double reference, loss_aversion, gain_exponent, loss_exponent, log2_unit;
} ptql_tversky_kahneman_curve;
#define PTQL_CURVE const ptql_tversky_kahneman_curve *u

/* From reference, loss_aversion, gain_exponent, loss_exponent and unit. */
PTQL_INLINE ptql_tversky_kahneman_curve ptql_tversky_kahneman_from(const void *parameters) {
    const double *p = (const double *)parameters;
    ptql_tversky_kahneman_curve u = {p[0], p[1], p[2], p[3], p[4] == 1 ? 0 : ptql_log2(p[4])};
    return u;
}

PTQL_INLINE double ptql_tversky_kahneman_value(PTQL_CURVE, double x) {
    double gain = x - u->reference, size = fabs(gain), loss_scale = -u->loss_aversion;
    double up = u->gain_exponent, down = u->loss_exponent, exponent = gain < 0 ? down : up;
    double felt = ptql_exp2(exponent * ptql_log2(size) + (1 - exponent) * u->log2_unit);
    felt = ((size >= 1e-307) & (size < HUGE_VAL)) ? felt : size;
    return (gain < 0 ? loss_scale : 1) * felt;
}

/* The slope at a distance `size` from the reference, among the losses or the gains. */
PTQL_INLINE double ptql_power_slope(PTQL_CURVE, double size, int loss) {
    double up = u->gain_exponent, down = u->loss_exponent, exponent = loss ? down : up;
    double loss_scale = u->loss_aversion, at_zero = exponent < 1 ? HUGE_VAL : exponent == 1 ? 1 : 0;
    double power = ptql_exp2((exponent - 1) * (ptql_log2(size) - u->log2_unit));
    return (loss ? loss_scale : 1) * exponent *
           (size >= 1e-307 ? power : size == size ? at_zero : size);
}

PTQL_INLINE double ptql_tversky_kahneman_slope(PTQL_CURVE, double x) {
    return ptql_power_slope(u, fabs(x - u->reference), x - u->reference < 0);
}

/* At the reference itself an infinite slope counts as 0, since 0 * infinity would spoil a sum. */
PTQL_INLINE double ptql_tversky_kahneman_gradient(PTQL_CURVE, double x, double felt, double *by) {
    double gain = x - u->reference, up = u->gain_exponent, down = u->loss_exponent;
    double exponent = gain < 0 ? down : up, away = fabs(gain) >= 1e-307 ? gain : 1;
    double slope = fabs(gain) >= 1e-307 ? exponent * felt / away : exponent == 1 ? 1 : 0;
    double by_exponent = felt * (ptql_log2(fabs(away)) - u->log2_unit) * (1 / PTQL_LOG2_E);
    double by_aversion = felt / u->loss_aversion;
    by[0] = -slope, by[1] = gain < 0 ? by_aversion : 0;
    by[2] = gain < 0 ? 0 : by_exponent, by[3] = gain < 0 ? by_exponent : 0;
    by[4] = (1 - exponent) * felt * ptql_exp2(-u->log2_unit);
    return slope;
}

PTQL_INLINE void ptql_tversky_kahneman_inner_slopes(PTQL_CURVE, double low, double high,
                                                    ptql_range *r) {
    if (low < u->reference && u->reference <= high)
        ptql_widen(r, ptql_power_slope(u, 0, 0)), ptql_widen(r, ptql_power_slope(u, 0, 1));
}

PTQL_INLINE double ptql_tversky_kahneman_smooth_radius(PTQL_CURVE, double x) {
    return fabs(x - u->reference);
}

PTQL_INLINE double ptql_tversky_kahneman_bend(PTQL_CURVE, double low, double high) {
    if (low > u->reference) return fabs(u->gain_exponent - 1) / (low - u->reference);
    return high < u->reference ? fabs(u->loss_exponent - 1) / (u->reference - high) : HUGE_VAL;
}

#undef PTQL_CURVE
#endif

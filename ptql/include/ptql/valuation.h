/* The valuation u: how an amount feels to the learner. Each kind has a header in valuations/. */
#ifndef PTQL_VALUATION_H
#define PTQL_VALUATION_H

#include "kinds.h"

/* Build one with a function below; the fields are private. */
#define PTQL_MEMBER(KIND, name, unused) ptql_##name##_curve name;
typedef struct {
    int kind;
    union { PTQL_VALUATIONS(PTQL_MEMBER, ) } as;
} ptql_valuation;
#undef PTQL_MEMBER

/* `parameters` are doubles: all the numbers of the Python class, in its order. */
PTQL_INLINE ptql_valuation ptql_make_valuation(int kind, const void *parameters) {
    ptql_valuation u;
    memset(&u, 0, sizeof u);
    if (kind == PTQL_EXPONENTIAL && fabs(*(const double *)parameters) < 1e-300) return u;
    u.kind = kind;
#define PTQL_FILL(KIND, name, unused) if (kind == KIND) u.as.name = ptql_##name##_from(parameters);
    PTQL_VALUATIONS(PTQL_FILL, )
#undef PTQL_FILL
    return u;
}

PTQL_INLINE ptql_valuation ptql_identity(void) { return ptql_make_valuation(PTQL_IDENTITY, ""); }

PTQL_INLINE ptql_valuation ptql_logistic(double height, double steepness, double midpoint) {
    double parameters[] = {height, steepness, midpoint, 0};
    return ptql_make_valuation(PTQL_LOGISTIC, parameters);
}

PTQL_INLINE ptql_valuation ptql_tversky_kahneman(double reference, double loss_aversion,
                                                 double gain_exponent, double loss_exponent) {
    double parameters[] = {reference, loss_aversion, gain_exponent, loss_exponent, 1};
    return ptql_make_valuation(PTQL_TVERSKY_KAHNEMAN, parameters);
}

PTQL_INLINE ptql_valuation ptql_exponential(double aversion) {
    return ptql_make_valuation(PTQL_EXPONENTIAL, &aversion);
}

PTQL_INLINE ptql_valuation ptql_callback(ptql_function function, void *user_data) {
    ptql_callback_curve curve = {function, NULL, user_data, NULL};
    return ptql_make_valuation(PTQL_CALLBACK, &curve);
}

#define PTQL_CURVE_CASE(KIND, name, kind, function, ...) \
    if (kind == KIND) return ptql_##name##_##function(&u->as.name, __VA_ARGS__);
#define PTQL_RETURN_BY_CURVE(...) PTQL_VALUATIONS(PTQL_CURVE_CASE, __VA_ARGS__) PTQL_UNREACHABLE

/* u(x), where `kind` is u->kind: a caller that passes a constant gets a branch-free body. */
PTQL_INLINE double ptql_value_as(int kind, const ptql_valuation *u, double x) {
    PTQL_RETURN_BY_CURVE(kind, value, x);
}

PTQL_INLINE double ptql_value(const ptql_valuation *u, double x) {
    return ptql_value_as(u->kind, u, x);
}

/* u'(x); from the right at a kink. */
PTQL_INLINE double ptql_slope_as(int kind, const ptql_valuation *u, double x) {
    PTQL_RETURN_BY_CURVE(kind, slope, x);
}

/* Given felt = u(x), returns u'(x) and sets by[k] to the derivative by the k-th parameter. */
PTQL_INLINE double ptql_gradient_as(int kind, const ptql_valuation *u, double x, double felt,
                                    double *by) {
    PTQL_RETURN_BY_CURVE(kind, gradient, x, felt, by);
}

/* The least and the greatest u' on [low, high]: those at the ends, and a kind's inner slopes. */
PTQL_OUTLINE ptql_range ptql_slope_range(const ptql_valuation *u, double low, double high) {
    ptql_range range;
    range.least = range.most = ptql_slope_as(u->kind, u, low);
    ptql_widen(&range, ptql_slope_as(u->kind, u, high));
#define PTQL_WIDEN(KIND, name, unused) \
    if (u->kind == KIND) ptql_##name##_inner_slopes(&u->as.name, low, high, &range);
    PTQL_VALUATIONS(PTQL_WIDEN, )
#undef PTQL_WIDEN
    return range;
}

/* A radius round x within which u behaves like a polynomial; 0 if none is known. */
PTQL_INLINE double ptql_smooth_radius(const ptql_valuation *u, double x) {
    PTQL_RETURN_BY_CURVE(u->kind, smooth_radius, x);
}

/* A bound on |u''| / u' over [low, high]; infinite if none is known. */
PTQL_INLINE double ptql_bend(const ptql_valuation *u, double low, double high) {
    PTQL_RETURN_BY_CURVE(u->kind, bend, low, high);
}

#endif

/* The valuation u: how an amount feels to the learner. */
#ifndef PTQL_VALUATION_H
#define PTQL_VALUATION_H

#include "arithmetic.h"

enum {
    PTQL_IDENTITY,
    PTQL_LOGISTIC,
    PTQL_TVERSKY_KAHNEMAN,
    PTQL_EXPONENTIAL,
    PTQL_TABLE,
    PTQL_CALLBACK
};

typedef double (*ptql_function)(double x, void *user_data);

/* A cubic on [start, the next piece's start), in powers of x - start. */
typedef struct {
    double start, coefficient[4];
} ptql_piece;

/* Build one with a function below; the fields are private. */
typedef struct {
    int kind;
    union {
        struct { double height, slope, midpoint, limit; } logistic;
        struct { double reference, loss_aversion, gain_exponent, loss_exponent; } power;
        struct { double slope, scale; } exponential;
        struct {
            const ptql_piece *pieces;
            const int32_t *buckets;
            double low, high, buckets_per_unit;
        } table;
        struct { ptql_function function; void *user_data; } callback;
    } as;
} ptql_valuation;

PTQL_INLINE ptql_valuation ptql_identity(void) {
    ptql_valuation u;
    memset(&u, 0, sizeof u);
    return u;
}

PTQL_INLINE ptql_valuation ptql_logistic(double height, double steepness, double midpoint) {
    ptql_valuation u = ptql_identity();
    u.kind = PTQL_LOGISTIC;
    u.as.logistic.height = height;
    u.as.logistic.slope = steepness * PTQL_LOG2_E;
    u.as.logistic.midpoint = midpoint;
    u.as.logistic.limit = 500; /* costs under 1e-150, and keeps slow subnormals out of Q */
    return u;
}

PTQL_INLINE ptql_valuation ptql_tversky_kahneman(double reference, double loss_aversion,
                                                 double gain_exponent, double loss_exponent) {
    ptql_valuation u = ptql_identity();
    u.kind = PTQL_TVERSKY_KAHNEMAN;
    u.as.power.reference = reference;
    u.as.power.loss_aversion = loss_aversion;
    u.as.power.gain_exponent = gain_exponent;
    u.as.power.loss_exponent = loss_exponent;
    return u;
}

/* (1 - exp(-aversion * x)) / aversion. */
PTQL_INLINE ptql_valuation ptql_exponential(double aversion) {
    ptql_valuation u = ptql_identity();
    if (fabs(aversion) < 1e-300) return u;
    u.kind = PTQL_EXPONENTIAL;
    u.as.exponential.slope = -aversion * PTQL_LOG2_E;
    u.as.exponential.scale = -1 / aversion;
    return u;
}

PTQL_INLINE ptql_valuation ptql_callback(ptql_function function, void *user_data) {
    ptql_valuation u = ptql_identity();
    u.kind = PTQL_CALLBACK;
    u.as.callback.function = function;
    u.as.callback.user_data = user_data;
    return u;
}

/* The piece that holds x, for low <= x <= high. Equal-width buckets narrow the search. */
PTQL_INLINE const ptql_piece *ptql_find_piece(const ptql_valuation *u, double x) {
    double spot = (x - u->as.table.low) * u->as.table.buckets_per_unit;
    const int32_t *bucket = u->as.table.buckets + (ptrdiff_t)(spot > 0 ? spot : 0);
    const ptql_piece *pieces = u->as.table.pieces;
    ptrdiff_t first = bucket[0], last = bucket[1];
    while (PTQL_RARELY(first < last)) {
        ptrdiff_t middle = (first + last + 1) / 2;
        if (x < pieces[middle].start) last = middle - 1;
        else first = middle;
    }
    return pieces + first;
}

/* u(x), where `kind` is u->kind: a caller that passes a constant gets a branch-free body. */
PTQL_INLINE double ptql_value_as(int kind, const ptql_valuation *u, double x) {
    if (kind == PTQL_LOGISTIC) {
        double t = (u->as.logistic.midpoint - x) * u->as.logistic.slope;
        ptql_exp2_parts p =
            ptql_split_exp2(ptql_clamp(t, -u->as.logistic.limit, u->as.logistic.limit));
        double below = p.even - p.odd;
        return u->as.logistic.height * (below / (below + p.scale * (p.even + p.odd)));
    }
    if (kind == PTQL_IDENTITY) return x;
    if (kind == PTQL_TVERSKY_KAHNEMAN) {
        double gain = x - u->as.power.reference, size = fabs(gain);
        double up = u->as.power.gain_exponent, down = u->as.power.loss_exponent;
        double loss_scale = -u->as.power.loss_aversion;
        double felt = ptql_exp2((gain < 0 ? down : up) * ptql_log2(size));
        felt = (size >= 1e-307) & (size < HUGE_VAL) ? felt : size;
        return (gain < 0 ? loss_scale : 1) * felt;
    }
    if (kind == PTQL_EXPONENTIAL)
        return u->as.exponential.scale * ptql_exp2m1(u->as.exponential.slope * x);
    if (kind == PTQL_TABLE) {
        double inside = ptql_clamp(x, u->as.table.low, u->as.table.high);
        const ptql_piece *piece = ptql_find_piece(u, inside);
        const double *c = piece->coefficient;
        double d = inside - piece->start;
        return (c[0] + d * c[1]) + d * d * (c[2] + d * c[3]);
    }
    return u->as.callback.function(x, u->as.callback.user_data);
}

PTQL_INLINE double ptql_value(const ptql_valuation *u, double x) {
    return ptql_value_as(u->kind, u, x);
}

#endif

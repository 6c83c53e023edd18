/* What the library needs of a valuation beyond its value: arrays of values, and slopes. */
#ifndef PTQL_CURVES_H
#define PTQL_CURVES_H

#include "common/dispatch.h"
#include "ptql/valuation.h"

typedef struct {
    ptql_valuation u;
    ptql_valuation derivative; /* of a callback; the identity stands for "not given" */
} curve;

PTQL_INLINE ptql_valuation table_valuation(const double *pieces, const int32_t *buckets,
                                           double low, double high, double buckets_per_unit) {
    ptql_valuation u = ptql_identity();
    u.kind = PTQL_TABLE;
    u.as.table.pieces = (const ptql_piece *)pieces;
    u.as.table.buckets = buckets;
    u.as.table.low = low;
    u.as.table.high = high;
    u.as.table.buckets_per_unit = buckets_per_unit;
    return u;
}

/* Run STATEMENT with `kind` a compile-time constant, so that loops inside it vectorise. */
#define WITH_KIND(runtime_kind, STATEMENT)                                                   \
    switch (runtime_kind) {                                                                  \
    case PTQL_IDENTITY: { const int kind = PTQL_IDENTITY; STATEMENT; } break;                \
    case PTQL_LOGISTIC: { const int kind = PTQL_LOGISTIC; STATEMENT; } break;                \
    case PTQL_TVERSKY_KAHNEMAN: { const int kind = PTQL_TVERSKY_KAHNEMAN; STATEMENT; } break; \
    case PTQL_EXPONENTIAL: { const int kind = PTQL_EXPONENTIAL; STATEMENT; } break;          \
    case PTQL_TABLE: { const int kind = PTQL_TABLE; STATEMENT; } break;                      \
    default: { const int kind = PTQL_CALLBACK; STATEMENT; }                                  \
    }

PTQL_INLINE double piece_slope(const ptql_piece *piece, double x) {
    const double *c = piece->coefficient;
    double d = x - piece->start, slope = c[1] + d * (2 * c[2] + d * 3 * c[3]);
    return slope < 0 ? 0 : slope;
}

/* The slope of scale * size^exponent. */
PTQL_INLINE double power_slope(double size, double exponent, double scale) {
    double at_zero = exponent < 1 ? HUGE_VAL : exponent == 1 ? 1 : 0;
    double power = ptql_exp2((exponent - 1) * ptql_log2(size));
    return scale * exponent * (size >= 1e-307 ? power : size == size ? at_zero : size);
}

/* u'(x); from the right at the Tversky-Kahneman kink. */
PTQL_INLINE double slope_as(int kind, const curve *f, double x) {
    const ptql_valuation *u = &f->u;
    if (kind == PTQL_IDENTITY) return 1;
    if (kind == PTQL_LOGISTIC) {
        double e = ptql_exp2(-fabs((x - u->as.logistic.midpoint) * u->as.logistic.slope));
        return u->as.logistic.height * (u->as.logistic.slope / PTQL_LOG2_E) * e /
               ((1 + e) * (1 + e));
    }
    if (kind == PTQL_TVERSKY_KAHNEMAN) {
        double gain = x - u->as.power.reference, loss_scale = u->as.power.loss_aversion;
        double up = u->as.power.gain_exponent, down = u->as.power.loss_exponent;
        return power_slope(fabs(gain), gain < 0 ? down : up, gain < 0 ? loss_scale : 1);
    }
    if (kind == PTQL_EXPONENTIAL) return ptql_exp2(u->as.exponential.slope * x);
    if (kind == PTQL_TABLE)
        return x < u->as.table.low || x > u->as.table.high ? 0
                                                           : piece_slope(ptql_find_piece(u, x), x);
    if (f->derivative.kind == PTQL_CALLBACK) return ptql_value(&f->derivative, x);
    double h = 6e-6 * (1 + fabs(x));
    return (ptql_value(u, x + h) - ptql_value(u, x - h)) / (2 * h);
}

PTQL_INLINE void widen(double *least, double *most, double slope) {
    *least = slope < *least ? slope : *least;
    *most = slope > *most ? slope : *most;
}

/* The least and greatest u' on [low, high]. Of a callback only 0 <= u' is known. */
static inline void slope_range(const curve *f, double low, double high, double *least,
                               double *most) {
    const ptql_valuation *u = &f->u;
    if (u->kind == PTQL_CALLBACK) {
        *least = 0, *most = HUGE_VAL;
        return;
    }
    *least = *most = slope_as(u->kind, f, low);
    widen(least, most, slope_as(u->kind, f, high));
    if (u->kind == PTQL_LOGISTIC) {
        double midpoint = u->as.logistic.midpoint;
        if (low < midpoint && midpoint < high)
            widen(least, most, slope_as(PTQL_LOGISTIC, f, midpoint));
    } else if (u->kind == PTQL_TVERSKY_KAHNEMAN) {
        if (low < u->as.power.reference && u->as.power.reference <= high) {
            widen(least, most, power_slope(0, u->as.power.gain_exponent, 1));
            widen(least, most,
                  power_slope(0, u->as.power.loss_exponent, u->as.power.loss_aversion));
        }
    } else if (u->kind == PTQL_TABLE && low <= u->as.table.high && high >= u->as.table.low) {
        low = ptql_clamp(low, u->as.table.low, u->as.table.high);
        high = ptql_clamp(high, u->as.table.low, u->as.table.high);
        const ptql_piece *piece = ptql_find_piece(u, low), *last = ptql_find_piece(u, high);
        for (; piece <= last; piece++) {
            double from = piece->start > low ? piece->start : low;
            double to = piece < last ? piece[1].start : high;
            double vertex = piece->start - piece->coefficient[2] / (3 * piece->coefficient[3]);
            widen(least, most, piece_slope(piece, from));
            widen(least, most, piece_slope(piece, to));
            if (from < vertex && vertex < to) widen(least, most, piece_slope(piece, vertex));
        }
    }
}

PTQL_INLINE void curve_values_body(const curve *f, const double *x, double *out, ptrdiff_t n) {
    const ptql_valuation u = f->u;
    WITH_KIND(u.kind, for (ptrdiff_t i = 0; i < n; i++) out[i] = ptql_value_as(kind, &u, x[i]))
}
DISPATCH(curve_values, (const curve *f, const double *x, double *out, ptrdiff_t n), (f, x, out, n))

PTQL_INLINE void curve_slopes_body(const curve *f, const double *x, double *out, ptrdiff_t n) {
    const curve local = *f;
    WITH_KIND(local.u.kind, for (ptrdiff_t i = 0; i < n; i++) out[i] = slope_as(kind, &local, x[i]))
}
DISPATCH(curve_slopes, (const curve *f, const double *x, double *out, ptrdiff_t n), (f, x, out, n))

#endif

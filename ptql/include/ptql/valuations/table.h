/* A piecewise cubic on [low, high], flat outside. */
#ifndef PTQL_VALUATIONS_TABLE_H
#define PTQL_VALUATIONS_TABLE_H

#include "../arithmetic.h"

/* A cubic on [start, the next piece's start), in powers of x - start. */
typedef struct {
    double start, coefficient[4];
} ptql_piece;

typedef struct {
    const ptql_piece *pieces;
    const int32_t *buckets;
    double low, high, buckets_per_unit;
} ptql_table_curve;
#define PTQL_CURVE const ptql_table_curve *u

PTQL_INLINE ptql_table_curve ptql_table_from(const void *u) { return *(const ptql_table_curve *)u; }

/* The piece that holds x, for low <= x <= high. Equal-width buckets narrow the search. */
PTQL_INLINE const ptql_piece *ptql_find_piece(PTQL_CURVE, double x) {
    double place = (x - u->low) * u->buckets_per_unit;
    const int32_t *bucket = u->buckets + (ptrdiff_t)(place > 0 ? place : 0);
    ptrdiff_t first = bucket[0], last = bucket[1];
    while (PTQL_RARELY(first < last)) {
        ptrdiff_t middle = (first + last + 1) / 2;
        if (x < u->pieces[middle].start) last = middle - 1;
        else first = middle;
    }
    return u->pieces + first;
}

/* The last breakpoint at or below x. */
PTQL_INLINE double ptql_breakpoint_below(PTQL_CURVE, double x) {
    if (!(x >= u->low)) return -HUGE_VAL;
    return x >= u->high ? u->high : ptql_find_piece(u, x)->start;
}

PTQL_INLINE double ptql_table_value(PTQL_CURVE, double x) {
    double inside = ptql_clamp(x, u->low, u->high);
    const ptql_piece *piece = ptql_find_piece(u, inside);
    const double *c = piece->coefficient;
    double d = inside - piece->start;
    return (c[0] + d * c[1]) + d * d * (c[2] + d * c[3]);
}

PTQL_INLINE double ptql_piece_slope(const ptql_piece *piece, double x) {
    const double *c = piece->coefficient;
    double d = x - piece->start, slope = c[1] + d * (2 * c[2] + d * 3 * c[3]);
    return slope < 0 ? 0 : slope;
}

PTQL_INLINE double ptql_table_slope(PTQL_CURVE, double x) {
    return x < u->low || x > u->high ? 0 : ptql_piece_slope(ptql_find_piece(u, x), x);
}

PTQL_INLINE double ptql_table_gradient(PTQL_CURVE, double x, double felt, double *by) {
    return (void)felt, (void)by, ptql_table_slope(u, x);
}

PTQL_INLINE void ptql_table_inner_slopes(PTQL_CURVE, double low, double high, ptql_range *r) {
    if (!(low <= u->high && high >= u->low)) return;
    low = ptql_clamp(low, u->low, u->high), high = ptql_clamp(high, u->low, u->high);
    const ptql_piece *piece = ptql_find_piece(u, low), *last = ptql_find_piece(u, high);
    for (; piece <= last; piece++) {
        double from = ptql_greater(low, piece->start), to = piece < last ? piece[1].start : high;
        double vertex = piece->start - piece->coefficient[2] / (3 * piece->coefficient[3]);
        ptql_widen(r, ptql_piece_slope(piece, from)), ptql_widen(r, ptql_piece_slope(piece, to));
        if (from < vertex && vertex < to) ptql_widen(r, ptql_piece_slope(piece, vertex));
    }
}

PTQL_INLINE double ptql_table_smooth_radius(PTQL_CURVE, double x) { return (void)u, (void)x, 0; }

PTQL_INLINE double ptql_table_bend(PTQL_CURVE, double low, double high) {
    double most = 0;
    if (!(low >= u->low && high <= u->high)) return HUGE_VAL;
    const ptql_piece *piece = ptql_find_piece(u, low), *last = ptql_find_piece(u, high);
    for (; piece <= last; piece++) {
        const double *c = piece->coefficient;
        double width = (piece < last ? piece[1].start : high) - piece->start;
        double curvature = ptql_greater(fabs(2 * c[2]), fabs(2 * c[2] + 6 * c[3] * width));
        if (curvature > 0)
            most = ptql_greater(most, curvature / ptql_greater(c[1] - curvature * width, 0));
    }
    return most;
}

#undef PTQL_CURVE
#endif

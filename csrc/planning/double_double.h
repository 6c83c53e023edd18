/* Sums of products in twice the precision of a double. They rely on no contraction to FMA. */
#ifndef PTQL_DOUBLE_DOUBLE_H
#define PTQL_DOUBLE_DOUBLE_H

#include "common/dispatch.h"

enum { SUM_LANES = 8 };

typedef struct {
    double high, low;
} double_double;

/* Halves of 26 bits, whose products are exact. Needs |x| < 1e300. */
PTQL_INLINE double_double halves(double x) {
    double scaled = 134217729.0 * x, high = scaled - (scaled - x);
    return (double_double){high, x - high};
}

/* total + x. What the sum loses is exact, and is collected in `low`. */
PTQL_INLINE double_double add_term(double_double total, double x) {
    double sum = total.high + x, added = sum - total.high;
    return (double_double){sum, total.low + ((total.high - (sum - added)) + (x - added))};
}

PTQL_INLINE double_double add_product(double_double total, double x, double y) {
    double_double a = halves(x), b = halves(y);
    double product = x * y;
    double lost = ((a.high * b.high - product) + a.high * b.low + a.low * b.high) + a.low * b.low;
    total = add_term(total, product);
    return (double_double){total.high, total.low + lost};
}

/* Add the upper half of the first 2 * half lanes to the lower. */
PTQL_INLINE void fold(double *high, double *low, int half) {
#pragma GCC unroll 1
    for (int k = 0; k < half; k++) {
        double_double lane = {high[k], low[k] + low[k + half]};
        lane = add_term(lane, high[k + half]);
        high[k] = lane.high, low[k] = lane.low;
    }
}

/* Add the products to sums[0], and x itself to sums[1]. */
PTQL_INLINE void add_products_body(double_double *sums, const double *x, const double *y,
                                   ptrdiff_t n) {
    ptrdiff_t j = 0;
    if (n >= 2 * SUM_LANES) {
        double high[2][SUM_LANES] = {0}, low[2][SUM_LANES] = {0};
        for (; j + SUM_LANES <= n; j += SUM_LANES) {
#pragma GCC unroll 1
            for (int k = 0; k < SUM_LANES; k++) {
                double_double lane = {high[0][k], low[0][k]}, plain = {high[1][k], low[1][k]};
                lane = add_product(lane, x[j + k], y[j + k]), plain = add_term(plain, x[j + k]);
                high[0][k] = lane.high, low[0][k] = lane.low;
                high[1][k] = plain.high, low[1][k] = plain.low;
            }
        }
        for (int i = 0; i < 2; i++) {
            fold(high[i], low[i], 4), fold(high[i], low[i], 2), fold(high[i], low[i], 1);
            sums[i] = add_term(sums[i], high[i][0]), sums[i].low += low[i][0];
        }
    }
    double_double sum = sums[0], plain = sums[1];
    for (; j < n; j++) sum = add_product(sum, x[j], y[j]), plain = add_term(plain, x[j]);
    sums[0] = sum, sums[1] = plain;
}
DISPATCH(add_products, (double_double *sums, const double *x, const double *y, ptrdiff_t n),
         (sums, x, y, n))

#endif

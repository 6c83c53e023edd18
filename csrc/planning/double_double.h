/* Sums of products in twice the precision of a double. They rely on no contraction to FMA. */
#ifndef PTQL_DOUBLE_DOUBLE_H
#define PTQL_DOUBLE_DOUBLE_H

#include "common/dispatch.h"

enum { SUM_LANES = 16 };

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

PTQL_INLINE void add_products_body(double_double *total, const double *x, const double *y,
                                   ptrdiff_t n) {
    ptrdiff_t j = 0;
    double_double sum = *total;
    if (n >= SUM_LANES) {
        double high[SUM_LANES] = {0}, low[SUM_LANES] = {0};
        for (; j < n; j += SUM_LANES) {
            int lanes = n - j < SUM_LANES ? n - j : SUM_LANES;
#pragma GCC unroll 1
            for (int k = 0; k < lanes; k++) {
                double_double lane = {high[k], low[k]};
                lane = add_product(lane, x[j + k], y[j + k]);
                high[k] = lane.high, low[k] = lane.low;
            }
        }
        for (int k = 0; k < SUM_LANES; k++) sum = add_term(sum, high[k]), sum.low += low[k];
    }
    for (; j < n; j++) sum = add_product(sum, x[j], y[j]);
    *total = sum;
}
DISPATCH(add_products, (double_double *total, const double *x, const double *y, ptrdiff_t n),
         (total, x, y, n))

#endif

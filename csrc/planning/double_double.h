/* Sums of products in twice the precision of a double. They rely on no contraction to FMA. */
#ifndef PTQL_DOUBLE_DOUBLE_H
#define PTQL_DOUBLE_DOUBLE_H

#include "common/dispatch.h"

enum { TWOFOLD_LANES = 16 };

typedef struct {
    double high, low;
} twofold;

/* Halves of 26 bits, whose products are exact. Needs |x| < 1e300. */
PTQL_INLINE twofold halves(double x) {
    double scaled = 134217729.0 * x, high = scaled - (scaled - x);
    return (twofold){high, x - high};
}

/* total + x. What the sum loses is exact, and is collected in `low`. */
PTQL_INLINE twofold add_term(twofold total, double x) {
    double sum = total.high + x, added = sum - total.high;
    return (twofold){sum, total.low + ((total.high - (sum - added)) + (x - added))};
}

PTQL_INLINE twofold add_product(twofold total, double x, double y) {
    twofold a = halves(x), b = halves(y);
    double product = x * y;
    double lost = ((a.high * b.high - product) + a.high * b.low + a.low * b.high) + a.low * b.low;
    total = add_term(total, product);
    return (twofold){total.high, total.low + lost};
}

PTQL_INLINE void add_products_body(twofold *total, const double *x, const double *y, ptrdiff_t n) {
    ptrdiff_t j = 0;
    twofold sum = *total;
    if (n >= TWOFOLD_LANES) {
        double high[TWOFOLD_LANES] = {0}, low[TWOFOLD_LANES] = {0};
        for (; j < n; j += TWOFOLD_LANES) {
            int lanes = n - j < TWOFOLD_LANES ? n - j : TWOFOLD_LANES;
#pragma GCC unroll 1
            for (int k = 0; k < lanes; k++) {
                twofold lane = add_product((twofold){high[k], low[k]}, x[j + k], y[j + k]);
                high[k] = lane.high, low[k] = lane.low;
            }
        }
        for (int k = 0; k < TWOFOLD_LANES; k++) sum = add_term(sum, high[k]), sum.low += low[k];
    }
    for (; j < n; j++) sum = add_product(sum, x[j], y[j]);
    *total = sum;
}
DISPATCH(add_products, (twofold *total, const double *x, const double *y, ptrdiff_t n),
         (total, x, y, n))

#endif

/* Sums of products in twice the precision of a double. They rely on no contraction to FMA. */
#ifndef PTQL_TWOFOLD_H
#define PTQL_TWOFOLD_H

typedef struct {
    double high, low;
} twofold;

/* Halves of 26 bits, whose products are exact. Needs |x| < 1e300. */
static inline twofold halves(double x) {
    double scaled = 134217729.0 * x, high = scaled - (scaled - x);
    return (twofold){high, x - high};
}

/* total + x * y. What the product and the sum lose is exact, and is collected in `low`. */
static inline twofold add_product(twofold total, double x, double y) {
    twofold a = halves(x), b = halves(y);
    double product = x * y, sum = total.high + product, added = sum - total.high;
    double product_error =
        ((a.high * b.high - product) + a.high * b.low + a.low * b.high) + a.low * b.low;
    double sum_error = (total.high - (sum - added)) + (product - added);
    return (twofold){sum, total.low + (product_error + sum_error)};
}

#endif

/* The normal law with standard deviation 1/8, whose mass beyond [-1, 1] is 1.2e-15. */
#ifndef PTQL_NOISE_NORMAL_H
#define PTQL_NOISE_NORMAL_H

#include "../arithmetic.h"

PTQL_INLINE double ptql_normal_reach(double std) { return 8 * std; }

/* Box and Muller's method. The word's 44 high bits make the radius, which stays below 7.9 standard
 * deviations, and its 20 low bits the angle. */
PTQL_INLINE double ptql_normal_draw(uint64_t word) {
    double uniform = ptql_from_bits(word >> 20 << 8 | 0x3FF0000000000080u) - 1;
    double angle = ptql_from_bits(word << 44 >> 12 | 0x4000000080000000u) - 3;
    return sqrt(ptql_log2(uniform) * (-2 / PTQL_LOG2_E / 64)) * ptql_quarter_wave(angle);
}

PTQL_INLINE double ptql_normal_bell(double y) { return ptql_exp2(-32 * PTQL_LOG2_E * y * y); }

PTQL_INLINE double ptql_normal_density(double y) {
    double density = 3.1915382432114616 * ptql_normal_bell(y);
    return fabs(y) > 1 ? 0 : density;
}

/* The tail over the bell is smooth in t: this is its Chebyshev fit, within 2e-16. */
PTQL_INLINE double ptql_normal_cdf(double y) {
    double size = ptql_clamp(fabs(y), 0, 1), t = (4 * size - 1) / (2 * size + 1), s = t * t;
    double even = 0.1681020012231706 + s * (0.09770708697580881 + s * (0.008870176155301501 +
        s * (-0.00011963548695228317 + s * (1.7368189462087986e-06 + s * (-1.0459781684516696e-07 +
        s * (1.3297901532496931e-08 + s * (-1.3692345077758578e-09 + s * 8.90875232699175e-11)))))));
    double odd = -0.1882148338652751 + s * (-0.036254698336773465 + s * (-0.001017246631420007 +
        s * (5.025012310701641e-05 + s * (-2.30847517718898e-06 + s * (1.155858640901414e-07 +
        s * (-5.467450732987759e-09 + s * 1.733378386883408e-10))))));
    double tail = (even + t * odd) * ptql_normal_bell(size);
    tail = size == 1 ? 0 : size == 0 ? 0.5 : tail;
    return y < 0 ? tail : 1 - tail;
}

#endif

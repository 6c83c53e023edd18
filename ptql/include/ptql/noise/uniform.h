/* The density 1/2 on [-1, 1]. */
#ifndef PTQL_NOISE_UNIFORM_H
#define PTQL_NOISE_UNIFORM_H

#include "../arithmetic.h"

PTQL_INLINE double ptql_uniform_reach(double half_width) { return half_width; }

/* The last bit is set, which makes the law symmetric. */
PTQL_INLINE double ptql_uniform_draw(uint64_t word) {
    return ptql_from_bits(word >> 12 | 0x4000000000000001u) - 3;
}

PTQL_INLINE double ptql_uniform_density(double y) { return fabs(y) <= 1 ? 0.5 : y == y ? 0 : y; }

PTQL_INLINE double ptql_uniform_cdf(double y) { return 0.5 * (1 + ptql_clamp(y, -1, 1)); }

#endif

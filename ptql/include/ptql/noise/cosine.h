/* The density (1 + cos(pi y)) / 2 on [-1, 1]. noise.h says what each function means. */
#ifndef PTQL_NOISE_COSINE_H
#define PTQL_NOISE_COSINE_H

#include "../arithmetic.h"

PTQL_INLINE double ptql_cosine_reach(double half_width) { return half_width; }

/* With no rejection: |y| = 1/2 + t is kept with probability cos^2(pi y / 2) = (1 - sin(pi t)) / 2,
 * and is otherwise reflected to 1/2 - t. The word's high bits make t, its low half the coin and the
 * sign. The sine is within 1e-8. */
PTQL_INLINE double ptql_cosine_draw(uint64_t word) {
    double t = ptql_from_bits(word >> 12 | 0x3FF0000000000001u) - 1.5;
    double coin = ptql_from_bits((word << 20 & 0x000FFFFFFFE00000u) | 0x4000000000100000u) - 3;
    double z = t * t;
    double sine = t * ((3.1415926400772033 + z * -5.1677100766683144) +
                       z * z * (2.5500773865289119 + z * (-0.59829041128342753 + z * 0.077655912276013869)));
    uint64_t reflect = ptql_to_bits(coin - sine) & 0x8000000000000000u;
    double size = 0.5 + ptql_from_bits(ptql_to_bits(t) ^ reflect);
    return ptql_from_bits(ptql_to_bits(size) | word << 63);
}

PTQL_INLINE double ptql_cosine_density(double y) {
    double cosine = ptql_quarter_wave(1 - fabs(ptql_clamp(y, -1, 1)));
    return cosine * cosine;
}

PTQL_INLINE double ptql_cosine_cdf(double y) {
    y = ptql_clamp(y, -1, 1);
    double wave = ptql_quarter_wave(y) * ptql_quarter_wave(1 - fabs(y));
    return ptql_clamp(0.5 * (1 + y) + wave * (1 / PTQL_PI), 0, 1);
}

#endif

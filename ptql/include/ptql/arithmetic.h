/* Branch-free exp2, log2 and sine from +, -, * and / alone, so that loops over them vectorise and
 * every CPU rounds alike. */
#ifndef PTQL_ARITHMETIC_H
#define PTQL_ARITHMETIC_H

#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#if defined(__CUDACC__)
#define PTQL_INLINE static __host__ __device__ __forceinline__
#define PTQL_OUTLINE static inline __host__ __device__
#elif defined(__GNUC__)
#define PTQL_INLINE static inline __attribute__((always_inline))
#define PTQL_OUTLINE static __attribute__((noinline, unused))
#else
#define PTQL_INLINE static inline
#define PTQL_OUTLINE static inline
#endif

#if defined(__GNUC__)
#define PTQL_RARELY(condition) __builtin_expect(!!(condition), 0)
#define PTQL_UNREACHABLE __builtin_unreachable()
#else
#define PTQL_RARELY(condition) (condition)
#define PTQL_UNREACHABLE for (;;)
#endif

#define PTQL_PI 3.141592653589793
#define PTQL_LOG2_E 1.4426950408889634
#define PTQL_ROUNDER 6755399441055744.0 /* adding 1.5 * 2^52 rounds to a whole number */

PTQL_INLINE uint64_t ptql_to_bits(double x) {
    uint64_t bits;
    memcpy(&bits, &x, sizeof bits);
    return bits;
}

PTQL_INLINE double ptql_from_bits(uint64_t bits) {
    double x;
    memcpy(&x, &bits, sizeof x);
    return x;
}

/* Exact below 2^52. Unlike a cast, it has a vector form before AVX-512. */
PTQL_INLINE double ptql_to_double(uint64_t n) {
    return ptql_from_bits(n | 0x4330000000000000u) - 4503599627370496.0;
}

PTQL_INLINE double ptql_lesser(double a, double b) { return b < a ? b : a; }
PTQL_INLINE double ptql_greater(double a, double b) { return b > a ? b : a; }

/* Doubles as integers of the same order, whose extremes vectorise. Its own inverse. */
PTQL_INLINE int64_t ptql_ordered(uint64_t bits) {
    return (int64_t)(bits ^ ((0 - (bits >> 63)) >> 1));
}

typedef struct {
    double least, most;
} ptql_range;

PTQL_INLINE void ptql_widen(ptql_range *range, double x) {
    range->least = ptql_lesser(range->least, x), range->most = ptql_greater(range->most, x);
}

/* NaN passes through. */
PTQL_INLINE double ptql_clamp(double x, double low, double high) {
    x = low > x ? low : x;
    return high < x ? high : x;
}

/* 2^t = scale * (even + odd) / (even - odd), the (5, 5) Pade form, to a relative 1e-15.
 * Callers fold the division into one of their own. */
typedef struct {
    double scale, even, odd;
} ptql_exp2_parts;

/* Needs -1022 <= t < 1024.5. */
PTQL_INLINE ptql_exp2_parts ptql_split_exp2(double t) {
    double rounded = t + PTQL_ROUNDER, r = t - (rounded - PTQL_ROUNDER), s = r * r;
    ptql_exp2_parts parts;
    parts.scale = ptql_from_bits((ptql_to_bits(rounded) + 1023) << 52);
    parts.even = 1 + s * (0.0533836682131334916 + s * 0.000229003073991154218);
    parts.odd =
        r * (0.346573590279972655 + s * (0.00462534238873513166 + s * 5.29109450255096961e-6));
    return parts;
}

/* Infinite from t = 1023.5, and never below 2^-1022. */
PTQL_INLINE double ptql_exp2(double t) {
    ptql_exp2_parts p = ptql_split_exp2(ptql_clamp(t, -1022, 1024));
    return p.scale * ((p.even + p.odd) / (p.even - p.odd));
}

/* 2^t - 1, without cancellation near t = 0. */
PTQL_INLINE double ptql_exp2m1(double t) {
    ptql_exp2_parts p = ptql_split_exp2(ptql_clamp(t, -1022, 1024));
    double rest = 2 * p.odd / (p.even - p.odd);
    return p.scale == 1 ? rest : p.scale * (rest + 1) - 1;
}

/* For normal x > 0. */
PTQL_INLINE double ptql_log2(double x) {
    /* The shift puts the mantissa m in [sqrt(1/2), sqrt(2)). */
    uint64_t bits = ptql_to_bits(x), exponent = (bits + 0x00095F619980C433u) >> 52;
    double m = ptql_from_bits(bits - ((exponent - 1023) << 52));
    double s = (m - 1) / (m + 1), z = s * s, zz = z * z;
    double low = (2.88539008177792731 + z * 0.961796693924333625) +
                 zz * (0.577078017246752084 + z * 0.412198401979147209);
    double high = (0.320616393168533579 + z * 0.261444081956188219) + zz * 0.242918154374618468;
    return (ptql_to_double(exponent) - 1023) + s * (low + zz * zz * high);
}

/* sin(pi x / 2) on [-1, 1]. */
PTQL_INLINE double ptql_quarter_wave(double x) {
    double s = x * x, ss = s * s;
    double low = (1.5707963267948966 + s * -0.6459640975062463) +
                 ss * (0.07969262624616705 + s * -0.004681754135318688);
    double middle = (0.00016044118478735983 + s * -3.598843235212085e-06) +
                    ss * (5.692172921967927e-08 + s * -6.688035109811468e-10);
    double high = (6.0669357311061955e-12 + s * -4.377065467313742e-14) + ss * 2.5714228928604e-16;
    return x * (low + (ss * ss) * (middle + (ss * ss) * high));
}

#endif

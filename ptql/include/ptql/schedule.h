/* Step sizes, as a function of a count n = 1, 2, ... */
#ifndef PTQL_SCHEDULE_H
#define PTQL_SCHEDULE_H

#include "kinds.h"

/* What n counts: all updates, or those of the pair being updated. */
enum { PTQL_GLOBAL_CLOCK, PTQL_PAIR_CLOCK };

/* Fill one with a function below; the fields are private. */
typedef struct {
    int kind, clock;
    double parameter; /* the rate, 1 / block, or the offset */
    double series[4], by_exponent[64], by_mantissa[256];
} ptql_schedule;

/* 0 < rate <= 1. */
PTQL_INLINE void ptql_constant(ptql_schedule *s, double rate) {
    s->kind = PTQL_CONSTANT;
    s->clock = PTQL_GLOBAL_CLOCK;
    s->parameter = rate;
}

/* 1 / ceil(n / block), for a whole block >= 1. */
PTQL_INLINE void ptql_harmonic(ptql_schedule *s, double block, int clock) {
    s->kind = PTQL_HARMONIC;
    s->clock = clock;
    s->parameter = 1 / block;
}

/* (n + offset)^-power to a relative 1e-12, for 0 < power <= 1 and 0 <= offset <= 1e15. */
PTQL_OUTLINE void ptql_polynomial(ptql_schedule *s, double power, double offset, int clock) {
    int i;
    s->kind = PTQL_POLYNOMIAL;
    s->clock = clock;
    s->parameter = offset;
    for (i = 0; i < 4; i++) s->series[i] = (i ? s->series[i - 1] : 1) * -(power + i) / (i + 1);
    for (i = 0; i < 64; i++) s->by_exponent[(i + 1023) & 63] = ptql_exp2(-power * i);
    for (i = 0; i < 256; i++) s->by_mantissa[i] = ptql_exp2(-power * ptql_log2(1 + i / 256.0));
}

PTQL_INLINE double ptql_constant_step(const ptql_schedule *s, double n) {
    return (void)n, s->parameter;
}

PTQL_INLINE double ptql_harmonic_step(const ptql_schedule *s, double n) {
    return 1 / (((n - 0.5) * s->parameter + 0.5 + PTQL_ROUNDER) - PTQL_ROUNDER);
}

/* Look up the power of the leading bits, and correct by a short binomial series. */
PTQL_INLINE double ptql_polynomial_step(const ptql_schedule *s, double n) {
    const double *c = s->series;
    double m = n + s->parameter;
    uint64_t leading = ptql_to_bits(m) >> 44;
    double d = m / ptql_from_bits(leading << 44) - 1;
    return s->by_exponent[leading >> 8 & 63] * s->by_mantissa[leading & 255] *
           (1 + d * (c[0] + d * (c[1] + d * (c[2] + d * c[3]))));
}

/* `kind` is s->kind: a caller that passes a constant gets a branch-free body. */
PTQL_INLINE double ptql_step_size_as(int kind, const ptql_schedule *s, double n) {
    PTQL_RETURN_BY_KIND(PTQL_SCHEDULES, kind, step, s, n);
}

PTQL_INLINE double ptql_step_size(const ptql_schedule *s, double n) {
    return ptql_step_size_as(s->kind, s, n);
}

#endif

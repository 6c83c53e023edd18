/* Eight points in parameter space are worked on at once, one in each lane of a vector. */
#ifndef PTQL_FITTING_LANES_H
#define PTQL_FITTING_LANES_H

#include "common/dispatch.h"
#include "ptql/arithmetic.h"

enum { LANES = 8, MOST_PARAMETERS = 32 };
typedef double lanes[LANES];

/* A compiler would unroll so short a loop before it tries to vectorise it. */
#if defined(__clang__)
#pragma clang diagnostic ignored "-Wpass-failed" /* a loop with calls or branches stays scalar */
#define EACH_LANE                                                               \
    _Pragma("clang loop vectorize(assume_safety) vectorize_width(8)")           \
    _Pragma("clang loop interleave_count(1) unroll(disable)") for (ptrdiff_t l = 0; l < LANES; l++)
#else
#define EACH_LANE _Pragma("GCC ivdep") _Pragma("GCC unroll 1") for (ptrdiff_t l = 0; l < LANES; l++)
#endif

/* The first address in `room` that a vector can start at. It may lie a vector further on. */
static inline void *aligned(double *room) { return (void *)((uintptr_t)(room + LANES) & ~(uintptr_t)63); }

PTQL_INLINE double natural_log(double x) { return ptql_log2(x) * (1 / PTQL_LOG2_E); }

#endif

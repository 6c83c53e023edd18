/* Sparse rows and vector sums. The order of every sum is fixed, so all CPU paths agree. */
#ifndef PTQL_BELLMAN_H
#define PTQL_BELLMAN_H

#include "common/dispatch.h"
#include "ptql/arithmetic.h"

enum { ROW_LANES = 16, ROW_BLOCK = 128, STREAM_AHEAD = 256 };

/* The address may lie past the array, so it is not formed as a pointer. */
#define PREFETCH(array, index) \
    __builtin_prefetch((const void *)((uintptr_t)(array) + (index) * sizeof *(array)))

typedef struct {
    ptrdiff_t states, actions;
    const int64_t *first, *last; /* each pair's range of outcomes */
    const int32_t *next_state;
    const double *probability, *reward;
    double discount;
    int dense; /* a row of `states` outcomes lists each state once, in order */
} rows;

typedef struct {
    const double *values;
    double *out;     /* the same as `values` for Gauss-Seidel */
    int64_t *policy; /* NULL for rows of one action */
    double *q;       /* NULL, or the result; with `prune`, ceilings less `drift` */
    int prune, from_zero;
    double drift;
    int deflate; /* for Gauss-Seidel on one action: `bias` cancels each change of the mean value */
    double bias;
} sweep;

typedef struct {
    double low, high, total; /* of after - before */
    double size;             /* the greatest |after| */
} change;

static inline int lists_every_state(const int32_t *next, int32_t states) {
    int32_t differences = 0;
    for (int32_t j = 0; j < states; j++) differences |= next[j] ^ j;
    return !differences;
}

/* Blocks keep the rounding of a long row close to that of a short one. It prefetches `lead` entries
   past p and next, unless that is 0. */
PTQL_INLINE double lane_sum(const double *p, const int32_t *next, const double *v, ptrdiff_t n,
                            ptrdiff_t lead, int dense) {
    double total[ROW_LANES] = {0};
    for (ptrdiff_t j = 0; j < n;) {
        double part[ROW_LANES] = {0};
        for (ptrdiff_t stop = n - j < ROW_BLOCK ? n : j + ROW_BLOCK; j < stop; j += ROW_LANES) {
            if (lead) PREFETCH(p, j + lead), PREFETCH(p, j + lead + 8);
            if (lead && !dense) PREFETCH(next, j + lead);
/* GCC keeps the sums in registers only if it unrolls this loop after vectorising it. */
#pragma GCC unroll 8
            for (int k = 0; k < ROW_LANES; k++)
                part[k] += p[j + k] * v[dense ? j + k : next[j + k]];
        }
        for (int k = 0; k < ROW_LANES; k++) total[k] += part[k];
    }
    for (int k = 0; k < 8; k++) total[k] += total[k + 8];
    for (int k = 0; k < 4; k++) total[k] += total[k + 4];
    return (total[0] + total[2]) + (total[1] + total[3]);
}

PTQL_INLINE void add_scaled_body(double *restrict y, double a, const double *restrict x,
                                 ptrdiff_t n) {
    for (ptrdiff_t j = 0; j < n; j++) y[j] += a * x[j];
}
DISPATCH(add_scaled, (double *restrict y, double a, const double *restrict x, ptrdiff_t n),
         (y, a, x, n))

#endif

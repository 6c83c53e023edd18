/* One row of Gaussian elimination within an envelope. */
#ifndef PTQL_LINEAR_H
#define PTQL_LINEAR_H

#include "planning/bellman.h"

#define NEGLIGIBLE 1e-150 /* products of smaller chances are subnormal, and slow */

enum { PIVOTS = 4 }; /* substituted in one pass over the row */

PTQL_INLINE double significant(double chance) { return chance > NEGLIGIBLE ? chance : 0; }

/* Substitute for the states left..s-1 in `row`, and add their part to *value. The k-th depends on
   the states after it by upper[start[k]:start[k + 1]], which reach no less far as k grows. */
PTQL_INLINE void substitute_body(double *restrict row, ptrdiff_t left, ptrdiff_t s,
                                 const double *upper, const int64_t *start, const double *values,
                                 double *value) {
    double sum = *value;
    for (ptrdiff_t k = left; k < s;) {
        ptrdiff_t width = start[k + 1] - start[k];
        if (k + PIVOTS > s || width < 2 * PIVOTS || row[k] <= NEGLIGIBLE) {
            if (row[k] > NEGLIGIBLE) {
                add_scaled_body(row + k + 1, row[k], upper + start[k], width);
                sum += row[k] * values[k];
            }
            row[k++] = 0;
            continue;
        }
        double a[PIVOTS];
        const double *u[PIVOTS]; /* from the state k + PIVOTS on */
        for (int i = 0; i < PIVOTS; i++) {
            a[i] = row[k + i], row[k + i] = 0, u[i] = upper + start[k + i] + (PIVOTS - 1 - i);
            for (int j = 0; j < i; j++) a[i] += a[j] * u[j][i - PIVOTS];
            a[i] = significant(a[i]);
            sum += a[i] * values[k + i];
        }
        double *rest = row + k + PIVOTS;
        ptrdiff_t shared = width - (PIVOTS - 1);
        for (ptrdiff_t j = 0; j < shared; j++)
            rest[j] += (a[0] * u[0][j] + a[1] * u[1][j]) + (a[2] * u[2][j] + a[3] * u[3][j]);
        for (int i = 1; i < PIVOTS; i++)
            for (ptrdiff_t j = shared; u[i] + j < upper + start[k + i + 1]; j++)
                rest[j] += a[i] * u[i][j];
        k += PIVOTS;
    }
    *value = sum;
}
DISPATCH(substitute,
         (double *restrict row, ptrdiff_t left, ptrdiff_t s, const double *upper,
          const int64_t *start, const double *values, double *value),
         (row, left, s, upper, start, values, value))

#endif

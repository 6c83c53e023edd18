/* Loops over the public header's noise and argmax, compiled for each CPU path. */
#ifndef PTQL_STEP_PARTS_H
#define PTQL_STEP_PARTS_H

#include "common/dispatch.h"
#include "ptql.h"

PTQL_INLINE void fill_noise_body(ptql_stream stream, double half_width, double *out, ptrdiff_t n) {
    for (ptrdiff_t i = 0; i < n; i++) out[i] = ptql_noise(&stream, half_width);
}
DISPATCH(fill_noise, (ptql_stream stream, double half_width, double *out, ptrdiff_t n),
         (stream, half_width, out, n))

/* The words come from before step 0, which no step uses. */
PTQL_INLINE void fill_start_body(ptql_stream stream, double least, double most, double *out,
                                 ptrdiff_t n) {
    for (ptrdiff_t i = 0; i < n; i++) {
        double share = ptql_uniform(ptql_word(ptql_skip(stream, ~(uint64_t)i), PTQL_SLOT_SPARE));
        out[i] = ptql_clamp(least + share * (most - least), least, most);
    }
}
DISPATCH(fill_start, (ptql_stream stream, double least, double most, double *out, ptrdiff_t n),
         (stream, least, most, out, n))

PTQL_INLINE void choose_rows_body(const double *values, ptrdiff_t rows, int width, double epsilon,
                                  double half_width, ptql_stream stream, ptql_entry *scratch,
                                  int64_t *out) {
    for (ptrdiff_t row = 0; row < rows; row++)
        out[row] = ptql_epsilon_greedy(values + row * width, width, epsilon, half_width, &stream,
                                       scratch);
}
DISPATCH(choose_rows,
         (const double *values, ptrdiff_t rows, int width, double epsilon, double half_width,
          ptql_stream stream, ptql_entry *scratch, int64_t *out),
         (values, rows, width, epsilon, half_width, stream, scratch, out))

#endif

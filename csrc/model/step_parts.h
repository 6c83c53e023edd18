/* Loops over the public header's noise and argmax, compiled for each CPU path. */
#ifndef PTQL_STEP_PARTS_H
#define PTQL_STEP_PARTS_H

#include "common/dispatch.h"
#include "ptql.h"

#define WITH_NOISE_LAW(runtime_law, ...) PTQL_WITH_KIND(PTQL_NOISE_LAWS, law, runtime_law, __VA_ARGS__);

PTQL_INLINE void fill_noise_body(ptql_stream stream, int kind, double size, double *out,
                                 ptrdiff_t n) {
    WITH_NOISE_LAW(kind, for (ptrdiff_t i =
        0; i < n; i++) out[i] = ptql_sample_noise(&stream, law, size))
}
DISPATCH(fill_noise, (ptql_stream stream, int kind, double size, double *out, ptrdiff_t n),
         (stream, kind, size, out, n))

PTQL_INLINE void tabulate_law_body(int kind, int cumulative, double *y, ptrdiff_t n) {
    WITH_NOISE_LAW(kind,
        if (cumulative) for (ptrdiff_t i = 0; i < n; i++) y[i] = ptql_noise_cdf(law, y[i]);
        else for (ptrdiff_t i = 0; i < n; i++) y[i] = ptql_noise_density(law, y[i]))
}
DISPATCH(tabulate_law, (int kind, int cumulative, double *y, ptrdiff_t n), (kind, cumulative, y, n))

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

PTQL_INLINE void choose_rows_body(ptql_chooser chooser, const double *values, ptrdiff_t rows,
                                  int width, ptql_stream stream, ptql_entry *scratch, int64_t *out) {
    for (ptrdiff_t row = 0; row < rows; row++)
        out[row] = ptql_choose_unsorted(chooser, values + row * width, width, &stream, scratch);
}
DISPATCH(choose_rows,
         (ptql_chooser chooser, const double *values, ptrdiff_t rows, int width, ptql_stream stream,
          ptql_entry *scratch, int64_t *out),
         (chooser, values, rows, width, stream, scratch, out))

#endif

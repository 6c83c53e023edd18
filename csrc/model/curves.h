/* A valuation's values and slopes over arrays, compiled for each CPU path. */
#ifndef PTQL_CURVES_H
#define PTQL_CURVES_H

#include "common/dispatch.h"
#include "ptql/valuation.h"

#define WITH_VALUATION(runtime_kind, ...) \
    PTQL_WITH_KIND(PTQL_VALUATIONS, kind, runtime_kind, __VA_ARGS__);

#define DEFINE_OVER_ARRAYS(name, function)                                                       \
    PTQL_INLINE void name##_body(const ptql_valuation *f, const double *x, double *out,          \
                                 ptrdiff_t n) {                                                  \
        const ptql_valuation u = *f;                                                             \
        WITH_VALUATION(u.kind, for (ptrdiff_t i = 0; i < n; i++) out[i] = function(kind, &u, x[i])) \
    }                                                                                            \
    DISPATCH(name, (const ptql_valuation *f, const double *x, double *out, ptrdiff_t n),         \
             (f, x, out, n))

DEFINE_OVER_ARRAYS(curve_values, ptql_value_as)
DEFINE_OVER_ARRAYS(curve_slopes, ptql_slope_as)

#endif

/* One polynomial piece of degree 15, at many points. */
#ifndef PTQL_PIECES_H
#define PTQL_PIECES_H

#include "common/dispatch.h"

/* Add weight * p(t) to `out`, where t runs from -1 to 1 as point + offset runs between the edges. */
PTQL_INLINE void add_piece_body(const double *restrict edge, const double *restrict power,
                                const double *restrict point, double offset, double weight,
                                double *restrict out, ptrdiff_t count) {
    const double stretch = 2 / (edge[1] - edge[0]);
    for (ptrdiff_t i = 0; i < count; i++) {
        double t = (point[i] + offset - edge[0]) * stretch - 1, square = t * t;
        double even = power[14], odd = power[15];
        for (int k = 12; k >= 0; k -= 2)
            even = even * square + power[k], odd = odd * square + power[k + 1];
        out[i] += weight * (even + t * odd);
    }
}
DISPATCH(add_piece,
         (const double *restrict edge, const double *restrict power, const double *restrict point,
          double offset, double weight, double *restrict out, ptrdiff_t count),
         (edge, power, point, offset, weight, out, count))

#endif

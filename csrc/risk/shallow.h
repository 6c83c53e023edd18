/* VaR and CVaR of many equally weighted samples whose tails hold only a few atoms.
 *
 * Selection would spend its time starting and finishing. Here each lane takes a sample of its
 * own, and keeps that sample's worst losses in order. */
#ifndef PTQL_RISK_SHALLOW_H
#define PTQL_RISK_SHALLOW_H

#include "select.h"

enum { MOST_DEPTH = 32 };

typedef struct {
    double levels[LANES], excesses[LANES]; /* an excess is not finite if an atom is not */
} cuts;

PTQL_INLINE void keep_worst_body(const table *samples, ptrdiff_t count, double sign, int depth,
                                 cuts *found) {
    const table t = *samples;
    double worst[MOST_DEPTH][LANES], excess[LANES] = {0};
    for (int rank = 0; rank < depth; rank++) EACH_LANE(LANES) worst[rank][lane] = -HUGE_VAL;
    for (ptrdiff_t i = 0; i < count; i++) {
        const double *at = t.data + i * t.stride;
        prefetch_row(at, 2 * LANES * t.row_stride); /* for the samples after the next */
        double x[LANES];
        if (t.row_stride == 1) EACH_LANE(LANES) x[lane] = sign * at[lane];
        else EACH_LANE(LANES) x[lane] = sign * at[lane * t.row_stride];
        for (int rank = depth - 1; rank > 0; rank--) {
            double *own = worst[rank], *before = worst[rank - 1];
            EACH_LANE(LANES) own[lane] = larger(own[lane], smaller(before[lane], x[lane]));
        }
        EACH_LANE(LANES) {
            worst[0][lane] = larger(worst[0][lane], x[lane]);
            excess[lane] += 0 * x[lane];
        }
    }
    for (int rank = 0; rank < depth; rank++)
        EACH_LANE(LANES) excess[lane] += worst[rank][lane] - worst[depth - 1][lane];
    EACH_LANE(LANES) found->levels[lane] = worst[depth - 1][lane];
    EACH_LANE(LANES) found->excesses[lane] = excess[lane];
}
DISPATCH(keep_worst, (const table *samples, ptrdiff_t count, double sign, int depth, cuts *found),
         (samples, count, sign, depth, found))

/* Return how many rows were measured: none if the tail is deep, and none from the first row that
 * holds a NaN or overflows. */
static ptrdiff_t measure_shallow(risk_job *job, table values, ptrdiff_t rows, ptrdiff_t count,
                                 double sign, double tail, int is_conditional, double *out) {
    const ptrdiff_t depth = at_most(allowed_share(tail, is_conditional) * count + 1, count);
    /* A row costs depth * count here, and about as much as 12 * count + 1000 by selection. */
    if (count > TILE || depth > at_most(12 + 1000 / count, MOST_DEPTH)) return 0;
    ptrdiff_t row = 0;
    while (row + LANES <= rows && !job->status) {
        const table samples = from_row(values, row);
        cuts found;
        keep_worst(job->path, &samples, count, sign, depth, &found);
        spend(job, LANES * count);
        for (int lane = 0; lane < LANES; lane++, row++) {
            if (!isfinite(found.excesses[lane])) return row;
            const double beyond = is_conditional ? found.excesses[lane] / (tail * count) : 0;
            out[row] = sign * (found.levels[lane] + beyond) + 0.0;
        }
    }
    return row;
}

#endif

/* The entropic backup -log2(E 2^(-level * x)) / level, for eight state-action pairs at a time. */
#ifndef PTQL_ENTROPIC_SWEEPS_H
#define PTQL_ENTROPIC_SWEEPS_H

#include "dispatch.h"
#include "ptql/arithmetic.h"

enum { LANES = 8 };

/* Unrolled loops reach GCC's weaker straight-line vectoriser. */
#define EACH_LANE _Pragma("GCC unroll 1") for (int lane = 0; lane < LANES; lane++)

/* One outcome of each pair in a block. Short pairs repeat an outcome with probability 0. */
typedef struct {
    double probability[LANES], reward[LANES];
    int32_t next[LANES];
} outcome_column;

/* A risk-seeking backup is an averse one of the negated rewards, so all values carry `sign`.
 *
 * A backup is concave in 1 / level. With `reach` > 0 its tangent is carried too: a rise is how
 * much the tangent gains when 1 / level grows by the fraction `reach`. */
typedef struct {
    const outcome_column *columns;
    const int64_t *first_column; /* of each block */
    const double *future, *future_rise; /* of each state, discounted */
    double *returns;                    /* scratch for the longest block */
    double *q, *rise;                   /* of each lane of each block */
    double level, sign, reach;
} entropic_backup;

PTQL_INLINE void back_up_block(int tangent, const entropic_backup *b, ptrdiff_t block) {
    const outcome_column *columns = b->columns + b->first_column[block];
    const ptrdiff_t count = b->first_column[block + 1] - b->first_column[block];
    double *restrict x = b->returns, *restrict q = b->q + block * LANES;
    double *restrict rise = b->rise + block * LANES;
    double worst[LANES], mass[LANES], whole[LANES], rest[LANES], moment[LANES];
    EACH_LANE worst[lane] = HUGE_VAL, mass[lane] = whole[lane] = rest[lane] = moment[lane] = 0;
    for (ptrdiff_t i = 0; i < count; i++) EACH_LANE {
        double sum = b->sign * columns[i].reward[lane] + b->future[columns[i].next[lane]];
        x[i * LANES + lane] = sum;
        worst[lane] = sum < worst[lane] ? sum : worst[lane];
    }
    /* Powers of two and what is left of each term are summed apart. At a small level the first
     * sum equals the mass exactly, and the second keeps every digit. */
    for (ptrdiff_t i = 0; i < count; i++) EACH_LANE {
        double gap = worst[lane] - x[i * LANES + lane], t = gap * b->level;
        ptql_exp2_parts e = ptql_split_exp2(t > -960 ? t : -960);
        double power = columns[i].probability[lane] * e.scale;
        double left = power * (e.odd / (e.even - e.odd));
        mass[lane] += columns[i].probability[lane];
        whole[lane] += power;
        rest[lane] += left;
        if (tangent)
            moment[lane] +=
                (power + 2 * left) * (b->future_rise[columns[i].next[lane]] + b->reach * gap);
    }
    const double inverse = 1 / b->level;
    EACH_LANE {
        double sum = whole[lane] + 2 * rest[lane];
        double lost = ((whole[lane] - mass[lane]) + 2 * rest[lane]) - (sum - 1);
        double log = ptql_log2(sum) + (sum > 0.5 ? PTQL_LOG2_E * (2 - sum) * lost : 0);
        q[lane] = worst[lane] - log * inverse;
        if (tangent) rise[lane] = moment[lane] / sum - b->reach * (log * inverse);
    }
}

PTQL_INLINE void back_up_body(const entropic_backup *backup, ptrdiff_t from, ptrdiff_t to) {
    const entropic_backup b = *backup;
    if (b.reach > 0)
        for (ptrdiff_t block = from; block < to; block++) back_up_block(1, &b, block);
    else
        for (ptrdiff_t block = from; block < to; block++) back_up_block(0, &b, block);
}
DISPATCH(back_up, (const entropic_backup *b, ptrdiff_t from, ptrdiff_t to), (b, from, to))

#endif

/* The entropic backup -log2(E 2^(-level * x)) / level, for eight state-action pairs at a time. */
#ifndef PTQL_ENTROPIC_SWEEPS_H
#define PTQL_ENTROPIC_SWEEPS_H

#include "common/dispatch.h"
#include "ptql/arithmetic.h"

enum { LANES = 8, BLOCKS_AT_ONCE = 8 };

/* Unrolled loops reach GCC's weaker straight-line vectoriser. */
#define EACH_LANE _Pragma("GCC unroll 1") for (int lane = 0; lane < LANES; lane++)

/* A block holds the first outcome of each of its pairs, then the second, and so on. Short pairs
 * repeat an outcome with probability 0. */
typedef struct {
    int64_t *start; /* of each block */
    double *probability, *reward;
    int32_t *next;
    double *mass, *q, *rise; /* of each lane of each block */
} pair_blocks;

/* A risk-seeking backup is an averse one of the negated rewards, so `future` carries `sign`.
 *
 * A backup is concave in 1 / level. With `reach` > 0 its tangent is carried too: a rise is how
 * much the tangent gains when 1 / level grows by the fraction `reach`. */
typedef struct {
    const double *future, *future_rise; /* of each state, discounted */
    double *scratch;                    /* for twice the outcomes of BLOCKS_AT_ONCE blocks */
    double level, sign, reach;
} entropic_backup;

PTQL_INLINE void gather(double *restrict out, const double *restrict table,
                        const int32_t *restrict index, ptrdiff_t count) {
    for (ptrdiff_t i = 0; i < count; i++) out[i] = table[index[i]];
}

PTQL_INLINE double lesser(double a, double b) { return a < b ? a : b; }

/* Each stage runs over several blocks, so that no block waits for its own divisions. */
PTQL_INLINE void back_up_as(int tangent, const pair_blocks p, const entropic_backup b,
                            ptrdiff_t from, ptrdiff_t blocks) {
    const int64_t *start = p.start + from, count = start[blocks] - start[0];
    const double *restrict probability = p.probability + start[0];
    const double *restrict reward = p.reward + start[0];
    double *restrict x = b.scratch, *restrict later_rise = b.scratch + count;
    double worsts[BLOCKS_AT_ONCE * LANES], sums[BLOCKS_AT_ONCE * LANES];
    double losts[BLOCKS_AT_ONCE * LANES], moments[BLOCKS_AT_ONCE * LANES];
    gather(x, b.future, p.next + start[0], count);
    for (ptrdiff_t i = 0; i < count; i++) x[i] += b.sign * reward[i];
    if (tangent) gather(later_rise, b.future_rise, p.next + start[0], count);
    for (ptrdiff_t block = 0; block < blocks; block++) {
        /* The running minimum lives in memory, so it takes four outcomes at each update. */
        double *restrict worst = worsts + block * LANES;
        const double *row = x + start[block] - start[0];
        const double *last = x + start[block + 1] - start[0] - LANES;
        EACH_LANE worst[lane] = last[lane];
        for (; row + 2 * LANES < last; row += 4 * LANES)
            EACH_LANE worst[lane] =
                lesser(worst[lane], lesser(lesser(row[lane], row[LANES + lane]),
                                           lesser(row[2 * LANES + lane], row[3 * LANES + lane])));
        for (; row < last; row += LANES) EACH_LANE worst[lane] = lesser(worst[lane], row[lane]);
    }
    /* Powers of two and what is left of each term are summed apart. At a small level the first
     * sum equals the mass exactly, and the second keeps every digit. */
    for (ptrdiff_t block = 0; block < blocks; block++) {
        double whole[LANES], rest[LANES], moment[LANES];
        EACH_LANE whole[lane] = rest[lane] = moment[lane] = 0;
        for (ptrdiff_t i = start[block] - start[0]; i < start[block + 1] - start[0]; i += LANES)
            EACH_LANE {
                double gap = worsts[block * LANES + lane] - x[i + lane], t = gap * b.level;
                ptql_exp2_parts e = ptql_split_exp2(t > -960 ? t : -960);
                double power = probability[i + lane] * e.scale;
                double left = power * (e.odd / (e.even - e.odd));
                whole[lane] += power;
                rest[lane] += left;
                if (tangent)
                    moment[lane] += (power + 2 * left) * (later_rise[i + lane] + b.reach * gap);
            }
        EACH_LANE {
            double sum = sums[block * LANES + lane] = whole[lane] + 2 * rest[lane];
            double mass = p.mass[(from + block) * LANES + lane];
            losts[block * LANES + lane] = ((whole[lane] - mass) + 2 * rest[lane]) - (sum - 1);
            moments[block * LANES + lane] = moment[lane];
        }
    }
    const double inverse = 1 / b.level;
    double *restrict q = p.q + from * LANES, *restrict rise = p.rise + from * LANES;
    for (ptrdiff_t i = 0; i < blocks * LANES; i++) {
        double mended = sums[i] > 0.5 ? PTQL_LOG2_E * (2 - sums[i]) * losts[i] : 0;
        double drop = (ptql_log2(sums[i]) + mended) * inverse;
        q[i] = b.sign * (worsts[i] - drop);
        if (tangent) rise[i] = moments[i] / sums[i] - b.reach * drop;
    }
}

/* At most BLOCKS_AT_ONCE blocks. */
PTQL_INLINE void back_up_body(const pair_blocks *p, const entropic_backup *b, ptrdiff_t from,
                              ptrdiff_t blocks) {
    if (b->reach > 0) back_up_as(1, *p, *b, from, blocks);
    else back_up_as(0, *p, *b, from, blocks);
}
DISPATCH(back_up, (const pair_blocks *p, const entropic_backup *b, ptrdiff_t from, ptrdiff_t blocks),
         (p, b, from, blocks))

#endif

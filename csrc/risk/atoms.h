/* Weighted atoms, and passes over them that vectorise and can be interrupted. */
#ifndef PTQL_RISK_ATOMS_H
#define PTQL_RISK_ATOMS_H

#include <stdlib.h>

#include "common/dispatch.h"
#include "ptql/arithmetic.h"

/* Each lane keeps a sum of its own, which fixes the order of additions on every CPU path. */
enum { LANES = 16, TILE = 64 * LANES, WORK_BETWEEN_POLLS = 1 << 25 };
enum { LINE = 8 }; /* doubles in a cache line */
enum { RUNNING, INTERRUPTED, OUT_OF_MEMORY };

typedef struct {
    const double *values;
    const double *weights; /* all above zero; NULL stands for ones */
    ptrdiff_t count;
    double mass;  /* the sum of the weights */
    double scale; /* a signed power of two: atom i is the loss scale * values[i] */
} atoms;

typedef struct {
    const double *data;
    ptrdiff_t row_stride, stride; /* in doubles */
} table;

static inline table from_row(table t, ptrdiff_t row) {
    if (t.data) t.data += row * t.row_stride;
    return t;
}

typedef struct {
    int path, status;
    int (*interrupted)(void);
    int64_t work, polled_at; /* in visits to an atom */
} risk_job;

static inline risk_job new_job(int path, int (*interrupted)(void)) {
    return (risk_job){path, RUNNING, interrupted, 0, 0};
}

static inline void spend(risk_job *job, ptrdiff_t work) {
    job->work += work;
    if (PTQL_RARELY(job->work - job->polled_at > WORK_BETWEEN_POLLS) && job->status == RUNNING) {
        job->polled_at = job->work;
        if (job->interrupted()) job->status = INTERRUPTED;
    }
}

static inline double *allocate(risk_job *job, ptrdiff_t count) {
    double *room = malloc(count * sizeof(double));
    if (!room && job->status == RUNNING) job->status = OUT_OF_MEMORY;
    return room;
}

PTQL_INLINE double smaller(double a, double b) { return a < b ? a : b; }
PTQL_INLINE double larger(double a, double b) { return a > b ? a : b; }
PTQL_INLINE double added(double a, double b) { return a + b; }
PTQL_INLINE ptrdiff_t at_most(ptrdiff_t a, ptrdiff_t b) { return a < b ? a : b; }

/* Left whole, a short loop becomes a few vector operations; unrolled first, it stays scalar.
 * Clang's cost model declines such loops unless it is given their width. The hint also lets it
 * reorder a sum over the lanes, so each lane must keep to its own. */
#if defined(__clang__)
#pragma clang diagnostic ignored "-Wpass-failed" /* some copies of a loop stay scalar */
#define EACH_LANE(count)                                             \
    _Pragma("clang loop vectorize_width(8) interleave_count(2)") \
    for (int lane = 0; lane < (count); lane++)
#else
#define EACH_LANE(count) _Pragma("GCC unroll 1") for (int lane = 0; lane < (count); lane++)
#endif

PTQL_INLINE double fold(double (*join)(double, double), const double *lanes) {
    double four[4];
    for (int i = 0; i < 4; i++)
        four[i] = join(join(lanes[i], lanes[i + 8]), join(lanes[i + 4], lanes[i + 12]));
    return join(join(four[0], four[2]), join(four[1], four[3]));
}

/* The address may lie past the array, so it is worked out as an integer. */
PTQL_INLINE void prefetch_row(const double *from, ptrdiff_t ahead) {
    for (int lane = 0; lane < LANES; lane += LINE)
        __builtin_prefetch((const void *)((uintptr_t)from + (ahead + lane) * sizeof(double)));
}

#define EACH_IN_ROW(count, WEIGHT, ...)                                             \
    EACH_LANE(count) {                                                              \
        const double x = tile.scale * tile.values[row * LANES + lane], w = WEIGHT;  \
        __VA_ARGS__                                                                 \
    }
#define EACH_WEIGHING(WEIGHT, ...)                                                  \
    {                                                                               \
        ptrdiff_t row = 0;                                                          \
        for (; row < tile.count / LANES; row++) {                                   \
            prefetch_row(tile.values + row * LANES, TILE);                          \
            if (tile.weights) prefetch_row(tile.weights + row * LANES, TILE);       \
            EACH_IN_ROW(LANES, WEIGHT, __VA_ARGS__)                                 \
        }                                                                           \
        EACH_IN_ROW(tile.count % LANES, WEIGHT, __VA_ARGS__)                        \
    }
/* Run statements on each atom of `tile`, as the loss `x` of weight `w` at `row` and `lane`. */
#define EACH_ATOM(...)                                                              \
    if (tile.weights) EACH_WEIGHING(tile.weights[row * LANES + lane], __VA_ARGS__)  \
    else EACH_WEIGHING(1, __VA_ARGS__)

/* Given `NAME_body(atoms tile, STATE *)`, define NAME_all(job, atoms, STATE *). */
#define PASS(name, STATE)                                                                  \
    PTQL_INLINE void name##_tile_body(const atoms *all, ptrdiff_t start, STATE *state) {   \
        const atoms tile = {all->values + start, all->weights ? all->weights + start : NULL, \
                            at_most(TILE, all->count - start), 0, all->scale};             \
        name##_body(tile, state);                                                          \
    }                                                                                      \
    DISPATCH(name##_tile, (const atoms *all, ptrdiff_t start, STATE *state), (all, start, state)) \
    static inline void name##_all(risk_job *job, const atoms *all, STATE *state) {         \
        for (ptrdiff_t start = 0; start < all->count && !job->status; start += TILE) {     \
            name##_tile(job->path, all, start, state);                                     \
            spend(job, at_most(TILE, all->count - start));                                 \
        }                                                                                  \
    }

typedef struct {
    double least, most, sum; /* the sum is not finite if an atom is not */
} summary;

PTQL_INLINE void survey_body(const atoms tile, summary *s) {
    double least[LANES], most[LANES], sum[LANES];
    EACH_LANE(LANES) least[lane] = HUGE_VAL, most[lane] = -HUGE_VAL, sum[lane] = 0;
    EACH_ATOM(least[lane] = smaller(least[lane], x); most[lane] = larger(most[lane], x);
              sum[lane] += w * x;)
    s->least = smaller(s->least, fold(smaller, least));
    s->most = larger(s->most, fold(larger, most));
    s->sum += fold(added, sum);
}
PASS(survey, summary)

static summary survey(risk_job *job, const atoms *a) {
    summary s = {HUGE_VAL, -HUGE_VAL, 0};
    survey_all(job, a, &s);
    return s;
}

#define SHRINK 0x1p-224

/* What to multiply the scale by, so that sums neither overflow nor underflow. */
static double scale_factor(summary s) {
    double size = larger(s.most, -s.least);
    return size > 0x1p800 ? SHRINK : size > 0 && size < 0x1p-200 ? 0x1p900 : 1;
}

/* How far a tail mass may be from the mass of some atoms and still mean exactly those atoms:
 * the rounding of their sum, and that of a tail written as 1 - 0.9. */
static inline double tail_slack(double tail) { return 1e-12 * tail + smaller(2e-16, 1e-6 * tail); }

#endif

/* Apply a measure to each row of a strided table of samples. */
#ifndef PTQL_RISK_ROWS_H
#define PTQL_RISK_ROWS_H

#include "moments.h"
#include "select.h"
#include "shallow.h"

enum { VAR, CVAR, EVAR, ENTROPIC, MEAN_PLUS_DEVIATION, DEVIATION };
/* Strided rows are gathered in blocks, so that each cache line is read once. */
enum { BLOCK = 32 };

typedef struct {
    int measure, omit_nan;
    double parameter;
    double sign; /* 1 for losses, -1 for rewards */
} request;

static double measure_atoms(risk_job *job, const request *r, atoms a) {
    switch (r->measure) {
    case VAR: return value_at_risk(job, a, r->parameter);
    case CVAR: return conditional_value_at_risk(job, a, r->parameter);
    case EVAR: return entropic_value_at_risk(job, a, r->parameter);
    case ENTROPIC: return entropic_risk(job, a, r->parameter);
    case MEAN_PLUS_DEVIATION: return mean_plus_deviation(job, a, r->parameter);
    default: return standard_deviation(job, a);
    }
}

static summary weigh(risk_job *job, const double *weights, ptrdiff_t count) {
    return weights ? survey(job, &(atoms){weights, NULL, count, 0, 1}) : (summary){1, 1, count};
}

/* What to multiply weights by, to bring them toward a size at which no sum overflows. */
static double weight_factor(summary weights) {
    return weights.most > 0x1p64 ? 0x1p-128 : weights.most < 0x1p-64 ? 0x1p128 : 1;
}

/* Copy to `room` the atoms that count, or none if a value is neither finite nor to be omitted. */
static atoms keep_counted(risk_job *job, atoms a, int omit_nan, double factor, double *room,
                          double *weights) {
    ptrdiff_t count = 0;
    int invalid = 0;
    for (ptrdiff_t start = 0; start < a.count && !job->status; start += TILE) {
        for (ptrdiff_t i = start; i < at_most(start + TILE, a.count); i++) {
            double x = a.values[i], w = weights ? factor * a.weights[i] : 1;
            invalid |= omit_nan ? fabs(x) == HUGE_VAL : !(fabs(x) < HUGE_VAL);
            room[count] = x;
            if (weights) weights[count] = w;
            count += (w > 0) & (x == x);
        }
        spend(job, TILE);
    }
    return (atoms){room, weights, invalid ? 0 : count, 0, a.scale};
}

/* NaN for a row that is not valid. */
static double measure_row(risk_job *job, const request *r, atoms a, summary weights) {
    if (!(weights.least >= 0 && weights.most < HUGE_VAL) || isnan(weights.sum)) return NAN;
    double result = NAN, factor = 1;
    if (weights.least > 0 && weight_factor(weights) == 1) {
        result = measure_atoms(job, r, a);
        if (!isnan(result) || !r->omit_nan) return result;
    }
    double *room = allocate(job, a.weights ? 2 * a.count : a.count);
    if (!room) return NAN;
    double *kept_weights = a.weights ? room + a.count : NULL;
    do {
        a = keep_counted(job, a, r->omit_nan, factor, room, kept_weights);
        weights = weigh(job, a.weights, a.count);
        a.mass = weights.sum, factor = weight_factor(weights);
    } while (a.count && factor != 1 && weights.most < HUGE_VAL);
    if (a.count) result = measure_atoms(job, r, a);
    free(room);
    return result;
}

PTQL_INLINE void copy_columns(table t, ptrdiff_t rows, ptrdiff_t start, ptrdiff_t width,
                              double *room, ptrdiff_t count) {
    for (ptrdiff_t row = 0; row < rows; row++)
        for (ptrdiff_t i = 0; i < width; i++)
            room[row * count + start + i] = t.data[row * t.row_stride + (start + i) * t.stride];
}

/* Return the first rows with unit stride, in `room` if they had to be copied. */
static table gather(risk_job *job, table t, ptrdiff_t rows, ptrdiff_t count, double *room) {
    if (!room) return t;
    ptrdiff_t start = 0;
    for (; start + 2 * LINE <= count && !job->status; start += LINE) {
        for (ptrdiff_t i = start + LINE; i < start + 2 * LINE; i++)
            for (ptrdiff_t row = 0; row < rows; row += LINE)
                __builtin_prefetch(&t.data[row * t.row_stride + i * t.stride]);
        copy_columns(t, rows, start, LINE, room, count);
        spend(job, LINE * rows);
    }
    if (!job->status) copy_columns(t, rows, start, count - start, room, count);
    return (table){room, count, 1};
}

static double *room_to_gather(risk_job *job, table t, ptrdiff_t rows, ptrdiff_t count) {
    return t.data && t.stride != 1 ? allocate(job, at_most(rows, BLOCK) * count) : NULL;
}

/* Stops at the first row that is not valid, and returns its place; otherwise `rows`. */
static ptrdiff_t measure_rows(risk_job *job, const request *r, table values, table weights,
                              ptrdiff_t rows, ptrdiff_t count, double *out) {
    ptrdiff_t first = 0;
    if (!weights.data && (r->measure == VAR || r->measure == CVAR))
        first = measure_shallow(job, values, rows, count, r->sign, r->parameter, r->measure == CVAR,
                                out);
    double *value_room = room_to_gather(job, values, rows, count);
    double *weight_room = room_to_gather(job, weights, rows, count);
    summary weighed = {0, 0, 0};
    table v = values, w = weights;
    ptrdiff_t row = first;
    for (; row < rows; row++) {
        const ptrdiff_t inner = (row - first) % BLOCK;
        if (inner == 0) {
            v = gather(job, from_row(values, row), at_most(BLOCK, rows - row), count, value_room);
            w = gather(job, from_row(weights, row), at_most(BLOCK, rows - row), count, weight_room);
        }
        if (job->status) break;
        const double *own_weights = from_row(w, inner).data;
        if (row == first || weights.row_stride) weighed = weigh(job, own_weights, count);
        const atoms a = {from_row(v, inner).data, own_weights, count, weighed.sum, r->sign};
        out[row] = measure_row(job, r, a, weighed) + 0.0; /* which turns -0 into 0 */
        if (isnan(out[row])) break;
        spend(job, FEW);
    }
    free(value_room);
    free(weight_room);
    return row;
}

#endif

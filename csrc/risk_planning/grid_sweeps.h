/* Backward induction on functions of a whole-numbered threshold k, one row of cells a state.
 *
 * A row holds the chance that the rest of the return equals k, the chance that it falls short
 * of k, or its expected shortfall. Left of its cells a row is 0. Right of them it goes on as a
 * line of slope 0 or 1, and TILE cells of padding on each side let a tile be read anywhere. */
#ifndef PTQL_GRID_SWEEPS_H
#define PTQL_GRID_SWEEPS_H

#include "common/dispatch.h"
#include "ptql/arithmetic.h"

enum { TILE = 32, LEAF = 4 * TILE, DEPTH = 6, SPAN = LEAF << DEPTH };

#define NEGLIGIBLE 1e-280 /* dropped, because subnormal numbers are slow */
#define EACH_CELL for (int i = 0; i < TILE; i++)

/* An outcome's share of a row: probability * cells[k - origin]. */
typedef struct {
    const double *cells;
    int64_t origin, count;
    double probability;
} term;

/* An action that may be the best somewhere in a span, with its values at the span's two ends. */
typedef struct {
    const term *terms, *end;
    double first, last;
    int32_t action;
} contender;

/* Thresholds count from the row's first cell. */
typedef struct {
    double *cells;
    uint8_t *narrow; /* the chosen actions go here or to `wide`, or nowhere */
    int32_t *wide;
    double slope;
    int path;
} row_job;

PTQL_INLINE const double *locate(const term *t, int64_t k, double *beyond) {
    int64_t place = k - t->origin, inside = place < t->count ? place : t->count;
    *beyond += t->probability * (double)(place - inside);
    return t->cells + (inside > -TILE ? inside : -TILE);
}

PTQL_INLINE double value_at(const contender *c, int64_t k, double slope) {
    double sum = 0, beyond = 0;
    for (const term *t = c->terms; t < c->end; t++) sum += t->probability * *locate(t, k, &beyond);
    return sum + slope * beyond;
}

PTQL_INLINE void tile_at(const contender *c, int64_t k, double slope, double *restrict out) {
    double sum[TILE], beyond = 0;
    const double *first = locate(c->terms, k, &beyond);
    EACH_CELL sum[i] = c->terms->probability * first[i];
    for (const term *t = c->terms + 1; t < c->end; t++) {
        const double *cells = locate(t, k, &beyond), probability = t->probability;
        __asm__ volatile(""); /* or GCC merges terms into a scalar loop, at a third of the speed */
        EACH_CELL sum[i] += probability * cells[i];
    }
    EACH_CELL out[i] = (sum[i] < NEGLIGIBLE ? 0 : sum[i]) + slope * beyond;
}

/* Whole tiles are written, so the cells and the actions need TILE spare places after them. */
PTQL_INLINE void fill_body(const row_job *job, const contender *c, ptrdiff_t count, int64_t from,
                           int64_t to) {
    const row_job row = *job;
    for (int64_t k = from; k < to; k += TILE) {
        double *restrict best = row.cells + k, rival[TILE];
        int32_t chosen[TILE];
        tile_at(c, k, row.slope, best);
        EACH_CELL chosen[i] = c->action;
        for (const contender *other = c + 1; other < c + count; other++) {
            const int32_t action = other->action;
            tile_at(other, k, row.slope, rival);
            EACH_CELL {
                chosen[i] = rival[i] < best[i] ? action : chosen[i];
                best[i] = rival[i] < best[i] ? rival[i] : best[i];
            }
        }
        if (row.narrow) EACH_CELL row.narrow[k + i] = (uint8_t)chosen[i];
        if (row.wide) EACH_CELL row.wide[k + i] = chosen[i];
    }
}
DISPATCH(fill, (const row_job *job, const contender *c, ptrdiff_t count, int64_t from, int64_t to),
         (job, c, count, from, to))

/* Rows rise with k, by at most 1 a cell, so the ends of a span rule most actions out of it. */
static ptrdiff_t prune(contender *c, ptrdiff_t count, int64_t width, double slope) {
    ptrdiff_t champion = 0, kept = 0;
    for (ptrdiff_t i = 1; i < count; i++)
        if (c[i].last < c[champion].last) champion = i;
    const double first = c[champion].first, last = c[champion].last;
    for (ptrdiff_t i = 0; i < count; i++) {
        int beaten = c[i].first >= last || (slope > 0 && c[i].last >= first + (double)width);
        if (i == champion || !beaten) c[kept++] = c[i];
    }
    return kept;
}

static void halve(const row_job *job, contender *c, ptrdiff_t count, int64_t from, int64_t to) {
    count = prune(c, count, to - from, job->slope);
    if (count == 1 || to - from <= LEAF) {
        fill(job->path, job, c, count, from, to);
        return;
    }
    const int64_t middle = from + (to - from + 2 * TILE - 1) / (2 * TILE) * TILE;
    for (ptrdiff_t i = 0; i < count; i++) {
        c[count + i] = c[i];
        c[i].first = c[count + i].last = value_at(c + i, middle, job->slope);
    }
    halve(job, c + count, count, from, middle);
    halve(job, c, count, middle, to);
}

/* Fill up to SPAN cells with the least of the contenders. `c` has room for DEPTH + 2 lists. */
static void fill_least(const row_job *job, contender *c, ptrdiff_t count, int64_t from,
                       int64_t to) {
    if (count == 1 || to - from <= TILE) {
        fill(job->path, job, c, count, from, to);
        return;
    }
    for (ptrdiff_t i = 0; i < count; i++) {
        c[count + i] = c[i];
        c[count + i].first = value_at(c + i, from, job->slope);
        c[count + i].last = value_at(c + i, to, job->slope);
    }
    halve(job, c + count, count, from, to);
}

#endif

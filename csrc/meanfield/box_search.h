/* Find every fixed point of a small map in a box, by pruning and bisecting it.
 *
 * A box goes when monotonicity or an affine expansion shows it empty, or when Krawczyk's test shows
 * that it holds exactly one fixed point. It is undecided once only rounding stands in the way. */
#ifndef PTQL_BOX_SEARCH_H
#define PTQL_BOX_SEARCH_H

#include "meanfield/expansion.h"

#define NEGLIGIBLE_SIZE 1e-150 /* an unknown below this counts as 0 */
#define WIDE_RATIO 1e3         /* a side whose ends differ by more is split on a log scale */

enum { EMPTY, SPLIT, FOUND, UNDECIDED };

#define BLOCK 8 /* rows of an inverse are padded to whole blocks, which vectorise without a tail */

PTQL_INLINE ptrdiff_t padded(ptrdiff_t n) { return (n + BLOCK - 1) / BLOCK * BLOCK; }

/* Invert a matrix whose rows have a size near 1 by Gauss-Jordan elimination, if it is regular. */
PTQL_INLINE void invert_body(ptrdiff_t n, const double *matrix, double *inverse, int *regular) {
    ptrdiff_t half = padded(n), width = 2 * half;
    double a[2 * SQUARE], row[BLOCK];
    memset(a, 0, n * width * sizeof(double));
    for (ptrdiff_t i = 0; i < n; i++) {
        for (ptrdiff_t j = 0; j < n; j++) a[i * width + j] = matrix[i * n + j];
        a[i * width + half + i] = 1;
    }
    for (ptrdiff_t k = 0; k < n; k++) {
        ptrdiff_t pivot = k;
        for (ptrdiff_t i = k + 1; i < n; i++)
            pivot = fabs(a[i * width + k]) > fabs(a[pivot * width + k]) ? i : pivot;
        if (!(*regular = fabs(a[pivot * width + k]) > 1e-14)) return;
        double scale = 1 / a[pivot * width + k], factor[MOST_UNKNOWNS];
        for (ptrdiff_t i = 0; i < n; i++) factor[i] = a[(i == pivot ? k : i) * width + k];
        for (ptrdiff_t from = k / BLOCK * BLOCK; from < width; from += BLOCK) {
            for (int j = 0; j < BLOCK; j++) row[j] = a[pivot * width + from + j] * scale;
            memmove(a + pivot * width + from, a + k * width + from, BLOCK * sizeof(double));
            for (ptrdiff_t i = 0; i < n; i++)
#pragma GCC unroll 1
                for (int j = 0; j < BLOCK; j++) a[i * width + from + j] -= factor[i] * row[j];
            memcpy(a + k * width + from, row, BLOCK * sizeof(double));
        }
    }
    for (ptrdiff_t i = 0; i < n; i++)
        for (ptrdiff_t j = 0; j < n; j++) inverse[i * n + j] = a[i * width + half + j];
}
DISPATCH(invert, (ptrdiff_t n, const double *matrix, double *inverse, int *regular),
         (n, matrix, inverse, regular))

PTQL_INLINE double flushed(double x) { return fabs(x) < NEGLIGIBLE_SIZE ? 0 : x; }

/* A NaN cuts nothing. Return whether anything is left. */
PTQL_INLINE int cut(box *b, ptrdiff_t i, double low, double high) {
    b->low[i] = flushed(greater(b->low[i], low));
    b->high[i] = flushed(lesser(b->high[i], high));
    return b->low[i] <= b->high[i];
}

/* A monotone G maps a box into [G(low), G(high)]. Return whether anything is left. */
static int prune_by_order(const problem *s, box *b) {
    double image[MOST_UNKNOWNS];
    if (!is_monotone(s)) return 1;
    bound_image(s, b->low, -1, image);
    for (ptrdiff_t i = 0; i < s->size; i++)
        if (!cut(b, i, image[i], HUGE_VAL)) return 0;
    bound_image(s, b->high, 1, image);
    for (ptrdiff_t i = 0; i < s->size; i++)
        if (!cut(b, i, -HUGE_VAL, image[i])) return 0;
    return 1;
}

/* How far G(x) - x can be from its expansion, in row i. */
PTQL_INLINE double error_of(const expansion *e, ptrdiff_t i) {
    return (1 + VALUE_ERROR) * e->remainder[i] + e->rounding[i] +
           4 * DBL_EPSILON * (fabs(e->centre[i]) + e->radius[i]);
}

/* Cut the box down to Krawczyk's, and fill `needed` with the radius that would hold all of that.
 * Return FOUND if the expansion's own radius does. */
static int prune_by_newton(const problem *s, const expansion *e, box *b, double *needed) {
    ptrdiff_t n = s->size;
    double matrix[SQUARE], inverse[SQUARE], drift[MOST_UNKNOWNS], error[MOST_UNKNOWNS];
    int regular = 0, inside = 1, left = 1, stuck = 0;
    for (ptrdiff_t i = 0; i < n; i++) { /* in units of the radius, with rows of size 1 */
        double size = 0, *row = matrix + i * n;
        for (ptrdiff_t j = 0; j < n; j++) {
            row[j] = ((i == j) - e->slope[i * n + j]) * e->radius[j];
            size += fabs(row[j]);
        }
        size += e->radius[i];
        drift[i] = e->image[i] - e->centre[i], error[i] = error_of(e, i);
        needed[i] = size + fabs(drift[i]) + error[i];
        if (e->radius[i] > 0) {
            stuck |= !(needed[i] < 1e280); /* far out, a steep curve overflows */
            for (ptrdiff_t j = 0; j < n; j++) row[j] /= size;
            drift[i] /= size, error[i] = error[i] / size + 1e-13;
        } else { /* this unknown is a single number, and G must leave it so */
            inside &= (needed[i] = flushed(needed[i])) == 0;
            memset(row, 0, n * sizeof(double));
            row[i] = 1, drift[i] = error[i] = 0;
        }
    }
    if (!stuck) invert(s->p.path, n, matrix, inverse, &regular);
    if (!regular) return SPLIT;
    for (ptrdiff_t i = 0; i < n; i++) {
        if (!(e->radius[i] > 0)) continue;
        double step = inner_product(inverse + i * n, drift, n), spread = 0;
        for (ptrdiff_t j = 0; j < n; j++)
            spread += fabs(inverse[i * n + j]) * (error[j] + 1e-13 * fabs(drift[j]));
        inside &= fabs(step) + spread < 1;
        step *= e->radius[i], spread = spread * e->radius[i] + 2 * DBL_EPSILON * fabs(e->centre[i]);
        needed[i] = fabs(step) + spread;
        left &= cut(b, i, e->centre[i] + (step - spread), e->centre[i] + (step + spread));
    }
    return !left ? EMPTY : inside ? FOUND : SPLIT;
}

/* Cut each side of the box by each row of the expansion. Return whether anything is left. */
static int prune_by_rows(const problem *s, const expansion *e, box *b) {
    ptrdiff_t n = s->size;
    for (ptrdiff_t i = 0; i < n; i++) {
        double row[MOST_UNKNOWNS], level = e->image[i] - e->centre[i];
        double room = error_of(e, i) + NEGLIGIBLE_SIZE;
        for (ptrdiff_t j = 0; j < n; j++) {
            row[j] = e->slope[i * n + j] - (i == j);
            level += row[j] * ((b->low[j] + b->high[j]) / 2 - e->centre[j]);
            room += fabs(row[j]) * ((b->high[j] - b->low[j]) / 2 +
                                    1e-15 * (100 * e->radius[j] + fabs(e->centre[j])));
        }
        double spare = room - fabs(level); /* how far the row may be from its most favourable */
        if (!(room < 1e280 && fabs(level) < 1e280)) continue;
        if (spare < 0) return 0;
        for (ptrdiff_t j = 0; j < n; j++) {
            if (!(fabs(row[j]) * (b->high[j] - b->low[j]) > spare)) continue;
            if (row[j] * copysign(1, level) > 0)
                cut(b, j, -HUGE_VAL, b->low[j] + spare / fabs(row[j]));
            else cut(b, j, b->high[j] - spare / fabs(row[j]), HUGE_VAL);
        }
    }
    return 1;
}

static int prune_by_bands(const problem *s, box *b, expansion *e, double *terms) {
    box range;
    double needed[MOST_UNKNOWNS];
    expand_by_bands(s, b, e, &range, terms);
    for (ptrdiff_t i = 0; i < s->size; i++)
        if (!cut(b, i, range.low[i], range.high[i])) return 0;
    return prune_by_rows(s, e, b) && prune_by_newton(s, e, b, needed) != EMPTY;
}

/* Whether G is affine on the box to within rounding, so that no split can tell more. */
static int is_affine(const problem *s, const expansion *e) {
    for (ptrdiff_t i = 0; i < s->size; i++)
        if (!(e->remainder[i] <= 4 * e->rounding[i] && e->rounding[i] < 1e280)) return 0;
    return 1;
}

/* Whether the sides together shrank to `total` of their length, or one of them to `each`. */
static int shrank(const problem *s, const box *before, const box *b, double total, double each) {
    double was = 0, is = 0;
    for (ptrdiff_t i = 0; i < s->size; i++) {
        double old = before->high[i] - before->low[i], side = b->high[i] - b->low[i];
        if (side < each * old && old > 1e3 * DBL_EPSILON * fabs(b->low[i])) return 1;
        was += old, is += side;
    }
    return is < total * was;
}

/* Make the box a tight enclosure of the one fixed point that the expansion has proved, and return
 * whether that worked. */
static int tighten(const problem *s, box *b, expansion *e) {
    double needed[MOST_UNKNOWNS];
    for (ptrdiff_t i = 0; i < s->size; i++) /* it may lie outside the box */
        b->low[i] = e->centre[i] - e->radius[i], b->high[i] = e->centre[i] + e->radius[i];
    prune_by_newton(s, e, b, needed);
    for (int round = 0; round < 3000; round++) {
        box before = *b;
        cover(s, b, e);
        expand_by_slopes(s, e);
        if (prune_by_newton(s, e, b, needed) == EMPTY) *b = before;
        if (!shrank(s, &before, b, 0, is_affine(s, e) ? 0.01 : 0.99)) break;
    }
    for (ptrdiff_t i = 0; i < s->size && !is_affine(s, e); i++)
        if (b->high[i] - b->low[i] > 1e-9 * (fabs(b->low[i]) + s->unit)) return 0;
    return 1;
}

/* Run Krawczyk's test while it shrinks the box. It starts from a wider box, so that it can succeed
 * for a fixed point on a wall, and widens that up to `tries` times where rounding needs room. */
static int isolate(const problem *s, box *b, expansion *e, int tries) {
    double needed[MOST_UNKNOWNS] = {0};
    for (;;) {
        box before = *b;
        if (!prune_by_order(s, b)) return EMPTY;
        cover(s, b, e);
        for (ptrdiff_t i = 0; i < s->size; i++)
            e->radius[i] = greater(1.04 * e->radius[i] + 64 * VALUE_ERROR * fabs(e->centre[i]),
                                   lesser(1.5 * needed[i], 1e6 * (e->radius[i] + e->rounding[i])));
        expand_by_slopes(s, e);
        int verdict = prune_by_newton(s, e, b, needed);
        if (verdict == FOUND && !tighten(s, b, e)) {
            *b = before;
            return SPLIT;
        }
        if (verdict != SPLIT) return verdict;
        if (shrank(s, &before, b, 0.7, 0.01)) memset(needed, 0, sizeof needed);
        else if (tries-- <= 0) return SPLIT;
    }
}

PTQL_INLINE double far_end(const box *b, ptrdiff_t j) {
    return b->high[j] > -b->low[j] ? b->high[j] : b->low[j];
}

PTQL_INLINE double least_size(const box *b, ptrdiff_t j) {
    return greater(0, greater(b->low[j], -b->high[j]));
}

/* Where to split side j: in the middle, unless it runs from the unit to far beyond, or from well
 * below the unit to 0. */
static double split_point(const problem *s, const box *b, ptrdiff_t j) {
    double far = far_end(b, j), near = least_size(b, j), inner = greater(near, s->unit);
    if (fabs(far) > WIDE_RATIO * inner) return copysign(sqrt(fabs(far)) * sqrt(inner), far);
    if (WIDE_RATIO * fabs(far) < s->unit && WIDE_RATIO * near < fabs(far)) return far / 16;
    return (b->low[j] + b->high[j]) / 2;
}

/* The side with the most effect on G, or -1 if each is as short as rounding lets it matter. */
static ptrdiff_t side_to_split(const problem *s, const box *b, const expansion *e,
                               const double *terms) {
    ptrdiff_t n = s->size, which = -1;
    double best = 0, least[MOST_UNKNOWNS] = {0}, effect[MOST_UNKNOWNS] = {0}, size[MOST_UNKNOWNS];
    for (ptrdiff_t j = 0; j < n; j++)
        least[j] = least_size(b, j), size[j] = greater(fabs(far_end(b, j)), s->unit);
    fill_table(s, least, NULL);
    for (ptrdiff_t pair = 0; pair < s->states * s->p.actions; pair++) {
        double per_rounding = 1 / greater(s->rounding[pair], 1e-200);
        for (ptrdiff_t j = 0; j < n; j++)
            effect[j] = greater(effect[j], s->inner[pair * n + j] * per_rounding);
    }
    for (ptrdiff_t j = 0; j < n; j++) {
        double weight = 1, side = b->high[j] - b->low[j];
        if (side * effect[j] <= 16 || side <= 16 * VALUE_ERROR * greater(terms[j], least[j]))
            continue;
        for (ptrdiff_t i = 0; i < n; i++)
            weight += lesser(1e100, fabs(e->slope[i * n + j]) * (size[j] / size[i]));
        if (weight * side / size[j] > best) best = weight * side / size[j], which = j;
    }
    return which;
}

/* Shrink a box as far as it pays. On SPLIT, `which` is the side to split. */
static int examine(const problem *s, box *b, ptrdiff_t *which) {
    expansion e;
    box before;
    double terms[MOST_UNKNOWNS];
    int narrow = 1, vast = 0;
    for (ptrdiff_t j = 0; j < s->size; j++)
        vast |= fabs(far_end(b, j)) > WIDE_RATIO * greater(least_size(b, j), s->unit);
    do { /* over a vast box, rounding blurs the bands but not the corners */
        before = *b;
        if (vast && !prune_by_order(s, b)) return EMPTY;
        if (!prune_by_bands(s, b, &e, terms)) return EMPTY;
    } while (shrank(s, &before, b, 0.8, 0.01));
    /* Bands treat the noise or a softmax's chances as an interval, and prove no existence. */
    double blur = is_monotone(s) ? s->p.half_width : 1 / s->p.sharpness;
    for (ptrdiff_t j = 0; j < s->size; j++)
        narrow &= b->high[j] - b->low[j] < 50 * blur + 1e-4 * greater(least_size(b, j), s->unit);
    *which = !vast && is_affine(s, &e) ? -1 : side_to_split(s, b, &e, terms);
    if (!narrow && *which >= 0) return SPLIT;
    int verdict = isolate(s, b, &e, *which < 0 ? 6 : 0);
    if (verdict == SPLIT && *which >= 0 && is_affine(s, &e))
        *which = -1, verdict = isolate(s, b, &e, 6);
    if (verdict != SPLIT) return verdict;
    if (*which < 0) return UNDECIDED;
    ptrdiff_t side = side_to_split(s, b, &e, terms);
    *which = side < 0 ? *which : side;
    return SPLIT;
}

/* Split b[0] at side j into b[0] and b[1], with the part nearer to the unit in b[1]. */
static void split(const problem *s, box *b, ptrdiff_t j) {
    double point = split_point(s, b, j);
    int lower_first = (point > 0) == (fabs(point) > s->unit);
    b[1] = b[0];
    b[lower_first].high[j] = b[!lower_first].low[j] = point;
}

#endif

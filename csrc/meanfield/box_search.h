/* Find every fixed point of a small monotone map in a box, by pruning and bisecting it.
 *
 * The map is G(x) = collect(z(table(x))), where table and collect are affine and non-negative. A
 * box goes when monotonicity or an affine expansion of G shows it empty, or when Krawczyk's test
 * shows that it holds exactly one fixed point. */
#ifndef PTQL_BOX_SEARCH_H
#define PTQL_BOX_SEARCH_H

#include "meanfield/relaxation.h"

#define MOST_UNKNOWNS 40
#define SQUARE (MOST_UNKNOWNS * MOST_UNKNOWNS)

typedef struct {
    double low[MOST_UNKNOWNS], high[MOST_UNKNOWNS];
} box;

typedef struct {
    perception p;
    ptrdiff_t size, states, outlooks;
    const int64_t *state;
    const double *shift;
    const double *offset, *inner;  /* table(x) = offset + inner x */
    const double *constant, *outer; /* collect(z) = constant + outer z, or z if these are NULL */
    double slack;                   /* the error of G */
    double *q, *reach;              /* scratch, for each pair */
    double *gradient, *bounds;      /* scratch: one, and BOUNDS_PER_ACTION, for each action */
} problem;

enum { EMPTY, SPLIT, FOUND, UNDECIDED };

static void fill_table(const problem *s, const double *x) {
    for (ptrdiff_t pair = 0, n = s->size; pair < s->states * s->p.actions; pair++)
        s->q[pair] = s->offset[pair] + inner_product(s->inner + pair * n, x, n);
}

/* Add outlook i's `width` numbers to each row of `rows` that it feeds. */
PTQL_INLINE void collect(const problem *s, ptrdiff_t i, const double *numbers, ptrdiff_t width,
                         double *rows) {
    if (!s->outer) memcpy(rows + i * width, numbers, width * sizeof(double));
    else for (ptrdiff_t row = 0; row < s->size; row++)
        if (s->outer[row * s->outlooks + i] > 0)
            add_scaled(rows + row * width, s->outer[row * s->outlooks + i], numbers, width);
}

static void start_image(const problem *s, double *image) {
    if (s->outer) memcpy(image, s->constant, s->size * sizeof(double));
}

static void apply(const problem *s, const double *x, double *image) {
    fill_table(s, x);
    start_image(s, image);
    for (ptrdiff_t i = 0; i < s->outlooks; i++) {
        double z = expect(&s->p, s->q + s->state[i] * s->p.actions, s->shift[i], s->gradient, NULL);
        collect(s, i, &z, 1, image);
    }
}

/* At a fixed point centre + d, with |d| <= radius, G is within `doubt` of image + slope d. */
typedef struct {
    double centre[MOST_UNKNOWNS], radius[MOST_UNKNOWNS], image[MOST_UNKNOWNS];
    double doubt[MOST_UNKNOWNS], slope[SQUARE];
} expansion;

static void start_expansion(const problem *s, const box *b, double margin, expansion *e) {
    ptrdiff_t n = s->size;
    for (ptrdiff_t i = 0; i < n; i++) {
        e->centre[i] = (b->low[i] + b->high[i]) / 2;
        e->radius[i] = (b->high[i] - b->low[i]) / 2 + margin;
        e->doubt[i] = 0;
    }
    fill_table(s, e->centre);
    for (ptrdiff_t pair = 0; pair < s->states * s->p.actions; pair++)
        s->reach[pair] = inner_product(s->inner + pair * n, e->radius, n);
    start_image(s, e->image);
    if (s->outer) memset(e->slope, 0, n * n * sizeof(double));
}

PTQL_INLINE moving_row row_of(const problem *s, const expansion *e, ptrdiff_t outlook) {
    ptrdiff_t first = s->state[outlook] * s->p.actions, n = s->size;
    return (moving_row){s->q + first, s->reach + first, s->inner + first * n, e->radius, n};
}

/* Expand G by the mean value theorem, with bounds on its Jacobian over the box. */
static void expand_by_slopes(const problem *s, expansion *e) {
    ptrdiff_t n = s->size;
    for (ptrdiff_t i = 0; i < s->outlooks; i++) {
        moving_row row = row_of(s, e, i);
        double z = expect(&s->p, row.q, s->shift[i], s->gradient, NULL), doubt = 0;
        double rows[4 * MOST_UNKNOWNS];
        bound_gradient(&s->p, &row, s->shift[i], s->gradient, s->bounds, rows);
        for (ptrdiff_t j = 0; j < n; j++) {
            doubt += (fabs(rows[n + j] - rows[j]) / 2 + 1e-10 * rows[n + j]) * e->radius[j];
            rows[j] = (rows[j] + rows[n + j]) / 2;
        }
        collect(s, i, &z, 1, e->image);
        collect(s, i, &doubt, 1, e->doubt);
        collect(s, i, rows, n, e->slope);
    }
}

/* Expand G by affine bands, and fill `range` with bounds on it. */
static void expand_by_bands(const problem *s, const box *b, expansion *e, box *range) {
    start_image(s, range->low);
    start_image(s, range->high);
    for (ptrdiff_t i = 0; i < s->outlooks; i++) {
        double coefficients[MOST_UNKNOWNS], scratch[MOST_UNKNOWNS];
        band z = {0, 0, -HUGE_VAL, HUGE_VAL, coefficients};
        if (!s->outer) z.low = b->low[i] - s->slack, z.high = b->high[i] + s->slack;
        moving_row row = row_of(s, e, i);
        relax_outlook(&s->p, &row, s->shift[i], scratch, &z);
        collect(s, i, &z.centre, 1, e->image);
        collect(s, i, &z.error, 1, e->doubt);
        collect(s, i, &z.low, 1, range->low);
        collect(s, i, &z.high, 1, range->high);
        collect(s, i, coefficients, s->size, e->slope);
    }
}

#define BLOCK 8 /* rows of an inverse are padded to whole blocks, which vectorise without a tail */

PTQL_INLINE ptrdiff_t padded(ptrdiff_t n) { return (n + BLOCK - 1) / BLOCK * BLOCK; }

/* Solve (I - slope) inverse = I by Gauss-Jordan elimination, if that is regular. */
PTQL_INLINE void invert_body(ptrdiff_t n, const double *slope, double *inverse, int *regular) {
    ptrdiff_t half = padded(n), width = 2 * half;
    double a[2 * SQUARE], row[BLOCK];
    memset(a, 0, n * width * sizeof(double));
    for (ptrdiff_t i = 0; i < n; i++) {
        for (ptrdiff_t j = 0; j < n; j++) a[i * width + j] = (i == j) - slope[i * n + j];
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
DISPATCH(invert, (ptrdiff_t n, const double *slope, double *inverse, int *regular),
         (n, slope, inverse, regular))

PTQL_INLINE int cut(box *b, ptrdiff_t i, double low, double high) {
    b->low[i] = greater(b->low[i], low);
    b->high[i] = lesser(b->high[i], high);
    return b->low[i] <= b->high[i];
}

/* G maps a box into [G(low), G(high)]. Return whether anything is left. */
static int prune_by_order(const problem *s, box *b) {
    double low[MOST_UNKNOWNS], high[MOST_UNKNOWNS];
    apply(s, b->low, low);
    for (ptrdiff_t i = 0; i < s->size; i++)
        if (!cut(b, i, low[i] - s->slack, HUGE_VAL)) return 0;
    apply(s, b->high, high);
    for (ptrdiff_t i = 0; i < s->size; i++)
        if (!cut(b, i, -HUGE_VAL, high[i] + s->slack)) return 0;
    return 1;
}

/* Far out, a steep curve overflows, and its expansion then says nothing. */
static int overflowed(const problem *s, const expansion *e) {
    double sum = 0;
    for (ptrdiff_t i = 0; i < s->size; i++) sum += fabs(e->image[i]) + fabs(e->doubt[i]);
    return !(sum < 1e280);
}

/* Cut the box down to Krawczyk's. Return FOUND if that lies inside the expansion's box. */
static int prune_by_newton(const problem *s, const expansion *e, box *b) {
    ptrdiff_t n = s->size;
    double inverse[SQUARE], drift[MOST_UNKNOWNS], doubt[MOST_UNKNOWNS];
    int regular = 0;
    if (overflowed(s, e)) return SPLIT;
    for (ptrdiff_t k = 0; k < n * n; k++) /* at a kink of u: rounding would ruin the inverse */
        if (fabs(e->slope[k]) > 1e8) return SPLIT;
    invert(s->p.path, n, e->slope, inverse, &regular);
    if (!regular) return SPLIT;
    for (ptrdiff_t i = 0; i < n; i++) {
        drift[i] = e->image[i] - e->centre[i];
        doubt[i] = e->doubt[i] + 1e-13 * e->radius[i] + s->slack;
    }
    int inside = 1, left = 1;
    for (ptrdiff_t i = 0; i < n; i++) {
        double step = inner_product(inverse + i * n, drift, n), error = 0;
        for (ptrdiff_t j = 0; j < n; j++) error += fabs(inverse[i * n + j]) * doubt[j];
        inside &= fabs(step) + error < e->radius[i];
        left &= cut(b, i, e->centre[i] + step - error, e->centre[i] + step + error);
    }
    return !left ? EMPTY : inside ? FOUND : SPLIT;
}

/* Cut each side of the box by each row of the expansion. Return whether anything is left. */
static int prune_by_rows(const problem *s, const expansion *e, box *b) {
    ptrdiff_t n = s->size;
    for (ptrdiff_t i = 0; i < n; i++) {
        double row[MOST_UNKNOWNS], level = e->image[i] - e->centre[i];
        double room = e->doubt[i] + s->slack;
        for (ptrdiff_t j = 0; j < n; j++) {
            row[j] = e->slope[i * n + j] - (i == j);
            level += row[j] * ((b->low[j] + b->high[j]) / 2 - e->centre[j]);
            room += fabs(row[j]) * (b->high[j] - b->low[j]) * (0.5 + 1e-13);
        }
        double spare = room - fabs(level); /* how far the row may be from its most favourable */
        if (spare < 0) return 0;
        for (ptrdiff_t j = 0; j < n; j++) {
            if (!(fabs(row[j]) * (b->high[j] - b->low[j]) > spare)) continue;
            if (row[j] * level > 0) b->high[j] = b->low[j] + spare / fabs(row[j]);
            else b->low[j] = b->high[j] - spare / fabs(row[j]);
        }
    }
    return 1;
}

static int prune_by_bands(const problem *s, box *b, expansion *e) {
    box range;
    start_expansion(s, b, 0, e);
    expand_by_bands(s, b, e, &range);
    if (overflowed(s, e)) return 1;
    for (ptrdiff_t i = 0; i < s->size; i++)
        if (!cut(b, i, range.low[i] - s->slack, range.high[i] + s->slack)) return 0;
    return prune_by_rows(s, e, b) && prune_by_newton(s, e, b) != EMPTY;
}

static double girth(const problem *s, const box *b) {
    double sum = 0;
    for (ptrdiff_t i = 0; i < s->size; i++) sum += b->high[i] - b->low[i];
    return sum / (double)s->size;
}

/* Run Krawczyk's test while it shrinks the box. On FOUND, the box is a tight enclosure. */
static int isolate(const problem *s, box *b, expansion *e) {
    double before, width = girth(s, b);
    int verdict;
    do {
        before = width;
        if (!prune_by_order(s, b)) return EMPTY;
        /* The margin lets the test succeed for a fixed point on the box's wall. */
        start_expansion(s, b, 0.02 * girth(s, b) + 64 * s->slack, e);
        expand_by_slopes(s, e);
        verdict = prune_by_newton(s, e, b);
        width = girth(s, b);
    } while (verdict == SPLIT && width < 0.7 * before);
    if (verdict != FOUND) return verdict;
    for (ptrdiff_t i = 0; i < s->size; i++) b->low[i] = -HUGE_VAL, b->high[i] = HUGE_VAL;
    prune_by_newton(s, e, b); /* the fixed point may lie in the margin */
    for (before = HUGE_VAL; (width = girth(s, b)) < 0.99 * before && width > 64 * s->slack;) {
        before = width;
        start_expansion(s, b, 0, e);
        expand_by_slopes(s, e);
        prune_by_newton(s, e, b);
    }
    return FOUND;
}

/* Shrink a box as far as it pays. On SPLIT, `which` is the side to halve. */
static int examine(const problem *s, box *b, double finest, ptrdiff_t *which) {
    expansion e;
    double before, width = girth(s, b);
    do {
        before = width;
        if (!prune_by_bands(s, b, &e)) return EMPTY;
        width = girth(s, b);
    } while (width < 0.8 * before && width > finest);
    /* Bands treat the noise as an interval, and prove no existence. */
    int verdict = width < 50 * s->p.half_width + 1e4 * finest ? isolate(s, b, &e) : SPLIT;
    if (verdict != SPLIT) return verdict;
    double best = -1;
    *which = -1;
    for (ptrdiff_t j = 0; j < s->size; j++) {
        double weight = 1, side = b->high[j] - b->low[j]; /* by its effect on G */
        for (ptrdiff_t i = 0; i < s->size; i++)
            weight += lesser(100, fabs(e.slope[i * s->size + j]));
        if (side > finest && weight * side > best) best = weight * side, *which = j;
    }
    return *which < 0 ? UNDECIDED : SPLIT;
}

#endif

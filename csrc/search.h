/* Find every fixed point of a small monotone map in a box, by pruning and bisecting it.
 *
 * The map is G(x) = collect(z(table(x))), where table and collect are affine and non-negative. A
 * box goes when monotonicity or interval Newton shows it empty, or when Krawczyk's test shows that
 * it holds exactly one fixed point. */
#ifndef PTQL_SEARCH_H
#define PTQL_SEARCH_H

#include "slope_bounds.h"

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
        double z = expect(&s->p, s->q + s->state[i] * s->p.actions, s->shift[i], s->gradient);
        collect(s, i, &z, 1, image);
    }
}

/* G near a box: its value at the centre, and its Jacobian as middle +- spread over the box. */
typedef struct {
    double centre[MOST_UNKNOWNS], radius[MOST_UNKNOWNS], image[MOST_UNKNOWNS];
    double middle[SQUARE], spread[SQUARE];
} expansion;

static void expand(const problem *s, expansion *e) {
    ptrdiff_t n = s->size, actions = s->p.actions;
    double *least = e->middle, *most = e->spread;
    fill_table(s, e->centre);
    for (ptrdiff_t pair = 0; pair < s->states * actions; pair++)
        s->reach[pair] = inner_product(s->inner + pair * n, e->radius, n);
    start_image(s, e->image);
    memset(least, 0, n * n * sizeof(double));
    memset(most, 0, n * n * sizeof(double));
    for (ptrdiff_t i = 0; i < s->outlooks; i++) {
        ptrdiff_t first = s->state[i] * actions;
        double z = expect(&s->p, s->q + first, s->shift[i], s->gradient);
        double rows[4 * MOST_UNKNOWNS];
        moving_row row = {s->q + first, s->reach + first, s->inner + first * n, e->radius, n};
        bound_gradient(&s->p, &row, s->shift[i], s->gradient, s->bounds, rows);
        collect(s, i, &z, 1, e->image);
        collect(s, i, rows, n, least);
        collect(s, i, rows + n, n, most);
    }
    for (ptrdiff_t k = 0; k < n * n; k++) {
        double low = least[k], high = greater(most[k], low);
        e->middle[k] = (low + high) / 2;
        e->spread[k] = (high - low) / 2 + 1e-10 * high;
    }
}

/* Invert I - middle by Gauss-Jordan elimination; return whether that is regular. */
static int invert(ptrdiff_t n, const double *middle, double *a) {
    ptrdiff_t swaps[MOST_UNKNOWNS];
    for (ptrdiff_t k = 0; k < n * n; k++) a[k] = -middle[k];
    for (ptrdiff_t k = 0; k < n; k++) a[k * n + k] += 1;
    for (ptrdiff_t k = 0; k < n; k++) {
        ptrdiff_t pivot = k;
        for (ptrdiff_t i = k + 1; i < n; i++)
            pivot = fabs(a[i * n + k]) > fabs(a[pivot * n + k]) ? i : pivot;
        if (!(fabs(a[pivot * n + k]) > 1e-14)) return 0;
        double row[MOST_UNKNOWNS], scale = 1 / a[pivot * n + k];
        swaps[k] = pivot;
        a[pivot * n + k] = 1;
        for (ptrdiff_t j = 0; j < n; j++) row[j] = a[pivot * n + j] * scale;
        memmove(a + pivot * n, a + k * n, n * sizeof(double));
        for (ptrdiff_t i = 0; i < n; i++) {
            double factor = a[i * n + k];
            a[i * n + k] = 0;
            add_scaled(a + i * n, -factor, row, n);
        }
        memcpy(a + k * n, row, n * sizeof(double));
    }
    for (ptrdiff_t k = n - 1; k >= 0; k--)
        for (ptrdiff_t i = 0; i < n; i++) {
            double moved = a[i * n + k];
            a[i * n + k] = a[i * n + swaps[k]];
            a[i * n + swaps[k]] = moved;
        }
    return 1;
}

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

/* Cut the box down to Krawczyk's. Return FOUND if that lies inside the expansion's box. */
static int prune_by_newton(const problem *s, const expansion *e, box *b) {
    ptrdiff_t n = s->size;
    double inverse[SQUARE], drift[MOST_UNKNOWNS], doubt[MOST_UNKNOWNS];
    if (!invert(n, e->middle, inverse)) return SPLIT;
    for (ptrdiff_t i = 0; i < n; i++) {
        drift[i] = e->image[i] - e->centre[i];
        doubt[i] = inner_product(e->spread + i * n, e->radius, n) + 1e-13 * e->radius[i] + s->slack;
    }
    int inside = 1;
    for (ptrdiff_t i = 0; i < n; i++) {
        double step = inner_product(inverse + i * n, drift, n), error = 0;
        for (ptrdiff_t j = 0; j < n; j++) error += fabs(inverse[i * n + j]) * doubt[j];
        inside &= fabs(step) + error < e->radius[i];
        if (!cut(b, i, e->centre[i] + step - error, e->centre[i] + step + error)) return EMPTY;
    }
    return inside ? FOUND : SPLIT;
}

static double widest(const problem *s, const box *b, ptrdiff_t *which) {
    *which = 0;
    for (ptrdiff_t i = 1; i < s->size; i++)
        if (b->high[i] - b->low[i] > b->high[*which] - b->low[*which]) *which = i;
    return b->high[*which] - b->low[*which];
}

/* Shrink a box as far as it pays. On SPLIT, `which` is the side to halve. */
static int examine(const problem *s, box *b, double finest, ptrdiff_t *which) {
    expansion e;
    int found = 0;
    for (double width = widest(s, b, which), before = HUGE_VAL; width < (found ? 0.99 : 0.7) * before;) {
        before = width;
        if (!found && !prune_by_order(s, b)) return EMPTY;
        /* The margin lets the test succeed for a fixed point on the box's wall. */
        double margin = found ? 0 : 0.01 * widest(s, b, which) + 64 * s->slack;
        for (ptrdiff_t i = 0; i < s->size; i++) {
            e.centre[i] = (b->low[i] + b->high[i]) / 2;
            e.radius[i] = (b->high[i] - b->low[i]) / 2 + margin;
        }
        expand(s, &e);
        box whole = *b;
        int verdict = prune_by_newton(s, &e, b);
        if (verdict == EMPTY) return EMPTY;
        if (verdict == FOUND && !found) { /* the fixed point may lie in the margin */
            for (ptrdiff_t i = 0; i < s->size; i++)
                b->low[i] = whole.low[i] - margin, b->high[i] = whole.high[i] + margin;
            prune_by_newton(s, &e, b);
            found = 1, before = HUGE_VAL;
        }
        width = widest(s, b, which);
        if (found && width < 64 * s->slack) break;
    }
    return found ? FOUND : widest(s, b, which) > finest ? SPLIT : UNDECIDED;
}

#endif

/* One contest serves every reward that leads to its state, even across a kink of u: the density of
 * its maximum is kept as polynomial pieces, so that an integral's cost does not grow with the
 * contenders. It gives no slopes. */
#ifndef PTQL_TABULATED_LAW_H
#define PTQL_TABULATED_LAW_H

#include "meanfield/quadrature.h"

#define MOST_PIECES(actions) (8 * (actions) + 256)

typedef struct {
    double low, high, density[NODES]; /* at the Gauss nodes */
} law_piece;

PTQL_INLINE void fill_piece_body(const contest *c, law_piece *restrict piece,
                                 double *restrict remaining) {
    double point[NODES], weight[NODES], below[NODES], hazard[NODES] = {0};
    place_nodes(piece->low, piece->high, point, weight);
    fill_law(c, point, below);
    for (ptrdiff_t w = 0; w < c->count; w++)
        if (reaches(c, w, point))
            for (int i = 0; i < NODES; i++) hazard[i] += c->hazard[w * NODES + i];
    for (int i = 0; i < NODES; i++) piece->density[i] = below[i] * hazard[i];
    *remaining = below[0];
}
DISPATCH(fill_piece, (const contest *c, law_piece *restrict piece, double *restrict remaining),
         (c, piece, remaining))

/* Fill pieces from the top down, for a contest whose largest value is at 0. Return their number,
 * or 0 if there is no room for them. */
static ptrdiff_t tabulate(const contest *c, law_piece *pieces) {
    /* A polynomial through the nodes has half the degree that the Gauss rule integrates. */
    double longest = law_panel(c) / 4, high = 1, remaining = 1;
    ptrdiff_t count = 0;
    for (; high > -1 && remaining > NEGLIGIBLE; high = pieces[count++].low) {
        if (count == MOST_PIECES(c->count)) return 0;
        pieces[count].high = high;
        pieces[count].low = next_edge(c, greater(-1, high - longest), high, 1e-14);
        fill_piece(c->path, c, pieces + count, &remaining);
    }
    return count;
}

/* Multiply weights by the density at their points, by the barycentric formula. */
PTQL_INLINE void weigh_by_piece_body(const law_piece *piece, double offset,
                                     const double *restrict point, double *restrict weight) {
    double spot[NODES], above[NODES] = {0}, below[NODES] = {0};
    for (int i = 0; i < NODES; i++)
        spot[i] = (point[i] - offset - piece->low) / (piece->high - piece->low);
    for (int n = 0; n < NODES; n++)
#pragma GCC unroll 1
        for (int i = 0; i < NODES; i++) {
            double gap = spot[i] - NODE[n];
            double term = TO_END[n] * (1 - NODE[n]) / (gap == 0 ? 1e-200 : gap);
            above[i] += term * piece->density[n], below[i] += term;
        }
    for (int i = 0; i < NODES; i++) weight[i] *= above[i] / below[i];
}
DISPATCH(weigh_by_piece,
         (const law_piece *piece, double offset, const double *restrict point,
          double *restrict weight),
         (piece, offset, point, weight))

/* As `integrate`, from a tabulated law. */
static double integrate_tabulated(contest *c, const law_piece *piece, ptrdiff_t count, double top) {
    double offset = anchor_at(c, top), sum = 0;
    for (ptrdiff_t panels = 0; count--; piece++) {
        double first = piece->high + offset, last = piece->low + offset;
        for (double high = first, low; high > last; high = low) {
            double point[NODES], weight[NODES], x[NODES], value[NODES];
            low = smooth_until(c, last, high, panels), panels += low > last;
            if (place_panel(c, low, high, point, weight, x) || low > last || high < first)
                weigh_by_piece(c->path, piece, offset, point, weight);
            else
                for (int i = 0; i < NODES; i++) weight[i] *= piece->density[i];
            curve_values(c->path, c->f, x, value, NODES);
            sum += dot(weight, value);
        }
    }
    return sum;
}

#endif

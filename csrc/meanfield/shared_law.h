/* One contest serves every reward that leads to its state, if u is as good as a polynomial on each
 * of a few cells: its law becomes a weight for each contender at each node of each cell. */
#ifndef PTQL_SHARED_LAW_H
#define PTQL_SHARED_LAW_H

#include "meanfield/quadrature.h"

#define MOST_CELLS 128

/* Add a panel's law to `rule`, by way of the Lagrange polynomials of the cell [from, to]. */
PTQL_INLINE void project_panel_body(const contest *c, double low, double high, double from,
                                    double to, double *restrict rule, double *restrict remaining) {
    double point[NODES], weight[NODES], below[NODES], basis[NODES][NODES];
    place_nodes(low, high, point, weight);
    fill_law(c, point, below);
    for (int i = 0; i < NODES; i++) { /* the barycentric formula */
        double spot = (point[i] - from) / (to - from), sum = 0;
        for (int n = 0; n < NODES; n++) {
            double gap = spot - NODE[n];
            basis[i][n] = TO_END[n] * (1 - NODE[n]) / (gap == 0 ? 1e-200 : gap);
        }
        for (int n = 0; n < NODES; n++) sum += basis[i][n];
        for (int n = 0; n < NODES; n++) basis[i][n] *= weight[i] * below[i] / sum;
    }
    for (ptrdiff_t w = 0; w < c->count; w++) {
        if (!reaches(c, w, point)) continue;
        double added[NODES] = {0};
        for (int i = 0; i < NODES; i++)
#pragma GCC unroll 1
            for (int n = 0; n < NODES; n++) added[n] += c->hazard[w * NODES + i] * basis[i][n];
        for (int n = 0; n < NODES; n++) rule[w * NODES + n] += added[n];
    }
    *remaining = below[0];
}
DISPATCH(project_panel,
         (const contest *c, double low, double high, double from, double to, double *restrict rule,
          double *restrict remaining),
         (c, low, high, from, to, rule, remaining))

PTQL_INLINE double cell_edge(int cell, int cells) { return 1 - 2 * (double)cell / cells; }

/* Fill `rule`, of shape (cells, count, NODES), for a contest whose largest value is at 0. */
static void project(const contest *c, int cells, double *rule) {
    double remaining = 1;
    memset(rule, 0, cells * c->count * NODES * sizeof(double));
    for (int cell = 0; cell < cells; cell++, rule += c->count * NODES) {
        double from = cell_edge(cell + 1, cells), to = cell_edge(cell, cells);
        for (double high = to, low; high > from && remaining > NEGLIGIBLE; high = low) {
            /* Shorter panels, since the polynomials use up half of the Gauss rule's degree. */
            double longest = lesser(law_panel(c), lesser(0.5, c->facts->panel[0] / 4));
            low = next_edge(c, greater(from, high - longest), high, c->facts->finest_edge);
            project_panel(c->path, c, low, high, from, to, rule, &remaining);
        }
    }
}

/* As `integrate`, from a projected law. */
static double integrate_projected(const contest *c, int cells, const double *rule, double top) {
    double sum = 0;
    memset(c->slope, 0, c->count * sizeof(double));
    for (int cell = 0; cell < cells; cell++) {
        double x[NODES], unused[NODES], value[NODES], slope[NODES], density[NODES] = {0};
        place_nodes(top + c->reach * cell_edge(cell + 1, cells),
                    top + c->reach * cell_edge(cell, cells), x, unused);
        curve_values(c->path, c->f, x, value, NODES);
        curve_slopes(c->path, c->f, x, slope, NODES);
        for (ptrdiff_t w = 0; w < c->count; w++, rule += NODES) {
            for (int n = 0; n < NODES; n++) density[n] += rule[n];
            c->slope[w] += dot(rule, slope);
        }
        sum += dot(density, value);
    }
    return sum;
}

#endif

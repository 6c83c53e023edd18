/* Metropolis proposals for one subject, with a chain in each lane.
 *
 * A subject's x is on the scale where its group is normal. In each of several regions its
 * likelihood is roughly exp(shift . x - x . precision x / 2). Times the group's law, that gives a
 * normal guide to the posterior there. Guides only shape proposals, so poor ones cost time and never
 * accuracy. The first guide covers the whole posterior. */
#ifndef PTQL_FITTING_MOVES_H
#define PTQL_FITTING_MOVES_H

#include "lanes.h"
#include "ptql/random.h"

typedef struct {
    ptrdiff_t size, guides;
    const double *low, *high, *precision, *shift, *weight; /* the weights add up to 1 */
    const lanes *x;
    lanes *proposed, *point; /* the new x, and the parameters that it stands for */
    double *log_ratio;       /* all of the Metropolis ratio but the likelihoods */
    lanes *room;             /* (guides + 1) (size + 2)^2 lanes */
} subject;

typedef struct {
    const lanes *mean, *spread;
} population;

/* A guide's precision is root root'. The root's diagonal is also held inverted. */
typedef struct {
    lanes *root, *inverse, *centre; /* the centre is in whitened coordinates */
    double *height;                 /* the root's determinant */
} guide;
#define ROOT(g, k, j) (g).root[(k) * ((k) + 1) / 2 + (j)]

PTQL_INLINE ptrdiff_t guide_lanes(const subject *s) { return s->size * (s->size + 5) / 2 + 1; }

PTQL_INLINE guide guide_at(const subject *s, ptrdiff_t index) {
    lanes *start = s->room + index * guide_lanes(s);
    guide g = {start + 2 * s->size + 1, start + 1, start + 1 + s->size, start[0]};
    return g;
}

/* Close to the normal distribution function, in the form that hBayesDM uses. */
PTQL_INLINE double share_of(double x) {
    return 1 / (1 + ptql_exp2(ptql_lesser(-x * (1.5976 + 0.07056 * x * x) * PTQL_LOG2_E, 200)));
}

/* Row by row for all guides at once, since each one is a long chain of dependent operations. */
PTQL_INLINE void make_guides(const subject *s, population group, ptrdiff_t count) {
    for (ptrdiff_t k = 0; k < s->size; k++) {
        lanes tight;
        EACH_LANE tight[l] = 1 / (group.spread[k][l] * group.spread[k][l]);
        for (ptrdiff_t c = 0; c < count; c++) {
            const double *precision = s->precision + (c * s->size + k) * s->size;
            guide g = guide_at(s, c);
            lanes sum, own, pull;
            EACH_LANE own[l] = precision[k], pull[l] = s->shift[c * s->size + k] + tight[l] * group.mean[k][l];
            for (ptrdiff_t j = 0; j < k; j++) {
                EACH_LANE sum[l] = precision[j];
                for (ptrdiff_t i = 0; i < j; i++) EACH_LANE sum[l] -= ROOT(g, k, i)[l] * ROOT(g, j, i)[l];
                EACH_LANE {
                    double entry = ROOT(g, k, j)[l] = sum[l] * g.inverse[j][l];
                    own[l] -= entry * entry, pull[l] -= entry * g.centre[j][l];
                }
            }
            if (!k) EACH_LANE g.height[l] = 1;
            EACH_LANE {
                double entry = ROOT(g, k, k)[l] = sqrt(tight[l] + ptql_greater(own[l], 0));
                g.inverse[k][l] = 1 / entry, g.height[l] *= entry;
                g.centre[k][l] = pull[l] * g.inverse[k][l];
            }
        }
    }
}

PTQL_INLINE void whiten(const subject *s, guide g, const lanes *x, lanes *white) {
    for (ptrdiff_t k = 0; k < s->size; k++) {
        lanes sum;
        EACH_LANE sum[l] = -g.centre[k][l];
        for (ptrdiff_t j = k; j < s->size; j++) EACH_LANE sum[l] += ROOT(g, j, k)[l] * x[j][l];
        EACH_LANE white[k][l] = sum[l];
    }
}

PTQL_INLINE void colour(const subject *s, guide g, const lanes *white) {
    for (ptrdiff_t k = s->size - 1; k >= 0; k--) {
        lanes sum;
        EACH_LANE sum[l] = white[k][l] + g.centre[k][l];
        for (ptrdiff_t j = k + 1; j < s->size; j++)
            EACH_LANE sum[l] -= ROOT(g, j, k)[l] * s->proposed[j][l];
        EACH_LANE s->proposed[k][l] = sum[l] * g.inverse[k][l];
    }
}

/* Set the parameters, and add the change in the exponent of the group's density. */
PTQL_INLINE void finish_proposal(const subject *s, population before, population after) {
    for (ptrdiff_t k = 0; k < s->size; k++) EACH_LANE {
        double from = (s->x[k][l] - before.mean[k][l]) / before.spread[k][l];
        double to = (s->proposed[k][l] - after.mean[k][l]) / after.spread[k][l];
        s->log_ratio[l] += (from * from - to * to) / 2;
        s->point[k][l] = s->low[k] + (s->high[k] - s->low[k]) * share_of(s->proposed[k][l]);
    }
}

PTQL_INLINE double uniform_in(ptql_stream stream, ptrdiff_t slot, ptrdiff_t l) {
    return 1 - ptql_uniform(ptql_word(stream, slot * LANES + l));
}

enum { MOST_GUIDES = 16 };

/* Half of (size + the degrees of freedom): a whole number, which saves a logarithm. */
PTQL_INLINE ptrdiff_t student_power(const subject *s) { return s->size + 3; }

/* The degrees of freedom plus the squared length. */
PTQL_INLINE void student_base(const subject *s, const lanes *white, double *base) {
    EACH_LANE base[l] = 2 * student_power(s) - s->size;
    for (ptrdiff_t k = 0; k < s->size; k++) EACH_LANE base[l] += white[k][l] * white[k][l];
}

/* The running sums of the weighted densities at x of Student laws about the guides. */
PTQL_INLINE void add_densities(const subject *s, const lanes *x, lanes *sums) {
    lanes white[MOST_PARAMETERS], total;
    EACH_LANE total[l] = 1e-300;
    for (ptrdiff_t c = 0; c < s->guides; c++) {
        guide g = guide_at(s, c);
        lanes base, power;
        whiten(s, g, x, white);
        student_base(s, white, base);
        EACH_LANE power[l] = 1;
        for (ptrdiff_t i = 0; i < student_power(s); i++) EACH_LANE power[l] *= base[l];
        EACH_LANE sums[c][l] = total[l] += s->weight[c] * g.height[l] / power[l];
    }
}

/* Copy each lane's chosen guide into the spare one. */
PTQL_INLINE guide gather_guide(const subject *s, const int64_t *chosen) {
    ptrdiff_t length = guide_lanes(s);
    double *spare = s->room[s->guides * length];
    for (int l = 0; l < LANES; l++)
        for (ptrdiff_t i = 0; i < length; i++) spare[i * LANES + l] = s->room[chosen[l] * length + i][l];
    return guide_at(s, s->guides);
}

/* A move that keeps the mixture of those Student laws. It whitens x by a guide that could have made
 * it, takes a Crank-Nicolson step of random length, and mostly comes out through another guide. So
 * it follows curved ridges and jumps between modes. The ratio includes the number that decides. */
PTQL_INLINE void wander_body(const subject *s, population group, ptql_stream stream) {
    enum { ENTRY, EXIT, STAY, LENGTH, VERDICT, REST };
    lanes white[MOST_PARAMETERS], sums[MOST_GUIDES], before, base, product, keep, add, spot, stay;
    int64_t entry[LANES], exit[LANES];
    ptrdiff_t slot = REST, last = s->guides - 1;
    double edge = 0;
    make_guides(s, group, s->guides);
    add_densities(s, s->x, sums);
    EACH_LANE before[l] = sums[last][l], entry[l] = exit[l] = 0, product[l] = 1;
    EACH_LANE spot[l] = before[l] * uniform_in(stream, ENTRY, l);
    for (ptrdiff_t c = 0; c < last; c++) EACH_LANE entry[l] += sums[c][l] < spot[l];
    EACH_LANE spot[l] = uniform_in(stream, EXIT, l), stay[l] = uniform_in(stream, STAY, l);
    for (ptrdiff_t c = 0; c < last; c++) {
        edge += s->weight[c];
        EACH_LANE exit[l] += edge < spot[l];
    }
    EACH_LANE exit[l] = stay[l] < 0.2 ? entry[l] : exit[l];
    whiten(s, gather_guide(s, entry), s->x, white);
    student_base(s, white, base);
    for (ptrdiff_t i = 0; i < student_power(s); i++, slot++)
        EACH_LANE product[l] *= uniform_in(stream, slot, l);
    EACH_LANE { /* short steps only within a guide */
        double shorter = ptql_exp2(-4 * uniform_in(stream, LENGTH, l)), length = stay[l] < 0.2 ? shorter : 1;
        keep[l] = sqrt(1 - ptql_lesser(1, length * length));
        add[l] = length * sqrt(base[l] / (-2 * natural_log(product[l])));
    }
    for (ptrdiff_t k = 0; k < s->size; k++, slot += 2) EACH_LANE {
        double radius = sqrt(-2 * natural_log(uniform_in(stream, slot, l)));
        double normal = radius * ptql_quarter_wave(2 * uniform_in(stream, slot + 1, l) - 1);
        white[k][l] = keep[l] * white[k][l] + add[l] * normal;
    }
    colour(s, gather_guide(s, exit), white);
    add_densities(s, s->proposed, sums);
    EACH_LANE s->log_ratio[l] = natural_log(before[l] / sums[last][l] / uniform_in(stream, VERDICT, l));
    finish_proposal(s, group, group);
}
DISPATCH(wander, (const subject *s, population group, ptql_stream stream), (s, group, stream))

/* Keep the subject's place in its first guide while the group's law changes. So a subject follows
 * the group as far as its own data let it, and a spread near 0 traps no chain. */
PTQL_INLINE void carry_body(const subject *s, population before, population after) {
    lanes white[MOST_PARAMETERS], stretch;
    guide g = guide_at(s, 0);
    make_guides(s, before, 1);
    whiten(s, g, s->x, white);
    EACH_LANE stretch[l] = g.height[l];
    make_guides(s, after, 1);
    colour(s, g, white);
    for (ptrdiff_t k = 0; k < s->size; k++) EACH_LANE stretch[l] *= before.spread[k][l] / after.spread[k][l];
    EACH_LANE s->log_ratio[l] = natural_log(stretch[l] / g.height[l]);
    finish_proposal(s, before, after);
}
DISPATCH(carry, (const subject *s, population before, population after), (s, before, after))

#endif

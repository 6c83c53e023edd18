/* VaR and CVaR by weighted selection, in linear time on any input.
 *
 * As in Floyd and Rivest's method, a sample gives two pivots that should enclose the answer, and
 * one pass keeps only the atoms between them. A round that discards little is followed by one
 * around the median of medians. */
#ifndef PTQL_RISK_SELECT_H
#define PTQL_RISK_SELECT_H

#include "atoms.h"

enum { FEW = 3 * LANES }; /* atoms that are quicker to compare in pairs */

typedef struct {
    double level;  /* the least atom with no more than the allowed mass above it */
    double excess; /* the sum of weight * (atom - level) over the atoms above it */
} cut;

static const cut NO_CUT = {NAN, NAN}; /* an atom is not finite, or the job has stopped */

PTQL_INLINE void compare_pairs_body(const atoms *few, double allowed, cut *found) {
    const atoms tile = *few;
    double losses[FEW], weights[FEW], level[LANES], excess[LANES] = {0}, invalid[LANES] = {0};
    EACH_LANE(FEW) losses[lane] = tile.scale * tile.values[0], weights[lane] = 0;
    EACH_ATOM(losses[row * LANES + lane] = x; weights[row * LANES + lane] = w;)
    EACH_LANE(LANES) level[lane] = HUGE_VAL;
    for (ptrdiff_t start = 0; start < tile.count; start += LANES) {
        double above[LANES] = {0};
        for (ptrdiff_t i = 0; i < tile.count; i++) {
            const double x = losses[i], w = weights[i];
            EACH_LANE(LANES) above[lane] += x > losses[start + lane] ? w : 0;
        }
        EACH_LANE(LANES) {
            const double x = losses[start + lane];
            level[lane] = smaller(level[lane], above[lane] <= allowed ? x : HUGE_VAL);
            invalid[lane] += 0 * x;
        }
    }
    const double least = fold(smaller, level) + fold(added, invalid);
    for (ptrdiff_t start = 0; start < tile.count; start += LANES)
        EACH_LANE(LANES)
            excess[lane] += weights[start + lane] * larger(losses[start + lane] - least, 0);
    *found = (cut){least, fold(added, excess)};
}
DISPATCH(compare_pairs, (const atoms *few, double allowed, cut *found), (few, allowed, found))

typedef struct {
    double low, high;
    double *values, *weights; /* receive the atoms strictly between low and high */
    atoms kept;
    double above;  /* the mass from high up; NaN if an atom is not finite */
    double excess; /* over high */
} sieve;

PTQL_INLINE void sift_body(const atoms tile, sieve *s) {
    /* With these signs of zero, no difference below is -0, so its sign bit is a comparison. */
    const double low = s->low + 0.0, high = s->high == 0 ? -0.0 : s->high;
    double above[LANES] = {0}, excess[LANES] = {0};
    /* Packing does not vectorise but marking does: one word a lane, one bit a row. */
    uint64_t marks[LANES] = {0};
    EACH_ATOM(double over = x - high;
              marks[lane] |= (ptql_to_bits(over) & ptql_to_bits(low - x)) >> 63 << row;
              above[lane] += (over < 0 ? 0 : w) + 0 * x;
              excess[lane] += w * larger(over, 0);)
    s->above += fold(added, above);
    s->excess += fold(added, excess);

    /* Taking one mark from every lane in turn leaves a single branch to mispredict. */
    int places[TILE + 1];
    ptrdiff_t count = 0;
    uint64_t left = 0;
    for (int lane = 0; lane < LANES; lane++) left |= marks[lane];
    while (left) {
        left = 0;
        for (int lane = 0; lane < LANES; lane++) {
            const uint64_t rows = marks[lane];
            places[count] = __builtin_ctzll(rows | (uint64_t)1 << 63) * LANES + lane;
            count += rows != 0;
            left |= marks[lane] = rows & (rows - 1);
        }
    }
    double *values = s->values + s->kept.count, mass = count;
    for (ptrdiff_t i = 0; i < count; i++) values[i] = tile.values[places[i]];
    if (tile.weights) {
        double *weights = s->weights + s->kept.count;
        mass = 0;
        for (ptrdiff_t i = 0; i < count; i++) mass += weights[i] = tile.weights[places[i]];
    }
    s->kept.mass += mass;
    s->kept.count += count;
}
PASS(sift, sieve)

/* `room` holds as many values and weights as `a` has. */
static sieve sift(risk_job *job, const atoms *a, double low, double high, double *room) {
    double *weights = a->weights ? room + a->count : NULL;
    sieve s = {low, high, room, weights, {room, weights, 0, 0, a->scale}, 0, 0};
    sift_all(job, a, &s);
    return s;
}

static cut find_cut(risk_job *job, const atoms *a, double allowed, int careful);

/* At least 30% of the atoms, by count, lie on either side of it. */
static double median_of_medians(risk_job *job, const atoms *a, double *room) {
    const atoms medians = {room, NULL, a->count / 5, a->count / 5, a->scale};
    for (ptrdiff_t i = 0; i < medians.count && !job->status; i++) {
        const double *v = a->values + 5 * i;
        double p = larger(smaller(v[0], v[1]), smaller(v[2], v[3]));
        double q = smaller(larger(v[0], v[1]), larger(v[2], v[3]));
        room[i] = larger(smaller(p, q), smaller(larger(p, q), v[4]));
        spend(job, 5);
    }
    return find_cut(job, &medians, medians.mass / 2, 0).level;
}

/* Pivots that probably enclose the level; infinite where the sample does not reach so far. */
static void guess_pivots(risk_job *job, const atoms *a, double allowed, double *room, double *low,
                         double *high) {
    const int is_large = a->count >= 4 * TILE;
    const ptrdiff_t count = larger(LANES, sqrt(a->count) * (is_large ? 4 : 1.5));
    const ptrdiff_t stride = a->count / count;
    atoms sample = {room, a->weights ? room + count : NULL, count, 0, a->scale};
    double squares = 0;
    for (ptrdiff_t i = 0; i < count; i++) {
        /* One atom of each stretch, at a golden-ratio offset that periodic data cannot follow. */
        ptrdiff_t at = i * stride + ((uint32_t)(i * 0x9E3779B9) * stride >> 32);
        double w = a->weights ? a->weights[at] : 1;
        room[i] = a->values[at], room[count + i] = w;
        sample.mass += w, squares += w * w;
    }
    /* A miss costs a pass, so the larger the input, the more standard errors of margin. */
    const double share = smaller(allowed / a->mass, 1), grain = squares / sample.mass / sample.mass;
    const double errors = is_large ? 3 : 1.5;
    const double margin = smaller(errors * sqrt(share * (1 - share) * grain) + grain / 2, 0.25);
    *low = share + margin < 1 ? find_cut(job, &sample, (share + margin) * sample.mass, 0).level
                              : -HUGE_VAL;
    *high = share > margin ? find_cut(job, &sample, (share - margin) * sample.mass, 0).level
                           : HUGE_VAL;
}

static cut narrow(risk_job *job, const atoms *a, double allowed, int careful, double *room) {
    double low, high;
    if (careful) low = high = median_of_medians(job, a, room);
    else guess_pivots(job, a, allowed, room, &low, &high);
    if (isnan(low) || isnan(high)) return NO_CUT;

    sieve s = sift(job, a, low, high, room);
    if (isnan(s.above)) return NO_CUT;
    /* Ties often put the level on a pivot. A sieve of no width finds that without copying. */
    if (s.above > allowed) {
        double next = nextafter(high, HUGE_VAL);
        if (sift(job, a, next, next, room).above <= allowed) return (cut){high, s.excess};
        s = sift(job, a, high, HUGE_VAL, room);
    } else if (low > -HUGE_VAL && s.above + s.kept.mass <= allowed) {
        if (low < high) s = sift(job, a, low, low, room);
        if (s.above <= allowed) s = sift(job, a, -HUGE_VAL, low, room);
    }
    if (!s.kept.count || !(s.above <= allowed)) return (cut){s.high, s.excess};

    cut found = find_cut(job, &s.kept, allowed - s.above, s.kept.count > a->count / 4 * 3);
    if (s.above > 0) found.excess += s.excess + s.above * (s.high - found.level);
    return found;
}

static cut find_cut(risk_job *job, const atoms *a, double allowed, int careful) {
    cut found = NO_CUT;
    if (job->status) return found;
    if (a->count <= FEW) {
        compare_pairs(job->path, a, allowed, &found);
        spend(job, FEW);
        return found;
    }
    double *room = allocate(job, a->weights ? 2 * a->count : a->count);
    if (room) found = narrow(job, a, allowed, careful, room);
    free(room);
    return found;
}

/* The share of the mass that may lie above the level. Where the tail ends between two atoms, VaR
 * is the lower one; CVaR could use either, and the upper one leaves nothing to cancel. */
static double allowed_share(double tail, int is_conditional) {
    return is_conditional ? tail - tail_slack(tail) : tail + tail_slack(tail);
}

static double value_at_risk(risk_job *job, atoms a, double tail) {
    return find_cut(job, &a, allowed_share(tail, 0) * a.mass, 0).level / a.scale;
}

static double conditional_value_at_risk(risk_job *job, atoms a, double tail) {
    const double allowed = allowed_share(tail, 1) * a.mass;
    cut found = find_cut(job, &a, allowed, 0);
    const int is_tiny = fabs(found.level) + found.excess < 0x1p-900;
    const double factor = !(found.excess < 0x1p900) ? SHRINK
                          : is_tiny                 ? larger(scale_factor(survey(job, &a)), 1)
                                                    : 1;
    a.scale *= factor;
    if (factor != 1) found = find_cut(job, &a, allowed, 0);
    return (found.level + found.excess / a.mass / tail) / a.scale;
}

#endif

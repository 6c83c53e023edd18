/* The measures that are smooth sums over all atoms: mean, deviation, entropic risk and EVaR. */
#ifndef PTQL_RISK_MOMENTS_H
#define PTQL_RISK_MOMENTS_H

#include "atoms.h"

#define LN_2 0.6931471805599453
#define LARGEST_BETA 1e300
enum { FLOOR_EXPONENT = -500, TOP_EXPONENT = 860 }; /* within which weighted sums stay normal */

typedef struct {
    summary given;            /* before any change of scale */
    double mean, most, range; /* the mean is NaN if an atom is not finite */
    double shift, squares;    /* sums of (x - mean) / range, and of its square */
    double worst_mass;        /* at `most` */
} outline;

/* Changes the atoms' scale if they are huge or tiny. */
static outline trace(risk_job *job, atoms *a) {
    const summary given = survey(job, a);
    const double factor = scale_factor(given);
    a->scale *= factor;
    const summary s = factor == 1 ? given : survey(job, a);
    double mean = isfinite(s.sum) ? ptql_clamp(s.sum / a->mass, s.least, s.most) : NAN;
    return (outline){given, mean, s.most, s.most - s.least, 0, 0, 0};
}

/* A loss that should lie from the mean to the worst, on the scale of the input. */
static double as_given(const atoms *a, const outline *o, double loss) {
    loss = (loss > o->mean ? loss : o->mean) / fabs(a->scale);
    return copysign(1, a->scale) * ptql_clamp(loss, o->given.least, o->given.most);
}

PTQL_INLINE void scatter_body(const atoms tile, outline *o) {
    const double mean = o->mean, most = o->most, per_range = 1 / o->range;
    double shift[LANES] = {0}, squares[LANES] = {0}, worst_mass[LANES] = {0};
    EACH_ATOM(double d = (x - mean) * per_range; shift[lane] += w * d; squares[lane] += w * d * d;
              worst_mass[lane] += x == most ? w : 0;)
    o->shift += fold(added, shift);
    o->squares += fold(added, squares);
    o->worst_mass += fold(added, worst_mass);
}
PASS(scatter, outline)

/* Also completes the outline. */
static double deviation(risk_job *job, const atoms *a, outline *o) {
    if (!(o->range > 0)) return 0;
    scatter_all(job, a, o);
    double shift = o->shift / a->mass; /* what rounding left in the mean */
    return o->range * sqrt(larger(o->squares / a->mass - shift * shift, 0));
}

static double standard_deviation(risk_job *job, atoms a) {
    outline o = trace(job, &a);
    return isnan(o.mean) ? NAN : deviation(job, &a, &o) / fabs(a.scale);
}

static double mean_plus_deviation(risk_job *job, atoms a, double factor) {
    outline o = trace(job, &a);
    return o.mean / a.scale + (factor == 0 ? 0 : factor * (deviation(job, &a, &o) / a.scale));
}

typedef struct {
    double centre, slope, lift;          /* t = slope * (x - centre) + lift */
    double powers, gains, first, second; /* sums of 2^t, 2^t - 1, t 2^t and t^2 2^t */
} exponentials;

PTQL_INLINE void exponentiate_body(const atoms tile, exponentials *e) {
    const double centre = e->centre, slope = e->slope, lift = e->lift;
    double powers[LANES] = {0}, gains[LANES] = {0}, first[LANES] = {0}, second[LANES] = {0};
    EACH_ATOM(double t = larger(slope * (x - centre) + lift, FLOOR_EXPONENT);
              ptql_exp2_parts p = ptql_split_exp2(t);
              double rest = p.scale * (2 * p.odd / (p.even - p.odd));
              double power = w * (p.scale + rest);
              powers[lane] += power; gains[lane] += w * ((p.scale - 1) + rest);
              first[lane] += power * t; second[lane] += power * t * t;)
    e->powers += fold(added, powers);
    e->gains += fold(added, gains);
    e->first += fold(added, first);
    e->second += fold(added, second);
}
PASS(exponentiate, exponentials)

/* The law that weighs each atom by exp(beta x). */
typedef struct {
    double entropic;   /* ln E[exp(beta x)] / beta */
    double divergence; /* Kullback-Leibler, from the atoms' own law */
    double variance;   /* of beta x; the derivative of the divergence by ln(beta) */
} tilted;

static tilted tilt(risk_job *job, const atoms *a, const outline *o, double beta) {
    /* Centred on the mean, nothing cancels at small beta; on the worst atom, nothing overflows. */
    const double slope = beta * PTQL_LOG2_E;
    const double centre = slope * (o->most - o->mean) > TOP_EXPONENT ? o->most : o->mean;
    exponentials e = {centre, slope, 0, 0, 0, 0, 0};
    exponentiate_all(job, a, &e);
    if (e.powers < 0x1p-400 * a->mass) { /* the worst atoms are so rare that the floor shows */
        e = (exponentials){centre, slope, TOP_EXPONENT, 0, 0, 0, 0};
        exponentiate_all(job, a, &e);
    }
    double gain = e.gains / a->mass, mean = e.first / e.powers;
    double log_mean = gain > -0.5 ? log1p(gain) : log(e.powers / a->mass);
    return (tilted){centre + (log_mean - LN_2 * e.lift) / beta, LN_2 * mean - log_mean,
                    LN_2 * LN_2 * (e.second / e.powers - mean * mean)};
}

static double entropic_risk(risk_job *job, atoms a, double beta) {
    if (beta < 0) a.scale = -a.scale;
    const outline o = trace(job, &a);
    beta = smaller(fabs(beta / a.scale), LARGEST_BETA);
    if (isnan(o.mean) || beta * o.range < 1e-100) return as_given(&a, &o, o.mean);
    return as_given(&a, &o, tilt(job, &a, &o, beta).entropic);
}

/* The least of entropic + budget / beta, which is where the divergence equals the budget.
 * Newton's method on the logarithms of beta and of the divergence is exact for a normal law. */
static double least_bound(risk_job *job, const atoms *a, const outline *o, double budget,
                          double beta) {
    /* No variance exceeds range^2 / 4, so the divergence at `low` is within the budget. */
    double low = sqrt(8 * budget) / o->range, high = LARGEST_BETA;
    double least = o->most, reach = 1, before = HUGE_VAL, last = HUGE_VAL;
    beta = ptql_clamp(beta, low, high);
    for (int round = 0; round < 200 && high > low * (1 + 1e-10) && !job->status; round++) {
        const tilted t = tilt(job, a, o, beta);
        const double bound = t.entropic + budget / beta, gap = budget - t.divergence;
        least = smaller(bound, least);
        if (fabs(gap) < 3e-6 * t.variance) /* the parabola here is exact to rounding */
            return smaller(bound - gap * (gap / t.variance) / (2 * beta), least);
        *(gap > 0 ? &low : &high) = beta;

        double step = log(budget / t.divergence) * t.divergence / t.variance;
        int is_sound = step * gap > 0 && fabs(step) < smaller(reach, before / 2);
        if (!is_sound) step = copysign(reach, gap), reach *= 2;
        double next = beta * exp(step);
        if (!(next > low && next < high)) next = sqrt(low) * sqrt(high);
        before = last, last = fabs(log(next / beta)), beta = next;
    }
    return least;
}

static double entropic_value_at_risk(risk_job *job, atoms a, double tail) {
    outline o = trace(job, &a);
    if (isnan(o.mean) || o.range == 0 || tail == 1) return as_given(&a, &o, o.mean);
    const double spread = deviation(job, &a, &o), budget = -log(tail);
    if (o.worst_mass / a.mass >= tail - tail_slack(tail)) return as_given(&a, &o, HUGE_VAL);
    /* Start at a normal law's beta, unless the worst atom alone would outweigh the rest there. */
    const double rarity = log(a.mass) - log(o.worst_mass);
    const double beta = smaller(sqrt(2 * budget) / spread, (budget + rarity) / (o.most - o.mean));
    return as_given(&a, &o, least_bound(job, &a, &o, budget, beta));
}

#endif

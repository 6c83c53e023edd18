/* Perception noise. Each law has a header in noise/, and is symmetric and standardised to [-1, 1]:
 * the noise itself is the reach times that. With a constant `law`, each function vectorises. */
#ifndef PTQL_NOISE_H
#define PTQL_NOISE_H

#include "kinds.h"
#include "random.h"

/* The size that no draw passes, and beyond which the law's mass is negligible, given the parameter
 * of the Python class. */
PTQL_INLINE double ptql_noise_reach(int law, double size) {
    PTQL_RETURN_BY_KIND(PTQL_NOISE_LAWS, law, reach, size);
}

/* The draw that a random word stands for. */
PTQL_INLINE double ptql_noise_draw(int law, uint64_t word) {
    PTQL_RETURN_BY_KIND(PTQL_NOISE_LAWS, law, draw, word);
}

/* These two take any y. */
PTQL_INLINE double ptql_noise_density(int law, double y) {
    PTQL_RETURN_BY_KIND(PTQL_NOISE_LAWS, law, density, y);
}

PTQL_INLINE double ptql_noise_cdf(int law, double y) {
    PTQL_RETURN_BY_KIND(PTQL_NOISE_LAWS, law, cdf, y);
}

/* One draw of any law, whose parameter is `size`; moves the stream on. */
PTQL_INLINE double ptql_sample_noise(ptql_stream *stream, int law, double size) {
    double draw = ptql_noise_draw(law, ptql_word(*stream, PTQL_SLOT_NOISE));
    *stream = ptql_skip(*stream, 1);
    return ptql_noise_reach(law, size) * draw;
}

PTQL_INLINE double ptql_noise(ptql_stream *stream, double half_width) {
    return ptql_sample_noise(stream, PTQL_COSINE_NOISE, half_width);
}

#endif
